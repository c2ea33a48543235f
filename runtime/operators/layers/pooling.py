"""Pooling by a sliding window. Maxima and sums are separable, so they are taken along one dimension at a time."""

from collections.abc import Sequence
from functools import lru_cache, partial, reduce
from math import prod
from typing import Any

import numpy as np

from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.declaration import family, operator
from ndscript.runtime.dispatch.dtype_rules import common, computed
from ndscript.runtime.dispatch.traits import Quantised
from ndscript.runtime.operators import scratch
from ndscript.runtime.operators.indexing.checks import require_within
from ndscript.runtime.operators.layers.common import FLOATS, require_shape
from ndscript.runtime.operators.layers.windows import Sizes, Slide, per_axis, slide, windows
from ndscript.runtime.operators.reductions.summation import total
from ndscript.runtime.shape_rules import windows as window_rules
from ndscript.typesys.dtypes import INT64, INTEGRAL

family(gives_rows=True)

with_indices = computed.giving(common, INT64)
_FEW_TAPS = 8


def check_input(name: str, shape: Sizes, rank: int) -> None:
    if len(shape) not in (rank + 1, rank + 2) or 0 in shape[-rank - 1 :]:
        raise RuntimeError(
            f"{name} expects a {rank + 1}D or {rank + 2}D input in which only the batch may be empty,"
            f" but got shape {list(shape)}"
        )


