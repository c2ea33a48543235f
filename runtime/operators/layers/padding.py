"""Padding. The amounts come in pairs, starting from the last dimension, and a negative amount crops."""

from functools import partial

import numpy as np

from ndscript.runtime.core.values import Array, Scalar
from ndscript.runtime.dispatch.declaration import family, operator
from ndscript.runtime.dispatch.traits import Quantised
from ndscript.runtime.operators.creation.numbers import fitted
from ndscript.runtime.operators.layers.common import NUMBERS, require_rank
from ndscript.runtime.operators.layers.windows import padded
from ndscript.runtime.operators.views.memory import in_rows
from ndscript.runtime.shape_rules import windows as window_rules
from ndscript.typesys.dtypes import EVERY

family(gives_rows=True)


def _margins(tensor: Array, amounts: list[int]) -> list[tuple[int, int]]:
    """The pairs, in the order of the dimensions."""
    if len(amounts) % 2 or len(amounts) > 2 * tensor.ndim:
        raise RuntimeError(
            f"padding takes two numbers for each dimension that it pads, but got {amounts}"
            f" for a tensor of shape {list(tensor.shape)}"
        )
    return list(zip(amounts[-2::-2], amounts[::-2]))


def _cropped(tensor: Array, margins: list[tuple[int, int]]) -> tuple[Array, list[tuple[int, int]]]:
    """What the negative margins leave of the tensor, and the margins that remain to be added."""
    kept = [slice(None)] * (tensor.ndim - len(margins))
    for size, (before, after) in zip(tensor.shape[-len(margins) :], margins):
        start, stop = max(-before, 0), size + min(after, 0)
        if start > stop:
            raise RuntimeError(f"the padding {[before, after]} crops more than a dimension of size {size}")
        kept.append(slice(start, stop))
    return tensor[tuple(kept)], [(max(before, 0), max(after, 0)) for before, after in margins]


@operator(
    "constant_pad_nd(Tensor self, SymInt[] pad, Scalar value=0) -> Tensor",
    dtypes=EVERY,
    shape=window_rules.padded,
    derivative="views.unpadded(grad, pad)",
    quantised=Quantised.REALS,
)
def constant_pad(tensor: Array, amounts: list[int], value: Scalar) -> Array:
    margins = _margins(tensor, amounts)
    if min(amounts, default=0) < 0:
        tensor, margins = _cropped(tensor, margins)
    return padded(tensor, margins, fitted(value, tensor.dtype))


def _check_spatial(name: str, tensor: Array, rank: int) -> None:
    require_rank(f"{name} padding of {rank} dimensions", tensor, rank + 1, rank + 2)
    if 0 in tensor.shape[-rank - 1 :]:
        raise RuntimeError(f"{name} padding: only the batch may be empty, but the input is {list(tensor.shape)}")


def _positions(size: int, before: int, after: int) -> Array:
    if size + before + after < 1:
        raise RuntimeError(f"the padding {[before, after]} leaves nothing of a dimension of size {size}")
    return np.arange(-before, size + after)


def _reflect(tensor: Array, axis: int, before: int, after: int) -> Array:
    size = tensor.shape[axis]
    if max(before, after) >= size:
        raise RuntimeError(f"reflect padding {[before, after]} must be less than its dimension, of size {size}")
    if before < 0 or after < 0:
        mirrored: Array = size - 1 - abs(size - 1 - abs(_positions(size, before, after)))
        return tensor.take(mirrored, axis)
    lead = (slice(None),) * axis
    start, end = tensor[(*lead, slice(before, 0, -1))], tensor[(*lead, slice(-2, -2 - after, -1))]
    return in_rows(np.concatenate((start, tensor, end), axis))


def _replicate(tensor: Array, axis: int, before: int, after: int) -> Array:
    return tensor.take(_positions(tensor.shape[axis], before, after), axis, mode="clip")


def _wrap(tensor: Array, axis: int, before: int, after: int) -> Array:
    size = tensor.shape[axis]
    if max(before, after) > size:
        raise RuntimeError(f"circular padding {[before, after]} wraps more than once around a size of {size}")
    return tensor.take(np.arange(-before, size + after), axis, mode="wrap")


_EXTENDERS = {"reflect": _reflect, "replicate": _replicate, "circular": _wrap}


def _extend(mode: str, tensor: Array, amounts: list[int]) -> Array:
    margins = _margins(tensor, amounts)
    if not 1 <= len(margins) <= 3:
        raise NotImplementedError(f"{mode} padding works on one to three dimensions, but got the amounts {amounts}")
    _check_spatial(mode, tensor, len(margins))
    if mode == "circular":
        tensor, margins = _cropped(tensor, margins)
    elif tensor.dtype.kind == "b":
        raise NotImplementedError(f"{mode} padding not implemented for 'Bool'")
    for axis, (before, after) in enumerate(margins, tensor.ndim - len(margins)):
        tensor = _EXTENDERS[mode](tensor, axis, before, after)
    return tensor


@operator(
    'pad(Tensor self, SymInt[] pad, str mode="constant", float? value=None) -> Tensor',
    dtypes=EVERY,
    shape=window_rules.padded,
    derivative="views.padded(grad, self.shape, pad, mode)",
    quantised=Quantised.REALS,
)
def pad(tensor: Array, amounts: list[int], mode: str, value: float | None) -> Array:
    if mode == "constant":
        return constant_pad(tensor, amounts, 0 if value is None else value)
    if mode not in _EXTENDERS:
        raise NotImplementedError(f"the padding mode is 'constant', 'reflect', 'replicate' or 'circular', not {mode!r}")
    if value:
        raise RuntimeError(f"the padding mode {mode!r} takes no value")
    return _extend(mode, tensor, amounts)


def _extend_exactly(mode: str, rank: int, tensor: Array, amounts: list[int]) -> Array:
    if len(amounts) != 2 * rank:
        raise RuntimeError(f"{mode} padding of {rank} dimensions takes {2 * rank} numbers, but got {amounts}")
    return _extend(mode, tensor, amounts)


operator(
    "_pad_circular(Tensor self, SymInt[] pad) -> Tensor",
    dtypes=EVERY,
    shape=window_rules.padded,
    derivative="views.padded(grad, self.shape, pad, 'circular')",
)(partial(_extend, "circular"))
for _name, _mode in (("reflection", "reflect"), ("replication", "replicate")):
    for _rank in (1, 2, 3):
        operator(
            f"{_name}_pad{_rank}d(Tensor self, SymInt[{2 * _rank}] padding) -> Tensor",
            dtypes=NUMBERS,
            shape=window_rules.padded,
            derivative=f"views.padded(grad, self.shape, padding, {_mode!r})",
            quantised=Quantised.REALS if _mode == "reflect" and _rank < 3 else None,
        )(partial(_extend_exactly, _mode, _rank))
