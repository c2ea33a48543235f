"""The product of two blocks of matrices, on one thread: the heart of linear layers, convolutions and attention.

A tile of the result stays in registers, while rows of the left operand are read where they lie and a panel of the right
one is read from a packed copy. That copy is made anew at each call, a panel at a time, while the next is prefetched. So
no weight is held twice, and a host's write to one needs no watching. For a few rows nothing is packed at all.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

from ndscript.runtime.native.kernels.launching import Call, invoke
from ndscript.runtime.native.kernels.vectors import (
    LINE,
    Lanes,
    across,
    columns_at,
    copy_row,
    covering,
    folded,
    lanes_of,
    prefetch,
    quad_of,
    quads_transposed,
)
from ndscript.runtime.native.machine import processors
from ndscript.runtime.native.machine.assembly import (
    INT,
    POINTER,
    WIDTHS,
    Operand,
    Value,
    constant,
    least,
    lifted,
    load,
    most,
    select,
    store,
)
from ndscript.runtime.native.machine.control import cell, loop, scratch, subroutine, when
from ndscript.runtime.native.tensors.functions import multiply_add

TILE_ROWS = 6
MOST_ROWS, MOST_DEPTH = 512, 2048  # Of a block, and of a packed panel.
MOST_TAPS = 256
SCRATCH_USED = 768 << 10  # A caller has the rest of the thread's scratch memory.
FEW_ROWS = 24  # Up to here, packing costs more than it gains.
_DEPTH = 384  # Of a panel that stays in the first cache.
_UNROLLED = 4
_LONGEST_SUM = 1 << 14  # Terms that one lane adds up in a row. Deeper products go by panels, which keep more digits.


def tile_vectors() -> int:
    return processors.target().registers // 8


def panel_columns(element: str) -> int:
    return tile_vectors() * lanes_of(element)


def panel_bytes() -> int:
    """Of one row of a panel."""
    return tile_vectors() * processors.target().vector_bytes


class Left(NamedTuple):
    """Row `i` is made of `run_count` runs of memory, of which run `j` starts at `start + rows[i] + runs[j]`."""

    start: Value
    rows: Value
    runs: Value
    run_count: Value


class Right(NamedTuple):
    """Along its depth it has `taps` elements for each channel, where the left one has all channels for each tap."""

    start: Value
    down: Value  # The stride along the depth.
    onward: Value  # The stride from column to column.
    channels: Value
    taps: Value


class Result(NamedTuple):
    start: Value
    stride: Value
    rows: Value
    columns: Value


class Ahead(NamedTuple):
    """What to prefetch while tiles are computed: the bytes of a panel's row at each `step`, up to `end`."""

    start: Value
    step: Value
    end: Value


def multiplier(element: str) -> Call:
    """For a kernel's arguments. It is compiled once, for all that multiply."""
    takes = (*[POINTER] * 3, INT, POINTER, *[INT] * 4, POINTER, *[INT] * 3, POINTER)
    return Call(_multiply, takes, (element,))


def multiply(record: Value, left: Left, right: Right, result: Result, memory: Value) -> None:
    invoke(record, *left, *right, *result, memory)


def plain_rows(start: Value, stride: Operand, count: Value) -> Left:
    rows, runs = scratch(8 * MOST_ROWS), scratch(8)
    with loop(count) as row:
        store(row * stride, rows.at(row, 8))
    store(0, runs)
    return Left(start, rows, runs, constant(1))


def plain_columns(start: Value, down: Operand, onward: Operand, depth: Value) -> Right:
    return Right(start, lifted(down), lifted(onward), depth, constant(1))


def _multiply(*given: Value) -> None:
    left, right, result = Left(*given[:4]), Right(*given[4:9]), Result(*given[9:13])
    memory, element = given[13], str(given[14])
    width, is_plain = WIDTHS[element], right.taps.equals(1)
    is_deep = (right.channels >= 4 * lanes_of(element)) & (right.channels <= _LONGEST_SUM * lanes_of(element))
    by_dots = is_plain & right.down.equals(width) & (result.rows <= FEW_ROWS) & (result.columns >= 4) & is_deep
    by_rows = is_plain & right.onward.equals(width) & (result.rows <= 4) & (right.channels <= _LONGEST_SUM) & ~by_dots
    with when(by_dots):
        _by_dots(element, left, right, result)
    with when(by_rows):
        _by_rows(element, left, right, result)
    with when(~(by_dots | by_rows)):
        _by_panels(element, left, right, result, memory)


