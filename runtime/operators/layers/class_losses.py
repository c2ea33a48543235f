"""Losses whose target names classes: one for each sample, a set of them, or a sequence."""

import numpy as np

from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.declaration import operator
from ndscript.runtime.dispatch.dispatcher import converted
from ndscript.runtime.dispatch.dtype_rules import computed, irregular, matching
from ndscript.runtime.operators import scratch
from ndscript.runtime.operators.indexing.checks import require_within
from ndscript.runtime.operators.layers.common import FLOATS, require_rank, require_shape
from ndscript.runtime.operators.layers.losses import MEAN, reduced
from ndscript.runtime.operators.pointwise.softmax import log_softmax
from ndscript.runtime.operators.reductions.axes import all_between, gathered
from ndscript.runtime.operators.reductions.summation import sum_of_all, total
from ndscript.runtime.shape_rules import layers as layer_rules
from ndscript.typesys.dtypes import FLOATING, INT32, INT64, UINT8, DType, is_floating, result_type, widened

_with_class_weights = matching.of("self", "weight")


def _require_labels(name: str, target: Array, *dtypes: DType) -> None:
    if target.dtype not in dtypes:
        raise RuntimeError(f"{name} expects a target of {' or '.join(map(str, dtypes))}, but got {target.dtype}")


def _classes_last(name: str, scores: Array, weight: Array | None) -> Array:
    """The classes are the second dimension, or the only one."""
    if not scores.ndim:
        raise ValueError(f"{name} expects an input with at least one dimension")
    scores = np.moveaxis(scores, 1, -1) if scores.ndim > 2 else scores
    if weight is not None:
        require_shape(name, "a weight", weight, scores.shape[-1:])
    return scores


def _negative_log_likelihood(
    name: str, scores: Array, target: Array, weight: Array | None, reduction: int, ignored: int, smoothing: float
) -> Array:
    _require_labels(name, target, INT64, UINT8)
    if scores.ndim == 1 and target.shape == (1,):
        target = target.reshape(())
    require_shape(name, "a target", target, scores.shape[:-1])
    if scores.ndim == 2 and weight is None and not smoothing and target.size:
        classes = scores.shape[1]
        if not 0 <= ignored < classes and all_between(target, -1, classes):
            return reduced(-gathered(scores, target[:, None], 1)[:, 0], reduction)
    counted = target != ignored
    labels = target[counted]
    require_within(name, labels, scores.shape[-1])
    rows = np.nonzero(np.atleast_1d(counted))
    chosen = -np.atleast_2d(scores)[(*rows, labels)]
    if weight is not None:
        chosen *= weight[labels]
    if smoothing:
        everything = total(scores if weight is None else scores * weight, (scores.ndim - 1,))[counted]
        chosen = (1 - smoothing) * chosen - everything * smoothing / scores.shape[-1]
    losses = np.zeros(target.shape, scores.dtype)
    losses[counted] = chosen
    return reduced(losses, reduction, scores.dtype.type(len(labels)) if weight is None else sum_of_all(weight[labels]))


_LABELLED = "(Tensor self, Tensor target, Tensor? weight=None, int reduction=1, SymInt ignore_index=-100"


@operator(
    *(f"{name}{_LABELLED}) -> Tensor" for name in ("nll_loss", "nll_loss2d", "nll_loss_nd")),
    dtypes=FLOATS,
    result=_with_class_weights,
    shape=layer_rules.class_loss,
    derivative="layers.nll_loss(grad, self.shape, target, weight, reduction, ignore_index)",
)
def nll_loss(scores: Array, target: Array, weight: Array | None, reduction: int, ignored: int) -> Array:
    scores = _classes_last("nll_loss", scores, weight)
    return _negative_log_likelihood("nll_loss", scores, target, weight, reduction, ignored, 0)


