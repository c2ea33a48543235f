"""One version of one file, checked: its diagnostics, and the syntax, types and shapes that answer questions."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ndscript.frontend.checker import tidy
from ndscript.frontend.checker.definitions import name_span
from ndscript.frontend.checker.editing import Editing
from ndscript.frontend.diagnostics import Diagnostic
from ndscript.frontend.modules.index import Module
from ndscript.frontend.shapes import Inference, infer_shapes
from ndscript.frontend.source import Source, Span
from ndscript.frontend.syntax import span_of
from ndscript.unit import analyse, analyse_eagerly

if TYPE_CHECKING:
    from ndscript import Library

_MOST_REPAIRS = 5
Place = tuple[int, int]  # A line from 1 and a column from 0.


class Policy(NamedTuple):
    """How the project has one file checked."""

    excluded: bool = False
    decorated_only: bool = False
    ignored_codes: frozenset[str] = frozenset()
    libraries: Sequence[Library] = ()
    eager: bool = False


def covers(span: Span, place: Place) -> bool:
    """A cursor just after a name is still on it."""
    return (span.line, span.column) <= place <= (span.end_line, span.end_column)


def reuse_syntax(module: Module, earlier: Module, *, may_move: bool) -> None:
    """Saves parsing the statements that another version of the file had too. Moving one spoils that version."""
    known = {piece.text: piece for piece in earlier.pieces if isinstance(vars(piece).get("parsed"), list)}
    for piece in module.pieces:
        old = known.pop(piece.text, None)
        if old and isinstance(old.parsed, list) and (may_move or old.first_line == piece.first_line):
            piece.parsed = old.parsed
            for statement in old.parsed if piece.first_line != old.first_line else ():
                ast.increment_lineno(statement, piece.first_line - old.first_line)


class Analysis:
    def __init__(self, module: Module, policy: Policy, open_modules: Mapping[Path, Module]) -> None:
        self.module, self._policy = module, policy
        self.editing = Editing(open_modules)
        setting = policy.libraries, self.editing, policy.ignored_codes
        if policy.eager:
            self.session, found = analyse_eagerly(module, *setting)
        else:
            self.session, found = analyse(module, None, policy.decorated_only, *setting)
        self.diagnostics = [item for item in tidy(found) if item.code not in policy.ignored_codes]

    @cached_property
    def shapes(self) -> Inference:
        return infer_shapes(self.session.program)

    @cached_property
    def navigable(self) -> Analysis:
        """The same file without the lines that are being typed, since a syntax error hides its whole definition."""
        module = self.module
        for _ in range(_MOST_REPAIRS):
            broken = [piece.parsed.line for piece in module.pieces if isinstance(piece.parsed, Diagnostic)]
            text = _without_lines(module.source, broken)
            if text == module.source.text:
                break
            module = Module(Source(module.source.name, text), module.path)
            reuse_syntax(module, self.module, may_move=False)
        return self if module is self.module else Analysis(module, self._policy, self.editing.open_modules)

    def span(self, node: ast.AST) -> Span:
        return span_of(self.module.source, node)

    def name_span(self, node: ast.AST) -> Span:
        """Of the part of a node that is its own name, if it has one."""
        span = self.span(node)
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            return name_span(self.module, node)
        if isinstance(node, ast.Attribute):
            return span._replace(line=span.end_line, column=max(span.end_column - len(node.attr), 0))
        if isinstance(node, ast.arg):
            return span._replace(end_line=span.line, end_column=span.column + len(node.arg))
        return span

    def statements(self, first_line: int, last_line: int) -> Iterator[ast.stmt]:
        """Those at the top of the file that touch these lines."""
        for piece in self.module.pieces:
            if piece.first_line <= last_line and first_line <= piece.last_line:
                yield from () if isinstance(piece.parsed, Diagnostic) else piece.parsed

    def nodes_at(self, place: Place) -> list[ast.AST]:
        """The nodes around a place, the innermost last."""
        parents: dict[ast.AST, ast.AST | None] = dict.fromkeys(self.statements(place[0], place[0]))
        waiting, innermost = list(parents), None
        for node in waiting:
            if hasattr(node, "lineno") and covers(self.span(node), place):
                innermost = node
            for child in ast.iter_child_nodes(node):
                parents[child] = node
                waiting.append(child)
        found = []
        while innermost is not None:
            found.append(innermost)
            innermost = parents[innermost]
        return found[::-1]


def _without_lines(source: Source, numbers: list[int]) -> str:
    """Each of these lines becomes one that does nothing, and opens a block if one follows it."""
    lines = list(source.lines)
    for index in (min(number, len(lines)) - 1 for number in numbers):
        depth = _indentation(lines[index])
        following = next((line for line in lines[index + 1 :] if line.strip()), "")
        idle = lines[index][:depth] + ("if True:" if _indentation(following) > depth else "pass")
        lines[index] = "" if idle == lines[index] else idle  # Then it is the indentation that is wrong.
    return "\n".join(lines)


def _indentation(line: str) -> int:
    return len(line) - len(line.lstrip())
