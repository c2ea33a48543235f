"""The largest and smallest elements, and where they are. A NaN beats any number, and the first of equals wins."""

from collections.abc import Callable, Sequence
from math import prod

import numpy as np

from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.declaration import family, operator
from ndscript.runtime.dispatch.dtype_rules import common, computed
from ndscript.runtime.dispatch.traits import Kind
from ndscript.runtime.operators.pointwise.families import ORDERED, REALS
from ndscript.runtime.operators.reductions.axes import (
    axes_of,
    folded,
    gathered,
    reduced_axes,
    require_elements,
    searched,
)
from ndscript.runtime.operators.views.axes import axis as wrap_dim
from ndscript.runtime.operators.views.memory import in_rows
from ndscript.runtime.shape_rules import reductions as reduction_rules
from ndscript.typesys.dtypes import INT64

family(kind=Kind.REDUCTION)

with_indices = computed.giving(common, INT64)
# Above this many elements, picking the values by their indices is quicker than a second search.
_PICK_ABOVE = 2048
_COMPARE_ABOVE, _WIDE, _SHORT = 1 << 15, 128, 31


def extreme(fold: np.ufunc, tensor: Array, dims: Sequence[int] | None, keepdim: bool, name: str) -> Array:
    axes = reduced_axes(tensor, dims) if dims else None
    if not tensor.size:
        if axes is None:
            raise RuntimeError(f"{name}(): Expected reduction dim to be specified for the shape {list(tensor.shape)}")
        require_elements(tensor, axes, name)
    return folded(fold, tensor, axes, keepdim)


def _has_signed_zero(best: Array) -> bool:
    """A fold may give either of 0.0 and -0.0, but an extreme that has an index must be the element there."""
    return best.dtype.kind == "f" and not best.all()


def _picked(locate: Callable[..., Array], tensor: Array, axis: int, keepdim: bool) -> tuple[Array, Array]:
    found = locate(tensor, axis, keepdims=True)
    picked = gathered(tensor, found, axis)
    return (picked, found) if keepdim else (picked.squeeze(axis), found.squeeze(axis))


def _by_comparison(fold: np.ufunc, tensor: Array, axis: int, keepdim: bool) -> tuple[Array, Array] | None:
    """The extremes and their indices. numpy's search goes line by line, and first transposes what is not in rows."""
    length, after = tensor.shape[axis], prod(tensor.shape[axis + 1 :])
    if not tensor.flags.c_contiguous or (after < _WIDE and length > _SHORT):
        return None
    lines = tensor.reshape(-1, length, after)
    if after < _WIDE:
        lines = lines.swapaxes(0, 1).reshape(1, length, -1).copy()
    best = fold.reduce(lines, 1, keepdims=True)
    if (best != best).any():
        return None
    countdown = np.arange(length, dtype=np.min_scalar_type(length))[::-1, None]
    found = length - 1 - ((lines == best) * countdown).max(1).astype(INT64)
    if _has_signed_zero(best):
        best = gathered(lines, found[:, None], 1)
    shape = tensor.shape[:axis] + (1,) * keepdim + tensor.shape[axis + 1 :]
    return best.reshape(shape), found.reshape(shape)


def _extremes(name: str, fold: np.ufunc, locate: Callable[..., Array]) -> None:
    @operator(
        f"{name}(Tensor self) -> Tensor",
        dtypes=ORDERED,
        result=computed,
        shape=reduction_rules.reduced,
        derivative="reductions.extreme(grad, self, result, None)",
    )
    def overall(tensor: Array) -> Array:
        return extreme(fold, tensor, None, False, name)

    @operator(
        f"a{name}(Tensor self, int[1] dim=[], bool keepdim=False) -> Tensor",
        dtypes=ORDERED,
        result=computed,
        shape=reduction_rules.reduced,
        streams=True,
        derivative="reductions.extreme(grad, self, result, dim)",
    )
    def values(tensor: Array, dims: Sequence[int], keepdim: bool) -> Array:
        return extreme(fold, tensor, dims, keepdim, f"a{name}")

    @operator(
        f"arg{name}(Tensor self, int? dim=None, bool keepdim=False) -> Tensor",
        dtypes=REALS,
        result=computed.giving(INT64),
        shape=reduction_rules.reduced,
    )
    def indices(tensor: Array, dim: int | None, keepdim: bool) -> Array:
        if tensor.size > _COMPARE_ABOVE and dim is not None:
            if pair := _by_comparison(fold, tensor, wrap_dim(dim, tensor.ndim), keepdim):
                return pair[1]
        elif not tensor.size:
            require_elements(tensor, reduced_axes(tensor, None if dim is None else [dim]), f"arg{name}")
        return np.asarray(locate(tensor, None if dim is None else wrap_dim(dim, tensor.ndim), keepdims=keepdim))

    @operator(
        f"{name}.dim(Tensor self, int dim, bool keepdim=False) -> (Tensor values, Tensor indices)",
        dtypes=ORDERED,
        result=with_indices,
        shape=reduction_rules.reduced,
        derivative="reductions.picked(grad[0], self.shape, dim, result[1])",
    )
    def both(tensor: Array, dim: int, keepdim: bool) -> tuple[Array, Array]:
        axis = wrap_dim(dim, tensor.ndim)
        if tensor.size > _PICK_ABOVE:
            if tensor.size > _COMPARE_ABOVE and (pair := _by_comparison(fold, tensor, axis, keepdim)):
                return pair
            return _picked(locate, tensor, axis, keepdim)
        if not tensor.size:
            require_elements(tensor, axes_of(tensor, [dim]), name)
        elif tensor.ndim == 2 and not keepdim:
            return searched(fold, tensor, axis)
        elif tensor.ndim == 1 and not keepdim:
            return tensor[(found := locate(tensor))], found
        elif axis == tensor.ndim - 1:
            return _picked(locate, tensor, axis, keepdim)
        best = in_rows(fold.reduce(tensor, axis, keepdims=keepdim))
        if tensor.ndim and _has_signed_zero(best):
            return _picked(locate, tensor, axis, keepdim)
        return best, np.asarray(locate(tensor, axis, keepdims=keepdim))


_extremes("max", np.maximum, np.ndarray.argmax)
_extremes("min", np.minimum, np.ndarray.argmin)


@operator(
    "aminmax(Tensor self, *, int? dim=None, bool keepdim=False) -> (Tensor min, Tensor max)",
    "_aminmax(Tensor self) -> (Tensor, Tensor)",
    "_aminmax.dim(Tensor self, int dim, bool keepdim=False) -> (Tensor, Tensor)",
    dtypes=ORDERED,
    result=computed,
    shape=reduction_rules.reduced,
    decomposition="reductions.both_extremes(*arguments)",
)
def aminmax(tensor: Array, dim: int | None = None, keepdim: bool = False) -> tuple[Array, Array]:
    dims = None if dim is None else [dim]

    def one(fold: np.ufunc, locate: Callable[..., Array]) -> Array:
        best = extreme(fold, tensor, dims, keepdim, "aminmax")
        if dim is not None and tensor.ndim and _has_signed_zero(best):
            return _picked(locate, tensor, wrap_dim(dim, tensor.ndim), keepdim)[0]
        return best

    return one(np.minimum, np.ndarray.argmin), one(np.maximum, np.ndarray.argmax)
