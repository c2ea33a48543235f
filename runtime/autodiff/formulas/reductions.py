"""Reductions, scans and the operators that pick by order."""

import math
from typing import Any

from ndscript.runtime.autodiff.terms import Term, ops

Dims = int | list[int] | None


def axes(dims: Dims, rank: int) -> list[int]:
    listed = [dims] if isinstance(dims, int) else dims or range(rank)
    return sorted(dim % rank for dim in listed) if rank else []


def kept(reduced: Term, shape: list[int], dims: Dims) -> Any:
    """As if `keepdim` had been true."""
    gone = axes(dims, len(shape))
    return reduced.reshape([1 if dim in gone else size for dim, size in enumerate(shape)])


def count(shape: list[int], dims: Dims) -> int:
    return math.prod(shape[dim] for dim in axes(dims, len(shape)))


def spread(grad: Term, shape: list[int], dims: Dims) -> Any:
    return kept(grad, shape, dims).expand(shape)


def mean(grad: Term, shape: list[int], dims: Dims) -> Any:
    return spread(grad / count(shape, dims), shape, dims)


def extreme(grad: Term, tensor: Term, result: Term, dims: Dims) -> Any:
    """Ties share it evenly."""
    result = kept(result, tensor.shape, dims)
    hits = (tensor == result) | (tensor.isnan() & result.isnan())
    return kept(grad, tensor.shape, dims) / hits.sum(axes(dims, tensor.ndim), True) * hits


def picked(grad: Term, shape: list[int], dim: int, indices: Term) -> Any:
    if not shape:
        return grad.reshape(shape)
    if grad.ndim < len(shape):
        grad, indices = grad.unsqueeze(dim), indices.unsqueeze(dim)
    return grad.new_zeros(shape).scatter_add(dim, indices, grad)


def _products_before(tensor: Term) -> Any:
    """Along the last dimension, in steps that double: without a division, zeros need no care at any order."""
    size, products, step = tensor.shape[-1], ops.constant_pad_nd(tensor[..., :-1], [1, 0], 1.0), 1
    while step < size:
        products, step = products * ops.constant_pad_nd(products[..., :-step], [step, 0], 1.0), 2 * step
    return products


def product(grad: Term, tensor: Term, dim: int | None) -> Any:
    if count(tensor.shape, dim) < 2:
        return spread(grad, tensor.shape, dim)
    rows = tensor.reshape([-1]) if dim is None else tensor.transpose(dim, -1)
    others = _products_before(rows) * _products_before(rows.flip([-1])).flip([-1])
    return kept(grad, tensor.shape, dim) * (others.reshape(tensor.shape) if dim is None else others.transpose(dim, -1))


def cumprod(tensor: Term, dim: int, dtype: int | None) -> Any:
    tensor = tensor if dtype is None else tensor.to(dtype)
    if count(tensor.shape, dim) < 2:
        return tensor.clone()
    rows = tensor.transpose(dim, -1)
    return (_products_before(rows) * rows).transpose(dim, -1).contiguous()


def var(tensor: Term, dims: Dims, correction: float | None, keepdim: bool) -> Any:
    over = axes(dims, tensor.ndim)
    freedom = max(count(tensor.shape, dims) - (1 if correction is None else correction), 0)
    return (tensor - tensor.mean(over, True)).square().sum(over, keepdim) / freedom


def std(tensor: Term, dims: Dims, correction: float | None, keepdim: bool) -> Any:
    squared = var(tensor, dims, correction, keepdim)
    return ops.where(squared == 0, 0.0, ops.where(squared == 0, 1.0, squared).sqrt())


def var_mean(tensor: Term, dims: Dims, correction: float | None, keepdim: bool) -> Any:
    return var(tensor, dims, correction, keepdim), tensor.mean(axes(dims, tensor.ndim), keepdim)


def std_mean(tensor: Term, dims: Dims, correction: float | None, keepdim: bool) -> Any:
    return std(tensor, dims, correction, keepdim), tensor.mean(axes(dims, tensor.ndim), keepdim)


def norm(grad: Term, tensor: Term, result: Term, order: float | None, dims: Dims) -> Any:
    """Zero where the norm is."""
    order = 2 if order is None else order
    if math.isinf(order):
        return tensor.sgn() * extreme(grad, tensor.abs(), result, dims)
    grad, result = kept(grad, tensor.shape, dims), kept(result, tensor.shape, dims)
    if order in (0, 1):
        return tensor.sgn() * grad * order
    is_zero = result == 0
    scale = ops.where(is_zero, 0.0, grad / ops.where(is_zero, 1.0, result if order == 2 else result ** (order - 1)))
    if order == 2:
        return tensor * scale
    return tensor.sgn() * ops.where(tensor == 0, 1.0, tensor.abs()) ** (order - 1) * scale


def differences(tensor: Term, order: int, dim: int, before: Term | None, after: Term | None) -> Any:
    tensor = ops.cat([part for part in (before, tensor, after) if part is not None] if order else [tensor], dim)
    for _ in range(order):
        tensor = tensor.slice(dim, 1, None) - tensor.slice(dim, None, -1)
    return tensor


def norm_except(tensor: Term, order: int, dim: int) -> Any:
    if dim == -1:
        return ops.linalg_vector_norm(tensor, order)
    others = [axis for axis in range(tensor.ndim) if axis != dim % tensor.ndim]
    return ops.linalg_vector_norm(tensor, order, others, True) if others else tensor.abs()


def logcumsumexp(grad: Term, tensor: Term, result: Term, dim: int) -> Any:
    """Sums from the end in steps that double. The results rise, so no exponent is positive."""
    if not tensor.ndim:
        return grad
    sums, levels, step = grad.transpose(dim, -1), result.nan_to_num(math.nan, math.inf).transpose(dim, -1), 1
    while step < sums.shape[-1]:
        later = sums[..., step:] * (levels[..., :-step] - levels[..., step:]).exp()
        sums, step = sums + ops.constant_pad_nd(later, [0, step]), 2 * step
    return sums.transpose(dim, -1) * (tensor - levels.transpose(dim, -1)).exp()


def both_extremes(tensor: Term, dim: int | None = None, keepdim: bool = False) -> Any:
    dims = [] if dim is None else [dim]
    return tensor.amin(dims, keepdim), tensor.amax(dims, keepdim)


def renorm(tensor: Term, order: float, dim: int, limit: float) -> Any:
    ops.renorm(tensor.detach(), order, dim, limit)
    norms = ops.linalg_vector_norm(
        tensor, order, [axis for axis in range(tensor.ndim) if axis != dim % tensor.ndim], True
    )
    return tensor * ops.where(norms > limit, limit / (norms + 1e-7), 1.0)
