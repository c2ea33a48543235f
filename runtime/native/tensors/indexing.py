"""Subscripts. As in `runtime.subscripts`, the ints, slices and Nones make a view, which the tensors then index."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import NamedTuple

from ndscript.runtime.native.items import Item, Tensor, settled
from ndscript.runtime.native.kinds import AlwaysGivesUp, Unsupported
from ndscript.runtime.native.machine import python
from ndscript.runtime.native.machine.assembly import INT, Value, constant, load, select, store
from ndscript.runtime.native.machine.control import cell, loop, require
from ndscript.runtime.native.marshalling.undoing import prepare_to_write, prepare_to_write_parts
from ndscript.runtime.native.rules import Call, Declined, rule
from ndscript.runtime.native.tensors.elementwise import as_dtype
from ndscript.runtime.native.tensors.loops import (
    allocate,
    combined,
    copy,
    is_tensor,
)
from ndscript.runtime.native.tensors.views import axis_in, selected, slice_of, unsqueezed
from ndscript.runtime.native.tensors.writing import write
from ndscript.runtime.native.values.lists import position


class Range(NamedTuple):
    start: Item
    stop: Item
    step: Item


def grouped(slices: Sequence[bool], items: Sequence[Item]) -> list[Item]:
    rest = iter(items)
    return [Range(next(rest), next(rest), next(rest)) if is_slice else next(rest) for is_slice in slices]


def _width(item: Item) -> int:
    if is_tensor(item):
        return len(item.sizes) if item.dtype == "bool" else 1
    return 0 if item is None or item is ... else 1


def _first_step(tensor: Tensor, items: list[Item]) -> tuple[Tensor, dict[int, Tensor]]:
    """The view, and the tensors that index it, by their first axis."""
    if (skipped := len(tensor.sizes) - sum(map(_width, items))) < 0 or sum(item is ... for item in items) > 1:
        raise AlwaysGivesUp
    axis, indices = 0, {}
    for item in items:
        if is_tensor(item) and not item.sizes and item.dtype.startswith("int"):
            item = element(settled(item), []).to(INT)
        if isinstance(item, Value) and item.type == INT:
            tensor = selected(tensor, axis, position(item, tensor.sizes[axis]))
            continue
        if item is None:
            if len(tensor.sizes) >= 8:
                raise Unsupported("a tensor has too many dimensions")
            tensor = unsqueezed(tensor, axis)
        elif isinstance(item, Range):
            tensor = slice_of(tensor, axis, *item)
        elif is_tensor(item) and not item.dtype.startswith("float") and _width(item):
            indices[axis] = settled(item)
        elif item is not ...:
            raise Unsupported("a tensor is indexed by a list, a bool or an optional")
        axis += skipped if item is ... else max(_width(item), 1)
    return tensor, indices


@contextmanager
def every_index(sizes: Sequence[Value]) -> Iterator[list[Value]]:
    with ExitStack() as loops:
        indices = []
        for size in sizes:
            indices.append(loops.enter_context(loop(size)))
            python.spend(2)
        yield indices


def element(tensor: Tensor, indices: Sequence[Value]) -> Value:
    return load(tensor.element, tensor.address(indices))


def _positions(tensor: Tensor, axis: int, mask: Tensor) -> dict[int, Tensor]:
    """A mask as the indices where it is true."""
    for size, wanted in zip(mask.sizes, tensor.sizes[axis:]):
        require(size.equals(wanted))
    count = cell(0)
    with every_index(mask.sizes) as at:
        count.set(count.get() + element(mask, at).to(INT))
    total = count.get()
    found = [allocate("int64", [total + 1]) for _ in mask.sizes]  # With room to write without a branch.
    count.set(0)
    with every_index(mask.sizes) as at:
        require(count.get() <= total)  # Another thread may be writing to the mask.
        for target, index in zip(found, at):
            store(index, target.address([count.get()]))
        count.set(count.get() + element(mask, at).to(INT))
    require(count.get().equals(total))
    return {axis + offset: replace(target, sizes=[total]) for offset, target in enumerate(found)}


class _Picking:
    """Index tensors, broadcast together. They replace their axes if those are neighbours, and otherwise come first."""

    def __init__(self, tensor: Tensor, indices: dict[int, Tensor], wraps: bool = True) -> None:
        self._tensor, self._wraps, self._indices = tensor, wraps, dict[int, Tensor]()
        for axis, index in indices.items():
            self._indices |= _positions(tensor, axis, index) if index.dtype == "bool" else {axis: index}
        axes = list(self._indices)
        self.picked = combined("", lambda *values: values[0], *self._indices.values()).sizes
        self.start = axes[0] if axes[-1] - axes[0] == len(axes) - 1 else 0
        rest = [size for axis, size in enumerate(tensor.sizes) if axis not in axes]
        self.sizes = [*rest[: self.start], *self.picked, *rest[self.start :]]

    def parts(self, other: Tensor, at: list[Value]) -> tuple[Tensor, Tensor]:
        """What one place of the indices picks, and the matching part of a tensor of `sizes`."""
        tensor = self._tensor
        for axis, index in reversed(self._indices.items()):
            own_place = [select(size.equals(1), 0, i) for size, i in zip(index.sizes[::-1], at[::-1])][::-1]
            chosen = element(index, own_place).to(INT)
            require((chosen >= 0) | self._wraps)
            tensor = selected(tensor, axis, position(chosen, tensor.sizes[axis]))
        for index_value in at:
            other = selected(other, self.start, index_value)
        return tensor, other

    def gathered(self) -> Tensor:
        result = allocate(self._tensor.dtype, self.sizes)
        with every_index(self.picked) as at:
            source, target = self.parts(result, at)
            copy(target, source)
        return result


def get_item(tensor: Tensor, items: list[Item]) -> Item:
    view, indices = _first_step(tensor, items)
    return _Picking(view, indices).gathered() if indices else view


def set_item(tensor: Tensor, items: list[Item], value: Item) -> None:
    view, indices = _first_step(tensor, items)
    if not indices:
        while is_tensor(value) and len(value.sizes) > len(view.sizes):
            require(value.sizes[0].equals(1))
            value = selected(settled(value), 0, constant(0))
        write(view, value)
        return
    if is_tensor(value) and value.dtype != view.dtype:
        raise Unsupported("a tensor is stored, through an index tensor, in one of another dtype")
    # The indices are copied too: they may be elements of the target.
    picking = _Picking(view, {axis: as_dtype(index, index.dtype).settled() for axis, index in indices.items()})
    source = write(allocate(view.dtype, picking.sizes), value)
    prepare_to_write_parts(view)
    with every_index(picking.picked) as at:
        target, part = picking.parts(source, at)
        prepare_to_write(target)
        copy(target, part)


@rule("index_select")
def _index_select(call: Call, tensor: Item, dim: Item, index: Item) -> Item:
    if len(index.sizes) != 1 or not index.dtype.startswith("int"):
        raise Declined
    return _Picking(settled(tensor), {axis_in(tensor, dim): settled(index)}, wraps=False).gathered()


@rule("embedding")
def _embedding(call: Call, weight: Item, index: Item, *options: Item) -> Item:
    if len(weight.sizes) != 2 or not index.dtype.startswith("int"):
        raise Declined
    return _Picking(settled(weight), {0: settled(index)}, wraps=False).gathered()


@rule("gather")
def _gather(call: Call, tensor: Item, dim: Item, index: Item, sparse: Item) -> Item:
    if len(index.sizes) != len(tensor.sizes) or index.dtype != "int64":
        raise Declined
    axis, tensor, index = axis_in(tensor, dim), settled(tensor), settled(index)
    for other, (size, limit) in enumerate(zip(index.sizes, tensor.sizes)):
        require((size <= limit) | (other == axis))
    result = allocate(tensor.dtype, index.sizes)
    with every_index(index.sizes) as at:
        require((chosen := element(index, at)).below(tensor.sizes[axis]))
        store(element(tensor, [*at[:axis], chosen, *at[axis + 1 :]]), result.address(at))
    return result
