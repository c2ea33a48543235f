"""Loops over a tensor's elements, eight at a time, and tensors that are only a formula until something needs them.

An element-wise operator gives a `Formula`, so a chain of them becomes one loop, as does a reduction of one. At the end
of a row the spare lanes repeat the last element: they compute nothing that the real ones do not, so cannot fail.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ndscript.runtime.native.items import Deferred, Item, Tensor, own
from ndscript.runtime.native.kinds import ELEMENTS, AlwaysGivesUp
from ndscript.runtime.native.machine import blocks, python
from ndscript.runtime.native.machine.assembly import (
    BIT,
    BYTE,
    INT,
    STATE,
    WIDTHS,
    Value,
    constant,
    emit,
    least,
    lifted,
    load,
    most,
    select,
    store,
)
from ndscript.runtime.native.machine.control import choose, loop, product, require, subroutine, when
from ndscript.runtime.native.rules import Declined

LANES = 8
_MOST_ELEMENTS = 1 << 34
_ALIGNMENT = 64


def lane_numbers() -> Value:
    return Value(INT, f"<{', '.join(f'i64 {lane}' for lane in range(LANES))}>", LANES)


def _every_other(element: str, address: Value) -> Value:
    low, high = (load(element, address, start * WIDTHS[element], LANES) for start in (0, LANES - 1))
    chosen = ", ".join(f"i32 {2 * lane + (2 * lane >= LANES)}" for lane in range(LANES))
    return emit(element, f"shufflevector {low}, {high}, <{LANES} x i32> <{chosen}>", LANES)


@subroutine
def _gather(element: str, address: Value, stride: Value, count: Value) -> Value:
    def one_by_one() -> Value:
        vector = constant(0, element, LANES)
        for lane in range(LANES):
            vector = vector.with_lane(lane, load(element, address.at(least(lane, count - 1) * stride, WIDTHS[element])))
        return vector

    return choose(stride.equals(2) & count.equals(LANES), lambda: _every_other(element, address), one_by_one)


def load_lanes(element: str, address: Value, stride: Value, count: Value) -> Value:
    if element == BIT:
        return load_lanes(BYTE, address, stride, count).to(BIT)
    if (stride.known, count.known) == (2, LANES):
        return _every_other(element, address)
    return choose(
        stride.equals(1) & count.equals(LANES),
        lambda: load(element, address, 0, LANES),
        lambda: choose(
            stride.equals(0),
            lambda: load(element, address).spread(LANES),
            lambda: _gather(element, address, stride, count),
            likely=True,
        ),
    )


@subroutine
def _scatter(vector: Value, address: Value, stride: Value, count: Value) -> None:
    for lane in range(LANES):
        store(vector.lane(lane), address.at(least(lane, count - 1) * stride, WIDTHS[vector.type]))


def store_lanes(value: Value, address: Value, stride: Value, count: Value) -> None:
    """The spare lanes must repeat the last one."""
    vector = (value.to(BYTE) if value.type == BIT else value).spread(LANES)
    with when(is_whole := stride.equals(1) & count.equals(LANES)):
        store(vector, address)
    with when(~is_whole, rarely=True):
        _scatter(vector, address, stride, count)


@dataclass
class Place:
    """Up to eight neighbours along the last dimension."""

    indices: list[Value]
    count: Value
    strides: dict[Tensor, list[Value]]

    def _address(self, tensor: Tensor) -> Value:
        strides = self.strides[tensor]
        return Tensor(tensor.dtype, tensor.owner, tensor.data, [], strides).address(self.indices[-len(strides) :])

    def read(self, tensor: Tensor) -> Value:
        return load_lanes(tensor.element, self._address(tensor), self.strides[tensor][-1], self.count)

    def write(self, tensor: Tensor, value: Value) -> None:
        store_lanes(value, self._address(tensor), self.strides[tensor][-1], self.count)

    def index(self, axis: int, sizes: Sequence[Value]) -> Value:
        """Along an axis of a tensor of `sizes`, which may be broadcast here."""
        found = self.indices[axis - len(sizes)]
        if axis == len(sizes) - 1:
            found += least(lane_numbers(), self.count - 1)
        return select(sizes[axis].equals(1), 0, found)


@dataclass(eq=False)
class Formula(Deferred):
    """One without dimensions has been computed already, so it looks at no place."""

    dtype: str
    sizes: list[Value]
    compute: Callable[[Place], Value]
    leaves: tuple[Tensor, ...] = ()
    operations: int = 0
    is_positional: bool = False
    models: tuple[Tensor, ...] = ()  # The leaves after whose layout numpy would lay it out.

    @property
    def number(self) -> Value:
        return self.compute(Place([], constant(1), {}))

    def settled(self) -> Tensor:
        fill(result := allocate(self.dtype, self.sizes), self)
        note_layout(result, self.models)
        return result


def of_number(dtype: str, number: Value, sizes: Sequence[Value] = ()) -> Formula:
    return Formula(dtype, list(sizes), lambda place: number)


def formula(item: Tensor | Formula) -> Formula:
    if isinstance(item, Formula):
        return item
    if not item.sizes:
        return of_number(item.dtype, load(item.element, item.data))
    return Formula(item.dtype, item.sizes, lambda place: place.read(item), (item,), models=(item,))


def is_tensor(item: Item) -> bool:
    return isinstance(item, Tensor | Formula)


def broadcast(one: Sequence[Value], other: Sequence[Value]) -> list[Value]:
    shorter, longer = sorted([one, other], key=len)
    sizes = list(longer)
    for axis in range(-len(shorter), 0):
        mine, theirs = shorter[axis], longer[axis]
        if mine is not theirs:
            require(mine.equals(theirs) | mine.equals(1) | theirs.equals(1))
            sizes[axis] = select(mine.equals(1), theirs, mine)
    return sizes


def combined(dtype: str, function: Callable[..., Value], *operands: Tensor | Formula | Value) -> Formula:
    """`function` of the operands' elements, as they are."""
    given = [of_number("", item) if isinstance(item, Value) else formula(item) for item in operands]
    sizes: list[Value] = []
    for inner in given:
        sizes = broadcast(sizes, inner.sizes)
    if not sizes:
        return of_number(dtype, function(*[inner.number for inner in given]))
    # What would be computed again for each row, or would make the loop unwieldy, is computed first.
    given = [
        formula(inner.settled()) if inner.operations > (24 if len(inner.sizes) == len(sizes) else 0) else inner
        for inner in given
    ]
    return Formula(
        dtype,
        sizes,
        lambda place: function(*[inner.compute(place) for inner in given]),
        tuple(dict.fromkeys(leaf for inner in given for leaf in inner.leaves)),
        1 + sum(inner.operations for inner in given),
        any(inner.is_positional for inner in given),
        tuple(dict.fromkeys(model for inner in given for model in inner.models)),
    )


