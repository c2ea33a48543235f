"""The orthogonal polynomials of `torch.special`, each from its three-term recurrence.

The degree is a tensor too, and is truncated; a negative one gives 0. The loop runs over degrees, on those elements that
have not reached theirs.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.dispatcher import Kernel
from ndscript.runtime.dispatch.dtype_rules import floating
from ndscript.runtime.operators.pointwise.families import declare_elementwise
from ndscript.typesys.dtypes import FLOAT32, FLOAT64, FLOATING

_HIGHEST_DEGREE = 100_000
# From x, the degree k, and the values of degrees k and k - 1: the value of degree k + 1.
_Step = Callable[[Array, int, Array, Array], Any]


def _degrees(given: Array) -> Array:
    """What does not fit an int64 counts as negative, as it does in torch."""
    return np.where(abs(given) < 2.0**63, np.trunc(given), -1)


def _fused(left: Array, right: Array, subtracted: Array) -> Any:
    """torch's fused multiply-add leaves the product unrounded, which decides between inf and nan."""
    return (np.multiply(left, right, dtype=np.longdouble) - subtracted).astype(left.dtype)


def _recur(x: Array, degrees: Array, first: Kernel, step: _Step) -> Any:
    x, degrees = np.broadcast_arrays(x, degrees)
    result = (degrees == 0).astype(x.dtype).ravel()
    places = np.flatnonzero(degrees > 0)
    points, wanted = x.ravel()[places], degrees.ravel()[places]
    previous, current, degree = np.ones_like(points), first(points), 1
    while places.size:
        going = (wanted > degree) & ~np.isnan(current)
        if not going.all():
            result[places] = current
            places, points, wanted, previous, current = (a[going] for a in (places, points, wanted, previous, current))
        elif degree >= _HIGHEST_DEGREE:
            raise RuntimeError(f"polynomials of a degree above {_HIGHEST_DEGREE} are not supported")
        previous, current, degree = current, step(points, degree, current, previous), degree + 1
    return result.reshape(x.shape)


def _chebyshev(first: Kernel, of_angle: Kernel, at_one: Kernel, at_minus_one: Kernel) -> Kernel:
    """On [-1, 1] there are closed forms, which high degrees take."""

    def kernel(x: Array, given: Array) -> Any:
        degrees = _degrees(given)
        closed = (abs(x) <= 1) & (degrees > 8)
        result = _recur(x, np.where(closed, 0, degrees), first, lambda x, _, now, before: _fused(2 * x, now, before))
        ends = np.where(x > 0, at_one(degrees), at_minus_one(degrees) * (1 - degrees % 2 * 2))
        return np.where(closed, np.where(abs(x) == 1, ends, of_angle(np.arccos(x), degrees)), result)

    return kernel


def _hermite(scale: int) -> Kernel:
    """torch gives nan above the degree where the values are sure to overflow."""

    def step(x: Array, degree: int, now: Array, before: Array) -> Any:
        return _fused(scale * x, now, scale * degree * before)

    def kernel(x: Array, given: Array) -> Array:
        degrees = _degrees(given)
        beyond = degrees > (128 if x.dtype == FLOAT32 else 512)
        return np.where(beyond, np.nan, _recur(x, np.where(beyond, 0, degrees), lambda x: scale * x, step))

    return kernel


def _laguerre_step(x: Array, degree: int, now: Array, before: Array) -> Any:
    """The terms nearly cancel, so the first product is left unrounded, as by torch's fused multiply-add."""
    difference = np.multiply(2 * degree + (1 - x), now, dtype=FLOAT64) - degree * before
    return difference.astype(x.dtype) / (degree + 1)


def _laguerre(x: Array, given: Array) -> Any:
    degrees = _degrees(given)
    return _recur(x, np.where(x == 0, np.minimum(degrees, 0), degrees), lambda x: 1 - x, _laguerre_step)


def _legendre_step(x: Array, degree: int, now: Array, before: Array) -> Any:
    """Here torch leaves the second product unrounded, which decides between inf and nan."""
    difference = (2 * degree + 1) * x * now - np.multiply(degree, before, dtype=FLOAT64)
    return difference.astype(x.dtype) / (degree + 1)


def _legendre(x: Array, given: Array) -> Any:
    degrees = _degrees(given)
    degrees = np.where((abs(x) == 1) & (degrees > 0), degrees % 2, degrees)
    return _recur(x, degrees, np.positive, _legendre_step)


def _declare(name: str, kernel: Kernel) -> None:
    for form in ("(Tensor x, Tensor n)", ".n_scalar(Tensor x, Scalar n)", ".x_scalar(Scalar x, Tensor n)"):
        declare_elementwise(f"special_{name}{form} -> Tensor", kernel, FLOATING, floating.of("x", "n"))


def _declare_chebyshev(kind: str, *forms: Kernel) -> None:
    kernel = _chebyshev(*forms)
    _declare(f"chebyshev_polynomial_{kind}", kernel)
    _declare(f"shifted_chebyshev_polynomial_{kind}", lambda x, degrees: kernel(2 * x - 1, degrees))


_declare_chebyshev("t", np.positive, lambda t, n: np.cos(n * t), np.ones_like, np.ones_like)
_declare_chebyshev("u", lambda x: 2 * x, lambda t, n: np.sin((n + 1) * t) / np.sin(t), lambda n: n + 1, lambda n: n + 1)
_declare_chebyshev(
    "v", lambda x: 2 * x - 1, lambda t, n: np.cos((n + 0.5) * t) / np.cos(t / 2), np.ones_like, lambda n: 2 * n + 1
)
_declare_chebyshev(
    "w", lambda x: 2 * x + 1, lambda t, n: np.sin((n + 0.5) * t) / np.sin(t / 2), lambda n: 2 * n + 1, np.ones_like
)
_declare("hermite_polynomial_h", _hermite(2))
_declare("hermite_polynomial_he", _hermite(1))
_declare("laguerre_polynomial_l", _laguerre)
_declare("legendre_polynomial_p", _legendre)
