"""Convolutions of 3 by 3, by Winograd's F(4, 3) along both axes, which needs a quarter of the multiplications.

Tiles of 6 by 6 inputs and the weights are each transformed, multiplied place by place as 36 matrices, and transformed
back to 4 by 4 outputs. Whichever operand is the smaller is transformed first, whole, and the other a block at a time in
the cache. The transforms would spread an infinity as nans, so the kernel fails where it meets one, and the plain
operators run.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ndscript.runtime.native.kernels import maps
from ndscript.runtime.native.kernels.launching import Launches
from ndscript.runtime.native.kernels.maps import Epilogue, finish
from ndscript.runtime.native.kernels.multiplying import (
    TILE_ROWS,
    Ahead,
    Result,
    pack,
    panel_bytes,
    panel_columns,
    plain_rows,
    tiles,
)
from ndscript.runtime.native.kernels.products import Geometry
from ndscript.runtime.native.kernels.sizes import Shape, Size, Symbol, count_of, larger, parts, smaller
from ndscript.runtime.native.kernels.strided import Address, Buffer, Strided, channels_last
from ndscript.runtime.native.kernels.vectors import (
    LINE,
    across,
    coordinates,
    copy_row,
    covering,
    folded,
    lanes_of,
    moved,
)
from ndscript.runtime.native.machine.assembly import SINGLE, Operand, Value, constant, least, load, select, store
from ndscript.runtime.native.machine.control import cell, loop, require, scratch, subroutine, when
from ndscript.runtime.native.tensors.functions import multiply_add

# These points of interpolation, with 0 and infinity, round several times less than the usual 1 and 2.
_NEAR, _FAR = math.sqrt(0.5), math.sqrt(2)
_PLACES, _WIDTH = 36, 4
_DEPTH = 64  # Channels of the weights that are transformed at a time.
_MOST_TILES, _MOST_CHANNELS = 96, 2048
_USUAL_TILES = 129  # Where their number varies.
_TILES_BYTES = 192 << 10  # Of a block of transformed tiles.


class _Image(NamedTuple):
    start: Any
    strides: tuple[Any, ...]  # From image to image, row to row, and pixel to pixel.
    height: Any
    width: Any
    channels: Any


class _Layer(NamedTuple):
    source: _Image
    target: _Image
    padding: tuple[Any, ...]
    grid: tuple[Any, ...]  # Of tiles.
    weight: Any


def suits(dtype: str, weight: Shape, geometry: Geometry, groups: int, result: Shape) -> bool:
    is_usual = dtype == "float32" and weight[2:] == (3, 3) and {groups, *geometry.stride, *geometry.dilation} == {1}
    if not (is_usual and 16 <= weight[1] <= _MOST_CHANNELS and weight[0] >= 16):
        return False
    count = count_of(_grid(result))
    # Sizes that vary get one choice for all, and so no other kernels later.
    return all(isinstance(size, Symbol) or size > 4 for size in result[2:]) and (
        isinstance(count, Symbol) or count >= 9
    )


def _grid(result: Shape) -> Shape:
    return result[0], parts(result[2], 4), parts(result[3], 4)


def _image(tensor: Strided) -> _Image:
    return _Image(tensor.address, (tensor.strides[0], *tensor.strides[2:]), *tensor.shape[2:], tensor.shape[1])  # type: ignore[call-arg]


def convolution(
    launches: Launches, source: Strided, weight: Strided, geometry: Geometry, target: Strided, epilogue: Epilogue
) -> None:
    """`target` has its channels last."""
    (outputs, channels), order = weight.shape[:2], channels_last(4)
    source = source if source.is_dense_along(1) else maps.rearranged(launches, source, order)
    weight = maps.as_matrix(launches, maps.as_shape(launches, weight, (outputs, channels * 9)))
    layer = _Layer(
        _image(source),
        _image(target),
        tuple(geometry.padding),
        _grid(target.shape),
        (weight.address, weight.strides[0]),
    )
    count, columns = count_of(layer.grid), panel_columns(SINGLE)
    panels = parts(outputs, columns)
    height: Size
    if has_weights := (_USUAL_TILES if isinstance(count, Symbol) else count) > outputs and channels <= 256:
        plane = channels * panel_bytes() + LINE
        ready = Address(Buffer(panels * _PLACES * plane), 0)
        launches.add(_all_weights, panels, layer, ready, plane)
        most = smaller(larger(_TILES_BYTES // (_PLACES * _WIDTH * channels), 4 * TILE_ROWS), _MOST_TILES)
        height, width = launches.share(count, 2 * TILE_ROWS, most, TILE_ROWS), panels * columns
    else:
        plane = count * channels * _WIDTH + LINE
        ready = Address(Buffer(_PLACES * plane), 0)
        height = launches.share(count, 4, 32)
        launches.add(_all_tiles, parts(count, height), layer, ready, plane, count, height)
        height = parts(count, parts(count, _MOST_TILES))
        width = launches.share(outputs, columns, max(columns, 64), columns, parts(count, height))
    blocks = count, height, width
    tasks = parts(count, height) * parts(outputs, width)
    launches.add(_convolve, tasks, has_weights, layer, ready, plane, *blocks, epilogue.call(order))


def _inputs(d: Sequence[Value]) -> list[Value]:
    near, far = _NEAR**2, _FAR**2
    found = [multiply_add(d[2], -near - far, d[0] + d[4])]
    for point, other in ((_NEAR, far), (_FAR, near)):
        even, odd = multiply_add(d[2], -other, d[4]), multiply_add(d[1], -other, d[3])
        found += [multiply_add(odd, point, even), multiply_add(odd, -point, even)]
    return [*found, multiply_add(d[3], -near - far, d[1] + d[5])]


def _weights(g: Sequence[Value]) -> list[Value]:
    found = [g[0]]
    for point in (_NEAR, _FAR):
        even = multiply_add(g[2], point**2, g[0])
        found += [multiply_add(g[1], point, even), multiply_add(g[1], -point, even)]
    return [*found, g[2]]


def _outputs(m: Sequence[Value]) -> list[Value]:
    """It has the divisors of the weights' transform, which is the one that is repeated."""
    near, far = (1 / (2 * one**2 * (one**2 - other**2)) for one, other in ((_NEAR, _FAR), (_FAR, _NEAR)))
    pairs = [(m[1] + m[2], m[3] + m[4]), (m[1] - m[2], m[3] - m[4])]
    found = []
    for power, edge in enumerate((m[0], None, None, m[5])):
        one, other = pairs[power % 2]
        first = one * (near * _NEAR**power) if edge is None else multiply_add(one, near * _NEAR**power, edge)
        found.append(multiply_add(other, far * _FAR**power, first))
    return found


