"""Telling the definitions that build a model from those that are scripts, by their text alone."""

from __future__ import annotations

import ast
from typing import Any

from ndscript.frontend.checker import classes, names
from ndscript.frontend.checker.context import BaseSession
from ndscript.frontend.checker.entities import Builtin
from ndscript.frontend.modules.index import Definition
from ndscript.frontend.syntax import walk

_MOST_FUNCTIONS = 50


def _is_module_class(session: BaseSession, entity: Any) -> bool:
    if isinstance(entity, Builtin):
        return classes.is_layer(entity.path)
    if not (isinstance(entity, Definition) and isinstance(entity.node, ast.ClassDef)):
        return False
    return classes.is_module_class(session.top_level(entity.module, entity.position), entity.node)


def builds_a_model(session: BaseSession, name: str) -> bool:
    """Whether it is the class of a module, or a function that names one, itself or through those that it calls."""
    first = session.global_name(session.top_level(session.main), name)
    found: list[Any] = [first]
    for entity in found:
        if _is_module_class(session, entity):
            return True
        if isinstance(entity, Definition) and isinstance(entity.node, ast.FunctionDef) and len(found) < _MOST_FUNCTIONS:
            cx, parts = session.top_level(entity.module), [*filter(None, [entity.node.returns]), *entity.node.body]
            for node in (node for part in parts for node in walk(part)):
                named = names.resolve(cx, node) if isinstance(node, ast.Name | ast.Attribute) else None
                if _is_module_class(session, named):
                    return True
                is_followed = isinstance(named, Definition) and not named.module.source.built_in
                found += [named] if is_followed and named not in found else []
    return False
