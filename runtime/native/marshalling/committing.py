"""Writing a run's changes to the host's lists, dicts and objects: the items that differ from the snapshot, and no more.

If another thread has meanwhile written to one of those very items, or resized the container, nothing is written and the
run gives up. So no thread's write is lost.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from sys import intern
from typing import TYPE_CHECKING

from ndscript.runtime.core.instances import attribute_key
from ndscript.runtime.native.items import Item, Reference, attribute_offsets, flattened, is_counted, item_kind
from ndscript.runtime.native.kinds import Store
from ndscript.runtime.native.machine import blocks, python
from ndscript.runtime.native.machine.assembly import (
    DOUBLE,
    INT,
    NULL,
    POINTER,
    STATE,
    Value,
    external,
    increase,
    least,
    lifted,
    load,
    store,
)
from ndscript.runtime.native.machine.control import cell, choose, loop, repeat, require, when
from ndscript.runtime.native.machine.python import decref, done, known, new_reference
from ndscript.runtime.native.marshalling.copying import given, length_of, set_attributes, snapshot_of
from ndscript.runtime.native.values import objects
from ndscript.typesys import types

if TYPE_CHECKING:
    from ndscript.runtime.core.classes import Classes


def commit(classes: Classes, changed: list[Store]) -> None:
    changed = [kind for kind in changed if not isinstance(kind.type, types.SetType)]
    for step in (_validate, _apply) if changed else ():
        if step is _apply:  # From here on, the run stands.
            store(NULL, STATE, python.UNDO_LOG)
        cursor = cell(load(POINTER, STATE, blocks.NEXT))
        with repeat() as leave:
            leave((block := cursor.get()).equals(STATE))
            for kind in changed:
                is_one = load(INT, block, blocks.TAG).equals(kind.contents.number)
                with when(is_one & blocks.has_flag(block, blocks.CHANGED)):
                    step(classes, Reference(kind, block), load(POINTER, block, blocks.ORIGIN))
            cursor.set(load(POINTER, block, blocks.NEXT))
    store(NULL, STATE, python.UNDO_LOG)


def _differs(one: Item, other: Item) -> Value:
    result = lifted(False)
    for pair in zip(flattened(one), flattened(other)):
        mine, theirs = (part.reinterpreted(INT) if part.type == DOUBLE else part for part in pair)
        result |= mine.differs(theirs)
    return result


@contextmanager
def _each_change(container: Reference, count: Value) -> Iterator[Value]:
    """The places below `count` whose items are new, gone or other than they were."""
    before = snapshot_of(container)
    with loop(count) as index:
        is_kept = index < least(container.length, before.length)
        with when(choose(is_kept, lambda: _differs(container.item(index), before.item(index)), lambda: lifted(True))):
            yield index


def _validate(classes: Classes, container: Reference, origin: Value) -> None:
    """Also converts what will be written, so that `_apply` does not give up halfway."""
    kind, before = container.store, snapshot_of(container)
    hosts = load(POINTER, before.block, blocks.ORIGIN)
    if isinstance(kind.type, types.ClassType):
        for place, (name, offset) in enumerate(list(attribute_offsets(kind).items())[:-1]):
            with when(load(INT, container.block, offset).equals(objects.ASSIGNED)):
                decref(found := new_reference("PyObject_GetAttr", origin, known(intern(attribute_key(name)))))
                require(found.equals(new_reference("PyList_GetItem", hosts, place)))
        set_attributes(classes, container, None)
        return
    python.refresh(origin)
    require(length_of(origin).equals(before.length))
    if not item_kind(kind):
        return
    if isinstance(kind.type, types.DictType):
        with _each_change(container, container.length) as index:
            key, value = (given(classes, part) for part in container.item(index).items)
            now, then = (external("PyDict_GetItem", POINTER, table, key) for table in (origin, hosts))
            decref(key)
            decref(value)
            require(now.equals(then))
        return
    with _each_change(container, before.length) as index:
        require(new_reference("PyList_GetItem", origin, index).equals(new_reference("PyList_GetItem", hosts, index)))
    if is_counted(container.item_kind):
        with _each_change(container, container.length) as index:
            decref(given(classes, container.item(index)))


def _apply(classes: Classes, container: Reference, origin: Value) -> None:
    kind = container.store
    if isinstance(kind.type, types.ClassType):
        set_attributes(classes, container, origin)
    elif item_kind(kind) and isinstance(kind.type, types.DictType):
        with _each_change(container, container.length) as index:
            done("PyObject_SetItem", origin, *(pair := [given(classes, part) for part in container.item(index).items]))
            increase(STATE, python.COPIED, 8)
            for part in pair:
                decref(part)
    elif item_kind(kind):
        old_length = snapshot_of(container).length
        with when(container.length < old_length):
            done("PySequence_DelSlice", origin, container.length, old_length)
        added = new_reference("PyList_New", 0)
        with _each_change(container, container.length) as index:
            item = given(classes, container.item(index))
            increase(STATE, python.COPIED, 1)
            with when(index < old_length):
                done("PySequence_SetItem", origin, index, item)
            with when(index >= old_length):
                done("PyList_Append", added, item)
            decref(item)
        decref(new_reference("PySequence_InPlaceConcat", origin, added))
        decref(added)
