"""Bringing a function or a model up to speed before its first real call, with no trace of the calls that this takes."""

from __future__ import annotations

import inspect
import io
from collections.abc import Callable, Iterator
from contextlib import suppress
from enum import Enum
from functools import partial
from itertools import chain
from time import perf_counter
from typing import Any

import numpy as np

from ndscript.frontend import ir
from ndscript.frontend.ir_walk import Node, walk
from ndscript.runtime.bytecode.linker import Linker
from ndscript.runtime.core.context import redirect_print
from ndscript.runtime.core.instances import ScriptObject
from ndscript.runtime.core.values import Sealed, TensorKeyed
from ndscript.runtime.errors import RunError
from ndscript.runtime.host.conversion import MisfitError, admit_tensor
from ndscript.runtime.tiers.worker import CALLER, waiting
from ndscript.typesys.errors import Error
from ndscript.typesys.types import ClassType

_CALLS_IN_A_ROW = 4  # So that versions are made for the states that follow the present one, too.
_MOST_ROUNDS = 200
# Kernels are traced after some hundred calls, which matters only where those take little time.
_CALLS_TO_TRACE, _SECONDS_TO_TRACE = 500, 2.0


def warm_up(function: Callable[..., Any], /, *arguments: Any, **named: Any) -> None:
    """Returns once calls like `function(*arguments)` run at full speed.

    It makes such calls, and then puts the arguments, the model's state and the random generator back as they were.
    No other thread may be using those meanwhile. An error of the first call is raised.
    """
    linker, call = linker_of(function), partial(function, *arguments, **named)
    _refuse_hidden_state(linker, function)
    generator = linker.context.generator.bit_generator
    for node in _nodes_of(linker):
        if type(node) is ir.Constant:
            linker.classes.materialised(node.value)
    roots = [getattr(function, "__self__", function), arguments, [*named.values()], *linker.constants]
    undoing: list[Callable[[], object]] = [
        *_snapshot(roots, linker),
        partial(setattr, generator, "state", generator.state),
    ]
    began = perf_counter()
    with waiting(for_warming_up=True), redirect_print(_Discarding()):
        for rounds in range(1, _MOST_ROUNDS):
            CALLER.has_changed = False
            try:
                call()
                with suppress(RunError):  # As where a cache has filled up.
                    for _ in range(_CALLS_IN_A_ROW - 1):
                        call()
            finally:
                for undo in undoing:
                    undo()
            is_traced = rounds * _CALLS_IN_A_ROW > _CALLS_TO_TRACE or perf_counter() - began > _SECONDS_TO_TRACE
            if is_traced and not CALLER.has_changed:
                break


class _Discarding(io.StringIO):
    def write(self, text: str) -> int:
        return len(text)


def linker_of(function: Any) -> Linker:
    method = type(function).__call__ if isinstance(function, ScriptObject) else getattr(function, "__func__", function)
    archive = getattr(type(function), "__archive__", None)
    linker = archive.linker if archive else getattr(method, "_linker", None)
    if not (isinstance(linker, Linker) and callable(function)):
        raise Error(f"`warm_up` takes a compiled function, a model or a method of one, not `{type(function).__name__}`")
    return linker


def _nodes_of(linker: Linker) -> Iterator[Node]:
    return (node for function in linker.program.functions for node in walk(function.body))


def _refuse_hidden_state(linker: Linker, function: Any) -> None:
    inspect.signature(getattr(function, "forward", function))  # An archive's method is checked only now.
    for node in _nodes_of(linker):
        if type(node) is ir.OperatorCall and node.operator.instance() is not node.operator:
            raise Error(f"`warm_up` cannot put back the state of the operator `{node.operator.schema.name}`")


def _snapshot(roots: list[Any], linker: Linker) -> Iterator[Callable[[], object]]:
    """For each value that a call could change, what puts it back."""
    pending, seen = list(roots), dict[int, object]()
    while pending:
        if id(value := pending.pop()) in seen:
            continue
        seen[id(value)] = value
        if isinstance(value, linker.program.host_classes):
            raise Error(f"`warm_up` cannot put back the state of an object of the class `{type(value).__name__}`")
        if isinstance(value, list | set | dict | TensorKeyed):
            items = list(value.items() if isinstance(value, dict | TensorKeyed) else value)
            pending += items
            yield partial(_refill, value, items)
        elif isinstance(value, tuple):
            pending += value
        elif hasattr(type(value), "__array__") or hasattr(type(value), "__dlpack__"):
            with suppress(MisfitError):  # The call will say what is wrong with it.
                if not isinstance(value, Sealed | np.generic):
                    array = np.asarray(value) if isinstance(value, np.ndarray) else admit_tensor(value)
                    yield from [partial(np.copyto, array, array.copy("K"))] if array.flags.writeable else ()
        elif isinstance(value, ScriptObject) or type(value).__name__ in {known.name for known in _classes_of(linker)}:
            pending += [vars(value)] if hasattr(value, "__dict__") and not isinstance(value, Enum) else ()


def _classes_of(linker: Linker) -> Iterator[ClassType]:
    return (type_ for type_ in linker.program.classes if isinstance(type_, ClassType))


def _refill(container: Any, items: list[Any]) -> None:
    is_mapping = isinstance(container, dict | TensorKeyed)
    found = list(container.items() if is_mapping else container)
    pairs = zip(chain(*found), chain(*items)) if is_mapping else zip(found, items)
    if len(found) == len(items) and all(now is before for now, before in pairs):
        return
    container.clear()
    if is_mapping:
        for key, item in items:
            container[key] = item
    else:
        container.extend(items) if isinstance(container, list) else container.update(items)
