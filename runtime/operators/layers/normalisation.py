"""Normalisation. Layer, group and instance norm differ only in how the input is cut into rows, each standardised alone.

The variance is that of the centred values: the mean of squares less the squared mean cancels badly in float32.
Dividing by a small deviation magnifies the rounding of a large mean, so such values are centred a second time.
"""

from math import prod
from typing import Any

import numpy as np

from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.declaration import family, operator
from ndscript.runtime.dispatch.dispatcher import converted
from ndscript.runtime.dispatch.dtype_rules import computed, matching
from ndscript.runtime.dispatch.shortcuts import constant, ones, remembered
from ndscript.runtime.operators import scratch
from ndscript.runtime.operators.layers.common import FLOATS, by_rows, require_shape
from ndscript.runtime.operators.reductions.axes import MANY, Axes, count_along
from ndscript.runtime.operators.reductions.norms import norm_except_dim
from ndscript.runtime.operators.reductions.summation import average, row_products, sum_of_squares, total
from ndscript.runtime.operators.views.axes import broadcast_shape
from ndscript.runtime.operators.views.memory import in_rows
from ndscript.runtime.shape_rules import elementwise as elementwise_rules
from ndscript.runtime.shape_rules import layers as layer_rules
from ndscript.typesys.dtypes import COMPLEX, DType, widened

family(gives_rows=True)

Triple = tuple[Array, Array, Array]
_NEAR = 16  # A squared mean of up to so many variances is near enough to zero that its rounding does not show.


def _parameter(name: str, given: Array, tensor: Array) -> Array:
    """A half input, which is float32 by now, may have parameters of either dtype."""
    if given.dtype == tensor.dtype:
        return given
    if widened(given.dtype) != tensor.dtype:
        raise RuntimeError(f"{name}: the input is {tensor.dtype}, but a parameter is {given.dtype}")
    return given.astype(tensor.dtype)


def _per_channel(name: str, role: str, given: Array, tensor: Array) -> Array:
    if given.size != tensor.shape[1]:
        raise RuntimeError(f"{name}: {role} has {given.size} elements, but the input is {list(tensor.shape)}")
    return _parameter(name, given, tensor).reshape(-1, 1)


def _planes(name: str, tensor: Array) -> Array:
    """The input as `[batch, channels, positions]`."""
    if tensor.ndim < 2:
        raise RuntimeError(f"{name} expects a batch and channels, but got shape {list(tensor.shape)}")
    return tensor.reshape(*tensor.shape[:2], prod(tensor.shape[2:]))


def _inverse_deviation(variance: Array, eps: float) -> Array:
    result: Array = np.reciprocal(np.sqrt(variance + constant(eps, variance.dtype)))
    return result


@remembered
def _shares(dtype: DType, width: int) -> Array:
    """For averaging by a product."""
    return np.full((width, 1), 1 / width, dtype)


def _variance(centred: Array, axes: Axes) -> Array:
    if centred.shape[-1] == 1:
        squares = sum_of_squares(centred, axes, True)
    else:
        squares = row_products(centred, centred)[..., None]
        squares = total(squares, axes[:-1], True) if axes[:-1] else squares
    return squares / constant(count_along(centred, axes), centred.dtype)


def _centred(tensor: Array, axes: Axes) -> Triple:
    """A new array with mean zero along `axes`, of which the last dimension is one, and the mean and the variance."""
    if tensor.ndim == 2 and 0 < tensor.size <= MANY:  # Centring twice costs less than asking whether to.
        width = tensor.shape[1]
        mean = tensor.dot(shares := _shares(tensor.dtype, width))
        centred = np.subtract(tensor, mean, order="C")
        centred -= centred.dot(ones(tensor.dtype, width, 1)) / constant(width, tensor.dtype)  # Exact for equal values.
        return centred, mean, (centred * centred).dot(shares)
    mean = (average if tensor.size else total)(tensor, axes, True)  # Here torch takes the mean of nothing for 0.
    centred = by_rows(np.subtract, tensor, mean)
    variance = _variance(centred, axes)
    if not (variance * _NEAR - mean * mean >= 0).all():
        by_rows(np.subtract, centred, rest := average(centred, axes, True), centred)
        mean, variance = np.where(np.isfinite(rest), mean + rest, mean), _variance(centred, axes)
    return centred, mean, variance


