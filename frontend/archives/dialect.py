"""Rewriting the syntax tree of an archive's function into one that the checker's own rules can take.

A name written in full, such as `__torch__.a.f` or `torch.add`, becomes one `Name` with the dots in it. No variable can
hide such a name, and the session says what it stands for.
"""

from __future__ import annotations

import ast
import math
from contextlib import suppress
from typing import Any, TypeVar

from ndscript.frontend.archives.catalogue import Catalogue
from ndscript.frontend.checker.syntax_nodes import Fresh

_N = TypeVar("_N", bound=ast.AST)
_NUMBERS = {"inf": math.inf, "nan": math.nan, "infj": complex(0, math.inf), "nanj": complex(0, math.nan)}
_OPERATOR_PARTS = {"torch": 2, "ops": 3}
CONSTANT, NEW, SUBMODULE = "archive.constant", "archive.new", "archive.submodule"


class Guarded(ast.stmt):
    """A statement that becomes a `raise` if it turns out to call an operator that we lack."""

    _fields = ("statement",)

    def __init__(self, statement: ast.stmt) -> None:
        super().__init__()
        self.statement = statement


def translated(node: _N, catalogue: Catalogue) -> _N:
    translation: _N = _Translator(catalogue).visit(node)
    return translation


def _name(name: str, place: ast.AST) -> ast.Name:
    return ast.copy_location(ast.Name(name, ast.Load()), place)


class _Translator:
    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue

    def visit(self, node: Any) -> Any:
        kind = type(node)
        if kind is ast.Name:
            return ast.copy_location(ast.Constant(_NUMBERS[node.id]), node) if node.id in _NUMBERS else node
        if kind is ast.Constant:
            return _decoded(node) if type(node.value) is str and not node.value.isascii() else node
        if kind is ast.Attribute and (dotted := self._dotted(node)):
            return dotted
        for field in node._fields:
            value = getattr(node, field, None)
            if type(value) is list:
                setattr(node, field, [self._item(item) for item in value])
            elif isinstance(value, ast.AST) and value._fields:
                setattr(node, field, self.visit(value))
        if kind is ast.AnnAssign and isinstance(item := node.value, ast.Subscript):
            if not isinstance(item.slice, ast.Slice):
                node.value = ast.copy_location(ast.Call(_name(SUBMODULE, item), [item.value, item.slice], []), item)
        elif kind is ast.arguments:
            node.defaults = [_default(value) for value in node.defaults]
        return node

    def _item(self, item: Any) -> Any:
        if isinstance(item, ast.stmt):
            return ast.copy_location(Guarded(self.visit(item)), item)
        return self.visit(item) if isinstance(item, ast.AST) else item

    def _dotted(self, node: ast.Attribute) -> ast.expr | None:
        parts: list[str] = []
        root: ast.expr = node
        while isinstance(root, ast.Attribute):
            parts.append(root.attr)
            root = root.value
        if not isinstance(root, ast.Name):
            return None
        name = ".".join([root.id, *reversed(parts)])
        if root.id == "CONSTANTS" and len(parts) == 1:
            return ast.copy_location(ast.Call(_name(CONSTANT, node), [_name(node.attr, node)], []), node)
        if name in ("torch.autograd.grad", "torch.autograd.backward"):
            return _name(name, node)
        if root.id != "__torch__":
            return _name(name, node) if _OPERATOR_PARTS.get(root.id) == len(parts) + 1 else None
        if node.attr == "__new__":
            return _name(NEW, node)
        owners = (name.rsplit(".", count)[0] for count in (1, 2))  # `Colour.RED`, and `Colour.RED.value`.
        is_member = not self._catalogue.find(name) and any(map(self._catalogue.find, owners))
        return None if is_member else _name(name, node)


def _decoded(node: ast.Constant) -> ast.Constant:
    """torch escapes the bytes of a string, not its characters."""
    with suppress(UnicodeError):
        node.value = str(node.value).encode("latin-1").decode()
    return node


def _default(value: ast.expr) -> ast.expr:
    """A display may hold what is no constant of Python's, such as a device."""
    is_display = isinstance(value, ast.Tuple | ast.List | ast.Dict)
    if is_display and any(isinstance(part, ast.Name) for part in ast.walk(value)):
        return ast.copy_location(Fresh(value), value)
    return value
