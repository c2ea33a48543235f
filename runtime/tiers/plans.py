"""The plans of one function's runs: when one is made, and the way from it back to bytecode."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np

from ndscript.frontend.rendering import harmless
from ndscript.runtime.bytecode.linker import Linker
from ndscript.runtime.core.meter import metered
from ndscript.runtime.core.values import Array
from ndscript.runtime.errors import Stopped
from ndscript.runtime.mir.nodes import Function
from ndscript.runtime.mir.spans import line_of
from ndscript.runtime.native.fusion.planner import Planner, UnplannableError
from ndscript.runtime.native.fusion.program import Program
from ndscript.runtime.native.fusion.proxies import History
from ndscript.runtime.native.fusion.runs import Attempt, Outliner, Run
from ndscript.runtime.passes.profile import tensor_sizes
from ndscript.runtime.tiers.log import LOG, or_as_it_is, title_of
from ndscript.runtime.tiers.worker import CALLER, Task

_MOST_PLANS = 16
_PATIENCE = 8  # So many more calls may give up than succeed.


class Plans:
    """A run gets plans if it computes on a tensor of at least `least` elements, or on one whose size is not known."""

    def __init__(self, linker: Linker, function: Function, least: int, is_forced: bool) -> None:
        self._linker, self._function, self._least, self._is_forced = linker, function, least, is_forced
        self._tasks: list[Task] = []
        self._workspaces: list[Array] = []

    def outlined(self) -> Function | None:
        """None if it has no such run."""
        outlined = Outliner(self.attempt_for, self._linker.context.limits is not None).outlined(self._function)
        return outlined if self._tasks else None

    def is_compiling(self) -> bool:
        return any(task.is_pending for task in self._tasks)

    def attempt_for(self, run: Run) -> Attempt | None:
        if not any(size is None or size >= self._least for size in tensor_sizes(run.operations)):
            return None
        self._tasks.append(task := Task())
        plans, history = list[Attempt](), History()
        tries, credit = _MOST_PLANS, _PATIENCE

        def add(arguments: Sequence[Any]) -> None:
            nonlocal tries
            tries -= 1
            with or_as_it_is(self._function.source):
                plans[:0] = self._planned(run, history, arguments)

        def attempt(*arguments: Any, may_plan: bool = True) -> tuple[Any, ...] | None:
            nonlocal tries, credit
            try:
                for plan in plans:
                    if outcome := plan(*arguments):
                        credit += credit < _PATIENCE
                        return outcome
            except (Exception, Stopped):  # The run itself will meet it, and know where.
                LOG.debug("%s gave a call up to the bytecode", self._function.source.name, exc_info=True)
                credit -= not self._is_forced
                if credit < 0:
                    tries, plans[:] = 0, []
                return None
            if tries <= 0 or not may_plan:
                return None
            at_once = self._is_forced or CALLER.is_waiting
            task.start(partial(add, [given[:] if type(given) is list else given for given in arguments]), at_once)
            return attempt(*arguments, may_plan=False) if at_once else None

        return attempt

    def _planned(self, run: Run, history: History, arguments: Sequence[Any]) -> list[Attempt]:
        began, context = perf_counter(), self._linker.context
        program = Program(self._linker.switches.thread_count(), context.limits is not None, self._workspaces)
        planner = Planner(run, program, history, context)
        try:
            with np.errstate(all="ignore"):
                plan = metered(planner.plan, context.limits)(arguments)
        except (UnplannableError, Stopped):
            return []
        launches, called = sum(len(segment.added) for segment in program.segments), dict.fromkeys(planner.called)
        if not launches:
            return []
        place = f"{title_of(self._function.source)} from line {line_of(run.operations[0].span)}"
        remark = "; it calls back " + harmless(", ".join(f"`{name}`" for name in called)) if called else ""
        LOG.info("%s is fused into %d launches: planned in %.2f s%s", place, launches, perf_counter() - began, remark)
        return [plan]
