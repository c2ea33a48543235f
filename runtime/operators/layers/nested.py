"""Nested tensors, only as far as `nn.TransformerEncoder` uses them to leave out the padding of a batch.

One is made from a mask, goes through the fused layers, and is padded again. Nothing else computes on it.
"""

from itertools import accumulate, pairwise

import numpy as np

from ndscript.runtime.core.values import Array, Sealed
from ndscript.runtime.dispatch.declaration import operator
from ndscript.runtime.dispatch.traits import Kind
from ndscript.runtime.operators import scratch
from ndscript.runtime.operators.layers.common import FLOATS, require_rank, require_shape
from ndscript.typesys.dtypes import BOOL


class Nested(Sealed):
    """An array with the rank and dtype that scripts ask about. Its own elements are NaN: the real ones are `rows`."""

    rows: Array  # The sequences, joined.
    lengths: list[int]

    refusal = "a nested tensor can only go through transformer layers and to_padded_tensor"

    def spans(self) -> list[slice]:
        return [slice(*ends) for ends in pairwise(accumulate(self.lengths, initial=0))]


def nested(rows: Array, lengths: list[int]) -> Nested:
    shape = len(lengths), max(lengths, default=0), rows.shape[1]
    result = np.broadcast_to(np.array(np.nan, rows.dtype), shape).view(Nested)
    result.rows, result.lengths = rows, lengths
    return result


@operator("prim::is_nested(Tensor a) -> bool")
def is_nested(tensor: Array) -> bool:
    return isinstance(tensor, Nested)


@operator("_nested_tensor_from_mask_left_aligned(Tensor t, Tensor mask) -> bool", kind=Kind.REDUCTION)
def is_left_aligned(tensor: Array, mask: Array) -> bool:
    require_rank("a nested tensor", tensor, 3)
    require_shape("a nested tensor", "a mask", mask, tensor.shape[:2])
    if mask.dtype != BOOL:
        raise RuntimeError(f"a nested tensor is made from a bool mask, not from one of {mask.dtype}")
    return not (mask[:, 1:] > mask[:, :-1]).any()


@operator("_nested_tensor_from_mask(Tensor t, Tensor mask, bool mask_check=True) -> Tensor", gives_sealed=True)
def from_mask(tensor: Array, mask: Array, check: bool) -> Array:
    if not is_left_aligned(tensor, mask):
        if check:
            raise RuntimeError("the mask of a nested tensor must be left-aligned, without gaps")
        mask = np.logical_and.accumulate(mask, axis=1)
    if tensor.dtype not in FLOATS:
        raise NotImplementedError(f"nested tensors of {tensor.dtype} are not supported")
    return nested(tensor[mask], mask.sum(axis=1).tolist())


@operator(
    "to_padded_tensor(Tensor self, float padding, SymInt[]? output_size=None) -> Tensor", scratch=scratch.unnested
)
def to_padded(tensor: Array, fill: float, shape: list[int] | None) -> Array:
    if not isinstance(tensor, Nested):
        raise NotImplementedError("to_padded_tensor needs a nested tensor")
    shape = list(tensor.shape) if shape is None else shape
    if len(shape) != 3 or any(size < needed for size, needed in zip(shape, tensor.shape)):
        raise RuntimeError(f"to_padded_tensor: sequences that need {list(tensor.shape)} do not fit {shape}")
    result = np.full(shape, fill, tensor.dtype)
    for padded, span, length in zip(result, tensor.spans(), tensor.lengths):
        padded[:length, : tensor.shape[2]] = tensor.rows[span]
    return result
