"""One place that calls a kernel: when it is traced, and where the calls go that no tape serves."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from types import CodeType, FunctionType
from typing import Any

from ndscript.runtime.bytecode.tracing.arguments import Arguments
from ndscript.runtime.bytecode.tracing.calls import followed
from ndscript.runtime.bytecode.tracing.nesting import leaves, variables_in
from ndscript.runtime.bytecode.tracing.planning import planned
from ndscript.runtime.bytecode.tracing.proxies import is_lent
from ndscript.runtime.bytecode.tracing.replays import Program, anew, passing_on, replaying
from ndscript.runtime.bytecode.tracing.tape import Line, Tape, Untraceable
from ndscript.runtime.bytecode.tracing.workspace import Workspace
from ndscript.typesys.shapes.facts import Fact

Kernel = Callable[..., Any]
_WORTH_TRACING, _EVERY = 384, 48  # Calls, and how far apart those are that are looked at.
_MOST_TAPES, _ATTEMPTS = 8, 4


class Site:
    """`call` does what `kernel` does. `facts` and `written` are those of `Arguments`.

    An `eager` site traces every call that no tape serves, which is for tests.
    """

    def __init__(self, kernel: Kernel, facts: Sequence[Fact], written: Sequence[int], eager: bool) -> None:
        self._kernel, self._may_write, self._eager = kernel, bool(written), eager
        self._arguments = Arguments(facts, written)
        self._names: dict[str, Any] = {"miss": self._missed, "kernel": kernel}
        self.call = FunctionType(passing_on(self._arguments.names), self._names)
        self._misses = self._tapes = 0
        self._is_widened = True
        self._lock = threading.Lock()

    def _missed(self, *arguments: Any) -> Any:
        self._misses += 1
        if (self._eager or not self._misses % _EVERY) and self._lock.acquire(blocking=False):
            try:
                if self._look_at(arguments) and self._eager:
                    return self.call(*arguments)
            finally:
                self._lock.release()
        return self._kernel(*arguments)

    def _look_at(self, arguments: tuple[Any, ...]) -> bool:
        """Tells whether that has led to a new tape."""
        self._is_widened |= self._arguments.note(arguments)
        if not self._eager and self._misses < _WORTH_TRACING * (1 + self._tapes):
            return False
        self._misses, self._tapes = 0, self._tapes + 1
        is_traced = self._trace(arguments)
        if not self._eager and (not is_traced or self._tapes == _MOST_TAPES):
            self._names["miss"] = self._kernel
        return is_traced

    def _trace(self, arguments: tuple[Any, ...]) -> bool:
        # Unless this tape assumes less than the one before, it is for other calls, and that one stays behind it.
        behind = "miss" if self._is_widened else f"earlier{self._tapes}"

        def prepare() -> tuple[Tape, list[Any]]:
            tape = Tape(f"v{self._tapes}_", self._may_write)
            if not variables_in(made := self._arguments.stand_ins(tape, arguments)):
                tape.begin_constant()
            return tape, made

        try:
            if (found := followed(self._kernel, prepare, _ATTEMPTS)) is None:
                return False
            tape, result = found
            if any(is_lent(leaf) for leaf in leaves(result)) and not self._may_write:  # Every call would give this one.
                return False
            code, names = self._compiled(tape, tape.lines(anew(tape, result), variables_in(result)), arguments, behind)
        except (Untraceable, Exception):  # The kernel is as right, whatever has gone wrong here.
            return False
        self._names.update(names)
        self._names[f"earlier{self._tapes}"] = FunctionType(self.call.__code__, self._names)
        self.call.__code__, self._is_widened = code, False
        return True

    def _compiled(
        self, tape: Tape, lines: list[Line], given: tuple[Any, ...], behind: str
    ) -> tuple[CodeType, dict[str, Any]]:
        plan, parameters = planned(tape, lines, Workspace()), self._arguments.names
        fitted = Program(plan, parameters, behind).fitted(given) if plan.saving > 0 or self._eager else None
        return fitted or (replaying(lines, parameters, behind), tape.names)
