"""The one pool of threads.

They start when a plan first has work for them, sleep between calls, and end before a fork.
"""

from __future__ import annotations

import ctypes
import os
import threading
from typing import Any

import numpy as np

from ndscript.runtime.native.kernels import driver
from ndscript.runtime.native.kernels.vectors import LINE

_LIBRARY = ctypes.CDLL(None)


class _Pool:
    def __init__(self) -> None:
        self._memory = np.zeros(driver.POOL_BYTES + LINE, np.uint8)
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))  # Its threads outlive this module, at exit.
        self.address = self._memory.ctypes.data + -self._memory.ctypes.data % LINE
        self._reset()

    def _reset(self) -> None:
        self._lock = threading.RLock()
        self._threads: list[tuple[ctypes.c_void_p, Any]] = []
        self.size = 1  # With the thread that calls.
        self._memory[:] = 0
        _LIBRARY.pthread_mutex_init(self._at(driver.MUTEX), None)
        _LIBRARY.pthread_cond_init(self._at(driver.CONDITION), None)

    def _at(self, offset: int) -> ctypes.c_void_p:
        return ctypes.c_void_p(self.address + offset)

    def _set(self, offset: int, value: int) -> None:
        ctypes.c_int64.from_address(self.address + offset).value = value

    def grow(self, size: int) -> None:
        """A thread that cannot be started is done without."""
        work = ctypes.c_void_p(driver.driver().work)
        with self._lock:
            while self.size < size:
                self.size += 1
                scratch, thread = np.empty(driver.WORKSPACE_BYTES // 8 + 1, np.int64), ctypes.c_void_p()
                scratch[:2] = self.address, self.size - 1
                self._threads.append((thread, scratch))
                if _LIBRARY.pthread_create(ctypes.byref(thread), None, work, ctypes.c_void_p(scratch.ctypes.data)):
                    self._threads.pop()
            self._set(driver.STARTED, len(self._threads))

    def _end_threads(self) -> None:
        """A call that is under way goes on by itself."""
        self._lock.acquire()
        _LIBRARY.pthread_mutex_lock(self._at(driver.MUTEX))
        self._set(driver.STARTED, 0)
        self._set(driver.QUITS, 1)
        _LIBRARY.pthread_cond_broadcast(self._at(driver.CONDITION))
        _LIBRARY.pthread_mutex_unlock(self._at(driver.MUTEX))
        for thread, _ in self._threads:
            if thread:
                _LIBRARY.pthread_join(thread, None)
        self._threads, self.size = [], 1
        for offset in (driver.QUITS, driver.AWAKE, driver.PERMITS):
            self._set(offset, 0)

    def survive_forks(self) -> None:
        os.register_at_fork(
            before=self._end_threads, after_in_parent=lambda: self._lock.release(), after_in_child=self._reset
        )


POOL = _Pool()
POOL.survive_forks()
