"""What the rules for an archive share: its text, its constants, and what it calls that we lack."""

from __future__ import annotations

import ast
import re
import zlib
from pathlib import Path
from typing import Any, NamedTuple

from ndscript.frontend.archives import dialect
from ndscript.frontend.archives.catalogue import Catalogue, CodeFile, Lines
from ndscript.frontend.checker.session import Session
from ndscript.frontend.checker.syntax_nodes import placed
from ndscript.frontend.diagnostics import Diagnostic
from ndscript.frontend.signatures import OperatorTable
from ndscript.frontend.source import Source, Span
from ndscript.frontend.syntax import ParseError, parse_expression, parse_statements
from ndscript.typesys.types import Type

_OPENING = re.compile(r"( +def \w+\()self: (__torch__[\w.]+),")


class Declaration(NamedTuple):
    """One line: an attribute with its type, or one of the lists of names."""

    name: str
    meaning: Type | list[str]


class BaseArchiveSession(Session):
    is_archive = True

    def __init__(self, catalogue: Catalogue, version: int, table: OperatorTable, prelude: Path) -> None:
        super().__init__(CodeFile(Source(catalogue.title, "")), table, prelude)
        self.catalogue = catalogue
        self.version = version
        # Two loads of the same code can exchange their objects.
        self.origin = f"{zlib.crc32(''.join(sorted(catalogue.texts.values())).encode()):x}"
        self.pool: dict[str, tuple[Type, Any]] = {}  # What the code calls `CONSTANTS`, by name: `c0`, `c1`.
        self.known_lines: dict[str, Declaration] = {}
        self._methods_by_text: dict[tuple[int | str, ...], Any] = {}
        self.lacking: str | None = None  # Why the statement under check cannot run.
        self.missing: set[str] = set()  # The operators that checked code calls and we lack.

    def _parsed(self, file: CodeFile, lines: Lines) -> ast.stmt:
        """Raises `ParseError`."""
        statements = parse_statements(file.source, lines.first, lines.last, archive=True)
        try:
            if len(statements) == 1:
                return dialect.translated(statements[0], self.catalogue)
            code, message = "syntax-error", "expected one statement here"
        except RecursionError:
            code, message = "too-complex", "this is nested too deeply"
        raise ParseError(Diagnostic(code, message, file.line_span(lines.first)))

    def _parsed_function(self, file: CodeFile, lines: Lines) -> Any:
        """Most methods differ from an earlier one only in the class of `self`, and share the rest of its tree."""
        first, *rest = file.source.lines[lines.first - 1 : lines.last]
        if not ((opening := _OPENING.fullmatch(first)) and self.catalogue.find(opening[2])):
            return self._parsed(file, lines)
        key = (lines.first, opening[1], *rest)
        if (known := self._methods_by_text.get(key)) is None or known.args.posonlyargs:
            self._methods_by_text[key] = node = self._parsed(file, lines)
            return node
        start, end = opening.span(2)
        owner = _name(opening[2], Span(file.source, lines.first, start, lines.first, end))
        own = _changed(known.args.args[0], annotation=owner, end_col_offset=end)
        return _changed(known, args=_changed(known.args, args=[own, *known.args.args[1:]]))

    def parsed_line(self, file: CodeFile, number: int) -> ast.stmt | None:
        try:
            return self._parsed(file, Lines(number, number))
        except ParseError as error:
            self.diagnostics.append(error.diagnostic)
            return None

    def parsed_text(self, text: str, span: Span) -> ast.expr | None:
        if text.startswith("__torch__.") and self.catalogue.find(text):
            return _name(text, span)
        try:
            return dialect.translated(parse_expression(text, span), self.catalogue)
        except ParseError as error:
            self.diagnostics.append(error.diagnostic)
            return None


def _name(name: str, span: Span) -> ast.Name:
    return placed(ast.Name(name, ast.Load()), span)


def _changed(node: ast.AST, **parts: Any) -> Any:
    return type(node)(**vars(node) | parts)
