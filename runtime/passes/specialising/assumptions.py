"""What a version of a function takes for granted. A guard tests it at every call.

Arguments and the attributes of objects are taken to be as they were seen. Whoever has changed an attribute since, the
host included, the guard notices. Where values were seen to vary, only what they had in common is assumed. The elements
of a tensor are never assumed, since nothing could notice a write to them.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from ndscript.runtime.core.classes import Classes
from ndscript.runtime.core.instances import ScriptObject, attribute_key
from ndscript.runtime.mir.facts import (
    NOTHING,
    Contents,
    Held,
    Keyed,
    Lent,
    contents_of,
    dtype_in,
    each_of,
    fact_of_constant,
    general,
    has_tensors,
    joined,
)
from ndscript.typesys import types
from ndscript.typesys.relations import without
from ndscript.typesys.shapes.facts import Fact, Items, Maybe, TensorFact
from ndscript.typesys.symbolic import UNKNOWN
from ndscript.typesys.types import BOOL, NONE, Type

_MOST_ITEMS = 16  # A guard looks at each item of a list.
_LONGEST_STRING = 40
_AMONG_MANY = (TensorFact, Items, Lent, Keyed)


class Assumed(NamedTuple):
    owner: Any
    name: str
    type: Type
    fact: Fact


def described(classes: Classes, value: Any, type_: Type, lasting: bool = False) -> Fact:
    """`lasting` says that this very value is likely to be there again, as a module's weight or setting is."""
    if value is None:
        return None
    type_ = without(type_, NONE)

    def of(item: Any, part: Type) -> Fact:
        return described(classes, item, part, lasting)

    if type_ is types.TENSOR and type(fact := fact_of_constant(value)) is Held:
        return fact if lasting else general(fact)
    if isinstance(type_, types.ClassType | types.InterfaceType) and isinstance(value, ScriptObject):
        return Held(value, classes.type_of(type(value)))
    if type_ in (types.INT, BOOL) or (type_ is types.STR and len(value) <= _LONGEST_STRING):
        return value
    if type_ is types.FLOAT and lasting:
        return value if value and value == value else UNKNOWN  # `==` can test neither for nan nor for the sign of 0.
    if isinstance(type_, types.TupleType | types.NamedTupleType) and len(value) <= _MOST_ITEMS:
        return Items(tuple(map(of, value, type_.elements)))
    if type(type_) is types.ListType and isinstance(value, list) and type_.depth < 4:
        if len(value) <= _MOST_ITEMS:
            return Lent(type_, contents_of(tuple(of(item, type_.element) for item in value[:])))
        if has_tensors(type_) and not lasting:
            return Lent(type_, Contents(None, each_of(tuple(of(item, type_.element) for item in value[:]))))
    if type(type_) is types.DictType and type_.key is types.STR and type_.depth < 4 and len(value) <= _MOST_ITEMS:
        entries = tuple((key, of(item, type_.value)) for key, item in [*value.items()])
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


class Assumptions:
    """`seen` has the attributes as earlier versions of the function found them, and is brought up to date.

    The attributes in `assigned` are not likely to hold the same object at the next call.
    """

    def __init__(self, classes: Classes, seen: dict[tuple[str, int], tuple[Any, Fact]], assigned: set[str]) -> None:
        self._classes, self._seen, self._assigned = classes, seen, assigned
        self.attributes: dict[tuple[str, int], Assumed] = {}
        self.keys: set[str] = set()  # Only the entries of dicts that were asked for need a test.

    def attribute(self, owner: Any, name: str, type_: Type) -> Fact:
        """What it holds before the call. `type_` is the type that it was declared with."""
        place = name, id(owner)
        if place not in self.attributes:
            try:
                fact = described(self._classes, getattr(owner, attribute_key(name)), type_, name not in self._assigned)
            except AttributeError:  # It has not been assigned yet.
                fact = UNKNOWN
            if place in self._seen:
                fact = joined(self._seen[place][1], fact)
            self._seen[place] = owner, fact
            self.attributes[place] = Assumed(owner, name, type_, testable(fact, is_argument=False))
        return self.attributes[place].fact

    def asked(self, fact: Fact) -> Fact:
        """Without the entries of dicts that nothing has asked for."""
        if type(fact) is Keyed:
            return Keyed(fact.type, tuple((key, self.asked(item)) for key, item in fact.entries if key in self.keys))
        if type(fact) is Lent:
            items, each = fact.contents
            return Lent(fact.type, Contents(items and tuple(map(self.asked, items)), self.asked(each)))
        return Items(tuple(map(self.asked, fact.items))) if type(fact) is Items else fact
