"""Quantised tensors of unsigned bytes. Each is a node of its integers, whose scale and zero point the plan knows.

Products are integer kernels. All else is a floating rule, between formulas that dequantise and quantise. Scales are
operands of those, not constants, so that all layers share one kernel.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ndscript.runtime.dispatch.traits import Quantised
from ndscript.runtime.native.fusion.graph import Layer, Node, Scaled, axis_of, mapped, need, reduced, reshaped
from ndscript.runtime.native.fusion.proxies import Tensor
from ndscript.runtime.native.fusion.rules.products import convolved
from ndscript.runtime.native.fusion.rules.table import TAKING_QUANTISED, Call, applied, rule
from ndscript.runtime.native.fusion.rules.views import joined
from ndscript.runtime.native.fusion.rules.windows import slid
from ndscript.runtime.native.kernels import integer_products, integer_winograd, maps
from ndscript.runtime.native.kernels.dots import best_dot
from ndscript.runtime.native.kernels.launching import Launches
from ndscript.runtime.native.kernels.maps import Epilogue
from ndscript.runtime.native.kernels.products import Geometry
from ndscript.runtime.native.kernels.sizes import Shape, count_of
from ndscript.runtime.native.kernels.strided import Strided, channels_last, in_rows
from ndscript.runtime.native.machine.assembly import BYTE, DOUBLE, I32, SINGLE, Value, intrinsic, least, most, select
from ndscript.runtime.native.machine.control import require
from ndscript.runtime.operators.quantized.linear import SMALLEST_SCALE
from ndscript.runtime.operators.quantized.packed import Packed, rescaling
from ndscript.runtime.operators.quantized.tensors import TIES_TO_EVEN_INTEGERS, Quantized, result_range

_REAL, _WHOLE = "float32", "int32"
_rounded = partial(intrinsic, "roundeven")


def _steps_of(byte: Value, zero_point: Value) -> Value:
    return (byte & 255).to(SINGLE) - zero_point


def _byte_of(real: Value, factor: Value, zero_point: Value, lowest: Value) -> Value:
    """NaN becomes the highest, as in the plain operators."""
    return most(least(255, _rounded(real * factor) + zero_point), lowest).to(I32).to(BYTE)


def _number(call: Call, value: Any) -> Node:
    return call.guards.constant(np.array(value, np.float32))


def _scaled(call: Call, proxy: Any) -> Scaled:
    need(isinstance(proxy, Tensor) and proxy.scaling and 0 not in proxy.shape)
    return Scaled(call.guards.integers_of(proxy), *proxy.scaling)


def _steps(call: Call, tensor: Scaled) -> Node:
    return mapped(_steps_of, tensor.node, _number(call, tensor.zero_point), dtype=_REAL, working=(_WHOLE, _REAL))


def _reals(call: Call, proxy: Any) -> Node:
    tensor = _scaled(call, proxy)
    return _steps(call, tensor) * _number(call, tensor.scale)


def _quantised(call: Call, reals: Node, scale: Any, zero_point: Any, factor: Node | None = None) -> Scaled:
    """`factor` makes steps of `reals`, if the inverse of the scale does not."""
    need(type(scale) is float and reals.dtype == _REAL)
    factor = factor or _number(call, np.float32(1) / np.float32(scale))
    limits = (_number(call, number) for number in (int(zero_point), int(zero_point) * call.name.endswith("_relu")))
    return Scaled(mapped(_byte_of, reals, factor, *limits, dtype="uint8", working=[_REAL] * 4), scale, int(zero_point))


@rule("quantize_per_tensor")
def _quantize(call: Call, tensor: Node, scale: Any, zero_point: Any, code: Any) -> Scaled:
    need(not isinstance(zero_point, Node) and int(code))
    return _quantised(call, tensor, scale, zero_point)


rule("dequantize", takes_proxies=True)(_reals)


def _as_proxy(node: Node, like: Tensor) -> Tensor:
    return Tensor(np.dtype(node.dtype), like.shape, like.strides, node)


@rule("size shape dim numel", takes_proxies=True)
def _query(call: Call, first: Any, *rest: Any) -> Any:
    return applied(replace(call, proxies=[_as_proxy(_scaled(call, first).node, first), *rest]))


@rule(TAKING_QUANTISED, takes_proxies=True)
def _ordinary(call: Call, first: Any, *rest: Any) -> Any:
    assert call.operator
    name, form = call.operator.name, call.operator.traits.quantised
    tensor = _scaled(call, first[0] if isinstance(first, list) and first else first)

    def on(operand: Any) -> Any:
        return applied(replace(call, proxies=[operand, *rest]))

    if call.name in ("contiguous", "clone", "detach", "alias"):
        return tensor._replace(node=mapped(maps.same, tensor.node))
    if form is Quantised.INTEGERS:
        moved = on(_as_proxy(tensor.node, first))
        return [tensor._replace(node=node) for node in moved] if type(moved) is list else tensor._replace(node=moved)
    scale, zero_point = result_range(name, tensor.scale, tensor.zero_point, np.dtype(np.uint8))
    if form is Quantised.STEPS:
        steps = on(_as_proxy(_steps(call, tensor), first))
        if name in TIES_TO_EVEN_INTEGERS:
            steps = mapped(_rounded, steps + (zero := _number(call, zero_point))) - zero
        return _quantised(call, steps, scale, zero_point, _number(call, 1))
    reals = [_as_proxy(_reals(call, item), item) for item in (first if isinstance(first, list) else [first])]
    return _quantised(call, on(reals if isinstance(first, list) else reals[0]), scale, zero_point)


@rule("quantized::add quantized::add_relu quantized::mul quantized::mul_relu", takes_proxies=True)
def _binary(call: Call, one: Any, other: Any, *output: Any) -> Scaled:
    need(len(output) == 2)
    scale, zero_point = map(call.argument, output)
    if "add" in call.name:
        return _quantised(call, _reals(call, one) + _reals(call, other), scale, zero_point)
    left, right = _scaled(call, one), _scaled(call, other)
    factor = _number(call, np.float32(left.scale) * np.float32(right.scale) * (np.float32(1) / np.float32(scale)))
    return _quantised(call, _steps(call, left) * _steps(call, right), scale, zero_point, factor)


def _hardswish_of(real: Value) -> Value:
    return real * least(most(real + 3, 0), 6) / 6


@rule("quantized::hardswish", takes_proxies=True)
def _hardswish(call: Call, tensor: Any, *output: Any) -> Scaled:
    return _quantised(call, mapped(_hardswish_of, _reals(call, tensor)), *map(call.argument, output))


@rule("quantized::cat quantized::cat_relu", takes_proxies=True)
def _concatenate(call: Call, tensors: Any, dim: Any, *output: Any) -> Scaled:
    need(isinstance(tensors, list))
    given = zip(map(call.argument, output), _scaled(call, tensors[0])[1:])
    scale, zero_point = (first if wanted is None else wanted for wanted, first in given)
    parts = [_quantised(call, _reals(call, item), scale, zero_point).node for item in tensors]
    return Scaled(joined(parts, axis_of(call.argument(dim), parts[0].rank)), scale, int(zero_point))


def _packed(call: Call) -> Any:
    packed: Packed = call.guards.pinned(call.proxies[1], call.examples[1])
    need(type(packed.weight) is Quantized and packed.weight.size and not packed.weight.zero_points.any())
    return packed


def _difference(sums: Value, zero_point: Value, totals: Value) -> Value:
    return (sums - zero_point * totals).to(SINGLE)


def _sums(call: Call, source: Node, zero_point: int | Node, geometry: Geometry, shape: Shape, top: int = 255) -> Node:
    """Of the products of the steps, as floats. No element of `source` is above `top`."""
    weight = (packed := _packed(call)).weight
    is_matrix, last = weight.ndim == 2, channels_last(weight.ndim)
    taps = int(count_of(weight.shape[2:]))
    need(integer_products.padded_channels(weight.shape[1], taps) * taps <= integer_products.most_depth())
    if not (integers := weight.integers.transpose(last)).flags.c_contiguous:  # The layer's own are replaced.
        integers = np.ascontiguousarray(integers)
        packed.weight = weight.like(integers.transpose(np.argsort(last)))
    dot = best_dot(pairs_fit=2 * top * int(integers.max()) < 2**15 and 2 * top * int(integers.min()) >= -(2**15))
    by_winograd = integer_winograd.suits(dot, integers, geometry, shape)
    order = in_rows(len(shape)) if is_matrix else last

    def launch(launches: Launches, given: list[Strided], target: Strided, epilogue: Epilogue) -> None:
        pixels = maps.as_matrix(launches, given[0]) if is_matrix else given[0].permuted(last)
        padding = zero_point if isinstance(zero_point, int) else 0
        if by_winograd:
            integer_winograd.convolution(launches, dot, pixels, padding, given[1], geometry, target, epilogue)
        else:
            integer_products.convolution(launches, dot, pixels, padding, given[1], geometry, target, order, epilogue)

    sums = Layer(_WHOLE, shape, [source, call.guards.constant(integers)], launch, order, is_converted=True)
    totals = integers.sum(tuple(range(1, weight.ndim)), np.int32).reshape(-1, *[1] * (weight.ndim - 2))
    zero = call.guards.constant(np.array(zero_point, np.int32)) if isinstance(zero_point, int) else zero_point
    shifted = zero - dot.shift if dot.shift else zero
    return mapped(_difference, sums, shifted, call.guards.constant(totals), dtype=_REAL, working=[_WHOLE] * 3)


def _requantised(call: Call, sums: Node, source: Scaled, axes_after: int) -> Scaled:
    scale, zero_point = map(call.argument, call.proxies[-2:])
    need(type(scale) is float)
    parts = rescaling(_packed(call), source.scale, scale)
    offset, factor = (_number(call, part.reshape(-1, *[1] * axes_after)) for part in parts)
    return _quantised(call, sums + offset, scale, zero_point, factor)


def _linear_sums(call: Call, rows: Node, zero_point: int | Node, top: int = 255) -> Node:
    outputs, inputs = _packed(call).weight.shape
    need(rows.shape[-1] == inputs)
    return _sums(call, rows, zero_point, Geometry((), (), ()), (*rows.shape[:-1], outputs), top)


@rule("quantized::linear quantized::linear_relu", takes_proxies=True)
def _linear(call: Call, tensor: Any, *rest: Any) -> Scaled:
    source = _scaled(call, tensor)
    return _requantised(call, _linear_sums(call, source.node, source.zero_point), source, 0)


@rule(" ".join(f"quantized::conv{rank}d{relu}" for rank in "123" for relu in ("", "_relu")), takes_proxies=True)
def _convolution(call: Call, tensor: Any, *rest: Any) -> Scaled:
    source, packed = _scaled(call, tensor), _packed(call)
    (outputs, channels, *window), node = packed.weight.shape, source.node
    need(not packed.is_transposed and node.shape[1] == channels * packed.groups)
    if is_line := node.rank == 3:
        node = reshaped(node, (*node.shape[:2], 1, node.shape[2]))
    geometry = Geometry(packed.stride, packed.padding, packed.dilation)
    shape = (node.shape[0], outputs, *map(slid, node.shape[2:], window, *geometry))
    if packed.groups == 1:
        sums = _sums(call, node, source.zero_point, geometry, shape)
    else:  # These have few weights, and short sums.
        weight = mapped(maps.same, call.guards.constant(packed.weight.integers), dtype=_REAL)
        sums = convolved(_steps(call, source._replace(node=node)), weight, geometry, packed.groups)
    result = _requantised(call, sums, source, len(window))
    need(not is_line or shape[2] == 1)
    return result._replace(node=reshaped(result.node, (*shape[:2], shape[3]))) if is_line else result


def _step_size(low: Value, high: Value, top: Value) -> Value:
    require((high - low < float("inf")) & (high - low > -1))
    size = (most(high, 0) - least(low, 0)) / top
    return select(size.equals(0), 0.1, size)


def _zero_point(low: Value, size: Value, top: Value) -> Value:
    return least(most(_rounded(-least(low, 0) / size), 0), top).to(I32)


def _scale(size: Value) -> Value:
    return most(size.to(DOUBLE), SMALLEST_SCALE).to(SINGLE)


def _dynamic_byte(real: Value, inverse: Value, zero_point: Value) -> Value:
    return most(least(255, _rounded(real * inverse + zero_point)), 0).to(I32).to(BYTE)


def _inverse(scale: Value) -> Value:
    return 1 / scale


def _rectified(real: Value) -> Value:
    return most(real, 0)


@rule("quantized::linear_dynamic quantized::linear_relu_dynamic", takes_proxies=True)
def _dynamic_linear(call: Call, tensor: Any, _: Any, reduces_range: Any) -> Node:
    rows, packed, top = call.argument(tensor), _packed(call), 127 if call.argument(reduces_range) else 255
    need(isinstance(rows, Node) and rows.dtype == _REAL)
    low, high = (reshaped(reduced(how, rows, range(rows.rank)), ()) for how in ("min", "max"))
    size = mapped(_step_size, low, high, top, dtype="float64")
    zero_point = mapped(_zero_point, low, size, top, dtype=_WHOLE, working=["float64"] * 3)
    scale = mapped(_scale, size, dtype=_REAL, working=["float64"])
    source = mapped(_dynamic_byte, rows, mapped(_inverse, scale), zero_point, dtype="uint8", working=[_REAL] * 3)
    # The zero point is rounded, which can put the highest element one step above the range.
    result = _linear_sums(call, source, zero_point, min(top + 1, 255)) * (scale * _number(call, packed.weight.scales))
    if packed.bias is not None:
        result += call.guards.constant(packed.bias)
    return mapped(_rectified, result) if "relu" in call.name else result
