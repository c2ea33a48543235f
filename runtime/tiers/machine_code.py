"""The machine code of one function, loop or callee, and the way from it back to bytecode."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from time import perf_counter
from typing import Any

from ndscript.frontend.rendering import harmless
from ndscript.runtime.bytecode.linker import Linker
from ndscript.runtime.core.meter import METER
from ndscript.runtime.mir.nodes import Function
from ndscript.runtime.native.entry import assemble, machine_code
from ndscript.runtime.native.journal import MISFIT, OVERDUE, Journal
from ndscript.runtime.native.kinds import Unsupported
from ndscript.runtime.native.obstacles import obstacle_in
from ndscript.runtime.native.regions import Outliner
from ndscript.runtime.passes.pipeline import Optimiser
from ndscript.runtime.tiers.log import LOG, or_as_it_is, title_of
from ndscript.runtime.tiers.worker import CALLER, Task

Code = Callable[..., Any]
_MOST_LAYOUTS = 4
_MOST_REGIONS = 8
_PATIENCE = 8  # So many more calls may give up than succeed.


class MachineCode:
    """It is compiled for the layouts of the containers among the arguments, and again for other layouts."""

    def __init__(self, linker: Linker, optimiser: Optimiser, function: Function, is_forced: bool) -> None:
        self._linker, self._optimiser, self._function, self._is_forced = linker, optimiser, function, is_forced
        self._entries: list[Code] = []
        self._credit = _PATIENCE
        self.task = Task()
        self.attempts = 0
        self.is_refused = self.has_given_up = False

    def add(self, arguments: Sequence[Any]) -> bool:
        source, began, count = self._function.source, perf_counter(), len(self._entries)
        with or_as_it_is(source):
            try:
                assembly = assemble(self._linker, self._optimiser, self._function, arguments)
                self._entries.append(self._metered(machine_code(assembly)))
                LOG.info(
                    "%s is native: compiled in %.2f s%s", title_of(source), perf_counter() - began, assembly.remark
                )
            except Unsupported as refusal:
                LOG.info("%s stays on bytecode: %s", title_of(source), harmless(f"line {refusal.line}: {refusal}"))
        self.attempts, self.is_refused = self.attempts + 1, not self._entries
        return len(self._entries) > count

    def _metered(self, entry: Code) -> Code:
        if self._linker.context.limits is None:
            return partial(entry, None)

        def metered(*arguments: Any) -> Any:
            result = entry(Journal(meter := METER.get()), *arguments)
            meter.adopt(result, arguments)
            return result

        return metered

    def attempt(self, arguments: Sequence[Any], may_compile: bool = True) -> Any:
        """The result, or `MISFIT`, `GAVE_UP` or `OVERDUE`."""
        for entry in self._entries:
            if type(result := entry(*arguments)) is not object:
                self._credit += self._credit < _PATIENCE
                return result
            if result is not MISFIT:
                LOG.debug("%s gave a call up to the bytecode", self._function.source.name)
                self._credit, self.has_given_up = self._credit - 1, True
                self.is_refused = self._credit < 0 and not self._is_forced
                return result
        if not may_compile or self.attempts >= _MOST_LAYOUTS:
            self.has_given_up |= may_compile
            return MISFIT
        at_once = self._is_forced or CALLER.is_waiting
        self.task.start(partial(self.add, arguments), at_once)
        return self.attempt(arguments, may_compile=False) if at_once else MISFIT

    def with_fallback(self, bytecode: Code, retire: Callable[[], None], in_slices: Code) -> Code:
        attempt = self.attempt

        def call(*arguments: Any) -> Any:
            if type(result := attempt(arguments)) is not object:
                return result
            if self.is_refused:
                retire()
            return (in_slices if result is OVERDUE else bytecode)(*arguments)

        return call


class Regions:
    """The loops and callees of one function. Each is compiled when it is reached, unless one around it will be."""

    def __init__(self, linker: Linker, optimiser: Optimiser, is_forced: bool) -> None:
        self._make = partial(MachineCode, linker, optimiser, is_forced=is_forced)
        self._codes: dict[object, MachineCode] = {}  # By their attempts.

    def outlined(self, function: Function) -> Function | None:
        """None if it has no region."""
        outlined = Outliner(self._attempt_for, lambda operations: not obstacle_in(operations)).outlined(function)
        return outlined if self._codes else None

    def is_compiling(self) -> bool:
        return any(code.task.is_pending for code in self._codes.values())

    def _has_room(self) -> bool:
        return sum(bool(code.attempts or code.task.is_pending) for code in self._codes.values()) < _MOST_REGIONS

    def _attempt_for(self, region: Function, around: object) -> Callable[[Sequence[Any]], Any]:
        code, outer = self._make(region), self._codes.get(around)

        def attempt(arguments: Sequence[Any]) -> Any:
            if code.is_refused:
                return None
            if not (code.attempts or code.task.is_pending):
                if outer and not (outer.is_refused or outer.has_given_up):
                    return None
                code.is_refused = not self._has_room()
            outcome = code.attempt(arguments, may_compile=not code.is_refused)
            return outcome if type(outcome) is tuple else None

        self._codes[attempt] = code
        return attempt
