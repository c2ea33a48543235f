"""The lattice of what is known of a value. Unlike the checker's facts, these never rest on an annotation.

A number, string or None that is known is its own fact. A tensor's is a `TensorFact` whose dtype is exact or None and
whose sizes are ints or `UNKNOWN`, and a tuple's is `Items`. The rest are defined here.
"""

from __future__ import annotations

from math import prod
from typing import Any, NamedTuple

import numpy as np

from ndscript.runtime.dispatch.traits import Role
from ndscript.runtime.mir.nodes import Constant
from ndscript.typesys.dtypes import CODES, DType, dtype_of, name_of
from ndscript.typesys.relations import contains
from ndscript.typesys.shapes.facts import ANY_SHAPE, ANY_TENSOR, Fact, Items, Maybe, TensorFact
from ndscript.typesys.symbolic import UNKNOWN
from ndscript.typesys.types import NEVER, TENSOR, NamedTupleType, Type

LITERALS = (int, float, bool, str, type(None))
NOTHING: Fact = object()  # Of a value that cannot exist, such as an item of an empty list.
_MOST_SITES = 8


class Held:
    """This very object: an array, or an object of a script's class."""

    def __init__(self, value: Any, type_: Type | None = None) -> None:
        self.value, self.type = value, type_  # The type is that of an object's own class, if it is this unit's.


class Instance(NamedTuple):
    """An object of exactly this class, and of no subclass."""

    type: Type


class Made(NamedTuple):
    """An `Instance` that was made at one of `sites`. The facts of its attributes are kept in the `State`."""

    type: Type
    sites: frozenset[Any]


class Contents(NamedTuple):
    """What is in a list: all its `items` if their number is known, and in any case what is true of `each`."""

    items: tuple[Fact, ...] | None
    each: Fact


class Listed(NamedTuple):
    """A list that was made at one of `sites`. What is in it can change, so that is kept in the `State`."""

    type: Type
    sites: frozenset[Any]


class Lent(NamedTuple):
    """A list that existed before the call, with what was then in it. Any two of one type may be the same list."""

    type: Type
    contents: Contents


class Keyed(NamedTuple):
    """A dict that existed before the call, and then had these keys among others, with values of these facts."""

    type: Type
    entries: tuple[tuple[str, Fact], ...]


class Stream(NamedTuple):
    """An iterable that runs none of the script's code: `range`, or `enumerate` or `zip` of `sources`."""

    kind: Role
    sources: tuple[Fact, ...]


# What is worth knowing of a value that is read from a container. It says nothing that would make the reading needless.
SHAPELY = (TensorFact, Items, Listed, Lent, Keyed, Instance, Made)


UNDEFINED = Constant(NEVER, NOTHING, None)  # What a variable holds on a path that has not assigned it.


def literal(type_: Type, value: Any) -> Constant:
    return Constant(type_, value, value)


def fact_of_constant(value: object) -> Fact:
    if type(value) is tuple:
        return Items(tuple(map(fact_of_constant, value)))
    return value if type(value) in LITERALS else Held(value) if type(value) is np.ndarray else UNKNOWN


def as_tensor(fact: Fact) -> TensorFact:
    if type(fact) is Held and type(fact.value) is np.ndarray:
        return TensorFact(name_of(fact.value.dtype), fact.value.shape)
    return fact if type(fact) is TensorFact else ANY_TENSOR


def dtype_in(fact: TensorFact) -> DType | None:
    """None for bfloat16 too, which numpy itself lacks."""
    return dtype_of(CODES[fact.dtype]) if fact.dtype in CODES and fact.dtype != "bfloat16" else None


def count_in(fact: TensorFact) -> int | None:
    """The number of elements."""
    sizes = [size for size in fact.shape if type(size) is int]
    return prod(sizes) if len(sizes) == len(fact.shape) else None


def general(fact: Fact) -> Fact:
    """A fact that holds of other objects like this one."""
    if type(fact) is not Held:
        return Instance(fact.type) if type(fact) is Made else fact
    return as_tensor(fact) if isinstance(fact.value, np.ndarray) else Instance(fact.type) if fact.type else UNKNOWN


