"""From the checker's IR to `mir`: expressions become runs of operations, and variables become values.

Wherever paths meet, each variable that one of them assigns becomes a result or a parameter. Most of those are never
used, and go with the dead code.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from ndscript.frontend import ir
from ndscript.frontend.ir_walk import Node, bound_by, children, walk
from ndscript.frontend.source import Span
from ndscript.runtime.core.pacing import checkpoint
from ndscript.runtime.dispatch.declaration import Operator
from ndscript.runtime.mir import nodes
from ndscript.runtime.mir.facts import UNDEFINED, fact_of_constant
from ndscript.runtime.mir.nodes import Block, Constant, Operation, Value
from ndscript.typesys import types
from ndscript.typesys.shapes.facts import Items
from ndscript.typesys.types import ANY, BOOL, NONE, Type

Bindings = dict[ir.Variable, Value]
_SHORT_TAIL = 12  # Nodes, of what may be copied into several branches.


class UnsuitableError(Exception):
    """The function is left as it was checked. The text says why, to the user."""


def built(function: ir.Function, materialise: Callable[[Any], Any]) -> nodes.Function:
    """`materialise` gives a constant as the run sees it."""
    return _Builder(function, materialise).function(function.body, None)


def built_to_inline(function: ir.Function, materialise: Callable[[Any], Any]) -> nodes.Function:
    """With no `Return` but one at its very end, since there is no jump that could leave an inlined body early."""
    return _Builder(function, materialise).function(_returning_last(function.body), ir.Variable(""))


def _goes_on(body: ir.Body) -> bool:
    last = body[-1] if body else None
    if isinstance(last, ir.If):
        return _goes_on(last.otherwise) or any(_goes_on(arm.body) for arm in last.arms)
    return not isinstance(last, ir.Return | ir.Raise)


def _returning_last(body: ir.Body) -> ir.Body:
    """What follows an `if` that may return is moved into the branch that does not."""
    for index, statement in enumerate(body):
        if isinstance(statement, ir.Return):
            return body[: index + 1]
        if not any(isinstance(node, ir.Return) for node in walk([statement])):
            continue
        if not isinstance(statement, ir.If):
            raise UnsuitableError("it returns from within a loop")
        rest, branches = body[index + 1 :], [*(arm.body for arm in statement.arms), statement.otherwise]
        if sum(map(_goes_on, branches)) > 1 and sum(1 for _ in walk(rest)) > _SHORT_TAIL:
            raise UnsuitableError("it returns from within a branch")
        *bodies, otherwise = (_returning_last(branch + rest if _goes_on(branch) else branch) for branch in branches)
        arms = [ir.Arm(arm.test, result) for arm, result in zip(statement.arms, bodies)]
        return [*body[:index], ir.If(statement.span, arms, otherwise)]
    return body


def _mentioned_by(node: Node) -> list[ir.Variable]:
    return [node.variable] if type(node) is ir.Load else bound_by(node)


def _blocks_of(attempt: ir.Try) -> list[Sequence[Node]]:
    return [attempt.body, attempt.otherwise, *([handler] for handler in attempt.handlers)]


def _in_memory(function: ir.Function, body: ir.Body) -> set[ir.Variable]:
    """Those that a closure or a `finally` sees, or that one block of a `try` assigns and other code mentions."""
    everything = list(walk(body))
    found = set(function.captures)
    for node in everything:
        if type(node) is ir.FunctionValue and node.function.nested:
            found |= _in_memory(node.function, node.function.body)
        if type(node) is ir.Try:
            found.update(variable for inner in walk(node.final) for variable in _mentioned_by(inner))
        for part in _blocks_of(node) if type(node) is ir.Try else ():
            inside = set(walk(part))
            outside = {variable for other in everything if other not in inside for variable in _mentioned_by(other)}
            outside.update(parameter.variable for parameter in function.parameters)
            found |= outside.intersection(variable for inner in inside for variable in bound_by(inner))
    return found


def _item_type(iterable: Type) -> Type:
    if isinstance(iterable, types.TupleType | types.NamedTupleType):
        return types.UnionType(iterable.elements) if iterable.elements else ANY
    is_plain = iterable.parts and not isinstance(iterable, types.UnionType)
    return iterable.parts[0] if is_plain else iterable if iterable is types.STR else ANY


class _Builder:
    def __init__(self, function: ir.Function, materialise: Callable[[Any], Any]) -> None:
        self._source, self._materialise = function, materialise
        self._out: list[Operation] = []
        self._bindings: Bindings = {}
        self._carried: list[list[ir.Variable]] = []  # By each loop around this point.

    def function(self, body: ir.Body, result: ir.Variable | None) -> nodes.Function:
        source, self._result = self._source, result
        self._memory = _in_memory(source, body)
        parameters = [Value(taken.type, name=taken.variable.name) for taken in source.parameters]
        for taken, value in zip(source.parameters, parameters):
            self._bind(taken.variable, value, source.span)
        if self._statements(body):
            given = self._bindings.get(result, UNDEFINED) if result else Constant(NONE, None, None)
            self._out.append(nodes.Return(source.span, [given], []))
        return nodes.Function(source, Block(parameters, self._out))

    def _emit(self, kind: type[Operation], like: ir.Expression, operands: list[Value], *details: Any) -> Value:
        self._out.append(kind(like.span, operands, [result := Value(like.type)], *details))
        return result

    def _bind(self, variable: ir.Variable, value: Value, span: Span) -> None:
        if variable in self._memory:
            self._out.append(nodes.Write(span, [value], [], variable))
            return
        self._bindings[variable] = value
        if type(value) is Value:
            value.name = value.name or variable.name

    def _as(self, value: Value, like: ir.Expression) -> Value:
        return value if value.type is like.type else self._emit(nodes.Cast, like, [value])

    def _values(self, variables: Iterable[ir.Variable]) -> list[Value]:
        return [self._bindings.get(variable, UNDEFINED) for variable in variables]

    def _assigned_in(self, parts: Iterable[Node]) -> list[ir.Variable]:
        found: dict[ir.Variable, None] = {}
        for node in walk(parts):
            found.update(dict.fromkeys([self._result] if type(node) is ir.Return and self._result else bound_by(node)))
        return [variable for variable in found if variable not in self._memory]

    def _block(self, span: Span, fill: Callable[[], list[Value] | None], parameters: Sequence[Value] = ()) -> Block:
        """`fill` gives the operands of the `End`, unless the block has another terminator."""
        around, bindings = self._out, self._bindings
        self._out, self._bindings = [], dict(bindings)
        if (given := fill()) is not None:
            self._out.append(nodes.End(span, given, []))
        result, self._out, self._bindings = Block(list(parameters), self._out), around, bindings
        return result

    def _merge(self, variables: list[ir.Variable]) -> list[Value]:
        """The types of these are found along with their facts."""
        merged = [Value(ANY, name=variable.name) for variable in variables]
        self._bindings.update(zip(variables, merged))
        return merged

    def _ending(self, body: ir.Body, variables: list[ir.Variable]) -> list[Value] | None:
        return self._values(variables) if self._statements(body) else None

    def _statements(self, body: ir.Body) -> bool:
        """Whether their end can be reached."""
        for statement in body:
            checkpoint()
            self._statement(statement)
            if self._out and isinstance(self._out[-1], nodes.Terminator):
                return False
        return True

    def _statement(self, node: ir.Statement) -> None:
        span, out = node.span, self._out
        match node:
            case ir.Evaluate():
                self._expression(node.value)
            case ir.Assign():
                self._bind(node.variable, self._expression(node.value), span)
            case ir.Unpack():
                self._unpack(node)
            case ir.SetAttribute():
                out.append(nodes.SetAttribute(span, self._all([node.value, node.owner]), [], node.name))
            case ir.SetSubscript():
                operands, slices = self._subscript([node.value, node.tensor], node.items)
                out.append(nodes.SetSubscript(span, operands, [], slices))
            case ir.If():
                self._if(span, node.arms, node.otherwise, self._assigned_in([node]))
            case ir.While() | ir.For():
                self._loop(node)
            case ir.Try():
                self._try(node)
            case ir.With():
                self._with(node)
            case ir.Break() | ir.Continue():
                kind = nodes.Break if type(node) is ir.Break else nodes.Continue
                out.append(kind(span, self._values(self._carried[-1]), []))
            case ir.Return() if self._result:
                self._bindings[self._result] = self._expression(node.value)
            case ir.Return() | ir.Yield():
                given = [self._expression(node.value)]
                out.append((nodes.Return if type(node) is ir.Return else nodes.Yield)(span, given, []))
            case ir.Raise():
                out.append(nodes.Raise(span, self._all(children(node)), []))

    def _unpack(self, node: ir.Unpack) -> None:
        value, count = self._expression(node.value), len(node.variables)
        known = getattr(value.type, "elements", ()) if node.starred is None else ()
        item_types = list(known if len(known) == count else [_item_type(value.type)] * count)
        if node.starred is not None:
            item_types[node.starred] = ANY
        self._out.append(nodes.Unpack(node.span, [value], results := list(map(Value, item_types)), node.starred))
        for variable, result in zip(node.variables, results):
            self._bind(variable, result, node.span)

    def _if(self, span: Span, arms: list[ir.Arm], otherwise: ir.Body, assigned: list[ir.Variable]) -> None:
        def rest() -> list[Value] | None:
            if not arms[1:]:
                return self._ending(otherwise, assigned)
            self._if(span, arms[1:], otherwise, assigned)
            return self._values(assigned)

        test = self._expression(arms[0].test)
        blocks = [self._block(span, lambda: self._ending(arms[0].body, assigned)), self._block(span, rest)]
        self._out.append(nodes.If(span, [test], self._merge(assigned), blocks=blocks))

    def _loop(self, node: ir.While | ir.For) -> None:
        span, source = node.span, [self._iterated(node.source)] if isinstance(node, ir.For) else []
        assigned = self._assigned_in([node])
        initial, around, self._out = self._values(assigned), self._out, []
        carried = self._merge(assigned)
        test = [self._expression(node.test)] if isinstance(node, ir.While) else []
        head, self._out = Block(carried, [*self._out, nodes.End(span, test, [])]), around
        item = [Value(_item_type(iterable.type)) for iterable in source]

        def one_round() -> None:
            if isinstance(node, ir.For):
                self._bind(node.variable, item[0], span)
            self._statements([*node.body, ir.Continue(span)])

        self._carried.append(assigned)
        body = self._block(span, one_round, item)
        self._carried.pop()
        blocks = [head, body, self._block(span, lambda: self._ending(node.otherwise, assigned))]
        kind = nodes.For if source else nodes.While
        self._out.append(kind(span, [*initial, *source], self._merge(assigned), blocks=blocks))

    def _iterated(self, source: ir.Expression) -> Value:
        """A list that is written out for a loop has no other name, so a tuple serves, whose items are known."""
        if type(source) is ir.Collection and type(source.type) is types.ListType and source.items:
            if not any(type(item) is ir.Spread for item in source.items):
                type_ = types.TupleType([source.type.element] * len(source.items))
                return self._expression(ir.Collection(type_, source.span, source.items))
        return self._expression(source)

    def _try(self, node: ir.Try) -> None:
        if any(isinstance(inner, ir.Return | ir.Break | ir.Continue) for inner in walk(node.final)):
            raise UnsuitableError("it jumps out of a `finally`")
        blocks = [self._block(node.span, partial(self._ending, part, [])) for part in (node.body, node.otherwise)]
        for handler in node.handlers:
            caught = Value(types.UnionType(handler.classes))
            blocks.append(self._entered(node.span, handler.variable, caught, handler.body, []))
        blocks += [self._block(node.span, partial(self._ending, node.final, []))] if node.final else []
        classes = [handler.classes for handler in node.handlers]
        self._out.append(nodes.Try(node.span, [], [], classes, bool(node.final), blocks=blocks))

    def _with(self, node: ir.With) -> None:
        manager, assigned = self._expression(node.manager), self._assigned_in([node])
        block = self._entered(node.span, node.variable, Value(node.entered), node.body, assigned)
        self._out.append(nodes.With(node.span, [manager], self._merge(assigned), blocks=[block]))

    def _entered(
        self, span: Span, variable: ir.Variable | None, given: Value, body: ir.Body, assigned: list[ir.Variable]
    ) -> Block:
        def fill() -> list[Value] | None:
            if variable:
                self._bind(variable, given, span)
            return self._ending(body, assigned)

        return self._block(span, fill, [given])

    def _all(self, parts: Iterable[Any]) -> list[Value]:
        return [self._expression(part) for part in parts]

    def _subscript(self, leading: list[ir.Expression], items: list[ir.Expression]) -> tuple[list[Value], Any]:
        parts = (part for item in items for part in (children(item) if type(item) is ir.Slice else [item]))
        return self._all([*leading, *parts]), tuple(type(item) is ir.Slice for item in items)

    def _either(self, like: ir.Expression, test: ir.Expression, *sides: ir.Expression) -> Value:
        condition, assigned = self._expression(test), self._assigned_in(sides)

        def block(side: ir.Expression) -> Block:
            return self._block(like.span, lambda: [self._expression(side), *self._values(assigned)])

        blocks, result = list(map(block, sides)), Value(ANY)
        self._out.append(nodes.If(like.span, [condition], [result, *self._merge(assigned)], blocks=blocks))
        return self._as(result, like)

    def _apply(self, node: ir.OperatorCall) -> Value:
        assert isinstance(node.operator, Operator)
        operands = self._all(node.arguments)
        for parameter, argument, operand in zip(node.operator.schema.parameters, node.arguments, operands):
            # A default has the place of the call. Unlike a script's constant list, nothing can change it.
            if type(parameter.default) is list and type(argument) is ir.Constant and argument.span == node.span:
                operand.fact = Items(tuple(argument.value)) if argument.value == parameter.default else operand.fact
        return self._emit(nodes.Apply, node, operands, node.operator)

    def _expression(self, node: ir.Expression) -> Value:
        match node:
            case ir.Load() if node.variable in self._memory:
                return self._emit(nodes.Read, node, [], node.variable)
            case ir.Load():
                return self._as(self._bindings.get(node.variable, UNDEFINED), node)
            case ir.Constant():
                return Constant(node.type, fact_of_constant(node.value), self._materialise(node.value))
            case ir.OperatorCall():
                return self._apply(node)
            case ir.Call():
                return self._emit(nodes.Call, node, self._all(node.arguments), node.function)
            case ir.MethodCall():
                return self._emit(nodes.MethodCall, node, self._all(node.arguments), node.name)
            case ir.GetAttribute():
                return self._emit(nodes.GetAttribute, node, [self._expression(node.owner)], node.name)
            case ir.TupleItem():
                return self._emit(nodes.TupleItem, node, [self._expression(node.owner)], node.index)
            case ir.Subscript():
                return self._emit(nodes.Subscript, node, *self._subscript([node.tensor], node.items))
            case ir.Collection():
                return self._collection(node)
            case ir.Cast() if node.checked:
                return self._emit(nodes.Cast, node, [self._expression(node.value)], True)
            case ir.Cast() | ir.Reveal():
                return self._as(self._expression(node.value), node)
            case ir.IsInstance():
                return self._emit(nodes.IsInstance, node, [self._expression(node.value)], node.tested)
            case ir.Conditional():
                return self._either(node, node.test, node.then, node.otherwise)
            case ir.Logical():
                first, *others = node.operands
                rest = ir.Logical(node.type, node.span, node.word, others) if others[1:] else others[0]
                sides = [rest, ir.Constant(BOOL, node.span, node.word == "or")]
                return self._either(node, first, *sides[:: 1 if node.word == "and" else -1])
            case ir.Block():
                return self._within(node)
            case ir.FunctionValue():
                return self._emit(nodes.Closure, node, [], node.function)
        kind: Any = {ir.ValueCall: nodes.ValueCall, ir.New: nodes.New, ir.Dictionary: nodes.Dictionary}[type(node)]
        return self._emit(kind, node, self._all(children(node)))

    def _within(self, node: ir.Block) -> Value:
        """A `raise` in it is put into a branch that is always taken, so that the expression around it can go on."""
        always: ir.Body = [ir.If(node.span, [ir.Arm(ir.Constant(BOOL, node.span, True), node.body)], [])]
        self._statements(always if any(type(statement) is ir.Raise for statement in node.body) else node.body)
        return self._as(self._expression(node.result), node)

    def _collection(self, node: ir.Collection) -> Value:
        operands, spread = [], []
        for place, item in enumerate(node.items):
            if type(item) is not ir.Spread:
                operands.append(self._expression(item))
                continue
            spread.append(place)
            operands.append(self._expression(item.value))
            if not all(type(later) in (ir.Load, ir.Constant) for later in node.items[place + 1 :]):
                # Its items are taken now, as what comes later may change it.
                snapshot = ir.Expression(types.VariadicTupleType(_item_type(item.value.type)), item.span)
                operands[-1] = self._emit(nodes.Collection, snapshot, operands[-1:], (0,))
        return self._emit(nodes.Collection, node, operands, tuple(spread))
