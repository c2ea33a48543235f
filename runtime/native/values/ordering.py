"""Comparing values as Python does, and what is built on that: truth, searching and sorting."""

from __future__ import annotations

import enum
from typing import Any

from ndscript.runtime.core.values import Device
from ndscript.runtime.native.items import (
    ITEMS,
    Deferred,
    Group,
    Item,
    Maybe,
    Reference,
    Tensor,
    item_kind,
    read,
    unwrapped,
    width,
    write,
)
from ndscript.runtime.native.kinds import Store, Unsupported
from ndscript.runtime.native.machine import blocks, python
from ndscript.runtime.native.machine.assembly import (
    BIT,
    POINTER,
    Value,
    copy_bytes,
    least,
    lifted,
    load,
    select,
)
from ndscript.runtime.native.machine.control import cell, choose, loop, repeat, require, search, subroutine, when
from ndscript.runtime.native.rules import Call, Declined, rule
from ndscript.runtime.native.values.numbers import COMPARISONS, common, exactly
from ndscript.typesys import types


def is_sequence(item: Item) -> bool:
    return isinstance(item, Reference) and isinstance(item.store.type, types.ListType | types.StringType)


def _paired(call: Call, one: Item, other: Item) -> tuple[Item, Item]:
    """Strings get blocks, and so does a list that is compared with one that has."""
    if isinstance(one, str) and isinstance(other, str):
        return one, other
    if is_sequence(one) or is_sequence(other):
        one, other = (
            call.text(item) if isinstance(item, str) else call.translator.real_list(item) if item is not None else item
            for item in (one, other)
        )
    return one, other


def _numbers(one: Value, other: Value) -> tuple[Value, Value]:
    require(~(one.is_nan() | other.is_nan()))  # In a container, Python would go by which object a nan is.
    return common(one, other, exactly)


def equal(one: Item, other: Item) -> Value:
    if isinstance(one, Maybe) or isinstance(other, Maybe):
        maybe, rest = (one, other) if isinstance(one, Maybe) else (other, one)
        return choose(maybe.present, lambda: equal(maybe.value, rest), lambda: equal(None, rest))
    if one is None or other is None:
        return lifted(one is other)
    if isinstance(one, Value) and isinstance(other, Value):
        return Value.equals(*_numbers(one, other))
    if isinstance(one, Group) and isinstance(other, Group) and bool(one.sites) == bool(other.sites):
        same = lifted(len(one.items) == len(other.items))
        for pair in zip(one.items, other.items):
            same &= equal(*pair)
        return same
    if is_sequence(one) and is_sequence(other) and one.store.type is other.store.type:
        return choose(
            one.length.equals(other.length),
            lambda: _common_length(one.store, one.block, other.store, other.block).equals(one.length),
            lambda: lifted(False),
        )
    if type(one) is type(other) and isinstance(one, str | enum.Enum | Device):
        return lifted(one == other)
    raise Unsupported("it compares values that have no machine code for that")


@subroutine
def _common_length(kind: Store, block: Value, other_kind: Store, other_block: Value) -> Value:
    one, other = Reference(kind, block), Reference(other_kind, other_block)
    count = search(least(one.length, other.length), lambda index: ~equal(one.item(index), other.item(index)))
    python.spend(count)
    return count


def less(one: Item, other: Item) -> Value:
    if isinstance(one, Value) and isinstance(other, Value):
        left, right = _numbers(one, other)
        return left < right
    if isinstance(one, Group) and isinstance(other, Group) and one.type is other.type is types.ANY:
        result = lifted(len(one.items) < len(other.items))
        for pair in reversed(list(zip(one.items, other.items))):
            result = select(equal(*pair), result, less(*pair))
        return result
    if is_sequence(one) and is_sequence(other) and one.store.type is other.store.type:
        index = _common_length(one.store, one.block, other.store, other.block)
        differ = index < least(one.length, other.length)
        return choose(differ, lambda: less(one.item(index), other.item(index)), lambda: one.length < other.length)
    if isinstance(one, str) and isinstance(other, str):
        return lifted(one < other)
    raise Unsupported("it orders values that have no machine code for that")


def _has_no_tensors(call: Call) -> bool:
    return not any(isinstance(item, Tensor | Deferred) for item in call.arguments) and call.result is types.BOOL