def _by_panels(element: str, left: Left, right: Right, result: Result, memory: Value) -> None:
    width, columns, row_bytes = WIDTHS[element], panel_columns(element), panel_bytes()
    places, panel = memory, memory.at(8 * MOST_DEPTH)
    spare = panel.at(MOST_DEPTH * row_bytes)  # For the last columns, where they do not fill their vectors.
    depth, joined_taps = right.channels * right.taps, right.taps / left.run_count
    blocks = covering(depth, most(_DEPTH, least(64 * right.taps, 768)))
    block = least((covering(right.channels, blocks) + 3) & -4, right.channels)
    block = select(joined_taps > 1, right.channels, block)
    with loop(right.taps) as tap, loop(block) as channel:
        store((tap * block + channel) * row_bytes, places.at(channel * right.taps + tap, 8))
    is_transposed = right.down.equals(width)
    with loop(result.columns, 0, columns) as column:
        count, source = least(result.columns - column, columns), right.start.at(column * right.onward)
        following = source.at(right.onward * columns)
        end = following.at(select(is_transposed, right.onward * columns, right.down * depth))
        ahead, step = cell(following), select(is_transposed, row_bytes, right.down)
        is_whole = (count & (lanes_of(element) - 1)).equals(0)
        place = result.start.at(column, width)
        target = Result(select(is_whole, place, spare), select(is_whole, result.stride, row_bytes), result.rows, count)
        with loop(right.channels, 0, block) as channel:
            length = least(right.channels - channel, block)
            first = source.at(channel * right.taps * right.down)
            pack(element, panel, places, first, right.down, right.onward, length * right.taps, count)
            rows = left._replace(start=left.start.at(channel, width))
            runs = length * joined_taps, block * joined_taps
            ahead.set(tiles(element, rows, panel, *runs, target, channel > 0, Ahead(ahead.get(), step, end)))
        with when(~is_whole), loop(result.rows) as row:
            copy_row(element, place.at(row * result.stride), spare.at(row, row_bytes), count)


@subroutine
def pack(
    element: str, panel: Value, places: Value, source: Value, down: Value, onward: Value, depth: Value, columns: Value
) -> None:
    """Row `k` goes to `panel + places[k]`. The lanes beyond `columns` get numbers that do no harm."""
    width, lanes, quad = WIDTHS[element], lanes_of(element), quad_of(element)

    def place(index: Value) -> Value:
        return panel.at(load(INT, places.at(index, 8)))

    with when(is_transposed := down.equals(width) & (depth >= quad)), loop(columns, 0, lanes) as column:
        rows = [source.at(least(column + lane, columns - 1) * onward) for lane in range(lanes)]
        with loop(depth, 0, quad) as start:
            start = least(start, depth - quad)
            for offset, vector in enumerate(columns_at(element, rows, start)):
                store(vector, place(start + offset).at(column, width))
    is_dense = onward.equals(width)
    with when(~is_transposed & is_dense), loop(depth) as index:
        row, target = source.at(index * down), place(index)
        across(columns, [lanes], lambda some: some.whole.store(some.load(element, row), target))
    with when(~is_transposed & ~is_dense), loop(depth) as index:
        row, target = source.at(index * down), place(index)
        across(columns, [lanes], lambda some: some.whole.store(some.gather(element, row, onward, columns), target))


def _switch(chosen: Value, last: int, case: Callable[[int], object]) -> None:
    for number in range(last, 0, -1):
        with when(chosen.equals(number)):
            case(number)


def tiles(
    element: str, left: Left, panel: Value, length: Value, spacing: Value, result: Result, adds: Value, ahead: Ahead
) -> Value:
    """Multiplies all rows by one panel, which has `length` rows for each run, and `spacing` from run to run.

    Whole vectors of the result are written or, with `adds`, added to. Gives how far it has prefetched.
    """
    vectors = covering(result.columns, lanes_of(element))
    count = covering(result.rows, TILE_ROWS)
    # Tiles of nearly one height, since a low one takes as long as a high one.
    height, higher = result.rows / count, result.rows % count
    reached = cell(ahead.start)
    with loop(2) as turn:
        first = select(turn.equals(0), 0, higher * (height + 1))
        last = select(turn.equals(0), higher * (height + 1), result.rows)

        def run(rows: int, width: int) -> None:
            given = *left, panel, length, spacing, *result[:2], first, last, adds, reached.get(), *ahead[1:]
            reached.set(_tiles(element, rows, width, *given))

        with when(first < last):
            _switch(height + 1 - turn, TILE_ROWS, lambda rows: _switch(vectors, tile_vectors(), lambda n: run(rows, n)))
    return reached.get()


