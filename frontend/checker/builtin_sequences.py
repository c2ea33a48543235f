"""Python's built-in functions that make, go through, or sum up sequences."""

from __future__ import annotations

import ast

from ndscript.frontend import ir
from ndscript.frontend.checker import (
    arithmetic,
    closures,
    comprehensions,
    conditions,
    conversion,
    displays,
    names,
    overloads,
    prelude,
)
from ndscript.frontend.checker.arguments import check_arguments, not_iterable
from ndscript.frontend.checker.context import FORMS, Context, after, failed, held, literal, rule
from ndscript.frontend.checker.conversion import primitive
from ndscript.frontend.checker.flow import NUMBER_OR_TENSOR
from ndscript.frontend.checker.reflection import takes
from ndscript.frontend.checker.syntax_nodes import Known, placed
from ndscript.frontend.checker.typing_forms import dict_key, hashable
from ndscript.frontend.source import Span
from ndscript.typesys import types
from ndscript.typesys.relations import FIXED_TUPLES, is_subtype, without
from ndscript.typesys.types import (
    BOOL,
    ERROR,
    FLOAT,
    INT,
    NONE,
    NUMBER,
    TENSOR,
    DictType,
    IteratorType,
    ListType,
    TupleType,
    Type,
    describe,
)


def _title(cx: Context, node: ast.Call) -> str:
    return (names.path_of(cx, node.func) or "").removeprefix("builtins.")


def _keyword(node: ast.Call, name: str) -> ast.expr | None:
    return next((keyword.value for keyword in node.keywords if keyword.arg == name), None)


def source_argument(
    cx: Context, node: ast.expr, hint: Type | None = None, lazy: bool = False
) -> tuple[ir.Expression, Type]:
    """An argument to go through, and the type of its items. Unless `lazy`, a generator is used up on the spot."""
    if isinstance(node, ast.GeneratorExp):
        value = comprehensions.generator(cx, node, hint, escapes=lazy)
    else:
        value = cx.expression(node, hint and ListType(hint))
    source = conversion.iterable(cx, value) or not_iterable(cx, value)
    return source, conversion.element_of(source.type) or ERROR


def integer_argument(cx: Context, node: ast.expr, title: str) -> ir.Expression:
    return conversion.coerce(
        cx, arithmetic.as_int(cx, cx.expression(node)), INT, "argument-type", f"an argument of `{title}`"
    )


@rule(FORMS, "builtins.range")
def _range(cx: Context, node: ast.Call, expected: Type | None) -> ir.Expression:
    span = cx.span(node)
    bounds = [integer_argument(cx, item, "range") for item in node.args] if takes(cx, node, 1, 3) else [failed(span)]
    start = [literal(0, span)] if len(bounds) == 1 else []
    return primitive(cx, "ndscript::range", IteratorType(INT), span, *[*start, *bounds, literal(1, span)][:3])


def _is_mixed(value: ir.Expression) -> bool:
    return isinstance(value.type, FIXED_TUPLES) and len(set(value.type.elements)) > 1


def _tuple_of(items: list[ir.Expression], span: Span) -> ir.Expression:
    return ir.Collection(TupleType(item.type for item in items), span, items)


@rule(FORMS, "builtins.enumerate")
def _enumerate(cx: Context, node: ast.Call, expected: Type | None) -> ir.Expression:
    span = cx.span(node)
    if not takes(cx, node, 1, 2, ("start",)):
        return failed(span)
    source, element = source_argument(cx, node.args[0], lazy=True)
    written = _keyword(node, "start") or next(iter(node.args[1:]), None)
    start = integer_argument(cx, written, "enumerate") if written else literal(0, span)
    if _is_mixed(source) and isinstance(start, ir.Constant) and isinstance(start.value, int) and start.value < 2**62:
        body: ir.Body = []
        pairs = [
            _tuple_of([literal(index, span), item], span)
            for index, item in enumerate(conversion.tuple_items(source, body), start.value)
        ]
        return after(body, _tuple_of(pairs, span))
    return primitive(cx, "ndscript::enumerate", IteratorType(TupleType([INT, element])), span, source, start)


