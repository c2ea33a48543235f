"""Timing machine code against bytecode on the calls that come, since it is not always the quicker.

The clock is that of the thread, so that other work on the machine does not decide.
"""

from __future__ import annotations

from collections.abc import Callable
from time import thread_time
from typing import Any

from ndscript.runtime.tiers.worker import CALLER

Code = Callable[..., Any]
_HEAD_START, _TURNS = 3, 8


def _median(times: list[float]) -> float:
    return sorted(times)[len(times) // 2]


class Trial:
    """The two take turns, unless `candidate` is plainly quicker than `earlier`, the best that `incumbent` has done.

    Calls do not count while `is_compiling`. `decide` is told whether the candidate has won.
    """

    def __init__(
        self,
        incumbent: Code,
        candidate: Code,
        earlier: float,
        is_compiling: Callable[[], bool],
        decide: Callable[[bool], None],
    ) -> None:
        self._incumbent, self._candidate, self._earlier = incumbent, candidate, earlier
        self._is_compiling, self._decide = is_compiling, decide
        self._old_times: list[float] = []
        self._new_times: list[float] = []

    def __call__(self, *arguments: Any) -> Any:
        old, new, CALLER.has_changed = self._old_times, self._new_times, True
        code, times = (self._incumbent, old) if len(old) <= len(new) - _HEAD_START else (self._candidate, new)
        was_compiling, began = self._is_compiling(), thread_time()
        result = code(*arguments)
        if not (was_compiling or self._is_compiling()):
            times.append(thread_time() - began)
            if len(new) >= _HEAD_START and 2 * _median(new) < min(old, default=self._earlier):
                self._decide(True)
            elif len(old) >= _TURNS:
                self._decide(_median(new) < _median(old))
        return result
