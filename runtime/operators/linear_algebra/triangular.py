"""Triangular systems and Cholesky's factorisation. numpy has no triangular solver, so this one is built on `matmul`."""

import numpy as np

from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.declaration import operator
from ndscript.runtime.dispatch.dtype_rules import common
from ndscript.runtime.dispatch.shortcuts import remembered
from ndscript.runtime.operators import scratch
from ndscript.runtime.operators.linear_algebra.matrices import (
    adjoint,
    common_batch,
    first_failure,
    in_batch,
    lapack,
    main_diagonal,
    no_failures,
    require_square,
    require_success,
    require_system,
)
from ndscript.runtime.operators.linear_algebra.products import multiplied
from ndscript.runtime.operators.linear_algebra.routines import directly
from ndscript.runtime.operators.reductions.axes import all_between
from ndscript.runtime.shape_rules import linear_algebra as matrix_rules
from ndscript.typesys.dtypes import INT32

_FEW = 8  # Rows, which are quicker done one by one.
_BY_LAPACK = 48  # Rows, up to which one call that also factorises is quicker still, but for the very fewest.
_PER_ROW = 12  # LAPACK takes as long over so many right-hand sides as substitution does over one row.


@remembered
def _upper_triangle(size: int) -> Array:
    return np.triu(np.ones((size, size), bool))


def _solved_by_lapack(matrix: Array, target: Array, upper: bool) -> bool:
    """Elimination leaves an upper triangle as it is, and exchanges no rows: what remains is back substitution.

    A lower triangle is an upper one when it is read backwards. Infinities and NaNs would spread too far.
    """
    if not upper:
        matrix, target = matrix[..., ::-1, ::-1], target[..., ::-1, :]
    solution = directly("solve", np.where(_upper_triangle(matrix.shape[-1]), matrix, 0.0), target)
    if is_finite := solution is not None and all_between(solution, -np.inf, np.inf):
        target[...] = solution
    return is_finite


