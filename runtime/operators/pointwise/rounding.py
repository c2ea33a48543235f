"""Rounding, and the operators that work on the representation of a float."""

from typing import Any

import numpy as np

from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.declaration import CONSTANT, operator
from ndscript.runtime.dispatch.dispatcher import converted
from ndscript.runtime.dispatch.dtype_rules import computed, exact, floating, same
from ndscript.runtime.operators.pointwise.families import FLOATS, REALS, binary, copied, elementwise, unary
from ndscript.runtime.shape_rules import elementwise as elementwise_rules
from ndscript.typesys.dtypes import EVERY, FLOAT32, INT32, INTEGRAL, category, name_of

unary("floor", np.floor, REALS, bodies={INTEGRAL: copied}, derivative="zeros_like(grad)")
unary("ceil", np.ceil, REALS, bodies={INTEGRAL: copied}, derivative="zeros_like(grad)")
unary("trunc fix", np.trunc, REALS, bodies={INTEGRAL: copied}, derivative="zeros_like(grad)")
unary("round", np.rint, REALS, bodies={INTEGRAL: copied}, derivative="zeros_like(grad)")
unary("frac", lambda tensor: tensor - np.trunc(tensor), FLOATS, derivative="grad")
binary(
    "copysign",
    np.copysign,
    FLOATS,
    floating,
    (".Tensor", ".Scalar"),
    derivative={"self": "where(self == 0, 0.0, grad * sign(self) * sign(result))", "other": "zeros_like(grad)"},
)
binary("nextafter", np.nextafter, FLOATS, exact, derivative={"self": "grad", "other": "zeros_like(grad)"})

_LARGEST_BFLOAT16 = 255 * 2.0**120  # numpy's `finfo` does not know the type.


@elementwise(
    "round.decimals(Tensor self, *, int decimals) -> Tensor",
    "special_round(Tensor self, *, int decimals=0) -> Tensor",
    dtypes=FLOATS,
    derivative="zeros_like(grad)",
)
def round_to_decimals(tensor: Array, decimals: int) -> Any:
    scale = np.power(10.0, abs(decimals)).astype(tensor.dtype)
    return np.rint(tensor * scale) / scale if decimals >= 0 else np.rint(tensor / scale) * scale


@elementwise(
    "nan_to_num(Tensor self, float? nan=None, float? posinf=None, float? neginf=None) -> Tensor",
    dtypes=EVERY,
    result=same,
    derivative="where(isfinite(self), grad, 0.0)",
)
def replace_non_finite(tensor: Array, nan: float | None, above: float | None, below: float | None) -> Array:
    result = copied(tensor)
    if category(tensor.dtype) < 2 or np.isfinite(tensor).all():
        return result
    largest = _LARGEST_BFLOAT16 if name_of(tensor.dtype) == "bfloat16" else float(np.finfo(tensor.dtype).max)
    for part in (result.real, result.imag) if tensor.dtype.kind == "c" else (result,):
        missing, high, low = np.isnan(part), part == np.inf, part == -np.inf
        part[missing] = 0.0 if nan is None else nan
        part[high] = largest if above is None else above
        part[low] = -largest if below is None else below
    return result


def _fake_quantize(tensor: Array, scale: Any, zero_point: Any, lowest: int, highest: int) -> Any:
    """The values that would come back from quantising, as models trained for it compute them."""
    scale, zero_point = converted(scale, FLOAT32), converted(zero_point, FLOAT32)
    if lowest > highest or not np.all((lowest <= zero_point) & (zero_point <= highest)):
        raise RuntimeError(f"fake quantisation needs a zero point from quant_min ({lowest}) to quant_max ({highest})")
    steps = np.fmin(np.fmax(np.rint(tensor * (1 / scale)) + zero_point, lowest), highest)
    return (steps - zero_point) * scale


@operator(
    "fake_quantize_per_tensor_affine(Tensor self, float scale, int zero_point, int quant_min, int quant_max) -> Tensor",
    "fake_quantize_per_tensor_affine.tensor_qparams(Tensor self, Tensor scale, Tensor zero_point, int quant_min, "
    "int quant_max) -> Tensor",
    dtypes=FLOATS,
    result=computed,
    shape=elementwise_rules.unchanged,
    derivative={
        "self": "pointwise.unclipped(grad, self, scale, zero_point, [quant_min, quant_max])",
        "scale": CONSTANT,
        "zero_point": CONSTANT,
    },
)
def fake_quantize_per_tensor(tensor: Array, scale: Any, zero_point: Any, lowest: int, highest: int) -> Any:
    if np.size(scale) != 1 or np.size(zero_point) != 1:
        raise RuntimeError(f"expected one scale and one zero point, but got {np.size(scale)} and {np.size(zero_point)}")
    return _fake_quantize(tensor, np.reshape(scale, ()), np.reshape(zero_point, ()), lowest, highest)


@operator(
    "fake_quantize_per_channel_affine(Tensor self, Tensor scale, Tensor zero_point, int axis, int quant_min, "
    "int quant_max) -> Tensor",
    dtypes=FLOATS,
    result=computed,
    shape=elementwise_rules.unchanged,
    derivative={
        "self": "pointwise.unclipped(grad, self, scale, zero_point, [quant_min, quant_max], axis)",
        "scale": CONSTANT,
        "zero_point": CONSTANT,
    },
)
def fake_quantize_per_channel(tensor: Array, scale: Array, zero_point: Array, axis: int, *limits: int) -> Any:
    if not (0 <= axis < tensor.ndim and scale.shape == zero_point.shape == (tensor.shape[axis],)):
        raise RuntimeError(
            f"expected a scale and a zero point for each index of dimension {axis} of {list(tensor.shape)}, "
            f"but got the shapes {list(scale.shape)} and {list(zero_point.shape)}"
        )
    if zero_point.dtype != INT32:
        raise NotImplementedError(f"fake quantisation with zero points of {zero_point.dtype} is not supported")
    along = (len(scale),) + (1,) * (tensor.ndim - axis - 1)
    return _fake_quantize(tensor, scale.reshape(along), zero_point.reshape(along), *limits)
