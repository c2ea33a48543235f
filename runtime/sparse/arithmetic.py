"""Conversions, element-wise arithmetic and sums."""

from __future__ import annotations

from functools import partial
from math import prod
from typing import Any

import numpy as np

from ndscript.runtime.autodiff.terms import Term, call, ops
from ndscript.runtime.core.values import Array, Scalar
from ndscript.runtime.operators.layers.common import require_expandable
from ndscript.runtime.operators.sparse.tensors import COO, CSR, Sparse, keys_of, sparse
from ndscript.runtime.operators.views.axes import existing_axis
from ndscript.runtime.sparse.forms import Operand, coalesced, densified, in_layout, merged, summed_into, values_of
from ndscript.runtime.sparse.rules import rule

# They keep a zero, but do not distribute over a sum, so the entries of one place are added up first.
_KEEPING_ZERO = (
    "abs asin asinh atan atanh ceil erf expm1 floor isinf isnan log1p relu sign sin sinh sqrt tan tanh trunc"
)


def _on_values(name: str, tensor: Sparse, *rest: Any, **named: Any) -> Sparse:
    return tensor.with_values(call(name, values_of(tensor), *rest, **named).array)


for _name in _KEEPING_ZERO.split():
    rule(_name)(partial(lambda name, tensor: _on_values(name, coalesced(tensor)), _name))
rule("neg")(partial(_on_values, "neg"))
rule("detach prim::data")(partial(_on_values, "detach"))
rule("clone")(lambda tensor, memory_format: _on_values("clone", tensor))
rule("cpu")(lambda tensor: tensor)
rule("mul.Scalar")(partial(_on_values, "mul"))
rule("square")(lambda tensor: _on_values("square", coalesced(tensor)))


@rule("pow.Tensor_Scalar")
def _power(tensor: Sparse, exponent: float) -> Any:
    return _on_values("pow", coalesced(tensor), exponent) if exponent.real > 0 else NotImplemented


@rule("div.Scalar div.Tensor")
def _divided(tensor: Operand, divisor: Operand | Scalar) -> Any:
    if isinstance(tensor, Term) or (isinstance(divisor, Sparse | Term) and divisor.ndim):
        return NotImplemented
    return _on_values("div", tensor, divisor)


def _converted(tensor: Operand, dtype: int | None, copy: bool = False) -> Any:
    if isinstance(tensor, Term):
        return NotImplemented
    return _on_values("to", tensor, values_of(tensor).dtype if dtype is None else dtype, False, copy)


def _dtype_of(tensor: Operand) -> int:
    return (values_of(tensor) if isinstance(tensor, Sparse) else tensor).dtype


@rule("to.dtype_layout")
def _to_options(tensor: Sparse, dtype: int | None, layout: int | None, device: Any, *flags: Any) -> Any:
    return _to_device(tensor, device, dtype, *flags[1:]) if layout in (None, tensor.layout) else NotImplemented


@rule("to.device to.prim_Device")
def _to_device(tensor: Sparse, device: Any, dtype: int | None, non_blocking: bool, copy: bool, *_: Any) -> Any:
    return _converted(tensor, dtype, copy) if device in (None, "cpu", "cpu:0") else NotImplemented


rule("to.dtype to.prim_dtype")(lambda tensor, dtype, non_blocking, copy, *_: _converted(tensor, dtype, copy))
rule("to.other")(lambda tensor, other, non_blocking, copy, *_: _converted(tensor, _dtype_of(other), copy))
rule("type_as")(lambda tensor, other: _converted(tensor, _dtype_of(other)))


def _require_alike(name: str, one: Operand, other: Operand) -> None:
    if [*one.shape] != [*other.shape]:
        raise RuntimeError(
            f"{name} needs a sparse operand of the other's shape, not {[*one.shape]} and {[*other.shape]}"
        )
    if isinstance(one, Sparse) and isinstance(other, Sparse) and len(one.indices) != len(other.indices):
        raise RuntimeError(f"{name} needs sparse tensors with the same number of sparse dimensions")


@rule("add.Tensor")
def _added(left: Operand, right: Operand, alpha: Scalar) -> Any:
    _require_alike("add", left, right)
    if not (isinstance(left, Sparse) and isinstance(right, Sparse)):
        one, other = (densified(part) if isinstance(part, Sparse) else part for part in (left, right))
        return ops.add(one, other, alpha=alpha)
    values = ops.cat([values_of(left), values_of(right) if alpha == 1 else values_of(right) * alpha])
    indices = np.concatenate([left.indices, right.indices], 1)
    if left.layout == COO and not (left.is_coalesced and right.is_coalesced):
        return sparse(COO, indices, values.array, left.shape, False)
    return merged(left.layout, indices, values, left.shape, left.index_dtype)


