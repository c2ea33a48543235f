"""The state of one walk through a function: where it is, what it has written, and what each old value has become."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

from ndscript.frontend import ir
from ndscript.frontend.source import Span
from ndscript.runtime.core.classes import Classes
from ndscript.runtime.core.pacing import checkpoint
from ndscript.runtime.mir import nodes
from ndscript.runtime.mir.builder import UnsuitableError
from ndscript.runtime.mir.facts import LITERALS, NOTHING, UNDEFINED, Held, as_tensor, joined, literal
from ndscript.runtime.mir.flow import changed
from ndscript.runtime.mir.nodes import Block, Constant, Function, Operation, Value
from ndscript.runtime.mir.spans import inlined_span
from ndscript.runtime.passes.effects import EVERYTHING, Changes, runs_code
from ndscript.runtime.passes.specialising.assumptions import Assumptions
from ndscript.runtime.passes.specialising.heap import Heap
from ndscript.typesys import types
from ndscript.typesys.shapes.facts import Fact, Maybe
from ndscript.typesys.symbolic import UNKNOWN

# A rule is given a new copy of an operation, with new operands. It writes what is to be done, and gives the results.
Rule = Callable[["Walker", Any], Sequence[Value]]
RULES: dict[type, Rule] = {}
MOST_WORK = 200_000  # Operations visited, where each round of a loop counts anew.
_R = TypeVar("_R", bound=Rule)


def rule(*kinds: type) -> Callable[[_R], _R]:
    def register(function: _R) -> _R:
        RULES.update(dict.fromkeys(kinds, function))
        return function

    return register


class Inlinable(NamedTuple):
    function: Function  # Its only `Return` is its last operation.
    size: int
    depth: int  # Of its loops and their like.


class Callees(Protocol):
    """What the walk needs to know of the rest of the program."""

    classes: Classes

    def inlinable(self, function: ir.Function) -> Inlinable | None: ...

    def version(self, function: ir.Function, facts: Sequence[Fact]) -> tuple[Function | None, Fact]:
        """For a call that is not inlined, with the fact of its result."""


class Frame:
    """One function's body, as the root of the walk or in place of a call."""

    def __init__(self, function: ir.Function, outer: Frame | None = None, call: Operation | None = None) -> None:
        self.function, self.caller = function, call.span if call else None
        self.path: tuple[Any, ...] = (*outer.path, outer.current, function) if outer else (function,)
        self.current: Operation | None = None  # The old operation that the walk is at.
        self.values: dict[Value, Value] = {}
        self._variables: dict[ir.Variable, ir.Variable] = {}

    @property
    def site(self) -> tuple[Any, ...]:
        """Stands for the lists and objects that are made here."""
        return *self.path, self.current

    def variable(self, original: ir.Variable) -> ir.Variable:
        return self._variables.setdefault(original, ir.Variable(original.name)) if self.caller else original

    def span(self, original: Span) -> Span:
        return inlined_span(original, self.function.name, self.caller) if self.caller else original


class Exit(NamedTuple):
    """One way to a place where paths meet."""

    heap: Heap
    values: list[Value]


class Jumps(NamedTuple):
    breaks: list[Exit]
    continues: list[Exit]


def in_common(values: Sequence[Value], name: str) -> Value:
    """A new value that may be any of these."""
    fact = NOTHING
    for value in values:
        fact = joined(fact, value.fact)
    kinds = {value.type for value in values}
    return Value(kinds.pop() if len(kinds) == 1 else types.UnionType(kinds), fact, name)


