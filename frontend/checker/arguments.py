"""The arguments of a call, and their matching with the parameters of a script's own function."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ndscript.frontend import ir
from ndscript.frontend.checker import conversion, unpacking
from ndscript.frontend.checker.context import Context, after, failed, literal, suggestion
from ndscript.frontend.checker.overloads import Keyword, count_message, in_written_order
from ndscript.frontend.diagnostics import Label
from ndscript.frontend.source import Span
from ndscript.typesys.relations import FIXED_TUPLES
from ndscript.typesys.types import ERROR, STR, DictType, TupleType, Type, describe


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
            entries, span = cx.expression(keyword.value), cx.span(keyword)
            if isinstance(entries.type, DictType) and entries.type.key in (STR, ERROR):
                checked.keywords.append(Keyword(unpacking.UNPACKED, entries, span))
                continue
            if entries.type is not ERROR:
                cx.report("argument-type", f"`**` needs a dict with `str` keys, not `{describe(entries.type)}`", span)
            checked.positional.append(ir.Spread(ERROR, span, failed(span)))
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
            if parameter.kind == "keywords":
                return parameter.type.parts[1]
            if place in (index, parameter.variable.name):
                return parameter.type
        return ERROR

    return hint


def arrange(
    cx: Context, parameters: Sequence[ir.Parameter], given: Arguments, title: str, span: Span, defined: Span
) -> tuple[ir.Body, list[ir.Expression]]:
    """One argument for each parameter, and what must be evaluated ahead of them. Every misfit is reported."""
    related = [] if defined.source.built_in else [Label(defined, "defined here")]
    tail = _open_tail(parameters, given)
    positional = given.positional[:-1] if tail else _unspread(cx, parameters, given)
    gatherer = parameters[-1] if parameters and parameters[-1].kind == "keywords" else None
    slots: unpacking.Slots = {}
    loose: dict[int, Keyword] = {}
    for index, parameter in enumerate(parameters):
        if parameter.kind == "variadic" and not tail:
            items = [_fit_item(cx, item, parameter, title) for item in positional[index:]]
            slots[index], positional = (index, ir.Collection(parameter.type, span, items)), positional[:index]
        elif parameter.kind in ("positional", "either") and index < len(positional):
            slots[index] = index, _fit(cx, positional[index], parameter, title)
    confused = any(isinstance(value, ir.Spread) for value in positional)
    room = sum(parameter.kind in ("positional", "either") for parameter in parameters)
    if len(positional) > room and not confused:
        confused = True
        message = f"`{title}` takes {room} positional argument{'s' * (room != 1)}, but is given {len(positional)}"
        cx.report("too-many-arguments", message, positional[room].span, related=related)
    names = {p.variable.name: index for index, p in enumerate(parameters) if p.kind in ("either", "keyword")}
    seen: set[str] = set()
    for place, keyword in enumerate(given.keywords, len(parameters)):
        found = names.get(keyword.name)
        if keyword.name == unpacking.UNPACKED:
            loose[place] = keyword
            continue
        if found is None and gatherer and keyword.name not in seen:
            seen.add(keyword.name)
            loose[place] = keyword._replace(value=_fit(cx, keyword.value, unpacking.item_of(gatherer), title))
            continue
        if found is not None and found not in slots:
            slots[found] = place, _fit(cx, keyword.value, parameters[found], title)
            continue
        confused, code = True, "unknown-keyword" if found is None and not gatherer else "repeated-argument"
        details = suggestion(keyword.name, names, keyword.span) if found is None else {}
        cx.report(code, count_message(code, title, keyword.name), keyword.span, related=related, **details)
    ahead = None
    if tail or loose or gatherer:
        ahead = unpacking.Matching(cx, parameters, slots, title, span).run(tail, len(positional), loose)
    missing = [p.variable.name for index, p in enumerate(parameters) if index not in slots and p.default is None]
    if missing and not confused:
        cx.report(
            "missing-argument", count_message("missing-argument", title, "`, `".join(missing)), span, related=related
        )
    chosen = [slots.get(index) or (-1, parameter.default or failed(span)) for index, parameter in enumerate(parameters)]
    arguments = [value for _, value in chosen]
    return in_written_order(arguments, [place for place, _ in chosen]) if ahead is None else ahead, arguments


def _open_tail(parameters: Sequence[ir.Parameter], given: Arguments) -> ir.Spread | None:
    """The last positional argument, if it is a `*` and only the run can tell which parameters it fills."""
    last = given.positional[-1] if given.positional else None
    if not isinstance(last, ir.Spread) or last.type is ERROR or _spreads(given) > 1:
        return None
    named = {keyword.name for keyword in given.keywords}
    left = [p for p in parameters if p.kind in ("positional", "either")][len(given.positional) - 1 :]
    left = [p for p in left if p.variable.name not in named]
    if _is_variadic(parameters):
        return last if left else None
    return last if unpacking.UNPACKED in named or any(p.default for p in left) else None


def _unspread(cx: Context, parameters: Sequence[ir.Parameter], given: Arguments) -> list[ir.Expression]:
    """`f(*xs)` fills the parameters that are left, where their number is certain. The run checks the length."""
    named = {keyword.name for keyword in given.keywords}
    open_ = [p for p in parameters if p.kind in ("positional", "either") and p.variable.name not in named]
    expanded: list[ir.Expression] = []
    for value in given.positional:
        count = len(open_) - len(given.positional) + 1
        if (
            not isinstance(value, ir.Spread)
            or value.type is ERROR
            or (len(expanded) >= len(open_) and _is_variadic(parameters))
        ):
            expanded.append(value)
        elif (
            count > 0
            and not _is_variadic(parameters)
            and not any(p.default for p in open_[len(expanded) :])
            and _spreads(given) == 1
        ):
            wanted = TupleType([value.type] * count)
            expanded += _items(
                conversion.primitive(cx, "ndscript::tuple", wanted, value.span, value.value, literal(count, value.span))
            )
        else:
            cx.unsupported("`*` of unknown length, where it does not fill a fixed number of parameters,", value.span)
            expanded.append(ir.Spread(ERROR, value.span, value))
    return expanded


def _is_variadic(parameters: Sequence[ir.Parameter]) -> bool:
    return any(parameter.kind == "variadic" for parameter in parameters)


def _spreads(given: Arguments) -> int:
    return sum(isinstance(value, ir.Spread) for value in given.positional)


def _fit_item(cx: Context, value: ir.Expression, parameter: ir.Parameter, title: str) -> ir.Expression:
    item = unpacking.item_of(parameter)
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