def _both_ways(
    transform: Callable[[Sequence[Value]], list[Value]],
    size: int,
    read: Callable[[int, int], Value],
    write: Callable[[int, int, Value], None],
) -> None:
    rows = [transform([read(row, column) for column in range(size)]) for row in range(size)]
    for column, values in enumerate(zip(*rows)):
        for row, value in enumerate(transform(values)):
            write(row, column, value)


class _Cursor:
    """Goes through the 36 planes in order. One moving address spares the registers that 36 offsets would take."""

    def __init__(self, start: Value, plane: Value) -> None:
        self._place, self._plane = start, plane

    def next(self) -> Value:
        place, self._place = self._place, self._place.at(self._plane)
        return place


@subroutine
def _transform_tile(source: Value, down: Value, onward: Value, target: Value, plane: Value, channels: Value) -> None:
    lanes = lanes_of(SINGLE)
    with loop(channels, 0, lanes) as channel:
        channel = least(channel, channels - lanes)
        start, planes = source.at(channel, _WIDTH), _Cursor(target.at(channel, _WIDTH), plane)

        def read(row: int, column: int) -> Value:
            return load(SINGLE, start.at(down * row).at(onward * column), 0, lanes)

        _both_ways(_inputs, 6, read, lambda row, column, value: store(value, planes.next()))


