"""The members of Python's own values. What is not listed here cannot be reached."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable
from functools import cmp_to_key
from types import GeneratorType
from typing import Any

from ndscript.frontend.constants import Device
from ndscript.frontend.evaluator.internals import ABSENT, Native, Partial
from ndscript.frontend.evaluator.machine import Machine, Undecided
from ndscript.frontend.evaluator.operations import (
    as_key,
    entries,
    get_item,
    iterate,
    known,
    length,
    listed,
    number,
    plain,
    set_item,
    truth,
    weigh,
)
from ndscript.frontend.evaluator.operators import compare, contains, same
from ndscript.frontend.evaluator.text import format_fields, joined
from ndscript.frontend.evaluator.values import BoundMethod

Method = Callable[..., Any]
MUTATORS = frozenset(
    "append appendleft extend extendleft insert pop popleft popitem remove discard clear sort reverse rotate update add"
    " setdefault move_to_end difference_update intersection_update __setitem__ __delitem__ __init__".split()
)


def _direct(name: str, cost: int = 0) -> Method:
    """Python's own method, on arguments that are known throughout. `cost` is in bytes for each item of the receiver."""

    def method(machine: Machine, receiver: Any, /, *positional: Any, **named: Any) -> Any:
        weigh(machine, (positional, named))
        machine.require_whole(receiver)
        if cost:
            machine.reserve(len(receiver), cost)
        return getattr(receiver, name)(*(number(machine, item) for item in positional), **named)

    return method


def _directly(names: str, cost: int = 0) -> dict[str, Method]:
    return {name: _direct(name, cost) for name in names.split()}


def _padding(name: str) -> Method:
    def method(machine: Machine, text: str, width: Any, *fill: Any) -> Any:
        machine.reserve(known(width), 2)
        return getattr(text, name)(width, *map(known, fill))

    return method


def _replace(machine: Machine, text: str, old: Any, new: Any, count: Any = -1) -> str:
    old, new = known(plain(old)), known(plain(new))
    machine.reserve(len(text) + text.count(old) * len(new), 2)
    return text.replace(old, new, known(count))


def _storing(name: str) -> Method:
    """It puts its last argument in, which may therefore be unknown."""

    def method(machine: Machine, items: Any, *arguments: Any) -> None:
        machine.reserve(len(items) + 1, 0)
        machine.reserve(1, 32)
        machine.step(len(items) >> 10 if name == "insert" else 0)
        getattr(items, name)(*(number(machine, item) for item in arguments[:-1]), *arguments[-1:])

    return method


def _extending(name: str) -> Method:
    def method(machine: Machine, items: Any, source: Any) -> None:
        more = listed(machine, source)
        machine.reserve(len(items) + len(more), 0)
        getattr(items, name)(more)

    return method


def _position(machine: Machine, items: Any, wanted: Any, start: int = 0, stop: int | None = None) -> int:
    for index in iterate(machine, range(len(items))[known(start) : known(stop)]):
        if same(machine, items[index], wanted):
            return int(index)
    raise ValueError("the item is not in the sequence")


def ordered(machine: Machine, source: Any, /, *, key: Any = None, reverse: Any = False) -> list[Any]:
    items = listed(machine, source)
    keys = items if key is None else [machine.apply(key, (item,)) for item in items]

    def order(left: int, right: int) -> int:
        machine.step()
        return -truth(machine, compare(machine, "lt", keys[left], keys[right]))

    return [items[index] for index in sorted(range(len(items)), key=cmp_to_key(order), reverse=truth(machine, reverse))]


def _keyed(name: str) -> Method:
    def method(machine: Machine, owner: Any, key: Any, *rest: Any) -> Any:
        if not machine.has_key(owner, as_key(machine, key)) and (name != "pop" or not rest):
            machine.require_whole(owner)
            machine.reserve(1, 40)
        return getattr(owner, name)(key, *rest)

    return method


def update(machine: Machine, target: dict[Any, Any], source: Any = (), /, **named: Any) -> None:
    target.update(entries(machine, source), **named)
    machine.reserve(len(target), 0)


def _move_to_end(machine: Machine, target: dict[Any, Any], key: Any, last: Any = True) -> None:
    moved = {key: target.pop(as_key(machine, key))}
    if not truth(machine, last):
        moved |= entries(machine, target)
        target.clear()
    target.update(moved)


def _pop_entry(machine: Machine, target: dict[Any, Any], last: Any = True) -> Any:
    if truth(machine, last) or not target:
        return target.popitem()
    return (key := next(iter(target))), target.pop(key)


def keys_of(machine: Machine, source: Any) -> list[Any]:
    return [as_key(machine, item) for item in listed(machine, source)]


def _with_sets(name: str) -> Method:
    def method(machine: Machine, receiver: Any, *others: Any) -> Any:
        sources = [keys_of(machine, other) for other in others]
        machine.reserve(len(receiver) + sum(map(len, sources)), 40)
        return getattr(receiver, name)(*sources)

    return method