@rule(FORMS, "builtins.zip")
def _zip(cx: Context, node: ast.Call, expected: Type | None) -> ir.Expression:
    span = cx.span(node)
    if len(node.args) == 1 and isinstance(node.args[0], ast.Starred) and not node.keywords:
        return _unzip(cx, node.args[0].value, span)
    if not takes(cx, node, 1, 30, ("strict",)):
        return failed(span)
    sources, elements = zip(*(source_argument(cx, item, lazy=True) for item in node.args))
    written = _keyword(node, "strict")
    strict = conditions.truth(cx, cx.expression(written)) if written else literal(False, span)
    if (
        any(map(_is_mixed, sources))
        and all(isinstance(source.type, FIXED_TUPLES) for source in sources)
        and not written
    ):
        body: ir.Body = []
        columns = [conversion.tuple_items(held(source, body), body) for source in sources]
        return after(body, _tuple_of([_tuple_of(list(row), span) for row in zip(*columns)], span))
    return primitive(
        cx, "ndscript::zip", IteratorType(TupleType(elements)), span, _tuple_of(list(sources), span), strict
    )


def _unzip(cx: Context, node: ast.expr, span: Span) -> ir.Expression:
    """`zip(*rows)`. The columns of mixed tuples differ in type, so they make a tuple, and there must be a row."""
    rows, row = source_argument(cx, node)
    if row is TENSOR:  # As in `zip(*mask.nonzero(as_tuple=True))`.
        row = ListType(TENSOR)
        rows = prelude.call(cx, "rows_of_each", span, primitive(cx, "aten::list.iterable", row, span, rows))
    item = conversion.element_of(row)
    if item is None:
        return cx.report("not-iterable", f"`zip` cannot go through `{describe(row)}`", rows.span)
    columns = primitive(
        cx, "ndscript::zip", IteratorType(types.VariadicTupleType(item)), span, rows, literal(False, span)
    )
    if not (isinstance(row, FIXED_TUPLES) and len(set(row.elements)) > 1):
        return columns
    wanted = TupleType(map(types.VariadicTupleType, row.elements))
    return primitive(cx, "ndscript::tuple", wanted, span, columns, literal(len(row.elements), span))


@rule(FORMS, "builtins.reversed", "builtins.iter")
def _reversed_or_iter(cx: Context, node: ast.Call, expected: Type | None) -> ir.Expression:
    if not takes(cx, node, 1):
        return failed(cx.span(node))
    source, element = source_argument(cx, node.args[0], lazy=True)
    return primitive(cx, f"ndscript::{_title(cx, node)}", IteratorType(element), cx.span(node), source)


@rule(FORMS, "builtins.next")
def _next(cx: Context, node: ast.Call, expected: Type | None) -> ir.Expression:
    span = cx.span(node)
    if not takes(cx, node, 1, 2):
        return failed(span)
    source, element = source_argument(cx, node.args[0])
    if not isinstance(source.type, IteratorType) and source.type is not ERROR:
        return cx.report("argument-type", f"`next` needs an iterator, not `{describe(source.type)}`", source.span)
    if not node.args[1:]:
        return primitive(cx, "ndscript::next", element, span, source)
    default = cx.expression(node.args[1], element)
    return primitive(
        cx, "ndscript::next.default", conversion.joined([element, default.type], ERROR), span, source, default
    )


@rule(FORMS, "builtins.map", "builtins.filter")
def _map_or_filter(cx: Context, node: ast.Call, expected: Type | None) -> ir.Expression:
    span, title = cx.span(node), _title(cx, node)
    if not takes(cx, node, 2, 2 if title == "filter" else 8):
        return failed(span)
    sources, elements = zip(*(source_argument(cx, item, lazy=True) for item in node.args[1:]))
    keeps_true = title == "filter" and isinstance(node.args[0], ast.Constant) and node.args[0].value is None
    function = closures.function_value(
        cx, placed(Known("builtins.bool"), span) if keeps_true else node.args[0], elements, None
    )
    if title == "filter":
        return primitive(
            cx,
            "ndscript::filter",
            IteratorType(without(elements[0], NONE) if keeps_true else elements[0]),
            span,
            function,
            *sources,
        )
    return primitive(
        cx, "ndscript::map", IteratorType(function.type.parts[-1]), span, function, _tuple_of(list(sources), span)
    )


