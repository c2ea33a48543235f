"""Products of matrices and vectors."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from math import prod
from typing import Any

import numpy as np

from ndscript.runtime.core.values import Array, Scalar
from ndscript.runtime.dispatch.declaration import family, operator
from ndscript.runtime.dispatch.dispatcher import converted
from ndscript.runtime.dispatch.dtype_rules import irregular, matching, promoted
from ndscript.runtime.dispatch.traits import Kind
from ndscript.runtime.operators import scratch
from ndscript.runtime.operators.pointwise.families import INEXACT, NUMBERS, fitted
from ndscript.runtime.operators.reductions.axes import axes_of, reduced_axes
from ndscript.runtime.operators.reductions.summation import product_in_runs, total
from ndscript.runtime.operators.views.axes import existing_axis
from ndscript.runtime.operators.views.memory import in_rows
from ndscript.runtime.shape_rules import products as product_rules
from ndscript.runtime.shape_rules import reductions as reduction_rules
from ndscript.typesys.dtypes import EVERY, DtypeSet, category, result_type, widened

family(kind=Kind.PRODUCT)

_PRODUCT = {"dtypes": NUMBERS, "result": matching}
# Up to this many elements, `dot` is quicker than `matmul`: it costs less to call, but clears its result first.
TINY = 4096
_LONG = 1 << 14  # Terms in each sum of a product.
_MANY_VECTORS = 4096  # Elements of a batch.
_FOLLOWING, _PRECEDING = np.array([1, 2, 0]), np.array([2, 0, 1])


def multiplied(left: Array, right: Array) -> Array:
    """Of matrices and vectors. `dot` would take a single element for a number."""
    result: Array
    if 1 < left.size <= TINY and right.size > 1:
        result = left.dot(right)
    else:
        result = product_in_runs(left, right) if _is_long(left, right) else left @ right
    return result


def _is_long(left: Array, right: Array) -> bool:
    """And one factor is a vector. BLAS cuts a product of matrices into blocks, but adds these terms all in a row."""
    if left.size <= _LONG or left.shape[-1] <= _LONG or left.dtype.char not in "fF" or not right.size:
        return False
    rows, (inner, columns) = (1, *left.shape)[-2], right.shape[-2:] if right.ndim > 1 else (right.size, 1)
    return inner == left.shape[-1] and min(rows, columns) == 1


def _are_tiny(left: Array, right: Array) -> bool:
    """Such as a rotation for each point of a mesh. `matmul` would call BLAS for each."""
    (rows, inner), columns = left.shape[-2:] if left.ndim > 2 else (0, 0), right.shape[-1]
    is_alike = left.shape[:-2] == right.shape[:-2] and inner == right.shape[-2] and left.dtype.kind == "f"
    return is_alike and min(rows, columns) == 1 and rows * inner * columns <= 16


def _mismatch(name: str, left: Array, right: Array) -> RuntimeError:
    return RuntimeError(f"{name}: shapes {list(left.shape)} and {list(right.shape)} cannot be multiplied")


@operator(
    "matmul(Tensor self, Tensor other) -> Tensor",
    "linalg_matmul(Tensor self, Tensor other) -> Tensor",
    **_PRODUCT,
    shape=product_rules.matmul,
    gives_rows=True,
    derivative={
        "self": "products.by_left(grad, self.ndim, other)",
        "other": "products.by_right(grad, self, other.ndim)",
    },
)
def matmul(left: Array, right: Array) -> Array:
    result: Array
    try:
        if right.ndim > 2 and left.size > _MANY_VECTORS and _are_tiny(left, right):
            result = np.einsum("...ij,...jk->...ik", left, right, order="C")
        elif right.ndim > 2:
            result = product_in_runs(left, right) if _is_long(left, right) else np.matmul(left, right, order="C")
        elif left.ndim > 2 and right.ndim and left.size:  # One large product is quicker than one for each batch.
            result = multiplied(left.reshape(-1, left.shape[-1]), right).reshape(left.shape[:-1] + right.shape[1:])
        else:
            result = multiplied(left, right)
    except ValueError:
        raise _mismatch("matmul", left, right) from None
    return result


def _of_ranks(name: str, left_rank: int, right_rank: int) -> Callable[[Array, Array], Array]:
    """`matmul` for operands of exactly these ranks, without broadcasting."""

    def kernel(left: Array, right: Array) -> Array:
        if left.ndim != left_rank or right.ndim != right_rank:
            raise RuntimeError(
                f"{name} expects tensors of {left_rank} and {right_rank} dimensions, "
                f"but the shapes are {list(left.shape)} and {list(right.shape)}"
            )
        if left_rank == 3 and len(left) != len(right):
            raise _mismatch(name, left, right)
        return matmul(left, right)

    return kernel


mm = operator(
    "mm(Tensor self, Tensor mat2) -> Tensor",
    **_PRODUCT,
    shape=product_rules.mm,
    gives_rows=True,
    derivative={"self": "grad @ mT(mat2)", "mat2": "mT(self) @ grad"},
)(_of_ranks("mm", 2, 2))
operator(
    "_sparse_mm(Tensor sparse, Tensor dense) -> Tensor",
    **_PRODUCT,
    shape=product_rules.mm,
    decomposition="mm(sparse, dense)",
)(mm)
bmm = operator(
    "bmm(Tensor self, Tensor mat2) -> Tensor",
    **_PRODUCT,
    shape=product_rules.bmm,
    gives_rows=True,
    derivative={"self": "grad @ mT(mat2)", "mat2": "mT(self) @ grad"},
)(_of_ranks("bmm", 3, 3))
mv = operator(
    "mv(Tensor self, Tensor vec) -> Tensor",
    **_PRODUCT,
    shape=product_rules.mv,
    gives_rows=True,
    derivative={"self": "outer(grad, vec)", "vec": "grad @ self"},
)(_of_ranks("mv", 2, 1))
dot = operator(
    "dot(Tensor self, Tensor tensor) -> Tensor",
    **_PRODUCT,
    shape=product_rules.dot,
    gives_rows=True,
    derivative={"self": "grad * tensor", "tensor": "grad * self"},
)(_of_ranks("dot", 1, 1))


@operator(
    "vdot(Tensor self, Tensor other) -> Tensor",
    **_PRODUCT,
    shape=product_rules.dot,
    gives_rows=True,
    derivative={"self": "grad * other", "other": "grad * self"},
)
def vdot(left: Array, right: Array) -> Array:
    return dot(left.conj(), right)


@operator(
    "_int_mm(Tensor self, Tensor mat2) -> Tensor",
    dtypes=DtypeSet(["int8"]),
    result=matching.giving(np.dtype("int32")),
    shape=product_rules.mm,
    gives_rows=True,
)
def integer_mm(left: Array, right: Array) -> Array:
    """Doubles hold these sums exactly, and have BLAS."""
    return mm(left.astype(np.float64), right.astype(np.float64)).astype(np.int64)


@operator(
    "outer(Tensor self, Tensor vec2) -> Tensor",
    "ger(Tensor self, Tensor vec2) -> Tensor",
    dtypes=EVERY,
    result=promoted,
    shape=product_rules.outer,
    gives_rows=True,
    derivative={"self": "grad @ vec2", "vec2": "self @ grad"},
)
def outer(left: Array, right: Array) -> Array:
    if left.ndim != 1 or right.ndim != 1:
        raise RuntimeError(f"outer expects two vectors, but the shapes are {list(left.shape)} and {list(right.shape)}")
    return left[:, None] * right


def _scaled_sum(name: str, addend: Array, product: Array, beta: Scalar, alpha: Scalar) -> Array:
    """`beta * addend + alpha * product`, in the product's memory. A `beta` of 0 hides NaNs and infinities too."""
    if addend.shape != product.shape[-1:] and np.broadcast_shapes(addend.shape, product.shape) != product.shape:
        raise RuntimeError(f"{name}: shape {list(addend.shape)} cannot be added to a product of {list(product.shape)}")
    if alpha != 1:
        product *= fitted(alpha, product.dtype)
    if beta:
        product += addend if beta == 1 else addend * fitted(beta, product.dtype)
    return product


