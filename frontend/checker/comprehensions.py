"""Comprehensions, which become loops, and generator expressions, which become nested functions."""

from __future__ import annotations

import ast
from collections.abc import Callable
from copy import copy
from functools import partial
from typing import Any, TypeVar

from ndscript.frontend import ir
from ndscript.frontend.checker import closures, conditions, conversion, displays, loops
from ndscript.frontend.checker.context import EXPRESSIONS, Context, after, rule
from ndscript.frontend.checker.syntax_nodes import placed
from ndscript.frontend.checker.typing_forms import dict_key, hashable
from ndscript.typesys import types
from ndscript.typesys.types import ERROR, NONE, TENSOR, DictType, ListType, SetType, Type

_C = TypeVar("_C", bound=ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp)


def _clauses(
    cx: Context,
    clauses: list[ast.comprehension],
    source: ir.Expression,
    emit: Callable[[], None],
    seen: list[list[Type]],
) -> None:
    clause = clauses[0]
    if clause.is_async:
        cx.unsupported("`async for`", clause.target)

    def inner() -> None:
        if clauses[1:]:
            _clauses(cx, clauses[1:], loops.source_of(cx, cx.expression(clauses[1].iter)), emit, seen)
        else:
            emit()

    def turn(begin: Callable[[], None]) -> None:
        begin()
        if not clause.ifs:
            inner()
            return
        flow, span = cx.flow, cx.span(clause.ifs[0])
        found = conditions.connected(cx, "and", [partial(conditions.condition, cx, test) for test in clause.ifs], span)
        mark = flow.mark()
        flow.apply(found.true or {})
        reported, body = len(cx.diagnostics), cx.block([], inner)
        if found.true is None:  # No item gets through, but the result still has the type of the items.
            del cx.diagnostics[reported:]
            for found_types in seen:
                found_types[:] = [type_ for type_ in found_types if not conversion.has_error(type_)]
            body, flow.reachable = [], False
        cx.body.append(ir.If(span, [ir.Arm(found.value, body)], []))
        paths = [flow.since(mark), found.false]
        flow.rewind(mark)
        flow.apply(flow.merged(paths))

    loops.for_each(cx, clause, clause.target, source, lambda begin: cx.block([], partial(turn, begin)), [])


def _checked(cx: Context, node: ast.expr, hint: Type | None, seen: list[Type]) -> ir.Expression:
    value = cx.expression(node, hint)
    converted = (
        hint and hint is not ERROR and not conversion.changes_kind(value, hint) and conversion.convert(cx, value, hint)
    )
    seen.append(hint if converted and hint else value.type)
    return converted or value


def _flattened(cx: Context, node: _C) -> _C:
    """`[*row for row in rows]` as `[item for row in rows for item in row]`, and likewise `**` in a dict."""
    flat = copy(node)
    if isinstance(flat, ast.DictComp):
        if flat.value is not None:
            return node
        span = cx.span(flat.key)
        source: ast.expr = ast.Call(ast.Attribute(flat.key, "items", ast.Load()), [], [])
        flat.key, flat.value = (placed(ast.Name(name, ast.Load()), span) for name in ("the key", "the value"))
        target: ast.expr = ast.Tuple([ast.Name(name, ast.Store()) for name in ("the key", "the value")], ast.Store())
    elif isinstance(flat.elt, ast.Starred):
        span, source = cx.span(flat.elt), flat.elt.value
        flat.elt, target = placed(ast.Name("the item", ast.Load()), span), ast.Name("the item", ast.Store())
    else:
        return node
    clause = placed(ast.comprehension(target, source, [], 0), span)
    flat.generators = [*node.generators, clause]
    return flat


@rule(EXPRESSIONS, ast.ListComp, ast.SetComp, ast.DictComp)
def _comprehension(
    cx: Context, node: ast.ListComp | ast.SetComp | ast.DictComp, expected: Type | None
) -> ir.Expression:
    node = _flattened(cx, node)
    span, result = cx.span(node), ir.Variable("")
    kind: Any = {ast.ListComp: ListType, ast.SetComp: SetType, ast.DictComp: DictType}[type(node)]
    parts = [node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt]
    hints = displays.expected_parts(expected, kind, len(parts))
    seen: list[list[Type]] = [[] for _ in parts]
    container = ir.Load(ERROR, span, result)  # Its type is known once the items have been checked.
    adder = {ListType: "aten::append.t", SetType: "aten::add.set", DictType: "aten::_set_item.dict"}[kind]

    def emit() -> None:
        values = [_checked(cx, *each) for each in zip(parts, hints, seen)]
        cx.evaluate(conversion.primitive(cx, adder, NONE, span, container, *values))

    source = loops.source_of(cx, cx.expression(node.generators[0].iter))
    cx.scopes.append({})
    body = cx.collect(lambda: _clauses(cx, node.generators, source, emit, seen))
    cx.scopes.pop()
    found = [conversion.joined(each, hint or TENSOR) for each, hint in zip(seen, hints)]
    if kind is not ListType:
        found[0] = (dict_key if kind is DictType else hashable)(cx, found[0], parts[0])
    container.type = kind(*found)
    empty = (ir.Dictionary if kind is DictType else ir.Collection)(container.type, span, [])
    return after([ir.Assign(span, result, empty), *body], container)


def generator(cx: Context, node: ast.GeneratorExp, hint: Type | None, escapes: bool) -> ir.Expression:
    """As in Python, the first source is evaluated at once, and all else when an item is asked for."""
    node = _flattened(cx, node)
    span, seen = cx.span(node), list[Type]()
    source = loops.source_of(cx, cx.expression(node.generators[0].iter))
    parameter = ir.Parameter(ir.Variable("the source"), source.type, span, annotation=ir.Annotation(source.type, span))
    function = ir.Function("generator expression", span, [parameter], ERROR, generator=True)

    def check(inner: Context) -> ir.Body:
        def emit() -> None:
            inner.body.append(ir.Yield(span, _checked(inner, node.elt, hint, seen)))

        body = inner.block(
            [], lambda: _clauses(inner, node.generators, ir.Load(source.type, span, parameter.variable), emit, [seen])
        )
        function.result = types.IteratorType(conversion.joined(seen, hint or types.NEVER))
        return body

    closure = closures.nest(cx, function, node, check, escapes)
    return ir.ValueCall(function.result, span, closure, [source])


@rule(EXPRESSIONS, ast.GeneratorExp)
def _generator(cx: Context, node: ast.GeneratorExp, expected: Type | None) -> ir.Expression:
    return generator(cx, node, displays.expected_parts(expected, types.IteratorType)[0], escapes=True)
