"""The error function and its relatives, on numpy alone.

In single precision `erf` is one short fit, since every transformer's gelu goes through it, and on large tensors
so are `erfc` and `erfinv`. `erf` of a few doubles is `math`'s. All else is worked out in double precision from
`erfcx(x) = exp(x²) erfc(x)`, which is smooth enough for one Chebyshev series over all x ≥ 0.
"""

import math
from functools import cache
from typing import Any

import numpy as np

from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.dispatcher import Kernel
from ndscript.runtime.operators.pointwise.families import FLOATS, floating_unary, in_blocks, in_double
from ndscript.typesys.dtypes import FLOAT32, FLOATING, DType

_ROOT_PI, _ROOT_TWO = math.sqrt(math.pi), math.sqrt(2)
_FEW = 1024  # Elements, for which a call each is quicker than the hundred passes of the series.
# P of erf(x) ≈ tanh(x·P(x²)), highest power first: a minimax fit on [0, 4], with a relative error of 1e-7.
# P grows beyond, where tanh is 1 anyway.
ERF_FIT = (1.41852622e-07, -5.66848315e-06, 8.76373775e-05, -6.19784804e-04, -1.91830619e-04, 0.102769056, 1.12837927)
# (x + 2) erfcx(x) over (x - 2) / (x + 2), for x up to 10, with a relative error of 5e-8.
_ERFC_FIT = (
    *(-4.61681077e-04, -7.55054261e-04, 2.9790082e-03, 6.43752142e-03, -0.0214835036, -0.0364352234, 0.27946962),
    *(-0.687160972, 1.02158274),
)
# erfinv(y) / y over (w - 6) / (w + 6), where w = -log(1 - y²) is up to 16, with a relative error of 7e-8.
_ERFINV_FIT = (
    *(0.052225954, 0.317337161, 0.828807749, 1.16407596, 0.891661015, 0.428092942, 0.565085822, 1.09184749),
    *(1.14461125, 0.924067125, 1.4395852, 2.39675387, 2.28642454),
)
_LARGE = 1 << 12
_SERIES_LIMIT = 0.5
_TERMS = 28


@cache
def _operands(coefficients: tuple[float, ...], dtype: DType) -> list[Array]:
    return [np.array(coefficient, dtype) for coefficient in coefficients]


def _polynomial(tensor: Array, coefficients: tuple[float, ...], out: Any = ...) -> Array:
    highest, *middle, lowest = _operands(coefficients, tensor.dtype)
    total: Array = np.multiply(tensor, highest, out=out)
    for coefficient in middle:
        total += coefficient
        total *= tensor
    total += lowest
    return total


def odd_polynomial(tensor: Array, coefficients: tuple[float, ...], out: Any = ...) -> Array:
    """x·P(x²), in a new array or in `out`."""
    total = _polynomial(tensor * tensor, coefficients, out)
    total *= tensor
    return total


def _erfcx_of_number(x: float) -> float:
    if x < 2:
        return math.erfc(x) * math.exp(x * x)
    fraction = x
    for depth in range(120, 0, -1):
        fraction = x + depth / 2 / fraction
    return 1 / (_ROOT_PI * fraction)


@cache
def _erfcx_series() -> list[float]:
    """The Chebyshev coefficients of (x + 1/2) erfcx(x) over t = (x - 4) / (x + 4), by interpolation."""
    angles = [math.pi * (node + 0.5) / _TERMS for node in range(_TERMS)]
    values = [(x + 0.5) * _erfcx_of_number(x) for x in (4 / math.tan(angle / 2) ** 2 for angle in angles)]
    return [
        math.fsum(value * math.cos(order * angle) for value, angle in zip(values, angles)) * 2 / _TERMS
        for order in range(_TERMS)
    ]


def _erfcx_of_positive(x: Array) -> Any:
    first, *higher = _erfcx_series()
    twice = 2 - 16 / (x + 4)
    current: Any = 0.0
    previous: Any = 0.0
    for coefficient in reversed(higher):
        current, previous = twice * current - previous + coefficient, current
    return (twice / 2 * current - previous + first / 2) / (x + 0.5)


def _erf_near_zero(x: Array) -> Any:
    square = x * x
    total: Any = 0.0
    for order in range(12, -1, -1):
        total = 1 / (math.factorial(order) * (2 * order + 1)) - square * total
    return x * total * (2 / _ROOT_PI)


def _erfc_of_positive(x: Array) -> Any:
    return np.where(x < _SERIES_LIMIT, 1 - _erf_near_zero(x), _erfcx_of_positive(x) * np.exp(-x * x))


def _erf_of_each(x: Array) -> Array:
    each = np.empty_like(x)
    each[...] = np.fromiter(map(math.erf, x.ravel().tolist()), x.dtype, x.size).reshape(x.shape)
    return each