def _trailing_rows(name: str, tensor: Array, shape: list[int]) -> Array:
    lead = tensor.ndim - len(shape)
    if not shape or lead < 0 or list(tensor.shape[lead:]) != shape:
        raise RuntimeError(f"{name}: normalized_shape {shape} is not the end of the input's shape {list(tensor.shape)}")
    return tensor.reshape(prod(tensor.shape[:lead]), prod(shape))


def _layer_norm(tensor: Array, shape: list[int], weight: Array | None, bias: Array | None, eps: float) -> Triple:
    result, mean, variance = _centred(_trailing_rows("layer_norm", tensor, shape), (1,))
    scale = _inverse_deviation(variance, eps)
    result *= scale
    result = result.reshape(tensor.shape)
    if weight is not None:
        require_shape("layer_norm", "a weight", weight, tuple(shape))
        result *= _parameter("layer_norm", weight, tensor)
    if bias is not None:
        require_shape("layer_norm", "a bias", bias, tuple(shape))
        result += _parameter("layer_norm", bias, tensor)
    return result, mean, scale


@operator(
    "layer_norm(Tensor input, SymInt[] normalized_shape, Tensor? weight=None, Tensor? bias=None,"
    " float eps=1.0000000000000001e-05, bool cudnn_enable=True) -> Tensor",
    dtypes=FLOATS,
    result=computed,
    shape=layer_rules.layer_norm,
    decomposition="layers.layer_norm(input, normalized_shape, weight, bias, eps)",
)
def layer_norm(
    tensor: Array, shape: list[int], weight: Array | None, bias: Array | None, eps: float, cudnn: bool = False
) -> Array:
    return _layer_norm(tensor, shape, weight, bias, eps)[0]


@operator(
    "native_layer_norm(Tensor input, SymInt[] normalized_shape, Tensor? weight, Tensor? bias, float eps)"
    " -> (Tensor, Tensor, Tensor)",
    dtypes=FLOATS,
    result=matching,
    shape=layer_rules.with_statistics,
    decomposition="layers.native_layer_norm(*arguments)",
)
def native_layer_norm(tensor: Array, shape: list[int], weight: Array | None, bias: Array | None, eps: float) -> Triple:
    result, mean, scale = _layer_norm(tensor, shape, weight, bias, eps)
    kept = tensor.shape[: -len(shape)] + (1,) * len(shape)
    return result, mean.reshape(kept), scale.reshape(kept)


@operator(
    "rms_norm(Tensor input, SymInt[] normalized_shape, Tensor? weight=None, float? eps=None) -> Tensor",
    dtypes=FLOATS | COMPLEX,
    result=computed,
    shape=layer_rules.layer_norm,
    decomposition="layers.rms_norm(input, normalized_shape, weight, eps)",
)
def rms_norm(tensor: Array, shape: list[int], weight: Array | None, eps: float | None) -> Array:
    rows = _trailing_rows("rms_norm", tensor, shape)
    squares = row_products(rows.conj(), rows)[:, None]  # That conjugates, and torch squares even complex numbers.
    scale = 1 / np.sqrt(squares / rows.shape[1] + (np.finfo(tensor.dtype).eps if eps is None else eps))
    result: Array = np.multiply(rows, scale, order="C").reshape(tensor.shape)
    if weight is not None:
        require_shape("rms_norm", "a weight", weight, tuple(shape))
        result *= converted(weight, tensor.dtype)
    return result


def _scale_and_shift(name: str, centred: Array, scale: Array, weight: Array | None, bias: Array | None) -> None:
    """Finishes centred planes in place. The weight joins the scale, which saves a pass."""
    if weight is not None:
        scale = scale * _per_channel(name, "weight", weight, centred)
    by_rows(np.multiply, centred, scale, centred)
    if bias is not None:
        by_rows(np.add, centred, _per_channel(name, "bias", bias, centred), centred)


