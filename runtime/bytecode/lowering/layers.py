"""Layers whose checks can be made once, where all their shapes are known."""

from __future__ import annotations

from typing import Any

import numpy as np

from ndscript.runtime.bytecode.lowering.rule import Call, NumpyCode, lowering
from ndscript.runtime.mir.facts import as_tensor
from ndscript.runtime.operators.layers.convolution import planned
from ndscript.runtime.operators.layers.dense import linear
from ndscript.runtime.operators.layers.normalisation import by_statistics
from ndscript.runtime.operators.layers.recurrent import lstm_step
from ndscript.runtime.operators.linear_algebra.products import TINY


@lowering("linear")
def _linear(call: Call) -> NumpyCode | None:
    """Of one short row, as in a control loop, where the checks would take as long as the product."""
    if not call.is_float(0, 1, 2) or call.rank() != 2 or not call.count(1) or not 1 < (call.count() or 0) <= TINY:
        return None
    (rows, inputs), weight, bias = (tensor.shape for tensor in call.tensors)
    if rows != 1 or len(bias) != 1 or weight != (*bias, inputs):
        return None
    return NumpyCode("add(t := a.dot(b.T), c, t)", {"add": np.add})


@lowering("conv1d", "conv2d")
def _convolution(call: Call) -> NumpyCode | None:
    places = [0, 1] if call.facts[2] is None else [0, 1, 2]
    settings, groups, name = [call.ints(place) for place in (3, 4, 5)], call.facts[6], call.operator.name[6:]
    if not call.is_float(*places) or None in (*map(call.count, places), *settings) or type(groups) is not int:
        return None
    shapes: list[Any] = [*(call.tensors[place].shape for place in places), None]
    try:
        convolve = planned(name, *shapes[:3], *settings, groups)
    except RuntimeError:
        return None
    return NumpyCode("convolve(a, b, c)", {"convolve": convolve}) if call.rank() == int(name[4]) + 2 else None


@lowering("batch_norm")
def _batch_norm(call: Call) -> NumpyCode | None:
    shape, places = call.tensors[0].shape, [place for place in (1, 2) if call.facts[place] is not None] + [3, 4]
    if call.facts[5] is not False or not call.is_float(0, *places) or not call.count() or len(shape) < 2:
        return None
    if any(call.tensors[place].shape != shape[1:2] for place in places):
        return None
    code = f"normalise(t := a.reshape(planes), b, c, d, e, h{', t' * (0 in call.spare)}).reshape(shape)"
    names = {"normalise": by_statistics, "planes": (*shape[:2], -1), "shape": shape}
    return NumpyCode(f"{code} if a.flags.c_contiguous else GENERAL", names)


@lowering("lstm_cell")
def _lstm_cell(call: Call) -> NumpyCode | None:
    state = [as_tensor(part.fact) for part in call.displays.get(call.node.operands[1], ())]
    if len(state) != 2 or not call.is_float(0, 2, 3, 4, 5) or call.rank() != 2 or state[0].rank != 2:
        return None
    (rows, inputs), width = call.tensors[0].shape, state[0].shape[1]
    if not type(rows) is type(inputs) is type(width) is int or state[0] != state[1]:
        return None
    wanted = [(rows, width), (4 * width, inputs), (4 * width, width), (4 * width,), (4 * width,)]
    if [tensor.shape for tensor in (state[0], *call.tensors[2:])] != wanted or state[0].dtype != call.tensors[0].dtype:
        return None
    return NumpyCode("step(linear(a, c, e), linear((t := b)[0], d, f), t)", {"step": lstm_step, "linear": linear})
