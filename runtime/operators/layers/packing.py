"""Sequences of different lengths: padded to one length, or packed step by step, the longest sequence first."""

import numpy as np

from ndscript.runtime.core.values import Array, Scalar
from ndscript.runtime.dispatch.declaration import operator
from ndscript.runtime.dispatch.dtype_rules import common, same
from ndscript.runtime.operators.creation.numbers import fitted
from ndscript.runtime.shape_rules import layers as layer_rules
from ndscript.typesys.dtypes import EVERY, INT64

_with_counts = same.giving(common, INT64)


def _check_counts(name: str, role: str, counts: Array) -> None:
    if counts.ndim != 1 or counts.dtype != INT64 or not counts.size:
        raise RuntimeError(f"{name} expects {role} to be a 1D int64 tensor, but got {counts.dtype}{list(counts.shape)}")
    if counts[-1] < 1 or (counts[1:] > counts[:-1]).any():
        raise RuntimeError(f"{name} expects {role} to be positive and sorted in decreasing order")


def checked_batch_sizes(name: str, data: Array, sizes: Array) -> Array:
    _check_counts(name, "batch_sizes", sizes)
    if data.shape[:1] != (sizes.sum(),):
        raise RuntimeError(f"{name}: batch_sizes add up to {sizes.sum()}, but the data has shape {list(data.shape)}")
    return sizes


@operator(
    "_pack_padded_sequence(Tensor input, Tensor lengths, bool batch_first) -> (Tensor, Tensor)",
    dtypes=EVERY,
    result=_with_counts,
    derivative="recurrent.unpacked(grad[0], input.shape, result[1], batch_first)",
)
def pack_padded(tensor: Array, lengths: Array, batch_first: bool) -> tuple[Array, Array]:
    _check_counts("pack_padded_sequence", "lengths", lengths)
    if tensor.ndim < 2 or tensor.shape[not batch_first] != len(lengths):
        raise RuntimeError(f"pack_padded_sequence: shape {list(tensor.shape)} does not hold {len(lengths)} sequences")
    # As in torch, a length may exceed the steps that there are: it then counts in the batch sizes alone.
    present = np.arange(lengths[0])[:, None] < lengths
    steps = tensor.swapaxes(0, batch_first)[: len(present)]
    return steps[present[: len(steps)]], present.sum(axis=1)


@operator(
    "_pad_packed_sequence(Tensor data, Tensor batch_sizes, bool batch_first, Scalar padding_value, int total_length)"
    " -> (Tensor, Tensor)",
    dtypes=EVERY,
    result=_with_counts,
    shape=layer_rules.unpacked_sequences,
    derivative="recurrent.packed(grad[0], batch_sizes, batch_first)",
)
def pad_packed(data: Array, sizes: Array, batch_first: bool, fill: Scalar, length: int) -> tuple[Array, Array]:
    checked_batch_sizes("pad_packed_sequence", data, sizes)
    if 0 < length < len(sizes):
        raise RuntimeError(f"pad_packed_sequence: total_length is {length}, but a sequence has {len(sizes)} steps")
    present = np.arange(sizes[0]) < sizes[:, None]
    result = np.full((max(length, len(sizes)), sizes[0], *data.shape[1:]), fitted(fill, data.dtype), data.dtype)
    result[: len(sizes)][present] = data
    return result.swapaxes(0, batch_first), present.sum(axis=0)
