"""Counting elements into bins. A bin holds its left edge, and the last one its right edge too."""

from collections.abc import Sequence
from math import isfinite, prod

import numpy as np

from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.declaration import operator
from ndscript.runtime.dispatch.dispatcher import converted
from ndscript.runtime.dispatch.dtype_rules import computed, irregular, matching
from ndscript.runtime.operators import scratch
from ndscript.runtime.operators.pointwise.families import FLOATS
from ndscript.runtime.shape_rules import reductions as reduction_rules
from ndscript.typesys.dtypes import FLOAT32, FLOAT64, FLOATING, INT64, INTEGRAL

Bounds = Sequence[float] | None


@operator(
    "bincount(Tensor self, Tensor? weights=None, SymInt minlength=0) -> Tensor",
    dtypes=INTEGRAL,
    result=irregular,
    shape=reduction_rules.bin_counts,
    result_bytes=lambda tensor, weights, least: 8 * max(int(tensor.max(initial=0)), least),
)
def bincount(tensor: Array, weights: Array | None, length: int) -> Array:
    if length < 0:
        raise RuntimeError(f"bincount: minlength should be >= 0, but got {length}")
    if tensor.shape == (0,):
        return np.zeros(length, INT64)
    if tensor.ndim != 1 or tensor.min() < 0:
        raise RuntimeError(
            f"bincount only supports 1-d non-negative integral inputs; the shape is {list(tensor.shape)}"
        )
    if weights is None:
        return np.bincount(tensor, minlength=length)
    if weights.shape != tensor.shape:
        raise RuntimeError(f"bincount: weights of shape {list(weights.shape)} for an input of {list(tensor.shape)}")
    sums = np.bincount(tensor, converted(weights, FLOAT64), length)
    return sums.astype(FLOAT32) if weights.dtype == FLOAT32 else sums


def _span(values: Array, bounds: Bounds, bins: int, margin: float) -> tuple[float, float]:
    """The outer edges: as given, or else those of the values. `margin` parts them where they are equal."""
    low, high = bounds or ((float(values.min()), float(values.max())) if values.size else (0, 1))
    if bins < 1:
        raise RuntimeError(f"a histogram needs at least one bin, but got {bins}")
    if not (isfinite(low) and isfinite(high) and low <= high):
        raise RuntimeError(f"a histogram's range must be finite and ascending, but it is [{low}, {high}]")
    return (low - margin, high + margin) if low == high else (low, high)


@operator(
    "histc(Tensor self, int bins=100, Scalar min=0, Scalar max=0) -> Tensor",
    dtypes=FLOATS,
    result=computed,
    shape=reduction_rules.histogram_counts,
)
def histc(tensor: Array, bins: int, low: float, high: float) -> Array:
    low, high = map(tensor.dtype.type, _span(tensor, None if low == high else (low, high), bins, 1))
    inside = tensor[(tensor >= low) & (tensor <= high)]
    chosen = ((inside - low) * bins / (high - low)).astype(INT64)
    return np.bincount(chosen.clip(0, bins - 1), minlength=bins)


def _even_edges(values: Array, bins: int, bounds: Bounds) -> Array:
    low, high = map(values.dtype.type, _span(values, bounds, bins, 0.5))
    # The last bit of an edge decides the bin of a value on it. torch rounds the step, and counts from both ends.
    steps, step = np.arange(bins + 1), float((high - low) / bins)
    return np.asarray(np.where(2 * steps < bins, low + step * steps, high - step * (bins - steps)), values.dtype)


@operator(
    "histogramdd(Tensor self, int[] bins, float[]? range=None, Tensor? weight=None, bool density=False)"
    " -> (Tensor hist, Tensor[] bin_edges)",
    "histogramdd.int_bins(Tensor self, int bins, float[]? range=None, Tensor? weight=None, bool density=False)"
    " -> (Tensor hist, Tensor[] bin_edges)",
    "histogramdd.TensorList_bins(Tensor self, Tensor[] bins, float[]? range=None, Tensor? weight=None,"
    " bool density=False) -> (Tensor hist, Tensor[] bin_edges)",
    dtypes=FLOATING,
    result=matching,
    scratch=scratch.cells,
)
def histogramdd(
    tensor: Array, bins: int | Sequence[int | Array], bounds: Bounds, weight: Array | None, density: bool
) -> tuple[Array, list[Array]]:
    if tensor.ndim < 2:
        raise RuntimeError(f"histogramdd: input needs at least 2 dimensions, but the shape is {list(tensor.shape)}")
    rank, count = tensor.shape[-1], prod(tensor.shape[:-1])
    bins = [bins] * rank if isinstance(bins, int) else bins
    if len(bins) != rank or (bounds is not None and len(bounds) != 2 * rank):
        raise RuntimeError(f"histogram: points of {rank} coordinates need {rank} sets of bins and {2 * rank} bounds")
    if weight is not None and (weight.shape or (1,)) != tensor.shape[:-1]:
        raise RuntimeError(f"histogram: weights of shape {list(weight.shape)} for points of {list(tensor.shape)}")
    cells, inside, all_edges = np.zeros(count, INT64), np.ones(count, bool), []
    for axis, (values, given) in enumerate(zip(tensor.reshape(count, rank).T, bins)):
        if isinstance(given, int):
            edges = _even_edges(values, given, bounds and bounds[2 * axis : 2 * axis + 2])
        elif given.ndim == 1 and len(given) > 1:
            edges = given.copy()
        else:
            raise RuntimeError(f"histogram: bins must be a vector of 2 or more edges, but got {list(given.shape)}")
        inside &= (values >= edges[0]) & (values <= edges[-1])
        cells = cells * (len(edges) - 1) + (edges.searchsorted(values, "right") - 1).clip(0, len(edges) - 2)
        all_edges.append(edges)
    shape = [len(edges) - 1 for edges in all_edges]
    counts: Array = np.bincount(cells[inside], None if weight is None else weight.ravel()[inside], prod(shape))
    counts = counts.reshape(shape)
    if density:
        counts = counts / counts.sum() / prod(np.ix_(*map(np.diff, all_edges)))
    return counts, all_edges


@operator(
    "histogram.bin_ct(Tensor self, int bins=100, *, float[]? range=None, Tensor? weight=None, bool density=False)"
    " -> (Tensor hist, Tensor bin_edges)",
    dtypes=FLOATING,
    result=matching,
    shape=reduction_rules.histogram,
)
def histogram(
    tensor: Array, bins: int | Array, bounds: Bounds, weight: Array | None, density: bool
) -> tuple[Array, Array]:
    counts, (edges,) = histogramdd(
        tensor.reshape(-1, 1), [bins], bounds, None if weight is None else weight.ravel(), density
    )
    return counts, edges


@operator(
    "histogram.bins_tensor(Tensor self, Tensor bins, *, Tensor? weight=None, bool density=False)"
    " -> (Tensor hist, Tensor bin_edges)",
    dtypes=FLOATING,
    result=matching,
)
def histogram_with_edges(tensor: Array, edges: Array, weight: Array | None, density: bool) -> tuple[Array, Array]:
    return histogram(tensor, edges, None, weight, density)
