"""`math` and `cmath`. Outside its domain a function gives nan or inf, as in TorchScript, where Python raises."""

import cmath
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ndscript.runtime.dispatch.declaration import family, operator
from ndscript.runtime.dispatch.primitives import HELPERS, primitive
from ndscript.runtime.dispatch.traits import Kind
from ndscript.runtime.operators.python.numbers import by_numpy, divide, to_int, wrap

family(kind=Kind.SCALAR)

_NUMPY_NAMES = {"mathremainder": "fmod"}
# Where numpy has no such function, what the poles and the overflows give.
_OUTSIDE: dict[str, Callable[..., float]] = {
    "gamma": lambda a: math.copysign(math.inf, a) if a >= 0 else math.nan,
    "lgamma": lambda a: math.inf,
}
_DOMAINS = {
    **dict.fromkeys("asinh atan cbrt degrees erf erfc fabs radians tanh".split(), ""),
    **dict.fromkeys(["acos", "asin"], "a >= -1.0 and a <= 1.0"),
    **dict.fromkeys(["cos", "sin", "tan"], "a < 1e308 and a > -1e308"),
    **dict.fromkeys(["exp", "exp2", "expm1"], "a < 709.0"),
    **dict.fromkeys(["log", "log10", "log2"], "a > 0.0"),
    "log1p": "a > -1.0",
    "sqrt": "a >= 0.0",
}


def _total(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    def kernel(*arguments: Any) -> Any:
        try:
            return function(*arguments)
        except (ValueError, OverflowError):
            if name in _OUTSIDE:
                return _OUTSIDE[name](*arguments)
            return by_numpy(getattr(np, _NUMPY_NAMES.get(name, name)), arguments[0] * 1.0, *arguments[1:])

    return kernel


def _on_scalars(real: Callable[..., Any], complex_: Callable[..., Any]) -> Callable[[Any], Any]:
    return lambda value: complex_(value) if type(value) is complex else real(value)


def _declare_real(name: str, total: Callable[..., Any]) -> None:
    """Generated code calls Python's own function, wherever that is sure to have an answer."""
    HELPERS.update({f"math_{name}": getattr(math, name), f"total_{name}": total})
    for kind in ("int", "float"):
        if name in _DOMAINS:
            test = _DOMAINS[name] and f" if {_DOMAINS[name]} else total_{name}(a)"
            primitive(f"{name}.{kind}({kind} a) -> float", f"math_{name}(a){test}", is_safe=True)
        else:
            operator(f"{name}.{kind}({kind} a) -> float", is_safe=True)(total)


for _name in (*_DOMAINS, *"acosh atanh cosh gamma lgamma sinh".split()):
    _declare_real(_name, _real := _total(_name, getattr(math, _name)))
    if hasattr(cmath, _name):
        _complex = _total(_name, getattr(cmath, _name))
        operator(
            f"{_name}.complex(complex a) -> complex", f"ndscript::cmath_{_name}(complex z) -> complex", is_safe=True
        )(_complex)
        _real = _on_scalars(_real, _complex)
    operator(f"{_name}.Scalar(Scalar a) -> Scalar", is_safe=hasattr(cmath, _name))(_real)

for _name, _function in {
    **{"atan2": math.atan2, "copysign": math.copysign},
    **{name: _total(name, getattr(math, name)) for name in ("fmod", "hypot")},
    "mathremainder": _total("mathremainder", math.remainder),
}.items():
    operator(f"{_name}.int(int a, int b) -> float", f"{_name}.float(float a, float b) -> float")(_function)
    operator(f"{_name}.int_float(int a, float b) -> float", f"{_name}.float_int(float a, int b) -> float")(_function)

    _overload = ".Scalar_Scalar" if _name in ("atan2", "hypot") else ""
    operator(f"{_name}{_overload}(Scalar a, Scalar b) -> float")(_function)

_log = _total("log", math.log)


@operator("log.int_float(int a, float b) -> float", "log.float_int(float a, int b) -> float", is_safe=True)
@operator("log.Scalar_Scalar(Scalar a, Scalar b) -> float")
@operator("log.float_float(float a, float b) -> float", "log.int_int(int a, int b) -> float", is_safe=True)
def logarithm(number: float, base: float) -> float:
    return divide(_log(number), _log(base))


def _rounding(name: str) -> None:
    HELPERS[name] = function = getattr(math, name)
    primitive(f"{name}.int(int a) -> int", "a")
    primitive(f"{name}.float(float a) -> int", f"{name}(a) if a < 9e18 and a > -9e18 else to_int({name}(a))")
    operator(f"{name}.Scalar(Scalar a) -> Scalar")(lambda a: to_int(function(a)))


for _name in ("floor", "ceil", "trunc"):
    _rounding(_name)
for _name in ("isnan", "isinf", "isfinite"):
    operator(f"{_name}.float(float a) -> bool")(getattr(math, _name))
    operator(f"{_name}.complex(complex a) -> bool")(getattr(cmath, _name))


@operator("factorial.int(int a) -> int")
def factorial(count: int) -> int:
    return wrap(math.factorial(min(count, 66)))  # From 66 on, it is a multiple of 2**64.


@operator("comb.int(int n, int k) -> int")
def combinations(count: int, chosen: int) -> int:
    if 64 < chosen < count - 64:
        raise OverflowError(f"comb({count}, {chosen}) does not fit the 64 bits of an int")
    return to_int(math.comb(count, chosen))


operator("gcd.int(int a, int b) -> int")(lambda a, b: wrap(math.gcd(a, b)))
operator("lcm.int(int a, int b) -> int")(lambda a, b: wrap(math.lcm(a, b)))
operator("isqrt.int(int a) -> int")(math.isqrt)
operator("modf(float a) -> (float, float)")(math.modf)
operator("frexp(float a) -> (float, int)")(math.frexp)
operator("ldexp(float x, int i) -> float")(_total("ldexp", math.ldexp))
operator("angle.int(int a) -> float", "angle.float(float a) -> float", "angle.complex(complex a) -> float")(cmath.phase)
operator("angle.Scalar(Scalar a) -> Scalar")(cmath.phase)
operator("ndscript::cmath_phase(complex z) -> float")(cmath.phase)
operator("polar.float(float a, float b) -> complex", "ndscript::cmath_rect(float r, float phi) -> complex")(cmath.rect)
operator("ndscript::fsum(Iterable(float) values) -> float", kind=Kind.OTHER, streams=True)(math.fsum)
operator("ndscript::prod.float(Iterable(float) values) -> float", kind=Kind.OTHER, streams=True)(
    lambda values: math.prod(values, start=1.0)
)


@operator("ndscript::prod.int(Iterable(int) values) -> int", kind=Kind.OTHER, streams=True)
def product(values: list[int]) -> int:
    result = 1
    for value in values:
        result = wrap(result * value)
    return result


@operator("ndscript::isclose(float a, float b, *, float rel_tol=1e-09, float abs_tol=0.) -> bool")
def is_close(one: float, other: float, relative: float, absolute: float) -> bool:
    return math.isclose(one, other, rel_tol=relative, abs_tol=absolute)
