"""Pasting an operator's inline expression in place of its call."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from ndscript.runtime.bytecode.emit.writer import STORE, Writer
from ndscript.runtime.dispatch.primitives import HELPERS

_Builder = Callable[[Writer, list[ast.expr]], Any]


class Template(NamedTuple):
    """`build` takes a value for each parameter, and perhaps then another for each, which its first mention gets."""

    build: _Builder
    uses: list[int]  # The parameters, in the order in which Python evaluates their mentions.
    certain: set[int]  # Those whose first mention is evaluated every time.


def _mentions(node: ast.AST, certain: bool = True) -> Iterator[tuple[ast.Name, bool]]:
    if isinstance(node, ast.Name):
        yield node, certain
    parts = [node.value, *node.targets] if isinstance(node, ast.Assign) else ast.iter_child_nodes(node)
    always = 1 if isinstance(node, ast.If | ast.IfExp | ast.BoolOp) else 2 if isinstance(node, ast.Compare) else None
    for place, part in enumerate(part for part in parts if part._attributes or isinstance(part, ast.keyword)):
        yield from _mentions(part, certain and (always is None or place < always))


def _builder(node: Any, names: tuple[str, ...], firsts: list[ast.Name]) -> _Builder:
    if isinstance(node, list):
        items = [_builder(item, names, firsts) for item in node]
        return lambda writer, given: [item(writer, given) for item in items]
    if isinstance(node, ast.Name):
        if node.id in names:
            index = names.index(node.id) - len(names) * (node in firsts)
            if isinstance(node.ctx, ast.Store):
                return lambda writer, given: writer.store(given[index].id)  # type: ignore[attr-defined]
            return lambda writer, given: given[index]
        return lambda writer, given: writer.known(HELPERS[node.id], node.id)
    if not isinstance(node, ast.AST) or not node._attributes:
        return lambda writer, given: node
    kind, fields = type(node), [_builder(getattr(node, field, None), names, firsts) for field in node._fields]
    return lambda writer, given: _simplified(kind(*[field(writer, given) for field in fields], **writer.at))


def _simplified(node: ast.AST) -> ast.AST:
    if isinstance(node, ast.Compare) and type(node.ops[0]) is ast.Gt and len(node.ops) == 1:
        left, right = (getattr(side, "value", None) for side in (node.left, *node.comparators))
        if type(left) is int and type(right) is int:
            return ast.copy_location(ast.Constant(left > right), node)
    if isinstance(node, ast.IfExp) and isinstance(node.test, ast.Constant):
        return node.body if node.test.value else node.orelse
    if isinstance(node, ast.BoolOp) and isinstance(node.op, ast.Or) and isinstance(node.values[0], ast.Constant):
        return node.values[0] if node.values[0].value else node
    return node


@lru_cache(maxsize=2048)
def parsed(text: str, names: tuple[str, ...], as_statement: bool) -> Template:
    statement: Any = ast.parse(text).body[0]
    tree = statement if as_statement else statement.value
    mentions = [(name, certain) for name, certain in _mentions(tree) if name.id in names]
    firsts = {name.id: (name, certain) for name, certain in reversed(mentions)}.values()
    return Template(
        _builder(tree, names, [name for name, _ in firsts]),
        [names.index(name.id) for name, _ in mentions],
        {names.index(name.id) for name, certain in firsts if certain},
    )


def placed(writer: Writer, template: Template, given: list[ast.expr]) -> list[ast.expr]:
    """What `build` takes, such that each argument is evaluated once, and in its turn."""
    involved = [index for index, value in enumerate(given) if not isinstance(value, ast.Name | ast.Constant)]
    if not involved:
        return given
    # A closure that an argument calls may assign a variable that comes before it.
    involved = [index for index, value in enumerate(given) if index in involved or _is_shared(writer, value)]
    uses = [index for index in template.uses if index in involved]
    repeated = [index for index in involved if uses.count(index) > 1]
    in_order = [*dict.fromkeys(uses)] == involved and template.certain.issuperset(involved)
    if not in_order or any(given[index] in writer.spelled_out for index in repeated):
        return [writer.hold(value, even_a_name=index in involved) for index, value in enumerate(given)]
    later, firsts = list(given), list(given)
    for index in repeated:
        later[index] = writer.load(name := writer.temporary())
        firsts[index] = ast.NamedExpr(ast.Name(name, STORE, **writer.at), given[index], **writer.at)
    return later + firsts


def _is_shared(writer: Writer, value: ast.expr) -> bool:
    return isinstance(value, ast.Name) and value.id in writer.shared


def paste(writer: Writer, template: Template, given: list[ast.expr]) -> Any:
    return template.build(writer, placed(writer, template, given))
