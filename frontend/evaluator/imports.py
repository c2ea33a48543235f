"""Import statements. At the top of a file one waits until its name is used, unless a `try` asks whether it fails."""

from __future__ import annotations

import ast
from functools import partial
from typing import Any

from ndscript.frontend.evaluator.internals import Deferred, Package
from ndscript.frontend.evaluator.machine import Frame, Machine, span_of
from ndscript.frontend.evaluator.values import Unknown
from ndscript.frontend.evaluator.variables import store
from ndscript.frontend.modules.index import Imported, Module, imports
from ndscript.frontend.source import Span


def imported(machine: Machine, importer: Module, what: Imported, span: Span | None, is_tried: bool) -> Any:
    """Outside a `try`, what is missing is unknown: it may well be installed where the program runs."""
    module = machine.import_module(importer, what.module_name, what.level)
    if module is None:
        if is_tried:
            machine.has_missed_module = True
            raise ModuleNotFoundError(f"No module named '{what.module_name}'")
        return Unknown(f"the module `{what.module_name}` is not found", span)
    if what.attribute is None:
        return module
    if type(module) is Package and machine.file_of(module) is importer:
        if inner := machine.import_module(importer, what.attribute, 1):
            return inner
    try:
        return machine.attribute(module, what.attribute)
    except AttributeError:
        if is_tried:
            raise ImportError(f"cannot import name '{what.attribute}' from '{what.module_name}'") from None
        return Unknown(f"`{what.module_name}` has no `{what.attribute}`", span)


def run_import(machine: Machine, frame: Frame, node: ast.Import | ast.ImportFrom) -> None:
    is_tried, span = machine.handlers > 0, span_of(frame.module, node)
    for alias, (name, what) in zip(node.names, imports(node)):
        if is_tried and (name == "*" or isinstance(node, ast.Import)):
            whole = Imported(alias.name, 0, None) if name != "*" else what._replace(attribute=None)
            imported(machine, frame.module, whole, span, True)
        if name != "*":
            resolve = partial(imported, machine, frame.module, what, span, is_tried)
            store(machine, frame, name, resolve() if is_tried or frame.scope else Deferred(resolve))