def _substitute(matrix: Array, target: Array, upper: bool, unit: bool) -> None:
    """Turns `target` into the solution. Halving the system leaves nearly all the work to large products.

    A product with the inverse would be quicker, but loses four more digits on an ill-conditioned matrix.
    """
    size = matrix.shape[-1]
    is_single = matrix.ndim == target.ndim == 2
    if (3 if is_single else 1) < size <= _BY_LAPACK and target.size <= _PER_ROW * size * size and not unit:
        if _solved_by_lapack(matrix, target, upper):
            return
    if is_single and size <= _FEW:
        for row in reversed(range(size)) if upper else range(size):
            known, line = slice(row + 1, None) if upper else slice(row), target[row]
            if row != (size - 1 if upper else 0):
                line -= multiplied(matrix[row, known], target[known])
            if not unit:
                line /= matrix[row, row, ...]
    elif size > 1:
        halves = slice(size // 2), slice(size // 2, None)
        first, second = halves[::-1] if upper else halves
        _substitute(matrix[..., first, first], target[..., first, :], upper, unit)
        target[..., second, :] -= matrix[..., second, first] @ target[..., first, :]
        _substitute(matrix[..., second, second], target[..., second, :], upper, unit)
    elif not unit and size:
        target /= matrix


def substituted(matrix: Array, target: Array, upper: bool, unit: bool = False) -> Array:
    """Solves `matrix @ x == target`, reading only one triangle, and not the diagonal where that is `unit`."""
    solution = in_batch(target, common_batch(matrix, target)).copy()
    _substitute(matrix, solution, upper, unit)
    return solution


@operator(
    "linalg_solve_triangular(Tensor self, Tensor B, *, bool upper, bool left=True, bool unitriangular=False) -> Tensor",
    **lapack(),
    shape=matrix_rules.solved_for_matrices,
    scratch=scratch.batched,
    derivative={
        "self": "matrices.by_triangle(grad, self, result, upper, left, unitriangular)",
        "B": "linalg_solve_triangular(mT(self), grad, not upper, left, unitriangular)",
    },
)
def solve_triangular(matrix: Array, target: Array, upper: bool, left: bool, unit: bool) -> Array:
    require_system("linalg.solve_triangular", matrix, target, left)
    if left:
        return substituted(matrix, target, upper, unit)
    return substituted(matrix.mT, target.mT, not upper, unit).mT.copy()


@operator(
    "triangular_solve(Tensor self, Tensor A, bool upper=True, bool transpose=False, bool unitriangular=False)"
    " -> (Tensor solution, Tensor cloned_coefficient)",
    **lapack(),
    scratch=scratch.batched,
    decomposition="matrices.triangular_solve(*arguments)",
)
def triangular_solve(target: Array, matrix: Array, upper: bool, transpose: bool, unit: bool) -> tuple[Array, Array]:
    require_system("triangular_solve", matrix, target, True)
    solution = substituted(matrix.mT if transpose else matrix, target, upper != transpose, unit)
    return solution, in_batch(matrix, solution.shape[:-2]).copy()


def _partial_cholesky(matrix: Array) -> tuple[Array, Array]:
    """The lower factor of each matrix as far as it exists, and the step at which it does not: numpy tells neither."""
    factor, failed = np.tril(matrix), np.zeros(matrix.shape[:-1], bool)
    for step in range(matrix.shape[-1]):
        here = slice(step, step + 1)
        column = factor[..., step:, here] - factor[..., step:, :step] @ adjoint(factor[..., here, :step])
        pivot = column[..., :1, :].real
        np.copyto(factor[..., here, here], pivot, where=~failed[..., None].any(-2, keepdims=True))
        failed[..., step] = ~(pivot[..., 0, 0] > 0)
        np.copyto(factor[..., step:, here], column / np.sqrt(pivot), where=~failed[..., None].any(-2, keepdims=True))
    return factor, first_failure(failed)


@operator(
    "linalg_cholesky_ex(Tensor self, *, bool upper=False, bool check_errors=False) -> (Tensor L, Tensor info)",
    **lapack(common, INT32),
    shape=matrix_rules.square_with_status,
    derivative="factorisations.cholesky(grad[0], result[0], upper)",
)
def cholesky_with_info(matrix: Array, upper: bool, check: bool) -> tuple[Array, Array]:
    require_square("linalg.cholesky", matrix)
    lower = matrix.mT if upper else matrix
    if (factor := directly("cholesky_lo", lower)) is not None:
        return factor.mT.copy() if upper else factor, no_failures(matrix)
    try:
        factor = np.linalg.cholesky(lower)
    except np.linalg.LinAlgError:
        factor, info = _partial_cholesky(lower)
    else:
        info = first_failure(np.isnan(main_diagonal(factor)))
    if check:
        require_success("linalg.cholesky", info, "the input is not positive-definite (its leading minor of order {})")
    return factor.mT.copy() if upper else factor, info


@operator(
    "linalg_cholesky(Tensor self, *, bool upper=False) -> Tensor",
    "cholesky(Tensor self, bool upper=False) -> Tensor",
    **lapack(),
    shape=matrix_rules.square,
    derivative="factorisations.cholesky(grad, result, upper)",
)
def cholesky(matrix: Array, upper: bool) -> Array:
    return cholesky_with_info(matrix, upper, True)[0]


@operator(
    "cholesky_solve(Tensor self, Tensor input2, bool upper=False) -> Tensor",
    **lapack(),
    shape=matrix_rules.solved_with_factor,
    scratch=scratch.batched,
    derivative={
        "self": "cholesky_solve(grad, input2, upper)",
        "input2": "matrices.by_factor(grad, input2, result, upper)",
    },
)
def cholesky_solve(target: Array, factor: Array, upper: bool) -> Array:
    require_system("cholesky_solve", factor, target, True)
    lower = adjoint(factor) if upper else factor
    return substituted(adjoint(lower), substituted(lower, target, False), True)


@operator(
    "cholesky_inverse(Tensor self, bool upper=False) -> Tensor",
    **lapack(),
    shape=matrix_rules.square,
    decomposition="cholesky_solve(eye(self.shape[-1], dtype=self.dtype), self, upper)",
)
def cholesky_inverse(factor: Array, upper: bool) -> Array:
    require_square("cholesky_inverse", factor)
    zeros = first_failure(main_diagonal(factor) == 0)
    require_success("cholesky_inverse", zeros, "the diagonal element {} is zero, so the matrix is singular")
    return cholesky_solve(np.eye(factor.shape[-1], dtype=factor.dtype), factor, upper)
