"""The arithmetic of convolution, as matrix products.

The windows of the input are copied into the columns of a matrix (im2col), which the kernels multiply. That matrix is
as many times larger than the input as the kernel has taps, so it is made a block at a time, in one reused buffer.
The copy is quick only in long runs without gaps, so the input is laid out to have them where it can be.
"""

import os
from collections.abc import Callable
from functools import cache
from math import prod

import numpy as np

from ndscript.runtime.core.values import Array
from ndscript.runtime.operators.layers import depthwise
from ndscript.runtime.operators.layers.bands import depthwise_by_bands, suits_depthwise
from ndscript.runtime.operators.layers.common import by_rows, with_bias_tap
from ndscript.runtime.operators.layers.windows import Sizes, Slide, overlap_add, padded, windows
from ndscript.runtime.operators.scratch import COLUMNS_PER_PRODUCT
from ndscript.runtime.operators.views.memory import aligned

_BLOCK = 1 << 17  # Elements in a block of columns, which should stay in the cache between the copy and the product.
_FEW_COLUMNS = 32  # Below this, the samples of a batch share one product.
_FEW_OUTPUTS = 32
_LARGE = 1 << 16  # Elements of a result, from which a pass over it is worth saving.
_FEW_POSITIONS = 4  # Up to here, a product for each position is quicker than packing the kernels for one.
_MOST_GATHERED = 1 << 12
_MOST_UNPACKED = 10**6  # Multiplications.
_ZERO = np.zeros(1, bool)

Convolution = Callable[[Array, Array, Array | None], Array]


@cache
def _multiplies_unpacked() -> bool:
    """With AVX-512, OpenBLAS multiplies small matrices where they lie, four times as quickly as a vector at a time."""
    found = np.show_config(mode="dicts")["SIMD Extensions"].get("found", ())
    return not {"AVX512_SKX", "X86_V4"}.isdisjoint(found) and "OPENBLAS_CORETYPE" not in os.environ


def by_positions(shape: Sizes, weight: Sizes, slides: tuple[Slide, ...], groups: int) -> Convolution | None:
    """For one sample with very few outputs, as in streaming, where calls cost more than arithmetic.

    The windows are gathered by indices that are worked out once. The index -1 is a zero that stands for all padding.
    """
    steps = [along.steps for along in slides]
    depth, positions = prod(weight[1:]), prod(steps)
    if shape[0] != 1 or groups != 1 or positions > _FEW_POSITIONS or not 1 < depth * positions <= _MOST_GATHERED:
        return None
    if prod(shape) > _MOST_GATHERED:
        return None
    places = windows(np.arange(prod(shape)).reshape(shape), slides, -1).reshape(depth, positions).T.copy()
    pads, kernels, outputs = places.min() < 0, (weight[0], depth), (1, weight[0], *steps)
    at_once = weight[0] * depth * positions <= _MOST_UNPACKED and _multiplies_unpacked()

    def convolve(tensor: Array, weight: Array, bias: Array | None) -> Array:
        source = np.concatenate((tensor, _ZERO), None, dtype=tensor.dtype) if pads else tensor
        rows = source.take(places)
        if positions == 1:
            result = weight.reshape(kernels).dot(rows[0])
            if bias is not None:
                result += bias
        else:
            matrix = weight.reshape(kernels)
            result = matrix.dot(rows.T) if at_once else np.matmul(matrix, rows[:, :, None])[:, :, 0].T.copy()
            if bias is not None:
                result += bias[:, None]
        output: Array = result.reshape(outputs)
        return output

    return convolve


def with_bias(result: Array, bias: Array | None) -> Array:
    if bias is not None:
        by_rows(np.add, result, bias.reshape((-1,) + (1,) * (result.ndim - 2)), result)
    return result


