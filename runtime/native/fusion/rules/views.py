"""Views, and the operators that only move elements."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from ndscript.runtime.mir import nodes
from ndscript.runtime.native.fusion.graph import (
    Layer,
    Node,
    axis_of,
    expanded,
    filled,
    need,
    permuted,
    require_real,
    reshaped,
    selected,
    sliced,
    transposed,
    unsqueezed,
)
from ndscript.runtime.native.fusion.rules.table import Call, rule
from ndscript.runtime.native.kernels import maps, rows, scattering
from ndscript.runtime.native.kernels.launching import Launches
from ndscript.runtime.native.kernels.maps import Epilogue
from ndscript.runtime.native.kernels.sizes import Size, Symbol, count_of, parts
from ndscript.runtime.native.kernels.strided import Strided, in_rows, with_item

_MOST_PIECES = 64


def _completed(sizes: Sequence[Size], count: Size) -> list[Size]:
    """With what -1 stands for."""
    known = [size for size in sizes if size > 0]
    need(len(sizes) - len(known) <= 1 and all(size > 0 or size == -1 for size in sizes))
    return [size if size > 0 else count // count_of(known) for size in sizes]


def _as_shape(call: Call, tensor: Node, sizes: Sequence[Size]) -> Node:
    shape = tuple(_completed(sizes, count_of(tensor.shape)))
    if tensor.with_shape and call.is_last_use and not tensor.is_read and shape[-1:] == tensor.shape[-1:]:
        return tensor.with_shape(shape)  # So that what follows a product can still be its epilogue.
    return reshaped(tensor, shape)


@rule("view reshape _unsafe_view view_as reshape_as")
def _reshape(call: Call, tensor: Node, sizes: Any) -> Node:
    need(isinstance(sizes, list | Node))
    return _as_shape(call, tensor, sizes.shape if isinstance(sizes, Node) else sizes)


@rule("flatten")
def _flatten(call: Call, tensor: Node, start: Size, end: Size) -> Node:
    first, stop = axis_of(start, tensor.rank), axis_of(end, tensor.rank) + 1
    return _as_shape(call, tensor, (*tensor.shape[:first], count_of(tensor.shape[first:stop]), *tensor.shape[stop:]))


@rule("unflatten")
def _unflatten(call: Call, tensor: Node, dim: Size, sizes: list[Size]) -> Node:
    axis = axis_of(dim, tensor.rank)
    return reshaped(tensor, (*tensor.shape[:axis], *_completed(sizes, tensor.shape[axis]), *tensor.shape[axis + 1 :]))


@rule("unsqueeze")
def _unsqueeze(call: Call, tensor: Node, dim: Size) -> Node:
    return unsqueezed(tensor, axis_of(dim, tensor.rank + 1))


@rule("squeeze")
def _squeeze(call: Call, tensor: Node, dims: Any = None) -> Node:
    listed = range(tensor.rank) if dims is None else dims if isinstance(dims, list) else [dims]
    axes = {axis_of(dim, tensor.rank) for dim in listed}
    return reshaped(tensor, [size for axis, size in enumerate(tensor.shape) if not (axis in axes and size == 1)])


@rule("permute")
def _permute(call: Call, tensor: Node, dims: list[Size]) -> Node:
    return permuted(tensor, [axis_of(dim, tensor.rank) for dim in dims])


@rule("transpose swapaxes swapdims t mT")
def _transpose(call: Call, tensor: Node, one: Size = -2, other: Size = -1) -> Node:
    return transposed(tensor, axis_of(one, tensor.rank), axis_of(other, tensor.rank))


@rule("expand expand_as broadcast_to")
def _expand(call: Call, tensor: Node, sizes: Any, *_: Any) -> Node:
    listed = sizes.shape if isinstance(sizes, Node) else sizes
    own = [0] * (len(listed) - tensor.rank) + list(tensor.shape)
    return expanded(tensor, tuple(kept if size == -1 else size for size, kept in zip(listed, own)))


def _part(tensor: Node, axis: int, start: Size | None, stop: Size | None, step: Size | None) -> Node:
    size, step = tensor.shape[axis], 1 if step is None else int(step)

    def clamped(index: Size) -> Size:
        index = index + size if index < 0 else index
        return 0 if index < 0 else size if index > size else index

    need(step > 0)
    first = clamped(0 if start is None else start)
    length = parts(clamped(size if stop is None else stop) - first, step)
    return sliced(tensor, axis, first, length, step)


@rule("slice")
def _slice(call: Call, tensor: Node, *bounds: Any) -> Node:
    need(isinstance(tensor, Node))
    return _part(tensor, axis_of(bounds[0], tensor.rank), *bounds[1:])


@rule("narrow")
def _narrow(call: Call, tensor: Node, dim: Size, start: Size, length: Size) -> Node:
    need(not isinstance(start, Node))
    return sliced(tensor, axis_of(dim, tensor.rank), start, length)


@rule("select")
def _select(call: Call, tensor: Node, *given: Size) -> Node:
    need(isinstance(tensor, Node))
    axis, index = axis_of(given[0], tensor.rank), given[1]
    return selected(tensor, axis, index + tensor.shape[axis] if index < 0 else index)


def subscript_items(slices: Sequence[bool], indices: Sequence[Any]) -> tuple[Any, ...]:
    rest = iter(indices)
    return tuple(slice(next(rest), next(rest), next(rest)) if is_slice else next(rest) for is_slice in slices)


@rule("[]")
def _subscript(call: Call, tensor: Node, *indices: Any) -> Node:
    assert type(call.operation) is nodes.Subscript
    items, axis = subscript_items(call.operation.slices, indices), 0
    if isinstance(items[0], Node) and len(items) == 1:
        need(items[0].rank)
        return _gathered(tensor, items[0], wraps=True)
    for place, item in enumerate(items):
        if item is ...:
            axis = tensor.rank - sum(later is not None for later in items[place + 1 :])
        elif item is None:
            tensor, axis = unsqueezed(tensor, axis), axis + 1
        elif isinstance(item, slice):
            need(
                axis < tensor.rank and not any(isinstance(bound, Node) for bound in (item.start, item.stop, item.step))
            )
            tensor, axis = _part(tensor, axis, item.start, item.stop, item.step), axis + 1
        else:
            need(type(item) in (int, Symbol))
            tensor = _select(call, tensor, axis, item)
    return tensor


@rule("split split_with_sizes chunk unbind")
def _split(call: Call, tensor: Node, *given: Any) -> list[Node]:
    need(isinstance(tensor, Node) and len(call.example) <= _MOST_PIECES)
    axis, count = axis_of(given[-1], tensor.rank), len(call.example)
    size = tensor.shape[axis]
    if call.name == "unbind":
        need(size == count)
        return [selected(tensor, axis, index) for index in range(count)]
    lengths = given[0]
    if not isinstance(lengths, list):
        need(lengths > 0)
        each = parts(size, lengths) if call.name == "chunk" else lengths
        lengths = [*[each] * (count - 1), size - each * (count - 1)]
        need(lengths[-1] <= each)
    need(sum(lengths) == size)
    return [sliced(tensor, axis, sum(lengths[:place]), length) for place, length in enumerate(lengths)]


def _join(axis: int, launches: Launches, pieces: list[Strided], target: Strided, epilogue: Epilogue) -> None:
    start: Size = 0
    for piece in pieces:
        maps.copy(launches, piece, target.sliced(axis, start, piece.shape[axis]))
        start += piece.shape[axis]


def joined(pieces: Sequence[Node], axis: int) -> Node:
    first = pieces[0]
    need(len(pieces) <= _MOST_PIECES)
    need(all(piece.dtype == first.dtype and piece.rank == first.rank for piece in pieces))
    need(all(with_item(piece.shape, axis, 0) == with_item(first.shape, axis, 0) for piece in pieces))
    if len(pieces) == 1:
        return first
    shape = with_item(first.shape, axis, sum(piece.shape[axis] for piece in pieces))
    return Layer(first.dtype, shape, pieces, partial(_join, axis), None)


@rule("cat concat concatenate")
def _cat(call: Call, pieces: list[Node], dim: Size) -> Node:
    need(all(piece.dtype == call.dtype for piece in pieces))
    pieces = [piece for piece in pieces if piece.shape != (0,)]
    need(pieces and all(size > 0 for piece in pieces for size in piece.shape))
    return joined(pieces, axis_of(dim, pieces[0].rank))


@rule("stack")
def _stack(call: Call, pieces: list[Node], dim: Size) -> Node:
    axis = axis_of(dim, pieces[0].rank + 1)
    return joined([unsqueezed(piece, axis) for piece in pieces], axis)


@rule("pad constant_pad_nd reflection_pad1d reflection_pad2d replication_pad1d replication_pad2d")
def _pad(call: Call, tensor: Node, margins: list[Size], *_: Any) -> Node:
    mode, value = call.named("mode", call.name), call.named("value")
    need(mode != "circular" and len(margins) <= 2 * tensor.rank)

    def border(axis: int, length: Size, is_after: bool) -> Node:
        shape, last = with_item(tensor.shape, axis, length), tensor.shape[axis] - 1
        if mode.startswith("reflect"):
            return sliced(tensor, axis, last - 1 if is_after else length, length, -1)
        if mode.startswith("replicat"):
            return expanded(sliced(tensor, axis, last if is_after else 0, 1), shape)
        return expanded(filled(0 if value is None else value, tensor.dtype, ()), shape)

    for place, (before, after) in enumerate(zip(margins[::2], margins[1::2])):
        axis = tensor.rank - 1 - place
        need(before >= 0 and after >= 0)
        ends = (
            [border(axis, length, is_after)] if length > 0 else []
            for length, is_after in ((before, False), (after, True))
        )
        tensor = joined([*next(ends), tensor, *next(ends)], axis)
    return tensor


@rule("roll")
def _roll(call: Call, tensor: Node, shifts: list[Size], dims: list[Size]) -> Node:
    need(len(shifts) == len(dims))
    for shift, dim in zip(shifts, dims):
        size = tensor.shape[axis := axis_of(dim, tensor.rank)]
        if (moved := shift % size) > 0:
            tensor = joined([sliced(tensor, axis, size - moved, moved), sliced(tensor, axis, 0, size - moved)], axis)
    return tensor


@rule("flip")
def _flip(call: Call, tensor: Node, dims: list[Size]) -> Node:
    for axis in (axis_of(dim, tensor.rank) for dim in dims):
        tensor = sliced(tensor, axis, tensor.shape[axis] - 1, tensor.shape[axis], -1)
    return tensor


@rule("pixel_shuffle")
def _pixel_shuffle(call: Call, tensor: Node, factor: Size) -> Node:
    need(tensor.rank == 4)
    (images, channels, height, width), factor = tensor.shape, int(factor)
    split = reshaped(tensor, (images, channels // factor**2, factor, factor, height, width))
    pixels = reshaped(permuted(split, (0, 4, 2, 5, 3, 1)), (images, height * factor, width * factor, split.shape[1]))
    return permuted(pixels, (0, 3, 1, 2))


def _gathered(table: Node, indices: Node, wraps: bool = False) -> Node:
    need(indices.dtype in ("int64", "int32") and table.dtype != "bool" and table.rank)
    shape = (*indices.shape, *table.shape[1:])

    def launch(launches: Launches, given: list[Strided], target: Strided, epilogue: Epilogue) -> None:
        rows.gather(launches, given[0], given[1], target, wraps)

    return Layer(table.dtype, shape, [table, indices], launch, in_rows(len(shape)), may_fail=True)


@rule("embedding")
def _embedding(call: Call, table: Node, indices: Node, *settings: Any) -> Node:
    return _gathered(table, indices)


@rule("index_select")
def _index_select(call: Call, table: Node, dim: Size, indices: Node) -> Node:
    need(indices.rank == 1)
    axis = axis_of(dim, table.rank)
    return transposed(_gathered(transposed(table, 0, axis), indices), 0, axis) if axis else _gathered(table, indices)


@rule("index_add")
def _index_add(call: Call, tensor: Node, dim: Size, indices: Node, source: Node, alpha: Any) -> Node:
    need(tensor.rank and not axis_of(dim, tensor.rank) and type(alpha) in (int, float) and alpha == 1)
    need(indices.rank == 1 and indices.dtype in ("int32", "int64"))
    need(source.shape == (*indices.shape, *tensor.shape[1:]))

    def launch(launches: Launches, given: list[Strided], target: Strided, epilogue: Epilogue) -> None:
        scattering.add_rows(launches, given[1], given[2], maps.copy(launches, given[0], target))

    operands = [tensor, source, indices]
    return Layer(require_real(tensor, source), tensor.shape, operands, launch, in_rows(tensor.rank), may_fail=True)


@rule("index")
def _index(call: Call, table: Node, indices: Any, *others: Any) -> Node:
    need(isinstance(table, Node) and len(indices) == 1 and isinstance(indices[0], Node) and indices[0].rank)
    return _gathered(table, indices[0], wraps=True)


@rule("repeat")
def _repeat(call: Call, tensor: Node, counts: list[Size]) -> Node:
    sizes = (*[1] * (len(counts) - tensor.rank), *tensor.shape)
    need(len(sizes) == len(counts) and all(count > 0 for count in counts))
    spaced = reshaped(tensor, [size for own in sizes for size in (1, own)])
    spread = expanded(spaced, tuple(size for pair in zip(counts, sizes) for size in pair))
    return reshaped(spread, [count * size for count, size in zip(counts, sizes)])
