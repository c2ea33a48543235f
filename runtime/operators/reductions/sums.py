"""Sums, means, products and counts."""

from collections.abc import Sequence

import numpy as np

from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.declaration import CONSTANT, family, operator
from ndscript.runtime.dispatch.dispatcher import converted
from ndscript.runtime.dispatch.dtype_rules import accumulating, computed, floating, irregular, same
from ndscript.runtime.dispatch.traits import Kind, Quantised
from ndscript.runtime.operators.pointwise.families import FLOATS, INEXACT, NUMBERS, ORDERED
from ndscript.runtime.operators.reductions.axes import (
    MANY,
    Axes,
    all_between,
    applied,
    axes_of,
    folded,
    reduced_axes,
)
from ndscript.runtime.operators.reductions.summation import average, mean_of_all, sum_of_all, total
from ndscript.runtime.operators.views.memory import in_rows
from ndscript.runtime.shape_rules import creation as creation_rules
from ndscript.runtime.shape_rules import reductions as reduction_rules
from ndscript.typesys.dtypes import (
    BOOL,
    EVERY,
    INT64,
    UINT8,
    DType,
    dtype_of,
    widened,
)

family(kind=Kind.REDUCTION)

_SMALL = 4096
_accumulating_itself = accumulating._replace(converts=False)


@operator(
    "sum(Tensor self, *, ScalarType? dtype=None) -> Tensor",
    dtypes=EVERY,
    result=accumulating,
    shape=reduction_rules.reduced,
    streams=True,
    derivative="expand(grad, self.shape)",
)
def sum_all(tensor: Array, dtype: int | None) -> Array:
    return np.asarray(sum_of_all(tensor))


@operator(
    "sum.dim_IntList(Tensor self, int[1]? dim, bool keepdim=False, *, ScalarType? dtype=None) -> Tensor",
    dtypes=EVERY,
    result=accumulating,
    shape=reduction_rules.reduced,
    streams=True,
    derivative="reductions.spread(grad, self.shape, dim)",
)
def sum_along(tensor: Array, dims: Sequence[int] | None, keepdim: bool, dtype: int | None) -> Array:
    return total(tensor, reduced_axes(tensor, dims), keepdim)


@operator(
    "mean(Tensor self, *, ScalarType? dtype=None) -> Tensor",
    dtypes=INEXACT,
    result=computed,
    shape=reduction_rules.reduced,
    streams=True,
    derivative="reductions.mean(grad, self.shape, None)",
    quantised=Quantised.STEPS,
)
def mean_all(tensor: Array, dtype: int | None) -> Array:
    return np.asarray(mean_of_all(tensor))


@operator(
    "mean.dim(Tensor self, int[1]? dim, bool keepdim=False, *, ScalarType? dtype=None) -> Tensor",
    dtypes=INEXACT,
    result=computed,
    shape=reduction_rules.reduced,
    streams=True,
    derivative="reductions.mean(grad, self.shape, dim)",
    quantised=Quantised.STEPS,
)
def mean_along(tensor: Array, dims: Sequence[int] | None, keepdim: bool, dtype: int | None) -> Array:
    return average(tensor, reduced_axes(tensor, dims), keepdim)


@operator(
    "nansum(Tensor self, int[1]? dim=None, bool keepdim=False, *, ScalarType? dtype=None) -> Tensor",
    dtypes=ORDERED,
    result=_accumulating_itself,
    shape=reduction_rules.reduced,  # The NaNs must go before a conversion to integers hides them.
    derivative="where(isnan(self), 0.0, reductions.spread(grad, self.shape, dim))",
)
def nansum(tensor: Array, dims: Sequence[int] | None, keepdim: bool, dtype: int | None) -> Array:
    wanted = accumulating.lifted(tensor.dtype) if dtype is None else dtype_of(dtype)
    numbers = np.where(np.isnan(tensor), np.zeros((), tensor.dtype), tensor)
    return total(converted(numbers, widened(wanted)), reduced_axes(tensor, dims), keepdim).astype(wanted, copy=False)


@operator(
    "nanmean(Tensor self, int[1]? dim=None, bool keepdim=False, *, ScalarType? dtype=None) -> Tensor",
    dtypes=FLOATS,
    result=computed,
    shape=reduction_rules.reduced,
    decomposition="nansum(self, dim, keepdim, dtype=dtype) / sum(~isnan(self), dim, keepdim)",
)
def nanmean(tensor: Array, dims: Sequence[int] | None, keepdim: bool, dtype: int | None) -> Array:
    axes, present = reduced_axes(tensor, dims), ~np.isnan(tensor)
    sums = total(np.where(present, tensor, 0), axes, keepdim)
    sums /= total(present, axes, keepdim)
    return sums


@operator(
    "prod(Tensor self, *, ScalarType? dtype=None) -> Tensor",
    dtypes=EVERY,
    result=accumulating,
    shape=reduction_rules.reduced,
    streams=True,
    derivative="reductions.product(grad, self, None)",
)
def product_all(tensor: Array, dtype: int | None) -> Array:
    return np.asarray(np.multiply.reduce(tensor, None))


@operator(
    "prod.dim_int(Tensor self, int dim, bool keepdim=False, *, ScalarType? dtype=None) -> Tensor",
    dtypes=EVERY,
    result=accumulating,
    shape=reduction_rules.reduced,
    streams=True,
    derivative="reductions.product(grad, self, dim)",
)
def product_along(tensor: Array, dim: int, keepdim: bool, dtype: int | None) -> Array:
    if tensor.size > _SMALL and dim in (-1, tensor.ndim - 1):
        return folded(np.multiply, tensor, (tensor.ndim - 1,), keepdim)
    return in_rows(np.multiply.reduce(tensor, axes_of(tensor, [dim]), out=..., keepdims=keepdim))


