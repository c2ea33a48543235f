"""Products and convolutions of unsigned bytes with signed ones, summed exactly in 32 bits.

As in the floating ones, rows are found through a table of offsets, and a panel of the weights is packed at a time. A
block's sums stay in the thread's scratch memory, from where the epilogue makes bytes or floats of them.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import chain, product
from typing import Any

from ndscript.runtime.native.kernels import maps
from ndscript.runtime.native.kernels.dots import MOST_NARROW_BYTES, Dot, viewed
from ndscript.runtime.native.kernels.launching import SCRATCH_BYTES, Call, Launches, Table, invoke
from ndscript.runtime.native.kernels.maps import Epilogue, Formula, Step
from ndscript.runtime.native.kernels.products import Geometry, Rows, row_offsets
from ndscript.runtime.native.kernels.sizes import Size, count_of, larger, parts, smaller
from ndscript.runtime.native.kernels.strided import Order, Strided, dense, merged
from ndscript.runtime.native.kernels.vectors import columns_at, coordinates, covering, lanes_of, prefetch, shuffled
from ndscript.runtime.native.machine import processors
from ndscript.runtime.native.machine.assembly import (
    BYTE,
    I16,
    I32,
    INT,
    POINTER,
    Operand,
    Value,
    constant,
    emit,
    least,
    load,
    store,
)
from ndscript.runtime.native.machine.control import Cell, cell, loop, subroutine

_BLOCK_ROWS, _BLOCK_COLUMNS = 384, 64
_SUMS_STRIDE = 4 * _BLOCK_COLUMNS
_SUMS_BYTES = _BLOCK_ROWS * _SUMS_STRIDE
_LEAST_WORK = 1 << 18  # Multiplications that are worth another thread.


def _vectors() -> int:
    return processors.target().registers // 8


def panel_columns() -> int:
    return _vectors() * lanes_of(I32)


def most_depth() -> int:
    """A panel of words fits the scratch memory, and no sum overflows."""
    return min((SCRATCH_BYTES - _SUMS_BYTES) // (2 * panel_columns()), 1 << 15)


def padded_channels(channels: int, taps: int) -> int:
    """Weights are packed in fours, and four of those at a time."""
    return 4 * max(int(parts(channels, 4)), int(parts(4, taps)))


def _unsigned(byte: Value) -> Value:
    return byte & 255


def _signed(byte: Value) -> Value:
    return byte ^ 128


def framed(launches: Launches, dot: Dot, source: Strided, margins: Any, channels: int, zero_point: int) -> Strided:
    """As the instruction takes it. Added channels meet weights of zero, so they may hold anything."""
    is_whole = channels == source.shape[-1] and source.is_dense_along(-1)
    if dot.dtype == source.dtype and is_whole and all(pair == (0, 0) for pair in margins):
        return source
    sizes = (size + before + after for size, (before, after) in zip(source.shape[1:], margins))
    inside = result = dense(dot.dtype, (source.shape[0], *sizes, channels))
    for axis, (before, after) in enumerate(margins, 1):
        for start, length in ((0, before), (before + source.shape[axis], after)):
            if length != 0:
                maps.fill(launches, zero_point - dot.shift, inside.sliced(axis, start, length))
        inside = inside.sliced(axis, before, source.shape[axis])
    step = Step(_signed if dot.shift else _unsigned, (0,), (result.element,))
    maps.evaluate(launches, Formula((step,)), [source], inside.sliced(len(margins) + 1, 0, source.shape[-1]))
    return result


def convolution(
    launches: Launches,
    dot: Dot,
    source: Strided,
    zero_point: int,
    weight: Strided,
    geometry: Geometry,
    sums: Strided,
    order: Order,
    epilogue: Epilogue,
) -> None:
    """Both operands have their channels as their last axis, and `sums` has in `order`. A matrix has no other axes.

    `dot.shift` is taken from each element of `source`, whose padding is `zero_point`.
    """
    outputs, *window, given = map(int, weight.shape)
    channels = padded_channels(given, taps := int(count_of(window)))
    source = framed(launches, dot, source, [(margin, margin) for margin in geometry.padding], channels, zero_point)
    if channels != given:
        whole = maps.fill(launches, 0, dense(weight.dtype, (outputs, *window, channels)))
        maps.copy(launches, weight, whole.sliced(len(window) + 1, 0, given))
        weight = whole
    weight = maps.with_dense_rows(launches, maps.as_shape(launches, weight, (outputs, taps * channels)))
    steps = [step * spread for step, spread in zip(source.strides[1:], geometry.dilation)]
    joins = bool(window) and steps[-1] == channels * source.width
    places = product(*map(range, window[:-1] if joins else window))
    runs = [sum((index * step for index, step in zip(place, steps)), 0) for place in places]
    moves = (source.strides[0], *(step * stride for step, stride in zip(source.strides[1:], geometry.stride)))
    pixels = sums.permuted(order).shape[:-1] if window else source.shape[:1]
    heights, (strides,) = merged(pixels, [moves])
    left = Rows(
        source.address,
        (*[1] * (4 - len(heights)), *heights),
        (*[0] * (4 - len(heights)), *strides),
        Table(runs),
        len(runs),
    )
    rows, depth, panel = count_of(pixels), taps * channels, panel_columns()
    least_width = larger(_LEAST_WORK // (smaller(rows, _BLOCK_ROWS) * depth), panel)
    width: Size = launches.share(outputs, least_width, _BLOCK_COLUMNS, panel, parts(rows, _BLOCK_ROWS))
    height = launches.share(rows, larger(_LEAST_WORK // (depth * width), 96), _BLOCK_ROWS, 6, parts(outputs, width))
    shapes = (rows, outputs, depth), (height, width)
    tasks, finish = parts(rows, height) * parts(outputs, width), finishing(epilogue, sums, order, _SUMS_STRIDE)
    launches.add(_product, tasks, multiplier(dot), finish, left, weight.address, weight.strides[0], *shapes)


def multiplier(dot: Dot) -> Call:
    """For a kernel's arguments. It is compiled once, for all layers."""
    return Call(_multiply, (*[POINTER] * 3, INT, POINTER, *[INT] * 4, POINTER), (dot,))


