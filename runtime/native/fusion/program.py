"""A plan's text, and the tables and memory behind it.

Nothing of a script is in that text: only our own names, and ints. It reads, in short:

    def plan(a0):
        (_, s0_0) = a0.shape                    the guards, and arithmetic on sizes
        if not (s0_0 != 1): return None
        v1 = empty((s0_0, 10), float32)         what Python will see
        table = k2(s0_0)                        the launches, with this call's sizes
        drive(0, table, memory, a0, v1)
        v4 = k5(v1)                             an operator without a kernel
        return (v4,)
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import chain, count
from typing import Any

import numpy as np
from numpy import empty

from ndscript.runtime.core.meter import METER
from ndscript.runtime.core.values import Array
from ndscript.runtime.native.kernels import driver
from ndscript.runtime.native.kernels.launching import Launches, Word
from ndscript.runtime.native.kernels.sizes import Prologue, Size, Symbol, example_of, larger, parts
from ndscript.runtime.native.kernels.strided import Address, Buffer, Order, Strided, dense
from ndscript.runtime.native.kernels.vectors import LINE

_LONG = 1 << 20  # The bytes of a table's buffers, from which other threads may run meanwhile.
_KEPT = 512 << 20  # A larger workspace is freed after each call.
_KEPT_TABLES = 32  # One plan may serve each layer of a model in turn.
_VARIABLE = re.compile(r"\bv\d+\b")


class GaveUpError(Exception):
    """A kernel has met what only the plain operators deal with."""


@dataclass
class _Slot:
    """A place in the arena, for buffers that are never needed at the same time."""

    size: Size
    free_from: int
    buffers: list[Buffer]


def _go_on(answer: int, run: Callable[..., int], *given: Array) -> None:
    """Between its slices, Python sees to signals."""
    while answer:
        if answer == driver.FAILED:
            raise GaveUpError
        METER.get().poll()
        answer = run(answer, *given)


def _metered_empty(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    (meter := METER.get()).reserve(int(np.prod(shape, dtype=object)) * dtype.itemsize)
    meter.adopt(result := empty(shape, dtype))
    return result


class Program:
    def __init__(self, threads: int, is_limited: bool, workspaces: list[Array]) -> None:
        """A call takes one of `workspaces`, for its scratch memory and its arena, and puts it back."""
        self._threads, self._is_limited = threads, is_limited
        self._numbers = count()
        self._parts: list[Prologue | Launches] = []
        self._making: dict[Buffer, str] = {}  # How each array that a kernel fills is made.
        self._names: dict[int, str] = {}
        self._namespace: dict[str, Any] = {
            "__builtins__": {"type": type, "len": len, "int": int, "IndexError": IndexError},
            "ndarray": np.ndarray,
            "empty": _metered_empty if is_limited else empty,
            "go_on": _go_on,
            "free": workspaces,
            "new": partial(empty, dtype=np.uint8),
        }
        self.segments = [Launches(threads)]
        self.start = self.write("")

    def known(self, value: Any) -> str:
        if type(value) in (int, bool, type(None), Symbol):
            return repr(value)
        name = self._names.setdefault(id(value), f"k{len(self._names)}")
        self._namespace[name] = value
        return name

    def variable(self) -> str:
        return f"v{next(self._numbers)}"

    def write(self, line: str) -> Prologue:
        """Gives the place for what is to be asked of its results."""
        self._parts.append(prologue := Prologue(len(self._parts)))
        prologue.lines += [line] * bool(line)
        return prologue

    def array(self, dtype: str, shape: Sequence[Size], order: Order) -> Strided:
        """One that a kernel will fill. Its variable exists once that has run."""
        result = dense(dtype, tuple(shape), order, self.variable())
        making = f"empty({tuple(shape[axis] for axis in order)}, {self.known(np.dtype(dtype))})"
        undone = tuple(map(order.index, range(len(order))))
        self._making[result.buffer] = making if undone == tuple(sorted(order)) else f"{making}.transpose({undone})"
        return result

    def end_segment(self) -> None:
        self._parts.append(self.segments[-1])
        self.segments.append(Launches(self._threads))

    def compiled(self, parameters: Sequence[str], results: Sequence[str]) -> Callable[..., tuple[Any, ...] | None]:
        """Once all segments have ended and been scheduled."""
        uses = {launches: _lifetimes(launches) for launches in self.segments}
        for buffer in _lasting(uses.values()):
            if not (buffer.variable or buffer.address):
                buffer.variable = self.variable()
                self._making[buffer] = f"empty(({buffer.size},), {self.known(np.dtype(np.uint8))})"
        launching = {launches: self._launching(launches, used) for launches, used in uses.items() if launches.added}
        lines = [
            line
            for part in self._parts
            for line in (part.lines if isinstance(part, Prologue) else launching.get(part, ()))
        ]
        lines = _with_releases([*lines, f"return ({''.join(f'{result}, ' for result in results)})"])
        exec(compile("\n    ".join([f"def plan({', '.join(parameters)}):", *lines]), "<plan>", "exec"), self._namespace)
        plan: Callable[..., tuple[Any, ...] | None] = self._namespace.pop("plan")
        return plan

    def _launching(self, launches: Launches, lifetimes: dict[Buffer, tuple[int, int]]) -> list[str]:
        arrays = [buffer for buffer in lifetimes if buffer.variable]
        places: dict[Buffer, tuple[int, Size]] = {
            buffer: (at, 0) for at, buffer in enumerate(arrays, driver.FIRST_ARRAY)
        }
        places |= {buffer: (driver.ABSOLUTE, buffer.address) for buffer in lifetimes if buffer.address}
        arena: Size = 0
        for slot in _slots({buffer: span for buffer, span in lifetimes.items() if buffer not in places}):
            places |= dict.fromkeys(slot.buffers, (driver.ARENA, arena))
            arena += parts(slot.size, LINE) * LINE
        is_shared = self._threads > 1
        is_long = self._is_limited or sum(example_of(buffer.size) for buffer in lifetimes) > _LONG
        words: list[Size] = [self._threads, 0, int(is_long)]
        for launch in launches.added:
            record = _placed(launch.call.words, places)
            words += [len(record) + 3, launch.tasks, launch.wave, *record]
            is_long |= isinstance(launch.tasks, Symbol)
        words[2] = int(is_long)
        lines = [f"{buffer.variable} = {self._making.pop(buffer)}" for buffer in arrays if buffer in self._making]
        if is_shared:
            from ndscript.runtime.native.kernels.pool import POOL

            words[1], pool = POOL.address, self.known(POOL)
            lines.append(f"if {pool}.size < {self._threads}: {pool}.grow({self._threads})")
        if self._is_limited:
            lines.append(f"{self.known(METER)}.get().reserve({arena})")
        size, run = arena + driver.WORKSPACE_BYTES, self.known(driver.driver().run)
        given = ", ".join([self._table([*words, 0], lines), "memory", *(buffer.variable for buffer in arrays)])
        return [
            *lines,
            "try: memory = free.pop()",
            f"except IndexError: memory = new({size})",
            f"if len(memory) < {size}: memory = new({size})",
            f"if answer := {run}(0, {given}): go_on(answer, {run}, {given})",
            f"if {size} < {_KEPT}: free.append(memory)",
        ]

    def _table(self, words: list[Size], lines: list[str]) -> str:
        table = np.array([example_of(word) for word in words], np.int64)
        places = [place for place, word in enumerate(words) if isinstance(word, Symbol)]
        if not places:
            return self.known(table)
        names: dict[str, int] = {}
        chosen = np.array([names.setdefault(repr(words[place]), len(names)) for place in places])
        filled = lru_cache(_KEPT_TABLES)(partial(_filled, table, np.array(places), chosen))
        lines.append(f"table = {self.known(filled)}({', '.join(names)})")
        return "table"


def _filled(table: Array, places: Array, chosen: Array, *sizes: int) -> Array:
    filled = table.copy()
    filled[places] = np.array(sizes, np.int64)[chosen]
    return filled


def _lifetimes(launches: Launches) -> dict[Buffer, tuple[int, int]]:
    """The first and the last launch that uses each buffer."""
    found: dict[Buffer, tuple[int, int]] = {}
    for index, launch in enumerate(launches.added):
        for word in launch.call.words:
            if isinstance(word, Address):
                found[word.buffer] = found.get(word.buffer, (index,))[0], index
    return found


def _lasting(segments: Iterable[Iterable[Buffer]]) -> list[Buffer]:
    """Those that several segments use, and so cannot be in the arena."""
    return [buffer for buffer, uses in Counter(chain.from_iterable(segments)).items() if uses > 1]


def _slots(lifetimes: dict[Buffer, tuple[int, int]]) -> list[_Slot]:
    """A buffer takes the free slot that is nearest to it in size."""
    slots: list[_Slot] = []
    for buffer, (first, last) in lifetimes.items():
        free = [slot for slot in slots if slot.free_from <= first]
        if not free:
            slots += (free := [_Slot(0, 0, [])])
        slot = min(free, key=lambda slot: abs(example_of(slot.size) - example_of(buffer.size)))
        slot.size, slot.free_from = larger(slot.size, buffer.size), last + 1
        slot.buffers.append(buffer)
    return slots


def _placed(words: Sequence[Word], places: dict[Buffer, tuple[int, Size]]) -> list[Size]:
    found: list[Size] = []
    for word in words:
        if isinstance(word, Address):
            found[-1], start = places[word.buffer]
            found.append(start + word.offset)
        else:
            found.append(word)
    return found


def _with_releases(lines: list[str]) -> list[str]:
    """Each variable is deleted after its last use."""
    found, seen = list[str](), set[str]()
    for line in reversed(lines):
        spent = [name for name in dict.fromkeys(_VARIABLE.findall(line)) if name not in seen]
        found += [f"del {', '.join(spent)}"] if spent and found else []
        found.append(line)
        seen.update(spent)
    return found[::-1]
