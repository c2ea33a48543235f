"""What a running call has used, and when it must stop. Each call has a meter of its own, so threads share nothing.

Steps are drawn from `ticks`, an iterator written in C that comes back here once in a batch. Memory is charged as it is
allocated and never as it is freed; when the charges could add up to the limit, a census finds what is really held.
Large arrays are followed exactly, by weak references, so that a loop over big tensors needs no census.
"""

import gc
import sys
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import chain, islice, repeat
from math import inf
from operator import length_hint
from time import monotonic
from typing import Any, NoReturn

import numpy as np

from ndscript.runtime.core import footprint
from ndscript.runtime.core.limits import Limits
from ndscript.runtime.core.values import Array
from ndscript.runtime.errors import CancelledError, LimitError, Stopped

BATCH = 256  # Steps between two looks at the clock.
MAX_REPETITIONS = 2**30  # What one operator may read again and again, in an expanded tensor or a list of one list.
_PLENTY = 2**62
_MOST_CREDIT = 2**30 - 1  # CPython subtracts fastest below this.
_ITEM = 104  # A place in a list, and the int or the pair that an iterator may have made for it.


def large_under(limits: Limits) -> int:
    """A value of so many bytes is followed singly."""
    return _PLENTY if limits.memory is None else max(limits.memory >> 11, 1024)


