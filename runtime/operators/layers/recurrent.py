"""LSTM, GRU and plain RNN: their cells, and the layers that run a cell over a sequence.

A layer always works on packed data, the rows of one step after those of the last, where a step may have fewer rows than
the one before. A full batch is the case in which none has. The inputs of all steps are projected in one product.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from ndscript.runtime.core.context import Context
from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.declaration import operator
from ndscript.runtime.dispatch.dtype_rules import matching
from ndscript.runtime.operators import scratch
from ndscript.runtime.operators.layers.common import FLOATS, require_rank, require_shape
from ndscript.runtime.operators.layers.dense import linear
from ndscript.runtime.operators.layers.dropout import drop
from ndscript.runtime.operators.layers.packing import checked_batch_sizes
from ndscript.runtime.shape_rules import layers as layer_rules
from ndscript.typesys.dtypes import DType

State = Sequence[Array]  # The hidden state, and for an LSTM the cell state after it.


@lru_cache(maxsize=32)
def _gate_scales(width: int, dtype: DType) -> tuple[Array, Array]:
    """sigmoid(x) is tanh(x / 2) / 2 + 1 / 2, so that one call of tanh serves all four gates."""
    scale = np.repeat(np.array([0.5, 0.5, 1, 0.5], dtype), width)[None]
    return scale, 1 - scale


def lstm_step(from_input: Array, gates: Array, state: State) -> State:
    width = state[1].shape[1]
    scale, shift = _gate_scales(width, gates.dtype)
    gates += from_input
    gates *= scale
    np.tanh(gates, gates)
    gates *= scale
    gates += shift
    cell = gates[:, width : 2 * width] * state[1]
    cell += gates[:, :width] * gates[:, 2 * width : 3 * width]
    hidden = np.tanh(cell)
    hidden *= gates[:, 3 * width :]
    return hidden, cell


def _gru_step(from_input: Array, from_state: Array, state: State) -> State:
    width = state[0].shape[1]
    gates = np.tanh((from_input[:, : 2 * width] + from_state[:, : 2 * width]) * 0.5)
    gates *= 0.5
    gates += 0.5
    candidate = gates[:, :width] * from_state[:, 2 * width :]
    candidate += from_input[:, 2 * width :]
    np.tanh(candidate, candidate)
    hidden = state[0] - candidate
    hidden *= gates[:, width:]
    hidden += candidate
    return (hidden,)


class _Cell(NamedTuple):
    name: str
    gates: int
    states: int
    # Takes the projected input, the projected hidden state (which it may overwrite) and the state.
    step: Callable[[Array, Array, State], State]


CELLS: dict[str, _Cell] = {}


class _Weights(NamedTuple):
    input: Array
    hidden: Array
    input_bias: Array | None = None
    hidden_bias: Array | None = None
    projection: Array | None = None


def _check(cell: _Cell, inputs: Array, rows: int, state: State, weights: _Weights) -> None:
    if len(state) != cell.states:
        raise RuntimeError(f"{cell.name} expects {cell.states} hidden states, but got {len(state)}")
    hidden, last = state[0].shape, state[-1].shape
    if inputs.ndim != 2 or hidden[:-1] != (rows,) or last[:-1] != (rows,):
        shapes = [list(each.shape) for each in state]
        raise RuntimeError(f"{cell.name}: the state {shapes} does not suit {rows} rows of {list(inputs.shape)}")
    gates = cell.gates * last[1]
    require_shape(cell.name, "an input weight", weights.input, (gates, inputs.shape[1]))
    require_shape(cell.name, "a hidden weight", weights.hidden, (gates, hidden[1]))
    if weights.projection is not None:
        require_shape(cell.name, "a projection", weights.projection, (hidden[1], last[1]))
    elif hidden != last:
        raise RuntimeError(f"{cell.name}: the states {list(hidden)} and {list(last)} differ in shape")


def _run(
    cell: _Cell, data: Array, steps: Sequence[tuple[int, int]], initial: State, weights: _Weights, outputs: Array
) -> State:
    """One layer in one direction. Fills `outputs`, and gives the state of each sequence after its last step."""
    projected = linear(data, weights.input, weights.input_bias)
    recurrent, bias, projection = weights.hidden.T, weights.hidden_bias, weights.projection
    if bias is not None:
        require_shape(cell.name, "a hidden bias", bias, projected.shape[1:])
        if cell.step is not _gru_step:  # Only a GRU needs its two biases apart.
            projected += bias
            bias = None
    final = [each.copy() for each in initial]
    state: State = [each[:0] for each in final]
    for start, rows in steps:
        if rows != len(state[0]):  # Sequences end or, going backwards, begin.
            for kept, current in zip(final, state):
                kept[: len(current)] = current
            state = [each[:rows] for each in final]
        from_state = state[0] @ recurrent
        if bias is not None:
            from_state += bias
        state = cell.step(projected[start : start + rows], from_state, state)
        if projection is not None:
            state = state[0] @ projection.T, state[1]
        outputs[start : start + rows] = state[0]
    for kept, current in zip(final, state):
        kept[: len(current)] = current
    return final


def _grouped(cell: _Cell, parameters: list[Array], count: int, biased: bool, projects: bool) -> list[_Weights]:
    each = 2 + 2 * biased + projects
    if len(parameters) != count * each:
        raise RuntimeError(f"{cell.name} expects {count * each} weights and biases, but got {len(parameters)}")
    groups = (parameters[start : start + each] for start in range(0, len(parameters), each))
    return [
        _Weights(*given[: each - projects])._replace(projection=given[-1] if projects else None) for given in groups
    ]


def _stack(
    cell: _Cell,
    data: Array,
    sizes: list[int],
    initial: Array | list[Array],
    parameters: list[Array],
    biased: bool,
    layers: int,
    dropout: float,
    training: bool,
    bidirectional: bool,
    context: Context,
) -> tuple[Array, ...]:
    states = initial if isinstance(initial, list) else [initial]
    directions = 1 + bidirectional
    count = layers * directions
    if layers < 1 or not states or any(each.ndim != 3 or len(each) != count for each in states):
        shapes = [list(each.shape) for each in states]
        raise RuntimeError(f"{cell.name} expects 3D states for {count} layers and directions, but got {shapes}")
    width = states[0].shape[2]
    weights = _grouped(cell, parameters, count, biased, projects=width != states[-1].shape[2])
    steps = list(zip(accumulate(sizes, initial=0), sizes))
    finals = []
    for layer in range(layers):
        if layer:
            data = drop(data, dropout, training, context)
        outputs = np.empty((len(data), directions, width), data.dtype)
        for direction in range(directions):
            index = layer * directions + direction
            state = [each[index] for each in states]
            _check(cell, data, sizes[0], state, weights[index])
            finals.append(_run(cell, data, steps[:: 1 - 2 * direction], state, weights[index], outputs[:, direction]))
        data = outputs.reshape(len(data), directions * width)
    return data, *map(np.array, zip(*finals))


def _declare(cell: _Cell) -> None:
    CELLS[cell.name] = cell
    state = "Tensor[] hx" if cell.states > 1 else "Tensor hx"
    options = "Tensor[] params, bool has_biases, int num_layers, float dropout, bool train, bool bidirectional"
    results = f"({', '.join(['Tensor'] * (1 + cell.states))})"

    @operator(
        f"{cell.name}_cell(Tensor input, {state}, Tensor w_ih, Tensor w_hh, Tensor? b_ih=None, Tensor? b_hh=None)"
        f" -> {'(Tensor, Tensor)' if cell.states > 1 else 'Tensor'}",
        dtypes=FLOATS,
        result=matching,
        shape=layer_rules.recurrent_cell,
        decomposition=f"recurrent.cell({cell.name!r}, *arguments)",
    )
    def once(tensor: Array, given: Any, *parameters: Any) -> State | Array:
        state, weights = given if cell.states > 1 else (given,), _Weights(*parameters)
        require_rank(cell.name, tensor, 2)
        _check(cell, tensor, len(tensor), state, weights)
        from_input = linear(tensor, weights.input, weights.input_bias)
        state = cell.step(from_input, linear(state[0], weights.hidden, weights.hidden_bias), state)
        return state if cell.states > 1 else state[0]

    @operator(
        f"{cell.name}.input(Tensor input, {state}, {options}, bool batch_first) -> {results}",
        dtypes=FLOATS,
        result=matching,
        needs_context=True,
        shape=layer_rules.recurrent,
        scratch=scratch.recurrent,
        decomposition=f"recurrent.over_batch({cell.name!r}, *arguments)",
    )
    def over_batch(tensor: Array, *rest: Any) -> tuple[Array, ...]:
        arguments, batch_first = rest[:-2] + rest[-1:], rest[-2]
        require_rank(cell.name, tensor, 3)
        tensor = tensor.swapaxes(0, batch_first)
        length, batch, width = tensor.shape
        if not length:
            raise RuntimeError(f"{cell.name} expects a sequence of at least one step")
        outputs, *finals = _stack(cell, tensor.reshape(length * batch, width), [batch] * length, *arguments)
        return outputs.reshape(length, batch, outputs.shape[1]).swapaxes(0, batch_first), *finals

    @operator(
        f"{cell.name}.data(Tensor data, Tensor batch_sizes, {state}, {options}) -> {results}",
        dtypes=FLOATS,
        result=matching.of("data", "hx", "params"),
        needs_context=True,
        scratch=scratch.recurrent,
        decomposition=f"recurrent.over_packed({cell.name!r}, *arguments)",
    )
    def over_packed(data: Array, batch_sizes: Array, *rest: Any) -> tuple[Array, ...]:
        return _stack(cell, data, checked_batch_sizes(cell.name, data, batch_sizes).tolist(), *rest)


_declare(_Cell("lstm", 4, 2, lstm_step))
_declare(_Cell("gru", 3, 1, _gru_step))
_declare(_Cell("rnn_tanh", 1, 1, lambda from_input, from_state, _: (np.tanh(from_input + from_state),)))
_declare(_Cell("rnn_relu", 1, 1, lambda from_input, from_state, _: (np.maximum(from_input + from_state, 0),)))