@rule(FORMS, "builtins.list", "builtins.set", "builtins.tuple")
def _container(cx: Context, node: ast.Call, expected: Type | None) -> ir.Expression:
    span, title = cx.span(node), _title(cx, node)
    if not takes(cx, node, 0, 1):
        return failed(span)
    kind = {"list": ListType, "set": types.SetType, "tuple": types.VariadicTupleType}[title]
    (hint,) = displays.expected_parts(expected, kind)
    if not node.args:
        return ir.Collection(
            TupleType([]) if title == "tuple" else kind(hint or (TENSOR if title == "list" else INT)), span, []
        )
    source, element = source_argument(cx, node.args[0], hint)
    if title == "tuple" and isinstance(source.type, FIXED_TUPLES):
        return ir.Cast(TupleType(source.type.elements), span, source)
    if hint and hint is not ERROR and is_subtype(element, hint):
        element = hint
    if title == "tuple":
        return primitive(cx, "ndscript::tuple", kind(element), span, source, literal(None, span))
    if title == "set":
        return primitive(cx, "ndscript::set", kind(hashable(cx, element, node.args[0])), span, source)
    return primitive(cx, "aten::list.iterable", kind(element), span, source)


@rule(FORMS, "builtins.dict")
def _dict(cx: Context, node: ast.Call, expected: Type | None) -> ir.Expression:
    span = cx.span(node)
    if not takes(cx, ast.copy_location(ast.Call(node.func, node.args, []), node), 0, 1):
        return failed(span)
    keys: list[ast.expr | None] = [ast.Constant(keyword.arg) if keyword.arg else None for keyword in node.keywords]
    values = [keyword.value for keyword in node.keywords]
    if node.args:
        given = cx.expression(node.args[0])
        if not isinstance(given.type, DictType):
            given = _from_pairs(cx, conversion.iterable(cx, given) or not_iterable(cx, given), expected)
            if not keys:
                return given
        keys, values = [None, *keys], [Known(given), *values]
    return cx.expression(placed(ast.Dict(keys, values), span), expected)


def _from_pairs(cx: Context, source: ir.Expression, expected: Type | None) -> ir.Expression:
    pair = conversion.element_of(source.type) or ERROR
    if isinstance(source, ir.Collection) and not source.items:
        return displays.dictionary(cx, [], [], expected, source.span)
    if pair is ERROR:
        return failed(source.span)
    if not (isinstance(pair, FIXED_TUPLES) and len(pair.elements) == 2):
        return cx.report(
            "argument-type", f"`dict` needs pairs of a key and a value, not `{describe(pair)}`", source.span
        )
    key, value = pair.elements
    name = "ndscript::dict.tensors" if key is TENSOR else "aten::dict.pairs"
    return primitive(cx, name, DictType(dict_key(cx, key, source.span), value), source.span, source)


def _ordering(cx: Context, node: ast.Call, element: Type, title: str) -> ir.Expression:
    """The `key=` of a call, or None, after a check that what it orders by has an order."""
    written, span = _keyword(node, "key"), cx.span(node)
    key: ir.Expression = literal(None, span)
    if written and not (isinstance(written, ast.Constant) and written.value is None):
        key = closures.function_value(cx, written, [element], None, escapes=False)
        element = key.type.parts[-1]
        if (
            isinstance(written, ast.Attribute) and written.attr == "get"
        ):  # `max(scores, key=scores.get)` finds every key.
            element = without(element, NONE)
    if not conversion.has_error(element) and not arithmetic.is_ordered(cx, element):
        cx.report("operand-type", f"`{title}` needs items with an order, and `{describe(element)}` has none", span)
    return key


@rule(FORMS, "builtins.sorted", "ListType.sort")
def _sorted(cx: Context, node: ast.Call, expected: Type | None) -> ir.Expression:
    span, in_place = cx.span(node), _title(cx, node) != "sorted"
    if not takes(cx, node, 1, 1 + in_place, ("key", "reverse")):
        return failed(span)
    source, element = source_argument(cx, node.args[0])
    key = _ordering(cx, node, element, "sort" if in_place else "sorted")
    written = _keyword(node, "reverse") or next(iter(node.args[1:]), None)
    reverse = (
        conversion.coerce(cx, cx.expression(written), BOOL, "argument-type", "`reverse`")
        if written
        else literal(False, span)
    )
    if in_place:
        return primitive(cx, "ndscript::sort", NONE, span, source, key, reverse)
    return primitive(cx, "ndscript::sorted", ListType(element), span, source, key, reverse)


