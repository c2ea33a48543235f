"""Sorting, and selecting by rank. A NaN is larger than any number, and equal elements keep their order."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.declaration import operator
from ndscript.runtime.dispatch.dtype_rules import computed
from ndscript.runtime.operators.pointwise.families import ORDERED, REALS
from ndscript.runtime.operators.reductions.axes import gathered, positions, require_elements, sliced
from ndscript.runtime.operators.reductions.extremes import with_indices
from ndscript.runtime.operators.views.axes import axis as wrap_dim
from ndscript.runtime.operators.views.memory import in_rows
from ndscript.runtime.shape_rules import elementwise as elementwise_rules
from ndscript.runtime.shape_rules import reductions as reduction_rules
from ndscript.typesys.dtypes import FLOAT32, FLOAT64, INT32, INT64

SORTABLE = ORDERED | {"uint16", "uint32", "uint64"}
_BACKWARDS = slice(None, None, -1)
# Up to this length, sorting a line whole is quicker than partitioning it first.
_SHORT = 64
_LARGE = 2048
_KEYED = (FLOAT32, FLOAT64, INT32, INT64)


def _reversed(tensor: Array, axis: int) -> Array:
    return tensor[(*[slice(None)] * axis, _BACKWARDS)]


def _ranks(tensor: Array) -> Array:
    """Integers that are in the order of the elements."""
    if tensor.dtype.kind != "f":
        return tensor
    numbers, sign = tensor + 0, 8 * tensor.itemsize - 1  # One kind of zero, and one of NaN.
    numbers[tensor != tensor] = np.nan
    bits: Array = numbers.view(f"i{tensor.itemsize}")
    bits ^= (bits >> sign) & (2**sign - 1)
    return bits


def _order_by_keys(tensor: Array, axis: int, descending: bool) -> Array:
    """numpy's vectorised sort is not stable. That is harmless for keys that hold an element and its index."""
    ranks, room = ~_ranks(tensor) if descending else _ranks(tensor), tensor.shape[axis].bit_length()
    needed = 8 * ranks.itemsize if ranks.itemsize < 8 else max(int(ranks.max()), ~int(ranks.min())).bit_length() + 1
    lost = max(needed + room - 64, 0)
    keys: Array = ranks.astype(INT64, "C")
    if lost:
        keys >>= lost
    keys <<= room
    keys |= positions(tensor, axis)
    keys.sort(axis)
    is_close = lost and ((sliced(keys, axis, 1, None) ^ sliced(keys, axis, 0, -1)) >> room == 0).any()
    keys &= (1 << room) - 1
    # Only the bits that were lost can be out of order, and a stable sort is quick on what is nearly sorted.
    return gathered(keys, gathered(ranks, keys, axis).argsort(axis, "stable"), axis) if is_close else keys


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
    if tensor.size > _LARGE and tensor.shape[axis] > _SHORT // 4 and tensor.dtype in _KEYED:
        return _order_by_keys(tensor, axis, descending)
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
    derivative="reductions.picked(grad[0], self.shape, dim, result[1])",
)
def sort(tensor: Array, dim: int, descending: bool) -> tuple[Array, Array]:
    order = argsort(tensor, dim, descending)
    return gathered(tensor, order, dim) if tensor.ndim else tensor.copy(), order


@operator(
    "sort.stable(Tensor self, *, bool? stable, int dim=-1, bool descending=False) -> (Tensor values, Tensor indices)",
    dtypes=SORTABLE,
    result=with_indices,
    shape=elementwise_rules.along,
    derivative="reductions.picked(grad[0], self.shape, dim, result[1])",
)
def stable_sort(tensor: Array, stable: bool | None, dim: int, descending: bool) -> tuple[Array, Array]:
    return sort(tensor, dim, descending)


@operator(
    "msort(Tensor self) -> Tensor",
    dtypes=SORTABLE,
    result=computed,
    shape=elementwise_rules.unchanged,
    decomposition="sort(self, 0)[0]",
)
def msort(tensor: Array) -> Array:
    return in_rows(np.sort(tensor, 0)) if tensor.ndim else tensor.copy()


def _is_few(count: int, length: int, largest: bool) -> bool:
    """A search costs as much to start as to pass 200 elements. The one largest needs no striking out."""
    return int(largest) < count < 1 + 32 * length / (length + 200)


