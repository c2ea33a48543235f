"""The machine code that runs a table of launches, and that of the pool's threads.

A table is a `HEAD`, and then for each launch its length, tasks and wave, followed by its record. The caller takes tasks
like any thread, and waits only for those that another has taken. So a call is right even if no thread ever comes to
help.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from ndscript.runtime.native.kernels.launching import SCRATCH_BYTES, invoke
from ndscript.runtime.native.kernels.vectors import LINE, covering
from ndscript.runtime.native.machine.assembly import (
    BIT,
    I32,
    INT,
    NULL,
    POINTER,
    STATE,
    Operand,
    Value,
    call,
    constant,
    defining,
    do,
    emit,
    external,
    least,
    lifted,
    load,
    module,
    part,
    select,
    store,
    writing,
)
from ndscript.runtime.native.machine.control import cell, end, loop, repeat, scratch, subroutine, when

FINISHED, FAILED = 0, -1  # Any other answer is where to go on.
HEAD = 3  # Words: the threads to use, the pool's address, and whether to release the GIL.
ABSOLUTE, ARENA, FIRST_ARRAY = range(3)  # Places among a call's addresses.
WORKSPACE_BYTES = SCRATCH_BYTES + 2 * LINE  # Before the arena.

# The pool's memory. What threads fight over has a cache line to itself.
_UNFINISHED, _OWNED = 0, 64
_RECORD, _ADDRESSES, _FIRST, _COUNT, _HAS_FAILED = range(128, 168, 8)
_WANTED, AWAKE, PERMITS, STARTED, QUITS = range(192, 232, 8)
MUTEX, CONDITION = 256, 384
_UNCLAIMED, _MOST_SHARES = 512, 64  # A line for each share of a wave, with the number of its tasks that are left.
POOL_BYTES = _UNCLAIMED + _MOST_SHARES * LINE

_TASK_BITS = 36
_SLICE, _SPIN = 10_000_000, 300_000  # Nanoseconds: until Python is next heard, and until an idle thread sleeps.
_DATA = 16  # Where an ndarray has the address of its elements.


class Driver(NamedTuple):
    run: Callable[..., int]  # It takes where to go on, the table, the workspace and the arrays.
    work: int  # A thread's function, given its scratch memory, which starts with the pool's address and its number.


@cache
def driver() -> Driver:
    from ndscript.runtime.native.machine import loading  # It imports LLVM.

    return Driver(loading.load(*assembly_of(_write_run), ()), loading.address_of(*assembly_of(_write_work)))


def assembly_of(write: Callable[[], None]) -> tuple[str, set[str]]:
    with writing() as written:
        write()
    return "\n".join(written.parts), written.symbols


def _read(pool: Value, offset: int, type_: str = INT) -> Value:
    return emit(type_, f"load atomic {type_}, {pool.at(offset)} acquire, align 8")


def _write(value: Operand, pool: Value, offset: int) -> None:
    do(f"store atomic {lifted(value)}, {pool.at(offset)} release, align 8")


def _add(amount: Operand, pool: Value, offset: int) -> None:
    emit(INT, f"atomicrmw add {pool.at(offset)}, {lifted(amount)} acq_rel")


def _exchanged(pool: Value, offset: int, old: Operand, new: Operand) -> Value:
    return part(emit("{i64, i1}", f"cmpxchg {pool.at(offset)}, {lifted(old)}, {lifted(new)} acq_rel acquire"), 1, BIT)


def _now() -> Value:
    external("clock_gettime", I32, constant(time.CLOCK_MONOTONIC, I32), moment := scratch(16))
    return load(INT, moment) * 10**9 + load(INT, moment, 8)


def _aligned(address: Value) -> Value:
    return address.at(-address.to(INT) & (LINE - 1))


def _shares(pool: Value) -> Value:
    return least(_read(pool, _WANTED) + 1, _MOST_SHARES)


def _end_of(share: Value, count: Value, shares: Value) -> Value:
    return covering(count * (share + 1), shares)


@subroutine
def _take_tasks(pool: Value, number: Value, memory: Value) -> None:
    """A thread begins with its own share, whose data the last launch has left in its cache, and then helps the others.

    What is to be done is read only after a task is claimed, since until that is reported it cannot change.
    """
    taken, shares = cell(0), _shares(pool)
    with loop(number + shares, number) as turn, repeat() as leave:
        counter = pool.at(share := turn % shares, LINE)
        leave((left := _read(counter, _UNCLAIMED)) <= 0)
        with when(_exchanged(counter, _UNCLAIMED, left, left - 1)):
            record, addresses = load(POINTER, pool, _RECORD), load(POINTER, pool, _ADDRESSES)
            task = load(INT, pool, _FIRST) + _end_of(share, load(INT, pool, _COUNT), _shares(pool)) - left
            with when(~call(load(POINTER, record).text, BIT, [addresses, record, task, memory])):
                _write(1, pool, _HAS_FAILED)
            taken.set(taken.get() + 1)
    _add(-taken.get(), pool, _UNFINISHED)


def _wait_until(test: Callable[[], Value], now_and_then: Callable[[Callable[[Value], None]], None]) -> None:
    turns = cell(0)
    with repeat() as leave:
        leave(test())
        turns.set(turns.get() + 1)
        with when((turns.get() & 4095).equals(0), rarely=True):
            external("sched_yield", I32)
            now_and_then(leave)


def _shared_wave(pool: Value, record: Value, first: Value, stop: Value, memory: Value) -> Value:
    """Tells whether all its tasks have succeeded."""
    count, shares = stop - first, _shares(pool)
    for value, offset in (
        (record, _RECORD),
        (STATE, _ADDRESSES),
        (first, _FIRST),
        (count, _COUNT),
        (count, _UNFINISHED),
    ):
        store(value, pool, offset)
    store(0, pool, _HAS_FAILED)
    with loop(shares) as share:
        _write(_end_of(share, count, shares) - _end_of(share - 1, count, shares), pool.at(share, LINE), _UNCLAIMED)
    with when(_read(pool, AWAKE) < (wanted := least(load(INT, pool, _WANTED), _read(pool, STARTED))), rarely=True):
        external("pthread_mutex_lock", I32, pool.at(MUTEX))
        more = wanted - _read(pool, AWAKE)
        _add(more, pool, AWAKE)
        _add(more, pool, PERMITS)
        external("pthread_cond_broadcast", I32, pool.at(CONDITION))
        external("pthread_mutex_unlock", I32, pool.at(MUTEX))
    _take_tasks(pool, constant(0), memory)
    _wait_until(lambda: _read(pool, _UNFINISHED).equals(0), lambda leave: None)
    return _read(pool, _HAS_FAILED).equals(0)


def _launches(table: Value, start: Value, memory: Value, pool: Value, has_pool: Value, is_long: Value) -> Value:
    place, task = cell(select(start > 0, start >> _TASK_BITS, HEAD)), cell(start & (2**_TASK_BITS - 1))
    answer, deadline = cell(FINISHED), cell(0)
    with when(is_long):
        deadline.set(_now() + _SLICE)
    with repeat() as leave:
        launch = table.at(place.get(), 8)
        leave((length := load(INT, launch)).equals(0))
        tasks, wave, record, first = load(INT, launch, 8), load(INT, launch, 16), launch.at(24), task.get()
        stop = least(tasks, select(has_pool, (first / wave + 1) * wave, first + 1))
        succeeded = cell(True)
        with when(is_shared := stop - first > 1):
            succeeded.set(_shared_wave(pool, record, first, stop, memory))
        with when(~is_shared):
            succeeded.set(invoke(record, first, memory))
        answer.set(select(succeeded.get(), FINISHED, FAILED))
        leave(~succeeded.get())
        place.set(place.get() + select(stop < tasks, 0, length))
        task.set(select(stop < tasks, stop, 0))
        with when(is_long):
            answer.set(select(_now() > deadline.get(), (place.get() << _TASK_BITS) | task.get(), FINISHED))
            leave(answer.get() > 0)
    return answer.get()


def _write_run() -> None:
    vector, count = Value(POINTER, "%vector"), Value(INT, "%count")

    def data(index: Operand) -> Value:
        return load(POINTER, load(POINTER, vector.at(index, 8)), _DATA)

    with defining() as routine:
        routine.cells.append("%state = alloca ptr, i64 %count")
        start, table, memory = external("PyLong_AsLongLong", INT, load(POINTER, vector)), data(1), _aligned(data(2))
        store(NULL, STATE, 8 * ABSOLUTE)
        store(memory.at(SCRATCH_BYTES), STATE, 8 * ARENA)
        with loop(count, 3) as index:
            store(data(index), STATE.at(index + (FIRST_ARRAY - 3), 8))
        threads, pool, is_long = load(INT, table), load(POINTER, table, 8), load(INT, table, 16) > 0
        thread, has_pool = cell(NULL), cell(False)
        with when(is_long):
            thread.set(external("PyEval_SaveThread", POINTER))
        with when(threads > 1):  # While one call has the pool, the others each have their own thread.
            has_pool.set(_exchanged(pool, _OWNED, 0, 1))
            with when(has_pool.get()):
                _write(threads - 1, pool, _WANTED)
        answer = _launches(table, start, memory, pool, has_pool.get(), is_long)
        with when(has_pool.get()):
            _write(0, pool, _OWNED)
        with when(is_long):
            external("PyEval_RestoreThread", "void", thread.get())
        end(f"ret {external('PyLong_FromLongLong', POINTER, answer)}")
    module().parts.append(routine.text("ptr @entry(ptr %objects, ptr %vector, i64 %count) nounwind", "unreachable"))


def _write_work() -> None:
    with defining() as routine:
        pool, number, memory = load(POINTER, STATE), load(INT, STATE, 8), _aligned(STATE.at(16))
        mutex = pool.at(MUTEX)
        with repeat() as quit_:
            external("pthread_mutex_lock", I32, mutex)
            with repeat() as wake:
                wake((_read(pool, PERMITS) > 0) | (_read(pool, QUITS) > 0))
                external("pthread_cond_wait", I32, pool.at(CONDITION), mutex)
            _add(-1, pool, PERMITS)
            external("pthread_mutex_unlock", I32, mutex)
            quit_(_read(pool, QUITS) > 0)
            with repeat() as sleep:
                sleep((_read(pool, AWAKE) > _read(pool, _WANTED)) | (_read(pool, QUITS) > 0))
                _take_tasks(pool, number, memory)
                deadline, own = _now() + _SPIN, pool.at(number % _shares(pool), LINE)
                _wait_until(lambda: _read(own, _UNCLAIMED) > 0, lambda leave: sleep(_now() > deadline))
            _add(-1, pool, AWAKE)
        end(f"ret {NULL}")
    module().parts.append(routine.text(f"ptr @entry({STATE}) nounwind", "unreachable"))
