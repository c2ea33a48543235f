"""Adding rows into the places that an index gives."""

from __future__ import annotations

from typing import Any

from ndscript.runtime.native.kernels import maps
from ndscript.runtime.native.kernels.launching import Launches
from ndscript.runtime.native.kernels.sizes import count_of, larger, parts
from ndscript.runtime.native.kernels.strided import Strided
from ndscript.runtime.native.kernels.vectors import Lanes, across, lanes_of
from ndscript.runtime.native.machine.assembly import INT, WIDTHS, Value, least, load
from ndscript.runtime.native.machine.control import loop, require

_TASK = 1 << 17  # Elements.


def add_rows(launches: Launches, source: Strided, indices: Strided, target: Strided) -> None:
    """`target` is in rows. The tasks run one at a time, so that each sum has the order of the indices."""
    count, length = source.shape[0], count_of(source.shape[1:])
    source = maps.as_matrix(launches, maps.as_shape(launches, source, (count, length)))
    height = larger(_TASK // length, 1)
    chosen = indices.element, indices.address, indices.strides[0], count
    rows = source.element, source.address, source.strides[0], length
    launches.add(_add_rows, parts(count, height), chosen, rows, target.address, target.shape[0], height, wave=1)


def _add_rows(task: Value, _: Value, chosen: tuple[Any, ...], rows: tuple[Any, ...], *given: Value) -> None:
    (kind, indices, step, count), (element, source, stride, length), (target, size, height) = chosen, rows, given
    with loop(least((task + 1) * height, count), task * height) as place:
        index = load(kind, indices.at(place * step)).to(INT)
        require(index.below(size))
        row, total = source.at(place * stride), target.at(index * length, WIDTHS[element])

        def add(lanes: Lanes) -> None:
            lanes.store(lanes.load(element, total) + lanes.load(element, row), total)

        across(length, [lanes_of(element)], add)
