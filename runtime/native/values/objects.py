"""The objects of a script's classes, and functions as values."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING, NamedTuple

from ndscript.frontend import ir
from ndscript.runtime.native.items import (
    Item,
    Reference,
    attribute_offsets,
    converted,
    kind_of,
    read,
    release,
    retain,
    write,
)
from ndscript.runtime.native.kinds import AlwaysGivesUp, Store, Unsupported, sites_in
from ndscript.runtime.native.machine import blocks
from ndscript.runtime.native.machine.assembly import BIT, INT, clear_bytes, load, store
from ndscript.runtime.native.machine.control import require
from ndscript.runtime.native.values.lists import mark_changed
from ndscript.typesys import types

if TYPE_CHECKING:
    from ndscript.runtime.native.translator import Translator

SET, ASSIGNED = 1, 2  # An attribute is as the host had it, or the code has assigned it.


class Closure(NamedTuple):
    function: ir.Function
    home: tuple[Hashable, ...]  # The path of the call whose variables it captures.


def blank(kind: Store) -> Reference:
    size = attribute_offsets(kind)[""] - blocks.BODY
    clear_bytes((block := blocks.allocate(size)).at(blocks.BODY), size)
    return Reference(kind, block)


def _observe(translator: Translator, owner: Item, name: str) -> None:
    if not (isinstance(owner, Reference) and isinstance(owner.store.type, types.ClassType)):
        raise Unsupported(f"it uses the attribute `{name}` of what is no plain object")
    translator.observer.attribute(owner.store, name)


def get_attribute(translator: Translator, owner: Reference, name: str) -> Item:
    _observe(translator, owner, name)
    if (kind := owner.store.contents.parts.get(name)) is None:
        raise AlwaysGivesUp
    offset = attribute_offsets(owner.store)[name]
    require(load(INT, owner.block, offset).to(BIT))
    return read(kind, owner.block.at(offset + 8))


def set_attribute(translator: Translator, owner: Reference, name: str, value: Item) -> None:
    _observe(translator, owner, name)
    kind = translator.knowledge.admit(owner.store, name, kind_of(value))
    if sites := sites_in(kind):
        raise translator.knowledge.make_real(sites)
    mark_changed(translator.knowledge, owner)
    place = owner.block.at(attribute_offsets(owner.store)[name])
    old = read(kind, place.at(8))
    store(ASSIGNED, place)
    write(retain(converted(value, kind)), place.at(8))
    release(old)
