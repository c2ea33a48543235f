"""Norms of vectors. Those of matrices, which may need singular values, are in `linear_algebra/norms.py`."""

from collections.abc import Sequence
from math import inf
from typing import Any

import numpy as np

from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.declaration import family, operator
from ndscript.runtime.dispatch.dispatcher import converted
from ndscript.runtime.dispatch.dtype_rules import computed, promoted, same
from ndscript.runtime.dispatch.traits import Kind
from ndscript.runtime.operators import scratch
from ndscript.runtime.operators.pointwise.families import INEXACT
from ndscript.runtime.operators.reductions.axes import applied, count_along, folded, reduced_axes
from ndscript.runtime.operators.reductions.moments import Dims
from ndscript.runtime.operators.reductions.summation import sum_of_squares, total
from ndscript.runtime.operators.views.axes import axis as wrap_dim
from ndscript.runtime.operators.views.memory import in_rows
from ndscript.runtime.shape_rules import elementwise as elementwise_rules
from ndscript.runtime.shape_rules import reductions as reduction_rules
from ndscript.typesys.dtypes import DType, category, dtype_of, promote, real_dtype, widened

family(kind=Kind.REDUCTION)

# The kernels convert for themselves, since a `dtype` that would narrow the tensor is an error.
measuring = same.giving(real_dtype)


def p_norm(tensor: Array, order: float, dims: Dims, keepdim: bool) -> Array:
    """The norm of a tensor in single or double precision."""
    if isinstance(order, complex):
        raise RuntimeError(f"the order of a norm must be a real number, but got {order}")
    axes = reduced_axes(tensor, dims)
    count = count_along(tensor, axes)
    if not count and (order < 0 or order == inf):
        raise RuntimeError(f"cannot compute the {order} norm over an empty dimension of shape {list(tensor.shape)}")
    if order == 0:
        return total(tensor != 0, axes, keepdim).astype(real_dtype(tensor.dtype))
    if order == 1 or count == 1:
        return total(np.abs(tensor), axes, keepdim)
    if order == 2:
        return applied(np.sqrt, sum_of_squares(tensor, axes, keepdim))
    if abs(order) == inf:
        return folded(np.maximum if order > 0 else np.minimum, np.abs(tensor), axes, keepdim)
    return np.asarray(total(np.abs(tensor) ** order, axes, keepdim) ** (1 / order))


def norm_operand(tensor: Array, dtype: int | None) -> tuple[Array, DType]:
    """The tensor in the dtype to compute in, and the dtype of its norm."""
    wanted = tensor.dtype if dtype is None else dtype_of(dtype)
    if dtype is not None and (category(wanted) != category(tensor.dtype) or promote(wanted, tensor.dtype) != wanted):
        raise RuntimeError(
            f"the dtype of a norm must be of the tensor's kind and no narrower, but got {wanted} for {tensor.dtype}"
        )
    return converted(tensor, widened(wanted)), real_dtype(wanted)


_NORM: dict[str, Any] = {"dtypes": INEXACT, "result": measuring, "shape": reduction_rules.reduced}


@operator(
    "linalg_vector_norm(Tensor self, Scalar ord=2, int[1]? dim=None, bool keepdim=False, *, ScalarType? dtype=None)"
    " -> Tensor",
    **_NORM,
    derivative="reductions.norm(grad, self, result, ord, dim)",
)
@operator(
    "norm.ScalarOpt_dim(Tensor self, Scalar? p, int[1] dim, bool keepdim=False) -> Tensor",
    "norm.ScalarOpt_dim_dtype(Tensor self, Scalar? p, int[1] dim, bool keepdim, *, ScalarType dtype) -> Tensor",
    **_NORM,
    derivative="reductions.norm(grad, self, result, p, dim)",
)
@operator(
    "norm.Scalar(Tensor self, Scalar p=2) -> Tensor", **_NORM, derivative="reductions.norm(grad, self, result, p, None)"
)
def vector_norm(
    tensor: Array, order: float | None, dims: Dims = None, keepdim: bool = False, dtype: int | None = None
) -> Array:
    operand, result = norm_operand(tensor, dtype)
    return p_norm(operand, 2 if order is None else order, dims, keepdim).astype(result, copy=False)


@operator(
    "norm.ScalarOpt_dtype(Tensor self, Scalar? p, *, ScalarType dtype) -> Tensor",
    dtypes=INEXACT,
    result=measuring,
    shape=reduction_rules.reduced,
    derivative="reductions.norm(grad, self, result, p, None)",
)
def norm_in_dtype(tensor: Array, order: float | None, dtype: int) -> Array:
    return vector_norm(tensor, order, dtype=dtype)


@operator(
    "frobenius_norm.dim(Tensor self, int[1] dim, bool keepdim=False) -> Tensor",
    dtypes=INEXACT,
    result=measuring,
    shape=reduction_rules.reduced,
    derivative="reductions.norm(grad, self, result, 2, dim)",
)
def frobenius_norm(tensor: Array, dims: Sequence[int], keepdim: bool) -> Array:
    if len(dims) > 2:
        raise RuntimeError(f"frobenius_norm: expected at most 2 dimensions, but got {list(dims)}")
    return vector_norm(tensor, 2, dims, keepdim)


@operator(
    "norm_except_dim(Tensor v, int pow=2, int dim=0) -> Tensor",
    dtypes=INEXACT,
    result=measuring,
    shape=reduction_rules.all_but_one,
    decomposition="reductions.norm_except(v, pow, dim)",
)
def norm_except_dim(tensor: Array, order: int, dim: int) -> Array:
    if dim == -1:  # To weight normalisation, this means no dimension at all.
        return vector_norm(tensor, order)
    kept = wrap_dim(dim, tensor.ndim)
    return vector_norm(tensor[..., None], order, [axis for axis in range(tensor.ndim + 1) if axis != kept], True)[
        ..., 0
    ]


@operator(
    "dist(Tensor self, Tensor other, Scalar p=2) -> Tensor",
    dtypes=INEXACT,
    result=promoted.giving(real_dtype),
    shape=reduction_rules.reduced_pair,
    scratch=scratch.broadcast,
    decomposition="linalg_vector_norm(self - other, p)",
)
def distance(left: Array, right: Array, order: float) -> Array:
    return p_norm(left - right, order, None, False)


@operator(
    "renorm(Tensor self, Scalar p, int dim, Scalar maxnorm) -> Tensor",
    dtypes=INEXACT,
    result=computed,
    shape=elementwise_rules.unchanged,
    kind=Kind.OTHER,
    decomposition="reductions.renorm(*arguments)",
)
def renorm(tensor: Array, order: float, dim: int, limit: float) -> Array:
    if isinstance(order, complex) or isinstance(limit, complex) or not (order > 0 and limit >= 0):
        raise RuntimeError(f"renorm: expected p > 0 and maxnorm >= 0, but got {order} and {limit}")
    if tensor.ndim < 2:
        raise RuntimeError(f"renorm: input needs at least 2 dimensions, but the shape is {list(tensor.shape)}")
    kept = wrap_dim(dim, tensor.ndim)
    norms = p_norm(tensor, order, [axis for axis in range(tensor.ndim) if axis != kept], True)
    return in_rows(tensor * np.where(norms > limit, limit / (norms + 1e-7), 1))
