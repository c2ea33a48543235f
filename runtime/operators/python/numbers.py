"""Arithmetic on ints, floats and complex numbers. An int wraps at 64 bits, and floats give inf and nan, not errors."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ndscript.runtime.core.values import Scalar
from ndscript.runtime.dispatch.declaration import family
from ndscript.runtime.dispatch.primitives import HELPERS, helper, primitive
from ndscript.runtime.dispatch.traits import Kind
from ndscript.runtime.operators.python.sizes import TEXT

family(kind=Kind.SCALAR)

_NUMERIC = ("int", "float", "complex")


def by_numpy(ufunc: np.ufunc, *numbers: Scalar) -> Scalar:
    """inf or nan, where Python raises. Code without tensors runs under the host's own `errstate`."""
    with np.errstate(all="ignore"):
        result: Scalar = ufunc(*numbers).item()
    return result


@helper
def wrap(value: int) -> int:
    return ((value + 2**63) & (2**64 - 1)) - 2**63


@helper
def number(value: Scalar) -> Scalar:
    return wrap(value) if type(value) is int else value


@helper
def to_int(value: float) -> int:
    if not -(2**63) <= (whole := int(value)) < 2**63:
        raise OverflowError(f"{str(value)[:40]} does not fit the 64 bits of an int")
    return whole


@helper
def divide(dividend: Scalar, divisor: Scalar) -> float:
    return dividend / divisor if divisor else by_numpy(np.divide, dividend * 1.0, divisor * 1.0)  # type: ignore[return-value]


@helper
class Zero:
    """Stands for a divisor of zero, so that the test for one can come after the dividend."""

    def __init__(self, divisor: Scalar) -> None:
        self._divisor = divisor

    def __rtruediv__(self, dividend: Scalar) -> float:
        return divide(dividend, self._divisor)


def _unusual_power(base: float, exponent: float) -> Scalar:
    if base == 0 and exponent < 0:
        raise ZeroDivisionError("zero cannot be raised to a negative power") from None
    return by_numpy(np.power, base * 1.0, exponent * 1.0)


@helper
def real_power(base: float, exponent: float) -> Scalar:
    try:
        return math.pow(base, exponent)
    except (ArithmeticError, ValueError):
        return _unusual_power(base, exponent)


@helper
def power(base: Scalar, exponent: Scalar) -> Scalar:
    if not (isinstance(base, complex) or isinstance(exponent, complex)):
        return real_power(base, exponent)
    try:
        return base**exponent
    except (ArithmeticError, ValueError):
        return by_numpy(np.power, base * 1.0, exponent * 1.0)


@helper
def archived_power(base: Scalar, exponent: Scalar) -> Scalar:
    """Only where neither kind is known does torch.jit give inf for zero to a negative power."""
    try:
        return power(base, exponent)
    except ZeroDivisionError:
        return by_numpy(np.power, base * 1.0, exponent * 1.0)


@helper
def shift_left(value: int, count: int) -> int:
    shifted = value << count if count < 64 else 0
    return shifted if -(2**63) <= shifted < 2**63 else wrap(shifted)


@helper
def modular_power(base: int, exponent: int, modulus: int) -> int:
    return pow(base, exponent, modulus)


@helper
def rounded(value: float, digits: int) -> float:
    return round(value, max(min(digits, 400), -400)) if math.isfinite(value) else value


