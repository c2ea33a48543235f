"""Vectors as wide as the processor's, and loops over rows of any length that touch nothing beyond their ends."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce

from ndscript.runtime.native.machine import processors
from ndscript.runtime.native.machine.assembly import (
    BIT,
    BYTE,
    I32,
    WIDTHS,
    Operand,
    Value,
    constant,
    emit,
    external,
    least,
    lifted,
    load,
    mangled,
    select,
    store,
)
from ndscript.runtime.native.machine.control import loop, subroutine, when

LINE = 64  # The bytes of a cache line.
_QUAD = 16  # The bytes within which a shuffle is cheap on every processor.


def lanes_of(element: str) -> int:
    return processors.target().vector_bytes // WIDTHS[element]


def quad_of(element: str) -> int:
    return _QUAD // WIDTHS[element]


@dataclass(frozen=True)
class Lanes:
    """`count` neighbours in a row, from `index` on. At the row's end, only those of `mask` exist."""

    index: Value
    count: int
    mask: Value | None = None

    @property
    def whole(self) -> Lanes:
        """For a row of our own, which has room to spare."""
        return Lanes(self.index, self.count)

    def load(self, element: str, row: Value) -> Value:
        """Lanes that do not exist are zero."""
        if element == BIT:
            return self.load(BYTE, row).to(BIT)
        address, zeros = row.at(self.index, WIDTHS[element]), constant(0, element, self.count)
        if self.mask is None:
            return load(element, address, 0, self.count)
        name = f"llvm.masked.load.{mangled(zeros)}.p0"
        found = external(name, zeros.spelling, address, constant(WIDTHS[element], I32), self.mask, zeros)
        return Value(element, found.text, self.count)

    def store(self, value: Value, row: Value) -> None:
        value = (value.to(BYTE) if value.type == BIT else value).spread(self.count)
        address, width = row.at(self.index, WIDTHS[value.type]), constant(WIDTHS[value.type], I32)
        if self.mask is None:
            store(value, address)
        else:
            external(f"llvm.masked.store.{mangled(value)}.p0", "void", value, address, width, self.mask)

    def gather(self, element: str, row: Value, stride: Value, length: Value) -> Value:
        """From a row whose elements are `stride` bytes apart."""
        result = constant(0, element, self.count)
        for lane in range(self.count):
            index = self.index + lane if self.mask is None else least(self.index + lane, length - 1)
            result = result.with_lane(lane, load(element, row.at(index * stride)))
        return result

    def scatter(self, value: Value, row: Value, stride: Value, length: Value) -> None:
        """Lanes that do not exist go to the last element, before its own does."""
        for lane in reversed(range(self.count)):
            index = self.index + lane if self.mask is None else least(self.index + lane, length - 1)
            store(value.lane(lane), row.at(index * stride))

    def or_else(self, value: Value, spare: float) -> Value:
        return value if self.mask is None else select(self.mask, value, spare)


def across(length: Value, counts: Sequence[int], visit: Callable[[Lanes], None]) -> None:
    """Visits a row in steps of each of `counts` in turn, which are falling powers of two, and then its ragged end."""
    start = constant(0)
    for count in counts:
        with loop(stop := length & -count, start, count) as index:
            visit(Lanes(index, count))
        start = stop
    with when(start < length):
        visit(replace(first_lanes(length - start, counts[-1]), index=start))


def first_lanes(length: Value, count: int) -> Lanes:
    """Of a row that is shorter than `count`."""
    numbers = Value(I32, f"<{', '.join(f'i32 {lane}' for lane in range(count))}>", count)
    return Lanes(constant(0), count, numbers < length.to(I32))


@subroutine
def copy_row(element: str, target: Value, source: Value, length: Value) -> None:
    across(length, [lanes_of(element)], lambda lanes: lanes.store(lanes.load(element, source), target))


def shuffled(one: Value, other: Value, lanes: Iterable[int]) -> Value:
    chosen = [f"i32 {lane}" for lane in lanes]
    return emit(one.type, f"shufflevector {one}, {other}, <{len(chosen)} x i32> <{', '.join(chosen)}>", len(chosen))


def joined(vectors: Sequence[Value]) -> Value:
    if len(vectors) == 1:
        return vectors[0]
    low, high = joined(vectors[: len(vectors) // 2]), joined(vectors[len(vectors) // 2 :])
    return shuffled(low, high, range(2 * low.lanes))


def pieces(vector: Value, lanes: int) -> list[Value]:
    return [shuffled(vector, vector, range(start, start + lanes)) for start in range(0, vector.lanes, lanes)]


def folded(vector: Value, combine: Callable[[Value, Value], Value], lanes: int = 1) -> Value:
    """Combines its halves until it has so many lanes."""
    while vector.lanes > max(lanes, 2):
        vector = reduce(combine, pieces(vector, vector.lanes // 2))
    return combine(vector.lane(0), vector.lane(1)) if vector.lanes > lanes else vector


def quads_transposed(vectors: Sequence[Value]) -> list[Value]:
    """Takes as many vectors as a quad has lanes, and transposes each square of quads."""
    quad, lanes = len(vectors), vectors[0].lanes

    def mixed(one: Value, other: Value, pattern: Sequence[int]) -> Value:
        places = (start + at % quad + lanes * (at >= quad) for start in range(0, lanes, quad) for at in pattern)
        return shuffled(one, other, places)

    if quad == 2:
        return [mixed(vectors[0], vectors[1], pattern) for pattern in ((0, 2), (1, 3))]
    pairs = [
        [mixed(vectors[at], vectors[at + 1], pattern) for at in (0, 2)] for pattern in ((0, 4, 1, 5), (2, 6, 3, 7))
    ]
    return [mixed(low, high, pattern) for low, high in pairs for pattern in ((0, 1, 4, 5), (2, 3, 6, 7))]


def columns_at(element: str, rows: Sequence[Value], index: Value) -> list[Value]:
    """A quad of neighbouring columns from `index` on, each as a vector with a lane for each of `rows`."""
    quad = quad_of(element)
    loaded = [load(element, row.at(index, WIDTHS[element]), 0, quad) for row in rows]
    return quads_transposed([joined(loaded[start::quad]) for start in range(quad)])


def prefetch(address: Value) -> None:
    """Into the second cache. Any address will do, since this never faults."""
    external("llvm.prefetch.p0", "void", address, *(constant(number, I32) for number in (0, 2, 1)))


def covering(size: Value, each: Operand) -> Value:
    return (size + (lifted(each) - 1)) / each


def coordinates(index: Value, sizes: Sequence[Value]) -> list[Value]:
    """Of the element at `index` of an array in rows."""
    found = []
    for size in reversed(sizes[1:]):
        found.append(index % size)
        index = index / size
    return [index, *reversed(found)] if sizes else []


def moved(address: Value, place: Sequence[Value], strides: Sequence[Value]) -> Value:
    for index, stride in zip(place, strides):
        address = address.at(index * stride)
    return address
