"""Calling Python's C interface. All of it needs the GIL, which `hold_gil` takes back if a long run has let it go."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ndscript.runtime.core.mirrors import DictMirror
from ndscript.runtime.native.journal import Journal
from ndscript.runtime.native.machine.assembly import (
    BIT,
    I32,
    INT,
    NULL,
    POINTER,
    STATE,
    Operand,
    Value,
    constant,
    external,
    increase,
    load,
    module,
    select,
    store,
)
from ndscript.runtime.native.machine.control import give_up, require, scratch, subroutine, when

# The state of one call. It starts with the head of the ring of all blocks, which is laid out like a block.
OBJECTS = 24  # The tuple of the module's Python objects.
JOURNAL = 32  # The call's `Journal`, if it needs one.
THREAD = 40  # Python's thread state while the GIL is released, and otherwise null.
FUEL = 48  # Work until the next poll.
WORK = 56  # All the fuel that was handed out.
ROOM = 64  # Bytes that may still be allocated.
STEPS = 72  # Steps that may still be taken.
DEPTH = 80  # Of recursion.
COPIED = 88  # Items that crossed from Python.
IDENTITIES = 96  # A dict from the address of a host's list or object to that of our copy.
STARTED = 104  # Whether the arguments fitted.
RESULT = 112
PINNED = 120  # Whether Python's objects are being read, so that the GIL must be kept.
UNDO_LOG = 128  # Null until a tensor of the host's is written to.
SLICE = 136  # In nanoseconds.
SHARING_SINCE = 144  # When the run was first seen to share something with the host.
LATENESS = 152  # 0, `DUE` or `LATE`.
STATE_SIZE = 160

DUE = 1  # The run should commit and start again, if it can.
LATE = -1  # It has not, for many slices.
_SLICES_UNTIL_LATE = 5
_SLICE_PER_COPY = 200  # Nanoseconds for each item that has crossed, so that copying takes little of a slice.

FIRST_FUEL = 50_000  # A short call keeps the GIL: to get it back from a busy thread takes 5 ms.
_FUEL = 2_000_000


def known(value: Any) -> Value:
    """A borrowed reference to an object that exists while compiling."""
    objects = module().objects
    index = next((index for index, found in enumerate(objects) if found is value), len(objects))
    objects[index : index + 1] = [value]
    return external("PyTuple_GetItem", POINTER, load(POINTER, STATE, OBJECTS), index)


def new_reference(name: str, *arguments: Operand) -> Value:
    """Calls a function that gives an object, or null with an exception set."""
    require((result := external(name, POINTER, *arguments)).to(BIT))
    return result


def done(name: str, *arguments: Operand) -> None:
    require(external(name, I32, *arguments) >= 0)


def incref(value: Value) -> Value:
    external("Py_IncRef", "void", value)
    return value


def decref(value: Value) -> None:
    external("Py_DecRef", "void", value)


def has_class(value: Value, wanted: Value) -> Value:
    return load(POINTER, value, 8).equals(wanted)


def built_in(name: str) -> Value:
    """One of Python's static objects, such as `PyLong_Type`."""
    module().declare(name, f"@{name} = external global i8")
    return Value(POINTER, f"@{name}")


def called(function: Value, arguments: list[Value]) -> Value:
    """Takes over the references to `arguments`. Null if the call raised."""
    vector = scratch(8 * len(arguments) + 8)
    for index, argument in enumerate(arguments):
        store(argument, vector, 8 * index)
    result = external("PyObject_Vectorcall", POINTER, function, vector, len(arguments), NULL)
    for argument in arguments:
        decref(argument)
    return result


def forgive(result: Value) -> None:
    """Gives up where `result` is null. An ordinary exception is dropped, for the bytecode to raise in its own time."""
    with when(result.equals(NULL), rarely=True):
        with when(external("PyErr_ExceptionMatches", I32, known(Exception)).to(BIT)):
            external("PyErr_Clear", "void")
        give_up()


def tell_journal(method: Any, *arguments: Value) -> None:
    result = called(known(method), [incref(load(POINTER, STATE, JOURNAL)), *arguments])
    require(result.to(BIT))
    decref(result)


@subroutine
def hold_gil() -> None:
    with when((thread := load(POINTER, STATE, THREAD)).to(BIT)):
        external("PyEval_RestoreThread", "void", thread)
        store(NULL, STATE, THREAD)


def refresh(container: Value) -> None:
    """Brings the mirror of a dict up to date."""
    with when(has_class(container, known(DictMirror)), rarely=True):
        forgive(result := called(known(DictMirror.refresh), [incref(container)]))
        decref(result)


@subroutine
def watch_clock() -> None:
    """While a run has copies of the host's containers, or writes that it may undo, neither side sees the other's."""
    with when(load(POINTER, STATE, IDENTITIES).to(BIT) | load(POINTER, STATE, UNDO_LOG).to(BIT)):
        external("clock_gettime", I32, constant(time.CLOCK_MONOTONIC, I32), moment := scratch(16))
        now = load(INT, moment) * 10**9 + load(INT, moment, 8)
        with when(load(INT, STATE, SHARING_SINCE).equals(0)):
            store(now, STATE, SHARING_SINCE)
        elapsed, length = now - load(INT, STATE, SHARING_SINCE), load(INT, STATE, SLICE)
        length += load(INT, STATE, COPIED) * _SLICE_PER_COPY
        store(select(elapsed > length * _SLICES_UNTIL_LATE, LATE, select(elapsed > length, DUE, 0)), STATE, LATENESS)


@subroutine
def _poll_unless_pinned() -> None:
    with when(load(INT, STATE, PINNED).equals(0)):
        _poll()


def _poll() -> None:
    hold_gil()
    done("PyErr_CheckSignals")
    require(load(INT, STATE, STEPS) >= 0)
    with when(load(POINTER, STATE, JOURNAL).differs(built_in("_Py_NoneStruct"))):
        tell_journal(Journal.poll)
    watch_clock()
    increase(STATE, WORK, _FUEL - load(INT, STATE, FUEL))
    store(_FUEL, STATE, FUEL)
    store(external("PyEval_SaveThread", POINTER), STATE, THREAD)


def spend(work: Operand = 1) -> None:
    """Books about so many nanoseconds. Every few milliseconds, signals and limits are seen to."""
    with when(increase(STATE, FUEL, -work) < 0, rarely=True):
        _poll_unless_pinned()


@contextmanager
def pinned() -> Iterator[None]:
    store(1, STATE, PINNED)
    yield
    store(0, STATE, PINNED)