class Walker:
    def __init__(self, function: ir.Function, callees: Callees, assumptions: Assumptions | None) -> None:
        self.callees, self.assumptions = callees, assumptions
        self.frame, self.heap = Frame(function), Heap()
        self.out: list[Operation] = []
        self.definitions: dict[Value, Operation] = {}  # Of the new values.
        self.loops: list[Jumps] = []
        self.depth = 0  # Of loops and their like.
        self.result: Fact = NOTHING
        self.changes: list[Changes] = []  # All so far, in order.
        self.work = 0

    def function(self, body: Block, facts: Sequence[Fact]) -> Block:
        parameters = [Value(old.type, fact, old.name) for old, fact in zip(body.parameters, facts)]
        self.run(body, list(map(self.settled, parameters)))
        return Block(parameters, self.out)

    @property
    def is_reached(self) -> bool:
        return not (self.out and isinstance(self.out[-1], nodes.Terminator))

    def invalidate(self, changes: Changes) -> None:
        if changes:
            self.changes.append(changes)
            self.heap.invalidate(changes)

    def emit(self, operation: Operation, *facts: Fact) -> list[Value]:
        """Writes it with new results, which have these facts, and gives those."""
        given = (*facts, *[UNKNOWN] * len(operation.results))
        operation.results = [Value(old.type, _usable(fact), old.name) for old, fact in zip(operation.results, given)]
        self.definitions.update(dict.fromkeys(operation.results, operation))
        self.out.append(operation)
        if runs_code(operation):
            self.invalidate({EVERYTHING})
        return operation.results

    def settled(self, value: Value) -> Value:
        """The constant that it is known to be, or else itself."""
        if type(value) is Constant:
            return value
        if type(value.fact) is Held:
            is_tensor = as_tensor(value.fact).rank is not None
            return Constant(types.TENSOR if is_tensor else value.fact.type or value.type, value.fact, value.fact.value)
        return literal(_LITERAL_TYPES[type(value.fact)], value.fact) if type(value.fact) in LITERALS else value

    def known(self, operation: Operation, fact: Fact) -> list[Value]:
        """For an operation that cannot fail: it is not written if its result is a constant."""
        fact = narrowed(fact, operation.result.type)
        if type(fact) in (*LITERALS, Held):
            return [self.settled(Value(operation.result.type, fact))]
        return self.emit(operation, fact)

    def fail(self, operation: Operation) -> list[Value]:
        """For an operation that is certain to."""
        self.emit(operation)
        self.out.append(nodes.Unreachable(operation.span, [], []))
        return []

    def run(self, block: Block, parameters: Sequence[Value] = ()) -> list[Value] | None:
        """Writes what a block does. Gives the operands of its `End`, if that is reached."""
        frame = self.frame
        values = frame.values
        values.update(zip(block.parameters, parameters))
        for old in block.operations:
            checkpoint()
            self.work += 1
            if self.work > MOST_WORK:
                raise UnsuitableError("it is too large")
            operands = [values.get(operand, operand) for operand in old.operands]
            if type(old) is nodes.End or (type(old) is nodes.Return and frame.caller):
                return operands
            frame.current = old
            results = RULES[type(old)](self, changed(old, span=frame.span(old.span), operands=operands))
            if not self.is_reached:
                break
            values.update(zip(old.results, results))
        return None

    def apart(self, block: Block, heap: Heap, parameters: Sequence[Value] = ()) -> tuple[Block, Exit | None]:
        """A block of its own, as yet without its `End`."""
        around, self.out, self.heap = self.out, [], heap
        given = self.run(block, list(map(self.settled, parameters)))
        result, self.out = Block(list(parameters), self.out), around
        return result, None if given is None else Exit(self.heap, given)

    def meet(self, operation: Operation, exits: Sequence[Exit]) -> list[Value]:
        """Writes an operation with blocks, and goes on from where its exits come together."""
        names = [old.name for old in operation.results]
        columns = list(zip(*(found.values for found in exits)))
        operation.results = [
            in_common(column, name) for column, name in zip(columns or [(UNDEFINED,)] * len(names), names)
        ]
        self.out.append(operation)
        if not exits:
            self.out.append(nodes.Unreachable(operation.span, [], []))
            return []
        self.heap = exits[0].heap
        for other in exits[1:]:
            self.heap.join(other.heap)
        return list(map(self.settled, operation.results))


_LITERAL_TYPES = {int: types.INT, float: types.FLOAT, bool: types.BOOL, str: types.STR, type(None): types.NONE}


def _usable(fact: Fact) -> Fact:
    return UNKNOWN if fact is NOTHING else fact


def narrowed(fact: Fact, type_: types.Type) -> Fact:
    """Where a test has ruled None out."""
    if type_ is types.ANY or types.NONE in types.members_of(type_):
        return fact
    return _usable(fact.value) if type(fact) is Maybe else UNKNOWN if fact is None else fact


def ended(block: Block, exit_: Exit | None, span: Span) -> Block:
    if exit_:
        block.operations.append(nodes.End(span, exit_.values, []))
    return block
