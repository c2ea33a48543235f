"""Kernels that go over each row several times while it is in the cache, and the gathering of rows."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ndscript.runtime.native.kernels import maps
from ndscript.runtime.native.kernels.launching import Launches
from ndscript.runtime.native.kernels.maps import Epilogue, finish, reduced
from ndscript.runtime.native.kernels.sizes import count_of, parts
from ndscript.runtime.native.kernels.strided import Strided
from ndscript.runtime.native.kernels.vectors import Lanes, across, copy_row, lanes_of
from ndscript.runtime.native.machine.assembly import (
    DOUBLE,
    INT,
    WIDTHS,
    Value,
    constant,
    intrinsic,
    least,
    load,
    select,
)
from ndscript.runtime.native.machine.control import loop, require
from ndscript.runtime.native.tensors import functions

_FEWEST, _MOST = 1 << 12, 1 << 13  # Elements in one task.


def each_row(
    launches: Launches, body: Callable[..., None], source: Strided, target: Strided, epilogue: Epilogue, *more: Any
) -> None:
    """`body` is given the element's type, a row of `source`, the same of `target`, their length and `more`."""
    source = maps.as_matrix(launches, source)
    rows, length = source.shape
    height = launches.share(rows, _FEWEST // length, _MOST // length)
    given = source.address, source.strides[0], target.address, rows, length, height, epilogue.call(), more
    launches.add(_each_row, parts(rows, height), body, source.element, *given)


def _each_row(task: Value, _: Value, body: Callable[..., None], element: str, *given: Any) -> None:
    source, stride, target, rows, length, height, epilogue, more = given
    top = task * height
    with loop(stop := least(top + height, rows), top) as row:
        body(element, source.at(row * stride), target.at(row * length, WIDTHS[element]), length, *more)
    finish(epilogue, top, stop - top, 0, length)


def _counts(element: str) -> list[int]:
    return [2 * lanes_of(element), lanes_of(element)]


def normalise(element: str, source: Value, target: Value, length: Value, epsilon: Value) -> None:
    counts, count = _counts(element), length.to(DOUBLE)
    mean = (reduced("sum", element, length, counts, lambda lanes: lanes.load(element, source)) / count).to(element)

    def square(lanes: Lanes) -> Value:
        centred = lanes.load(element, source) - mean
        return centred * centred

    scale = (1 / intrinsic("sqrt", reduced("sum", element, length, counts, square) / count + epsilon)).to(element)
    across(length, counts, lambda lanes: lanes.store((lanes.load(element, source) - mean) * scale, target))


def exponentials(element: str, read: Callable[[Lanes], Value], target: Value, length: Value) -> tuple[Value, Value]:
    """Stores those of a row less its greatest element. Gives that element and their sum."""
    counts = _counts(element)
    greatest = reduced("max", element, length, counts, read)

    def raised(lanes: Lanes) -> Value:
        lanes.store(value := functions.exp_of_negative(read(lanes) - greatest), target)
        return value

    return greatest, reduced("sum", element, length, counts, raised).to(element)


def scale_row(element: str, row: Value, length: Value, factor: Value) -> None:
    across(length, _counts(element), lambda lanes: lanes.store(lanes.load(element, row) * factor, row))


def softmax(element: str, source: Value, target: Value, length: Value) -> None:
    total = exponentials(element, lambda lanes: lanes.load(element, source), target, length)[1]
    scale_row(element, target, length, 1 / total)


def log_softmax(element: str, source: Value, target: Value, length: Value) -> None:
    greatest, total = exponentials(element, lambda lanes: lanes.load(element, source), target, length)
    offset = functions.from_c("log", total)
    across(length, _counts(element), lambda lanes: lanes.store(lanes.load(element, source) - greatest - offset, target))


def gather(launches: Launches, table: Strided, indices: Strided, target: Strided, wraps: bool = False) -> None:
    """Rows of `table`. It fails on an index that is out of range. With `wraps`, a negative one counts from the end."""
    table = maps.as_matrix(launches, maps.as_shape(launches, table, (table.shape[0], count_of(table.shape[1:]))))
    indices = maps.as_shape(launches, indices, (count := count_of(indices.shape),))
    height = launches.share(count, 4 * _FEWEST // table.shape[1], 16 * _MOST // table.shape[1])
    chosen = indices.element, indices.address, indices.strides[0], count, wraps
    rows = table.element, table.address, table.strides[0], *table.shape
    launches.add(_gather, parts(count, height), chosen, rows, target.address, height)


def _gather(
    task: Value, _: Value, chosen: tuple[Any, ...], rows: tuple[Any, ...], target: Value, height: Value
) -> None:
    (kind, indices, step, count, wraps), (element, table, stride, size, length) = chosen, rows
    with loop(least((task + 1) * height, count), task * height) as place:
        index = load(kind, indices.at(place * step)).to(INT)
        index += select(index < 0, size, 0) if wraps else constant(0)
        require(index.below(size))
        copy_row(element, target.at(place * length, WIDTHS[element]), table.at(index * stride), length)
