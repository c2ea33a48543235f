"""Copying values from Python and to it. Every object's class is checked on the way in: nothing is taken on trust.

A host's list, dict or object has one copy, however it is reached. The copy remembers its origin, to which `committing`
applies the changes once the run has succeeded.
"""

from __future__ import annotations

from sys import intern
from typing import TYPE_CHECKING

from ndscript.runtime.core.instances import attribute_key
from ndscript.runtime.core.mirrors import DictMirror, ListMirror
from ndscript.runtime.native import kinds
from ndscript.runtime.native.items import (
    ITEMS,
    LENGTH,
    Group,
    Item,
    Maybe,
    Reference,
    Tensor,
    Walk,
    assembled,
    attribute_offsets,
    converted,
    flattened,
    is_counted,
    item_kind,
    read,
    retain,
    settled,
    write,
)
from ndscript.runtime.native.kinds import Kind, Store, Unsupported, machine_types
from ndscript.runtime.native.machine import blocks, python
from ndscript.runtime.native.machine.assembly import (
    BIT,
    DOUBLE,
    I32,
    INT,
    NULL,
    POINTER,
    STATE,
    Value,
    constant,
    external,
    increase,
    load,
    select,
    store,
)
from ndscript.runtime.native.machine.control import Cell, choose, loop, require, scratch, subroutine, when
from ndscript.runtime.native.machine.python import built_in, decref, done, has_class, incref, known, new_reference
from ndscript.runtime.native.marshalling.arrays import array_of, tensor_of
from ndscript.runtime.native.values import dicts, lists, objects, strings
from ndscript.typesys import types

if TYPE_CHECKING:
    from ndscript.runtime.core.classes import Classes


def length_of(value: Value) -> Value:
    return load(INT, value, 16)  # Of a list, tuple or dict.


def taken(classes: Classes, value: Value, kind: Kind, is_new: bool = False) -> Item:
    """A copy of `value`, which the caller owns. Gives up if it is of another kind."""
    match kind:
        case kinds.Number():
            return assembled(kind, iter([_number(value, kind.type)]))
        case kinds.Fixed():
            require(value.equals(known(kind.value)))
            return kind.value
        case kinds.Array():
            return tensor_of(value, kind, is_new)
        case kinds.Optional():
            cells = [Cell(part) for part in machine_types(kind)]
            for present in (False, True):
                with when(value.differs(built_in("_Py_NoneStruct")).equals(present)):
                    inner = taken(classes, value, kind.present, is_new) if present else None
                    for target, part in zip(cells, flattened(converted(inner, kind))):
                        target.set(part)
            return assembled(kind, (target.get() for target in cells))
        case kinds.Grouped():
            wanted = list if kind.sites else tuple if kind.type is types.ANY else classes.of(kind.type)
            require(has_class(value, known(wanted)))
            require(length_of(value).equals(len(kind.items)))
            getter = "PyList_GetItem" if kind.sites else "PyTuple_GetItem"
            items = [
                taken(classes, new_reference(getter, value, at), inner, is_new) for at, inner in enumerate(kind.items)
            ]
            return Group(items, kind.type, kind.sites)
    if kind.type is types.STR:
        return Reference(kind, _taken_string(value, kind))
    return Reference(kind, (_copied if is_new else _shared)(classes, value, kind, is_new))


def _number(value: Value, type_: str) -> Value:
    if type_ == BIT:
        require(has_class(value, built_in("PyBool_Type")))
        return value.equals(built_in("_Py_TrueStruct"))
    if type_ == DOUBLE:
        require(has_class(value, built_in("PyFloat_Type")))
        return load(DOUBLE, value, 16)
    require(has_class(value, built_in("PyLong_Type")))
    number = external("PyLong_AsLongLongAndOverflow", INT, value, overflow := scratch(4))
    require(load(I32, overflow).equals(0))
    return number


@subroutine
def _taken_string(value: Value, kind: Store) -> Value:
    require(has_class(value, built_in("PyUnicode_Type")))
    length = external("PyUnicode_GetLength", INT, value)
    block = strings.blank(length)
    new_reference("PyUnicode_AsUCS4", value, load(POINTER, block, ITEMS), length, constant(0, I32))
    store(incref(value), block, blocks.ORIGIN)
    increase(STATE, python.COPIED, 4 + (length >> 4))
    return block


