"""`exp` and its relatives on vectors, to within a few units in the last place."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from ndscript.runtime.native.machine.assembly import (
    BIT,
    DOUBLE,
    I32,
    INT,
    SINGLE,
    Operand,
    Value,
    alike,
    constant,
    external,
    intrinsic,
    select,
)
from ndscript.runtime.native.machine.control import cell, choose, loop, subroutine
from ndscript.runtime.operators.pointwise.activations import GELU_FITS
from ndscript.runtime.operators.pointwise.error_function import ERF_FIT


class _Format(NamedTuple):
    bits: str  # The int of the same width.
    fraction: int
    bias: int
    terms: int  # Of the series of exp, for an argument below ln(2) / 2.
    lowest: float  # Below it, exp is 0.
    highest: float


_FORMATS = {SINGLE: _Format(I32, 23, 127, 7, -104.0, 89.0), DOUBLE: _Format(INT, 52, 1023, 13, -746.0, 710.0)}
# ln(2) in two parts, of which the first has so few digits that its multiples are exact.
_LN2 = {SINGLE: (0.693359375, -2.1219444005469057e-4), DOUBLE: (0.6931471803691238, 1.9082149292705877e-10)}
# The same for pi / 2, in three, which serve up to `_FARTHEST`.
_QUARTER_TURN, _FARTHEST = (1.5707963267341256, 6.077100506303966e-11, 2.0222662487959506e-21), 1e5


def multiply_add(one: Value, other: Operand, addend: Operand) -> Value:
    return intrinsic("fmuladd", *alike(one, other), alike(one, addend)[1])


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """Highest power first."""
    total = constant(coefficients[0], x.type)
    for coefficient in coefficients[1:]:
        total = multiply_add(x, total, coefficient)
    return total


def _split(x: Value) -> tuple[Value, Value]:
    """n and p, where exp(x) = 2**n * (1 + p)."""
    form, (high, low) = _FORMATS[x.type], _LN2[x.type]
    magic = constant(1.5 * 2**form.fraction, x.type)  # Adding it rounds to a whole number, left in the lowest bits.
    shifted = multiply_add(x, math.log2(math.e), magic)
    rest = multiply_add(shifted - magic, -low, multiply_add(shifted - magic, -high, x))
    series = _polynomial(rest, [1 / math.factorial(power) for power in range(form.terms, 0, -1)])
    return shifted.reinterpreted(form.bits) - magic.reinterpreted(form.bits), series * rest


def _power_of_two(exponent: Value, type_: str) -> Value:
    form = _FORMATS[type_]
    return ((exponent + form.bias) << form.fraction).reinterpreted(type_)


def exp(x: Value) -> Value:
    form = _FORMATS[x.type]
    vanishes = x < form.lowest  # Computing an underflow is slow on some processors.
    exponent, rest = _split(select(vanishes, 0, select(x > form.highest, form.highest, x)))
    half = exponent >> 1
    return select(vanishes, 0, (rest + 1) * _power_of_two(half, x.type) * _power_of_two(exponent - half, x.type))


def exp_of_negative(x: Value) -> Value:
    """Quicker, where it is added to 1: what would be subnormal is 0."""
    vanishes = x < -(_FORMATS[x.type].bias - 2) * math.log(2)
    exponent, rest = _split(x)
    scale = _power_of_two(exponent, x.type)
    return select(vanishes, 0, multiply_add(scale, rest, scale))


def expm1(x: Value) -> Value:
    exponent, rest = _split(select(x < -40, -40, select(x > 40, 40, x)))
    scale = _power_of_two(exponent, x.type)
    return select(x > 40, exp(x), intrinsic("copysign", multiply_add(scale, rest, scale - 1), x))


def log1p(x: Value) -> Value:
    whole = x + 1  # The quotient makes up for what this has rounded off.
    return select(whole.equals(1) | x.equals(math.inf), x, log(whole) * (x / (whole - 1)))


def tanh(x: Value) -> Value:
    exponent, rest = _split(select(abs(x) > 20, 20, abs(x)) * 2)
    scale = _power_of_two(exponent, x.type)
    grown = multiply_add(scale, rest, scale - 1)
    return intrinsic("copysign", grown / (grown + 2), x)


def exp_plus_one(x: Value) -> Value:
    """Quicker, since it need not be exact where it vanishes, and may overflow a little early."""
    limit = _FORMATS[x.type].bias * math.log(2)
    x = select(x < -limit / 2, -limit / 2, x)
    exponent, rest = _split(select(x > limit + 0.6, limit + 0.6, x))
    return multiply_add(rest + 1, _power_of_two(exponent, x.type), 1)


def sigmoid(x: Value) -> Value:
    return 1 / exp_plus_one(-x)


def log(x: Value) -> Value:
    form, (high, low) = _FORMATS[x.type], _LN2[x.type]
    is_tiny = x < 2.0 ** (1 - form.bias)
    bits = select(is_tiny, x * 2.0**form.fraction, x).reinterpreted(form.bits)
    # So that the rest lies between the square roots of a half and of two.
    exponent = (bits - constant(math.sqrt(0.5), x.type).reinterpreted(form.bits)) >> form.fraction
    rest = (bits - (exponent << form.fraction)).reinterpreted(x.type)
    ratio = (rest - 1) / (rest + 1)
    series = ratio * _polynomial(ratio * ratio, [2 / power for power in range(9 if x.type == SINGLE else 21, 0, -2)])
    count = exponent.to(I32).to(x.type) - is_tiny.to(x.type) * form.fraction
    result = multiply_add(count, high, multiply_add(count, low, series))
    return select(x > 0, select(x < math.inf, result, x), select(x.equals(0), constant(-math.inf, x.type), math.nan))


def _sine(x: Value, name: str, quarters: int) -> Value:
    """Of `x` plus so many quarter turns. Whole quarter turns are taken off in double precision."""
    form, magic, rest = _FORMATS[x.type], constant(1.5 * 2**52, DOUBLE), x.to(DOUBLE)
    shifted = multiply_add(rest, 2 / math.pi, magic)
    for piece in _QUARTER_TURN[: 2 + (x.type == DOUBLE)]:
        rest = multiply_add(shifted - magic, -piece, rest)
    rest, turns = rest.to(x.type), shifted.reinterpreted(INT).to(form.bits) + quarters
    odd, even = (
        [(-1) ** (n // 2) / math.factorial(n) for n in range(form.terms + 3 + more, 1, -2)] for more in (-1, 0)
    )
    square = rest * rest
    sine = select(square.equals(0), rest, multiply_add(_polynomial(square, odd), square * rest, rest))
    near = select((turns & 1).equals(0), sine, multiply_add(_polynomial(square, even), square, 1))
    is_far = abs(x) > _FARTHEST
    any_far = is_far if x.lanes == 1 else external(f"llvm.vector.reduce.or.v{x.lanes}i1", BIT, is_far)
    return choose(~any_far, lambda: select((turns & 2).equals(0), near, -near), lambda: from_c(name, x), likely=True)


def sin(x: Value) -> Value:
    return _sine(x, "sin", 0)


def cos(x: Value) -> Value:
    return _sine(x, "cos", 1)


def erf(x: Value) -> Value:
    return from_c("erf", x) if x.type == DOUBLE else tanh(x * _polynomial(x * x, ERF_FIT))


def gelu(x: Value, approximate: str) -> Value:
    if approximate == "none" and x.type == DOUBLE:
        return x * 0.5 * (erf(x * math.sqrt(0.5)) + 1)
    return x / exp_plus_one(x * _polynomial(x * x, GELU_FITS[approximate]))


@subroutine
def _lane_by_lane(name: str, *vectors: Value) -> Value:
    result = cell(vectors[0])
    with loop(vectors[0].lanes) as lane:
        result.set(result.get().with_lane(lane, from_c(name, *[vector.lane(lane) for vector in vectors])))
    return result.get()


def from_c(name: str, *arguments: Value) -> Value:
    """A function of the C library."""
    if (lanes := max(argument.lanes for argument in arguments)) > 1:
        return _lane_by_lane(name, *[argument.spread(lanes) for argument in arguments])
    return external(name + "f" * (arguments[0].type == SINGLE), arguments[0].type, *arguments)
