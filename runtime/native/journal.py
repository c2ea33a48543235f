"""What one run of machine code needs from Python: a way to undo its writes to tensors, and the limits of the call."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ndscript.runtime.limits.meter import Meter
    from ndscript.runtime.values import Array

MISFIT, GAVE_UP = object(), object()
PLENTY = 1 << 62
_MOST_SAVED = 4096
_BOXING = 6  # An item of a list takes 8 bytes here, and up to so many times that in Python.


class GiveUp(Exception):
    """Raised through the machine code, which then ends as it does for any other case that it leaves to bytecode."""


class Journal:
    def __init__(self, meter: Meter | None) -> None:
        self._meter = meter
        self._saved: list[tuple[Array, Array]] = []
        self.steps = min(meter.steps_left(), PLENTY) if meter else PLENTY
        self.room = self._room_to_save = min(meter.room() // _BOXING, PLENTY) if meter else PLENTY

    def poll(self) -> None:
        if self._meter:
            self._meter.poll()

    def finish(self, steps_left: int) -> None:
        if self._meter:
            self._meter.charge_steps(self.steps - steps_left)

    def save(self, array: Array) -> None:
        self._room_to_save -= array.nbytes
        is_expanded = any(size > 1 and not stride for size, stride in zip(array.shape, array.strides))
        if len(self._saved) >= _MOST_SAVED or self._room_to_save < 0 or is_expanded:
            raise GiveUp
        self._saved.append((array, array.copy("K")))

    def undo(self) -> None:
        """Last first, since the arrays may overlap."""
        while self._saved:
            array, saved = self._saved.pop()
            array[...] = saved
