"""`match`. A pattern becomes the tests and assignments that one would write by hand, and narrows as they do."""

from __future__ import annotations

import ast
from collections.abc import Callable
from functools import partial

from ndscript.frontend import ir
from ndscript.frontend.checker import arithmetic, atoms, branches, conditions, conversion, subscripts, variables
from ndscript.frontend.checker.conditions import Condition, Thunk
from ndscript.frontend.checker.context import STATEMENTS, Context, after, failed, head_of, held, literal, rule
from ndscript.frontend.checker.reflection import tested_type
from ndscript.frontend.constants import Member
from ndscript.frontend.source import Span
from ndscript.typesys import types
from ndscript.typesys.relations import FIXED_TUPLES
from ndscript.typesys.types import ANY, BOOL, ERROR, INT, NONE, DictType, ListType, Type

Subject = Callable[[], ir.Expression]  # Gives the value under the type that the tests so far have left it.
_ANY_SEQUENCE = types.UnionType([ListType(ANY), types.VariadicTupleType(ANY)])


def _capture(cx: Context, variable: ir.Variable, subject: Subject, span: Span) -> Condition:
    body = cx.collect(lambda: variables.assign(cx, variable, subject(), span))
    return Condition(after(body, literal(True, span)), {}, None)


def _part(cx: Context, pattern: ast.pattern, value: Subject) -> list[Thunk]:
    """Matches an item or an attribute, which gets a variable of its own so that it can be narrowed."""
    variable, span = ir.Variable("the part"), cx.span(pattern)
    return [
        partial(_capture, cx, variable, value, span),
        partial(_test, cx, pattern, partial(variables.load, cx, variable, span)),
    ]


def _is_instance(cx: Context, subject: Subject, tested: Type, span: Span) -> Condition:
    return conditions.condition_of(cx, conditions.instance_test(subject(), tested, span))


def _test(cx: Context, pattern: ast.pattern, subject: Subject) -> Condition:
    span = cx.span(pattern)
    steps: list[Thunk] = []
    match pattern:
        case ast.MatchValue(node):
            return conditions.condition_of(cx, arithmetic.compare(cx, ast.Eq, subject(), cx.expression(node), span))
        case ast.MatchSingleton(value):
            return conditions.condition_of(cx, arithmetic.compare(cx, ast.Is, subject(), literal(value, span), span))
        case ast.MatchOr(options):
            return conditions.connected(cx, "or", [partial(_test, cx, option, subject) for option in options], span)
        case ast.MatchAs(inner, name):
            steps += [partial(_test, cx, inner, subject)] if inner else []
            steps += [partial(_capture, cx, variables.variable_for(cx, name), subject, span)] if name else []
        case ast.MatchSequence(items):
            steps = [
                partial(_is_instance, cx, subject, _ANY_SEQUENCE, span),
                partial(_sequence, cx, items, subject, span),
            ]
        case ast.MatchClass():
            steps = _instance(cx, pattern, subject)
        case ast.MatchMapping(keys, values, rest):
            steps = [partial(_is_instance, cx, subject, DictType(ANY, ANY), span)]
            for key, item in zip(keys, values):
                steps += _entry(cx, key, item, subject)
            if rest:
                steps.append(
                    partial(_capture, cx, variables.variable_for(cx, rest), partial(_others, cx, keys, subject), span)
                )
        case _:
            return Condition(cx.unsupported("this pattern", span), {}, {})
    return conditions.connected(cx, "and", steps, span)


def _entry(cx: Context, key: ast.expr, pattern: ast.pattern, subject: Subject) -> list[Thunk]:
    span = cx.span(key)

    def is_present() -> Condition:
        return conditions.condition_of(cx, arithmetic.compare(cx, ast.In, cx.expression(key), subject(), span))

    return [is_present, *_part(cx, pattern, lambda: subscripts.get_item(cx, subject(), [cx.expression(key)], span))]


def _others(cx: Context, keys: list[ast.expr], subject: Subject) -> ir.Expression:
    body: ir.Body = []
    value = subject()
    if isinstance(value.type, types.TypedDictType):
        value = ir.Cast(DictType(*value.type.parts), value.span, value)
    copy = held(conversion.primitive(cx, "aten::copy.dict", value.type, value.span, value), body)
    for key in keys:
        body += cx.collect(partial(subscripts.delete_item, cx, copy, [cx.expression(key)], value.span))
    return after(body, copy)


