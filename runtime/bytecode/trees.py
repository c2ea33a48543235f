"""From `mir` back to statements over variables, which is what Python has.

A value that is used once is written where it is used, if that keeps the order of evaluation. A tensor always gets a
variable, which is cleared after its last use: inlined code makes all the tensors of a whole model, and were they held
to the end, none of their memory would be in the cache.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, assert_never

from ndscript.frontend import ir
from ndscript.frontend.ir_walk import rebuilt, walk
from ndscript.frontend.source import Span
from ndscript.runtime.bytecode.coalescing import coalesced
from ndscript.runtime.bytecode.emit.nodes import Direct, Known, Steady, noted, role_of
from ndscript.runtime.bytecode.lowering.calls import BOXING
from ndscript.runtime.bytecode.lowering.rule import Lowered
from ndscript.runtime.core.classes import Classes
from ndscript.runtime.core.pacing import checkpoint
from ndscript.runtime.dispatch.traits import Role
from ndscript.runtime.mir import flow, nodes
from ndscript.runtime.mir.builder import UnsuitableError
from ndscript.runtime.mir.facts import LITERALS, as_tensor, count_in, has_tensors
from ndscript.runtime.mir.liveness import Liveness
from ndscript.runtime.mir.nodes import Block, Constant, Function, Operation, Value
from ndscript.typesys import types
from ndscript.typesys.types import ANY, BOOL, NONE, TENSOR, Type

_DEEPEST = 30  # Of an expression.


class _Pending(NamedTuple):
    """An operation whose result has not been assigned, as its only use may take the expression itself."""

    operation: Operation
    expression: ir.Expression
    depth: int
    reads: list[Value]


class _Arm(NamedTuple):
    """A block, as far as its terminator."""

    statements: ir.Body
    pending: list[_Pending]


class Trees:
    """`callee` gives the code for a version that is called. The named tuples in `anonymous` are made as plain ones."""

    def __init__(
        self, function: Function, classes: Classes, callee: Callable[[Function], ir.Function], anonymous: set[Type]
    ) -> None:
        self._classes, self._callee, self._anonymous = classes, callee, anonymous
        self._liveness, self._transfers = (liveness := Liveness(function)), flow.transfers(function.body)
        self._shared, self._parameters = coalesced(function, liveness), set(function.body.parameters)
        declared = (parameter.variable for parameter in function.source.parameters)
        self._variables = dict(zip(map(self._shared.leader, function.body.parameters), declared))
        used = (each for each in nodes.walk(function.body.operations) if not _is_renaming(each))
        self._uses = Counter(liveness.origin(operand) for each in used for operand in each.operands)
        self._out: ir.Body = []
        self._pending: list[_Pending] = []
        self._depth, self._reads = 0, list[Value]()  # Of the operands that have just been taken.
        self.body = self._block(function.body)

    def _variable(self, value: Value) -> ir.Variable:
        return self._variables.setdefault(self._shared.leader(self._liveness.origin(value)), ir.Variable(value.name))

    def _load(self, value: Value, span: Span) -> ir.Expression:
        if type(origin := self._liveness.origin(value)) is not Constant:
            self._reads.append(origin)
            return noted(ir.Load(value.type, span, self._variable(origin)), value.fact)
        is_literal = type(origin.value) in LITERALS or origin.value is ...
        return noted((ir.Constant if is_literal else Known)(value.type, span, origin.value), value.fact)

    def _flush(self, count: int | None = None) -> None:
        """Assigns the first so many of the pending results."""
        waiting = self._pending[:count]
        del self._pending[:count]
        for operation, expression, _, reads in waiting:
            if type(expression) is Direct and expression.ahead:
                expression.code = expression.ahead
            self._out.append(ir.Assign(operation.span, self._variable(operation.result), expression))
            self._release(operation, reads)

    def _release(self, operation: Operation, reads: list[Value]) -> None:
        held = [value for value in (*reads, *operation.results) if has_tensors(value.type)]
        if dead := [value for value in held if value not in self._liveness.after[operation]]:
            needed = set(map(self._shared.leader, self._liveness.after[operation]))
            worth = (value for value in dead if value not in self._parameters and count_in(as_tensor(value.fact)) != 1)
            spent = dict.fromkeys(self._variable(value) for value in worth if self._shared.leader(value) not in needed)
            self._out += (ir.Assign(operation.span, name, ir.Constant(NONE, operation.span, None)) for name in spent)

    def _take(self, operands: Sequence[Value], span: Span) -> list[ir.Expression]:
        """The pending results that come last are written in place. Any other that is needed is assigned first."""
        self._depth, self._reads, taken = 0, [], list[ir.Expression]()
        for operand in reversed(operands):
            origin = self._liveness.origin(operand)
            place = next((at for at, each in enumerate(self._pending, 1) if each.operation.result is origin), 0)
            if not place or place < len(self._pending):
                self._flush(place)
                taken.append(self._load(operand, span))
                continue
            _, expression, depth, reads = self._pending.pop()
            self._depth, self._reads = max(self._depth, depth), [*self._reads, *reads]
            is_typed = expression.type is operand.type
            taken.append(expression if is_typed else noted(ir.Cast(operand.type, span, expression), operand.fact))
        return taken[::-1]

    def _give(self, operation: Operation, expression: ir.Expression) -> None:
        value, reads = operation.result, self._reads
        noted(expression, value.fact)
        if not self._uses[value]:
            is_statement = type(expression) is not Direct or "\n" in expression.code
            span = operation.span
            self._state(
                ir.Evaluate(span, expression) if is_statement else ir.Assign(span, self._variable(value), expression)
            )
            self._release(operation, reads)
            return
        self._pending.append(_Pending(operation, expression, self._depth + 1, reads))
        is_boxing = type(expression) is Direct and expression.code == BOXING.code
        if self._uses[value] > 1 or self._depth >= _DEEPEST or (value.type is TENSOR and not is_boxing):
            self._flush()

    def _state(self, statement: ir.Statement) -> None:
        self._flush()
        self._out.append(statement)

    def _arm(self, block: Block) -> _Arm:
        around, self._out, self._pending = (self._out, self._pending), [], []
        for operation in block.operations[:-1]:
            checkpoint()
            self._operation(operation)
        result, (self._out, self._pending) = _Arm(self._out, self._pending), around
        return result

    def _closed(self, arm: _Arm, terminator: Operation) -> ir.Body:
        around, (self._out, self._pending) = (self._out, self._pending), arm
        self._operation(terminator)
        self._out, self._pending = around
        return arm.statements

    def _block(self, block: Block) -> ir.Body:
        return self._closed(self._arm(block), block.terminator)

    def _value_of(self, arm: _Arm, terminator: Operation) -> ir.Expression:
        """The operand of an `End`. What has to come before it is among the arm's statements."""
        around, (self._out, self._pending) = (self._out, self._pending), arm
        (expression,) = self._take(terminator.operands, terminator.span)
        self._flush()
        self._out, self._pending = around
        return expression

    def _is_expression(self, arm: _Arm, terminator: Operation) -> bool:
        given = list(map(self._liveness.origin, terminator.operands))
        is_simple = [each.operation.result for each in arm.pending] in ([], given)
        return type(terminator) is nodes.End and len(given) == 1 and not arm.statements and is_simple

    def _moves(self, operation: Operation) -> Iterator[ir.Assign]:
        """Hands its operands to their targets, all as if at once."""
        span, pairs = operation.span, zip(self._transfers.get(operation, ()), operation.operands)
        moves = {self._variable(target): self._load(value, span) for target, value in pairs}
        moves = {name: load for name, load in moves.items() if getattr(load, "variable", None) is not name}
        while moves:
            sources = {getattr(load, "variable", None) for load in moves.values()}
            if (free := next((name for name in moves if name not in sources), None)) is not None:
                yield ir.Assign(span, free, moves.pop(free))
                continue
            name, load = next(iter(moves.items()))  # They form a cycle.
            yield ir.Assign(span, saved := ir.Variable(""), load)
            moves[name] = ir.Load(load.type, span, saved)

    def _if(self, operation: nodes.If) -> None:
        span, (test,) = operation.span, self._take(operation.operands, operation.span)
        depth, reads = self._depth, self._reads
        if self._pending:
            inside = set(map(self._liveness.origin, flow.free_values(flow.changed(operation, operands=[]))))
            self._flush(
                max((at for at, each in enumerate(self._pending, 1) if each.operation.result in inside), default=0)
            )
        arms = [(self._arm(block), block.terminator) for block in operation.blocks]
        if not all(self._is_expression(*arm) for arm in arms):
            then, otherwise = (self._closed(*arm) for arm in arms)
            rest = otherwise[0] if len(otherwise) == 1 and type(otherwise[0]) is ir.If else ir.If(span, [], otherwise)
            self._state(ir.If(span, [ir.Arm(test, then), *rest.arms], rest.otherwise))
            return
        sides = []
        for arm in arms:
            sides.append(self._value_of(*arm))
            depth, reads = max(depth, self._depth), [*reads, *self._reads]
        self._depth, self._reads = depth, reads
        self._give(operation, _choice(operation.result.type, span, test, *sides))

    def _loop(self, loop: nodes.While | nodes.For) -> None:
        span, (head, body, otherwise) = loop.span, loop.blocks
        given = self._take(loop.operands[len(head.parameters) :], span)
        self._flush()
        moves = list(self._moves(loop))
        if not {move.variable for move in moves}.isdisjoint(
            node.variable for node in walk(given) if type(node) is ir.Load
        ):
            self._out.append(ir.Assign(span, saved := ir.Variable(""), given[0]))
            given = [ir.Load(given[0].type, span, saved)]
        self._out += moves
        inside, afterwards = self._block(body), self._block(otherwise)
        if inside and type(inside[-1]) is ir.Continue:
            inside.pop()
        if type(loop) is nodes.For:
            source = _steadied(given[0]) if loop.is_steady else given[0]
            self._out.append(ir.For(span, self._variable(body.parameters[0]), source, inside, afterwards))
            return
        ahead, always = self._arm(head), ir.Constant(BOOL, span, True)
        test = self._value_of(ahead, head.terminator) if type(head.terminator) is nodes.End else always
        if type(head.terminator) is not nodes.End:
            self._closed(ahead, head.terminator)
        if not ahead.statements:
            self._out.append(ir.While(span, test, inside, afterwards))
        elif any(isinstance(node, ir.Break | ir.Continue) for node in walk(afterwards)):
            raise UnsuitableError("the `else` of a loop leaves another")
        else:
            leaving = ir.If(span, [ir.Arm(test, [])], [*afterwards, ir.Break(span)])
            self._out.append(ir.While(span, always, [*ahead.statements, leaving, *inside], []))

    def _operation(self, operation: Operation) -> None:
        span = operation.span
        match operation:
            case nodes.Cast() if not operation.checked:
                pass
            case nodes.If():
                self._if(operation)
            case nodes.While() | nodes.For():
                self._loop(operation)
            case nodes.Try():
                self._flush()
                body, otherwise, *handled = map(self._block, operation.blocks)
                caught = (self._variable(value) for block in operation.blocks[2:] for value in block.parameters)
                handlers = list(map(ir.Handler, operation.caught, caught, handled))
                self._state(ir.Try(span, body, handlers, otherwise, handled[-1] if operation.has_finally else []))
            case nodes.With():
                (manager,), (block,) = self._take(operation.operands, span), operation.blocks
                self._flush()
                entered = block.parameters[0]
                self._state(ir.With(span, manager, self._variable(entered), entered.type, self._block(block)))
            case nodes.End() | nodes.Break() | nodes.Continue() | nodes.Unreachable():
                self._flush()
                self._out += self._moves(operation)
                if isinstance(operation, nodes.Break | nodes.Continue):
                    self._out.append((ir.Break if type(operation) is nodes.Break else ir.Continue)(span))
            case _:
                result = self._node(operation, self._take(operation.operands, span))
                if isinstance(result, ir.Expression):
                    self._give(operation, result)
                    return
                reads = self._reads
                self._state(result)
                if not isinstance(operation, nodes.Terminator):
                    self._release(operation, reads)

    def _node(self, operation: Operation, given: list[ir.Expression]) -> ir.Expression | ir.Statement:
        span, type_ = operation.span, operation.result.type if operation.results else NONE
        match operation:
            case nodes.Apply(operator=Lowered() as lowered):
                direct = _direct(ir.Expression(type_, span), lowered, given)
                return direct if operation.results else ir.Evaluate(span, direct)
            case nodes.Apply():
                return ir.OperatorCall(type_, span, operation.operator, given)
            case nodes.Call():
                callee = self._callee(operation.version) if operation.version else operation.callee
                return ir.Call(type_, span, callee, given)
            case nodes.MethodCall():
                return ir.MethodCall(type_, span, operation.name, given)
            case nodes.ValueCall():
                return ir.ValueCall(type_, span, given[0], given[1:])
            case nodes.Closure():
                return ir.FunctionValue(type_, span, operation.function)
            case nodes.New():
                return ir.New(type_, span, given)
            case nodes.GetAttribute():
                return ir.GetAttribute(type_, span, given[0], operation.name)
            case nodes.SetAttribute():
                return ir.SetAttribute(span, given[0], given[1], operation.name)
            case nodes.Collection():
                items = [ir.Spread(x.type, span, x) if at in operation.spread else x for at, x in enumerate(given)]
                plain = types.TupleType([item.type for item in items]) if type_ in self._anonymous else type_
                return ir.Collection(plain, span, items)
            case nodes.Dictionary():
                return ir.Dictionary(type_, span, given)
            case nodes.TupleItem():
                return ir.TupleItem(type_, span, given[0], operation.index)
            case nodes.Unpack():
                return ir.Unpack(span, list(map(self._variable, operation.results)), given[0], operation.starred)
            case nodes.Subscript():
                return ir.Subscript(type_, span, given[0], _indices(span, operation.slices, given[1:]))
            case nodes.SetSubscript():
                return ir.SetSubscript(span, given[0], given[1], _indices(span, operation.slices, given[2:]))
            case nodes.Cast():
                return ir.Cast(type_, span, given[0], checked=True)
            case nodes.IsInstance(exactly=True):
                names = {"made": self._classes.of(operation.tested)}
                return Direct(given[0], BOOL, given, "type_of(a) is made", names)
            case nodes.IsInstance():
                return ir.IsInstance(type_, span, given[0], operation.tested)
            case nodes.Read():
                return ir.Load(type_, span, operation.variable)
            case nodes.Write():
                return ir.Assign(span, operation.variable, given[0])
            case nodes.Yield():
                return ir.Yield(span, given[0])
            case nodes.Return():
                return ir.Return(span, given[0])
            case nodes.Raise():
                return ir.Raise(span, *[*given, None][:2])
            case nodes.If() | nodes.While() | nodes.For() | nodes.Try() | nodes.With():
                raise AssertionError("it has blocks")
            case nodes.End() | nodes.Break() | nodes.Continue() | nodes.Unreachable():
                raise AssertionError("it is a jump")
            case _:
                assert_never(operation)


