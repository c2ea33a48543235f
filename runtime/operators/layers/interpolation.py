"""Resizing. Every mode is separable: along each dimension, an output is a weighted sum of a few inputs, its taps.

Coordinates are worked out in the precision that torch uses, since the rounding decides which pixel is the nearest.
"""

from collections.abc import Callable
from functools import lru_cache, partial
from math import ceil, isfinite, prod
from typing import Any, NamedTuple

import numpy as np

from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.declaration import family, operator
from ndscript.runtime.dispatch.dtype_rules import computed
from ndscript.runtime.dispatch.shortcuts import multiples, remembered
from ndscript.runtime.dispatch.traits import Quantised
from ndscript.runtime.operators import scratch
from ndscript.runtime.operators.layers.bands import blend_by_bands, suits_bands
from ndscript.runtime.operators.layers.common import FLOATS, require_rank
from ndscript.runtime.operators.layers.pooling import check_input
from ndscript.runtime.operators.linear_algebra.products import matmul
from ndscript.runtime.operators.pointwise.selection import clamped
from ndscript.runtime.shape_rules import windows as window_rules
from ndscript.typesys.dtypes import FLOAT32, FLOAT64, INT32, UINT8, DType

family(gives_rows=True, scratch=scratch.resampled)

Scales = list[float | None]
_MANY_LINES, _LONG_ROW, _SMALL = 512, 256, 4096


def _triangle(distance: Array) -> Array:
    return clamped(1 - distance, 0, None)


def cubic(distance: Array, sharpness: float = -0.75) -> Array:
    """Keys' cubic convolution kernel."""
    near = ((sharpness + 2) * distance - (sharpness + 3)) * distance * distance + 1
    far = (((distance - 5) * distance + 8) * distance - 4) * sharpness
    return np.where(distance <= 1, near, np.where(distance < 2, far, 0))


def _lanczos(distance: Array) -> Array:
    return np.where(distance < 3, np.sinc(distance) * np.sinc(distance / 3), 0)


class _Filter(NamedTuple):
    weigh: Callable[[Array], Array]
    radius: int
    antialiased: bool = False  # The filter widens as the image shrinks, as Pillow's do.


def _spacing(size: int, steps: int, aligned: bool, scale: float | None, dtype: DType) -> Any:
    """How far apart two outputs lie, in inputs."""
    number = dtype.type
    if aligned:
        return number(size - 1) / number(steps - 1) if steps > 1 else number(0)
    return number(1 / scale) if scale is not None and scale > 0 else number(size) / number(steps)


def _point_taps(filter_: _Filter, size: int, steps: int, aligned: bool, spacing: Any) -> tuple[Array, Array]:
    outputs = np.arange(steps, dtype=spacing.dtype)[:, None]
    centres = spacing * outputs if aligned else spacing * (outputs + 0.5) - 0.5
    if filter_.radius == 1:
        centres = np.maximum(centres, 0)
    lower = np.minimum(np.floor(centres), size - 1)
    offsets = np.arange(1 - filter_.radius, 1 + filter_.radius, dtype=spacing.dtype)
    weights = filter_.weigh(abs(clamped(centres - lower, 0, 1) - offsets))
    return clamped(lower + offsets, 0, size - 1).astype(np.intp), weights


def _area_taps(filter_: _Filter, size: int, steps: int, spacing: Any) -> tuple[Array, Array]:
    stretch = max(spacing, spacing.dtype.type(1))
    reach = filter_.radius * stretch
    centres = spacing * (np.arange(steps, dtype=spacing.dtype)[:, None] + 0.5)
    starts = np.maximum((centres - reach + 0.5).astype(np.intp), 0)
    stops = np.minimum((centres + reach + 0.5).astype(np.intp), size)
    positions = starts + np.arange(min(2 * ceil(reach) + 1, max((stops - starts).max(), 1)))
    weights = filter_.weigh(abs((positions.astype(spacing.dtype) - centres + 0.5) / stretch)) * (positions < stops)
    totals = weights.sum(axis=1, keepdims=True)
    return np.minimum(positions, stops - 1), weights / np.where(totals == 0, 1, totals)


@lru_cache(maxsize=32)
def _taps(
    filter_: _Filter, size: int, steps: int, aligned: bool, scale: float | None, dtype: DType
) -> tuple[Array, Array]:
    """Positions and weights, each `[steps, taps]`."""
    spacing = _spacing(size, steps, aligned, scale, dtype)
    if filter_.antialiased:
        return _area_taps(filter_, size, steps, spacing)
    return _point_taps(filter_, size, steps, aligned, spacing)