@operator(
    f"cross_entropy_loss{_LABELLED}, float label_smoothing=0.) -> Tensor",
    dtypes=FLOATS,
    result=irregular,
    shape=layer_rules.cross_entropy,  # A target of probabilities takes part in promotion, and one of classes does not.
    decomposition="layers.cross_entropy(self, target, weight, reduction, ignore_index, label_smoothing)",
)
def cross_entropy(
    logits: Array, target: Array, weight: Array | None, reduction: int, ignored: int, smoothing: float
) -> Array:
    name = "cross_entropy"
    if not 0 <= smoothing <= 1:
        raise RuntimeError(f"{name}: label_smoothing must be between 0 and 1, but got {smoothing}")
    dtype = result_type(each for each in (logits, target, weight) if each is not None)
    soft = target.shape == logits.shape
    if not soft and weight is not None and weight.dtype != logits.dtype:
        raise RuntimeError(f"{name} needs a weight of the input's dtype, {logits.dtype}, but got {weight.dtype}")
    logits, weight = converted([logits, weight], widened(dtype))
    scores = _classes_last(name, log_softmax(logits, int(logits.ndim > 1)), weight)
    if not soft:
        loss = _negative_log_likelihood(name, scores, target, weight, reduction, ignored, smoothing)
        return loss.astype(dtype, copy=False)
    if not is_floating(target.dtype) or ignored >= 0:
        raise RuntimeError(f"{name}: a target of the input's shape holds floating probabilities, and none is ignored")
    shares = _classes_last(name, converted(target, scores.dtype), None)
    if smoothing:
        shares = shares * (1 - smoothing) + smoothing / max(scores.shape[-1], 1)
    terms = scores * shares if weight is None else scores * shares * weight
    return reduced(-total(terms, (terms.ndim - 1,)), reduction).astype(dtype, copy=False)


def _as_rows(name: str, scores: Array) -> Array:
    require_rank(name, scores, 0, 1, 2)
    if scores.shape[-1:] == (0,):
        raise RuntimeError(f"{name} expects at least one class, but got shape {list(scores.shape)}")
    return np.atleast_2d(scores)


@operator(
    "multi_margin_loss(Tensor self, Tensor target, Scalar p=1, Scalar margin=1, Tensor? weight=None, int reduction=1)"
    " -> Tensor",
    dtypes=FLOATING,
    result=_with_class_weights,
    shape=layer_rules.reduced_loss,
    scratch=scratch.broadcast,
    decomposition="losses.multi_margin(*arguments)",
)
def multi_margin_loss(
    scores: Array, target: Array, power: float, margin: float, weight: Array | None, reduction: int
) -> Array:
    name = "multi_margin_loss"
    rows = _classes_last(name, _as_rows(name, scores), weight)
    _require_labels(name, target, INT64)
    labels = np.atleast_1d(target)
    require_shape(name, "a target", labels, rows.shape[:1])
    require_within(name, labels, rows.shape[1], error=RuntimeError)
    if power not in (1, 2):
        raise RuntimeError(f"{name} supports only p=1 and p=2, but got {power}")
    right = np.arange(len(rows)), labels
    shortfalls = np.fmax(margin - rows[right][:, None] + rows, 0) ** power
    shortfalls[right] = 0
    losses = total(shortfalls, (1,)) / rows.shape[1]
    return reduced((losses if weight is None else losses * weight[labels]).reshape(target.shape), reduction)


@operator(
    "multilabel_margin_loss(Tensor self, Tensor target, int reduction=1) -> Tensor",
    dtypes=FLOATING,
    result=computed,
    shape=layer_rules.reduced_loss,
    scratch=scratch.margins,
    decomposition="losses.multilabel_margin(*arguments)",
)
def multilabel_margin_loss(scores: Array, target: Array, reduction: int) -> Array:
    """A row of the target lists a sample's classes, up to the first -1."""
    name = "multilabel_margin_loss"
    rows = _as_rows(name, scores)
    _require_labels(name, target, INT64)
    require_shape(name, "a target", target, scores.shape if scores.ndim else (1,) * min(target.ndim, 1))
    labels = target.reshape(rows.shape)
    require_within(name, labels, rows.shape[1], lowest=-1, error=RuntimeError)
    samples, places = np.nonzero(np.logical_and.accumulate(labels >= 0, axis=1))
    listed = samples, labels[samples, places]
    others = rows.copy()
    others[listed] = -np.inf
    shortfalls = total(np.fmax(1 - rows[listed][:, None] + others[samples], 0), (1,))
    losses = np.bincount(samples, shortfalls, len(rows)) / rows.shape[1]
    return reduced(losses.reshape(scores.shape[:-1]), reduction)


