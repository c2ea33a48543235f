"""Linear systems, and the norms and other functions of a matrix."""

import math
from typing import Any

import numpy as np

from ndscript.runtime.autodiff.formulas.products import solved
from ndscript.runtime.autodiff.formulas.reductions import axes, kept, product
from ndscript.runtime.autodiff.terms import Term, ops


def determinant(grad: Term, matrix: Term, result: Term) -> Any:
    """A singular matrix has no inverse to give its cofactors, but its singular values do."""
    if not (result == 0).any().array:
        return (grad * result)[..., None, None] * matrix.linalg_inv().mT()
    left, values, right = ops.linalg_svd(matrix)
    others = product(values.new_ones(values.shape[:-1]), values, -1).unsqueeze(-2)
    return (grad * left.det() * right.det())[..., None, None] * (left * others @ right).conj()


def log_determinant(grad: Term | None, matrix: Term) -> Any:
    return matrix.zeros_like() if grad is None else grad[..., None, None] * matrix.linalg_inv_ex()[0].mT()


def by_triangle(grad: Term, matrix: Term, result: Term, is_upper: bool, is_left: bool, is_unit: bool) -> Any:
    by_side = ops.linalg_solve_triangular(matrix.mT(), grad, not is_upper, is_left, is_unit)
    found = -(by_side @ result.mT() if is_left else result.mT() @ by_side)
    return found.triu(int(is_unit)) if is_upper else found.tril(-int(is_unit))


def triangular_solve(side: Term, matrix: Term, is_upper: bool, transposed: bool, is_unit: bool) -> Any:
    found = ops.linalg_solve_triangular(
        matrix.mT() if transposed else matrix, side, is_upper != transposed, True, is_unit
    )
    return found, matrix.expand([*found.shape[:-2], -1, -1]).clone()


def by_factor(grad: Term, factor: Term, result: Term, is_upper: bool) -> Any:
    """Of `cholesky_solve`. As in torch, the other triangle has the gradient that it would if its zeros were read."""
    by_product = -ops.cholesky_solve(grad, factor, is_upper) @ result.mH()
    both, factor = by_product + by_product.mH(), factor - (factor.tril(-1) if is_upper else factor.triu(1)).detach()
    return factor @ both if is_upper else both @ factor


def lu_solve(packed: Term, pivots: Term, side: Term, is_left: bool = True, of_adjoint: bool = False) -> Any:
    if not is_left:
        return lu_solve(packed, pivots, side.mH(), True, not of_adjoint).mH().resolve_conj()
    permutation, solve = ops.lu_unpack(packed.detach(), pivots, False)[0], ops.linalg_solve_triangular
    if of_adjoint:
        return permutation @ solve(packed.mH(), solve(packed.mH(), side, False), True, True, True)
    return solve(packed, solve(packed, permutation.mT() @ side, False, True, True), True)


def tensor_inverse(tensor: Term, split: int) -> Any:
    if not 0 < split <= tensor.ndim:
        return NotImplemented
    rows, columns = tensor.shape[:split], tensor.shape[split:]
    return tensor.reshape([math.prod(rows), math.prod(columns)]).linalg_inv().reshape(columns + rows)


def tensor_solve(tensor: Term, side: Term, dims: list[int] | None) -> Any:
    tensor = tensor.movedim(dims, [*range(-len(dims), 0)]) if dims else tensor
    rows, columns = tensor.shape[: side.ndim], tensor.shape[side.ndim :]
    return solved(tensor.reshape([math.prod(rows), math.prod(columns)]), side.reshape([-1, 1])).reshape(columns)


def pseudo_inverse(grad: Term, matrix: Term, result: Term) -> Any:
    """While the rank stays the same."""
    adjoint = result.mH()
    by_columns, by_rows = grad.mH() @ result @ adjoint, adjoint @ result @ grad.mH()
    return by_columns - matrix @ (result @ by_columns) + by_rows - by_rows @ result @ matrix - adjoint @ grad @ adjoint


