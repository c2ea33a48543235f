"""Pasting an operator's inline expression in place of its call."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from ndscript.runtime.dispatch.primitives import HELPERS
from ndscript.runtime.emit.writer import Writer

_Builder = Callable[[Writer, list[ast.expr]], Any]


class Template(NamedTuple):
    build: _Builder
    uses: list[int]  # The parameters, in the order in which Python evaluates their mentions.
    certain: bool  # Whether each mention is evaluated every time.


def _mentions(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.Name):
        yield node.id
    for child in [node.value, *node.targets] if isinstance(node, ast.Assign) else ast.iter_child_nodes(node):
        yield from _mentions(child)


def _builder(node: Any, names: tuple[str, ...]) -> _Builder:
    if isinstance(node, list):
        items = [_builder(item, names) for item in node]
        return lambda writer, given: [item(writer, given) for item in items]
    if isinstance(node, ast.Name):
        if node.id in names:
            index = names.index(node.id)
            if isinstance(node.ctx, ast.Store):
                return lambda writer, given: writer.store(given[index].id)  # type: ignore[attr-defined]
            return lambda writer, given: given[index]
        return lambda writer, given: writer.known(HELPERS[node.id], node.id)
    if not isinstance(node, ast.AST) or not node._attributes:
        return lambda writer, given: node
    kind, fields = type(node), [_builder(getattr(node, field, None), names) for field in node._fields]
    return lambda writer, given: _simplified(kind(*[field(writer, given) for field in fields], **writer.at))


def _simplified(node: ast.AST) -> ast.AST:
    if isinstance(node, ast.IfExp) and isinstance(node.test, ast.Constant):
        return node.body if node.test.value else node.orelse
    return node


@lru_cache(maxsize=2048)
def parsed(text: str, names: tuple[str, ...], as_statement: bool) -> Template:
    statement: Any = ast.parse(text).body[0]
    tree = statement if as_statement else statement.value
    certain = not any(isinstance(node, ast.If | ast.IfExp | ast.BoolOp) for node in ast.walk(tree))
    return Template(_builder(tree, names), [names.index(name) for name in _mentions(tree) if name in names], certain)


def keeps_order(template: Template, given: list[ast.expr]) -> bool:
    """Whether each argument would be evaluated once, and in its turn, where it is mentioned."""
    involved = [index for index, value in enumerate(given) if not isinstance(value, ast.Name | ast.Constant)]
    return not involved or (template.certain and [index for index in template.uses if index in involved] == involved)


def paste(writer: Writer, template: Template, given: list[ast.expr]) -> Any:
    return template.build(writer, given if keeps_order(template, given) else [writer.hold(value) for value in given])