def _lengths(role: str, given: Array | list[int], batch: int, longest: int) -> Array:
    lengths = np.ravel(given)
    if len(lengths) != batch or lengths.dtype.kind not in "iu":
        raise RuntimeError(f"ctc_loss expects {role} to be {batch} integers, but got {len(lengths)} of {lengths.dtype}")
    if not 0 <= lengths.min() <= lengths.max() <= longest:
        raise RuntimeError(f"ctc_loss expects {role} from 0 to {longest}, but got {lengths.min()} to {lengths.max()}")
    return lengths.astype(INT64)


def _interleaved(targets: Array, lengths: Array, blank: int) -> Array:
    """Each target as a row, with blanks between and around its labels. The targets come padded or joined."""
    present = np.arange(lengths.max()) < lengths[:, None]
    shape = (len(lengths), targets.shape[1]) if targets.ndim > 1 else (int(lengths.sum()),)
    require_shape("ctc_loss", "targets", targets, shape)
    states = np.full((len(lengths), 2 * present.shape[1] + 1), blank)
    states[:, 1::2][present] = targets[:, : present.shape[1]][present] if targets.ndim > 1 else targets
    return states


_CTC = "int blank=0, int reduction=1, bool zero_infinity=False) -> Tensor"


@operator(
    f"ctc_loss.IntList(Tensor log_probs, Tensor targets, int[] input_lengths, int[] target_lengths, {_CTC}",
    f"ctc_loss.Tensor(Tensor log_probs, Tensor targets, Tensor input_lengths, Tensor target_lengths, {_CTC}",
    dtypes=FLOATING,
    result=computed,
    shape=layer_rules.reduced_loss,
    scratch=scratch.alignments,
    sized_by_data=True,
    decomposition="losses.ctc(*arguments)",
)
def ctc_loss(
    scores: Array,
    targets: Array,
    input_lengths: Array | list[int],
    target_lengths: Array | list[int],
    blank: int,
    reduction: int,
    zero_infinity: bool,
) -> Array:
    """The forward algorithm of Graves et al., a step at a time for all sequences at once."""
    require_rank("ctc_loss", scores, 2, 3)
    require_rank("ctc_loss", targets, 1, 2, role="target")
    _require_labels("ctc_loss", targets, INT64, INT32)
    if not scores.size:
        raise RuntimeError(f"ctc_loss expects log_probs that are not empty, but got shape {list(scores.shape)}")
    frames = scores.reshape(len(scores), -1, scores.shape[-1])
    samples = np.arange(frames.shape[1])
    durations = _lengths("input_lengths", input_lengths, len(samples), len(frames))
    lengths = _lengths("target_lengths", target_lengths, len(samples), targets.shape[-1])
    states = _interleaved(targets, lengths, blank)
    require_within("ctc_loss", states, frames.shape[2], error=RuntimeError)
    # A path may skip the blank between two labels only where they differ.
    skip_cost = np.full(states.shape, -np.inf, scores.dtype)
    skip_cost[:, 2:][states[:, 2:] != states[:, :-2]] = 0
    paths = np.full((len(samples), states.shape[1] + 2), -np.inf, scores.dtype)  # Two states that no path is in.
    paths[:, 2] = 0
    for step in range(durations.max()):
        arriving = np.logaddexp(np.logaddexp(paths[:, 2:], paths[:, 1:-1]), paths[:, :-2] + skip_cost)
        np.add(arriving, frames[step][samples[:, None], states], out=paths[:, 2:], where=step < durations[:, None])
    losses = -np.logaddexp(paths[samples, 2 * lengths + 2], paths[samples, 2 * lengths + 1])
    if zero_infinity:
        losses[losses == np.inf] = 0
    if reduction == MEAN:
        losses /= np.maximum(lengths, 1)
    return reduced(losses.reshape(scores.shape[1:-1]), reduction)
