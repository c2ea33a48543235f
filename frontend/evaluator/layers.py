"""A model makes the same few layers of `torch.nn` again and again. A check builds each once, and then copies it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from ndscript.frontend.evaluator.machine import Machine
from ndscript.frontend.evaluator.values import Class, Instance, Tensor, Unknown

_PLAIN = {type(None), bool, int, float, str, Unknown}
_STEPS = 200  # About what building one takes, so that a budget goes as far either way.


class _SharedError(Exception):
    """A copy of this layer would not stand by itself."""


def layer(
    machine: Machine, cls: Class, positional: Sequence[Any], named: dict[str, Any], build: Callable[[], Any]
) -> Any:
    try:
        members = (member for base in cls.mro for member in base.namespace.values())  # A program may patch them.
        key = (cls, _key((*positional, *named.values())), *named, *map(id, members))
    except _SharedError:
        return build()
    if key in machine.layers:
        model, guesses = machine.layers[key]
        machine.guesses += guesses
        machine.step(_STEPS)
        return _copy(machine, model)
    guesses = machine.guesses
    built = build()
    if type(built) is Instance and built.payload is None:
        with suppress(_SharedError):
            machine.layers[key] = _copy(machine, built), machine.guesses - guesses
    return built


def _key(value: Any) -> Any:
    """With the types, since `1`, `1.0` and `True` are equal."""
    if type(value) is tuple:
        return tuple(map(_key, value))
    if type(value) not in _PLAIN:
        raise _SharedError
    return type(value), value


def _copy(machine: Machine, model: Instance) -> Instance:
    return Instance(model.cls, _part(machine, model.attributes), machine.here(), model.is_open)


def _part(machine: Machine, value: Any) -> Any:
    kind = type(value)
    if kind is Tensor:
        return machine.tensors.copy(value)
    if kind is tuple and _PLAIN.issuperset(map(type, value)):
        return value
    if kind not in (dict, list, set) or id(value) in machine.vague:
        raise _SharedError
    copied = machine.copy_of(value)
    for place, item in value.items() if kind is dict else enumerate(value):
        if type(item) not in _PLAIN:
            if kind is set:
                raise _SharedError
            copied[place] = _part(machine, item)
    return copied
