"""The LU factorisation with partial pivoting, which numpy uses but does not offer.

Results have LAPACK's form: both triangles in one matrix, and pivots that count from 1 and are a series of swaps.
"""

from math import prod

import numpy as np

from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.declaration import operator
from ndscript.runtime.dispatch.dtype_rules import common, matching
from ndscript.runtime.operators import scratch
from ndscript.runtime.operators.linear_algebra.matrices import (
    adjoint,
    common_batch,
    first_failure,
    in_batch,
    lapack,
    main_diagonal,
    omitted,
    require_matrices,
    require_success,
    require_system,
)
from ndscript.runtime.operators.linear_algebra.triangular import substituted
from ndscript.runtime.shape_rules import linear_algebra as matrix_rules
from ndscript.typesys.dtypes import FLOATING_AND_COMPLEX, INT32


def pivot_size(tensor: Array) -> Array:
    """LAPACK's measure, which for a complex number is not its modulus."""
    return np.asarray(abs(tensor.real) + abs(tensor.imag) if tensor.dtype.kind == "c" else abs(tensor))


def _swap_rows(stack: Array, row: int, others: Array) -> None:
    each = np.arange(len(stack))
    stack[each, others], stack[:, row] = stack[:, row].copy(), stack[each, others]


@operator(
    "linalg_lu_factor_ex(Tensor A, *, bool pivot=True, bool check_errors=False)"
    " -> (Tensor LU, Tensor pivots, Tensor info)",
    **lapack(common, INT32),
    shape=matrix_rules.packed_factors,
    derivative="factorisations.lu(grad[0], result[0], result[1])",
)
def lu_with_info(matrix: Array, pivot: bool = True, check: bool = False) -> tuple[Array, Array, Array]:
    """Crout's order, in which each step is two products with a vector, for the whole batch at once."""
    require_matrices("linalg.lu_factor", matrix)
    if not pivot:
        raise RuntimeError("linalg.lu_factor: LU without pivoting is not implemented on the CPU")
    *batch, rows, columns = matrix.shape
    stack = matrix.reshape(prod(batch), rows, columns).copy()
    pivots = np.empty((len(stack), min(rows, columns)), INT32)
    for step in range(min(rows, columns)):
        here, rest = slice(step, step + 1), slice(step + 1, None)
        stack[:, step:, here] -= stack[:, step:, :step] @ stack[:, :step, here]
        pivots[:, step] = step + pivot_size(stack[:, step:, step]).argmax(1)
        _swap_rows(stack, step, pivots[:, step])
        stack[:, rest, here] /= np.where(stack[:, here, here] == 0, 1, stack[:, here, here])
        stack[:, here, rest] -= stack[:, here, :step] @ stack[:, :step, rest]
    packed = stack.reshape(matrix.shape)
    info = first_failure(main_diagonal(packed) == 0)
    if check:
        require_success("linalg.lu_factor", info, "U[{0},{0}] is zero, so the matrix is singular")
    return packed, pivots.reshape(*batch, min(rows, columns)) + 1, info


@operator(
    "linalg_lu_factor(Tensor A, *, bool pivot=True) -> (Tensor LU, Tensor pivots)",
    **lapack(common, INT32),
    shape=matrix_rules.packed_factors,
    derivative="factorisations.lu(grad[0], result[0], result[1])",
)
def lu_factor(matrix: Array, pivot: bool) -> tuple[Array, Array]:
    return lu_with_info(matrix, pivot, True)[:2]


@operator(
    "_lu_with_info(Tensor self, bool pivot=True, bool check_errors=True) -> (Tensor LU, Tensor pivots, Tensor info)",
    **lapack(common, INT32),
    shape=matrix_rules.packed_factors,
    derivative="factorisations.lu(grad[0], result[0], result[1])",
)
def legacy_lu(matrix: Array, pivot: bool, check: bool) -> tuple[Array, Array, Array]:
    """torch does not refuse a singular matrix here, even with `check_errors`."""
    return lu_with_info(matrix, pivot)


