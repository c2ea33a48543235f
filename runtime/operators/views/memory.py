"""How a tensor lies in memory: views with strides of their own, memory formats, and the layout of new tensors.

Layout is visible to a script, since `view` fails on strides that do not suit it. So copies are laid out as torch's are.
"""

from collections.abc import Sequence
from math import prod

import numpy as np

from ndscript.runtime.core.values import Array
from ndscript.typesys.dtypes import DType

CONTIGUOUS, PRESERVE, CHANNELS_LAST, CHANNELS_LAST_3D = range(4)
# The dimensions of each format, from the outermost in memory to the innermost.
_ORDERS = {CHANNELS_LAST: (0, 2, 3, 1), CHANNELS_LAST_3D: (0, 2, 3, 4, 1)}
_CACHE_LINE = 64  # Bytes.


def impossible_shape(shape: Sequence[int]) -> RuntimeError:
    if min(shape, default=0) < 0:
        return RuntimeError(f"cannot make a tensor with a negative size: {list(shape)}")
    return RuntimeError(f"a tensor of shape {list(shape)} is too large, or has more than 64 dimensions")


def zeroed(shape: Sequence[int], dtype: DType) -> Array:
    try:
        return np.zeros(shape, dtype)
    except ValueError:
        raise impossible_shape(shape) from None


def unwritten(shape: Sequence[int], dtype: DType) -> Array:
    """Memory that still holds what the host left in it: the caller must write every element."""
    try:
        return np.empty(shape, dtype)
    except ValueError:
        raise impossible_shape(shape) from None


def aligned(shape: Sequence[int], dtype: DType) -> Array:
    """For a buffer: it starts a cache line, and so no vector that is read from it lies across two."""
    memory = np.empty(prod(shape) * dtype.itemsize + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.__array_interface__["data"][0] % _CACHE_LINE)


def restrided(tensor: Array, shape: Sequence[int], strides: Sequence[int]) -> Array:
    """A view from the first element of `tensor`, with strides in bytes. The caller answers for the bounds."""
    try:
        if tensor.flags.c_contiguous and tensor.size:
            return np.ndarray(shape, tensor.dtype, tensor, 0, strides)  # A tenth of the time of `as_strided`.
        return np.lib.stride_tricks.as_strided(tensor, shape, strides)
    except ValueError:
        raise impossible_shape(shape) from None


def expanded(tensor: Array, shape: Sequence[int]) -> Array:
    """`tensor`, broadcast to `shape`. Unlike numpy's, the view is writable."""
    added = len(shape) - tensor.ndim
    strides = [0] * added
    if added >= 0:
        for size, stride, wanted in zip(tensor.shape, tensor.strides, shape[added:]):
            if size != wanted and size != 1:
                break
            strides.append(stride if size == wanted else 0)
        else:
            if min(shape, default=0) >= 0:
                return restrided(tensor, shape, strides)
    raise RuntimeError(f"a tensor of shape {list(tensor.shape)} cannot be expanded to {list(shape)}")


def element_strides(tensor: Array) -> list[int]:
    """The strides as torch counts them. numpy leaves those of empty tensors and of new dimensions at zero."""
    strides, following = [], 1
    for size, stride in zip(reversed(tensor.shape), reversed(tensor.strides)):
        strides.append(following if not tensor.size or (size == 1 and stride <= 0) else stride // tensor.itemsize)
        following = strides[-1] * max(size, 1)
    return strides[::-1]


def memory_order(tensor: Array) -> list[int]:
    """The dimensions from the outermost to the innermost. One whose stride says nothing keeps its place."""
    telling = [dim for dim, stride in enumerate(tensor.strides) if stride and tensor.shape[dim] > 1]
    ranked = iter(sorted(telling, key=lambda dim: -abs(tensor.strides[dim])))
    return [next(ranked) if dim in telling else dim for dim in range(tensor.ndim)]


def is_dense(tensor: Array) -> bool:
    """Whether the elements fill a block of memory, each once."""
    return tensor.transpose(memory_order(tensor)).flags.c_contiguous


def has_format(tensor: Array, memory_format: int) -> bool:
    if memory_format in (CONTIGUOUS, PRESERVE):
        return tensor.flags.c_contiguous
    order = _order_of(memory_format)
    return tensor.ndim == len(order) and tensor.transpose(order).flags.c_contiguous


def _order_of(memory_format: int) -> tuple[int, ...]:
    if memory_format not in _ORDERS:
        raise RuntimeError(f"the memory format {memory_format} is not supported here")
    return _ORDERS[memory_format]


def zeroed_in_order(shape: Sequence[int], dtype: DType, order: Sequence[int]) -> Array:
    return zeroed([shape[dim] for dim in order], dtype).transpose(sorted(range(len(order)), key=order.__getitem__))


def zeroed_in_format(shape: Sequence[int], dtype: DType, memory_format: int | None) -> Array:
    if not memory_format:
        return zeroed(shape, dtype)
    order = _order_of(memory_format)
    if len(shape) != len(order):
        raise RuntimeError(f"this channels-last format needs {len(order)} dimensions, but the shape is {list(shape)}")
    return zeroed_in_order(shape, dtype, order)


def zeroed_like(tensor: Array, dtype: DType, memory_format: int | None) -> Array:
    if memory_format is not None and memory_format != PRESERVE:
        return zeroed_in_format(tensor.shape, dtype, memory_format)
    if tensor.flags.c_contiguous:
        return np.zeros(tensor.shape, dtype)
    return zeroed_in_order(tensor.shape, dtype, memory_order(tensor))


def copied(tensor: Array, memory_format: int | None = None) -> Array:
    if memory_format is None and tensor.flags.c_contiguous:
        return tensor.copy()
    if memory_format == CONTIGUOUS:
        return (
            _copied_in_strips(tensor) if tensor.size > 2**17 and tensor.shape[-1] * 64 <= tensor.size else tensor.copy()
        )
    result = zeroed_like(tensor, tensor.dtype, memory_format)
    result[...] = tensor
    return result


def _copied_in_strips(tensor: Array) -> Array:
    """Where a transposed matrix has a round stride, the elements of one row evict each other from the cache."""
    stride = tensor.strides[-1]
    if tensor.ndim < 2 or not stride or stride % 256 or tensor.strides[-2] != tensor.itemsize:
        return tensor.copy()
    result, width = np.empty(tensor.shape, tensor.dtype), 64 if stride % 1024 else 16
    for start in range(0, tensor.shape[-1], width):
        result[..., start : start + width] = tensor[..., start : start + width]
    return result


def in_rows(result: Array | np.generic) -> Array:
    """A result of numpy's as a contiguous tensor: numpy lays many out after their operands, where torch does not."""
    return np.asarray(result, order="C")
