"""Element-wise formulas and their reductions. These alone are compiled for each formula.

The same code serves as the epilogue of a product or a window, which runs it over each block of its result while that is
in the cache. So those large kernels are compiled once, whatever follows them.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from ndscript.runtime.native.kernels.launching import Call, Fixed, Launches, invoke
from ndscript.runtime.native.kernels.sizes import Size, count_of, example_of, larger, parts, smaller
from ndscript.runtime.native.kernels.strided import Order, Strided, dense, in_rows, merged, padded, picked
from ndscript.runtime.native.kernels.vectors import (
    Lanes,
    across,
    columns_at,
    coordinates,
    covering,
    folded,
    lanes_of,
    moved,
    pieces,
    quad_of,
)
from ndscript.runtime.native.machine.assembly import (
    BYTE,
    DOUBLE,
    INT,
    NULL,
    SINGLE,
    WIDTHS,
    Operand,
    Value,
    constant,
    least,
    load,
    store,
)
from ndscript.runtime.native.machine.control import cell, loop
from ndscript.runtime.native.tensors.formulas import greater, lesser

_FEWEST, _MOST = 1 << 14, 1 << 17  # Elements in one task.
_NARROW = 4  # Such short rows are quicker an element at a time, down the columns.
_MOST_SUMS = 1024  # Columns that one task reduces.
_REDUCTIONS: dict[str, tuple[Callable[[Value, Value], Value], float]] = {
    "sum": (operator.add, 0.0),
    "max": (greater, -math.inf),
    "min": (lesser, math.inf),
}


@dataclass(frozen=True)
class Step:
    """An int among `arguments` is the place of an operand, or of an earlier step's result after all the operands."""

    function: Callable[..., Value]
    arguments: tuple[int | Fixed, ...]
    elements: tuple[str, ...]  # What each argument is converted to.


@dataclass(frozen=True)
class Formula:
    """Its value is that of its last step, or without steps that of its one operand."""

    steps: tuple[Step, ...] = ()

    def value(self, operands: Sequence[Value]) -> Value:
        values = list(operands)

        def given(argument: int | Fixed, element: str) -> Any:
            if not isinstance(argument, Fixed):
                return values[argument].to(element)
            return constant(argument.value, element) if isinstance(argument.value, int | float) else argument.value

        for step in self.steps:
            values.append(step.function(*map(given, step.arguments, step.elements)))
        return values[-1]


class _Walk(NamedTuple):
    """How a kernel goes through one tensor."""

    element: str
    along: str  # Within a row it is "dense", "constant" or "strided".
    start: Any
    strides: tuple[Any, ...]


def _walks(tensors: Sequence[Strided], strides: Sequence[Sequence[Size]], rank: int) -> tuple[_Walk, ...]:
    def walk(tensor: Strided, steps: tuple[Size, ...]) -> _Walk:
        along = "dense" if steps[-1] == tensor.width else "constant" if steps[-1] == 0 else "strided"
        return _Walk(tensor.element, along, tensor.address, steps)

    return tuple(walk(tensor, padded(steps, rank, 0)) for tensor, steps in zip(tensors, strides))