@helper
def floor_divide(dividend: float, divisor: float) -> Scalar:
    is_exact = type(dividend) is type(divisor) is int
    return number(dividend // divisor) if divisor or is_exact else divide(dividend, divisor)


@helper
def remainder(dividend: float, divisor: float) -> float:
    return dividend % divisor if divisor or type(dividend) is type(divisor) is int else math.nan


def _is_defined_power(facts: Sequence[Any]) -> bool:
    """Zero has no negative power."""
    base, exponent = facts
    return (type(base) in (int, float) and base != 0) or (type(exponent) in (int, float) and exponent >= 0)


def _pairs(kinds: tuple[str, ...]) -> Iterator[tuple[str, str, str]]:
    """Each pair of kinds: torch's name for the overload, its parameters, and the wider kind."""
    for left in kinds:
        for right in kinds:
            overload = left if left == right else f"{left}_{right}"
            yield overload, f"({left} a, {right} b)", max(left, right, key=_NUMERIC.index)


for _overload, _inputs, _wider in _pairs(_NUMERIC):
    for _name, _symbol in (("add", "+"), ("sub", "-"), ("mul", "*")):
        _plain = f"a {_symbol} b"
        primitive(
            f"{_name}.{_overload}{_inputs} -> {_wider}", f"wrap({_plain})" if _wider == "int" else _plain, is_safe=True
        )
    _inexact = "complex" if _wider == "complex" else "float"
    primitive(f"div.{_overload}{_inputs} -> {_inexact}", "a / (b or Zero(b))", is_safe=True)
    primitive(
        f"pow.{_overload}{_inputs} -> {_inexact}",
        f"{'real_' * (_wider != 'complex')}power(a, b)",
        is_safe=_is_defined_power,
    )
    primitive(f"eq.{_overload}{_inputs} -> bool", "a == b", is_safe=True)
    primitive(f"ne.{_overload}{_inputs} -> bool", "a != b", is_safe=True)

ORDERINGS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">="}
for _overload, _inputs, _wider in _pairs(("int", "float")):
    _exact = _wider == "int"
    primitive(
        f"floordiv.{_overload}{_inputs} -> {_wider}", "wrap(a // b)" if _exact else "a // b if b else divide(a, b)"
    )
    primitive(f"remainder.{_overload}{_inputs} -> {_wider}", "a % b" if _exact else "a % b if b else remainder(a, b)")
    primitive(
        f"divmod.{_overload}{_inputs.replace(' a,', ' x,').replace(' b)', ' y)')} -> ({_wider}, {_wider})",
        "(x // y if y > 0 else floor_divide(x, y), x % y)",
    )
    for _name, _symbol in ORDERINGS.items():
        primitive(f"{_name}.{_overload}{_inputs} -> bool", f"a {_symbol} b", is_safe=True)
    for _name, _symbol in (("min", ">"), ("max", "<")):
        _chosen = f"b if a {_symbol} b else a"
        primitive(
            f"prim::{_name}.{_overload}{_inputs} -> {_wider}",
            f"float({_chosen})" if "_" in _overload else _chosen,
            is_safe=True,
        )

_SCALARS = "(Scalar a, Scalar b)"
for _name, _symbol in (("add", "+"), ("sub", "-"), ("mul", "*")):
    primitive(f"{_name}{_SCALARS} -> Scalar", f"number(a {_symbol} b)", is_safe=True)
for _name, _symbol in {**ORDERINGS, "eq": "==", "ne": "!="}.items():
    primitive(f"{_name}{_SCALARS} -> bool", f"a {_symbol} b", is_safe=_name not in ORDERINGS)
primitive(f"div{_SCALARS} -> float", "divide(a, b)", is_safe=True)
primitive(f"pow.Scalars{_SCALARS} -> float", "power(a, b)", is_safe=_is_defined_power)
primitive(f"pow.Scalar_Scalar{_SCALARS} -> float", "archived_power(a, b)", is_safe=_is_defined_power)
primitive("divmod.Scalars(Scalar x, Scalar y) -> (Scalar, Scalar)", "(floor_divide(x, y), x % y)")
primitive(f"floordiv{_SCALARS} -> Scalar", "floor_divide(a, b)")
primitive(f"remainder{_SCALARS} -> Scalar", "remainder(a, b)")
primitive(f"prim::min{_SCALARS} -> Scalar", "min(a, b) if type_of(a) is type_of(b) else float(min(a, b))")
primitive(f"prim::max{_SCALARS} -> Scalar", "max(a, b) if type_of(a) is type_of(b) else float(max(a, b))")


# These come after the overloads for two numbers, which would else be gathered into a list for them.
for _name in ("min", "max"):
    for _kind in ("int", "float", "bool"):
        primitive(f"prim::{_name}.self_{_kind}({_kind}[] self) -> {_kind}", f"{_name}(self)")
        primitive(f"prim::{_name}.{_kind}_list({_kind}[] l, {_kind}[] r) -> {_kind}[]", f"{_name}(l, r)")

