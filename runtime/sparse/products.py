"""Products with a sparse matrix. All those with a dense result come down to one kernel, which is its own derivative."""

from __future__ import annotations

from functools import cache
from math import prod
from typing import Any

import numpy as np

from ndscript.runtime.autodiff.terms import OWN, Term, ops
from ndscript.runtime.core.extras import lack_of
from ndscript.runtime.core.meter import METER
from ndscript.runtime.core.values import Array, Scalar
from ndscript.runtime.dispatch.declaration import Operator
from ndscript.runtime.dispatch.dtype_rules import matching
from ndscript.runtime.operators.layers.common import NUMBERS, require_expandable
from ndscript.runtime.operators.sparse.tensors import CSR, Sparse
from ndscript.runtime.sparse.forms import Operand, densified, in_layout, merged, transposed, values_of
from ndscript.runtime.sparse.rules import rule

_BLOCK = 1 << 15  # Terms that stay in the cache.
_WORTH_SCIPY = 1 << 16  # Terms. A small model need not import it.
_has_scipy = cache(lambda: lack_of("scipy", "") is None)


def _propagated(targets: Array, sources: Array, weights: Array, dense: Array, count: int) -> Array:
    """Adds `weights[k] * dense[sources[k]]` to row `targets[k]`, in the order of the entries either way."""
    width = dense.shape[1]
    if len(weights) * width >= _WORTH_SCIPY and dense.dtype.char in "fd" and _has_scipy():
        from scipy.sparse import coo_array

        return np.asarray(coo_array((weights, (targets, sources)), (count, len(dense))) @ dense).reshape(count, width)
    result, columns, step = np.zeros(count * width, dense.dtype), np.arange(width), max(_BLOCK // max(width, 1), 1)
    for start in range(0, len(weights), step):
        run = slice(start, start + step)
        terms = dense[sources[run]]
        terms *= weights[run, None]
        np.add.at(result, (targets[run, None] * width + columns).ravel(), terms.ravel())
        METER.get().poll()
    return result.reshape(count, width)


OWN["propagated"] = Operator(
    "ndscript::sparse_mm(Tensor targets, Tensor sources, Tensor weights, Tensor dense, int count) -> Tensor",
    _propagated,
    dtypes=NUMBERS,
    result=matching.of("weights", "dense"),
    result_bytes=lambda targets, sources, weights, dense, count: count * dense.shape[1] * dense.itemsize,
    derivative={
        "weights": "sum(index_select(grad, 0, targets) * index_select(dense, 0, sources), [1])",
        "dense": "propagated(sources, targets, weights, grad, dense.shape[0])",
    },
)


def _require_product(left: Operand, right: Operand, fits: bool = True) -> None:
    is_hybrid = any(isinstance(part, Sparse) and part.values.ndim > 1 for part in (left, right))
    if not (fits and left.ndim and right.ndim) or is_hybrid or left.shape[-1] != right.shape[-min(right.ndim, 2)]:
        raise RuntimeError(f"shapes {[*left.shape]} and {[*right.shape]} cannot be multiplied where one is sparse")


def _by_dense(left: Sparse, right: Term) -> Any:
    """`right` has its rows first, and any shape after them."""
    rows, columns = map(Term, left.indices)
    flat = right.reshape([right.shape[0], prod(right.shape[1:])])
    product = ops.propagated(rows, columns, values_of(left), flat, left.shape[0])
    return product.reshape([left.shape[0], *right.shape[1:]])


def _by_sparse(left: Sparse, right: Sparse) -> Sparse:
    """Each entry of `left` meets all those in one row of `right`."""
    if left.dtype != right.dtype:
        raise RuntimeError(f"a sparse product needs tensors of one dtype, but got {left.dtype} and {right.dtype}")
    right = in_layout(right, CSR)
    starts, stops = (right.indices[0].searchsorted(left.indices[1] + step) for step in (0, 1))
    counts = stops - starts
    METER.get().reserve(96 * int(counts.sum()))
    mine = np.repeat(np.arange(len(counts)), counts)
    theirs = np.arange(len(mine)) + (stops - counts.cumsum())[mine]
    values = values_of(left).index_select(0, Term(mine)) * values_of(right).index_select(0, Term(theirs))
    indices = np.array([left.indices[0, mine], right.indices[1, theirs]])
    return merged(left.layout, indices, values, (left.shape[0], right.shape[1]), left.index_dtype)


@rule("matmul linalg_matmul")
def _product(left: Any, right: Any) -> Any:
    if any(isinstance(part, Sparse) and part.ndim != 2 for part in (left, right)):
        return NotImplemented
    _require_product(left, right)
    if isinstance(left, Term):
        return _by_dense(transposed(right), left.movedim(-1, 0)).movedim(0, -1).contiguous()
    if isinstance(right, Sparse):
        return _by_sparse(left, right)
    axis = max(right.ndim - 2, 0)
    return _by_dense(left, right.movedim(axis, 0)).movedim(0, axis).contiguous() if axis else _by_dense(left, right)


@rule("mm _sparse_mm _sparse_sparse_matmul")
def _of_matrices(left: Operand, right: Operand) -> Any:
    _require_product(left, right, left.ndim == right.ndim == 2)
    return _product(left, right)


@rule("mv")
def _by_vector(left: Operand, right: Operand) -> Any:
    _require_product(left, right, (left.ndim, right.ndim) == (2, 1))
    return _product(left, right)


@rule("_sparse_mm.reduce")
def _reduced(left: Operand, right: Operand, how: str) -> Any:
    """A row without entries gives 0."""
    _require_product(left, right, left.ndim == right.ndim == 2)
    if not (isinstance(left, Sparse) and isinstance(right, Term)):
        return NotImplemented
    if how == "sum":
        return _by_dense(left, right)
    rows, columns = map(Term, left.indices)
    if how == "mean":
        return _by_dense(left, right) / rows.bincount(None, left.shape[0]).clamp(1).unsqueeze(1)
    if how not in ("amax", "amin", "max", "min"):
        raise RuntimeError(f"a sparse product reduces by sum, mean, amax or amin, not by {how!r:.40}")
    terms = right.index_select(0, columns) * values_of(left).unsqueeze(1)
    places, result = rows.unsqueeze(1).expand(terms.shape), terms.new_zeros([left.shape[0], right.shape[1]])
    return result.scatter_reduce(0, places, terms, f"a{how[-3:]}", include_self=False)


@rule("addmm _sparse_addmm")
def _added_product(addend: Operand, left: Operand, right: Operand, beta: Scalar, alpha: Scalar) -> Any:
    if isinstance(addend, Sparse):
        return NotImplemented
    product = _of_matrices(left, right)
    product = densified(product) if isinstance(product, Sparse) else product
    require_expandable("addmm", "the addend", addend.array, tuple(product.shape))
    if addend.dtype != product.dtype:
        raise RuntimeError(f"addmm needs tensors of one dtype, but got {addend.array.dtype} and {product.array.dtype}")
    product = product if alpha == 1 else product * alpha
    return product.add(addend, alpha=beta) if beta else product


@rule("linear")
def _linear(tensor: Operand, weight: Operand, bias: Operand | None) -> Any:
    if isinstance(bias, Sparse) or weight.ndim != 2 or (isinstance(tensor, Sparse) and isinstance(weight, Sparse)):
        return NotImplemented
    product = _product(tensor, transposed(weight) if isinstance(weight, Sparse) else weight.t())
    return product if bias is None or product is NotImplemented else product.add_(bias)


@rule("bmm.")
def _batched(left: Operand, right: Operand) -> Any:
    """As one matrix, with those of the batch on its diagonal."""
    _require_product(left, right, left.ndim == right.ndim == 3 and left.shape[0] == right.shape[0])
    if not (isinstance(left, Sparse) and isinstance(right, Term)):
        return NotImplemented
    (batch, height, width), (samples, rows, columns) = left.shape, left.indices
    places = Term(samples * height + rows), Term(samples * width + columns)
    product = ops.propagated(*places, values_of(left), right.flatten(0, 1), batch * height)
    return product.reshape([batch, height, right.shape[2]])
