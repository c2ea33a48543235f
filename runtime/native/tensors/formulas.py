"""What each element-wise operator makes of the elements of its arguments, which come in the order of its schema."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial

from ndscript.runtime.native.machine.assembly import BIT, DOUBLE, Operand, Value, alike, intrinsic, select
from ndscript.runtime.native.tensors import functions
from ndscript.runtime.native.values.numbers import COMPARISONS, divided


def lesser(one: Operand, other: Operand) -> Value:
    """A nan wins."""
    one, other = alike(one, other)
    return one & other if one.type == BIT else select((one < other) | one.is_nan(), one, other)


def greater(one: Operand, other: Operand) -> Value:
    one, other = alike(one, other)
    return one | other if one.type == BIT else select((one > other) | one.is_nan(), one, other)


def _clamp(x: Value, low: Operand | None = None, high: Operand | None = None) -> Value:
    x = x if low is None else greater(low, x)  # In this order, -0.0 stays itself at a bound of 0.
    return x if high is None else lesser(high, x)


def _divide(left: Value, right: Value, mode: str | None = None) -> Value:
    left, right = alike(left, right)
    if mode is None:
        return left / right
    floor, rest = divided(left, right)
    if mode == "floor":
        return floor
    return intrinsic("trunc", left / right) if left.is_real else floor + (rest.differs(0) & (floor < 0)).to(left.type)


def _rounding(name: str) -> Callable[[Value], Value]:
    return lambda x: intrinsic(name, x) if x.is_real else x


def _softplus(x: Value, beta: Value, threshold: Value) -> Value:
    return select(x * beta > threshold, x, functions.log1p(functions.exp(x * beta)) / beta)


IN_C = ("tan", "atan", "atan2")  # The C library takes one element at a time.
_WORDS = ("and", "or", "xor")
ON_BITS: dict[str, Callable[..., Value]] = {
    **{name: getattr(operator, f"__{word}__") for word in _WORDS for name in (f"bitwise_{word}", f"__{word}__")},
    "bitwise_not": operator.invert,
    "where": select,
    "masked_fill": lambda x, mask, value: select(mask, value, x),
    "minimum": lesser,
    "min": lesser,
    "maximum": greater,
    "max": greater,
}
LOGICAL = {f"logical_{word}": getattr(operator, f"__{word}__") for word in _WORDS}
LOGICAL["logical_not"] = operator.invert
TESTS: dict[str, Callable[..., Value]] = {
    **COMPARISONS,
    "isnan": Value.is_nan,
    "isinf": lambda x: abs(x.to(DOUBLE)).equals(math.inf),
    "isfinite": lambda x: abs(x.to(DOUBLE)) < math.inf,
}
ARITHMETIC: dict[str, Callable[..., Value]] = {
    "add": lambda x, y, alpha: x + y * alpha,
    "sub": lambda x, y, alpha: x - y * alpha,
    "rsub": lambda x, y, alpha: y - x * alpha,
    "mul": operator.mul,
    "div": _divide,
    "true_divide": _divide,
    "floor_divide": partial(_divide, mode="floor"),
    "remainder": lambda x, y: divided(*alike(x, y))[1],
    "neg": operator.neg,
    "abs": abs,
    "sign": lambda x: (x > 0).to(x.type) - (x < 0).to(x.type),
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / x,
    "sqrt": partial(intrinsic, "sqrt"),
    "rsqrt": lambda x: 1 / intrinsic("sqrt", x),
    **{name: _rounding(name) for name in ("floor", "ceil", "trunc")},
    "round": _rounding("roundeven"),
    **{
        name: getattr(functions, name)
        for name in ("sin", "cos", "exp", "expm1", "log", "log1p", "tanh", "sigmoid", "erf", "gelu")
    },
    **{name: partial(functions.from_c, name) for name in IN_C},
    **dict.fromkeys(("clamp", "clip", "clamp_min", "hardtanh"), _clamp),
    "clamp_max": lambda x, high: _clamp(x, None, high),
    "relu": lambda x: _clamp(x, 0),
    "relu6": lambda x: _clamp(x, 0, 6),
    "leaky_relu": lambda x, slope: select(x > 0, x, x * slope),
    "silu": lambda x: x / functions.exp_plus_one(-x),
    "hardsigmoid": lambda x: _clamp(x + 3, 0, 6) / 6,
    "hardswish": lambda x: x * (_clamp(x + 3, 0, 6) / 6),
    "softplus": _softplus,
    "mish": lambda x: x * functions.tanh(functions.log1p(functions.exp(x))),
    "elu": lambda x, alpha, scale, inner: select(x > 0, x * scale, functions.expm1(x * inner) * (alpha * scale)),
    "addcmul": lambda x, one, other, value: x + value * one * other,
    "addcdiv": lambda x, one, other, value: x + value * one / other,
    "lerp": lambda x, y, weight: select(abs(weight) < 0.5, x + weight * (y - x), y - (y - x) * (1 - weight)),
}
POWERS: dict[float, Callable[[Value], Value]] = {
    1: lambda x: x,
    2: lambda x: x * x,
    3: lambda x: x * x * x,
    0.5: ARITHMETIC["sqrt"],
    -0.5: ARITHMETIC["rsqrt"],
    -1: ARITHMETIC["reciprocal"],
}
