"""Reading, assigning and deleting `owner[index]`."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from ndscript.frontend import ir, vocabulary
from ndscript.frontend.checker import conversion, names, objects, powers, prelude, totals, typed_dicts, variables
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
# What may stand in an index that is put together at run time. There `...` travels as a string.
_INDEX_ITEM = types.UnionType([vocabulary.SLICE, INT, TENSOR, ListType(INT), NONE])
_BUILT_ITEM = types.UnionType([types.TupleType([_OPTIONAL_INT] * 3), _INDEX_ITEM, STR])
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
    bounds = ir.Collection(vocabulary.SLICE, span, _bounds(cx, nodes, span))
    # In `index = [slice(None)] * n` and then `index[axis] = 0`, the list is one of any items of an index.
    return ir.Cast(_INDEX_ITEM, span, bounds) if cx.session.guesses.pick(_INDEX_ITEM, 2) else bounds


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


def _is_ellipsis(node: ast.AST) -> bool:
    return getattr(node, "value", None) is Ellipsis or (isinstance(node, ast.Name) and node.id == "Ellipsis")


def _tensor_item(cx: Context, node: ast.expr) -> ir.Expression:
    if _is_ellipsis(node):
        return ir.Constant(ANY, cx.span(node), Ellipsis)
    if isinstance(node, ast.Starred):
        return _spread(cx, cx.expression(node.value), has_ellipsis=False)
    item = _index(cx, node, ListType(INT) if isinstance(node, ast.List) and not node.elts else None)
    if isinstance(item.type, types.TupleType):
        item = conversion.convert(cx, item, ListType(INT)) or item
    inner = item.type
    while isinstance(inner, ListType):
        inner = inner.element
    if (
        isinstance(item, ir.Slice)
        or inner in (INT, types.DTYPE, BOOL, ERROR)
        or is_subtype(item.type, types.UnionType([TENSOR, INT, NONE]))
    ):
        return item
    if item.type is NUMBER or totals.is_total(item.type) or powers.is_whole(cx, item):
        return _integer(cx, item)
    if vocabulary.SLICE in types.members_of(item.type) and is_subtype(item.type, _INDEX_ITEM):
        return ir.Spread(_BUILT_ITEM, item.span, ir.Collection(ListType(_BUILT_ITEM), item.span, [item]))
    return cx.report("index-type", f"a tensor cannot be indexed by `{describe(item.type)}`", item.span)


def indices(cx: Context, owner: ir.Expression, node: ast.expr) -> list[ir.Expression]:
    """The items between the brackets. Only a tensor has several."""
    if owner.type not in (TENSOR, ERROR) and not totals.is_total(owner.type):
        return [_index(cx, node, owner.type.key if isinstance(owner.type, DictType) else None)]
    nodes = node.elts if isinstance(node, ast.Tuple) else [node]
    if owner.type is ERROR:
        return [_index(cx, item, ERROR) for item in nodes if not isinstance(item, ast.Constant)]
    if isinstance(node, ast.Name | ast.Attribute | ast.Call | ast.Subscript | ast.BinOp) and not _is_ellipsis(node):
        return _computed_items(cx, node)
    items = [_tensor_item(cx, item) for item in nodes]
    if sum(isinstance(item, ir.Constant) and item.value is Ellipsis for item in items) > 1:
        return [cx.report("index-type", "an index can have only one `...`", node)]
    return items


def _computed_items(cx: Context, node: ast.expr) -> list[ir.Expression]:
    """`x[t]` with a tuple `t` has an index for each of its items."""
    written = _with_ellipses_as_text(cx, node)
    value = _index(cx, written)
    element = conversion.element_of(value.type) if isinstance(value.type, ListType) else None
    # As in eager torch, a list that holds slices or tensors is taken for a tuple.
    is_tuple = element is not None and not {vocabulary.SLICE, TENSOR}.isdisjoint(types.members_of(element))
    if is_tuple or isinstance(value.type, types.VariadicTupleType) or written is not node:
        return [_spread(cx, value, has_ellipsis=written is not node)]
    body: ir.Body = []
    parts = conversion.tuple_items(value, body) if isinstance(value.type, FIXED_TUPLES) else [value]
    if parts:
        parts[0] = after(body, parts[0])
    return [part if isinstance(part, ir.Slice) else _tensor_item(cx, placed(Known(part), part.span)) for part in parts]


def _with_ellipses_as_text(cx: Context, node: ast.expr) -> ast.expr:
    """For `x[(...,) + (None,) * n]`. Gives `node` itself if it has no `...`."""
    if isinstance(node, ast.Tuple) and any(map(_is_ellipsis, node.elts)):
        return placed(
            ast.Tuple([ast.Constant("...") if _is_ellipsis(item) else item for item in node.elts]), cx.span(node)
        )
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        left, right = (_with_ellipses_as_text(cx, side) for side in (node.left, node.right))
        if left is not node.left or right is not node.right:
            return ast.copy_location(ast.BinOp(left, node.op, right), node)
    return node


def _spread(cx: Context, value: ir.Expression, has_ellipsis: bool) -> ir.Expression:
    """The items of a sequence whose length only the run knows, each as an item of the index."""
    element = conversion.element_of(value.type) if value.type.parts else None
    if isinstance(value, ir.OperatorCall) and value.operator.schema.name == "ndscript::tuple":
        if isinstance(value.type, types.VariadicTupleType) and isinstance(value.arguments[0].type, ListType):
            value = value.arguments[0]  # `x[tuple(items)]` needs no tuple, which an archive could not hold.
    if value.type is ERROR or (element and is_subtype(element, _BUILT_ITEM if has_ellipsis else _INDEX_ITEM)):
        return ir.Spread(_BUILT_ITEM, value.span, value)
    return cx.report("index-type", f"a tensor cannot be indexed by `{describe(value.type)}`", value.span)


def _built(cx: Context, items: list[ir.Expression], span: Span) -> ir.Expression | None:
    """The whole index as one list, if some of it is put together at run time."""
    if not any(isinstance(item, ir.Spread) for item in items):
        return None

    def listed(item: ir.Expression) -> ir.Expression:
        if isinstance(item, ir.Slice):
            return ir.Collection(vocabulary.SLICE, item.span, [item.start, item.stop, item.step])
        if isinstance(item, ir.Constant) and item.value is Ellipsis:
            return literal("...", item.span)
        return conversion.coerce(cx, item, _BUILT_ITEM, "index-type", "an item of this index")

    return ir.Collection(ListType(_BUILT_ITEM), span, [*map(listed, items)])


def _as_torch_jit_indexes(
    cx: Context, items: list[ir.Expression], body: ir.Body
) -> tuple[ir.Expression, list[ir.Expression], list[ir.Expression]] | None:
    """In an archive a tensor without dimensions indexes as any other tensor does, and not as an int.

    Gives the test for such a tensor, the items to use if there is one, and those to use if not.
    """
    if not (cx.session.is_archive and any(item.type is TENSOR for item in items)):
        return None
    usual, tests, marked = [reusable(item, body) for item in items], list[ir.Expression](), list[ir.Expression]()
    for item in usual:
        if item.type is TENSOR:
            rank = conversion.primitive(cx, "aten::dim", INT, item.span, item)
            tests.append(conversion.primitive(cx, "aten::eq.int", BOOL, item.span, rank, literal(0, item.span)))
            item = conversion.primitive(cx, "ndscript::index_tensor", ANY, item.span, item)
        marked.append(item)
    return ir.Logical(BOOL, items[0].span, "or", tests) if tests[1:] else tests[0], marked, usual


def _from_tensor(cx: Context, tensor: ir.Expression, items: list[ir.Expression], span: Span) -> ir.Expression:
    if built := _built(cx, items, span):
        return prelude.call(cx, "subscript", span, tensor, built)
    body: ir.Body = []
    once = held(tensor, body)
    if ways := _as_torch_jit_indexes(cx, items, body):
        test, *sides = ways
        return after(
            body, ir.Conditional(TENSOR, span, test, *(ir.Subscript(TENSOR, span, once, way) for way in sides))
        )
    return ir.Subscript(TENSOR, span, tensor, items)


def _into_tensor(
    cx: Context, tensor: ir.Expression, items: list[ir.Expression], value: ir.Expression, span: Span
) -> None:
    if built := _built(cx, items, span):
        cx.evaluate(prelude.call(cx, "assign_subscript", span, value, tensor, built))
        return
    body: ir.Body = []
    operands = held(value, body), held(tensor, body)
    if ways := _as_torch_jit_indexes(cx, items, body):
        marked, usual = (ir.SetSubscript(span, *operands, way) for way in ways[1:])
        cx.body += [*body, ir.If(span, [ir.Arm(ways[0], [marked])], [usual])]
    else:
        cx.body.append(ir.SetSubscript(span, value, tensor, items))


def reusable(item: ir.Expression, body: ir.Body) -> ir.Expression:
    """For `x[i] += y`, which evaluates `i` once and uses it twice."""
    if isinstance(item, ir.Slice):
        return ir.Slice(ANY, item.span, *(held(part, body) for part in (item.start, item.stop, item.step)))
    if isinstance(item, ir.Spread):
        return ir.Spread(item.type, item.span, held(item.value, body))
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
    owner = totals.as_tensor(cx, owner) or owner
    type_ = owner.type
    if type_ is TENSOR:
        return _from_tensor(cx, owner, items, span)
    if type_ is ERROR:
        return ir.Subscript(type_, span, owner, items)
    if totals.is_total(type_):
        return _refuse(cx, owner, "read", span)
    (index,) = items
    if by_method := _special(cx, owner, "__getitem__", items, span):
        return by_method
    if isinstance(type_, types.TypedDictType):
        return typed_dicts.get_item(cx, owner, type_, index, span)
    if isinstance(type_, DictType):
        return conversion.primitive(cx, "aten::__getitem__.dict", type_.value, span, owner, _key(cx, owner, index))
    if not all(isinstance(member, _SEQUENCES) for member in types.members_of(type_)):
        return _refuse(cx, owner, "read", span)
    if isinstance(type_, FIXED_TUPLES) and (by_method := _tuple_part(cx, owner, index, span)):
        return by_method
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
    owner = totals.as_tensor(cx, owner) or owner
    type_ = owner.type
    if type_ is TENSOR:
        if not is_subtype(value.type, types.UnionType([TENSOR, NUMBER])):
            value = conversion.coerce(cx, value, TENSOR, "assignment-type", "what is stored in a tensor")
        _into_tensor(cx, owner, items, value, span)
        return
    if type_ is ERROR or totals.is_total(type_):
        _refuse(cx, owner, "assigned", span)
        return
    (index,) = items
    if isinstance(type_, types.TypedDictType):
        typed_dicts.set_item(cx, owner, type_, index, value, span)
        return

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
        store = conversion.primitive(
            cx, "ndscript::set_slice", NONE, span, owner, index.start, index.stop, index.step, source
        )
    elif isinstance(type_, ListType):
        store = conversion.primitive(
            cx, "aten::_set_item.t", type_, span, owner, _integer(cx, index), stored(type_.element)
        )
    elif isinstance(type_, DictType):
        store = conversion.primitive(
            cx, "aten::_set_item.dict", NONE, span, owner, _key(cx, owner, index), stored(type_.value)
        )
    else:
        store = _special(cx, owner, "__setitem__", [index, held(value, cx.body)], span) or _refuse(
            cx, owner, "assigned", span
        )
    cx.evaluate(store)


def delete_item(cx: Context, owner: ir.Expression, items: list[ir.Expression], span: Span) -> None:
    if owner.type in (TENSOR, ERROR) or totals.is_total(owner.type):
        _refuse(cx, owner, "deleted", span)
        return
    (index,) = items
    if isinstance(owner.type, types.TypedDictType):
        typed_dicts.delete_item(cx, owner, owner.type, index, span)
        return
    if isinstance(owner.type, ListType) and isinstance(index, ir.Slice):
        deletion = conversion.primitive(
            cx, "ndscript::delete_slice", NONE, span, owner, index.start, index.stop, index.step
        )
    elif isinstance(owner.type, ListType):
        deletion = conversion.primitive(cx, "aten::Delete.t", NONE, span, owner, _integer(cx, index))
    elif isinstance(owner.type, DictType):
        deletion = conversion.primitive(cx, "aten::Delete.dict", NONE, span, owner, _key(cx, owner, index))
    else:
        deletion = _special(cx, owner, "__delitem__", items, span) or _refuse(cx, owner, "deleted", span)
    cx.evaluate(deletion)


@rule(EXPRESSIONS, ast.Subscript)
def _subscript(cx: Context, node: ast.Subscript, expected: Type | None) -> ir.Expression:
    span = cx.span(node)
    info = cx.session.class_named(names.resolve(cx, node.value))
    if info and isinstance(info.type, types.EnumType):
        owner = objects.members(info.type, span, aliases=True)
    else:
        owner = cx.expression(node.value)
    return get_item(cx, owner, indices(cx, owner, node.slice), span)
