"""Calls of submodules, of their methods, and of the functions that attributes hold."""

from __future__ import annotations

import ast
from functools import partial
from typing import Any

from ndscript.frontend import ir
from ndscript.frontend.checker import calls, names
from ndscript.frontend.checker.arguments import abandon
from ndscript.frontend.checker.context import Context, after, failed, held, literal, rule
from ndscript.frontend.checker.entities import Builtin
from ndscript.frontend.checker.evaluated import entity_of
from ndscript.frontend.checker.syntax_nodes import placed
from ndscript.frontend.evaluator.protocols import EvaluationError
from ndscript.frontend.evaluator.values import (
    BoundMethod,
    Class,
    Function,
    Unknown,
)
from ndscript.frontend.models import eager, statics
from ndscript.frontend.models.attributes import callable_in, data
from ndscript.frontend.models.concrete import ConcreteClass
from ndscript.frontend.models.loops import as_value
from ndscript.frontend.models.statics import OPEN, class_of, items_of, value_of
from ndscript.frontend.models.tables import EXPRESSIONS, known, session_of, usual
from ndscript.frontend.modules.index import Definition
from ndscript.typesys.types import Type


@rule(EXPRESSIONS, ast.Call)
def _call(cx: Context, node: ast.Call, expected: Type | None) -> ir.Expression:
    callee, span = statics.as_attribute(cx, node.func) or node.func, cx.span(node)
    if spelled := statics.as_attribute(cx, node):
        return cx.expression(spelled, expected)
    match callee, node.args:
        case ast.Name("len"), [owner] if (items := items_of(cx, owner)) is not None:
            return failed(span) if statics.is_unknown(cx, owner) else literal(len(items), span)
        case ast.Name("next"), [source] if first := statics.first_of(cx, source):
            return as_value(cx, first, span)
        case ast.Name("hasattr"), [owner, written] if (info := class_of(cx, owner)) and value_of(
            cx, written
        ) is not OPEN:
            is_there = value_of(cx, written) in (*info.values, *info.members)
            return failed(span) if info.is_open and not is_there else literal(is_there, span)
        case ast.Name("isinstance"), [owner, tested] if (answer := _is_instance(cx, owner, tested)) is not None:
            return literal(answer, span)
        case ast.Attribute(ast.Call(ast.Name("super")), name), _ if isinstance(cx.owner, ConcreteClass):
            return _call_inherited(cx, cx.owner, name, node, expected)
        case ast.Attribute(owner, name), _ if (info := class_of(cx, owner)) and callable_in(info, name):
            return _call_member(cx, info, cx.expression(owner), name, node, expected)
        case ast.Attribute(owner, name), [given, *rest] if (info := class_of(cx, given)) and (
            base := _class(cx, owner)
        ):
            if type(function := next((found.namespace.get(name) for found in base.mro), None)) is Function:
                return _call_method(cx, info, cx.expression(given), name, function, _with(node, rest))
        case ast.Subscript(owner, ast.Slice()), [value] if (layers := items_of(cx, callee)) is not None:
            if (info := class_of(cx, owner)) and info.built.container == "Sequential":
                return _chained(cx, layers, value)
    if info := class_of(cx, callee):
        return call_object(cx, info, cx.expression(callee), node)
    node = _with(node, node.args, callee) if callee is not node.func else node
    return _call_eagerly(cx, names.resolve(cx, callee), node) or usual(cx, node, expected)


def _with(node: ast.Call, arguments: list[ast.expr], callee: ast.expr | None = None) -> ast.Call:
    return ast.copy_location(ast.Call(callee or node.func, arguments, node.keywords), node)


def _entity(cx: Context, value: Any) -> Any:
    entity = entity_of(cx.session, value)
    if isinstance(entity, Builtin) and "." in entity.path:  # It may be a script of the prelude.
        owner, _, name = entity.path.rpartition(".")
        return names.member(cx, Builtin(owner), name)
    return entity


def _chained(cx: Context, layers: list[Any], first: ast.expr) -> ir.Expression:
    body: ir.Body = []
    value = cx.expression(first)
    for layer in layers:
        value = cx.expression(ast.copy_location(ast.Call(layer, [known(held(value, body))], []), first))
    return after(body, value)


def _class(cx: Context, node: ast.expr) -> Class | None:
    if names.resolve(cx, node) is None or cx.session.evaluator is None:
        return None
    try:
        found = cx.session.evaluator.evaluate(cx.module, node)
    except EvaluationError:
        return None
    return found if type(found) is Class else None


