"""Going through ranges, lists, strings and tuples, and the built-ins that do so."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

from ndscript.runtime.native import kinds
from ndscript.runtime.native.items import Group, Item, Reference, Walk, item_kind, kind_of, scope, unwrapped
from ndscript.runtime.native.kinds import FROM_HOST, Unsupported
from ndscript.runtime.native.machine import python
from ndscript.runtime.native.machine.assembly import (
    DOUBLE,
    INT,
    Value,
    constant,
    least,
    lifted,
    select,
)
from ndscript.runtime.native.machine.control import cell, loop, require
from ndscript.runtime.native.rules import Call, Declined, rule
from ndscript.runtime.native.values import lists, strings
from ndscript.runtime.native.values.ordering import less, sort, truth
from ndscript.typesys import types

if TYPE_CHECKING:
    from ndscript.runtime.native.translator import Translator


def walk_of(translator: Translator, item: Item) -> Walk:
    item = translator.text(item) if isinstance(item, str) else unwrapped(item)
    if isinstance(item, Walk):
        return item
    if isinstance(item, Group):
        items = item.items
        if item.sites and FROM_HOST not in item.sites and translator.knowledge.join_all(map(kind_of, items)):
            raise translator.knowledge.make_real(item.sites)
        return Walk(constant(len(items)), lambda index: items[index.known], [item], unrolled=True)
    if isinstance(item, Reference) and item.store.type is types.STR:
        return Walk(item.length, lambda index: strings.part(item, index, constant(1)), [item])
    if isinstance(item, Reference) and isinstance(item.store.type, types.ListType):
        return Walk(item.length, item.item, [item], lambda index: index >= item.length)
    raise Unsupported("it goes through a dict, a set or an object")


def each(call: Call, source: Item, use: Callable[[Item], None]) -> None:
    """For a built-in, which changes nothing meanwhile."""
    if isinstance(source, Reference) and item_kind(source.store) is None:
        return require(source.length.equals(0))
    walk = walk_of(call.translator, source)
    for position in range(walk.count.known) if walk.unrolled else ():
        use(walk.item(constant(position)))
    if not walk.unrolled:
        with loop(walk.count) as index, scope():
            python.spend()
            require(~walk.is_over(index))
            use(walk.item(index))
    return None


def _count(start: Value, stop: Value, step: Value) -> Value:
    require(step.differs(0))
    low, high = select(step > 0, start, stop), select(step > 0, stop, start)
    require((high <= low) | (high - low > 0))
    require(abs(step) > 0)
    return select(high > low, (high - low - 1) / abs(step) + 1, 0)


@rule("ndscript::range")
def _range(call: Call, start: Value, stop: Value, step: Value) -> Item:
    return Walk(_count(start, stop, step), lambda index: start + index * step, [])


rule("__range_length")(lambda call, *bounds: _count(*bounds))


@rule("ndscript::drawn")
def _drawn(call: Call, source: Item) -> Item:
    """Under limits, each item that a built-in draws from an iterator is a step."""
    raise Unsupported("a built-in draws from an iterator, and steps are counted")


@rule("ndscript::enumerate")
def _enumerate(call: Call, source: Item, start: Value) -> Item:
    inner = walk_of(call.translator, source)

    def item(index: Value) -> Item:
        require(start + index >= start)
        return Group([start + index, inner.item(index)], types.ANY)

    return Walk(inner.count, item, inner.sources, inner.is_over, inner.unrolled)


@rule("ndscript::zip")
def _zip(call: Call, sources: Item, strict: Value) -> Item:
    if not isinstance(sources, Group):
        raise Unsupported("the number of things that it zips is known only as the code runs")
    walks = [walk_of(call.translator, source) for source in sources.items]
    if not walks or strict.known is not False:
        raise Unsupported("it uses a strict or empty `zip`")
    counts = [walk.count for walk in walks if walk.unrolled] or [walk.count for walk in walks]
    for other in counts[1:]:
        counts[0] = least(counts[0], other)

    def is_over(index: Value) -> Value:
        over = lifted(False)
        for walk in walks:
            over |= walk.is_over(index) | (index >= walk.count)
        return over

    return Walk(
        counts[0],
        lambda index: Group([walk.item(index) for walk in walks], types.ANY),
        [source for walk in walks for source in walk.sources],
        is_over,
        any(walk.unrolled for walk in walks),
    )


@rule("ndscript::reversed")
def _reversed(call: Call, source: Item) -> Item:
    if isinstance(source, Walk) and source.sources:
        raise Unsupported("it reverses an iterator")
    inner = walk_of(call.translator, source)
    last = inner.count - 1
    return Walk(
        inner.count,
        lambda index: inner.item(last - index),
        inner.sources,
        lambda index: inner.is_over(last - index),
        inner.unrolled,
    )


@rule("list ndscript::sorted sorted")
def _collect(call: Call, source: Item, key: Item = None, reverse: Value | None = None) -> Item:
    if key is not None or not isinstance(call.result, types.ListType):
        raise Declined
    if isinstance(source, Group) and call.name == "list":
        return call.row(source.items)
    result = call.row([])
    each(call, source, lambda item: lists.append(call.translator.knowledge, result, item))
    if call.name == "sorted":
        sort(result, lifted(False) if reverse is None else reverse)
    return result


def _of_numbers(call: Call) -> bool:
    return call.result in kinds.NUMBERS and types.TENSOR not in (*call.types[:1], *call.types[0].parts)


@rule("sum ndscript::sum", _of_numbers)
def _sum(call: Call, source: Item, start: Value | None = None) -> Item:
    type_ = DOUBLE if call.result is types.FLOAT else INT
    total, lost = cell(constant(0, type_) if start is None else start.to(type_)), cell(0.0)
    compensates = type_ == DOUBLE and sys.version_info >= (3, 12)  # As Python's own `sum` does from then on.

    def add(item: Value) -> None:
        before, item = total.get(), item.to(type_)
        total.set(after := before + item)
        if compensates:
            lost.set(lost.get() + select(abs(before) >= abs(item), (before - after) + item, (item - after) + before))

    each(call, source, add)
    if not compensates:
        return total.get()
    return select(lost.get().differs(0) & (abs(lost.get()) < math.inf), total.get() + lost.get(), total.get())


@rule("prim::min prim::max", lambda call: _of_numbers(call) and len(call.arguments) == 1)
@rule("ndscript::min ndscript::max", lambda call: _of_numbers(call) and call.arguments[1:] == [None])
def _extreme(call: Call, source: Item, key: None = None) -> Item:
    best, is_first = cell(constant(0, kinds.NUMBERS[call.result])), cell(True)

    def consider(item: Value) -> None:
        if item.type != best.type:
            raise Unsupported("it takes the least or greatest of numbers of several types")
        better = less(item, best.get()) if call.name == "min" else less(best.get(), item)
        best.set(select(is_first.get() | better, item, best.get()))
        is_first.set(False)

    each(call, source, consider)
    require(~is_first.get())
    return best.get()


@rule("any all ndscript::any ndscript::all", _of_numbers)
def _any_or_all(call: Call, source: Item) -> Item:
    is_all, found = call.name == "all", cell(False)
    each(call, source, lambda item: found.set(found.get() | (truth(item) ^ is_all)))
    return found.get() ^ is_all
