"""The evaluator, with the runtime's operators behind it."""

from __future__ import annotations

import ast
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any

from ndscript.frontend.evaluator.evaluator import Evaluator
from ndscript.frontend.evaluator.protocols import Budget, Evaluating, EvaluationError, Tensors
from ndscript.frontend.evaluator.values import Tensor
from ndscript.frontend.modules.index import Module
from ndscript.frontend.modules.loader import Loader
from ndscript.runtime import PRELUDE
from ndscript.runtime.core.limits import Limits
from ndscript.runtime.dispatch.table import Table

_CONSTANT_LIMITS = Limits(memory=1 << 28)


def evaluator_for(loader: Loader, table: Table, is_building: bool, limits: Limits | None = None) -> Evaluating:
    """What `limits` leaves open has the evaluator's own limit."""
    return (_WithTensors if is_building else _ForChecks)(loader, table, is_building, limits)


class _WithTensors(Evaluator):
    def __init__(self, loader: Loader, table: Table, is_building: bool, limits: Limits | None) -> None:
        def make_tensors(budget: Budget) -> Tensors:
            from ndscript.runtime.models.tensors import BackEnd

            return BackEnd(budget, table, is_building, limits)

        given = limits or Limits()
        super().__init__(
            loader, PRELUDE, make_tensors, is_building, steps=given.steps, memory=given.memory, seconds=given.seconds
        )
        self._setting = loader, table


class _ForChecks(_WithTensors):
    """A tensor that a script reads as a constant needs its elements, so a large or random one is built after all."""

    @cached_property
    def _builder(self) -> Evaluating:
        return _WithTensors(*self._setting, True, _CONSTANT_LIMITS)

    def global_value(self, module: Module, name: str, before: int | None = None) -> Any:
        return _whole(
            super().global_value(module, name, before), lambda: self._builder.global_value(module, name, before)
        )

    def evaluate(self, module: Module, node: ast.expr, before: int | None = None) -> Any:
        return _whole(super().evaluate(module, node, before), lambda: self._builder.evaluate(module, node, before))


def _whole(value: Any, build: Callable[[], Any]) -> Any:
    items = value.values() if type(value) is dict else value if type(value) in (list, tuple) else [value]
    if any(type(item) is Tensor and item.array is None and item.shape is not None for item in items):
        with suppress(EvaluationError):
            return build()
    return value
