"""Embeddings whose rows are bytes, each row with a scale and a zero point of its own."""

from typing import Any

import numpy as np

from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.declaration import family, operator
from ndscript.runtime.dispatch.traits import Aliasing
from ndscript.runtime.operators.quantized.packed import Packed, checked_weight
from ndscript.runtime.operators.quantized.tensors import floating
from ndscript.typesys import types
from ndscript.typesys.types import ListType

family(inspects=())  # Packed weights have no methods that a script could define.


class PackedEmbedding(Packed):
    name = "__torch__.torch.classes.quantized.EmbeddingPackedParamsBase"
    state_type = types.TupleType([types.INT, ListType(types.TENSOR), ListType(types.FLOAT), ListType(types.INT)])

    def __init__(self, weight: Any) -> None:
        self.weight = checked_weight(weight, "uint8", 2)
        if weight.axis is None:
            raise RuntimeError("the weight of an embedding must be quantised by row")

    def restore(self, state: Any) -> None:
        match state:
            case (int(1), [weight], [], [int(8)]):
                PackedEmbedding.__init__(self, weight)
            case _:
                raise RuntimeError("the state of a quantised embedding has a form that ndscript does not know")

    def state(self) -> tuple[Any, ...]:
        return 1, [self.weight], [], [8]

    def rows(self, indices: Array) -> Array:
        weight = self.weight
        integers = floating("embedding")(weight.integers, indices, -1, False, False)
        scales, zero_points = (
            part[indices][..., None].astype(np.float32) for part in (weight.scales, weight.zero_points)
        )
        result: Array = integers * scales - zero_points * scales
        return result


def _rows_bytes(packed: PackedEmbedding, indices: Array, offsets: Any = None, *rest: Any) -> int:
    return int(4 * packed.weight.shape[1] * (indices.size + getattr(offsets, "size", 0)))


_NAME = PackedEmbedding.name
operator(f"quantized::embedding_bag_prepack(Tensor weight) -> {_NAME} W_prepack")(PackedEmbedding)
operator(f"quantized::embedding_bag_unpack({_NAME} W_prepack) -> Tensor W_origin", gives_sealed=True)(
    lambda packed: packed.unpacked()[0]
)


@operator(
    f"quantized::embedding_byte({_NAME} weight, Tensor indices, bool pruned_weights=False) -> Tensor",
    aliasing=Aliasing.NONE,
    result_bytes=_rows_bytes,
)
def embedding(packed: PackedEmbedding, indices: Array, is_pruned: bool) -> Array:
    return packed.rows(indices)


@operator(
    f"quantized::embedding_bag_byte({_NAME} weight, Tensor indices, Tensor? offsets=None,"
    " bool scale_grad_by_freq=False, int mode=0, bool pruned_weights=False, Tensor? per_sample_weights=None,"
    " Tensor? compressed_indices_mapping=None, bool include_last_offset=False) -> Tensor",
    aliasing=Aliasing.NONE,
    result_bytes=_rows_bytes,
)
def embedding_bag(packed: PackedEmbedding, indices: Array, offsets: Array | None, *options: Any) -> Array:
    """It sums whatever the mode, as torch does."""
    _, _, is_pruned, factors, mapping, includes_last = options
    if is_pruned and mapping is not None:
        raise NotImplementedError("quantised embedding bags with pruned rows are not supported")
    if indices.ndim != (2 if offsets is None else 1):
        raise RuntimeError("an embedding bag takes indices of one dimension with offsets, or of two without")
    if offsets is None:
        offsets, includes_last = np.arange(len(indices)) * indices.shape[1], False
    rows, factors = packed.rows(indices.reshape(-1)), None if factors is None else factors.reshape(-1)
    bags: Array = floating("embedding_bag")(
        rows, np.arange(len(rows)), offsets, False, 0, False, factors, includes_last
    )[0]
    return bags
