"""Losses that compare a prediction with a target element by element, or one embedding with another."""

from math import pi

import numpy as np

from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.declaration import family, operator
from ndscript.runtime.dispatch.dispatcher import converted
from ndscript.runtime.dispatch.dtype_rules import computed, matching, promoted
from ndscript.runtime.operators import scratch
from ndscript.runtime.operators.layers.common import FLOATS, NUMBERS, require_expandable, require_rank, require_shape
from ndscript.runtime.operators.layers.distances import as_float, measured, pairwise_distance
from ndscript.runtime.operators.pointwise.activations import log_sigmoid
from ndscript.runtime.operators.pointwise.selection import where
from ndscript.runtime.operators.reductions.axes import all_between
from ndscript.runtime.operators.reductions.summation import sum_of_all, total
from ndscript.runtime.operators.views.axes import broadcast_shape
from ndscript.runtime.operators.views.memory import in_rows
from ndscript.runtime.shape_rules import layers as layer_rules
from ndscript.typesys.dtypes import BOOLEAN, COMPLEX, INTEGRAL, UINT8, is_floating, real_dtype

family(scratch=scratch.broadcast)

NONE, MEAN, SUM = range(3)


def reduced(losses: Array, reduction: int, total_weight: Array | None = None) -> Array:
    """A mean divides by `total_weight`, or else by the number of losses."""
    if reduction == NONE:
        return in_rows(losses)
    if reduction not in (MEAN, SUM):
        raise RuntimeError(f"the reduction is 0 (none), 1 (mean) or 2 (sum), not {reduction}")
    whole = sum_of_all(losses)
    return np.asarray(whole if reduction == SUM else whole / (losses.size if total_weight is None else total_weight))


def _errors(tensor: Array, target: Array) -> Array:
    broadcast_shape(tensor.shape, target.shape)
    return abs(tensor - target)


@operator(
    "l1_loss(Tensor self, Tensor target, int reduction=1) -> Tensor",
    dtypes=FLOATS | COMPLEX,
    result=promoted.giving(real_dtype),
    shape=layer_rules.elementwise_loss,
    decomposition="layers.reduced(abs(self - target), reduction)",
)
def l1_loss(tensor: Array, target: Array, reduction: int) -> Array:
    return reduced(_errors(tensor, target), reduction)


@operator(
    "mse_loss(Tensor self, Tensor target, int reduction=1) -> Tensor",
    dtypes=FLOATS,
    result=promoted,
    shape=layer_rules.elementwise_loss,
    decomposition="layers.reduced(square(self - target), reduction)",
)
def mse_loss(tensor: Array, target: Array, reduction: int) -> Array:
    broadcast_shape(tensor.shape, target.shape)
    return reduced(np.square(tensor - target), reduction)


@operator(
    "smooth_l1_loss(Tensor self, Tensor target, int reduction=1, float beta=1.) -> Tensor",
    dtypes=FLOATS,
    result=promoted,
    shape=layer_rules.elementwise_loss,
    decomposition="layers.reduced(layers.huber(self - target, beta) / beta if beta else abs(self - target), reduction)",
)
def smooth_l1_loss(tensor: Array, target: Array, reduction: int, beta: float) -> Array:
    if beta < 0:
        raise RuntimeError(f"smooth_l1_loss needs a beta that is not negative, but got {beta}")
    errors = _errors(tensor, target)
    return reduced(where(errors < beta, 0.5 * errors * errors / beta, errors - 0.5 * beta), reduction)


@operator(
    "huber_loss(Tensor self, Tensor target, int reduction=1, float delta=1.) -> Tensor",
    dtypes=FLOATS,
    result=promoted,
    shape=layer_rules.elementwise_loss,
    decomposition="layers.reduced(layers.huber(self - target, delta), reduction)",
)
def huber_loss(tensor: Array, target: Array, reduction: int, delta: float) -> Array:
    if delta <= 0:
        raise RuntimeError(f"huber_loss needs a positive delta, but got {delta}")
    return smooth_l1_loss(tensor, target, reduction, delta) * delta


def _weighted(name: str, losses: Array, weight: Array | None) -> Array:
    if weight is None:
        return losses
    require_expandable(name, "a weight", weight, losses.shape)
    weighted: Array = losses * converted(weight, losses.dtype)
    return weighted


