"""Gather and scatter, where an index tensor gives one coordinate of each element and its own position the others."""

from math import prod
from typing import Any

import numpy as np

from ndscript.runtime.core.values import Array, Scalar
from ndscript.runtime.dispatch.declaration import CONSTANT, operator
from ndscript.runtime.dispatch.derived import require_writable
from ndscript.runtime.dispatch.shortcuts import multiples, remembered
from ndscript.runtime.operators.indexing.checks import require_indices, require_same_dtype, require_within
from ndscript.runtime.operators.indexing.declaring import updating
from ndscript.runtime.operators.indexing.masks import filler
from ndscript.runtime.operators.ordering.sorting import argsort
from ndscript.runtime.operators.views.axes import axis, broadcast_shape, existing_axis, resized
from ndscript.runtime.operators.views.memory import expanded, in_rows, zeroed
from ndscript.runtime.shape_rules import elementwise as elementwise_rules
from ndscript.runtime.shape_rules import indexing as indexing_rules
from ndscript.typesys.dtypes import EVERY, INT64, DtypeSet, aten_name, category, widened

_UFUNCS = {"sum": np.add, "prod": np.multiply, "mean": np.add, "amax": np.maximum, "amin": np.minimum}
_OTHER_NAMES = {"max": "amax", "min": "amin"}
_FEW, _LARGE, _WIDE = 1024, 1 << 15, 16
_ROUND = 2048  # `ufunc.at` folds so many elements in the time of one round of `_fold_rows`.


def with_dimension(tensor: Array) -> Array:
    """These operators take a tensor without dimensions as a vector of one."""
    return tensor if tensor.ndim else tensor[None]


def _lane_starts(outer: tuple[int, ...], dim: int, shape: tuple[int, ...]) -> Array:
    """For each position in `shape`, the offset in a contiguous tensor of shape `outer`, leaving out dimension `dim`."""
    starts = np.zeros((1,) * len(shape), INT64)
    for other, size in enumerate(shape):
        if other != dim:
            steps = np.arange(size) * prod(outer[other + 1 :])
            starts = starts + steps.reshape((size,) + (1,) * (len(shape) - other - 1))
    return starts


_remembered_lane_starts = remembered(_lane_starts)


def _offsets(outer: tuple[int, ...], dim: int, index: Array, shape: tuple[int, ...]) -> Array:
    """Where `index`, broadcast to `shape`, points in a contiguous tensor. numpy is far quicker with one flat index."""
    starts = (_remembered_lane_starts if prod(shape) <= _FEW else _lane_starts)(outer, dim, shape)
    step = prod(outer[dim + 1 :])
    offsets: Array = np.add(index if step == 1 else index.astype(INT64, copy=False) * step, starts, order="C")
    return offsets


def _picks_rows(tensor: Array, dim: int, index: Array, shape: tuple[int, ...]) -> bool:
    """Whether `index`, broadcast to `shape`, is the same all over the dimensions that follow `dim`, and spans them."""
    return shape[dim + 1 :] == tensor.shape[dim + 1 :] and not any(expanded(index, shape).strides[dim + 1 :])


def _row_numbers(tensor: Array, dim: int, index: Array, shape: tuple[int, ...]) -> Array:
    """Where such an index points, in a tensor whose dimensions up to `dim` are taken as one."""
    first: tuple[Any, ...] = (..., *[0] * (len(shape) - dim - 1))
    firsts = expanded(index, shape)[first]
    return _offsets(tensor.shape[: dim + 1], dim, firsts, firsts.shape)


def _spread_rows(target: Array, dim: int, index: Array, source: Array) -> Array | None:
    """The rows of `target` that those of `source` go to, if they are wide and not too many go to any one."""
    width = prod(target.shape[dim + 1 :])
    if width < _WIDE or target.size > 4 * source.size or not _picks_rows(target, dim, index, source.shape):
        return None
    numbers = _row_numbers(target, dim, index, source.shape).reshape(-1)
    return numbers if np.bincount(numbers).max() * _ROUND <= source.size else None