def _transform_tiles(layer: _Layer, first: Value, count: Value, target: Value, plane: Value, patch: Value) -> None:
    source, lanes = layer.source, lanes_of(SINGLE)
    pixel = source.channels * _WIDTH
    with loop(count) as index:
        image, y, x = coordinates(first + index, layer.grid)
        y, x = y * 4 - layer.padding[0], x * 4 - layer.padding[1]
        start = moved(source.start, [image, y, x], source.strides)
        is_inside = (y >= 0) & (x >= 0) & (y + 6 <= source.height) & (x + 6 <= source.width)
        with when(~is_inside), loop(6) as row, loop(6) as column:
            place = patch.at((row * 6 + column) * pixel)
            with when(exists := (y + row).below(source.height) & (x + column).below(source.width)):
                copy_row(SINGLE, place, moved(start, [row, column], source.strides[1:]), source.channels)
            with when(~exists):
                across(source.channels, [lanes], lambda some: some.store(constant(0, SINGLE), place))
        given = (select(is_inside, *pair) for pair in zip((start, *source.strides[1:]), (patch, pixel * 6, pixel)))
        _transform_tile(*given, target.at(index * pixel), plane, source.channels)  # type: ignore[call-arg]


def _all_tiles(
    task: Value, memory: Value, layer: _Layer, ready: Value, plane: Value, count: Value, height: Value
) -> None:
    first = task * height
    target = ready.at(first * layer.source.channels, _WIDTH)
    _transform_tiles(layer, first, least(height, count - first), target, plane, memory)


@subroutine
def _transform_weights(
    source: Value, stride: Value, columns: Value, channels: Value, target: Value, plane: Value
) -> None:
    """Of one panel. A few channels at a time are packed, so that they stay in the first cache."""
    lanes, row_bytes, some = lanes_of(SINGLE), panel_bytes(), 16
    packed, places = scratch(9 * some * row_bytes), plain_rows(source, row_bytes, constant(9 * some)).rows
    with loop(channels, 0, some) as first:
        count = least(some, channels - first)
        pack(SINGLE, packed, places, source.at(first, 9 * _WIDTH), constant(_WIDTH), stride, count * 9, columns)
        with loop(count) as channel, loop(columns, 0, lanes) as column:
            start = packed.at(channel, 9 * row_bytes).at(column, _WIDTH)
            planes = _Cursor(target.at(first + channel, row_bytes).at(column, _WIDTH), plane)

            def read(row: int, column: int) -> Value:
                return load(SINGLE, start, (3 * row + column) * row_bytes, lanes)

            _both_ways(_weights, 3, read, lambda row, column, value: store(value, planes.next()))


def _all_weights(task: Value, _: Value, layer: _Layer, ready: Value, plane: Value) -> None:
    (weight, stride), columns = layer.weight, panel_columns(SINGLE)
    count = least(columns, layer.target.channels - task * columns)
    source, target = weight.at(task * columns * stride), ready.at(task * _PLACES * plane)
    _transform_weights(source, stride, count, layer.source.channels, target, plane)


@subroutine
def _transform_back(sums: Value, plane: Value, target: Value, down: Value, onward: Value, columns: Value) -> Value:
    """Gives zeros if all is finite. Each of the 36 sums is part of some corner."""
    lanes = lanes_of(SINGLE)
    check = cell(constant(0, SINGLE, lanes))
    with loop(columns, 0, lanes) as column:
        planes, start = _Cursor(sums.at(column, _WIDTH), plane), target.at(column, _WIDTH)

        def write(x: int, y: int, value: Value) -> None:  # The planes are in the order of columns.
            store(value, start.at(down * y).at(onward * x))
            if x in (0, 3) and y in (0, 3):
                check.set(multiply_add(value, 0, check.get()))

        _both_ways(_outputs, 6, lambda row, column: load(SINGLE, planes.next(), 0, lanes), write)
    return check.get()


