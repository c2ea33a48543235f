"""The thread that compiles beside the calls. It exists only while it has work.

Compiling needs the GIL, and a call lets go of that at nearly every numpy operation. A call that had to wait for
Python's own switch each time would take a hundred times as long. So the worker lets go by itself after a brief turn,
and takes a longer one only where it has had to wait.
"""

from __future__ import annotations

import atexit
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from time import perf_counter, sleep, thread_time

from ndscript.runtime.core.forking import unforked
from ndscript.runtime.core.meter import uncharged
from ndscript.runtime.core.pacing import PACE

Job = Callable[[], object]
_SHORTEST_TURN, _LONGEST_TURN = 200e-6, 3e-3  # Seconds.
_BUDGET = 20.0  # Seconds of Python for one job. The compilers' own bounds on size come first on any usual machine.


class OverBudgetError(Exception):
    """The job ends as it does for any other reason why it cannot be done."""


class _Stopped(BaseException):
    """The job is begun again when the worker next starts."""


class _Worker:
    def __init__(self) -> None:
        self._jobs: deque[Job] = deque()
        self._lock = threading.RLock()
        self._thread: threading.Thread | None = None
        self._is_stopped = False
        self._turn_ends = self._budget_ends = 0.0

    def submit(self, job: Job) -> None:
        self._jobs.append(job)
        self.wake()

    def wake(self) -> None:
        """Also for jobs that a fork has left waiting."""
        if self._jobs and not (self._thread and self._thread.is_alive()) and not self._is_stopped:
            with self._lock, suppress(RuntimeError):  # Where no thread can be started, calls run what there is.
                if not (self._is_stopped or (self._thread and self._thread.is_alive())):
                    self._thread = threading.Thread(target=self._work, name="ndscript compiler", daemon=True)
                    self._thread.start()

    def _work(self) -> None:
        PACE.pause = self._pause
        with suppress(_Stopped):
            while self._jobs and not self._is_stopped:
                self._budget_ends = thread_time() + _BUDGET
                with unforked():
                    self._jobs[0]()
                self._jobs.popleft()

    def _pause(self) -> None:
        if (began := perf_counter()) > self._turn_ends:
            if self._is_stopped:
                raise _Stopped
            if thread_time() > self._budget_ends:
                raise OverBudgetError("it takes too long to compile")
            sleep(1e-6)
            now = perf_counter()
            self._turn_ends = now + min(max(now - began, _SHORTEST_TURN), _LONGEST_TURN)

    def stop(self) -> None:
        """Waits for the next checkpoint. LLVM has none, and must not be running when the process ends or forks."""
        with self._lock:
            self._is_stopped, thread = True, self._thread
        if thread and thread.is_alive():
            thread.join()

    def allow(self) -> None:
        self._is_stopped = False

    def allow_in_child(self) -> None:
        self._lock, self._thread, self._is_stopped = threading.RLock(), None, False


WORKER = _Worker()
atexit.register(WORKER.stop)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=WORKER.stop, after_in_parent=WORKER.allow, after_in_child=WORKER.allow_in_child)


class _Patience(threading.local):
    is_waiting = False  # Whether this thread's call may wait for a compiler.
    has_changed = False  # Whether a function has got, or is still trying, another version since this was cleared.


CALLER = _Patience()


@contextmanager
def waiting(for_warming_up: bool = False) -> Iterator[None]:
    """Inside the block, this thread compiles for itself whatever it finds worth compiling."""
    earlier = CALLER.is_waiting, PACE.is_warming_up
    try:
        CALLER.is_waiting, PACE.is_warming_up = True, for_warming_up or earlier[1]
        yield
    finally:
        CALLER.is_waiting, PACE.is_warming_up = earlier


class Task:
    """One thing to compile at a time. A job publishes its result itself, when that is whole, and raises nothing."""

    def __init__(self) -> None:
        self._job: Job | None = None

    @property
    def is_pending(self) -> bool:
        return self._job is not None

    def start(self, job: Job, at_once: bool) -> None:
        """Unless it is `at_once`, nothing is done while an earlier job is pending."""
        if at_once:
            self._job, CALLER.has_changed = None, True
            with uncharged(), unforked():
                job()
        elif self._job is None:
            self._job = job
            WORKER.submit(partial(self._run, job))
        else:
            WORKER.wake()

    def _run(self, job: Job) -> None:
        if self._job is job:
            job()
            self._job = None
