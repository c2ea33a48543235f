"""Weighted sums of neighbouring elements of a large tensor, as products with matrices that are zero outside a band.

Most of such a product is wasted on the zeros, but BLAS does it in less time than numpy takes for a pass for each tap.
"""

from math import isfinite, prod

import numpy as np

from ndscript.runtime.core.values import Array
from ndscript.runtime.operators.layers.windows import Slide

_LARGE = 1 << 15
_BLOCK = 1 << 17  # Elements that should stay in the cache between a copy and a product.
_RUN = 16  # Outputs from one product, along a dimension that is resized.
_BAND = 4  # Rows of output from one product of a convolution.


def suits_bands(tensor: Array) -> bool:
    """The zeros would spread an infinity or a NaN. A sum of squares is the quickest test, and errs on the safe side."""
    return tensor.size >= _LARGE and tensor.dtype.kind == "f" and isfinite(np.vdot(tensor, tensor))


def blend_by_bands(tensor: Array, axis: int, positions: Array, weights: Array) -> Array:
    """A run of outputs depends on a run of inputs, and is their product with a small matrix of mostly zeros."""
    lines = np.ascontiguousarray(tensor).reshape(prod(tensor.shape[:axis]), tensor.shape[axis], -1)
    result = np.empty((len(lines), len(positions), lines.shape[2]), tensor.dtype)
    for start in range(0, len(positions), _RUN):
        run = slice(start, start + _RUN)
        first, last = positions[run].min(), positions[run].max()
        band = np.zeros((len(positions[run]), last + 1 - first), tensor.dtype)
        np.add.at(band, (np.arange(len(band))[:, None], positions[run] - first), weights[run])
        if lines.shape[2] == 1:
            np.matmul(lines[:, first : last + 1, 0], band.T, result[:, run, 0])
        else:
            np.matmul(band, lines[:, first : last + 1], result[:, run])
    return result.reshape(*tensor.shape[:axis], -1, *tensor.shape[axis + 1 :])


def suits_depthwise(tensor: Array, down: Slide, across: Slide) -> bool:
    """The kernel is tall enough to gain, and each product is worth a call and fits a few blocks."""
    if down.dilation > 1 or down.stride > 2 or not _BAND <= down.kernel <= down.size or down.steps < _BAND:
        return False
    taps = down.kernel * across.steps
    return taps >= 128 and taps * across.kernel <= 4 * _BLOCK and suits_bands(tensor)


def depthwise_by_bands(tensor: Array, weight: Array, down: Slide, across: Slide) -> Array:
    """Copies the image only for each horizontal tap. The vertical ones are a band in a matrix of a few rows."""
    batch, channels = tensor.shape[:2]
    tiles, reach = -(-down.steps // _BAND), (_BAND - 1) * down.stride + down.kernel
    bands = np.zeros((channels, 1, _BAND, reach, across.kernel), tensor.dtype)
    for row in range(_BAND):
        bands[:, :, row, row * down.stride :][:, :, : down.kernel] = weight
    bands = bands.reshape(channels, 1, _BAND, -1)
    width = across.kernel * across.steps
    tiles_at_once = min(max(_BLOCK // (_BAND * down.stride * width), 1), tiles)
    height = (tiles_at_once - 1) * _BAND * down.stride + reach
    at_once = -(-channels // -(-channels * height * width // _BLOCK))
    buffer = np.zeros((at_once, height, across.kernel, across.steps), tensor.dtype)
    plane, line, *inner = buffer.strides
    shape = (at_once, tiles_at_once, reach * across.kernel, across.steps)
    matrices: Array = np.ndarray(shape, buffer.dtype, buffer, 0, (plane, line * _BAND * down.stride, *inner))
    result = np.empty((batch, channels, tiles, _BAND, across.steps), tensor.dtype)
    taps = [across.tap(index) for index in range(across.kernel)]
    for tile in range(0, tiles, tiles_at_once):
        top = tile * _BAND * down.stride - down.before
        rows, above = tensor[:, :, max(top, 0) : max(top + height, 0)], max(-top, 0)
        inside = buffer[:, above : above + rows.shape[2]]
        buffer[:, above + rows.shape[2] :] = 0
        for sample, start in np.ndindex(batch, -(-channels // at_once)):
            chosen = slice(first := min(start * at_once, channels - at_once), first + at_once)
            for index, (steps, positions) in enumerate(taps):
                inside[:, :, index, steps] = rows[sample, chosen, :, positions]
            np.matmul(bands[chosen], matrices[:, : tiles - tile], result[sample, chosen, tile : tile + tiles_at_once])
    return np.ascontiguousarray(result.reshape(batch, channels, -1, across.steps)[:, :, : down.steps])
