"""The operators of lists and tuples."""

from __future__ import annotations

from ndscript.runtime.native import kinds
from ndscript.runtime.native.items import (
    LENGTH,
    Group,
    Item,
    Maybe,
    Reference,
    Walk,
    item_kind,
    own,
    release_items,
    retain,
    width,
    write,
)
from ndscript.runtime.native.kinds import ITEM, AlwaysGivesUp
from ndscript.runtime.native.machine import python
from ndscript.runtime.native.machine.assembly import INT, Value, constant, least, lifted, most, select, store
from ndscript.runtime.native.machine.control import cell, loop, product, require
from ndscript.runtime.native.rules import Call, Declined, rule
from ndscript.runtime.native.values import lists, strings
from ndscript.runtime.native.values.ordering import equal, find, sort
from ndscript.runtime.native.values.walks import each
from ndscript.typesys import types


def _is_list(item: Item) -> bool:
    return isinstance(item, Group) or (isinstance(item, Reference) and isinstance(item.store.type, types.ListType))


def _on_list(call: Call) -> bool:
    return bool(call.arguments) and _is_list(call.arguments[0])


def _gives_list(call: Call) -> bool:
    return isinstance(call.result, types.ListType) and any(map(_is_list, call.arguments))


def _changed(call: Call, item: Item) -> Reference:
    container = call.translator.real_list(item)
    lists.mark_changed(call.translator.knowledge, container)
    return container


def _push_run(call: Call, target: Reference, source: Item, start: Value | None = None, count: Item = None) -> None:
    knowledge = call.translator.knowledge
    if not (isinstance(source, Reference) and _is_list(source)):
        each(call, source, lambda item: lists.append(knowledge, target, item))
    elif (kind := item_kind(source.store)) is None:
        require(source.length.equals(0))
    elif kinds.plain(knowledge.admit(target.store, ITEM, kind)) == kinds.plain(kind):
        lists.push_run(target, source, *((constant(0), source.length) if start is None else (start, count)))
    else:
        with loop(source.length if start is None else start + count, 0 if start is None else start) as index:
            python.spend()
            lists.append(knowledge, target, source.item(index))


@rule("len", lambda call: isinstance(call.arguments[0], Group | Reference))
def _length(call: Call, container: Item) -> Item:
    return constant(len(container.items)) if isinstance(container, Group) else container.length


@rule("__getitem__ select", _on_list)
def _get(call: Call, container: Item, index: Value) -> Item:
    if isinstance(container, Group) and index.known is not None:
        if not -len(container.items) <= index.known < len(container.items):
            raise AlwaysGivesUp
        return container.items[index.known]
    if isinstance(container, Group) and not container.sites:
        items, container = (
            container.items,
            own(
                lists.blank(
                    call.translator.knowledge.store(types.ListType(call.result), call.translator.site(call.node))
                )
            ),
        )
        for item in items:
            lists.append(call.translator.knowledge, container, item)
    container = call.translator.real_list(container)
    return container.item(lists.position(index, container.length))


@rule("_set_item", _on_list)
def _set(call: Call, target: Item, index: Value, item: Item) -> Item:
    container = _changed(call, target)
    item = lists.admitted(call.translator.knowledge, container, item)
    lists.replace(container, lists.position(index, container.length), item)
    return container


@rule("append", _on_list)
def _append(call: Call, target: Item, item: Item) -> Item:
    lists.append(call.translator.knowledge, container := _changed(call, target), item)
    return container


@rule("extend add_", _on_list)
def _extend(call: Call, target: Item, source: Item) -> Item:
    if isinstance(source, Walk) and source.sources:
        raise Declined  # It might be drawing from the list that grows.
    _push_run(call, container := _changed(call, target), source)
    return container


@rule("insert", _on_list)
def _insert(call: Call, target: Item, index: Value, item: Item) -> None:
    container = _changed(call, target)
    item, index = lists.admitted(call.translator.knowledge, container, item), lists.clipped(index, container.length)
    lists.reserve(container, container.length + 1)
    lists.shift(container, index, 1)
    write(retain(item), container.address(index))


@rule("pop Delete remove", _on_list)
def _pop(call: Call, target: Item, which: Item) -> Item:
    container = _changed(call, target)
    index = lists.position(find(call, container, which) if call.name == "remove" else which, container.length)
    item = own(container.item(index))
    lists.shift(container, index + 1, -1)
    return item


@rule("clear", _on_list)
def _clear(call: Call, target: Item) -> None:
    release_items(container := _changed(call, target))
    store(0, container.block, LENGTH)


@rule("reverse", _on_list)
def _reverse(call: Call, target: Item) -> None:
    container = _changed(call, target)
    if item_kind(container.store):
        python.spend(length := container.length)
        with loop(length >> 1) as index:
            first, last = container.item(index), container.item(length - 1 - index)
            write(last, container.address(index))
            write(first, container.address(length - 1 - index))


