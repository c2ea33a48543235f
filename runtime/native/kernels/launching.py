"""A launch is a kernel with its arguments, written as a record of 64-bit words that the kernel reads.

Sizes, floats, addresses, tables and calls are in the record. All else among the arguments, such as a string or the
length of a tuple, is part of what the kernel is compiled for.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import Any

from ndscript.runtime.core.pacing import checkpoint
from ndscript.runtime.native.kernels.sizes import Size, Symbol, larger, parts, smaller
from ndscript.runtime.native.kernels.strided import Address
from ndscript.runtime.native.machine import processors
from ndscript.runtime.native.machine.assembly import (
    BIT,
    DOUBLE,
    INT,
    POINTER,
    STATE,
    Operand,
    Value,
    call,
    defining,
    lifted,
    load,
    writing,
)
from ndscript.runtime.native.machine.control import end

SCRATCH_BYTES = 4 << 20  # What each thread has for itself.
Kernel = Callable[..., None]
Word = Size | Address  # An address is an offset from one of the call's own, whose place is in the word before.
_TASKS_PER_THREAD = 4
_ENTRIES: dict[Hashable, int] = {}


@dataclass(frozen=True)
class Fixed:
    """A number that a kernel is compiled for. Its text tells 0.0 from -0.0, and 1 from 1.0."""

    value: Any
    text: str

    @staticmethod
    def of(value: Any) -> Fixed:
        return Fixed(value, repr(value))


@dataclass(eq=False)
class Table:
    """The kernel gets the address of these ints."""

    items: Sequence[Size]


@dataclass(eq=False)
class Call:
    """`kernel` is given values of the types in `takes` by whoever calls it, and then `arguments`."""

    kernel: Kernel
    takes: tuple[str, ...]
    arguments: tuple[Any, ...]

    @cached_property
    def words(self) -> list[Word]:
        """Its record: the kernel's address, the arguments, and then the tables and calls among them."""
        words: list[Word] = [_entry(self)]
        appended: list[tuple[int, list[Word]]] = []
        for leaf in _leaves(self.arguments):
            if isinstance(leaf, Table | Call):
                appended.append((len(words), leaf.words if isinstance(leaf, Call) else list(leaf.items)))
                words.append(0)
            elif isinstance(leaf, Address):
                words += [0, leaf]
            else:
                words.append(struct.unpack("q", struct.pack("d", leaf))[0] if type(leaf) is float else leaf)
        for place, more in appended:
            words[place] = 8 * len(words)
            words += more
        return words


@dataclass(eq=False)
class Launch:
    """Its tasks run in waves of at most `wave`, each of which has ended before the next begins."""

    call: Call
    tasks: Size
    wave: Size


class Launches:
    """What a plan does, in order."""

    def __init__(self, threads: int) -> None:
        self.threads = threads
        self.added: list[Launch] = []

    def add(self, kernel: Kernel, tasks: Size, *arguments: Any, wave: Size = 0) -> None:
        """`kernel` gets the number of a task, the thread's scratch memory, and then `arguments`."""
        self.added.append(Launch(Call(kernel, (INT, POINTER), arguments), tasks, wave or 32 * self.threads))

    def share(self, size: Size, least: Size, most: Size, multiple: int = 1, others: Size = 1) -> Size:
        """How much of `size` one task takes: `most`, or down to `least` so that there is work for every thread.

        Each part is in as many tasks as `others` says.
        """
        count = parts(size, larger(most, 1))
        if self.threads > 1:
            wanted = smaller(parts(_TASKS_PER_THREAD * self.threads, others), size // larger(least, 1))
            count = larger(count, wanted)
            count = count + smaller(count - 1, 1) * (-count % self.threads)
        return parts(parts(size, count), multiple) * multiple


def invoke(record: Value, *given: Operand) -> Value:
    """In a kernel, runs a `Call` that is among its arguments. Tells whether that has succeeded."""
    return call(load(POINTER, record).text, BIT, [STATE, record, *map(lifted, given)])


_LEAVES = (int, Symbol, float, Address, Table, Call)


def _leaves(argument: Any) -> Iterator[Any]:
    if type(argument) in _LEAVES:
        yield argument
    elif isinstance(argument, tuple):
        for item in argument:
            yield from _leaves(item)


def _mapped(argument: Any, change: Callable[[type], Any]) -> Any:
    if type(argument) in _LEAVES:
        return change(int if type(argument) is Symbol else type(argument))
    if isinstance(argument, tuple):
        return tuple.__new__(type(argument), [_mapped(item, change) for item in argument])
    return argument


def assembly_of(wanted: Call) -> tuple[str, set[str]]:
    """Its text, and the symbols that it needs. `STATE` is the table of the call's addresses."""
    record, places = Value(POINTER, "%record"), count(8, 8)

    def read(kind: type) -> Value:
        word = load(DOUBLE if kind is float else INT, record, next(places))
        if kind is Address:
            return load(POINTER, STATE.at(word, 8)).at(load(INT, record, next(places)))
        return record.at(word) if kind in (Table, Call) else word

    given = [Value(type_, f"%p{index}") for index, type_ in enumerate(wanted.takes)]
    with writing() as module:
        with defining() as routine:
            wanted.kernel(*given, *_mapped(wanted.arguments, read))
            end("ret i1 true")
        header = f"i1 @entry({', '.join(map(str, [STATE, record, *given]))}) nounwind"
        module.parts.append(routine.text(header, "ret i1 false"))
    return "\n".join(module.parts), module.symbols


def _entry(wanted: Call) -> int:
    from ndscript.runtime.native.machine import loading  # It imports LLVM.

    key = wanted.kernel, processors.target(), _mapped(wanted.arguments, lambda kind: kind)
    if key not in _ENTRIES:
        checkpoint()
        _ENTRIES[key] = loading.address_of(*assembly_of(wanted))
    return _ENTRIES[key]
