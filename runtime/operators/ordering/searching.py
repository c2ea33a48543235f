"""Finding elements: those that are not zero, their places in a sorted sequence, and their presence in a set."""

from collections.abc import Sequence
from math import prod

import numpy as np

from ndscript.runtime.core.values import Array, Scalar
from ndscript.runtime.dispatch.declaration import CONSTANT, operator
from ndscript.runtime.dispatch.dispatcher import converted
from ndscript.runtime.dispatch.dtype_rules import exact, same
from ndscript.runtime.operators.pointwise.families import REALS
from ndscript.runtime.operators.reductions.axes import gathered
from ndscript.runtime.operators.reductions.sums import truth
from ndscript.runtime.operators.views.memory import in_rows
from ndscript.runtime.shape_rules import elementwise as elementwise_rules
from ndscript.runtime.shape_rules import reductions as reduction_rules
from ndscript.typesys.dtypes import BOOL, EVERY, INT32, INT64, aten_name, category, result_type, widened

_INDICES = {"dtypes": EVERY, "result": same.giving(INT64)}
_LARGE, _FEW = 1 << 14, 64


def _coordinates(present: Array) -> Sequence[Array]:
    """numpy is ten times as quick on a vector."""
    if present.size < _LARGE:
        return present.nonzero()
    places, inner = np.flatnonzero(present), []
    for size in present.shape[:0:-1]:
        outer = places // size
        inner.append(places - outer * size)
        places = outer
    return places, *inner[::-1]


def _coordinates_bytes(tensor: Array) -> int:
    return 8 * tensor.ndim * int(np.count_nonzero(tensor))


@operator(
    "nonzero(Tensor self) -> Tensor",
    "argwhere(Tensor self) -> Tensor",
    **_INDICES,
    shape=reduction_rules.coordinates,
    result_bytes=_coordinates_bytes,
    derivative=CONSTANT,
)
def nonzero(tensor: Array) -> Array:
    present = truth(tensor)
    if not tensor.ndim:
        return np.empty((int(present), 0), INT64)
    return present.nonzero()[0][:, None] if tensor.ndim == 1 else np.array(_coordinates(present)).T


@operator(
    "where(Tensor condition) -> Tensor[]",
    "nonzero_numpy(Tensor self) -> Tensor[]",
    **_INDICES,
    shape=reduction_rules.coordinate_lists,
    result_bytes=_coordinates_bytes,
    derivative=CONSTANT,
)
def nonzero_by_dimension(tensor: Array) -> list[Array]:
    return list(_coordinates(truth(tensor if tensor.ndim else tensor[None])))


@operator(
    "nonzero_static(Tensor self, *, SymInt size, int fill_value=-1) -> Tensor",
    **_INDICES,
    shape=reduction_rules.coordinates,
    derivative=CONSTANT,
)
def nonzero_static(tensor: Array, size: int, filler: int) -> Array:
    if size < 0:
        raise RuntimeError(f"nonzero_static: size must be non-negative, but got {size}")
    found, result = nonzero(tensor)[:size], np.full((size, tensor.ndim), filler, INT64)
    result[: len(found)] = found
    return result


def _bisect(sequences: Array, values: Array, right: bool) -> Array:
    """A binary search of every line at once, where numpy searches one sequence only."""
    length = sequences.shape[-1]
    flat, starts = sequences.ravel(), np.arange(prod(sequences.shape[:-1])).reshape(*sequences.shape[:-1], 1) * length
    starts = starts if sequences.ndim > 1 else starts[0]
    low, left = starts + np.zeros(values.shape, INT64), np.full(values.shape, length, np.min_scalar_type(length))
    for _ in range(length.bit_length()):
        half = left >> 1
        probes = flat.take(low + half.astype(INT64), mode="clip")
        beyond = ~(probes > values if right else probes >= values) & (left > 0)
        low += ((half + 1) * beyond).astype(INT64)
        left = (left - beyond) >> 1
    return np.asarray(low - starts)