def _row_order(packed: Array, pivots: Array) -> Array:
    """The rows of the matrix in the order in which `L @ U` has them."""
    *batch, rows, columns = packed.shape
    if pivots.dtype != INT32 or pivots.shape != (*batch, min(rows, columns)):
        raise RuntimeError(
            f"the pivots of LU factors of shape {list(packed.shape)} must be int32{[*batch, min(rows, columns)]}, "
            f"but got {pivots.dtype}{list(pivots.shape)}"
        )
    if pivots.size and not 1 <= pivots.min() <= pivots.max() <= rows:
        raise RuntimeError(f"the pivots of LU factors must be between 1 and {rows}")
    order = np.tile(np.arange(rows), (prod(batch), 1))
    for step, others in enumerate(pivots.reshape(len(order), pivots.shape[-1]).T):
        _swap_rows(order, step, others - 1)
    return order.reshape(*batch, rows)


@operator(
    "lu_unpack(Tensor LU_data, Tensor LU_pivots, bool unpack_data=True, bool unpack_pivots=True)"
    " -> (Tensor P, Tensor L, Tensor U)",
    dtypes=FLOATING_AND_COMPLEX,
    result=matching.of("LU_data"),
    scratch=scratch.permutations,
    decomposition="factorisations.lu_unpack(*arguments)",
)
def lu_unpack(packed: Array, pivots: Array, triangles: bool, permutes: bool) -> tuple[Array, Array, Array]:
    require_matrices("lu_unpack", packed)
    rows, rank = packed.shape[-2], min(packed.shape[-2:])
    permutation = _row_order(packed, pivots)[..., None, :] == np.arange(rows)[:, None] if permutes else omitted(packed)
    if not triangles:
        return permutation, omitted(packed), omitted(packed)
    lower = np.tril(packed[..., :rank], -1) + np.eye(rows, rank, dtype=packed.dtype)
    return permutation, lower, np.triu(packed[..., :rank, :])


@operator(
    "linalg_lu(Tensor A, *, bool pivot=True) -> (Tensor P, Tensor L, Tensor U)",
    **lapack(),
    shape=matrix_rules.lower_and_upper,
    decomposition="lu_unpack(*linalg_lu_factor_ex(A, pivot)[:2])",
)
def lu(matrix: Array, pivot: bool) -> tuple[Array, Array, Array]:
    return lu_unpack(*lu_with_info(matrix, pivot)[:2], True, True)


def _permuted(target: Array, order: Array) -> Array:
    batch = common_batch(target, order[..., None])
    return np.take_along_axis(in_batch(target, batch), in_batch(order, batch, 1)[..., None], -2)


@operator(
    "linalg_lu_solve(Tensor LU, Tensor pivots, Tensor B, *, bool left=True, bool adjoint=False) -> Tensor",
    dtypes=FLOATING_AND_COMPLEX,
    result=matching.of("LU", "B"),
    scratch=scratch.batched,
    decomposition="matrices.lu_solve(*arguments)",
)
def lu_solve(packed: Array, pivots: Array, target: Array, left: bool = True, of_adjoint: bool = False) -> Array:
    require_system("linalg.lu_solve", packed, target, left)
    if not left:
        return adjoint(lu_solve(packed, pivots, adjoint(target), True, not of_adjoint)).copy()
    order = _row_order(packed, pivots)
    if not of_adjoint:
        return substituted(packed, substituted(packed, _permuted(target, order), False, unit=True), True)
    flipped = adjoint(packed)
    return _permuted(substituted(flipped, substituted(flipped, target, False), True, unit=True), order.argsort())


@operator(
    "lu_solve(Tensor self, Tensor LU_data, Tensor LU_pivots) -> Tensor",
    dtypes=FLOATING_AND_COMPLEX,
    result=matching.of("self", "LU_data"),
    scratch=scratch.batched,
    decomposition="matrices.lu_solve(LU_data, LU_pivots, self)",
)
def legacy_lu_solve(target: Array, packed: Array, pivots: Array) -> Array:
    return lu_solve(packed, pivots, target)
