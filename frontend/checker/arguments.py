"""The arguments of a call, and their matching with the parameters of a script's own function."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ndscript.frontend import ir
from ndscript.frontend.checker import conversion
from ndscript.frontend.checker.context import Context, after, failed, literal, suggestion
from ndscript.frontend.checker.overloads import Keyword, count_message, in_written_order
from ndscript.frontend.diagnostics import Label
from ndscript.frontend.source import Span
from ndscript.typesys.relations import FIXED_TUPLES
from ndscript.typesys.types import ERROR, TupleType, Type, describe


class Arguments(NamedTuple):
    positional: list[ir.Expression]  # `*xs` is a `Spread`, unless it is a tuple whose items are known.
    keywords: list[Keyword]


def spread(cx: Context, node: ast.Starred) -> list[ir.Expression]:
    value = cx.expression(node.value)
    if isinstance(value.type, FIXED_TUPLES) and value.type.elements:
        return _items(value)
    if isinstance(node.value, ast.List) and isinstance(value, ir.Collection):
        return value.items
    source = conversion.iterable(cx, value) or not_iterable(cx, value)
    return [ir.Spread(conversion.element_of(source.type) or ERROR, cx.span(node), source)]


def _items(value: ir.Expression) -> list[ir.Expression]:
    body: ir.Body = []
    first, *rest = conversion.tuple_items(value, body)
    return [after(body, first), *rest]


def not_iterable(cx: Context, value: ir.Expression) -> ir.Expression:
    if conversion.may_be_none(value):
        return conversion.report_optional(cx, value)
    return cx.report("not-iterable", f"`{describe(value.type)}` has no items to go through", value.span)


def check_arguments(cx: Context, call: ast.Call, hint: Callable[[int | str], Type | None] | None = None) -> Arguments:
    """`hint` gives the type expected at a position or of a keyword."""
    checked = Arguments([], [])
    for node in call.args:
        if isinstance(node, ast.Starred):
            checked.positional.extend(spread(cx, node))
        else:
            checked.positional.append(cx.expression(node, hint and hint(len(checked.positional))))
    for keyword in call.keywords:
        if keyword.arg is None:
            checked.positional.append(ir.Spread(ERROR, cx.span(keyword), cx.unsupported("`**` in a call", keyword)))
            continue
        span = cx.span(keyword)._replace(end_line=keyword.lineno, end_column=keyword.col_offset + len(keyword.arg))
        checked.keywords.append(Keyword(keyword.arg, cx.expression(keyword.value, hint and hint(keyword.arg)), span))
    return checked


def abandon(cx: Context, call: ast.Call) -> ir.Expression:
    """The callee has been reported. Its arguments may have faults of their own."""
    check_arguments(cx, call, lambda _: ERROR)
    return failed(cx.span(call))


def hints(parameters: Sequence[ir.Parameter]) -> Callable[[int | str], Type | None]:
    def hint(place: int | str) -> Type | None:
        for index, parameter in enumerate(parameters):
            if parameter.kind == "variadic" and isinstance(place, int):
                return parameter.type.parts[0]
            if place in (index, parameter.variable.name):
                return parameter.type
        return ERROR

    return hint


def arrange(
    cx: Context, parameters: Sequence[ir.Parameter], given: Arguments, title: str, span: Span, defined: Span
) -> tuple[ir.Body, list[ir.Expression]]:
    """One argument for each parameter, and what must be evaluated ahead of them. Every misfit is reported."""
    related = [] if defined.source.built_in else [Label(defined, "defined here")]
    positional = _unspread(cx, parameters, given)
    slots: dict[int, tuple[int, ir.Expression]] = {}
    for index, parameter in enumerate(parameters):
        if parameter.kind == "variadic":
            items = [_fit_item(cx, item, parameter, title) for item in positional[index:]]
            slots[index], positional = (index, ir.Collection(parameter.type, span, items)), positional[:index]
        elif parameter.kind != "keyword" and index < len(positional):
            slots[index] = index, _fit(cx, positional[index], parameter, title)
    confused = any(isinstance(value, ir.Spread) for value in positional)
    room = sum(parameter.kind in ("positional", "either") for parameter in parameters)
    if len(positional) > room and not confused:
        confused = True
        message = f"`{title}` takes {room} positional argument{'s' * (room != 1)}, but is given {len(positional)}"
        cx.report("too-many-arguments", message, positional[room].span, related=related)
    names = {p.variable.name: index for index, p in enumerate(parameters) if p.kind in ("either", "keyword")}
    for place, keyword in enumerate(given.keywords, len(parameters)):
        found = names.get(keyword.name)
        if found is not None and found not in slots:
            slots[found] = place, _fit(cx, keyword.value, parameters[found], title)
            continue
        confused, code = True, "unknown-keyword" if found is None else "repeated-argument"
        details = suggestion(keyword.name, names, keyword.span) if found is None else {}
        cx.report(code, count_message(code, title, keyword.name), keyword.span, related=related, **details)
    missing = [p.variable.name for index, p in enumerate(parameters) if index not in slots and p.default is None]
    if missing and not confused:
        cx.report(
            "missing-argument", count_message("missing-argument", title, "`, `".join(missing)), span, related=related
        )
    chosen = [slots.get(index) or (-1, parameter.default or failed(span)) for index, parameter in enumerate(parameters)]
    arguments = [value for _, value in chosen]
    return in_written_order(arguments, [place for place, _ in chosen]), arguments


def _unspread(cx: Context, parameters: Sequence[ir.Parameter], given: Arguments) -> list[ir.Expression]:
    """`f(*xs)` fills the parameters that are left, where their number is certain. The run checks the length."""
    named = {keyword.name for keyword in given.keywords}
    open_ = [p for p in parameters if p.kind in ("positional", "either") and p.variable.name not in named]
    made: list[ir.Expression] = []
    for value in given.positional:
        count = len(open_) - len(given.positional) + 1
        if (
            not isinstance(value, ir.Spread)
            or value.type is ERROR
            or (len(made) >= len(open_) and _is_variadic(parameters))
        ):
            made.append(value)
        elif (
            count > 0
            and not _is_variadic(parameters)
            and not any(p.default for p in open_[len(made) :])
            and _spreads(given) == 1
        ):
            wanted = TupleType([value.type] * count)
            made += _items(
                conversion.primitive(cx, "ndscript::tuple", wanted, value.span, value.value, literal(count, value.span))
            )
        else:
            cx.unsupported("`*` of unknown length, where it does not fill a fixed number of parameters,", value.span)
            made.append(ir.Spread(ERROR, value.span, value))
    return made


def _is_variadic(parameters: Sequence[ir.Parameter]) -> bool:
    return any(parameter.kind == "variadic" for parameter in parameters)


def _spreads(given: Arguments) -> int:
    return sum(isinstance(value, ir.Spread) for value in given.positional)


def _fit_item(cx: Context, value: ir.Expression, parameter: ir.Parameter, title: str) -> ir.Expression:
    item = ir.Parameter(parameter.variable, parameter.type.parts[0], parameter.span, annotation=parameter.annotation)
    if isinstance(value, ir.Spread) and not value.type.is_subtype_of(item.type):
        wanted, found = describe(item.type), describe(value.type)
        message = f"argument `{item.variable.name}` of `{title}` must be `{wanted}`, not `{found}`"
        return cx.report("argument-type", message, value.span)
    return _fit(cx, value, item, title)


def _fit(cx: Context, value: ir.Expression, parameter: ir.Parameter, title: str) -> ir.Expression:
    if parameter.length and (repeated := conversion.broadcast(cx, value, parameter.type, parameter.length)):
        return repeated
    if converted := conversion.convert(cx, value, parameter.type):
        return converted
    name = parameter.variable.name
    origin = None if parameter.span.source.built_in else Label(parameter.span, "declared here")
    cause = "" if parameter.annotation else f"`{name}` has no annotation, so it is a Tensor"
    return conversion.coerce(
        cx, value, parameter.type, "argument-type", f"argument `{name}` of `{title}`", origin, cause
    )
