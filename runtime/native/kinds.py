"""Kinds: the types of machine code, which say more than a script's do, such as the rank and dtype of a tensor.

The kind of a list's items or of an object's attribute is found out bit by bit. Translating is therefore done in passes:
whatever one pass learns is kept, and the first that learns nothing has the right code.
"""

from __future__ import annotations

from collections.abc import Container, Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any

from ndscript.runtime.native.machine.assembly import BIT, DOUBLE, I32, INT, POINTER, SINGLE
from ndscript.typesys import types

ELEMENTS = {"bool": BIT, "int32": I32, "int64": INT, "float32": SINGLE, "float64": DOUBLE}
NUMBERS: dict[types.Type, str] = {types.INT: INT, types.FLOAT: DOUBLE, types.BOOL: BIT}
FROM_HOST = "host"  # Stands for the place where a list of the host's was made.


class Unsupported(Exception):
    """This stays on the bytecode. The text says why, to the user."""

    line = 0


class AlwaysGivesUp(Exception):
    """The code that is being translated can only give up."""


class Retranslate(Exception):
    """The pass cannot go on with what it has just learned."""


@dataclass(frozen=True)
class Number:
    type: str
    text: str | None = None  # Of a constant.
    known: Any = field(default=None, compare=False)
    seen: Any = None


@dataclass(frozen=True)
class Fixed:
    """One value that is known, and takes no room: None, a string, a device, a member of an enum, a function."""

    value: Any
    of: type


@dataclass(frozen=True)
class Grouped:
    """A tuple. With `sites`, it is a list that was made there and is never changed, so its items may differ in kind."""

    items: tuple[Kind, ...]
    type: types.Type
    sites: frozenset[Hashable] = frozenset()


@dataclass(frozen=True)
class Optional:
    present: Kind


@dataclass(frozen=True)
class Array:
    dtype: str
    rank: int


class Store:
    """A list, dict, set, string or object, in a block. Two stores become one where a variable may hold either."""

    def __init__(self, type_: types.Type, number: int) -> None:
        self._own = _Contents(type_, number)
        self._merged: Store | None = None

    @property
    def root(self) -> Store:
        return self._merged.root if self._merged else self

    @property
    def contents(self) -> _Contents:
        return self.root._own

    @property
    def type(self) -> types.Type:
        return self._own.type

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Store) and self.root is other.root

    def __hash__(self) -> int:
        return hash(self.type)


ITEM, KEY = "item", "key"


@dataclass
class _Contents:
    type: types.Type
    number: int
    parts: dict[str, Kind] = field(default_factory=dict)  # By attribute, or under `ITEM` and `KEY`.
    samples: list[Any] = field(default_factory=list)  # Of the host's own.
    changed: bool = False


Kind = Number | Fixed | Grouped | Optional | Array | Store
NONE = Fixed(None, type(None))


def machine_types(kind: Kind) -> list[str]:
    """What a value of this kind is made of."""
    match kind:
        case Number():
            return [kind.type]
        case Grouped():
            return [part for item in kind.items for part in machine_types(item)]
        case Optional():
            return [BIT, *machine_types(kind.present)]
        case Array():
            return [POINTER, POINTER, *[INT] * (2 * kind.rank)]
    return [POINTER] if isinstance(kind, Store) else []


def plain(kind: Kind, keep_seen: bool = False) -> Kind:
    """Without what is known of numbers."""
    match kind:
        case Number():
            return Number(kind.type, seen=kind.seen if keep_seen else None)
        case Grouped():
            return Grouped(tuple(plain(item, keep_seen) for item in kind.items), kind.type, kind.sites)
        case Optional():
            return Optional(plain(kind.present, keep_seen))
    return kind


def sites_in(kind: Kind) -> frozenset[Hashable]:
    if isinstance(kind, Grouped):
        return kind.sites.union(*map(sites_in, kind.items))
    return sites_in(kind.present) if isinstance(kind, Optional) else frozenset()


def may_be_written(kind: Kind) -> bool:
    if isinstance(kind, Grouped | Optional):
        return any(map(may_be_written, kind.items if isinstance(kind, Grouped) else [kind.present]))
    return isinstance(kind, Array) or (isinstance(kind, Store) and kind.type is not types.STR)


def holds_tensors(type_: types.Type) -> bool:
    inner = type_.elements if isinstance(type_, types.NamedTupleType) else type_.parts
    return type_ is types.TENSOR or any(map(holds_tensors, inner))