def finishing(epilogue: Epilogue, sums: Strided, order: Order, stride: int) -> Call:
    """Only an epilogue that cannot go by blocks needs the sums to be stored."""
    call = epilogue.call(order)
    if not epilogue.is_fused:
        call = (epilogue := Epilogue(Formula((Step(maps.same, (0,), (I32,)),)), [sums], sums)).call(order)
    formula, target, walks = call.arguments
    own = [walk._replace(start=None) if given is sums else walk for walk, given in zip(walks, epilogue.operands)]
    return replace(
        call,
        kernel=_from_scratch,
        takes=(POINTER, *call.takes),
        arguments=(call.kernel, stride, formula, target, tuple(own)),
    )


def _from_scratch(sums: Value, top: Value, rows: Value, left: Value, columns: Value, block: Any, *given: Any) -> None:
    stride, formula, target, walks = given
    place = {"start": sums.at(-top * stride).at(-left, 4), "strides": (stride, constant(4))}
    block(
        top,
        rows,
        left,
        columns,
        formula,
        target,
        [walk._replace(**place) if walk.start is None else walk for walk in walks],
    )


def _product(task: Value, memory: Value, record: Value, epilogue: Value, left: Rows, *given: Any) -> None:
    weight, onward, (rows, columns, depth), (height, width) = given
    row, column = coordinates(task, [task, covering(columns, width)])
    top, first = row * height, column * width
    block = least(height, rows - top), least(width, columns - first)
    offsets, right = row_offsets(left, top, block[0]), weight.at(first * onward)
    invoke(record, left.start, offsets, left.runs, left.run_count, right, onward, depth, *block, memory)
    invoke(epilogue, memory, top, block[0], first, block[1])


