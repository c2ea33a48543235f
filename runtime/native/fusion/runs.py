"""Finding the straight runs of a function, and a copy of it that tries a plan for each.

    outcome = attempt(what the run uses)
    if outcome is None: the run as it was
    else:               what is used afterwards = outcome

A run changes nothing that was there before it. So a plan can give up at any point, and the run then starts afresh, and
raises its own errors. It may branch, and have short loops over numbers, since a plan guards the way that it took.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ndscript.runtime.core.pacing import checkpoint
from ndscript.runtime.dispatch.traits import Aliasing, Kind, Role
from ndscript.runtime.mir import flow, nodes
from ndscript.runtime.mir.facts import has_tensors
from ndscript.runtime.mir.liveness import Liveness
from ndscript.runtime.mir.nodes import Block, Constant, Function, Operation, Value, walk
from ndscript.runtime.mir.steps import STEP
from ndscript.runtime.passes import effects
from ndscript.typesys import types
from ndscript.typesys.symbolic import UNKNOWN
from ndscript.typesys.types import ANY, BOOL, NONE, TENSOR

# Where one of these arguments is false or zero, an operator neither draws random numbers nor updates its statistics.
_TRAINING = ("train", "training", "dropout", "dropout_p")
_ON_LISTS = (Role.LENGTH, Role.ITEM, Role.STORE)
_SHORT_LOOP = 12  # Operations.
_PLAIN = (*types.NUMBERS, types.STR)
_QUICK = (Kind.QUERY, Kind.SCALAR, Kind.VIEW)


@dataclass
class Run:
    operations: list[Operation]
    inputs: list[Value]
    outputs: list[Value]
    liveness: Liveness


Attempt = Callable[..., tuple[Any, ...] | None]


def written_by(call: nodes.Apply) -> list[Value]:
    """What it writes to, if it is not training."""
    return (
        []
        if _is_inference(call)
        else [call.operands[at] for at in call.operator.traits.writes if call.operands[at].fact is not None]
    )


def _is_inference(call: nodes.Apply) -> bool:
    pairs = zip(call.operator.schema.parameters, call.operands)
    is_off = any(part.name in _TRAINING and type(value) is Constant and value.value == 0 for part, value in pairs)
    return is_off and not any(part.written for part in call.operator.schema.parameters)


class _Scan:
    """Follows which tensors and lists have been made in the present run, and have no view and no holder."""

    def __init__(self, liveness: Liveness, is_limited: bool) -> None:
        self._liveness, self._is_limited = liveness, is_limited
        self._owned: dict[Value, list[Value]] = {}  # All the names of each.

    def admits(self, operation: Operation) -> bool:
        match operation:
            case nodes.If():
                return self._admits_branches(operation)
            case nodes.For():
                return self._admits_loop(operation)
            case nodes.Dictionary():
                return not (operation.operands or operation.result.type.parts[0] is TENSOR)
            case nodes.Apply():
                return self._admits_call(operation)
            case nodes.Subscript():
                self._disown(operation.operands[:1])
                return not self._is_limited or effects.is_basic(operation)
            case nodes.Collection() if not operation.spread and type(operation.result.type) in (
                types.ListType,
                types.TupleType,
            ):
                self._disown(operation.operands)
                self._owned[operation.result] = [operation.result]
                return True
            case nodes.Cast() if not operation.checked:
                self._name_too(operation.operands[0], operation.result)
                return True
            case nodes.Unpack():
                return operation.starred is None and not effects.runs_code(operation)
        return isinstance(operation, nodes.TupleItem | nodes.GetAttribute)

    def _admits_all(self, operations: Sequence[Operation]) -> bool:
        return all(not is_step(inner) and self.admits(inner) for inner in operations)

    def _admits_branches(self, branching: nodes.If) -> bool:
        """No plan is made for a way that raises. What each of the others leaves owned is owned afterwards."""
        before, kept = self._owned, []
        for block in branching.blocks:
            if isinstance(end := block.terminator, nodes.Raise | nodes.Unreachable):
                continue
            self._owned = dict(before)
            if type(end) is not nodes.End or not self._admits_all(block.operations[:-1]):
                return False
            given = set()
            for value, result in zip(end.operands, branching.results):
                if self._is_spent(value, branching) and sum(other in self._owned[value] for other in end.operands) == 1:
                    given.add(result)
            self._disown(end.operands)
            kept.append({*self._owned, *given})
        self._owned = {value: before.get(value) or [value] for value in set.intersection(*kept or [set()])}
        return True

    def _admits_loop(self, loop: nodes.For) -> bool:
        """Such as torch's own checks of a shape have."""
        inside = list(walk([loop]))
        if len(inside) > _SHORT_LOOP or any(has_tensors(value.type) for inner in inside for value in inner.operands):
            return False
        head, body, otherwise = loop.blocks
        self._disown([*loop.operands, *body.terminator.operands])
        ends = [type(block.terminator) for block in loop.blocks] == [nodes.End, nodes.Continue, nodes.End]
        is_plain = ends and len(head.operations) == len(otherwise.operations) == 1 and not effects.runs_code(loop)
        # Twice, since a round may disown what the next one writes to.
        return is_plain and self._admits_all(body.operations[:-1] * 2)

    def _is_spent(self, value: Value, operation: Operation) -> bool:
        """Whether it is owned, and none of its names is used after `operation`."""
        names = self._owned.get(value, [])
        return bool(names) and self._liveness.after[operation].isdisjoint(map(self._liveness.origin, names))

    def _admits_call(self, call: nodes.Apply) -> bool:
        operator, traits, first = call.operator, call.operator.traits, call.operands[:1]
        if is_step(call):
            return True
        if not operator.implemented or effects.runs_code(call) or operator.reshapes:
            return False
        on_tensors = TENSOR in (value.type for value in (*call.operands, *call.results)) and operator.inline is None
        is_quick = traits.kind in _QUICK or traits.role in (*_ON_LISTS, Role.RANGE) or traits.constant_bytes is not None
        if (traits.has_effects and not _is_inference(call)) or (self._is_limited and not (on_tensors or is_quick)):
            return False
        if isinstance(call.result.type, types.IteratorType) and traits.role is not Role.RANGE:
            return False
        if written := written_by(call):
            if written != first or first[0] not in self._owned or not (on_tensors or traits.role is Role.STORE):
                return False
            self._disown(call.operands[1:] if traits.role else [])
            self._name_too(first[0], call.result)
        elif traits.aliasing is Aliasing.NONE or traits.role is Role.COPY:
            self._owned[call.result] = [call.result]
        elif call.result.type not in _PLAIN:
            is_passed_on = first and traits.aliasing is not Aliasing.ANY and self._is_spent(first[0], call)
            self._disown(call.operands)
            self._owned |= {call.result: [call.result]} if is_passed_on else {}
        return True

    def _name_too(self, value: Value, other: Value) -> None:
        if names := self._owned.get(value):
            names.append(other)
            self._owned[other] = names

    def _disown(self, values: Sequence[Value]) -> None:
        for name in [name for value in values for name in self._owned.get(value, ())]:
            self._owned.pop(name, None)


