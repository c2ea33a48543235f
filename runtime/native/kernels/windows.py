"""Kernels in which each channel of an output pixel combines the same channel of some input pixels.

That is pooling, resizing, and the sums that end a transposed convolution. They differ in which
pixels count, as an `Axis` says for each of two axes, and in how those are combined. Channels are last.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from ndscript.runtime.native.kernels.launching import Launches
from ndscript.runtime.native.kernels.maps import Epilogue, finish
from ndscript.runtime.native.kernels.sizes import Size, larger, parts, smaller
from ndscript.runtime.native.kernels.strided import Strided, channels_last
from ndscript.runtime.native.kernels.vectors import Lanes, across, coordinates, covering, lanes_of, moved
from ndscript.runtime.native.machine.assembly import (
    DOUBLE,
    INT,
    SINGLE,
    WIDTHS,
    Value,
    constant,
    least,
    load,
    most,
    select,
    store,
)
from ndscript.runtime.native.machine.control import cell, loop, when
from ndscript.runtime.native.tensors.formulas import greater
from ndscript.runtime.native.tensors.functions import multiply_add

MOST_TAPS = 256  # Along one axis.
SMALL_SPAN = 128  # The height and the width of a result together.
_MOST_PIXELS = 256  # Of a row, in one task.
_ENTRY = 16  # Bytes: an offset in the source, and a factor.
_LEAST, _MOST = 1 << 12, 1 << 13  # Elements of the result in one task.
Take = Callable[[Value, Value], None]


class Axis(NamedTuple):
    """`taps` is given a way to take an input, the element's type, an output's index, the axis and `settings`."""

    taps: Callable[..., None]
    most: Any  # Of the inputs of one output.
    size: Any  # Of the input.
    stride: Any
    settings: tuple[Any, ...]


def sliding(take: Take, element: str, index: Value, axis: Axis, step: Value, padding: Value, dilation: Value) -> None:
    with loop(axis.most) as tap, when((place := index * step - padding + tap * dilation).below(axis.size)):
        take(place * axis.stride, constant(1, element))


def averaging(take: Take, element: str, index: Value, axis: Axis, step: Value, padding: Value, counted: Value) -> None:
    """`counted` is how much of the padding counts."""
    start = index * step - padding
    count = least(start + axis.most, axis.size + counted) - most(start, -counted)
    with loop(least(start + axis.most, axis.size), most(start, 0)) as place:
        take(place * axis.stride, 1 / count.to(element))


def adapting(take: Take, element: str, index: Value, axis: Axis, outputs: Value) -> None:
    start, stop = index * axis.size / outputs, covering((index + 1) * axis.size, outputs)
    with loop(stop, start) as place:
        take(place * axis.stride, 1 / (stop - start).to(element))


def spreading(take: Take, element: str, index: Value, axis: Axis, *settings: Value) -> None:
    """Each input has its products with all taps, which are `apart`."""
    step, padding, dilation, apart = settings
    with loop(axis.most) as tap:
        reach = index + padding - tap * dilation
        with when((reach % step).equals(0) & (reach / step).below(axis.size)):
            take(reach / step * axis.stride + tap * apart, constant(1, element))


def _scale(element: str, given: Value, inputs: Value, outputs: Value) -> Value:
    return select(given > 0, (1 / given).to(element), inputs.to(element) / outputs.to(element))


def nearest(take: Take, element: str, index: Value, axis: Axis, outputs: Value, factor: Value, span: Value) -> None:
    """As in torch, a picture of a small `span` is worked out in float32, and without a factor if kept or doubled."""
    is_small = span <= SMALL_SPAN
    factor = select(is_small & (outputs.equals(axis.size) | outputs.equals(axis.size * 2)), 0, factor)
    coarse, fine = (_scale(kind, factor, axis.size, outputs).to(DOUBLE) for kind in (SINGLE, element))
    place = (index.to(DOUBLE) * select(is_small, coarse, fine)).to(SINGLE).to(INT)
    take(least(most(place, 0), axis.size - 1) * axis.stride, constant(1, element))


def linear(take: Take, element: str, index: Value, axis: Axis, outputs: Value, factor: Value, aligns: bool) -> None:
    if aligns:
        place = index.to(element) * _scale(element, constant(0, DOUBLE), axis.size - 1, most(outputs - 1, 1))
    else:
        place = most((index.to(element) + 0.5) * _scale(element, factor, axis.size, outputs) - 0.5, 0)
    place = select(outputs.equals(axis.size), index.to(element), place)
    before = least(most(place.to(INT), 0), axis.size - 1)
    share = least(place - before.to(element), 1)
    take(before * axis.stride, 1 - share)
    with when(~outputs.equals(axis.size)):  # A share of zero would still spread an infinity.
        take(least(before + 1, axis.size - 1) * axis.stride, share)


def combine(
    launches: Launches,
    how: str,
    source: Strided,
    axes: tuple[Axis, Axis],
    target: Strided,
    epilogue: Epilogue,
) -> None:
    """`how` is "max" or "scaled". `target` has one or two spatial axes."""
    images, channels, *_, columns = target.shape
    rows: Size = target.shape[2] if len(target.shape) == 4 else 1
    width = launches.share(columns, larger(_LEAST // channels, 16), _MOST_PIXELS, 1, images * rows)
    each, others = smaller(width, columns) * channels, images * parts(columns, width)
    height = launches.share(rows, _LEAST // each, larger(_MOST // each, 4), 1, others)
    given = source.address, source.strides[0], target.address
    finishing = epilogue.call(channels_last(len(target.shape)))
    shape = rows, columns, channels
    launches.add(
        _combine, others * parts(rows, height), how, target.element, axes, shape, height, width, finishing, *given
    )


def _list_taps(element: str, axis: Axis, index: Value, table: Value) -> None:
    """The table begins with the number of its bytes."""
    used = cell(_ENTRY)

    def take(offset: Value, factor: Value) -> None:
        store(offset, table.at(used.get()))
        store(factor, table.at(used.get()), 8)
        used.set(used.get() + _ENTRY)

    axis.taps(take, element, index, axis, *axis.settings)
    store(used.get(), table)


def _combine(task: Value, memory: Value, how: str, element: str, axes: tuple[Axis, Axis], *given: Any) -> None:
    (rows, columns, channels), height, width, epilogue, source, image_stride, target = given
    image, row, column = coordinates(task, [task, covering(rows, height), covering(columns, width)])
    top, left, lanes = row * height, column * width, lanes_of(element)
    pixels, source = least(width, columns - left), moved(source, [image], [image_stride])
    down, onward, spacing = memory, memory.at((axes[0].most + 1) * _ENTRY), (axes[1].most + 1) * _ENTRY
    with loop(pixels) as x:
        _list_taps(element, axes[1], left + x, onward.at(x * spacing))
    with loop(least(top + height, rows), top) as y:
        _list_taps(element, axes[0], y, down)
        first = (image * rows + y) * columns + left
        with loop(pixels) as x:
            tables, place = (down, onward.at(x * spacing)), target.at((first + x) * channels, WIDTHS[element])
            counts = [lanes * count for count in (4, 2, 1)]
            across(channels, counts, lambda some: some.store(_pixel(how, element, some, source, tables), place))
        finish(epilogue, first, pixels, 0, channels)


def _pixel(how: str, element: str, lanes: Lanes, source: Value, tables: tuple[Value, Value]) -> Value:
    total = cell(constant(-math.inf if how == "max" else 0, element, lanes.count))
    down, onward = tables
    stop = load(INT, onward)
    with loop(load(INT, down), _ENTRY, _ENTRY) as y:
        row, factor = source.at(load(INT, down.at(y))), load(element, down.at(y), 8)
        with loop(stop, _ENTRY, _ENTRY) as x:
            value = lanes.load(element, row.at(load(INT, onward.at(x))))
            if how == "max":
                total.set(greater(value, total.get()))
            else:
                total.set(multiply_add(value, factor * load(element, onward.at(x), 8), total.get()))
    return total.get()