def _blocks(launches: Launches, shape: Sequence[Size], widest: int = _MOST) -> tuple[Size, Size, Size]:
    """The number of tasks, and the rows and columns of each."""
    *outer, rows, columns = shape
    width = launches.share(columns, min(_FEWEST, widest), widest, 64, count_of([*outer, rows]))
    taken, across_ = smaller(width, columns), count_of(outer) * parts(columns, width)
    height = launches.share(rows, _FEWEST // taken, _MOST // taken, 1, across_)
    return across_ * parts(rows, height), height, width


def evaluate(launches: Launches, formula: Formula, operands: Sequence[Strided], target: Strided) -> None:
    """An operand may be `target` itself, but must not overlap it otherwise."""
    tensors = [tensor.expanded(target.shape).permuted(target.order) for tensor in (target, *operands)]
    sizes, strides = merged(tensors[0].shape, [tensor.strides for tensor in tensors])
    if not sizes:
        sizes, strides = [1], [[tensor.width] for tensor in tensors]
    shape = padded(sizes, max(len(sizes), 3), 1)
    walks = _walks(tensors, strides, len(shape))
    is_copy = not formula.steps and target.dtype == operands[0].dtype and walks[0].along == "dense"
    if is_copy and _transposes(launches, shape, *walks):
        return
    if sizes[1:] and isinstance(sizes[-1], int) and sizes[-1] <= _NARROW < example_of(sizes[-2]):
        shape = (*shape[:-2], shape[-1], shape[-2])
        walks = _walks(tensors, [[*steps[:-2], steps[-1], steps[-2]] for steps in strides], len(shape))
    tasks, height, width = _blocks(launches, shape)
    launches.add(_map, tasks, formula, shape, height, width, walks[0], walks[1:])


def copy(launches: Launches, source: Strided, target: Strided) -> Strided:
    evaluate(launches, Formula(), [source], target)
    return target


def fill(launches: Launches, number: float, target: Strided) -> Strided:
    evaluate(launches, Formula((Step(same, (Fixed.of(number),), (target.element,)),)), [], target)
    return target


def same(value: Value) -> Value:
    return value


def rearranged(launches: Launches, source: Strided, order: Order | None = None) -> Strided:
    return copy(launches, source, dense(source.dtype, source.shape, order))


def with_dense_rows(launches: Launches, source: Strided) -> Strided:
    return source if source.is_dense_along(-1) else rearranged(launches, source)


def as_shape(launches: Launches, source: Strided, shape: tuple[Size, ...]) -> Strided:
    result = source.reshaped(shape) or rearranged(launches, source).reshaped(shape)
    assert result is not None
    return result


def as_matrix(launches: Launches, source: Strided) -> Strided:
    """With all but the last axis as dense rows."""
    return as_shape(launches, with_dense_rows(launches, source), (count_of(source.shape[:-1]), source.shape[-1]))


class Epilogue:
    """A formula whose result replaces that of a kernel, which is among its operands."""

    def __init__(self, formula: Formula, operands: Sequence[Strided], target: Strided) -> None:
        self.formula, self.operands, self.target = formula, operands, target
        self.is_fused = False

    def call(self, order: Order | None = None, column_axes: int = 1) -> Call:
        """For a kernel that sees its result as a matrix, with the axes in `order`.

        It does nothing if that cannot be.
        """
        order = order or in_rows(len(self.target.shape))
        tensors = [tensor.expanded(self.target.shape).permuted(order) for tensor in (self.target, *self.operands)]
        shape, cut = tensors[0].shape, len(order) - column_axes
        matrices = [tensor.reshaped((count_of(shape[:cut]), count_of(shape[cut:]))) for tensor in tensors]
        found = [matrix for matrix in matrices if matrix is not None]
        if not self.formula.steps or len(found) < len(matrices):
            return NO_EPILOGUE
        self.is_fused = True
        is_narrow = found[0].shape[1] == 1
        strides = [(matrix.strides[0], matrix.width if is_narrow else matrix.strides[1]) for matrix in found]
        walks = _walks(found, strides, 2)
        return Call(_block, (INT,) * 4, (self.formula, walks[0], walks[1:]))


def finish(epilogue: Value, row: Operand, rows: Operand, column: Operand, columns: Operand) -> None:
    """In a kernel, for a block of its result that is complete."""
    invoke(epilogue, row, rows, column, columns)


def _nothing(*block: Value) -> None:
    pass


NO_EPILOGUE = Call(_nothing, (INT,) * 4, ())


def reduce(
    launches: Launches, how: str, formula: Formula, operands: Sequence[Strided], axes: Sequence[int], target: Strided
) -> None:
    """The operands have one shape, and `target` has size 1 along `axes`. Axes that do not merge take a pass each."""
    shape = operands[0].shape
    sizes, strides = merged(picked(shape, axes), [picked(operand.strides, axes) for operand in operands])
    kept = [axis for axis in target.order if axis not in axes]
    shape = (*picked(shape, kept), *(sizes or [1]))
    operands = [
        replace(operand, shape=shape, strides=(*picked(operand.strides, kept), *(steps or [0])))
        for operand, steps in zip(operands, strides)
    ]
    while len(operands[0].shape) > len(kept) + 1:
        order = tuple(axis for axis in operands[0].order if axis < len(operands[0].shape) - 1)
        _reduce_last(launches, how, formula, operands, rest := dense(target.dtype, operands[0].shape[:-1], order))
        formula, operands = Formula(), [rest]
    _reduce_last(launches, how, formula, operands, target.permuted(kept))


def _reduce_last(launches: Launches, how: str, formula: Formula, operands: Sequence[Strided], target: Strided) -> None:
    """Over the last axis of the operands, which all have the shape of `target` with that axis added."""
    length = operands[0].shape[-1]
    tensors = [tensor.permuted([*target.order, -1]) for tensor in operands]
    kept = target.permuted(target.order)
    sizes, (own, *strides) = merged(kept.shape, [kept.strides, *(tensor.strides[:-1] for tensor in tensors)])
    shape = padded(sizes, max(len(sizes), 2), 1)
    result = _Walk(target.element, "dense", target.address, padded(own, len(shape), 0))
    downs = [tensor.strides[-1] for tensor in tensors]
    is_along_rows = any(down == tensor.width for down, tensor in zip(downs, tensors))
    if is_along_rows or not sizes or own[-1] != target.width:
        walks = _walks(tensors, [[*steps, down] for steps, down in zip(strides, downs)], len(shape) + 1)
        height = launches.share(shape[-1], _FEWEST // length, _MOST // length, 1, count_of(shape[:-1]))
        tasks = count_of(shape[:-1]) * parts(shape[-1], height)
        launches.add(_reduce_rows, tasks, how, formula, shape, height, length, result, walks)
    else:
        walks = _walks(tensors, strides, len(shape))
        width = launches.share(shape[-1], larger(_FEWEST // length, 64), _MOST_SUMS, 16, count_of(shape[:-1]))
        tasks = count_of(shape[:-1]) * parts(shape[-1], width)
        launches.add(_reduce_columns, tasks, how, formula, shape, width, length, result, walks, tuple(downs))


def _transposes(launches: Launches, shape: tuple[Size, ...], target: _Walk, source: _Walk) -> bool:
    """Adds a quicker copy, where the source is dense along another axis than the target."""
    if source.along != "strided" or source.element not in (SINGLE, DOUBLE):
        return False
    for axis, size in enumerate(shape[:-1]):
        if source.strides[axis] == WIDTHS[source.element] and size >= quad_of(source.element):
            kernel = _interleave if shape[-1] < lanes_of(source.element) else _transpose
            order = [*(other for other in range(len(shape) - 1) if other != axis), axis, -1]
            shape, *strides = (tuple(sizes[at] for at in order) for sizes in (shape, target.strides, source.strides))
            height = launches.share(size, _FEWEST // shape[-1], 256, 16, count_of(shape[:-2]))
            walks = target._replace(strides=strides[0]), source._replace(strides=strides[1])
            launches.add(kernel, count_of(shape[:-2]) * parts(size, height), shape, height, *walks)
            return True
    return False


def _transpose(task: Value, _: Value, shape: tuple[Value, ...], height: Value, target: _Walk, source: _Walk) -> None:
    """The last blocks overlap those before."""
    *outer, rows, columns = shape
    *place, block = coordinates(task, [*outer, covering(rows, height)])
    element, lanes, quad = source.element, lanes_of(source.element), quad_of(source.element)
    start, end = moved(source.start, place, source.strides), moved(target.start, place, target.strides)
    with loop(columns, 0, lanes) as column:
        column = least(column, columns - lanes)
        lines = [start.at((column + lane) * source.strides[-1]) for lane in range(lanes)]
        with loop(least(rows, (block + 1) * height), block * height, quad) as row:
            row = least(row, rows - quad)
            for index, vector in enumerate(columns_at(element, lines, row)):
                store(vector, end.at((row + index) * target.strides[-2]).at(column, WIDTHS[element]))


def _interleave(task: Value, _: Value, shape: tuple[Value, ...], height: Value, target: _Walk, source: _Walk) -> None:
    """For rows that are shorter than a vector, as the pixels of a picture are."""
    *outer, rows, columns = shape
    *place, block = coordinates(task, [*outer, covering(rows, height)])
    element, quad = source.element, quad_of(source.element)
    with loop(columns) as column:
        start = moved(source.start, place, source.strides).at(column * source.strides[-1])
        end = moved(target.start, place, target.strides).at(column, WIDTHS[element])
        with loop(least(rows, (block + 1) * height), block * height, quad) as row:
            for offset in range(quad):
                index = least(row, rows - quad) + offset
                store(load(element, start.at(index, WIDTHS[element])), end.at(index * target.strides[-2]))


def _counts(walks: Sequence[_Walk], first: int = 2) -> list[int]:
    """Two vectors at a time keep a long formula from waiting for itself."""
    lanes = lanes_of(DOUBLE if all(walk.element not in (SINGLE, BYTE) for walk in walks) else SINGLE)
    return [lanes] if any(walk.along == "strided" for walk in walks) else [first * lanes, lanes]


def _reader(formula: Formula, walks: Sequence[_Walk], rows: Sequence[Value], length: Value) -> Callable[[Lanes], Value]:
    constants = [load(walk.element, row) if walk.along == "constant" else NULL for walk, row in zip(walks, rows)]

    def read(lanes: Lanes, walk: _Walk, row: Value, known: Value) -> Value:
        if walk.along == "strided":
            return lanes.gather(walk.element, row, walk.strides[-1], length)
        return lanes.load(walk.element, row) if walk.along == "dense" else known.spread(lanes.count)

    return lambda lanes: formula.value([read(lanes, *each) for each in zip(walks, rows, constants)]).spread(lanes.count)


def _block(
    top: Value, rows: Value, left: Value, columns: Value, formula: Formula, target: _Walk, walks: Sequence[_Walk]
) -> None:
    with loop(top + rows, top) as row:
        place, *starts = (moved(walk.start, [row, left], walk.strides[-2:]) for walk in (target, *walks))
        read = _reader(formula, walks, starts, columns)
        across(columns, _counts([target, *walks]), partial(_write, read, target, place, columns))


def _write(read: Callable[[Lanes], Value], target: _Walk, row: Value, length: Value, lanes: Lanes) -> None:
    value = read(lanes).to(target.element)
    if target.along == "dense":
        lanes.store(value, row)
    else:
        lanes.scatter(value, row, target.strides[-1], length)


def _map(task: Value, _: Value, formula: Formula, shape: tuple[Value, ...], *given: Any) -> None:
    height, width, target, walks = given
    *outer, rows, columns = shape
    *place, row, column = coordinates(task, [*outer, covering(rows, height), covering(columns, width)])
    target, *walks = (walk._replace(start=moved(walk.start, place, walk.strides)) for walk in (target, *walks))
    top, left = row * height, column * width
    _block(top, least(height, rows - top), left, least(width, columns - left), formula, target, walks)


def reduced(how: str, element: str, length: Value, counts: Sequence[int], read: Callable[[Lanes], Value]) -> Value:
    """Of one row. A sum is kept in double precision, since a row may be long."""
    combine, neutral = _REDUCTIONS[how]
    element = DOUBLE if how == "sum" else element
    totals = [cell(constant(neutral, element, counts[-1])) for _ in range(counts[0] // counts[-1])]

    def add(lanes: Lanes) -> None:
        for total, piece in zip(totals, pieces(lanes.or_else(read(lanes), neutral), counts[-1])):
            total.set(combine(total.get(), piece.to(element)))

    across(length, counts, add)
    result = totals[0].get()
    for total in totals[1:]:
        result = combine(result, total.get())
    return folded(result, combine)


def _reduce_rows(task: Value, _: Value, how: str, formula: Formula, shape: tuple[Value, ...], *given: Any) -> None:
    height, length, target, walks = given
    *place, block = coordinates(task, [*shape[:-1], covering(shape[-1], height)])
    with loop(least(shape[-1], (block + 1) * height), block * height) as row:
        result, *starts = (moved(walk.start, [*place, row], walk.strides) for walk in (target, *walks))
        read = _reader(formula, walks, starts, length)
        total = reduced(how, target.element, length, _counts(walks), lambda lanes: read(lanes).to(target.element))
        store(total.to(target.element), result)


def _reduce_columns(
    task: Value, sums: Value, how: str, formula: Formula, shape: tuple[Value, ...], *given: Any
) -> None:
    width, length, target, walks, downs = given
    *place, block = coordinates(task, [*shape[:-1], covering(shape[-1], width)])
    result, *starts = (moved(walk.start, [*place, block * width], walk.strides) for walk in (target, *walks))
    columns, counts = least(width, shape[-1] - block * width), _counts(walks)[-1:]
    (combine, neutral), element = _REDUCTIONS[how], DOUBLE if how == "sum" else target.element
    across(columns, counts, lambda lanes: lanes.whole.store(constant(neutral, element), sums))
    with loop(length) as row:
        read = _reader(formula, walks, [start.at(row * down) for start, down in zip(starts, downs)], columns)

        def add(lanes: Lanes) -> None:
            whole = lanes.whole
            whole.store(combine(whole.load(element, sums), read(lanes).to(target.element).to(element)), sums)

        across(columns, counts, add)
    across(columns, counts, lambda lanes: lanes.store(lanes.load(element, sums).to(target.element), result))
