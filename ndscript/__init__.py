"""TorchScript without PyTorch: check scripts, and run them on numpy."""

import numpy

from ndscript import dtypes
from ndscript.archive import load
from ndscript.decorator import script
from ndscript.frontend.diagnostics import CheckError, Diagnostic
from ndscript.runtime.archives.errors import ArchiveError
from ndscript.runtime.errors import ArgumentError, LimitError, RunError
from ndscript.runtime.limits.settings import Limits
from ndscript.typesys.errors import Error
from ndscript.unit import Unit, check, compile

__version__ = "0.1.0"
__all__ = [
    "ArchiveError",
    "ArgumentError",
    "CheckError",
    "Diagnostic",
    "Error",
    "LimitError",
    "Limits",
    "RunError",
    "Tensor",
    "Unit",
    "check",
    "compile",
    "dtypes",
    "load",
    "script",
]

Tensor = numpy.ndarray
