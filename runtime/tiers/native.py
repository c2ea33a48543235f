"""When a function gets machine code, and whether it keeps it.

This is the only module of the back end that a short run imports. It stands between a function and its bytecode, and
times the calls. Once they have taken about as long as compiling will, the function is compiled whole, or failing that
the loops in it. Then the machine code is timed in its turn, and dropped if it is no quicker.
"""

from __future__ import annotations

import os
import sys
import sysconfig
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from time import perf_counter
from typing import TYPE_CHECKING, Any

from ndscript.frontend import ir
from ndscript.runtime.core.extras import lack_of
from ndscript.runtime.core.forking import unforked
from ndscript.runtime.core.meter import uncharged
from ndscript.runtime.tiers import bytecode
from ndscript.runtime.tiers.bytecode import Code, Tiers
from ndscript.runtime.tiers.cost_model import forecast, repeats
from ndscript.typesys.errors import Error

if TYPE_CHECKING:
    from ndscript.runtime.bytecode.linker import Linker
    from ndscript.runtime.native.regions import Regions

SWITCH = "NDSCRIPT_NATIVE"
HOT_SECONDS = 0.1
_ONE_OFF = 0.5
_BRIEF = 20e-6  # A function without loops whose calls are so brief is not worth the cost of timing it.
_TRIALS = 8


@cache
def obstacle() -> str | None:
    """Why there can be no machine code in this process."""
    is_usual = sys.implementation.name == "cpython" and not sysconfig.get_config_var("Py_GIL_DISABLED")
    if not (is_usual and os.name == "posix" and sys.maxsize > 2**32) or hasattr(sys, "getobjects"):
        return "machine code needs the usual 64-bit CPython, on Linux or macOS"
    return lack_of("llvmlite", "machine code")


def require_native(native: object) -> bool | None:
    if native is not None and not isinstance(native, bool):
        raise Error(f"`native` must be True, False or None, not {native!r:.40}")
    if native and os.environ.get(SWITCH) != "0" and (reason := obstacle()):
        raise Error(reason)
    return native


def start(linker: Linker, function: ir.Function, install: Callable[[Code], None]) -> None:
    """`install` is given what calls should go to, at first and whenever that changes."""
    setting = os.environ.get(SWITCH)
    is_forced = linker.native or setting == "always"
    is_optimised = linker.optimize and os.environ.get(bytecode.SWITCH) != "0"
    if setting == "0" or linker.native is False or not (is_forced or is_optimised):
        Tiers(linker, function, install)
    else:
        NativeTier(linker, function, install, is_forced)


class NativeTier:
    def __init__(self, linker: Linker, function: ir.Function, install: Callable[[Code], None], is_forced: bool) -> None:
        self._linker, self._function, self._install, self._is_forced = linker, function, install, is_forced
        self._calls, self._spent, self._recent = 0, 0.0, list[float]()
        self._trial: list[float] = []
        self._regions: Regions | None = None
        self._has_retired = False
        Tiers(linker, function, self._take_bytecode)
        install(self._watched)

    def _take_bytecode(self, code: Code) -> None:
        self._bytecode = code
        if self._has_retired:
            self._install(code)

    def _retire(self) -> None:
        self._has_retired = True
        self._install(self._bytecode)

    @cached_property
    def _repeats(self) -> bool:
        return repeats(self._function)

    def _watched(self, *arguments: Any) -> Any:
        is_hot = self._is_forced or self._spent > HOT_SECONDS
        if is_hot or (not self._calls and forecast(self._function, arguments) > 2 * HOT_SECONDS):
            return self._compile(arguments)(*arguments)
        began = perf_counter()
        result = self._bytecode(*arguments)
        seconds = perf_counter() - began
        # A single slow call has paid for importing modules or for optimising, unless it is very slow.
        self._spent += max(min(seconds, self._recent[-1] if self._recent else 0), seconds - _ONE_OFF)
        self._calls += 1
        self._recent = [*self._recent[-_TRIALS:], seconds]
        if self._calls % _TRIALS == 0 and max(self._recent[-4:]) < _BRIEF and not self._repeats:
            self._retire()
        return result

    def _compile(self, arguments: Sequence[Any]) -> Code:
        if obstacle() or self._has_retired:
            self._retire()
            return self._bytecode
        with uncharged(), unforked(), self._linker.lock:
            from ndscript.runtime.native.regions import Regions
            from ndscript.runtime.native.versions import Versions

            versions = Versions(self._linker, self._linker.source_of(self._function), self._is_forced)
            if versions.add(arguments):
                self._native = versions.with_fallback(lambda *given: self._bytecode(*given), self._retire, self._sliced)
            elif not (self._repeats and self._outline(Regions(self._linker, self._function, self._is_forced))):
                self._retire()
                return self._bytecode
            self._install(self._tried)
            return self._tried

    def _sliced(self, *arguments: Any) -> Any:
        """For a function that has run too long to be one transaction. Each of its loops can be many."""
        from ndscript.runtime.native.regions import Regions

        with uncharged(), unforked(), self._linker.lock:
            if self._regions is None and not self._has_retired:
                self._trial = []
                is_outlined = self._outline(Regions(self._linker, self._function, self._is_forced))
                self._install(self._tried) if is_outlined else self._retire()
        return (self._bytecode if self._has_retired else self._native)(*arguments)

    def _outline(self, regions: Regions) -> bool:
        self._regions = regions
        try:
            Tiers(self._linker, regions.outlined(), self._take_outlined)
        except (RecursionError, SyntaxError):  # It is nested too deeply for one more level.
            return False
        return True

    def _take_outlined(self, code: Code) -> None:
        self._native = code
        if len(self._trial) > _TRIALS and not self._has_retired:
            self._install(code)

    def _tried(self, *arguments: Any) -> Any:
        began = perf_counter()
        result = self._native(*arguments)
        self._trial.append(perf_counter() - began)
        if self._regions and len(self._trial) == 1 and not self._is_forced:
            self._keep_compiled_regions(self._regions)
        if len(self._trial) > _TRIALS and not self._has_retired:
            is_slower = not self._is_forced and self._recent and _median(self._trial) > _median(self._recent)
            self._retire() if is_slower else self._install(self._native)
        return result

    def _keep_compiled_regions(self, regions: Regions) -> None:
        with uncharged(), unforked(), self._linker.lock:
            if not (regions.close() and self._outline(regions)):
                self._retire()


def _median(times: list[float]) -> float:
    return sorted(times)[len(times) // 2]
