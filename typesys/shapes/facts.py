"""Facts: what is known of a value without running anything.

A number, string or None that is known is its own fact, and a symbolic size is the fact of an int. `UNKNOWN` is the fact
of any value of which nothing is known. Facts are immutable and hashable.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ndscript.typesys.dtypes import FAMILIES, dtype_names, name_of
from ndscript.typesys.symbolic import UNKNOWN, Atom, Size, Symbolic, substituted
from ndscript.typesys.types import BOOL, COMPLEX, FLOAT, INT, Type

CONSTANTS = (int, float, bool, str, complex, type(None))
MOST_ITEMS = 64  # Of a longer list, only what its items have in common is kept.

# Which kind of fact a value has follows from its type in the script, which Python's types cannot express.
Fact: TypeAlias = Any


class Run(NamedTuple):
    """Any number of dimensions in a shape, or of items in a list. Each of those has at most one run."""

    name: str = ""  # Runs with the same name are the same sizes.
    each: Fact = UNKNOWN

    def __repr__(self) -> str:
        return self.name or "..."


Sizes: TypeAlias = tuple[Size, ...]
Shape: TypeAlias = tuple[Size | Run, ...]
ANY_SHAPE: Shape = (Run(),)
_Reconciler: TypeAlias = Callable[[Size, Size], Size] | None


def written(shape: Iterable[Any]) -> str:
    return f"[{', '.join(map(str, shape))}]"


class TensorFact(NamedTuple):
    dtype: str | None = None  # The name of a dtype, or of a family of them.
    shape: Shape = ANY_SHAPE

    def __str__(self) -> str:
        return "Tensor" if self == ANY_TENSOR else f"{self.dtype or ''}{written(self.shape)}"

    @property
    def rank(self) -> int | None:
        return None if run_in(self.shape) is not None else len(self.shape)

    def may_be(self, *names: str) -> bool:
        """Whether the dtype may be one of these dtypes or families."""
        return self.dtype is None or any(dtype_names(self.dtype) & dtype_names(name) for name in names)


ANY_TENSOR = TensorFact()


class Items(NamedTuple):
    """A list or a tuple. The items of a list of ints are a `Shape`."""

    items: tuple[Fact, ...]
    shared: bool = False  # A list that may have a second name, through which it could change.


class Attributes(NamedTuple):
    """An object, of which the attributes that have shapes are followed."""

    known: tuple[tuple[str, Fact], ...]
    changeable: frozenset[str]  # Those that may be assigned through another name of the object.


class Maybe(NamedTuple):
    """An optional: None, or else `value`."""

    value: Fact


def optional(fact: Fact) -> Fact:
    return fact if fact is None or fact is UNKNOWN or type(fact) is Maybe else Maybe(fact)


def present(fact: Fact) -> Fact:
    """What is known of an optional where it is not None."""
    return fact.value if type(fact) is Maybe else UNKNOWN if fact is None else fact


class NumberFact(NamedTuple):
    """A number as an operator's argument: its fact, and the dtype that it has as a tensor."""

    value: Size | float | complex
    dtype: str | None


NUMBER_DTYPES: dict[Type | type, str] = {
    **{BOOL: "bool", INT: "int64", FLOAT: "float32", COMPLEX: "complex64"},
    **{bool: "bool", int: "int64", float: "float32", complex: "complex64", Symbolic: "int64"},
}


def as_number(fact: Fact, type_: Type | None) -> NumberFact:
    if fact is not UNKNOWN and type(fact) in NUMBER_DTYPES:
        return NumberFact(fact, NUMBER_DTYPES[type(fact)])
    return NumberFact(UNKNOWN, NUMBER_DTYPES.get(type_) if type_ else None)


def as_tensor(fact: Fact) -> TensorFact:
    return fact if type(fact) is TensorFact else ANY_TENSOR


def as_size(fact: Fact) -> Size:
    return fact if type(fact) in (int, Symbolic) else UNKNOWN


def items_of(fact: Fact) -> tuple[Fact, ...]:
    return fact.items if type(fact) is Items else ANY_SHAPE


def as_shape(fact: Fact) -> Shape:
    """The shape of a tensor, or the shape that a list of ints spells."""
    if type(fact) is TensorFact:
        return fact.shape
    return tuple(item if type(item) is Run else as_size(item) for item in items_of(fact))


def run_in(items: tuple[Any, ...]) -> int | None:
    for item in items:
        if type(item) is Run:
            return items.index(item)
    return None


def run_of(items: Iterable[Fact]) -> Run:
    """A run that stands for any selection of `items`."""
    each = any_of(items)
    return Run("", each if type(each) is TensorFact else UNKNOWN)


def any_of(items: Iterable[Fact]) -> Fact:
    """What is known of an item, whichever it is."""
    facts = [item.each if type(item) is Run else item for item in items]
    common = facts[0] if facts else UNKNOWN
    for fact in facts:
        common = joined(common, fact)
    return common


def bounded(items: Iterable[Fact]) -> tuple[Fact, ...]:
    """`items` in the form that facts have: not too many, and with their runs merged into one."""
    found = tuple(items)
    if len(found) > MOST_ITEMS:
        return (run_of(found),)
    runs = [index for index, item in enumerate(found) if type(item) is Run]
    if len(runs) < 2:
        return found
    return (*found[: runs[0]], run_of(found[runs[0] : runs[-1] + 1]), *found[runs[-1] + 1 :])


