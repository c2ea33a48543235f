"""Sorting, and selecting by rank. A NaN is larger than any number, and equal elements keep their order."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ndscript.runtime.dispatch.declaration import operator
from ndscript.runtime.dispatch.dtype_rules import computed
from ndscript.runtime.operators.pointwise.families import ORDERED, REALS
from ndscript.runtime.operators.reductions.axes import gathered, positions, require_elements
from ndscript.runtime.operators.reductions.extremes import with_indices
from ndscript.runtime.operators.views.axes import axis as wrap_dim
from ndscript.runtime.operators.views.memory import in_rows
from ndscript.runtime.shape_rules import elementwise as elementwise_rules
from ndscript.runtime.shape_rules import reductions as reduction_rules
from ndscript.runtime.values import Array
from ndscript.typesys.dtypes import FLOAT32, INT32, INT64

SORTABLE = ORDERED | {"uint16", "uint32", "uint64"}
_BACKWARDS = slice(None, None, -1)
# Up to this length, sorting a line whole is quicker than partitioning it first.
_SHORT = 64
_LARGE = 2048
_LOW_HALF = 2**32 - 1


def _reversed(tensor: Array, axis: int) -> Array:
    return tensor[(*[slice(None)] * axis, _BACKWARDS)]


def _order_of_floats(tensor: Array, axis: int, descending: bool) -> Array:
    """numpy's vectorised sort is not stable. That is harmless for keys that hold a float32 and its index."""
    bits = np.where(tensor != tensor, np.nan, tensor + 0).view(INT32)  # One kind of NaN, and one of zero.
    ranks = bits ^ ((bits >> 31) & (2**31 - 1))  # These integers are in the order of the floats.
    keys: Array = (~ranks if descending else ranks).astype(INT64, "C")
    keys <<= 32
    keys |= positions(tensor, axis)
    keys.sort(axis)
    keys &= _LOW_HALF
    return keys


@operator(
    "argsort(Tensor self, int dim=-1, bool descending=False) -> Tensor",
    dtypes=SORTABLE,
    result=computed.giving(INT64),
    shape=elementwise_rules.along,
)
def argsort(tensor: Array, dim: int, descending: bool) -> Array:
    axis = wrap_dim(dim, tensor.ndim)
    if not tensor.ndim:
        return np.zeros((), INT64)
    if tensor.size > _LARGE and _SHORT // 4 < tensor.shape[axis] <= _LOW_HALF and tensor.dtype == FLOAT32:
        return _order_of_floats(tensor, axis, descending)
    if not descending:
        return tensor.argsort(axis, "stable")
    # Negating would misplace NaNs and the lowest integer. Reversing twice keeps equal elements in order.
    return np.asarray(tensor.shape[axis] - 1 - _reversed(_reversed(tensor, axis).argsort(axis, "stable"), axis))


@operator(
    "argsort.stable(Tensor self, *, bool stable, int dim=-1, bool descending=False) -> Tensor",
    dtypes=SORTABLE,
    result=computed.giving(INT64),
    shape=elementwise_rules.along,
)
def stable_argsort(tensor: Array, stable: bool, dim: int, descending: bool) -> Array:
    return argsort(tensor, dim, descending)


@operator(
    "sort(Tensor self, int dim=-1, bool descending=False) -> (Tensor values, Tensor indices)",
    dtypes=SORTABLE,
    result=with_indices,
    shape=elementwise_rules.along,
)
def sort(tensor: Array, dim: int, descending: bool) -> tuple[Array, Array]:
    order = argsort(tensor, dim, descending)
    return gathered(tensor, order, dim) if tensor.ndim else tensor.copy(), order


@operator(
    "sort.stable(Tensor self, *, bool? stable, int dim=-1, bool descending=False) -> (Tensor values, Tensor indices)",
    dtypes=SORTABLE,
    result=with_indices,
    shape=elementwise_rules.along,
)
def stable_sort(tensor: Array, stable: bool | None, dim: int, descending: bool) -> tuple[Array, Array]:
    return sort(tensor, dim, descending)


@operator("msort(Tensor self) -> Tensor", dtypes=SORTABLE, result=computed, shape=elementwise_rules.unchanged)
def msort(tensor: Array) -> Array:
    return in_rows(np.sort(tensor, 0)) if tensor.ndim else tensor.copy()


