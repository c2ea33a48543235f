"""The run-time form of the values that Python has no type for."""

from typing import Any

import numpy as np

from ndscript.frontend.constants import CPU, Device

__all__ = ["CPU", "Array", "Device", "Scalar"]

Array = np.ndarray[Any, np.dtype[Any]]
Scalar = int | float | bool | complex
