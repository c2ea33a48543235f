"""Dicts and sets that only grow: a list of pairs in their order, and a table of their positions, probed in a line."""

from __future__ import annotations

from ndscript.runtime.native.items import (
    MASK,
    TABLE,
    Group,
    Item,
    Reference,
    assembled,
    converted,
    flattened,
    item_kind,
    kind_of,
    own,
    settled,
)
from ndscript.runtime.native.kinds import ITEM, KEY, Knowledge, Store, Unsupported
from ndscript.runtime.native.machine import blocks, python
from ndscript.runtime.native.machine.assembly import (
    BIT,
    INT,
    POINTER,
    Value,
    clear_bytes,
    constant,
    load,
    store,
)
from ndscript.runtime.native.machine.control import cell, loop, repeat, require, subroutine, when
from ndscript.runtime.native.rules import Call, rule
from ndscript.runtime.native.values import lists
from ndscript.runtime.native.values.ordering import equal
from ndscript.typesys import types

_MIXER = 0x9E3779B97F4A7C15


def _hash(key: Item, seed: Value) -> Value:
    if isinstance(key, Group) and not key.sites:
        for item in key.items:
            seed = _hash(item, seed)
        return seed
    if isinstance(key, Reference) and key.store.type is types.STR:
        mixed = cell(seed + 1)
        python.spend(key.length)
        with loop(key.length) as index:
            mixed.set(mixed.get() * 1_000_003 + key.item(index).to(INT))
        key = mixed.get()
    if not isinstance(key, Value) or key.is_real:
        raise Unsupported("a key is not made of ints, bools and strings")
    scrambled = (seed ^ key.to(INT)) * _MIXER
    return scrambled ^ (scrambled >> 32)


@subroutine
def _slot(kind: Store, block: Value, *parts: Value) -> Value:
    """The address in the table where the key's position stands, or would stand. Positions count from 1."""
    container, key = Reference(kind, block), assembled(kind.contents.parts[KEY], iter(parts))
    probe, mask, table = cell(_hash(key, constant(0))), load(INT, block, MASK), load(POINTER, block, TABLE)
    with repeat() as leave:
        python.spend(8)
        leave((found := load(INT, table.at(probe.get() & mask, 8))).equals(0))
        leave(equal(container.item(found - 1).items[0], key))
        probe.set(probe.get() + 1)
    return table.at(probe.get() & mask, 8)


@subroutine
def reindex(kind: Store, block: Value) -> None:
    container, size = Reference(kind, block), cell(8)
    with repeat() as leave:
        leave(size.get() > container.length * 3)
        size.set(size.get() * 2)
    with when((old := load(POINTER, block, TABLE)).to(BIT)):
        blocks.free(old.at(-blocks.BODY))
    clear_bytes(table := blocks.allocate(size.get() * 8).at(blocks.BODY), size.get() * 8)
    store(table, block, TABLE)
    store(size.get() - 1, block, MASK)
    with loop(container.length) as index:
        store(index + 1, _slot(kind, block, *flattened(container.item(index).items[0])))


def _position(knowledge: Knowledge, container: Reference, key: Item) -> Value:
    """-1 if it is not there."""
    key, found = lists.admitted(knowledge, container, key, KEY), cell(-1)
    if item_kind(container.store):
        with when(container.length > 0):
            found.set(load(INT, _slot(container.store, container.block, *flattened(key))) - 1)
    return found.get()


def put(knowledge: Knowledge, container: Reference, key: Item, value: Item) -> None:
    key, value = lists.admitted(knowledge, container, key, KEY), lists.admitted(knowledge, container, value)
    with when(container.length * 2 >= load(INT, container.block, MASK), rarely=True):
        reindex(container.store, container.block)
    found = load(INT, slot := _slot(container.store, container.block, *flattened(key)))
    with when(found > 0):
        lists.replace(container, found - 1, Group([container.item(found - 1).items[0], value], types.ANY))
    with when(found.equals(0)):
        lists.push(container, Group([key, value], types.ANY))
        store(container.length, slot)


def _is_mapping(item: Item) -> bool:
    return isinstance(item, Reference) and isinstance(item.store.type, types.DictType | types.SetType)


def _on_mapping(call: Call) -> bool:
    return bool(call.arguments) and _is_mapping(call.arguments[0])


@rule("_set_item add", _on_mapping)
def _set(call: Call, container: Reference, key: Item, value: Item = None) -> None:
    lists.mark_changed(call.translator.knowledge, container)
    put(call.translator.knowledge, container, key, value)


@rule("__getitem__ setdefault", _on_mapping)
def _item(call: Call, container: Reference, key: Item, *default: Item) -> Item:
    if default:
        with when(_position(call.translator.knowledge, container, key) < 0):
            _set(call, container, key, *default)
    require((index := _position(call.translator.knowledge, container, key)) >= 0)
    return container.item(index).items[1]


@rule("__contains__", _on_mapping)
def _contains(call: Call, container: Reference, key: Item) -> Item:
    return _position(call.translator.knowledge, container, key) >= 0


rule("ndscript::is_in", lambda call: _is_mapping(call.arguments[1]))(lambda call, key, keys: _contains(call, keys, key))


@rule("get", _on_mapping)
def _get(call: Call, container: Reference, key: Item, default: Item = None) -> Item:
    knowledge, default = call.translator.knowledge, settled(default)
    index = _position(knowledge, container, key)
    kind = knowledge.join(kind_of(default), container.store.contents.parts.get(ITEM, kind_of(default)))
    if kind is None:
        raise Unsupported("the default of `get` differs from the dict's values in rank or dtype")
    cells = [cell(part) for part in flattened(converted(default, kind))]
    with when(index >= 0):
        if item_kind(container.store):
            for target, part in zip(cells, flattened(converted(container.item(index).items[1], kind))):
                target.set(part)
    return assembled(kind, (target.get() for target in cells))


@rule("keys values items", _on_mapping)
def _snapshot(call: Call, container: Reference) -> Item:
    result = call.row([])
    if item_kind(container.store):
        python.spend(container.length)
        with loop(container.length) as index:
            pair = container.item(index)
            chosen = pair if call.name == "items" else pair.items[call.name == "values"]
            lists.append(call.translator.knowledge, result, chosen)
    return result


@rule("ndscript::set dict", lambda call: not call.arguments or getattr(call.arguments[0], "items", None) == [])
def _empty(call: Call, *nothing: Item) -> Item:
    return own(lists.blank(call.translator.knowledge.store(call.result, call.translator.site(call.node))))
