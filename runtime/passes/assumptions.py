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
from ndscript.runtime.emit.nodes import HIDDEN, Direct, Known, Optimised
from ndscript.runtime.instances import ScriptObject, attribute_key
from ndscript.runtime.passes.effects import has_tensors
from ndscript.runtime.passes.facts import (
    NOTHING,
    Contents,
    Held,
    Instance,
    Keyed,
    Lent,
    contents_of,
    dtype_in,
    each_of,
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
_AMONG_MANY = (TensorFact, Items, Lent, Keyed)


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
    if isinstance(type_, types.TupleType | types.NamedTupleType) and len(value) <= _MOST_ITEMS:
        return Items(tuple(described(item, part, lasting) for item, part in zip(value, type_.elements)))
    if type(type_) is types.ListType and isinstance(value, list) and type_.depth < 4:
        if len(value) <= _MOST_ITEMS:
            return Lent(type_, contents_of(tuple(described(item, type_.element, lasting) for item in value)))
        if has_tensors(type_) and not lasting:
            return Lent(type_, Contents(None, each_of(tuple(described(item, type_.element) for item in value))))
    if type(type_) is types.DictType and type_.key is types.STR and type_.depth < 4 and len(value) <= _MOST_ITEMS:
        entries = tuple((key, described(item, type_.value, lasting)) for key, item in value.items())
        return Keyed(type_, entries) if has_tensors(type_) else UNKNOWN
    return UNKNOWN


def testable(fact: Fact, is_argument: bool) -> Fact:
    """Gives up what a guard could not test cheaply. An argument's items have all just been looked at anyway."""
    kind = type(fact)
    if kind is Items:
        return Items(tuple(testable(item, is_argument) for item in fact.items))
    if kind is Lent and fact.contents.items is not None:
        return Lent(fact.type, contents_of(tuple(testable(item, is_argument) for item in fact.contents.items)))
    if kind is Lent and is_argument and has_tensors(fact.type):
        each = testable(fact.contents.each, is_argument)
        return Lent(fact.type, Contents(None, each)) if type(each) in _AMONG_MANY else UNKNOWN
    if kind is Keyed:
        return Keyed(fact.type, tuple((key, testable(item, is_argument)) for key, item in fact.entries))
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
    elif kind is TensorFact:
        yield _tensor_test(value, fact, optional)
    elif fact is not UNKNOWN:
        if optional:
            yield _part("a is not None", value)
        yield from _entry_tests(value, fact) if kind is Keyed else _item_tests(value, fact)


def _tensor_test(value: ir.Expression, fact: TensorFact, optional: bool) -> ir.Expression:
    # An attribute may hold a quantised or a nested tensor.
    tests = ["type_of(a) is ndarray"] * (optional or type(value) is not ir.Load)
    if (dtype := dtype_in(fact)) is not None:
        tests.append("(a.dtype is dtype or a.dtype == dtype)")
    if fact.rank == 1 and UNKNOWN not in fact.shape:
        tests.append(f"a.ndim == 1 and len(a) == {fact.shape[0]}")
    elif fact.rank is not None and UNKNOWN not in fact.shape:
        tests.append("a.shape == shape")
    elif fact.rank is not None:
        sizes = (f"a.shape[{axis}] == {size}" for axis, size in enumerate(fact.shape) if size is not UNKNOWN)
        tests += [f"a.ndim == {fact.rank}", *sizes]
    return _part(" and ".join(tests) or "True", value, ndarray=np.ndarray, dtype=dtype, shape=fact.shape)


def _entry_tests(value: ir.Expression, fact: Keyed) -> Iterator[ir.Expression]:
    for key, item in fact.entries:
        if item is None:
            yield _part("key in a", value, key=key)
        yield from _tests(_part("a.get(key)", value, ANY, key=key), item, True)


def _item_tests(value: ir.Expression, fact: Items | Lent) -> Iterator[ir.Expression]:
    if isinstance(fact, Lent) and fact.contents.items is None:
        item = ir.Parameter(ir.Variable(""), ANY, HIDDEN)
        tests = [*_tests(ir.Load(ANY, HIDDEN, item.variable), fact.contents.each, True)]
        test = Optimised("guard", HIDDEN, [item], BOOL, [ir.Return(HIDDEN, _all_of(tests))])
        yield Direct(value, BOOL, [ir.FunctionValue(ANY, HIDDEN, test), value], "every(map(a, b))", {"every": all})
        return
    items = fact.items if isinstance(fact, Items) else fact.contents.items or ()
    if all(type(item) is int for item in items):
        yield _part("a == same", value, same=items if isinstance(fact, Items) else list(items))
        return
    if isinstance(fact, Lent) or not isinstance(value.type, types.TupleType | types.NamedTupleType):
        yield _part(f"len(a) == {len(items)}", value)
    for index, item in enumerate(items):
        yield from _tests(ir.TupleItem(ANY, HIDDEN, value, index), item, True)


def _all_of(tests: list[ir.Expression]) -> ir.Expression:
    return ir.Logical(BOOL, HIDDEN, "and", tests or [ir.Constant(BOOL, HIDDEN, True)])


class Assumptions:
    """`seen` has the attributes as earlier versions of the function found them, and is brought up to date."""

    def __init__(self, seen: dict[tuple[str, int], tuple[Any, Fact]], assigned: set[str]) -> None:
        self._seen, self._assigned = seen, assigned
        self._attributes: dict[tuple[str, int], Fact] = {}
        self._values: list[tuple[ir.Expression, Fact]] = []
        self.keys: set[str] = set()  # Only the entries of dicts that were asked for need a test.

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
            self._attributes[place] = fact = testable(fact, is_argument=False)
            value = ir.GetAttribute(type_, HIDDEN, Known(ANY, HIDDEN, owner), name)
            self._values.append((value, fact))
        return self._attributes[place]

    def test(self, parameters: Sequence[ir.Parameter], facts: Sequence[Fact]) -> ir.Expression:
        given = [(ir.Load(part.type, HIDDEN, part.variable), fact) for part, fact in zip(parameters, facts)]
        asked = [(value, self._asked(fact)) for value, fact in (*given, *self._values)]
        return _all_of([test for pair in asked for test in _tests(*pair, isinstance(pair[0].type, types.UnionType))])

    def _asked(self, fact: Fact) -> Fact:
        if type(fact) is Keyed:
            return Keyed(fact.type, tuple((key, self._asked(item)) for key, item in fact.entries if key in self.keys))
        if type(fact) is Lent:
            items, each = fact.contents
            return Lent(fact.type, Contents(items and tuple(map(self._asked, items)), self._asked(each)))
        return Items(tuple(map(self._asked, fact.items))) if type(fact) is Items else fact
