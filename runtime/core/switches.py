"""Which tiers a unit may use: its own settings, the environment's switches, and what this process can do.

The switches are read whenever a function is first called.
"""

import os
import sys
import sysconfig
from functools import cache

from ndscript.runtime.core.extras import lack_of
from ndscript.typesys.errors import Error

OPTIMIZE, NATIVE = "NDSCRIPT_OPTIMIZE", "NDSCRIPT_NATIVE"


def is_forced(switch: str) -> bool:
    """That is for tests: a function is compiled at its first call, `mir` is verified, and a fault is an error."""
    return os.environ.get(switch) == "always"


def is_off(switch: str) -> bool:
    return os.environ.get(switch) == "0"


def optimises_at_once() -> bool:
    return is_forced(OPTIMIZE)


@cache
def native_obstacle() -> str | None:
    """Why there can be no machine code in this process."""
    is_usual = sys.implementation.name == "cpython" and not sysconfig.get_config_var("Py_GIL_DISABLED")
    if not (is_usual and os.name == "posix" and sys.maxsize > 2**32) or hasattr(sys, "getobjects"):
        return "machine code needs the usual 64-bit CPython, on Linux or macOS"
    return lack_of("llvmlite", "machine code")


def require_native(native: object) -> bool | None:
    if native is not None and not isinstance(native, bool):
        raise Error(f"`native` must be True, False or None, not {native!r:.40}")
    if native and not is_off(NATIVE) and (reason := native_obstacle()):
        raise Error(reason)
    return native
