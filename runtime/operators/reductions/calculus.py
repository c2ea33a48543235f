"""Differences, gradients and integrals of sampled functions."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ndscript.runtime.core.values import Array, Scalar
from ndscript.runtime.dispatch.declaration import operator
from ndscript.runtime.dispatch.dispatcher import converted
from ndscript.runtime.dispatch.dtype_rules import floating, irregular, promoted
from ndscript.runtime.operators import scratch
from ndscript.runtime.operators.pointwise.families import NUMBERS
from ndscript.runtime.operators.reductions.axes import axes_of, sliced
from ndscript.runtime.operators.reductions.scans import running
from ndscript.runtime.operators.reductions.summation import total
from ndscript.runtime.operators.views.axes import axis as wrap_dim
from ndscript.runtime.operators.views.axes import existing_axis, resized
from ndscript.runtime.operators.views.memory import in_rows
from ndscript.runtime.shape_rules import reductions as reduction_rules
from ndscript.typesys.dtypes import BOOL, COMPLEX, EVERY, FLOATING, HALVES, result_type, widened


@operator(
    "diff(Tensor self, int n=1, int dim=-1, Tensor? prepend=None, Tensor? append=None) -> Tensor",
    dtypes=EVERY,
    result=promoted,
    shape=reduction_rules.differences,
    decomposition="reductions.differences(self, n, dim, prepend, append)",
)
def diff(tensor: Array, order: int, dim: int, before: Array | None, after: Array | None) -> Array:
    if not tensor.ndim:
        raise RuntimeError("diff expects input to be at least one-dimensional")
    if order < 0:
        raise RuntimeError(f"diff: order must be non-negative but got {order}")
    axis = wrap_dim(dim, tensor.ndim)
    parts = [part for part in (before, tensor, after) if part is not None]
    for part in parts:
        if part.ndim != tensor.ndim or sliced(part, axis, 0, 0).shape != sliced(tensor, axis, 0, 0).shape:
            raise RuntimeError(f"diff cannot join shapes {list(part.shape)} and {list(tensor.shape)} along dim {axis}")
    if not order:
        return tensor.copy()
    joined = np.concatenate(parts, axis) if len(parts) > 1 else tensor
    return in_rows(np.diff(joined, max(1, min(order, joined.shape[axis])), axis))


def _gradient(tensor: Array, spacing: Any, dims: int | Sequence[int] | None, edge_order: int) -> list[Array]:
    """`spacing` is None, a step for every dimension, or a list of steps or of coordinates."""
    axes = axes_of(tensor, range(tensor.ndim) if dims is None else [dims] if isinstance(dims, int) else dims)
    spacings = spacing if isinstance(spacing, list) else [1 if spacing is None else spacing] * len(axes)
    if len(spacings) != len(axes):
        raise RuntimeError(f"gradient expected a spacing for each of {len(axes)} dimensions, but got {len(spacings)}")
    if edge_order not in (1, 2):
        raise RuntimeError(f"gradient only supports edge_order=1 and edge_order=2, but got {edge_order}")
    slopes = []
    for axis, step in zip(axes, spacings):
        if tensor.shape[axis] <= edge_order:
            raise RuntimeError(f"gradient needs {edge_order + 1} elements along dim {axis} of {list(tensor.shape)}")
        dtype = floating.lifted(result_type([tensor, step]))
        if isinstance(step, np.ndarray):
            if step.shape != (tensor.shape[axis],):
                raise RuntimeError(
                    f"gradient expected {tensor.shape[axis]} coordinates along dim {axis}, but got {list(step.shape)}"
                )
            step = converted(step, widened(dtype))
        slope = np.gradient(converted(tensor, widened(dtype)), step, axis=axis, edge_order=2 if edge_order == 2 else 1)
        slopes.append(np.asarray(slope, dtype, order="C"))
    return slopes


_DIFFERENTIABLE = {"dtypes": FLOATING | COMPLEX | HALVES | {"int8", "int16", "int32", "int64"}, "result": irregular}
operator(
    # Coordinates come first, since a list of tensors would also pass for a list of numbers.
    "gradient.tensorarrayint(Tensor self, *, Tensor[] spacing, int? dim=None, int edge_order=1) -> Tensor[]",
    "gradient.tensorarray(Tensor self, *, Tensor[] spacing, int[] dim, int edge_order=1) -> Tensor[]",
    "gradient.scalarint(Tensor self, *, Scalar? spacing=None, int? dim=None, int edge_order=1) -> Tensor[]",
    "gradient.scalararray(Tensor self, *, Scalar spacing, int[] dim, int edge_order=1) -> Tensor[]",
    "gradient.scalarrayint(Tensor self, *, Scalar[] spacing, int? dim=None, int edge_order=1) -> Tensor[]",
    "gradient.scalarrayarray(Tensor self, *, Scalar[] spacing, int[] dim, int edge_order=1) -> Tensor[]",
    **_DIFFERENTIABLE,
    decomposition="samples.gradient(*arguments)",
)(_gradient)


@operator(
    "gradient.array(Tensor self, *, int[] dim, int edge_order=1) -> Tensor[]",
    **_DIFFERENTIABLE,
    decomposition="samples.gradient(self, None, dim, edge_order)",
)
def unit_gradient(tensor: Array, dims: Sequence[int], edge_order: int) -> list[Array]:
    return _gradient(tensor, None, dims, edge_order)


def _widths(heights: Array, points: Array, axis: int) -> Array:
    if points.ndim == 1 and len(points) != heights.shape[axis]:
        raise RuntimeError(f"trapezoid: {len(points)} values of `x` for {heights.shape[axis]} sample points")
    trailing = [1] * (heights.ndim - axis - 1) if points.ndim == 1 else []
    points = points.reshape(*[1] * (heights.ndim - points.ndim - len(trailing)), *points.shape, *trailing)
    return np.diff(points, axis=axis)


def _integral(gather: Callable[[Array, int], Array], heights: Array, spacing: Array | Scalar, axis: int) -> Array:
    if isinstance(spacing, bool | complex) or (isinstance(spacing, np.ndarray) and spacing.dtype == BOOL):
        raise RuntimeError("trapezoid: `x` cannot be a bool tensor, and `dx` must be a real number")
    dtype = floating.lifted(result_type([heights, spacing]))
    # torch adds neighbours in their own dtype, where small integers wrap.
    heights = converted(heights, widened(heights.dtype))
    areas = sliced(heights, axis, 1, None) + sliced(heights, axis, None, -1)
    if isinstance(spacing, np.ndarray):
        widths = _widths(heights, converted(spacing, widened(spacing.dtype)), axis)
        both = result_type([areas, widths])
        areas, spacing = converted(areas, both) * converted(widths, both), 1
    return np.asarray(gather(converted(areas, widened(dtype)), axis) * (spacing / 2), dtype)


@operator(
    "trapezoid.x(Tensor y, Tensor x, *, int dim=-1) -> Tensor",
    "trapezoid.dx(Tensor y, *, Scalar dx=1, int dim=-1) -> Tensor",
    "trapz.x(Tensor y, Tensor x, *, int dim=-1) -> Tensor",
    "trapz.dx(Tensor y, *, float dx=1., int dim=-1) -> Tensor",
    dtypes=NUMBERS,
    result=irregular,
    shape=reduction_rules.integrated,
    scratch=scratch.broadcast,
    decomposition="sum(samples.areas(*arguments), [dim % y.ndim])",
)
def trapezoid(heights: Array, spacing: Array | Scalar, dim: int) -> Array:
    axis = existing_axis(dim, heights.ndim)
    if not heights.shape[axis]:
        return np.zeros(resized(heights.shape, axis), heights.dtype)
    return _integral(lambda areas, axis: total(areas, (axis,)), heights, spacing, axis)


@operator(
    "cumulative_trapezoid.x(Tensor y, Tensor x, *, int dim=-1) -> Tensor",
    "cumulative_trapezoid.dx(Tensor y, *, Scalar dx=1, int dim=-1) -> Tensor",
    dtypes=NUMBERS,
    result=irregular,
    shape=reduction_rules.integrated_stepwise,
    scratch=scratch.broadcast,
    decomposition="cumsum(samples.areas(*arguments), dim % y.ndim)",
)
def cumulative_trapezoid(heights: Array, spacing: Array | Scalar, dim: int) -> Array:
    return _integral(partial(running, np.add), heights, spacing, existing_axis(dim, heights.ndim))
