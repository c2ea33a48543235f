"""Eigenvalues and singular values, and what rests on them: rank, the pseudo-inverse and least squares.

As in torch, the sign or phase of a vector is whatever LAPACK gives.
"""

import numpy as np

from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.declaration import CONSTANT, operator
from ndscript.runtime.dispatch.dtype_rules import common, computed
from ndscript.runtime.operators import scratch
from ndscript.runtime.operators.linear_algebra.matrices import (
    adjoint,
    common_batch,
    converging,
    first_failure,
    in_batch,
    is_vector_target,
    lapack,
    main_diagonal,
    omitted,
    require_matrices,
    require_square,
    require_success,
)
from ndscript.runtime.operators.linear_algebra.orthogonal import qr
from ndscript.runtime.operators.linear_algebra.routines import directly
from ndscript.runtime.operators.reductions.axes import MANY, all_between
from ndscript.runtime.operators.reductions.summation import sum_of_squares
from ndscript.runtime.operators.views.memory import in_rows
from ndscript.runtime.shape_rules import linear_algebra as matrix_rules
from ndscript.typesys.dtypes import FLOAT64, FLOATING_AND_COMPLEX, INT64, complex_dtype, real_dtype

Tolerance = Array | float | None


def _lower_triangle(name: str, matrix: Array, triangle: str) -> Array:
    require_square(name, matrix)
    if triangle.upper() not in ("L", "U"):
        raise RuntimeError(f"{name}: expected UPLO to be 'L' or 'U', but got {triangle!r}")
    return matrix if triangle.upper() == "L" else adjoint(matrix)


@operator(
    'linalg_eigh(Tensor self, str UPLO="L") -> (Tensor eigenvalues, Tensor eigenvectors)',
    **lapack(real_dtype, common),
    shape=matrix_rules.eigenvectors,
    derivative="factorisations.eigh(grad, *result)",
)
def eigh(matrix: Array, triangle: str) -> tuple[Array, Array]:
    lower = _lower_triangle("linalg.eigh", matrix, triangle)
    values, vectors = directly("eigh_lo", lower) or converging("linalg.eigh", np.linalg.eigh, lower)
    return values, vectors


@operator(
    'linalg_eigvalsh(Tensor self, str UPLO="L") -> Tensor',
    **lapack(real_dtype),
    shape=matrix_rules.eigenvalues,
    decomposition="linalg_eigh(self, UPLO)[0]",
)
def eigvalsh(matrix: Array, triangle: str) -> Array:
    return in_rows(
        converging("linalg.eigvalsh", np.linalg.eigvalsh, _lower_triangle("linalg.eigvalsh", matrix, triangle))
    )


@operator(
    "linalg_eig(Tensor self) -> (Tensor eigenvalues, Tensor eigenvectors)",
    **lapack(complex_dtype),
    shape=matrix_rules.eigenvectors,
    derivative="factorisations.eig(grad, *result)",
)
def eig(matrix: Array) -> tuple[Array, Array]:
    require_square("linalg.eig", matrix)
    values, vectors = converging("linalg.eig", np.linalg.eig, matrix)
    return values, vectors


@operator(
    "linalg_eigvals(Tensor self) -> Tensor",
    **lapack(complex_dtype),
    shape=matrix_rules.eigenvalues,
    decomposition="linalg_eig(self)[0]",
)
def eigvals(matrix: Array) -> Array:
    require_square("linalg.eigvals", matrix)
    return in_rows(converging("linalg.eigvals", np.linalg.eigvals, matrix))


def _require_decomposable(matrix: Array, driver: str | None) -> None:
    require_matrices("linalg.svd", matrix)
    if driver is not None:
        raise RuntimeError(f"linalg.svd: driver={driver!r} is only for CUDA")
    is_few = matrix.size <= MANY and matrix.dtype.kind == "f"  # LAPACK may never return from an infinity.
    if not (all_between(matrix, -np.inf, np.inf) if is_few else np.isfinite(matrix).all()):
        raise RuntimeError("linalg.svd: the input matrix contains non-finite values")


