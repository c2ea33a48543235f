"""The losses with margins, and those of counts and of alignments."""

import math
from typing import Any

from ndscript.runtime.autodiff.formulas.layers import reduced
from ndscript.runtime.autodiff.terms import Term, ops
from ndscript.typesys.dtypes import CODES

_MEAN = 1
_IMPOSSIBLE = -1e30  # As a logarithm. An infinity would make NaNs of the gradients of paths that nothing takes.


def poisson(tensor: Term, target: Term, is_log: bool, full: bool, eps: float, reduction: int) -> Any:
    losses = tensor.exp() - target * tensor if is_log else tensor - target * (tensor + eps).log()
    if full:
        counts = ops.where(target <= 1, 1.0, target)
        losses = losses + ops.where(target <= 1, 0.0, counts * counts.log() - counts + (2 * math.pi * counts).log() / 2)
    return reduced(losses, reduction)


def hinge(tensor: Term, target: Term, margin: float, reduction: int) -> Any:
    apart = ops.where(target != 1, (margin - tensor).clamp_min(0), 0.0)
    return reduced(apart + ops.where(target != -1, tensor, 0.0), reduction)


def cosine(first: Term, second: Term, target: Term, margin: float, reduction: int) -> Any:
    if target.ndim > 1 or {first.ndim, second.ndim} != {target.ndim + 1}:
        return NotImplemented
    squares = (first.square().sum([-1]) + 1e-12) * (second.square().sum([-1]) + 1e-12)
    cosines = (first * second).sum([-1]) / squares.sqrt()
    unlike = ops.where(target == -1, (cosines - margin).clamp_min(0), 0.0)
    return reduced(ops.where(target == 1, 1 - cosines, unlike), reduction)


def triplet(anchor: Term, positive: Term, negative: Term, margin: float, *settings: Any) -> Any:
    order, eps, swap, reduction = settings
    if not anchor.ndim == positive.ndim == negative.ndim:
        return NotImplemented
    near, far = (ops.pairwise_distance(anchor, other, order, eps) for other in (positive, negative))
    far = far.minimum(ops.pairwise_distance(positive, negative, order, eps)) if swap else far
    return reduced((margin + near - far).clamp_min(0), reduction)


def multi_margin(scores: Term, target: Term, power: float, margin: float, weight: Term | None, reduction: int) -> Any:
    ops.multi_margin_loss(scores.detach(), target, power, margin, weight and weight.detach(), reduction)
    rows, labels = scores.atleast_2d(), target.reshape([-1, 1])
    losses = ((margin - rows.gather(1, labels) + rows).relu() ** power).scatter(1, labels, 0.0).mean([1])
    return reduced((losses if weight is None else losses * weight.take(labels[:, 0])).reshape(target.shape), reduction)


def multilabel_margin(scores: Term, target: Term, reduction: int) -> Any:
    ops.multilabel_margin_loss(scores.detach(), target, reduction)
    rows = scores.atleast_2d()
    labels = target.reshape(rows.shape)
    counts = (labels < 0).cumsum(1) == 0
    labels = labels.clamp_min(0)
    is_other = labels.zeros_like().scatter_add(1, labels, counts.to(labels.dtype)) == 0
    shortfalls = (1 - rows.gather(1, labels).unsqueeze(2) + rows.unsqueeze(1)).relu()
    losses = ops.where(counts.unsqueeze(2) & is_other.unsqueeze(1), shortfalls, 0.0).sum([1, 2]) / rows.shape[1]
    return reduced(losses.reshape(scores.shape[:-1]), reduction)


def ctc(scores: Term, targets: Term, durations: Any, lengths: Any, blank: int, reduction: int, zeroes: bool) -> Any:
    """torch's gradient takes for granted that the scores come from `log_softmax`. Behind one, the two agree."""
    ops.ctc_loss(scores.detach(), targets, durations, lengths, blank, reduction, zeroes)
    frames, int64 = scores.reshape([scores.shape[0], -1, scores.shape[-1]]).clamp_min(_IMPOSSIBLE), CODES["int64"]
    durations, lengths = (ops.as_tensor(given).reshape([-1, 1]).to(int64) for given in (durations, lengths))
    present = ops.arange(longest := lengths.max().item()) < lengths
    labels = targets[:, :longest].index([present]) if targets.ndim > 1 else targets
    states = lengths.new_full([lengths.shape[0], 2 * longest + 1], blank)
    states[:, 1::2].index_put_([present], labels.to(int64))

    def shifted(tensor: Term, steps: int, fill: float) -> Any:
        return ops.constant_pad_nd(tensor, [steps, 0], fill)[:, :-steps]

    may_skip = states != shifted(states, 2, -1)
    paths = frames.new_full(states.shape, _IMPOSSIBLE).index_fill(1, states.new_zeros([1]), 0.0)
    for step, emitted in enumerate(frames.gather(2, states.expand([frames.shape[0], -1, -1])).unbind()):
        ways = [paths, shifted(paths, 1, _IMPOSSIBLE), ops.where(may_skip, shifted(paths, 2, _IMPOSSIBLE), _IMPOSSIBLE)]
        paths = ops.where(durations > step, ways[0].logaddexp(ways[1]).logaddexp(ways[2]) + emitted, paths)
    losses = -paths.logaddexp(shifted(paths, 1, _IMPOSSIBLE)).gather(1, 2 * lengths)
    losses = losses * losses.ones_like().masked_fill(losses > -_IMPOSSIBLE / 2, 0.0 if zeroes else math.inf)
    return reduced(
        (losses / lengths.clamp_min(1) if reduction == _MEAN else losses).reshape(scores.shape[1:-1]), reduction
    )