def _summed_bmm(left: Array, right: Array) -> Array:
    if left.ndim != 3 or right.ndim != 3 or (len(left), left.shape[2]) != right.shape[:2]:
        raise _mismatch("addbmm", left, right)
    return tensordot(left, right, [0, 2], [0, 1])


def _adding(
    name: str, operands: str, multiply: Callable[[Array, Array], Array], shape: product_rules.Product, **traits: Any
) -> None:
    @operator(
        f"{name}(Tensor self, {operands}, *, Scalar beta=1, Scalar alpha=1) -> Tensor",
        **_PRODUCT,
        shape=product_rules.added_to(shape),
        gives_rows=True,
        **traits,
    )
    def kernel(addend: Array, left: Array, right: Array, beta: Scalar, alpha: Scalar) -> Array:
        product = multiply(left, right)
        if not alpha:  # BLAS does not read the matrices then, so their NaNs do not count.
            product.fill(0)
        return _scaled_sum(name, addend, product, beta, alpha)


_adding(
    "addmm",
    "Tensor mat1, Tensor mat2",
    mm,
    product_rules.mm,
    derivative={"self": "grad * beta", "mat1": "grad @ mT(mat2) * alpha", "mat2": "mT(mat1) @ grad * alpha"},
)
_adding(
    "_sparse_addmm",
    "Tensor mat1, Tensor mat2",
    mm,
    product_rules.mm,
    decomposition="addmm(self, mat1, mat2, beta=beta, alpha=alpha)",
)
_adding(
    "addmv",
    "Tensor mat, Tensor vec",
    mv,
    product_rules.mv,
    derivative={"self": "grad * beta", "mat": "outer(grad, vec) * alpha", "vec": "grad @ mat * alpha"},
)
_adding(
    "baddbmm",
    "Tensor batch1, Tensor batch2",
    bmm,
    product_rules.bmm,
    derivative={"self": "grad * beta", "batch1": "grad @ mT(batch2) * alpha", "batch2": "mT(batch1) @ grad * alpha"},
)
_adding(
    "addbmm",
    "Tensor batch1, Tensor batch2",
    _summed_bmm,
    product_rules.summed_bmm,
    derivative={"self": "grad * beta", "batch1": "grad @ mT(batch2) * alpha", "batch2": "mT(batch1) @ grad * alpha"},
)


