"""What a kernel may ask for besides its arguments."""

from functools import cached_property
from typing import TYPE_CHECKING, Any, TextIO

from ndscript.runtime.limits.settings import Limits
from ndscript.runtime.values import CPU

if TYPE_CHECKING:
    from numpy.random import Generator


class Context:
    """The surroundings of one unit's operators."""

    device = CPU

    def __init__(self, limits: Limits | None = None) -> None:
        self.limits = limits
        self.output: TextIO | None = None  # Where `print` writes; None is `sys.stdout`.
        self.warned: dict[Any, Any] = {}  # So that Python shows a warning once.

    @cached_property
    def generator(self) -> "Generator":
        """The unit's own random numbers: numpy's global generator is the host's."""
        from numpy.random import default_rng

        return default_rng()
