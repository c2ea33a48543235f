"""Making and using a `TypedDict`. It is a `Dict[str, Any]` when it runs, so each write must spell out its key."""

from __future__ import annotations

import ast

from ndscript.frontend import ir
from ndscript.frontend.checker import conversion
from ndscript.frontend.checker.arguments import abandon
from ndscript.frontend.checker.context import FORMS, Context, failed, held, literal, rule, suggestion
from ndscript.frontend.source import Span
from ndscript.typesys.relations import join
from ndscript.typesys.types import ANY, ERROR, NONE, STR, DictType, Type, TypedDictType, members_of

_PLAIN = DictType(STR, ANY)
_Pairs = list[tuple[ast.expr, ast.expr]]


def expected_one(expected: Type | None) -> TypedDictType | None:
    dicts = [member for member in members_of(expected or NONE) if isinstance(member, DictType)]
    return dicts[0] if len(dicts) == 1 and isinstance(dicts[0], TypedDictType) else None


def field_of(cx: Context, type_: TypedDictType, key: ir.Expression) -> Type:
    if key.type is ERROR:
        return ERROR
    if not (isinstance(key, ir.Constant) and key.type is STR):
        return cx.report("index-type", f"a key of `{type_}` must be a constant string", key.span).type
    if key.value not in type_.fields:
        help = suggestion(key.value, type_.fields, key.span).get("help", "")
        return cx.report("index-type", f"`{type_}` has no key {key.value[:60]!r}", key.span, help=help).type
    return type_.fields[key.value]


def _applied(
    cx: Context, name: str, result: Type, span: Span, owner: ir.Expression, *rest: ir.Expression
) -> ir.Expression:
    call = conversion.primitive(
        cx, name, NONE if result is NONE else ANY, span, ir.Cast(_PLAIN, owner.span, owner), *rest
    )
    return failed(span) if result is ERROR else call if result is call.type else ir.Cast(result, span, call)


def _fitted(cx: Context, value: ir.Expression, field: Type, key: ir.Expression) -> ir.Expression:
    return conversion.coerce(cx, value, field, "assignment-type", f"the value of {getattr(key, 'value', '')!r}")


def _entries(cx: Context, type_: TypedDictType, pairs: _Pairs) -> list[ir.Expression]:
    items = []
    for key_node, node in pairs:
        field = field_of(cx, type_, key := cx.expression(key_node))
        items += [key, _fitted(cx, cx.expression(node, field), field, key)]
    return items


def display(cx: Context, type_: TypedDictType, pairs: _Pairs, span: Span) -> ir.Expression:
    reported, items = len(cx.diagnostics), _entries(cx, type_, pairs)
    missing = type_.required - {key.value for key in items[::2] if isinstance(key, ir.Constant) and key.type is STR}
    if missing and len(cx.diagnostics) == reported:
        cx.report("missing-argument", f"`{type_}` needs a value for {', '.join(map(repr, sorted(missing)))}", span)
    return ir.Cast(type_, span, ir.Dictionary(_PLAIN, span, items))


def _written_pairs(arguments: list[ast.expr], keywords: list[ast.keyword]) -> _Pairs | None:
    """Of `f({"a": 1})` or `f(a=1)`."""
    pairs: list[tuple[ast.expr | None, ast.expr]] = [
        (ast.copy_location(ast.Constant(item.arg), item) if item.arg else None, item.value) for item in keywords
    ]
    match arguments:
        case [ast.Dict(keys, values)]:
            pairs = [*zip(keys, values), *pairs]
        case [_, *_]:
            return None
    named = [(key, value) for key, value in pairs if key]
    return named if len(named) == len(pairs) else None


def construct(cx: Context, type_: TypedDictType, node: ast.Call) -> ir.Expression:
    if (pairs := _written_pairs(node.args, node.keywords)) is None:
        cx.unsupported(f"making `{type_}` from keys that are not written out", node)
        return abandon(cx, node)
    return display(cx, type_, pairs, cx.span(node))