@operator(
    "binary_cross_entropy(Tensor self, Tensor target, Tensor? weight=None, int reduction=1) -> Tensor",
    dtypes=FLOATS,
    result=matching.of("self", "target"),
    shape=layer_rules.elementwise_loss,
    derivative={
        "self": "layers.cross_entropy_by_chance(grad, self, target, weight, reduction)",
        "target": "layers.cross_entropy_by_target(grad, self, weight, reduction)",
    },
)
def binary_cross_entropy(tensor: Array, target: Array, weight: Array | None, reduction: int) -> Array:
    require_shape("binary_cross_entropy", "a target", target, tensor.shape)
    for role, values in (("input", tensor), ("target", target)):
        if values.size and not 0 <= values.min() <= values.max() <= 1:
            raise RuntimeError(f"binary_cross_entropy: all elements of the {role} should be between 0 and 1")
    losses = (target - 1) * np.maximum(np.log1p(-tensor), -100) - target * np.maximum(np.log(tensor), -100)
    return reduced(_weighted("binary_cross_entropy", losses, weight), reduction)


@operator(
    "binary_cross_entropy_with_logits(Tensor self, Tensor target, Tensor? weight=None, Tensor? pos_weight=None,"
    " int reduction=1) -> Tensor",
    dtypes=FLOATS,
    result=computed.of("target"),
    shape=layer_rules.elementwise_loss,
    decomposition="layers.binary_cross_entropy_with_logits(self, target, weight, pos_weight, reduction)",
)
def binary_cross_entropy_with_logits(
    tensor: Array, target: Array, weight: Array | None, positive_weight: Array | None, reduction: int
) -> Array:
    name = "binary_cross_entropy_with_logits"
    require_expandable(name, "an input", tensor, target.shape)
    if not is_floating(tensor.dtype):
        raise RuntimeError(f"{name} needs a floating-point input, but got {tensor.dtype}")
    logits = converted(tensor, target.dtype)
    log_chances = log_sigmoid(logits)
    if positive_weight is not None:
        require_expandable(name, "pos_weight", positive_weight, target.shape)
        log_chances = log_chances * ((converted(positive_weight, target.dtype) - 1) * target + 1)
    return reduced(_weighted(name, (1 - target) * logits - log_chances, weight), reduction)


@operator(
    "kl_div(Tensor self, Tensor target, int reduction=1, *, bool log_target=False) -> Tensor",
    dtypes=FLOATS,
    result=promoted,
    shape=layer_rules.elementwise_loss,
    decomposition="layers.reduced(layers.divergence(self, target, log_target), reduction)",
)
def kl_div(tensor: Array, target: Array, reduction: int, log_target: bool) -> Array:
    broadcast_shape(tensor.shape, target.shape)
    if log_target:
        return reduced(np.exp(target) * (target - tensor), reduction)
    terms = np.log(target, out=...)
    terms *= target
    if not all_between(target, 0, np.inf):
        terms[target == 0] = 0
    return reduced(terms - target * tensor, reduction)


@operator(
    "poisson_nll_loss(Tensor input, Tensor target, bool log_input, bool full, float eps, int reduction) -> Tensor",
    dtypes=FLOATS | INTEGRAL,
    result=measured,
    shape=layer_rules.elementwise_loss,
    decomposition="losses.poisson(*arguments)",
)
def poisson_nll_loss(tensor: Array, target: Array, log_input: bool, full: bool, eps: float, reduction: int) -> Array:
    broadcast_shape(tensor.shape, target.shape)
    rates, counts = as_float(tensor), as_float(target)
    losses = np.exp(rates) - as_float(target * tensor) if log_input else rates - counts * np.log(rates + eps)
    if full:  # Stirling's approximation of the target's log-factorial.
        losses = losses + np.where(counts <= 1, 0, counts * np.log(counts) - counts + 0.5 * np.log(2 * pi * counts))
    return reduced(losses, reduction)


