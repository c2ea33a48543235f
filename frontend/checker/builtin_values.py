"""Python's built-in functions on single values: conversions, `len`, `abs`, `round`, `print` and formatting."""

from __future__ import annotations

import ast

from ndscript.frontend import ir, vocabulary
from ndscript.frontend.checker import (  # noqa: F401  # Importing a module of rules registers them.
    arithmetic,
    conditions,
    conversion,
    displays,
    dunders,
    legacy,
    names,
    objects,
    overloads,
    prelude,
    totals,
)
from ndscript.frontend.checker.arguments import Arguments, arrange, check_arguments
from ndscript.frontend.checker.context import FORMS, Context, after, failed, held, literal, rule
from ndscript.frontend.checker.reflection import takes
from ndscript.frontend.checker.unpacking import UNPACKED
from ndscript.frontend.source import Span
from ndscript.typesys import types
from ndscript.typesys.relations import FIXED_TUPLES
from ndscript.typesys.types import ANY, BOOL, COMPLEX, FLOAT, INT, NONE, STR, ListType, Type

# The operator behind each, the special method that a class may offer instead, and the result where it is fixed.
_SIMPLE: dict[str, tuple[str, str, Type | None]] = {
    "int": ("aten::Int", "__int__", INT),
    "float": ("aten::Float", "__float__", FLOAT),
    "complex": ("aten::Complex", "__complex__", COMPLEX),
    "len": ("aten::len", "__len__", INT),
    "abs": ("prim::abs", "__abs__", None),
    "round": ("aten::round", "__round__", None),
}


@rule(FORMS, *(f"builtins.{name}" for name in _SIMPLE))
def _simple(cx: Context, node: ast.Call, expected: Type | None) -> ir.Expression:
    title = (names.path_of(cx, node.func) or "").removeprefix("builtins.")
    (operator, special, result), span, given = _SIMPLE[title], cx.span(node), check_arguments(cx, node)
    values = given.positional
    if not values and not given.keywords and title in ("int", "float"):
        return literal(0 if title == "int" else 0.0, span)
    if len(values) == 1 and not given.keywords and not isinstance(value := values[0], ir.Spread):
        if by_method := objects.call_special(cx, value, special, [], span):
            return (
                conversion.coerce(cx, by_method, result, "return-type", f"the result of `{special}`")
                if result
                else by_method
            )
        if (plain := conversion.mixed_in(cx, value)).type is result and title != "len":
            return plain
        if title == "len" and isinstance(value.type, FIXED_TUPLES):
            return after(
                [] if isinstance(value, ir.Load) else [ir.Evaluate(span, value)],
                literal(len(value.type.elements), span),
            )
        if title == "len" and (
            conversion.is_range(value)
            or (isinstance(value.type, types.UnionType) and all(map(_is_sized, value.type.members)))
        ):
            return conversion.primitive(cx, "aten::len.t", INT, span, value)
        if value.type is ANY and title in ("int", "float", "len"):
            return prelude.call(cx, f"{title}_of_any", span, value)
        if value.type is vocabulary.ARRAY and result:
            values = [ir.Cast(types.TENSOR, value.span, value)]
        if title == "abs":
            return _absolute(cx, value, span)
        if title == "float" and isinstance(value, ir.Constant) and value.value in ("inf", "-inf", "nan"):
            return literal(float(value.value), span)
    by_method = overloads.call(cx, operator, title, values, span, given.keywords)
    return ir.Cast(result, span, by_method) if result and by_method.type is types.ERROR else by_method


def _absolute(cx: Context, value: ir.Expression, span: Span) -> ir.Expression:
    operator = "aten::abs" if value.type is types.TENSOR else "prim::abs"
    either = totals.for_both([value], lambda sides: _absolute(cx, sides[0], span))
    return either or overloads.call(cx, operator, "abs", [arithmetic.as_int(cx, value)], span)


def _is_sized(type_: Type) -> bool:
    return conversion.element_of(type_) is not None and not isinstance(type_, types.IteratorType)


@rule(FORMS, "builtins.bool")
def _bool(cx: Context, node: ast.Call, expected: Type | None) -> ir.Expression:
    if not takes(cx, node, 0, 1):
        return failed(cx.span(node))
    value = conditions.truth(cx, cx.expression(node.args[0])) if node.args else literal(False, cx.span(node))
    return value if value.type is BOOL else ir.Cast(BOOL, value.span, value)


@rule(FORMS, "builtins.str")
def _str(cx: Context, node: ast.Call, expected: Type | None) -> ir.Expression:
    span = cx.span(node)
    if not takes(cx, node, 0, 1):
        return failed(span)
    return displays.text_of(cx, cx.expression(node.args[0]), span) if node.args else literal("", span)


@rule(FORMS, "builtins.repr", "builtins.format")
def _repr_or_format(cx: Context, node: ast.Call, expected: Type | None) -> ir.Expression:
    title, given = (names.path_of(cx, node.func) or "").removeprefix("builtins."), check_arguments(cx, node)
    name = "ndscript::repr" if title == "repr" else "ndscript::format_value"
    return overloads.call(cx, name, title, given.positional, cx.span(node), given.keywords)


@rule(FORMS, "builtins.pow")
def _pow(cx: Context, node: ast.Call, expected: Type | None) -> ir.Expression:
    span = cx.span(node)
    if not takes(cx, node, 2, 3):
        return failed(span)
    values = [cx.expression(item) for item in node.args]
    if len(values) == 3:
        return overloads.call(cx, "ndscript::modular_power", "pow", values, span)
    return arithmetic.binary(cx, ast.Pow, values[0], values[1], span)


@rule(FORMS, "builtins.print")
def _print(cx: Context, node: ast.Call, expected: Type | None) -> ir.Expression:
    span, given = cx.span(node), check_arguments(cx, node)
    values = ir.Collection(ListType(ANY), span, given.positional)
    printing = overloads.call(cx, "ndscript::print", "print", [values], span, given.keywords)
    return printing if printing.type is NONE else ir.Cast(NONE, span, printing)


@rule(FORMS, "StringType.format")
def _format(cx: Context, node: ast.Call, expected: Type | None) -> ir.Expression:
    span, given = cx.span(node), check_arguments(cx, node)
    template, *values = given.positional
    if not given.keywords and not any(isinstance(value, ir.Spread) for value in values):
        return conversion.primitive(cx, "aten::format", STR, span, template, *values)
    if any(keyword.name == UNPACKED for keyword in given.keywords):
        body: ir.Body = []
        template, listed = held(template, body), held(ir.Collection(ListType(ANY), span, values), body)
        gatherer = ir.Parameter(ir.Variable("fields"), types.DictType(STR, ANY), span, "keywords")
        ahead, entries = arrange(cx, [gatherer], Arguments([], given.keywords), "format", span, span)
        return after(
            body + ahead, conversion.primitive(cx, "ndscript::format_fields", STR, span, template, listed, *entries)
        )
    named = [item for keyword in given.keywords for item in (literal(keyword.name, span), keyword.value)]
    fields = ir.Collection(ListType(ANY), span, values), ir.Dictionary(types.DictType(STR, ANY), span, named)
    return conversion.primitive(cx, "ndscript::format_fields", STR, span, template, *fields)
