"""Arithmetic on ints, floats and bools, with the results of `operators/python` to the last bit."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable

from ndscript.runtime.native.items import Item
from ndscript.runtime.native.machine.assembly import (
    BIT,
    DOUBLE,
    INT,
    Value,
    external,
    intrinsic,
    least,
    lifted,
    select,
)
from ndscript.runtime.native.machine.control import require
from ndscript.runtime.native.rules import Call, Declined, rule
from ndscript.typesys import types

COMPARISONS: dict[str, Callable[[Value, Value], Value]] = {
    **{name: getattr(operator, name) for name in ("lt", "le", "gt", "ge")},
    **{"eq": Value.equals, "ne": Value.differs},
}
_ARITHMETIC = {"add": operator.add, "sub": operator.sub, "mul": operator.mul}
_BITWISE = {"__and__": operator.and_, "__or__": operator.or_, "__xor__": operator.xor}
# Python's `math` calls the C library for these.
_C_FUNCTIONS = (
    "acos acosh asin asinh atan atanh cbrt cos cosh erf erfc exp exp2 expm1 log log10 log1p log2 sin sinh tan tanh"
)


def _on_numbers(call: Call) -> bool:
    return all(isinstance(argument, Value) for argument in call.arguments) and call.result not in (
        types.TENSOR,
        types.COMPLEX,
    )


def exactly(number: Value) -> Value:
    """As a float. Python compares and divides large ints without rounding them first, which is left to it."""
    if number.type == INT:
        require((number + 2**53).below(2**54 + 1))
    return number.to(DOUBLE)


def common(left: Value, right: Value, convert: Callable[[Value], Value] | None = None) -> tuple[Value, Value]:
    if not (left.is_real or right.is_real):
        return left.to(INT), right.to(INT)
    return (convert(left), convert(right)) if convert else (left.to(DOUBLE), right.to(DOUBLE))


def whole(number: Value, type_: str = INT) -> Value:
    """Rounded towards zero. It must fit."""
    if number.is_real:
        require(abs(number) < (2.0**63 if type_ == INT else 2.0**31))
    return number.to(type_)


def divided(left: Value, right: Value) -> tuple[Value, Value]:
    """Python's `divmod`, where `right` is not zero."""
    require(right.differs(0))
    if not left.is_real:
        require(right.differs(-1) | left.differs(-(2 ** (63 if left.type == INT else 31))))
        if right.known is not None and right.known > 0 and not right.known & (right.known - 1):
            return left >> (right.known.bit_length() - 1), left & (right.known - 1)
    rest = left % right
    is_short = rest.differs(0) & ((rest < 0) ^ (right < 0))
    if not left.is_real:
        return left / right - is_short.to(left.type), select(is_short, rest + right, rest)
    quotient = (left - rest) / right - is_short.to(left.type)
    floor = intrinsic("floor", quotient)
    floor = select(quotient - floor > 0.5, floor + 1, floor)
    zero = abs(rest)  # Only used where it is one.
    return (
        select(quotient.equals(0), intrinsic("copysign", abs(quotient), left / right), floor),
        select(rest.equals(0), intrinsic("copysign", zero, right), select(is_short, rest + right, rest)),
    )


@rule("add sub mul", _on_numbers)
def _arithmetic(call: Call, left: Value, right: Value) -> Item:
    return _ARITHMETIC[call.name](*common(left, right))


@rule("div", _on_numbers)
def _divide(call: Call, left: Value, right: Value) -> Item:
    return left.to(DOUBLE) / right.to(DOUBLE) if left.is_real or right.is_real else exactly(left) / exactly(right)


@rule("floordiv remainder divmod", _on_numbers)
def _floor_divide(call: Call, left: Value, right: Value) -> Item:
    quotient, rest = divided(*common(left, right))
    return call.pair(quotient, rest) if call.name == "divmod" else quotient if call.name == "floordiv" else rest


@rule("pow", _on_numbers)
def _power(call: Call, base: Value, exponent: Value) -> Item:
    require(base.to(DOUBLE).differs(0) | ~(exponent.to(DOUBLE) < 0))
    return external("pow", DOUBLE, base.to(DOUBLE), exponent.to(DOUBLE))


@rule(" ".join(COMPARISONS), _on_numbers)
def _compare(call: Call, left: Value, right: Value) -> Item:
    return COMPARISONS[call.name](*common(left, right, exactly))


@rule("prim::min prim::max", lambda call: _on_numbers(call) and len(call.arguments) == 2)
def _extreme(call: Call, left: Value, right: Value) -> Item:
    if BIT in (left.type, right.type):
        raise Declined
    left, right = common(left, right, exactly)
    return select(right < left if call.name == "min" else right > left, right, left)


@rule(" ".join(_BITWISE), _on_numbers)
def _bitwise(call: Call, left: Value, right: Value) -> Item:
    return _BITWISE[call.name](left, right)


@rule("__lshift__ __rshift__", _on_numbers)
def _shift(call: Call, number: Value, count: Value) -> Item:
    require(count >= 0)
    return select(count < 64, number << (count & 63), 0) if call.name == "__lshift__" else number >> least(count, 63)


_UNARY: dict[str, Callable[[Value], Value]] = {
    "__not__": operator.invert,
    "bitwise_not": operator.invert,
    "neg": lambda number: -common(number, number)[0],
    "positive": lambda number: number,
    "prim::abs": lambda number: abs(common(number, number)[0]),
    "Bool": lambda number: number.to(BIT),
    "Int": whole,
    "Float": lambda number: number.to(DOUBLE),
    "round": lambda number: intrinsic("roundeven", number.to(DOUBLE)),
    "sqrt": lambda number: select(number.to(DOUBLE) >= 0, intrinsic("sqrt", number.to(DOUBLE)), math.nan),
    "fabs": lambda number: abs(number.to(DOUBLE)),
    "degrees": lambda number: number.to(DOUBLE) * (180 / math.pi),
    "radians": lambda number: number.to(DOUBLE) * (math.pi / 180),
    "isnan": Value.is_nan,
    "isinf": lambda number: abs(number).equals(math.inf),
    "isfinite": lambda number: abs(number) < math.inf,
    "bit_count": lambda number: intrinsic("ctpop", abs(number)),
}


@rule(" ".join(_UNARY), lambda call: _on_numbers(call) and len(call.arguments) == 1)
def _unary(call: Call, number: Value) -> Item:
    return _UNARY[call.operator.name.removeprefix("aten::")](number)


@rule("floor ceil trunc", _on_numbers)
def _rounded(call: Call, number: Value) -> Item:
    return whole(intrinsic(call.name, number) if number.is_real else number)


@rule(_C_FUNCTIONS, lambda call: _on_numbers(call) and len(call.arguments) == 1)
@rule("atan2 copysign fmod", _on_numbers)
def _c_function(call: Call, *numbers: Value) -> Item:
    return external(call.name, DOUBLE, *[number.to(DOUBLE) for number in numbers])


@rule("__derive_index")
def _derive_index(call: Call, index: Value, start: Value, step: Value) -> Item:
    return start + index * step


@rule("is_scripting _get_tracing_state")
def _mode(call: Call) -> Item:
    return lifted(call.name == "is_scripting")


@rule("Float", lambda call: isinstance(call.arguments[0], str))
def _spelled_float(call: Call, text: str) -> Item:
    try:
        return lifted(float(text))
    except ValueError:
        raise Declined from None
