"""Pooling each region of interest into a grid of bins. A region is a row: its image, then left, top, right and bottom.

A mean over a bin is separable, so each axis gets a matrix of weights, `[bins, pixels]`, and a region is two products
on the window that it covers. Places are worked out in the input's precision, whose rounding decides a bin's pixels.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.declaration import operator
from ndscript.runtime.dispatch.dtype_rules import common, matching
from ndscript.runtime.operators.layers.common import require_rank, require_shape
from ndscript.runtime.shape_rules import vision as vision_rules
from ndscript.typesys.dtypes import FLOATING, HALVES, INT32, INT64

_BLOCK = 1 << 17  # Elements of scratch memory.
_FAR = 2**30  # No edge lies further out, so that counts of pixels fit an int.
_Weights = Callable[[Array, Array, int, int], Array]  # From the low and high edges, the bins and the pixels.


def _checked(name: str, tensor: Array, regions: Array, scale: float, bins: tuple[int, int]) -> tuple[Array, Array]:
    """The image of each region, and its edges in pixels."""
    require_rank(name, tensor, 4)
    require_shape(name, "regions", regions, (*regions.shape[:1], 5) if regions.ndim else (1, 5))
    if min(bins) < 1:
        raise RuntimeError(f"{name} needs a positive output size, but got {list(bins)}")
    images = regions[:, 0]
    if not ((images > -1) & (images < len(tensor))).all():
        raise RuntimeError(f"{name}: a region names an image that is not among the {len(tensor)} of the batch")
    edges = np.nan_to_num(regions[:, 1:] * regions.dtype.type(scale), nan=-_FAR)
    return images.astype(INT64), edges.clip(-_FAR, _FAR)


def _by_image(tensor: Array, images: Array) -> Iterator[tuple[Array, Array]]:
    """Each image that has regions, with its channels last, and the numbers of those regions."""
    for image in np.flatnonzero(np.bincount(images)) if tensor.size else ():
        yield np.ascontiguousarray(tensor[image].transpose(1, 2, 0)), np.flatnonzero(images == image)


def _sample_counts(low: Array, high: Array, bins: int, ratio: int) -> Array:
    return np.full(len(low), ratio, low.dtype) if ratio > 0 else np.ceil((high - low) / bins)


def _sampling(ratio: int, least: float, low: Array, high: Array, bins: int, size: int) -> Array:
    """The mean of linear interpolations at evenly spaced samples. One that is over a pixel outside counts as 0."""
    extent = np.maximum(high - low, least)
    widths = np.repeat(extent / bins, bins)
    starts = np.repeat(low, bins) + np.tile(np.arange(bins, dtype=low.dtype), len(low)) * widths
    counts = np.repeat(_sample_counts(np.zeros_like(low), extent, bins, ratio).clip(0), bins)
    first, last = np.zeros_like(counts), counts
    if ratio <= 0:  # A region far larger than the image has no more samples inside it than any other.
        ends = (np.array([[-3], [size + 2]]) - starts) * counts / np.where(counts > 0, widths, 1)
        first, last = np.floor(ends[0]).clip(0, counts), np.ceil(ends[1]).clip(0, counts)
    taken = (last - first).astype(INT64)
    owners = np.repeat(np.arange(len(taken)), taken)
    numbers = (np.arange(len(owners)) + (first + taken - taken.cumsum())[owners]).astype(low.dtype)
    places = starts[owners] + (numbers + 0.5) * widths[owners] / counts[owners]
    shares = ((places >= -1) & (places <= size)) / counts[owners]
    places = places.clip(0, size - 1)
    lower = places.astype(INT64)
    upper_shares, total = (places - lower) * shares, len(taken) * size
    weights = np.bincount(owners * size + lower, shares - upper_shares, total)
    weights += np.bincount(owners * size + np.minimum(lower + 1, size - 1), upper_shares, total)
    return weights.astype(low.dtype).reshape(-1, bins, size)


def _whole_bins(low: Array, high: Array, bins: int, added: int, size: int) -> tuple[Array, Array]:
    """The first pixel of each bin, and the one after its last, where regions are rounded to whole pixels."""
    first, last = (np.trunc(edge + np.copysign(0.5, edge, dtype=np.float64)) for edge in (low, high))
    widths = np.maximum(last - first + added, 1).astype(low.dtype) / bins
    bounds = np.arange(bins + 1, dtype=low.dtype) * widths[:, None]
    starts, stops = np.floor(bounds[:, :-1]) + first[:, None], np.ceil(bounds[:, 1:]) + first[:, None]
    return starts.clip(0, size).astype(INT64), stops.clip(0, size).astype(INT64)


def _averaging(low: Array, high: Array, bins: int, size: int) -> Array:
    """As in torchvision, no bin reaches the last pixel."""
    starts, stops = (bound[..., None] for bound in _whole_bins(low, high, bins, 0, size - 1))
    pixels = np.arange(size)
    weights: Array = ((pixels >= starts) & (pixels < stops)) / np.maximum(stops - starts, 1)
    return weights.astype(low.dtype)


def _spans(weights: Array) -> list[slice]:
    used = np.asarray(weights.any(1))
    starts, stops = used.argmax(1), (used.shape[1] - used[:, ::-1].argmax(1)) * used.any(1)
    return [*map(slice, starts.tolist(), stops.tolist())]


def _blended(rows: Array, window: Array, columns: Array, by_position: bool) -> Array:
    """With its channels last. `by_position` gives each bin channels of its own."""
    height, width, channels = window.shape
    if not by_position:
        lines = (rows @ window.reshape(height, width * channels)).reshape(len(rows), width, channels)
        result: Array = columns @ lines
    else:
        window = window.reshape(height, width, channels // (len(rows) * len(columns)), len(rows), len(columns))
        result = np.einsum("jx,ixcj->ijc", columns, np.einsum("iy,yxcij->ixcj", rows, window))
    if not np.isfinite(result.sum()):  # An infinity or a NaN must spoil only the bins that it lies in.
        for row, column in np.ndindex(result.shape[:2]):
            down, across = np.flatnonzero(rows[row]), np.flatnonzero(columns[column])
            part = (window[..., row, column] if by_position else window)[down[:, None], across]
            result[row, column] = np.einsum("y,x,yxc->c", rows[row, down], columns[column, across], part)
    return result


def _pooled(
    tensor: Array, images: Array, edges: Array, bins: tuple[int, int], weights: _Weights, by_position: bool
) -> Array:
    channels, height, width = tensor.shape[1:]
    if by_position and channels % (bins[0] * bins[1]):
        raise RuntimeError(f"the {channels} input channels must be a multiple of the {bins[0]} * {bins[1]} bins")
    result = np.zeros((len(images), channels // (bins[0] * bins[1]) if by_position else channels, *bins), tensor.dtype)
    step = max(_BLOCK // (max(bins) * max(height, width, 16)), 1)
    for image, numbers in _by_image(tensor, images):
        for start in range(0, len(numbers), step):
            left, top, right, bottom = edges[block := numbers[start : start + step]].T
            rows, columns = weights(top, bottom, bins[0], height), weights(left, right, bins[1], width)
            for number, down, ys, across, xs in zip(block, rows, _spans(rows), columns, _spans(columns)):
                result[number] = _blended(down[:, ys], image[ys, xs], across[:, xs], by_position).transpose(2, 0, 1)
    return result


def _with_channels(result: Array) -> tuple[Array, Array]:
    """And the input's channel that each element comes from."""
    channels = np.empty(result.shape, INT32)
    channels[...] = np.arange(np.prod(result.shape[1:])).reshape(result.shape[1:]) if result.size else 0
    return result, channels


