"""Distinct elements or slices. A NaN equals nothing, so each stays. A result that was not asked for is empty."""

import numpy as np

from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.declaration import operator
from ndscript.runtime.dispatch.dtype_rules import common, computed
from ndscript.runtime.operators.ordering.sorting import SORTABLE
from ndscript.runtime.operators.views.axes import existing_axis
from ndscript.runtime.shape_rules import reductions as reduction_rules
from ndscript.typesys.dtypes import INT64

Found = tuple[Array, Array, Array]  # The distinct items, which of them each item is, and how often each occurs.
_KEY_BYTES = 3000  # What `lexsort` takes for each of its keys, however short.
_DECLARE = {"dtypes": SORTABLE, "result": computed.giving(common, INT64)}


def _runs(items: Array, inverse: bool, counts: bool) -> tuple[Array, Array, Array]:
    """Where each run of equal elements or rows starts, the run of each, and the lengths of the runs."""
    opens = np.ones(len(items), bool)
    differs = items[1:] != items[:-1]
    opens[1:] = differs if items.ndim == 1 else differs.any(1)
    starts = opens.nonzero()[0]
    return (
        starts,
        opens.cumsum() - 1 if inverse else np.empty(0, INT64),
        np.diff(starts, append=len(items)) if counts else np.empty(0, INT64),
    )


def _in_original_order(runs: Array, order: Array) -> Array:
    restored = np.empty_like(runs)
    restored[order] = runs
    return restored


def _slices_as_rows(tensor: Array, axis: int) -> Array:
    if tensor.shape.count(0) > (tensor.shape[axis] == 0):
        raise RuntimeError(f"unique: dimensions other than {axis} are empty in the shape {list(tensor.shape)}")
    return np.moveaxis(tensor, axis, 0).reshape(tensor.shape[axis], -1 if tensor.size else 1)


@operator(
    "_unique2(Tensor self, bool sorted=True, bool return_inverse=False, bool return_counts=False)"
    " -> (Tensor, Tensor, Tensor)",
    **_DECLARE,
    shape=reduction_rules.unique,
)
def unique(tensor: Array, ordered: bool, inverse: bool, counts: bool) -> Found:
    flat = tensor.ravel()
    order = flat.argsort() if inverse else None
    items = np.sort(flat) if order is None else flat[order]
    starts, runs, lengths = _runs(items, inverse, counts)
    return items[starts], runs if order is None else _in_original_order(runs, order).reshape(tensor.shape), lengths


@operator(
    "_unique(Tensor self, bool sorted=True, bool return_inverse=False) -> (Tensor, Tensor)",
    **_DECLARE,
    shape=reduction_rules.unique,
)
def unique_without_counts(tensor: Array, ordered: bool, inverse: bool) -> tuple[Array, Array]:
    return unique(tensor, ordered, inverse, False)[:2]


@operator(
    "unique_dim(Tensor self, int dim, bool sorted=True, bool return_inverse=False, bool return_counts=False)"
    " -> (Tensor, Tensor, Tensor)",
    **_DECLARE,
    shape=reduction_rules.unique,
    scratch=lambda named: _KEY_BYTES * named["self"].size // max(named["self"].shape[named["dim"]], 1),
)
def unique_slices(tensor: Array, dim: int, ordered: bool, inverse: bool, counts: bool) -> Found:
    """torch gives all three results here, whichever were asked for."""
    axis = existing_axis(dim, tensor.ndim)
    rows = _slices_as_rows(tensor, axis)
    order = np.lexsort(rows.T[::-1])
    starts, runs, lengths = _runs(rows[order], True, True)
    return tensor.take(order[starts], axis), _in_original_order(runs, order), lengths


@operator(
    "unique_dim_consecutive(Tensor self, int dim, bool return_inverse=False, bool return_counts=False)"
    " -> (Tensor, Tensor, Tensor)",
    **_DECLARE,
    shape=reduction_rules.unique,
)
def consecutive_slices(tensor: Array, dim: int, inverse: bool, counts: bool) -> Found:
    axis = existing_axis(dim, tensor.ndim)
    starts, runs, lengths = _runs(_slices_as_rows(tensor, axis), True, True)
    return tensor.take(starts, axis), runs, lengths


@operator(
    "unique_consecutive(Tensor self, bool return_inverse=False, bool return_counts=False, int? dim=None)"
    " -> (Tensor, Tensor, Tensor)",
    **_DECLARE,
    shape=reduction_rules.unique,
)
def consecutive(tensor: Array, inverse: bool, counts: bool, dim: int | None) -> Found:
    if dim is not None and (dim, tensor.ndim) != (0, 1):
        return consecutive_slices(tensor, dim, inverse, counts)
    flat = tensor.ravel()
    starts, runs, lengths = _runs(flat, inverse, counts)
    return flat[starts], runs.reshape(tensor.shape) if inverse else runs, lengths
