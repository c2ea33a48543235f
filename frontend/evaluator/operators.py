"""Arithmetic and comparisons. A result is bounded before it is made."""

from __future__ import annotations

import operator
from collections import deque
from typing import Any

from ndscript.frontend.constants import NamedDtype
from ndscript.frontend.evaluator.internals import ABSENT, Library, View
from ndscript.frontend.evaluator.machine import MAX_BITS, Machine, Undecided
from ndscript.frontend.evaluator.operations import (
    COLLECTIONS,
    SCALARS,
    as_key,
    iterate,
    known,
    listed,
    number,
    plain,
    special,
    truth,
    type_name,
    weigh,
)
from ndscript.frontend.evaluator.text import percent
from ndscript.frontend.evaluator.values import BoundMethod, Class, Instance, Record, Tensor, TorchName, Unknown

ARITHMETIC = "add sub mul truediv floordiv mod pow lshift rshift and or xor matmul".split()
MIRRORED = {"eq": "eq", "ne": "ne", "lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}
_PYTHON = {name: getattr(operator, f"__{name}__") for name in [*ARITHMETIC, *MIRRORED, "neg", "pos", "invert", "abs"]}
_SEQUENCES = (str, bytes, list, tuple, deque)
_TYPES = (type, Class, TorchName, Library)


def unary(machine: Machine, name: str, value: Any) -> Any:
    if type(value) is Tensor:
        return machine.tensors.special(f"__{name}__", value)
    result = special(machine, known(value), f"__{name}__")
    return _PYTHON[name](plain(value)) if result is ABSENT else result


def _by_methods(machine: Machine, left: Any, right: Any, forward: str, backward: str) -> Any:
    for owner, name, other in ((left, forward, right), (right, backward, left)):
        result = special(machine, owner, f"__{name}__", other)
        if result is not ABSENT and result is not NotImplemented:
            return result
    return ABSENT


def _require_plain(machine: Machine, *operands: Any) -> None:
    for operand in operands:
        if type(operand) in (TorchName, Library, View):
            raise Undecided(machine.unknown(f"the value of `{getattr(operand, 'path', 'it')}` is not known"))


def binary(machine: Machine, name: str, left: Any, right: Any) -> Any:
    kinds = type(left), type(right)
    if kinds[0] not in SCALARS or kinds[1] not in SCALARS:
        if Unknown in kinds:
            return left if kinds[0] is Unknown else right
        if name == "mod" and kinds[0] is str:
            return percent(machine, left, right)
        if (result := _by_methods(machine, left, right, name, f"r{name}")) is not ABSENT:
            return result
        if Tensor in kinds:
            if name == "mul" and isinstance(left, list | tuple):
                return binary(machine, name, left, number(machine, right))
            return machine.tensors.special(f"__{name}__", left, right)
        if name == "or" and (isinstance(left, _TYPES) or isinstance(right, _TYPES)):
            return (left, right)  # All that a union of types is good for here is `isinstance`.
        left, right = plain(left), plain(right)
        _require_plain(machine, left, right)
        if type(left) is Instance or type(right) is Instance or (name == "mod" and type(left) is bytes):
            raise TypeError(f"unsupported operand types for {name}: '{type_name(left)}' and '{type_name(right)}'")
        _reserve(machine, name, left, right)
    if isinstance(left, int) and isinstance(right, int):
        growth = right * (left.bit_length() - 1) if name == "pow" else right if name == "lshift" else 0
        if max(growth, left.bit_length(), right.bit_length()) > MAX_BITS:
            raise machine.limit("it is far too large for an int")
    return _PYTHON[name](left, right)


def _reserve(machine: Machine, name: str, left: Any, right: Any) -> None:
    for items, count in ((left, right), (right, left)):
        if name == "mul" and isinstance(items, _SEQUENCES) and isinstance(count, int):
            machine.reserve(len(items) * count)
    sized: list[Any] = [operand for operand in (left, right) if isinstance(operand, (str, bytes, *COLLECTIONS))]
    machine.reserve(sum(map(len, sized)), 2 if isinstance(left, str) else 8 if name == "add" else 40)
    for operand in sized:
        machine.require_whole(operand)
        if name in ("or", "and", "xor", "sub") and not isinstance(operand, dict):
            weigh(machine, operand)


def in_place(machine: Machine, name: str, left: Any, right: Any) -> Any:
    if type(left) is Tensor:
        return machine.tensors.special(f"__i{name}__", left, right)
    if (result := special(machine, left, f"__i{name}__", right)) is not ABSENT:
        return result
    target = plain(left)
    if not isinstance(target, list | dict | set):
        return binary(machine, name, left, right)
    try:
        if isinstance(target, list) and name == "add":
            items = listed(machine, right)
            machine.reserve(len(target) + len(items), 0)
            target += items
        else:
            result = known(binary(machine, name, target, right))
            target.clear()
            target.extend(result) if isinstance(target, list) else target.update(result)
    except Undecided as undecided:
        machine.blur(left, undecided.unknown)
        raise
    return left


def compare(machine: Machine, name: str, left: Any, right: Any) -> Any:
    kinds = type(left), type(right)
    if kinds[0] in SCALARS and kinds[1] in SCALARS:
        return _PYTHON[name](left, right)
    if Unknown in kinds:
        return left if kinds[0] is Unknown else right
    is_equality = name in ("eq", "ne")
    if Instance in kinds or Record in kinds:
        if (result := _by_methods(machine, left, right, name, MIRRORED[name])) is not ABSENT:
            return result
        if name == "ne" and (result := _by_methods(machine, left, right, "eq", "eq")) is not ABSENT:
            return not truth(machine, result)
        left, right = plain(left), plain(right)
    if Tensor in kinds:
        if is_equality and any(item is None or isinstance(item, str) for item in (left, right)):
            return name == "ne"
        return machine.tensors.special(f"__{name}__", left, right)
    if is_equality:
        return _equal(machine, left, right) is (name == "eq")
    _require_plain(machine, left, right)
    if isinstance(left, list | tuple) and isinstance(right, list if isinstance(left, list) else tuple):
        for first, second in zip(iterate(machine, left), iterate(machine, right)):
            if not same(machine, first, second):
                return compare(machine, name, first, second)
        return _PYTHON[name](len(left), len(right))
    weigh(machine, (left, right))
    return _PYTHON[name](left, right)


def same(machine: Machine, left: Any, right: Any) -> bool:
    """As containers compare their items."""
    return known(left) is right or truth(machine, compare(machine, "eq", left, right))


def _equal(machine: Machine, left: Any, right: Any) -> bool:
    for kind in (list, tuple, dict):
        if isinstance(left, kind) and isinstance(right, kind):
            machine.require_whole(left)
            machine.require_whole(right)
            if len(left) != len(right):
                return False
            if isinstance(left, dict):
                return all(key in right and same(machine, left[key], right[key]) for key in iterate(machine, left))
            return all(same(machine, first, second) for first, second in zip(iterate(machine, left), right))
    if type(left) is BoundMethod and type(right) is BoundMethod:
        return left.function is right.function and left.receiver is right.receiver
    if type(left) is Instance or type(right) is Instance:
        return left is right
    if type(left) is not type(right) and NamedDtype in (type(left), type(right)):
        return False
    if (type(left) is TorchName) != (type(right) is TorchName) and isinstance(left, int | float) != isinstance(
        right, int | float
    ):
        _require_plain(machine, left, right)
    weigh(machine, left)
    weigh(machine, right)
    return bool(left == right)


def identical(left: Any, right: Any) -> Any:
    if type(left) is Unknown or type(right) is Unknown:
        return left if type(left) is Unknown else right
    return left is right or (type(left) is type(right) and type(left) in _INTERNED and left == right)


_INTERNED = (TorchName, Library, NamedDtype)


def contains(machine: Machine, container: Any, item: Any) -> bool:
    if (result := special(machine, known(container), "__contains__", item)) is not ABSENT:
        return truth(machine, result)
    container = plain(container)
    if type(container) is View and "__contains__" in container.members:
        return truth(machine, machine.apply(container.members["__contains__"], (item,)))
    if isinstance(container, dict | set | frozenset):
        if machine.has_key(container, as_key(machine, item)):
            return True
        machine.require_whole(container)
        return False
    if isinstance(container, str | bytes) or (type(container) is range and type(item) is int):
        machine.step(0 if type(container) is range else len(container) >> 6)
        return known(plain(item)) in container
    return any(same(machine, item, other) for other in iterate(machine, container))