def promoting_total(tensor: Array, axes: Axes, keepdim: bool = False) -> Array:
    """`sum`, for the kernels whose operands the dispatcher leaves as they are."""
    dtype = accumulating.lifted(tensor.dtype)
    return total(converted(tensor, widened(dtype)), axes, keepdim).astype(dtype, copy=False)


@operator(
    "trace(Tensor self) -> Tensor",
    dtypes=NUMBERS,
    result=_accumulating_itself,
    shape=reduction_rules.trace,
    decomposition="sum(diagonal(self))",
)
def trace(tensor: Array) -> Array:
    if tensor.dtype == BOOL:
        raise NotImplementedError("trace not implemented for 'Bool'")
    if tensor.ndim != 2:
        raise RuntimeError(f"trace: expected a matrix, but got a tensor of shape {list(tensor.shape)}")
    return promoting_total(tensor.diagonal(), (0,))


@operator(
    "sum_to_size(Tensor(a) self, SymInt[] size) -> Tensor(a)",
    dtypes=EVERY,
    result=irregular,
    shape=creation_rules.of_size,
    derivative="expand(grad, self.shape)",
)
def sum_to_size(tensor: Array, size: Sequence[int]) -> Array:
    leading = tensor.ndim - len(size)
    if leading < 0 or any(wanted not in (1, given) for wanted, given in zip(size, tensor.shape[leading:])):
        raise RuntimeError(f"size {list(size)} is not expandable to size {list(tensor.shape)}")
    axes = tuple(axis for axis, given in enumerate(tensor.shape) if axis < leading or size[axis - leading] != given)
    return promoting_total(tensor, axes).reshape(size) if axes or not size else tensor


@operator(
    "logsumexp(Tensor self, int[1] dim, bool keepdim=False) -> Tensor",
    "special_logsumexp(Tensor self, int[1] dim, bool keepdim=False) -> Tensor",
    dtypes=INEXACT,
    result=floating,
    shape=reduction_rules.reduced,
    derivative="reductions.kept(grad, self.shape, dim) * exp(self - reductions.kept(result, self.shape, dim))",
)
def logsumexp(tensor: Array, dims: Sequence[int], keepdim: bool) -> Array:
    axes = reduced_axes(tensor, dims)
    if not tensor.size:
        return np.asarray(np.log(total(tensor, axes, keepdim)))
    if tensor.size <= _SMALL and tensor.dtype.kind == "f":
        # The shift is needed only against overflow and underflow, and for the digits of a result near 0.
        unshifted = applied(np.log, total(np.exp(tensor, out=...), axes, keepdim))
        if all_between(np.abs(unshifted), 0.7, 45 if tensor.itemsize == 4 else 570):
            return unshifted
    peak = folded(np.maximum, tensor.real, axes, True)
    peak[np.isinf(peak)] = 0
    shifted = np.asarray(tensor - peak)
    sums = total(np.exp(shifted, out=shifted), axes, keepdim)
    np.log(sums, out=sums)
    sums += peak.reshape(sums.shape)
    return sums


@operator(
    "count_nonzero.dim_IntList(Tensor self, int[] dim) -> Tensor",
    dtypes=EVERY,
    result=same.giving(INT64),
    shape=reduction_rules.reduced,
    derivative=CONSTANT,
)
def count_nonzero(tensor: Array, dims: Sequence[int]) -> Array:
    if not dims:
        return np.array(np.count_nonzero(truth(tensor)), INT64)
    return total(truth(tensor), axes_of(tensor, dims))


@operator(
    "count_nonzero(Tensor self, int? dim=None) -> Tensor",
    dtypes=EVERY,
    result=same.giving(INT64),
    shape=reduction_rules.reduced,
    derivative=CONSTANT,
)
def count_nonzero_along(tensor: Array, dim: int | None) -> Array:
    return count_nonzero(tensor, [] if dim is None else [dim])


def truth(tensor: Array) -> Array:
    """Which elements are not zero. A comparison is vectorised, where numpy's own test of truth is not."""
    return tensor if tensor.dtype == BOOL else np.asarray(tensor != 0)


def _truth_dtype(dtype: DType) -> DType:
    """uint8 was torch's bool once, and `all` and `any` still keep it."""
    return UINT8 if dtype == UINT8 else BOOL


def _quantifier(name: str, fold: np.ufunc) -> None:
    declare = {"dtypes": EVERY, "result": same.giving(_truth_dtype), "derivative": CONSTANT}

    @operator(f"{name}(Tensor self) -> Tensor", **declare, shape=reduction_rules.tested)
    @operator(
        f"{name}.dims(Tensor self, int[]? dim=None, bool keepdim=False) -> Tensor",
        **declare,
        shape=reduction_rules.tested,
    )
    def over(tensor: Array, dims: Sequence[int] | None = None, keepdim: bool = False) -> Array:
        axes = None if dims is None else axes_of(tensor, dims)  # Here alone, an empty list reduces nothing.
        if axes is None and not keepdim and tensor.size <= MANY:
            count = np.count_nonzero(truth(tensor))
            return np.array(count == tensor.size if fold is np.logical_and else count > 0, _truth_dtype(tensor.dtype))
        return folded(fold, truth(tensor), axes, keepdim).view(_truth_dtype(tensor.dtype))

    @operator(
        f"{name}.dim(Tensor self, int dim, bool keepdim=False) -> Tensor", **declare, shape=reduction_rules.tested
    )
    def along(tensor: Array, dim: int, keepdim: bool) -> Array:
        return over(tensor, [dim], keepdim)


_quantifier("all", np.logical_and)
_quantifier("any", np.logical_or)
