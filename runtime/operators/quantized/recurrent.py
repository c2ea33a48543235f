"""Dynamically quantised LSTM, GRU and RNN: the floating cells, with quantised linear layers for their products."""

from collections.abc import Iterator
from itertools import accumulate
from typing import Any

import numpy as np

from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.declaration import family, operator
from ndscript.runtime.dispatch.traits import Aliasing
from ndscript.runtime.operators.quantized.linear import PackedLinear, linear
from ndscript.runtime.operators.quantized.packed import Packed, checked_bias
from ndscript.runtime.operators.quantized.tensors import Quantized
from ndscript.typesys import types
from ndscript.typesys.schema import foreign_type
from ndscript.typesys.types import ListType

family(inspects=())  # Packed weights have no methods that a script could define.


class PackedCell(Packed):
    """One layer in one direction. The linear layers hold the biases too, and it is theirs that count."""

    name = "__torch__.torch.classes.rnn.CellParamsBase"
    state_type = types.TupleType(
        [types.STR, *map(ListType, (types.TENSOR, types.FLOAT, types.INT, foreign_type(PackedLinear.name)))]
    )

    def __init__(self, input_: PackedLinear, hidden: PackedLinear, *rest: Any) -> None:
        """`rest` is empty for float16, and otherwise the two biases and `reduce_range`."""
        self.input, self.hidden, self.biases, self.reduces_range = input_, hidden, list(rest[:2]), any(rest[2:])

    def restore(self, state: Any) -> None:
        match state:
            case ("quantized_dynamic", [_, _] as biases, [], [] | [int()] as flags, [one, other]):
                rest = [*biases, *flags]
            case ("quantized_fp16", [], [], [], [one, other]):
                rest = []
            case _:
                raise RuntimeError("the state of a quantised recurrent layer has a form that ndscript does not know")
        for layer in (one, other):
            if not (isinstance(layer, PackedLinear) and hasattr(layer, "weight")):
                raise RuntimeError("a quantised recurrent layer lacks its weights")
            if isinstance(layer.weight, Quantized) != bool(rest):
                raise RuntimeError("the weights of a quantised recurrent layer are not of the kind that it names")
        for bias in rest[:2]:
            checked_bias(np.empty(()) if bias is None else bias, len(one.weight))
        PackedCell.__init__(self, one, other, *rest)

    def state(self) -> tuple[Any, ...]:
        kind, flags = ("quantized_dynamic", [int(self.reduces_range)]) if self.biases else ("quantized_fp16", [])
        return kind, [*self.biases], [], flags, [self.input, self.hidden]

    def tensors(self) -> Iterator[tuple[str, Array]]:
        for suffix, layer in (("ih", self.input), ("hh", self.hidden)):
            yield from ((f"{name}_{suffix}", tensor) for name, tensor in layer.tensors())


def _step(name: str, packed: PackedCell, from_input: Array, state: list[Array]) -> list[Array]:
    from ndscript.runtime.operators.layers.recurrent import CELLS  # Every archive's loading imports this module.

    cell, shapes = CELLS[name], [list(each.shape) for each in state]
    rows, width = len(from_input), packed.hidden.weight.shape[1]
    is_fitting = from_input.shape == (rows, cell.gates * width) == (rows, len(packed.hidden.weight))
    if not is_fitting or shapes != [[rows, width]] * cell.states or any(each.dtype != np.float32 for each in state):
        raise RuntimeError(f"quantised {name}: the float32 state {shapes} does not suit the input and the weights")
    return list(cell.step(from_input, linear(state[0], packed.hidden, packed.reduces_range), state))


