"""The geometry of a window that slides over the last dimensions of a tensor, as in convolution, pooling and unfold.

A tap is one position inside the window. Kernels loop over taps, never over windows: each tap is one slice of the input.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ndscript.runtime.core.values import Array

Sizes = tuple[int, ...]
_LARGE = 1 << 17  # Elements from which filling only the margins is quicker than filling everything.


def per_axis(name: str, role: str, values: Sequence[int], rank: int, least: int) -> Sizes:
    """An argument such as `stride`, with one value for each spatial dimension. A single value serves them all."""
    if len(values) not in (1, rank):
        raise RuntimeError(f"{name} expects {role} to be one integer or a list of {rank}, but got {list(values)}")
    if min(values) < least:
        raise RuntimeError(f"{name} expects {role} to be at least {least}, but got {list(values)}")
    return tuple(values) * (rank // len(values))


class Slide(NamedTuple):
    """How a window moves along one dimension."""

    size: int
    kernel: int
    stride: int
    before: int  # The padding at the start. That at the end is whatever `steps` windows need.
    dilation: int
    steps: int

    @property
    def after(self) -> int:
        return max((self.steps - 1) * self.stride + (self.kernel - 1) * self.dilation + 1 - self.before - self.size, 0)

    def tap(self, index: int) -> tuple[slice, slice]:
        """The windows in which this tap is not in the padding, and the positions that it has in them."""
        offset = index * self.dilation - self.before
        first = max(-(offset // self.stride), 0)
        stop = min((self.size - 1 - offset) // self.stride + 1, self.steps)
        if stop <= first:
            return slice(0, 0), slice(0, 0)
        return slice(first, stop), slice(
            offset + first * self.stride, offset + (stop - 1) * self.stride + 1, self.stride
        )


def slide(size: int, kernel: int, stride: int, before: int, after: int, dilation: int, ceil: bool = False) -> Slide:
    room = size + before + after - (kernel - 1) * dilation - 1
    steps = (room + (stride - 1) * ceil) // stride + 1
    if ceil and (steps - 1) * stride >= size + before:  # A last window may not start in the padding.
        steps -= 1
    return Slide(size, kernel, stride, before, dilation, steps)


def padded(tensor: Array, margins: Sequence[tuple[int, int]], fill: Any = 0) -> Array:
    """A new tensor, with a margin before and after each of the last dimensions."""
    lead = tensor.ndim - len(margins)
    shape = list(tensor.shape)
    inside = [slice(None)] * lead
    for axis, (before, after) in enumerate(margins, lead):
        inside.append(slice(before, before + shape[axis]))
        shape[axis] += before + after
    result = np.empty(shape, tensor.dtype)
    if tensor.size < _LARGE:
        result.fill(fill)
    else:
        for axis in range(lead, tensor.ndim):
            along = result.swapaxes(0, axis)
            along[: inside[axis].start] = along[inside[axis].stop :] = fill
    result[tuple(inside)] = tensor
    return result


@lru_cache(maxsize=256)
def _layout(shape: Sizes, itemsize: int, slides: tuple[Slide, ...]) -> tuple[list[tuple[int, int]], Sizes, Sizes]:
    """The margins, if there are any, and the shape and strides of the windows in the padded tensor."""
    lead = shape[: -len(slides)]
    margins = [(along.before, along.after) for along in slides]
    sizes = lead + tuple(along.before + along.size + along.after for along in slides)
    units = [itemsize * prod(sizes[axis + 1 :]) for axis in range(len(sizes))]
    spatial = list(zip(slides, units[len(lead) :]))
    return (
        margins if any(map(any, margins)) else [],
        (*lead, *(along.kernel for along in slides), *(along.steps for along in slides)),
        (
            *units[: len(lead)],
            *(along.dilation * unit for along, unit in spatial),
            *(along.stride * unit for along, unit in spatial),
        ),
    )


def windows(tensor: Array, slides: Sequence[Slide], fill: Any = 0) -> Array:
    """A view of every window, shaped `[..., *kernel, *steps]`. It may share memory with `tensor`."""
    margins, shape, strides = _layout(tensor.shape, tensor.itemsize, tuple(slides))
    source = padded(tensor, margins, fill) if margins else np.ascontiguousarray(tensor)
    return np.ndarray(shape, source.dtype, source, 0, strides) if source.size else np.empty(shape, source.dtype)


def overlap_add(columns: Array, slides: Sequence[Slide]) -> Array:
    """The reverse of `windows`: puts each window back in its place, and adds where they overlap."""
    rank = len(slides)
    result = np.zeros(columns.shape[: -2 * rank] + tuple(along.size for along in slides), columns.dtype)
    taps = [[(index, *along.tap(index)) for index in range(along.kernel)] for along in slides]
    for tap in product(*taps):
        indices, steps, positions = zip(*tap)
        place = result[(..., *positions)]
        place += columns[(..., *indices, *steps)]
    return result
