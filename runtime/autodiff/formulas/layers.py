"""Convolutions, pooling, normalisation, attention, distances and losses."""

import math
from typing import Any

import numpy as np

from ndscript.runtime.autodiff.terms import Term, ops
from ndscript.typesys.dtypes import CODES

Sizes = list[int]
_NONE, _MEAN = 0, 1  # Values of `reduction`.


def _each(sizes: Sizes, rank: int) -> Sizes:
    return sizes * rank if len(sizes) == 1 else sizes


def convolution(
    tensor: Term,
    weight: Term,
    bias: Term | None,
    stride: Sizes,
    padding: Sizes | str,
    dilation: Sizes,
    groups: int,
    output_padding: Sizes | None = None,
) -> Any:
    """Any of them as the general one. It is transposed if it has `output_padding`."""
    rank = weight.ndim - 2
    if tensor.ndim == rank + 1:
        return convolution(tensor[None], weight, bias, stride, padding, dilation, groups, output_padding)[0]
    if padding == "same":
        totals = [step * (size - 1) for step, size in zip(_each(dilation, rank), weight.shape[2:])]
        tensor = ops.constant_pad_nd(tensor, [side for n in totals[::-1] for side in (n // 2, n - n // 2)])
    sizes = [_each(sizes, rank) for sizes in (stride, [0] if isinstance(padding, str) else padding, dilation)]
    extra = _each(output_padding or [0], rank)
    return ops.convolution(tensor, weight, bias, *sizes, output_padding is not None, extra, groups)


def by_input(grad: Term, shape: Sizes, weight: Term, transposed: bool, groups: int, *settings: Sizes) -> Any:
    """`settings` are stride, padding and dilation."""
    rank = weight.ndim - 2
    stride, padding, dilation = (_each(sizes, rank) for sizes in settings)
    if transposed:
        found = ops.convolution(grad, weight, None, stride, padding, dilation, False, [0] * rank, groups)
        return found[(..., *map(slice, shape[2:]))]
    extra = [
        size + 2 * pad - (steps - 1) * step - gap * (width - 1) - 1
        for size, steps, width, step, pad, gap in zip(
            shape[2:], grad.shape[2:], weight.shape[2:], stride, padding, dilation
        )
    ]
    return ops.convolution(grad, weight, None, stride, padding, dilation, True, extra, groups)


def by_weight(grad: Term, tensor: Term, shape: Sizes, transposed: bool, groups: int, *settings: Sizes) -> Any:
    """A convolution that sums over the batch, in which stride and dilation change places."""
    rank = len(shape) - 2
    stride, padding, dilation = (_each(sizes, rank) for sizes in settings)
    image, kernel = (grad, tensor) if transposed else (tensor, grad)
    image = image.unflatten(1, [groups, -1]).transpose(0, 2).flatten(1, 2)
    found = ops.convolution(image, kernel.transpose(0, 1), None, dilation, padding, stride, False, [0] * rank, groups)
    return found.transpose(0, 1)[(..., *map(slice, shape[2:]))]


def by_channel(grad: Term) -> Any:
    return grad.sum([0, *range(2, grad.ndim)])


def unpooled(grad: Term, shape: Sizes, indices: Term, rank: int) -> Any:
    flat = grad.new_zeros([*shape[:-rank], math.prod(shape[-rank:])])
    return flat.scatter_add(-1, indices.flatten(-rank), grad.flatten(-rank)).reshape(shape)


def _standardised(tensor: Term, dims: Sizes, eps: float) -> Any:
    centred = tensor - tensor.mean(dims, True)
    return centred * (centred.square().mean(dims, True) + eps).rsqrt()


def _affine(tensor: Term, weight: Term | None, bias: Term | None, shape: Sizes) -> Any:
    tensor = tensor if weight is None else tensor * weight.reshape(shape)
    return tensor if bias is None else tensor + bias.reshape(shape)


def _channels(tensor: Term) -> Sizes:
    return [-1, *[1] * (tensor.ndim - 2)]


def layer_norm(tensor: Term, shape: Sizes, weight: Term | None, bias: Term | None, eps: float) -> Any:
    return _affine(_standardised(tensor, [*range(-len(shape), 0)], eps), weight, bias, shape)


def group_norm(tensor: Term, groups: int, weight: Term | None, bias: Term | None, eps: float) -> Any:
    rows = tensor.unflatten(1, [groups, tensor.shape[1] // groups]).flatten(2)
    return _affine(_standardised(rows, [-1], eps).reshape(tensor.shape), weight, bias, _channels(tensor))


def batch_norm(name: str, tensor: Term, weight: Any, bias: Any, mean: Any, variance: Any, *settings: Any) -> Any:
    """Also `instance_norm`. The kernel still keeps the running statistics."""
    uses_own, _, eps, _ = settings
    shape = _channels(tensor)
    if not uses_own:
        return _affine((tensor - mean.reshape(shape)) * (variance.reshape(shape) + eps).rsqrt(), weight, bias, shape)
    getattr(ops, name)(tensor.detach(), None, None, mean, variance, *settings)
    dims = [0] * (name == "batch_norm") + [*range(2, tensor.ndim)]
    return _affine(_standardised(tensor, dims, eps), weight, bias, shape)


def dropout(name: str, tensor: Term, probability: float, train: bool) -> Any:
    return tensor * getattr(ops, name)(tensor.ones_like(), probability, train) if train and probability else tensor


def distances(left: Term, right: Term, order: float) -> Any:
    return ops.linalg_vector_norm(left.unsqueeze(-2) - right.unsqueeze(-3), order, [-1])


def pair_distances(points: Term, order: float) -> Any:
    first, second = ops.triu_indices(points.shape[0], points.shape[0], 1).unbind()
    return ops.linalg_vector_norm(points.index_select(0, first) - points.index_select(0, second), order, [-1])


def cosine_similarity(left: Term, right: Term, dim: int, eps: float) -> Any:
    left, right = (
        side / ops.linalg_vector_norm(side, 2, [dim], True).clamp_min(eps)
        for side in ops.broadcast_tensors([left, right])
    )
    return (left * right).sum([dim])


def reduced(losses: Term, reduction: int) -> Any:
    return losses if reduction == _NONE else losses.mean() if reduction == _MEAN else losses.sum()


def huber(error: Term, delta: float) -> Any:
    return ops.where(error.abs() < delta, 0.5 * error * error, delta * (error.abs() - 0.5 * delta))


def nll_loss(grad: Term, shape: Sizes, target: Term, weight: Term | None, reduction: int, ignored: int) -> Any:
    counts, dim = target != ignored, int(len(shape) > 1)
    target = ops.where(counts, target, 0).to(CODES["int64"])
    weights = counts.to(grad.dtype) if weight is None else weight.index([target]) * counts
    shares = -grad * (ops.where(counts, weights / weights.sum(), 0.0) if reduction == _MEAN else weights)
    places = [*shape[:dim], 1, *shape[dim + 1 :]]
    return grad.new_zeros(shape).scatter(dim, target.reshape(places), shares.reshape(places))


def cross_entropy(scores: Term, target: Term, weight: Any, reduction: int, ignored: int, smoothing: float) -> Any:
    dim = int(scores.ndim > 1)
    logs, classes = scores.log_softmax(dim), scores.shape[dim]
    if target.shape == scores.shape and target.is_floating_point():
        terms = _affine(logs, weight, None, _channels(scores)) * (target * (1 - smoothing) + smoothing / classes)
        return reduced(-terms.sum([dim]), reduction)
    loss = ops.nll_loss_nd(logs, target, weight, reduction, ignored)
    if not smoothing:
        return loss
    counts = target != ignored
    even = ops.where(counts, -_affine(logs, weight, None, _channels(scores)).sum([dim]), 0.0)
    if reduction == _MEAN:
        even = even / (counts if weight is None else weight.index([ops.where(counts, target, 0)]) * counts).sum()
    return loss * (1 - smoothing) + (even if reduction == _NONE else even.sum()) * (smoothing / classes)


def rms_norm(tensor: Term, shape: Sizes, weight: Term | None, eps: float | None) -> Any:
    eps = float(np.finfo(np.result_type(tensor.array.dtype, np.float32)).eps) if eps is None else eps
    return _affine(tensor * (tensor.square().mean([*range(-len(shape), 0)], True) + eps).rsqrt(), weight, None, shape)


def attention(query: Term, key: Term, value: Term, mask: Any, rate: float, is_causal: bool, *settings: Any) -> Any:
    scale, is_grouped = settings
    if is_grouped:
        key, value = (part.repeat_interleave(query.shape[-3] // part.shape[-3], -3) for part in (key, value))
    scores = query @ key.mT() * (max(query.shape[-1], 1) ** -0.5 if scale is None else scale)
    if is_causal:
        scores = scores.masked_fill(scores.new_ones(scores.shape[-2:]).triu(1) > 0, -math.inf)
    if mask is not None:
        scores = scores + mask if mask.is_floating_point() else ops.where(mask, scores, -math.inf)
    return ops.dropout(ops._safe_softmax(scores, -1), rate, True) @ value


def binary_cross_entropy_with_logits(scores: Term, target: Term, weight: Any, positive: Any, reduction: int) -> Any:
    losses = (1 - target) * scores - scores.log_sigmoid() * (1 if positive is None else (positive - 1) * target + 1)
    return reduced(losses if weight is None else losses * weight, reduction)


def cross_entropy_by_chance(grad: Term, chances: Term, target: Term, weight: Term | None, reduction: int) -> Any:
    """Of `binary_cross_entropy`. As in torch, it stays finite at 0 and 1."""
    slope = (chances - target) / (chances * (1 - chances)).clamp_min(1e-12)
    return _weighted(grad, slope, weight, reduction)


def cross_entropy_by_target(grad: Term, chances: Term, weight: Term | None, reduction: int) -> Any:
    return _weighted(grad, -chances.logit(), weight, reduction)


def _weighted(grad: Term, slope: Term, weight: Term | None, reduction: int) -> Any:
    grad = grad / math.prod(slope.shape) if reduction == _MEAN else grad
    return grad * (slope if weight is None else slope * weight)


def divergence(logs: Term, target: Term, is_log: bool) -> Any:
    if is_log:
        return target.exp() * (target - logs)
    return target * (ops.where(target == 0, 1.0, target).log() - logs)


def bilinear(left: Term, right: Term, weight: Term, bias: Term | None) -> Any:
    product = ops.einsum("...i,oij,...j->...o", [left, weight, right])
    return product if bias is None else product + bias


def pooled(grad: Term, indices: Term, rank: int) -> Any:
    """Of `max_unpool`."""
    return grad.flatten(-rank).gather(-1, indices.flatten(-rank)).reshape(indices.shape)


def _statistics(name: str, *arguments: Any) -> Any:
    """What the kernel gives beside its result, which as in torch has no gradient."""
    return getattr(ops, name)(*(value.detach() if isinstance(value, Term) else value for value in arguments))[1:]


def native_layer_norm(*arguments: Any) -> Any:
    statistics = _statistics("native_layer_norm", *arguments)
    return layer_norm(*arguments), *statistics


def native_group_norm(tensor: Term, weight: Term | None, bias: Term | None, *settings: Any) -> Any:
    """Unlike the others', its statistics have gradients."""
    _statistics("native_group_norm", tensor, weight, bias, *settings)
    *shape, groups, eps = settings
    variance, mean = tensor.reshape(shape).unflatten(1, [groups, shape[1] // groups]).var_mean([2, 3], False)
    result = group_norm(tensor.reshape(shape), groups, weight, bias, eps)
    return result.reshape(tensor.shape), mean, (variance + eps).rsqrt()


def native_batch_norm(tensor: Term, weight: Any, bias: Any, mean: Any, variance: Any, *settings: Any) -> Any:
    statistics = _statistics("native_batch_norm", tensor, weight, bias, mean, variance, *settings)
    running = (None, None) if settings[0] else (mean, variance)  # They have just been updated.
    return batch_norm("batch_norm", tensor, weight, bias, *running, *settings, False), *statistics


def alpha_dropout(name: str, tensor: Term, probability: float, train: bool, floor: float) -> Any:
    """Run on NaNs, the kernel shows what it keeps."""
    if probability in (0, 1) or not train:
        return tensor * 0 if train and probability else tensor
    drawn = getattr(ops, name)(tensor.full_like(math.nan), probability, train)
    scale = ((1 - probability) * (1 + probability * floor**2)) ** -0.5
    return ops.where(drawn.isnan(), (tensor - probability * floor) * scale, drawn)


def native_dropout(tensor: Term, probability: float, train: bool | None) -> Any:
    factors, kept = ops.native_dropout(tensor.ones_like(), probability, train)
    return tensor * factors, kept