def each_of(items: tuple[Fact, ...]) -> Fact:
    common = NOTHING
    for item in items:
        common = joined(common, item)
    return common


def contents_of(items: tuple[Fact, ...]) -> Contents:
    return Contents(items, each_of(items))


def _all_joined(one: tuple[Fact, ...], other: tuple[Fact, ...]) -> tuple[Fact, ...]:
    items = tuple(map(joined, one, other))
    return one if all(new is old for new, old in zip(items, one)) else items


def _with_sites(fact: Listed | Made, sites: frozenset[Any]) -> Fact:
    """None where they would be too many to go through at each use."""
    if sites <= fact.sites:
        return fact
    return fact._replace(sites=fact.sites | sites) if len(fact.sites | sites) <= _MOST_SITES else None


def joined(one: Fact, other: Fact) -> Fact:
    """What is true of both. It is `one` itself unless something had to be given up."""
    if one is other or one is UNKNOWN or other is NOTHING:
        return one
    if one is NOTHING or other is UNKNOWN:
        return other
    kind = type(one)
    if kind is Maybe:
        value = one.value if other is None else joined(one.value, other.value if type(other) is Maybe else other)
        return one if value is one.value else UNKNOWN if value is UNKNOWN else Maybe(value)
    if one is None or other is None or type(other) is Maybe:
        return joined(Maybe(NOTHING if one is None else one), other)
    if kind is Held and type(other) is Held and one.value is other.value:
        return one
    if kind is Made and type(other) is Made and one.type is other.type:
        return _with_sites(one, other.sites) or Instance(one.type)
    if kind in (Held, Made) or type(other) in (Held, Made):
        return joined(general(one), general(other))
    return _joined_alike(one, other) if kind is type(other) else UNKNOWN


def _joined_alike(one: Fact, other: Fact) -> Fact:
    kind = type(one)
    if kind is TensorFact:
        alike = one.rank is not None and one.rank == other.rank
        sizes = tuple(mine if mine == theirs else UNKNOWN for mine, theirs in zip(one.shape, other.shape))
        result = TensorFact(one.dtype if one.dtype == other.dtype else None, sizes if alike else ANY_SHAPE)
        return one if result == one else result
    if kind is Items and len(one.items) == len(other.items):
        items = _all_joined(one.items, other.items)
        return one if items is one.items else Items(items)
    if kind is Contents:
        alike = one.items is not None and other.items is not None and len(one.items) == len(other.items)
        listed, each = _all_joined(one.items, other.items) if alike else None, joined(one.each, other.each)
        return one if listed is one.items and each is one.each else Contents(listed, each)
    if kind is Listed and one.type is other.type:
        return _with_sites(one, other.sites) or UNKNOWN
    if kind is Lent and one.type is other.type:
        contents = joined(one.contents, other.contents)
        return one if contents is one.contents else Lent(one.type, contents)
    if kind is Keyed and one.type is other.type:
        theirs = dict(other.entries)
        entries = tuple((key, joined(fact, theirs[key])) for key, fact in one.entries if key in theirs)
        is_same = len(entries) == len(one.entries) and all(new[1] is old[1] for new, old in zip(entries, one.entries))
        return one if is_same else Keyed(one.type, entries)
    if kind is Instance:
        return one if one.type is other.type else UNKNOWN
    return one if kind in LITERALS and repr(one) == repr(other) else UNKNOWN  # `==` takes -0.0 for 0.0.


def outline(fact: Fact) -> Fact:
    """Ranks, dtypes and classes: what is worth a version of its own. Such facts can be compared and hashed."""
    fact = general(fact)
    if type(fact) is TensorFact and fact.rank is not None:
        return TensorFact(fact.dtype, (UNKNOWN,) * fact.rank)
    if type(fact) is Items:
        return Items(tuple(map(outline, fact.items)))
    return fact if fact is None or type(fact) in (TensorFact, Instance) else UNKNOWN


def has_tensors(type_: Type) -> bool:
    def test(part: Type) -> bool:
        return part is TENSOR or (isinstance(part, NamedTupleType) and TENSOR in part.elements)

    return contains(type_, test)
