"""Attributes of built objects, members of containers, and tests that those decide."""

from __future__ import annotations

import ast
from typing import Any

from ndscript.frontend import ir
from ndscript.frontend.checker import folding, variables
from ndscript.frontend.checker.context import Context, after, failed, literal, rule
from ndscript.frontend.checker.evaluated import NoConstantError, constant_of
from ndscript.frontend.evaluator.values import (
    ClassMethod,
    Property,
    StaticMethod,
    Unknown,
)
from ndscript.frontend.models import statics
from ndscript.frontend.models.concrete import CALLABLES, ConcreteClass
from ndscript.frontend.models.loops import as_value
from ndscript.frontend.models.statics import OPEN, class_of, items_of, value_of
from ndscript.frontend.models.tables import EXPRESSIONS, known, session_of, usual
from ndscript.frontend.source import Span
from ndscript.typesys import types
from ndscript.typesys.types import ERROR, Type


def data(cx: Context, value: Any, span: Span) -> ir.Expression | None:
    try:
        return failed(span) if type(value) is Unknown else folding.constant(constant_of(cx.session, value), span)
    except (NoConstantError, folding.NotConstantError):
        return None


def attribute(cx: Context, info: ConcreteClass, owner: ir.Expression, name: str, span: Span) -> ir.Expression | None:
    """None for one that is stored and may change, for a property or a method, and for one that is missing."""
    if type(info.members.get(name)) is Property:
        return None
    if (value := statics.constant_attribute(cx, info, name)) is not OPEN:
        effects: ir.Body = [] if variables.place_of(owner) else [ir.Evaluate(span, owner)]
        return after(effects, folding.constant(value, span))
    if unusable := info.unusable.get(name):
        return cx.report("unusable-attribute", f"`{name}` cannot be used: {unusable.reason}", span, help=unusable.help)
    if type(value := info.values.get(name)) is Unknown or info.type.attributes.get(name) is ERROR:
        if not session_of(cx).is_building:
            session_of(cx).unknown_reads.append(span)
            return failed(span)
        reason = value.reason if type(value) is Unknown else "a part of it is unknown"
        return cx.report("not-constant", f"`{name}` cannot be known, since {reason}", span)
    if name in info.values:
        return None
    if name in info.members:
        return data(cx, info.members[name], span)
    return failed(span) if info.is_open else None


def callable_in(info: ConcreteClass, name: str) -> Any:
    value = info.values.get(name, info.members.get(name))
    return value if isinstance(value, (*CALLABLES, StaticMethod, ClassMethod)) else None


@rule(EXPRESSIONS, ast.Compare)
def _compare(cx: Context, node: ast.Compare, expected: Type | None) -> ir.Expression:
    match node:
        case ast.Compare(ast.Attribute(owner, name), [ast.Is() | ast.IsNot() as kind], [ast.Constant(None)]):
            if (info := class_of(cx, owner)) and (callable_in(info, name) or name in info.unusable):
                return literal(type(kind) is ast.IsNot, cx.span(node))
    is_own = any(isinstance(part, ast.Name) for part in ast.walk(node))  # Both sides of `1 > 2` are checked.
    answer = value_of(cx, node) if is_own else OPEN
    return literal(answer, cx.span(node)) if type(answer) is bool else usual(cx, node, expected)


@rule(EXPRESSIONS, ast.IfExp)
def _conditional(cx: Context, node: ast.IfExp, expected: Type | None) -> ir.Expression:
    """In eager code, `rate if self.training else 0` is a float."""
    has_int = any(isinstance(side, ast.Constant) and type(side.value) is int for side in (node.body, node.orelse))
    return usual(cx, node, expected or (types.FLOAT if has_int and session_of(cx).folds_attributes else None))


@rule(EXPRESSIONS, ast.Subscript)
def _subscript(cx: Context, node: ast.Subscript, expected: Type | None) -> ir.Expression:
    if spelled := statics.as_attribute(cx, node):
        return cx.expression(spelled, expected)
    info, span = class_of(cx, node.value), cx.span(node)
    if not (info and info.built.container):
        return usual(cx, node, expected)
    if info.is_open:
        return failed(span)
    if (items := items_of(cx, node)) is not None:
        return as_value(cx, items, span)
    if value_of(cx, node.slice) is not OPEN or not info.items:
        return cx.report("index-out-of-range", f"`{info.type}` has no member {cx.span(node.slice).text[:60]}", span)
    members = [cx.expression(statics.member(node.value, name)) for name in info.items]
    each = types.UnionType(member.type for member in members)
    table: ir.Expression = ir.Collection(types.ListType(each), span, members)
    if info.built.container.endswith("Dict"):
        entries = [part for key, member in zip(info.items, members) for part in (literal(key, span), member)]
        table = ir.Dictionary(types.DictType(types.STR, each), span, entries)
    return usual(cx, ast.copy_location(ast.Subscript(known(table), node.slice, ast.Load()), node), expected)
