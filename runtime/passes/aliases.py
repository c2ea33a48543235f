"""Alias analysis: which tensors may share memory, anywhere in one function.

Values are in one family if a copy or a view leads from one to the other. The family of `OUTSIDE` has all that came from
elsewhere or may have gone there: arguments, results, and what lists and objects hold.
"""

from __future__ import annotations

from collections.abc import Iterable

from ndscript.runtime.core.pacing import checkpoint
from ndscript.runtime.dispatch.traits import Aliasing
from ndscript.runtime.mir import flow, nodes
from ndscript.runtime.mir.facts import LITERALS, UNDEFINED
from ndscript.runtime.mir.nodes import Constant, Function, Operation, Value, walk
from ndscript.runtime.passes import effects
from ndscript.typesys.types import ANY, TENSOR

OUTSIDE = Value(ANY)


def _viewed_by(operation: Operation) -> Value | None:
    """The tensor whose memory it may view or write to, if it keeps hold of no other."""
    if isinstance(operation, nodes.Subscript | nodes.SetSubscript):
        return operation.operands[type(operation) is nodes.SetSubscript]
    if type(operation) is nodes.Apply and operation.operator.traits.aliasing in (Aliasing.VIEW, Aliasing.FIRST):
        return operation.operands[0] if operation.operands[0].type is TENSOR else None
    return None


class Aliases:
    def __init__(self, function: Function) -> None:
        self._families = families = flow.Partition()
        transfers, uses = flow.transfers(function.body), flow.uses(function)
        for pair in flow.copies(function):
            if type(pair[1].fact) not in LITERALS and pair[1] is not UNDEFINED:
                families.merge(*pair)
        escaping = list(function.body.parameters)
        for operation in walk(function.body.operations):
            checkpoint()
            escaping += (operand for operand in operation.operands if type(operand) is Constant)
            if viewed := _viewed_by(operation):
                for result in operation.results:
                    families.merge(result, viewed)
            elif effects.only_reads(operation):
                escaping += (result for result in operation.results if result.type is not TENSOR)
            elif type(operation) is nodes.Collection and all(map(effects.only_reads, uses[operation.result])):
                for operand in operation.operands:  # As the list that `cat` is given.
                    families.merge(operation.result, operand)
            elif type(operation) is not nodes.Cast:
                given = operation.operands[len(transfers.get(operation, ())) :]
                escaping += given if operation.blocks else [*given, *operation.results]
                entered = operation.blocks[isinstance(operation, nodes.Loop) :]
                escaping += (parameter for block in entered for parameter in block.parameters)
        for value in escaping:
            families.merge(value, OUTSIDE)

    def family(self, value: Value) -> Value:
        return self._families.leader(value)

    def written_by(self, operations: Iterable[Operation]) -> set[Value]:
        """The families that these and their blocks may write to."""
        written: list[Value] = []
        for operation in filter(effects.writes_tensors, walk(operations)):
            viewed = _viewed_by(operation)
            is_loop = isinstance(operation, nodes.Loop)
            written += [viewed] if viewed else [OUTSIDE, *(() if is_loop else operation.operands)]
        return set(map(self.family, written))