HELPERS.update(type_of=type, math_pow=math.pow)
for _name, _symbol in (("__and__", "&"), ("__or__", "|"), ("__xor__", "^")):
    primitive(f"{_name}.bool(bool a, bool b) -> bool", f"a {_symbol} b", is_safe=True)
    primitive(f"{_name}.int(int a, int b) -> int", f"a {_symbol} b", is_safe=True)
primitive("eq.bool(bool a, bool b) -> bool", "a == b", is_safe=True)
primitive("ne.bool(bool a, bool b) -> bool", "a != b", is_safe=True)
primitive("__not__(bool self) -> bool", "not self", is_safe=True)
primitive(
    "__lshift__.int(int a, int b) -> int", f"a << b if b < 32 and a < {2**30 - 1} and a >= 0 else shift_left(a, b)"
)
primitive("__rshift__.int(int a, int b) -> int", "a >> b")
primitive("__round_to_zero_floordiv.int(int a, int b) -> int", "wrap(a // b if (a < 0) == (b < 0) else -(-a // b))")
primitive("bitwise_not.int(int a) -> int", "~a")
primitive(
    "ndscript::modular_power(int base, int exponent, int modulus) -> int", "modular_power(base, exponent, modulus)"
)

for _kind, _guard in (("int", "wrap"), ("float", ""), ("complex", ""), ("Scalar", "number")):
    primitive(f"neg.{_kind}({_kind} a) -> {_kind}", f"{_guard}(-a)", is_safe=True)
    primitive(f"positive.{_kind}({_kind} a) -> {_kind}", "a")
    primitive(f"prim::abs.{_kind}({_kind} a) -> {'float' if _kind == 'complex' else _kind}", f"{_guard}(abs(a))")

primitive("round.int(int a) -> float", "float(a)")
primitive("round.float(float a) -> float", "rounded(a, 0)")
primitive("round.Scalar(Scalar a) -> Scalar", "rounded(float(a), 0)")
primitive("round.int_digits(int number, int ndigits) -> int", "wrap(rounded(number, ndigits))")
primitive("round.float_digits(float number, int ndigits) -> float", "rounded(number, ndigits)")
primitive("round.Scalar_digits(Scalar a, int ndigits) -> Scalar", "number(rounded(a, ndigits))")

primitive("Bool.int(int a) -> bool", "a != 0", is_safe=True)
primitive("Bool.float(float a) -> bool", "a != 0", is_safe=True)
primitive("Int.bool(bool a) -> int", "1 if a else 0")
primitive("Int.float(float a) -> int", "int(a) if a < 9e18 and a > -9e18 else to_int(a)")
primitive("Int.Scalar(Scalar a) -> int", "a if type_of(a) is int and a < 2**63 else to_int(a)")
primitive("Int.str(str a) -> int", "int(a) if len(a) < 19 else to_int(a)")
primitive("Int.base(str a, int base) -> int", "to_int(int(a, base))")
for _kind in ("int", "bool", "Scalar", "str"):
    primitive(f"Float.{_kind}({_kind} a) -> float", "float(a)", is_safe=_kind in ("int", "bool"))
primitive("Complex.Scalar(Scalar a) -> complex", "complex(a)")
primitive("Complex.parts(Scalar real, Scalar imag) -> complex", "complex(real, imag)")
primitive("ndscript::real(complex a) -> float", "a.real")
primitive("ndscript::imag(complex a) -> float", "a.imag")
primitive("conjugate(complex self) -> complex", "self.conjugate()")
primitive("bit_length(int self) -> int", "self.bit_length()")
primitive("bit_count(int self) -> int", "self.bit_count()")
primitive("is_integer(float self) -> bool", "self.is_integer()")
for _name in ("hex", "oct", "bin", "chr"):
    primitive(f"{_name}(int i) -> str", f"{_name}(i)", constant_bytes=TEXT)