@subroutine
def _tiles(element: str, height: int, vectors: int, *given: Value) -> Value:
    left, (panel, length, spacing, result, stride, first, last, adds, start, step, end) = Left(*given[:4]), given[4:]
    width, lanes, row_bytes = WIDTHS[element], lanes_of(element), panel_bytes()
    ahead, whole = cell(start), length & -_UNROLLED
    with loop(last, first, height) as top:
        rows = [left.start.at(load(INT, left.rows.at(top + row, 8))) for row in range(height)]
        places = [
            [result.at((top + row) * stride + part * lanes * width) for part in range(vectors)] for row in range(height)
        ]
        sums = [[cell(constant(0, element, lanes)) for _ in range(vectors)] for _ in range(height)]
        pace = select(ahead.get().to(INT) < end.to(INT), step, 0)
        with loop(left.run_count) as run:
            starts = [row.at(load(INT, left.runs.at(run, 8))) for row in rows]
            below = panel.at(run * spacing, row_bytes)

            def add_products(index: Value) -> None:
                others = [load(element, below.at(index, row_bytes), at * lanes * width, lanes) for at in range(vectors)]
                for row, totals in zip(starts, sums):
                    factor = load(element, row.at(index, width)).spread(lanes)
                    for other, total in zip(others, totals):
                        total.set(multiply_add(factor, other, total.get()))

            with loop(whole, 0, _UNROLLED) as index:
                for line in range(0, row_bytes, LINE):
                    prefetch(ahead.get().at(line))
                ahead.set(ahead.get().at(pace))
                for offset in range(_UNROLLED):
                    add_products(index + offset)
            with loop(length, whole) as index:
                add_products(index)
        pairs = [pair for row in zip(sums, places) for pair in zip(*row)]
        with when(adds):
            for total, place in pairs:
                total.set(total.get() + load(element, place, 0, lanes))
        for total, place in pairs:
            store(total.get(), place)
    return ahead.get()


def _by_dots(element: str, left: Left, right: Right, result: Result) -> None:
    """Both operands run along the depth, so vectors do too. The last four columns may overlap those before."""
    highest = processors.target().registers // 5
    with loop(result.columns, 0, 4) as column:
        column = least(column, result.columns - 4)
        source, target = right.start.at(column * right.onward), result.start.at(column, WIDTHS[element])
        with loop(result.rows, 0, highest) as top:
            given = left.start, left.rows.at(top, 8), source, right.onward, right.channels
            place = target.at(top * result.stride), result.stride
            _switch(least(result.rows - top, highest), highest, lambda rows: _dots(element, rows, *given, *place))


@subroutine
def _dots(element: str, height: int, *given: Value) -> None:
    start, offsets, source, onward, depth, result, stride = given
    width, lanes, quad = WIDTHS[element], lanes_of(element), quad_of(element)
    rows = [start.at(load(INT, offsets, 8 * row)) for row in range(height)]
    columns = [source.at(onward * column) for column in range(5)]
    sums = [[cell(constant(0, element, lanes)) for _ in range(4)] for _ in rows]

    def add_products(some: Lanes) -> None:
        for line in range(0, 4 * lanes * width, LINE):
            prefetch(columns[4].at(some.index * (4 * width) + line))
        factors = [some.load(element, row) for row in rows]
        for place, column in enumerate(columns[:4]):
            other = some.load(element, column)
            for factor, totals in zip(factors, sums):
                totals[place].set(multiply_add(factor, other, totals[place].get()))

    across(depth, [lanes], add_products)
    for row, totals in enumerate(sums):
        for first in range(0, 4, quad):
            total = reduce(operator.add, quads_transposed([each.get() for each in totals[first : first + quad]]))
            store(folded(total, operator.add, quad), result.at(stride * row), first * width)


def _by_rows(element: str, left: Left, right: Right, result: Result) -> None:
    """Adds up multiples of the right operand's rows, which are read once and in order."""
    lanes, whole = lanes_of(element), right.channels & -8
    with loop(result.rows) as row:
        across(
            result.columns, [lanes], lambda some: some.store(constant(0, element), result.start.at(row * result.stride))
        )
    for count, start, stop in ((8, constant(0), whole), (1, whole, right.channels)):
        with loop(stop, start, count) as index, loop(result.rows) as row:
            factors = left.start.at(load(INT, left.rows.at(row, 8))).at(index, WIDTHS[element])
            target = result.start.at(row * result.stride)
            _add_rows(element, count, factors, right.start.at(index * right.down), right.down, target, result.columns)


def _add_rows(element: str, count: int, *given: Value) -> None:
    factors, source, down, target, columns = given
    width, lanes = WIDTHS[element], lanes_of(element)
    pairs = [(load(element, factors, at * width).spread(lanes), source.at(down * at)) for at in range(count)]

    def add(some: Lanes) -> None:
        total = some.load(element, target)
        for factor, row in pairs:
            prefetch(row.at(down * count).at(some.index, width))
            total = multiply_add(factor, some.load(element, row), total)
        some.store(total, target)

    across(columns, [lanes], add)
