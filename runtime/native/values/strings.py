"""Strings, as code points of four bytes. The methods that know about Unicode are called in Python."""

from __future__ import annotations

from ndscript.runtime.native.items import ITEMS, LENGTH, LETTERS, Item, Reference, own
from ndscript.runtime.native.kinds import Store
from ndscript.runtime.native.machine import blocks, python
from ndscript.runtime.native.machine.assembly import (
    I32,
    INT,
    Value,
    constant,
    copy_bytes,
    external,
    lifted,
    most,
    store,
)
from ndscript.runtime.native.machine.control import cell, choose, loop, require, search, subroutine, when
from ndscript.runtime.native.rules import Call, rule
from ndscript.runtime.native.values.lists import position
from ndscript.typesys import types


@subroutine
def blank(length: Value) -> Value:
    python.spend(8 + (length >> 3))
    block = blocks.allocate(length * 4 + (LETTERS - blocks.BODY))
    store(length, block, LENGTH)
    store(block.at(LETTERS), block, ITEMS)
    return block


def part(text: Reference, start: Value, count: Value) -> Reference:
    result = own(Reference(text.store, blank(count)))
    copy_bytes(result.block.at(LETTERS), text.address(start), count * 4)
    return result


def joined(separator: Reference, pieces: Reference) -> Reference:
    total = cell(separator.length * most(pieces.length - 1, 0))
    with loop(pieces.length) as index:
        total.set(total.get() + pieces.item(index).length)
    result, used = own(Reference(separator.store, blank(total.get()))), cell(0)
    with loop(pieces.length) as index:
        for piece, wanted in ((separator, index > 0), (pieces.item(index), lifted(True))):
            with when(wanted):
                copy_bytes(result.address(used.get()), piece.address(0), piece.length * 4)
                used.set(used.get() + piece.length)
    return result


def _on_text(call: Call) -> bool:
    return call.types[:1] == [types.STR]


@rule("len", lambda call: isinstance(call.arguments[0], str))
def _length(call: Call, text: str) -> Item:
    return constant(len(text))


@rule("__getitem__", _on_text)
def _letter(call: Call, text: Item, index: Value) -> Item:
    text = call.text(text)
    return part(text, position(index, text.length), constant(1))


@subroutine
def _concatenated(kind: Store, *given: Value) -> Value:
    one, other = (Reference(kind, block) for block in given)
    letters = (block := blank(one.length + other.length)).at(LETTERS)
    copy_bytes(letters, one.address(0), one.length * 4)
    copy_bytes(letters.at(one.length, 4), other.address(0), other.length * 4)
    return block


@rule("add", _on_text)
def _add(call: Call, one: Item, other: Item) -> Item:
    one, other = call.text(one), call.text(other)
    return own(Reference(one.store, _concatenated(one.store, one.block, other.block)))


@rule("ord", _on_text)
def _ord(call: Call, text: Item) -> Item:
    require((text := call.text(text)).length.equals(1))
    return text.item(0).to(INT)


@rule("chr")
def _chr(call: Call, code: Value) -> Item:
    require(code.below(0x110000))
    store(code.to(I32), block := blank(constant(1)), LETTERS)
    return own(Reference(call.translator.knowledge.text, block))


def _stands_at(text: Reference, wanted: Reference, index: Value) -> Value:
    python.spend(4)
    return external("memcmp", I32, text.address(index), wanted.address(0), wanted.length * 4).equals(0)


@rule("startswith endswith", lambda call: call.types[:2] == [types.STR] * 2 and call.arguments[2:] == [None, None])
def _starts(call: Call, text: Item, wanted: Item, *bounds: None) -> Item:
    text, wanted = call.text(text), call.text(wanted)
    index = constant(0) if call.name == "startswith" else text.length - wanted.length
    return choose(wanted.length <= text.length, lambda: _stands_at(text, wanted, index), lambda: lifted(False))


@rule("ndscript::is_in", lambda call: call.types == [types.STR] * 2)
def _is_in(call: Call, wanted: Item, text: Item) -> Item:
    text, wanted = call.text(text), call.text(wanted)
    places = text.length - wanted.length + 1
    return search(places, lambda index: _stands_at(text, wanted, index)) < places