@operator(
    "topk(Tensor self, SymInt k, int dim=-1, bool largest=True, bool sorted=True) -> (Tensor values, Tensor indices)",
    dtypes=REALS,
    result=with_indices,
    shape=reduction_rules.top,
)
def topk(tensor: Array, count: int, dim: int, largest: bool, ordered: bool) -> tuple[Array, Array]:
    """The result is always in order, which `sorted=False` allows. As in torch, the choice among equals is open."""
    axis = wrap_dim(dim, tensor.ndim)
    length = tensor.shape[axis] if tensor.ndim else 1
    if not 0 <= count <= length:
        raise RuntimeError(f"topk: selected index k = {count} out of range for dim {axis} of {list(tensor.shape)}")
    if not tensor.ndim:
        return sort(tensor, dim, largest)
    if largest and tensor.ndim == 1 and length > _SHORT and 1 < count < length // 2:  # As at each step of a search.
        chosen = tensor.argpartition(-count)[-count:]
        indices = chosen[tensor[chosen].argsort()[::-1]]
        return tensor[indices], indices
    lines = tensor.swapaxes(axis, -1)
    if count == 1 and largest:
        indices = lines.argmax(-1, keepdims=True)
    elif length <= _SHORT or not 0 < count < length // 2:
        indices = argsort(lines, -1, largest)[..., :count]
    elif largest:
        chosen = lines.argpartition(-count)[..., -count:]
        indices = gathered(chosen, gathered(lines, chosen, -1).argsort()[..., ::-1], -1)
    else:
        chosen = lines.argpartition(count - 1)[..., :count]
        indices = gathered(chosen, gathered(lines, chosen, -1).argsort(), -1)
    indices = in_rows(indices.swapaxes(axis, -1))
    return gathered(tensor, indices, axis), indices


def _selected(
    choose: Callable[[Array, int], Array], tensor: Array, dim: int, keepdim: bool, name: str
) -> tuple[Array, Array]:
    """One element of each line, and its index. `choose` gives the indices, and keeps the dimension."""
    lines = np.atleast_1d(tensor)
    axis = wrap_dim(dim, lines.ndim)
    require_elements(lines, (axis,), name)
    indices = in_rows(choose(lines, axis))
    values = gathered(lines, indices, axis)
    return (values, indices) if keepdim and tensor.ndim else (values.squeeze(axis), indices.squeeze(axis))


@operator(
    "kthvalue(Tensor self, SymInt k, int dim=-1, bool keepdim=False) -> (Tensor values, Tensor indices)",
    dtypes=REALS,
    result=with_indices,
    shape=reduction_rules.reduced,
)
def kthvalue(tensor: Array, rank: int, dim: int, keepdim: bool) -> tuple[Array, Array]:
    def choose(lines: Array, axis: int) -> Array:
        if not 1 <= rank <= lines.shape[axis]:
            raise RuntimeError(
                f"kthvalue(): selected number k = {rank} out of range for dim {axis} of {list(lines.shape)}"
            )
        return lines.argpartition(rank - 1, axis).take([rank - 1], axis)

    return _selected(choose, tensor, dim, keepdim, "kthvalue")


def _lower_middle(lines: Array, axis: int) -> Array:
    missing = np.isnan(lines)
    middle = argsort(lines, axis, False).take([(lines.shape[axis] - 1) // 2], axis)
    return np.where(missing.any(axis, keepdims=True), missing.argmax(axis, keepdims=True), middle)


def _lower_middle_of_numbers(lines: Array, axis: int) -> Array:
    numbers = (lines == lines).sum(axis, keepdims=True)
    return gathered(argsort(lines, axis, False), np.maximum(numbers - 1, 0) // 2, axis)


def _last_of_commonest(lines: Array, axis: int) -> Array:
    """Among values that are equally common, the smallest."""
    order, places = argsort(lines, axis, False), positions(lines, axis)
    values = gathered(lines, order, axis)
    starts = np.maximum.accumulate(np.where(values != np.roll(values, 1, axis), places, 0), axis)
    return gathered(order, (places - starts).argmax(axis, keepdims=True), axis)


def _selection(schema: str, choose: Callable[[Array, int], Array], **traits: Any) -> None:
    name = schema.partition("(")[0].partition(".")[0]

    @operator(
        f"{schema} -> (Tensor values, Tensor indices)", result=with_indices, **traits, shape=reduction_rules.reduced
    )
    def kernel(tensor: Array, dim: int, keepdim: bool) -> tuple[Array, Array]:
        return _selected(choose, tensor, dim, keepdim, name)


_selection("median.dim(Tensor self, int dim, bool keepdim=False)", _lower_middle, dtypes=REALS)
_selection("nanmedian.dim(Tensor self, int dim, bool keepdim=False)", _lower_middle_of_numbers, dtypes=REALS)
_selection("mode(Tensor self, int dim=-1, bool keepdim=False)", _last_of_commonest, dtypes=ORDERED)


@operator("median(Tensor self) -> Tensor", dtypes=REALS, result=computed, shape=reduction_rules.reduced)
def median(tensor: Array) -> Array:
    if not tensor.size or np.isnan(tensor).any():
        return np.array(np.nan, np.float32).astype(tensor.dtype)
    middle = (tensor.size - 1) // 2
    return np.array(np.partition(tensor, middle, None)[middle])


@operator("nanmedian(Tensor self) -> Tensor", dtypes=REALS, result=computed, shape=reduction_rules.reduced)
def nanmedian(tensor: Array) -> Array:
    return median(tensor[tensor == tensor])