def _sorted_by(sequences: Array, sorter: Array) -> Array:
    if sorter.dtype != INT64 or sorter.shape != sequences.shape:
        raise RuntimeError(
            f"searchsorted(): sorter must be int64{list(sequences.shape)}, but got {sorter.dtype}{list(sorter.shape)}"
        )
    if sorter.size and not 0 <= sorter.min() <= sorter.max() < sequences.shape[-1]:
        raise RuntimeError("searchsorted(): sorter index out of range")
    return gathered(sequences, sorter, -1)


_SEARCH = "*, bool out_int32=False, bool right=False"
_SIDED = f"{_SEARCH}, str? side=None, Tensor? sorter=None"


@operator(
    f"searchsorted.Tensor(Tensor sorted_sequence, Tensor self, {_SIDED}) -> Tensor",
    f"searchsorted.Scalar(Tensor sorted_sequence, Scalar self, {_SIDED}) -> Tensor",
    dtypes=REALS,
    result=exact.of("sorted_sequence", "self").giving(None),
    shape=reduction_rules.searched,
    derivative=CONSTANT,
)
def searchsorted(
    sequences: Array, values: Array, narrow: bool, right: bool, side: str | None, sorter: Array | None
) -> Array:
    if side not in (None, "left", "right") or (right and side == "left"):
        raise RuntimeError(f"searchsorted(): side must be 'left' or 'right' and agree with right={right}: got {side!r}")
    if sequences.ndim != 1 and (not sequences.ndim or sequences.shape[:-1] != values.shape[:-1]):
        raise RuntimeError(
            "searchsorted(): the sequence must be a vector, or match the values in all but the last dimension, "
            f"but the shapes are {list(sequences.shape)} and {list(values.shape)}"
        )
    if sorter is not None:
        sequences = _sorted_by(sequences, sorter)
    right = right or side == "right"
    # numpy takes a NaN in the sequence for larger than any number, and torch's search does not.
    if sequences.ndim != 1 or np.isnan(sequences[-1:]).any():
        places = _bisect(sequences, values, right)
    elif values.size > _LARGE and len(sequences) <= _FEW and (sequences[:-1] <= sequences[1:]).all():
        places = np.full(values.shape, len(sequences), np.uint8)  # Comparing with all has no branches to mispredict.
        for bound in sequences:
            places -= (values < bound if right else values <= bound).view(np.uint8)
    else:
        places = sequences.searchsorted(values, "right" if right else "left")
    return np.asarray(places, INT32 if narrow else INT64, order="C")


@operator(
    f"bucketize.Tensor(Tensor self, Tensor boundaries, {_SEARCH}) -> Tensor",
    f"bucketize.Scalar(Scalar self, Tensor boundaries, {_SEARCH}) -> Tensor",
    dtypes=REALS,
    result=exact.giving(None),
    shape=reduction_rules.bucketed,
    derivative=CONSTANT,
)
def bucketize(values: Array, boundaries: Array, narrow: bool, right: bool) -> Array:
    if boundaries.ndim != 1:
        raise RuntimeError(f"bucketize: boundaries must have 1 dimension, but the shape is {list(boundaries.shape)}")
    return searchsorted(boundaries, values, narrow, right, None, None)


_MEMBERSHIP = "*, bool assume_unique=False, bool invert=False) -> Tensor"


@operator(
    f"isin.Tensor_Tensor(Tensor elements, Tensor test_elements, {_MEMBERSHIP}",
    f"isin.Tensor_Scalar(Tensor elements, Scalar test_element, {_MEMBERSHIP}",
    f"isin.Scalar_Tensor(Scalar element, Tensor test_elements, {_MEMBERSHIP}",
    dtypes=REALS,
    result=same.giving(BOOL),
    shape=elementwise_rules.unchanged,
    derivative=CONSTANT,
)
def isin(elements: Array | Scalar, members: Array | Scalar, assume_unique: bool, invert: bool) -> Array:
    for operand in elements, members:
        if category(result_type([operand])) in (0, 3):
            raise RuntimeError(f"isin not implemented for '{aten_name(result_type([operand]))}'")
    dtype = result_type([elements, members])
    needles, haystack = (converted(converted(operand, dtype), widened(dtype)) for operand in (elements, members))
    return in_rows(np.isin(needles, haystack, invert=invert))
