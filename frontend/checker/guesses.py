"""Choices that only the rest of a function can settle, such as how deep the lists of a bare `tolist()` are.

A rule picks among numbered readings, and gets the first. Only if the function then has errors is it checked again, with
one choice changed at a time, and a change stays if it leaves fewer errors.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable

from ndscript.frontend.diagnostics import Diagnostic

MAX_ATTEMPTS = 16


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
        fewest, is_stale = _errors(found), False
        tried: set[tuple[Hashable, int]] = set()
        while fewest and len(tried) < MAX_ATTEMPTS:
            changes = ((choice, reading) for choice, count in self._counts.items() for reading in range(1, count))
            if (change := next((pair for pair in changes if pair not in tried), None)) is None:
                break
            tried.add(change)
            choice, reading = change
            before, self._taken[choice] = self._taken[choice], reading
            if is_stale := (errors := _errors(check())) >= fewest:
                self._taken[choice] = before
            fewest = min(fewest, errors)
        if is_stale:
            check()


def _errors(found: list[Diagnostic]) -> int:
    return sum(item.severity == "error" for item in found)