def _sequence(cx: Context, items: list[ast.pattern], subject: Subject, span: Span) -> Condition:
    star = next((index for index, item in enumerate(items) if isinstance(item, ast.MatchStar)), None)
    count, value = len(items) - (star is not None), subject()
    if isinstance(value.type, FIXED_TUPLES):
        length = len(value.type.elements)
        fits: ir.Expression = literal(length == count if star is None else length >= count, span)
    else:
        size = conversion.primitive(cx, "aten::len.t", INT, span, value)
        fits = conversion.primitive(
            cx, "aten::eq.int" if star is None else "aten::ge.int", BOOL, span, size, literal(count, span)
        )
    steps: list[Thunk] = [lambda: conditions.condition_of(cx, fits)]
    for index, item in enumerate(items):
        from_end = index - len(items)
        if not isinstance(item, ast.MatchStar):
            place = literal(index if star is None or index < star else from_end, span)
            steps += _part(cx, item, partial(subscripts.get_item, cx, value, [place], span))
        elif item.name:
            rest = ir.Slice(ANY, span, literal(index, span), literal(from_end + 1 or None, span), literal(None, span))
            steps.append(
                partial(_capture, cx, variables.variable_for(cx, item.name), partial(_listed, cx, value, rest), span)
            )
    return conditions.connected(cx, "and", steps, span)


def _listed(cx: Context, value: ir.Expression, part: ir.Slice) -> ir.Expression:
    items = subscripts.get_item(cx, value, [part], part.span)
    return conversion.primitive(
        cx, "aten::list.iterable", ListType(conversion.element_of(items.type) or ERROR), part.span, items
    )


def _instance(cx: Context, pattern: ast.MatchClass, subject: Subject) -> list[Thunk]:
    span, tested = cx.span(pattern), tested_type(cx, pattern.cls)
    steps: list[Thunk] = [partial(_is_instance, cx, subject, tested, span)]
    info = cx.session.infos.get(tested)
    if info is None and len(pattern.patterns) == 1:
        return [*steps, partial(_test, cx, pattern.patterns[0], subject)]
    fields = [*getattr(tested, "fields", ())]
    fields += [name for name, field in info.data_fields.items() if field.init and not field.kw_only] if info else []
    if listed := info and info.find("constants", "__match_args__"):
        fields = [item.value for item in getattr(listed.value, "elts", ()) if isinstance(item, ast.Constant)]
    if len(pattern.patterns) > len(fields) and tested is not ERROR:
        cx.report(
            "too-many-arguments", f"`{tested}` has {len(fields)} fields that a pattern can match by position", span
        )

    def attribute(name: str) -> ir.Expression:
        return atoms.attribute(cx, subject(), name, span) or atoms.report_missing(cx, subject(), name, span)

    for name, item in [*zip(fields, pattern.patterns), *zip(pattern.kwd_attrs, pattern.kwd_patterns)]:
        steps += _part(cx, item, partial(attribute, name))
    for item in pattern.patterns[len(fields) :]:  # They have been reported, but their names are still bound.
        steps += _part(cx, item, partial(failed, span))
    return steps


def _values(cx: Context, pattern: ast.pattern) -> set[object]:
    if isinstance(pattern, ast.MatchOr):
        return set().union(*(_values(cx, option) for option in pattern.patterns))
    if isinstance(pattern, ast.MatchValue) and isinstance(value := cx.expression(pattern.value), ir.Constant):
        return {value.value.type.values[value.value.name]} if isinstance(value.value, Member) else set()
    return {pattern.value} if isinstance(pattern, ast.MatchSingleton) else set()


@rule(STATEMENTS, ast.Match)
def _match(cx: Context, node: ast.Match) -> None:
    span, value = head_of(cx.span(node)), cx.expression(node.subject)
    variable = value.variable if isinstance(value, ir.Load) else ir.Variable("the subject")
    if not isinstance(value, ir.Load):
        variables.assign(cx, variable, value, span)
    subject = partial(variables.load, cx, variable, value.span)
    seen: set[object] = set()

    def arm(case: ast.match_case) -> Condition:
        type_ = subject().type
        steps: list[Thunk] = [partial(_test, cx, case.pattern, subject)]
        if case.guard:
            return conditions.connected(cx, "and", [*steps, partial(conditions.condition, cx, case.guard)], span)
        found = steps[0]()
        # The cases that name every member of an enum, or both bools, leave nothing over.
        seen.update(_values(cx, case.pattern))
        every = (
            set(type_.values.values())
            if isinstance(type_, types.EnumType)
            else {True, False}
            if type_ is BOOL
            else {NONE}
        )
        return found._replace(false=None) if every <= seen else found

    branches.choose(cx, [(partial(arm, case), case.body) for case in node.cases], [], span)
