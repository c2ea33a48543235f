"""Points at which a compiler that runs beside the calls lets them go first, or is told to stop."""

import threading
from collections.abc import Callable


class _Pace(threading.local):
    pause: Callable[[], None] | None = None
    is_warming_up = False  # Whether this thread's calls are made only so that they get compiled.


PACE = _Pace()


def checkpoint() -> None:
    """Every loop of the compilers calls this, so that they never work for long without it. It may raise."""
    if pause := PACE.pause:
        pause()
