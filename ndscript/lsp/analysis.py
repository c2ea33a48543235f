"""The syntax, types and shapes that answer questions about some lines of one version of a file."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from ndscript.frontend.checker.definitions import name_span
from ndscript.frontend.checker.editing import Editing
from ndscript.frontend.diagnostics import Diagnostic
from ndscript.frontend.modules.index import Module
from ndscript.frontend.shapes import Inference, infer_shapes
from ndscript.frontend.source import Source, Span
from ndscript.frontend.syntax import span_of
from ndscript.lsp.checking import Policy
from ndscript.lsp.groups import Group
from ndscript.unit import analyse

_MOST_REPAIRS = 5
Place = tuple[int, int]  # A line from 1 and a column from 0.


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
            if piece.first_line != old.first_line:
                for statement in old.parsed:
                    _move(statement, piece.first_line - old.first_line)


def _move(statement: Any, lines: int) -> None:
    """As `ast.increment_lineno`, but only the first move has to look for the nodes."""
    if not hasattr(statement, "placed_parts"):
        statement.placed_parts = {node for node in ast.walk(statement) if hasattr(node, "lineno")}
    for node in statement.placed_parts:
        node.lineno += lines
        node.end_lineno += lines


def repaired(module: Module) -> Module:
    """The same file without the lines that are being typed, since a syntax error hides its whole definition."""
    typed = module
    for _ in range(_MOST_REPAIRS):
        broken = [piece.parsed.line for piece in module.pieces if isinstance(piece.parsed, Diagnostic)]
        text = _without_lines(module.source, broken)
        if text == module.source.text:
            break
        module = Module(Source(module.source.name, text), module.path)
        reuse_syntax(module, typed, may_move=False)
    return module


class Analysis:
    """Of these groups only. In eager mode the checker is asked about ordinary code too, and its errors are dropped."""

    def __init__(
        self, module: Module, groups: list[Group], policy: Policy, open_modules: Mapping[Path, Module], has_models: bool
    ) -> None:
        self.module, self.groups, self.is_eager = module, groups, policy.eager
        self.editing = Editing(open_modules, set(module.pieces).difference(*groups))
        self.editing.expects_models = has_models or policy.eager
        names = [piece.name for piece in module.pieces if piece.name] if policy.eager else None
        self.session, _ = analyse(module, names, policy.decorated_only, policy.libraries, self.editing)

    @cached_property
    def shapes(self) -> Inference:
        return infer_shapes(self.session.program)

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
