"""The memory that a tape keeps from call to call, and how long each of its variables needs its own."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Sequence
from math import prod

import numpy as np

from ndscript.runtime.bytecode.tracing.tape import Line, Variable
from ndscript.runtime.core.meter import METER
from ndscript.runtime.core.values import Array
from ndscript.runtime.operators.views.memory import aligned
from ndscript.typesys.dtypes import UINT8, DType

WORTH_COPYING = 1 << 12  # Elements, beyond which numpy's iterator costs less than a copy does.
_ROOM = 1 << 18  # Bytes.


def room() -> int:
    """For one workspace. No limit on memory counts it, so it stays below what one would notice."""
    return min(_ROOM, METER.get().large)


class Lifetimes:
    """Of a tape's variables, by name. Its last line returns the results."""

    def __init__(self, lines: Sequence[Line]) -> None:
        self._sources: dict[str, set[str]] = {}
        self.last: dict[str, int] = {}  # The last line that may read or write its memory.
        for number, line in enumerate(lines):
            for operand in line.operands:
                self.last.update(dict.fromkeys(self.sources(operand), number))
            if line.target is not None and isinstance(line.target._example, np.ndarray | list | tuple):
                self._sources[line.target._name] = {line.target._name}.union(*map(self.sources, line.kept))
                self.last[line.target._name] = number
        results = {result._name: result for result in lines[-1].operands}
        self.returned = Counter(name for result in results.values() for name in self.sources(result))

    def sources(self, variable: Variable) -> set[str]:
        """Itself, and all that it may be a view of."""
        return self._sources.get(variable._name) or {variable._name}


class Workspace:
    """Numbered slots, which the arrays for all shapes share. What does not fit raises `MemoryError`.

    It serves one call at a time: the one that has taken the count of its uses out of `uses`.
    """

    def __init__(self) -> None:
        self.uses = deque([0])  # A list would free its memory whenever it was emptied.
        self._slots: dict[int, Array] = {}

    def _slot(self, slot: int, size: int) -> Array:
        if slot not in self._slots or self._slots[slot].size < size:
            size = 1 << size.bit_length() if slot in self._slots else size  # Arrays for smaller shapes keep the old.
            if size + sum(other.size for key, other in self._slots.items() if key != slot) > 2 * room():
                raise MemoryError
            self._slots[slot] = aligned([size], UINT8)
        return self._slots[slot]

    def keep(self, slot: int, new: Array) -> Array:
        """A copy with the very same strides."""
        kept: Array = np.ndarray(new.shape, new.dtype, self._slot(slot, new.nbytes), 0, new.strides)
        kept[...] = new
        return kept

    def scratch(self, slot: int, shape: tuple[int, ...], dtype: DType) -> Array:
        if not 0 < prod(shape) <= 2 * WORTH_COPYING:
            raise MemoryError
        return np.ndarray(shape, dtype, self._slot(slot, prod(shape) * dtype.itemsize))
