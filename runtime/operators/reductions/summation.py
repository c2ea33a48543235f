"""How every kernel adds up many terms, so that a sum keeps its digits however long it is and however it lies in memory.

The error of adding terms one after another grows with their number: two million in float32 lose all but two digits.
numpy adds pairwise only along memory, and BLAS never does. So no more than `_RUN` terms are added in a row here, and
the sums of such runs are summed in the same way. Where it can, BLAS adds the runs, as a product with ones: that starts
three times as quickly as a fold, and is quick however short the rows are.
"""

from itertools import groupby
from math import prod
from typing import Any

import numpy as np

from ndscript.runtime.core.meter import reserve
from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.shortcuts import ones
from ndscript.runtime.operators.reductions.axes import MANY, Axes, applied, count_along, folded, in_ones, sliced
from ndscript.runtime.operators.views.memory import in_rows, memory_order

_RUN = 256
_DOT_RUN = 4096  # A dot product keeps sixteen sums or more side by side.
_PRODUCT_RUN = 1024  # With shorter pieces of its rows, a matrix is slow to read.
_SMALL = 4096  # Elements, up to which starting a call costs more than its work.
_FEW, _SHORTEST_DOT = 8, 16  # numpy is slow on shorter rows.


def _split(tensor: Array, axis: int, run: int) -> tuple[Array, Array]:
    """Two views: the whole runs, with `axis` cut in two, and what is left over."""
    shape, runs = tensor.shape, tensor.shape[axis] // run
    whole = sliced(tensor, axis, 0, runs * run).reshape(*shape[:axis], runs, run, *shape[axis + 1 :])
    return whole, sliced(tensor, axis, runs * run, None)


def _row_sums(rows: Array) -> Array:
    """Of a contiguous matrix."""
    count = rows.shape[1]
    if count > _DOT_RUN:
        return np.asarray(np.add.reduce(rows, 1))
    return np.asarray(rows @ ones(rows.dtype, count) if count <= _RUN else np.vecdot(rows, ones(rows.dtype, count)))


def _column_sums(matrices: Array) -> Array:
    """Of a contiguous batch of matrices."""
    if matrices.shape[1] <= _RUN:
        return np.asarray(ones(matrices.dtype, matrices.shape[1]) @ matrices)
    runs, rest = _split(matrices, 1, _RUN)
    sums = _column_sums(ones(matrices.dtype, _RUN) @ runs)
    if rest.size:
        sums += _column_sums(rest)
    return sums


def _contiguous_total(tensor: Array, axes: Axes) -> Array:
    """Takes each run of neighbouring axes as one, from the innermost, and keeps the dimensions."""
    for is_summed, run in groupby(reversed(range(tensor.ndim)), axes.__contains__):
        if is_summed:
            inside = list(run)
            before, after = tensor.shape[: inside[-1]], tensor.shape[inside[0] + 1 :]
            block = tensor.reshape(prod(before), -1, prod(after))
            sums = _row_sums(block[..., 0]) if prod(after) == 1 else _column_sums(block)
            tensor = sums.reshape(before + (1,) * len(inside) + after)
    return tensor