def _multiply(*given: Any) -> None:
    start, offsets, runs, run_count, weight, onward, depth, rows, columns, sums, dot = given
    panel = sums.at(_SUMS_BYTES)
    length = depth / run_count * (2 if dot.dtype == "int16" else 1)
    with loop(columns, 0, panel_columns()) as column:
        pack(dot.dtype == "int16", panel, weight.at(column * onward), onward, depth / 4, columns - column)
        tiles(dot, rows, start, offsets, runs, run_count, length, panel, sums.at(column, 4), constant(_SUMS_STRIDE))


def tiles(dot: Dot, rows: Value, *given: Value) -> None:
    """Multiplies all rows by one panel."""
    whole = rows - rows % dot.rows
    _tiles(dot, dot.rows, constant(0), whole, *given)
    _tiles(dot, 1, whole, rows, *given)


@subroutine
def pack(widens: bool, panel: Value, source: Value, onward: Value, fours: Value, columns: Value) -> None:
    """A row of the panel has four bytes of each column. Lanes beyond the last column repeat it."""
    lanes, vectors = lanes_of(I32), _vectors()
    row_bytes = 4 * lanes * vectors
    with loop(vectors * lanes, 0, lanes) as column:
        rows = [source.at(least(column + lane, columns - 1) * onward) for lane in range(lanes)]
        ahead = source.at((column + vectors * lanes) * onward)
        with loop(fours, 0, 4) as start:
            for line in range(0, 16 * lanes, 64):
                prefetch(ahead.at(start, 4 * lanes).at(line))
            start = least(start, fours - 4)
            for offset, vector in enumerate(columns_at(I32, rows, start)):
                place = panel.at(start + offset, row_bytes << widens).at(column, 4)
                if not widens:
                    store(vector, place)
                for half in range(2 * widens):
                    octets = viewed(vector, BYTE)
                    high = (4 * lane + 2 * half + at // 2 for lane in range(lanes) for at in range(4))
                    store(viewed(shuffled(octets, octets, high), I16) >> 8, place, half * row_bytes)


@subroutine
def _tiles(dot: Dot, height: int, first: Value, last: Value, *given: Value) -> None:
    """Each run has `length` bytes."""
    start, offsets, runs, run_count, length, panel, result, stride = given
    lanes, vectors = lanes_of(I32), _vectors()
    with loop(last, first, height) as top:
        rows = [start.at(load(INT, offsets.at(top + row, 8))) for row in range(height)]
        sums = [[cell(constant(0, I32, lanes)) for _ in range(vectors)] for _ in rows]
        with loop(run_count) as run:
            starts = [row.at(load(INT, runs.at(run, 8))) for row in rows]
            below = panel.at(run * length, vectors * lanes)

            def add_products(begin: Operand, end: Value, cells: list[list[Cell]]) -> None:
                with loop(end, begin, 4) as index:
                    others = [
                        load(I32, below.at(index, vectors * lanes), 4 * lanes * at, lanes) for at in range(vectors)
                    ]
                    for row, totals in zip(starts, cells):
                        factor = emit(I32, f"load i32, {row.at(index)}, align 1").spread(lanes)
                        for other, total in zip(others, totals):
                            total.set(dot.added(total.get(), factor, other))

            if dot.widened is None:
                add_products(0, length, sums)
            else:
                with loop(length, 0, MOST_NARROW_BYTES) as begin:
                    narrow = [[cell(constant(0, I32, 2 * lanes)) for _ in totals] for totals in sums]
                    add_products(begin, least(length, begin + MOST_NARROW_BYTES), narrow)
                    for total, part in zip(chain(*sums), chain(*narrow)):
                        total.set(total.get() + dot.widened(part.get()))
        for number, totals in enumerate(sums):
            for at, total in enumerate(totals):
                store(total.get(), result.at((top + number) * stride), 4 * lanes * at)
