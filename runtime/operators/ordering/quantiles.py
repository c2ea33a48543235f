"""Quantiles. Ranks are computed in the tensor's dtype, as torch does, since their rounding picks the element."""

from collections.abc import Callable

import numpy as np

from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.declaration import operator
from ndscript.runtime.dispatch.dtype_rules import matching
from ndscript.runtime.operators.reductions.axes import gathered, reduced_axes
from ndscript.runtime.operators.views.memory import in_rows
from ndscript.runtime.shape_rules import reductions as reduction_rules
from ndscript.typesys.dtypes import FLOATING, INT64

_ROUNDINGS: dict[str, Callable[[Array], Array]] = {"lower": np.floor, "higher": np.ceil, "nearest": np.rint}


def _at_ranks(lines: Array, ranks: Array, interpolation: str) -> Array:
    def element(rounding: Callable[[Array], Array]) -> Array:
        return gathered(lines, rounding(ranks).astype(INT64), -1)

    if interpolation in _ROUNDINGS:
        return element(_ROUNDINGS[interpolation])
    if interpolation not in ("linear", "midpoint"):
        raise RuntimeError(
            f"quantile() interpolation must be linear, lower, higher, midpoint or nearest, but got {interpolation!r}"
        )
    below, above = element(np.floor), element(np.ceil)
    weight = ranks % 1 if interpolation == "linear" else np.full_like(ranks, 0.5)
    gap = above - below
    return np.asarray(np.where(weight < 0.5, below + gap * weight, above - gap * (1 - weight)))


def _quantiles(name: str, skips_nan: bool) -> None:
    rest = 'int? dim=None, bool keepdim=False, *, str interpolation="linear") -> Tensor'

    @operator(
        f"{name}(Tensor self, Tensor q, {rest}",
        f"{name}.scalar(Tensor self, float q, {rest}",
        dtypes=FLOATING,
        result=matching,
        shape=reduction_rules.quantiles,
        decomposition=f"samples.quantile({name!r}, *arguments)",
    )
    def kernel(tensor: Array, given: Array | float, dim: int | None, keepdim: bool, interpolation: str) -> Array:
        fractions = np.asarray(given, tensor.dtype)
        if not tensor.size:
            raise RuntimeError(f"{name}() input tensor must be non-empty, but the shape is {list(tensor.shape)}")
        if fractions.ndim > 1 or not ((fractions >= 0) & (fractions <= 1)).all():
            raise RuntimeError(f"{name}() q must be a number or a vector in the range [0, 1], but got {given}")
        axes = reduced_axes(tensor, None if dim is None else [dim])
        lines = np.sort(np.moveaxis(tensor, axes[0], -1) if len(axes) == 1 else tensor.ravel())
        length, numbers = lines.shape[-1], (lines == lines).sum(-1, keepdims=True)
        ranks = fractions.ravel() * np.maximum(numbers - 1, 0).astype(tensor.dtype)
        if not skips_nan:
            ranks = np.where(numbers < length, length - 1, ranks)  # The NaNs have been sorted to the end.
        if length - 1 > 2 ** (np.finfo(tensor.dtype).nmant + 1):
            raise RuntimeError(f"{name}() cannot count to {length} elements in {tensor.dtype}")
        shape = [1 if axis in axes else size for axis, size in enumerate(tensor.shape) if keepdim or axis not in axes]
        return in_rows(np.moveaxis(_at_ranks(lines, ranks, interpolation), -1, 0)).reshape((*fractions.shape, *shape))


_quantiles("quantile", skips_nan=False)
_quantiles("nanquantile", skips_nan=True)