class Knowledge:
    """What the passes have learned."""

    def __init__(self, classes: Container[types.Type]) -> None:
        self._classes = classes
        self.lessons = self.effort = 0
        self.may_share = False  # Whether the code is given anything that it or the host could write to.
        self.stores: dict[Hashable, Store] = {}
        self.real_lists: set[Hashable] = set()  # The sites whose lists need a block.
        self.settled: dict[Hashable, Any] = {}  # The kinds at the top of each loop, and of each recursive function.
        self.recursive: set[Hashable] = set()  # The functions that cannot be inlined.
        self.constants: dict[int, tuple[Any, Kind]] = {}  # The script's own lists and arrays, by identity.
        self.analyses: dict[Hashable, Any] = {}  # By function.
        self.variables: dict[Hashable, Kind] = {}  # Of all that is written to each.
        self.callbacks: dict[Hashable, Any] = {}
        self.called_back: set[str] = set()  # The operators for which no rule had code.
        self.text = self.store(types.STR)

    def store(self, type_: types.Type, site: Hashable = None) -> Store:
        """All containers of a type share one store, unless the type leaves the kinds of tensors open."""
        key = (type_, site if holds_tensors(type_) else None)
        if key not in self.stores:
            self.stores[key] = result = Store(type_, len(self.stores) + 1)
            names = (KEY, ITEM) if isinstance(type_, types.DictType | types.SetType) else (ITEM,)
            for name, part in zip(names, [*type_.parts, types.NONE] if type_.parts else ()):
                if kind := self.declared(part):
                    result.contents.parts[name] = kind
            if type_ is types.STR:
                result.contents.parts[ITEM] = Number(I32)
        return self.stores[key]

    def tuple_type(self, type_: types.Type) -> types.Type:
        """`Any` stands for every tuple that has no class of its own."""
        return type_ if type_ in self._classes else types.ANY

    def declared(self, type_: types.Type) -> Kind | None:
        """The kind that a type has by itself, if it says enough."""
        if type_ in NUMBERS:
            return Number(NUMBERS[type_])
        if type_ is types.NONE:
            return NONE
        if isinstance(type_, types.OptionalType):
            present = self.declared(type_.element)
            return present and Optional(present)
        if isinstance(type_, types.TupleType | types.NamedTupleType):
            items = [kind for item in type_.elements if (kind := self.declared(item))]
            return Grouped(tuple(items), self.tuple_type(type_)) if len(items) == len(type_.elements) else None
        if isinstance(type_, types.ClassType) and type_ not in self._classes:  # Only Python knows its layout.
            return None
        stored = types.ListType | types.DictType | types.SetType | types.ClassType | types.StringType
        if isinstance(type_, stored) and not holds_tensors(type_):
            return self.store(type_)
        return None

    def make_real(self, sites: frozenset[Hashable]) -> Retranslate:
        if FROM_HOST in sites:
            raise Unsupported("a list holds tensors of several ranks or dtypes")
        self.real_lists |= sites
        self.settled.clear()
        self.lessons += 1
        return Retranslate()

    def admit(self, store: Store, name: str, kind: Kind, from_host: bool = False) -> Kind:
        """Notes that `kind` is stored under `name`, and gives the kind that it is stored as."""
        if not from_host and (sites := sites_in(kind)):
            raise self.make_real(sites)
        if _reaches(kind, store):  # Counting references frees no cycle, and a long chain is too deep to copy.
            raise Unsupported(f"a `{types.describe(store.type)}` can contain itself")
        parts = store.contents.parts
        kind = self.text if isinstance(kind, Fixed) and kind.of is str else plain(kind, keep_seen=from_host)
        joined = self.join(parts[name], kind) if name in parts else kind
        if joined is None:
            raise Unsupported(f"a `{types.describe(store.type)}` holds values of several types, ranks or dtypes")
        if parts.get(name) != joined:
            parts[name] = joined
            self.lessons += 1
        return joined

    def note_change(self, store: Store) -> None:
        if not store.contents.changed:
            store.contents.changed = True
            self.lessons += 1

    def join_all(self, kinds: Iterable[Kind]) -> Kind | None:
        first, *rest = kinds
        common: Kind | None = first
        for kind in rest:
            common = common and self.join(common, kind)
        return common

    def join(self, one: Kind, other: Kind) -> Kind | None:
        """The kind of a value that may be either, if there is one."""
        if one == other:
            return one
        if NONE in (one, other) or isinstance(one, Optional) or isinstance(other, Optional):
            present = [kind.present if isinstance(kind, Optional) else kind for kind in (one, other) if kind != NONE]
            common = self.join_all(present)
            return common and Optional(plain(common, keep_seen=True))
        if isinstance(one, Number) and isinstance(other, Number):
            return (
                Number(one.type, seen=one.seen if one.seen == other.seen else None) if one.type == other.type else None
            )
        if all(kind == self.text or (isinstance(kind, Fixed) and kind.of is str) for kind in (one, other)):
            return self.text
        if isinstance(one, Store) and isinstance(other, Store):
            return self._merged(one, other) if one.type is other.type else None
        if not (isinstance(one, Grouped | Store) and isinstance(other, Grouped | Store) and one.type is other.type):
            return None
        sites = frozenset[Hashable]().union(*(kind.sites for kind in (one, other) if isinstance(kind, Grouped)))
        if isinstance(one, Grouped) and isinstance(other, Grouped) and len(one.items) == len(other.items):
            items = [kind for pair in zip(one.items, other.items) if (kind := self.join(*pair))]
            return Grouped(tuple(items), one.type, sites) if len(items) == len(one.items) else None
        if sites and FROM_HOST not in sites:
            raise self.make_real(sites)
        return None

    def _merged(self, one: Store, other: Store) -> Store | None:
        kept, gone = one.contents, other.contents
        parts = dict(kept.parts)
        for name, kind in gone.parts.items():
            if (joined := self.join(parts.get(name, kind), kind)) is None:
                return None
            parts[name] = joined
        kept.parts, kept.samples, kept.changed = parts, kept.samples + gone.samples, kept.changed or gone.changed
        other.root._merged = one.root
        self.lessons += 1
        return one


def stores_in(kind: Kind) -> list[Store]:
    if isinstance(kind, Grouped):
        return [found for item in kind.items for found in stores_in(item)]
    return stores_in(kind.present) if isinstance(kind, Optional) else [kind] if isinstance(kind, Store) else []


def _reaches(kind: Kind, goal: Store) -> bool:
    return any(
        found == goal or any(_reaches(part, goal) for part in found.contents.parts.values())
        for found in stores_in(kind)
    )
