"""Recurrent cells and layers, step by step."""

from typing import Any

from ndscript.runtime.autodiff.terms import Term, ops

State = list[Term]  # The hidden state, and for an LSTM the cell state after it.


def _step(name: str, from_input: Term, from_state: Term, state: State) -> State:
    if name == "lstm":
        admit, keep, candidate, emit = (from_input + from_state).chunk(4, 1)
        memory = keep.sigmoid() * state[1] + admit.sigmoid() * candidate.tanh()
        return [emit.sigmoid() * memory.tanh(), memory]
    if name == "gru":
        given, held = from_input.chunk(3, 1), from_state.chunk(3, 1)
        candidate = (given[2] + (given[0] + held[0]).sigmoid() * held[2]).tanh()
        return [candidate + (given[1] + held[1]).sigmoid() * (state[0] - candidate)]
    return [getattr(ops, name.removeprefix("rnn_"))(from_input + from_state)]


def _checked(name: str, *arguments: Any) -> None:
    """The kernel knows which shapes fit, where these formulas would broadcast."""

    def detached(value: Any) -> Any:
        return [*map(detached, value)] if type(value) is list else value.detach() if type(value) is Term else value

    getattr(ops, name)(*map(detached, arguments))


def cell(name: str, tensor: Term, given: Any, *weights: Any) -> Any:
    _checked(f"{name}_cell", tensor, given, *weights)
    state = given if name == "lstm" else [given]
    state = _step(name, ops.linear(tensor, *weights[::2]), ops.linear(state[0], *weights[1::2]), state)
    return tuple(state) if name == "lstm" else state[0]


def _run(name: str, data: Term, sizes: list[int], state: State, weights: list[Term], backwards: bool) -> Any:
    """One layer in one direction. A step with fewer rows leaves the state of the others as it is."""
    projection = weights.pop() if len(weights) % 2 else None
    steps, outputs = ops.linear(data, *weights[::2]).split_with_sizes(sizes), []
    for step in steps[::-1] if backwards else steps:
        rows = step.shape[0]
        is_full = rows == sizes[0]
        active = state if is_full else [part[:rows] for part in state]
        active = _step(name, step, ops.linear(active[0], *weights[1::2]), active)
        active[0] = active[0] if projection is None else ops.linear(active[0], projection)
        outputs.append(active[0])
        state = active if is_full else [ops.cat([new, old[rows:]]) for new, old in zip(active, state)]
    return ops.cat(outputs[::-1] if backwards else outputs), state


def _stack(name: str, data: Term, sizes: list[int], given: Any, weights: list[Term], *settings: Any) -> Any:
    _, layers, rate, training, bidirectional = settings
    states, directions, finals = given if name == "lstm" else [given], 1 + bidirectional, list[State]()
    each = len(weights) // (layers * directions)
    for layer in range(layers):
        data, outputs = ops.dropout(data, rate, training) if layer else data, []
        for direction in range(directions):
            at = layer * directions + direction
            own = weights[at * each : (at + 1) * each]
            output, final = _run(name, data, sizes, [part[at] for part in states], own, bool(direction))
            outputs.append(output)
            finals.append(final)
        data = ops.cat(outputs, 1)
    return data, *(ops.stack([*parts]) for parts in zip(*finals))


def over_batch(name: str, tensor: Term, given: Any, weights: list[Term], *settings: Any) -> Any:
    biased, layers, _, _, bidirectional, batch_first = settings
    steps = tensor.transpose(0, int(batch_first))
    _checked(name, steps[:1], given, weights, biased, layers, 0.0, False, bidirectional, False)
    length, batch, _ = steps.shape
    outputs, *finals = _stack(name, steps.flatten(0, 1), [batch] * length, given, weights, *settings[:-1])
    return outputs.unflatten(0, [length, batch]).transpose(0, int(batch_first)), *finals


def over_packed(name: str, data: Term, sizes: Term, given: Any, weights: list[Term], *settings: Any) -> Any:
    _checked(name, data, sizes, given, weights, *settings[:2], 0.0, False, settings[-1])
    return _stack(name, data, sizes.array.tolist(), given, weights, *settings)


def _present(sizes: Term) -> Any:
    """For each step and sequence of packed data."""
    return ops.arange(sizes[0].item()) < sizes.unsqueeze(1)


def unpacked(grad: Term, shape: list[int], sizes: Term, batch_first: bool) -> Any:
    steps = shape[int(batch_first)]
    return ops._pad_packed_sequence(grad, sizes[:steps], batch_first, 0, steps)[0]


def packed(grad: Term, sizes: Term, batch_first: bool) -> Any:
    return grad.transpose(0, int(batch_first))[: sizes.shape[0]].index([_present(sizes)])


def unpadded(grad: Term, shapes: list[list[int]], batch_first: bool, side: str) -> list[Any]:
    rows = grad.unbind(int(not batch_first))
    return [row.narrow(0, 0 if side == "right" else row.shape[0] - n, n) for row, (n, *_) in zip(rows, shapes)]