@subroutine
def _shared(classes: Classes, value: Value, kind: Store, is_new: bool) -> Value:
    with when(load(POINTER, STATE, python.IDENTITIES).equals(NULL)):
        store(new_reference("PyDict_New"), STATE, python.IDENTITIES)
    identities, key = load(POINTER, STATE, python.IDENTITIES), new_reference("PyLong_FromVoidPtr", value)
    found = external("PyDict_GetItem", POINTER, identities, key)
    decref(key)

    def first_met() -> Value:
        block = _copied(classes, value, kind, is_new)
        store(incref(value), block, blocks.ORIGIN)
        if kind.contents.changed:
            store(_snapshot(Reference(kind, block), value), block, blocks.SNAPSHOT)
        store(kind.contents.number, block, blocks.TAG)
        done(
            "PyDict_SetItem",
            identities,
            *(pair := [new_reference("PyLong_FromVoidPtr", side) for side in (value, block)]),
        )
        for address in pair:
            decref(address)
        return block

    block = choose(found.to(BIT), lambda: external("PyLong_AsVoidPtr", POINTER, found), first_met)
    require(load(INT, block, blocks.TAG).equals(kind.contents.number))
    return retain(Reference(kind, block)).block  # Its first reference is never released.


def _snapshot(container: Reference, value: Value) -> Value:
    """A block with the items of `container`, whose origin has the host's own objects for them."""
    kind, before = container.store, lists.blank(container.store)
    if isinstance(kind.type, types.ClassType):
        hosts = new_reference("PyList_New", len(kind.contents.parts))
        for index, name in enumerate(kind.contents.parts):
            done(
                "PyList_SetItem",
                hosts,
                index,
                new_reference("PyObject_GetAttr", value, known(intern(attribute_key(name)))),
            )
    else:
        is_list = isinstance(kind.type, types.ListType)
        hosts = (
            new_reference("PyList_GetSlice", value, 0, container.length)
            if is_list
            else new_reference("PyDict_Copy", value)
        )
    store(hosts, before.block, blocks.ORIGIN)
    if item_kind(kind) and not isinstance(kind.type, types.ClassType):
        lists.push_run(before, container, constant(0), container.length)
    return before.block


def snapshot_of(container: Reference) -> Reference:
    return Reference(container.store, load(POINTER, container.block, blocks.SNAPSHOT))


@subroutine
def _copied(classes: Classes, value: Value, kind: Store, is_new: bool) -> Value:
    if isinstance(kind.type, types.ClassType):
        require(has_class(value, known(classes.of(kind.type))))
        block, offsets = objects.blank(kind).block, attribute_offsets(kind)
        for name, part in kind.contents.parts.items():
            found = external("PyObject_GetAttr", POINTER, value, known(intern(attribute_key(name))))
            python.forgive(found)
            decref(found)  # The object still has it.
            store(objects.SET, block, offsets[name])
            write(taken(classes, found, part), block.at(offsets[name] + 8))
        increase(STATE, python.COPIED, 8 * len(offsets))
        return block
    is_list = isinstance(kind.type, types.ListType)
    plain, mirror = ("PyList_Type", ListMirror) if is_list else ("PyDict_Type", DictMirror)
    require(has_class(value, built_in(plain)) | has_class(value, known(mirror)))
    if not is_list:
        python.refresh(value)
    container, inner, count = lists.blank(kind), item_kind(kind), length_of(value)
    increase(STATE, python.COPIED, 16 + count * (1 if is_list else 8))
    if inner is None:
        require(count.equals(0))
        return container.block
    lists.reserve(container, count)
    position = scratch(24)
    store(0, position)
    with loop(count) as index:
        if isinstance(inner, kinds.Grouped) and not is_list:
            require(external("PyDict_Next", I32, value, position, position.at(8), position.at(16)).to(BIT))
            pair = [taken(classes, load(POINTER, position, 8 + 8 * at), inner.items[at], is_new) for at in (0, 1)]
            write(Group(pair, inner.type), container.address(index))
        else:
            write(
                taken(classes, new_reference("PyList_GetItem", value, index), inner, is_new), container.address(index)
            )
    store(count, container.block, LENGTH)
    if not is_list:
        dicts.reindex(kind, container.block)
    return container.block


