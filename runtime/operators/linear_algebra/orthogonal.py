"""The QR factorisation, and the Householder reflectors in which LAPACK stores its Q."""

import numpy as np

from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.declaration import operator
from ndscript.runtime.operators import scratch
from ndscript.runtime.operators.linear_algebra.matrices import adjoint, identities, lapack, omitted, require_matrices
from ndscript.runtime.shape_rules import elementwise as elementwise_rules
from ndscript.runtime.shape_rules import linear_algebra as matrix_rules


@operator(
    'linalg_qr(Tensor A, str mode="reduced") -> (Tensor Q, Tensor R)',
    **lapack(),
    shape=matrix_rules.orthogonal_and_triangular,
    derivative="factorisations.qr(grad, *result)",
)
def qr(matrix: Array, mode: str) -> tuple[Array, Array]:
    require_matrices("linalg.qr", matrix)
    if mode == "r":
        return omitted(matrix), np.asarray(np.linalg.qr(matrix, "r"))
    if mode not in ("reduced", "complete"):
        raise RuntimeError(f"linalg.qr: the mode is 'reduced', 'r' or 'complete', but got {mode!r}")
    orthogonal, upper = np.linalg.qr(matrix, "reduced" if mode == "reduced" else "complete")
    return orthogonal, upper


@operator(
    "qr(Tensor self, bool some=True) -> (Tensor Q, Tensor R)",
    **lapack(),
    shape=matrix_rules.legacy_orthogonal_and_triangular,
    derivative="factorisations.qr(grad, *result)",
)
def legacy_qr(matrix: Array, reduced: bool) -> tuple[Array, Array]:
    return qr(matrix, "reduced" if reduced else "complete")


@operator("geqrf(Tensor self) -> (Tensor a, Tensor tau)", **lapack(), shape=matrix_rules.packed_factors)
def reflectors_of(matrix: Array) -> tuple[Array, Array]:
    require_matrices("geqrf", matrix)
    transposed, scales = np.linalg.qr(matrix, "raw")
    return transposed.mT, scales


def _reflect(reflectors: Array, scales: Array, target: Array, of_adjoint: bool) -> Array:
    """Multiplies `target` from the left, in place, by the product of the reflectors or by its adjoint."""
    steps = range(scales.shape[-1])
    for step in steps if of_adjoint else reversed(steps):
        normal = reflectors[..., step:, step : step + 1].copy()
        normal[..., 0, :] = 1
        scale = scales[..., step, None, None]
        target[..., step:, :] -= (
            (scale.conj() if of_adjoint else scale) * normal * (adjoint(normal) @ target[..., step:, :])
        )
    return target


@operator(
    "linalg_householder_product(Tensor input, Tensor tau) -> Tensor",
    "orgqr(Tensor self, Tensor input2) -> Tensor",
    **lapack(),
    shape=elementwise_rules.unchanged,
    decomposition="factorisations.householder_product(*arguments)",
)
def householder_product(reflectors: Array, scales: Array) -> Array:
    require_matrices("linalg.householder_product", reflectors)
    batch, (rows, columns) = reflectors.shape[:-2], reflectors.shape[-2:]
    if not scales.ndim or scales.shape[:-1] != batch or not rows >= columns >= scales.shape[-1]:
        raise RuntimeError(
            "linalg.householder_product: expected shapes [*, m, n] and [*, k] with m >= n >= k, "
            f"but got {list(reflectors.shape)} and {list(scales.shape)}"
        )
    return _reflect(reflectors, scales, identities(batch, rows, columns, reflectors.dtype), False)


@operator(
    "ormqr(Tensor self, Tensor input2, Tensor input3, bool left=True, bool transpose=False) -> Tensor",
    **lapack(),
    scratch=scratch.batched,
    decomposition="factorisations.reflected(*arguments)",
)
def multiply_by_reflectors(reflectors: Array, scales: Array, target: Array, left: bool, of_adjoint: bool) -> Array:
    require_matrices("ormqr", reflectors, target)
    batch, size = target.shape[:-2], target.shape[-2 if left else -1]
    if reflectors.shape[:-1] != (*batch, size) or scales.shape != (*batch, min(reflectors.shape[-2:])):
        raise RuntimeError(
            f"ormqr: reflectors of shape {list(reflectors.shape)} with tau of {list(scales.shape)} "
            f"cannot multiply {list(target.shape)} from the {'left' if left else 'right'}"
        )
    if left:
        return _reflect(reflectors, scales, target.copy(), of_adjoint)
    return adjoint(_reflect(reflectors, scales, adjoint(target).copy(), not of_adjoint)).copy()
