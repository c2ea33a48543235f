"""Indexing with a tensor for each of several dimensions. numpy orders the result's dimensions as torch does."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.declaration import operator
from ndscript.runtime.dispatch.derived import require_writable
from ndscript.runtime.dispatch.dispatcher import converted
from ndscript.runtime.dispatch.traits import Role
from ndscript.runtime.operators.indexing.checks import require_same_dtype
from ndscript.runtime.operators.indexing.declaring import updating
from ndscript.runtime.operators.indexing.masks import fill_under
from ndscript.runtime.operators.indexing.scattering import reduce_into
from ndscript.runtime.operators.reductions.axes import all_between
from ndscript.runtime.operators.views.memory import expanded, in_rows
from ndscript.runtime.shape_rules import indexing as indexing_rules
from ndscript.typesys.dtypes import BOOL, EVERY, INT32, INT64, UINT8

_LARGE = 1 << 12


def _key(tensor: Array, indices: Sequence[Array | None]) -> tuple[Any, ...]:
    """numpy's form of `indices`. With the ellipsis, it gives a fresh array even where every index is 0-d."""
    key: list[Any] = []
    dim = 0
    for index in indices:
        if index is None or index.dtype == INT64 or index.dtype == INT32:
            key.append(slice(None) if index is None else index)
            dim += 1
        elif index.dtype == BOOL or index.dtype == UINT8:
            if index.shape != tensor.shape[dim : dim + index.ndim]:
                raise IndexError(
                    f"the shape of the mask {list(index.shape)} does not match the shape of the indexed tensor "
                    f"{list(tensor.shape)} at dimension {dim}"
                )
            key.append(index.astype(BOOL, copy=False))
            dim += index.ndim
        else:
            raise IndexError(f"tensors used as indices must be int64, int32, uint8 or bool, not {index.dtype}")
    return (*key, ...)


@operator(
    "index.Tensor(Tensor self, Tensor?[] indices) -> Tensor",
    "index.Tensor_hacked_twin(Tensor self, Tensor[] indices) -> Tensor",
    "_unsafe_index.Tensor(Tensor self, Tensor?[] indices) -> Tensor",
    dtypes=EVERY,
    shape=indexing_rules.indexed,
    role=Role.SUBSCRIPT,
    derivative="indexing.indexed(grad, self.shape, indices)",
)
def index(tensor: Array, indices: Sequence[Array | None]) -> Array:
    key = _key(tensor, indices)
    given = [dim for dim, index in enumerate(indices) if index is not None]
    if not given:
        return np.array(tensor[key])
    dim = given[0]
    if len(given) == 1 and key[dim].dtype != BOOL and len(indices) <= tensor.ndim and tensor.size:
        return taken(tensor, dim, key[dim])
    return in_rows(tensor[key])


def taken(tensor: Array, dim: int, places: Array) -> Array:
    # `take` is the quicker, but it would first copy all of a tensor that is not contiguous.
    if tensor.flags.c_contiguous:
        size = tensor.shape[dim]
        if dim and tensor.size * places.size > _LARGE * size > 0 and all_between(places, -1, size):
            return np.asarray(tensor.take(places, dim, mode="clip"))  # By default, it tests each place in each row.
        return np.asarray(tensor.take(places, dim))
    return in_rows(tensor[(slice(None),) * dim + (places,)])


@updating(
    "index_put_(Tensor(a!) self, Tensor?[] indices, Tensor values, bool accumulate=False) -> Tensor(a!)",
    "index_put_.hacked_twin(Tensor(a!) self, Tensor[] indices, Tensor values, bool accumulate=False) -> Tensor(a!)",
    "_index_put_impl_(Tensor(a!) self, Tensor?[] indices, Tensor values, bool accumulate=False, bool unsafe=False)"
    " -> Tensor(a!)",
    memory_format=None,
    shape=indexing_rules.put_at,
    role=Role.SUBSCRIPT,
    derivative={
        "self": "grad if accumulate else index_put(grad, indices, new_zeros(grad, []))",
        "values": "indexing.put_values(grad, indices, values.ndim)",
    },
)
def index_put(
    tensor: Array, indices: Sequence[Array | None], values: Array, accumulate: bool = False, unsafe: bool = False
) -> Array:
    key = _key(tensor, indices)
    given = [index for index in key if type(index) is np.ndarray]
    if not accumulate and values.size == 1 and len(given) == 1 and given[0].dtype == BOOL:
        values = converted(values.reshape(()), tensor.dtype)  # torch fills under the mask, from any dtype.
        if tensor.size > _LARGE and given[0].shape == tensor.shape and len(key) == 2:
            fill_under(tensor, given[0], values.copy())
            return tensor
    require_same_dtype("index_put", tensor, values)
    if accumulate:
        # `add.at` writes to read-only memory, and reads past the end of a vector that it has to broadcast itself.
        require_writable(tensor)
        values = expanded(values, tensor[key].shape).copy()
        if values.size > _LARGE and len(key) == 2 and given and given[0].dtype != BOOL:
            places = (given[0] % len(tensor)).reshape(-1, *[1] * (tensor.ndim - 1))
            reduce_into(tensor, 0, places, values.reshape(-1, *tensor.shape[1:]), "sum")
        else:
            np.add.at(tensor, key[:-1] or key, values)
        return tensor
    try:
        tensor[key] = values.copy() if np.may_share_memory(tensor, values) else values
    except ValueError:
        raise RuntimeError(
            f"shape mismatch: a value of shape {list(values.shape)} cannot be broadcast to the indexing result "
            f"of shape {list(tensor[key].shape)}"
        ) from None
    return tensor