def _one_by_one(lines: Array, count: int, largest: bool) -> Array | None:
    """The indices of a few extremes of each line of floats. A search is many times as quick as a partition."""
    length, worst = lines.shape[-1], -np.inf if largest else np.inf
    rows = lines.copy().reshape(-1, length)
    flat, starts = rows.reshape(-1), np.arange(0, rows.size, length)
    indices = np.empty((len(rows), count), INT64)
    for column in indices.T:
        column[...] = rows.argmax(1) if largest else rows.argmin(1)
        places = starts + column
        found = flat[places]
        if not (found != worst if largest else found < worst).all():  # It may be struck out, or a NaN out of turn.
            return None
        flat[places] = worst
    return indices.reshape(*lines.shape[:-1], count)


@operator(
    "topk(Tensor self, SymInt k, int dim=-1, bool largest=True, bool sorted=True) -> (Tensor values, Tensor indices)",
    dtypes=REALS,
    result=with_indices,
    shape=reduction_rules.top,
    derivative="reductions.picked(grad[0], self.shape, dim, result[1])",
)
def topk(tensor: Array, count: int, dim: int, largest: bool, ordered: bool) -> tuple[Array, Array]:
    """The result is always in order, which `sorted=False` allows. As in torch, the choice among equals is open."""
    axis = wrap_dim(dim, tensor.ndim)
    length = tensor.shape[axis] if tensor.ndim else 1
    if not 0 <= count <= length:
        raise RuntimeError(f"topk: selected index k = {count} out of range for dim {axis} of {list(tensor.shape)}")
    if not tensor.ndim:
        return sort(tensor, dim, largest)
    if tensor.size > 8 * _LARGE and tensor.dtype.kind == "f" and _is_few(count, length, largest):
        if (found := _one_by_one(tensor.swapaxes(axis, -1), count, largest)) is not None:
            indices = in_rows(found.swapaxes(axis, -1))
            return gathered(tensor, indices, axis), indices
    if largest and tensor.ndim == 1 and length > _SHORT and 1 < count < length // 2:  # As at each step of a search.
        chosen = tensor.argpartition(-count)[-count:]
        indices = chosen[tensor[chosen].argsort()[::-1]]
        return tensor[indices], indices
    is_last = axis == tensor.ndim - 1
    lines = tensor if is_last else tensor.swapaxes(axis, -1)
    if count == 1 and largest:
        indices = lines.argmax(-1, keepdims=True)
    elif length <= _SHORT or not 0 < count < length // 2:
        indices = argsort(lines, -1, largest)[..., :count]
    elif largest and tensor.size <= _LARGE // 4:
        indices = lines.argsort()[..., : -count - 1 : -1]
    elif largest:
        chosen = lines.argpartition(-count)[..., -count:]
        indices = gathered(chosen, gathered(lines, chosen, -1).argsort()[..., ::-1], -1)
    else:
        chosen = lines.argpartition(count - 1)[..., :count]
        indices = gathered(chosen, gathered(lines, chosen, -1).argsort(), -1)
    indices = in_rows(indices if is_last else indices.swapaxes(axis, -1))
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
    derivative="reductions.picked(grad[0], self.shape, dim, result[1])",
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


_selection(
    "median.dim(Tensor self, int dim, bool keepdim=False)",
    _lower_middle,
    dtypes=REALS,
    derivative="reductions.picked(grad[0], self.shape, dim, result[1])",
)
_selection(
    "nanmedian.dim(Tensor self, int dim, bool keepdim=False)",
    _lower_middle_of_numbers,
    dtypes=REALS,
    derivative="reductions.picked(grad[0], self.shape, dim, result[1])",
)
_selection(
    "mode(Tensor self, int dim=-1, bool keepdim=False)",
    _last_of_commonest,
    dtypes=ORDERED,
    derivative="reductions.picked(grad[0], self.shape, dim, result[1])",
)


@operator(
    "median(Tensor self) -> Tensor",
    dtypes=REALS,
    result=computed,
    shape=reduction_rules.reduced,
    derivative="reductions.extreme(grad, self, result, None)",
)
def median(tensor: Array) -> Array:
    if not tensor.size or np.isnan(tensor).any():
        return np.array(np.nan, np.float32).astype(tensor.dtype)
    middle = (tensor.size - 1) // 2
    return np.array(np.partition(tensor, middle, None)[middle])


@operator(
    "nanmedian(Tensor self) -> Tensor",
    dtypes=REALS,
    result=computed,
    shape=reduction_rules.reduced,
    derivative="reductions.extreme(grad, self, result, None)",
)
def nanmedian(tensor: Array) -> Array:
    return median(tensor[tensor == tensor])