@operator(
    "addr(Tensor self, Tensor vec1, Tensor vec2, *, Scalar beta=1, Scalar alpha=1) -> Tensor",
    dtypes=EVERY,
    result=promoted,
    shape=product_rules.added_to(product_rules.outer),
    gives_rows=True,
    derivative={"self": "grad * beta", "vec1": "grad @ vec2 * alpha", "vec2": "vec1 @ grad * alpha"},
)
def addr(addend: Array, left: Array, right: Array, beta: Scalar, alpha: Scalar) -> Array:
    kind = category(addend.dtype)
    for factor in beta, alpha:
        if (kind < 2 and isinstance(factor, float | complex)) or (kind and isinstance(factor, bool)):
            raise RuntimeError(f"addr: a factor of type {type(factor).__name__} does not suit {addend.dtype} tensors")
    return _scaled_sum("addr", addend, outer(left, right), beta, alpha)


def _summed_over(tensor: Array, axes: Sequence[int]) -> Array:
    return total(tensor, tuple(axes), True).astype(tensor.dtype, copy=False) if axes else tensor


@operator(
    "tensordot(Tensor self, Tensor other, int[] dims_self, int[] dims_other) -> Tensor",
    **_PRODUCT,
    shape=product_rules.tensordot,
    decomposition="products.tensordot(self, other, dims_self, dims_other)",
)
def tensordot(left: Array, right: Array, left_dims: Sequence[int], right_dims: Sequence[int]) -> Array:
    if len(left_dims) != len(right_dims):
        raise RuntimeError(f"tensordot: the lists of dimensions {left_dims} and {right_dims} differ in length")
    left_axes = axes_of(left, [existing_axis(dim, left.ndim) for dim in left_dims])
    right_axes = axes_of(right, [existing_axis(dim, right.ndim) for dim in right_dims])
    pairs = [(one, other) for one, other in zip(left_axes, right_axes) if left.shape[one] != right.shape[other]]
    if any(1 not in (left.shape[one], right.shape[other]) for one, other in pairs):
        raise _mismatch(f"tensordot over {left_dims} and {right_dims}", left, right)
    # A contracted size of 1 broadcasts, which comes to summing the other operand first.
    left, right = _summed_over(left, [one for one, _ in pairs]), _summed_over(right, [other for _, other in pairs])
    left_free = [axis for axis in range(left.ndim) if axis not in left_axes]
    right_free = [axis for axis in range(right.ndim) if axis not in right_axes]
    rows, columns = [left.shape[axis] for axis in left_free], [right.shape[axis] for axis in right_free]
    depth = prod([left.shape[axis] for axis in left_axes])
    left = left.transpose((*left_free, *left_axes)).reshape(prod(rows), depth)
    right = right.transpose((*right_axes, *right_free)).reshape(depth, prod(columns))
    return matmul(left, right).reshape(rows + columns)


@operator(
    "inner(Tensor self, Tensor other) -> Tensor",
    dtypes=EVERY,
    result=promoted._replace(converts=False),
    shape=product_rules.inner,
    decomposition="products.inner(self, other)",
)
def inner(left: Array, right: Array) -> Array:
    if not (left.ndim and right.ndim):
        return broadcast_product(left, right)
    if left.shape[-1] != right.shape[-1]:
        raise _mismatch("inner", left, right)
    return in_one_dtype("inner", lambda one, other: tensordot(one, other, [-1], [-1]), left, right)


def broadcast_product(left: Array, right: Array) -> Array:
    """`mul`, for the kernels whose operands the dispatcher leaves as they are."""
    dtype = result_type([left, right])
    return np.asarray(converted(left, dtype) * converted(right, dtype), dtype)


