"""The steps of an LSTM or a GRU.

A wave takes some steps in time, with a task for each direction and part of the batch.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from ndscript.runtime.native.kernels import maps
from ndscript.runtime.native.kernels.launching import Launches
from ndscript.runtime.native.kernels.multiplying import (
    SCRATCH_USED,
    Result,
    multiplier,
    multiply,
    plain_columns,
    plain_rows,
)
from ndscript.runtime.native.kernels.sizes import larger, parts
from ndscript.runtime.native.kernels.strided import Strided
from ndscript.runtime.native.kernels.vectors import Lanes, across, coordinates, covering, lanes_of, moved
from ndscript.runtime.native.machine.assembly import WIDTHS, Value, constant, least, select
from ndscript.runtime.native.machine.control import loop
from ndscript.runtime.native.tensors.functions import sigmoid, tanh

MOST_HIDDEN = 2048
_MOST_ROWS = 48
_PART_BYTES = 64 << 10  # Of the weights.
_WORK = 1 << 25  # Multiplications in one task.
Gate = Callable[[int], Value]


class Direction(NamedTuple):
    projected: Any  # The input's part of the gates, for all steps.
    weight: Any
    bias: Any
    hidden: Any  # Before the first step.


def lstm(given: Gate, own: Gate, hidden: Value, cell: Value) -> tuple[Value, Value]:
    entering, keeping, candidate, leaving = (given(gate) + own(gate) for gate in range(4))
    cell = sigmoid(keeping) * cell + sigmoid(entering) * tanh(candidate)
    return sigmoid(leaving) * tanh(cell), cell


def gru(given: Gate, own: Gate, hidden: Value, cell: Value) -> tuple[Value, Value]:
    reset, update = (sigmoid(given(gate) + own(gate)) for gate in range(2))
    candidate = tanh(given(2) + reset * own(2))
    return candidate + update * (hidden - candidate), cell


def run(
    launches: Launches, step: Callable[..., tuple[Value, Value]], directions: list[Direction], target: Strided
) -> None:
    """`target` has for each step the directions' outputs side by side. Its last rows hold the cells, from the start."""
    steps, batch, (gates, size) = target.shape[0] - 1, target.shape[1], directions[0].weight.shape

    def walk(tensor: Strided) -> tuple[Any, ...]:
        tensor = maps.with_dense_rows(launches, tensor)
        return tensor.address, *tensor.strides[:-1]

    walks = tuple(Direction(*map(walk, direction)) for direction in directions)
    height = launches.share(batch, 8, _MOST_ROWS, 1, 2 * len(directions))
    at_once, wave = larger(_WORK // (height * gates * size), 1), len(directions) * parts(batch, height)
    sizes = steps, batch, gates, size, height, at_once
    given = multiplier(target.element), step, target.element, sizes, (target.address, *target.strides[:2]), walks
    launches.add(_run, parts(steps, at_once) * wave, *given, wave=wave)


def _run(task: Value, memory: Value, record: Value, step: Callable[..., tuple[Value, Value]], *given: Any) -> None:
    element, (steps, batch, gates, size, height, at_once), (target, *strides), walks = given
    period, block, side = coordinates(task, [task, covering(batch, height), constant(len(walks))])
    width, is_back, top = WIDTHS[element], side > 0, block * height
    projected, weight, (bias,), initial = (
        [select(is_back, *pair) for pair in zip(*both)] for both in zip(walks[-1], walks[0])
    )
    rows, sums = least(height, batch - top), memory.at(SCRATCH_USED)
    target = target.at(top * strides[1]).at(side * size, width)
    part = covering(_PART_BYTES / (size * width), 64) * 64
    count = covering(gates, part)
    with loop(least((period + 1) * at_once, steps), period * at_once) as turn:
        time = select(is_back, steps - 1 - turn, turn)
        before = select(
            turn > 0, target.at((time + select(is_back, 1, -1)) * strides[0]), initial[0].at(top * initial[1])
        )
        apart = select(turn > 0, strides[1], initial[1])
        left = plain_rows(before, apart, rows)
        with loop(count) as index:
            # To and fro, so that a step begins with the weights that the last one has left in the cache.
            first = select((turn & 1).equals(0), index, count - 1 - index) * part
            right = plain_columns(weight[0].at(first * weight[1]), width, weight[1], size)
            multiply(
                record,
                left,
                right,
                Result(sums.at(first, width), gates * width, rows, least(part, gates - first)),
                memory,
            )
        with loop(rows) as row:
            inputs, own = moved(projected[0], [time, top + row], projected[1:]), sums.at(row * gates, width)
            output, cells = (moved(target, [at, row], strides) for at in (time, steps))

            def update(lanes: Lanes) -> None:
                def gate_of(start: Value) -> Gate:
                    return lambda gate: lanes.load(element, start.at(size * gate, width))

                state = lanes.load(element, before.at(row * apart)), lanes.load(element, cells)
                hidden, cell = step(gate_of(inputs), lambda gate: gate_of(own)(gate) + gate_of(bias)(gate), *state)
                lanes.store(hidden, output)
                lanes.store(cell, cells)

            across(size, [lanes_of(element)], update)