def given(classes: Classes, item: Item, for_now: bool = False) -> Value:
    """A new reference to `item` as a Python object. `for_now` makes lists that are only read, and then dropped."""
    match item := settled(item):
        case Value() if item.type == BIT:
            return incref(select(item, built_in("_Py_TrueStruct"), built_in("_Py_FalseStruct")))
        case Value():
            return new_reference("PyFloat_FromDouble" if item.is_real else "PyLong_FromLongLong", item)
        case Tensor():
            require(~blocks.has_flag(item.owner, blocks.UNSURE) | for_now)
            return array_of(item)
        case Maybe():
            return choose(item.present, lambda: _kept(classes, item.value, for_now), lambda: given(classes, None))
        case Group():
            prefix = "PyList" if item.sites else "PyTuple"
            result = new_reference(f"{prefix}_New", len(item.items))
            for index, inner in enumerate(item.items):
                done(f"{prefix}_SetItem", result, index, given(classes, inner, for_now))
            if item.sites or item.type is types.ANY:
                return result
            result = python.called(known(tuple.__new__), [incref(known(classes.of(item.type))), result])
            require(result.to(BIT))
            return result
        case Reference():
            return _given(classes, item.store, item.block, for_now and item.store.type is not types.STR)
    if isinstance(item, objects.Closure | Walk):
        raise Unsupported("a function or an iterator is passed to Python")
    return incref(known(item))


def _kept(classes: Classes, item: Item, for_now: bool) -> Value:
    """`given`, for a place where a callback would not look for tensors whose layout is unsure."""
    return given(classes, item, for_now and not isinstance(item, Tensor))


@subroutine
def _given(classes: Classes, kind: Store, block: Value, for_now: bool) -> Value:
    container = Reference(kind, block)
    if isinstance(kind.type, types.SetType) or (for_now and not isinstance(kind.type, types.ListType)):
        raise Unsupported(f"a `{types.describe(kind.type)}` is passed to Python")

    def new() -> Value:
        if kind.type is types.STR:
            result = new_reference(
                "PyUnicode_FromKindAndData", constant(4, I32), container.address(0), container.length
            )
        elif isinstance(kind.type, types.ListType):
            result = _new_list(classes, container, for_now)
        else:
            is_dict = isinstance(kind.type, types.DictType)
            creator = dict if is_dict else object.__new__
            result = python.called(known(creator), [] if is_dict else [incref(known(classes.of(kind.type)))])
            require(result.to(BIT))
            _fill(classes, container, result)
        if not for_now:
            with when(load(INT, block, blocks.SIZE).to(BIT)):  # A literal is no block of this call's.
                store(incref(result), block, blocks.ORIGIN)
        return result

    if for_now:
        return new()
    origin = load(POINTER, block, blocks.ORIGIN)
    return choose(origin.to(BIT), lambda: incref(origin), new)


def _new_list(classes: Classes, container: Reference, for_now: bool = False) -> Value:
    result = new_reference("PyList_New", container.length)
    increase(STATE, python.COPIED, container.length)
    if item_kind(container.store):
        with loop(container.length) as index:
            done("PyList_SetItem", result, index, _kept(classes, container.item(index), for_now))
    return result


def _fill(classes: Classes, container: Reference, target: Value) -> None:
    """Sets all the entries of a new dict, or the attributes of a new object."""
    if isinstance(container.store.type, types.ClassType):
        set_attributes(classes, container, target)
    elif item_kind(container.store):
        increase(STATE, python.COPIED, 8 * container.length)
        with loop(container.length) as index:
            pair = [given(classes, part) for part in container.item(index).items]
            done("PyDict_SetItem", target, *pair)
            for part in pair:
                decref(part)


def set_attributes(classes: Classes, container: Reference, target: Value | None) -> None:
    """Those that the code has assigned. Without a `target`, they are only converted."""
    offsets = attribute_offsets(container.store)
    for name, kind in container.store.contents.parts.items():
        with when(load(INT, container.block, offsets[name]).equals(objects.ASSIGNED)):
            if not kinds.sites_in(kind) and (target is not None or is_counted(kind)):
                value = given(classes, read(kind, container.block.at(offsets[name] + 8)))
                if target is not None:
                    done("PyObject_SetAttr", target, known(intern(attribute_key(name))), value)
                decref(value)
