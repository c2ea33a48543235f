"""Winograd's F(4x4, 3x3) in integers, for processors that multiply words no quicker than floats.

It is exact. The transformed operands fit in 16 bits. Their sums may wrap around in 32, and give 576 times the result
modulo 2**32. Nine has an inverse there, so only the six bits of 64 are lost, which `suits` proves spare.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ndscript.runtime.core.values import Array
from ndscript.runtime.native.kernels.dots import Dot
from ndscript.runtime.native.kernels.integer_products import finishing, framed, pack, panel_columns, tiles
from ndscript.runtime.native.kernels.launching import Launches, invoke
from ndscript.runtime.native.kernels.maps import Epilogue
from ndscript.runtime.native.kernels.products import Geometry
from ndscript.runtime.native.kernels.sizes import Shape, larger, parts
from ndscript.runtime.native.kernels.strided import Strided, channels_last, dense
from ndscript.runtime.native.kernels.vectors import coordinates, covering, lanes_of, moved
from ndscript.runtime.native.machine.assembly import I16, I32, Value, constant, least, load, store
from ndscript.runtime.native.machine.control import loop, scratch

_BAND_TILES, _MOST_TILES, _MOST_CHANNELS = 64, 128, 1024  # With these, all fits the scratch memory.
_INVERSE_OF_NINE = pow(9, -1, 2**32)


def suits(dot: Dot, weight: Array, geometry: Geometry, shape: Shape) -> bool:
    """`weight` has its channels last, and `shape` is the result's."""
    channels, is_plain = weight.shape[-1], {*geometry.stride, *geometry.dilation} == {1}
    if not (dot.dtype == "int16" and weight.shape[1:-1] == (3, 3) and is_plain and not channels % lanes_of(I16)):
        return False
    largest = max(abs(clip(weight, 0).sum((1, 2, 3), np.int64)).max() for clip in (np.maximum, np.minimum))
    is_fitting = 255 * largest < 2**25 and 32 <= channels <= _MOST_CHANNELS
    return bool(is_fitting and shape[2] > 5 and 5 < shape[3] <= 4 * _MOST_TILES)


def _of_inputs(d: Sequence[Value]) -> list[Value]:
    even, odd, near, far = d[4] - d[2] * 4, d[3] - d[1] * 4, d[4] - d[2], (d[3] - d[1]) * 2
    return [(d[0] - d[2]) * 4 + near, even + odd, even - odd, near + far, near - far, d[5] - d[3] - far * 2]


def _of_weights(g: Sequence[Value]) -> list[Value]:
    """24 times Winograd's, but for the last, which would overflow."""
    ends, rising = g[0] + g[2], g[0] + g[2] * 4
    return [g[0] * 6, (ends + g[1]) * -4, (g[1] - ends) * 4, rising + g[1] * 2, rising - g[1] * 2, g[2]]


def _of_products(m: Sequence[Value]) -> list[Value]:
    near, near_odd, far, far_odd = m[1] + m[2], m[1] - m[2], m[3] + m[4], m[3] - m[4]
    return [m[0] + near + far, near_odd + far_odd * 2, near + far * 4, near_odd + far_odd * 8 + m[5] * 24]