def _strided_total(tensor: Array, axis: int) -> Array:
    """For any layout, without a copy. It keeps the dimension."""
    is_pairwise = axis == tensor.ndim - 1 and tensor.strides[axis] == tensor.itemsize
    if is_pairwise or tensor.shape[axis] <= _RUN:
        return np.asarray(np.add.reduce(tensor, axis, keepdims=True))
    runs, rest = _split(tensor, axis, _RUN)
    reserve(runs.nbytes // _RUN)  # An expanded tensor may stand for far more memory than there is.
    sums = _strided_total(np.add.reduce(runs, axis + 1), axis)
    sums += np.add.reduce(rest, axis, keepdims=True)
    return sums


def _long_total(tensor: Array, axes: Axes) -> Array:
    """Goes through the tensor as it lies in memory, and keeps the dimensions."""
    order = memory_order(tensor)
    sums, inside = tensor.transpose(order), tuple([order.index(axis) for axis in axes])
    if sums.flags.c_contiguous and sums.dtype.char in "fd":
        sums = _contiguous_total(sums, inside)
    else:
        for axis in sorted(inside, key=lambda axis: -tensor.shape[order[axis]]):  # The longest leaves the least.
            sums = _strided_total(sums, axis)
    return in_rows(sums.transpose([order.index(axis) for axis in range(tensor.ndim)]))


def _small_total(tensor: Array, axes: Axes, keepdim: bool) -> Array | None:
    """One product. None for dimensions that it does not suit."""
    rank, dtype, count, kept = tensor.ndim, tensor.dtype, count_along(tensor, axes), (1,) * keepdim
    sums: Array | None = None
    if len(axes) == rank:
        sums = in_ones(sum_of_all(tensor), rank * keepdim)
    elif count > _RUN and axes == (rank - 1,):
        sums = row_products(tensor, ones(dtype, count)).reshape(tensor.shape[:-1] + kept)
    elif count > _RUN and dtype.char == "f":
        sums = total(tensor.astype(np.float64), axes, keepdim).astype(dtype)
    elif rank == 2:
        sums = tensor.dot(ones(dtype, count, *kept)) if axes[0] else np.dot(ones(dtype, *kept, count), tensor)
    elif min(axes) == rank - len(axes):
        sums = tensor.reshape(-1, count).dot(ones(dtype, count)).reshape(tensor.shape[: -len(axes)] + kept * len(axes))
    elif max(axes) == len(axes) - 1:
        shape = kept * len(axes) + tensor.shape[len(axes) :]
        sums = np.dot(ones(dtype, count), tensor.reshape(count, -1)).reshape(shape)
    elif axes == (rank - 2,):
        sums = np.matmul(ones(dtype, *kept, count), tensor, order="C")
    return sums


def total(tensor: Array, axes: Axes, keepdim: bool = False) -> Array:
    """The sum along `axes`, as a new contiguous tensor."""
    has_blas = tensor.dtype.char in "fd"
    if axes and tensor.size and tensor.dtype.kind in "fc":
        if has_blas and tensor.size <= _SMALL:
            if (sums := _small_total(tensor, axes, keepdim)) is not None:
                return sums
        elif has_blas and tensor.flags.c_contiguous:
            sums = _contiguous_total(tensor, axes)
            return sums if keepdim else sums.squeeze(axes)
        elif count_along(tensor, axes) > _RUN:
            sums = _long_total(tensor, axes)
            return sums if keepdim else sums.squeeze(axes)
        elif tensor.size > _SMALL and tensor.shape[-1] <= _FEW and axes == (tensor.ndim - 1,):
            return folded(np.add, tensor, axes, keepdim)
    return in_rows(np.add.reduce(tensor, axes, out=..., keepdims=keepdim))


def sum_of_all(tensor: Array) -> Any:
    """A numpy scalar."""
    if tensor.dtype.char in "fd" and tensor.ndim and tensor.size <= _SMALL:
        line = tensor if tensor.ndim == 1 and tensor.size <= _RUN else tensor.ravel()
        return line.dot(ones(tensor.dtype, tensor.size))
    return np.add.reduce(tensor, None) if tensor.size <= _RUN else total(tensor, tuple(range(tensor.ndim)))[()]


def mean_of_all(tensor: Array) -> Any:
    return sum_of_all(tensor) / tensor.size


def average(tensor: Array, axes: Axes, keepdim: bool = False) -> Array:
    return applied(np.divide, total(tensor, axes, keepdim), count_along(tensor, axes))


def row_products(left: Array, right: Array) -> Array:
    """The dot products along the last dimension, which is equally long in both. `left` is conjugated."""
    run = _RUN
    if left.shape[-1] > run and left.strides[-1] == right.strides[-1] == left.itemsize:
        run = _DOT_RUN
    if left.shape[-1] <= run:
        return in_rows(np.vecdot(left, right))
    (left_runs, left_rest), (right_runs, right_rest) = (_split(each, each.ndim - 1, run) for each in (left, right))
    sums = np.vecdot(left_runs, right_runs)
    return in_rows(total(sums, (sums.ndim - 1,)) + np.vecdot(left_rest, right_rest))


def product_in_runs(left: Array, right: Array) -> Array:
    """`left @ right`, for sums of very many terms."""
    if left.ndim == 1:
        return product_in_runs(left[None], right).squeeze(-min(right.ndim, 2))
    if right.ndim == 1:
        return product_in_runs(left, right[:, None]).squeeze(-1)
    left_runs, left_rest = _split(left, left.ndim - 1, _PRODUCT_RUN)
    right_runs, right_rest = _split(right, right.ndim - 2, _PRODUCT_RUN)
    result: Array = np.matmul(left_rest, right_rest, order="C")
    reserve(result.nbytes * right_runs.shape[-3])
    sums = np.matmul(left_runs.swapaxes(-3, -2), right_runs, order="C")
    result += total(sums, (sums.ndim - 3,))
    return result


def sum_of_squares(tensor: Array, axes: Axes, keepdim: bool = False) -> Array:
    """Of the magnitudes."""
    if tensor.dtype.kind == "c":
        return total(tensor.real**2 + tensor.imag**2, axes, keepdim)
    if tensor.ndim == 1 and axes and 1 < tensor.size <= _RUN:
        return in_ones(tensor.dot(tensor), keepdim)
    if axes == (tensor.ndim - 1,) and tensor.shape[-1] >= _SHORTEST_DOT and (tensor.size > MANY or tensor.ndim == 1):
        sums = row_products(tensor, tensor)
        return sums[..., None] if keepdim else sums
    return total(tensor * tensor, axes, keepdim)