@rule("add_.Tensor")
def _added_in_place(left: Operand, right: Any, alpha: Scalar) -> Any:
    _require_alike("add_", left, right)
    return left.add_(densified(right), alpha=alpha) if isinstance(left, Term) else NotImplemented


rule("sub.Tensor")(lambda left, right, alpha: _added(left, right, -alpha))
rule("sub_.Tensor")(lambda left, right, alpha: _added_in_place(left, right, -alpha))


def _at_entries(dense: Term, tensor: Sparse) -> Any:
    """Its elements there, once it is broadcast. That is not done, since it may be far too large."""
    require_expandable("an operator on a sparse tensor", "the dense operand", dense.array, tensor.shape)
    dense = dense.reshape([1] * (tensor.ndim - dense.ndim) + dense.shape)
    return dense.index([Term(row * (size != 1)) for row, size in zip(tensor.indices, dense.shape)])


@rule("mul.Tensor")
def _multiplied(left: Operand, right: Any) -> Any:
    if isinstance(left, Term):
        left, right = right, left
    assert isinstance(left, Sparse)
    if isinstance(right, Term):
        return _on_values("mul", left, _at_entries(right, left) if right.ndim else right)
    _require_alike("mul", left, right)
    left, right = coalesced(left), coalesced(right)
    keys = keys_of(left.indices, left.shape), keys_of(right.indices, right.shape)
    _, mine, theirs = np.intersect1d(*keys, assume_unique=True, return_indices=True)
    values = values_of(left).index_select(0, Term(mine)) * values_of(right).index_select(0, Term(theirs))
    return merged(left.layout, left.indices[:, mine], values, left.shape, left.index_dtype)


@rule("sparse_mask")
def _masked(dense: Operand, mask: Operand) -> Any:
    _require_alike("sparse_mask", dense, mask)
    if not (isinstance(dense, Term) and isinstance(mask, Sparse)):
        return NotImplemented
    mask = coalesced(mask)
    return mask.with_values(_at_entries(dense, mask).array)


def _axes(tensor: Sparse, dims: list[int]) -> list[int]:
    axes = sorted(existing_axis(dim, tensor.ndim) for dim in dims)
    if len(set(axes)) < len(axes):
        raise RuntimeError(f"a dimension appears more than once in {dims}")
    return axes


@rule("sum.dim_IntList")
def _summed(tensor: Sparse, dims: list[int] | None, keepdim: bool, dtype: int | None) -> Any:
    """It stays sparse while it has a sparse dimension."""
    axes, count = _axes(tensor, dims or [*range(tensor.ndim)]), len(tensor.indices)
    dense = [axis - count + 1 for axis in axes if axis >= count]
    values = values_of(tensor).unsqueeze(-1).sum([*dense, -1], True, dtype=dtype).squeeze([-1, *dense * (not keepdim)])
    kept = [axis for axis in range(tensor.ndim) if keepdim or axis not in axes]
    rows = [tensor.indices[axis] * (axis not in axes) for axis in kept if axis < count]
    if not rows:
        return values.sum([0], dtype=values.dtype)
    shape = [1 if axis in axes else tensor.shape[axis] for axis in kept]
    return merged(CSR if keepdim and tensor.layout == CSR else COO, np.array(rows), values, shape)


rule("sum.")(lambda tensor, dtype: values_of(tensor).sum(dtype=dtype))
rule("_sparse_sum. _sparse_sum.dtype")(lambda tensor, dtype=None: values_of(tensor).sum(dtype=dtype))
rule("_sparse_sum")(lambda tensor, dims, dtype=None: _summed(tensor, dims, False, dtype))


@rule("_sparse_softmax.int")
def _softmax(tensor: Sparse, dim: int, dtype: int | None) -> Any:
    """Over the entries alone, as if the rest were minus infinity."""
    tensor, axis = in_layout(_converted(tensor, dtype), COO), existing_axis(dim, tensor.ndim)
    if axis >= len(tensor.indices):
        return _on_values("softmax", tensor, axis - len(tensor.indices) + 1)
    others: Array = tensor.indices * (np.arange(len(tensor.indices)) != axis)[:, None]
    lines, places = np.unique(keys_of(others, tensor.shape), return_inverse=True)
    values = values_of(tensor).reshape([len(places), prod(tensor.values.shape[1:])])
    spread = Term(places).unsqueeze(1).expand(values.shape)
    peaks = values.new_zeros([len(lines), values.shape[1]]).scatter_reduce(
        0, spread, values.detach(), "amax", include_self=False
    )
    powers = (values - peaks.gather(0, spread)).exp()
    shares = powers / summed_into(powers, places, len(lines)).gather(0, spread)
    return tensor.with_values(shares.reshape([*tensor.values.shape]).array)
