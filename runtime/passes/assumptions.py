"""What a version of a function takes for granted, and the guard that tests it at every call.

Arguments and the attributes of objects are taken to be as they were seen. Whoever has changed an attribute since, the
host included, the guard notices. Where values were seen to vary, only what they had in common is assumed. The elements
of a tensor are never assumed, since nothing could notice a write to them.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ndscript.frontend import ir
from ndscript.runtime.emit.nodes import HIDDEN, Direct, Known
from ndscript.runtime.instances import ScriptObject, attribute_key
from ndscript.runtime.passes.facts import (
    NOTHING,
    Contents,
    Held,
    Instance,
    Lent,
    contents_of,
    dtype_in,
    general,
    joined,
)
from ndscript.typesys import types
from ndscript.typesys.relations import without
from ndscript.typesys.shapes.facts import Fact, Items, Maybe, TensorFact
from ndscript.typesys.symbolic import UNKNOWN
from ndscript.typesys.types import ANY, BOOL, NONE, Type

_MOST_ITEMS = 16  # A guard looks at each item of a list.
_LONGEST_STRING = 40


def described(value: Any, type_: Type, lasting: bool = False) -> Fact:
    """`lasting` says that this very value is likely to be there again, as a module's weight or setting is."""
    if value is None:
        return None
    type_ = without(type_, NONE)
    if type_ is types.TENSOR and type(value) is np.ndarray:
        return Held(value) if lasting else general(Held(value))
    if isinstance(type_, types.ClassType | types.InterfaceType) and isinstance(value, ScriptObject):
        return Held(value)
    if type_ in (types.INT, BOOL) or (type_ is types.STR and len(value) <= _LONGEST_STRING):
        return value
    if type_ is types.FLOAT and lasting:
        return value if value and value == value else UNKNOWN  # `==` can test neither for nan nor for the sign of 0.
    if type(type_) is types.TupleType and len(value) <= _MOST_ITEMS:
        return Items(tuple(described(item, part, lasting) for item, part in zip(value, type_.parts)))
    if type(type_) is types.ListType and type(value) is list and len(value) <= _MOST_ITEMS and type_.depth < 4:
        return Lent(type_, contents_of(tuple(described(item, type_.element, lasting) for item in value)))
    return UNKNOWN


def testable(fact: Fact) -> Fact:
    """Gives up what two facts have in common where a guard could not test it cheaply."""
    kind = type(fact)
    if kind is Items:
        return Items(tuple(map(testable, fact.items)))
    if kind is Lent and fact.contents.items is not None:
        return Lent(fact.type, contents_of(tuple(map(testable, fact.contents.items))))
    if kind is TensorFact and dtype_in(fact) is None:
        return TensorFact(None, fact.shape)
    return UNKNOWN if kind in (Lent, Maybe, Contents) or fact is NOTHING else fact


def _part(code: str, value: ir.Expression, type_: Type = BOOL, **names: Any) -> ir.Expression:
    return Direct(value, type_, [value], code, names)


def _tests(value: ir.Expression, fact: Fact, optional: bool) -> Iterator[ir.Expression]:
    kind = type(fact)
    if kind is Held or fact is None or kind is bool:
        yield _part("a is same", value, same=fact.value if kind is Held else fact)
    elif kind is Instance:
        yield _part("type_of(a) is made", value, made=fact.made)
    elif kind in (int, float, str):
        yield _part("a == same", value, same=fact)
    elif fact is not UNKNOWN:
        if optional:
            yield _part("a is not None", value)
        yield from _tensor_tests(value, fact) if kind is TensorFact else _item_tests(value, fact)


def _tensor_tests(value: ir.Expression, fact: TensorFact) -> Iterator[ir.Expression]:
    if type(value) is not ir.Load:  # An attribute may hold a quantised or a nested tensor.
        yield _part("type_of(a) is ndarray", value, ndarray=np.ndarray)
    if (dtype := dtype_in(fact)) is not None:
        yield _part("a.dtype is dtype or a.dtype == dtype", value, dtype=dtype)
    if fact.rank is not None and UNKNOWN not in fact.shape:
        yield _part("a.shape == shape", value, shape=fact.shape)
    elif fact.rank is not None:
        sizes = (f" and a.shape[{axis}] == {size}" for axis, size in enumerate(fact.shape) if size is not UNKNOWN)
        yield _part(f"a.ndim == {fact.rank}{''.join(sizes)}", value)


def _item_tests(value: ir.Expression, fact: Items | Lent) -> Iterator[ir.Expression]:
    items = fact.items if isinstance(fact, Items) else fact.contents.items or ()
    if all(type(item) is int for item in items):
        yield _part("a == same", value, same=items if isinstance(fact, Items) else list(items))
        return
    yield _part(f"len(a) == {len(items)}", value)
    for index, item in enumerate(items):
        yield from _tests(ir.TupleItem(ANY, HIDDEN, value, index), item, True)


class Assumptions:
    """`seen` has the attributes as earlier versions of the function found them, and is brought up to date."""

    def __init__(self, seen: dict[tuple[str, int], tuple[Any, Fact]], assigned: set[str]) -> None:
        self._seen, self._assigned = seen, assigned
        self._attributes: dict[tuple[str, int], Fact] = {}
        self._tests: list[ir.Expression] = []

    def attribute(self, owner: Any, name: str, type_: Type) -> Fact:
        """What it holds before the call. `type_` is the type that it was declared with."""
        place = name, id(owner)
        if place not in self._attributes:
            try:
                fact = described(getattr(owner, attribute_key(name)), type_, name not in self._assigned)
            except AttributeError:  # It has not been assigned yet.
                fact = UNKNOWN
            if place in self._seen:
                fact = joined(self._seen[place][1], fact)
            self._seen[place] = owner, fact
            self._attributes[place] = fact = testable(fact)
            value = ir.GetAttribute(type_, HIDDEN, Known(ANY, HIDDEN, owner), name)
            self._tests += _tests(value, fact, isinstance(type_, types.UnionType))
        return self._attributes[place]

    def test(self, parameters: Sequence[ir.Parameter], facts: Sequence[Fact]) -> ir.Expression:
        tests = [
            test
            for parameter, fact in zip(parameters, facts)
            for test in _tests(
                ir.Load(parameter.type, HIDDEN, parameter.variable), fact, isinstance(parameter.type, types.UnionType)
            )
        ]
        return ir.Logical(BOOL, HIDDEN, "and", [*tests, *self._tests] or [ir.Constant(BOOL, HIDDEN, True)])
