"""Typing `xs = []`, `d = {}` and `self.last = None` by how they are used later.

Until a use decides it, the element type is the error type, which fits everywhere. A function that has such a container
is checked again with what the uses showed. What nothing decides holds tensors under str keys, as in TorchScript.
"""

from __future__ import annotations

import ast
from collections.abc import Sequence
from typing import Any

from ndscript.frontend import ir
from ndscript.frontend.checker.flow import Changes
from ndscript.typesys.relations import common_type, contains
from ndscript.typesys.types import ERROR, NONE, STR, TENSOR, DictType, ListType, OptionalType, SetType, Type, members_of

MAX_IDLE_ROUNDS = 6  # Of rounds that complete no type: `xs.append(xs)` would teach something for ever.
PATIENT_ROUNDS = 8


def _has_hole(type_: Type) -> bool:
    return contains(type_, lambda part: part is ERROR)


def _combined(known: Type, seen: Type) -> Type:
    if known is ERROR or seen is ERROR:
        return seen if known is ERROR else known
    if isinstance(known, ListType | SetType | DictType) and type(known) is type(seen):
        return known.with_parts([_combined(*pair) for pair in zip(known.parts, seen.parts)])
    return common_type(known, seen) or known


def _defaulted(type_: Type) -> Type:
    if isinstance(type_, DictType) and type_.key is ERROR:
        type_ = DictType(STR, type_.value)
    return TENSOR if type_ is ERROR else type_.with_parts([_defaulted(part) for part in type_.parts])


def with_holes(value: ir.Expression) -> Type:
    """The type of `value`, with the parts that an empty display leaves open."""
    if isinstance(value, ir.Collection | ir.Dictionary) and not value.items and value.type.parts:
        return value.type.with_parts([ERROR] * len(value.type.parts))
    return value.type


def with_inner_holes(node: ast.expr, type_: Type) -> Type:
    """`type_` of `node`, with the parts left open that empty displays in it leave, as in `[[] for _ in xs]`."""
    match node:
        case ast.List([]) | ast.Dict([]) | ast.Call(ast.Name("list" | "dict" | "set"), [], []) if type_.parts:
            return type_.with_parts([ERROR] * len(type_.parts))
        case ast.List(items) | ast.Dict(_, items):
            pass
        case ast.ListComp(item) | ast.DictComp(_, item):
            items = [item]
        case _:
            return type_
    if not isinstance(type_, ListType | DictType):
        return type_
    found = {with_inner_holes(item, type_.parts[-1]) for item in items}
    return type_.with_parts([*type_.parts[:-1], found.pop()]) if len(found) == 1 else type_


class Inference:
    """What is known of one function's open types, from round to round.

    While `__init__` has open attributes, the other methods are checked with its inference as their `parent`.
    """

    def __init__(self, parent: Inference | None = None) -> None:
        self._parent = parent
        self._pending: dict[Any, ast.AST] = {}  # By the variable, or by the class and the name of the attribute.
        self._known: dict[ast.AST, Type] = {}
        self._progress = False
        self._round = self._idle_rounds = 0
        self.guessed = False  # Whether a type that no use decided has been given its default.

    @property
    def pending(self) -> bool:
        return bool(self._pending) or (self._parent is not None and self._parent.pending)

    @property
    def has_open_attributes(self) -> bool:
        return any(isinstance(holder, tuple) for holder in self._pending)

    def type_of(self, node: ast.AST, holder: Any, open_: Type) -> Type:
        """The type to give the value that `node` assigns to `holder`, of which only `open_` shows there."""
        known = self._known.setdefault(node, open_)
        if _has_hole(known):
            self._pending[holder] = node
        return known

    def type_so_far(self, holder: Any) -> Type | None:
        """A long chain would take a round for each link. So in late rounds, a type counts as soon as it is whole."""
        node = self._pending.get(holder) if self._round >= PATIENT_ROUNDS else None
        return self._known[node] if node and not _has_hole(self._known[node]) else None

    def learn(self, value: ir.Expression, seen: Type) -> None:
        """`value`, which may be an open container or an item of one, is used as a `seen`."""
        seen = next((member for member in members_of(seen) if type(member) is type(value.type)), ERROR)
        if isinstance(value, ir.OperatorCall) and value.arguments:
            owner = value.arguments[0]
            if isinstance(owner.type, ListType | DictType) and owner.type.parts[-1] is value.type:
                self.learn(owner, owner.type.with_parts([*owner.type.parts[:-1], seen]))
        elif isinstance(value, ir.Load | ir.GetAttribute):
            self._note(value.variable if isinstance(value, ir.Load) else (value.owner.type, value.name), seen)

    def learn_assigned(self, holder: Any, value: ir.Expression) -> None:
        """What started as None is given `value`."""
        if value.type is not NONE and not _has_hole(value.type):
            self._note(holder, OptionalType(value.type))

    def learn_from_paths(self, paths: Sequence[Changes | None]) -> None:
        """A variable is given an empty container on one path, and one with items on another."""
        ends = [(place, found.type) for path in paths for place, found in (path or {}).items() if found]
        open_ = {place: type(type_) for place, type_ in ends if type_.parts and _has_hole(type_)}
        for place, type_ in ends:
            if open_.get(place) is type(type_):
                self._note(place, type_)

    def _note(self, holder: Any, seen: Type) -> None:
        if node := self._pending.get(holder):
            before = self._known[node]
            self._known[node] = _combined(before, seen)
            self._progress |= self._known[node] is not before
        elif self._parent:
            self._parent._note(holder, seen)

    def needs_another_round(self) -> bool:
        if not self._pending:
            return False
        self._round += 1
        self._idle_rounds += all(_has_hole(self._known[node]) for node in self._pending.values())
        if not self._progress or self._idle_rounds >= MAX_IDLE_ROUNDS:
            self.guessed = any(known is not ERROR and _has_hole(known) for known in self._known.values())
            self._known = {node: NONE if known is ERROR else _defaulted(known) for node, known in self._known.items()}
        self._pending, self._progress = {}, False
        return True