def least_squares(matrix: Term, side: Term, ratio: float | None, driver: str | None) -> Any:
    solution, residuals, rank, values = ops.linalg_lstsq(matrix.detach(), side.detach(), ratio, driver)
    if driver is not None and driver.lower() == "gels":
        ratio = 0.0
    elif ratio is not None and ratio < 0:
        ratio = float(np.finfo(matrix.array.dtype).eps)
    columns = side if side.ndim == matrix.ndim else side.unsqueeze(-1)
    found = ops.linalg_pinv(matrix, atol=None, rtol=ratio) @ columns
    if residuals.shape != [0]:
        residuals = (matrix @ found - columns).square().sum([-2])
    if values.shape != [0]:
        values = matrix.linalg_svdvals().expand(values.shape).clone()
    return found.reshape(solution.shape), residuals, rank, values


def power(matrix: Term, exponent: int) -> Any:
    unit = ops.linalg_matrix_power(matrix.detach(), 0)
    if not exponent:
        return ops.where(unit == unit, unit, matrix)  # With a gradient of zeros.
    result = base = matrix.linalg_inv() if exponent < 0 else matrix.clone()
    for bit in f"{abs(exponent):b}"[1:]:
        result = result @ result @ base if bit == "1" else result @ result
    return result


def exponential(grad: Term, matrix: Term) -> Any:
    """The exponential of `[[A, E], [0, A]]` has in its corner the derivative at `A` along `E`."""
    if not (size := matrix.shape[-1]):
        return grad
    largest = grad.detach().abs().amax([-2, -1], True)
    scale = ops.where(largest > 0, largest, 1.0)  # A large corner would cost the rest its precision.
    rows = [ops.cat([matrix.mT(), grad / scale], -1), ops.cat([grad.zeros_like(), matrix.mT()], -1)]
    return ops.cat(rows, -2).linalg_matrix_exp()[..., :size, size:] * scale


def vandermonde(points: Term, count: int | None, increasing: bool = True) -> Any:
    points = points.atleast_1d()
    count = points.shape[-1] if count is None else count
    powers = ops.where(ops.arange(count) == 0, 1.0, points.unsqueeze(-1)).cumprod(-1)
    return powers if increasing else powers.flip([-1])


def kronecker(left: Term, right: Term) -> Any:
    rank = max(left.ndim, right.ndim)
    outer, inner = ([1] * (rank - side.ndim) + side.shape for side in (left, right))
    blocks = left.reshape([n for size in outer for n in (size, 1)]) * right.reshape(
        [n for size in inner for n in (1, size)]
    )
    return blocks.reshape([one * other for one, other in zip(outer, inner)])


def norm(tensor: Term, order: Any, dims: list[int] | None, keepdim: bool, dtype: int | None = None) -> Any:
    """Of vectors or of matrices, as `linalg.norm` decides."""
    over = axes(dims, tensor.ndim)
    if order is None or (order == "fro" if len(over) == 2 else len(over) < 2 and not isinstance(order, str)):
        return ops.linalg_vector_norm(tensor, 2 if order in (None, "fro") else order, dims, keepdim, dtype=dtype)
    if len(over) != 2 or order not in ("nuc", 1, -1, 2, -2, math.inf, -math.inf):
        return NotImplemented
    moved = (tensor if dtype is None else tensor.to(dtype)).movedim(dims or [0, 1], [-2, -1])
    sizes = moved.linalg_svdvals() if order in ("nuc", 2, -2) else moved.abs().sum([-2 if abs(order) == 1 else -1])
    if order == "nuc" or (order > 0 and not sizes.shape[-1]):
        found = sizes.sum([-1])
    else:
        found = sizes.amax([-1]) if order > 0 else sizes.amin([-1])
    return kept(found, tensor.shape, over) if keepdim else found


def condition_number(matrix: Term, order: Any) -> Any:
    if 0 in matrix.shape[-2:]:
        return matrix.sum([-2, -1])
    if order in (None, 2, -2):
        values = matrix.linalg_svdvals()
        return values[..., -1] / values[..., 0] if order == -2 else values[..., 0] / values[..., -1]
    inverse, failures = matrix.linalg_inv_ex()
    if failures.any().array:
        return NotImplemented
    return ops.linalg_matrix_norm(matrix, order) * ops.linalg_matrix_norm(inverse, order)