def _fold_rows(fold: np.ufunc, target: Array, numbers: Array, source: Array) -> None:
    """`fold.at` for whole rows, in the same order.

    Each round folds in one more row for every place that has one left. The busiest places come first.
    """
    counts = np.bincount(numbers)
    order = argsort(numbers, 0, False)
    places = argsort(counts, 0, True)[: np.count_nonzero(counts)]
    starts, totals = (counts.cumsum() - counts)[places], target.take(places, 0)
    for turn, busy in enumerate(len(counts) - np.bincount(counts).cumsum()[:-1]):
        fold(totals[:busy], source.take(order.take(starts[:busy] + turn), 0), out=totals[:busy])
    target[places] = totals


def _coordinates(index: Array, dim: int) -> tuple[Array, ...]:
    """The same places, for a tensor of any strides."""
    lines: tuple[Array, ...] = np.indices(index.shape, sparse=True)
    return (*lines[:dim], index, *lines[dim + 1 :])


def _require_fit(name: str, index: Array, role: str, tensor: Array, free_dim: int | None) -> None:
    if index.shape != tensor.shape and (
        index.ndim != tensor.ndim
        or any(size > room for dim, (size, room) in enumerate(zip(index.shape, tensor.shape)) if dim != free_dim)
    ):
        apart = "" if free_dim is None else f" apart from dimension {free_dim}"
        raise RuntimeError(
            f"{name}: the index {list(index.shape)} must have as many dimensions as {role} {list(tensor.shape)}, "
            f"and be no larger{apart}"
        )


def _require_places(name: str, tensor: Array, dim: int, index: Array) -> None:
    require_indices(name, index)
    _require_fit(name, index, "self", tensor, dim)
    require_within(name, index, tensor.shape[dim], error=RuntimeError)


@operator(
    "gather(Tensor self, int dim, Tensor index, *, bool sparse_grad=False) -> Tensor",
    dtypes=EVERY,
    shape=indexing_rules.gathered,
    gives_rows=True,
    derivative="scatter_add(new_zeros(grad, self.shape), dim, index, grad)",
)
def gather(tensor: Array, dim: int, index: Array, sparse_grad: bool = False) -> Array:
    dim = axis(dim, tensor.ndim)
    if not index.size:
        return np.zeros(index.shape, tensor.dtype)
    tensor, places = with_dimension(tensor), with_dimension(index)
    _require_places("gather", tensor, dim, places)
    if tensor.flags.c_contiguous and places.size > _LARGE and _picks_rows(tensor, dim, places, places.shape):
        result = tensor.reshape(-1, *tensor.shape[dim + 1 :]).take(_row_numbers(tensor, dim, places, places.shape), 0)
    elif tensor.flags.c_contiguous:
        result = tensor.take(_offsets(tensor.shape, dim, places, places.shape))
    else:
        result = in_rows(tensor[_coordinates(places, dim)])
    return result if index.ndim else result.reshape(())


@operator(
    "take_along_dim(Tensor self, Tensor indices, int? dim=None) -> Tensor",
    dtypes=EVERY,
    shape=indexing_rules.taken_along,
    gives_rows=True,
    decomposition="indexing.take_along(self, indices, dim)",
)
def take_along_dim(tensor: Array, index: Array, dim: int | None) -> Array:
    if dim is None:
        return gather(tensor.reshape(-1), 0, index.reshape(-1))
    require_indices("take_along_dim", index, allow_int32=False)
    if tensor.ndim != index.ndim:
        raise RuntimeError(f"take_along_dim: the shapes {list(tensor.shape)} and {list(index.shape)} differ in rank")
    dim = existing_axis(dim, tensor.ndim)
    size, shape = tensor.shape[dim], broadcast_shape(resized(tensor.shape, dim, 1), index.shape)
    return gather(expanded(tensor, resized(shape, dim, size)), dim, expanded(index % size if size else index, shape))


