"""Pooling to a given size, by windows that need not be evenly spaced."""

from functools import partial
from math import prod

import numpy as np

from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.declaration import CONSTANT, family, operator
from ndscript.runtime.dispatch.dtype_rules import computed
from ndscript.runtime.dispatch.traits import Quantised
from ndscript.runtime.operators import scratch
from ndscript.runtime.operators.layers.bands import blend_by_bands, suits_bands
from ndscript.runtime.operators.layers.common import FLOATS, require_rank
from ndscript.runtime.operators.layers.pooling import check_input, divided, locate_maxima, pool, with_indices
from ndscript.runtime.operators.layers.windows import padded, per_axis, slide
from ndscript.runtime.operators.reductions.summation import total
from ndscript.runtime.shape_rules import windows as window_rules

family(gives_rows=True, scratch=scratch.resampled)

_MANY_LINES = 128


def _check_sizes(name: str, rank: int, tensor: Array, sizes: list[int]) -> None:
    if len(sizes) != rank or min(sizes) < 0:
        raise RuntimeError(f"{name} expects output_size to be {rank} sizes that are not negative, but got {sizes}")
    if tensor.ndim < rank or 0 in tensor.shape[-rank:]:
        raise RuntimeError(f"{name} expects {rank} last dimensions that are not empty, but got {list(tensor.shape)}")


def _bounds(size: int, steps: int) -> tuple[Array, Array]:
    edges = np.arange(steps + 1) * size
    return edges[:-1] // steps, -(-edges[1:] // steps)


def _average_along(tensor: Array, axis: int, steps: int) -> Array:
    starts, stops = _bounds(tensor.shape[axis], steps)
    if tensor.size >= _MANY_LINES * tensor.shape[axis] and suits_bands(tensor):
        lengths = (stops - starts)[:, None]
        taps = np.arange(lengths.max())
        return blend_by_bands(tensor, axis, starts[:, None] + np.minimum(taps, lengths - 1), (taps < lengths) / lengths)
    # reduceat sums from each index to the next, so every other sum is a window. An index may not be the length.
    longer = padded(tensor.swapaxes(axis, -1), [(0, 1)])
    sums = np.add.reduceat(longer, np.stack([starts, stops], axis=1).ravel(), axis=-1)[..., ::2]
    return np.ascontiguousarray(divided(sums, stops - starts).swapaxes(axis, -1))


def adaptive_average(rank: int, tensor: Array, sizes: list[int]) -> Array:
    name = f"adaptive_avg_pool{rank}d"
    _check_sizes(name, rank, tensor, sizes)
    lead, given = tensor.shape[:-rank], tensor.shape[-rank:]
    if prod(sizes) == 1:
        sums = total(tensor.reshape(prod(lead), prod(given)), (1,))
        return divided(sums, prod(given)).reshape(*lead, *sizes)
    require_rank(name, tensor, rank + 1, rank + 2)
    if 0 in sizes:
        return np.empty((*lead, *sizes), tensor.dtype)
    if not any(size % steps for size, steps in zip(given, sizes)):
        slides = [slide(size, size // steps, size // steps, 0, 0, 1) for size, steps in zip(given, sizes)]
        return divided(pool(tensor, slides, np.add, 0), prod(given) // prod(sizes))
    for axis, steps in enumerate(sizes, len(lead)):
        tensor = _average_along(tensor, axis, steps)
    return tensor


def _adaptive_maxima(rank: int, tensor: Array, sizes: list[int]) -> tuple[Array, Array]:
    name = f"adaptive_max_pool{rank}d"
    check_input(name, tensor.shape, rank)
    _check_sizes(name, rank, tensor, sizes)
    tables = []
    for size, steps in zip(tensor.shape[-rank:], sizes):
        starts, stops = _bounds(size, steps)
        tables.append(np.minimum(starts[:, None] + np.arange((stops - starts).max(initial=1)), stops[:, None] - 1))
    return locate_maxima(tensor, tables)


def _fractional_maxima(
    rank: int, tensor: Array, kernel: list[int], sizes: list[int], samples: Array
) -> tuple[Array, Array]:
    """Each plane has windows of its own, placed by one random number for each dimension."""
    name = f"fractional_max_pool{rank}d"
    check_input(name, tensor.shape, rank)
    batch, channels = (1, *tensor.shape)[-rank - 2 : -rank]
    if samples.ndim != 3 or len(samples) < batch or samples.shape[1:] != (channels, rank):
        raise RuntimeError(f"{name} expects samples of shape {[batch, channels, rank]}, but got {list(samples.shape)}")
    if samples.size and not 0 <= samples.min() <= samples.max() < 1:
        raise RuntimeError(f"{name} expects samples from 0 up to 1")
    offsets = samples[:batch].reshape(batch * channels, rank, 1).astype(tensor.dtype)
    if rank == 2:  # Only here does torch give the first number to the width.
        offsets = offsets[:, ::-1]
    tables = []
    windows = zip(per_axis(name, "kernel_size", kernel, rank, 1), per_axis(name, "output_size", sizes, rank, 1))
    for axis, (taps, steps) in enumerate(windows):
        room = tensor.shape[axis - rank] - taps
        if steps - 1 > room:
            raise RuntimeError(f"{name}: {sizes} windows of size {kernel} do not fit the input {list(tensor.shape)}")
        spacing, offset = room / max(steps - 1, 1), offsets[:, axis]
        starts = ((np.arange(steps, dtype=tensor.dtype) + offset) * spacing).astype(int) - (offset * spacing).astype(
            int
        )
        starts[:, -1] = room
        tables.append(starts[..., None] + np.arange(taps))
    return locate_maxima(tensor, tables)


for _rank in (1, 2, 3):
    _average = (
        f"adaptive_avg_pool{_rank}d(Tensor self, {'SymInt' if _rank > 1 else 'int'}[{_rank}] output_size) -> Tensor"
    )
    operator(
        _average,
        *[f"_{_average}"] * (_rank > 1),
        dtypes=FLOATS,
        result=computed,
        shape=window_rules.to_output_size(_rank),
        derivative=f"resampling.adaptive_average(grad, self.shape, {_rank})",
        quantised=Quantised.STEPS,
    )(partial(adaptive_average, _rank))
    operator(
        f"adaptive_max_pool{_rank}d(Tensor self, int[{_rank}] output_size) -> (Tensor, Tensor)",
        dtypes=FLOATS,
        result=with_indices,
        shape=window_rules.to_output_size(_rank),
        derivative=f"layers.unpooled(grad[0], self.shape, result[1], {_rank})",
    )(partial(_adaptive_maxima, _rank))

for _rank in (2, 3):
    operator(
        f"fractional_max_pool{_rank}d(Tensor self, int[{_rank}] kernel_size, int[{_rank}] output_size,"
        " Tensor random_samples) -> (Tensor, Tensor)",
        dtypes=FLOATS,
        result=with_indices,
        shape=window_rules.to_output_size(_rank),
        derivative={"self": f"layers.unpooled(grad[0], self.shape, result[1], {_rank})", "random_samples": CONSTANT},
    )(partial(_fractional_maxima, _rank))
