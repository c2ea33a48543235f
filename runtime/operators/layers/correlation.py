"""The arithmetic of convolution, as matrix products.

The windows of the input are copied into the columns of a matrix (im2col), which the kernels multiply. That matrix is
as many times larger than the input as the kernel has taps, so it is made a block at a time, in one reused buffer.
"""

from collections.abc import Sequence
from math import prod

import numpy as np

from ndscript.runtime.operators.layers.windows import Slide, overlap_add, padded, windows
from ndscript.runtime.values import Array

# Elements in a block of columns. It should stay in the cache between the copy and the product...
_BLOCK = 1 << 16
# ...but BLAS packs the kernels anew for each product, which only pays over this many columns.
_COLUMNS_PER_PRODUCT = 512


def correlate(tensor: Array, weight: Array, slides: Sequence[Slide], groups: int) -> Array:
    """Convolves a batch that is not empty."""
    batch = len(tensor)
    steps = [along.steps for along in slides]
    kernels = weight.reshape(groups, len(weight) // groups, -1)
    depth, positions = kernels.shape[2], prod(steps)
    result: Array
    if depth == weight.shape[1] and not any(along.before or along.after for along in slides):
        sampled = tensor[(..., *(slice(None, None, along.stride) for along in slides))]
        result = _multiply(kernels, sampled.reshape(batch, groups, depth, positions))
    elif batch * groups * depth * positions <= _BLOCK or (groups == 1 and positions < _FEW_COLUMNS):
        result = _multiply(kernels, windows(tensor, slides).reshape(batch, groups, depth, positions))
    else:
        result = _multiply_in_blocks(tensor, kernels, slides)
    return result.reshape(batch, len(weight), *steps)


_FEW_COLUMNS = 32


def _multiply(kernels: Array, columns: Array) -> Array:
    batch, groups, depth, positions = columns.shape
    if batch == 1 or positions >= _FEW_COLUMNS:
        return np.matmul(kernels, columns)
    joined = np.matmul(kernels, columns.transpose(1, 2, 0, 3).reshape(groups, depth, batch * positions))
    return np.ascontiguousarray(joined.reshape(groups, -1, batch, positions).transpose(2, 0, 1, 3))


def _flat_windows(tensor: Array, down: Slide, across: Slide) -> tuple[Array, list[tuple[int, slice]]]:
    """The windows of a convolution that keeps the width, and the taps and steps at which they must be zeroed.

    With no padding between the rows, a tap is one long run of memory, which copies several times faster than short
    rows do. Where it should see padding, it sees the end of the neighbouring row instead.
    """
    source = padded(tensor, [(down.before + 1, down.after + 1), (0, 0)])
    *lead, row, item = source.strides
    shape = (*source.shape[:2], down.kernel, across.kernel, down.steps, across.steps)
    strides = (*lead, down.dilation * row, across.dilation * item, row, item)
    view: Array = np.ndarray(shape, source.dtype, source, row - across.before * item, strides)
    shifts = (tap * across.dilation - across.before for tap in range(across.kernel))
    return view, [
        (tap, slice(-shift) if shift < 0 else slice(-shift, None)) for tap, shift in enumerate(shifts) if shift
    ]


def _keeps_width(slides: Sequence[Slide]) -> bool:
    if len(slides) != 2:
        return False
    down, across = slides
    return down.stride == across.stride == 1 and across.steps == across.size >= max(across.before, across.after)


def _multiply_in_blocks(tensor: Array, kernels: Array, slides: Sequence[Slide]) -> Array:
    groups, outputs, depth = kernels.shape
    view, wrapped = _flat_windows(tensor, *slides) if _keeps_width(slides) else (windows(tensor, slides), [])
    view = view.reshape(len(view), groups, -1, *view.shape[2:], copy=False)
    rank, rows = len(slides), slides[0].steps
    width = prod(along.steps for along in slides[1:])
    row_blocks = max(rows * width // max(_BLOCK // depth, _COLUMNS_PER_PRODUCT), 1)
    rows_at_once = -(-rows // row_blocks)
    groups_at_once = min(max(_BLOCK // (depth * rows_at_once * width), 1), groups)
    buffer = np.empty(groups_at_once * depth * rows_at_once * width, tensor.dtype)
    result = np.empty((len(view), groups, outputs, rows * width), tensor.dtype)
    taps = (slice(None),) * (rank + 1)
    for sample, products in zip(view, result):
        for group in range(0, groups, groups_at_once):
            chosen = slice(group, group + groups_at_once)
            for row in range(0, rows, rows_at_once):
                block = sample[(chosen, *taps, slice(row, row + rows_at_once))]
                columns = buffer[: block.size].reshape(block.shape)
                columns[...] = block
                for tap, outside in wrapped:
                    columns[..., tap, :, outside] = 0
                target = products[chosen, :, row * width : (row + rows_at_once) * width]
                np.matmul(kernels[chosen], columns.reshape(len(block), depth, -1), out=target)
    return result


def correlate_transposed(tensor: Array, weight: Array, slides: Sequence[Slide], groups: int) -> Array:
    """Each position of the input gives a window of the output."""
    batch, channels, *steps = tensor.shape
    kernels = weight.reshape(groups, channels // groups, prod(weight.shape[1:])).transpose(0, 2, 1)
    columns = np.matmul(kernels, tensor.reshape(batch, groups, channels // groups, prod(steps)))
    return overlap_add(columns.reshape(batch, groups * weight.shape[1], *weight.shape[2:], *steps), slides)
