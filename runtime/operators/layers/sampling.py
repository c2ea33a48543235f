"""Sampling an image at the points of a grid, whose coordinates run from -1 to 1 and name the last dimension first.

Like torch, this finds the place of a point in the grid's own precision, even a half one: the rounding decides which
pixel is the nearest. The pixels are blended in single precision at least.
"""

from functools import partial, reduce
from itertools import product
from math import prod
from typing import Any

import numpy as np

from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.declaration import operator
from ndscript.runtime.dispatch.dtype_rules import computed, matching
from ndscript.runtime.dispatch.shortcuts import constant
from ndscript.runtime.operators import scratch
from ndscript.runtime.operators.layers.common import FLOATS, require_rank, require_shape
from ndscript.runtime.operators.layers.interpolation import cubic
from ndscript.runtime.operators.layers.windows import padded
from ndscript.runtime.operators.pointwise.selection import clamped
from ndscript.runtime.operators.reductions.axes import has_nan
from ndscript.runtime.shape_rules import windows as window_rules
from ndscript.typesys.dtypes import INT32, INT64, DType, name_of, widened

_LINEAR, _NEAREST, _CUBIC = range(3)
_ZEROS, _BORDER, _REFLECTION = range(3)
_MARGIN = 2  # Of zeros around the image, where two neighbouring taps fit.
_MOST_PIXELS = {"float16": 2048, "bfloat16": 256}  # Along a dimension. Beyond, these types cannot name each pixel.
_BLOCK = 1 << 15  # Points, whose offsets and weights stay in the cache.


def _suits_half(sizes: list[int], dtype: DType) -> bool:
    """Whether torch has an answer to follow. It counts the pixels of a plane in 16 bits, and reads garbage beyond."""
    return max(sizes) <= _MOST_PIXELS[name_of(dtype)] and (len(sizes) == 3 or prod(sizes) <= 2**15)


def _places(grid: Array, size: int, aligned: bool) -> Array:
    """In pixels."""
    dtype = grid.dtype
    points: Array = (grid + constant(1, dtype)) * constant((size - aligned) / 2, dtype)
    return points if aligned else points - constant(0.5, dtype)


def _brought_inside(points: Array, size: int, padding: int, aligned: bool) -> Array:
    """The result is in single precision at least."""
    if padding == _REFLECTION and size > 1:
        edge, period = constant(0 if aligned else -0.5, points.dtype), constant(2 * (size - aligned), points.dtype)
        travelled = abs(points - edge)
        if not travelled.max(initial=0) < period:  # A remainder is slow, and seldom needed.
            travelled %= period
        points = np.minimum(travelled, period - travelled) + edge
    points = points.astype(widened(points.dtype), copy=False)
    return points if padding == _ZEROS else _within(points, 0, size - 1)


def _within(points: Array, low: int, high: int) -> Array:
    """A NaN goes to the lower end."""
    result = clamped(points, constant(low, points.dtype), constant(high, points.dtype))
    if result.size and has_nan(result):
        result[result != result] = low
    return result


def _taps(
    grid: Array, size: int, stride: int, whole: DType, mode: int, padding: int, aligned: bool
) -> list[tuple[Array, Any]]:
    """The offsets and weights along one dimension. Whatever is outside falls in the margin."""

    def offsets(at: Array) -> Array:
        result = _within(at, -_MARGIN, size).astype(whole)
        result += _MARGIN
        result *= stride
        return result

    points = _places(grid, size, aligned)
    if mode == _CUBIC:
        points = points.astype(widened(points.dtype), copy=False)
        lower = np.floor(points)
        return [
            (offsets(_brought_inside(lower + step, size, padding, aligned)), cubic(abs(points - lower - step)))
            for step in (-1, 0, 1, 2)
        ]
    points = _brought_inside(points, size, padding, aligned)
    if mode == _NEAREST:
        return [(offsets(np.rint(points)), 1)]
    lower = np.floor(points)
    first, share = offsets(lower), points - lower
    return [(first, 1 - share), (first + stride, share)]


