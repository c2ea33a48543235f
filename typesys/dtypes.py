"""The dtypes of tensors: torch's numbers and names for them, sets of them, and torch's rules of promotion.

A tensor's dtype is numpy's. In a script it is an int, which this module calls its code.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np

from ndscript.typesys.errors import Error

DType = np.dtype[Any]

# The name that torch and numpy share: the code, and ATen's name as its messages give it.
_TABLE = {
    "uint8": (0, "Byte"),
    "int8": (1, "Char"),
    "int16": (2, "Short"),
    "int32": (3, "Int"),
    "int64": (4, "Long"),
    "float16": (5, "Half"),
    "float32": (6, "Float"),
    "float64": (7, "Double"),
    "complex32": (8, "ComplexHalf"),
    "complex64": (9, "ComplexFloat"),
    "complex128": (10, "ComplexDouble"),
    "bool": (11, "Bool"),
    "qint8": (12, "QInt8"),
    "quint8": (13, "QUInt8"),
    "qint32": (14, "QInt32"),
    "bfloat16": (15, "BFloat16"),
    "quint4x2": (16, "QUInt4x2"),
    "quint2x4": (17, "QUInt2x4"),
    "float8_e5m2": (23, "Float8_e5m2"),
    "float8_e4m3fn": (24, "Float8_e4m3fn"),
    "uint16": (27, "UInt16"),
    "uint32": (28, "UInt32"),
    "uint64": (29, "UInt64"),
}
CODES = {name: code for name, (code, _) in _TABLE.items()}
NAMES = {code: name for name, code in CODES.items()}
ATEN_NAMES = dict(_TABLE.values())  # By code.
_WITHOUT_NUMPY_TYPE = ("complex32", "q", "float8")

_SIGNED = frozenset({"int8", "int16", "int32", "int64"})
_UNSIGNED = frozenset({"uint8", "uint16", "uint32", "uint64"})
_FLOATS = frozenset({"float16", "bfloat16", "float32", "float64"})
_COMPLEXES = frozenset({"complex64", "complex128"})
# What an annotation may say in place of one dtype.
FAMILIES = {
    "int": _SIGNED,
    "uint": _UNSIGNED,
    "integer": _SIGNED | _UNSIGNED,
    "float": _FLOATS,
    "complex": _COMPLEXES,
    "inexact": _FLOATS | _COMPLEXES,
    "real": _SIGNED | _UNSIGNED | _FLOATS,
    "num": _SIGNED | _UNSIGNED | _FLOATS | _COMPLEXES,
}

BOOL, UINT8 = np.dtype("bool"), np.dtype("uint8")
INT32, INT64 = np.dtype("int32"), np.dtype("int64")
FLOAT32, FLOAT64 = np.dtype("float32"), np.dtype("float64")
COMPLEX64, COMPLEX128 = np.dtype("complex64"), np.dtype("complex128")


class DtypeError(Error, RuntimeError):
    """A dtype is unknown, unavailable, or not the one that was asked for."""


def dtype_names(name: str) -> frozenset[str]:
    """The dtypes that the name of a dtype, or of a family, stands for."""
    return FAMILIES.get(name) or frozenset({name})


@cache
def dtype_of(code: int) -> DType:
    """The numpy dtype that a script's int stands for."""
    name = NAMES.get(code)
    if name is None:
        raise DtypeError(f"{code} is not a dtype")
    if name.startswith(_WITHOUT_NUMPY_TYPE):
        raise DtypeError(f"the dtype {name} ({_TABLE[name][1]}) is not supported: numpy has no such type")
    if name != "bfloat16":
        return np.dtype(name)
    try:
        import ml_dtypes
    except ImportError:
        raise DtypeError("bfloat16 needs ml-dtypes: install ndscript with its `bfloat16` extra") from None
    bfloat16: DType = np.dtype(ml_dtypes.bfloat16)
    return bfloat16


@cache
def name_of(dtype: DType) -> str:
    """Such as `float32`. numpy works out `dtype.name` anew each time, which takes microseconds."""
    if dtype.name not in _TABLE or dtype.name.startswith(_WITHOUT_NUMPY_TYPE):
        raise DtypeError(f"a tensor cannot have the dtype {dtype}")
    return dtype.name


@cache
def code_of(dtype: DType) -> int:
    return CODES[name_of(dtype)]


def aten_name(dtype: DType) -> str:
    """Such as `Half` for float16."""
    return _TABLE[name_of(dtype)][1]


def _member_name(given: Any) -> str:
    """The name of a dtype, given as a name or as anything that numpy takes for one. numpy takes None for float64."""
    if isinstance(given, str) and given in _TABLE:
        return given
    if given is not None:
        with suppress(TypeError, ValueError):
            return name_of(np.dtype(given))
    raise DtypeError(f"{given!r} is not a dtype")


