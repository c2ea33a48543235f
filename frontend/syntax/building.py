"""What the builders of nodes share: their registry, positions, and the notes of the parse in progress.

A builder is named by an alias in `grammar/script.lark`, and gets the children of that alternative as the parser
reduces it. No parse tree is made.
"""

import ast
from collections.abc import Callable
from contextvars import ContextVar
from operator import itemgetter
from typing import Any, TypeVar

from ndscript.frontend.syntax.tokens import Placed, Refusal, Token

Children = list[Any]
Node = TypeVar("Node", bound=ast.AST)
Built = TypeVar("Built")

_new_node = ast.AST.__new__

LOAD, STORE, DELETE = ast.Load(), ast.Store(), ast.Del()

BUILDERS: dict[str, Callable[[Children], Any]] = {
    "head": itemgetter(0),
    "second": itemgetter(1),
    "last": itemgetter(-1),
    "first": itemgetter(slice(1)),
    "whole": itemgetter(slice(None)),
}


def builder(function: Callable[[Children], Built]) -> Callable[[Children], Built]:
    BUILDERS[function.__name__] = function
    return function


class Notes:
    """What one parse must remember beside its nodes."""

    def __init__(self, type_comments: dict[int, str]) -> None:
        self.type_comments = type_comments
        # `(a) + b` starts at the bracket, and `a` after it. A node in brackets takes their extent while its parents
        # are built, and gets its own back from here at the end.
        self.bracketed: dict[ast.AST, Token] = {}
        # A block that ends in `;` ends after its last statement does.
        self.semicolons: dict[ast.stmt, Token] = {}

    def type_comment(self, first_line: int, stop_line: int) -> str | None:
        """The first type comment from `first_line` up to, but not on, `stop_line`."""
        comments = self.type_comments
        if not comments:
            return None
        return next((comments[line] for line in range(first_line, stop_line) if line in comments), None)


NOTES: ContextVar[Notes] = ContextVar("notes")


def at(node: Node, first: Placed, last: Placed) -> Node:
    placed: Any = node
    placed.lineno = first.lineno
    placed.col_offset = first.col_offset
    placed.end_lineno = last.end_lineno
    placed.end_col_offset = last.end_col_offset
    return node


def make(kind: type[Node], first: Placed, last: Placed, fields: dict[str, Any]) -> Node:
    """`at(kind(**fields), first, last)` in half the time, for the most common nodes: `ast`'s constructors are slow."""
    fields["lineno"] = first.lineno
    fields["col_offset"] = first.col_offset
    fields["end_lineno"] = last.end_lineno
    fields["end_col_offset"] = last.end_col_offset
    node = _new_node(kind)
    node.__dict__ = fields
    return node


def extent(first: Any, last: Any) -> Token:
    return Token("", "", first.lineno, first.col_offset, last.end_lineno, last.end_col_offset)


def end_of(block: list[ast.stmt]) -> Placed:
    return NOTES.get().semicolons.get(block[-1], block[-1])


def is_bracketed(node: ast.AST) -> bool:
    return node in NOTES.get().bracketed


_DESCRIPTIONS: dict[type, str] = {
    ast.Call: "a call",
    ast.Constant: "a literal",
    ast.JoinedStr: "an f-string",
    ast.Compare: "a comparison",
    ast.Tuple: "a tuple",
    ast.List: "a list",
    ast.Starred: "a starred expression",
}


def describe(node: ast.expr) -> str:
    if isinstance(node, ast.Constant) and (node.value is None or isinstance(node.value, bool)):
        return f"`{node.value}`"
    return _DESCRIPTIONS.get(type(node), "an expression")


def as_target(target: ast.expr, context: ast.expr_context = STORE) -> ast.expr:
    """Marks an expression as assigned to or deleted, which the parser learns only after building it."""
    if type(target) is ast.Name:
        target.ctx = context
        return target
    waiting = [target]
    while waiting:
        node = waiting.pop()
        if isinstance(node, (ast.Name, ast.Attribute, ast.Subscript)):
            node.ctx = context
        elif isinstance(node, (ast.Tuple, ast.List)):
            node.ctx = context
            waiting.extend(reversed(node.elts))
        elif isinstance(node, ast.Starred) and context is STORE:
            node.ctx = context
            waiting.append(node.value)
        else:
            raise Refusal(f"cannot {'assign to' if context is STORE else 'delete'} {describe(node)}", node)
    return target


@builder
def empty(children: Children) -> Children:
    return []


@builder
def pair(children: Children) -> Children:
    return [children[0], children[-1]]


@builder
def append(children: Children) -> Any:
    children[0].append(children[-1])
    return children[0]


@builder
def append_second(children: Children) -> Any:
    children[0].append(children[1])
    return children[0]


@builder
def extend(children: Children) -> Any:
    children[0].extend(children[1:])
    return children[0]


@builder
def group(children: Children) -> ast.AST:
    opening, node, closing = children
    NOTES.get().bracketed.setdefault(node, extent(node, node))
    bracketed: ast.AST = at(node, opening, closing)
    return bracketed
