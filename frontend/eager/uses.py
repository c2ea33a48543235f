"""One reading of a whole file: which names it uses that no function around them binds, and where it expects to fail."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from ndscript.frontend.diagnostics import Diagnostic
from ndscript.frontend.evaluator.skipping import asks_about_platform, only_raises
from ndscript.frontend.modules.index import Module

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_UNEVALUATED = {"annotation", "returns", "type_params", "ctx", "op", "ops"}
_UNRELATED = {"KeyboardInterrupt", "SystemExit", "StopIteration", "EOFError", "OSError", "FileNotFoundError"}
_EXPECTS = re.compile(r"raises|suppress|fail|error|except", re.IGNORECASE)


class Scope:
    def __init__(self, outer: Scope | None, owner: ast.ClassDef | None = None, receiver: str = "") -> None:
        self.outer, self.bound = outer, set[str]()
        self.owner, self.receiver = owner, receiver  # Within a method of a class at the top of the file.

    def binds(self, name: str) -> bool:
        """The top of the file does not count."""
        return self.outer is not None and (name in self.bound or self.outer.binds(name))


class Use(NamedTuple):
    node: Any
    scope: Scope


def dotted(node: ast.expr) -> list[str]:
    """Empty unless it is a name with attributes."""
    parts: list[str] = []
    while type(node) is ast.Attribute:
        parts, node = [node.attr, *parts], node.value
    return [node.id, *parts] if type(node) is ast.Name else []


def _is_named(statement: ast.stmt, node: ast.expr) -> bool:
    return isinstance(statement, ast.FunctionDef) and dotted(node) == [statement.name]


def _may_expect(handler: ast.ExceptHandler) -> bool:
    caught = getattr(handler.type, "elts", [handler.type])
    return not only_raises(handler.body) and any(getattr(kind, "id", "") not in _UNRELATED for kind in caught)


class Uses:
    def __init__(self, module: Module) -> None:
        self.module, self.top = module, Scope(None)
        self.statements = [
            node for piece in module.pieces if not isinstance(piece.parsed, Diagnostic) for node in piece.parsed
        ]
        self.names: list[Use] = []
        self.attributes: list[Use] = []
        self.calls: list[Use] = []
        self.stored: set[str] = set()  # The attributes that are assigned, of any object.
        self.texts: set[str] = set()
        self.rebound: set[str] = set()  # The names at the top that are bound more than once.
        self.expecting: set[int] = set()  # The lines in a `try`, or in a `with` that waits for an error.
        self.elsewhere: set[int] = set()  # The lines behind a test of the platform or of a version.
        waiting: list[tuple[Any, Scope]] = [(node, self.top) for node in self.statements]
        for node, scope in waiting:
            kind = type(node)
            if kind is ast.Name:
                self.names.append(Use(node, scope)) if type(node.ctx) is ast.Load else self._bind(scope, node.id)
            elif kind is ast.Constant:
                self.texts.update([node.value] if type(node.value) is str else ())
            else:
                inner = self._read(node, scope)
                for name in node._fields:
                    if name not in _UNEVALUATED and (value := getattr(node, name, None)):
                        if type(value) is list:
                            waiting += [(part, inner) for part in value if isinstance(part, ast.AST)]
                        elif isinstance(value, ast.AST):
                            waiting.append((value, inner))

    def _bind(self, scope: Scope, name: str) -> None:
        if scope is self.top and name in scope.bound:
            self.rebound.add(name)
        scope.bound.add(name)

    def _expect(self, body: Iterable[ast.stmt]) -> None:
        for node in body:
            self.expecting.update(range(node.lineno, (node.end_lineno or 0) + 1))

    def _read(self, node: Any, scope: Scope) -> Scope:
        """Gives the scope of its parts. A header counts as inside its definition, which can only hide a mistake."""
        kind = type(node)
        if kind is ast.Attribute:
            self.attributes.append(Use(node, scope)) if type(node.ctx) is ast.Load else self.stored.add(node.attr)
        elif kind is ast.Call:
            self.calls.append(Use(node, scope))
            if node.args[1:] and "raises" in getattr(node.func, "attr", "").lower():  # `assertRaises(Error, function)`
                self._expect([node, *(item for item in self.statements if _is_named(item, node.args[1]))])
        elif kind is ast.arg:
            scope.bound.add(node.arg)
        elif kind is ast.alias:
            self._bind(scope, node.asname or node.name.partition(".")[0])
        elif kind is ast.Global:
            self.top.bound.update(node.names)
            self.rebound.update(node.names)
        elif kind is ast.Try and any(map(_may_expect, node.handlers)):
            self._expect(node.body)
        elif kind is ast.If or kind is ast.IfExp:
            if asks_about_platform(node.test):
                self.elsewhere.update(range(node.lineno, node.end_lineno + 1))
        elif kind is ast.With:
            managers = (item.context_expr for item in node.items)
            if any(_EXPECTS.search(".".join(dotted(getattr(item, "func", item))[-1:])) for item in managers):
                self._expect(node.body)
        elif kind in (*_FUNCTIONS, ast.ClassDef):
            return self._definition(node, scope)
        elif isinstance(
            name := getattr(node, "name", None) or getattr(node, "rest", None), str
        ):  # A handler, a pattern.
            self._bind(scope, name)
        elif kind in _COMPREHENSIONS and scope is self.top:  # Elsewhere the function around it takes its names.
            self.top.bound.update(part.target.id for part in ast.walk(node) if type(part) is ast.NamedExpr)
            return Scope(scope)
        return scope

    def _definition(self, node: Any, scope: Scope) -> Scope:
        if hasattr(node, "name"):
            self._bind(scope, node.name)
        inner = Scope(scope, scope.owner, scope.receiver)
        inner.bound.update(parameter.name for parameter in getattr(node, "type_params", ()))
        if type(node) is ast.ClassDef:
            inner.owner, inner.receiver = node if scope is self.top else None, ""
        elif scope.owner and scope.outer is self.top:
            inner.receiver = "self" if [item.arg for item in node.args.args[:1]] == ["self"] else ""
        elif any(item.arg == scope.receiver for item in node.args.args):
            inner.receiver = ""
        return inner