@lru_cache(maxsize=256)
def _slides(
    name: str, rank: int, shape: Sizes, kernel: Sizes, stride: Sizes, padding: Sizes, dilation: Sizes, ceil: bool
) -> tuple[Slide, ...]:
    check_input(name, shape, rank)
    kernel = per_axis(name, "kernel_size", kernel, rank, 1)
    stride = per_axis(name, "stride", stride or kernel, rank, 1)
    padding = per_axis(name, "padding", padding, rank, 0)
    dilation = per_axis(name, "dilation", dilation, rank, 1)
    if any(margin > size // 2 for margin, size in zip(padding, kernel)):
        raise RuntimeError(f"{name}: padding {list(padding)} is more than half of the kernel size {list(kernel)}")
    slides = tuple(map(partial(slide, ceil=ceil), shape[-rank:], kernel, stride, padding, padding, dilation))
    if any(along.steps < 1 for along in slides):
        raise RuntimeError(f"{name}: the input {list(shape)} is too small for the kernel size {list(kernel)}")
    return slides


def _pool_along(tensor: Array, axis: int, along: Slide, combine: np.ufunc, neutral: Any) -> Array:
    if along.kernel > max(along.steps, _FEW_TAPS):
        view = windows(tensor.swapaxes(axis, -1), [along], neutral)
        pooled = total(view, (view.ndim - 2,)) if combine is np.add else combine.reduce(view, axis=-2)
        return np.ascontiguousarray(pooled.swapaxes(axis, -1))
    lead = (slice(None),) * axis
    taps = [(steps, tensor[(*lead, positions)]) for steps, positions in map(along.tap, range(along.kernel))]
    # Taps that never meet the padding come first: they start the result without a pass to fill it.
    taps.sort(key=lambda tap: -tap[1].shape[axis])
    started = sum(values.shape[axis] == along.steps for _, values in taps[:2])
    result = np.empty((*tensor.shape[:axis], along.steps, *tensor.shape[axis + 1 :]), tensor.dtype)
    if started == 2:
        combine(taps[0][1], taps[1][1], out=result)
    else:
        result[...] = taps[0][1] if started else neutral
    for steps, values in taps[started:]:
        part = result[(*lead, steps)]
        combine(part, values, out=part)
    return result


def pool(tensor: Array, slides: Sequence[Slide], combine: np.ufunc, neutral: Any) -> Array:
    # The last dimension is the slow one, since its slices have gaps: by then the others have shrunk the tensor.
    for axis, along in enumerate(slides, tensor.ndim - len(slides)):
        tensor = _pool_along(tensor, axis, along, combine, neutral)
    return tensor


def _maxima(tensor: Array, slides: Sequence[Slide]) -> Array:
    return pool(tensor, slides, np.maximum, -np.inf if tensor.dtype.kind == "f" else np.iinfo(tensor.dtype).min)


def locate_maxima(tensor: Array, tables: Sequence[Array]) -> tuple[Array, Array]:
    """The maximum of each window, and its index within its plane.

    For each spatial dimension, a table `[..., steps, taps]` lists the positions in each window, in order. A window
    with fewer taps repeats one. As in torch, the first maximum wins, but the last NaN.
    """
    rank = len(tables)
    lead, sizes = tensor.shape[:-rank], tensor.shape[-rank:]
    flat: Array = np.zeros((), INT64)
    for axis, (table, size) in enumerate(zip(tables, sizes)):
        spread = [1] * (2 * rank)
        spread[axis], spread[rank + axis] = table.shape[-2:]
        flat = flat * size + table.reshape(*table.shape[:-2], *spread)
    steps, taps = flat.shape[-2 * rank : -rank], prod(flat.shape[-rank:])
    flat = flat.reshape(prod(flat.shape[: -2 * rank]), prod(steps), taps)
    planes = tensor.reshape(prod(lead), 1, prod(sizes))
    values = planes[:, 0].take(flat[0], axis=1) if len(flat) == 1 else np.take_along_axis(planes, flat, axis=2)
    best = values.argmax(axis=2, keepdims=True)
    maxima = np.take_along_axis(values, best, axis=2)
    if (undefined := np.isnan(maxima)).any():
        best = np.where(undefined, taps - 1 - np.isnan(values[..., ::-1]).argmax(axis=2, keepdims=True), best)
    return maxima.reshape(lead + steps), np.take_along_axis(flat, best, axis=2).reshape(lead + steps)


def _positions(along: Slide) -> Array:
    starts = np.arange(along.steps)[:, None] * along.stride - along.before
    first = np.maximum(-(starts // along.dilation), 0)
    last = (along.size - 1 - starts) // along.dilation
    positions: Array = starts + np.clip(np.arange(along.kernel), first, last) * along.dilation
    return positions.clip(0)


def divided(sums: Array, divisor: Array | int) -> Array:
    """Divides in place where it can. Integers round towards zero."""
    if sums.dtype.kind == "f":
        return np.divide(sums, divisor, out=sums, dtype=sums.dtype)
    quotient: Array = (sums - np.fmod(sums, divisor)) // divisor
    return quotient


def _window_sizes(along: Slide, count_padding: bool) -> Array:
    starts = np.arange(along.steps) * along.stride - along.before
    margin = along.before * count_padding
    sizes: Array = np.minimum(starts + along.kernel, along.size + margin) - np.maximum(starts, -margin)
    return sizes


def _declare(rank: int) -> None:
    max_name, average_name, ints = f"max_pool{rank}d", f"avg_pool{rank}d", f"int[{rank}]"
    zero, one = ("[0]", "[1]") if rank == 1 else ("0", "1")
    window = f"(Tensor self, {ints} kernel_size, {ints} stride=[], {ints} padding={zero}"
    max_parameters = f"{window}, {ints} dilation={one}, bool ceil_mode=False)"

    def max_slides(
        tensor: Array, kernel: list[int], stride: list[int], padding: list[int], dilation: list[int], ceil: bool
    ) -> tuple[Slide, ...]:
        return _slides(max_name, rank, tensor.shape, *map(tuple, (kernel, stride, padding, dilation)), ceil)

    @operator(
        f"{max_name}{max_parameters} -> Tensor",
        dtypes=FLOATS | INTEGRAL if rank > 1 else FLOATS,
        result=computed,
        shape=window_rules.pooling(rank),
        scratch=scratch.windows(rank),
        decomposition=f"{max_name}_with_indices(self, kernel_size, stride, padding, dilation, ceil_mode)[0]",
        quantised=Quantised.STEPS,
    )
    def max_pool(tensor: Array, *window: Any) -> Array:
        return _maxima(tensor, max_slides(tensor, *window))

    @operator(
        f"{max_name}_with_indices{max_parameters} -> (Tensor, Tensor)",
        dtypes=FLOATS | INTEGRAL,
        result=with_indices,
        shape=window_rules.pooling(rank),
        scratch=scratch.windows(rank),
        derivative=f"layers.unpooled(grad[0], self.shape, result[1], {rank})",
    )
    def max_pool_with_indices(tensor: Array, *window: Any) -> tuple[Array, Array]:
        slides = max_slides(tensor, *window)
        maxima, indices = locate_maxima(tensor, [_positions(along) for along in slides])
        if any(along.dilation > along.size for along in slides):  # A window can step over the whole input.
            maxima = _maxima(tensor, slides)
        return maxima, indices

    @operator(
        f"{average_name}{window}, bool ceil_mode=False, bool count_include_pad=True"
        f"{', int? divisor_override=None' * (rank > 1)}) -> Tensor",
        dtypes=FLOATS | "int64",
        result=computed,
        shape=window_rules.pooling(rank),
        scratch=scratch.windows(rank),
        derivative=f"resampling.average(grad, self.shape, {rank}, [kernel_size, stride, padding],"
        f" [ceil_mode, count_include_pad], {'divisor_override' if rank > 1 else None})",
        quantised=Quantised.STEPS,
    )
    def avg_pool(
        tensor: Array,
        kernel: list[int],
        stride: list[int],
        padding: list[int],
        ceil: bool,
        count_padding: bool,
        divisor: int | None = None,
    ) -> Array:
        slides = _slides(average_name, rank, tensor.shape, tuple(kernel), tuple(stride), tuple(padding), (1,), ceil)
        if divisor == 0:
            raise RuntimeError(f"{average_name}: divisor_override must not be zero")
        sums = pool(tensor, slides, np.add, 0)
        if divisor is None and (ceil or (any(padding) and not count_padding)):
            return divided(sums, reduce(np.multiply.outer, [_window_sizes(along, count_padding) for along in slides]))
        return divided(sums, divisor or prod(along.kernel for along in slides))


for _rank in (1, 2, 3):
    _declare(_rank)


def _unpool(name: str, rank: int, tensor: Array, indices: Array, sizes: list[int], *window: list[int]) -> Array:
    check_input(name, tensor.shape, rank)
    require_shape(name, "indices", indices, tensor.shape)
    if indices.dtype != INT64:
        raise RuntimeError(f"{name} expects int64 indices, but got {indices.dtype}")
    if len(sizes) != rank or min(sizes) < 0:
        raise RuntimeError(f"{name} expects output_size to be {rank} sizes, but got {sizes}")
    if window:  # The stride and the padding of three dimensions are only checked.
        per_axis(name, "stride", window[0], rank, 1)
    require_within(name, indices, prod(sizes), error=RuntimeError)
    lead = tensor.shape[:-rank]
    planes = (prod(lead), prod(tensor.shape[-rank:]))
    result = np.zeros((prod(lead), prod(sizes)), tensor.dtype)
    np.put_along_axis(result, indices.reshape(planes), tensor.reshape(planes), axis=1)
    return result.reshape(*lead, *sizes)


operator(
    "max_unpool2d(Tensor self, Tensor indices, SymInt[2] output_size) -> Tensor",
    dtypes=FLOATS,
    shape=window_rules.to_output_size(2),
    derivative="layers.pooled(grad, indices, 2)",
)(partial(_unpool, "max_unpool2d", 2))
operator(
    "max_unpool3d(Tensor self, Tensor indices, SymInt[3] output_size, int[3] stride, int[3] padding) -> Tensor",
    dtypes=FLOATS,
    shape=window_rules.to_output_size(3),
    derivative="layers.pooled(grad, indices, 3)",
)(partial(_unpool, "max_unpool3d", 3))