def reduce_into(target: Array, dim: int, index: Array, source: Array, reduce: str, include_self: bool = True) -> None:
    """Folds each element of `source` into its place. `index` is checked, and broadcasts to the shape of `source`."""
    reduce = _OTHER_NAMES.get(reduce, reduce)
    if reduce not in _UFUNCS:
        raise RuntimeError(f"reduce must be one of {', '.join(_UFUNCS)}, not {reduce!r}")
    if (reduce == "mean" and not category(target.dtype)) or (reduce[0] == "a" and category(target.dtype) == 3):
        raise NotImplementedError(f"the reduction {reduce} is not implemented for '{aten_name(target.dtype)}'")
    if not source.size:
        return
    if reduce[0] != "a" and widened(target.dtype) != target.dtype:
        _reduce_into_halves(target, dim, index, source, reduce, include_self)
        return
    rows = in_rows(target)
    is_copy = rows is not target  # Asked before the write, after which a traced kernel can test nothing.
    flat: Array
    values: Array
    numbers = _spread_rows(target, dim, index, source) if source.size > _LARGE else None
    if numbers is None:
        flat, values = rows.reshape(-1), source.reshape(-1)
        places = _offsets(target.shape, dim, index, source.shape).reshape(-1)
    else:
        places, values = numbers, in_rows(source).reshape(len(numbers), -1)
        flat = rows.reshape(-1, values.shape[1])
    if not include_self:
        flat[places] = values if reduce[0] == "a" else reduce == "prod"
    if numbers is None:
        _UFUNCS[reduce].at(flat, places, values)
    else:
        _fold_rows(_UFUNCS[reduce], flat, places, values)
    if reduce == "mean":
        counts = np.maximum(np.bincount(places, minlength=len(flat)) + include_self, 1)
        counts = counts if numbers is None else counts[:, None]
        flat[...] = flat // counts if category(target.dtype) == 1 else flat / counts
    if is_copy:
        target[...] = rows


def _reduce_into_halves(target: Array, dim: int, index: Array, source: Array, reduce: str, include_self: bool) -> None:
    """The places that are touched are folded in single precision: a sum of ones in bfloat16 would stop at 256."""
    touched, places = np.unique(_offsets(target.shape, dim, index, source.shape).reshape(-1), return_inverse=True)
    key, wide = np.unravel_index(touched, target.shape), widened(target.dtype)
    totals = target[key].astype(wide)
    reduce_into(totals, 0, places, source.astype(wide).reshape(-1), reduce, include_self)
    target[key] = totals


def _scatter(
    tensor: Array, dim: int, index: Array, source: Array | Scalar, reduce: str | None, include_self: bool = True
) -> Array:
    dim = axis(dim, tensor.ndim)
    require_writable(tensor)
    if isinstance(source, np.ndarray):
        require_same_dtype("scatter", tensor, source)
    if not index.size:
        return tensor
    target, index = with_dimension(tensor), with_dimension(index)
    _require_places("scatter", target, dim, index)
    if isinstance(source, np.ndarray):
        _require_fit("scatter", index, "src", with_dimension(source), None)
        values = with_dimension(source)[tuple(map(slice, index.shape))]
    else:
        values = filler("scatter", source, tensor)
    if reduce is not None:
        reduce_into(target, dim, index, values if values.ndim else expanded(values, index.shape), reduce, include_self)
    elif target.flags.c_contiguous:
        target.reshape(-1)[_offsets(target.shape, dim, index, index.shape)] = values
    else:
        target[_coordinates(index, dim)] = values
    return tensor


