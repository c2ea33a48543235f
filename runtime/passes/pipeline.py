"""The order of the passes, and the versions that they have made of one unit's functions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ndscript.frontend import ir
from ndscript.runtime.emit.nodes import HIDDEN, Known, Optimised
from ndscript.runtime.passes import (
    chains,
    counters,
    forwarding,
    hoisting,
    inlining,
    intervals,
    lowering,
    propagation,
    records,
    releasing,
    sharing,
    stretches,
)
from ndscript.runtime.passes.assumptions import Assumptions, described, testable
from ndscript.runtime.passes.effects import Effects
from ndscript.runtime.passes.facts import NOTHING, Held, Instance, general, joined
from ndscript.runtime.passes.liveness import Liveness
from ndscript.runtime.passes.walker import UnsuitableError
from ndscript.typesys.shapes.facts import Fact, Items, TensorFact
from ndscript.typesys.symbolic import UNKNOWN
from ndscript.typesys.types import ANY

if TYPE_CHECKING:
    from ndscript.runtime.boundary.tiers import Survey
    from ndscript.runtime.emit.linker import Linker

_MOST_CALLEE_VERSIONS = 4


def _outline(fact: Fact) -> Fact:
    """Ranks, dtypes and classes: what is worth a version of its own. Such facts can be compared and hashed."""
    fact = general(fact)
    if type(fact) is TensorFact and fact.rank is not None:
        return TensorFact(fact.dtype, (UNKNOWN,) * fact.rank)
    if type(fact) is Items:
        return Items(tuple(map(_outline, fact.items)))
    return fact if fact is None or type(fact) in (TensorFact, Instance) else UNKNOWN


class Profile:
    """What the calls of one function have had in common, for each outline of their arguments."""

    def __init__(self, function: ir.Function, survey: Survey) -> None:
        self.function, self.survey = function, survey
        self.attributes: dict[tuple[str, int], tuple[Any, Fact]] = {}
        self.large = False
        self._arguments: dict[Fact, Fact] = {}

    def note(self, arguments: Sequence[Any]) -> tuple[Fact, ...]:
        """What is true of these arguments, and was true of all like them."""
        facts = Items(tuple(described(value, part.type) for value, part in zip(arguments, self.function.parameters)))
        if not self.survey.has_tensors:  # A version for one value of a number pays only where it settles shapes.
            facts = Items(tuple(fact if type(fact) is Held else _outline(fact) for fact in facts.items))
        self.large |= any(type(value) is np.ndarray and value.size >= chains.LARGE for value in arguments)
        key = _outline(facts)
        self._arguments[key] = joined(self._arguments.get(key, NOTHING), facts)
        common: tuple[Fact, ...] = testable(self._arguments[key], is_argument=True).items
        return common


class Optimiser:
    def __init__(self, linker: Linker) -> None:
        self.linker = linker
        self.effects = Effects()
        self._inlinable: dict[ir.Function, inlining.Inlinable | None] = {}
        self._callees: dict[ir.Function, dict[tuple[Fact, ...], tuple[ir.Function, Fact]]] = {}

    def inlinable(self, function: ir.Function) -> inlining.Inlinable | None:
        if function not in self._inlinable:
            self._inlinable[function] = inlining.inlinable(self.linker.source_of(function))
        return self._inlinable[function]

    def callee(self, function: ir.Function, facts: Sequence[Fact]) -> tuple[ir.Function, Fact]:
        """A version for a call that is not inlined, and the fact of its result."""
        versions, key = self._callees.setdefault(function, {}), tuple(map(_outline, facts))
        if key not in versions and len(versions) >= _MOST_CALLEE_VERSIONS:
            key = (UNKNOWN,) * len(key)
        if function.generator or function.nested:
            return function, UNKNOWN
        if key not in versions:
            source = self.linker.source_of(function)
            made = Optimised(function.name, function.span, function.parameters, function.result, source.body)
            versions[key] = made, UNKNOWN  # For the calls that it makes of itself.
            try:
                body, result = propagation.propagated(self, source, key, None)
            except UnsuitableError:
                return made, UNKNOWN
            self._finish(made, body, likely_large=False)
            versions[key] = made, _outline(result)
        return versions[key]

    def _finish(self, function: Optimised, body: ir.Body, likely_large: bool) -> None:
        shared, function.plain = propagation.shared_variables(function), function.body
        is_small = not likely_large and self.linker.context.limits is None
        body = sharing.shared_out(function, Liveness(body, shared).body, shared, self.effects, is_small)
        body = lowering.lowered(function, Liveness(body, shared), shared, self)
        liveness = Liveness(hoisting.hoisted(function, Liveness(body, shared).body, shared), shared)
        if self.linker.context.limits is None:  # A chain allocates its results where limits would not see them.
            liveness = Liveness(chains.chained(function, liveness, likely_large), shared)
        unknown = shared.union(parameter.variable for parameter in function.parameters)
        body = forwarding.forwarded(function, releasing.released(function, liveness), shared)
        records.unname(function, body)
        bounds = intervals.refined(body, counters.bounds_in(body, unknown, self.effects), shared)
        function.body, function.bounds = body, bounds
        if self.linker.context.limits is None:
            function.body = stretches.stretched(function, shared, self.linker)

    def version(self, profile: Profile, facts: Sequence[Fact], otherwise: Callable[..., Any]) -> ir.Function:
        """The function for arguments of which `facts` are true. It passes any other call on to `otherwise`."""
        function, assumptions = profile.function, Assumptions(profile.attributes, profile.survey.assigned)
        source = self.linker.source_of(function)
        body, _ = propagation.propagated(self, source, facts, assumptions)
        made = Optimised(function.name, function.span, function.parameters, function.result, source.body)
        self._finish(made, body, profile.large)
        loads: list[ir.Expression] = [ir.Load(part.type, HIDDEN, part.variable) for part in function.parameters]
        missed = ir.Return(HIDDEN, ir.ValueCall(function.result, HIDDEN, Known(ANY, HIDDEN, otherwise), loads))
        made.body.insert(0, ir.If(HIDDEN, [ir.Arm(assumptions.test(function.parameters, facts), [])], [missed]))
        return made
