"""LAPACK without the wrappers of `np.linalg`, which on a small matrix take three quarters of the time.

A routine that fails fills its result with NaNs. Only the wrapper can tell why, so that is for the caller to ask next.
"""

from typing import Any

from numpy.linalg import _umath_linalg

from ndscript.runtime.core.values import Array
from ndscript.runtime.operators.reductions.axes import MANY, has_nan
from ndscript.typesys.dtypes import FLOAT64


def directly(routine: str, *matrices: Array) -> Any:
    """None unless they are small and real, and all goes well. As in `np.linalg`, the work is in double precision."""
    dtype = matrices[0].dtype
    if not all(matrix.dtype == dtype and 0 < matrix.size <= 8 * MANY for matrix in matrices) or dtype.kind != "f":
        return None
    found = getattr(_umath_linalg, routine)(*[matrix.astype(FLOAT64, copy=False) for matrix in matrices])
    if type(found) is not tuple:
        return None if has_nan(found) else found.astype(dtype, copy=False)
    return None if has_nan(found[0]) else tuple([part.astype(dtype, copy=False) for part in found])
