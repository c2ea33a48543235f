"""Typing `xs = []` and `d = {}` by how they are used later.

Until a use decides it, the element type is the error type, which fits everywhere. A function that has such a container
is checked again with what the uses showed. What nothing decides holds tensors under str keys, as in TorchScript.
"""

from __future__ import annotations

import ast
from typing import Any

from ndscript.frontend import ir
from ndscript.typesys.relations import common_type, contains
from ndscript.typesys.types import ERROR, STR, TENSOR, DictType, ListType, SetType, Type, members_of

MAX_ROUNDS = 6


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


class Inference:
    """What is known of one function's empty containers, from round to round."""

    def __init__(self) -> None:
        self.pending: dict[Any, ast.AST] = {}  # By the variable, or the attribute's name, that holds the container.
        self._known: dict[ast.AST, Type] = {}
        self._progress = False
        self._round = 0

    def type_of(self, node: ast.AST, holder: Any, empty: ir.Expression) -> Type:
        known = self._known.setdefault(node, with_holes(empty))
        if _has_hole(known):
            self.pending[holder] = node
        return known

    def learn(self, value: ir.Expression, seen: Type) -> None:
        """`value`, which may be a pending container or an item of one, is used as a `seen`."""
        seen = next((member for member in members_of(seen) if type(member) is type(value.type)), ERROR)
        if isinstance(value, ir.OperatorCall) and value.arguments:
            owner = value.arguments[0]
            if isinstance(owner.type, ListType | DictType) and owner.type.parts[-1] is value.type:
                self.learn(owner, owner.type.with_parts([*owner.type.parts[:-1], seen]))
            return
        holder = value.variable if isinstance(value, ir.Load) else getattr(value, "name", None)
        if node := self.pending.get(holder):
            before = self._known[node]
            self._known[node] = _combined(before, seen)
            self._progress |= self._known[node] is not before

    def needs_another_round(self) -> bool:
        if not self.pending:
            return False
        self._round += 1
        if not self._progress or self._round >= MAX_ROUNDS:
            self._known = {node: _defaulted(known) for node, known in self._known.items()}
        self.pending, self._progress = {}, False
        return True
