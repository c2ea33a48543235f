"""Products of matrices, and convolutions."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

from ndscript.runtime.native.fusion.graph import (
    Layer,
    Node,
    broadcast,
    expanded,
    need,
    permuted,
    require_real,
    reshaped,
    sliced,
    transposed,
    unsqueezed,
)
from ndscript.runtime.native.fusion.rules.table import Call, rule
from ndscript.runtime.native.fusion.rules.windows import per_axis, slid, windowed
from ndscript.runtime.native.kernels import depthwise, maps, products, windows, winograd
from ndscript.runtime.native.kernels.launching import Launches
from ndscript.runtime.native.kernels.maps import Epilogue
from ndscript.runtime.native.kernels.multiplying import MOST_DEPTH, MOST_TAPS
from ndscript.runtime.native.kernels.products import MOST_BATCH_AXES, Geometry
from ndscript.runtime.native.kernels.sizes import Shape, Size, count_of, example_of
from ndscript.runtime.native.kernels.strided import Strided, channels_last, dense, in_rows

_TINY, _FEW_TERMS = 256, 8  # A task for each of many such products would cost more than they do.


def _multiply(launches: Launches, given: list[Strided], target: Strided, epilogue: Epilogue) -> None:
    products.matrices(launches, given[0], given[1], target, epilogue)


def product(left: Node, right: Node) -> Node:
    """As `matmul`."""
    dtype = require_real(left, right)
    need(left.rank and right.rank)
    if right.rank == 1:
        return reshaped(product(left, unsqueezed(right, 1)), left.shape[:-1])
    if left.rank == 1:
        return reshaped(product(unsqueezed(left, 0), right), (*right.shape[:-2], right.shape[-1]))
    need(left.shape[-1] == right.shape[-2])
    batch = broadcast(left.shape[:-2], right.shape[:-2])
    shape = (*batch, left.shape[-2], right.shape[-1])
    if right.shape[-1] == 1 and left.shape[-2] != 1:  # One column would leave most lanes idle.
        return transposed(product(transposed(right), transposed(left)))
    if all(size == 1 for size in right.shape[:-2]):
        left, right = reshaped(left, (*batch, *left.shape[-2:])), reshaped(right, right.shape[-2:])
    elif isinstance(work := count_of(shape[-2:]) * left.shape[-1], int) and work < _TINY < example_of(count_of(batch)):
        need((depth := int(left.shape[-1])) <= _FEW_TERMS)
        return reduce(operator.add, (sliced(left, -1, at, 1) * sliced(right, -2, at, 1) for at in range(depth)))
    else:
        need(len(batch) <= MOST_BATCH_AXES)
        left, right = (expanded(side, (*batch, *side.shape[-2:])) for side in (left, right))
    return Layer(dtype, shape, [left, right], _multiply, in_rows(len(shape)))


def affine(rows: Node, weight: Node, bias: Node | None) -> Node:
    require_real(rows, bias)
    result = product(rows, weight)
    if bias is not None:
        need(broadcast(result.shape, bias.shape) == result.shape)
        result += bias
    if weight.rank == 2 and (bias is None or bias.rank <= 1):
        result.with_shape = lambda shape: affine(reshaped(rows, (*shape[:-1], rows.shape[-1])), weight, bias)
    return result


@rule("matmul mm bmm mv")
def _matmul(call: Call, left: Node, right: Node, *others: Any) -> Node:
    need(not others and (call.name != "bmm" or left.shape[0] == right.shape[0]))
    return affine(left, right, None)


@rule("linear")
def _linear(call: Call, rows: Node, weight: Node, bias: Node | None) -> Node:
    need(weight.rank == 2)
    return affine(rows, transposed(weight), bias)


@rule("addmm baddbmm")
def _addmm(call: Call, bias: Node, left: Node, right: Node, *factors: Any) -> Node:
    need(len(factors) == 2 and all(type(factor) in (int, float) for factor in factors) and factors[1])
    need(left.shape[:-2] == right.shape[:-2])
    if factors == (1, 1):
        return affine(left, right, bias)
    result: Node = product(left, right) * factors[1]
    need(require_real(bias, left) and broadcast(result.shape, bias.shape) == result.shape)
    beta: float = factors[0]
    return result + bias * beta if beta else result


@rule("einsum")
def _einsum(call: Call, equation: Any, *given: Any) -> Node:
    """Of two tensors, where each letter is in just two of the three terms, or in all."""
    need(isinstance(equation, str) and "->" in equation and "." not in equation and len(given[0]) == 2)
    *terms, wanted = equation.replace(" ", "").replace("->", ",").split(",")
    (first, second), sizes = terms, dict[str, Size]()
    for term, tensor in zip(terms, given[0]):
        need(len(set(term)) == len(term) == tensor.rank)
        need(all(sizes.setdefault(letter, size) == size for letter, size in zip(term, tensor.shape)))
    batch, rows, columns = (
        [x for x in wanted if (x in first, x in second) == where] for where in ((1, 1), (1, 0), (0, 1))
    )
    summed = [letter for letter in first if letter not in wanted]
    need(summed and set(summed) == set(second) - set(wanted))

    def arranged(tensor: Node, term: str, *groups: list[str]) -> Node:
        tensor = permuted(tensor, [term.index(letter) for group in (batch, *groups) for letter in group])
        return reshaped(
            tensor, [*map(sizes.__getitem__, batch), *(count_of(map(sizes.__getitem__, group)) for group in groups)]
        )

    result = product(arranged(given[0][0], first, rows, summed), arranged(given[0][1], second, summed, columns))
    letters = [*batch, *rows, *columns]
    return permuted(
        reshaped(result, [sizes[letter] for letter in letters]), [letters.index(letter) for letter in wanted]
    )


@rule("conv1d conv2d conv3d convolution _convolution _convolution_mode conv_transpose1d conv_transpose2d")
def _convolution(call: Call, source: Node, weight: Node, bias: Node | None, *settings: Any) -> Node:
    require_real(source, weight, bias)
    need(source.rank == weight.rank > 2)
    rank, groups, padding = source.rank - 2, int(call.named("groups")), call.named("padding")
    stride, dilation = (per_axis(call.named(name), rank) for name in ("stride", "dilation"))
    window = tuple(map(int, weight.shape[2:]))
    if isinstance(padding, str):
        margins = [spread * (size - 1) * (padding == "same") for spread, size in zip(dilation, window)]
        need(not any(margin % 2 for margin in margins))
        padding = [margin // 2 for margin in margins]
    geometry = Geometry(stride, per_axis(padding, rank), dilation)
    weight = reshaped(weight, (*map(int, weight.shape[:2]), *window))
    if call.named("transposed", "transpose" in call.name):
        result = _transposed(source, weight, geometry, groups, per_axis(call.named("output_padding"), rank))
    else:
        result = convolved(source, weight, geometry, groups)
    if bias is None:
        return result
    need(bias.shape == result.shape[1:2])
    return result + reshaped(bias, (*bias.shape, *[1] * rank))


def convolved(source: Node, weight: Node, geometry: Geometry, groups: int) -> Node:
    outputs, channels, *window = map(int, weight.shape)
    need(source.shape[1] == channels * groups and not outputs % groups)
    shape = (source.shape[0], outputs, *map(slid, source.shape[2:], window, *geometry))
    taps = count_of(window)
    if channels == 1 and outputs == groups > 1 and depthwise.suits(window, geometry):
        convolve = depthwise.convolution
    elif winograd.suits(source.dtype, (outputs, channels, *window), geometry, groups, shape):
        convolve = winograd.convolution
    else:
        need(taps <= MOST_TAPS or channels * taps <= MOST_DEPTH)
        convolve = products.convolution

    def launch(launches: Launches, given: list[Strided], target: Strided, epilogue: Epilogue) -> None:
        sizes = (outputs, channels, *window)
        convolve(launches, given[0], replace(given[1], shape=sizes), geometry, target, epilogue)

    return Layer(source.dtype, shape, [source, weight], launch, channels_last(len(shape)))


def _transposed(source: Node, weight: Node, geometry: Geometry, groups: int, extra: Sequence[int]) -> Node:
    """Each pixel is multiplied by all taps, and each output then adds up the products that land on it."""
    channels, outputs, *window = map(int, weight.shape)
    need(groups == 1 and source.shape[1] == channels and len(window) <= 2 and max(window) <= windows.MOST_TAPS)
    lengths = zip(source.shape[2:], window, *geometry, extra)
    sizes = [
        (size - 1) * step - 2 * margin + spread * (taps - 1) + more + 1
        for size, taps, step, margin, spread, more in lengths
    ]
    shape: Shape = (source.shape[0], outputs, *sizes)
    order = channels_last(len(shape))

    def launch(launches: Launches, given: list[Strided], target: Strided, epilogue: Epilogue) -> None:
        pixels, columns = given[0].permuted(order), outputs * count_of(window)
        right = maps.as_shape(launches, given[1].permuted(order), (channels, columns))
        products.matrices(launches, pixels, right, spread := dense(target.dtype, (*pixels.shape[:-1], columns)), None)
        apart = [outputs * count_of(window[axis + 1 :]) * target.width for axis in range(len(window))]
        image = spread.permuted([order.index(axis) for axis in range(len(order))])
        windowed(launches, "scaled", windows.spreading, window, zip(*geometry, apart), image, target, epilogue)

    return Layer(source.dtype, shape, [source, weight], launch, order)
