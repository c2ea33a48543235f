"""Attention, and recurrent layers."""

from __future__ import annotations

from functools import partial
from typing import Any

from ndscript.runtime.native.fusion.graph import (
    Layer,
    Node,
    broadcast,
    expanded,
    filled,
    need,
    require_real,
    reshaped,
    selected,
    sliced,
    transposed,
    unsqueezed,
)
from ndscript.runtime.native.fusion.rules.products import affine
from ndscript.runtime.native.fusion.rules.table import Call, rule
from ndscript.runtime.native.fusion.rules.views import joined
from ndscript.runtime.native.kernels import attention, maps, recurrent
from ndscript.runtime.native.kernels.launching import Launches
from ndscript.runtime.native.kernels.maps import Epilogue
from ndscript.runtime.native.kernels.sizes import Size, count_of
from ndscript.runtime.native.kernels.strided import Strided, in_rows


@rule("scaled_dot_product_attention")
def attend(call: Call, query: Node, key: Node, value: Node, mask: Node | None, *settings: Any) -> Node:
    dropout, is_causal, scale, shares_heads = settings
    dtype = require_real(query, key, value)
    need(not dropout and query.rank == key.rank == value.rank > 2 and (mask is None or mask.dtype in (dtype, "bool")))
    if shares_heads:
        key, value = (_repeated(side, query.shape[-3]) for side in (key, value))
    *batch, queries, depth = query.shape
    need(key.shape[:-1] == value.shape[:-1] and key.shape[-1] == depth and key.shape[-2] <= attention.MOST_KEYS)
    heads = (count_of(batch[:-1]), batch[-1])
    operands = [
        reshaped(expanded(side, (*batch, *side.shape[-2:])), (*heads, *side.shape[-2:])) for side in (query, key, value)
    ]
    if mask is not None:
        need(broadcast(mask.shape, whole := (*batch, queries, key.shape[-2])) == whole)
        if query.rank > 4:
            mask = reshaped(expanded(mask, whole), (*heads, *whole[-2:]))
        operands.append(reshaped(mask, (*[1] * (4 - mask.rank), *mask.shape)))
    factor = float(int(depth) ** -0.5 if scale is None else scale)

    def launch(launches: Launches, given: list[Strided], target: Strided, epilogue: Epilogue) -> None:
        attention.attend(launches, given[:3], given[3] if given[3:] else None, is_causal, factor, target)

    # The heads of one query lie side by side, as the next layer will want them.
    result = Layer(dtype, (*heads, queries, value.shape[-1]), operands, launch, (0, 2, 1, 3))
    return reshaped(result, (*batch, queries, value.shape[-1]))


def _repeated(tensor: Node, heads: Size) -> Node:
    *batch, own, keys, depth = tensor.shape
    spread = expanded(unsqueezed(tensor, len(batch) + 1), (*batch, own, heads // own, keys, depth))
    return reshaped(spread, (*batch, heads, keys, depth))


def _steps(kind: str, launches: Launches, given: list[Strided], target: Strided, epilogue: Epilogue) -> None:
    cells, *rest = given
    maps.copy(launches, cells, target.sliced(0, target.shape[0] - 1, 1))
    directions = [recurrent.Direction(*rest[start : start + 4]) for start in range(0, len(rest), 4)]
    recurrent.run(launches, getattr(recurrent, kind), directions, target)


def _layer(kind: str, source: Node, hidden: list[Node], cells: list[Node], weights: list[list[Any]]) -> Node:
    """For each step the outputs of all directions, and last their cells."""
    dtype = require_real(source, *hidden, *cells, *(weight for listed in weights for weight in listed))
    (steps, batch, _), size = source.shape, hidden[0].shape[-1]
    gates = size * (4 if kind == "lstm" else 3)
    need(size <= recurrent.MOST_HIDDEN and all(state.shape == (batch, size) for state in (*hidden, *cells)))
    operands = [joined(cells, 1)]
    for state, (entering, own, entering_bias, own_bias) in zip(hidden, weights):
        own_bias = own_bias or filled(0, dtype, (gates,))
        need(
            entering.rank == 2
            and entering.shape[0] == gates
            and own.shape == (gates, size)
            and own_bias.shape == (gates,)
        )
        operands += [affine(source, transposed(entering), entering_bias), own, own_bias, state]
    return Layer(dtype, (steps + 1, batch, size * len(weights)), operands, partial(_steps, kind), in_rows(3))


@rule("lstm gru")
def _recurrent(call: Call, source: Node, states: Any, *given: Any) -> tuple[Node, ...]:
    need(call.operator and call.operator.overload == "input" and source.rank == 3)
    parameters, has_biases, layers, dropout, trains, both_ways, batch_first = given
    states, sides, each = states if call.name == "lstm" else [states], 1 + both_ways, 4 if has_biases else 2
    need(not (dropout and trains) and len(parameters) == int(layers) * sides * each)
    need(all(state.rank == 3 and state.shape[0] == layers * sides for state in states))
    source = transposed(source, 0, 1) if batch_first else source
    steps, size, lasts = source.shape[0], states[0].shape[2], list[list[Node]]()
    for first in range(0, int(layers) * sides, sides):
        places = range(first, first + sides)
        hidden, cells = ([selected(state, 0, place) for place in places] for state in (states[0], states[-1]))
        weights = [[*parameters[place * each :][:each], None, None][:4] for place in places]
        result = _layer(call.name, source, hidden, cells, weights)
        for side in range(sides):
            own = sliced(result, 2, side * size, size)
            lasts.append([sliced(own, 0, step, 1) for step in (0 if side else steps - 1, steps)])
        source = sliced(result, 0, 0, steps)
    finals = [joined(pieces, 0) for pieces in zip(*lasts)]
    return transposed(source, 0, 1) if batch_first else source, *finals[: len(states)]


@rule("lstm_cell gru_cell")
def _cell(call: Call, source: Node, states: Any, *weights: Any) -> Any:
    kind, states = call.name.partition("_")[0], states if isinstance(states, list) else [states]
    need(source.rank == 2)
    result = _layer(kind, unsqueezed(source, 0), states[:1], states[-1:], [list(weights)])
    return (selected(result, 0, 0), selected(result, 0, 1)) if kind == "lstm" else selected(result, 0, 0)