def get_item(cx: Context, owner: ir.Expression, type_: TypedDictType, key: ir.Expression, span: Span) -> ir.Expression:
    field = ANY if key.type is STR and not isinstance(key, ir.Constant) else field_of(cx, type_, key)
    return _applied(cx, "aten::__getitem__.dict", field, span, owner, key)


def set_item(
    cx: Context, owner: ir.Expression, type_: TypedDictType, key: ir.Expression, value: ir.Expression, span: Span
) -> None:
    value = held(_fitted(cx, value, field_of(cx, type_, key), key), cx.body)
    cx.evaluate(_applied(cx, "aten::_set_item.dict", NONE, span, owner, key, value))


def _removable(cx: Context, type_: TypedDictType, key: ir.Expression) -> Type:
    if (field := field_of(cx, type_, key)) is not ERROR and getattr(key, "value", None) in type_.required:
        cx.report("read-only", f"`{type_}` requires this key, so it cannot be removed", key.span)
    return field


def delete_item(cx: Context, owner: ir.Expression, type_: TypedDictType, key: ir.Expression, span: Span) -> None:
    _removable(cx, type_, key)
    cx.evaluate(_applied(cx, "aten::Delete.dict", NONE, span, owner, key))


def _receiver(cx: Context, node: ast.Call) -> tuple[ir.Expression, TypedDictType, str]:
    owner = cx.expression(node.args[0])
    assert isinstance(owner.type, TypedDictType) and isinstance(node.func, ast.Attribute)
    return owner, owner.type, node.func.attr


@rule(FORMS, "TypedDictType.get", "TypedDictType.pop", "TypedDictType.setdefault")
def _by_key(cx: Context, node: ast.Call, expected: Type | None) -> ir.Expression:
    (owner, type_, name), span = _receiver(cx, node), cx.span(node)
    if node.keywords or len(node.args) not in ((3,) if name == "setdefault" else (2, 3)):
        return cx.report("argument-type", f"`{name}` takes a key and a default, by position", span)
    key = cx.expression(node.args[1])
    is_open = name == "get" and key.type is STR and not isinstance(key, ir.Constant)
    field = ANY if is_open else (_removable if name == "pop" else field_of)(cx, type_, key)
    if len(node.args) == 2 and name == "pop":
        return _applied(cx, "aten::pop.dict", field, span, owner, key)
    default = cx.expression(node.args[2], field) if node.args[2:] else literal(None, span)
    if name == "setdefault":
        return _applied(cx, "aten::setdefault.dict", field, span, owner, key, _fitted(cx, default, field, key))
    if not conversion.changes_kind(default, field):
        default = conversion.convert(cx, default, field) or default
    return _applied(cx, f"aten::{name}.default", join(field, default.type), span, owner, key, default)


@rule(FORMS, "TypedDictType.copy")
def _copy(cx: Context, node: ast.Call, expected: Type | None) -> ir.Expression:
    (owner, type_, _), span = _receiver(cx, node), cx.span(node)
    if node.args[1:] or node.keywords:
        return cx.report("too-many-arguments", "`copy` takes no arguments", span)
    return ir.Cast(type_, span, conversion.primitive(cx, "aten::copy.dict", _PLAIN, span, ir.Cast(_PLAIN, span, owner)))


@rule(FORMS, "TypedDictType.update")
def _update(cx: Context, node: ast.Call, expected: Type | None) -> ir.Expression:
    (owner, type_, _), span = _receiver(cx, node), cx.span(node)
    if (pairs := _written_pairs(node.args[1:], node.keywords)) is None:
        return cx.unsupported(f"updating `{type_}` with keys that are not written out", node)
    return _applied(cx, "aten::update.dict", NONE, span, owner, ir.Dictionary(_PLAIN, span, _entries(cx, type_, pairs)))
