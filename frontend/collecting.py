"""Keeping Python's collector of cycles from walking the trees that a check is still building.

At its usual pace that is a third of the time of a check, and it finds next to nothing.
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_NEW_OBJECTS = 100_000  # Between two collections.


@contextmanager
def collecting_seldom() -> Iterator[None]:
    usual = gc.get_threshold()[0]
    if not 0 < usual < _NEW_OBJECTS:  # The host has seen to it, or another thread, which will also undo it.
        yield
        return
    try:
        gc.set_threshold(_NEW_OBJECTS)
        yield
    finally:
        gc.set_threshold(usual)


@contextmanager
def making_what_lasts() -> Iterator[None]:
    """For what happens once in a process, such as an import. Its objects go straight to the oldest generation."""
    with collecting_seldom():
        yield
        if not gc.get_freeze_count():  # What the host has frozen must stay so.
            gc.freeze()
            gc.unfreeze()