def always_in_rows(result: Formula) -> Formula:
    """For an operator whose kernel gives a contiguous result, however its operands lie."""
    return replace(result, models=())


def is_whole_block(tensor: Tensor) -> Value:
    size = product(tensor.sizes) * WIDTHS[tensor.element] + (_ALIGNMENT + blocks.BODY)
    return size.equals(load(INT, tensor.owner, blocks.SIZE))


def row_strides(sizes: Sequence[Value]) -> list[Value]:
    strides = [constant(1)] * bool(sizes)
    for size in reversed(sizes[1:]):
        strides.insert(0, strides[0] * most(size, 1))
    return strides


@subroutine
def _count(width: Value, *sizes: Value) -> Value:
    require(product([most(size, 1) for size in sizes]).below(_MOST_ELEMENTS))
    require((count := product(sizes)) * width <= load(INT, STATE, python.ROOM))
    return count


def count_of(sizes: Sequence[Value], dtype: str = "bool") -> Value:
    """Gives up where the bytecode would run out of memory, though a formula takes none. No size may be negative."""
    return _count(constant(WIDTHS[ELEMENTS[dtype]]), *sizes)


@subroutine
def _elements(width: Value, *sizes: Value) -> Value:
    return blocks.allocate(_count(width, *sizes) * width + _ALIGNMENT)


def allocate(dtype: str, sizes: Sequence[Value]) -> Tensor:
    """Its elements are anything."""
    owner = _elements(constant(WIDTHS[ELEMENTS[dtype]]), *sizes) if sizes else blocks.allocate(8)
    data = owner.at(blocks.BODY + (-owner.to(INT) & (_ALIGNMENT - 1)) if sizes else blocks.BODY)
    return own(Tensor(dtype, owner, data, list(sizes), row_strides(sizes)))


