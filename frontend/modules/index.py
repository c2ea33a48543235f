"""What the names at the top level of one file are bound to."""

from __future__ import annotations

import ast
import re
from bisect import bisect_right
from collections.abc import Container, Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from ndscript.frontend.diagnostics import Diagnostic
from ndscript.frontend.modules.outline import Piece, identifier, outline
from ndscript.frontend.source import Source
from ndscript.frontend.syntax import newer_nodes


class Definition(NamedTuple):
    module: Module
    node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
    position: int


class Assigned(NamedTuple):
    """`name = value`: a constant, a type alias, or another name for a function."""

    module: Module
    name: str
    value: ast.expr
    annotation: ast.expr | None
    position: int
    path: tuple[int, ...] = ()  # Which item of `value`, where the assignment unpacks it.
    parameters: tuple[str, ...] = ()  # Of a generic alias: `type Pair[T] = tuple[T, T]`.


class Imported(NamedTuple):
    module_name: str
    level: int
    attribute: str | None  # None where the module itself is bound.


class Variable(NamedTuple):
    """A name whose value depends on running the file."""

    name: str
    line: int
    reason: str = "only running the file would tell its value"


class Unparsed(NamedTuple):
    diagnostic: Diagnostic


TopLevel = Definition | Assigned | Imported | Variable | Unparsed
_MUTATORS = {"append", "extend", "insert", "pop", "remove", "clear", "sort", "reverse", "update", "setdefault", "add"}
_STAR_IMPORT = re.compile(r"\bimport[\s\\]*\*")


def imports(statement: ast.Import | ast.ImportFrom) -> Iterator[tuple[str, Imported]]:
    for alias in statement.names:
        if isinstance(statement, ast.ImportFrom):
            yield alias.asname or alias.name, Imported(statement.module or "", statement.level, alias.name)
        else:
            top = alias.name.partition(".")[0]
            yield alias.asname or top, Imported(alias.name if alias.asname else top, 0, None)


def _names_in(target: ast.expr, path: tuple[int, ...] = ()) -> Iterator[tuple[str, tuple[int, ...] | None]]:
    """The names that assigning to `target` changes, each with its place in the value if it has a plain one."""
    match target:
        case ast.Name(name):
            yield name, path
        case ast.Tuple(items) | ast.List(items):
            starred = any(isinstance(item, ast.Starred) for item in items)
            for index, item in enumerate(items):
                yield from ((name, None if starred else at) for name, at in _names_in(item, (*path, index)))
        case ast.Subscript(owner) | ast.Starred(owner):
            yield from ((name, None) for name, _ in _names_in(owner))


