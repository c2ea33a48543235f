"""Several statements on one tape, where the tensors between them can stay in a workspace."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from types import FunctionType
from typing import Any

from ndscript.runtime.tracing.arguments import Arguments
from ndscript.runtime.tracing.calls import followed
from ndscript.runtime.tracing.nesting import leaves, variables_in
from ndscript.runtime.tracing.planning import planned
from ndscript.runtime.tracing.replays import Program, anew, passing_on
from ndscript.runtime.tracing.rewriting import Generated
from ndscript.runtime.tracing.shelves import Shelf
from ndscript.runtime.tracing.standins import is_lent
from ndscript.runtime.tracing.tape import LONGEST, Tape, Untraceable
from ndscript.runtime.tracing.workspace import Workspace
from ndscript.typesys.shapes.facts import Fact

_WORTH_TRACING, _EVERY = 192, 19  # Before the sites within it would be. The step is prime, as few cycles are.
_MOST_TRACES = 8
_RARE = 8  # A tape that fails less than once in so many calls is still worth having.
_CALL, _SITE = 4, 3  # In the units of `Plan.saving`.


def _lists_in(value: Any) -> Iterator[list[Any]]:
    if type(value) is list:
        yield value
    for item in value if isinstance(value, list | tuple) else ():
        yield from _lists_in(item)


class Replay:
    """`call` gives a tuple of the values that the statements leave, or None where they must be run after all.

    That is always safe, as they have no effects. `emit` gives them as a function of arguments of which `facts` are
    true, and `length` is their number. `gate` is emptied once there is no point in calling.
    """

    def __init__(self, emit: Callable[[], Generated], facts: Sequence[Fact], length: int, eager: bool) -> None:
        self._emit, self._length, self._eager = emit, length, eager
        self._arguments, self._workspace = Arguments(facts, floats_vary=True), Workspace()
        self._names: dict[str, Any] = {"miss": self._missed}
        self.call, self.gate = FunctionType(passing_on(self._arguments.names), self._names), [True]
        self._programs: list[Program] = []
        self._misses = self._traces = self._earlier_uses = self._recent_uses = self._reviewed_uses = 0
        self._is_widened = self._is_hopeful = True
        self._lock = threading.Lock()

    @cached_property
    def _function(self) -> Generated:
        return self._emit()

    def _missed(self, *arguments: Any, is_unsuited: bool = False) -> Any:
        self._misses += 1
        if (self._eager or not self._misses % _EVERY) and self._lock.acquire(blocking=False):
            try:
                self._is_widened |= self._arguments.note(arguments)
                if self._eager:
                    return self.call(*arguments) if self._traced(arguments, is_unsuited) else None
                if self._misses >= _WORTH_TRACING and not self._serves_well():
                    has_idea = self._traces < _MOST_TRACES and (is_unsuited or self._is_widened or self._is_hopeful)
                    if not (has_idea and self._traced(arguments, is_unsuited)) and not self._helps(is_unsuited):
                        self.gate.clear()
            finally:
                self._lock.release()
        return None

    def _serves_well(self) -> bool:
        """Since it was last asked. While another thread is in a tape, there is no telling."""
        misses, earlier, self._misses = self._misses, self._earlier_uses, 0
        for uses in self._workspace.uses.copy():
            self._recent_uses, self._earlier_uses = uses - earlier, uses
            return self._recent_uses > misses * _RARE
        return True

    def _review(self, passed: int) -> None:
        for uses in self._workspace.uses.copy():
            if uses - self._reviewed_uses < passed // 2 and not self._eager:
                self.gate.clear()
            self._reviewed_uses = uses

    def _helps(self, is_unsuited: bool) -> bool:
        """A call that no tape suits loses far less than one whose tape fails on the way."""
        self._traces = _MOST_TRACES
        return is_unsuited and self._recent_uses > _WORTH_TRACING

    def _traced(self, arguments: tuple[Any, ...], is_unsuited: bool) -> bool:
        """The new tape joins the others if it is for shapes that they do not suit, and else it replaces them."""
        self._is_hopeful &= self._is_widened or is_unsuited  # If nothing else has changed, a hope or an int has failed.
        self._traces, self._is_widened = self._traces + 1, False
        if (program := self._program(arguments)) is None or (fitted := program.fitted(arguments)) is None:
            return False
        self._programs = [program, *self._programs[: _MOST_TRACES * is_unsuited]]
        if any(each.key for each in self._programs):
            unsuited = partial(self._missed, is_unsuited=True)
            shelf = Shelf(
                self._programs, self._arguments.names, self._traces, self._missed, unsuited, self._review, self._eager
            )
            fitted = shelf.code, shelf.names
        self._names.update(fitted[1])
        self.call.__code__ = fitted[0]
        return True

    def _program(self, arguments: tuple[Any, ...]) -> Program | None:
        given: list[Any] = []

        def prepare() -> tuple[Tape, list[Any]]:
            tape = Tape(f"v{self._traces}_", False, LONGEST + 20 * self._length)
            given[:] = self._arguments.stand_ins(tape, arguments)
            return tape, given

        try:
            if (found := followed(self._function, prepare, 4 + self._length // 8)) is None:
                return None
            tape, result = found
            lists = [*map(id, _lists_in([given, result]))]  # A tape makes each anew, so none may have two names.
            if any(map(is_lent, leaves(result))) or len({*lists}) < len(lists):
                return None
            lines = tape.lines(anew(tape, result), variables_in(result))
            plan = planned(tape, lines, self._workspace, True, self._is_hopeful)
            tests = sum(bool(line.condition) and not line.operands for line in lines)
            is_worth = plan.saving + _SITE * tape.sites > _CALL + tests
            return Program(plan, self._arguments.names, "miss", counts=True) if is_worth or self._eager else None
        except (Untraceable, Exception):  # The statements are as right, whatever has gone wrong here.
            return None
