"""From text to Python's own `ast` nodes, by way of `grammar/script.lark`.

The nodes are those that `ast.parse` gives, except that columns count characters rather than bytes. Unlike
`ast.parse`, this parser reads part of a file, reads the code in archives, never warns and never recurses. It takes the
syntax of Python 3.15, whichever Python runs it.

    lexer → layout → lark's LALR parser → the builders (expressions, operators, literals, statements, ...)
"""

import ast
from typing import Any

from ndscript.frontend.diagnostics import Diagnostic
from ndscript.frontend.source import Source, Span
from ndscript.frontend.syntax import building
from ndscript.frontend.syntax.parser import parse
from ndscript.frontend.syntax.tokens import Refusal, Token
from ndscript.typesys.errors import Error

__all__ = ["ParseError", "parse_expression", "parse_statements", "span_of", "walk"]


class ParseError(Error):
    """A text is not Python (`syntax-error`), or is past a limit (`too-complex`). `diagnostic` says where and why."""

    def __init__(self, diagnostic: Diagnostic) -> None:
        super().__init__(diagnostic)
        self.diagnostic = diagnostic

    def __str__(self) -> str:
        found = self.diagnostic
        return f"{found.file}:{found.line}:{found.column}: {found.message}"


def parse_statements(
    source: Source, first_line: int = 1, last_line: int | None = None, *, archive: bool = False
) -> list[ast.stmt]:
    """The statements on these lines, both included. The first may be indented.

    With `archive`, a keyword may name an attribute, as in the code that `torch.jit.save` writes.
    """
    lines = source.lines[first_line - 1 : last_line]
    if lines and lines[-1].endswith("\\") and last_line is not None:
        lines += ["", ""]  # The last statement is continued onto a blank line, which `ast` does not count as its own.
    try:
        return parse("\n".join(lines), first_line, archive=archive)
    except Refusal as refusal:
        span = span_of(source, refusal.place)
        raise ParseError(Diagnostic(refusal.code, refusal.message, span, help=refusal.help)) from None


def parse_expression(text: str, at: Span) -> ast.expr:
    """The expression in a string annotation or a type comment. Every node gets the position `at`."""
    place = Token("", text, at.line, at.column, at.end_line, at.end_column)
    try:
        statements = parse(Source("", text).text, at.line)
        if len(statements) != 1 or not isinstance(statements[0], ast.Expr):
            raise Refusal("expected one expression", place)
    except Refusal as refusal:
        raise ParseError(Diagnostic(refusal.code, refusal.message, at, help=refusal.help)) from None
    for node in ast.walk(statements[0]):
        if hasattr(node, "lineno"):
            building.at(node, place, place)
    return statements[0].value


def span_of(source: Source, node: Any) -> Span:
    """Where a node that has a position stands in `source`."""
    # This skips the `__new__` that NamedTuple writes in Python, which takes twice as long.
    return tuple.__new__(Span, (source, node.lineno, node.col_offset, node.end_lineno, node.end_col_offset))


def walk(root: ast.AST) -> list[Any]:
    """As `ast.walk`, in less than half the time, and without the `Load` and `Store` of each name."""
    nodes: list[Any] = [root]
    for node in nodes:
        for name in () if type(node) in (ast.Name, ast.Constant) else node._fields:
            if type(part := getattr(node, name, None)) is list:
                nodes += [item for item in part if isinstance(item, ast.AST)]
            elif name != "ctx" and isinstance(part, ast.AST):
                nodes.append(part)
    return nodes
