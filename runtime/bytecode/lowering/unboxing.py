"""Which values may be a numpy scalar in place of a tensor without dimensions.

Arithmetic on scalars is eight times as quick, but a scalar is no memory that two names could share. So a tensor
qualifies if only its value is ever used. One that views an element must also be dead before any tensor is written to.
Where paths meet, a value may be either: `np.asarray` makes a tensor of both.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable

from ndscript.runtime.bytecode.lowering.rule import NumpyCode
from ndscript.runtime.core.pacing import checkpoint
from ndscript.runtime.mir import flow, nodes
from ndscript.runtime.mir.facts import UNDEFINED, as_tensor
from ndscript.runtime.mir.liveness import Liveness
from ndscript.runtime.mir.nodes import Function, Operation, Value, walk
from ndscript.runtime.passes import effects
from ndscript.typesys.types import TENSOR, TupleType


def _has_no_dimensions(value: Value) -> bool:
    return value.type is TENSOR and as_tensor(value.fact).rank == 0


class Unboxing:
    """`scalar` are the results that are scalars, `maybe` the values that may be, and `always` those that must."""

    def __init__(
        self, function: Function, liveness: Liveness, code_of: Callable[[Operation], NumpyCode | None]
    ) -> None:
        self.scalar: set[Value] = set()
        self.maybe: set[Value] = set()
        self.always: set[Value] = set()
        operations = list(walk(function.body.operations))
        result = (each for each in operations if len(each.results) == 1 and _has_no_dimensions(each.result))
        if not (candidates := [each for each in result if (numpy := code_of(each)) and numpy.gives_scalar]):
            return
        self._groups, onwards = flow.Partition(), defaultdict[Value, list[Value]](list)
        for target, source in flow.copies(function):
            if source is not UNDEFINED:
                self._groups.merge(target, source)
                onwards[source].append(target)
        escaping, boxed = self._uses(function, code_of)
        for operation in filter(effects.writes_tensors, operations):
            waiting = liveness.within[operation.blocks[0]] if operation.blocks else ()
            read = () if type(operation) is nodes.SetSubscript else operation.operands
            boxed.update(map(self._groups.leader, [*liveness.after[operation], *waiting, *read]))
        for operation in candidates:
            group = self._groups.leader(operation.result)
            if group not in escaping and (type(operation) is not nodes.Subscript or group not in boxed):
                self.scalar.add(operation.result)
        self.maybe = flow.reachable(self.scalar, onwards)
        self.always = self.maybe - flow.reachable(onwards.keys() - self.maybe, onwards)

    def _uses(
        self, function: Function, code_of: Callable[[Operation], NumpyCode | None]
    ) -> tuple[set[Value], set[Value]]:
        """The groups whose memory is used, and those whose value is needed as an array."""
        escaping, boxed, leader = set[Value](), set[Value](), self._groups.leader
        transfers, uses = flow.transfers(function.body), flow.uses(function)
        for operation in walk(function.body.operations):
            checkpoint()
            used = operation.operands[len(transfers.get(operation, ())) :]
            if type(operation) is nodes.Cast and not operation.checked:
                continue
            is_display = type(operation) is nodes.Collection and type(operation.result.type) is TupleType
            if type(operation) is nodes.Return or (
                is_display and [*map(type, uses[operation.result])] == [nodes.Return]
            ):
                counts = Counter(map(leader, used))  # Two results that are one tensor must stay one.
                escaping.update(group for group, count in counts.items() if count > 1)
                boxed.update(counts)
                continue
            is_subscript = isinstance(operation, nodes.Subscript | nodes.SetSubscript)
            if is_subscript:
                escaping.add(leader(used[type(operation) is nodes.SetSubscript]))
            numpy = code_of(operation) if any(map(_has_no_dimensions, used)) else None
            if not (numpy and numpy.takes_scalars):
                (boxed if is_subscript or effects.only_reads(operation) else escaping).update(map(leader, used))
        return escaping, boxed
