"""Products and inverses of small matrices. Large ones go to numpy's BLAS, which the cost of a call no longer hurts."""

from __future__ import annotations

import math
import operator
from dataclasses import replace

from ndscript.runtime.native.items import Item, Tensor, settled
from ndscript.runtime.native.machine import python
from ndscript.runtime.native.machine.assembly import (
    DOUBLE,
    Value,
    constant,
    least,
    lifted,
    load,
    most,
    select,
    store,
)
from ndscript.runtime.native.machine.control import cell, loop, require, scratch, subroutine, when
from ndscript.runtime.native.marshalling.callbacks import natively_if
from ndscript.runtime.native.rules import Call, Declined, rule
from ndscript.runtime.native.tensors.formulas import greater, lesser
from ndscript.runtime.native.tensors.functions import multiply_add
from ndscript.runtime.native.tensors.indexing import element, every_index
from ndscript.runtime.native.tensors.loops import (
    LANES,
    allocate,
    broadcast,
    combined,
    copy,
    is_tensor,
    load_lanes,
    store_lanes,
)
from ndscript.runtime.native.tensors.reductions import across_lanes
from ndscript.runtime.native.tensors.views import permuted, selected, unsqueezed

_RANKS = {"mm": (2, 2), "mv": (2, 1), "dot": (1, 1), "bmm": (3, 3)}
_FEW_PRODUCTS = 16_000  # Multiplications, for which calling BLAS takes longer than it saves.
_FEW_FOR_A_VECTOR = 200_000  # Here memory is the limit, and BLAS has little to gain.
_MOST_TERMS = 1024  # Of a sum in float32. These loops add them in a row, which loses the digits of a longer one.
_LARGEST_INVERSE = 12
_COLUMNS = 4


def _by_dot_products(result: Tensor, left: Tensor, right: Tensor) -> None:
    """For a left factor in rows and a right one in columns, as a layer's transposed weights are."""
    (rows, inner), columns, type_ = left.sizes, right.sizes[1], result.element
    whole = inner & -LANES
    with loop(rows) as row, loop(columns, 0, _COLUMNS) as first:
        chosen = [least(first + offset, columns - 1) for offset in range(_COLUMNS)]
        vectors = [cell(constant(0, type_, LANES)) for _ in chosen]
        with loop(whole, 0, LANES) as at:
            factor = load(type_, left.address([row, at]), 0, LANES)
            for column, total in zip(chosen, vectors):
                total.set(multiply_add(factor, load(type_, right.address([at, column]), 0, LANES), total.get()))
        totals = [cell(across_lanes(total.get(), operator.add)) for total in vectors]
        with loop(inner, whole) as at:
            for column, total in zip(chosen, totals):
                total.set(multiply_add(element(left, [row, at]), element(right, [at, column]), total.get()))
        for column, total in zip(chosen, totals):
            store(total.get(), result.address([row, column]))


def _by_rows(result: Tensor, left: Tensor, right: Tensor) -> None:
    (rows, inner), columns = left.sizes, right.sizes[1]
    with loop(columns, 0, LANES) as column, loop(rows, 0, _COLUMNS) as first:
        chosen, count = [least(first + offset, rows - 1) for offset in range(_COLUMNS)], least(columns - column, LANES)
        totals = [cell(constant(0, result.element, LANES)) for _ in chosen]
        with loop(inner) as at:
            factor = load_lanes(result.element, right.address([at, column]), right.strides[1], count)
            for row, total in zip(chosen, totals):
                total.set(multiply_add(factor, element(left, [row, at]), total.get()))
        for row, total in zip(chosen, totals):
            store_lanes(total.get(), result.address([row, column]), constant(1), count)


@subroutine
def _multiply(dtype: str, *parts: Value) -> None:
    target, first, second, rows, inner, columns, *strides = parts
    one = constant(1)
    result = Tensor(dtype, target, target, [rows, columns], [columns, one])
    left, right = (
        Tensor(dtype, first, first, [rows, inner], strides[:2]),
        Tensor(dtype, second, second, [inner, columns], strides[2:]),
    )
    python.spend(8 + (rows * inner * columns >> 2))
    with when(has_runs := strides[1].equals(1) & strides[2].equals(1) & ((inner >= LANES) | columns.equals(1))):
        _by_dot_products(result, replace(left, strides=[strides[0], one]), replace(right, strides=[one, strides[3]]))
    with when(~has_runs):
        _by_rows(result, left, right)


def _matmul(left: Tensor, right: Tensor) -> Tensor:
    if len(left.sizes) == 1:
        result = _matmul(unsqueezed(left, 0), right)
        return selected(result, max(len(result.sizes) - 2, 0) if right.sizes[1:] else 0, constant(0))
    if len(right.sizes) == 1:
        result = _matmul(left, unsqueezed(right, 1))
        return selected(result, len(result.sizes) - 1, constant(0))
    require(left.sizes[-1].equals(right.sizes[-2]))
    batch = broadcast(left.sizes[:-2], right.sizes[:-2])
    result = allocate(left.dtype, [*batch, left.sizes[-2], right.sizes[-1]])
    with every_index(batch) as at:
        starts = [
            tensor.address([select(size.equals(1), 0, i) for size, i in zip(tensor.sizes[-3::-1], at[::-1])][::-1])
            for tensor in (result, left, right)
        ]
        _multiply(result.dtype, *starts, *left.sizes[-2:], right.sizes[-1], *left.strides[-2:], *right.strides[-2:])
    return result


