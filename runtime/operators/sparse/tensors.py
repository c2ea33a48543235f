"""A sparse tensor is a list of entries, whatever its layout. Its indices are checked once, and never written."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from ndscript.runtime.core.meter import METER
from ndscript.runtime.core.values import Array, Sealed
from ndscript.typesys.dtypes import INT32, INT64, DType

COO, CSR, CSC = 1, 2, 4  # torch's numbers.
LAYOUT_NAMES = {COO: "COO", CSR: "CSR", CSC: "CSC"}


class Sparse(Sealed):
    layout: int
    indices: Array  # int64, with a row for each sparse dimension. A compressed layout has them in its own order.
    values: Array  # One for each entry, with the dense dimensions. Gradients follow this very array.
    is_coalesced: bool  # The entries are distinct, and in the layout's order.
    index_dtype: DType  # That of the compressed indices, as scripts see them.

    refusal = "ndscript does not do this with a sparse tensor: call to_dense() first"
    item = tolist = Sealed._refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return sparse, (self.layout, self.indices, self.values, self.shape, self.is_coalesced, self.index_dtype)

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return self.__reduce__()

    def __deepcopy__(self, memo: object) -> "Sparse":
        return self.with_values(self.values.copy())

    def __repr__(self) -> str:
        return f"<{LAYOUT_NAMES[self.layout]} tensor {self.dtype}{list(self.shape)} with {len(self.values)} entries>"

    __str__ = __repr__

    @property
    def nbytes(self) -> int:
        return self.indices.nbytes + self.values.nbytes

    def with_values(self, values: Array) -> "Sparse":
        if values is self.values:
            return self
        return sparse(self.layout, self.indices, values, self.shape, self.is_coalesced, self.index_dtype)

    def compressed(self) -> tuple[Array, Array]:
        """Where each row starts, and the entries' columns. For CSC it is the other way round."""
        major = int(self.layout == CSC)
        METER.get().reserve(24 * self.shape[major])
        starts = self.indices[major].searchsorted(np.arange(self.shape[major] + 1))
        return starts.astype(self.index_dtype, copy=False), self.indices[1 - major].astype(self.index_dtype)


def sparse(
    layout: int, indices: Array, values: Array, shape: Sequence[int], is_coalesced: bool, index_dtype: DType = INT64
) -> Sparse:
    """From indices that are known to be right, and that nothing else holds."""
    if len(shape) > 64 or prod(size or 1 for size in shape) * values.itemsize >= 2**63:
        raise RuntimeError(f"a sparse tensor of shape {list(shape)} has more elements than can be counted")
    filler = np.full((), np.nan if values.dtype.kind in "fc" else 0, values.dtype)
    result = np.broadcast_to(filler, shape).view(Sparse)
    indices.flags.writeable = False
    result.layout, result.indices, result.values = layout, indices, values
    result.is_coalesced, result.index_dtype = is_coalesced, index_dtype
    return result


def keys_of(indices: Array, sizes: Sequence[int]) -> Array:
    """The place of each entry in a flat array."""
    keys: Array = indices[0]
    for row, size in zip(indices[1:], sizes[1:]):
        keys = keys * size + row
    return keys


def ascends(keys: Array) -> bool:
    return bool((keys[1:] > keys[:-1]).all())


def _checked(indices: Array, values: Array, shape: Sequence[int] | None) -> Sequence[int]:
    """The shape, which by default is just large enough."""
    if not len(indices):
        raise NotImplementedError("a sparse tensor needs at least one sparse dimension")
    if values.shape[:1] != indices.shape[1:]:
        raise RuntimeError(f"a sparse tensor of {indices.shape[1]} entries has values of shape {list(values.shape)}")
    if (lowest := indices.min(initial=0)) < 0:
        raise RuntimeError(f"a sparse tensor has the negative index {lowest}")
    highest = indices.max(1, initial=-1).tolist()
    shape = [*(index + 1 for index in highest), *values.shape[1:]] if shape is None else shape
    if len(shape) < len(indices) or tuple(shape[len(indices) :]) != values.shape[1:] or min(shape) < 0:
        parts = f"{len(indices)} rows of indices and values of shape {list(values.shape)}"
        raise RuntimeError(f"{parts} do not make a sparse tensor of shape {list(shape)}")
    for dim, (index, size) in enumerate(zip(highest, shape)):
        if index >= size:
            raise RuntimeError(f"a sparse tensor has the index {index} in dimension {dim}, whose size is {size}")
    return shape


def from_coordinates(indices: Array, values: Array, shape: Sequence[int] | None, is_coalesced: bool = False) -> Sparse:
    if indices.ndim != 2 or indices.dtype.kind not in "iu" or len(indices) > 64:
        raise RuntimeError(f"a COO tensor needs a matrix of integer indices, not {indices.dtype}{list(indices.shape)}")
    own = indices.astype(INT64, order="C")
    result = sparse(COO, own, values, _checked(own, values, shape), is_coalesced or len(values) < 2)
    if is_coalesced and not ascends(keys_of(own, result.shape)):
        raise RuntimeError("a sparse tensor is said to be coalesced, but its indices repeat or are out of order")
    return result


def from_compressed(layout: int, starts: Array, plain: Array, values: Array, shape: Sequence[int] | None) -> Sparse:
    name = LAYOUT_NAMES[layout]
    if starts.dtype != plain.dtype or starts.dtype not in (INT32, INT64) or 0 in (starts.ndim, plain.ndim):
        raise RuntimeError(f"a {name} tensor needs two vectors of indices, both int32 or both int64")
    if starts.ndim > 1 or plain.ndim > 1:
        raise NotImplementedError(f"ndscript has no batches of {name} tensors")
    starts = starts.astype(INT64)
    if not len(starts) or starts[0] or starts[-1] != len(plain) or (starts[1:] < starts[:-1]).any():
        raise RuntimeError(f"the compressed indices of a {name} tensor must rise from 0 to its {len(plain)} entries")
    major, count = int(layout == CSC), len(starts) - 1
    ordered = np.array([np.repeat(np.arange(count), np.diff(starts)), plain], INT64)
    indices = ordered[::-1] if major else ordered
    sizes = [*_checked(indices, values, shape)]
    if shape is not None and sizes[major] != count:
        raise RuntimeError(f"a {name} tensor of shape {sizes} cannot have {len(starts)} compressed indices")
    sizes[major] = count
    is_coalesced = ascends(keys_of(ordered, (count, min(sizes[1 - major], 2**63 - 1))))
    return sparse(layout, indices, values, sizes, is_coalesced, plain.dtype)