@cache
def covering(names: frozenset[str]) -> str | None:
    """The one dtype in `names`, or else the narrowest family that has them all."""
    if len(names) == 1:
        return next(iter(names))
    families = [family for family, members in FAMILIES.items() if names <= members]
    return min(families, key=lambda family: len(FAMILIES[family]), default=None)


def _joined_items(one: tuple[Fact, ...], other: tuple[Fact, ...], reconciled: _Reconciler) -> Shape:
    if len(one) == len(other) and run_in(one) == run_in(other):
        return tuple(
            (mine if mine == theirs else run_of([mine, theirs]))
            if type(mine) is Run
            else joined(mine, theirs, reconciled)
            for mine, theirs in zip(one, other)
        )
    # Lengths differ: keep the ends that they share.
    shortest, end, start = min(len(one), len(other)), 0, 0
    while end < shortest and one[-1 - end] == other[-1 - end] and type(one[-1 - end]) is not Run:
        end += 1
    while start + end < shortest and one[start] == other[start] and type(one[start]) is not Run:
        start += 1
    middle = run_of(one[start : len(one) - end] + other[start : len(other) - end])
    return (*one[:start], middle, *one[len(one) - end :])


def joined(one: Fact, other: Fact, reconciled: _Reconciler = None) -> Fact:
    """What is known of a value that is either. `reconciled` may find one formula for two sizes that differ."""
    kind = type(one)
    if one is other or (kind is type(other) and kind not in (Items, Maybe, Attributes) and one == other):
        return one
    if one is None or other is None:
        return optional(other if one is None else one)
    if kind is Maybe or type(other) is Maybe:
        return optional(joined(present(one), present(other), reconciled))
    if kind is TensorFact and type(other) is TensorFact:
        dtype = one.dtype and other.dtype and covering(dtype_names(one.dtype) | dtype_names(other.dtype))
        return TensorFact(dtype, _joined_items(one.shape, other.shape, reconciled))
    if kind is Items and type(other) is Items:
        items = _joined_items(one.items, other.items, reconciled)
        return Items(items, one.shared or other.shared)
    if kind is Attributes and type(other) is Attributes:
        theirs = dict(other.known)
        known = tuple((name, joined(fact, theirs[name], reconciled)) for name, fact in one.known if name in theirs)
        return Attributes(known, one.changeable | other.changeable)
    if reconciled and kind in (int, Symbolic) and type(other) in (int, Symbolic):
        return reconciled(one, other)
    return UNKNOWN


def with_sizes(fact: Fact, values: Mapping[Atom, Size]) -> Fact:
    """`fact`, with the names in `values` replaced."""
    kind = type(fact)
    if kind is Symbolic:
        return fact if fact.names.isdisjoint(values) else substituted(fact, values)
    if kind is TensorFact:
        shape = tuple([with_sizes(size, values) for size in fact.shape])
        return fact if shape == fact.shape else TensorFact(fact.dtype, shape)
    if kind is Items:
        return Items(tuple([with_sizes(item, values) for item in fact.items]), fact.shared)
    if kind is Run:
        return Run(fact.name, with_sizes(fact.each, values))
    if kind is Attributes:
        return Attributes(tuple([(name, with_sizes(held, values)) for name, held in fact.known]), fact.changeable)
    return Maybe(with_sizes(fact.value, values)) if kind is Maybe else fact


def names_within(fact: Fact) -> frozenset[Atom]:
    """The names in all the sizes of `fact`."""
    if isinstance(fact, tuple):  # Each fact that has parts is one.
        return frozenset().union(*map(names_within, fact))
    return fact.names if type(fact) is Symbolic else frozenset()


def fact_of(value: object) -> Fact:
    """The fact of a value that exists, of which all is known but a tensor's elements."""
    if isinstance(value, np.ndarray):
        return TensorFact(name_of(value.dtype), value.shape)
    if isinstance(value, list | tuple):
        return Items(tuple([fact_of(item) for item in value]))
    return value if type(value) in CONSTANTS else UNKNOWN


def tensor_of_data(fact: Fact, type_: Type | None) -> TensorFact:
    """The tensor that a number, or nested lists of numbers, would make."""
    if type(fact) is TensorFact:
        return fact
    inner = type_.parts[0] if type_ is not None and len(set(type_.parts)) == 1 else None
    if type(fact) is not Items:
        if dtype := as_number(fact, type_).dtype:
            return TensorFact(dtype, ())
        return ANY_TENSOR
    if not fact.items:
        return TensorFact(None, (0,) if inner is None or not inner.parts else ANY_SHAPE)
    rows = [tensor_of_data(item.each if type(item) is Run else item, inner) for item in fact.items]
    row = any_of(rows)
    if run_in(fact.items) is None:
        return TensorFact(row.dtype if row.dtype not in FAMILIES else None, (len(rows), *row.shape))
    return TensorFact(None, (UNKNOWN,) if row.shape == () else (UNKNOWN, *ANY_SHAPE))
