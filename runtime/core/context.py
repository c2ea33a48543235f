"""What a kernel may ask for besides its arguments."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from typing import TYPE_CHECKING, Any, TextIO

from ndscript.runtime.core.limits import Limits
from ndscript.runtime.core.meter import METER
from ndscript.runtime.core.values import CPU

if TYPE_CHECKING:
    from numpy.random import Generator

_OUTPUT: ContextVar[TextIO | None] = ContextVar("output", default=None)


@contextmanager
def redirect_print(stream: TextIO) -> Iterator[TextIO]:
    """Has scripts print to `stream`, in the calls that this thread or task makes inside the block."""
    outer = _OUTPUT.set(stream)
    try:
        yield stream
    finally:
        _OUTPUT.reset(outer)


class Context:
    """The surroundings of one unit's operators."""

    device = CPU

    def __init__(self, limits: Limits | None = None) -> None:
        self.limits = limits
        self.warned: dict[Any, Any] = {}  # So that Python shows a warning once.

    @property
    def output(self) -> TextIO | None:
        """Where `print` writes in the running call. None is `sys.stdout`."""
        return _OUTPUT.get()

    @cached_property
    def generator(self) -> "Generator":
        """The unit's own random numbers: numpy's global generator is the host's."""
        from numpy.random import default_rng

        return default_rng()

    def poll(self) -> None:
        """Ends the running call if its time is up or it is cancelled. A slow kernel calls this now and then."""
        METER.get().poll()

    def reserve(self, size: int) -> None:
        """Ends the running call unless `size` more bytes fit its memory limit. A kernel asks before it allocates."""
        METER.get().reserve(size)
