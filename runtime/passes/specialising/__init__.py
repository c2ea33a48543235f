"""Specialising a function for the facts of its arguments: constant propagation, folding, inlining and unrolling.

These feed each other: only a folded test shows which calls are live, and only a known receiver which method is meant.
So they are one walk, a partial evaluation, which writes a new function as it goes through the old one.

    function f(%x: Tensor, %scaled: bool):             function f(%x: float32[3], %scaled: bool):
        %2: Tensor = if %scaled            becomes         %2: float32[3] = mul(%x, 2)
          then:                                            return %2
            %3: Tensor = call twice(%x)
            ...

`walker` has its state, `heap` what it knows of lists and objects, and the other modules a rule for each operation.
"""

from __future__ import annotations

from collections.abc import Sequence

from ndscript.runtime.mir.nodes import Function
from ndscript.runtime.passes.specialising import calls, control, data, operators  # noqa: F401  # They register.
from ndscript.runtime.passes.specialising.assumptions import Assumptions
from ndscript.runtime.passes.specialising.walker import Callees, Walker
from ndscript.typesys.shapes.facts import Fact


def specialise(
    function: Function, facts: Sequence[Fact], callees: Callees, assumptions: Assumptions | None = None
) -> tuple[Function, Fact]:
    """The function for arguments of which `facts` are true, and the fact of its result."""
    walker = Walker(function.source, callees, assumptions)
    return function.with_body(walker.function(function.body, facts)), walker.result
