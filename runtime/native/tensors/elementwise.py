"""Element-wise operators. The operator's own declaration says which dtype a call has: it is tried on one element."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ndscript.runtime.native.items import Item, Tensor, fixed
from ndscript.runtime.native.kinds import ELEMENTS
from ndscript.runtime.native.machine.assembly import (
    BIT,
    DOUBLE,
    I32,
    INT,
    SINGLE,
    Operand,
    Value,
    alike,
    intrinsic,
    select,
)
from ndscript.runtime.native.machine.control import require
from ndscript.runtime.native.rules import Call, Declined, rule
from ndscript.runtime.native.tensors import functions
from ndscript.runtime.native.tensors.loops import Formula, combined, formula, is_tensor
from ndscript.runtime.native.values.numbers import COMPARISONS, divided, whole
from ndscript.typesys import types
from ndscript.typesys.dtypes import result_type

_LARGEST_SINGLE = float(np.finfo(np.float32).max)
_ONES = {BIT: True, INT: 1, DOUBLE: 1.0}


def cast(value: Value, dtype: str) -> Value:
    """An element in another dtype."""
    element = ELEMENTS[dtype]
    return whole(value, element) if element in (I32, INT) else value.to(element)


def fitted(number: Value, dtype: str) -> Value:
    """A script's number as an element. Operators differ in what they make of an overflow, so that is left to them."""
    element = ELEMENTS[dtype]
    if element == SINGLE and number.is_real:
        require(~(abs(number) > _LARGEST_SINGLE) | abs(number).equals(math.inf))
    elif element == I32 and number.type == INT:
        require((number + 2**31).below(2**32))
    return cast(number, dtype)


def as_dtype(item: Tensor | Formula, dtype: str) -> Formula:
    return formula(item) if item.dtype == dtype else combined(dtype, partial(cast, dtype=dtype), item)


def sample(item: Item) -> Any:
    if is_tensor(item):
        return np.ones((1,) * len(item.sizes), item.dtype)
    if isinstance(item, Value):
        return _ONES[item.type] if item.known is None else item.known
    if item is not None and not isinstance(item, str):
        raise Declined
    return item


def tried(call: Call) -> str:
    samples = list(map(sample, call.arguments))
    try:
        with np.errstate(all="ignore"):
            dtype: str = call.operator.call(*samples).dtype.name
    except Exception:
        raise Declined from None
    if dtype not in ELEMENTS:
        raise Declined
    return dtype


def lesser(one: Operand, other: Operand) -> Value:
    """A nan wins."""
    one, other = alike(one, other)
    return one & other if one.type == BIT else select((one < other) | one.is_nan(), one, other)


def greater(one: Operand, other: Operand) -> Value:
    one, other = alike(one, other)
    return one | other if one.type == BIT else select((one > other) | one.is_nan(), one, other)


def _clamp(x: Value, low: Operand | None = None, high: Operand | None = None) -> Value:
    x = x if low is None else greater(x, low)
    return x if high is None else lesser(x, high)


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
    return select(x * beta > threshold, x, functions.from_c("log1p", functions.exp(x * beta)) / beta)