@remembered
def _matrix(filter_: _Filter, size: int, steps: int, aligned: bool, scale: float | None, dtype: DType) -> Array:
    """`[steps, size]`, with zeros where there is no tap."""
    positions, weights = _taps.__wrapped__(filter_, size, steps, aligned, scale, dtype)
    places = positions + multiples(size, steps, 1)
    return np.bincount(places.ravel(), weights.ravel(), steps * size).astype(dtype).reshape(steps, size)


def _worth_bands(tensor: Array, axis: int, positions: Array) -> bool:
    """Many lines share them, and the taps leave no inputs out. Long rows are slow to write a few columns at a time."""
    size, (steps, taps) = tensor.shape[axis], positions.shape
    is_slow = axis == tensor.ndim - 1 and steps > _LONG_ROW and taps <= 2
    return tensor.size >= _MANY_LINES * size and positions.size >= size and not is_slow


def _blend(tensor: Array, axis: int, positions: Array, weights: Array, is_ragged: bool = False) -> Array:
    """Where `is_ragged`, an output with fewer taps repeats its last. Even with no weight, that must not meet an inf."""
    if _worth_bands(tensor, axis, positions) and suits_bands(tensor):
        return blend_by_bands(tensor, axis, positions, weights)
    spread = weights.T.reshape(weights.shape[::-1] + (1,) * (tensor.ndim - 1 - axis))
    total = tensor.take(positions[:, 0], axis)
    total *= spread[0]
    term, has_fillers = np.empty_like(total), is_ragged and not isfinite(np.vdot(tensor, tensor))
    for tap in range(1, len(spread)):
        tensor.take(positions[:, tap], axis, term, "clip")  # In its default mode, `take` buffers `out`.
        term *= spread[tap]
        if has_fillers:
            term.swapaxes(0, axis)[positions[:, tap] == positions[:, tap - 1]] = 0
        total += term
    return total


def _blend_bytes(tensor: Array, axis: int, positions: Array, weights: Array) -> Array:
    """In fixed point, with as many bits as let the largest weight fit an int16. Each pass rounds to bytes."""
    weights, largest = weights.copy(), weights.max()
    for tap in range(1, weights.shape[1]):  # At the border several taps fall on one pixel, and are rounded as one.
        repeated = positions[:, tap] == positions[:, tap - 1]
        weights[repeated, tap] += weights[repeated, tap - 1]
        weights[repeated, tap - 1] = 0
        largest = max(largest, weights[:, tap].max())
    bits = next((bits for bits in range(22) if int(0.5 + largest * (2 << bits)) >= 1 << 15), 22)
    fixed = (weights * (1 << bits) + np.copysign(0.5, weights)).astype(INT32)
    total = _blend(tensor.astype(INT32), axis, positions, fixed)
    total += 1 << bits - 1
    return (total >> bits).clip(0, 255).astype(UINT8)


def _filtered(filter_: _Filter, tensor: Array, sizes: list[int], aligned: bool, scales: Scales) -> Array:
    in_bytes = tensor.dtype == UINT8
    dtype = FLOAT64 if in_bytes else tensor.dtype
    passes = list(zip(range(2, tensor.ndim), tensor.shape[2:], sizes, scales))
    # Gathering along the last dimension is the slow pass, so it is made where the tensor is smallest.
    if in_bytes or prod(sizes[:-1]) >= prod(tensor.shape[2:-1]):
        passes.reverse()
    # A dimension that keeps its size is left alone whatever its scale, but not by torch's plain bicubic kernel.
    always = filter_.radius > 1 and not filter_.antialiased and not in_bytes
    # On a small tensor one product is quicker than a pass for each tap, but its zeros would spread a NaN.
    is_small = not in_bytes and 0 < tensor.size <= _SMALL and isfinite(np.vdot(tensor, tensor))
    result = tensor
    for axis, size, steps, scale in passes:
        if size == steps and not always:
            continue
        if is_small and size * steps <= _SMALL and axis >= tensor.ndim - 2:
            matrix = _matrix(filter_, size, steps, aligned, scale, dtype)
            result = matmul(result, matrix.T) if axis == tensor.ndim - 1 else matmul(matrix, result)
        else:
            taps = _taps(filter_, size, steps, aligned, scale, dtype)
            result = _blend_bytes(result, axis, *taps) if in_bytes else _blend(result, axis, *taps, filter_.antialiased)
    return tensor.copy() if result is tensor else result


