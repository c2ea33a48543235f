"""Truth, iteration and subscripts, on every kind of value."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from typing import Any

from ndscript.frontend.evaluator.internals import ABSENT, Library, View, class_member
from ndscript.frontend.evaluator.machine import MAX_NESTING, Machine, Undecided
from ndscript.frontend.evaluator.values import Class, Instance, Record, Tensor, TorchName, Unknown

SCALARS = frozenset({int, float, bool, complex, type(None)})
DICT_VIEWS: Any = (type({}.keys()), type({}.values()), type({}.items()))
COLLECTIONS: Any = (dict, list, tuple, set, frozenset, deque, *DICT_VIEWS)
ANY_TYPE = Library("typing.Any")


def special(machine: Machine, owner: Any, name: str, *arguments: Any) -> Any:
    """Calls a method of the script's such as `__len__`. `ABSENT` if the class has none."""
    if type(owner) is not Instance and type(owner) is not Record:
        return ABSENT
    method = class_member(owner.cls, name)
    if method is not ABSENT:
        return machine.apply(method, (owner, *arguments))
    if owner.cls.is_open and name not in ("__bool__", "__eq__", "__ne__", "__str__", "__repr__", "__format__"):
        return machine.unknown(f"a base of `{owner.cls.name}` is unknown")
    return ABSENT


def plain(value: Any) -> Any:
    """The dict, list, string or number that an object is."""
    return value.payload if type(value) is Instance and value.payload is not None else value


def known(value: Any) -> Any:
    if type(value) is Unknown:
        raise Undecided(value)
    return value


def type_name(value: Any) -> str:
    if type(value) is Instance or type(value) is Record:
        return value.cls.name
    return "type" if type(value) is Class else type(value).__name__


def weigh(machine: Machine, value: Any, depth: int = 0) -> None:
    """Pays for going through all of `value`, as hashing or comparing does. None of it may be unknown."""
    kind = type(value)
    if kind is str:
        machine.step(len(value) >> 8)
    elif kind is Unknown:
        raise Undecided(value)
    elif kind is slice and depth <= MAX_NESTING:
        weigh(machine, (value.start, value.stop, value.step), depth + 1)
    elif kind not in SCALARS and isinstance(value, COLLECTIONS):
        if depth > MAX_NESTING:
            raise machine.limit("it is nested too deeply")
        machine.require_whole(value)
        machine.step(len(value) + 1)
        for item in value.items() if isinstance(value, dict) else value:
            weigh(machine, item, depth + 1)


def as_key(machine: Machine, value: Any) -> Any:
    if type(value) is not str:
        weigh(machine, value)
    if type(value) is int and value.bit_length() > 60:  # Such numbers can be made to share one hash.
        machine.step(1000)
    return value


def number(machine: Machine, value: Any, name: str = "__index__") -> Any:
    """What Python's own functions can take in place of a tensor or an object."""
    if type(value) is Tensor:
        return known(machine.tensors.special(name, value))
    if type(value) is Instance:
        result = special(machine, value, name)
        return plain(value) if result is ABSENT else known(result)
    return known(value)


def truth(machine: Machine, value: Any) -> bool:
    if value is True or value is False:
        return value
    kind = type(value)
    if kind is Unknown:
        raise Undecided(value)
    if kind is Tensor:
        return bool(known(machine.tensors.special("__bool__", value)))
    if kind is Instance:
        for name in ("__bool__", "__len__"):
            if (result := special(machine, value, name)) is not ABSENT:
                return bool(known(result))
        value = plain(value)
    if not value:
        machine.require_whole(value)
    return bool(value)


def members(cls: Class) -> list[Any]:
    """Of an enum, without the aliases."""
    return [item for name, item in cls.namespace["__members__"].items() if item.attributes["_name_"] == name]


def length(machine: Machine, value: Any) -> Any:
    if type(value) is Tensor:
        return machine.tensors.special("__len__", value)
    if type(value) is Class and value.kind == "enum":
        return len(members(value))
    if (result := special(machine, value, "__len__")) is not ABSENT:
        return result
    if type(value := known(plain(value))) is Instance:
        raise TypeError(f"object of type '{type_name(value)}' has no len()")
    machine.require_whole(value)
    return len(value)


def iterate(machine: Machine, value: Any) -> Iterator[Any]:
    """Each item costs a step, so whatever consumes the result is bounded."""
    if type(value) is Tensor:
        value = machine.tensors.special("__iter__", value)
    elif type(value) is Class and value.kind == "enum":
        value = members(value)
    elif type(value) is Instance:
        result = special(machine, value, "__iter__")
        if type(result) is Instance and class_member(result.cls, "__next__") is not ABSENT:
            return _until(machine, StopIteration, lambda _: special(machine, result, "__next__"))
        if result is not ABSENT:
            value = result
        elif value.payload is not None:
            value = value.payload
        elif class_member(value.cls, "__getitem__") is not ABSENT:
            return _until(machine, IndexError, lambda index: special(machine, value, "__getitem__", index))
        else:
            raise TypeError(f"'{type_name(value)}' object is not iterable")
    if type(value) in (TorchName, Library, View):
        value = machine.unknown("its items are not known")
    machine.require_whole(known(value))
    return _counted(machine, iter(value))