@operator(
    "soft_margin_loss(Tensor self, Tensor target, int reduction=1) -> Tensor",
    dtypes=FLOATS,
    result=computed,
    shape=layer_rules.elementwise_loss,
    decomposition="layers.reduced(log1p(exp(-self * target)), reduction)",
)
def soft_margin_loss(tensor: Array, target: Array, reduction: int) -> Array:
    require_expandable("soft_margin_loss", "a target", target, tensor.shape)
    return reduced(np.log1p(np.exp(-tensor * converted(target, tensor.dtype))), reduction)


def _is_unlike(target: Array) -> Array:
    """A pair that should be far apart is labelled -1, which wraps in uint8."""
    return np.asarray(target == (255 if target.dtype == UINT8 else -1))


@operator(
    "hinge_embedding_loss(Tensor self, Tensor target, float margin=1., int reduction=1) -> Tensor",
    dtypes=FLOATS,
    result=computed,
    shape=layer_rules.elementwise_loss,
    decomposition="losses.hinge(*arguments)",
)
def hinge_embedding_loss(tensor: Array, target: Array, margin: float, reduction: int) -> Array:
    broadcast_shape(tensor.shape, target.shape)
    apart = np.where(target != 1, np.maximum(margin - tensor, 0), 0)
    return reduced(apart + np.where(_is_unlike(target), 0, tensor), reduction)


def _require_same_rank(name: str, *tensors: Array) -> None:
    if len({tensor.ndim for tensor in tensors}) > 1:
        raise RuntimeError(f"{name} expects tensors of one rank, but got {[list(tensor.shape) for tensor in tensors]}")


@operator(
    "margin_ranking_loss(Tensor input1, Tensor input2, Tensor target, float margin=0., int reduction=1) -> Tensor",
    dtypes=FLOATS | INTEGRAL,
    result=measured,
    shape=layer_rules.reduced_loss,
    decomposition="layers.reduced(clamp_min(margin - target * (input1 - input2), 0), reduction)",
)
def margin_ranking_loss(first: Array, second: Array, target: Array, margin: float, reduction: int) -> Array:
    _require_same_rank("margin_ranking_loss", first, second, target)
    broadcast_shape(first.shape, second.shape, target.shape)
    return reduced(np.maximum(as_float(-target * (first - second)) + margin, 0), reduction)


@operator(
    "cosine_embedding_loss(Tensor input1, Tensor input2, Tensor target, float margin=0., int reduction=1) -> Tensor",
    dtypes=FLOATS | INTEGRAL | BOOLEAN,
    result=measured.of("input1", "input2"),
    shape=layer_rules.reduced_loss,
    decomposition="losses.cosine(*arguments)",
)
def cosine_embedding_loss(first: Array, second: Array, target: Array, margin: float, reduction: int) -> Array:
    require_rank("cosine_embedding_loss", target, 0, 1, role="target")
    for tensor in (first, second):
        require_rank("cosine_embedding_loss", tensor, target.ndim + 1)
    broadcast_shape(first.shape, second.shape, (*target.shape, 1))

    def dot(left: Array, right: Array) -> Array:
        return as_float(total(left * right, (target.ndim,)))

    cosines = dot(first, second) / np.sqrt((dot(first, first) + 1e-12) * (dot(second, second) + 1e-12))
    unlike = np.where(_is_unlike(target), np.maximum(cosines - margin, 0), 0)
    return reduced(np.where(target == 1, 1 - cosines, unlike), reduction)


@operator(
    "triplet_margin_loss(Tensor anchor, Tensor positive, Tensor negative, float margin=1., float p=2.,"
    " float eps=9.9999999999999995e-07, bool swap=False, int reduction=1) -> Tensor",
    dtypes=NUMBERS,
    result=measured,
    shape=layer_rules.reduced_loss,
    decomposition="losses.triplet(*arguments)",
)
def triplet_margin_loss(
    anchor: Array, positive: Array, negative: Array, margin: float, order: float, eps: float, swap: bool, reduction: int
) -> Array:
    _require_same_rank("triplet_margin_loss", anchor, positive, negative)
    broadcast_shape(anchor.shape, positive.shape, negative.shape)
    near, far = (pairwise_distance(anchor, other, order, eps, False) for other in (positive, negative))
    if swap:
        far = np.minimum(far, pairwise_distance(positive, negative, order, eps, False))
    return reduced(np.maximum(margin + near - far, 0), reduction)
