"""Where a name is read and written."""

from __future__ import annotations

from typing import Any

from ndscript.frontend.evaluator.internals import ABSENT
from ndscript.frontend.evaluator.machine import Frame, Machine


def load(machine: Machine, frame: Frame, name: str) -> Any:
    scope = frame.declared.get(name, frame.scope) if frame.declared else frame.scope
    while scope is not None:
        if name in scope.variables:
            return scope.variables[name]
        scope = scope.outer
    return machine.load_global(frame, name)


def store(machine: Machine, frame: Frame, name: str, value: Any) -> None:
    """`ABSENT` deletes the variable."""
    scope = frame.declared.get(name, frame.scope) if frame.declared else frame.scope
    if scope is None:
        machine.store_global(frame.module, name, value)
    elif value is ABSENT:
        scope.variables.pop(name, None)
    else:
        scope.variables[name] = value


def declare(frame: Frame, names: list[str], is_global: bool) -> None:
    for name in names:
        scope = None if is_global or frame.scope is None else frame.scope.outer
        while scope and scope.outer and name not in scope.variables:
            scope = scope.outer
        frame.declared[name] = scope
