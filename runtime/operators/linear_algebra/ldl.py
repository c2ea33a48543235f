"""The factorisation of a symmetric or Hermitian matrix as `L @ D @ L.T`, by Bunch and Kaufman's pivoting.

Results have LAPACK's form. D has blocks of one row or two. A pivot counts from 1, and is negative, twice, for a block
of two. It swaps rows only in what remains to be factored. Blocks differ between matrices, so these go one at a time.
"""

from collections.abc import Iterator

import numpy as np

from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.declaration import operator
from ndscript.runtime.dispatch.dtype_rules import common, matching
from ndscript.runtime.operators import scratch
from ndscript.runtime.operators.linear_algebra.lu import pivot_size
from ndscript.runtime.operators.linear_algebra.matrices import (
    adjoint,
    common_batch,
    in_batch,
    lapack,
    no_failures,
    require_square,
    require_success,
    require_system,
)
from ndscript.runtime.shape_rules import linear_algebra as matrix_rules
from ndscript.typesys.dtypes import FLOATING_AND_COMPLEX, INT32, category

_GROWTH = (1 + 17**0.5) / 8  # The threshold at which elements grow least.


def _mirrored(matrix: Array, hermitian: bool) -> Array:
    return adjoint(matrix) if hermitian else matrix.mT


def _completed(lower: Array, hermitian: bool) -> Array:
    """The whole matrix, from its lower triangle."""
    whole = np.tril(lower) + _mirrored(np.tril(lower, -1), hermitian)
    return np.where(np.eye(len(whole), dtype=bool), whole.real, whole) if hermitian else whole


def _divided(block: Array, target: Array) -> Array:
    """Solves for a block of D. A singular one gives infinities, as in LAPACK."""
    if len(block) == 1:
        return np.asarray(target / block)
    (first, above), (below, last) = block / abs(block[1, 0])
    return np.asarray(
        np.array([[last, -above], [-below, first]]) @ target / (first * last - above * below) / abs(block[1, 0])
    )


def _choose_pivot(rest: Array) -> tuple[int, int]:
    """The size of the next block, and the row that is swapped with its last."""
    column = pivot_size(rest[:, 0])
    row = int(column.argmax())
    if not column[0] < _GROWTH * column[row]:
        return 1, 0
    rival = pivot_size(np.delete(rest[row], row)).max()
    if column[0] >= _GROWTH * column[row] * (column[row] / rival):
        return 1, 0
    return 1 if pivot_size(rest[row, row]) >= _GROWTH * rival else 2, row


def _factor(matrix: Array, pivots: Array, hermitian: bool) -> tuple[Array, int]:
    whole, step, info = _completed(matrix, hermitian), 0, 0
    while step < len(whole):
        rest = whole[step:, step:]
        size, row = _choose_pivot(rest)
        for side in rest, rest.T:
            side[[size - 1, row]] = side[[row, size - 1]]
        pivots[step : step + size] = (step + row + 1) * (1 if size == 1 else -1)
        if size == 1 and not abs(rest[0, 0]) > 0:
            info = info or step + 1
        else:
            multipliers = _divided(rest[:size, :size].T, rest[size:, :size].T).T
            rest[size:, size:] -= multipliers @ rest[:size, size:]
            rest[size:, :size] = multipliers
        step += size
    return np.tril(_completed(whole, hermitian)), info


@operator(
    "linalg_ldl_factor_ex(Tensor self, *, bool hermitian=False, bool check_errors=False)"
    " -> (Tensor LD, Tensor pivots, Tensor info)",
    **lapack(common, INT32),
    shape=matrix_rules.packed_factors,
)
def ldl_with_info(matrix: Array, hermitian: bool, check: bool) -> tuple[Array, Array, Array]:
    require_square("linalg.ldl_factor", matrix)
    packed, pivots, info = np.empty(matrix.shape, matrix.dtype), np.empty(matrix.shape[:-1], INT32), no_failures(matrix)
    for index in np.ndindex(info.shape if matrix.size else 0):
        packed[index], info[index] = _factor(matrix[index], pivots[index], hermitian)
    if check:
        require_success("linalg.ldl_factor", info, "D[{0},{0}] is zero, so the matrix is singular")
    return packed, pivots, info


@operator(
    "linalg_ldl_factor(Tensor self, *, bool hermitian=False) -> (Tensor LD, Tensor pivots)",
    **lapack(common, INT32),
    shape=matrix_rules.packed_factors,
)
def ldl_factor(matrix: Array, hermitian: bool) -> tuple[Array, Array]:
    return ldl_with_info(matrix, hermitian, True)[:2]


def _blocks(pivots: list[int]) -> Iterator[tuple[slice, slice, list[int]]]:
    """The rows of each block, the rows after it, and the two rows that it swaps."""
    start = 0
    while start < len(pivots):
        stop = start + (1 if pivots[start] > 0 else 2)
        if stop > len(pivots) or not 1 <= abs(pivots[start]) <= len(pivots):
            raise RuntimeError(f"linalg.ldl_solve: pivot {start} is {pivots[start]}, which no factorisation gives")
        yield slice(start, stop), slice(stop, None), [stop - 1, abs(pivots[start]) - 1]
        start = stop


def _solve(packed: Array, pivots: Array, target: Array, hermitian: bool) -> None:
    blocks = list(_blocks(pivots.tolist()))
    for rows, later, swapped in blocks:
        target[swapped] = target[swapped[::-1]]
        target[later] -= packed[later, rows] @ target[rows]
        target[rows] = _divided(_completed(packed[rows, rows], hermitian), target[rows])
    for rows, later, swapped in reversed(blocks):
        target[rows] -= _mirrored(packed[later, rows], hermitian) @ target[later]
        target[swapped] = target[swapped[::-1]]


@operator(
    "linalg_ldl_solve(Tensor LD, Tensor pivots, Tensor B, *, bool hermitian=False) -> Tensor",
    dtypes=FLOATING_AND_COMPLEX,
    result=matching.of("LD", "B"),
    scratch=scratch.batched,
)
def ldl_solve(packed: Array, pivots: Array, target: Array, hermitian: bool) -> Array:
    require_system("linalg.ldl_solve", packed, target, True)
    if pivots.shape != packed.shape[:-1] or category(pivots.dtype) != 1:
        raise RuntimeError(
            f"linalg.ldl_solve: expected integer pivots of shape {list(packed.shape[:-1])}, "
            f"but got {pivots.dtype}{list(pivots.shape)}"
        )
    batch = common_batch(packed, target)
    packed, pivots, solution = in_batch(packed, batch), in_batch(pivots, batch, 1), in_batch(target, batch).copy()
    for index in np.ndindex(batch if solution.size else 0):
        _solve(packed[index], pivots[index], solution[index], hermitian)
    return solution
