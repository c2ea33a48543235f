"""The run-time form of the values that Python has no type for."""

from typing import Any

import numpy as np

from ndscript.frontend.constants import CPU, Device

__all__ = ["CPU", "Array", "Device", "Future", "Scalar"]

Array = np.ndarray[Any, np.dtype[Any]]
Scalar = int | float | bool | complex


class Future:
    """The result of `torch.jit.fork`, which has run by the time it returns."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def wait(self) -> Any:
        return self.value

    def __repr__(self) -> str:
        return "<future>"
