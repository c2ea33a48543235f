"""The activations that work along a dimension: softmax, its logarithm, and the gated linear unit."""

from math import log
from typing import Any

import numpy as np

from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.declaration import family, operator
from ndscript.runtime.dispatch.dtype_rules import computed
from ndscript.runtime.dispatch.traits import Kind
from ndscript.runtime.operators.layers.common import by_rows
from ndscript.runtime.operators.pointwise.activations import sigmoid
from ndscript.runtime.operators.pointwise.families import FLOATS, elementwise
from ndscript.runtime.operators.reductions.axes import all_between, extreme_of_all, folded
from ndscript.runtime.operators.reductions.summation import total
from ndscript.runtime.operators.views import axes
from ndscript.runtime.shape_rules import elementwise as elementwise_rules

family(kind=Kind.OTHER, gives_rows=True)

_LARGE = 4096  # Elements from which a pass over the data costs more than a call.
_SAMPLE = 64  # One row in so many tells whether most will do without a shift.
_BLOCK = 1 << 16
_MOST_SUM = 1e30
_LEAST_SUM = 1e-3  # Of exponentials. Below it, underflow could take shares that a float can hold.


def _axis(tensor: Array, dim: int) -> int | None:
    """A tensor without dimensions counts as having one, and is reduced whole."""
    found = axes.axis(dim, tensor.ndim)
    return found if tensor.ndim else None


def _shifted(tensor: Array, axis: int | None) -> Array:
    if not tensor.size:
        return tensor.copy()
    if tensor.size >= _LARGE and axis is not None:
        return by_rows(np.subtract, tensor, folded(np.maximum, tensor, (axis,), True))
    if axis is None or tensor.shape[axis] == tensor.size:
        peak = np.asarray(extreme_of_all(np.maximum, tensor))
    else:
        peak = folded(np.maximum, tensor, (axis,), True)
    result: Array = np.subtract(tensor, peak, out=..., order="C")
    return result


def _sums(tensor: Array, axis: int | None) -> Any:
    return total(tensor, () if axis is None else (axis,), True)


def _unshifted_softmax(rows: Array) -> Array:
    """Subtracting each row's maximum can cost as much as `exp`. It is done only where a sum is too small or too large.

    Those rows are done a second time. The others make all their passes in blocks, which stay in the cache.
    """
    result, sums = np.empty_like(rows), np.empty((len(rows), 1), rows.dtype)
    at_once = max(_BLOCK // rows.shape[1], 1)
    for start in range(0, len(rows), at_once):
        shares = np.exp(rows[start : start + at_once], result[start : start + at_once])
        sums[start : start + at_once] = found = _sums(shares, 1)
        by_rows(np.divide, shares, found, shares)
    again = np.flatnonzero(~((sums > _LEAST_SUM) & (sums < _MOST_SUM)))
    if again.size:
        shifted = _shifted(rows[again], 1)
        result[again] = np.exp(shifted, shifted) / _sums(shifted, 1)
    return result


@elementwise(
    "softmax.int(Tensor self, int dim, ScalarType? dtype=None) -> Tensor",
    "special_softmax(Tensor self, int dim, ScalarType? dtype=None) -> Tensor",
    dtypes=FLOATS,
    shape=elementwise_rules.along,
    derivative="result * (grad - sum(grad * result, [dim], True))",
)
def softmax(tensor: Array, dim: int, dtype: int | None = None) -> Array:
    axis = _axis(tensor, dim)
    if tensor.size < _LARGE and axis is not None:
        shares: Array = np.exp(tensor, order="C")
        if all_between(sums := _sums(shares, axis), _LEAST_SUM, _MOST_SUM):
            shares /= sums
            return shares
    if tensor.size > 4 * _LARGE and axis == tensor.ndim - 1 and tensor.flags.c_contiguous:
        rows = tensor.reshape(-1, tensor.shape[-1])
        if all_between(rows[::_SAMPLE].max(1), log(_LEAST_SUM), log(_MOST_SUM)):
            return _unshifted_softmax(rows).reshape(tensor.shape)
    result = _shifted(tensor, axis)
    np.exp(result, result)
    result /= _sums(result, axis)
    return result


@elementwise(
    "log_softmax.int(Tensor self, int dim, ScalarType? dtype=None) -> Tensor",
    "special_log_softmax(Tensor self, int dim, *, ScalarType? dtype=None) -> Tensor",
    dtypes=FLOATS,
    shape=elementwise_rules.along,
    derivative="grad - exp(result) * sum(grad, [dim], True)",
)
def log_softmax(tensor: Array, dim: int, dtype: int | None = None) -> Array:
    axis = _axis(tensor, dim)
    result = _shifted(tensor, axis)
    result -= np.log(_sums(np.exp(result), axis))
    return result


@elementwise(
    "_safe_softmax(Tensor self, int dim, ScalarType? dtype=None) -> Tensor",
    dtypes=FLOATS,
    shape=elementwise_rules.along,
    gives_rows=False,
    derivative="result * (grad - sum(grad * result, [dim], True))",
)
def safe_softmax(tensor: Array, dim: int, dtype: int | None = None) -> Array:
    """A row that is masked whole gives zeros."""
    return np.where((tensor == -np.inf).all(_axis(tensor, dim), keepdims=True), 0, softmax(tensor, dim))


def _declare_primitive(name: str, kernel: Any, **traits: Any) -> None:
    @elementwise(
        f"{name}(Tensor self, int dim, bool half_to_float) -> Tensor",
        dtypes=FLOATS,
        shape=elementwise_rules.along,
        **traits,
    )
    def primitive(tensor: Array, dim: int, half_to_float: bool) -> Any:
        if half_to_float:
            raise RuntimeError(f"{name} with half_to_float is not supported on the CPU")
        return kernel(tensor, dim)


_declare_primitive("_softmax", softmax, derivative="result * (grad - sum(grad * result, [dim], True))")
_declare_primitive("_log_softmax", log_softmax, derivative="grad - exp(result) * sum(grad, [dim], True)")


@operator(
    "glu(Tensor self, int dim=-1) -> Tensor",
    dtypes=FLOATS,
    result=computed,
    shape=elementwise_rules.halved,
    gives_rows=False,
    decomposition="chunk(self, 2, dim)[0] * sigmoid(chunk(self, 2, dim)[1])",
)
def gated_linear_unit(tensor: Array, dim: int) -> Any:
    axis = _axis(tensor, dim)
    if axis is None or tensor.shape[axis] % 2:
        raise RuntimeError(f"glu halves dimension {dim}, which must be even, but the shape is {list(tensor.shape)}")
    leading, half = (slice(None),) * axis, tensor.shape[axis] // 2
    return tensor[*leading, :half] * sigmoid(tensor[*leading, half:])
