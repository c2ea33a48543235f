"""Nodes that only the checker makes, where it rewrites one construct into another."""

import ast
from typing import Any, TypeVar

from ndscript.frontend.source import Span

_N = TypeVar("_N", bound=ast.AST)


class Known(ast.expr):
    """A type, the dotted name of a built-in, or a checked expression. No name of the script's can shadow it."""

    _fields = ()

    def __init__(self, meaning: Any) -> None:
        super().__init__()
        self.meaning = meaning

    def __deepcopy__(self, memo: object) -> "Known":
        return ast.copy_location(Known(self.meaning), self)


class Folded(ast.expr):
    """A constant that has been worked out already."""

    _fields = ()

    def __init__(self, value: Any) -> None:
        super().__init__()
        self.value = value


class Fresh(ast.expr):
    """A default that is made anew for each call."""

    _fields = ("value",)

    def __init__(self, value: ast.expr) -> None:
        super().__init__()
        self.value = value


def placed(tree: _N, span: Span) -> _N:
    """Gives `span` to each node of `tree` that has no place of its own."""
    for node in ast.walk(tree):
        if "lineno" in node._attributes and not hasattr(node, "lineno"):
            vars(node).update(
                lineno=span.line, col_offset=span.column, end_lineno=span.end_line, end_col_offset=span.end_column
            )
    return tree
