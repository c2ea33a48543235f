"""Reductions, and the layers that scale a tensor by its own."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from ndscript.runtime.native.fusion.graph import (
    Layer,
    Node,
    axis_of,
    converted,
    expanded,
    mapped,
    need,
    reduced,
    require_real,
    reshaped,
    transposed,
)
from ndscript.runtime.native.fusion.rules.table import Call, rule
from ndscript.runtime.native.kernels import rows
from ndscript.runtime.native.kernels.launching import Launches
from ndscript.runtime.native.kernels.maps import Epilogue
from ndscript.runtime.native.kernels.sizes import Size, Symbol, count_of
from ndscript.runtime.native.kernels.strided import Strided, in_rows, picked
from ndscript.runtime.native.tensors.formulas import ARITHMETIC


def _divided(call: Call, total: Node, count: Size) -> Node:
    return total / (call.scalar(count, total.dtype) if isinstance(count, Symbol) else count)


def mean(call: Call, tensor: Node, axes: Iterable[int]) -> Node:
    require_real(tensor)
    return _divided(call, reduced("sum", tensor, listed := list(axes)), count_of(picked(tensor.shape, listed)))


def _square(tensor: Node) -> Node:
    return mapped(ARITHMETIC["square"], tensor)


def _inverse_root(variance: Node, epsilon: float) -> Node:
    return mapped(ARITHMETIC["rsqrt"], variance + epsilon)


@rule("sum mean amax amin var std norm linalg_vector_norm")
def _reduce(call: Call, tensor: Node, *others: Any) -> Node:
    need(
        isinstance(tensor, Node) and tensor.rank and call.dtype == require_real(tensor) and call.named("dtype") is None
    )
    axes = sorted(axis_of(dim, tensor.rank) for dim in call.named("dim") or range(tensor.rank))
    if call.name in ("var", "std"):
        correction = call.named("correction", call.named("unbiased"))
        count = count_of(picked(tensor.shape, axes)) - (1 if correction is None else int(correction))
        need(type(correction) is not float and count > 0)
        # Squares may be beyond float32 where their root is not. Each use converts anew, so that nothing is stored.
        centred = converted(tensor, "float64") - mean(call, converted(tensor, "float64"), axes)
        result = _divided(call, reduced("sum", _square(centred), axes), count)
    elif call.name.endswith("norm"):
        need(call.named("p", call.named("ord")) == 2)
        result = reduced("sum", _square(tensor), axes)
    else:
        result = mean(call, tensor, axes) if call.name == "mean" else reduced(call.name[-3:], tensor, axes)
    if call.name.endswith(("std", "norm")):
        result = mapped(ARITHMETIC["sqrt"], result)
    result = converted(result, tensor.dtype)
    return (
        result
        if call.named("keepdim")
        else reshaped(result, [n for at, n in enumerate(result.shape) if at not in axes])
    )


@rule("any all")
def _quantify(call: Call, tensor: Node, dims: Any = None, keeps: bool = False) -> Node:
    need(isinstance(tensor, Node) and tensor.rank and tensor.dtype == "bool" and dims != [])
    listed = range(tensor.rank) if dims is None else dims if isinstance(dims, list) else [dims]
    axes = sorted(axis_of(dim, tensor.rank) for dim in listed)
    result = converted(reduced("max" if call.name == "any" else "min", converted(tensor, "float32"), axes), "bool")
    return result if keeps else reshaped(result, [n for at, n in enumerate(result.shape) if at not in axes])


def _along_rows(body: Callable[..., None], tensor: Node, *more: Any) -> Node:
    def launch(launches: Launches, given: list[Strided], target: Strided, epilogue: Epilogue) -> None:
        rows.each_row(launches, body, given[0], target, epilogue, *more)

    return Layer(require_real(tensor), tensor.shape, [tensor], launch, in_rows(tensor.rank))


@rule("softmax log_softmax _softmax _log_softmax")
def softmax(call: Call, tensor: Node, dim: Size, dtype: Any = None) -> Node:
    need(not isinstance(dtype, Symbol))
    tensor = converted(tensor, call.dtype) if dtype else tensor
    axis, body = axis_of(dim, tensor.rank), rows.log_softmax if "log" in call.name else rows.softmax
    return transposed(_along_rows(body, transposed(tensor, axis, -1)), axis, -1)


def _scaled(tensor: Node, weight: Node | None, bias: Node | None) -> Node:
    require_real(tensor, weight, bias)
    tensor = tensor if weight is None else tensor * weight
    return tensor if bias is None else tensor + bias


def _last_axes(tensor: Node, sizes: Sequence[Size], *parameters: Node | None) -> range:
    need(sizes and tensor.shape[-len(sizes) :] == tuple(sizes))
    need(all(parameter is None or parameter.shape == tuple(sizes) for parameter in parameters))
    return range(tensor.rank - len(sizes), tensor.rank)


@rule("layer_norm")
def layer_norm(call: Call, tensor: Node, sizes: list[Size], weight: Any, bias: Any, epsilon: float, *_: bool) -> Node:
    first = _last_axes(tensor, sizes, weight, bias)[0]
    flat = reshaped(tensor, (*tensor.shape[:first], count_of(sizes)))
    return _scaled(reshaped(_along_rows(rows.normalise, flat, float(epsilon)), tensor.shape), weight, bias)


@rule("rms_norm")
def _rms_norm(call: Call, tensor: Node, sizes: list[Size], weight: Any, epsilon: float | None) -> Node:
    squares = mean(call, _square(tensor), _last_axes(tensor, sizes, weight))
    return _scaled(
        tensor * _inverse_root(squares, float(np.finfo(tensor.dtype).eps) if epsilon is None else epsilon), weight, None
    )


def _per_channel(tensor: Node, *parameters: Node | None) -> list[Any]:
    need(tensor.rank > 1 and all(given is None or given.shape == tensor.shape[1:2] for given in parameters))
    return [given and reshaped(given, (*given.shape, *[1] * (tensor.rank - 2))) for given in parameters]


@rule("batch_norm")
def _batch_norm(call: Call, tensor: Node, *given: Any) -> Node:
    require_real(tensor, *given[:4])
    weight, bias, centre, variance = _per_channel(tensor, *given[:4])
    need(not call.named("training") and centre and variance)
    return _scaled(tensor - centre, _scaled(_inverse_root(variance, call.named("eps")), weight, None), bias)


@rule("group_norm instance_norm")
def _group_norm(call: Call, tensor: Node, *given: Any) -> Node:
    need(tensor.rank > 2 and call.named("use_input_stats", True) and call.named("running_mean") is None)
    weight, bias = _per_channel(tensor, call.named("weight"), call.named("bias"))
    images, channels, *sizes = tensor.shape
    groups, ones = call.named("num_groups", channels), [1] * len(sizes)
    need(groups > 0 and count_of(sizes) > 1)
    split = reshaped(tensor, (images, groups, channels // groups, *sizes))
    centre = mean(call, split, axes := range(2, split.rank))
    scale = _inverse_root(mean(call, _square(split - centre), axes), call.named("eps"))
    centre, scale = (
        reshaped(expanded(node, (*split.shape[:3], *ones)), (images, channels, *ones)) for node in (centre, scale)
    )
    return _scaled(tensor - centre, _scaled(scale, weight, None), bias)
