"""How torch's `dim` arguments become numpy's axes. A tensor without dimensions takes 0 and -1, as if it had one."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.shortcuts import multiples
from ndscript.runtime.operators.views.axes import axis as wrap_dim
from ndscript.runtime.operators.views.axes import distinct_axes
from ndscript.runtime.operators.views.memory import in_rows

Axes = tuple[int, ...]
MANY, _SHORT_ROW, _FEW_COLUMNS = 1024, 32, 8
_LARGE, _ROWS_AT_ONCE = 1 << 14, 128


def axes_of(tensor: Array, dims: Sequence[int]) -> Axes:
    rank = tensor.ndim
    axes = (wrap_dim(dims[0], rank),) if len(dims) == 1 else tuple(distinct_axes(dims, rank))
    return axes if rank else ()


def reduced_axes(tensor: Array, dims: Sequence[int] | None) -> Axes:
    """An empty list, like None, means every dimension."""
    return axes_of(tensor, dims) if dims else tuple(range(tensor.ndim))


def count_along(tensor: Array, axes: Axes) -> int:
    """How many elements go into each result."""
    shape = tensor.shape
    return shape[axes[0]] if len(axes) == 1 else prod([shape[axis] for axis in axes])


def require_elements(tensor: Array, axes: Axes, name: str) -> None:
    """For the reductions that have no answer over nothing."""
    for axis in axes:
        if not tensor.shape[axis]:
            raise IndexError(
                f"{name}(): Expected reduction dim {axis} to have non-zero size, but the shape is {list(tensor.shape)}"
            )


def applied(ufunc: np.ufunc, result: Array, *numbers: float) -> Array:
    """The last step of a reduction, in its own memory. With a single element, numpy is slow in place."""
    output: Array = ufunc(result, *numbers, out=result if result.size > 1 else ...)
    return output


def in_ones(number: np.generic, rank: int) -> Array:
    """A tensor of one element."""
    return np.array(number, ndmin=rank) if rank else np.asarray(number)


def extreme_of_all(fold: np.ufunc, tensor: Array) -> Any:
    """A numpy scalar, from a tensor that is not empty. A search takes a third of the time to start that a fold does."""
    if tensor.size > MANY:
        return fold.reduce(tensor, None)
    line = tensor if tensor.ndim == 1 else tensor.ravel()
    return line[line.argmax() if fold is np.maximum else line.argmin()]


def searched(fold: np.ufunc, matrix: Array, axis: int) -> tuple[Array, Array]:
    """The extremes of a small matrix that is not empty, and their indices."""
    rows = matrix if axis else matrix.T.copy()
    found = rows.argmax(1) if fold is np.maximum else rows.argmin(1)
    return rows.take(found + multiples(rows.shape[1], len(rows))), found


def has_nan(tensor: Array) -> bool:
    """Of a real tensor that is not empty. A search for the largest finds it first."""
    largest = tensor.item(tensor.argmax() if tensor.size > 1 else 0)
    return bool(largest != largest)


def all_between(tensor: Array, low: float, high: float) -> bool:
    """False where there is a NaN."""
    if tensor.size == 1:
        return bool(low < tensor.item() < high)
    return not tensor.size or bool(tensor.item(tensor.argmin()) > low and tensor.item(tensor.argmax()) < high)


def folded(fold: np.ufunc, tensor: Array, axes: Axes | None, keepdim: bool) -> Array:
    """A reduction whose order does not matter. numpy starts a loop for each row, so many short rows become columns."""
    if fold in (np.maximum, np.minimum) and 0 < tensor.size <= MANY:
        if axes is None or len(axes) == tensor.ndim:
            return in_ones(extreme_of_all(fold, tensor), tensor.ndim * keepdim)
        if tensor.ndim == 2 and (axes == (1,) or (axes == (0,) and tensor.shape[1] <= _FEW_COLUMNS)):
            extremes = searched(fold, tensor, axes[0])[0]
            return (extremes[:, None] if axes[0] else extremes[None]) if keepdim else extremes
    if tensor.size > _LARGE and any(size > 1 and not step for size, step in zip(tensor.shape, tensor.strides)):
        # It is expanded, so a copy could be vast.
        return np.asarray(fold.reduce(tensor, axes, keepdims=keepdim), order="C")
    if tensor.size > MANY and tensor.shape[-1] <= _SHORT_ROW and axes == (tensor.ndim - 1,):
        result: Array = fold.reduce(np.moveaxis(tensor, -1, 0).copy(), 0)
        return result[..., None] if keepdim else result
    if tensor.size > _LARGE and axes:
        first, *others = sorted(axes)
        if others and first + len(axes) < tensor.ndim:  # With others between or after them, the rows may be short.
            result = folded(fold, folded(fold, tensor, (first,), True), tuple(others), True)
            return result if keepdim else result.squeeze(axes)
        if not others and 1 < prod(tensor.shape[first + 1 :]) <= _SHORT_ROW:
            tensor = _shortened(fold, tensor, first)
    return np.asarray(fold.reduce(tensor, axes, keepdims=keepdim), order="C")


def _shortened(fold: np.ufunc, tensor: Array, axis: int) -> Array:
    """Folds many short rows at a time, as one long one."""
    whole = tensor.shape[axis] // _ROWS_AT_ONCE * _ROWS_AT_ONCE
    if whole <= _ROWS_AT_ONCE:
        return tensor
    runs = sliced(tensor, axis, 0, whole).reshape(*tensor.shape[:axis], -1, _ROWS_AT_ONCE, *tensor.shape[axis + 1 :])
    return np.concatenate((fold.reduce(runs, axis), sliced(tensor, axis, whole, None)), axis)


def gathered(tensor: Array, indices: Array, axis: int) -> Array:
    """`indices` are within the tensor, and have its sizes but along `axis`."""
    if tensor.ndim == 1:
        return tensor[indices]
    if axis in (-1, tensor.ndim - 1) and 0 < tensor.size <= _LARGE and prod(tensor.shape[:-1]) <= MANY:
        return tensor.take(indices + multiples(tensor.shape[-1], *tensor.shape[:-1], 1))
    return in_rows(np.take_along_axis(tensor, indices, axis))


def sliced(tensor: Array, axis: int, start: int | None, stop: int | None) -> Array:
    return tensor[(*[slice(None)] * axis, slice(start, stop))]


def positions(tensor: Array, axis: int) -> Array:
    """0, 1, 2... along `axis`, in a shape that broadcasts against the tensor."""
    return np.arange(tensor.shape[axis]).reshape(-1, *[1] * (tensor.ndim - axis - 1))