class Module:
    """One file. It holds no state of any check, so units and threads can share it."""

    origin = ""  # Tells apart the classes that several runs of one `class` statement have made.
    is_running = False  # Its names have the values that they have in Python now.
    undecorated: Container[ast.AST] = ()  # Functions whose decorators are known to have left them as they are.

    def __init__(self, source: Source, path: Path | None = None, *, archive: bool = False) -> None:
        self.source = source
        self.path = path
        self.pieces = outline(source, archive=archive)
        self._bound: dict[int, dict[str, TopLevel]] = {}

    @cached_property
    def _mentions(self) -> dict[str, list[Piece]]:
        """For each name, the statements that might bind it."""
        found: dict[str, list[Piece]] = {}
        for piece in self.pieces:
            words = [piece.name] if piece.name else {identifier(word) for word in re.findall(r"\w+", piece.text)}
            for word in words:
                found.setdefault(word, []).append(piece)
        return found

    def bindings(self, name: str, before: int | None = None) -> Iterator[TopLevel]:
        """Each binding of `name`, the last first. `before` leaves out that statement and those after it."""
        for piece in reversed(self._mentions.get(name, ())):
            if before is not None and piece.position >= before:
                continue
            if isinstance(piece.parsed, Diagnostic):
                yield Unparsed(piece.parsed)
            elif (found := self.bound_by(piece).get(name)) is not None:
                yield found

    def lookup(self, name: str, before: int | None = None) -> TopLevel | None:
        return next(self.bindings(name, before), None)

    def is_contested(self, name: str, before: int | None = None, by: Any = ast.If | ast.Try) -> bool:
        """Whether an `if` or a `try` decides between several bindings of `name`."""
        pieces = [piece for piece in self._mentions.get(name, ()) if before is None or piece.position < before]
        if not any(piece.text.startswith(("if", "try")) for piece in pieces):
            return False
        binding = [piece for piece in pieces if name in self.bound_by(piece)]
        match binding and binding[-1].parsed:
            case [ast.If(test)] if _is_type_checking(test):
                return False
            case [statement] if isinstance(statement, by):
                return len(binding) > 1 or [bound for bound, _ in self._bind([statement], 0, False)].count(name) > 1
        return False

    def may_change(self, name: str, is_container: bool) -> bool:
        """Whether the text looks as if a function rebinds `name`, or changes what it holds."""
        if is_container and re.search(rf"\b{name}(?:\[.*\] *\S?=[^=]|\.(?:{'|'.join(_MUTATORS)})\()", self.source.text):
            return True
        return name in self._rebound

    @cached_property
    def _rebound(self) -> set[str]:
        return set(re.findall(r"\w+", " ".join(re.findall(r"global (.*)", self.source.text))))

    def bound_by(self, piece: Piece) -> dict[str, TopLevel]:
        if piece.position not in self._bound:
            statements = [] if isinstance(piece.parsed, Diagnostic) else piece.parsed
            self._bound[piece.position] = dict(self._bind(statements, piece.position, certain=True))
        return self._bound[piece.position]

    @cached_property
    def star_imports(self) -> list[Imported]:
        pieces = [piece for piece in self.pieces if not piece.name and _STAR_IMPORT.search(piece.text)]
        found = [self.bound_by(piece).get("*") for piece in reversed(pieces)]
        return [item for item in found if isinstance(item, Imported)]

    def position_of(self, node: ast.stmt) -> int:
        """Of the top-level statement that holds `node`."""
        return bisect_right(self.pieces, node.lineno, key=lambda piece: piece.first_line) - 1

    def names(self) -> Iterable[str]:
        """For suggestions: the definitions, and the names of the statements that have been parsed."""
        return {piece.name for piece in self.pieces if piece.name}.union(*list(self._bound.values()))

    def _bind(self, statements: list[ast.stmt], position: int, certain: bool) -> Iterator[tuple[str, TopLevel]]:
        for statement in statements:
            match statement:
                case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                    yield statement.name, Definition(self, statement, position)
                case ast.Import() | ast.ImportFrom():
                    yield from imports(statement)
                case ast.Assign(targets, value):
                    for target in targets:
                        yield from self._assign(target, value, None, position, certain)
                case ast.AnnAssign(target, annotation, ast.expr() as value):
                    yield from self._assign(target, value, annotation, position, certain)
                case newer_nodes.TypeAlias(name=ast.Name(name)):
                    parameters = tuple(parameter.name for parameter in statement.type_params)
                    alias = Assigned(self, name, statement.value, None, position, (), parameters)
                    yield name, alias if certain else Variable(name, statement.lineno)
                case ast.AugAssign(target):
                    yield from ((name, Variable(name, statement.lineno)) for name, _ in _names_in(target))
                case ast.Expr(ast.Call(ast.Attribute(target, method))) if method in _MUTATORS:
                    yield from ((name, Variable(name, statement.lineno)) for name, _ in _names_in(target))
                case ast.If() if not _is_main_test(statement.test):
                    # Which branch runs is unknown. Of two definitions or imports the first is taken.
                    static = _is_type_checking(statement.test)
                    first, second = statement.body, statement.orelse
                    for branch in (first, second) if static else (second, first):
                        yield from self._bind(branch, position, certain and static)
                case ast.Try():
                    for handler in statement.handlers:
                        yield from self._bind(handler.body, position, certain=False)
                    rest = statement.body + statement.orelse + statement.finalbody
                    yield from self._bind(rest, position, certain=False)
                case ast.For() | ast.While() | ast.With():
                    yield from self._bind(statement.body, position, certain=False)

    def _assign(
        self, target: ast.expr, value: ast.expr, annotation: ast.expr | None, position: int, certain: bool
    ) -> Iterator[tuple[str, TopLevel]]:
        for name, path in _names_in(target):
            if path is None or not certain:
                yield name, Variable(name, target.lineno)
            else:
                yield name, Assigned(self, name, value, annotation, position, path)


def _is_main_test(test: ast.expr) -> bool:
    return isinstance(test, ast.Compare) and isinstance(test.left, ast.Name) and test.left.id == "__name__"


def _is_type_checking(test: ast.expr) -> bool:
    return getattr(test, "id", getattr(test, "attr", None)) == "TYPE_CHECKING"
