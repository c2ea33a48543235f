"""Gathering and scattering, each of which is the other's derivative."""

import math
from typing import Any

from ndscript.runtime.autodiff.terms import Term, ops


def gathered(grad: Term, dim: int, index: Term, shape: list[int]) -> Any:
    """For the source of a scatter, which may be larger than its index."""
    if 0 in index.shape:
        return grad.new_zeros(shape)
    found = grad.gather(dim, index)
    if found.ndim != len(shape) or found.shape == shape:
        return found.reshape(shape)
    return ops.embedded(found, shape, tuple(map(slice, found.shape)))


def slabs(grad: Term, dim: int, index: Term, shape: list[int]) -> Any:
    return grad.index_select(dim, index).reshape(shape)


def put_values(grad: Term, indices: list[Term | None], rank: int) -> Any:
    """The values may have more leading dimensions of size 1 than what they replace."""
    found = grad.index(indices)
    return found.reshape([1] * (rank - found.ndim) + found.shape) if rank > found.ndim else found


def embedding(grad: Term, shape: list[int], indices: Term, padding: int, by_frequency: bool) -> Any:
    rows = indices.reshape([-1])
    total = grad.new_zeros(shape).index_add(0, rows, grad.reshape([rows.shape[0], *shape[1:]]))
    if by_frequency:
        total = total / rows.bincount(None, shape[0]).clamp_min(1).unsqueeze(1)
    return total if padding < 0 else total.index_fill(0, rows.new_full([1], padding), 0.0)


def take_along(tensor: Term, indices: Term, dim: int | None) -> Any:
    if dim is None:
        return tensor.reshape([-1]).gather(0, indices.reshape([-1]))
    sizes = [
        -1 if axis == dim % tensor.ndim else max(pair) for axis, pair in enumerate(zip(tensor.shape, indices.shape))
    ]
    return tensor.expand(sizes).gather(dim, indices.remainder(max(tensor.shape[dim], 1)).expand(sizes))


def scatter_reduce(tensor: Term, dim: int, index: Term, source: Term, reduce: str, include_self: bool) -> Any:
    if reduce not in ("sum", "mean"):
        return NotImplemented
    total = (tensor if include_self else tensor.scatter(dim, index, 0.0)).scatter_add(dim, index, source)
    if reduce == "sum":
        return total
    return total / tensor.full_like(int(include_self)).scatter_add(dim, index, source.ones_like()).clamp_min(1)


def masked_select(tensor: Term, mask: Term) -> Any:
    tensor, mask = ops.broadcast_tensors([tensor, mask])
    return tensor.reshape([-1]).index([mask.reshape([-1])])


def masked_source(grad: Term, mask: Term, shape: list[int]) -> Any:
    """Of `masked_scatter`, which need not use all of its source."""
    used = masked_select(grad, mask)
    return ops.constant_pad_nd(used, [0, math.prod(shape) - used.shape[0]]).reshape(shape)
