"""Views, which are new sizes and strides for the same block, and questions about a tensor."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ndscript.runtime.core.values import CPU
from ndscript.runtime.native.items import Item, Tensor, either, fixed, listed, settled
from ndscript.runtime.native.kinds import AlwaysGivesUp
from ndscript.runtime.native.machine import blocks, python
from ndscript.runtime.native.machine.assembly import (
    BIT,
    DOUBLE,
    INT,
    WIDTHS,
    Value,
    constant,
    least,
    lifted,
    load,
    most,
    select,
    total,
)
from ndscript.runtime.native.machine.control import loop, product, require
from ndscript.runtime.native.marshalling.callbacks import natively_if
from ndscript.runtime.native.rules import Call, Declined, rule
from ndscript.runtime.native.tensors.loops import (
    Formula,
    allocate,
    axis_of,
    copy,
    is_in_rows,
    is_tensor,
    is_whole_block,
    row_strides,
)
from ndscript.runtime.native.values import lists
from ndscript.runtime.native.values.numbers import whole
from ndscript.runtime.native.values.sequences import bound, sliced
from ndscript.typesys.dtypes import code_of

_MOST_DIMENSIONS = 8


def on_tensor(call: Call) -> bool:
    return bool(call.arguments) and is_tensor(call.arguments[0])


def axis_in(tensor: Tensor | Formula, dim: Item, extra: int = 0) -> int:
    return axis_of(fixed(dim, "a dimension"), len(tensor.sizes) + extra)


def permuted(tensor: Tensor, axes: Sequence[int]) -> Tensor:
    return replace(tensor, sizes=[tensor.sizes[at] for at in axes], strides=[tensor.strides[at] for at in axes])


def narrowed(tensor: Tensor, axis: int, start: Value, count: Value, step: Value | None = None) -> Tensor:
    sizes, strides = list(tensor.sizes), list(tensor.strides)
    data = tensor.data.at(start * strides[axis], WIDTHS[tensor.element])
    sizes[axis], strides[axis] = count, strides[axis] if step is None else strides[axis] * step
    return replace(tensor, data=data, sizes=sizes, strides=strides)


def selected(tensor: Tensor, axis: int, index: Value) -> Tensor:
    """`index` must be in range."""
    rest = [other for other in range(len(tensor.sizes)) if other != axis]
    return permuted(narrowed(tensor, axis, index, constant(1)), rest)


def unsqueezed(tensor: Tensor, axis: int) -> Tensor:
    if len(tensor.sizes) >= _MOST_DIMENSIONS:
        raise Declined
    sizes, strides = list(tensor.sizes), list(tensor.strides)
    sizes.insert(axis, constant(1))
    strides.insert(axis, constant(1))
    return replace(tensor, sizes=sizes, strides=strides)


def slice_of(tensor: Tensor, axis: int, start: Item, stop: Item, step: Item) -> Tensor:
    if start is None and stop is None and (step is None or getattr(step, "known", None) == 1):
        return tensor
    require((stride := bound(step, 1)) > 0)
    first, count = sliced(tensor.sizes[axis], start, stop, stride)
    return narrowed(
        tensor, axis, select(count > 0, first, 0), count, stride if stride.known else select(count > 1, stride, 1)
    )


def numel(tensor: Tensor | Formula) -> Value:
    return product(tensor.sizes)


def only_element(tensor: Tensor | Formula) -> Value:
    if isinstance(tensor, Formula) and not tensor.sizes:
        return tensor.number
    require(numel(result := settled(tensor)).equals(1))
    return load(result.element, result.data)


def as_number(element: Value) -> Value:
    return element if element.type == BIT else element.to(DOUBLE if element.is_real else INT)


rule("dim ndimension", on_tensor)(lambda call, tensor: constant(len(tensor.sizes)))
rule("numel", on_tensor)(lambda call, tensor: numel(tensor))
rule("len", on_tensor)(lambda call, tensor: tensor.sizes[axis_of(0, len(tensor.sizes))])
rule("prim::dtype")(lambda call, tensor: constant(code_of(np.dtype(tensor.dtype))))
rule("prim::device")(lambda call, tensor: CPU)
rule("is_floating_point")(lambda call, tensor: lifted(tensor.dtype.startswith("float")))
rule("is_complex prim::is_cuda prim::is_nested prim::is_sparse prim::requires_grad")(lambda call, _: lifted(False))
rule("item")(lambda call, tensor: as_number(only_element(tensor)))
rule("Bool is_nonzero ndscript::truth", on_tensor)(lambda call, tensor: only_element(tensor).to(BIT))
rule("Int", on_tensor)(lambda call, tensor: whole(only_element(tensor)))
rule("Float", on_tensor)(lambda call, tensor: only_element(tensor).to(DOUBLE))


@rule("ScalarImplicit IntImplicit FloatImplicit")
def _implicit(call: Call, tensor: Item) -> Item:
    if tensor.sizes or (call.name == "IntImplicit" and not tensor.dtype.startswith("int")):
        raise AlwaysGivesUp
    number = as_number(only_element(tensor))
    return number.to(DOUBLE) if call.name == "FloatImplicit" else number


@rule("size", on_tensor)
def _size(call: Call, tensor: Item, *dim: Item) -> Item:
    if dim:
        return tensor.sizes[axis_in(tensor, dim[0])]
    return call.row(tensor.sizes)


@rule("ndscript::tolist")
def _to_list(call: Call, tensor: Item, depth: Value, element: str) -> Item:
    if depth.known != 1 or len(tensor.sizes) != 1 or not tensor.dtype.startswith(element):
        raise Declined
    tensor, result = settled(tensor), call.row([])
    with loop(tensor.sizes[0]) as index:
        python.spend()
        lists.append(call.translator.knowledge, result, as_number(load(tensor.element, tensor.address([index]))))
    return result


@rule("t numpy_T mT transpose swapaxes", on_tensor)
def _transpose(call: Call, tensor: Item, *dims: Item) -> Item:
    axes = list(range(rank := len(tensor.sizes)))
    if call.name in ("t", "numpy_T"):
        if rank > 2:
            raise Declined
        return permuted(settled(tensor), axes[::-1])
    one, other = (axis_in(tensor, dim) for dim in dims or (-2, -1))
    axes[one], axes[other] = other, one
    return permuted(settled(tensor), axes)


@rule("permute")
def _permute(call: Call, tensor: Item, dims: Item) -> Item:
    axes = [axis_in(tensor, dim) for dim in listed(dims)]
    if sorted(axes) != list(range(len(tensor.sizes))):
        raise AlwaysGivesUp
    return permuted(settled(tensor), axes)


rule("unsqueeze")(lambda call, tensor, dim: unsqueezed(settled(tensor), axis_in(tensor, dim, 1)))
rule("detach alias prim::data cpu", on_tensor)(lambda call, tensor: settled(tensor))


@rule("squeeze", lambda call: call.operator.overload == "dim")
def _squeeze(call: Call, tensor: Item, dim: Item) -> Item:
    """Bets that the dimension does go, as whoever wrote the call will have meant."""
    require(tensor.sizes[axis := axis_in(tensor, dim)].equals(1))
    return selected(settled(tensor), axis, constant(0))


@rule("select", on_tensor)
def _select(call: Call, tensor: Item, dim: Item, index: Value) -> Item:
    axis = axis_in(tensor, dim)
    return selected(settled(tensor), axis, lists.position(index, tensor.sizes[axis]))


rule("slice", on_tensor)(lambda call, tensor, dim, *parts: slice_of(settled(tensor), axis_in(tensor, dim), *parts))


@rule("narrow", lambda call: not call.operator.overload)
def _narrow(call: Call, tensor: Item, dim: Item, start: Value, count: Value) -> Item:
    size = tensor.sizes[axis := axis_in(tensor, dim)]
    start = lists.position(start, size)
    require((count >= 0) & (count <= size - start))
    return narrowed(settled(tensor), axis, start, count)


@rule("expand expand_as")
def _expand(call: Call, tensor: Item, like: Item, implicit: Item = None) -> Item:
    tensor, wanted = settled(tensor), like.sizes if is_tensor(like) else listed(like)
    if (extra := len(wanted) - len(tensor.sizes)) < 0:
        raise AlwaysGivesUp
    sizes, strides = list(wanted[:extra]), [constant(0)] * extra
    for size, stride, asked in zip(tensor.sizes, tensor.strides, wanted[extra:]):
        sizes.append(new := select(asked.equals(-1), size, asked))
        require(new.equals(size) | size.equals(1))
        strides.append(select(new.equals(size), stride, 0))
    for size in sizes:
        require(size >= 0)
    require(product([most(size, 1) for size in sizes]).below(1 << 48))
    return replace(tensor, sizes=sizes, strides=strides)


def in_rows(tensor: Tensor) -> Tensor:
    copy(result := allocate(tensor.dtype, tensor.sizes), tensor)
    return result


def _with_sure_layout(tensor: Tensor, ends_in_rows: Value) -> Tensor:
    """Where it is unclear whether the bytecode would copy, neither tensor may be written to: then it cannot show."""

    def frozen_copy() -> Tensor:
        result = in_rows(tensor)
        for owner in (result.owner, tensor.owner):
            blocks.add_flag(owner, blocks.FROZEN)
        blocks.add_flag(result.owner, select(ends_in_rows, 0, blocks.UNSURE))
        return result

    if len(tensor.sizes) < 2:
        return tensor
    chosen: Tensor = either(blocks.has_flag(tensor.owner, blocks.UNSURE), frozen_copy, lambda kind: tensor)
    return chosen


@rule("contiguous", lambda call: getattr(call.arguments[1], "known", None) == 0)
def _contiguous(call: Call, tensor: Item, layout: Item) -> Item:
    tensor = _with_sure_layout(settled(tensor), lifted(True))
    return either(is_in_rows(tensor.sizes, tensor.strides), lambda: tensor, lambda kind: in_rows(tensor))


def _reshaped(call: Call, tensor: Item, sizes: list[Value]) -> Item:
    if len(sizes) > _MOST_DIMENSIONS:
        raise Declined
    tensor, is_view = settled(tensor), call.name.startswith("view")
    if not is_view:
        tensor = _with_sure_layout(tensor, is_whole_block(tensor) if len(sizes) == 1 else lifted(False))
    call.arguments[0] = tensor

    def native() -> Item:
        open_sizes = total(size.equals(-1).to(INT) for size in sizes)
        given = [select(size.equals(-1), 1, size) for size in sizes]
        for size in given:
            require(size > 0)
        missing = (count := numel(tensor)) / (known := product(given))
        require((missing * known).equals(count) & (open_sizes.equals(1) | (open_sizes.equals(0) & missing.equals(1))))
        final = [select(size.equals(-1), missing, size) for size in sizes]
        return replace(tensor, sizes=final, strides=row_strides(final))

    is_plain = is_in_rows(tensor.sizes, tensor.strides) & (numel(tensor) > 0)
    return natively_if(call, is_plain & ~(blocks.has_flag(tensor.owner, blocks.UNSURE) & is_view), native)


@rule("view reshape view_as reshape_as", lambda call: call.operator.overload != "dtype")
def _view(call: Call, tensor: Item, like: Item) -> Item:
    return _reshaped(call, tensor, like.sizes if is_tensor(like) else listed(like))


@rule("flatten", lambda call: call.operator.overload == "using_ints")
def _flatten(call: Call, tensor: Item, start: Item, end: Item) -> Item:
    first, last = axis_in(tensor, start), axis_in(tensor, end)
    if first >= last:
        raise Declined
    return _reshaped(call, tensor, [*tensor.sizes[:first], constant(-1), *tensor.sizes[last + 1 :]])


@rule("unbind ndscript::rows", on_tensor)
def _unbind(call: Call, tensor: Item, dim: Item = 0) -> Item:
    axis, tensor, result = axis_in(tensor, dim), settled(tensor), call.row([])
    with loop(tensor.sizes[axis]) as index:
        python.spend(8)
        lists.append(call.translator.knowledge, result, selected(tensor, axis, index))
    return result


@rule("chunk")
def _chunk(call: Call, tensor: Item, chunks: Value, dim: Item) -> Item:
    size = tensor.sizes[axis := axis_in(tensor, dim)]
    if not 0 < (chunks.known or 0) <= 16:
        raise Declined
    each, tensor = (size + (chunks - 1)) / chunks, settled(tensor)
    require(each * (chunks - 1) < size)  # Or else there are fewer.
    return call.row([narrowed(tensor, axis, each * at, least(each, size - each * at)) for at in range(chunks.known)])


@rule("split split_with_sizes", on_tensor)
def _split(call: Call, tensor: Item, sizes: Item, dim: Item) -> Item:
    size, tensor = tensor.sizes[axis := axis_in(tensor, dim)], settled(tensor)
    if isinstance(sizes, Value):
        require((sizes > 0) & (size > 0) & (sizes < 2**62))
        result = call.row([])
        with loop(size, 0, sizes) as start:
            python.spend(8)
            lists.append(call.translator.knowledge, result, narrowed(tensor, axis, start, least(sizes, size - start)))
        return result
    pieces, used = [], constant(0)
    for count in listed(sizes):
        require((count >= 0) & (count <= size - used))
        pieces.append(narrowed(tensor, axis, used, count))
        used += count
    require(used.equals(size))
    return call.row(pieces)
