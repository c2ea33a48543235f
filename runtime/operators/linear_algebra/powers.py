"""Powers and the exponential of a matrix, and the matrices that hold the powers of a vector."""

import numpy as np

from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.declaration import operator
from ndscript.runtime.dispatch.dtype_rules import accumulating, computed, same
from ndscript.runtime.operators.linear_algebra.matrices import identities, require_square
from ndscript.runtime.operators.linear_algebra.products import in_one_dtype, matmul
from ndscript.runtime.operators.linear_algebra.solvers import inverse
from ndscript.runtime.operators.pointwise.families import INEXACT
from ndscript.runtime.operators.reductions.scans import running
from ndscript.runtime.shape_rules import linear_algebra as matrix_rules
from ndscript.typesys.dtypes import (
    ALL_AND_COMPLEX,
    BOOL,
    EVERY,
    FLOAT64,
    FLOATING_AND_COMPLEX,
    INT64,
    aten_name,
    name_of,
)

# For a matrix whose norm is at most 1, the terms after these are below double precision.
_TAYLOR_TERMS = 18


@operator(
    "linalg_matrix_power(Tensor self, int n) -> Tensor",
    "matrix_power(Tensor self, int n) -> Tensor",
    dtypes=EVERY,
    result=same,
    shape=matrix_rules.square,
    decomposition="matrices.power(self, n)",
)
def matrix_power(matrix: Array, exponent: int) -> Array:
    require_square("linalg.matrix_power", matrix)
    if not exponent:
        return identities(matrix.shape[:-2], matrix.shape[-2], matrix.shape[-1], matrix.dtype)
    if exponent < 0 and name_of(matrix.dtype) not in FLOATING_AND_COMPLEX:
        raise NotImplementedError(f"a negative matrix_power not implemented for '{aten_name(matrix.dtype)}'")
    result = base = inverse(matrix) if exponent < 0 else matrix.copy()
    for bit in f"{abs(exponent):b}"[1:]:
        result = in_one_dtype("matrix_power", matmul, result, result)
        if bit == "1":
            result = in_one_dtype("matrix_power", matmul, result, base)
    return result


@operator(
    "linalg_matrix_exp(Tensor self) -> Tensor",
    "matrix_exp(Tensor self) -> Tensor",
    dtypes=INEXACT,
    result=computed,
    shape=matrix_rules.square,
    derivative="matrices.exponential(grad, self)",
)
def matrix_exp(matrix: Array) -> Array:
    """Halves each matrix until Taylor's series converges quickly, and then squares the sum as often."""
    require_square("linalg.matrix_exp", matrix)
    if matrix.shape[-1] <= 1:
        return np.asarray(np.exp(matrix))
    scaled = matrix.astype(np.promote_types(matrix.dtype, FLOAT64))
    norms = abs(scaled).sum(-2, keepdims=True).max(-1, keepdims=True)
    halvings = np.frexp(norms)[1].clip(0)
    scaled *= np.where(np.isfinite(norms), 0.5**halvings, np.nan)
    result = identity = np.eye(matrix.shape[-1])
    for term in range(_TAYLOR_TERMS, 0, -1):
        result = identity + scaled @ result / term
    for done in range(halvings.max(initial=0)):
        result = np.where(done < halvings, result @ result, result)
    return result


def _powers(tensor: Array, count: int) -> Array:
    factors = np.ones((*tensor.shape, count), tensor.dtype)
    factors[..., 1:] = tensor[..., None]
    return running(np.multiply, factors, -1)


@operator(
    "linalg_vander(Tensor x, *, SymInt? N=None) -> Tensor",
    dtypes=ALL_AND_COMPLEX,
    result=accumulating._replace(converts=False),
    shape=matrix_rules.vandermonde,
    decomposition="matrices.vandermonde(x, N)",
)
def vandermonde(tensor: Array, count: int | None) -> Array:
    if tensor.dtype == BOOL:
        raise NotImplementedError("linalg_vander not implemented for 'Bool'")
    points = np.atleast_1d(tensor.astype(INT64) if tensor.dtype.kind in "iu" else tensor)
    count = points.shape[-1] if count is None else count
    if count < 2:
        raise RuntimeError(f"linalg.vander: N must be greater than 1, but it is {count}")
    return _powers(points, count)


@operator(
    "vander(Tensor x, int? N=None, bool increasing=False) -> Tensor",
    dtypes=EVERY,
    result=accumulating,
    shape=matrix_rules.vandermonde,
    decomposition="matrices.vandermonde(*arguments)",
)
def legacy_vandermonde(tensor: Array, count: int | None, increasing: bool) -> Array:
    if tensor.ndim != 1 or (count or 0) < 0:
        raise RuntimeError(f"vander: expected a vector and N >= 0, but got the shape {list(tensor.shape)} and {count}")
    powers = _powers(tensor, len(tensor) if count is None else count)
    return powers if increasing else powers[:, ::-1].copy()
