"""Copies with the elements repeated, reversed or rotated."""

from typing import Any

import numpy as np

from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.declaration import CONSTANT, operator
from ndscript.runtime.dispatch.traits import Quantised
from ndscript.runtime.operators.reductions.summation import sum_of_all
from ndscript.runtime.operators.views.axes import distinct_axes, existing_axis
from ndscript.runtime.operators.views.joining import cat
from ndscript.runtime.operators.views.memory import copied, impossible_shape, unwritten
from ndscript.runtime.shape_rules import elementwise as elementwise_rules
from ndscript.runtime.shape_rules import joining as joining_rules
from ndscript.runtime.shape_rules import views as view_rules
from ndscript.typesys.dtypes import EVERY, DtypeSet


@operator(
    "repeat(Tensor self, SymInt[] repeats) -> Tensor",
    dtypes=EVERY,
    shape=joining_rules.repeated,
    derivative="views.repeated(grad, self.shape, repeats)",
    quantised=Quantised.INTEGERS,
)
def repeat(tensor: Array, repeats: list[int]) -> Array:
    if len(repeats) < tensor.ndim or min(repeats, default=0) < 0:
        raise RuntimeError(f"repeat needs a count from 0 up for each dimension of {list(tensor.shape)}, not {repeats}")
    sizes = (1,) * (len(repeats) - tensor.ndim) + tensor.shape
    result = unwritten([count * size for count, size in zip(repeats, sizes)], tensor.dtype)
    if result.size:
        # Each dimension becomes two, the copies and then the elements. Those of size one are left out.
        pairs = [pair for count, size in zip(repeats, sizes) for pair in ((count, 1), (size, size)) if pair[0] != 1]
        result.reshape([size for size, _ in pairs])[...] = tensor.reshape([size for _, size in pairs])
    return result


@operator(
    "tile(Tensor self, SymInt[] dims) -> Tensor",
    dtypes=EVERY,
    shape=joining_rules.tiled,
    decomposition="views.tile(self, dims)",
)
def tile(tensor: Array, repeats: list[int]) -> Array:
    return repeat(tensor, [1] * (tensor.ndim - len(repeats)) + repeats)


