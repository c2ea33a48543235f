"""Variance, standard deviation, covariance and correlation."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.declaration import family, operator
from ndscript.runtime.dispatch.dispatcher import converted
from ndscript.runtime.dispatch.dtype_rules import common, computed, floating, irregular
from ndscript.runtime.dispatch.traits import Kind
from ndscript.runtime.operators.pointwise.families import INEXACT, NUMBERS
from ndscript.runtime.operators.reductions.axes import (
    all_between,
    applied,
    count_along,
    reduced_axes,
)
from ndscript.runtime.operators.reductions.summation import average, sum_of_squares, total
from ndscript.runtime.shape_rules import reductions as reduction_rules
from ndscript.typesys.dtypes import FLOAT32, FLOAT64, category, promote, real_dtype, widened

family(kind=Kind.REDUCTION)

Dims = Sequence[int] | None
_TINY = 1e-30


def variance(tensor: Array, dims: Dims, correction: float, keepdim: bool) -> Array:
    axes = reduced_axes(tensor, dims)
    count = count_along(tensor, axes)
    if not count:
        return np.full_like(total(tensor.real, axes, keepdim), np.nan)
    # Measured from one of them, equal elements deviate by exactly 0, which they need not from their rounded mean.
    deviations = tensor - tensor[tuple([slice(1 if axis in axes else None) for axis in range(tensor.ndim)])]
    deviations -= average(deviations, axes, True)
    return applied(np.divide, sum_of_squares(deviations, axes, keepdim), max(count - correction, 0))


def _deviation(tensor: Array, dims: Dims, correction: float, keepdim: bool) -> Array:
    squares = variance(tensor, dims, correction, keepdim)
    if tensor.dtype == FLOAT32 and not all_between(squares, _TINY, np.inf):
        squares = variance(tensor.astype(FLOAT64), dims, correction, keepdim)  # The root may fit where squares do not.
    return np.asarray(np.sqrt(squares))


def _spread(name: str, measure: Callable[[Array, Dims, float, bool], Any], returns: str) -> None:
    declare = {"dtypes": INEXACT, "result": computed.giving(real_dtype, common)}

    @operator(
        f"{name}(Tensor self, bool unbiased=True) -> {returns}",
        **declare,
        shape=reduction_rules.reduced,
        decomposition=f"reductions.{name}(self, None, unbiased, False)",
    )
    def overall(tensor: Array, unbiased: bool) -> Any:
        return measure(tensor, None, unbiased, False)

    operator(
        f"{name}.dim(Tensor self, int[1]? dim, bool unbiased=True, bool keepdim=False) -> {returns}",
        **declare,
        shape=reduction_rules.reduced,
        decomposition=f"reductions.{name}(self, dim, unbiased, keepdim)",
    )(measure)

    @operator(
        f"{name}.correction(Tensor self, int[1]? dim=None, *, Scalar? correction=None, bool keepdim=False)"
        f" -> {returns}",
        **declare,
        shape=reduction_rules.reduced,
        decomposition=f"reductions.{name}(self, dim, correction, keepdim)",
    )
    def corrected(tensor: Array, dims: Dims, correction: float | None, keepdim: bool) -> Any:
        return measure(tensor, dims, 1 if correction is None else correction, keepdim)


def _with_mean(measure: Callable[[Array, Dims, float, bool], Array]) -> Callable[[Array, Dims, float, bool], Any]:
    def both(tensor: Array, dims: Dims, correction: float, keepdim: bool) -> tuple[Array, Array]:
        return measure(tensor, dims, correction, keepdim), average(tensor, reduced_axes(tensor, dims), keepdim)

    return both


_spread("var", variance, "Tensor")
_spread("std", _deviation, "Tensor")
_spread("var_mean", _with_mean(variance), "(Tensor, Tensor)")
_spread("std_mean", _with_mean(_deviation), "(Tensor, Tensor)")


def _check_weights(weights: Array, name: str, kind: str, observations: int) -> None:
    if weights.ndim > 1 or weights.size != observations:
        raise RuntimeError(
            f"cov(): expected {name} to have one element for each of {observations} observations, "
            f"but its shape is {list(weights.shape)}"
        )
    if category(weights.dtype) != (1 if kind == "integral" else 2):
        raise RuntimeError(f"cov(): expected {name} to have {kind} dtype, but got {weights.dtype}")
    if not (weights >= 0).all():
        raise RuntimeError(f"cov(): {name} cannot be negative")


@operator(
    "cov(Tensor self, *, int correction=1, Tensor? fweights=None, Tensor? aweights=None) -> Tensor",
    dtypes=NUMBERS,
    result=irregular,
    shape=reduction_rules.covariance,
    kind=Kind.OTHER,
    decomposition="samples.covariance(*arguments)",
)
def covariance(tensor: Array, correction: int, frequencies: Array | None, importances: Array | None) -> Array:
    if tensor.ndim > 2:
        raise RuntimeError(f"cov(): expected two or fewer dimensions, but the shape is {list(tensor.shape)}")
    rows = np.atleast_2d(tensor)
    observations, dtype = rows.shape[1], tensor.dtype
    weights = np.ones(observations)
    for given, name, kind in (frequencies, "fweights", "integral"), (importances, "aweights", "floating point"):
        if given is not None:
            _check_weights(given, name, kind, observations)
            weights, dtype = weights * given, promote(dtype, given.dtype)
    mass = weights.sum()
    if not mass and (frequencies is not None or importances is not None):
        raise RuntimeError("cov(): weights sum to zero, can't be normalized")
    freedom = mass - correction * (1 if importances is None else (weights * importances).sum() / mass)
    dtype = floating.lifted(dtype)
    rows, weights = converted(rows, widened(dtype)), converted(weights, real_dtype(widened(dtype)))
    centred = rows - total(rows * weights, (1,), True) / float(mass)
    return np.asarray((centred @ (centred * weights).conj().T / max(float(freedom), 0)).squeeze(), dtype)


@operator(
    "corrcoef(Tensor self) -> Tensor",
    dtypes=NUMBERS,
    result=irregular,
    shape=reduction_rules.covariance,
    kind=Kind.OTHER,
    decomposition="samples.correlation(self)",
)
def correlation(tensor: Array) -> Array:
    dtype = floating.lifted(tensor.dtype)
    matrix = covariance(converted(tensor, widened(dtype)), 1, None, None)
    if not matrix.ndim:
        return np.asarray(matrix / matrix, dtype)
    spreads = np.sqrt(matrix.diagonal().real)
    matrix = matrix / spreads[:, None] / spreads
    for part in (matrix.real, matrix.imag) if dtype.kind == "c" else (matrix,):
        part.clip(-1, 1, out=part)
    return np.asarray(matrix, dtype)
