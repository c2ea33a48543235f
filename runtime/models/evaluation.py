"""The evaluator, with the runtime's operators behind it."""

from __future__ import annotations

from ndscript.frontend.evaluator.evaluator import Evaluator
from ndscript.frontend.evaluator.protocols import Budget, Evaluating, Tensors
from ndscript.frontend.modules.loader import Loader
from ndscript.runtime import PRELUDE
from ndscript.runtime.core.limits import Limits
from ndscript.runtime.dispatch.table import Table


def evaluator_for(loader: Loader, table: Table, is_building: bool, limits: Limits | None = None) -> Evaluating:
    """What `limits` leaves open has the evaluator's own limit."""

    def make_tensors(budget: Budget) -> Tensors:
        from ndscript.runtime.models.tensors import BackEnd

        return BackEnd(budget, table, is_building, limits)

    given = limits or Limits()
    return Evaluator(
        loader, PRELUDE, make_tensors, is_building, steps=given.steps, memory=given.memory, seconds=given.seconds
    )
