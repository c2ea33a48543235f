"""Keeping `fork` apart from compiling.

A child has only the thread that forked. Whatever another thread was building stays half built there, and its locks,
those of Python's imports among them, are held for ever. So a fork waits until no other thread is building anything.
"""

from __future__ import annotations

import logging  # noqa: F401  # Its hook takes a lock that builders need, and the later hook runs first.
import os
import threading
from contextlib import AbstractContextManager
from weakref import WeakSet

_own = threading.local()
_gates: WeakSet[threading.RLock] = WeakSet()  # One for each thread, so that builders never wait for each other here.
_registering = threading.RLock()
_held: list[threading.RLock] = []


def unforked() -> AbstractContextManager[object]:
    """No other thread forks inside this block. Enter it before any other lock."""
    if not hasattr(_own, "gate"):
        with _registering:
            _gates.add(gate := threading.RLock())
        _own.gate = gate
    own: threading.RLock = _own.gate
    return own


def _close_gates() -> None:
    _registering.acquire()
    _held.append(_registering)
    for lock in list(_gates):
        lock.acquire()
        _held.append(lock)


def _open_gates() -> None:
    while _held:
        _held.pop().release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_close_gates, after_in_parent=_open_gates, after_in_child=_open_gates)