_CONTAINER: dict[str, Method] = {
    "__len__": length,
    "__iter__": iterate,
    "__contains__": contains,
    "__getitem__": get_item,
}
_CHANGING: dict[str, Method] = {
    "__setitem__": set_item,
    "__delitem__": lambda machine, owner, index: set_item(machine, owner, index, ABSENT),
    **_directly("clear"),
    "copy": Machine.copy_of,
}
_SEQUENCE: dict[str, Method] = {
    **_CONTAINER,
    "index": _position,
    "count": lambda machine, items, wanted: sum(same(machine, item, wanted) for item in iterate(machine, items)),
}
_LIST: dict[str, Method] = {
    **_SEQUENCE,
    **_CHANGING,
    **_directly("pop"),
    **_directly("reverse", 1),
    **{name: _storing(name) for name in ("append", "insert")},
    "extend": _extending("extend"),
    "remove": lambda machine, items, wanted: items.__delitem__(_position(machine, items, wanted)),
}
_FROZEN: dict[str, Method] = {
    **_CONTAINER,
    **_directly("copy", 40),
    **{
        name: _with_sets(name)
        for name in "union intersection difference symmetric_difference issubset issuperset isdisjoint".split()
    },
}
METHODS: dict[type, dict[str, Method]] = {
    str: {
        **_CONTAINER,
        **_directly("lower upper title capitalize casefold swapcase strip lstrip rstrip removeprefix removesuffix", 4),
        **_directly("startswith endswith find rfind index rindex count partition rpartition", 4),
        **_directly("isdigit isalpha isalnum isnumeric isdecimal islower isupper isspace isidentifier isascii", 1),
        **_directly("split rsplit splitlines", 32),
        **{name: _padding(name) for name in ("ljust", "rjust", "center", "zfill")},
        "replace": _replace,
        "join": lambda machine, text, parts: joined(machine, text, [known(plain(p)) for p in listed(machine, parts)]),
        "format": lambda machine, text, /, *positional, **named: format_fields(machine, text, positional, named),
        "format_map": lambda machine, text, named: format_fields(machine, text, (), entries(machine, named)),
    },
    int: _directly("bit_length bit_count conjugate as_integer_ratio __index__ __int__ __float__"),
    float: _directly("is_integer conjugate as_integer_ratio hex __int__ __float__"),
    complex: _directly("conjugate"),
    tuple: _SEQUENCE,
    range: _SEQUENCE,
    slice: _directly("indices"),
    list: {
        **_LIST,
        "sort": lambda machine, items, **named: items.__setitem__(slice(None), ordered(machine, items, **named)),
    },
    deque: {
        **_LIST,
        **_directly("popleft rotate"),
        "appendleft": _storing("appendleft"),
        "extendleft": _extending("extendleft"),
    },
    dict: {
        **_CONTAINER,
        **_CHANGING,
        **_directly("keys values items"),
        **{name: _keyed(name) for name in ("get", "pop", "setdefault")},
        "update": update,
        "popitem": _pop_entry,
        "move_to_end": _move_to_end,
    },
    frozenset: _FROZEN,
    set: {
        **_FROZEN,
        **_directly("pop clear"),
        **{name: _keyed(name) for name in ("add", "remove", "discard")},
        **{name: _with_sets(name) for name in ("update", "difference_update", "intersection_update")},
    },
    GeneratorType: {"send": lambda machine, generator, value: generator.send(value)},
}
_FIELDS: dict[Any, tuple[str, ...]] = {
    int | float | complex: ("real", "imag"),
    range | slice: ("start", "stop", "step"),
    Partial: ("func", "args", "keywords"),
    BaseException: ("args",),
    deque: ("maxlen",),
    Device: ("type",),
}


def _guarded(name: str, method: Method) -> Native:
    def guarded(machine: Machine, receiver: Any, /, *positional: Any, **named: Any) -> Any:
        try:
            return method(machine, known(plain(receiver)), *positional, **named)
        except Undecided as undecided:
            if name in MUTATORS:
                machine.blur(plain(receiver), undecided.unknown)
            raise

    return Native(name, guarded, takes_unknown=True, is_method=True)


_NATIVES = {kind: {name: _guarded(name, method) for name, method in table.items()} for kind, table in METHODS.items()}
_NATIVES |= {bool: _NATIVES[int], defaultdict: _NATIVES[dict]}


def method_of(kind: type, name: str) -> Any:
    for base in kind.__mro__:
        if base in _NATIVES:
            return _NATIVES[base].get(name, ABSENT)
    return ABSENT


def member_of(value: Any, name: str) -> Any:
    if type(value) is Device and name == "index":
        return value.number
    if (method := method_of(type(value), name)) is not ABSENT:
        return BoundMethod(method, value)
    for kind, names in _FIELDS.items():
        if name in names and isinstance(value, kind):
            return getattr(value, name)
    return ABSENT