@operator(
    "linalg_svd(Tensor A, bool full_matrices=True, *, str? driver=None) -> (Tensor U, Tensor S, Tensor Vh)",
    **lapack(common, real_dtype, common),
    shape=matrix_rules.singular_vectors,
    derivative="factorisations.svd(grad, *result)",
)
def svd(matrix: Array, full: bool, driver: str | None = None) -> tuple[Array, Array, Array]:
    _require_decomposable(matrix, driver)
    found = directly("svd_f" if full else "svd_s", matrix)
    left, values, right = found or converging("linalg.svd", lambda: np.linalg.svd(matrix, full))
    return left, in_rows(values), right


@operator(
    "linalg_svdvals(Tensor A, *, str? driver=None) -> Tensor",
    **lapack(real_dtype),
    shape=matrix_rules.singular_values,
    decomposition="linalg_svd(A, False, driver)[1]",
)
def singular_values(matrix: Array, driver: str | None = None) -> Array:
    _require_decomposable(matrix, driver)
    return in_rows(converging("linalg.svdvals", np.linalg.svdvals, matrix))


@operator(
    "svd(Tensor self, bool some=True, bool compute_uv=True) -> (Tensor U, Tensor S, Tensor V)",
    **lapack(common, real_dtype, common),
    shape=matrix_rules.legacy_singular_vectors,
    decomposition="factorisations.legacy_svd(*arguments)",
)
def legacy_svd(matrix: Array, reduced: bool, with_vectors: bool) -> tuple[Array, Array, Array]:
    if with_vectors:
        left, values, right = svd(matrix, not reduced)
        return left, values, adjoint(right).copy()
    values = singular_values(matrix)
    left, right = (np.zeros((*matrix.shape[:-2], size, size), matrix.dtype) for size in matrix.shape[-2:])
    return left, values, right


def _significant(matrix: Array, sizes: Array, absolute: Tolerance, relative: Tolerance) -> Array:
    """Which of the matrix's singular values are not taken for zero."""
    if any(isinstance(given, np.ndarray) and given.dtype.kind == "c" for given in (absolute, relative)):
        raise RuntimeError("a tolerance cannot be complex")
    if not sizes.size:
        return np.zeros(sizes.shape, bool)
    floor = np.asarray(0 if absolute is None else absolute, FLOAT64)
    if relative is None:
        relative = np.where(floor > 0, 0, float(np.finfo(sizes.dtype).eps) * max(matrix.shape[-2:]))
    cutoff = np.maximum(floor, np.asarray(relative, FLOAT64) * sizes.max(-1))
    return in_rows(sizes > cutoff[..., None])


_PINV = {
    "dtypes": FLOATING_AND_COMPLEX,
    "result": computed,
    "derivative": {
        "self": "matrices.pseudo_inverse(grad, self, result)",
        **dict.fromkeys(("atol", "rtol", "rcond"), CONSTANT),
    },
}
_RANK = {"dtypes": FLOATING_AND_COMPLEX, "result": computed.giving(INT64)}


@operator(
    "linalg_pinv.atol_rtol_float(Tensor self, *, float? atol=None, float? rtol=None, bool hermitian=False) -> Tensor",
    "linalg_pinv.atol_rtol_tensor(Tensor self, *, Tensor? atol=None, Tensor? rtol=None, bool hermitian=False)"
    " -> Tensor",
    **_PINV,
    shape=matrix_rules.pseudo_inverse,
    scratch=scratch.with_tolerances,
)
def pseudo_inverse(matrix: Array, absolute: Tolerance, relative: Tolerance, hermitian: bool) -> Array:
    if hermitian:
        values, left = eigh(matrix, "L")
        right = adjoint(left)
    else:
        left, values, right = svd(matrix, False)
    reciprocals = np.where(_significant(matrix, abs(values), absolute, relative), 1 / values, 0)
    return in_rows(adjoint(right) * reciprocals[..., None, :] @ adjoint(left))


