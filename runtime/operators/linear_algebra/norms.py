"""Norms of matrices, and condition numbers."""

from collections.abc import Sequence
from math import inf

import numpy as np

from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.declaration import operator
from ndscript.runtime.operators.linear_algebra.matrices import lapack, require_matrices
from ndscript.runtime.operators.linear_algebra.solvers import inverse_with_info
from ndscript.runtime.operators.linear_algebra.spectra import singular_values
from ndscript.runtime.operators.pointwise.families import INEXACT
from ndscript.runtime.operators.reductions.axes import axes_of, require_elements
from ndscript.runtime.operators.reductions.moments import Dims
from ndscript.runtime.operators.reductions.norms import measuring, norm_operand, p_norm, vector_norm
from ndscript.runtime.operators.reductions.summation import total
from ndscript.runtime.shape_rules import linear_algebra as matrix_rules
from ndscript.runtime.shape_rules import reductions as reduction_rules
from ndscript.typesys.dtypes import aten_name, real_dtype

_NORM = {"dtypes": INEXACT, "result": measuring}
_OPTIONS = "bool keepdim=False, *, ScalarType? dtype=None) -> Tensor"


def _of_last_two(matrix: Array, order: float | str) -> Array:
    if order == "fro":
        return p_norm(matrix, 2, [-2, -1], False)
    if order == "nuc":
        return total(singular_values(matrix), (matrix.ndim - 2,))
    if isinstance(order, str | complex) or abs(order) not in (1, 2, inf):
        raise RuntimeError(f"linalg.matrix_norm: order {order!r} is not supported")
    sizes = singular_values(matrix) if abs(order) == 2 else p_norm(matrix, 1, [-2 if abs(order) == 1 else -1], False)
    if order > 0:
        return np.asarray(sizes.max(-1, initial=0))
    require_elements(sizes, (sizes.ndim - 1,), "linalg.matrix_norm")
    return np.asarray(sizes.min(-1))


@operator(
    f"linalg_matrix_norm(Tensor self, Scalar ord, int[] dim=[-2, -1], {_OPTIONS}",
    f'linalg_matrix_norm.str_ord(Tensor self, str ord="fro", int[] dim=[-2, -1], {_OPTIONS}',
    **_NORM,
    shape=reduction_rules.reduced,
    decomposition="matrices.norm(*arguments)",
)
def matrix_norm(
    tensor: Array, order: float | str, dims: Sequence[int] = (-2, -1), keepdim: bool = False, dtype: int | None = None
) -> Array:
    require_matrices("linalg.matrix_norm", tensor)
    if len(dims) != 2:
        raise RuntimeError(f"linalg.matrix_norm: dim must name 2 dimensions, but got {list(dims)}")
    axes = axes_of(tensor, dims)
    operand, result = norm_operand(tensor, dtype)
    if order in (2, -2, "nuc") and result.itemsize == 2:
        raise NotImplementedError(f"linalg.matrix_norm of order {order!r} not implemented for '{aten_name(result)}'")
    norms = np.asarray(_of_last_two(np.moveaxis(operand, axes, (-2, -1)), order), result, order="C")
    return np.expand_dims(norms, axes) if keepdim else norms


@operator(
    f"linalg_norm(Tensor self, Scalar? ord=None, int[1]? dim=None, {_OPTIONS}",
    f"linalg_norm.ord_str(Tensor self, str ord, int[1]? dim=None, {_OPTIONS}",
    **_NORM,
    shape=reduction_rules.reduced,
    decomposition="matrices.norm(*arguments)",
)
def vector_or_matrix_norm(
    tensor: Array, order: float | str | None, dims: Dims, keepdim: bool, dtype: int | None
) -> Array:
    count = tensor.ndim if dims is None else len(dims)
    if count not in (1, 2) and (dims is not None or order is not None):
        raise RuntimeError(f"linalg.norm takes 1 or 2 dimensions, but got dim={dims} of the shape {list(tensor.shape)}")
    if isinstance(order, str) or (order is not None and count == 2):
        return matrix_norm(tensor, order, dims or (0, 1), keepdim, dtype)
    return vector_norm(tensor, order, dims, keepdim, dtype)


@operator(
    "nuclear_norm.dim(Tensor self, int[2] dim, bool keepdim=False) -> Tensor",
    **_NORM,
    shape=reduction_rules.reduced,
    decomposition="matrices.norm(self, 'nuc', dim, keepdim)",
)
def nuclear_norm(tensor: Array, dims: Sequence[int], keepdim: bool) -> Array:
    return matrix_norm(tensor, "nuc", dims, keepdim)


@operator(
    "nuclear_norm(Tensor self, bool keepdim=False) -> Tensor",
    **_NORM,
    shape=reduction_rules.reduced,
    decomposition="matrices.norm(self, 'nuc', None, keepdim)",
)
def nuclear_norm_of_matrix(tensor: Array, keepdim: bool) -> Array:
    return matrix_norm(tensor, "nuc", range(tensor.ndim), keepdim)


@operator(
    "linalg_cond(Tensor self, Scalar? p=None) -> Tensor",
    "linalg_cond.p_str(Tensor self, str p) -> Tensor",
    **lapack(real_dtype),
    shape=matrix_rules.per_matrix,
    decomposition="matrices.condition_number(self, p)",
)
def condition_number(matrix: Array, order: float | str | None) -> Array:
    require_matrices("linalg.cond", matrix)
    if order in (None, 2, -2, "nuc") and 0 in matrix.shape[-2:]:
        return np.zeros(matrix.shape[:-2])
    if order is None or order in (2, -2):
        values = singular_values(matrix)
        return np.asarray(values[..., -1] / values[..., 0] if order == -2 else values[..., 0] / values[..., -1])
    inverses, info = inverse_with_info(matrix, False)
    if not matrix.size:
        return np.zeros(matrix.shape[:-2])
    inverses[info > 0] = 0
    ratios = matrix_norm(matrix, order) * matrix_norm(inverses, order)
    return np.where((info > 0) | np.isnan(ratios), inf, ratios)
