"""Rounding, and the operators that work on the representation of a float."""

from typing import Any

import numpy as np

from ndscript.runtime.dispatch.dtype_rules import exact, floating, same
from ndscript.runtime.operators.pointwise.families import FLOATS, REALS, binary, copied, elementwise, unary
from ndscript.runtime.values import Array
from ndscript.typesys.dtypes import EVERY, INTEGRAL, category, name_of

unary("floor", np.floor, REALS, bodies={INTEGRAL: copied})
unary("ceil", np.ceil, REALS, bodies={INTEGRAL: copied})
unary("trunc fix", np.trunc, REALS, bodies={INTEGRAL: copied})
unary("round", np.rint, REALS, bodies={INTEGRAL: copied})
unary("frac", lambda tensor: tensor - np.trunc(tensor), FLOATS)
binary("copysign", np.copysign, FLOATS, floating, (".Tensor", ".Scalar"))
binary("nextafter", np.nextafter, FLOATS, exact)

_LARGEST_BFLOAT16 = 255 * 2.0**120  # numpy's `finfo` does not know the type.


@elementwise(
    "round.decimals(Tensor self, *, int decimals) -> Tensor",
    "special_round(Tensor self, *, int decimals=0) -> Tensor",
    dtypes=FLOATS,
)
def round_to_decimals(tensor: Array, decimals: int) -> Any:
    scale = np.power(10.0, abs(decimals)).astype(tensor.dtype)
    return np.rint(tensor * scale) / scale if decimals >= 0 else np.rint(tensor / scale) * scale


@elementwise(
    "nan_to_num(Tensor self, float? nan=None, float? posinf=None, float? neginf=None) -> Tensor",
    dtypes=EVERY,
    result=same,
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