def _scratch(named: dict[str, Any]) -> int:
    """The samples of a block of regions, and one region's weights and lines."""
    (_, channels, *sizes), bins = named["input"].shape, max(named["pooled_height"], named["pooled_width"])
    samples = min(len(named["rois"]) * bins, max(_BLOCK // 16, bins)) * max(named.get("sampling_ratio", 0), 0)
    return int(96 * samples + 8 * bins * max(sizes) * (channels + 8))


def _region_operator(name: str, more: str, results: str, shape: Callable[..., Any]) -> Callable[..., Any]:
    return operator(
        f"torchvision::{name}(Tensor input, Tensor rois, float spatial_scale, SymInt pooled_height,"
        f" SymInt pooled_width{more}) -> {results}",
        dtypes=FLOATING | HALVES,
        result=matching.giving(common, INT32),
        shape=shape,
        scratch=_scratch,
    )


@_region_operator("roi_align", ", int sampling_ratio, bool aligned", "Tensor", vision_rules.regions)
def roi_align(tensor: Array, regions: Array, scale: float, height: int, width: int, ratio: int, aligned: bool) -> Array:
    images, edges = _checked("roi_align", tensor, regions, scale, bins := (height, width))
    weights = partial(_sampling, ratio, -np.inf if aligned else 1)
    return _pooled(tensor, images, edges - 0.5 * aligned, bins, weights, by_position=False)


@_region_operator("ps_roi_align", ", int sampling_ratio", "(Tensor, Tensor)", vision_rules.regions_by_position)
def ps_roi_align(tensor: Array, regions: Array, scale: float, height: int, width: int, ratio: int) -> Any:
    images, edges = _checked("ps_roi_align", tensor, regions, scale, bins := (height, width))
    left, top, right, bottom = (edges := edges - 0.5).T
    result = _pooled(tensor, images, edges, bins, partial(_sampling, ratio, -np.inf), by_position=True)
    result[_sample_counts(top, bottom, height, ratio) * _sample_counts(left, right, width, ratio) == 0] = np.nan
    return _with_channels(result)


@_region_operator("ps_roi_pool", "", "(Tensor, Tensor)", vision_rules.regions_by_position)
def ps_roi_pool(tensor: Array, regions: Array, scale: float, height: int, width: int) -> Any:
    images, edges = _checked("ps_roi_pool", tensor, regions, scale, bins := (height, width))
    return _with_channels(_pooled(tensor, images, edges, bins, _averaging, by_position=True))


def _pixels(starts: Array, stops: Array) -> tuple[Array, Array]:
    """The bins that are not empty, and their pixels. A shorter bin repeats its last."""
    bins = np.flatnonzero(stops > starts)
    return bins, np.minimum(starts[bins, None] + np.arange((stops - starts).max()), stops[bins, None] - 1)


@_region_operator("roi_pool", "", "(Tensor, Tensor)", vision_rules.regions)
def roi_pool(tensor: Array, regions: Array, scale: float, height: int, width: int) -> Any:
    """Also gives where in its plane each maximum lies, or -1 for an empty bin."""
    images, edges = _checked("roi_pool", tensor, regions, scale, (height, width))
    shape, lowest = (len(images), tensor.shape[1], height, width), np.finfo(np.float32).min
    result, places = np.zeros(shape, tensor.dtype), np.full(shape, -1, INT32)
    for image, numbers in _by_image(tensor, images):
        left, top, right, bottom = edges[numbers].T
        bounds = *_whole_bins(top, bottom, height, 1, len(image)), *_whole_bins(left, right, width, 1, image.shape[1])
        planes = np.fmax(image, lowest).reshape(-1, shape[1])
        for number, *bound in zip(numbers, *bounds):
            (rows, ys), (columns, xs) = _pixels(*bound[:2]), _pixels(*bound[2:])
            for row, lines in zip(rows, ys * image.shape[1]) if len(columns) else ():
                pixels = (lines[:, None] + xs[:, None]).reshape(len(columns), -1)
                candidates = planes[pixels]
                result[number, :, row, columns] = best = candidates.max(1)
                found = np.take_along_axis(pixels, candidates.argmax(1), 1)
                places[number, :, row, columns] = np.where(best > lowest, found, -1)
    return result, places