def _group_norm(tensor: Array, groups: int, weight: Array | None, bias: Array | None, eps: float) -> Triple:
    planes = _planes("group_norm", tensor)
    batch, channels, positions = planes.shape
    if groups < 1 or channels % groups:
        raise RuntimeError(f"group_norm: the channels of {list(tensor.shape)} cannot be split into {groups} groups")
    result, mean, variance = _centred(planes.reshape(batch, groups, channels // groups * positions), (2,))
    scale = _inverse_deviation(variance, eps)
    _scale_and_shift("group_norm", result.reshape(planes.shape), scale.repeat(channels // groups, 1), weight, bias)
    return result.reshape(tensor.shape), mean[..., 0], scale[..., 0]


@operator(
    "group_norm(Tensor input, int num_groups, Tensor? weight=None, Tensor? bias=None,"
    " float eps=1.0000000000000001e-05, bool cudnn_enabled=True) -> Tensor",
    dtypes=FLOATS,
    result=computed,
    shape=layer_rules.channel_norm,
    decomposition="layers.group_norm(input, num_groups, weight, bias, eps)",
)
def group_norm(tensor: Array, groups: int, weight: Array | None, bias: Array | None, eps: float, cudnn: bool) -> Array:
    return _group_norm(tensor, groups, weight, bias, eps)[0]


@operator(
    "native_group_norm(Tensor input, Tensor? weight, Tensor? bias, SymInt N, SymInt C, SymInt HxW, int group,"
    " float eps) -> (Tensor, Tensor, Tensor)",
    dtypes=FLOATS,
    result=matching,
    shape=layer_rules.with_statistics,
    decomposition="layers.native_group_norm(*arguments)",
)
def native_group_norm(
    tensor: Array,
    weight: Array | None,
    bias: Array | None,
    batch: int,
    channels: int,
    positions: int,
    groups: int,
    eps: float,
) -> Triple:
    if min(batch, channels, positions) < 0 or tensor.size != batch * channels * positions:
        raise RuntimeError(f"native_group_norm: {list(tensor.shape)} is not {batch} by {channels} by {positions}")
    result, mean, scale = _group_norm(tensor.reshape(batch, channels, positions), groups, weight, bias, eps)
    return result.reshape(tensor.shape), mean, scale


def _track(name: str, running: Array | None, observed: Array, momentum: float, planes: Array) -> None:
    """Moves a running statistic towards that of this batch. torch writes to it, though its schema does not say so."""
    if running is not None:
        updated = (1 - momentum) * _per_channel(name, "a running statistic", running, planes) + momentum * observed
        running[...] = updated.reshape(running.shape)


def _with_running_statistics(
    name: str,
    tensor: Array,
    weight: Array | None,
    bias: Array | None,
    mean: Array | None,
    variance: Array | None,
    eps: float,
) -> Array:
    if mean is None or variance is None:
        raise RuntimeError(f"{name} needs running_mean and running_var in evaluation mode")
    planes = _planes(name, tensor)
    given = {"running_var": variance, "weight": weight, "running_mean": mean, "bias": bias}
    variances, weights, means, biases = (
        None if values is None else _per_channel(name, role, values, tensor)[:, 0] for role, values in given.items()
    )
    return by_statistics(planes, weights, biases, means, variances, eps).reshape(tensor.shape)


def by_statistics(
    planes: Array, weight: Any, bias: Any, mean: Any, variance: Any, eps: float, out: Any = None
) -> Array:
    """`planes` are `[batch, channels, positions]`, and the rest are vectors of the same dtype."""
    scale = _inverse_deviation(variance, eps)
    if weight is not None:
        scale *= weight
    shift = -(mean * scale) if bias is None else bias - mean * scale
    result = by_rows(np.multiply, planes, scale[:, None], out)
    return by_rows(np.add, result, shift[:, None], result)


def _batch_norm(
    tensor: Array,
    weight: Array | None,
    bias: Array | None,
    running_mean: Array | None,
    running_variance: Array | None,
    training: bool,
    momentum: float,
    eps: float,
) -> Triple:
    if not training:
        result = _with_running_statistics("batch_norm", tensor, weight, bias, running_mean, running_variance, eps)
        return result, np.empty(0, tensor.dtype), np.empty(0, tensor.dtype)
    planes = _planes("batch_norm", tensor)
    count = len(planes) * planes.shape[2]
    result, means, variances = _centred(planes, (0, 2))
    mean, variance = means[0], variances[0]
    scale = np.where(variance + eps == 0, 0, _inverse_deviation(variance, eps))
    _scale_and_shift("batch_norm", result, scale, weight, bias)
    if count:
        _track("batch_norm", running_mean, mean, momentum, planes)
        _track("batch_norm", running_variance, variance * count / (count - 1), momentum, planes)
    return result.reshape(tensor.shape), mean[:, 0], scale[:, 0]


_RUNNING = (3, 4)  # The statistics, which training updates, though most schemas do not say so.
_STATISTICS = "(Tensor input, Tensor? weight, Tensor? bias, Tensor? running_mean, Tensor? running_var"
operator(
    f"native_batch_norm{_STATISTICS}, bool training, float momentum, float eps) -> (Tensor, Tensor, Tensor)",
    "_native_batch_norm_legit(Tensor input, Tensor? weight, Tensor? bias, Tensor(a!) running_mean,"
    " Tensor(b!) running_var, bool training, float momentum, float eps) -> (Tensor, Tensor, Tensor)",
    dtypes=FLOATS,
    result=computed,
    shape=layer_rules.with_statistics,
    writes=_RUNNING,
    decomposition="layers.native_batch_norm(*arguments)",
)(_batch_norm)


@operator(
    "_native_batch_norm_legit_functional(Tensor input, Tensor? weight, Tensor? bias, Tensor running_mean,"
    " Tensor running_var, bool training, float momentum, float eps)"
    " -> (Tensor, Tensor, Tensor, Tensor running_mean_out, Tensor running_var_out)",
    dtypes=FLOATS,
    result=computed,
    shape=layer_rules.with_running_statistics,
)
def functional_batch_norm(
    tensor: Array, weight: Array | None, bias: Array | None, mean: Array, variance: Array, *settings: Any
) -> tuple[Array, ...]:
    """It gives the new running statistics, and leaves the old."""
    mean, variance = mean.copy(), variance.copy()
    return *_batch_norm(tensor, weight, bias, mean, variance, *settings), mean, variance


@operator(
    f"batch_norm{_STATISTICS}, bool training, float momentum, float eps, bool cudnn_enabled) -> Tensor",
    dtypes=FLOATS,
    result=computed,
    shape=layer_rules.channel_norm,
    writes=_RUNNING,
    decomposition="layers.batch_norm('batch_norm', input, weight, bias, running_mean, running_var,"
    " training, momentum, eps, False)",
)
def batch_norm(tensor: Array, *rest: Any) -> Array:
    return _batch_norm(tensor, *rest[:-1])[0] if tensor.size else tensor.copy()


@operator(
    f"instance_norm{_STATISTICS}, bool use_input_stats, float momentum, float eps, bool cudnn_enabled) -> Tensor",
    dtypes=FLOATS,
    result=computed,
    shape=layer_rules.channel_norm,
    writes=_RUNNING,
    decomposition="layers.batch_norm('instance_norm', input, weight, bias, running_mean, running_var,"
    " use_input_stats, momentum, eps, False)",
)
def instance_norm(
    tensor: Array,
    weight: Array | None,
    bias: Array | None,
    running_mean: Array | None,
    running_variance: Array | None,
    use_input_statistics: bool,
    momentum: float,
    eps: float,
    cudnn: bool,
) -> Array:
    if not use_input_statistics:
        return _with_running_statistics("instance_norm", tensor, weight, bias, running_mean, running_variance, eps)
    planes = _planes("instance_norm", tensor)
    result, mean, variance = _centred(planes, (2,))
    _scale_and_shift("instance_norm", result, _inverse_deviation(variance, eps), weight, bias)
    if tensor.size:
        positions = planes.shape[2]
        _track("instance_norm", running_mean, average(mean, (0,)), momentum, planes)
        unbiased = average(variance, (0,)) * positions / (positions - 1)
        _track("instance_norm", running_variance, unbiased, momentum, planes)
    return result.reshape(tensor.shape)


@operator(
    "_weight_norm(Tensor v, Tensor g, int dim=0) -> Tensor",
    dtypes=FLOATS,
    result=matching,
    shape=elementwise_rules.broadcast_pair,
    scratch=scratch.broadcast,
    gives_rows=False,
    decomposition="v * (g / norm_except_dim(v, 2, dim))",
)
def weight_norm(direction: Array, magnitude: Array, dim: int) -> Array:
    lengths = norm_except_dim(direction, 2, dim)
    broadcast_shape(direction.shape, magnitude.shape)
    return in_rows(direction * (magnitude / lengths))