def _sample(ranks: tuple[int, ...], tensor: Array, grid: Array, mode: int, padding: int, aligned: bool) -> Array:
    require_rank("grid_sample", tensor, *ranks)
    batch, channels, *sizes = tensor.shape
    if grid.ndim != tensor.ndim or len(grid) != batch or grid.shape[-1] != len(sizes) or 0 in sizes:
        raise RuntimeError(f"grid_sample: the grid {list(grid.shape)} does not suit the input {list(tensor.shape)}")
    if mode not in range(3) or padding not in range(3):
        raise RuntimeError(f"grid_sample: the modes are numbered from 0 to 2, but got {mode} and {padding}")
    if mode == _CUBIC and len(sizes) != 2:
        raise RuntimeError("grid_sample: bicubic interpolation needs a 4D input")
    if (wide := widened(tensor.dtype)) != tensor.dtype:
        tensor, grid = tensor.astype(wide), grid if _suits_half(sizes, grid.dtype) else grid.astype(wide)
    strides = [prod(size + 2 * _MARGIN for size in sizes[axis:]) for axis in range(len(sizes) + 1)]
    planes = padded(tensor, [(_MARGIN, _MARGIN)] * len(sizes)).reshape(batch, channels, strides[0])
    points = grid.reshape(batch, prod(grid.shape[1:-1]), len(sizes))
    result = np.empty((batch, channels, points.shape[1]), tensor.dtype)
    whole = INT32 if strides[0] < 2**31 else INT64  # Arithmetic on the narrow one is vectorised.
    together = max(_BLOCK // max(points.shape[1], 1), 1)
    for first, start in product(range(0, batch, together), range(0, points.shape[1], _BLOCK)):
        samples, run = slice(first, first + together), slice(start, start + _BLOCK)
        block, total = points[samples, run], result[samples, :, run]
        taps = [
            _taps(block[..., -1 - axis], size, strides[axis + 1], whole, mode, padding, aligned)
            for axis, size in enumerate(sizes)
        ]
        term = np.empty(total.shape, total.dtype)
        for number, corner in enumerate(product(*taps)):
            offsets, weights = zip(*corner)
            for source, chosen, target in zip(planes[samples], reduce(np.add, offsets), term):
                source.take(chosen, 1, target, "wrap")  # The quickest mode. All offsets are in range.
            if mode == _NEAREST:
                total[...] = term
            elif number:
                total += np.multiply(term, reduce(np.multiply, weights)[:, None], term)
            else:
                np.multiply(term, reduce(np.multiply, weights)[:, None], total)
    return result.reshape(batch, channels, *grid.shape[1:-1])


for _suffix, _ranks in (("", (4, 5)), ("_2d", (4,)), ("_3d", (5,))):
    operator(
        f"grid_sampler{_suffix}(Tensor input, Tensor grid, int interpolation_mode, int padding_mode,"
        " bool align_corners) -> Tensor",
        dtypes=FLOATS,
        result=matching._replace(widens=False),
        shape=window_rules.sampled,
        scratch=scratch.sampled,
        decomposition=f"sampling.grid_sample('grid_sampler{_suffix}', *arguments)",
    )(partial(_sample, _ranks))


@operator(
    "affine_grid_generator(Tensor theta, SymInt[] size, bool align_corners) -> Tensor",
    dtypes=FLOATS,
    result=computed,
    shape=window_rules.affine_grid,
    derivative="sampling.affine_grid(grad, size, align_corners)",
)
def affine_grid(theta: Array, shape: list[int], aligned: bool) -> Array:
    if len(shape) not in (4, 5) or min(shape) < 1:
        raise RuntimeError(f"affine_grid expects 4 or 5 positive sizes, but got {shape}")
    batch, _, *sizes = shape
    rank = len(sizes)
    require_shape("affine_grid", "theta", theta, (batch, rank, rank + 1))
    points = np.ones((*sizes, rank + 1), theta.dtype)
    for axis, size in enumerate(reversed(sizes)):
        reach = 1 if aligned and size > 1 else (size - 1) / size
        points[..., axis] = np.linspace(-reach, reach, size).reshape(size, *[1] * axis)
    return (points.reshape(-1, rank + 1) @ theta.mT).reshape(batch, *sizes, rank)