def _stack(name: str, data: Array, sizes: list[int], initial: Any, cells: list[PackedCell], *options: Any) -> Any:
    """On packed data. There is no dropout between the layers, since these are never trained."""
    (_, layers, _, _, is_bidirectional), states = options[:5], initial if isinstance(initial, list) else [initial]
    directions = 1 + is_bidirectional
    wanted = layers * directions, sizes[0]
    if layers < 1 or len(cells) != wanted[0] or not states or any(s.ndim != 3 or s.shape[:2] != wanted for s in states):
        shapes = [list(each.shape) for each in states]
        raise RuntimeError(f"quantised {name}: the state {shapes} does not suit {len(cells)} cells and {sizes[0]} rows")
    finals, steps = [each.copy() for each in states], list(zip(accumulate(sizes, initial=0), sizes))
    for layer in range(layers):
        outputs = np.empty((len(data), directions, states[0].shape[2]), np.float32)
        for direction in range(directions):
            packed = cells[index := layer * directions + direction]
            projected = linear(data, packed.input, packed.reduces_range)
            for start, rows in steps[:: 1 - 2 * direction]:
                state = [each[index, :rows] for each in finals]
                for kept, new in zip(state, _step(name, packed, projected[start : start + rows], state)):
                    kept[...] = new
                outputs[start : start + rows, direction] = state[0]
        data = outputs.reshape(len(data), directions * outputs.shape[2])
    return data, *finals


def _declare_cell(name: str, state: str, results: str, bias: str) -> None:
    weights = f"{PackedLinear.name} w_ih, {PackedLinear.name} w_hh, Tensor {bias}_ih, Tensor {bias}_hh"

    @operator(
        f"quantized::quantized_{name}_cell_dynamic(Tensor input, {state} hx, {weights}) -> {results}",
        aliasing=Aliasing.NONE,
    )
    def once(tensor: Array, given: Any, input_: PackedLinear, hidden: PackedLinear, *biases: Array) -> Any:
        states = given if isinstance(given, list) else [given]
        states = _step(name, PackedCell(input_, hidden, *biases, True), linear(tensor, input_, True), states)
        return tuple(states) if isinstance(given, list) else states[0]


def _declare_layers(name: str, state: str, results: str, more: str) -> None:
    options = f"{state} hx, {PackedCell.name}[] params, bool has_biases, int num_layers, float dropout, bool train"
    options += ", bool bidirectional"

    @operator(
        f"quantized_{name}.input(Tensor input, {options}, bool batch_first{more}) -> {results}", aliasing=Aliasing.NONE
    )
    def over_batch(tensor: Array, *rest: Any) -> tuple[Array, ...]:
        batch_first = rest[7]
        if tensor.ndim != 3 or not tensor.shape[batch_first]:
            raise RuntimeError(f"quantised {name} takes 3 dimensions and at least one step, not {list(tensor.shape)}")
        tensor = tensor.swapaxes(0, batch_first)
        length, batch, width = tensor.shape
        outputs, *finals = _stack(name, tensor.reshape(length * batch, width), [batch] * length, *rest)
        return outputs.reshape(length, batch, outputs.shape[1]).swapaxes(0, batch_first), *finals

    @operator(
        f"quantized_{name}.data(Tensor data, Tensor batch_sizes, {options}{more}) -> {results}", aliasing=Aliasing.NONE
    )
    def over_packed(data: Array, batch_sizes: Array, *rest: Any) -> Any:
        from ndscript.runtime.operators.layers.packing import checked_batch_sizes

        return _stack(name, data, checked_batch_sizes(name, data, batch_sizes).tolist(), *rest)


operator(
    f"quantized::make_quantized_cell_params_dynamic({PackedLinear.name} w_ih, {PackedLinear.name} w_hh, Tensor bias_ih,"
    f" Tensor bias_hh, bool reduce_range=False) -> {PackedCell.name}"
)(PackedCell)
_declare_cell("lstm", "Tensor[]", "(Tensor, Tensor)", "bias")
for _name in ("gru", "rnn_tanh", "rnn_relu"):
    _declare_cell(_name, "Tensor", "Tensor", "b")
_declare_layers("lstm", "Tensor[]", "(Tensor, Tensor, Tensor)", ", *, ScalarType? dtype=None, bool use_dynamic=False")
_declare_layers("gru", "Tensor", "(Tensor, Tensor)", "")
