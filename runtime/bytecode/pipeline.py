"""From optimised `mir` to the statements that are emitted."""

from __future__ import annotations

from functools import partial

from ndscript.frontend import ir
from ndscript.runtime.bytecode import counters, intervals
from ndscript.runtime.bytecode.chains import run_chains_in_blocks
from ndscript.runtime.bytecode.emit.nodes import Optimised
from ndscript.runtime.bytecode.linker import Linker
from ndscript.runtime.bytecode.lowering.calls import lower_to_numpy
from ndscript.runtime.bytecode.records import anonymous_records
from ndscript.runtime.bytecode.trees import Trees
from ndscript.runtime.mir import nodes
from ndscript.runtime.mir.nodes import Function, walk
from ndscript.runtime.passes.dead_code import eliminate_dead_code
from ndscript.runtime.passes.invariants import hoist_loop_invariants
from ndscript.runtime.passes.pipeline import Optimiser, Pass
from ndscript.runtime.passes.subexpressions import cache_loop_invariants
from ndscript.typesys.types import Type


class BytecodeCompiler:
    """Compiles one function, and the versions that it calls."""

    def __init__(self, linker: Linker, optimiser: Optimiser) -> None:
        self._linker, self._optimiser = linker, optimiser
        self._compiled: dict[Function, Optimised] = {}
        is_limited = linker.context.limits is not None
        self._passes: list[Pass] = [
            cache_loop_invariants,  # Before lowering, which hides what an operator is.
            partial(lower_to_numpy, is_limited=is_limited),
            eliminate_dead_code,
            hoist_loop_invariants,  # Again: only lowering has shown which views cannot fail.
        ]
        if not is_limited:  # A chain allocates its results where limits would not see them.
            self._passes.append(partial(run_chains_in_blocks, tree_of=self._chain))

    def compiled(self, function: Function) -> Optimised:
        if function not in self._compiled:
            self._compiled[function] = result = _declared(function)  # Already, for the calls that it makes of itself.
            result.plain = self._linker.source_of(function.source).body
            self._fill(result, self._optimiser.run(function, self._passes), anonymous_records(function))
        return self._compiled[function]

    def _chain(self, function: Function) -> ir.Function:
        self._fill(result := _declared(function), function, set())
        return result

    def _fill(self, result: Optimised, function: Function, anonymous: set[Type]) -> None:
        result.body = Trees(function, self._linker.classes, self.compiled, anonymous).body
        stores = (each for each in walk(function.body.operations) if isinstance(each, nodes.Read | nodes.Write))
        shared = {store.variable for store in stores}
        unknown = shared.union(parameter.variable for parameter in result.parameters)
        result.bounds = intervals.refined(result.body, counters.bounds_in(result.body, unknown), shared)


def _declared(function: Function) -> Optimised:
    source = function.source
    return Optimised(source.name, source.span, source.parameters, source.result)
