"""Dropout. Outside training it hands back its argument, as torch does."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ndscript.runtime.core.context import Context
from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.declaration import operator
from ndscript.runtime.dispatch.dtype_rules import common, computed
from ndscript.runtime.dispatch.traits import Aliasing, Quantised
from ndscript.runtime.operators.layers.common import FLOATS
from ndscript.runtime.shape_rules import elementwise as elementwise_rules
from ndscript.typesys.dtypes import BOOL, EVERY, category, widened

# What SELU tends to for very negative inputs. Alpha dropout puts this in place of what it drops.
_SELU_FLOOR = -1.7580993408473766


def _is_active(rate: float, training: bool) -> bool:
    if not 0 <= rate <= 1:
        raise RuntimeError(f"dropout probability has to be between 0 and 1, but got {rate}")
    return training and rate > 0


def _drops_nothing(facts: Mapping[str, Any]) -> bool:
    return facts["train"] is False and type(facts["p"]) is float and 0 <= facts["p"] <= 1


def _zeroing(tensor: Array, kept: Array, rate: float) -> Array:
    result: Array = tensor * (kept * tensor.dtype.type(1 / (1 - rate) if rate < 1 else 0))
    return result


def _self_normalising(tensor: Array, kept: Array, rate: float) -> Array:
    """Keeps a mean of zero and a variance of one."""
    scale = ((1 - rate) * (1 + rate * _SELU_FLOOR**2)) ** -0.5
    result: Array = (np.where(kept, tensor, _SELU_FLOOR) - rate * _SELU_FLOOR) * scale
    return result


def drop(
    tensor: Array,
    rate: float,
    training: bool,
    context: Context,
    replace: Callable[[Array, Array, float], Array] = _zeroing,
    by_channel: bool = False,
) -> Array:
    if not (_is_active(rate, training) and tensor.size):
        return tensor
    if rate == 1:
        return np.asarray(tensor * np.zeros((), tensor.dtype))
    if category(tensor.dtype) != 2:
        raise RuntimeError(f"dropout in training needs a floating-point tensor, but got {tensor.dtype}")
    if by_channel and tensor.ndim < 2:
        raise RuntimeError(f"dropout of channels needs 2 dimensions, but got shape {list(tensor.shape)}")
    shape = tensor.shape[:2] + (1,) * (tensor.ndim - 2) if by_channel else tensor.shape
    kept = context.generator.random(shape) >= rate
    return np.asarray(replace(tensor.astype(widened(tensor.dtype), copy=False), kept, rate), tensor.dtype)


def _declare(name: str, replace: Callable[[Array, Array, float], Array], by_channel: bool) -> None:
    quantised = Quantised.INTEGERS if replace is _zeroing else None

    @operator(
        f"{name}(Tensor input, float p, bool train) -> Tensor",
        dtypes=EVERY,
        needs_context=True,
        shape=elementwise_rules.unchanged,
        aliasing=Aliasing.FIRST,
        is_identity=_drops_nothing,
        quantised=quantised,
        decomposition=f"layers.alpha_dropout({name!r}, input, p, train, {_SELU_FLOOR})"
        if replace is _self_normalising
        else f"layers.dropout({name!r}, input, p, train)",
    )
    def functional(tensor: Array, rate: float, training: bool, context: Context) -> Array:
        return drop(tensor, rate, training, context, replace, by_channel)

    @operator(
        f"{name}_(Tensor(a!) self, float p, bool train) -> Tensor(a!)",
        dtypes=EVERY,
        needs_context=True,
        shape=elementwise_rules.unchanged,
        is_identity=_drops_nothing,
        quantised=quantised,
    )
    def in_place(tensor: Array, rate: float, training: bool, context: Context) -> Array:
        if _is_active(rate, training):
            tensor[...] = drop(tensor, rate, training, context, replace, by_channel)
        return tensor


_declare("dropout", _zeroing, by_channel=False)
_declare("feature_dropout", _zeroing, by_channel=True)
_declare("alpha_dropout", _self_normalising, by_channel=False)
_declare("feature_alpha_dropout", _self_normalising, by_channel=True)


@operator(
    "native_dropout(Tensor input, float p, bool? train) -> (Tensor, Tensor)",
    dtypes=FLOATS,
    result=computed.giving(common, BOOL),
    needs_context=True,
    shape=elementwise_rules.unchanged,
    decomposition="layers.native_dropout(*arguments)",
)
def native_dropout(tensor: Array, rate: float, training: bool | None, context: Context) -> tuple[Array, Array]:
    if not _is_active(rate, training is not False):
        return tensor.copy(), np.ones(tensor.shape, BOOL)
    kept = np.asarray(context.generator.random(tensor.shape) >= rate)
    return _zeroing(tensor, kept, rate), kept
