"""The special forms of an archive's code, and its statements."""

from __future__ import annotations

import ast
from typing import cast

from ndscript.frontend import ir
from ndscript.frontend.archives.declarations import ArchivedClass
from ndscript.frontend.archives.dialect import CONSTANT, NEW, SUBMODULE, Guarded
from ndscript.frontend.archives.state import BaseArchiveSession
from ndscript.frontend.checker import assignment, conversion, names, objects, subscripts, typing_forms, variables
from ndscript.frontend.checker.bodies import raising
from ndscript.frontend.checker.context import FORMS, STATEMENTS, Context, after, failed, head_of, held, literal, rule
from ndscript.frontend.checker.entities import Builtin
from ndscript.frontend.checker.flow import Binding
from ndscript.frontend.checker.reflection import takes, tested_type
from ndscript.frontend.modules.index import Definition
from ndscript.frontend.source import Span
from ndscript.typesys import types
from ndscript.typesys.relations import is_subtype
from ndscript.typesys.types import ERROR, INT, STR, ClassType, Type

# The names that an archive has besides those of any script.
NAMES = {
    "annotate": "torch.jit.annotate",
    "fork": "torch.jit.fork",
    "Future": "torch.jit.Future",
    "Final": "typing.Final",
    "Generator": "torch.Generator",
    "set_grad_enabled": "torch.set_grad_enabled",  # For `with`, in the code of an exported program.
    **{name: f"archive.{name}" for name in ("unchecked_cast", "uninitialized", "setattr", "awaitable")},
    **{name: name for name in (CONSTANT, NEW, SUBMODULE)},
}
_ZEROS: dict[Type, object] = {INT: 0, types.FLOAT: 0.0, types.BOOL: False, STR: ""}


def session_of(cx: Context) -> BaseArchiveSession:
    return cast(BaseArchiveSession, cx.session)


def lacking(cx: Context, name: str, message: str, span: Span) -> ir.Expression:
    """What we cannot run has no type to go on with, so the statement that it is in fails, if it is reached."""
    session = session_of(cx)
    session.missing.add(name)
    session.lacking = session.lacking or message
    return cx.report("missing-operator", message, span, severity="warning", help="the call fails if it is reached")


@rule(STATEMENTS, Guarded)
def _guarded(cx: Context, node: Guarded) -> None:
    session, statement, start = session_of(cx), node.statement, len(cx.body)
    if _names_a_function(cx, statement) or _makes_a_custom_object(cx, statement):
        return
    around, session.lacking = session.lacking, None
    if check := STATEMENTS.get(type(statement)):
        check(cx, statement)
    else:
        cx.unsupported("this statement", head_of(cx.span(node)))
    if session.lacking:
        span = head_of(cx.span(node))
        cx.body[start:] = [raising("NotImplementedError", [literal(session.lacking, span)], span)]
        cx.flow.reachable = False
    session.lacking = around


def _names_a_function(cx: Context, statement: ast.stmt) -> bool:
    """`_0 = __torch__.a.f` only gives a name, so that `f` is checked only if a live branch calls it."""
    match statement:
        case ast.Assign([ast.Name() as target], ast.Name() as value):
            if isinstance(entity := names.resolve(cx, value), Definition):
                _give_meaning(cx, target, entity)
                return True
    return False


def _give_meaning(cx: Context, target: ast.Name, meaning: object) -> None:
    binding = Binding(ERROR, ERROR, cx.span(target), cx.depth, meaning=meaning)
    variables.bind(cx, variables.variable_for(cx, target.id), binding)


def _makes_a_custom_object(cx: Context, statement: ast.stmt) -> bool:
    """A host's class is called, where torch writes `x = C.__new__(C)` and then `(x).__init__(...)`."""
    match statement:
        case ast.Assign([ast.Name() as target], ast.Call(ast.Name(form), [ast.Name(written)])) if form == NEW:
            if cx.session.operators.custom_class(path := written.removeprefix("__torch__.")):
                _give_meaning(cx, target, Builtin(path))
                return True
        case ast.Assign(value=ast.Call(ast.Attribute(ast.Name() as owner, "__init__")) as call) | ast.Expr(
            ast.Call(ast.Attribute(ast.Name() as owner, "__init__")) as call
        ) if cx.session.operators.custom_class(names.path_of(cx, owner) or ""):
            instance = cx.expression(ast.copy_location(ast.Call(owner, call.args, call.keywords), call))
            cx.flow.set(variables.variable_for(cx, owner.id), None)
            assignment.assign(cx, owner, instance)
            for result in getattr(statement, "targets", ()):
                assignment.assign(cx, result, literal(None, instance.span))
            return True
    return False