@rule("sort ndscript::sort", lambda call: _on_list(call) and call.named("key") is None)
def _sort(call: Call, target: Item, *rest: Item) -> None:
    sort(_changed(call, target), call.named("reverse"))


@rule("copy Size add", _gives_list)
def _joined(call: Call, *sources: Item) -> Item:
    if all(isinstance(source, Group) for source in sources):
        return call.row([item for source in sources for item in source.items])
    result = call.row([])
    for source in sources:
        _push_run(call, result, source)
    return result


@rule("mul", _gives_list)
def _repeated(call: Call, one: Item, other: Item) -> Item:
    source, times = (one, other) if _is_list(one) else (other, one)
    if isinstance(source, Group) and times.known is not None and 0 < times.known * len(source.items) <= 8:
        return call.row(source.items * times.known)
    result, times = call.row([]), most(times, 0)
    if not isinstance(source, Group):
        with loop(select(source.length > 0, times, 0)):
            python.spend()
            _push_run(call, result, source)
        return result
    items = [lists.admitted(call.translator.knowledge, result, item) for item in source.items]
    lists.reserve(result, count := product([times, constant(len(items))]))
    python.spend(count)
    start = result.address(0)
    with loop(count, 0, len(items)) as index:
        for offset, item in enumerate(items):
            write(retain(item), start.at(index + offset, width(result.item_kind)))
    store(count, result.block, LENGTH)
    return result


def bound(item: Item, default: Value | int) -> Value:
    """A part of a slice, which may be None."""
    if isinstance(item, Maybe):
        return select(item.present, item.value, default)
    return lifted(default if item is None else item)


def sliced(length: Value, start: Item, stop: Item, step: Value) -> tuple[Value, Value]:
    """The first index and the count."""
    require(step.differs(0) & (abs(step) > 0))
    lowest, highest = select(step > 0, 0, -1), select(step > 0, length, length - 1)

    def clipped(item: Item, default: Value) -> Value:
        given = bound(item, 0)
        inside = least(most(select(given < 0, given + length, given), lowest), highest)
        return default if item is None else select(item.present, inside, default) if isinstance(item, Maybe) else inside

    first, last = clipped(start, select(step > 0, lowest, highest)), clipped(stop, select(step > 0, highest, lowest))
    span = select(step > 0, last - first, first - last)
    return first, most(span, 0) if step.known == 1 else select(span > 0, (span - 1) / abs(step) + 1, 0)


@rule("slice", _gives_list)
def _slice(call: Call, source: Item, *parts: Item) -> Item:
    if isinstance(source, Group) and all(part is None or getattr(part, "known", None) is not None for part in parts):
        start, stop, step = (None if part is None else part.known for part in parts)
        if step != 0:
            return call.row(source.items[start:stop:step])
    source, result, stride = call.translator.real_list(source), call.row([]), bound(parts[2], 1)
    first, count = sliced(source.length, parts[0], parts[1], stride)
    if stride.known == 1:
        _push_run(call, result, source, first, count)
    else:
        _push_run(call, result, Walk(count, lambda index: source.item(first + index * stride), []))
    return result


def _contains(call: Call, container: Item, wanted: Item) -> Item:
    if not isinstance(container, Group):
        return find(call, container, wanted) < container.length
    found = lifted(False)
    for item in container.items:
        is_text = isinstance(item, str) and not isinstance(wanted, str)
        found |= equal(call.text(item) if is_text else item, wanted)
    return found


rule("__contains__", _on_list)(_contains)
rule("ndscript::is_in", lambda call: _is_list(call.arguments[1]))(
    lambda call, item, items: _contains(call, items, item)
)


@rule("index", lambda call: _on_list(call) and call.result is types.INT)
def _index(call: Call, source: Item, wanted: Item, *bounds: Value) -> Item:
    if [given.known for given in bounds] != [0, 2**63 - 1]:
        raise Declined
    container = call.translator.real_list(source)
    return lists.position(find(call, container, wanted), container.length)


@rule("count", _on_list)
def _count(call: Call, source: Item, wanted: Item) -> Item:
    total, wanted = cell(0), call.text(wanted) if isinstance(wanted, str) else wanted
    each(call, source, lambda item: total.set(total.get() + equal(item, wanted).to(INT)))
    return total.get()


def _on_text(call: Call) -> bool:
    return call.types[:1] == [types.STR]


@rule("slice", _on_text)
def _slice_text(call: Call, source: Item, start: Item, stop: Item, step: Item) -> Item:
    if bound(step, 1).known != 1:
        raise Declined
    source = call.text(source)
    return strings.part(source, *sliced(source.length, start, stop, constant(1)))


@rule("join", _on_text)
def _join(call: Call, separator: Item, source: Item) -> Item:
    pieces = own(lists.blank(call.translator.knowledge.store(types.ListType(types.STR))))
    _push_run(call, pieces, source)
    return strings.joined(call.text(separator), pieces)
