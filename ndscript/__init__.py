"""TorchScript without PyTorch: check scripts, and run them on numpy."""

import importlib
import os
from typing import TYPE_CHECKING, Any

import numpy

# In a checkout the four layers are links in this folder. Where git makes no links, they are found beside it.
if os.path.isfile(os.path.join(__path__[0], "runtime")):
    __path__.append(os.path.dirname(__path__[0]))

from ndscript.frontend.collecting import making_what_lasts

with making_what_lasts():
    from ndscript import dtypes
    from ndscript.archive import load, load_weights, save
    from ndscript.decorator import script
    from ndscript.frontend.diagnostics import CheckError, Diagnostic
    from ndscript.runtime.archives.errors import ArchiveError
    from ndscript.runtime.core.context import Context, redirect_print
    from ndscript.runtime.core.limits import Limits
    from ndscript.runtime.core.meter import Cancellation
    from ndscript.runtime.errors import ArgumentError, CancelledError, LimitError, RunError
    from ndscript.typesys.errors import Error
    from ndscript.unit import Unit, check, compile

if TYPE_CHECKING:
    from ndscript import opaque
    from ndscript.runtime.extension.annotations import State
    from ndscript.runtime.extension.definitions import OperatorDef
    from ndscript.runtime.extension.library import Library
    from ndscript.runtime.extension.views import TensorView
    from ndscript.runtime.extension.workspace import Workspace
    from ndscript.runtime.host.gradients import grad, value_and_grad
    from ndscript.runtime.host.warming import warm_up

__version__ = "0.1.0"
__all__ = [
    "ArchiveError",
    "ArgumentError",
    "Cancellation",
    "CancelledError",
    "CheckError",
    "Context",
    "Diagnostic",
    "Error",
    "Library",
    "LimitError",
    "Limits",
    "OperatorDef",
    "RunError",
    "State",
    "Tensor",
    "TensorView",
    "Unit",
    "Workspace",
    "check",
    "compile",
    "dtypes",
    "grad",
    "load",
    "load_weights",
    "opaque",
    "redirect_print",
    "save",
    "script",
    "value_and_grad",
    "warm_up",
]

if TYPE_CHECKING:
    from ndscript.tensor import Tensor
else:
    Tensor = numpy.ndarray

# Few hosts need these names, so they are imported on first use, from these modules of `ndscript.runtime`.
_ON_FIRST_USE = {
    "Library": "extension.library",
    "OperatorDef": "extension.definitions",
    "State": "extension.annotations",
    "TensorView": "extension.views",
    "Workspace": "extension.workspace",
    "grad": "host.gradients",
    "value_and_grad": "host.gradients",
    "warm_up": "host.warming",
}


def __getattr__(name: str) -> Any:
    if name == "opaque":
        return importlib.import_module("ndscript.opaque")
    if name not in _ON_FIRST_USE:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return globals().setdefault(name, getattr(importlib.import_module(f"ndscript.runtime.{_ON_FIRST_USE[name]}"), name))


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
