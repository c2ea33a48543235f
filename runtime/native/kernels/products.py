"""Products of matrices, and convolutions as such products, whose rows are found through a table of offsets."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

from ndscript.runtime.native.kernels import maps
from ndscript.runtime.native.kernels.launching import Call, Launches, Table
from ndscript.runtime.native.kernels.maps import Epilogue, finish
from ndscript.runtime.native.kernels.multiplying import (
    MOST_DEPTH,
    MOST_ROWS,
    TILE_ROWS,
    Left,
    Result,
    Right,
    multiplier,
    multiply,
    panel_columns,
)
from ndscript.runtime.native.kernels.sizes import Shape, Size, count_of, example_of, larger, parts
from ndscript.runtime.native.kernels.strided import Strided, channels_last, dense, merged, padded
from ndscript.runtime.native.kernels.vectors import coordinates, covering, moved
from ndscript.runtime.native.machine.assembly import WIDTHS, Value, least, store, total
from ndscript.runtime.native.machine.control import cell, loop, scratch, when

MOST_BATCH_AXES = 4
_ROW_AXES = 4  # A batch of volumes.
_LEAST_ROWS, _BLOCK_ROWS, _WIDEST = 90, 384, 1 << 14
_BLOCK_BYTES = 96 << 10  # Of the result, which the epilogue should find in the cache.
_LEAST_WORK = 1 << 18  # Multiplications that are worth another thread.


class Geometry(NamedTuple):
    """Of a sliding window, for each spatial axis."""

    stride: Sequence[int]
    padding: Sequence[int]
    dilation: Sequence[int]


class _Batch(NamedTuple):
    sizes: tuple[Any, ...]
    left: tuple[Any, ...]  # The strides.
    right: tuple[Any, ...]
    result: tuple[Any, ...]
    rows: Any  # How far the epilogue's rows and columns are from one product to the next.
    columns: Any


class Rows(NamedTuple):
    start: Any
    sizes: tuple[Any, ...]
    strides: tuple[Any, ...]
    runs: Any
    run_count: Any


def matrices(launches: Launches, left: Strided, right: Strided, target: Strided, epilogue: Epilogue | None) -> None:
    """`target` is in rows. Where `right` has a batch, all three have the same."""
    left = maps.with_dense_rows(launches, left)
    cut = len(right.shape) - 2
    sizes, strides = merged(target.shape[:cut], [tensor.strides[:cut] for tensor in (left, right, target)])
    heights, (steps,) = merged(left.shape[cut:-1], [left.strides[cut:-1]])
    if len(heights) > _ROW_AXES:
        return matrices(launches, maps.rearranged(launches, left), right, target, epilogue)
    strides_of = (padded(steps, MOST_BATCH_AXES, 0) for steps in strides)
    batch = _Batch(padded(sizes, MOST_BATCH_AXES, 1), *strides_of, count_of(heights), 0)  # type: ignore[call-arg]
    rows = Rows(left.address, padded(heights, _ROW_AXES, 1), padded(steps, _ROW_AXES, 0), Table([0]), 1)
    columns = right.address, *right.strides[-2:], right.shape[-2], 1
    finishing = epilogue.call() if epilogue else maps.NO_EPILOGUE
    return _launch(launches, batch, rows, columns, target, target.shape[-1], target.shape[-1], finishing)


def convolution(
    launches: Launches, source: Strided, weight: Strided, geometry: Geometry, target: Strided, epilogue: Epilogue
) -> None:
    """`target` has its channels last."""
    (outputs, channels, *window), width = weight.shape, target.width
    groups, taps = source.shape[1] // channels, count_of(window)
    source = _padded(launches, source, geometry.padding)
    weight = maps.as_shape(launches, weight, (outputs, channels * taps))
    steps = [step * spread for step, spread in zip(source.strides[2:], geometry.dilation)]
    # Where the taps of a row lie side by side, few channels still make a long run.
    joins = channels < 32 and channels * taps <= MOST_DEPTH and steps[-1] == channels * width
    places = product(*map(range, window[:-1] if joins else window))
    runs = [sum((index * step for index, step in zip(place, steps)), 0) for place in places]
    moves = (source.strides[0], *(step * stride for step, stride in zip(source.strides[2:], geometry.stride)))
    heights, (strides,) = merged((target.shape[0], *target.shape[2:]), [moves])
    rows = Rows(source.address, padded(heights, _ROW_AXES, 1), padded(strides, _ROW_AXES, 0), Table(runs), len(runs))
    each = outputs // groups
    apart = (padded([step], MOST_BATCH_AXES, 0) for step in (channels * width, each * weight.strides[0], each * width))
    batch = _Batch(padded([groups], MOST_BATCH_AXES, 1), *apart, 0, each)  # type: ignore[call-arg]
    columns = weight.address, weight.strides[1], weight.strides[0], channels, taps
    _launch(launches, batch, rows, columns, target, each, outputs, epilogue.call(channels_last(len(target.shape))))


def _padded(launches: Launches, source: Strided, padding: Sequence[int]) -> Strided:
    """With its channels last."""
    if not any(padding) and source.is_dense_along(1):
        return source
    shape: Shape = (*source.shape[:2], *(size + 2 * margin for size, margin in zip(source.shape[2:], padding)))
    inside = result = dense(source.dtype, shape, channels_last(len(shape)))
    for axis, margin in enumerate(padding, 2):
        for start in (0, margin + source.shape[axis]) if margin else ():
            maps.fill(launches, 0, inside.sliced(axis, start, margin))
        inside = inside.sliced(axis, margin, source.shape[axis])
    maps.copy(launches, source, inside)
    return result


def _launch(
    launches: Launches,
    batch: _Batch,
    left: Rows,
    right: tuple[Any, ...],
    target: Strided,
    columns: Size,
    all_columns: Size,
    epilogue: Call,
) -> None:
    rows, depth, count = count_of(left.sizes), right[3] * right[4], count_of(batch.sizes)
    panel = panel_columns(target.element)
    # Each block of rows packs the right operand again. But a thread that keeps its rows finds them in its cache.
    least_height = larger(larger(_LEAST_WORK // (depth * columns), _LEAST_ROWS), rows // launches.threads)
    height = launches.share(rows, least_height, _BLOCK_ROWS, TILE_ROWS, count)
    blocks = count * parts(rows, height)
    widest = larger(_BLOCK_BYTES // (height * target.width), 4 * panel)
    least_width = larger(_LEAST_WORK // (height * depth), 2 * panel)
    if example_of(rows) <= 4:  # Memory sets the pace, and is read quickest in long runs.
        least_width, widest = larger(least_width, columns // launches.threads), _WIDEST
    width = launches.share(columns, least_width, widest, panel, blocks)
    result: Any = target.address, all_columns * target.width, rows, columns
    blocked = batch, left, Right(*right), Result(*result), height, width
    launches.add(
        _product, blocks * parts(columns, width), target.element, multiplier(target.element), epilogue, *blocked
    )


def _product(task: Value, memory: Value, element: str, record: Value, epilogue: Value, *given: Any) -> None:
    batch, left, right, whole, height, width = given
    blocks = covering(whole.rows, height), covering(whole.columns, width)
    index, row, column = coordinates(task, [task, *blocks])
    place, top, first = coordinates(index, batch.sizes), row * height, column * width
    start = moved(whole.start, [*place, top], [*batch.result, whole.stride]).at(first, WIDTHS[element])
    result = Result(start, whole.stride, least(height, whole.rows - top), least(width, whole.columns - first))
    rows = Left(moved(left.start, place, batch.left), row_offsets(left, top, result.rows), left.runs, left.run_count)
    right = right._replace(start=moved(right.start, [*place, first], [*batch.right, right.onward]))
    multiply(record, rows, right, result, memory)
    finish(epilogue, index * batch.rows + top, result.rows, index * batch.columns + first, result.columns)


def row_offsets(rows: Rows, top: Value, count: Value) -> Value:
    """It divides only at the start of each run of the last axis."""
    table, offset, left_in_run = scratch(8 * MOST_ROWS), cell(0), cell(0)
    with loop(count) as row:
        with when(left_in_run.get().equals(0), rarely=True):
            place = coordinates(top + row, rows.sizes)
            offset.set(total(index * stride for index, stride in zip(place, rows.strides)))
            left_in_run.set(rows.sizes[-1] - place[-1])
        store(offset.get(), table.at(row, 8))
        offset.set(offset.get() + rows.strides[-1])
        left_in_run.set(left_in_run.get() - 1)
    return table