def _counted(machine: Machine, items: Iterator[Any]) -> Iterator[Any]:
    # Unlike a generator, a `map` does not close its source when it is dropped.
    def count(item: Any) -> Any:
        machine.step()
        return item

    return map(count, items)


def _until(machine: Machine, end: type, fetch: Any) -> Iterator[Any]:
    index = 0
    while True:
        try:
            item = known(fetch(index))
        except Exception as error:
            if (raised := machine.caught(error)).is_a(end):
                return
            raise raised from None
        yield item
        index += 1


def listed(machine: Machine, value: Any) -> list[Any]:
    if type(value) in (list, tuple, range, str):
        machine.require_whole(value)
        machine.reserve(len(value[: 1 << 40]) if type(value) is range else len(value), 8 if type(value) is list else 32)
        return list(value)
    items = []
    for item in iterate(machine, value):
        items.append(item)
        if not len(items) & 1023:
            machine.reserve(len(items), 0)
            machine.reserve(1024, 32)
    return items


def entries(machine: Machine, value: Any) -> dict[Any, Any]:
    """As `dict(value)`."""
    if isinstance(source := plain(value), dict):
        machine.require_whole(source)
        machine.reserve(len(source), 40)
        return dict(source)
    if type(value) is Instance and class_member(value.cls, "keys") is not ABSENT:
        keys = listed(machine, special(machine, value, "keys"))
        return {as_key(machine, key): get_item(machine, value, key) for key in keys}
    pairs = (listed(machine, pair) for pair in listed(machine, value))
    return {as_key(machine, key): item for key, item in pairs}


def make_slice(machine: Machine, *bounds: Any) -> slice:
    if slice in map(type, bounds):  # Python would overflow its stack in freeing a long chain of them.
        raise machine.limit("it has a slice in a slice")
    return slice(*bounds)


def _index(machine: Machine, index: Any) -> Any:
    if type(index) is slice:
        return slice(*(number(machine, part) for part in (index.start, index.stop, index.step)))
    return number(machine, index)


def get_item(machine: Machine, owner: Any, index: Any) -> Any:
    kind = type(owner)
    if kind is Unknown:
        return owner
    if kind is Tensor:
        return machine.tensors.special("__getitem__", owner, index)
    if kind is Instance:
        if (result := special(machine, owner, "__getitem__", index)) is not ABSENT:
            return result
        if isinstance(owner.payload, dict) and as_key(machine, index) not in owner.payload:
            if (result := special(machine, owner, "__missing__", index)) is not ABSENT:
                return result
        if owner.payload is None:
            raise TypeError(f"'{type_name(owner)}' object is not subscriptable")
        machine.require_whole(owner := owner.payload)
    if isinstance(owner, dict):
        if not machine.has_key(owner, as_key(machine, index)):
            machine.require_whole(owner)
        return owner[index]
    if kind is Class:
        return owner.namespace["__members__"][as_key(machine, index)] if owner.kind == "enum" else owner
    if kind is Library or kind is type:
        return owner if kind is Library else ANY_TYPE
    if kind is View and "__getitem__" in owner.members:
        return machine.apply(owner.members["__getitem__"], (index,))
    if kind is TorchName or kind is View:
        return machine.unknown("its items are not known")
    result = owner[index if type(index) is int else _index(machine, index)]
    if type(index) is slice and kind is not range:
        machine.reserve(len(result))
    return result


def set_item(machine: Machine, owner: Any, index: Any, value: Any) -> None:
    """`ABSENT` deletes the item."""
    name, arguments = ("__delitem__", (index,)) if value is ABSENT else ("__setitem__", (index, value))
    try:
        if type(owner) is Tensor:
            known(machine.tensors.special(name, owner, *arguments))
        elif type(owner) is View:
            machine.apply(machine.attribute(owner, name), arguments)
        elif special(machine, known(owner), name, *arguments) is not ABSENT:
            return
        elif isinstance(target := plain(owner), dict):
            machine.reserve(1, 40)
            getattr(target, name)(as_key(machine, index), *arguments[1:])
        elif isinstance(target, list | deque):
            if type(index) is slice and value is not ABSENT:
                arguments = (index, listed(machine, value))
                machine.reserve(len(target) + len(arguments[1]))
            machine.step(len(target) >> 10 if value is ABSENT else 0)
            getattr(target, name)(_index(machine, index), *arguments[1:])
        else:
            raise TypeError(f"'{type_name(owner)}' object does not support item assignment")
    except Undecided as undecided:
        machine.depend_on(undecided.unknown)
        machine.blur(owner, undecided.unknown)
        if type(owner) is Tensor:
            owner.array = None
