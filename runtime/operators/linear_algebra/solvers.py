"""Inverses, square systems and determinants.

numpy does the usual case. It fails a whole batch for one singular matrix and does not say which, so our own LU
factorisation then takes over.
"""

from collections.abc import Sequence
from math import prod

import numpy as np

from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.declaration import operator
from ndscript.runtime.dispatch.dtype_rules import common
from ndscript.runtime.operators import scratch
from ndscript.runtime.operators.linear_algebra.lu import lu_solve, lu_with_info
from ndscript.runtime.operators.linear_algebra.matrices import (
    is_vector_target,
    lapack,
    no_failures,
    require_square,
    require_success,
    require_system,
)
from ndscript.runtime.operators.linear_algebra.routines import directly
from ndscript.runtime.operators.reductions.axes import axes_of
from ndscript.runtime.operators.views.memory import in_rows
from ndscript.runtime.shape_rules import linear_algebra as matrix_rules
from ndscript.typesys.dtypes import INT32, real_dtype


def _solve_singular(name: str, matrix: Array, target: Array, check: bool) -> tuple[Array, Array]:
    packed, pivots, info = lu_with_info(matrix)
    if check:
        require_success(name, info, "the input matrix is singular (the diagonal element {} of its factor is zero)")
    return lu_solve(packed, pivots, target), info


@operator(
    "linalg_inv_ex(Tensor A, *, bool check_errors=False) -> (Tensor inverse, Tensor info)",
    **lapack(common, INT32),
    shape=matrix_rules.square_with_status,
    derivative="-(mT(result[0]) @ grad[0] @ mT(result[0]))",
)
def inverse_with_info(matrix: Array, check: bool) -> tuple[Array, Array]:
    require_square("linalg.inv", matrix)
    if (inverted := directly("inv", matrix)) is not None:
        return inverted, no_failures(matrix)
    try:
        return np.linalg.inv(matrix), no_failures(matrix)
    except np.linalg.LinAlgError:
        return _solve_singular("linalg.inv", matrix, np.eye(matrix.shape[-1], dtype=matrix.dtype), check)


@operator(
    "linalg_inv(Tensor A) -> Tensor",
    "inverse(Tensor self) -> Tensor",
    **lapack(),
    shape=matrix_rules.square,
    derivative="-(mT(result) @ grad @ mT(result))",
)
def inverse(matrix: Array) -> Array:
    return inverse_with_info(matrix, True)[0]


@operator(
    "linalg_solve_ex(Tensor A, Tensor B, *, bool left=True, bool check_errors=False) -> (Tensor result, Tensor info)",
    **lapack(common, INT32),
    scratch=scratch.batched,
    derivative={
        "A": "products.solve(grad[0], A, B, result[0], left, True)",
        "B": "products.solve(grad[0], A, B, result[0], left, False)",
    },
)
def solve_with_info(matrix: Array, target: Array, left: bool, check: bool) -> tuple[Array, Array]:
    vectors = is_vector_target(matrix, target)
    if vectors and not left:
        raise RuntimeError(f"linalg.solve: with left=False, B of shape {list(target.shape)} cannot be vectors")
    target = target[..., None] if vectors else target
    require_system("linalg.solve", matrix, target, left)
    system = (matrix, target) if left else (matrix.mT, target.mT)
    try:
        solution, info = directly("solve", *system), no_failures(matrix)
        solution = np.linalg.solve(*system) if solution is None else solution
    except np.linalg.LinAlgError:
        solution, info = _solve_singular("linalg.solve", *system, check)
    return in_rows(solution[..., 0] if vectors else solution if left else solution.mT), info


@operator(
    "linalg_solve(Tensor A, Tensor B, *, bool left=True) -> Tensor",
    **lapack(),
    shape=matrix_rules.solved,
    scratch=scratch.batched,
    derivative={
        "A": "products.solve(grad, A, B, result, left, True)",
        "B": "products.solve(grad, A, B, result, left, False)",
    },
)
def solve(matrix: Array, target: Array, left: bool) -> Array:
    return solve_with_info(matrix, target, left, True)[0]


def _as_square(name: str, tensor: Array, split: int) -> Array:
    rows, columns = tensor.shape[:split], tensor.shape[split:]
    if prod(rows) != prod(columns):
        raise RuntimeError(f"{name}: the dimensions {list(rows)} and {list(columns)} differ in their products")
    return tensor.reshape(prod(rows), prod(rows))


@operator(
    "linalg_tensorinv(Tensor self, int ind=2) -> Tensor", **lapack(), decomposition="matrices.tensor_inverse(self, ind)"
)
def tensor_inverse(tensor: Array, split: int) -> Array:
    if not 0 < split <= tensor.ndim:
        raise RuntimeError(f"linalg.tensorinv: ind must be from 1 to {tensor.ndim}, but got {split}")
    return inverse(_as_square("linalg.tensorinv", tensor, split)).reshape(tensor.shape[split:] + tensor.shape[:split])


@operator(
    "linalg_tensorsolve(Tensor self, Tensor other, int[]? dims=None) -> Tensor",
    **lapack(),
    decomposition="matrices.tensor_solve(*arguments)",
)
def tensor_solve(tensor: Array, target: Array, dims: Sequence[int] | None) -> Array:
    last = axes_of(tensor, dims or [])
    tensor = np.moveaxis(tensor, last, range(-len(last), 0))
    solution = solve(_as_square("linalg.tensorsolve", tensor, target.ndim), target.ravel(), True)
    return solution.reshape(tensor.shape[target.ndim :])


def _keeping_nans(result: Array, matrix: Array) -> Array:
    """LAPACK may take a NaN for a pivot of zero."""
    return np.where(np.isnan(matrix).any((-2, -1)), np.nan, result)


@operator(
    "linalg_det(Tensor A) -> Tensor",
    "det(Tensor self) -> Tensor",
    **lapack(),
    shape=matrix_rules.per_square,
    derivative={name: f"matrices.determinant(grad, {name}, result)" for name in ("A", "self")},
)
def determinant(matrix: Array) -> Array:
    require_square("linalg.det", matrix)
    result = in_rows(np.linalg.det(matrix))
    return result if int(np.count_nonzero(result)) == result.size else _keeping_nans(result, matrix)


@operator(
    "linalg_slogdet(Tensor A) -> (Tensor sign, Tensor logabsdet)",
    "slogdet(Tensor self) -> (Tensor sign, Tensor logabsdet)",
    **lapack(common, real_dtype),
    shape=matrix_rules.per_square,
    derivative={name: f"matrices.log_determinant(grad[1], {name})" for name in ("A", "self")},
)
def sign_and_log_determinant(matrix: Array) -> tuple[Array, Array]:
    require_square("linalg.slogdet", matrix)
    sign, logarithm = np.linalg.slogdet(matrix)
    return in_rows(sign), in_rows(logarithm) if sign.all() else _keeping_nans(logarithm, matrix)


@operator(
    "logdet(Tensor self) -> Tensor",
    **lapack(),
    shape=matrix_rules.per_square,
    derivative="matrices.log_determinant(grad, self)",
)
def log_determinant(matrix: Array) -> Array:
    sign, logarithm = sign_and_log_determinant(matrix)
    return np.asarray(np.log(sign) + logarithm)
