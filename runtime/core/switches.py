"""Which tiers a unit may use: its own settings, the environment's switches, and what this process can do.

The switches are read whenever a function is first called.
"""

import os
import sys
import sysconfig
from functools import cache
from numbers import Integral
from typing import NamedTuple

from ndscript.runtime.core.extras import lack_of
from ndscript.typesys.errors import Error

OPTIMIZE, NATIVE = "NDSCRIPT_OPTIMIZE", "NDSCRIPT_NATIVE"
_MOST_THREADS, _MOST_BY_DEFAULT = 1024, 16  # Beyond that, the layers of a usual model have no work for more.


def is_forced(switch: str) -> bool:
    """That is for tests: a function is compiled at its first call, `mir` is verified, and a fault is an error."""
    return os.environ.get(switch) in ("always", "fused")


def fuses_all() -> bool:
    """That too is for tests: even small tensors go to the kernels for large ones."""
    return os.environ.get(NATIVE) == "fused"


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


class Switches(NamedTuple):
    """A unit's own."""

    optimize: bool = True
    native: bool | None = None  # Machine code at once, never, or for what is hot.
    threads: int | None = None

    def thread_count(self) -> int:
        """For the kernels. By default it is `OMP_NUM_THREADS`, but no more than the cores that we may use."""
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        given = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
        return self.threads or min(cores, int(given) if given.isdecimal() and int(given) else _MOST_BY_DEFAULT)


DEFAULTS = Switches()


def checked_switches(optimize: bool, native: object, threads: object) -> Switches:
    if native is not None and not isinstance(native, bool):
        raise Error(f"`native` must be True, False or None, not {native!r:.40}")
    if native and not is_off(NATIVE) and (reason := native_obstacle()):
        raise Error(reason)
    if threads is not None and not (isinstance(threads, Integral) and 1 <= int(threads) <= _MOST_THREADS):
        raise Error(f"`threads` must be None or an int from 1 to {_MOST_THREADS}, not {threads!r:.40}")
    return Switches(optimize, native, None if threads is None else int(threads))
