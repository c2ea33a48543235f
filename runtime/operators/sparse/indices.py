"""Compressing and expanding indices, as graph libraries do with dense tensors."""

import numpy as np

from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.declaration import operator
from ndscript.runtime.dispatch.dtype_rules import irregular
from ndscript.typesys.dtypes import INT32, INT64, INTEGRAL


@operator(
    "_convert_indices_from_coo_to_csr(Tensor self, int size, *, bool out_int32=False) -> Tensor",
    dtypes=INTEGRAL,
    result=irregular,
    result_bytes=lambda rows, size, is_narrow: 16 * (size + 1),
)
def compressed(rows: Array, size: int, is_narrow: bool) -> Array:
    rows = rows.ravel() if rows.ndim < 2 else rows
    if rows.ndim > 1 or size < 0 or (rows[1:] < rows[:-1]).any() or (rows.size and not 0 <= rows[0] <= rows[-1] < size):
        raise RuntimeError(f"the indices to compress must be a sorted vector of numbers from 0 to below {size}")
    return rows.searchsorted(np.arange(size + 1)).astype(INT32 if is_narrow else INT64, copy=False)
