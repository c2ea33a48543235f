"""Choices that only the rest of a function can settle, such as how deep the lists of a bare `tolist()` are.

A rule picks among numbered readings, and gets the first. Only if the function then has errors is it checked again, with
one choice changed at a time, and a change stays if it leaves fewer errors.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable

from ndscript.frontend.diagnostics import Diagnostic
from ndscript.frontend.source import Span

MAX_ATTEMPTS = 30
_LIKELY_READINGS = 2  # So many are tried of every choice, before any further one.


class Guesses:
    def __init__(self) -> None:
        self._counts: dict[Hashable, int] = {}
        self._taken: dict[Hashable, int] = {}

    def pick(self, choice: Hashable, count: int) -> int:
        self._counts[choice] = count
        return self._taken.setdefault(choice, 0)

    def taken(self, choice: Hashable) -> int | None:
        """None unless the function under check has met this choice."""
        return self._taken.get(choice)

    def settle(self, check: Callable[[], list[Diagnostic]]) -> None:
        """`check` checks one function afresh, and may reach others. Its last call has the best readings."""
        around = self._counts, self._taken
        self._counts, self._taken = {}, {}
        try:
            self._search(check)
        finally:
            self._counts, self._taken = around

    def _search(self, check: Callable[[], list[Diagnostic]]) -> None:
        found = check()
        if not self._counts or any(item.code == "too-complex" for item in found):
            return
        faults, is_stale = _errors(found), False
        tried: set[tuple[Hashable, int]] = set()
        for _ in range(MAX_ATTEMPTS if faults else 0):
            choices = sorted(self._counts, key=lambda choice: (_distance(choice, faults), self._counts[choice]))
            changes = [(choice, reading) for choice in choices for reading in range(1, self._counts[choice])]
            changes.sort(key=lambda change: change[1] > _LIKELY_READINGS)
            if (change := next((pair for pair in changes if pair not in tried), None)) is None:
                break
            tried.add(change)
            choice, reading = change
            before, self._taken[choice] = self._taken[choice], reading
            if is_stale := len(errors := _errors(check())) >= len(faults):
                self._taken[choice] = before
            elif not (faults := errors):
                break
            else:
                tried = {change}  # The error that is gone may have hidden what another change does.
        if is_stale:
            check()


def _errors(found: list[Diagnostic]) -> list[Diagnostic]:
    return [item for item in found if item.severity == "error"]


def _distance(choice: Hashable, faults: list[Diagnostic]) -> tuple[int, int]:
    """How far a choice that has a place in the text is from an error. The nearest is likeliest to be its cause."""
    if not isinstance(choice, Span):
        return 0, 0
    return min((abs(item.span.line - choice.line), abs(item.span.column - choice.column)) for item in faults)
