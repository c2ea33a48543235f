"""Operators that choose each element among their operands: extremes, clamping and `where`."""

from typing import Any

import numpy as np
from numpy._core import umath

from ndscript.runtime.core.values import Array, Scalar
from ndscript.runtime.dispatch.dispatcher import Kernel
from ndscript.runtime.dispatch.dtype_rules import exact, matching
from ndscript.runtime.dispatch.shortcuts import constant
from ndscript.runtime.dispatch.traits import Quantised
from ndscript.runtime.operators.pointwise.families import (
    LARGEST_FLOAT32,
    ORDERED,
    REALS,
    binary,
    declare_elementwise,
    elementwise,
    fitted,
)
from ndscript.runtime.shape_rules import elementwise as elementwise_rules
from ndscript.typesys.dtypes import BOOL, EVERY, FLOAT32, FLOAT64, INT32, INT64, UINT8, DType, result_type

binary(
    "maximum max.other",
    np.maximum,
    ORDERED,
    exact,
    derivative={
        "self": "pointwise.winning(grad, ~(self < other), self == other)",
        "other": "pointwise.winning(grad, ~(self > other), self == other)",
    },
)
binary(
    "minimum min.other",
    np.minimum,
    ORDERED,
    exact,
    derivative={
        "self": "pointwise.winning(grad, ~(self > other), self == other)",
        "other": "pointwise.winning(grad, ~(self < other), self == other)",
    },
)
binary(
    "fmax",
    np.fmax,
    ORDERED,
    exact,
    derivative={
        "self": "where((self >= other) | isnan(other), grad, 0.0)",
        "other": "where((self >= other) | isnan(other), 0.0, grad)",
    },
)
binary(
    "fmin",
    np.fmin,
    ORDERED,
    exact,
    derivative={
        "self": "where((self <= other) | isnan(other), grad, 0.0)",
        "other": "where((self <= other) | isnan(other), 0.0, grad)",
    },
)

_BOUNDED = exact.of("self", "min", "max")
_WORTH_BITS = 4096
_ROW = 8192  # The length of numpy's buffer, into which it would copy shorter rows.
WORTH_A_ROW = 2 * _ROW
# Against numbers it is up to thrice as quick as `maximum`. The wrappers of `np.clip` would take longer than it does.
CLIP: np.ufunc = umath.clip  # type: ignore[attr-defined]


def _against_row(ufunc: np.ufunc, tensor: Array, bound: Any, out: Array) -> Array:
    """Between two runs of memory, `maximum` is in turn twice as quick as `clip`. `out` is laid out like `tensor`."""
    source, target, row = tensor.reshape(-1), out.reshape(-1, copy=False), np.full(_ROW, bound, tensor.dtype)
    whole = tensor.size - tensor.size % _ROW
    # Of two zeros, x86 gives the second. So -0.0 stays, as it does in a small tensor.
    ufunc(row, source[:whole].reshape(-1, _ROW), out=target[:whole].reshape(-1, _ROW))
    ufunc(row[: tensor.size - whole], source[whole:], out=target[whole:])
    return out


def clamped(tensor: Array, low: Any, high: Any, out: Any = ...) -> Array:
    """A tensor between two bounds that need no promotion, of which one may be None. The upper one prevails."""
    result: Array
    is_one_sided, dtype = low is None or high is None, tensor.dtype
    ufunc, bound = (np.minimum, high) if low is None else (np.maximum, low)
    if dtype.kind != "f" or getattr(low, "ndim", 0) + getattr(high, "ndim", 0) > 0:
        result = ufunc(tensor, bound, out=out) if is_one_sided else np.minimum(ufunc(tensor, low), high, out=out)
    elif is_one_sided and tensor.size >= WORTH_A_ROW and tensor.flags.c_contiguous:
        result = _against_row(ufunc, tensor, bound, np.empty_like(tensor) if out is ... else out)
    else:
        low, high = constant(-np.inf, dtype) if low is None else low, constant(np.inf, dtype) if high is None else high
        result = CLIP(tensor, low, high, out=out)
    return result


def _bounds_fit(tensor: Array, *bounds: Scalar | None) -> None:
    given = [bound for bound in bounds if bound is not None]
    for bound in given:
        fitted(bound, result_type([tensor, *given]))


def _bound(number: float | None, dtype: DType) -> Array | None:
    """`constant` would take -0.0 for 0.0."""
    return None if number is None else constant(number, dtype) if number else np.array(number, dtype)


def _between_numbers(general: Kernel) -> Kernel:
    def call(tensor: Array, low: Any, high: Any) -> Any:
        dtype = tensor.dtype
        if _holds(dtype, low) and _holds(dtype, high) and low is not high:
            return clamped(tensor, _bound(low, dtype), _bound(high, dtype))
        return general(tensor, low, high)

    return call


def _beyond_number(ufunc: np.ufunc) -> dict[str, Any]:
    """The traits of a clamp with one bound."""

    def shortcut(general: Kernel) -> Kernel:
        between = _between_numbers(lambda tensor, low, high: general(tensor, high if low is None else low))
        if ufunc is np.maximum:
            return lambda tensor, bound: between(tensor, bound, None)
        return lambda tensor, bound: between(tensor, None, bound)

    return {"ufunc": None, "check": _bounds_fit, "shortcut": shortcut}