@operator(
    "linalg_pinv(Tensor self, float rcond, bool hermitian=False) -> Tensor",
    "linalg_pinv.rcond_tensor(Tensor self, Tensor rcond, bool hermitian=False) -> Tensor",
    "pinverse(Tensor self, float rcond=1.0000000000000001e-15) -> Tensor",
    **_PINV,
    shape=matrix_rules.pseudo_inverse,
    scratch=scratch.with_tolerances,
)
def pseudo_inverse_by_ratio(matrix: Array, relative: Tolerance, hermitian: bool = False) -> Array:
    return pseudo_inverse(matrix, 0, relative, hermitian)


@operator(
    "linalg_matrix_rank.atol_rtol_float(Tensor self, *, float? atol=None, float? rtol=None, bool hermitian=False)"
    " -> Tensor",
    "linalg_matrix_rank.atol_rtol_tensor(Tensor input, *, Tensor? atol=None, Tensor? rtol=None, bool hermitian=False)"
    " -> Tensor",
    **_RANK,
    shape=matrix_rules.matrix_rank,
    scratch=scratch.with_tolerances,
)
def matrix_rank(matrix: Array, absolute: Tolerance, relative: Tolerance, hermitian: bool) -> Array:
    sizes = abs(eigvalsh(matrix, "L")) if hermitian else singular_values(matrix)
    return np.asarray(_significant(matrix, sizes, absolute, relative).sum(-1))


@operator(
    "linalg_matrix_rank(Tensor self, float tol, bool hermitian=False) -> Tensor",
    "linalg_matrix_rank.tol_tensor(Tensor input, Tensor tol, bool hermitian=False) -> Tensor",
    **_RANK,
    shape=matrix_rules.matrix_rank,
    scratch=scratch.with_tolerances,
)
def matrix_rank_by_floor(matrix: Array, absolute: Tolerance, hermitian: bool) -> Array:
    return matrix_rank(matrix, absolute, 0, hermitian)


@operator(
    "linalg_lstsq(Tensor self, Tensor b, float? rcond=None, *, str? driver=None)"
    " -> (Tensor solution, Tensor residuals, Tensor rank, Tensor singular_values)",
    **lapack(common, real_dtype, INT64, real_dtype),
    scratch=scratch.batched,
    decomposition="matrices.least_squares(*arguments)",
)
def least_squares(
    matrix: Array, target: Array, relative: float | None, driver: str | None
) -> tuple[Array, Array, Array, Array]:
    """Singular values give the solution of least norm for every driver. The driver decides what else is reported."""
    driver = "gelsy" if driver is None else driver.lower()
    if driver not in ("gels", "gelsy", "gelsd", "gelss"):
        raise RuntimeError(f"linalg.lstsq: the driver is 'gels', 'gelsy', 'gelsd' or 'gelss', but got {driver!r}")
    require_matrices("linalg.lstsq", matrix)
    vectors = target.ndim == matrix.ndim - 1 and is_vector_target(matrix, target)
    columns = target[..., None] if vectors else target
    if columns.ndim != matrix.ndim or columns.shape[-2] != matrix.shape[-2]:
        raise RuntimeError(f"linalg.lstsq: shapes {list(matrix.shape)} and {list(target.shape)} do not fit AX = B")
    tall = matrix.shape[-2] > matrix.shape[-1]
    if driver == "gels":
        zeros = first_failure(main_diagonal(qr(matrix if tall else matrix.mT, "r")[1]) == 0)
        require_success("linalg.lstsq", zeros, "the driver 'gels' needs full rank, which column {} breaks")
        relative = 0
    elif relative is not None and relative < 0:  # To LAPACK, this asks for the machine's precision.
        relative = float(np.finfo(matrix.dtype).eps)
    left, values, right = svd(matrix, False)
    kept, batch = _significant(matrix, values, None, relative), common_batch(matrix, columns)
    solution = adjoint(right) @ (np.where(kept, 1 / values, 0)[..., None] * (adjoint(left) @ columns))
    has_residuals = tall and driver != "gelsy" and kept.all()
    return (
        solution[..., 0] if vectors else solution,
        sum_of_squares(matrix @ solution - columns, (matrix.ndim - 2,)) if has_residuals else omitted(values),
        omitted(kept) if driver == "gels" else np.asarray(in_batch(kept, batch, 1).sum(-1)),
        in_batch(values, batch, 1).copy() if driver in ("gelsd", "gelss") else omitted(values),
    )
