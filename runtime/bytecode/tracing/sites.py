"""One place that calls a kernel: when it is traced, and where the calls go that no tape serves."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from functools import cache
from types import CodeType, FunctionType
from typing import Any

from ndscript.runtime.bytecode.tracing import turns
from ndscript.runtime.bytecode.tracing.arguments import Arguments
from ndscript.runtime.bytecode.tracing.calls import Follower
from ndscript.runtime.bytecode.tracing.nesting import leaves, text_of_result, variables_in
from ndscript.runtime.bytecode.tracing.proxies import is_lent
from ndscript.runtime.bytecode.tracing.tape import Tape, Untraceable
from ndscript.runtime.core.forking import unforked
from ndscript.runtime.core.pacing import checkpoint
from ndscript.runtime.errors import Stopped
from ndscript.typesys.shapes.facts import Fact

Kernel = Callable[..., Any]
_EVERY, _SAMPLES = 48, 8  # How many calls apart the arguments are sampled, and how often before a first trace.
_MOST_TAPES, _ATTEMPTS = 8, 4
# Nothing of a script is in this text but the ints that it passed. Where numpy objects, the kernel knows what to do.
_REPLAY = """
def traced({parameters}):
    while True:
        try:
            {body}
        except Exception:
            break
    return {behind}({parameters})
"""


def _compiled(source: str) -> CodeType:
    return next(part for part in compile(source, "<traced>", "exec").co_consts if isinstance(part, CodeType))


@cache
def _passing_on(parameters: str) -> CodeType:
    return _compiled(f"def traced({parameters}): return miss({parameters})")


class Site:
    """`call` does what `kernel` does. `facts` and `written` are those of `Arguments`.

    An `eager` site traces, at once, every call that no tape serves, which is for tests.
    """

    def __init__(self, kernel: Kernel, facts: Sequence[Fact], written: Sequence[int], eager: bool) -> None:
        self._kernel, self._may_write, self._eager = kernel, bool(written), eager
        self._arguments = Arguments(facts, written)
        self._names: dict[str, Any] = {"miss": self._missed, "kernel": kernel}
        self.call = FunctionType(_passing_on(self._arguments.names), self._names)
        self._misses = self._samples = self._tapes = 0
        self._opaque: set[CodeType] = set()  # What the trace in hand has failed to follow. It may take several turns.
        self._is_widened = True
        self._lock = threading.Lock()

    def _missed(self, *arguments: Any) -> Any:
        self._misses += 1
        if self._eager or (self._misses >= _EVERY and turns.is_rested()):
            with unforked():
                if self._lock.acquire(blocking=False):
                    try:
                        with turns.turn(is_endless=self._eager):
                            self._sample(arguments)
                        if self._eager:
                            return self.call(*arguments)
                    finally:
                        self._lock.release()
        return self._kernel(*arguments)

    def _sample(self, arguments: tuple[Any, ...]) -> None:
        self._is_widened |= self._arguments.note(arguments)
        self._samples += 1
        if self._eager or self._samples >= _SAMPLES * (1 + self._tapes):
            tape = self._trace(arguments)
            self._samples, self._tapes, self._opaque = 0, self._tapes + 1, set()
            if tape is not None:
                self._install(*tape)
            if not self._eager and (tape is None or self._tapes == _MOST_TAPES):
                self._names["miss"] = self._kernel
        self._misses = 0

    def _trace(self, arguments: tuple[Any, ...]) -> tuple[list[str], dict[str, Any]] | None:
        """The lines of a tape, and their globals. A function that cannot be followed is written down whole instead."""
        while True:
            tape = Tape(f"v{self._tapes}_", self._may_write)
            follower = Follower(tape, self._opaque)
            try:
                if not variables_in(proxies := self._arguments.proxies(tape, arguments)):
                    tape.begin_constant()
                result = follower.call(self._kernel, *proxies)
                if any(map(is_lent, leaves(result))) and not self._may_write:  # Every call would give this one.
                    return None
                return tape.text(text_of_result(tape, result), variables_in(result)), tape.names
            except (Untraceable, Stopped, Exception):  # The kernel is as right, whatever has gone wrong here.
                if not follower.within[1:] or tape.room < 0 or len(self._opaque) + 1 >= _ATTEMPTS:
                    return None
                self._opaque.add(follower.within[-1])
            checkpoint()

    def _install(self, lines: list[str], names: dict[str, Any]) -> None:
        # Unless this tape assumes less than the one before, it is for other calls, and that one stays behind it.
        earlier = f"earlier{self._tapes}"
        behind, body = "miss" if self._is_widened else earlier, f"\n{' ' * 12}".join(lines)
        code = _compiled(_REPLAY.format(parameters=self._arguments.names, body=body, behind=behind))
        self._names.update(names, **{earlier: FunctionType(self.call.__code__, self._names)})
        self.call.__code__, self._is_widened = code, False
