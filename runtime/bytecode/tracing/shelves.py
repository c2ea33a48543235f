"""The tapes of one stretch whose shapes vary, each fitted to the shapes that come often."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

from ndscript.runtime.bytecode.tracing.replays import Program, looking_up

_WORTH_FITTING = 6  # Calls with the same shapes. Fitting a tape to them takes as long as a few.
_MOST_LINES = 1 << 13  # Of all the fitted tapes together. Each has a few hundred bytes.
_MOST_SIGHTED, _MANY = 1024, 4096


class Shelf:
    """`code` finds a call's tape, and needs `names` among its globals. `suffix` keeps those from another shelf's.

    A call goes to `miss` if its tape fails, and to `unsuited` if none of the `programs` can be fitted to it.
    `review` is told of the calls whose shapes were too rare, once there have been many.
    """

    def __init__(
        self,
        programs: Sequence[Program],
        parameters: str,
        suffix: int,
        miss: Callable[..., Any],
        unsuited: Callable[..., Any],
        review: Callable[[int], None],
        eager: bool,
    ) -> None:
        self._programs, self._miss, self._unsuited, self._review = programs, miss, unsuited, review
        self._room, self._passed = max(_MOST_LINES // max(program.length for program in programs), 8), 0
        self.table: dict[Any, FunctionType] = {}
        self._sightings: dict[Any, int] = {}
        self._worth_fitting = 1 if eager else _WORTH_FITTING
        self.names = {f"table{suffix}": self.table, f"other{suffix}": self._unfitted}
        self.code = looking_up(parameters, set[str]().union(*(program.key for program in programs)), *self.names)

    def _unfitted(self, key: Any, *arguments: Any) -> Any:
        if len(self._sightings) >= _MOST_SIGHTED:
            self._sightings.clear()
        self._sightings[key] = sightings = self._sightings.get(key, 0) + 1
        if sightings < self._worth_fitting:
            self._passed += 1
            return None if self._passed % _MANY else self._review(_MANY)
        if sightings % self._worth_fitting == 0:
            for code, names in filter(None, (program.fitted(arguments) for program in self._programs)):
                return self._shelved(key, FunctionType(code, {**names, "miss": self._miss}))(*arguments)
        return self._unsuited(*arguments)

    def _shelved(self, key: Any, function: FunctionType) -> FunctionType:
        if len(self.table) >= self._room:  # There are more shapes than places, so fewer of them are to get one.
            self.table.clear()
            self._worth_fitting *= 2
        self._sightings.pop(key, None)
        self.table[key] = function
        return function