def _is_renaming(operation: Operation) -> bool:
    return type(operation) is nodes.Cast and not operation.checked


def _direct(like: ir.Expression, lowered: Lowered, given: list[ir.Expression]) -> Direct:
    numpy = lowered.numpy
    result = Direct(like, like.type, given, numpy.code, numpy.names, lowered.fallback, lowered.original)
    result.certain, result.writes, result.invariant, result.ahead = (
        numpy.certain,
        numpy.writes,
        numpy.invariant,
        numpy.ahead,
    )
    return result


def _indices(span: Span, slices: tuple[bool, ...], given: list[ir.Expression]) -> list[ir.Expression]:
    rest = iter(given)
    return [ir.Slice(ANY, span, next(rest), next(rest), next(rest)) if is_slice else next(rest) for is_slice in slices]


def _choice(type_: Type, span: Span, test: ir.Expression, then: ir.Expression, other: ir.Expression) -> ir.Expression:
    for is_or, decided, rest in ((True, then, other), (False, other, then)):
        if type_ is BOOL and type(decided) is ir.Constant and decided.value is is_or:
            result = ir.Logical(BOOL, span, "or" if is_or else "and", [test, rest])
            if type(rest) is ir.Logical and rest.word == result.word:
                result.operands[1:] = rest.operands
            return result
    return ir.Conditional(type_, span, test, then, other)


def _steadied(source: ir.Expression) -> ir.Expression:
    """Marks the lists in an iterable, so that no length is taken of them."""
    if isinstance(source.type, types.ListType):
        return Steady(source.type, source.span, source)
    is_made_of_lists = role_of(source) in (Role.ENUMERATE, Role.ZIP) or type(source) is ir.Collection
    return rebuilt(source, _steadied) if is_made_of_lists else source