@rule(" ".join(f"{name} ndscript::{name}" for name in COMPARISONS), _has_no_tensors)
def _compare(call: Call, one: Item, other: Item) -> Item:
    if not (isinstance(one, Maybe) or isinstance(other, Maybe)):
        one, other = _paired(call, one, other)
    elif isinstance(one, str) or isinstance(other, str):
        one, other = (call.text(item) if isinstance(item, str) else item for item in (one, other))
    if call.name in ("eq", "ne"):
        return equal(one, other) ^ (call.name == "ne")
    return less(*((one, other) if call.name in ("lt", "ge") else (other, one))) ^ (call.name in ("le", "ge"))


@rule("__is__ __isnot__")
def _is(call: Call, one: Item, other: Item) -> Item:
    if one is None or other is None or (isinstance(one, enum.Enum) and isinstance(other, enum.Enum)):
        same = equal(one, other) if type(one) is type(other) or None in (one, other) else lifted(False)
    elif isinstance(one, Reference) and isinstance(other, Reference) and one.store.type is not types.STR:
        same = one.block.equals(other.block)
    else:
        raise Declined
    return same ^ (call.name == "__isnot__")


def truth(item: Item) -> Value:
    if isinstance(item, Maybe):
        return choose(item.present, lambda: truth(item.value), lambda: lifted(False))
    if isinstance(item, Value):
        return item.to(BIT)
    if isinstance(item, Reference) and not isinstance(item.store.type, types.ClassType):
        return item.length > 0
    if item is None or isinstance(item, str) or (isinstance(item, Group) and (item.sites or item.type is types.ANY)):
        return lifted(bool(item.items if isinstance(item, Group) else item))
    raise Unsupported("it takes the truth of a value that has no machine code for that")


rule("ndscript::truth", _has_no_tensors)(lambda call, item: truth(item))
rule("_unwrap_optional prim::unchecked_unwrap_optional")(lambda call, item: unwrapped(item))


@rule("prim::EnumValue prim::EnumName", lambda call: isinstance(call.arguments[0], enum.Enum))
def _member(call: Call, member: enum.Enum) -> Item:
    found: Any = member._value_ if call.name == "EnumValue" else member._name_
    return found if isinstance(found, str) else lifted(found)


def find(call: Call, container: Reference, wanted: Item) -> Value:
    """The length, if it is not there."""
    wanted = call.text(wanted) if isinstance(wanted, str) else wanted
    if item_kind(container.store) is None:
        return container.length
    index = search(container.length, lambda index: equal(container.item(index), wanted))
    python.spend(index)
    return index


@subroutine
def _merge_sort(kind: Store, block: Value, reverse: Value) -> None:
    """Stable, as Python's is, in either direction."""
    container = Reference(kind, block)
    count, inner, size = container.length, container.item_kind, width(container.item_kind)
    spare = blocks.allocate(count * size)
    source, target, run = cell(load(POINTER, block, ITEMS)), cell(spare.at(blocks.BODY)), cell(1)
    with repeat() as leave:
        leave(run.get() >= count)
        python.spend(count * 4)
        with loop(count, 0, run.get() * 2) as start:
            middle, stop = least(start + run.get(), count), least(start + run.get() * 2, count)
            left, right = cell(start), cell(middle)
            with loop(stop, start) as index:
                takes_right = cell(left.get() >= middle)
                with when((left.get() < middle) & (right.get() < stop)):
                    early, late = (select(reverse, a.get(), b.get()) for a, b in ((left, right), (right, left)))
                    takes_right.set(less(*[read(inner, source.get().at(at, size)) for at in (early, late)]))
                chosen = select(takes_right.get(), right.get(), left.get())
                write(read(inner, source.get().at(chosen, size)), target.get().at(index, size))
                right.set(right.get() + takes_right.get().to(count.type))
                left.set(left.get() + (~takes_right.get()).to(count.type))
        sorted_so_far = target.get()
        target.set(source.get())
        source.set(sorted_so_far)
        run.set(run.get() * 2)
    copy_bytes(load(POINTER, block, ITEMS), source.get(), count * size)
    blocks.free(spare)


def sort(container: Reference, reverse: Value) -> None:
    if item_kind(container.store):
        _merge_sort(container.store, container.block, reverse)
