"""When a function that records gets kernels for its formulas."""

from __future__ import annotations

from collections.abc import Callable
from time import perf_counter
from typing import Any

from ndscript.frontend import ir
from ndscript.runtime.autodiff.tape import TAPE, Fused
from ndscript.runtime.bytecode.linker import Linker
from ndscript.runtime.core.pacing import PACE
from ndscript.runtime.core.switches import NATIVE, OPTIMIZE, is_forced, is_off, native_obstacle
from ndscript.runtime.tiers.worker import Task

_HOT_SECONDS = 1.0  # About what it takes to import the back end and to compile a model's kernels.


def with_kernels(linker: Linker, function: ir.Function, run: Callable[..., Any]) -> Callable[..., Any]:
    """`run` must be called with a tape. Under limits, each operator has to pass its guard, so none is fused."""
    switches = linker.switches
    is_at_once = bool(switches.native or is_forced(NATIVE))
    is_wanted = is_at_once or (switches.optimize and not is_off(OPTIMIZE))
    if not is_wanted or switches.native is False or is_off(NATIVE) or linker.context.limits is not None:
        return run
    fused: Fused | None = None
    spent, is_prepared, task = 0.0, False, Task()

    def prepare() -> None:
        nonlocal fused, is_prepared
        if not native_obstacle():
            from ndscript.runtime.tiers.formulas import Formulas

            fused = Formulas(linker, function, is_at_once).result
        is_prepared = True

    def call(*arguments: Any) -> Any:
        nonlocal spent
        if not is_prepared and (is_at_once or PACE.is_warming_up or spent > _HOT_SECONDS):
            task.start(prepare, is_at_once or PACE.is_warming_up)
        TAPE.get().fused, began = fused, perf_counter()
        result = run(*arguments)
        spent += perf_counter() - began
        return result

    return call
