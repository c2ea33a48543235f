"""Convolutions in which each channel of an image has one kernel of its own."""

from itertools import product

import numpy as np

from ndscript.runtime.core.values import Array
from ndscript.runtime.operators.layers.common import with_bias_tap
from ndscript.runtime.operators.layers.windows import Slide, padded
from ndscript.runtime.operators.views.memory import aligned

_BLOCK = 3 << 15  # Elements that should stay in the cache between a copy and a product.
_FEW = 1 << 15  # Elements of all the windows together, which are quicker copied at once.
_SHORT_ROW = 8  # Outputs. Up to this width, or twice that with a stride, it is faster with the channels last.
_MOST_TAPS, _VECTOR = 25, 16


def suits_channels_last(channels: int, across: Slide) -> bool:
    return across.steps <= _SHORT_ROW * min(across.stride, 2) and channels > 2 * across.steps


def with_channels_last(tensor: Array, weight: Array, down: Slide, across: Slide) -> Array:
    """Small images have no long runs, but their many channels do."""
    source = padded(tensor.transpose(0, 2, 3, 1), [(down.before, down.after), (across.before, across.after), (0, 0)])
    sample, row, pixel, item = source.strides
    shape = (len(source), down.steps, across.steps, down.kernel, across.kernel, len(weight))
    strides = (sample, row * down.stride, pixel * across.stride, row * down.dilation, pixel * across.dilation, item)
    view: Array = np.ndarray(shape, source.dtype, source, 0, strides)
    result: Array = np.einsum("nhwijc,ijc->nhwc", view, weight[:, 0].transpose(1, 2, 0).copy())
    return result.transpose(0, 3, 1, 2).copy()


def _phases(along: Slide) -> Slide:
    """Its taps are the inputs that lie a stride apart. Within one of those, a window moves one element at a time."""
    reach = (along.kernel - 1) * along.dilation // along.stride
    return along._replace(kernel=min(along.stride, along.kernel), dilation=1, steps=along.steps + reach)


def suits_runs(tensor: Array, down: Slide, across: Slide) -> bool:
    """The columns of one channel fit a few blocks, and are not mostly margin."""
    taps, positions = down.kernel * across.kernel, down.steps * across.steps
    area = _phases(down).steps * _phases(across).steps
    is_regular = all(1 in (along.stride, along.dilation) for along in (down, across))
    is_worth = taps * positions * len(tensor) * tensor.shape[1] > _FEW
    return is_regular and is_worth and area <= 3 * positions and taps <= _MOST_TAPS and taps * area <= 3 * _BLOCK


def _whole_rows(target: Array, source: Array) -> tuple[Array, Array]:
    """Views for a copy, with each row as one element if it has no gaps: numpy starts a loop for each row."""
    if not source.size or source.strides[-1] != source.itemsize:
        return target, source
    row = np.dtype((np.void, source.shape[-1] * source.itemsize))
    return target.view(row), source.view(row)


def by_runs(tensor: Array, weight: Array, bias: Array | None, down: Slide, across: Slide) -> Array:
    """A few channels at a time are padded, after which each tap is one run of memory, and so is quick to copy.

    A run goes on through the margins. The outputs that come of those are dropped.
    """
    (batch, channels), rows, pixels = tensor.shape[:2], _phases(down), _phases(across)
    kernels, length = weight.reshape(channels, 1, -1), down.steps * pixels.steps
    taps = kernels.shape[2]
    at_once = -(-channels // min(-(-channels * taps * length // _BLOCK), channels))
    if bias is not None:
        kernels = with_bias_tap(kernels, bias)
    columns = aligned((at_once, kernels.shape[2], length + -length % _VECTOR), tensor.dtype)[..., :length]
    columns[:, taps:] = 1
    by_tap = columns[:, :taps].reshape(at_once, down.kernel, across.kernel, length, copy=False)
    copies = []
    for row, pixel in product(range(rows.kernel), range(pixels.kernel)):
        plane = np.zeros((at_once, rows.steps + 1, pixels.steps), tensor.dtype)
        (within, sources), target = zip(rows.tap(row), pixels.tap(pixel)), by_tap[:, row :: down.stride]
        target, (channel, line, item) = target[:, :, pixel :: across.stride], plane.strides
        strides = (channel, line * down.dilation, item * across.dilation, item)
        runs: Array = np.ndarray(target.shape, plane.dtype, plane, 0, strides)
        copies.append((*_whole_rows(plane[:, *within], tensor[:, :, *sources]), target, runs))
    products = aligned((at_once, 1, length), tensor.dtype)
    result = np.empty((batch, channels, down.steps, across.steps), tensor.dtype)
    lines, outputs = _whole_rows(result, products.reshape(at_once, down.steps, -1)[..., : across.steps])
    for sample, start in product(range(batch), range(0, channels, at_once)):
        chosen = slice(first := min(start, channels - at_once), first + at_once)  # The last block overlaps.
        for inside, source, target, runs in copies:
            inside[...] = source[sample, chosen]
            target[...] = runs
        np.matmul(kernels[chosen], columns, products)
        lines[sample, chosen] = outputs
    return result