def convolution(
    launches: Launches,
    dot: Dot,
    source: Strided,
    zero_point: int,
    weight: Strided,
    geometry: Geometry,
    sums: Strided,
    epilogue: Epilogue,
) -> None:
    """As `integer_products.convolution`. `weight` is dense."""
    (images, outputs, height, width), channels = sums.shape, int(weight.shape[-1])
    margins = [(margin, margin + -size % 4) for margin, size in zip(geometry.padding, (height, width))]
    source = framed(launches, dot, source, margins, channels, zero_point)
    down, across = parts(height, 4), parts(width, 4)
    rows = images * down  # Of tiles.
    spectra = dense("int16", (rows, across, 36, channels))
    launches.add(_transform, rows, source.address, source.strides, spectra.address, down, across, channels)
    panels = parts(outputs, panel_columns())
    band = launches.share(rows, larger(24 // across, 1), larger(_BAND_TILES // across, 1), 1, panels)
    epilogue_call = finishing(epilogue, sums, channels_last(4), 4 * panel_columns())
    sizes = rows, band, height, width, channels, outputs
    launches.add(_convolve, parts(rows, band) * panels, dot, epilogue_call, spectra.address, weight.address, *sizes)


def _transform(task: Value, _: Value, source: Value, strides: Sequence[Value], spectra: Value, *sizes: Value) -> None:
    (down, across, channels), lanes = sizes, lanes_of(I16)
    image, row = coordinates(task, [task, down])
    halfway = scratch(36 * 2 * lanes)
    with loop(across) as column, loop(channels, 0, lanes) as channel:
        corner = moved(source, [image, row * 4, column * 4], strides).at(channel, 2)
        target = spectra.at((task * across + column) * channels, 72).at(channel, 2)
        with loop(6) as x:
            pixels = [load(I16, corner.at(x * strides[2]).at(strides[1] * y), 0, lanes) for y in range(6)]
            for y, value in enumerate(_of_inputs(pixels)):
                store(value, halfway.at(x + 6 * y, 2 * lanes))
        with loop(6) as line:
            pixels = [load(I16, halfway.at(line * 6 + at, 2 * lanes), 0, lanes) for at in range(6)]
            for at, value in enumerate(_of_inputs(pixels)):
                store(value, target.at((line * 6 + at) * channels, 2))


def _convolve(
    task: Value, memory: Value, dot: Dot, epilogue: Value, spectra: Value, weight: Value, *sizes: Any
) -> None:
    """A band of rows of tiles, by one panel of the weights. Those are transformed six places at a time."""
    rows, band, height, width, channels, outputs = sizes
    columns, down, across, lanes = panel_columns(), covering(height, 4), covering(width, 4), lanes_of(I16)
    index, part = coordinates(task, [task, covering(outputs, columns)])
    top, first, row_bytes, plane = index * band, part * columns, 4 * columns, channels * (2 * columns)
    count = least(band, rows - top) * across
    packed, products = memory, memory.at(plane, 15)
    panels, sums, offsets, runs = (
        packed.at(plane, 9),
        products.at(count, 36 * row_bytes),
        scratch(8 * 2 * _MOST_TILES),
        scratch(8),
    )
    store(0, runs)
    with loop(count) as tile:
        store((top * across + tile) * channels * 72, offsets.at(tile, 8))
    pack(True, packed, weight.at(first * channels, 9), channels * 9, channels * 9 / 4, outputs - first)
    for y in range(6):
        with loop(plane, 0, 2 * lanes) as at:
            taps = [load(I16, packed.at(plane * tap + at), 0, lanes) for tap in range(9)]
            for x, value in enumerate(_of_weights([_of_weights(taps[x::3])[y] for x in range(3)])):
                store(value, panels.at(plane * x + at))
        with loop(6) as turn:
            left = spectra.at((turn + 6 * y) * channels, 2), offsets, runs, constant(1), channels * 2
            tiles(
                dot,
                count,
                *left,
                panels.at(plane * turn),
                products.at(turn + 6 * y, row_bytes),
                constant(36 * row_bytes),
            )
    with loop(least(band, rows - top)) as row:
        with loop(across) as column:
            _untransform(
                products.at(row * across + column, 36 * row_bytes),
                sums.at(column, 4 * row_bytes),
                across * (4 * row_bytes),
            )
        image, place = coordinates(top + row, [rows, down])
        with loop(least(4, height - place * 4)) as line:
            pixel = (image * height + place * 4 + line) * width
            invoke(
                epilogue, sums.at(line * across, 4 * row_bytes), pixel, width, first, least(columns, outputs - first)
            )


def _untransform(products: Value, target: Value, pitch: Value) -> None:
    lanes, row_bytes = lanes_of(I32), 4 * panel_columns()
    with loop(row_bytes, 0, 4 * lanes) as at:
        lines = [
            _of_products([load(I32, products.at(at), (6 * y + x) * row_bytes, lanes) for y in range(6)])
            for x in range(6)
        ]
        for y, line in enumerate(zip(*lines)):
            for x, value in enumerate(_of_products(line)):
                store(value * _INVERSE_OF_NINE >> 6, target.at(pitch * y + at), x * row_bytes)