_WORDS = ("and", "or", "xor")
_ON_BITS: dict[str, Callable[..., Value]] = {
    **{name: getattr(operator, f"__{word}__") for word in _WORDS for name in (f"bitwise_{word}", f"__{word}__")},
    "bitwise_not": operator.invert,
    "where": select,
    "masked_fill": lambda x, mask, value: select(mask, value, x),
    "minimum": lesser,
    "min": lesser,
    "maximum": greater,
    "max": greater,
}
_LOGICAL = {f"logical_{word}": getattr(operator, f"__{word}__") for word in _WORDS}
_LOGICAL["logical_not"] = operator.invert
_TESTS: dict[str, Callable[..., Value]] = {
    **COMPARISONS,
    "isnan": Value.is_nan,
    "isinf": lambda x: abs(x.to(DOUBLE)).equals(math.inf),
    "isfinite": lambda x: abs(x.to(DOUBLE)) < math.inf,
}
_ARITHMETIC: dict[str, Callable[..., Value]] = {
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
    **{name: getattr(functions, name) for name in ("exp", "log", "tanh", "sigmoid", "erf", "gelu")},
    **{name: partial(functions.from_c, name) for name in ("sin", "cos", "tan", "atan", "atan2", "log1p", "expm1")},
    **dict.fromkeys(("clamp", "clip", "clamp_min", "hardtanh"), _clamp),
    "clamp_max": lesser,
    "relu": lambda x: greater(x, 0),
    "relu6": lambda x: _clamp(x, 0, 6),
    "leaky_relu": lambda x, slope: select(x > 0, x, x * slope),
    "silu": lambda x: x / (functions.exp(-x) + 1),
    "hardsigmoid": lambda x: _clamp(x + 3, 0, 6) / 6,
    "hardswish": lambda x: x * (_clamp(x + 3, 0, 6) / 6),
    "softplus": _softplus,
    "addcmul": lambda x, one, other, value: x + value * one * other,
    "addcdiv": lambda x, one, other, value: x + value * one / other,
    "lerp": lambda x, y, weight: select(abs(weight) < 0.5, x + weight * (y - x), y - (y - x) * (1 - weight)),
}
_POWERS: dict[float, Callable[[Value], Value]] = {
    1: lambda x: x,
    2: lambda x: x * x,
    3: lambda x: x * x * x,
    0.5: _ARITHMETIC["sqrt"],
    -0.5: _ARITHMETIC["rsqrt"],
    -1: _ARITHMETIC["reciprocal"],
}


def _applies(call: Call) -> bool:
    names = {taken.name for taken in call.operator.schema.parameters}
    is_reduction = call.name in ("min", "max") and "other" not in names
    return call.result is types.TENSOR and not is_reduction and "decimals" not in names


def _applied(call: Call, function: Callable[..., Value], working: str, result: str) -> Formula:
    varying = [index for index, item in enumerate(call.arguments) if is_tensor(item) or isinstance(item, Value)]
    operands: list[Formula | Value] = []
    for index in varying:
        item, is_mask = call.arguments[index], call.operator.schema.parameters[index].name in ("condition", "mask")
        operands.append(
            fitted(item, working) if isinstance(item, Value) else as_dtype(item, "bool" if is_mask else working)
        )

    def compute(*values: Value) -> Value:
        given = dict(zip(varying, values))
        return function(*[given.get(index, item) for index, item in enumerate(call.arguments)])

    return combined(result, compute, *operands)


@rule(" ".join([*_ARITHMETIC, *_ON_BITS, "prim::abs"]), _applies)
def _arithmetic(call: Call, *arguments: Item) -> Item:
    if (dtype := tried(call)) == "bool" and call.name not in _ON_BITS:
        raise Declined
    result = _applied(call, _ON_BITS.get(call.name) or _ARITHMETIC[call.name], dtype, dtype)
    may_fail = call.name in ("div", "floor_divide", "remainder") and dtype.startswith("int")
    return result.settled() if may_fail else result  # It must fail even if only its shape is looked at.


@rule(" ".join([*_TESTS, *_LOGICAL]), _applies)
def _test(call: Call, *arguments: Item) -> Item:
    tried(call)
    if call.name in _LOGICAL:
        return _applied(call, _LOGICAL[call.name], "bool", "bool")
    if (working := result_type(map(sample, arguments)).name) not in ELEMENTS:
        raise Declined
    return _applied(call, _TESTS[call.name], "int32" if working == "bool" else working, "bool")


@rule("pow", _applies)
def _power(call: Call, base: Item, exponent: Item) -> Item:
    dtype, known = tried(call), exponent.known if isinstance(exponent, Value) else None
    if dtype != "bool" and known in _POWERS and (dtype.startswith("float") or known in (1, 2, 3)):
        return combined(dtype, _POWERS[known], as_dtype(base, dtype))
    if not dtype.startswith("float") or (isinstance(exponent, Value) and known is None):
        raise Declined  # Some exponents have ways of their own, which differ at infinity.
    return _applied(call, partial(functions.from_c, "pow"), dtype, dtype)


@rule("dropout dropout_ feature_dropout alpha_dropout")
def _dropout(call: Call, tensor: Item, chance: Value, train: Value) -> Item:
    if fixed(train, "whether it trains"):
        raise Declined
    require((chance >= 0) & (chance <= 1))
    return tensor