def erf(x: Array) -> Array:
    if x.dtype == FLOAT32:
        fitted = odd_polynomial(x, ERF_FIT)
        np.tanh(fitted, fitted)
        return fitted
    if x.size <= _FEW:
        return _erf_of_each(x)
    size = abs(x)
    far = np.copysign(1 - _erfcx_of_positive(size) * np.exp(-x * x), x)
    result: Array = np.where(size < _SERIES_LIMIT, _erf_near_zero(x), far)
    return result


def _erfc(x: Array) -> Any:
    tail = _erfc_of_positive(abs(x))
    return np.where(x < 0, 2 - tail, tail)


def _erfcx(x: Array) -> Any:
    scaled = _erfcx_of_positive(abs(x))
    return np.where(x < 0, 2 * np.exp(x * x) - scaled, scaled)


def _log_ndtr(x: Array) -> Any:
    t = x / _ROOT_TWO
    return np.where(x < -1, np.log(_erfcx_of_positive(abs(t)) / 2) - t * t, np.log1p(-_erfc(t) / 2))


def _solve_log_erfc(target: Array) -> Any:
    """The x ≥ 0 where log(erfc(x)) is `target`: Winitzki's estimate, good to 2e-3, then Newton's method."""
    log_gap = target + np.log1p(-np.expm1(target))  # log(1 - erf²)
    middle = 2 / (math.pi * 0.147) + log_gap / 2
    x = np.sqrt(abs(log_gap / 0.147 / (np.sqrt(middle * middle - log_gap / 0.147) + middle)))
    for _ in range(3):
        scaled = _erfcx_of_positive(x)
        reached = np.where(x < _SERIES_LIMIT, np.log1p(-_erf_near_zero(x)), np.log(scaled) - x * x)
        x = x + (reached - target) * scaled * (_ROOT_PI / 2)
    return np.where(target == -np.inf, np.inf, x)


def _erfinv(y: Array) -> Any:
    return np.copysign(_solve_log_erfc(np.log1p(-abs(y))), y)


def _ndtri(probability: Array) -> Any:
    tail = np.minimum(probability, 1 - probability)
    return np.copysign(_solve_log_erfc(np.log(2 * tail)) * _ROOT_TWO, probability - 0.5)


def _single_erfc(x: Array) -> Any:
    size = abs(x).clip(0, 11)
    coarse = np.floor(size * 64) / 64  # Its square is exact, where exp would magnify the rounding of x².
    shifted = size + 2
    tail = _polynomial((size - 2) / shifted, _ERFC_FIT) / shifted
    tail *= np.exp((coarse - size) * (coarse + size))
    tail *= np.exp(-coarse * coarse)
    return np.copysign(tail, x) + np.signbit(x) * np.float32(2)


def _single_erfinv(y: Array) -> Any:
    gap = -np.log((1 - y) * (1 + y))
    result = _polynomial((gap - 6) / (gap + 6), _ERFINV_FIT)
    result[gap == np.inf] = np.inf
    return result * y


def _by_size(exact: Kernel, single: Kernel) -> Kernel:
    in_single, otherwise = in_blocks(single), in_double(exact)
    return lambda x: in_single(x) if x.size > _LARGE and x.dtype == FLOAT32 else otherwise(x)


floating_unary(
    "erf special_erf", in_blocks(erf), FLOATS, derivative="grad * exp(-self * self) * (2 / math.sqrt(math.pi))"
)
floating_unary(
    "erfc special_erfc",
    _by_size(_erfc, _single_erfc),
    FLOATS,
    derivative="grad * exp(-self * self) * (-2 / math.sqrt(math.pi))",
)
floating_unary(
    "erfinv special_erfinv",
    _by_size(_erfinv, _single_erfinv),
    FLOATS,
    derivative="grad * exp(result * result) * (math.sqrt(math.pi) / 2)",
)
floating_unary(
    "special_erfcx", in_double(_erfcx), FLOATING, derivative="grad * (2 * self * result - 2 / math.sqrt(math.pi))"
)
floating_unary(
    "special_ndtr",
    in_double(lambda x: _erfc(x / -_ROOT_TWO) / 2),
    FLOATS,
    derivative="grad * exp(-0.5 * self * self) / math.sqrt(2 * math.pi)",
)
floating_unary(
    "special_log_ndtr",
    in_double(_log_ndtr),
    FLOATING,
    derivative="grad * exp(-0.5 * self * self - result) / math.sqrt(2 * math.pi)",
)
floating_unary(
    "special_ndtri",
    in_double(_ndtri),
    FLOATING,
    derivative="grad * exp(0.5 * result * result) * math.sqrt(2 * math.pi)",
)
