"""The names of a program that is running, for `@ndscript.script`. They mean what they mean to Python now."""

from __future__ import annotations

import ast
from typing import Any

from ndscript.frontend.evaluator.imports import imported
from ndscript.frontend.evaluator.internals import ABSENT
from ndscript.frontend.evaluator.machine import Frame, Machine
from ndscript.frontend.evaluator.statements import finish, run_block
from ndscript.frontend.evaluator.values import Scope
from ndscript.frontend.modules.index import Assigned, Definition, Imported, Module
from ndscript.frontend.modules.live import LiveModule


class LiveNames:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._values: dict[ast.AST, Any] = {}

    def value(self, module: LiveModule, name: str) -> Any:
        """`ABSENT` where the top of the file says as much."""
        found = module.lookup(name)
        if name not in module.known or (not module.outer and found == Module.lookup(module, name)):
            return ABSENT
        if isinstance(found, Imported):
            return imported(self._machine, module, found, None, False)
        if isinstance(found, Assigned):
            assignment = ast.copy_location(ast.Assign([ast.Name(name, ast.Store())], found.value), found.value)
            return self._bound(module, assignment, found.value, name)
        if isinstance(found, Definition):
            return self._bound(found.module, found.node, found.node, found.node.name)
        return self._machine.unknown(f"`{name}` holds a value of the host's that is no constant")

    def _bound(self, module: Module, statement: ast.stmt, key: ast.AST, name: str) -> Any:
        """What `statement` binds. It runs once, and what it defines sees only the names of `module`."""
        if key not in self._values:
            self._values[key] = self._machine.unknown(f"`{name}` is used before it is defined")
            frame = Frame(module, len(module.pieces), scope := Scope({}, None), statement)
            frame.closure = None
            self._machine.frames.append(frame)
            try:
                finish(run_block(self._machine, frame, [statement]))
            finally:
                self._machine.frames.pop()
                del self._values[key]
            self._values[key] = scope.variables[name]
        return self._values[key]