@rule(FORMS, "archive.unchecked_cast")
def _cast(cx: Context, node: ast.Call, expected: Type | None) -> ir.Expression:
    """We do check it, wherever the tests before it have not shown it to hold."""
    if not takes(cx, node, 2):
        return failed(cx.span(node))
    is_bare = getattr(node.args[0], "id", "") in ("list", "tuple")
    wanted = (tested_type if is_bare else typing_forms.plain_type)(cx, node.args[0])
    value = cx.expression(node.args[1])
    if isinstance(value.type, ClassType):
        cx.session.infer_interface_methods(value.type)
    return ir.Cast(wanted, cx.span(node), value, checked=not is_subtype(value.type, wanted))


@rule(FORMS, "archive.uninitialized")
def _uninitialized(cx: Context, node: ast.Call, expected: Type | None) -> ir.Expression:
    span = cx.span(node)
    if not takes(cx, node, 1):
        return failed(span)
    type_ = typing_forms.plain_type(cx, node.args[0])
    return ir.Cast(type_, span, literal(_ZEROS.get(type_), span))


@rule(FORMS, CONSTANT)
def _constant(cx: Context, node: ast.Call, expected: Type | None) -> ir.Expression:
    name, span = getattr(node.args[0], "id", ""), cx.span(node)
    if name not in session_of(cx).pool:
        return cx.report("undefined-name", f"the archive has no constant `{name[:40]}`", span)
    type_, value = session_of(cx).pool[name]
    return ir.Constant(type_, span, value)


@rule(FORMS, NEW)
def _new(cx: Context, node: ast.Call, expected: Type | None) -> ir.Expression:
    span = cx.span(node)
    if not takes(cx, node, 1):
        return failed(span)
    type_ = typing_forms.plain_type(cx, node.args[0])
    if type_ is ERROR or (isinstance(type_, ClassType) and type_ in cx.session.infos):
        return ir.New(type_, span, [])
    name = getattr(type_, "qualified_name", str(type_)).removeprefix("__torch__.")
    return lacking(cx, name, f"ndscript has no class `{name}`; a custom one comes from `libraries=`", span)


@rule(FORMS, "archive.awaitable")
def _awaitable(cx: Context, node: ast.Call, expected: Type | None) -> ir.Expression:
    return lacking(cx, "prim::awaitable", "ndscript does not implement the operator prim::awaitable", cx.span(node))


@rule(FORMS, "archive.setattr")
def _setattr(cx: Context, node: ast.Call, expected: Type | None) -> ir.Expression:
    span = cx.span(node)
    match node.args:
        case [owner, ast.Constant(str(name)), value] if not node.keywords:
            body = cx.collect(lambda: objects.set_attribute(cx, cx.expression(owner), name, cx.expression(value), span))
            return after(body, literal(None, span))
    return cx.report("not-constant", "`setattr` takes an object, a constant string and a value", span)


@rule(FORMS, SUBMODULE)
def _submodule(cx: Context, node: ast.Call, expected: Type | None) -> ir.Expression:
    """`layer: Interface = layers[key]` picks from a `ModuleList` or a `ModuleDict` at run time."""
    span, owner = cx.span(node), cx.expression(node.args[0])
    info = cx.session.infos.get(owner.type)
    if not (isinstance(info, ArchivedClass) and info.is_module and expected):
        return subscripts.get_item(cx, owner, subscripts.indices(cx, owner, node.args[1]), span)
    body: ir.Body = []
    owner, key = held(owner, body), cx.expression(node.args[1])
    members = {
        name: conversion.coerce(cx, ir.GetAttribute(type_, span, owner, name), expected, "assignment-type", f"`{name}`")
        for name, type_ in info.attributes.items()
        if isinstance(type_, ClassType)
    }
    table: ir.Expression = ir.Collection(types.ListType(expected), span, list(members.values()))
    if key.type is STR:
        items = [item for name, member in members.items() for item in (literal(name, span), member)]
        table = ir.Dictionary(types.DictType(STR, expected), span, items)
    return after(body, subscripts.get_item(cx, table, [key], span))