def _write_tiles(
    layer: _Layer, first: Value, count: Value, sums: Value, plane: Value, column: Value, columns: Value
) -> None:
    target, lanes, row_bytes = layer.target, lanes_of(SINGLE), panel_bytes()
    patch, check = scratch(16 * row_bytes), cell(constant(0, SINGLE, lanes))
    with loop(count) as index:
        image, y, x = coordinates(first + index, layer.grid)
        start = moved(target.start, [image, y * 4, x * 4], target.strides).at(column, _WIDTH)
        height, width = least(4, target.height - y * 4), least(4, target.width - x * 4)
        is_whole = (height + width).equals(8) & (columns & (lanes - 1)).equals(0)
        spare: tuple[Operand, ...] = patch, 4 * row_bytes, row_bytes
        place, down, onward = (select(is_whole, *pair) for pair in zip((start, *target.strides[1:]), spare))
        check.set(check.get() + _transform_back(sums.at(index, row_bytes), plane, place, down, onward, columns))
        with when(~is_whole), loop(height) as row, loop(width) as pixel:
            source = patch.at(row * 4 + pixel, row_bytes)
            copy_row(SINGLE, moved(start, [row, pixel], target.strides[1:]), source, columns)
    require(folded(check.get(), Value.__add__).equals(0))


def _finish_tiles(layer: _Layer, epilogue: Value, first: Value, count: Value, column: Value, columns: Value) -> None:
    target, across_ = layer.target, layer.grid[2]
    with loop(covering(first + count, across_), first / across_) as line:
        image, y = coordinates(line, layer.grid[:2])
        left = select(first > line * across_, first - line * across_, 0) * 4
        right = least((first + count - line * across_) * 4, target.width)
        with loop(least(y * 4 + 4, target.height), y * 4) as row:
            finish(epilogue, (image * target.height + row) * target.width + left, right - left, column, columns)


def _convolve(
    task: Value, memory: Value, has_weights: bool, layer: _Layer, ready: Value, plane: Value, *given: Value
) -> None:
    all_tiles, height, width, epilogue = given
    channels, outputs, (weight, stride) = layer.source.channels, layer.target.channels, layer.weight
    row_bytes, panel = panel_bytes(), panel_columns(SINGLE)
    row, block = coordinates(task, [task, covering(outputs, width)])
    first, start = row * height, block * width
    count, stop = least(height, all_tiles - first), least(start + width, outputs)
    sums, sums_plane = memory, count * row_bytes + LINE
    own = sums.at(sums_plane * _PLACES)
    if has_weights:
        inputs, inputs_plane, depth = own, count * channels * _WIDTH + LINE, channels
        _transform_tiles(layer, first, count, inputs, inputs_plane, own.at(inputs_plane * _PLACES))
    else:
        inputs, inputs_plane, depth = ready.at(first * channels, _WIDTH), plane, constant(_DEPTH)
    rows = plain_rows(inputs, channels * _WIDTH, count)
    with loop(stop, start, panel) as column:
        columns, following = least(panel, stop - column), weight.at((column + panel) * stride)
        ahead = cell(following)
        with loop(channels, 0, depth) as channel:
            length = least(depth, channels - channel)
            if has_weights:
                weights, weights_plane = ready.at(column / panel * _PLACES * plane), plane
            else:
                weights, weights_plane = own, constant(_DEPTH * row_bytes + LINE)
                source = weight.at(column * stride).at(channel, 9 * _WIDTH)
                _transform_weights(source, stride, columns, length, weights, weights_plane)
            with loop(_PLACES) as place:
                left = rows._replace(start=inputs.at(place * inputs_plane).at(channel, _WIDTH))
                result = Result(sums.at(place * sums_plane), constant(row_bytes), count, columns)
                right = weights.at(place * weights_plane)
                wanted = (
                    (right.at(plane), right.at(plane * 2))
                    if has_weights
                    else (ahead.get(), following.at(stride * panel))
                )
                prefetched = Ahead(wanted[0], constant(row_bytes), wanted[1])
                ahead.set(tiles(SINGLE, left, right, length, length, result, channel > 0, prefetched))
        _write_tiles(layer, first, count, sums, sums_plane, column, columns)
    _finish_tiles(layer, epilogue, first, count, start, stop - start)
