"""Between Python's numbers and tensors: which number fits which dtype, and tensors that stand for one number."""

from functools import cache
from math import inf, isfinite
from typing import Any

import numpy as np

from ndscript.runtime.core.values import Array, Scalar
from ndscript.runtime.dispatch.declaration import operator
from ndscript.runtime.dispatch.dtype_rules import irregular
from ndscript.runtime.shape_rules import creation as creation_rules
from ndscript.runtime.shape_rules import queries as query_rules
from ndscript.typesys.dtypes import EVERY, FLOAT64, INT64, DType, aten_name, category, name_of, real_dtype

_LARGEST = {"float16": 65504.0, "bfloat16": 3.3895313892515355e38, "float32": 3.4028234663852886e38}


@cache
def _bounds(dtype: DType) -> tuple[float, float]:
    if category(dtype) == 1:
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    largest = _LARGEST.get(name_of(real_dtype(dtype)), inf)
    return -largest, largest


def fitted(number: Scalar, dtype: DType) -> Any:
    """`number`, ready for numpy to store in `dtype`. As in torch, one that would overflow is an error."""
    lowest, highest = _bounds(dtype)
    if isinstance(number, complex):
        if dtype.kind in "cb":
            return complex(fitted(number.real, dtype), fitted(number.imag, dtype))
        if not number.imag:
            return fitted(number.real, dtype)
    elif lowest <= number <= highest or (category(dtype) != 1 and not isfinite(number)):
        return number
    elif lowest == 0 and isinstance(number, int) and -highest <= number < 0:
        return number + highest + 1
    raise RuntimeError(f"value {number} cannot be converted to type {aten_name(dtype)} without overflow")


@operator("item(Tensor self) -> Scalar", "_local_scalar_dense(Tensor self) -> Scalar", shape=query_rules.one_element)
def item(tensor: Array) -> Any:
    try:
        return tensor.item()
    except ValueError:
        raise RuntimeError(
            f"a tensor with {tensor.size} elements (shape {list(tensor.shape)}) cannot be converted to a number"
        ) from None


@operator("Bool.Tensor(Tensor a) -> bool", "is_nonzero(Tensor self) -> bool", shape=query_rules.one_element)
def to_bool(tensor: Array) -> bool:
    try:
        return bool(tensor)
    except ValueError:
        count = "more than one value" if tensor.size else "no values"
        raise RuntimeError(f"Boolean value of Tensor with {count} is ambiguous (shape {list(tensor.shape)})") from None


@operator("Int.Tensor(Tensor a) -> int", shape=query_rules.one_element)
def to_int(tensor: Array) -> int:
    number = item(tensor)
    return number if type(number) is int and number < 2**63 else int(fitted(number, INT64))


@operator("Float.Tensor(Tensor a) -> float", shape=query_rules.one_element)
def to_float(tensor: Array) -> float:
    number = item(tensor)
    return number if type(number) is float else float(fitted(number, FLOAT64))


@operator(
    "Complex.Tensor_Tensor(Tensor a, Tensor b) -> complex",
    *(f"Complex.Tensor_{kind}(Tensor x, {kind} y) -> complex" for kind in ("float", "int", "bool")),
    *(f"Complex.{kind}_Tensor({kind} x, Tensor y) -> complex" for kind in ("float", "int", "bool")),
)
def to_complex(real: Array | float, imaginary: Array | float) -> complex:
    return complex(to_float(np.asarray(real)), to_float(np.asarray(imaginary)))


def single(tensor: Array, role: str) -> Any:
    """The number in a tensor that must have no dimensions."""
    if tensor.ndim:
        raise RuntimeError(f"{role} must be a 0-dimensional tensor, but the shape is {list(tensor.shape)}")
    return tensor.item()


@operator("ScalarImplicit(Tensor a) -> Scalar", shape=query_rules.one_element)
def implicit_number(tensor: Array) -> Any:
    return single(tensor, "a tensor that is given for a number")


@operator("IntImplicit(Tensor a) -> int", shape=query_rules.one_element)
def implicit_int(tensor: Array) -> int:
    if type(implicit_number(tensor)) is not int:
        raise RuntimeError(f"a tensor of dtype {aten_name(tensor.dtype)} cannot be given for an int")
    return to_int(tensor)


operator("FloatImplicit(Tensor a) -> float", shape=query_rules.one_element)(
    lambda tensor: float(fitted(implicit_number(tensor), FLOAT64))
)
operator("ComplexImplicit(Tensor a) -> complex")(lambda tensor: complex(implicit_number(tensor)))


@operator(
    "prim::NumToTensor.Scalar(Scalar a) -> Tensor",
    "prim::NumToTensor.bool(bool a) -> Tensor",
    dtypes=EVERY,
    result=irregular,
    shape=creation_rules.no_dimensions,
)
def number_to_tensor(number: Scalar) -> Array:
    """In the number's own precision, unlike `torch.tensor`."""
    return np.array(number)
