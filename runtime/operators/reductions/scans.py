"""Running sums, products and extremes along one dimension."""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.declaration import operator
from ndscript.runtime.dispatch.derived import write_result
from ndscript.runtime.dispatch.dtype_rules import accumulating, computed, same
from ndscript.runtime.operators.pointwise.families import INEXACT, NUMBERS, ORDERED
from ndscript.runtime.operators.reductions.axes import positions
from ndscript.runtime.operators.reductions.extremes import with_indices
from ndscript.runtime.operators.views.axes import axis as wrap_dim
from ndscript.runtime.operators.views.memory import in_rows
from ndscript.runtime.shape_rules import elementwise as elementwise_rules
from ndscript.typesys.dtypes import COMPLEX128, FLOAT64, INT64, category, dtype_of

_MANY_LINES = 512


def _has_many_lines(tensor: Array, axis: int) -> bool:
    """And they lie side by side, or are so short that it does not matter."""
    length = tensor.shape[axis]
    return prod(tensor.shape[axis + 1 :]) >= _MANY_LINES or (axis == tensor.ndim - 1 and length <= 8)


def running(fold: np.ufunc, tensor: Array, dim: int) -> Array:
    """Like torch, this carries the running value in the widest dtype of its kind."""
    axis = wrap_dim(dim, tensor.ndim)
    if not tensor.ndim:
        return tensor.copy()
    carried = (INT64, INT64, FLOAT64, COMPLEX128)[category(tensor.dtype)]
    if tensor.size < 8 * _MANY_LINES or not _has_many_lines(tensor, axis):
        return np.asarray(fold.accumulate(tensor, axis, carried), tensor.dtype, order="C")
    # numpy finishes one line before it starts the next, and each step waits for the last. Here all advance together.
    result = np.empty(tensor.shape, tensor.dtype)
    sources, targets = np.moveaxis(tensor, axis, 0), np.moveaxis(result, axis, 0)
    targets[0] = value = sources[0].astype(carried)
    for source, target in zip(sources[1:], targets[1:]):
        target[...] = fold(value, source, value)
    return result


def _accumulation(name: str, fold: np.ufunc, **traits: Any) -> None:
    dtypes = NUMBERS

    @operator(
        f"{name}(Tensor self, int dim, *, ScalarType? dtype=None) -> Tensor",
        dtypes=dtypes,
        result=accumulating,
        shape=elementwise_rules.along,
        **traits,
    )
    def fresh(tensor: Array, dim: int, dtype: int | None) -> Array:
        return running(fold, tensor, dim)

    @operator(
        f"{name}_(Tensor(a!) self, int dim, *, ScalarType? dtype=None) -> Tensor(a!)",
        dtypes=dtypes,
        result=same,
        shape=elementwise_rules.along,
    )
    def in_place(tensor: Array, dim: int, dtype: int | None) -> Array:
        if dtype is not None and dtype_of(dtype) != tensor.dtype:
            raise RuntimeError(f"{name}_ cannot change a tensor's dtype from {tensor.dtype} to {dtype_of(dtype)}")
        return write_result(tensor, running(fold, tensor, dim))


_accumulation("cumsum", np.add, derivative="flip(cumsum(flip(grad, [dim]), dim), [dim])")
_accumulation("cumprod", np.multiply, decomposition="reductions.cumprod(self, dim, dtype)")


def _running_extreme(name: str, fold: np.ufunc, **traits: Any) -> None:
    @operator(
        f"{name}(Tensor self, int dim) -> (Tensor values, Tensor indices)",
        dtypes=ORDERED,
        result=with_indices,
        shape=elementwise_rules.along,
        **traits,
    )
    def kernel(tensor: Array, dim: int) -> tuple[Array, Array]:
        axis = wrap_dim(dim, tensor.ndim)
        if not tensor.ndim:
            return tensor.copy(), np.zeros((), INT64)
        values = in_rows(fold.accumulate(tensor, axis))
        leads = (tensor == values) | (tensor != tensor)  # The last of equals wins, and so does the last NaN.
        return values, in_rows(np.maximum.accumulate(np.where(leads, positions(tensor, axis), 0), axis))


_running_extreme("cummax", np.maximum, derivative="reductions.picked(grad[0], self.shape, dim, result[1])")
_running_extreme("cummin", np.minimum, derivative="reductions.picked(grad[0], self.shape, dim, result[1])")


def _complex_logaddexp(left: Array, right: Array) -> Array:
    ascending = left.real < right.real
    low, high = np.where(ascending, left, right), np.where(ascending, right, left)
    return np.where(low.real == -np.inf, high, high + np.log1p(np.exp(low - high)))


def _scan_in_order(combine: Callable[[Array, Array], Array], tensor: Array, axis: int) -> Array:
    """For a step that is no ufunc and not associative: a complex logarithm's branch depends on the order."""
    result = tensor.astype(COMPLEX128, order="C")
    lines = np.moveaxis(result, axis, 0)
    for index in range(1, len(lines)):
        lines[index] = combine(lines[index - 1], lines[index])
    return result


@operator(
    "logcumsumexp(Tensor self, int dim) -> Tensor",
    "_logcumsumexp(Tensor self, int dim) -> Tensor",
    dtypes=INEXACT,
    result=computed,
    shape=elementwise_rules.along,
    derivative="reductions.logcumsumexp(grad, self, result, dim)",
)
def logcumsumexp(tensor: Array, dim: int) -> Array:
    if tensor.dtype.kind == "c" and tensor.ndim:
        return _scan_in_order(_complex_logaddexp, tensor, wrap_dim(dim, tensor.ndim))
    return running(np.logaddexp, tensor, dim)
