"""The machine code of one function or loop: a version for each kind of arguments, and the way back to bytecode."""

from __future__ import annotations

import logging
import os
import threading
from collections.abc import Callable, Sequence
from time import perf_counter
from typing import TYPE_CHECKING, Any

import numpy as np

from ndscript.frontend import ir
from ndscript.frontend.rendering import harmless
from ndscript.runtime.core.forking import unforked
from ndscript.runtime.core.meter import METER, uncharged
from ndscript.runtime.native.entry import Assembly, assemble
from ndscript.runtime.native.journal import GAVE_UP, MISFIT, OVERDUE, Journal
from ndscript.runtime.native.kinds import Unsupported
from ndscript.runtime.tiers.native import HOT_SECONDS, SWITCH

if TYPE_CHECKING:
    from ndscript.runtime.bytecode.linker import Linker

MOST_VERSIONS = 4
_PATIENCE = 8  # So many more calls may give up than succeed.
LOG = logging.getLogger("ndscript.native")
COMPILING = threading.RLock()
Code = Callable[..., Any]


class Versions:
    def __init__(self, linker: Linker, function: ir.Function, is_forced: bool) -> None:
        """`function` has its step marks."""
        self._linker, self._function, self._is_forced = linker, function, is_forced
        self._versions: list[Code] = []
        self._attempts, self._credit, self._missed = 0, _PATIENCE, 0.0
        self.is_refused = False

    def __bool__(self) -> bool:
        return bool(self._versions)

    def add(self, arguments: Sequence[Any]) -> bool:
        span = self._function.span
        title, began = harmless(f"{self._function.name} ({span.source.name}:{span.line})"), perf_counter()
        self._attempts += 1
        try:
            with uncharged(), unforked(), self._linker.lock, COMPILING:
                self._versions.append(self._loaded(assemble(self._linker, self._function, arguments)))
        except Unsupported as refusal:
            LOG.info("%s stays on bytecode: %s", title, harmless(f"line {refusal.line}: {refusal}"))
        except Exception as error:  # The bytecode is as right, whatever went wrong here.
            if os.environ.get(SWITCH) == "always" and not isinstance(error, RecursionError):
                raise
            LOG.info("%s stays on bytecode: it could not be compiled", title, exc_info=True)
        else:
            LOG.info("%s is native: compiled in %.2f s", title, perf_counter() - began)
            return True
        self.is_refused = not self._versions
        return False

    def _loaded(self, assembly: Assembly) -> Code:
        from ndscript.runtime.native.machine.loading import load

        entry = load(assembly.text, assembly.symbols, assembly.objects)
        entry = np.errstate(all="ignore")(entry) if assembly.calls_back else entry
        if self._linker.context.limits is None:
            return lambda arguments: entry(None, *arguments)

        def metered(arguments: Sequence[Any]) -> Any:
            result = entry(Journal(meter := METER.get()), *arguments)
            meter.adopt(result, arguments)
            return result

        return metered

    def attempt(self, arguments: Sequence[Any], is_hot: bool = False) -> Any:
        """The result, or `MISFIT`, `GAVE_UP` or `OVERDUE`."""
        for version in self._versions:
            if (result := version(arguments)) is GAVE_UP or result is OVERDUE:
                LOG.debug("%s gave a call up to the bytecode", self._function.name)
                self._credit -= 1
                self.is_refused = self._credit < 0 and not self._is_forced
                return result
            if result is not MISFIT:
                if self._credit < _PATIENCE:
                    self._credit += 1
                return result
        is_hot = is_hot or self._is_forced or self._missed > HOT_SECONDS * self._attempts or not self._attempts
        if is_hot and self._attempts < MOST_VERSIONS and self.add(arguments):
            return self._versions[-1](arguments)
        return MISFIT

    def with_fallback(self, bytecode: Code, retire: Callable[[], None], in_slices: Code) -> Code:
        attempt = self.attempt

        def call(*arguments: Any) -> Any:
            if type(result := attempt(arguments)) is not object:
                return result
            if result is OVERDUE:
                return in_slices(*arguments)
            if self.is_refused:
                retire()
            began = perf_counter()
            value = bytecode(*arguments)
            self._missed += perf_counter() - began if result is MISFIT else 0
            return value

        return call