@rule(FORMS, "builtins.min", "builtins.max")
def _extreme(cx: Context, node: ast.Call, expected: Type | None) -> ir.Expression:
    span, title = cx.span(node), _title(cx, node)
    if len(node.args) > 1 and not node.keywords and not any(isinstance(item, ast.Starred) for item in node.args):
        values = check_arguments(cx, node).positional
        if {value.type for value in values} != {BOOL}:
            values = [arithmetic.as_int(cx, value) for value in values]
        if (
            len(values) < 30
            and all(is_subtype(value.type, NUMBER_OR_TENSOR) for value in values)
            and {value.type for value in values} not in ({TENSOR}, {BOOL})
        ):
            result, *rest = [conversion.convert(cx, value, NUMBER) or value for value in values]
            for value in rest:
                result = overloads.call(cx, f"prim::{title}", title, [result, value], span)
            return result
        node = ast.copy_location(ast.Call(node.func, [placed(Known(value), value.span) for value in values], []), node)
    if len(node.args) > 1 or any(isinstance(item, ast.Starred) for item in node.args):
        node = ast.copy_location(
            ast.Call(node.func, [placed(ast.List(node.args, ast.Load()), span)], node.keywords), node
        )
    if not takes(cx, node, 1, 1, ("key", "default")):
        return failed(span)
    source, element = source_argument(cx, node.args[0])
    reported = len(cx.diagnostics)
    key, written = _ordering(cx, node, element, title), _keyword(node, "default")
    if len(cx.diagnostics) > reported:
        return failed(span)
    if written is None:
        return primitive(cx, f"ndscript::{title}", element, span, source, key)
    default = cx.expression(written, element)
    default = conversion.convert(cx, default, element) or default
    return primitive(
        cx, f"ndscript::{title}.default", conversion.joined([element, default.type], ERROR), span, source, key, default
    )


@rule(FORMS, "builtins.sum")
def _sum(cx: Context, node: ast.Call, expected: Type | None) -> ir.Expression:
    span = cx.span(node)
    if not takes(cx, node, 1, 2, ("start",)):
        return failed(span)
    value = cx.expression(node.args[0]) if not isinstance(node.args[0], ast.GeneratorExp) else None
    if value and value.type is TENSOR and len(node.args) + len(node.keywords) == 1:
        return overloads.call(cx, "aten::sum", "sum", [value], span)  # As in torch.jit: of all elements, not of rows.
    source, element = source_argument(cx, placed(Known(value), value.span) if value else node.args[0])
    written = _keyword(node, "start") or next(iter(node.args[1:]), None)
    start = cx.expression(written, element) if written else literal(0.0 if element is FLOAT else 0, span)
    if element in (INT, BOOL, FLOAT) and start.type is (result := FLOAT if element is FLOAT else INT):
        return primitive(cx, f"ndscript::sum.{result}", result, span, source, start)
    return _accumulated(cx, source, element, start, span)


def _accumulated(cx: Context, source: ir.Expression, element: Type, start: ir.Expression, span: Span) -> ir.Expression:
    """A sum of tensors, lists or objects is a loop over their `+`."""
    body: ir.Body = []
    items, total, item = held(source, body), ir.Variable(""), ir.Load(element, span, ir.Variable(""))
    result = arithmetic.binary(cx, ast.Add, start, item, span).type
    if result is TENSOR and start.type is not TENSOR:
        start = overloads.call(cx, "aten::tensor", "sum", [start], span)
    start = conversion.coerce(cx, start, result, "argument-type", "the start of `sum`")
    step = conversion.coerce(
        cx, arithmetic.binary(cx, ast.Add, ir.Load(result, span, total), item, span), result, "operand-type", "the sum"
    )
    body += [ir.Assign(span, total, start), ir.For(span, item.variable, items, [ir.Assign(span, total, step)], [])]
    return after(body, ir.Load(result, span, total))


@rule(FORMS, "builtins.any", "builtins.all")
def _any_or_all(cx: Context, node: ast.Call, expected: Type | None) -> ir.Expression:
    span, title = cx.span(node), _title(cx, node)
    if not takes(cx, node, 1):
        return failed(span)
    value = cx.expression(node.args[0]) if not isinstance(node.args[0], ast.GeneratorExp) else None
    if value and value.type is TENSOR:
        return overloads.call(cx, f"aten::{title}", title, [value], span)  # As in torch.jit, this gives a tensor.
    source, _ = source_argument(cx, placed(Known(value), value.span) if value else node.args[0])
    return primitive(cx, f"ndscript::{title}", BOOL, span, source)
