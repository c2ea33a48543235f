"""Tuples, lists, sets and dicts written out, and f-strings."""

from __future__ import annotations

import ast

from ndscript.frontend import ir
from ndscript.frontend.checker import conversion, objects, typed_dicts, variables
from ndscript.frontend.checker.arguments import spread
from ndscript.frontend.checker.context import EXPRESSIONS, Context, after, held, literal, rule
from ndscript.frontend.checker.typing_forms import dict_key, hashable
from ndscript.frontend.source import Span
from ndscript.typesys import types
from ndscript.typesys.types import ERROR, STR, TENSOR, DictType, ListType, SetType, TupleType, Type, describe


def expected_parts(expected: Type | None, kind: type[Type], count: int = 1) -> tuple[Type | None, ...]:
    """What `expected` says of the items of a new container of `kind`."""
    if expected is ERROR:
        return (ERROR,) * count
    readers = (types.SequenceType, types.IteratorType) if kind is ListType else ()
    fitting = [member for member in types.members_of(expected or types.NEVER) if isinstance(member, (kind, *readers))]
    return fitting[0].parts if len(fitting) == 1 and len(fitting[0].parts) == count else (None,) * count


def _items(cx: Context, nodes: list[ast.expr], hints: list[Type | None]) -> list[ir.Expression]:
    items: list[ir.Expression] = []
    for node, hint in zip(nodes, hints):
        items += spread(cx, node) if isinstance(node, ast.Starred) else [cx.expression(node, hint)]
    return items


def element_type(
    cx: Context, items: list[ir.Expression], hint: Type | None, empty: Type
) -> tuple[Type, list[ir.Expression]]:
    """One type for all `items`: the hint if they fit it, else that of one that the others fit, else their union."""
    if hint is ERROR and items:
        hint = None
    found = list(dict.fromkeys(variables.declared_type(cx, item) for item in items))
    if hint is None and len(found) == 1:
        return found[0], items
    for candidate in [hint] if hint else []:
        if (converted := conversion.convert_items(cx, items, [candidate] * len(items), implicit=True)) is not None:
            return candidate, converted
    for candidate in found[:3] if len(found) > 1 else ():
        if candidate.parts and (
            converted := conversion.convert_each(cx, items, [candidate] * len(items), implicit=False)
        ):
            return candidate, converted
    return conversion.joined(found, empty), items


@rule(EXPRESSIONS, ast.Tuple)
def _tuple(cx: Context, node: ast.Tuple, expected: Type | None) -> ir.Expression:
    hints = list(expected_parts(expected, TupleType, len(node.elts)))
    items = _items(cx, node.elts, hints)
    if any(isinstance(item, ir.Spread) for item in items):
        return ir.Collection(types.VariadicTupleType(element_type(cx, items, None, ERROR)[0]), cx.span(node), items)
    return ir.Collection(TupleType(item.type for item in items), cx.span(node), items)


@rule(EXPRESSIONS, ast.List, ast.Set)
def _list_or_set(cx: Context, node: ast.List | ast.Set, expected: Type | None) -> ir.Expression:
    kind = ListType if isinstance(node, ast.List) else SetType
    (hint,) = expected_parts(expected, kind)
    element, items = element_type(cx, _items(cx, node.elts, [hint] * len(node.elts)), hint, TENSOR)
    return ir.Collection(kind(element if kind is ListType else hashable(cx, element, node)), cx.span(node), items)


def dictionary(
    cx: Context, keys: list[ir.Expression], values: list[ir.Expression], expected: Type | None, span: Span
) -> ir.Expression:
    key_hint, value_hint = expected_parts(expected, DictType, 2)
    key, keys = element_type(cx, keys, key_hint, STR)
    value, values = element_type(cx, values, value_hint, TENSOR)
    items = [item for pair in zip(keys, values) for item in pair]
    return ir.Dictionary(DictType(dict_key(cx, key, keys[0].span if keys else span), value), span, items)


@rule(EXPRESSIONS, ast.Dict)
def _dict(cx: Context, node: ast.Dict, expected: Type | None) -> ir.Expression:
    span, (key_hint, value_hint) = cx.span(node), expected_parts(expected, DictType, 2)
    typed_dict = typed_dicts.expected_one(expected)
    if None in node.keys:
        return _merged_dicts(cx, node, None if typed_dict else expected)
    if typed_dict:
        return typed_dicts.display(
            cx, typed_dict, [(key, value) for key, value in zip(node.keys, node.values) if key], span
        )
    pairs = [
        (cx.expression(key, key_hint), cx.expression(value, value_hint))
        for key, value in zip(node.keys, node.values)
        if key
    ]
    return dictionary(cx, [key for key, _ in pairs], [value for _, value in pairs], expected, span)


def _merged_dicts(cx: Context, node: ast.Dict, expected: Type | None) -> ir.Expression:
    """`{**a, "k": v}`"""
    span, parts = cx.span(node), list[ir.Expression]()
    for key, value in zip(node.keys, node.values):
        part = cx.expression(ast.copy_location(ast.Dict([key], [value]), value) if key else value, expected)
        if part.type is not ERROR and not isinstance(part.type, DictType):
            part = cx.report("operand-type", f"`**` needs a dict, not `{describe(part.type)}`", value)
        parts.append(part)
    if any(part.type is ERROR for part in parts):
        return next(part for part in parts if part.type is ERROR)
    type_ = DictType(*(conversion.joined((part.type.parts[index] for part in parts), ERROR) for index in (0, 1)))
    body: ir.Body = []
    merged = held(ir.Dictionary(type_, span, []), body)
    body += [
        ir.Evaluate(span, conversion.primitive(cx, "aten::update.dict", types.NONE, span, merged, part))
        for part in parts
    ]
    return after(body, merged)


def text_of(cx: Context, value: ir.Expression, span: Span) -> ir.Expression:
    """`str(value)`"""
    if value.type is STR:
        return value
    if (routine := objects.special(cx, value.type, "__str__")) and routine.result_is_known:
        placeholder = ir.Constant(routine.function.result, span, None)
        conversion.coerce(cx, placeholder, STR, "return-type", "the result of `__str__`")
    return conversion.primitive(cx, "aten::str.int" if value.type is types.INT else "aten::str", STR, span, value)


@rule(EXPRESSIONS, ast.JoinedStr)
def _f_string(cx: Context, node: ast.JoinedStr, expected: Type | None) -> ir.Expression:
    span, parts = cx.span(node), [cx.expression(part) for part in node.values]
    if len(parts) < 2:
        return parts[0] if parts else literal("", span)
    return conversion.primitive(
        cx, "aten::join", STR, span, literal("", span), ir.Collection(ListType(STR), span, parts)
    )


@rule(EXPRESSIONS, ast.FormattedValue)
def _field(cx: Context, node: ast.FormattedValue, expected: Type | None) -> ir.Expression:
    span, value = cx.span(node), cx.expression(node.value)
    if node.conversion in (ord("r"), ord("a")):
        value = conversion.primitive(
            cx, "ndscript::repr" if node.conversion == ord("r") else "ndscript::ascii", STR, span, value
        )
    if node.conversion == ord("s") or node.format_spec is None:
        value = text_of(cx, value, span)
    if node.format_spec is None:
        return value
    return conversion.primitive(cx, "ndscript::format_value", STR, span, value, cx.expression(node.format_spec))
