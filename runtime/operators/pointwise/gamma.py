"""The logarithm of the gamma function and its first two derivatives, on numpy alone.

Each reflects a negative argument, moves the argument up by recurrence, and there sums its asymptotic series.
"""

import math
from typing import Any

import numpy as np

from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.dispatcher import converted
from ndscript.runtime.dispatch.dtype_rules import floating
from ndscript.runtime.operators.pointwise.families import FLOATS, elementwise, floating_unary, in_double
from ndscript.typesys.dtypes import BOOL, FLOAT64

_SHIFT = 10  # From here on, the series below are exact to double precision.
_BERNOULLI = {2: 1 / 6, 4: -1 / 30, 6: 1 / 42, 8: -1 / 30, 10: 5 / 66, 12: -691 / 2730, 14: 7 / 6}


def _series(x: Array, coefficients: list[float]) -> Any:
    """c₁/x² + c₂/x⁴ + ..."""
    inverse_square = 1 / (x * x)
    total: Any = 0.0
    for coefficient in reversed(coefficients):
        total = (total + coefficient) * inverse_square
    return total


def _angle(x: Array) -> Any:
    """πx, less whole turns of π, which are taken off before they can cost precision."""
    return math.pi * (x - np.rint(x))


def _log_gamma(x: Array) -> Any:
    reflected = x < -0.5
    positive = np.where(reflected, 1 - x, x)
    small = positive < _SHIFT
    skipped = np.where(small, math.prod(positive + step for step in range(_SHIFT)), 1)
    far = np.where(small, positive + _SHIFT, positive)
    correction = far * _series(far, [number / (order * (order - 1)) for order, number in _BERNOULLI.items()])
    result = (far - 0.5) * (np.log(far) - 1) + (math.log(2 * math.pi) - 1) / 2 + correction - np.log(abs(skipped))
    if reflected.any():
        result = np.where(reflected, np.log(math.pi / abs(np.sin(_angle(x)))) - result, result)
    return np.where(np.isinf(x), np.inf, np.where((x == 1) | (x == 2), 0, result))


def _digamma(x: Array) -> Any:
    reflected = x < 0
    positive = np.where(reflected, 1 - x, x)
    far = positive + _SHIFT
    result = np.log(far) - 0.5 / far - _series(far, [number / order for order, number in _BERNOULLI.items()])
    result -= sum((1 / (positive + step) for step in range(1, _SHIFT)), 1 / positive)
    if not reflected.any():
        return result
    return np.where(reflected, np.where(x == np.rint(x), np.nan, result - math.pi / np.tan(_angle(x))), result)


def trigamma(given: Array) -> Any:
    x = converted(given, FLOAT64)
    reflected = x < 0
    positive = np.where(reflected, 1 - x, x)
    far = positive + _SHIFT
    result = (1 + 0.5 / far + _series(far, list(_BERNOULLI.values()))) / far
    result += sum(1 / (positive + step) ** 2 for step in range(_SHIFT))
    # The angle is rounded to the tensor's dtype, as in torch, where the poles below zero are large and finite.
    return np.where(reflected, (math.pi / np.sin(math.pi * given, dtype=FLOAT64)) ** 2 - result, result)


log_gamma, digamma = in_double(_log_gamma), in_double(_digamma)
floating_unary("lgamma special_gammaln", log_gamma, FLOATS, derivative="grad * digamma(self)")
floating_unary("digamma special_digamma special_psi", digamma, FLOATS, derivative="grad * polygamma(1, self)")


def _no_booleans(tensor: Array, dimension: int) -> None:
    if tensor.dtype == BOOL:
        raise NotImplementedError("mvlgamma not implemented for 'Bool'")


@elementwise(
    "mvlgamma(Tensor self, int p) -> Tensor",
    "special_multigammaln(Tensor self, int p) -> Tensor",
    dtypes=FLOATS,
    result=floating,
    check=_no_booleans,
    derivative="grad * pointwise.multivariate_digamma(self, p)",
)
def multivariate_log_gamma(tensor: Array, dimension: int) -> Any:
    if dimension < 1:
        raise RuntimeError(f"mvlgamma needs a p of at least 1, but got {dimension}")
    terms = log_gamma(converted(tensor, FLOAT64)[..., None] - np.arange(dimension) / 2)
    return terms.sum(-1) + dimension * (dimension - 1) / 4 * math.log(math.pi)
