"""Letting go of a tensor after its last use.

Inlined code has a variable for each tensor that a whole model makes. Were they held to the end, they would all need
memory at once, and none of it would be in the cache.
"""

from __future__ import annotations

from ndscript.frontend import ir
from ndscript.frontend.ir_walk import bound_by, walk
from ndscript.runtime.passes.blocks import with_blocks
from ndscript.runtime.passes.effects import has_tensors
from ndscript.runtime.passes.facts import count_in, tensor_of
from ndscript.runtime.passes.liveness import Liveness
from ndscript.typesys.types import NONE


def released(function: ir.Function, liveness: Liveness) -> ir.Body:
    parameters = {parameter.variable for parameter in function.parameters}

    def spent(statement: ir.Statement) -> ir.Body:
        if statement not in liveness.after or isinstance(statement, ir.Return | ir.Raise):
            return []
        loads = (node for node in walk([statement]) if type(node) is ir.Load and has_tensors(node.type))
        held = dict.fromkeys(load.variable for load in loads if count_in(tensor_of(load)) != 1)
        if type(statement) is ir.Assign and has_tensors(statement.value.type):
            held[statement.variable] = None
        needed = liveness.after[statement] | parameters.difference(bound_by(statement))
        nothing = ir.Constant(NONE, statement.span, None)
        return [ir.Assign(statement.span, variable, nothing) for variable in held if variable not in needed]

    def block(body: ir.Body) -> ir.Body:
        return [part for statement in body for part in (with_blocks(statement, block), *spent(statement))]

    return block(liveness.body)
