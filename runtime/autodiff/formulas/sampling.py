"""Sampling a picture at the points of a grid, as a weighted sum of gathered pixels."""

import math
from functools import reduce
from itertools import product
from typing import Any

from ndscript.runtime.autodiff.terms import Term, ops
from ndscript.typesys.dtypes import CODES

_LINEAR, _NEAREST, _CUBIC = range(3)
_ZEROS, _BORDER, _REFLECTION = range(3)
_SHARPNESS = -0.75  # Of the cubic kernel.


def _brought_inside(points: Term, size: int, padding: int, aligned: bool) -> Any:
    if padding == _REFLECTION and size > 1:
        edge, period = 0 if aligned else -0.5, 2 * (size - aligned)
        travelled = (points - edge).abs().remainder(period)
        points = travelled.minimum(period - travelled) + edge
    return points if padding == _ZEROS else points.nan_to_num(0.0).hardtanh(0, size - 1)


def _cubic(distance: Term, is_near: bool) -> Any:
    if is_near:
        return ((_SHARPNESS + 2) * distance - (_SHARPNESS + 3)) * distance.square() + 1
    return _SHARPNESS * (distance - 1) * (distance - 2).square()


def _taps(grid: Term, size: int, mode: int, padding: int, aligned: bool) -> list[tuple[Any, Any]]:
    """The places and weights along one dimension."""
    points = (grid + 1) * ((size - aligned) / 2) - (0 if aligned else 0.5)
    points = points if mode == _CUBIC else _brought_inside(points, size, padding, aligned)
    if mode == _NEAREST:
        return [(points.detach().round(), points.nan_to_num().hardtanh(0, 0) + 1)]  # The grid gets a gradient of zeros.
    lower = points.detach().floor()
    share = points - lower
    if mode == _LINEAR:
        return [(lower, 1 - share), (lower + 1, share)]
    return [
        (_brought_inside(lower + step, size, padding, aligned), _cubic(distance, step in (0, 1)))
        for step, distance in zip(range(-1, 3), (1 + share, share, 1 - share, 2 - share))
    ]


def grid_sample(name: str, tensor: Term, grid: Term, mode: int, padding: int, aligned: bool) -> Any:
    getattr(ops, name)(tensor.detach(), grid.detach()[:, :0], mode, padding, aligned)  # It checks the call.
    batch, channels, *sizes = tensor.shape
    points, pixels, along_each = grid.flatten(1, -2).unsqueeze(1), math.prod(sizes), []
    planes = ops.constant_pad_nd(tensor.flatten(2), [0, 1])  # A zero, for whatever is outside.
    for axis, size in enumerate(sizes):
        stride = math.prod(sizes[axis + 1 :])
        along_each.append(
            [
                (ops.where((place >= 0) & (place < size), place.to(CODES["int64"]) * stride, pixels), weight)
                for place, weight in _taps(points[..., -1 - axis], size, mode, padding, aligned)
            ]
        )
    terms = (
        planes.gather(2, reduce(ops.add, offsets).clamp_max(pixels).expand([-1, channels, -1]))
        * reduce(ops.mul, weights)
        for offsets, weights in (zip(*corner) for corner in product(*along_each))
    )
    return reduce(ops.add, terms).reshape([batch, channels, *grid.shape[1:-1]])


def affine_grid(grad: Term, shape: list[int], aligned: bool) -> Any:
    rank = len(shape) - 2
    points = ops.affine_grid_generator(ops.eye(rank, rank + 1, dtype=grad.dtype)[None], [1, *shape[1:]], aligned)
    return grad.flatten(1, -2).mT() @ ops.constant_pad_nd(points.flatten(0, -2), [0, 1], 1.0)
