"""Sparse tensors cross the boundary as `scipy.sparse` arrays. They are copied, since scipy sorts them in place."""

from __future__ import annotations

from typing import Any

import numpy as np

from ndscript.runtime.core.extras import lack_of
from ndscript.runtime.operators.sparse.tensors import (
    COO,
    CSC,
    CSR,
    Sparse,
    ascends,
    from_compressed,
    from_coordinates,
    keys_of,
)
from ndscript.typesys.dtypes import INT64, name_of
from ndscript.typesys.errors import Error

_COMPRESSED = {"csr": CSR, "csc": CSC}


def from_scipy(given: Any) -> Sparse:
    """Any format but CSR and CSC becomes COO. Raises `RuntimeError` or `DtypeError`."""
    name_of(given.dtype)
    if given.format in _COMPRESSED and given.ndim == 2:
        starts, plain = given.indptr.astype(INT64), given.indices.astype(INT64)
        return from_compressed(_COMPRESSED[given.format], starts, plain, given.data.copy(), given.shape)
    entries = given.tocoo()
    result = from_coordinates(np.array(entries.coords), entries.data.copy(), entries.shape)
    result.is_coalesced = ascends(keys_of(result.indices, result.shape))
    return result


def to_scipy(tensor: Sparse) -> Any:
    if lack := lack_of("scipy", "giving a sparse tensor to Python"):
        raise Error(f"{lack}, or call to_dense() in the script")
    from scipy import sparse

    if tensor.values.ndim > 1 or name_of(tensor.dtype).endswith("float16"):
        what = "dense dimensions" if tensor.values.ndim > 1 else f"the dtype {tensor.dtype}"
        raise Error(f"scipy has no sparse array with {what}: call to_dense() in the script")
    if tensor.layout == COO:
        return sparse.coo_array((tensor.values, tuple(tensor.indices)), tensor.shape, copy=True)
    kind = sparse.csr_array if tensor.layout == CSR else sparse.csc_array
    return kind((tensor.values, *tensor.compressed()[::-1]), tensor.shape, copy=True)


def for_host(value: Any) -> Any:
    """A container that holds no sparse tensor stays the same object."""
    if type(value) is Sparse:
        return to_scipy(value)
    if not isinstance(value, list | tuple | dict):
        return value
    given = [*value.values()] if isinstance(value, dict) else value
    items = [*map(for_host, given)]
    if all(item is before for item, before in zip(items, given)):
        return value
    if isinstance(value, tuple):
        return tuple.__new__(type(value), items)
    return dict(zip(value, items)) if isinstance(value, dict) else items