def _interleaved_bytes(tensor: Array, repeats: Array | int, dim: int | None, output_size: int | None) -> int:
    length = tensor.size if dim is None else tensor.shape[dim]
    total = int(np.sum(repeats, dtype=np.float64)) * (length if np.size(repeats) == 1 else 1)
    return int(total * (tensor.nbytes // max(length, 1)))


@operator(
    "repeat_interleave.self_int(Tensor self, SymInt repeats, int? dim=None, *, SymInt? output_size=None) -> Tensor",
    "repeat_interleave.self_Tensor(Tensor self, Tensor repeats, int? dim=None, *, SymInt? output_size=None) -> Tensor",
    dtypes=EVERY,
    shape=joining_rules.interleaved,
    result_bytes=_interleaved_bytes,
    derivative="views.returned(grad, self.shape, 'repeat_interleave', repeats, dim)",
)
def repeat_interleave(tensor: Array, repeats: Array | int, dim: int | None, output_size: int | None) -> Array:
    if dim is None:
        tensor, dim = tensor.reshape(-1), 0
    dim = existing_axis(dim, tensor.ndim)
    counts, size = np.asarray(repeats), tensor.shape[dim]
    if counts.ndim > 1 or counts.size not in (1, size) or counts.dtype not in ("int32", "int64"):
        raise RuntimeError(
            f"repeats must be one integer, or one for each index in dimension {dim} of {list(tensor.shape)}, "
            f"not {counts.dtype}{list(counts.shape)}"
        )
    if (repeats if isinstance(repeats, int) else counts.min() if counts.size else 0) < 0:
        raise RuntimeError("repeats cannot be negative")
    total = counts.item() * size if counts.size == 1 else int(sum_of_all(counts.astype(np.float64)))
    if total * max(tensor.nbytes // (size or 1), 1) >= 2**62:
        raise impossible_shape([total])
    if output_size not in (None, total):
        raise RuntimeError(f"repeat_interleave gives {total} items, but output_size is {output_size}")
    return tensor.repeat(counts, dim)


@operator(
    "repeat_interleave.Tensor(Tensor repeats, *, SymInt? output_size=None) -> Tensor",
    dtypes=DtypeSet(["int32", "int64"]),
    shape=joining_rules.repeat_positions,
    result_bytes=lambda repeats, output_size: 8 * int(np.sum(repeats, dtype=np.float64)),
    derivative=CONSTANT,
)
def repeated_indices(repeats: Array, output_size: int | None) -> Array:
    if repeats.ndim != 1:
        raise RuntimeError(f"repeats must be a vector, but the shape is {list(repeats.shape)}")
    return repeat_interleave(np.arange(len(repeats), dtype=repeats.dtype), repeats, 0, output_size)


@operator(
    "flip(Tensor self, int[] dims) -> Tensor",
    dtypes=EVERY,
    shape=elementwise_rules.along_each,
    derivative="flip(grad, dims)",
    quantised=Quantised.INTEGERS,
)
def flip(tensor: Array, dims: list[int]) -> Array:
    chosen = distinct_axes(dims, tensor.ndim)
    steps = tuple([slice(None, None, -1 if dim in chosen else 1) for dim in range(tensor.ndim)])
    reversed_ = tensor[steps] if steps else tensor
    return reversed_.copy() if tensor.flags.c_contiguous else copied(reversed_)


def _directed_flip(name: str, dim: int, **traits: Any) -> None:
    @operator(f"{name}(Tensor self) -> Tensor", dtypes=EVERY, shape=elementwise_rules.unchanged, **traits)
    def kernel(tensor: Array) -> Array:
        if tensor.ndim <= dim:
            raise RuntimeError(f"{name} needs at least {dim + 1} dimensions, but the shape is {list(tensor.shape)}")
        return flip(tensor, [dim])


_directed_flip("flipud", 0, derivative="flipud(grad)")
_directed_flip("fliplr", 1, derivative="fliplr(grad)")


@operator(
    "roll(Tensor self, SymInt[1] shifts, int[1] dims=[]) -> Tensor",
    dtypes=EVERY,
    shape=elementwise_rules.along_each,
    derivative="views.unrolled(grad, shifts, dims)",
)
def roll(tensor: Array, shifts: list[int], dims: list[int]) -> Array:
    if not shifts or len(shifts) != (len(dims) or 1):
        raise RuntimeError(f"roll needs one shift for each dimension, but got shifts {shifts} and dims {dims}")
    if not dims:
        return roll(tensor.reshape(-1), shifts, [0]).reshape(tensor.shape)
    if not tensor.size:
        return tensor.copy()
    for shift, dim in zip(shifts, dims):
        dim = existing_axis(dim, tensor.ndim)
        before, cut = (slice(None),) * dim, -shift % tensor.shape[dim]
        tensor = cat([tensor[(*before, slice(cut, None))], tensor[(*before, slice(cut))]], dim)
    return tensor


@operator(
    "rot90(Tensor self, int k=1, int[] dims=[0, 1]) -> Tensor",
    dtypes=EVERY,
    shape=view_rules.rotated,
    derivative="rot90(grad, -k, dims)",
)
def rot90(tensor: Array, turns: int, dims: list[int]) -> Array:
    if len(dims) != 2 or tensor.ndim < 2:
        raise RuntimeError(f"rot90 needs two dimensions, but got dims {dims} and shape {list(tensor.shape)}")
    one, other = distinct_axes(dims, tensor.ndim)
    if not turns % 4:
        return tensor.copy()
    flipped = flip(tensor, ([other], [one, other], [one])[turns % 4 - 1])
    return flipped.swapaxes(one, other) if turns % 2 else flipped
