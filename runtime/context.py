"""What a kernel may ask for besides its arguments."""

from functools import cached_property
from typing import TYPE_CHECKING

from ndscript.runtime.values import CPU

if TYPE_CHECKING:
    from numpy.random import Generator


class Context:
    """The surroundings of one unit's operators."""

    device = CPU

    @cached_property
    def generator(self) -> "Generator":
        """The unit's own random numbers: numpy's global generator is the host's."""
        from numpy.random import default_rng

        return default_rng()
