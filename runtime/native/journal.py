"""What one run of machine code needs from Python: the limits of the call, and the ways in which it can end."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ndscript.runtime.core.meter import Meter

MISFIT, GAVE_UP, OVERDUE = object(), object(), object()
PLENTY = 1 << 62
# What a run shares with the host is in step again after about so long. Within a limit on time, it is so 50 times.
SLICE_NANOSECONDS = 10_000_000
_BOXING = 6  # An item of a list takes 8 bytes here, and up to so many times that in Python.


class Journal:
    def __init__(self, meter: Meter) -> None:
        self._meter, seconds = meter, meter.limits.seconds
        self.steps = min(meter.steps_left(), PLENTY)
        self.room = min(meter.room() // _BOXING, PLENTY)
        self.slice = SLICE_NANOSECONDS if seconds is None else int(min(SLICE_NANOSECONDS, seconds * 2e7))

    def poll(self) -> None:
        self._meter.poll()

    def finish(self, steps_left: int) -> None:
        self._meter.charge_steps(self.steps - steps_left)
