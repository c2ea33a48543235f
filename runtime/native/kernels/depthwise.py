"""Depthwise convolution, with the channels last.

A task copies a cache line of channels for each pixel of its patch, with the padding, into a tile in the first cache.
There the neighbours of a pixel are a fixed distance on, so a run of outputs stays in registers while all taps go by.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from ndscript.runtime.native.kernels import maps
from ndscript.runtime.native.kernels.launching import Fixed, Launches
from ndscript.runtime.native.kernels.maps import Epilogue, finish
from ndscript.runtime.native.kernels.products import Geometry
from ndscript.runtime.native.kernels.sizes import count_of, larger, parts, smaller
from ndscript.runtime.native.kernels.strided import Strided, channels_last, padded
from ndscript.runtime.native.kernels.vectors import LINE, Lanes, coordinates, covering, first_lanes, moved
from ndscript.runtime.native.machine.assembly import INT, WIDTHS, Value, constant, least, load, most, select, store
from ndscript.runtime.native.machine.control import cell, loop, when
from ndscript.runtime.native.tensors.functions import multiply_add

_RUN = 7  # Outputs at a time. With AVX2 they take fourteen registers, and most pictures have a multiple of seven.
_TILE = 448  # Pixels.
_MOST_REACH, _MOST_STEP = (8192, 72), 4  # Of a window, in one dimension and in two.
_LEAST_WORK = 1 << 16


class _Axis(NamedTuple):
    inputs: Any
    stride: Any  # Of the source.
    outputs: Any
    taken: Any  # By one task.
    taps: Any
    step: Any
    padding: Any
    dilation: Any


def suits(window: Sequence[int], geometry: Geometry) -> bool:
    """Whether a tile fits the scratch memory."""
    reach = [(taps - 1) * spread for taps, spread in zip(window, geometry.dilation)]
    fits = len(window) <= 2 and max(reach) <= _MOST_REACH[len(window) - 1]
    return fits and max(geometry.stride) <= _MOST_STEP


def convolution(
    launches: Launches, source: Strided, weight: Strided, geometry: Geometry, target: Strided, epilogue: Epilogue
) -> None:
    order, lanes = channels_last(len(target.shape)), LINE // target.width
    source = source if source.is_dense_along(1) else maps.rearranged(launches, source, order)
    images, channels = target.shape[0], weight.shape[0]
    (rows, columns), window = padded(target.shape[2:], 2, 1), padded(weight.shape[2:], 2, 1)
    steps, padding, dilation = (padded(given, 2, plain) for given, plain in zip(geometry, (1, 0, 1)))
    weight = maps.rearranged(launches, weight, (1, *range(2, len(order)), 0))
    widest = 4 * _RUN if len(order) == 4 else _TILE // steps[1]
    width = parts(parts(columns, parts(columns, widest)), _RUN) * _RUN
    reach = [(taps - 1) * spread for taps, spread in zip(window, dilation)]
    highest = larger((_TILE // (width * steps[1] + reach[1]) - reach[0]) // steps[0], smaller(2 * reach[0] + 1, 16))
    height = parts(rows, parts(rows, highest))
    patches, lines = images * parts(rows, height) * parts(columns, width), larger(channels // lanes, 1)
    work = height * width * lanes * count_of(window)
    each = launches.share(lines, _LEAST_WORK // work, 16, 1, patches)
    given = padded(source.shape[2:], 2, 1), padded(source.strides[2:], 2, 0), (rows, columns), (height, width)
    axes = tuple(map(_Axis._make, zip(*given, window, steps, padding, dilation)))
    kind = target.element, Fixed.of(steps[1]), channels < lanes
    places = source.address, source.strides[0], weight.address, target.address
    sizes = channels, each * lanes, parts(lines, each)
    launches.add(_convolve, patches * parts(lines, each), *kind, axes, sizes, epilogue.call(order), *places)


def _convolve(task: Value, memory: Value, element: str, step: Fixed, is_narrow: bool, *given: Any) -> None:
    """The last line of channels overlaps the one before."""
    (down, onward), (channels, each, blocks), epilogue, source, image_stride, weight, target = given
    counts = [covering(axis.outputs, axis.taken) for axis in (down, onward)]
    image, row, column, block = coordinates(task, [task, *counts, blocks])
    top, left, first = row * down.taken, column * onward.taken, block * each
    rows, columns = least(down.taken, down.outputs - top), least(onward.taken, onward.outputs - left)
    stop, lanes = select(block.equals(blocks - 1), channels, first + each), LINE // WIDTHS[element]
    extents = [
        (count - 1) * axis.step + (axis.taps - 1) * axis.dilation + 1
        for count, axis in ((rows, down), (onward.taken, onward))
    ]
    corner = top * down.step - down.padding, left * onward.step - onward.padding
    taps = down.taps * onward.taps
    weights, tile = memory, memory.at(taps * 2, LINE)  # After each tap's weights stands its offset in the tile.
    with loop(down.taps) as y, loop(onward.taps) as x:
        offset = (y * down.dilation * extents[1] + x * onward.dilation) * LINE
        store(offset, weights.at(y * onward.taps + x, 2 * LINE), LINE)
    with loop(extents[0] * extents[1]) as pixel:
        store(constant(0, element, lanes), tile.at(pixel, LINE))
    start = moved(source, [image, *corner], [image_stride, down.stride, onward.stride])
    origin, pixel_bytes = (image * down.outputs + top) * onward.outputs + left, channels * WIDTHS[element]
    with loop(stop, first, lanes) as channel:
        line = first_lanes(channels, lanes) if is_narrow else Lanes(least(channel, stop - lanes), lanes)
        with loop(taps) as tap:
            store(line.load(element, weight.at(tap * pixel_bytes)), weights.at(tap, 2 * LINE))
        with loop(least(extents[0], down.inputs - corner[0]), most(-corner[0], 0)) as y:
            inputs, copies = start.at(y * down.stride), tile.at(y * extents[1], LINE)
            with loop(least(extents[1], onward.inputs - corner[1]), most(-corner[1], 0)) as x:
                store(line.load(element, inputs.at(x * onward.stride)), copies.at(x, LINE))
        with loop(rows) as y, loop(columns, 0, _RUN) as x:
            sums = _run(element, tile.at(y * down.step * extents[1] + x * step.value, LINE), step.value, weights, taps)
            place = target.at((origin + y * onward.outputs + x) * pixel_bytes)
            for index, total in enumerate(sums):
                with when(x + index < columns):
                    line.store(total, place.at(pixel_bytes * index))
    with loop(rows) as y:
        finish(epilogue, origin + y * onward.outputs, columns, first, stop - first)


def _run(element: str, start: Value, step: int, weights: Value, taps: Value) -> list[Value]:
    lanes = LINE // WIDTHS[element]
    sums = [cell(constant(0, element, lanes)) for _ in range(_RUN)]
    with loop(taps) as tap:
        entry = weights.at(tap, 2 * LINE)
        factor, inputs = load(element, entry, 0, lanes), start.at(load(INT, entry, LINE))
        for index, total in enumerate(sums):
            total.set(multiply_add(load(element, inputs, index * step * LINE, lanes), factor, total.get()))
    return [total.get() for total in sums]