class Meter:
    __slots__ = (
        *("credit", "deadline", "large", "limits", "modest", "ticks"),
        *("_array_bytes", "_arrays", "_batch", "_counted", "_granted", "_lent", "_lent_bytes"),
        *("_memory", "_unissued", "_values", "cancelled"),
    )

    def __init__(self, limits: Limits, lent: object = ()) -> None:
        self.limits = limits
        self.deadline = inf if limits.seconds is None else monotonic() + limits.seconds
        self.cancelled = False

        self._unissued = _PLENTY if limits.steps is None else min(limits.steps, _PLENTY)
        self._batch: Iterator[bool] = iter(())
        self.ticks: Iterator[bool] = chain.from_iterable(iter(self._next_batch, None))

        self._memory = memory = _PLENTY if limits.memory is None else limits.memory
        self.modest = min(memory >> 7, MAX_REPETITIONS)  # So many elements, of any dtype, may be made without asking.
        self.large = large_under(limits)
        # Generated code subtracts what it allocates. The first census comes early: see `_recount`.
        self.credit = self._granted = min(memory >> 4, _MOST_CREDIT)
        self._counted = self._array_bytes = 0
        self._arrays: dict[int, weakref.ref[Array]] = {}
        self._values: dict[int, Any] = {}  # A census cannot see what only Python's own stack holds.
        self._lent, self._lent_bytes = lent, -1

    def close(self) -> None:
        """The meter is part of a cycle, which must not keep the call's values alive."""
        self._arrays.clear()
        self._values.clear()
        self._lent = self.ticks = self._batch = iter(())

    def poll(self) -> None:
        """Stops the call if it is cancelled, if its time is up, or if it holds too much."""
        if self.cancelled:
            raise Stopped(CancelledError, "the call was cancelled")
        if monotonic() > self.deadline and not self.cancelled:
            raise Stopped(LimitError, f"the call reached its limit of {self.limits.seconds:g} seconds")
        if self.credit < 0:
            self._require(0)

    def cancel(self) -> None:
        """Any thread may call this."""
        self.cancelled, self.deadline = True, -inf

    def _next_batch(self) -> Iterator[bool]:
        self.poll()
        if not (count := min(self._unissued, BATCH)):
            self._out_of_steps()
        self._unissued -= count
        self._batch = repeat(True, count)
        return self._batch

    def _out_of_steps(self) -> NoReturn:
        raise Stopped(LimitError, f"the call reached its limit of {self.limits.steps} steps")

    def steps_left(self) -> int:
        return self._unissued + length_hint(self._batch)

    def charge_steps(self, count: int) -> None:
        if self is IDLE:
            return
        if count > self.steps_left():
            self._out_of_steps()
        beyond, self._unissued = count - self._unissued, max(self._unissued - count, 0)
        for _ in range(beyond):
            next(self._batch)

    def allow_repetitions(self, count: int) -> None:
        """An operator cannot be interrupted, so it must not be started on a small value that stands for a vast one."""
        if count > MAX_REPETITIONS:
            raise Stopped(LimitError, f"one operator would pass the limit of {MAX_REPETITIONS} repeated elements")

    def room(self) -> int:
        """The bytes that are certain to be free."""
        return self._memory - self._counted - (self._granted - self.credit) - self._array_bytes

    def reserve(self, size: int) -> None:
        """Stops the call unless `size` more bytes fit."""
        if self.limits.memory is not None and (size > self.room() or (size > self.credit and self._lent_bytes < 0)):
            self._require(size)

    def charge(self, size: int) -> None:
        self.credit -= size
        self.poll()

    def adopt(self, value: Any, given: Iterable[Any] = ()) -> None:
        """Charges for what an operator has returned, unless it is a view of something in `given`."""
        if self.limits.memory is None:
            return
        if isinstance(value, np.ndarray):
            self._adopt_array(value, given)
        elif isinstance(value, tuple | list) and value and isinstance(value[0], np.ndarray):
            for item in value:
                self.adopt(item, given)
        else:
            self.hold(value, sys.getsizeof(value))

    def hold(self, value: object, size: int) -> None:
        """Charges for a new value that is no tensor."""
        self.credit -= size
        if size >= self.large:
            self.follow(value)

    def _adopt_array(self, array: Array, given: Iterable[Any]) -> None:
        owner = footprint.owner_of(array)
        size, key = owner.nbytes, id(owner)
        if size < self.large:
            self.credit -= size + footprint.ARRAY_HEADER
        elif key in self._arrays or footprint.owns_any(owner, given):
            self.credit -= footprint.ARRAY_HEADER
        else:
            self._array_bytes += size
            self._arrays[key] = weakref.ref(owner, lambda _: self._release(key, size))
            self.reserve(0)
            if (surplus := self.credit - max(self.room(), self._memory >> 4)) > 0:
                self.credit, self._granted = self.credit - surplus, self._granted - surplus

    def _release(self, key: int, size: int) -> None:
        self._arrays.pop(key, None)
        self._array_bytes -= size

    def follow(self, value: object) -> None:
        """Has a census count `value` for as long as anything refers to it."""
        if self.limits.memory is not None:
            footprint.forget_unused(self._values)
            self._values[id(value)] = value

    def gathered(self, items: Iterable[Any]) -> list[Any]:
        """`items` as a list, which is charged for as it grows."""
        source = iter(items)
        result = list(islice(source, 16))
        self.credit -= len(result) * _ITEM
        if len(result) == 16:
            self.follow(result)
            count = 0
            while len(result) > count:
                count = len(result)
                result += islice(source, BATCH)
                self.charge((len(result) - count) * _ITEM)
        return result

    def keeping(self, function: Callable[[Any], Any] | None) -> Callable[[Any], Any] | None:
        """`function` as the key of a sort, which holds all its results where no census would find them."""
        if function is None or self.limits.memory is None:
            return function
        self.follow(keys := list[Any]())

        def key(item: Any) -> Any:
            keys.append(function(item))
            self.credit -= _ITEM
            return keys[-1]

        return key

    def _require(self, size: int) -> None:
        if self.limits.memory is None:
            self.credit = self._granted = _MOST_CREDIT
            return
        if size <= self._memory:
            self._recount()
            if size > self.room() and (self._arrays or self._values):
                gc.collect()  # Objects that refer to one another may be all that holds a large value.
                self._recount()
        if size > self.room():
            needed = self._memory - self.room() + size
            raise Stopped(LimitError, f"the call needs {needed} bytes, over its memory limit of {self._memory}")

    def _recount(self) -> None:
        """What the host lent is not the call's, but what the call adds to it is. So it is measured once, early."""
        footprint.forget_unused(self._values)
        if self._lent_bytes < 0:
            self._lent_bytes = footprint.size_of([self._lent], self.large)
        roots = [self._lent, *self._values.values(), *footprint.variables(_within.__code__)]
        self._counted = max(footprint.size_of(roots, self.large) - self._lent_bytes, 0)
        self.credit = self._granted = 0
        self.credit = self._granted = min(max(self.room(), self._memory >> 4), _MOST_CREDIT)