def _is_instance(cx: Context, owner: ast.expr, tested: ast.expr) -> bool | None:
    """None unless a built object or the class of a module is involved."""
    info, written = class_of(cx, owner), tested.elts if isinstance(tested, ast.Tuple) else [tested]
    if not (info or (isinstance(owner, ast.Attribute) and class_of(cx, owner.value))):
        return None
    classes = [_class(cx, item) for item in written]
    if info:
        return any(found in info.cls.mro for found in classes)
    return False if all(found and found.is_module for found in classes) else None


def call_object(cx: Context, info: ConcreteClass, receiver: ir.Expression, node: ast.Call) -> ir.Expression:
    if any(info.instance.attributes.get(name) for name in ("_forward_hooks", "_forward_pre_hooks")):
        cx.unsupported(f"calling a `{info.type}` that has forward hooks", node.func)
        return abandon(cx, node)
    own = info.members.get("__call__")
    name = "forward" if info.cls.is_module and (type(own) is not Function or own.module.source.built_in) else "__call__"
    if name in info.children:
        return call_object(
            cx, info.children[name], ir.GetAttribute(info.children[name].type, receiver.span, receiver, name), node
        )
    if callable_in(info, name):
        return _call_member(cx, info, receiver, name, node, None)
    if not info.is_open and type(info.values.get(name, info.members.get(name))) is not Unknown:
        cx.report("not-callable", f"`{info.type}` cannot be called: it has no `{name}`", node.func)
    return abandon(cx, node)


def _call_inherited(
    cx: Context, info: ConcreteClass, name: str, node: ast.Call, expected: Type | None
) -> ir.Expression:
    receiver = ir.Load(info.type, cx.span(node.func), cx.function.parameters[0].variable)
    try:
        function = info.inherited(name, session_of(cx).defining_class())
    except KeyError:
        if not info.is_open:
            cx.report("unknown-attribute", f"no base class of `{info.type}` has a method `{name}`", node.func)
        return abandon(cx, node)
    if type(function) is Function:
        return _call_method(cx, info, receiver, name, function, node)
    return _call_value(cx, info, receiver, function, node, expected)


def _call_member(
    cx: Context, info: ConcreteClass, receiver: ir.Expression, name: str, node: ast.Call, expected: Type | None
) -> ir.Expression:
    value = callable_in(info, name)
    if type(value) is Function and name not in info.values:
        return _call_method(cx, info, receiver, name, value, node)
    return _call_value(cx, info, receiver, value, node, expected)


def _call_method(
    cx: Context, info: ConcreteClass, receiver: ir.Expression, name: str, function: Function, node: ast.Call
) -> ir.Expression:
    if function.module.source.built_in and function.owner and function.owner.name == "Module":
        message = f"`{info.type}` has no `forward`" if name == "forward" else f"only a constructor can call `{name}`"
        if not info.is_open:
            cx.report("not-callable" if name == "forward" else "unsupported", message, node.func)
        return abandon(cx, node)
    found = session_of(cx).candidates(info, name, function)
    if session_of(cx).folds_attributes and len(found) == 1:
        return eager.call(cx, found[0], node, receiver)
    return calls.call_one_of(cx, found, node, receiver)


def _call_eagerly(cx: Context, callee: Any, node: ast.Call) -> ir.Expression | None:
    if not (
        session_of(cx).folds_attributes and isinstance(callee, Definition) and type(callee.node) is ast.FunctionDef
    ):
        return None
    if callee.module.source.built_in or cx.session.overloads_of(callee) or not all(item.arg for item in node.keywords):
        return None
    return eager.call(cx, cx.session.routine_of(callee), node)


def _call_value(
    cx: Context, info: ConcreteClass, receiver: ir.Expression, value: Any, node: ast.Call, expected: Type | None
) -> ir.Expression:
    """`value` is a function that an attribute of `receiver` holds."""
    span = cx.span(node.func)
    if isinstance(value, partial):
        given = {keyword.arg for keyword in node.keywords}
        leading = [data(cx, item, span) for item in value.args]
        named = {name: data(cx, item, span) for name, item in value.keywords.items() if name not in given}
        if all([*leading, *named.values()]):
            keywords = [ast.keyword(name, known(item)) for name, item in named.items() if item]
            call = ast.Call(
                node.func, [*(known(item) for item in leading if item), *node.args], keywords + node.keywords
            )
            return _call_value(cx, info, receiver, value.func, placed(call, cx.span(node)), expected)
    elif type(value) is BoundMethod and value.receiver is info.instance and type(value.function) is Function:
        return _call_method(cx, info, receiver, getattr(value.function.node, "name", "lambda"), value.function, node)
    elif type(value) is Function and (method := eager.as_method(value, info)):
        return _call_method(cx, info, receiver, "closure", method, node)
    elif entity := _entity(cx, value):
        return _call_eagerly(cx, entity, node) or calls.call_entity(cx, entity, node, expected)
    cx.unsupported(f"calling what `{span.text[:60]}` holds", node.func)
    return abandon(cx, node)