def _holds(dtype: DType, number: Any) -> bool:
    """Whether this is the usual case, of a number (or None) that needs no promotion and is sure to fit."""
    if dtype is FLOAT32 or dtype is FLOAT64:
        return number is None or (type(number) is not complex and abs(number) < LARGEST_FLOAT32)
    return dtype is INT64 and (number is None or type(number) is int)


@elementwise(
    "clamp.Tensor(Tensor self, Tensor? min=None, Tensor? max=None) -> Tensor",
    "clip.Tensor(Tensor self, Tensor? min=None, Tensor? max=None) -> Tensor",
    dtypes=ORDERED,
    result=_BOUNDED,
    derivative={
        "self": "pointwise.within(grad, self, min, max)",
        "min": "where(self < min if max is None else (self < min) & (min < max), grad, 0.0)",
        "max": "where(self > max if min is None else (self > max) | (max < min), grad, 0.0)",
    },
    quantised=Quantised.REALS,
)
@elementwise(
    "clamp(Tensor self, Scalar? min=None, Scalar? max=None) -> Tensor",
    "clip(Tensor self, Scalar? min=None, Scalar? max=None) -> Tensor",
    dtypes=REALS,
    result=_BOUNDED,
    check=_bounds_fit,
    shortcut=_between_numbers,
    derivative="pointwise.within(grad, self, min, max)",
    quantised=Quantised.REALS,
)
def clamp(tensor: Array, low: Array | None, high: Array | None) -> Array:
    if low is None and high is None:
        raise RuntimeError("clamp needs at least one of `min` and `max`")
    return clamped(tensor, low, high)


_CLAMPED = {
    "min": {"self": "where(self >= min, grad, 0.0)", "min": "where(self < min, grad, 0.0)"},
    "max": {"self": "where(self <= max, grad, 0.0)", "max": "where(self > max, grad, 0.0)"},
}
for _end, _ufunc in (("min", np.maximum), ("max", np.minimum)):
    declare_elementwise(
        f"clamp_{_end}.Tensor(Tensor self, Tensor {_end}) -> Tensor",
        _ufunc,
        ORDERED,
        _BOUNDED,
        derivative=_CLAMPED[_end],
    )
    declare_elementwise(
        f"clamp_{_end}(Tensor self, Scalar {_end}) -> Tensor",
        _ufunc,
        REALS,
        _BOUNDED,
        **_beyond_number(_ufunc),
        derivative=_CLAMPED[_end],
    )


def _numbers_fit(condition: Array, *choices: Any) -> None:
    dtype = result_type(choices)
    for choice in choices:
        if not isinstance(choice, np.ndarray):
            fitted(choice, dtype)


def _tensor_or_number(general: Kernel) -> Kernel:
    def call(condition: Array, if_true: Any, if_false: Any) -> Any:
        tensor, number = (if_true, if_false) if type(if_true) is np.ndarray else (if_false, if_true)
        if type(tensor) is np.ndarray and condition.shape == tensor.shape and _holds(tensor.dtype, number):
            return where(condition, if_true, if_false)
        return general(condition, if_true, if_false)

    return call


@elementwise(
    "where.self(Tensor condition, Tensor self, Tensor other) -> Tensor",
    dtypes=EVERY,
    result=exact.of("self", "other"),
    shape=elementwise_rules.chosen,
    derivative={"self": "where(condition, grad, 0.0)", "other": "where(condition, 0.0, grad)"},
)
@elementwise(
    "where.ScalarOther(Tensor condition, Tensor self, Scalar other) -> Tensor",
    "where.ScalarSelf(Tensor condition, Scalar self, Tensor other) -> Tensor",
    "where.Scalar(Tensor condition, Scalar self, Scalar other) -> Tensor",
    dtypes=EVERY,
    result=exact.of("self", "other"),
    check=_numbers_fit,
    shortcut=_tensor_or_number,
    shape=elementwise_rules.chosen,
    derivative={"self": "where(condition, grad, 0.0)", "other": "where(condition, 0.0, grad)"},
)
def where(condition: Array, if_true: Array, if_false: Array) -> Array:
    if condition.dtype is not BOOL and condition.dtype not in (BOOL, UINT8):
        raise RuntimeError(f"where expected the condition to be a bool tensor, but got {condition.dtype}")
    if condition.size < _WORTH_BITS or not _suit_bits(condition, if_true, if_false):
        return np.where(condition, if_true, if_false)
    # `np.where` branches on each element, which costs several times as much wherever the condition is irregular.
    otherwise = np.asarray(if_false, FLOAT32).view(INT32)
    bits: Array = np.asarray(if_true, FLOAT32).view(INT32) ^ otherwise
    bits *= condition.astype(BOOL, copy=False)
    bits ^= otherwise
    return bits.view(FLOAT32)


def _suit_bits(condition: Array, *choices: Any) -> bool:
    """Whether they are float32 tensors like the condition, but for one that may be a single number."""
    tensors = [choice for choice in choices if getattr(choice, "ndim", 0)]
    alike = all(tensor.shape == condition.shape and tensor.flags.c_contiguous for tensor in (condition, *tensors))
    return alike and bool(tensors) and np.result_type(*choices) == FLOAT32


@elementwise("heaviside(Tensor self, Tensor values) -> Tensor", dtypes=ORDERED, result=matching)
def heaviside(tensor: Array, at_zero: Array) -> Array:
    return np.where(tensor == 0, at_zero, tensor > 0)