class DtypeSet:
    """The dtypes that a kernel takes. Add to it with `|`: a dtype, a dtype's name, or another set."""

    __slots__ = ("names",)

    def __init__(self, members: Iterable[Any] = ()) -> None:
        self.names = frozenset(map(_member_name, members))

    def __or__(self, other: Any) -> "DtypeSet":
        return DtypeSet(
            [*self.names, *(other if isinstance(other, DtypeSet | set | frozenset | list | tuple) else [other])]
        )

    __ror__ = __or__

    def __contains__(self, dtype: Any) -> bool:
        try:
            return _member_name(dtype) in self.names
        except DtypeError:
            return False

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(self.names, key=CODES.__getitem__))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, DtypeSet) and self.names == other.names

    def __hash__(self) -> int:
        return hash(self.names)

    def __repr__(self) -> str:
        return f"DtypeSet({list(self)})"


FLOATING = DtypeSet(["float32", "float64"])
INTEGRAL = DtypeSet(["uint8", *_SIGNED])
COMPLEX = DtypeSet(_COMPLEXES)
ALL = INTEGRAL | FLOATING
FLOATING_AND_HALF = FLOATING | "float16"
FLOATING_AND_COMPLEX = FLOATING | COMPLEX
ALL_AND_COMPLEX = ALL | COMPLEX
# Additions that kernels often make.
HALVES = DtypeSet(["float16", "bfloat16"])
BOOLEAN = DtypeSet(["bool"])
EVERY = ALL_AND_COMPLEX | HALVES | BOOLEAN | _UNSIGNED


@cache
def category(dtype: DType) -> int:
    """0 for bool, 1 for integers, 2 for floating point and 3 for complex: promotion never goes down this order."""
    name = name_of(dtype)
    return 3 if name in _COMPLEXES else 2 if name in _FLOATS else int(name != "bool")


def is_floating(dtype: DType) -> bool:
    return category(dtype) == 2


def can_cast(source: DType, target: DType) -> bool:
    """Whether a result of `source` may be written into a tensor of `target`."""
    return category(source) <= category(target)


def widened(dtype: DType) -> DType:
    """The dtype to compute in: float32 for the half types, whose own arithmetic is slow and loses small terms."""
    return FLOAT32 if dtype.itemsize == 2 and is_floating(dtype) else dtype


def real_dtype(dtype: DType) -> DType:
    return FLOAT32 if dtype == COMPLEX64 else FLOAT64 if dtype == COMPLEX128 else dtype


def complex_dtype(dtype: DType) -> DType:
    return dtype_of(
        CODES[{"float64": "complex128", "float16": "complex32"}.get(name_of(real_dtype(dtype)), "complex64")]
    )


@cache
def promote(one: DType, other: DType) -> DType:
    """torch's `promote_types`. Unlike numpy, it never widens a float to make room for an integer."""
    low, high = sorted((one, other), key=category)
    if one == other or (category(low) < 2 and category(high) >= 2):
        return high
    if any(dtype.kind == "u" and dtype.itemsize > 1 for dtype in (one, other)):
        raise DtypeError(f"promotion of {aten_name(one)} and {aten_name(other)} is not supported")
    return np.promote_types(widened(low), widened(high))


SCALAR_DTYPES: dict[type, DType] = {bool: BOOL, int: INT64, float: FLOAT32, complex: COMPLEX64}


@cache
def promote_ranked(dimensioned: DType | None, zero_dimensional: DType | None, scalar: DType | None) -> DType:
    """torch's `result_type`, from the promoted dtype of each class of operands.

    A later class counts only where it is of a higher category, so `float32_tensor * float64_scalar` stays float32.
    """
    result = _outrank(dimensioned, _outrank(zero_dimensional, scalar))
    return FLOAT32 if result is None else result


def _outrank(major: DType | None, minor: DType | None) -> DType | None:
    if major is None or minor is None:
        return minor if major is None else major
    if category(minor) <= category(major):
        return major
    return complex_dtype(major) if is_floating(major) else minor


def result_type(operands: Iterable[Any]) -> DType:
    """The dtype that arrays and Python numbers promote to."""
    classes: list[DType | None] = [None, None, None]
    for operand in operands:
        if (dtype := SCALAR_DTYPES.get(type(operand))) is not None:
            index = 2
        else:
            index, dtype = 0 if operand.ndim else 1, operand.dtype
        known = classes[index]
        classes[index] = dtype if known is None or known is dtype else promote(known, dtype)
    return promote_ranked(*classes)