def is_step(operation: Operation) -> bool:
    return type(operation) is nodes.Apply and operation.operator is STEP


class Outliner:
    """`attempt_for` gives None for a run that is not worth a plan."""

    def __init__(self, attempt_for: Callable[[Run], Attempt | None], is_limited: bool) -> None:
        self._attempt_for, self._is_limited = attempt_for, is_limited
        self._copies: dict[Function, Function] = {}

    def outlined(self, function: Function) -> Function:
        if function not in self._copies:
            self._copies[function] = copy = function.with_body(function.body)
            copy.body = self._block(function.body, Liveness(function), flow.uses(function))
        return self._copies[function]

    def _block(self, block: Block, liveness: Liveness, uses: dict[Value, list[Operation]]) -> Block:
        def apart(operation: Operation) -> Operation:
            if type(operation) is nodes.Call and operation.version:
                return flow.changed(operation, version=self.outlined(operation.version))
            return flow.with_blocks(operation, lambda inner: self._block(inner, liveness, uses))

        operations: list[Operation] = []
        for straight, barrier in self._runs(block, liveness):
            inside = set(walk(straight))
            made = [result for operation in straight for result in operation.results]
            outputs = [value for value in made if not inside.issuperset(uses[value])]
            whole = nodes.If(barrier.span, [], [], blocks=[Block([], straight)])
            run = Run([inner for inner in straight if not is_step(inner)], flow.free_values(whole), outputs, liveness)
            attempt = self._attempt_for(run) if outputs else None
            operations += [*(_attempting(attempt, run, straight) if attempt else straight), apart(barrier)]
        return Block(block.parameters, operations)

    def _runs(self, block: Block, liveness: Liveness) -> Iterator[tuple[list[Operation], Operation]]:
        """Each run, with the operation that ends it."""
        straight, scan = list[Operation](), _Scan(liveness, self._is_limited)
        for operation in block.operations:
            checkpoint()
            if scan.admits(operation):
                straight.append(operation)
            else:
                yield straight, operation
                straight, scan = [], _Scan(liveness, self._is_limited)


def _attempting(attempt: Attempt, run: Run, operations: list[Operation]) -> list[Operation]:
    span, outcome, is_none = run.operations[0].span, Value(ANY), Value(BOOL)
    plain, fused = ({value: Value(value.type, value.fact, value.name) for value in run.outputs} for _ in range(2))
    as_before = [
        flow.changed(
            flow.substituted(operation, plain), results=[plain.get(value, value) for value in operation.results]
        )
        for operation in operations
    ]
    counted = [flow.changed(step, results=[Value(NONE)]) for step in operations if is_step(step)]
    planned = [*counted, nodes.Unpack(span, [outcome], [*fused.values()], None)]
    arms = [
        Block([], [*arm, nodes.End(span, [*ends.values()], [])]) for arm, ends in ((as_before, plain), (planned, fused))
    ]
    return [
        nodes.ValueCall(span, [Constant(ANY, UNKNOWN, attempt), *run.inputs], [outcome]),
        nodes.IsInstance(span, [outcome], [is_none], NONE),
        nodes.If(span, [is_none], run.outputs, blocks=arms),
    ]
