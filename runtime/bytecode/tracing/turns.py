"""When tracing may go on: in short turns, each followed by a rest of twice its length.

The rule is one for the whole process, since all the sites of a model become hot in the same call.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from math import inf
from time import monotonic

from ndscript.runtime.core.meter import METER, uncharged
from ndscript.runtime.core.pacing import PACE

_TURN = 0.001  # Seconds, after which the next checkpoint ends it.
_REST = 2
_rested_at = -inf


class _TurnIsOver(BaseException):
    """Passes the handlers of the kernel that is being traced."""


def is_rested() -> bool:
    return PACE.is_warming_up or monotonic() >= _rested_at


@contextmanager
def turn(is_endless: bool) -> Iterator[None]:
    """The block is left at a `checkpoint` once its time is up, but never at the first, so that each turn gets on.

    The running call is given the time back. Its other limits hold, since the block runs kernels on its arguments.
    """
    global _rested_at
    start, meter, outer_pause, end = monotonic(), METER.get(), PACE.pause, inf

    def pause() -> None:
        nonlocal end
        if monotonic() > end:
            raise _TurnIsOver
        end = inf if is_endless or PACE.is_warming_up else start + _TURN

    try:
        _rested_at, PACE.pause = inf, pause
        with uncharged():
            METER.set(meter)
            yield
    except _TurnIsOver:
        pass
    finally:
        _rested_at, PACE.pause = (now := monotonic()) + _REST * (now - start), outer_pause
