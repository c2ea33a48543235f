"""Gathering and scattering, each of which is the other's derivative."""

import math
from typing import Any

from ndscript.runtime.autodiff.formulas.views import positions
from ndscript.runtime.autodiff.fusing import added_rows
from ndscript.runtime.autodiff.tape import TAPE
from ndscript.runtime.autodiff.terms import Patch, Term, ops, takes_patch
from ndscript.typesys.dtypes import CODES

_MEAN, _MAX = 1, 2  # Modes of `embedding_bag`.


def gathered(grad: Term, dim: int, index: Term, shape: list[int]) -> Any:
    """For the source of a scatter, which may be larger than its index."""
    if 0 in index.shape:
        return grad.new_zeros(shape)
    return _in_corner(grad.gather(dim, index), shape)


def _in_corner(found: Term, shape: list[int]) -> Any:
    if found.ndim != len(shape) or found.shape == shape:
        return found.reshape(shape)
    return ops.embedded(found, shape, tuple(map(slice, found.shape)))


def slabs(grad: Term, dim: int, index: Term, shape: list[int]) -> Any:
    found = grad.index_select(dim, index)
    return found if found.shape == shape else found.reshape(shape)


def selected(grad: Term, shape: list[int], dim: int, index: Term) -> Any:
    """Of `index_select`. Places that ascend, as those from `nonzero` do, are all different."""
    if shape and index.ndim == 1 and takes_patch(grad) and ((places := index.array)[1:] > places[:-1]).all():
        return Patch(grad.array, (*[slice(None)] * (dim % len(shape)), places))
    zeros, tape = grad.new_zeros(shape), TAPE.get()
    if tape.is_bypassed and (total := added_rows(tape, zeros.array, dim, index.array, grad.array)) is not None:
        return Term(total)
    return zeros.index_add_(dim, index, grad)


def indexed(grad: Term, shape: list[int], indices: list[Term | None]) -> Any:
    if len(indices) == 1 and (rows := indices[0]) and rows.ndim == 1 and rows.array.dtype.kind == "i" and shape[0]:
        return selected(grad, shape, 0, rows.remainder(shape[0]))
    return grad.new_zeros(shape).index_put_(indices, grad, True)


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
    if reduce == "prod":
        return _scatter_product(tensor if include_self else tensor.scatter(dim, index, 1.0), dim, index, source)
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


def _used(source: Term, index: Term) -> Any:
    return source[(*map(slice, index.shape),)] if source.ndim == index.ndim else source.reshape(index.shape)


def _scatter_product(tensor: Term, dim: int, index: Term, source: Term) -> Any:
    """In rounds, each with one factor for a place: without a division, zeros need no care at any order."""
    if 0 in index.shape:
        return tensor.scatter_add(dim, index, source)
    places, order = positions(tensor.shape).gather(dim, index).reshape([-1]).sort(stable=True)
    factors, flat = _used(source, index).take(order), tensor.reshape([-1])
    rounds = ops.arange(places.shape[0]) - ops.searchsorted(places, places)
    for number in range(rounds.max().item() + 1):
        chosen = places.index([now := rounds == number])
        flat = flat.put(chosen, flat.take(chosen) * factors.index([now]))
    return flat.reshape(tensor.shape)


def scatter_extreme(grad: Term, tensor: Term, dim: int, index: Term, source: Term, result: Term, *flags: bool) -> Any:
    """Ties share it evenly."""
    include_self, by_source = flags
    if 0 in index.shape:
        return source.zeros_like() if by_source else grad
    own = (tensor == result).to(grad.dtype)
    own = own if include_self else own.scatter(dim, index, 0.0)
    hits = (_used(source, index) == result.gather(dim, index)).to(grad.dtype)
    share = grad / own.scatter_add(dim, index, hits)
    if not by_source:
        return share * own
    return _in_corner(share.gather(dim, index) * hits, source.shape)


def index_reduce(tensor: Term, dim: int, index: Term, source: Term, reduce: str, include_self: bool) -> Any:
    ops.index_reduce(tensor.detach(), dim, index, source.detach(), reduce, include_self)
    shape = [-1 if axis == dim % source.ndim else 1 for axis in range(source.ndim)]
    index = index.to(CODES["int64"]).reshape(shape).expand(source.shape)
    return tensor.scatter_reduce(dim, index, source, reduce, include_self)


def embedding_bag(weight: Term, indices: Term, offsets: Term, by_frequency: bool, mode: int, *settings: Any) -> Any:
    sparse, factors, includes_last, padding = (*settings, None)[:4]
    rest = sparse, factors and factors.detach(), includes_last, padding
    bags, owners, sizes, sources = ops.embedding_bag(weight.detach(), indices, offsets, by_frequency, mode, *rest)
    if mode == _MAX:
        return (
            ops.where(sizes.unsqueeze(1) > 0, weight.gather(0, sources.to(CODES["int64"])), 0.0),
            owners,
            sizes,
            sources,
        )
    indices = indices[: owners.shape[0]]
    rows = ops.embedding(weight, indices, -1, by_frequency)
    rows = rows if factors is None else rows * factors[: owners.shape[0], None]
    rows = rows if padding is None else ops.where(indices.unsqueeze(1) == padding % weight.shape[0], 0.0, rows)
    bags = bags.zeros_like().index_add(0, owners, rows)
    return bags / sizes.clamp_min(1).unsqueeze(1) if mode == _MEAN else bags, owners, sizes, sources
