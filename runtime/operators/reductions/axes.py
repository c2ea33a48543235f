"""How torch's `dim` arguments become numpy's axes. A tensor without dimensions takes 0 and -1, as if it had one."""

from collections.abc import Sequence
from math import prod

import numpy as np

from ndscript.runtime.values import Array

Axes = tuple[int, ...]


def wrap_dim(dim: int, rank: int) -> int:
    bound = rank or 1
    if not -bound <= dim < bound:
        raise IndexError(f"Dimension out of range (expected to be in range of [{-bound}, {bound - 1}], but got {dim})")
    return dim % bound


def existing_axis(tensor: Array, dim: int) -> int:
    """For the operators that refuse a tensor without dimensions."""
    if not tensor.ndim:
        raise IndexError(f"Dimension specified as {dim} but tensor has no dimensions")
    return wrap_dim(dim, tensor.ndim)


def distinct_axes(tensor: Array, dims: Sequence[int]) -> Axes:
    rank = tensor.ndim
    if len(dims) == 1:
        axes: Axes = (wrap_dim(dims[0], rank),)
    else:
        axes = tuple([wrap_dim(dim, rank) for dim in dims])
        if len(set(axes)) < len(axes):
            raise RuntimeError(f"dim {max(axes, key=axes.count)} appears multiple times in the list of dims")
    return axes if rank else ()


def reduced_axes(tensor: Array, dims: Sequence[int] | None) -> Axes:
    """An empty list, like None, means every dimension."""
    return distinct_axes(tensor, dims) if dims else tuple(range(tensor.ndim))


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


def row_major(result: Array | np.generic) -> Array:
    """numpy lays a result out like its operand. torch's is contiguous, and scripts go on to `view` it."""
    return np.asarray(result, order="C")


def gathered(tensor: Array, indices: Array, axis: int) -> Array:
    return tensor[indices] if tensor.ndim == 1 else row_major(np.take_along_axis(tensor, indices, axis))


def sliced(tensor: Array, axis: int, start: int | None, stop: int | None) -> Array:
    return tensor[(*[slice(None)] * axis, slice(start, stop))]


def positions(tensor: Array, axis: int) -> Array:
    """0, 1, 2... along `axis`, in a shape that broadcasts against the tensor."""
    return np.arange(tensor.shape[axis]).reshape(-1, *[1] * (tensor.ndim - axis - 1))
