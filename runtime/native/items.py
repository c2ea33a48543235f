"""A script's values while they are translated: the machine values that they are made of, and who owns them.

An operand is borrowed. What an operation makes belongs to the innermost scope, and whatever keeps a value, be it a
frame or a container, takes a reference of its own.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, TypeVar

from ndscript.runtime.native import kinds
from ndscript.runtime.native.kinds import ELEMENTS, ITEM, KEY, AlwaysGivesUp, Kind, Store, Unsupported, machine_types
from ndscript.runtime.native.machine import blocks
from ndscript.runtime.native.machine.assembly import (
    BIT,
    INT,
    POINTER,
    WIDTHS,
    Operand,
    Value,
    constant,
    increase,
    lifted,
    load,
    module,
    store,
    total,
)
from ndscript.runtime.native.machine.control import cell, loop, require, subroutine, when
from ndscript.typesys import types

# A `Value`, one of the classes here, or the Python value itself for a `Fixed`.
Item = Any
_T = TypeVar("_T")

# The body of a list, string, dict or set. The items are in a block of their own, but a string's follow at `LETTERS`.
LENGTH, CAPACITY, ITEMS, TABLE, MASK = (blocks.BODY + 8 * index for index in range(5))
LETTERS = TABLE


@dataclass(eq=False)
class Group:
    items: list[Item]
    type: types.Type
    sites: frozenset[Hashable] = frozenset()


@dataclass(eq=False)
class Maybe:
    """Where it is None, all the parts of `value` are zero."""

    present: Value
    value: Item


@dataclass(eq=False)
class Tensor:
    dtype: str
    owner: Value
    data: Value
    sizes: list[Value]
    strides: list[Value]  # In elements.

    @property
    def element(self) -> str:
        return ELEMENTS[self.dtype]

    def address(self, indices: Sequence[Value]) -> Value:
        offset = total(index * stride for index, stride in zip(indices, self.strides))
        return self.data.at(offset, WIDTHS[self.element])


@dataclass(eq=False)
class Reference:
    store: Store
    block: Value

    @property
    def length(self) -> Value:
        return load(INT, self.block, LENGTH)

    @property
    def item_kind(self) -> Kind:
        """For a dict or a set, that of a pair."""
        if (kind := item_kind(self.store)) is None:
            raise AlwaysGivesUp  # Nothing has been put into it.
        return kind

    def address(self, index: Operand) -> Value:
        return load(POINTER, self.block, ITEMS).at(index, width(self.item_kind))

    def item(self, index: Operand) -> Item:
        return read(self.item_kind, self.address(index))


@dataclass(eq=False)
class Walk:
    """An iterator, which only a loop or a built-in can take: it is never stored."""

    count: Value
    item: Callable[[Value], Item]
    sources: list[Item]
    is_over: Callable[[Value], Value] = lambda index: lifted(False)  # A list may shrink meanwhile.
    unrolled: bool = False  # The items differ in kind, so the count and the index are constants.


class Deferred(ABC):
    """A tensor that is not computed until it is clear what is done with it."""

    sizes: list[Value]

    @abstractmethod
    def settled(self) -> Item: ...


def settled(item: Item) -> Item:
    return item.settled() if isinstance(item, Deferred) else item


def item_kind(container: Store) -> Kind | None:
    parts = container.contents.parts
    if not isinstance(container.type, types.DictType | types.SetType):
        return parts.get(ITEM)
    return kinds.Grouped((parts[KEY], parts[ITEM]), types.ANY) if KEY in parts and ITEM in parts else None


def attribute_offsets(container: Store) -> dict[str, int]:
    """Each attribute is a word that says whether it is set, and then its value. The empty name marks the end."""
    offsets, end = {}, blocks.BODY
    for name, kind in container.contents.parts.items():
        offsets[name], end = end, end + 8 + 8 * len(machine_types(kind))
    return {**offsets, "": end}


def kind_of(item: Item) -> Kind:
    match item:
        case Value():
            return kinds.Number(item.type, None if item.known is None else item.text, item.known, item.seen)
        case Group():
            return kinds.Grouped(tuple(map(kind_of, item.items)), item.type, item.sites)
        case Maybe():
            return kinds.Optional(kind_of(item.value))
        case Tensor():
            return kinds.Array(item.dtype, len(item.sizes))
        case Reference():
            return item.store
        case Walk():
            raise Unsupported("an iterator is kept")
    return kinds.Fixed(item, type(item))


def flattened(item: Item) -> list[Value]:
    match item:
        case Value():
            return [item]
        case Group():
            return [part for inner in item.items for part in flattened(inner)]
        case Maybe():
            return [item.present, *flattened(item.value)]
        case Tensor():
            return [item.owner, item.data, *item.sizes, *item.strides]
    return [item.block] if isinstance(item, Reference) else []


def assembled(kind: Kind, parts: Iterator[Value]) -> Item:
    match kind:
        case kinds.Number():
            found = next(parts)
            result = (
                Value(found.type, found.text, 1, found.known) if kind.text is None else constant(kind.known, kind.type)
            )
            result.seen = kind.seen
            return result
        case kinds.Grouped():
            return Group([assembled(inner, parts) for inner in kind.items], kind.type, kind.sites)
        case kinds.Optional():
            return Maybe(next(parts), assembled(kind.present, parts))
        case kinds.Array():
            owner, data, *rest = (next(parts) for _ in range(2 + 2 * kind.rank))
            return Tensor(kind.dtype, owner, data, rest[: kind.rank], rest[kind.rank :])
        case Store():
            return Reference(kind, next(parts))
    return kind.value


def converted(item: Item, kind: Kind) -> Item:
    """`item` in a kind that is the join of its own and others."""
    if isinstance(kind, kinds.Optional):
        if item is None:
            return assembled(kind, (constant(0, part) for part in machine_types(kind)))
        if isinstance(item, Maybe):
            return Maybe(item.present, converted(item.value, kind.present))
        return Maybe(lifted(True), converted(item, kind.present))
    if isinstance(kind, kinds.Grouped):
        return Group(list(map(converted, item.items, kind.items)), kind.type, kind.sites)
    if isinstance(kind, Store) and isinstance(item, str):
        return Reference(kind, _literal(item))
    return item


def _literal(text: str) -> Value:
    """A block that is part of the code. Its count of references is too high for even racing threads to use up."""
    key = ("literal", text)
    if key not in module().defined:
        module().defined[key] = name = module().new_name()
        letters = f"[{len(text)} x i32] [{', '.join(f'i32 {ord(letter)}' for letter in text)}]"
        fields = f"i64 {1 << 62}, [7 x i64] zeroinitializer, i64 {len(text)}, i64 0"
        fields += f", ptr getelementptr (i8, ptr {name}, i64 {LETTERS}), {letters}"
        module().parts.append(
            f"{name} = internal global {{i64, [7 x i64], i64, i64, ptr, [{len(text)} x i32]}} {{{fields}}}"
        )
    return Value(POINTER, module().defined[key])


def width(kind: Kind) -> int:
    parts = machine_types(kind)
    return WIDTHS[parts[0]] if len(parts) == 1 else 8 * len(parts)


def read(kind: Kind, address: Value) -> Item:
    return assembled(kind, (load(part, address, 8 * index) for index, part in enumerate(machine_types(kind))))


def write(item: Item, address: Value) -> None:
    for index, part in enumerate(flattened(item)):
        store(part, address, 8 * index)


def _blocks_of(item: Item) -> Iterator[tuple[Value, Store | None]]:
    if isinstance(item, Tensor):
        yield item.owner, None
    elif isinstance(item, Reference):
        yield item.block, item.store
    elif isinstance(item, Maybe):
        yield from _blocks_of(item.value)
    elif isinstance(item, Group | Walk):
        for inner in item.items if isinstance(item, Group) else item.sources:
            yield from _blocks_of(inner)


def is_counted(kind: Kind) -> bool:
    return POINTER in machine_types(kind)


def _may_be_null(item: Item) -> bool:
    return isinstance(item, Maybe | Walk) or (isinstance(item, Group) and any(map(_may_be_null, item.items)))


def retain(item: _T) -> _T:
    for block, _ in _blocks_of(item):
        with when(block.to(BIT)) if _may_be_null(item) else nullcontext():
            increase(block, blocks.REFERENCES, 1)
    return item


def release(item: Item) -> None:
    for block, container in _blocks_of(item):
        if container is None:
            _release_elements(block)
            continue
        with when(block.to(BIT)), when(increase(block, blocks.REFERENCES, -1).equals(0)):
            if container.type is types.STR:
                blocks.free(block)
            else:
                _destroy(container, block)


@subroutine
def _release_elements(block: Value) -> None:
    with when(block.to(BIT)), when(increase(block, blocks.REFERENCES, -1).equals(0)):
        blocks.free(block)


@subroutine
def _destroy(container: Store, block: Value) -> None:
    if isinstance(container.type, types.ClassType):
        offsets = attribute_offsets(container)
        for name, kind in container.contents.parts.items():
            release(read(kind, block.at(offsets[name] + 8)))
    else:
        release_items(Reference(container, block))
        for offset in (ITEMS, TABLE):
            with when((inner := load(POINTER, block, offset)).to(BIT)):
                blocks.free(inner.at(-blocks.BODY))
    blocks.free(block)


def release_items(container: Reference) -> None:
    if (kind := item_kind(container.store)) and is_counted(kind):
        with loop(container.length) as index:
            release(container.item(index))


def own(item: _T) -> _T:
    """Hands a reference to the innermost scope."""
    module().routine.scopes[-1].append(item)
    return item


@contextmanager
def scope() -> Iterator[None]:
    scopes = module().routine.scopes
    owned: list[Item] = []
    scopes.append(owned)
    try:
        yield
    finally:
        scopes.pop()
    for item in owned:
        release(item)


def either(test: Value, then: Callable[[], Item], otherwise: Callable[[Kind], Item]) -> Item:
    """One of two values, of which only that one is computed. `otherwise` is told the kind that it must give."""
    with when(test), scope():
        item = retain(settled(then()))
        cells = [cell(part) for part in flattened(item)]
    kind = kinds.plain(kind_of(item))
    with when(~test), scope():
        for target, part in zip(cells, flattened(retain(settled(otherwise(kind)))), strict=True):
            target.set(part)
    return own(assembled(kind, (target.get() for target in cells)))


def unwrapped(item: Item) -> Item:
    """The value of an optional that must not be None."""
    if item is None:
        raise AlwaysGivesUp
    if not isinstance(item, Maybe):
        return item
    require(item.present)
    return item.value


def fixed(item: Item, what: str) -> Any:
    """The value that an argument must have while compiling. Code bets that one of the host's stays as it was seen."""
    if isinstance(item, Maybe):
        return fixed(unwrapped(item), what)
    if isinstance(item, Value):
        if item.known is None and item.seen is not None:
            require(item.equals(item.seen))
            return item.seen
        if item.known is not None:
            return item.known
    elif not isinstance(item, Reference | Tensor | Deferred | Group):
        return item
    raise Unsupported(f"{what} is known only as the code runs")


def listed(item: Item) -> list[Item]:
    """The items of a tuple, or of a list whose length is known or can be betted on."""
    if isinstance(item, Maybe):
        return listed(unwrapped(item))
    if isinstance(item, Group):
        return item.items
    if isinstance(item, Reference) and len(lengths := set(map(len, item.store.contents.samples))) == 1:
        if (length := lengths.pop()) <= 16 and isinstance(item.store.type, types.ListType):
            require(item.length.equals(length))
            return [item.item(index) for index in range(length)]
    raise Unsupported("the length of a list of sizes or dimensions is known only as the code runs")
