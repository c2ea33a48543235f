"""Which statements at the top of a file bind, use or change a name.

The text alone decides that, so all the checks that import a file share its survey.
"""

from __future__ import annotations

import ast
import re
from bisect import bisect_left
from functools import cache, cached_property
from operator import attrgetter
from weakref import WeakKeyDictionary

from ndscript.frontend.diagnostics import Diagnostic
from ndscript.frontend.evaluator.methods import MUTATORS
from ndscript.frontend.evaluator.skipping import effects, names_bound, own_nodes
from ndscript.frontend.modules.index import Module
from ndscript.frontend.modules.outline import Piece, identifier
from ndscript.frontend.syntax import walk

_STAR = re.compile(r"\bimport[\s\\]*\*")
_HEADER_END = re.compile(r"^(?:async|def|class)\b", re.MULTILINE)
_WORD = re.compile(r"\w+")
_GLOBAL = re.compile(r"global (.*)")
_CHANGING = re.compile(r"\[.*\] *\S?=[^=]|(?:\[.*\])?\.\w+(?:\(| *\S?=[^=])")  # What follows a name.
_SUSPECTS = (ast.stmt, ast.Attribute, ast.Subscript, ast.Call)
_SURVEYS: WeakKeyDictionary[Module, Survey] = WeakKeyDictionary()


def _root(node: ast.AST) -> str | None:
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else None


def _changes(node: ast.AST, name: str, is_container: bool) -> bool:
    match node:
        case ast.Attribute(ctx=ast.Store() | ast.Del()) | ast.Subscript(ctx=ast.Store() | ast.Del()):
            return _root(node) == name
        case ast.Expr(ast.Call(callee, given)):
            is_passed = (is_container or _root(callee) == "setattr") and any(
                getattr(item, "id", "") == name for item in given
            )
            return (is_passed and _root(callee) != "print") or (
                isinstance(callee, ast.Attribute) and _root(callee) == name
            )
        case ast.Call(ast.Attribute(owner, method)):
            return method in MUTATORS and _root(owner) == name
        case ast.FunctionDef() | ast.ClassDef():
            written = [item.func if isinstance(item, ast.Call) else item for item in node.decorator_list]
            return any(_root(item) == name and (is_container or isinstance(item, ast.Attribute)) for item in written)
        case ast.For(target, source, body) if is_container and any(_root(part) == name for part in walk(source)):
            items = [item for part in walk(target) for item in names_bound(part)]
            return any(_changes(part, item, False) for part in own_nodes(body) for item in items)
        case ast.AugAssign(ast.Name(target)):
            return is_container and target == name
        case ast.Global(names):
            return name in names
    return False


def _suspects(piece: Piece) -> list[ast.AST]:
    """Its parts that `_changes` could hold for."""
    parts = (node for node in own_nodes(statements_of(piece)) if isinstance(node, _SUSPECTS))
    return [node for node in parts if type(node) is not ast.Call or getattr(node.func, "attr", "") in MUTATORS]


def statements_of(piece: Piece) -> list[ast.stmt]:
    return [] if isinstance(piece.parsed, Diagnostic) else piece.parsed


def _ends_of(word: str, text: str) -> list[int]:
    """Where it stands as a whole word. Compiling a pattern for each would take longer than the search."""
    found, start = [], text.find(word)
    while word and start >= 0:
        end = start + len(word)
        if not (start and _WORD.match(text, start - 1, start)) and not _WORD.match(text, end):
            found.append(end)
        start = text.find(word, end)
    return found


def survey_of(module: Module) -> Survey:
    return _SURVEYS.get(module) or _SURVEYS.setdefault(module, Survey(module.pieces))


class Survey:
    def __init__(self, pieces: list[Piece]) -> None:
        self._pieces = pieces
        self.bound_by, self.named_by = cache(self._bound_by), cache(self._named_by)
        self.writers, self.changers, self.aliases = cache(self._writers), cache(self._changers), cache(self._aliases)
        self.definitions_with, self._suspects = cache(self._definitions_with), cache(_suspects)

    @cached_property
    def mentions(self) -> dict[str, list[Piece]]:
        """For each word, the statements that have it outside the body of a function or a class."""
        found: dict[str, list[Piece]] = {}
        for piece in self._pieces:
            text = "" if piece.name and not piece.decorated else piece.text
            if piece.name and (end := _HEADER_END.search(text)):
                text = text[: end.start()]
            for word in {*map(identifier, _WORD.findall(text)), piece.name or "", "*" if _STAR.search(text) else ""}:
                found.setdefault(word, []).append(piece)
        return found

    @cached_property
    def globals(self) -> set[str]:
        """The names that a function may rebind."""
        return set(_WORD.findall(" ".join(_GLOBAL.findall(self._pieces[0].source.text))))

    def _bound_by(self, piece: Piece) -> set[str]:
        return {piece.name} if piece.name else {name for node in statements_of(piece) for name in effects(node).names}

    def _named_by(self, piece: Piece) -> set[str]:
        return {node.id for node in own_nodes(statements_of(piece)) if isinstance(node, ast.Name)}

    def _definitions_with(self, name: str) -> list[Piece]:
        ends = _ends_of(name, self._pieces[0].source.text)
        places = {bisect_left(self._pieces, end, key=attrgetter("end")) for end in ends}
        return [piece for place in sorted(places) if (piece := self._pieces[place]).name not in (None, name)]

    def with_callers(self, names: set[str]) -> set[str]:
        found, waiting = set(names), list(names)
        for name in waiting:
            waiting += (more := {piece.name or "" for piece in self.definitions_with(name)} - found)
            found |= more
        return found

    def _writers(self, name: str) -> set[str]:
        """The functions and classes of this file that change `name`, and those that use them."""
        found = set()
        for piece in self.definitions_with(name):
            text = piece.text
            if name in self.globals or any(_CHANGING.match(text, end) for end in _ends_of(name, text)):
                nodes = (node for statement in statements_of(piece) for node in walk(statement))
                if any(_changes(node, name, False) for node in nodes):
                    found.add(piece.name or "")
        return self.with_callers(found)

    def users(self, names: set[str], after: int, before: int) -> list[Piece]:
        """The statements that may call one of `names` as they run."""
        found = {
            piece.position: piece
            for name in names
            for piece in self.mentions.get(name, ())
            if after < piece.position < before and piece.name != name
        }
        return [found[position] for position in sorted(found)]

    def _changers(self, name: str, is_container: bool) -> list[Piece]:
        return [
            piece
            for piece in self.users({name}, -1, len(self._pieces))
            if is_container or f"{name}." in piece.text or "setattr" in piece.text
            if any(_changes(node, name, is_container) for node in self._suspects(piece))
        ]

    def _aliases(self, name: str) -> list[tuple[Piece, str]]:
        found = []
        for piece in self.users({name}, -1, len(self._pieces)):
            match [] if piece.name else statements_of(piece):
                case [ast.Assign([ast.Name(alias)], source)] if _root(source) == name != alias:
                    found.append((piece, alias))
        return found
