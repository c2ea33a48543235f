"""Reading, assigning and deleting `owner[index]`."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from ndscript.frontend import ir
from ndscript.frontend.checker import conversion, names, objects, variables, vocabulary
from ndscript.frontend.checker.arithmetic import as_int
from ndscript.frontend.checker.context import EXPRESSIONS, FORMS, Context, after, failed, held, literal, rule
from ndscript.frontend.checker.inference import with_holes
from ndscript.frontend.checker.reflection import takes
from ndscript.frontend.checker.syntax_nodes import Known, placed
from ndscript.frontend.source import Span
from ndscript.typesys import types
from ndscript.typesys.relations import FIXED_TUPLES, is_subtype
from ndscript.typesys.types import ANY, BOOL, ERROR, INT, NONE, NUMBER, STR, TENSOR, DictType, ListType, Type, describe

_OPTIONAL_INT = types.OptionalType(INT)
_SEQUENCES = (ListType, types.VariadicTupleType, types.SequenceType, types.StringType, *FIXED_TUPLES)


def _integer(cx: Context, value: ir.Expression, wanted: Type = INT) -> ir.Expression:
    return conversion.coerce(cx, as_int(cx, value), wanted, "index-type", "an index")


def _bounds(cx: Context, nodes: Sequence[ast.expr | None], span: Span) -> list[ir.Expression]:
    return [_integer(cx, cx.expression(node), _OPTIONAL_INT) if node else literal(None, span) for node in nodes]


@rule(FORMS, "builtins.slice")
def _slice(cx: Context, node: ast.Call, expected: Type | None) -> ir.Expression:
    span = cx.span(node)
    if not takes(cx, node, 1, 3):
        return failed(span)
    nodes = [None, *node.args, None] if len(node.args) == 1 else [*node.args, None][:3]
    return ir.Collection(vocabulary.SLICE, span, _bounds(cx, nodes, span))


def _index(cx: Context, node: ast.expr, hint: Type | None = None) -> ir.Expression:
    span = cx.span(node)
    if isinstance(node, ast.Slice):
        return ir.Slice(ANY, span, *_bounds(cx, [node.lower, node.upper, node.step], span))
    value = cx.expression(node, hint)
    if value.type is not vocabulary.SLICE:
        return value
    body: ir.Body = []
    start, stop, step = conversion.tuple_items(value, body)
    return ir.Slice(ANY, span, after(body, start), stop, step)


def _tensor_item(cx: Context, node: ast.expr) -> ir.Expression:
    if (isinstance(node, ast.Constant) and node.value is Ellipsis) or (
        isinstance(node, ast.Name) and node.id == "Ellipsis"
    ):
        return ir.Constant(ANY, cx.span(node), Ellipsis)
    item = _index(cx, node, ListType(INT) if isinstance(node, ast.List) and not node.elts else None)
    if isinstance(item.type, types.TupleType):
        item = conversion.convert(cx, item, ListType(INT)) or item
    inner = item.type
    while isinstance(inner, ListType):
        inner = inner.element
    if (
        isinstance(item, ir.Slice)
        or inner in (INT, BOOL, ERROR)
        or is_subtype(item.type, types.UnionType([TENSOR, INT, NONE]))
    ):
        return item
    if item.type is NUMBER:
        return _integer(cx, item)
    return cx.report("index-type", f"a tensor cannot be indexed by `{describe(item.type)}`", item.span)


def indices(cx: Context, owner: ir.Expression, node: ast.expr) -> list[ir.Expression]:
    """The items between the brackets. Only a tensor has several."""
    if owner.type not in (TENSOR, ERROR):
        return [_index(cx, node, owner.type.key if isinstance(owner.type, DictType) else None)]
    nodes = node.elts if isinstance(node, ast.Tuple) else [node]
    if owner.type is ERROR:
        return [_index(cx, item, ERROR) for item in nodes if not isinstance(item, ast.Constant)]
    if isinstance(node, ast.Name | ast.Attribute | ast.Call | ast.Subscript) and getattr(node, "id", "") != "Ellipsis":
        return _computed_items(cx, node)
    items = [_tensor_item(cx, item) for item in nodes]
    if sum(isinstance(item, ir.Constant) and item.value is Ellipsis for item in items) > 1:
        return [cx.report("index-type", "an index can have only one `...`", node)]
    return items


def _computed_items(cx: Context, node: ast.expr) -> list[ir.Expression]:
    """`x[t]` with a tuple `t` has an index for each of its items."""
    value = _index(cx, node)
    body: ir.Body = []
    parts = conversion.tuple_items(value, body) if isinstance(value.type, FIXED_TUPLES) else [value]
    if parts:
        parts[0] = after(body, parts[0])
    return [part if isinstance(part, ir.Slice) else _tensor_item(cx, placed(Known(part), part.span)) for part in parts]


def reusable(item: ir.Expression, body: ir.Body) -> ir.Expression:
    """For `x[i] += y`, which evaluates `i` once and uses it twice."""
    if isinstance(item, ir.Slice):
        return ir.Slice(ANY, item.span, *(held(part, body) for part in (item.start, item.stop, item.step)))
    return held(item, body)


def _refuse(cx: Context, owner: ir.Expression, verb: str, span: Span) -> ir.Expression:
    if owner.type is ERROR:
        return failed(span)
    if conversion.may_be_none(owner):
        return conversion.report_optional(cx, owner)
    code = "not-indexable" if verb == "read" else "read-only"
    return cx.report(
        code, f"items of `{describe(owner.type)}` cannot be {verb}", span, **conversion.explanation(cx, owner)
    )


def _key(cx: Context, owner: ir.Expression, index: ir.Expression) -> ir.Expression:
    assert isinstance(owner.type, DictType)
    if isinstance(index, ir.Slice):
        return cx.report("index-type", "a dict cannot be sliced", index.span)
    if cx.inference.pending:
        cx.inference.learn(owner, DictType(index.type, ERROR))
    return conversion.coerce(cx, index, owner.type.key, "index-type", "a key of this dict")


def _special(
    cx: Context, owner: ir.Expression, name: str, arguments: list[ir.Expression], span: Span
) -> ir.Expression | None:
    if isinstance(arguments[0], ir.Slice) and objects.special(cx, owner.type, name):
        return cx.unsupported("a slice of an object", arguments[0].span)
    return objects.call_special(cx, owner, name, arguments, span)


def get_item(cx: Context, owner: ir.Expression, items: list[ir.Expression], span: Span) -> ir.Expression:
    type_ = owner.type
    if type_ in (TENSOR, ERROR):
        return ir.Subscript(type_, span, owner, items)
    (index,) = items
    if made := _special(cx, owner, "__getitem__", items, span):
        return made
    if isinstance(type_, DictType):
        return conversion.primitive(cx, "aten::__getitem__.dict", type_.value, span, owner, _key(cx, owner, index))
    if not all(isinstance(member, _SEQUENCES) for member in types.members_of(type_)):
        return _refuse(cx, owner, "read", span)
    if isinstance(type_, FIXED_TUPLES) and (made := _tuple_part(cx, owner, index, span)):
        return made
    element = conversion.element_of(type_)
    if element is None:
        return _refuse(cx, owner, "read", span)
    if isinstance(index, ir.Slice):
        result = types.VariadicTupleType(element) if isinstance(type_, FIXED_TUPLES) else type_
        result = types.SequenceType(element) if isinstance(type_, types.UnionType) else result
        name = "aten::slice.str" if type_ is STR else "aten::slice.t"
        return conversion.primitive(cx, name, result, span, owner, index.start, index.stop, index.step)
    name = "aten::__getitem__.str" if type_ is STR else "aten::__getitem__.t"
    return conversion.primitive(cx, name, element, span, owner, _integer(cx, index))


def _tuple_part(cx: Context, owner: ir.Expression, index: ir.Expression, span: Span) -> ir.Expression | None:
    """With constant indices, each item of a tuple keeps its own type."""
    assert isinstance(owner.type, FIXED_TUPLES)
    elements = owner.type.elements
    if isinstance(index, ir.Constant) and index.type is INT:
        if not -len(elements) <= index.value < len(elements):
            return cx.report("index-out-of-range", f"`{describe(owner.type)}` has no item {index.value}", index.span)
        return variables.narrowed(cx, ir.TupleItem(elements[index.value], span, owner, index.value % len(elements)))
    bounds = [index.start, index.stop, index.step] if isinstance(index, ir.Slice) else []
    values = [bound.value for bound in bounds if isinstance(bound, ir.Constant)]
    if len(values) < 3 or values[2] == 0:
        return failed(span) if index.type is ERROR else None
    body: ir.Body = []
    items = conversion.tuple_items(held(owner, body), body)[slice(*values)]
    return after(body, ir.Collection(types.TupleType(item.type for item in items), span, items))


def set_item(cx: Context, owner: ir.Expression, items: list[ir.Expression], value: ir.Expression, span: Span) -> None:
    type_ = owner.type
    if type_ is TENSOR:
        if not is_subtype(value.type, types.UnionType([TENSOR, NUMBER])):
            value = conversion.coerce(cx, value, TENSOR, "assignment-type", "what is stored in a tensor")
        cx.body.append(ir.SetSubscript(span, value, owner, items))
        return
    if type_ is ERROR:
        return
    (index,) = items

    def stored(wanted: Type) -> ir.Expression:
        fitted = conversion.coerce(cx, value, wanted, "assignment-type", f"an item of `{describe(type_)}`")
        # Python evaluates the value before the place.
        return (
            fitted if all(isinstance(part, ir.Load | ir.Constant) for part in (owner, index)) else held(fitted, cx.body)
        )

    if cx.inference.pending and isinstance(type_, ListType | DictType) and not isinstance(index, ir.Slice):
        cx.inference.learn(owner, type_.with_parts([*type_.parts[:-1], with_holes(value)]))
    if isinstance(type_, ListType) and isinstance(index, ir.Slice):
        source = stored(types.IteratorType(type_.element))
        made = conversion.primitive(
            cx, "ndscript::set_slice", NONE, span, owner, index.start, index.stop, index.step, source
        )
    elif isinstance(type_, ListType):
        made = conversion.primitive(
            cx, "aten::_set_item.t", type_, span, owner, _integer(cx, index), stored(type_.element)
        )
    elif isinstance(type_, DictType):
        made = conversion.primitive(
            cx, "aten::_set_item.dict", NONE, span, owner, _key(cx, owner, index), stored(type_.value)
        )
    else:
        made = _special(cx, owner, "__setitem__", [index, held(value, cx.body)], span) or _refuse(
            cx, owner, "assigned", span
        )
    cx.evaluate(made)


def delete_item(cx: Context, owner: ir.Expression, items: list[ir.Expression], span: Span) -> None:
    if owner.type in (TENSOR, ERROR):
        _refuse(cx, owner, "deleted", span)
        return
    (index,) = items
    if isinstance(owner.type, ListType) and isinstance(index, ir.Slice):
        made = conversion.primitive(
            cx, "ndscript::delete_slice", NONE, span, owner, index.start, index.stop, index.step
        )
    elif isinstance(owner.type, ListType):
        made = conversion.primitive(cx, "aten::Delete.t", NONE, span, owner, _integer(cx, index))
    elif isinstance(owner.type, DictType):
        made = conversion.primitive(cx, "aten::Delete.dict", NONE, span, owner, _key(cx, owner, index))
    else:
        made = _special(cx, owner, "__delitem__", items, span) or _refuse(cx, owner, "deleted", span)
    cx.evaluate(made)


@rule(EXPRESSIONS, ast.Subscript)
def _subscript(cx: Context, node: ast.Subscript, expected: Type | None) -> ir.Expression:
    span = cx.span(node)
    info = cx.session.class_named(names.resolve(cx, node.value))
    if info and isinstance(info.type, types.EnumType):
        owner = objects.members(info.type, span, aliases=True)
    else:
        owner = cx.expression(node.value)
    return get_item(cx, owner, indices(cx, owner, node.slice), span)