def correlate(tensor: Array, weight: Array, bias: Array | None, slides: tuple[Slide, ...], groups: int) -> Array:
    """Convolves a batch that is not empty. Where that saves a pass over the result, the bias is one more tap."""
    (batch, channels), steps = tensor.shape[:2], [along.steps for along in slides]
    kernels = weight.reshape(groups, len(weight) // groups, -1)
    depth, positions = kernels.shape[2], prod(steps)
    is_depthwise = len(slides) == 2 and groups == len(weight) == channels
    suits_tap = groups == 1 and 4 * depth < batch * positions > _LARGE // len(weight)
    result: Array
    if depth == weight.shape[1] and not any(along.before or along.after for along in slides):
        sampled = tensor[:, :, *(slice(None, None, along.stride) for along in slides)]
        columns = sampled.reshape(batch, groups, depth, positions)
        if bias is not None and suits_tap and 3 * depth <= len(weight):
            columns = np.concatenate((columns, np.ones((batch, 1, 1, positions), tensor.dtype)), 2)
            kernels, bias = with_bias_tap(kernels, bias), None
        result = _multiply(kernels, columns)
    elif is_depthwise and depthwise.suits_channels_last(channels, slides[1]):
        result = depthwise.with_channels_last(tensor, weight, *slides)
    elif is_depthwise and depthwise.suits_runs(tensor, *slides):
        return depthwise.by_runs(tensor, weight, bias, *slides)
    elif is_depthwise and suits_depthwise(tensor, *slides):
        result = depthwise_by_bands(tensor, weight, *slides)
    elif batch * groups * depth * positions <= _BLOCK // 8 or (groups == 1 and positions < _FEW_COLUMNS):
        result = _multiply(kernels, windows(tensor, slides).reshape(batch, groups, depth, positions))
    elif len(slides) == 2 and groups == 1 and _has_few_outputs(weight, *slides):
        result = _multiply_by_rows(tensor, weight, *slides)
    else:
        if bias is not None and suits_tap:
            kernels, bias = with_bias_tap(kernels, bias), None
        result = _multiply_in_blocks(tensor, kernels, slides)
    return with_bias(result.reshape(batch, len(weight), *steps), bias)


def _multiply(kernels: Array, columns: Array) -> Array:
    batch, groups, depth, positions = columns.shape
    if batch == 1 or positions >= _FEW_COLUMNS:
        result: Array = np.matmul(kernels, columns, order="C")
        return result
    joined = kernels @ columns.transpose(1, 2, 0, 3).reshape(groups, depth, batch * positions)
    return np.ascontiguousarray(joined.reshape(groups, -1, batch, positions).transpose(2, 0, 1, 3))


def _flat_rows(tensor: Array, down: Slide, across: Slide) -> tuple[Array, list[tuple[int, slice]]]:
    """The windows of a convolution that keeps the width, and the horizontal taps and steps at which to zero them.

    With no padding between the rows, a tap is one run of memory. Where it should see padding, it sees the end of the
    neighbouring row instead.
    """
    source = padded(tensor, [(down.before + 1, down.after + 1), (0, 0)])
    *lead, row, item = source.strides
    shape = (*source.shape[:2], down.kernel, across.kernel, down.steps, across.steps)
    strides = (*lead, down.dilation * row, across.dilation * item, row, item)
    view: Array = np.ndarray(shape, source.dtype, source, row - across.before * item, strides)
    shifts = (tap * across.dilation - across.before for tap in range(across.kernel))
    zeroed = [(tap, slice(-shift) if shift < 0 else slice(-shift, None)) for tap, shift in enumerate(shifts) if shift]
    return view, zeroed


def _keeps_width(down: Slide, across: Slide) -> bool:
    return down.stride == across.stride == 1 and across.steps == across.size >= max(across.before, across.after)


def _has_few_outputs(weight: Array, down: Slide, across: Slide) -> bool:
    outputs, inputs = weight.shape[:2]
    row = (inputs * across.kernel + outputs * down.kernel) * across.steps
    fits = row * down.kernel * down.dilation <= _BLOCK
    return outputs <= min(_FEW_OUTPUTS, 2 * inputs) and down.kernel > 1 and _keeps_width(down, across) and fits


def _multiply_by_rows(tensor: Array, weight: Array, down: Slide, across: Slide) -> Array:
    """With few kernels, the copy takes longer than the product. So only the horizontal taps are copied.

    Each row of the kernels is a kernel of its own, and their products are added up with a shift.
    """
    (outputs, inputs), width, reach = weight.shape[:2], across.steps, (down.kernel - 1) * down.dilation
    view, zeroed = _flat_rows(tensor, down._replace(kernel=1, steps=down.steps + reach), across)
    kernels = weight.transpose(2, 0, 1, 3).reshape(down.kernel * outputs, -1)
    at_once = -(-down.steps // -(-down.steps * width * sum(kernels.shape) // (4 * _BLOCK)))
    columns = aligned((inputs, 1, across.kernel, at_once + reach, width), tensor.dtype)
    products = np.empty((len(kernels), (at_once + reach) * width), tensor.dtype)
    first, second, *others = (
        part[:, tap * down.dilation * width :][:, : at_once * width]
        for tap, part in enumerate(np.split(products, down.kernel))
    )
    result = np.empty((len(tensor), outputs, down.steps * width), tensor.dtype)
    for sample, block in np.ndindex(len(tensor), -(-down.steps // at_once)):
        row = min(block * at_once, down.steps - at_once)  # The last block overlaps, so as to be full too.
        columns[...] = view[sample, ..., row : row + at_once + reach, :]
        for tap, outside in zeroed:
            columns[..., tap, :, outside] = 0
        np.matmul(kernels, columns.reshape(kernels.shape[1], -1), products)
        sums = np.add(first, second, result[sample, :, row * width : (row + at_once) * width])
        for other in others:
            sums += other
    return result


def _multiply_in_blocks(tensor: Array, kernels: Array, slides: tuple[Slide, ...]) -> Array:
    """The kernels of a single group may end with a bias."""
    groups, outputs, depth = kernels.shape
    inputs = tensor.shape[1] // groups
    kernel, (rows, *inner) = [along.kernel for along in slides], [along.steps for along in slides]
    width = prod(inner)
    row_blocks = max(rows * width // max(_BLOCK // depth, COLUMNS_PER_PRODUCT), 1)
    rows_at_once = -(-rows // row_blocks)
    groups_at_once = min(max(_BLOCK // (depth * rows_at_once * width), 1), groups)
    flat = len(slides) == 2 and _keeps_width(*slides)
    view, zeroed = _flat_rows(tensor, *slides) if flat else (windows(tensor, slides), [])
    whole, filled = aligned((groups_at_once * depth, rows_at_once, *inner), tensor.dtype), inputs * prod(kernel)
    whole[groups_at_once * filled :] = 1
    buffer = whole[: groups_at_once * filled].reshape(-1, *kernel, rows_at_once, *inner)
    result = np.empty((len(tensor), groups, outputs, rows * width), tensor.dtype)
    taps = (slice(None),) * len(slides)
    for row in range(0, rows, rows_at_once):
        band, columns = view[:, :, *taps, row : row + rows_at_once], buffer[:, *taps, : rows - row]
        blanks = [columns[..., tap, :, outside] for tap, outside in zeroed]
        matrices = whole[:, : rows - row].reshape(groups_at_once, depth, -1, copy=False)
        products = result[..., row * width : (row + rows_at_once) * width]
        for sample in range(len(tensor)):
            for start in range(0, groups, groups_at_once):
                first = min(start, groups - groups_at_once)  # The last block overlaps, so as to be full too.
                last = first + groups_at_once
                columns[...] = band[sample, first * inputs : last * inputs]
                for blank in blanks:
                    blank.fill(0)
                np.matmul(kernels[first:last], matrices, products[sample, first:last])
    return result


def correlate_transposed(tensor: Array, weight: Array, slides: tuple[Slide, ...], groups: int) -> Array:
    """Each position of the input gives a window of the output."""
    batch, channels, *steps = tensor.shape
    kernels = weight.reshape(groups, channels // groups, prod(weight.shape[1:])).mT
    columns = kernels @ tensor.reshape(batch, groups, channels // groups, prod(steps))
    return overlap_add(columns.reshape(batch, groups * weight.shape[1], *weight.shape[2:], *steps), slides)
