"""The order of the passes, and the versions that they make of a function and of those that it calls."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ndscript.frontend import ir
from ndscript.runtime.core.classes import Classes
from ndscript.runtime.mir import builder, nodes
from ndscript.runtime.mir.builder import UnsuitableError
from ndscript.runtime.mir.facts import outline
from ndscript.runtime.mir.nodes import Block, Function, walk
from ndscript.runtime.mir.verifier import verify
from ndscript.runtime.passes.dead_code import eliminate_dead_code
from ndscript.runtime.passes.invariants import hoist_loop_invariants
from ndscript.runtime.passes.specialising import specialise
from ndscript.runtime.passes.specialising.assumptions import Assumptions
from ndscript.runtime.passes.specialising.walker import Inlinable
from ndscript.runtime.passes.subexpressions import eliminate_common_subexpressions
from ndscript.typesys.shapes.facts import Fact
from ndscript.typesys.symbolic import UNKNOWN

Pass = Callable[[Function], Function]

# They follow `specialise`, which gives the values their facts.
PASSES: tuple[Pass, ...] = (
    eliminate_dead_code,  # Folding leaves much, which would hide that a list has no other use.
    eliminate_common_subexpressions,
    hoist_loop_invariants,
    eliminate_dead_code,  # Last: each of the others leaves some.
)
_MOST_CALLEE_VERSIONS = 4
_NESTING = (nodes.For, nodes.While, nodes.Try, nodes.With)  # CPython allows only 20 of these within each other.


def _depth_of(block: Block) -> int:
    depths = (isinstance(outer, _NESTING) + _depth_of(inner) for outer in block.operations for inner in outer.blocks)
    return max(depths, default=0)


class Optimiser:
    """Makes one version of one function, with all that it calls. It is for one thread, and is dropped afterwards.

    `source_of` gives a checked function as the passes must read it, and `verifies` has them checked.
    """

    def __init__(
        self, classes: Classes, source_of: Callable[[ir.Function], ir.Function], spares_memory: bool, verifies: bool
    ) -> None:
        self.classes, self._source_of, self._spares_memory, self._verifies = classes, source_of, spares_memory, verifies
        self._inlinable: dict[ir.Function, Inlinable | None] = {}
        self._versions: dict[ir.Function, dict[tuple[Fact, ...], tuple[Function | None, Fact]]] = {}

    def optimised(self, function: ir.Function, facts: Sequence[Fact], assumptions: Assumptions) -> Function:
        """For arguments of which `facts` are true. Raises `UnsuitableError`."""
        return self.run(specialise(self._built(function), facts, self, assumptions)[0], PASSES)

    def run(self, function: Function, passes: Sequence[Pass]) -> Function:
        for step in (lambda unchanged: unchanged, *passes):
            function = step(function)
            if self._verifies:
                verify(function)
        return function

    def _built(self, function: ir.Function, build: Callable[..., Function] = builder.built) -> Function:
        result = build(function if function.nested else self._source_of(function), self.classes.materialised)
        result.spares_memory = self._spares_memory
        return self.run(result, [eliminate_dead_code])

    def general(self, function: ir.Function) -> Function:
        """For any arguments. Raises `UnsuitableError`."""
        return self.version(function, [UNKNOWN] * len(function.parameters))[0] or self._built(function)

    def inlinable(self, function: ir.Function) -> Inlinable | None:
        if function not in self._inlinable:
            self._inlinable[function] = None
            try:
                result = self._built(function, builder.built_to_inline)
            except (UnsuitableError, RecursionError):
                return None
            inside = list(walk(result.body.operations))
            has_closures = any(type(operation) is nodes.Closure and operation.function.nested for operation in inside)
            if not (function.generator or function.nested or has_closures):
                self._inlinable[function] = Inlinable(result, len(inside), _depth_of(result.body))
        return self._inlinable[function]

    def version(self, function: ir.Function, facts: Sequence[Fact]) -> tuple[Function | None, Fact]:
        """For arguments with the outline of `facts`, and the fact of its result. None if it must stay as it is."""
        versions, key = self._versions.setdefault(function, {}), tuple(map(outline, facts))
        if key not in versions and len(versions) >= _MOST_CALLEE_VERSIONS:
            key = (UNKNOWN,) * len(key)
        if key not in versions:
            versions[key] = None, UNKNOWN
            try:
                output = self._built(function)
                versions[key] = output, UNKNOWN  # For the calls that it makes of itself.
                specialised, result = specialise(output, key, self)
            except UnsuitableError:
                return versions[key]
            output.body, versions[key] = self.run(specialised, PASSES).body, (output, outline(result))
        return versions[key]
