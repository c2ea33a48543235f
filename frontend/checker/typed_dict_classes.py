"""Reading the definition of a `TypedDict`, as a class or as a call."""

from __future__ import annotations

import ast

from ndscript.frontend.checker import classes, typing_forms
from ndscript.frontend.checker.context import BaseSession, Context
from ndscript.frontend.checker.names import path_of, resolve
from ndscript.frontend.modules.index import Assigned, Definition
from ndscript.typesys.relations import erased, is_same
from ndscript.typesys.types import TypedDictType

_BASE = "typing.TypedDict"
_MARKS = {"typing.Required": True, "typing.NotRequired": False}


def declared(session: BaseSession, entity: Definition | Assigned) -> TypedDictType | None:
    """It is known to the session before its keys are read, since they may mention it."""
    before, cx = session.top_level(entity.module, entity.position), session.top_level(entity.module)
    node = entity.node if isinstance(entity, Definition) else entity.value
    if isinstance(node, ast.ClassDef) and _BASE in classes.built_in_ancestors(before, node):
        session.typed_dicts[entity] = type_ = TypedDictType(node.name)
        for base in node.bases:
            _inherit(before, type_, base)
        keys = _keys_in_body(cx, node)
    elif isinstance(entity, Assigned) and isinstance(node, ast.Call) and path_of(before, node.func) == _BASE:
        session.typed_dicts[entity] = type_ = TypedDictType(entity.name)
        keys = _keys_in_call(cx, node)
    else:
        return None
    is_total = _is_total(cx, node.keywords)
    session.open_typed_dicts.add(type_)
    for key, written in keys:
        _add_key(cx, type_, key, written, is_total)
    session.open_typed_dicts.remove(type_)
    return type_


def _inherit(cx: Context, type_: TypedDictType, node: ast.expr) -> None:
    if base := cx.session.typed_dict_named(resolve(cx, node)):
        if base in cx.session.open_typed_dicts:
            cx.unsupported("a `TypedDict` that derives from one whose keys mention it", node)
        type_.bases.extend([base, *base.bases])
        if any(not is_same(type_.fields.get(key, field), field) for key, field in base.fields.items()):
            cx.report("invalid-class", f"the bases of `{type_}` give one key two types", node)
        type_.fields.update(base.fields)
        type_.required.update(base.required)
    elif path_of(cx, node) != _BASE:
        cx.unsupported(f"a `TypedDict` that derives from `{cx.span(node).text[:60]}`", node)


def _keys_in_body(cx: Context, node: ast.ClassDef) -> list[tuple[str, ast.expr]]:
    typing_forms.refuse_type_parameters(cx, node, "a generic class")
    keys = []
    for statement in node.body:
        match statement:
            case ast.AnnAssign(ast.Name(key), written, None):
                keys.append((key, written))
            case ast.Pass() | ast.Expr(ast.Constant()):
                pass
            case _:
                cx.report("invalid-class", "a `TypedDict` has only keys with their types", statement)
    return keys


def _keys_in_call(cx: Context, node: ast.Call) -> list[tuple[str, ast.expr]]:
    match node.args:
        case [_, ast.Dict(keys, values)]:
            names = [key.value for key in keys if isinstance(key, ast.Constant) and isinstance(key.value, str)]
            if len(names) == len(keys):
                return list(zip(names, values))
    cx.report("invalid-class", "`TypedDict` takes its name and a dict of its keys, written out", node)
    return []


def _is_total(cx: Context, keywords: list[ast.keyword]) -> bool:
    match keywords:
        case [ast.keyword("total", ast.Constant(bool(total)))]:
            return total
        case [*_, last]:
            cx.unsupported("an option of a `TypedDict` other than `total=True` or `total=False`", last)
    return True


def _add_key(cx: Context, type_: TypedDictType, key: str, node: ast.expr, is_required: bool) -> None:
    if isinstance(node, ast.Constant) and isinstance(node.value, str) and "Required[" in node.value:
        node = typing_forms.parsed(cx, node.value, cx.span(node)) or node
    if isinstance(node, ast.Subscript) and (path := path_of(cx, node.value) or "") in _MARKS:
        node, is_required = node.slice, _MARKS[path]
    written = typing_forms.annotation(cx, node).type
    if (field := erased(written)) is not written:
        cx.unsupported("a shape or a dtype in a `TypedDict`", node, help="use a named tuple or a dataclass")
    if key in type_.fields and not (is_same(type_.fields[key], field) and (key in type_.required) == is_required):
        cx.report("invalid-class", f"`{type_}` has the key {key!r} already, with another type", node)
    type_.fields[key] = field
    if is_required:
        type_.required.add(key)
