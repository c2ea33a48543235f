"""Loops and comprehensions over submodules, which are unrolled."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from copy import copy
from functools import partial
from typing import Any

from ndscript.frontend import ir
from ndscript.frontend.checker import context, loops, variables
from ndscript.frontend.checker.context import Context, after, failed, held, literal, rule
from ndscript.frontend.checker.syntax_nodes import Known, placed
from ndscript.frontend.models import statics
from ndscript.frontend.models.statics import Fixed, Item, Row, items_of
from ndscript.frontend.models.tables import EXPRESSIONS, STATEMENTS, known, session_of, usual
from ndscript.frontend.source import Span
from ndscript.typesys import types
from ndscript.typesys.types import ERROR, Type


def _rows(item: Item) -> Iterator[Row]:
    if isinstance(item, Row):
        yield item
    for part in item if isinstance(item, list) else ():
        yield from _rows(part)


def as_value(cx: Context, item: Item, span: Span) -> ir.Expression:
    if isinstance(item, Fixed):
        return literal(item.value, span)
    if isinstance(item, Row):
        return cx.expression(placed(ast.Subscript(item.source, ast.Constant(item.index_), ast.Load()), span))
    if isinstance(item, list):
        parts = [as_value(cx, part, span) for part in item]
        return ir.Collection(types.TupleType(part.type for part in parts), span, parts)
    return cx.expression(item)


def _assign(cx: Context, target: ast.expr, item: Item) -> None:
    span = cx.span(target)
    is_flat = isinstance(target, ast.Tuple) and not any(isinstance(part, ast.Starred) for part in target.elts)
    if isinstance(target, ast.Tuple) and is_flat and isinstance(item, list) and len(item) == len(target.elts):
        for pair in zip(target.elts, item):
            _assign(cx, *pair)
    elif isinstance(target, ast.Name) and isinstance(item, Fixed):
        cx.flow.set(variable := variables.variable_for(cx, target.id), None)
        variables.assign(cx, variable, literal(item.value, span), span, item)
    else:
        loops.assign_afresh(cx, target, as_value(cx, item, span))


def _with_lists_held(cx: Context, items: list[Item], body: ir.Body) -> list[Item]:
    """Each list beside the modules is evaluated once."""
    sources: dict[ast.expr, ast.expr] = {}

    def changed(item: Item) -> Any:
        if isinstance(item, Row) and item.source not in sources:
            value = cx.expression(item.source)
            if not isinstance(value.type, types.ListType | types.TupleType) and value.type is not ERROR:
                value = cx.expression(placed(ast.Call(Known("builtins.list"), [known(value)], []), value.span))
            sources[item.source] = known(held(value, body))
        if isinstance(item, Row):
            return Row(sources[item.source], item.index_)
        return list(map(changed, item)) if isinstance(item, list) else item

    def is_within(row: Row) -> bool:
        type_ = getattr(row.source, "meaning").type  # noqa: B009
        return not isinstance(type_, types.TupleType) or row.index_ < len(type_.elements)

    return [item for item in map(changed, items) if all(map(is_within, _rows(item)))]


def _is_beyond(row: Row, span: Span) -> ast.expr:
    length = ast.Call(Known("builtins.len"), [row.source], [])
    return placed(ast.Compare(length, [ast.LtE()], [ast.Constant(row.index_)]), span)


@rule(STATEMENTS, ast.For)
def _for(cx: Context, node: ast.For) -> None:
    span, items = cx.span(node.iter), items_of(cx, node.iter)
    if items is None or statics.is_unknown(cx, node.iter):
        session_of(cx).unknown_reads += [span] * (items is not None)
        node = copy(node)
        node.iter = node.iter if items is None else known(failed(span))
        return context.STATEMENTS[ast.For](cx, node)

    def begin(item: Item) -> None:
        for row in _rows(item):
            if not isinstance(getattr(row.source, "meaning").type, types.TupleType):  # noqa: B009
                context.STATEMENTS[ast.If](cx, placed(ast.If(_is_beyond(row, span), [ast.Break()], []), span))
        _assign(cx, node.target, item)

    def check(first: Callable[[], None]) -> ir.Body:
        """A round is no nested block: as in torch.jit, it may give a variable another type."""
        cx.depth -= 1
        body = cx.block(node.body, first)
        cx.depth += 1
        return body

    rounds: list[Callable[[], None]] = [partial(begin, item) for item in _with_lists_held(cx, items, cx.body)]
    return loops.unrolled(cx, span, rounds, check, node.orelse)


@rule(EXPRESSIONS, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
def _comprehension(cx: Context, node: ast.ListComp, expected: Type | None) -> ir.Expression:
    clause, body = copy(node.generators[0]), list[ir.Statement]()
    if (items := items_of(cx, clause.iter)) is None:
        return usual(cx, node, expected)
    span, is_unknown = cx.span(clause.iter), statics.is_unknown(cx, clause.iter)
    clause.iter = known(failed(span) if is_unknown else as_value(cx, _with_lists_held(cx, items, body), span))
    node = copy(node)
    node.generators = [clause, *node.generators[1:]]
    return after(body, usual(cx, node, expected))
