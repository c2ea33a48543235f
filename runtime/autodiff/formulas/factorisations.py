"""Factorisations. Each formula comes from differentiating the product of the factors, and their constraints."""

from typing import Any

from ndscript.runtime.autodiff.formulas.products import solved
from ndscript.runtime.autodiff.terms import Term, ops

Grads = list[Term | None]  # One for each factor.


def _filled(grads: Grads, factors: Any) -> list[Any]:
    return [factor.zeros_like() if grad is None else grad for grad, factor in zip(grads, factors)]


def _over_gaps(matrix: Term, values: Term) -> Any:
    """Divides the element `i, j` by `values[j] - values[i]`, and clears the diagonal."""
    is_diagonal = ops.eye(values.shape[-1]) > 0
    gaps = ops.where(is_diagonal, 1.0, values.unsqueeze(-2) - values.unsqueeze(-1))
    return ops.where(is_diagonal, 0.0, matrix / gaps)


def eigh(grads: Grads, values: Term, vectors: Term) -> Any:
    inner = _filled(grads, [values])[0].diag_embed()
    if grads[1] is not None:
        turn = vectors.mT() @ grads[1]
        inner = inner + _over_gaps((turn - turn.mT()) / 2, values)
    return vectors @ inner @ vectors.mT()


def eig(grads: Grads, values: Term, vectors: Term) -> Any:
    inner = _filled(grads, [values])[0].diag_embed()
    if grads[1] is not None:
        turn = vectors.mH() @ grads[1]
        stretch = turn.diagonal(0, -2, -1)
        if (stretch.imag().abs() > 1e-2).any().array:  # The tolerance is torch's.
            raise NotImplementedError("there is no gradient: the result depends on the phase of an eigenvector")
        inner = inner + _over_gaps(turn - vectors.mH() @ vectors * stretch.real().unsqueeze(-2), values.conj())
    return solved(vectors.mH(), inner @ vectors.mH())


def svd(grads: Grads, left: Term, values: Term, right: Term) -> Any:
    rank, (by_left, by_values, by_right) = values.shape[-1], _filled(grads, [left, values, right])
    if rank and (by_left[..., rank:].any() | by_right[..., rank:, :].any()).array:
        raise NotImplementedError("the singular vectors that `full_matrices=True` adds have no gradient")
    left, by_left, right, by_right = (
        left[..., :rank],
        by_left[..., :rank],
        right[..., :rank, :],
        by_right[..., :rank, :],
    )
    across, down = values.unsqueeze(-2), values.unsqueeze(-1)
    if grads[0] is None and grads[2] is None:
        return left * by_values.unsqueeze(-2) @ right
    left_turn, right_turn = left.mT() @ by_left, right @ by_right.mT()
    turns = (left_turn - left_turn.mT()) * across + down * (right_turn - right_turn.mT())
    found = left @ (by_values.diag_embed() + _over_gaps(turns, values.square())) @ right
    if left.shape[-2] > rank and grads[0] is not None:
        found = found + (by_left - left @ left_turn) / across @ right
    if right.shape[-1] > rank and grads[2] is not None:
        found = found + left @ ((by_right - right_turn.mT() @ right) / down)
    return found


def legacy_svd(matrix: Term, reduced: bool, with_vectors: bool) -> Any:
    left, values, right = ops.linalg_svd(matrix, not (reduced and with_vectors))
    return (left, values, right.mT()) if with_vectors else (left.zeros_like(), values, right.zeros_like())


def qr(grads: Grads, orthogonal: Term, upper: Term) -> Any:
    """The columns beyond a square are just multiplied by the transpose of `orthogonal`."""
    rank = upper.shape[-2]
    if orthogonal.ndim < 2 or rank > upper.shape[-1]:
        raise NotImplementedError("the QR factorisation of this matrix has a gradient only with `mode='reduced'`")
    by_orthogonal, by_upper = _filled(grads, [orthogonal, upper])
    square, by_rest = upper[..., :rank], by_upper[..., rank:]
    by_orthogonal = by_orthogonal + orthogonal @ upper[..., rank:] @ by_rest.mT()
    inner = square @ by_upper[..., :rank].mT() - by_orthogonal.mT() @ orthogonal
    found = by_orthogonal + orthogonal @ (inner.tril() + inner.tril(-1).mT())
    return ops.cat([ops.linalg_solve_triangular(square.mT(), found, False, False), orthogonal @ by_rest], -1)


def reflected(reflectors: Term, scales: Term, target: Term, is_left: bool = True, transposed: bool = False) -> Any:
    """`ormqr`."""
    if not is_left:
        return reflected(reflectors, scales, target.mT(), True, not transposed).mT()
    normals = reflectors.tril(-1) + ops.eye(*reflectors.shape[-2:], dtype=reflectors.dtype)
    steps = range(scales.shape[-1])
    for step in steps if transposed else reversed(steps):
        normal = normals[..., step : step + 1]
        target = target - scales[..., step, None, None] * normal * (normal.mT() @ target)
    return target if steps else target + (normals.sum() + scales.sum()) * 0


def householder_product(reflectors: Term, scales: Term) -> Any:
    return reflected(reflectors, scales, ops.linalg_householder_product(reflectors.detach(), scales.detach()[..., :0]))


def cholesky(grad: Term, factor: Term, is_upper: bool) -> Any:
    """As in torch, the gradient is symmetric, though only one triangle was read."""
    grad, lower = (grad.mT(), factor.mT()) if is_upper else (grad, factor)
    inner = (lower.mT() @ grad).tril()
    half = ops.linalg_solve_triangular(lower.mT(), (inner + inner.tril(-1).mT()) / 2, True)
    return ops.linalg_solve_triangular(lower, half, False, False)


def lu(grad: Term, packed: Term, pivots: Term) -> Any:
    """The rows or columns beyond a square are the solution of a triangular system."""
    permutation, rank = ops.lu_unpack(packed.detach(), pivots, False)[0], min(packed.shape[-2:])
    square, by_square = packed[..., :rank, :rank], grad[..., :rank, :rank]
    beside = ops.linalg_solve_triangular(square.mT(), grad[..., :rank, rank:], True, True, True)
    below = ops.linalg_solve_triangular(square.mT(), grad[..., rank:, :rank], False, False)
    by_lower = (by_square - beside @ packed[..., :rank, rank:].mT()).tril(-1)
    by_upper = (by_square - packed[..., rank:, :rank].mT() @ below).triu()
    inner = (by_lower + square.tril(-1).mT() @ by_lower).tril(-1) + (by_upper @ square.triu().mT()).triu()
    half = ops.linalg_solve_triangular(square.mT(), inner, True, True, True)
    found = ops.linalg_solve_triangular(square.mT(), half, False, False)
    return permutation @ (ops.cat([found, below], -2) if below.shape[-2] else ops.cat([found, beside], -1))


def lu_unpack(packed: Term, pivots: Term, triangles: bool = True, permutes: bool = True) -> Any:
    permutation, *omitted = ops.lu_unpack(packed.detach(), pivots, False, permutes)
    if not triangles:
        return permutation, *omitted
    rows, rank = packed.shape[-2], min(packed.shape[-2:])
    lower = packed[..., :rank].tril(-1) + ops.eye(rows, rank, dtype=packed.dtype)
    return permutation, lower, packed[..., :rank, :].triu()
