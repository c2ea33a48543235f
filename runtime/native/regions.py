"""For a function that cannot be one run of machine code: a copy that tries machine code for its loops and callees.

how, *values = attempt(0, what the loop carries, what else it uses)
if how is PAUSED:     position, what it carries = values; the loop, from that position on
elif how is RETURNED: return values[0]
else:                 its results = values

A loop that shares something with the host runs in slices, each a transaction of its own. `attempt` resumes it until it
ends, or gives up.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from ndscript.frontend.source import Span
from ndscript.runtime.dispatch.traits import Role
from ndscript.runtime.mir import flow, nodes
from ndscript.runtime.mir.facts import literal
from ndscript.runtime.mir.nodes import Block, Constant, Function, Operation, Value, walk
from ndscript.runtime.operators.python.iteration import fixed
from ndscript.typesys import types
from ndscript.typesys.symbolic import UNKNOWN
from ndscript.typesys.types import ANY, BOOL, INT, NONE

FINISHED, RETURNED, PAUSED = range(3)
_LAZY = (Role.RANGE, Role.ENUMERATE, Role.ZIP, Role.REVERSED)
Attempt = Callable[[Sequence[Any]], tuple[Any, ...] | None]  # It gives what the region returned, if it has run.


class Resumable(Function):
    """One loop, between two rounds of which it may stop and give the leading arguments for going on.

    The first is how many items a `For` skips, and then come the values that the loop carries.
    """

    loop: Operation


class Outliner:
    """`attempt_for` is given each region, and the attempt around it. `may_compile` rules out what has no chance."""

    def __init__(
        self, attempt_for: Callable[[Function, Any], Attempt], may_compile: Callable[[Iterable[Operation]], bool]
    ) -> None:
        self._attempt_for, self._may_compile = attempt_for, may_compile
        self._copies: dict[Function, Function] = {}
        self._callees: dict[Function, Attempt] = {}

    def outlined(self, function: Function, around: Attempt | None = None) -> Function:
        if function not in self._copies:
            self._copies[function] = copy = function.with_body(function.body)
            copy.body = self._block(function.body, _Surroundings(function), around)
        return self._copies[function]

    def _block(self, block: Block, within: _Surroundings, around: Attempt | None) -> Block:
        operations: list[Operation] = []
        for operation in block.operations:
            if isinstance(operation, nodes.Loop) and within.allows(operation) and self._may_compile([operation]):
                operations += self._loop(operation, within, around)
            elif type(operation) is nodes.Call and operation.version and _repeats(operation.version):
                operations += self._call(operation, operation.version, around)
            else:
                operations.append(flow.with_blocks(operation, lambda inner: self._block(inner, within, around)))
        return Block(block.parameters, operations)

    def _call(self, call: nodes.Call, callee: Function, around: Attempt | None) -> list[Operation]:
        if not self._may_compile([call]):
            return [flow.changed(call, version=self.outlined(callee, around))]
        if callee not in self._callees:
            self._callees[callee] = self._attempt_for(callee.with_body(_flagging_returns(callee.body)), around)
        attempt, span, found, is_none = self._callees[callee], call.span, Value(ANY), Value(BOOL)
        plain, native = (Value(call.result.type, call.result.fact) for _ in range(2))
        as_before = flow.changed(call, results=[plain], version=self.outlined(callee, attempt))
        arms = [_ending(as_before, [plain]), _ending(nodes.TupleItem(span, [found], [native], 1), [native])]
        return [
            _calling(span, lambda *arguments: attempt(arguments), call.operands, found),
            nodes.IsInstance(span, [found], [is_none], NONE),
            nodes.If(span, [is_none], call.results, blocks=arms),
        ]

    def _loop(self, loop: nodes.While | nodes.For, within: _Surroundings, around: Attempt | None) -> list[Operation]:
        span, carried = loop.span, loop.blocks[0].parameters
        initial, source = loop.operands[: len(carried)], loop.operands[len(carried) :]
        making = [result for value in source for result in within.making(value)]
        used = nodes.If(span, [], [], blocks=[Block([], [*making, flow.changed(loop, operands=source)])])
        steady = flow.free_values(used)
        attempt = self._attempt_for(_region(within.function, loop, making, steady), around)

        def in_slices(*arguments: Any) -> tuple[Any, ...]:
            latest = (PAUSED, *arguments[: 1 + len(carried)])
            while outcome := attempt((*latest[1:], *arguments[len(latest) - 1 :])):
                if outcome[0] != PAUSED:
                    return outcome
                latest = outcome
            return latest

        outcome, position = Value(ANY), Value(INT)
        resumed, ran, given = _like(carried), _like(loop.results), _like(loop.results)
        going_on: list[Operation] = [nodes.Unpack(span, [outcome], [Value(INT), position, *resumed], None)]
        for iterable in source:
            going_on.append(_calling(span, _skipping, [iterable, position], rest := Value(types.IteratorType(ANY))))
            resumed = [*resumed, rest]
        fallback = flow.with_blocks(loop, lambda inner: self._block(inner, within, attempt))
        going_on += [flow.changed(fallback, operands=resumed, results=ran), nodes.End(span, ran, [])]
        ended = _ending(nodes.Unpack(span, [outcome], [Value(INT), *given], None), given)
        if any(type(inner) is nodes.Return for inner in walk([loop])):
            value = Value(within.function.source.result)
            returning = Block([], [nodes.TupleItem(span, [outcome], [value], 1), nodes.Return(span, [value], [])])
            ended.operations[:0] = _when(span, outcome, RETURNED, [], [returning, Block([], [nodes.End(span, [], [])])])
        call = _calling(span, in_slices, [literal(INT, 0), *initial, *steady], outcome)
        return [call, *_when(span, outcome, PAUSED, loop.results, [Block([], going_on), ended])]


class _Surroundings:
    """What outlining a loop needs to know of its function."""

    def __init__(self, function: Function) -> None:
        self.function, self._definitions = function, flow.definitions(function)
        self._mentions = _mentions(function.body.operations)

    def allows(self, loop: Operation) -> bool:
        """It must neither share a variable with the rest, nor leave another loop."""
        jumps = (inner for inner in walk(loop.blocks[2].operations) if isinstance(inner, nodes.Break | nodes.Continue))
        is_own = (self._mentions[name] == count for name, count in _mentions([loop]).items())
        is_captured = not _mentions([loop]).keys().isdisjoint(self.function.source.captures)
        return all(is_own) and not any(jumps) and not is_captured

    def making(self, iterable: Value) -> list[Operation]:
        """The operations that make an iterator, which each slice does anew."""
        result = self._definitions.get(iterable)
        is_lazy = type(result) is nodes.Apply and result.operator.traits.role in _LAZY
        is_tuple = type(result) is nodes.Collection and type(iterable.type) is types.TupleType and not result.spread
        if result is None or not (is_lazy or is_tuple or (type(result) is nodes.Cast and not result.checked)):
            return []
        return [*dict.fromkeys(earlier for operand in result.operands for earlier in self.making(operand)), result]


def _mentions(operations: Iterable[Operation]) -> Counter[object]:
    return Counter(variable for operation in walk(operations) for variable in flow.variables_of(operation))


def _repeats(function: Function) -> bool:
    return any(isinstance(operation, nodes.Loop | nodes.Call) for operation in walk(function.body.operations))


def _like(values: Iterable[Value]) -> list[Value]:
    return [Value(value.type, value.fact, value.name) for value in values]


def _ending(operation: Operation, given: list[Value]) -> Block:
    return Block([], [operation, nodes.End(operation.span, given, [])])


def _calling(span: Span, function: Callable[..., Any], operands: list[Value], result: Value) -> Operation:
    return nodes.ValueCall(span, [Constant(ANY, UNKNOWN, function), *operands], [result])


def _when(span: Span, outcome: Value, how: int, results: list[Value], blocks: list[Block]) -> list[Operation]:
    test = _calling(span, lambda found: found[0] == how, [outcome], Value(BOOL))
    return [test, nodes.If(span, test.results, results, blocks=blocks)]


def _skipping(items: Any, count: int) -> Iterable[Any]:
    return items[count:] if type(items) is range else islice(fixed(items), count, None)


def _returning(span: Span, how: int, values: list[Value]) -> list[Operation]:
    packed = nodes.Collection(span, [literal(INT, how), *values], [Value(ANY)])
    return [packed, nodes.Return(span, packed.results, [])]


def _flagging_returns(block: Block) -> Block:
    *operations, last = (flow.with_blocks(operation, _flagging_returns) for operation in block.operations)
    ending = _returning(last.span, RETURNED, last.operands) if type(last) is nodes.Return else [last]
    return Block(block.parameters, [*operations, *ending])


def _region(function: Function, loop: Operation, making: list[Operation], steady: list[Value]) -> Function:
    carried = _like(loop.blocks[0].parameters)
    resumed = flow.changed(
        flow.with_blocks(loop, _flagging_returns), operands=[*carried, *loop.operands[len(carried) :]]
    )
    body = Block([Value(INT), *carried, *steady], [*making, resumed, *_returning(loop.span, FINISHED, loop.results)])
    name = getattr(loop.span, "function", function.source.name)
    region = Resumable(replace(function.source, name=f"a loop of {name}", span=loop.span), body)
    region.loop = resumed
    return region