IDLE = Meter(Limits())  # For limited code that runs outside a limited call. It never stops.
IDLE.ticks = repeat(True)
METER: ContextVar[Meter] = ContextVar("meter", default=IDLE)


class Cancellation:
    """Lets any thread stop the calls that are made inside `with cancellation:`, which then raise `CancelledError`.

    Only code that was compiled with `limits`, even with an empty `Limits()`, has the checks that notice.
    """

    def __init__(self) -> None:
        self._cancelled = False
        self._meters: set[Meter] = set()

    @property
    def cancelled(self) -> bool:
        return self._cancelled

    def cancel(self) -> None:
        """Stops the calls that are running, and any that are made later."""
        self._cancelled = True
        for meter in tuple(self._meters):
            meter.cancel()

    def __enter__(self) -> "Cancellation":
        _CANCELLATIONS.set((*_CANCELLATIONS.get(), self))
        return self

    def __exit__(self, *failure: object) -> None:
        _CANCELLATIONS.set(_CANCELLATIONS.get()[:-1])


_CANCELLATIONS: ContextVar[tuple[Cancellation, ...]] = ContextVar("cancellations", default=())


def metered(function: Callable[..., Any], limits: Limits | None, constants: object = ()) -> Callable[..., Any]:
    """`function`, with a new meter for each call. `constants` are the unit's own values, which a call may add to."""
    if limits is None:
        return function

    def call(*arguments: Any) -> Any:
        if (budget := _BUDGET.get()) is not None and METER.get() is IDLE:
            return budget.spend(function, arguments)
        meter = Meter(limits, (arguments, constants))
        try:
            return _within(meter, function, arguments)
        finally:
            meter.close()

    return call


class _Budget:
    """One meter for several calls. The time between them is not counted, and what each is given stays counted."""

    def __init__(self, limits: Limits) -> None:
        self.meter, self._given, self._paused = Meter(limits), list[Any](), monotonic()
        self.meter.follow(self._given)

    def spend(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        self._given.append(arguments)
        self.meter.deadline += monotonic() - self._paused
        try:
            return _within(self.meter, function, arguments)
        finally:
            self._paused = monotonic()


_BUDGET: ContextVar[_Budget | None] = ContextVar("budget", default=None)


@contextmanager
def as_one_call(limits: Limits | None) -> Iterator[None]:
    """Holds all the calls in the block to `limits` together, as those that loading an archive makes."""
    outer = _BUDGET.set(budget := None if limits is None else _Budget(limits))
    try:
        yield
    finally:
        _BUDGET.reset(outer)
        if budget:
            budget.meter.close()


def _within(meter: Meter, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    cancellations, outer = _CANCELLATIONS.get(), METER.set(meter)
    try:
        for cancellation in cancellations:
            cancellation._meters.add(meter)
            if cancellation.cancelled:
                meter.cancel()
        return function(*arguments)
    finally:
        METER.reset(outer)
        for cancellation in cancellations:
            cancellation._meters.discard(meter)


@contextmanager
def uncharged() -> Iterator[None]:
    """Gives the running call back the time that the block takes, and does not count what the block allocates."""
    meter, start = METER.get(), monotonic()
    outer = METER.set(IDLE)
    try:
        yield
    finally:
        METER.reset(outer)
        meter.deadline += monotonic() - start
        if meter.cancelled:
            meter.cancel()


def reserve(size: int) -> None:
    METER.get().reserve(size)


def joined(separator: str, pieces: Iterable[str]) -> str:
    """`separator.join(pieces)`, within the running call's limits: the text of a small value can be vast."""
    if (meter := METER.get()) is IDLE:
        return separator.join(pieces)
    result, size, checked = [], 0, 0
    for piece in pieces:
        result.append(piece)
        size += sys.getsizeof(piece) + len(separator)
        if size - checked > 4096:
            meter.poll()
            meter.reserve(checked := size)
    return separator.join(result)
