"""The evaluator's functions, classes and data, in the checker's terms."""

from __future__ import annotations

import ast
from copy import copy
from typing import Any

from ndscript.frontend.checker.context import LITERAL_TYPES, BaseSession
from ndscript.frontend.checker.entities import Builtin, Entity, Missing
from ndscript.frontend.checker.syntax_nodes import Folded, placed
from ndscript.frontend.constants import Device, Member
from ndscript.frontend.evaluator.values import Class, Function, Instance, Scope, StaticMethod, Tensor, TorchName
from ndscript.frontend.modules.index import Assigned, Definition, Module
from ndscript.frontend.source import Span
from ndscript.typesys.types import EnumType


class NoConstantError(Exception):
    pass


class _Enclosed(Module):
    """A file as a nested function sees it: behind the variables of the calls that made the function."""

    def __init__(self, session: BaseSession, file: Module, scope: Scope) -> None:
        vars(self).update(vars(file))
        self._session, self._file, self._scope = session, file, scope

    def lookup(self, name: str, before: int | None = None) -> Any:
        scope: Scope | None = self._scope
        while scope and name not in scope.variables:
            scope = scope.outer
        if scope is None:
            return self._file.lookup(name, before)
        value = scope.variables[name]
        try:
            return entity_of(self._session, value) or Assigned(self, name, self._folded(value), None, 0)
        except NoConstantError:
            return Missing("not-constant", f"`{name}`, a variable of the enclosing function, is not a constant")

    def _folded(self, value: Any) -> ast.expr:
        return placed(Folded(constant_of(self._session, value)), Span(self.source, 1, 0, 1, 0))


def definition_of(session: BaseSession, value: Function | Class) -> Definition | None:
    """None for a class that has no text."""
    if value not in session.definitions and value.node is not None:
        module, node = value.module, value.node
        if isinstance(node, ast.Lambda):
            span = session.top_level(module).span(node)
            node = placed(ast.FunctionDef("lambda", node.args, [ast.Return(node.body)], [], None, None), span)
        if value.scope:  # Each run of the statement has made another.
            module, node = _Enclosed(session, module, value.scope), copy(node)
        session.definitions[value] = Definition(module, node, value.position)
    return session.definitions.get(value)


def entity_of(session: BaseSession, value: Any) -> Entity | None:
    """None for data."""
    if isinstance(value, StaticMethod):
        return entity_of(session, value.function)
    if isinstance(value, TorchName):
        return Builtin(value.path)
    return definition_of(session, value) if isinstance(value, Function | Class) else None


def constant_of(session: BaseSession, value: Any) -> Any:
    """As `ir.Constant` holds it. Raises `NoConstantError`."""
    kind = type(value)
    if kind in LITERAL_TYPES or kind is Device:
        return value
    if kind in (tuple, list, set):
        return kind(constant_of(session, item) for item in value)
    if kind is dict:
        return {constant_of(session, key): constant_of(session, item) for key, item in value.items()}
    if kind is Tensor and value.array is not None and not value.is_numpy:
        return value.array
    if kind is Instance and value.cls.kind == "enum":
        info = session.class_named(definition_of(session, value.cls))
        if info and isinstance(info.type, EnumType) and value.attributes["_name_"] in info.type.values:
            return Member(info.type, value.attributes["_name_"])
    raise NoConstantError