def in_one_dtype(name: str, multiply: Callable[[Array, Array], Array], left: Array, right: Array) -> Array:
    """A product that sums, for the kernels whose operands the dispatcher leaves as they are."""
    dtype = left.dtype
    if dtype != right.dtype or not category(dtype):
        raise RuntimeError(f"{name} needs tensors of one numeric dtype, but got {dtype} and {right.dtype}")
    working = widened(dtype)
    return np.asarray(multiply(converted(left, working), converted(right, working)), dtype)


@operator(
    "linalg_vecdot(Tensor x, Tensor y, *, int dim=-1) -> Tensor",
    dtypes=INEXACT,
    result=matching,
    shape=reduction_rules.reduced_pair,
    scratch=scratch.broadcast,
    decomposition="sum(x * y, [dim])",
)
def vecdot(left: Array, right: Array, dim: int) -> Array:
    if left.ndim == right.ndim == 1 and left.shape != right.shape:
        raise _mismatch("linalg.vecdot", left, right)
    products = np.asarray(left.conj() * right)
    return total(products, reduced_axes(products, [dim]))


@operator(
    "kron(Tensor self, Tensor other) -> Tensor",
    dtypes=EVERY,
    result=irregular,
    shape=product_rules.kronecker,
    decomposition="matrices.kronecker(self, other)",
)
def kron(left: Array, right: Array) -> Array:
    rank = max(left.ndim, right.ndim)
    outside, inside = ((1,) * (rank - tensor.ndim) + tensor.shape for tensor in (left, right))
    blocks = broadcast_product(
        left.reshape([size for length in outside for size in (length, 1)]),
        right.reshape([size for length in inside for size in (1, length)]),
    )
    return in_rows(blocks.reshape([one * other for one, other in zip(outside, inside)]))


@operator(
    "linalg_cross(Tensor self, Tensor other, *, int dim=-1) -> Tensor",
    **_PRODUCT,
    shape=product_rules.cross,
    derivative={"self": "linalg_cross(other, grad, dim=dim)", "other": "linalg_cross(grad, self, dim=dim)"},
)
def cross(left: Array, right: Array, dim: int) -> Array:
    if left.ndim != right.ndim or not left.shape[existing_axis(dim, left.ndim)] == right.shape[dim] == 3:
        raise RuntimeError(
            f"cross needs tensors of one rank with 3 elements along dim {dim}, "
            f"but the shapes are {list(left.shape)} and {list(right.shape)}"
        )
    forwards = left.take(_FOLLOWING, dim) * right.take(_PRECEDING, dim)
    return in_rows(forwards - left.take(_PRECEDING, dim) * right.take(_FOLLOWING, dim))


@operator(
    "cross(Tensor self, Tensor other, int? dim=None) -> Tensor",
    **_PRODUCT,
    shape=product_rules.cross,
    decomposition="products.cross(self, other, dim)",
)
def cross_along_first_triple(left: Array, right: Array, dim: int | None) -> Array:
    if dim is None and 3 not in left.shape:
        raise RuntimeError(f"cross: no dimension of size 3 in the shape {list(left.shape)}")
    return cross(left, right, left.shape.index(3) if dim is None else dim)


def _chained(name: str, tensors: Sequence[Array], fewest: int, ranks_at_ends: tuple[int, ...]) -> Array:
    shapes = [list(tensor.shape) for tensor in tensors]
    if len(tensors) < fewest:
        raise RuntimeError(f"{name}(): expected at least {fewest} tensors but got {len(tensors)}")
    if (
        any(len(shape) != 2 for shape in shapes[1:-1])
        or any(len(shape) not in ranks_at_ends for shape in (shapes[0], shapes[-1]))
        or any(one[-1] != other[0] for one, other in pairwise(shapes))
    ):
        raise RuntimeError(f"{name}(): shapes {shapes} cannot be multiplied")
    return np.asarray(np.linalg.multi_dot(tensors)) if len(tensors) > 1 else tensors[0].copy()


@operator(
    "linalg_multi_dot(Tensor[] tensors) -> Tensor",
    **_PRODUCT,
    shape=product_rules.chained,
    decomposition="products.chained(tensors)",
)
def multi_dot(tensors: Sequence[Array]) -> Array:
    return _chained("multi_dot", tensors, 2, (1, 2))


@operator(
    "chain_matmul(Tensor[] matrices) -> Tensor",
    **_PRODUCT,
    shape=product_rules.chained,
    decomposition="products.chained(matrices)",
)
def chain_matmul(tensors: Sequence[Array]) -> Array:
    return _chained("chain_matmul", tensors, 1, (2,))