@updating(
    "scatter_.src(Tensor(a!) self, int dim, Tensor index, Tensor src) -> Tensor(a!)",
    "scatter_.value(Tensor(a!) self, int dim, Tensor index, Scalar value) -> Tensor(a!)",
    shape=indexing_rules.scattered,
    derivative={"self": "scatter(grad, dim, index, 0)", "src": "indexing.gathered(grad, dim, index, src.shape)"},
)
@updating(
    "scatter_.reduce(Tensor(a!) self, int dim, Tensor index, Tensor src, *, str reduce) -> Tensor(a!)",
    "scatter_.value_reduce(Tensor(a!) self, int dim, Tensor index, Scalar value, *, str reduce) -> Tensor(a!)",
    shape=indexing_rules.scattered,
)
def scatter(tensor: Array, dim: int, index: Array, source: Array | Scalar, reduce: str | None = None) -> Array:
    if reduce not in (None, "add", "multiply"):
        raise RuntimeError(f"scatter: reduce must be 'add' or 'multiply', not {reduce!r}")
    return _scatter(tensor, dim, index, source, reduce and ("sum" if reduce == "add" else "prod"))


@updating(
    "scatter_add_(Tensor(a!) self, int dim, Tensor index, Tensor src) -> Tensor(a!)",
    shape=indexing_rules.scattered,
    derivative={"self": "grad", "src": "indexing.gathered(grad, dim, index, src.shape)"},
)
def scatter_add(tensor: Array, dim: int, index: Array, source: Array) -> Array:
    return _scatter(tensor, dim, index, source, "sum")


updating(
    "scatter_reduce_.two(Tensor(a!) self, int dim, Tensor index, Tensor src, str reduce, *, bool include_self=True)"
    " -> Tensor(a!)",
    shape=indexing_rules.scattered,
    decomposition="indexing.scatter_reduce(self, dim, index, src, reduce, include_self)",
    derivative={
        name: f"indexing.scatter_extreme(grad, self, dim, index, src, result, include_self, {name == 'src'})"
        for name in ("self", "src")
    },
)(_scatter)


@operator(
    "take(Tensor self, Tensor index) -> Tensor",
    dtypes=EVERY,
    shape=indexing_rules.taken,
    gives_rows=True,
    derivative="put(new_zeros(grad, self.shape), index, grad, True)",
)
def take(tensor: Array, index: Array) -> Array:
    require_indices("take", index, allow_int32=False)
    return np.asarray(tensor.take(index))


@updating(
    "put_(Tensor(a!) self, Tensor index, Tensor source, bool accumulate=False) -> Tensor(a!)",
    memory_format=None,
    shape=elementwise_rules.unchanged,
    derivative={
        "self": "grad if accumulate else put(grad, index, new_zeros(grad, source.shape))",
        "source": "reshape(take(grad, index), source.shape)",
    },
)
def put(tensor: Array, index: Array, source: Array, accumulate: bool) -> Array:
    require_indices("put", index, allow_int32=False)
    require_same_dtype("put", tensor, source)
    require_writable(tensor)
    if index.size != source.size:
        raise IndexError(f"put: the index has {index.size} elements, but the source has {source.size}")
    require_within("put", index, tensor.size, -tensor.size)
    if accumulate:
        flat = tensor.flatten()
        np.add.at(flat, index.reshape(-1), source.reshape(-1))
        tensor[...] = flat.reshape(tensor.shape)
    elif index.size:
        tensor.put(index, source)
    return tensor


def _one_hot_bytes(tensor: Array, classes: int) -> int:
    return 8 * tensor.size * (classes if classes >= 0 else int(tensor.max(initial=0)) + 1)


@operator(
    "one_hot(Tensor self, int num_classes=-1) -> Tensor",
    dtypes=DtypeSet(["int64"]),
    shape=indexing_rules.one_hot,
    gives_rows=True,
    result_bytes=_one_hot_bytes,
    derivative=CONSTANT,
)
def one_hot(classes: Array, count: int) -> Array:
    if count == -1 and classes.size:
        count = int(classes.max()) + 1
    if count < 1:
        raise RuntimeError("one_hot needs a positive num_classes, or a class that is not negative to infer it from")
    require_within("one_hot", classes, count, error=RuntimeError)
    result = zeroed([*classes.shape, count], INT64)
    starts = multiples(count, classes.size) if classes.size <= _FEW else np.arange(classes.size) * count
    result.reshape(-1)[starts + classes.reshape(-1)] = 1
    return result
