"""Sampling an image at the points of a grid, whose coordinates run from -1 to 1 and name the last dimension first."""

from functools import partial
from itertools import product
from math import prod
from typing import Any

import numpy as np

from ndscript.runtime.dispatch.declaration import operator
from ndscript.runtime.dispatch.dtype_rules import computed, matching
from ndscript.runtime.operators.layers.common import FLOATS, require_rank, require_shape
from ndscript.runtime.operators.layers.interpolation import cubic
from ndscript.runtime.operators.layers.windows import padded
from ndscript.runtime.shape_rules import windows as window_rules
from ndscript.runtime.values import Array

_LINEAR, _NEAREST, _CUBIC = range(3)
_ZEROS, _BORDER, _REFLECTION = range(3)


def _brought_inside(points: Array, size: int, padding: int, aligned: bool) -> Array:
    if padding == _ZEROS:
        return points
    if padding == _REFLECTION and size > 1:
        edge, span = (0, size - 1) if aligned else (-0.5, size)
        travelled = abs(points - edge) % (2 * span)
        points = np.minimum(travelled, 2 * span - travelled) + edge
    return np.fmin(np.fmax(points, 0), size - 1)


def _taps(grid: Array, size: int, mode: int, padding: int, aligned: bool) -> list[tuple[Array, Array | int]]:
    """The positions and weights along one dimension. The position `size` stands for everything outside."""
    points = (grid + 1) * ((size - 1) / 2) if aligned else (grid + 1) * (size / 2) - 0.5
    taps: list[tuple[Array, Array | int]]
    if mode == _CUBIC:
        lower = np.floor(points)
        taps = [
            (_brought_inside(lower + offset, size, padding, aligned), cubic(abs(points - lower - offset)))
            for offset in (-1, 0, 1, 2)
        ]
    else:
        points = _brought_inside(points, size, padding, aligned)
        lower = np.floor(points)
        share = points - lower
        taps = [(np.rint(points), 1)] if mode == _NEAREST else [(lower, 1 - share), (lower + 1, share)]
    return [(np.where((at >= 0) & (at < size), at, size).astype(np.intp), weight) for at, weight in taps]


def _sample(ranks: tuple[int, ...], tensor: Array, grid: Array, mode: int, padding: int, aligned: bool) -> Array:
    require_rank("grid_sample", tensor, *ranks)
    batch, channels, *sizes = tensor.shape
    if grid.ndim != tensor.ndim or len(grid) != batch or grid.shape[-1] != len(sizes) or 0 in sizes:
        raise RuntimeError(f"grid_sample: the grid {list(grid.shape)} does not suit the input {list(tensor.shape)}")
    if mode not in range(3) or padding not in range(3):
        raise RuntimeError(f"grid_sample: the modes are numbered from 0 to 2, but got {mode} and {padding}")
    if mode == _CUBIC and len(sizes) != 2:
        raise RuntimeError("grid_sample: bicubic interpolation needs a 4D input")
    strides = [prod(size + 1 for size in sizes[axis:]) for axis in range(len(sizes) + 1)]
    planes = padded(tensor, [(0, 1)] * len(sizes)).reshape(batch, channels, strides[0])
    points = grid.reshape(batch, prod(grid.shape[1:-1]), len(sizes))
    taps = [_taps(points[..., -1 - axis], size, mode, padding, aligned) for axis, size in enumerate(sizes)]
    result = np.zeros((batch, channels, points.shape[1]), tensor.dtype)
    term = np.empty_like(result)
    for corner in product(*taps):
        positions: Any = sum(at * stride for (at, _), stride in zip(corner, strides[1:]))
        for source, chosen, target in zip(planes, positions, term):
            source.take(chosen, 1, target, "clip")
        if mode != _NEAREST:
            weights: Any = prod(weight for _, weight in corner)
            term *= weights[:, None]
        result += term
    return result.reshape(batch, channels, *grid.shape[1:-1])


for _suffix, _ranks in (("", (4, 5)), ("_2d", (4,)), ("_3d", (5,))):
    operator(
        f"grid_sampler{_suffix}(Tensor input, Tensor grid, int interpolation_mode, int padding_mode,"
        " bool align_corners) -> Tensor",
        dtypes=FLOATS,
        result=matching,
        shape=window_rules.sampled,
    )(partial(_sample, _ranks))


@operator(
    "affine_grid_generator(Tensor theta, SymInt[] size, bool align_corners) -> Tensor",
    dtypes=FLOATS,
    result=computed,
    shape=window_rules.affine_grid,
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