def is_in_rows(sizes: Sequence[Value], strides: Sequence[Value]) -> Value:
    result = lifted(True)
    for size, stride, wanted in zip(sizes, strides, row_strides(sizes)):
        result &= size.equals(1) | stride.equals(wanted)
    return result


@subroutine
def _note_layout(owner: Value, source: Value, *layout: Value) -> None:
    sizes, strides = layout[: len(layout) // 2], layout[len(layout) // 2 :]
    unsure, previous = blocks.has_flag(source, blocks.UNSURE), constant(2**62)
    for size, stride in zip(sizes, strides):
        counts = (size > 1) & stride.differs(0)
        unsure |= counts & (abs(stride) > previous)
        previous = select(counts, abs(stride), previous)
    blocks.add_flag(owner, select(unsure, blocks.UNSURE, 0))


def note_layout(result: Tensor, sources: Sequence[Tensor]) -> None:
    """numpy lays a result out as its operands are. Ours is in rows, which must not show."""
    for source in sources if result.sizes[1:] else ():
        if source.sizes[1:]:
            _note_layout(result.owner, source.owner, *source.sizes, *source.strides)


def _broadcast_stride(size: Value, stride: Value) -> Value:
    return select(size.equals(1), 0, stride)


def broadcast_strides(tensors: Sequence[Tensor]) -> dict[Tensor, list[Value]]:
    return {tensor: list(map(_broadcast_stride, tensor.sizes, tensor.strides)) for tensor in tensors}


def sweep(sizes: Sequence[Value], axes: Sequence[int], around: Place, visit: Callable[[Place], None]) -> None:
    """Loops over `axes`, within the loops that led to `around`."""
    if not axes:
        python.spend(4)
        return visit(around)
    axis, size = axes[0], sizes[axes[0]]

    def go_on(index: Value, **changes: Any) -> None:
        indices = [*around.indices[:axis], index, *around.indices[axis + 1 :]]
        sweep(sizes, axes[1:], replace(around, indices=indices, **changes), visit)

    if axis < len(sizes) - 1:
        with loop(size) as index:
            go_on(index)
        return None
    with loop(size, 0, LANES) as index:
        go_on(index, count=least(size - index, LANES))
    return None


def origin(rank: int, strides: dict[Tensor, list[Value]]) -> Place:
    return Place([constant(0)] * rank, constant(1), strides)


def fill(target: Tensor, source: Tensor | Formula) -> None:
    """`source` must broadcast to `target`, have its dtype, and not overlap it."""
    source, sizes, rank = formula(source), target.sizes, len(target.sizes)
    if not sizes:
        store(source.number, target.data)
        return
    strides = {**broadcast_strides(source.leaves), target: target.strides}
    if (
        rank > 1
        and not source.is_positional
        and all(len(found) == rank and found[-1].known != 0 for found in strides.values())
    ):
        is_flat, count = lifted(True), constant(1)  # Then short rows are no handicap.
        for found in strides.values():
            is_flat &= is_in_rows(sizes, found)
        for size in sizes:
            count *= size
        sizes = [*(select(is_flat, 1, size) for size in sizes[:-1]), select(is_flat, count, sizes[-1])]
        strides = {tensor: [*found[:-1], select(is_flat, 1, found[-1])] for tensor, found in strides.items()}
    sweep(sizes, range(rank), origin(rank, strides), lambda place: place.write(target, source.compute(place)))


@subroutine
def _copy(dtype: str, rank: int, *parts: Value) -> None:
    target, source, *layout = parts
    sizes, strides = layout[:rank], (layout[rank : 2 * rank], layout[2 * rank :])
    fill(Tensor(dtype, target, target, sizes, strides[0]), Tensor(dtype, source, source, sizes, strides[1]))


def copy(target: Tensor, source: Tensor) -> None:
    """`fill` for a tensor of the same sizes, with code that all such calls share."""
    if not target.sizes:
        return fill(target, source)
    return _copy(
        target.dtype, len(target.sizes), target.data, source.data, *target.sizes, *target.strides, *source.strides
    )


def axis_of(dim: int, rank: int) -> int:
    if not -rank <= dim < rank:
        raise AlwaysGivesUp if rank or dim not in (0, -1) else Declined
    return dim % rank