def _product(call: Call, left: Tensor, right: Tensor) -> Item:
    if left.dtype != right.dtype or not left.dtype.startswith("float") or not (left.sizes and right.sizes):
        raise Declined
    rows, columns = (
        tensor.sizes[axis].to(DOUBLE) if tensor.sizes[1:] else constant(1, DOUBLE)
        for tensor, axis in ((left, -2), (right, -1))
    )
    work = most(rows, 1) * most(columns, 1) * most(left.sizes[-1], 1).to(DOUBLE)
    for size in broadcast(left.sizes[:-2], right.sizes[:-2]):
        work *= size.to(DOUBLE)
    limit = select(least(rows, columns) < 2, float(_FEW_FOR_A_VECTOR), float(_FEW_PRODUCTS))
    is_short = left.sizes[-1] <= _MOST_TERMS if left.dtype == "float32" else lifted(True)
    return natively_if(call, (work <= limit) & is_short, lambda: _matmul(left, right))


@rule("matmul mm mv dot bmm")
def _matrix_product(call: Call, *factors: Item) -> Item:
    ranks = tuple(len(factor.sizes) for factor in factors)
    if ranks != _RANKS.get(call.name, ranks):
        raise Declined
    call.arguments[:] = left, right = list(map(settled, factors))
    if call.name == "bmm":
        require(left.sizes[0].equals(right.sizes[0]))
    return _product(call, left, right)


@rule("linear")
def _linear(call: Call, tensor: Item, weight: Item, bias: Item) -> Item:
    """The bias is added by the formula that comes next, if there is one."""
    has_plain_bias = is_tensor(bias) and len(bias.sizes) == 1 and bias.dtype == weight.dtype
    if len(weight.sizes) != 2 or not (bias is None or has_plain_bias):
        raise Declined
    tensor, weight = settled(tensor), settled(weight)
    result = _product(replace(call, arguments=[tensor, weight, None]), tensor, permuted(weight, [1, 0]))
    if bias is None:
        return result
    require(bias.sizes[0].equals(weight.sizes[0]))
    return combined(result.dtype, operator.add, result, bias)


@rule(
    "outer",
    lambda call: (
        [(len(item.sizes), item.dtype) for item in call.arguments] in ([(1, "float32")] * 2, [(1, "float64")] * 2)
    ),
)
def _outer(call: Call, left: Item, right: Item) -> Item:
    return combined(left.dtype, operator.mul, unsqueezed(settled(left), 1), right)


@subroutine
def _invert(dtype: str, data: Value, size: Value) -> Value:
    """Gauss-Jordan elimination in place. Says whether the pivots were so alike that rounding does not matter."""
    matrix = Tensor(dtype, data, data, [size, size], [size, constant(1)])
    swaps = scratch(8 * _LARGEST_INVERSE)
    smallest, largest = cell(constant(math.inf, matrix.element)), cell(constant(0, matrix.element))

    def swap(one: list[Value], other: list[Value]) -> None:
        first, second = element(matrix, one), element(matrix, other)
        store(second, matrix.address(one))
        store(first, matrix.address(other))

    with loop(size) as step:
        best = cell(step)
        with loop(size, step + 1) as row:
            is_larger = abs(element(matrix, [row, step])) > abs(element(matrix, [best.get(), step]))
            best.set(select(is_larger, row, best.get()))
        store(best.get(), swaps.at(step, 8))
        with loop(size) as column:
            largest.set(greater(largest.get(), abs(element(matrix, [best.get(), column]))))
            swap([step, column], [best.get(), column])
        smallest.set(lesser(smallest.get(), abs(pivot := element(matrix, [step, step]))))
        store(constant(1, matrix.element), matrix.address([step, step]))
        with loop(size) as column:
            store(element(matrix, [step, column]) / pivot, matrix.address([step, column]))
        with loop(size) as row, when(row.differs(step)):
            factor = element(matrix, [row, step])
            store(constant(0, matrix.element), matrix.address([row, step]))
            with loop(size) as column:
                rest = element(matrix, [row, column]) - factor * element(matrix, [step, column])
                store(rest, matrix.address([row, column]))
    with loop(size) as back, loop(size) as row:
        swap([row, step := size - 1 - back], [row, load(size.type, swaps.at(step, 8))])
    return smallest.get() > largest.get() * (1e-5 if dtype == "float64" else 0.05)


@rule("linalg_inv inverse", lambda call: len(call.arguments[0].sizes) == 2)
def _inverse(call: Call, matrix: Item) -> Item:
    if not matrix.dtype.startswith("float"):
        raise Declined
    call.arguments[0] = matrix = settled(matrix)
    require((size := matrix.sizes[0]).equals(matrix.sizes[1]))
    result, is_sound = allocate(matrix.dtype, [least(size, _LARGEST_INVERSE)] * 2), cell(False)
    with when(size <= _LARGEST_INVERSE):
        copy(result, matrix)
        is_sound.set(_invert(matrix.dtype, result.data, size))
    return natively_if(call, is_sound.get(), lambda: result)
