"""What eager torch allows and TorchScript does not. These hold in the second attempt at a method."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from copy import copy
from typing import Any

from ndscript.frontend import ir
from ndscript.frontend.checker import objects
from ndscript.frontend.checker.arguments import check_arguments, hints
from ndscript.frontend.checker.context import Context
from ndscript.frontend.checker.definitions import Routine
from ndscript.frontend.checker.syntax_nodes import Known, placed
from ndscript.frontend.evaluator.values import Function, Instance, Tensor
from ndscript.frontend.models.concrete import ConcreteClass
from ndscript.frontend.models.state import BaseModelSession
from ndscript.frontend.source import Span
from ndscript.typesys.relations import is_subtype
from ndscript.typesys.types import FLOAT, INT, Type

_AS_METHOD = "as a method"  # No attribute of a function can have this name.


def open_parameters(routine: Routine) -> dict[str, Type]:
    """Those without an annotation, with the types that TorchScript gives them."""
    arguments = routine.node.args
    written = (*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs)
    names = {item.arg for item in written if not (item.annotation or item.type_comment or routine.node.type_comment)}
    parameters = routine.function.parameters[routine.role == "method" :]
    return {part.variable.name: part.type for part in parameters if part.variable.name in names}


def misfits(routine: Routine, positional: list[Type], named: Mapping[str, Type]) -> dict[str, Type]:
    """The open parameters that these arguments do not fit, with the types of the arguments."""
    parameters = routine.function.parameters[routine.role == "method" :]
    leading = (part.variable.name for part in parameters if part.kind in ("positional", "either"))
    given, usual = {**dict(zip(leading, positional)), **named}, open_parameters(routine)
    return {
        name: type_
        for name, type_ in given.items()
        if name in usual and not (is_subtype(type_, usual[name]) or (type_, usual[name]) == (INT, FLOAT))
    }


def annotated(node: ast.FunctionDef, kinds: Mapping[str, Type]) -> ast.FunctionDef:
    """With these types for some parameters, which lose their defaults."""

    def changed(item: ast.arg) -> ast.arg:
        written = ast.copy_location(Known(kinds[item.arg]), item) if item.arg in kinds else item.annotation
        return ast.copy_location(ast.arg(item.arg, written, item.type_comment), item)

    def kept(items: list[ast.arg], defaults: list[Any]) -> list[Any]:
        return [None if item.arg in kinds else default for item, default in zip(items[-len(defaults) :], defaults)]

    header, old = copy(node), node.args
    header.args = new = copy(old)
    new.posonlyargs, new.args, new.kwonlyargs = ([*map(changed, items)] for items in _groups(old))
    new.defaults = kept([*old.posonlyargs, *old.args], old.defaults)
    new.kw_defaults = kept(old.kwonlyargs, old.kw_defaults)
    return header


def _groups(arguments: ast.arguments) -> tuple[list[ast.arg], ...]:
    return arguments.posonlyargs, arguments.args, arguments.kwonlyargs


def call(cx: Context, routine: Routine, node: ast.Call, receiver: ir.Expression | None = None) -> ir.Expression:
    """A parameter without an annotation takes the type of its argument, if the callee checks with that."""
    assert isinstance(cx.session, BaseModelSession)
    given = check_arguments(cx, node, hints(routine.function.parameters[bool(receiver) :]))
    if not any(isinstance(value, ir.Spread) for value in given.positional):
        named = {keyword.name: keyword.value.type for keyword in given.keywords}
        if kinds := misfits(routine, [value.type for value in given.positional], named):
            routine = cx.session.specialised(routine, kinds) or routine
    return objects.call_routine(cx, routine, given, cx.span(node), receiver)


def as_method(function: Function, info: ConcreteClass) -> Function | None:
    """A closure of the constructor that uses `self`, or another name for one of its submodules or tensors."""
    if _AS_METHOD not in function.attributes:
        function.attributes[_AS_METHOD] = _with_receiver(function, info)
    found: Function | None = function.attributes[_AS_METHOD]
    return found


def _with_receiver(function: Function, info: ConcreteClass) -> Function | None:
    node, captured = function.node, function.scope.variables if function.scope else {}
    own = {item.arg for group in _groups(node.args) for item in group}
    used = dict.fromkeys(part.id for part in ast.walk(node) if isinstance(part, ast.Name) and part.id not in own)
    held = {id(value): name for name, value in info.values.items() if type(value) in (Instance, Tensor)}
    receiver, aliases = "the module", list[ast.stmt]()
    for name in (name for name in used if name in captured):
        value: ast.expr = ast.Name(receiver, ast.Load())
        if id(captured[name]) in held:
            value = ast.Attribute(value, held[id(captured[name])], ast.Load())
        elif captured[name] is not info.instance:
            continue
        aliases.append(ast.Assign([ast.Name(name, ast.Store())], value))
    if not aliases:
        return None
    method, arguments = copy(function), copy(node.args)
    arguments.posonlyargs = [ast.arg(receiver), *arguments.posonlyargs]
    body = [ast.Return(node.body)] if isinstance(node, ast.Lambda) else node.body
    span = Span(function.module.source, node.lineno, node.col_offset, node.end_lineno or 0, node.end_col_offset or 0)
    method.attributes = {}
    method.node = placed(ast.FunctionDef("closure", arguments, [*aliases, *body], [], None, None), span)
    return method
