"""The statements that hold no others."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import Any

from ndscript.frontend.evaluator.attributes import get_attribute
from ndscript.frontend.evaluator.expressions import OPERATORS, assign, decide, evaluate, mangled
from ndscript.frontend.evaluator.imports import run_import
from ndscript.frontend.evaluator.internals import ABSENT
from ndscript.frontend.evaluator.machine import Frame, Machine, RaisedError, Undecided
from ndscript.frontend.evaluator.objects import set_attribute
from ndscript.frontend.evaluator.operations import get_item, set_item
from ndscript.frontend.evaluator.operators import in_place
from ndscript.frontend.evaluator.values import Class, Instance, Unknown
from ndscript.frontend.evaluator.variables import declare, store


def _expression(machine: Machine, frame: Frame, node: ast.Expr) -> None:
    if type(value := evaluate(machine, frame, node.value)) is Unknown and type(node.value) is ast.Call:
        machine.depend_on(value)  # It was called for its effect.


def _assign(machine: Machine, frame: Frame, node: ast.Assign) -> None:
    value = evaluate(machine, frame, node.value)
    for target in node.targets:
        assign(machine, frame, target, value)


def _annotated(machine: Machine, frame: Frame, node: ast.AnnAssign) -> None:
    if frame.owner and frame.scope and frame.scope.variables is frame.owner.namespace and type(node.target) is ast.Name:
        frame.owner.annotations[node.target.id] = node.annotation
    if node.value:
        assign(machine, frame, node.target, evaluate(machine, frame, node.value))


def _augmented(machine: Machine, frame: Frame, node: ast.AugAssign) -> None:
    def updated(old: Any) -> Any:
        try:
            return in_place(machine, OPERATORS[type(node.op)], old, evaluate(machine, frame, node.value))
        except Undecided as undecided:
            return undecided.unknown

    target = node.target
    if isinstance(target, ast.Name):
        store(machine, frame, target.id, updated(evaluate(machine, frame, target)))
    elif isinstance(target, ast.Attribute):
        owner, name = evaluate(machine, frame, target.value), mangled(frame, target.attr)
        set_attribute(machine, owner, name, updated(get_attribute(machine, owner, name)))
    else:
        owner, index = evaluate(machine, frame, target.value), evaluate(machine, frame, target.slice)
        set_item(machine, owner, index, updated(get_item(machine, owner, index)))


def _return(machine: Machine, frame: Frame, node: ast.Return) -> type[ast.stmt]:
    frame.result = evaluate(machine, frame, node.value) if node.value else None
    return ast.Return


def _raise(machine: Machine, frame: Frame, node: ast.Raise) -> None:
    if node.exc is None:
        raise frame.handling or RuntimeError("No active exception to reraise")
    value = evaluate(machine, frame, node.exc)
    value = machine.apply(value) if type(value) in (type, Class) else value
    if type(value) is Unknown:
        value = Exception(value)
    if not isinstance(value, BaseException | Instance):
        raise TypeError("exceptions must derive from BaseException")
    raise RaisedError(value, machine.trace())


def _assert(machine: Machine, frame: Frame, node: ast.Assert) -> None:
    verdict = decide(machine, frame, node.test)
    if isinstance(verdict, Unknown):
        machine.guesses += 1
    elif not verdict:
        raise AssertionError(*([evaluate(machine, frame, node.msg)] if node.msg else []))


def _delete(machine: Machine, frame: Frame, node: ast.Delete) -> None:
    for target in node.targets:
        assign(machine, frame, target, ABSENT)


SIMPLE: dict[type, Callable[[Machine, Frame, Any], type[ast.stmt] | None]] = {
    ast.Expr: _expression,
    ast.Assign: _assign,
    ast.AnnAssign: _annotated,
    ast.AugAssign: _augmented,
    ast.Return: _return,
    ast.Raise: _raise,
    ast.Assert: _assert,
    ast.Delete: _delete,
    ast.Import: run_import,
    ast.ImportFrom: run_import,
    ast.Global: lambda machine, frame, node: declare(frame, node.names, True),
    ast.Nonlocal: lambda machine, frame, node: declare(frame, node.names, False),
    ast.Pass: lambda machine, frame, node: None,
    ast.Break: lambda machine, frame, node: ast.Break,
    ast.Continue: lambda machine, frame, node: ast.Continue,
}
