"""The storage of lists, which dicts and sets use for their entries too."""

from __future__ import annotations

from ndscript.runtime.native.items import (
    CAPACITY,
    ITEMS,
    LENGTH,
    MASK,
    Item,
    Reference,
    converted,
    is_counted,
    kind_of,
    release,
    retain,
    settled,
    width,
    write,
)
from ndscript.runtime.native.kinds import ITEM, Knowledge, Store
from ndscript.runtime.native.machine import blocks, python
from ndscript.runtime.native.machine.assembly import (
    BIT,
    INT,
    POINTER,
    Value,
    clear_bytes,
    copy_bytes,
    least,
    load,
    most,
    select,
    store,
)
from ndscript.runtime.native.machine.control import loop, require, subroutine, when

_BODY_SIZE = MASK + 8 - blocks.BODY
_LONGEST = 1 << 36


def blank(kind: Store) -> Reference:
    clear_bytes((block := blocks.allocate(_BODY_SIZE)).at(blocks.BODY), _BODY_SIZE)
    return Reference(kind, block)


@subroutine
def _grow(block: Value, wanted: Value, size: int) -> None:
    require(wanted.below(_LONGEST))
    length = load(INT, block, LENGTH)
    store(capacity := most(most(wanted, length + (length >> 1)), 8), block, CAPACITY)
    items = blocks.allocate(capacity * size).at(blocks.BODY)
    with when((old := load(POINTER, block, ITEMS)).to(BIT)):
        copy_bytes(items, old, length * size)
        blocks.free(old.at(-blocks.BODY))
    store(items, block, ITEMS)


def reserve(container: Reference, count: Value) -> None:
    with when(load(INT, container.block, CAPACITY).below(count), rarely=True):
        _grow(container.block, count, width(container.item_kind))


def mark_changed(knowledge: Knowledge, container: Reference) -> None:
    """A container that was made here is never written back, so the mark does no harm there."""
    knowledge.note_change(container.store)
    store(blocks.CHANGED, container.block, blocks.FLAGS)


def admitted(knowledge: Knowledge, container: Reference, item: Item, name: str = ITEM) -> Item:
    item = settled(item)
    return converted(item, knowledge.admit(container.store, name, kind_of(item)))


def push(container: Reference, item: Item) -> None:
    reserve(container, (length := container.length) + 1)
    write(retain(item), container.address(length))
    store(length + 1, container.block, LENGTH)


def append(knowledge: Knowledge, container: Reference, item: Item) -> None:
    push(container, admitted(knowledge, container, item))


def replace(container: Reference, index: Value, item: Item) -> None:
    old = container.item(index)
    write(retain(item), container.address(index))
    release(old)


def push_run(target: Reference, source: Reference, start: Value, count: Value) -> None:
    """Appends `count` items of a list of the same kind, which may be `target` itself."""
    python.spend(count >> 2)
    reserve(target, (length := target.length) + count)
    copy_bytes(target.address(length), source.address(start), count * width(target.item_kind))
    store(length + count, target.block, LENGTH)
    if is_counted(target.item_kind):
        with loop(length + count, length) as index:
            retain(target.item(index))


def shift(container: Reference, start: Value, by: int) -> None:
    """Moves the items from `start` on, and changes the length to match."""
    count = container.length - start
    python.spend(count >> 4)
    copy_bytes(container.address(start + by), container.address(start), count * width(container.item_kind))
    store(container.length + by, container.block, LENGTH)


def position(index: Value, length: Value) -> Value:
    """Python's index, which must be in range."""
    index = select(index < 0, index + length, index)
    require(index.below(length))
    return index


def clipped(bound: Value, length: Value) -> Value:
    """A bound of a slice that steps forwards."""
    return least(most(select(bound < 0, bound + length, bound), 0), length)
