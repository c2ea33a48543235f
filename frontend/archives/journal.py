"""Taking back what an unfinished check has done to a session.

A session outlives each check, and Ctrl-C may end one anywhere. Its lists and dicts only grow, so their lengths are
enough to go back by. A change to something that was in them before is noted by itself.
"""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any


class Journal:
    """Each step can be taken back twice, since taking back may be interrupted in its turn."""

    def __init__(self) -> None:
        self._steps: list[Callable[[], object]] = []

    def begin(self, *owners: object) -> None:
        """Notes the attributes of `owners`, and how much is in those that are containers."""
        for owner in owners:
            fields = dict(vars(owner))
            lengths = [(table, len(table)) for table in fields.values() if type(table) in (list, dict)]
            contents = [(table, table.copy()) for table in fields.values() if type(table) in (set, deque)]
            self.note(partial(_restore, owner, fields, lengths, contents))

    def note(self, undo: Callable[[], object]) -> None:
        """Before the change that `undo` takes back."""
        self._steps.append(undo)

    def keep(self) -> None:
        self._steps.clear()

    def take_back(self) -> None:
        while self._steps:
            self._steps[-1]()
            self._steps.pop()


def _restore(owner: object, fields: dict[str, Any], lengths: list[tuple[Any, int]], contents: list[Any]) -> None:
    vars(owner).update(fields)
    for table, length in lengths:
        shorten = table.popitem if type(table) is dict else table.pop
        while len(table) > length:
            shorten()
    for table, content in contents:
        table.clear()
        (table.update if type(table) is set else table.extend)(content)
