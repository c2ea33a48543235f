"""Reductions. Floats are summed in double precision, so a sum is at least as accurate as numpy's pairwise one."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from ndscript.runtime.native.items import Group, Item, Tensor, fixed, settled
from ndscript.runtime.native.kinds import ELEMENTS
from ndscript.runtime.native.machine.assembly import (
    DOUBLE,
    INT,
    Value,
    constant,
    emit,
    intrinsic,
    least,
    select,
    store,
)
from ndscript.runtime.native.machine.control import Cell, cell, loop, product, repeat, require, when
from ndscript.runtime.native.marshalling.callbacks import natively_if
from ndscript.runtime.native.rules import Call, Declined, rule
from ndscript.runtime.native.tensors import functions
from ndscript.runtime.native.tensors.elementwise import as_dtype
from ndscript.runtime.native.tensors.formulas import greater, lesser
from ndscript.runtime.native.tensors.indexing import element, every_index
from ndscript.runtime.native.tensors.loops import (
    LANES,
    Formula,
    Place,
    allocate,
    always_in_rows,
    broadcast_strides,
    combined,
    count_of,
    formula,
    lane_numbers,
    note_layout,
    of_number,
    origin,
    sweep,
)
from ndscript.runtime.native.tensors.views import axis_in, on_tensor, permuted

Source = Tensor | Formula
_LARGEST_TOP = 32


class Reducer(NamedTuple):
    combine: Callable[[Value, Value], Value]
    identity: float
    repeats: bool = True  # Whether it does no harm to meet an element twice.


SUM = Reducer(operator.add, 0, repeats=False)
_PRODUCT = Reducer(operator.mul, 1, repeats=False)


def extreme(name: str, dtype: str) -> Reducer:
    bound = {"bool": (False, True), "int32": (-(2**31), 2**31 - 1), "int64": (-(2**63), 2**63 - 1)}
    lowest, highest = bound.get(dtype, (-math.inf, math.inf))
    return Reducer(greater, lowest) if "max" in name or name == "any" else Reducer(lesser, highest)


def across_lanes(vector: Value, combine: Callable[[Value, Value], Value]) -> Value:
    while (half := vector.lanes // 2) > 1:
        masks = (", ".join(f"i32 {start + lane}" for lane in range(half)) for start in (0, half))
        vector = combine(
            *[emit(vector.type, f"shufflevector {vector}, {vector}, <{half} x i32> <{mask}>", half) for mask in masks]
        )
    return combine(vector.lane(0), vector.lane(1))


def reduced(
    item: Source, axes: Sequence[int], reducer: Reducer, dtype: str, finish: Callable[[Value], Value] = lambda x: x
) -> Source:
    """The result keeps its dimensions, unless all are reduced. `finish` gets each total before it is rounded."""
    source, sizes, rank = formula(item), item.sizes, len(item.sizes)
    count_of(sizes, source.dtype)
    kept = [axis for axis in range(rank) if axis not in axes]
    output = (
        allocate(dtype, [constant(1) if axis in axes else size for axis, size in enumerate(sizes)]) if kept else None
    )
    working = ELEMENTS[source.dtype] if reducer.repeats else DOUBLE if dtype.startswith("float") else INT
    identity = constant(reducer.identity, working, LANES)
    strides = broadcast_strides([*source.leaves, *([output] if output else [])])
    total, scalar = cell(identity), Cell(ELEMENTS[dtype])

    def include(place: Place) -> None:
        value = source.compute(place).to(working)
        if rank - 1 in axes and not reducer.repeats:
            value = select(lane_numbers() < place.count, value, identity)
        total.set(reducer.combine(total.get(), value))

    def reduce_one(outer: Place) -> None:
        total.set(identity)
        sweep(sizes, sorted(axes), outer, include)
        result = finish(across_lanes(total.get(), reducer.combine) if rank - 1 in axes else total.get())
        result = result.to(ELEMENTS[dtype])
        if output is None:
            scalar.set(result)
        elif rank - 1 in axes:
            store(result, output.address(outer.indices))
        else:
            outer.write(output, result)

    sweep(sizes, kept, origin(rank, strides), reduce_one)
    if output is None:
        return of_number(dtype, scalar.get())
    note_layout(output, source.models)
    return output


def _shaped(call: Call, result: Source, axes: Sequence[int]) -> Source:
    rank = len(call.arguments[0].sizes)
    if fixed(call.named("keepdim", False), "`keepdim`"):
        return result if result.sizes else of_number(result.dtype, formula(result).number, [constant(1)] * rank)
    return permuted(settled(result), [axis for axis in range(rank) if axis not in axes]) if result.sizes else result


def _axes(call: Call) -> list[int]:
    tensor, dim = call.arguments[0], call.named("dim")
    if not tensor.sizes or call.named("dtype") is not None:
        raise Declined
    if dim is None:
        return list(range(len(tensor.sizes)))
    if not isinstance(dim, Value | Group):
        raise Declined
    axes = [axis_in(tensor, one) for one in ([dim] if isinstance(dim, Value) else dim.items)]
    if len(set(axes)) != len(axes) or not axes:
        raise Declined
    return axes


def size_along(tensor: Source, axes: Sequence[int]) -> Value:
    """It must not be zero: operators differ in what they make of that."""
    require((count := product([tensor.sizes[axis] for axis in axes])) > 0)
    return count


def _float(tensor: Source) -> str:
    if not tensor.dtype.startswith("float"):
        raise Declined
    return tensor.dtype


def reusable(item: Source) -> Source:
    """For what is gone through more than once."""
    return item.settled() if isinstance(item, Formula) and item.operations > 1 else item


def mean(tensor: Source, axes: Sequence[int], dtype: str | None = None) -> Source:
    count = size_along(tensor, axes).to(DOUBLE)
    return reduced(tensor, axes, SUM, dtype or _float(tensor), lambda total: total / count)


def deviations(tensor: Source, axes: Sequence[int]) -> Source:
    """From the mean, which is taken off in two parts: its rounding would show beside a small spread."""
    dtype = _float(tensor)
    if dtype == "float32":
        exact = mean(tensor, axes, "float64")
        centre: Source = settled(as_dtype(exact, dtype))
        rest: Source = settled(as_dtype(combined("float64", lambda x, y: x - y.to(DOUBLE), exact, centre), dtype))
    else:
        centre = mean(tensor, axes)
        rest = mean(combined(dtype, operator.sub, tensor, centre), axes)
    return combined(dtype, lambda x, first, second: x - first - second, tensor, centre, rest)


def mean_square(tensor: Source, axes: Sequence[int], correction: Value | None = None, root: bool = False) -> Source:
    """The squares are doubles, since their root may fit a float32 where they do not."""
    count = size_along(tensor, axes).to(DOUBLE)
    if correction is not None:
        require((count := count - correction.to(DOUBLE)) > 0)
    squares = combined("float64", lambda x: x.to(DOUBLE) * x.to(DOUBLE), tensor)
    return reduced(squares, axes, SUM, tensor.dtype, lambda x: intrinsic("sqrt", x / count) if root else x / count)


@rule("sum prod", on_tensor)
def _sum(call: Call, tensor: Source, *options: Item) -> Item:
    axes, dtype = _axes(call), tensor.dtype if tensor.dtype.startswith("float") else "int64"
    if call.name == "prod" and dtype == "float32":
        raise Declined  # It would overflow later in double precision.
    return _shaped(call, reduced(tensor, axes, SUM if call.name == "sum" else _PRODUCT, dtype), axes)


@rule("mean")
def _mean(call: Call, tensor: Source, *options: Item) -> Item:
    axes = _axes(call)
    return _shaped(call, mean(tensor, axes), axes)


@rule("var std")
def _variance(call: Call, tensor: Source, *options: Item) -> Item:
    axes, tensor, correction = _axes(call), reusable(tensor), call.named("unbiased", call.named("correction"))
    correction = constant(1) if correction is None else correction
    return _shaped(call, mean_square(deviations(tensor, axes), axes, correction, call.name == "std"), axes)


@rule("norm linalg_vector_norm")
def _norm(call: Call, tensor: Source, *options: Item) -> Item:
    order = getattr(call.named("p", call.named("ord", constant(2))), "known", None)
    if order not in (1, 2):
        raise Declined
    axes, terms = _axes(call), combined(_float(tensor), abs if order == 1 else lambda x: x * x, tensor)
    result = reduced(terms, axes, SUM, terms.dtype, lambda x: x if order == 1 else intrinsic("sqrt", x))
    return _shaped(call, result, axes)


@rule("any all", on_tensor)
def _any(call: Call, tensor: Source, *options: Item) -> Item:
    axes = _axes(call)
    return _shaped(call, reduced(as_dtype(tensor, "bool"), axes, extreme(call.name, "bool"), "bool"), axes)


@rule("max min amax amin argmax argmin", lambda call: on_tensor(call) and call.named("other") is None)
def _extreme(call: Call, tensor: Source, *options: Item) -> Item:
    axes, sizes = _axes(call), tensor.sizes
    wants_place = call.name.startswith("arg") or call.operator.overload == "dim"
    if tensor.dtype == "bool" and wants_place:
        raise Declined
    size_along(tensor, axes)
    tensor = reusable(tensor) if wants_place else tensor
    best = reduced(tensor, axes, extreme(call.name, tensor.dtype), tensor.dtype)
    if not wants_place:
        return _shaped(call, best, axes)

    def flat_index(place: Place) -> Value:
        index = constant(0)
        for axis in axes:
            index = index * sizes[axis] + place.index(axis, sizes)
        return index

    indices = Formula("int64", sizes, flat_index, is_positional=True)
    is_signed = not call.name.startswith("arg") and tensor.dtype.startswith("float")

    def hit(x: Value, top: Value, at: Value) -> Value:
        """Of 0.0 and -0.0 the first is wanted, so a sign rides in the lowest bit of the index."""
        if is_signed:
            at = select(intrinsic("copysign", constant(1, x.type, x.lanes), x) < 0, at * 2 + 1, at * 2)
        return select(x.equals(top) | x.is_nan(), at, 2**63 - 1)

    first = reduced(combined("int64", hit, tensor, best, indices), axes, extreme("min", "int64"), "int64")
    if is_signed:
        best = combined(best.dtype, lambda top, at: select((at & 1).equals(1), -abs(top), abs(top)), best, first)
        first = combined("int64", lambda at: at >> 1, first)
    first = _shaped(call, first, axes)
    return first if call.name.startswith("arg") else call.pair(settled(_shaped(call, best, axes)), settled(first))


@rule("softmax log_softmax logsumexp", on_tensor)
def _softmax(call: Call, tensor: Source, *options: Item) -> Item:
    axes, dtype, tensor = _axes(call), _float(tensor), reusable(tensor)
    size_along(tensor, axes)
    top = reduced(tensor, axes, extreme("max", dtype), dtype)
    if call.name == "logsumexp":
        top = settled(combined(dtype, lambda x: select(abs(x).equals(math.inf), 0, x), top))
    grown: Source = combined(dtype, lambda x, top: functions.exp(x - top), tensor, top)
    if call.name == "softmax":
        grown = settled(always_in_rows(formula(grown)))
        return combined(dtype, operator.mul, grown, reduced(grown, axes, SUM, dtype, lambda total: 1 / total))
    logarithm = reduced(grown, axes, SUM, dtype, lambda total: functions.from_c("log", total))
    if call.name == "log_softmax":
        return always_in_rows(combined(dtype, lambda x, top, rest: x - top - rest, tensor, top, logarithm))
    return _shaped(call, combined(dtype, operator.add, top, logarithm), axes)


@rule("cumsum")
def _running_sum(call: Call, tensor: Source, *options: Item) -> Item:
    (axis,), source = _axes(call), settled(tensor)
    result = allocate(source.dtype if source.dtype.startswith("float") else "int64", source.sizes)
    with every_index(source.sizes[:axis] + source.sizes[axis + 1 :]) as at:
        total = cell(constant(0, DOUBLE if result.dtype.startswith("float") else INT))
        with every_index([source.sizes[axis]]) as (index,):
            total.set(total.get() + element(source, place := [*at[:axis], index, *at[axis:]]).to(total.type))
            store(total.get().to(result.element), result.address(place))
    note_layout(result, [source])
    return result


@rule("topk", lambda call: len(call.arguments[0].sizes) == 1 and call.arguments[0].dtype != "bool")
def _top(call: Call, tensor: Source, count: Value, dim: Item, largest: Value, is_sorted: Value) -> Item:
    """Keeps one more than is asked for, to see ties. Those, and nan, are left to the operator's own order."""
    axis_in(tensor, dim)
    call.arguments[0] = source = settled(tensor)
    values, indices = (allocate(dtype, [constant(_LARGEST_TOP + 2)]) for dtype in (source.dtype, "int64"))
    is_clear, held = cell(is_sorted & (count > 0) & (count <= least(source.sizes[0], _LARGEST_TOP))), cell(0)
    with when(is_clear.get()):
        with every_index(source.sizes) as at:
            value, slot = element(source, at), cell(held.get())
            is_clear.set(is_clear.get() & ~value.is_nan())
            with repeat() as leave:
                leave(slot.get().equals(0))
                before = element(values, [slot.get() - 1])
                leave(~select(largest, value > before, value < before))
                store(before, values.address([slot.get()]))
                store(element(indices, [slot.get() - 1]), indices.address([slot.get()]))
                slot.set(slot.get() - 1)
            store(value, values.address([slot.get()]))
            store(at[0], indices.address([slot.get()]))
            held.set(least(held.get() + 1, count + 1))
        with loop(held.get(), 1) as index:
            is_clear.set(is_clear.get() & element(values, [index]).differs(element(values, [index - 1])))
    return natively_if(call, is_clear.get(), lambda: call.pair(*[replace(t, sizes=[count]) for t in (values, indices)]))