def _nearest(exact: bool, tensor: Array, sizes: list[int], scales: Scales) -> Array:
    # For small images torch has another kernel, which works in float32 and takes shortcuts that disregard the scale.
    small = len(sizes) == 2 and sum(sizes) <= 128
    dtype = FLOAT64 if tensor.dtype == FLOAT64 and not small else FLOAT32
    for axis in reversed(range(2, tensor.ndim)):
        size, steps = tensor.shape[axis], sizes[axis - 2]
        scale = None if small and not exact and steps in (size, 2 * size) else scales[axis - 2]
        centres = (np.arange(steps) + exact / 2) * _spacing(size, steps, False, scale, dtype)
        tensor = tensor.take(centres.astype(FLOAT32).astype(np.intp), axis, mode="clip")
    return tensor


def _checked_sizes(name: str, rank: int, tensor: Array, sizes: list[int]) -> list[int]:
    require_rank(name, tensor, rank + 2)
    check_input(name, tensor.shape, rank)
    if len(sizes) != rank or min(sizes) < 1:
        raise RuntimeError(f"{name} expects {rank} positive output sizes, but got {sizes} for {list(tensor.shape)}")
    return sizes


def _declare(name: str, rank: int, resize: Callable[..., Array], has_corners: bool, **traits: Any) -> None:
    """Declares a mode twice: with sizes and the scales that they came from, and (`.vec`) with one or the other."""
    corners = ", bool align_corners" * has_corners
    scale_names = ["scales"] if rank == 1 else ["scales_d", "scales_h", "scales_w"][-rank:]
    scales = "".join(f", float? {scale}=None" for scale in scale_names)
    aligned = "[align_corners]" if has_corners else "[]"
    traits["shape"] = window_rules.upsampling(rank)

    @operator(
        f"{name}(Tensor self, SymInt[{rank}] output_size{corners}{scales}) -> Tensor",
        **traits,
        derivative=f"resampling.upsampled(grad, self.shape, {name!r}, {aligned}, [{', '.join(scale_names)}])",
    )
    def with_sizes(tensor: Array, sizes: list[int], *rest: Any) -> Array:
        return resize(tensor, _checked_sizes(name, rank, tensor, sizes), *rest[:-rank], list(rest[-rank:]))

    @operator(
        f"{name}.vec(Tensor input, SymInt[]? output_size{corners}, float[]? scale_factors) -> Tensor",
        **traits,
        derivative=f"resampling.by_factors(grad, input.shape, {name!r}, {aligned}, scale_factors)",
    )
    def with_either(tensor: Array, sizes: list[int] | None, *rest: Any) -> Array:
        *flags, factors = rest
        if (sizes is None) == (factors is None):
            raise RuntimeError(f"{name} needs exactly one of output_size and scale_factors")
        if sizes is not None:
            return with_sizes(tensor, sizes, *flags, *[None] * rank)
        if len(factors) != rank or not all(map(isfinite, factors)):
            raise RuntimeError(f"{name} expects {rank} finite scale factors, but got {factors}")
        sizes = [int(size * factor) for size, factor in zip(tensor.shape[2:], factors)]
        return with_sizes(tensor, sizes, *flags, *factors)


for _rank in (1, 2, 3):
    _declare(
        f"upsample_nearest{_rank}d",
        _rank,
        partial(_nearest, False),
        False,
        dtypes=FLOATS | UINT8,
        quantised=Quantised.STEPS,
    )
    _declare(f"_upsample_nearest_exact{_rank}d", _rank, partial(_nearest, True), False, dtypes=FLOATS | UINT8)

for _name, _rank, _filter in (
    ("upsample_linear1d", 1, _Filter(_triangle, 1)),
    ("upsample_bilinear2d", 2, _Filter(_triangle, 1)),
    ("upsample_trilinear3d", 3, _Filter(_triangle, 1)),
    ("upsample_bicubic2d", 2, _Filter(cubic, 2)),
    ("_upsample_bilinear2d_aa", 2, _Filter(_triangle, 1, antialiased=True)),
    ("_upsample_bicubic2d_aa", 2, _Filter(partial(cubic, sharpness=-0.5), 2, antialiased=True)),
    ("_upsample_lanczos2d_aa", 2, _Filter(_lanczos, 3, antialiased=True)),
):
    _dtypes = FLOATS | UINT8 if _rank == 2 else FLOATS
    _form = Quantised.STEPS if _name == "upsample_bilinear2d" else None
    _declare(_name, _rank, partial(_filtered, _filter), True, dtypes=_dtypes, result=computed, quantised=_form)
