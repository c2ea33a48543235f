"""Decompositions and solvers, on batches of matrices."""

from __future__ import annotations

from ndscript.runtime.dispatch.traits import within_operands
from ndscript.typesys.comparison import differs, is_rigid
from ndscript.typesys.shapes.dimensions import broadcast, equal, fixed, given, last, replaced, require_rank, size_at
from ndscript.typesys.shapes.facts import Shape
from ndscript.typesys.symbolic import Size, minimum


def _square(shape: Shape) -> tuple[Shape, Size]:
    batch, (rows, columns) = last(shape, 2)
    return batch, equal(rows, columns, "the rows and columns of a square matrix")


@within_operands
def square(shape: Shape, /) -> Shape:
    batch, size = _square(shape)
    return (*batch, size, size)


def square_with_status(shape: Shape, /) -> list[Shape]:
    return [square(shape), _square(shape)[0]]


def per_square(shape: Shape, /) -> Shape:
    return _square(shape)[0]


def per_matrix(shape: Shape, /) -> Shape:
    return last(shape, 2)[0]


def eigenvalues(shape: Shape, /) -> Shape:
    return square(shape)[:-1]


def eigenvectors(shape: Shape, /) -> list[Shape]:
    return [eigenvalues(shape), square(shape)]


def singular_values(shape: Shape, /) -> Shape:
    batch, (rows, columns) = last(shape, 2)
    return (*batch, minimum(rows, columns))


def singular_vectors(shape: Shape, /, full_matrices: bool) -> list[Shape]:
    batch, (rows, columns) = last(shape, 2)
    least = minimum(rows, columns)
    left, right = (rows, columns) if full_matrices else (least, least)
    return [(*batch, rows, left), (*batch, least), (*batch, right, columns)]


def orthogonal_and_triangular(shape: Shape, /, mode: str) -> list[Shape]:
    batch, (rows, columns) = last(shape, 2)
    inner = rows if mode == "complete" else minimum(rows, columns)
    return [(0,) if mode == "r" else (*batch, rows, inner), (*batch, inner, columns)]


def solved(matrix: Shape, right: Shape, /, left: bool = True) -> Shape:
    batch, size = _square(matrix)
    sizes = fixed(right)
    require_rank(sizes, 1, float("inf"), "the right-hand side")
    # A right-hand side with the shape of the matrices' rows is a batch of vectors.
    rows = fixed(matrix)[:-1]
    if len(sizes) == 1 or (len(sizes) == len(rows) and not any(map(differs, sizes, rows))):
        given(len(sizes) == 1 or (sizes == rows and all(map(is_rigid, sizes))))
        return (*batch, equal(size, sizes[-1], "the sizes of the matrix and of the right-hand side"))
    return solved_for_matrices(matrix, right, left)


def solved_for_matrices(matrix: Shape, right: Shape, /, left: bool = True) -> Shape:
    batch, size = _square(matrix)
    lead, sizes = last(right, 2, "the right-hand side")
    equal(size, sizes[0 if left else 1], "the sizes of the matrix and of the right-hand side")
    return (*broadcast(batch, lead, before=2), *sizes)


def solved_with_factor(right: Shape, factor: Shape, /) -> Shape:
    return solved_for_matrices(factor, right)


def vandermonde(shape: Shape, /, N: Size | None) -> Shape:
    return replaced(shape, -1, size_at(shape, -1), size_at(shape, -1) if N is None else N)


def legacy_singular_vectors(shape: Shape, /, some: bool, compute_uv: bool) -> list[Shape]:
    """`torch.svd`, which gives V and not its transpose."""
    left, values, right = singular_vectors(shape, not (some and compute_uv))
    return [left, values, (*right[:-2], right[-1], right[-2])]


def legacy_orthogonal_and_triangular(shape: Shape, /, some: bool) -> list[Shape]:
    return orthogonal_and_triangular(shape, "reduced" if some else "complete")


def packed_factors(shape: Shape, /) -> list[Shape]:
    """A matrix of the same shape, its pivots or reflectors, and a status for the operators that give one."""
    return [shape, singular_values(shape), per_matrix(shape)]


def lower_and_upper(shape: Shape, /, pivot: bool) -> list[Shape]:
    batch, (rows, _) = last(shape, 2)
    return [(*batch, rows, rows) if pivot else (0,), *orthogonal_and_triangular(shape, "reduced")]


def pseudo_inverse(shape: Shape, /, atol: Shape | None = None, rtol: Shape | None = None, rcond: Shape = ()) -> Shape:
    given(not (atol or rtol or rcond))  # A tolerance for each matrix would be broadcast.
    batch, (rows, columns) = last(shape, 2)
    return (*batch, columns, rows)


def matrix_rank(shape: Shape, /, atol: Shape | None = None, rtol: Shape | None = None, tol: Shape = ()) -> Shape:
    return pseudo_inverse(shape, atol, rtol, tol)[:-2]
