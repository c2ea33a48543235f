"""The diagonals and triangles of matrices."""

from typing import Any

import numpy as np

from ndscript.runtime.core.values import Array, Scalar
from ndscript.runtime.dispatch.declaration import operator
from ndscript.runtime.dispatch.traits import Kind
from ndscript.runtime.operators.creation.numbers import fitted
from ndscript.runtime.operators.views.axes import axis
from ndscript.runtime.operators.views.declaring import view_and_copy
from ndscript.runtime.operators.views.memory import in_rows, restrided, zeroed
from ndscript.runtime.shape_rules import elementwise as elementwise_rules
from ndscript.runtime.shape_rules import views as view_rules
from ndscript.typesys.dtypes import EVERY


def _matrix_axes(rank: int, dim1: int, dim2: int) -> tuple[int, int]:
    rows, columns = axis(dim1, rank), axis(dim2, rank)
    if rows == columns:
        raise RuntimeError(f"diagonal dimensions cannot be identical: {dim1} and {dim2}, of {rank} dimensions")
    return rows, columns


@view_and_copy(
    "diagonal(Tensor(a) self, int offset=0, int dim1=0, int dim2=1) -> Tensor(a)",
    shape=view_rules.diagonal_of,
    derivative="diagonal_scatter(new_zeros(grad, self.shape), grad, offset, dim1, dim2)",
)
@operator(
    "linalg_diagonal(Tensor(a) A, *, int offset=0, int dim1=-2, int dim2=-1) -> Tensor(a)",
    dtypes=EVERY,
    shape=view_rules.diagonal_of,
    kind=Kind.VIEW,
    decomposition="diagonal(A, offset, dim1, dim2)",
)
def diagonal(tensor: Array, offset: int, dim1: int, dim2: int) -> Array:
    """numpy's own diagonal is read-only."""
    chosen = _matrix_axes(tensor.ndim, dim1, dim2)
    matrices = tensor.transpose(*(dim for dim in range(tensor.ndim) if dim not in chosen), *chosen)
    corner = matrices[..., max(-offset, 0) :, max(offset, 0) :]
    shape, strides = corner.shape, corner.strides
    return restrided(corner, (*shape[:-2], min(shape[-2:])), (*strides[:-2], sum(strides[-2:])))


@operator(
    "diag_embed(Tensor self, int offset=0, int dim1=-2, int dim2=-1) -> Tensor",
    dtypes=EVERY,
    shape=view_rules.diagonal_embedded,
    derivative="diagonal(grad, offset, dim1, dim2)",
)
def diag_embed(tensor: Array, offset: int, dim1: int, dim2: int) -> Array:
    chosen = _matrix_axes(tensor.ndim + 1, dim1, dim2)
    shape = list(tensor.shape[:-1])
    for dim in sorted(chosen):
        shape.insert(dim, tensor.shape[-1] + abs(offset))
    result = zeroed(shape, tensor.dtype)
    diagonal(result, offset, *chosen)[...] = tensor
    return result


@operator(
    "diag(Tensor self, int diagonal=0) -> Tensor",
    dtypes=EVERY,
    shape=view_rules.diag,
    decomposition="diag_embed(self, diagonal) if self.ndim == 1 else clone(diagonal(self, diagonal))",
)
def diag(tensor: Array, offset: int) -> Array:
    if tensor.ndim not in (1, 2):
        raise RuntimeError(f"diag needs a vector or a matrix, but the shape is {list(tensor.shape)}")
    return diag_embed(tensor, offset, 0, 1) if tensor.ndim == 1 else diagonal(tensor, offset, 0, 1).copy()


@operator(
    "diagflat(Tensor self, int offset=0) -> Tensor",
    dtypes=EVERY,
    shape=view_rules.diagonal_of_all,
    decomposition="diag_embed(reshape(self, [-1]), offset)",
)
def diagflat(tensor: Array, offset: int) -> Array:
    return diag_embed(tensor.reshape(-1), offset, 0, 1)


@operator(
    "fill_diagonal_(Tensor(a!) self, Scalar fill_value, bool wrap=False) -> Tensor(a!)",
    dtypes=EVERY,
    derivative="fill_diagonal_(clone(grad), 0, wrap)",
)
def fill_diagonal(tensor: Array, value: Scalar, wrap: bool) -> Array:
    if tensor.ndim < 2 or (tensor.ndim > 2 and len(set(tensor.shape)) > 1):
        raise RuntimeError(f"fill_diagonal_ needs a matrix or equal sizes, but the shape is {list(tensor.shape)}")
    if tensor.size:
        np.fill_diagonal(tensor, fitted(value, tensor.dtype), wrap)
    return tensor


def _triangle(rows: int, columns: int, offset: int, upper: bool) -> Array:
    """The mask of a triangle, up to and including the diagonal at `offset`."""
    offset = min(max(offset, -rows), columns)
    diagonals = (np.greater_equal if upper else np.less_equal)(np.arange(-rows, columns), offset)
    return np.ndarray((rows, columns), bool, diagonals, rows, (-1, 1)).copy()


def _triangular(name: str, upper: bool, **traits: Any) -> None:
    @operator(
        f"{name}(Tensor self, SymInt diagonal=0) -> Tensor", dtypes=EVERY, shape=elementwise_rules.of_matrices, **traits
    )
    def kernel(tensor: Array, offset: int) -> Array:
        if tensor.ndim < 2:
            raise RuntimeError(f"{name} needs at least 2 dimensions, but the shape is {list(tensor.shape)}")
        if not tensor.size:
            return tensor.copy()
        kept = _triangle(tensor.shape[-2], tensor.shape[-1], offset, upper)
        if tensor.dtype == bool:
            return np.logical_and(kept, tensor, order="C")
        return in_rows(np.where(kept, tensor, np.zeros((), tensor.dtype)))


_triangular("tril", upper=False, derivative="tril(grad, diagonal)")
_triangular("triu", upper=True, derivative="triu(grad, diagonal)")
