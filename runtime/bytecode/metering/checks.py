"""The last pass: ties a function's steps, allocations and slow operators to the meter of the running call.

What allocates a few bytes is not checked where it stands. Each block subtracts the sum of such costs on entry, and the
next batch of steps notices. Every other operator is called through a guard from `calls`.
"""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from functools import cache
from itertools import compress
from sys import getsizeof
from typing import Any

from ndscript.frontend import ir
from ndscript.frontend.ir_walk import rebuilt
from ndscript.frontend.source import Span
from ndscript.runtime.bytecode.emit.expressions import is_basic
from ndscript.runtime.bytecode.emit.nodes import Direct, Known
from ndscript.runtime.bytecode.metering import calls, optimised
from ndscript.runtime.bytecode.metering.value_costs import can_unfold, constant_cost, holds_tensor
from ndscript.runtime.core import footprint
from ndscript.runtime.core.context import Context
from ndscript.runtime.core.footprint import ARRAY_HEADER
from ndscript.runtime.core.meter import METER, Meter, large_under
from ndscript.runtime.dispatch.declaration import Operator
from ndscript.runtime.dispatch.primitives import Primitive
from ndscript.runtime.dispatch.traits import Role
from ndscript.runtime.mir import steps
from ndscript.runtime.operators.python.sizes import ENTRY, NUMBER, OBJECT, PLACE
from ndscript.typesys import types
from ndscript.typesys.relations import contains
from ndscript.typesys.types import ANY, NONE, TENSOR, Type

_UNCHECKED_CHARGE = 2048


def _inline(name: str, parameters: str, expression: str, effect: str | None = None) -> Primitive:
    return Primitive(
        f"ndscript::{name}({', '.join(f'Any {word}' for word in parameters.split())}) -> Any", expression, effect
    )


_TICKS = _inline("ticks", "meter", "meter.ticks")
_TICK = _inline("tick", "ticks", "next(ticks)")
_CHARGE = _inline("charge", "meter size", "meter.charge(size)")
_QUICK_CHARGE = _inline("charge", "meter size", "meter.charge(size)", "meter.credit -= size")
_WRITING = _inline("writing", "tensor meter check", "tensor if tensor.size < 16384 else check(tensor, meter)")


@cache
def _when_small(operator: Operator, test: str) -> Primitive:
    names = [parameter.name for parameter in operator.schema.parameters]
    expression = f"({operator.inline}) if {test.format(*names)} else guard({', '.join(names)}, meter)"
    return _inline("when_small", " ".join([*names, "meter", "guard"]), expression)


def _is_on_tensors(operator: Operator) -> bool:
    schema = operator.schema
    return operator.inline is None and any(holds_tensor(part.type) for part in (*schema.parameters, *schema.returns))


def guard_of(operator: Operator, count: int) -> Callable[..., Any]:
    """Kept on the operator, so that what a guard has learnt of shapes serves every unit, and goes when it does."""
    guards: dict[int, Callable[..., Any]] = vars(operator).setdefault("guards", {})
    if count not in guards:
        guards[count] = calls.on_tensors(operator, count) if _is_on_tensors(operator) else calls.on_values(operator)
    return guards[count]


def guarded(function: ir.Function, context: Context) -> ir.Function:
    """`function`, which has been through `with_steps`, with its checks. `context` is the unit's."""
    return _Guards(function, context).function


class _Guards:
    def __init__(self, function: ir.Function, context: Context) -> None:
        assert context.limits is not None
        self._context, self._large = context, large_under(context.limits)
        self._meter, self._ticks = ir.Variable("meter"), ir.Variable("ticks")
        self._used: set[ir.Variable] = {self._ticks} if function.generator else set()
        self._cost = 0  # Of the block that is being rewritten.
        self.function = copy(function)
        body = self._body(function.body)
        self.function.body = [*self._fetching(function.span), *body]

    def _fetching(self, span: Span) -> ir.Body:
        meter = _call(METER.get, ANY, span)
        if self._ticks not in self._used:
            return [ir.Assign(span, self._meter, meter)] if self._used else []
        ticks = ir.OperatorCall(ANY, span, _TICKS, [ir.Load(ANY, span, self._meter)])
        return [ir.Assign(span, self._meter, meter), ir.Assign(span, self._ticks, ticks)]

    def _load(self, variable: ir.Variable, span: Span) -> ir.Expression:
        self._used.add(variable)
        return ir.Load(ANY, span, variable)

    def _body(self, body: ir.Body, extra: int = 0) -> ir.Body:
        around, self._cost = self._cost, extra
        rewritten = [new for statement in body for new in self._statement(statement)]
        cost, self._cost = self._cost, around
        if not cost or not body:
            return rewritten
        span = body[0].span
        charge = _QUICK_CHARGE if cost <= _UNCHECKED_CHARGE else _CHARGE
        given = [self._load(self._meter, span), ir.Constant(types.INT, span, cost)]
        return [ir.Evaluate(span, ir.OperatorCall(NONE, span, charge, given)), *rewritten]

    def _statement(self, node: ir.Statement) -> ir.Body:
        span = node.span
        if steps.is_step(node):
            return [ir.Evaluate(span, ir.OperatorCall(ANY, span, _TICK, [self._load(self._ticks, span)]))]
        if isinstance(node, ir.SetSubscript):
            return self._set_subscript(node)
        if isinstance(node, ir.Assign | ir.Evaluate | ir.Unpack) and type(node.value) is Direct:
            if (rewritten := self._direct_statement(node, node.value)) is not None:
                return rewritten
        if isinstance(node, ir.Unpack) and isinstance(node.value, ir.Collection) and node.starred is None:
            return [rebuilt(node, lambda value: rebuilt(value, self._expression))]  # Python makes no tuple for this.
        if isinstance(node, ir.Unpack) and node.starred is not None:
            rest = ir.Load(ANY, span, node.variables[node.starred])
            return [rebuilt(node, self._expression), ir.Evaluate(span, self._metered(_holding, ANY, span, rest))]
        if isinstance(node, ir.Yield):  # The next item may be asked for by another call.
            return [rebuilt(node, self._expression), *self._fetching(span)]
        return [self._with_bodies(node)]

    def _with_bodies(self, node: Any) -> Any:
        rewritten = copy(node)
        test_cost = 0
        for name, value in vars(node).items():
            if isinstance(value, ir.Expression):
                before = self._cost
                setattr(rewritten, name, self._expression(value))
                test_cost = self._cost - before if isinstance(node, ir.While) else 0
            elif name in ("arms", "handlers"):
                setattr(rewritten, name, [self._with_bodies(part) for part in value])
            elif name in ("body", "otherwise", "final"):
                setattr(rewritten, name, self._body(value, 32 * OBJECT if isinstance(node, ir.Handler) else test_cost))
        return rewritten

    def _set_subscript(self, node: ir.SetSubscript) -> ir.Body:
        span, value, tensor = node.span, self._expression(node.value), self._expression(node.tensor)
        if not is_basic(node.items):
            return [ir.Evaluate(span, self._metered(calls.set_item, NONE, span, value, tensor, self._items(node)))]
        return [ir.SetSubscript(span, value, self._written(tensor), [*map(self._expression, node.items)])]

    def _written(self, tensor: ir.Expression) -> ir.Expression:
        given = [tensor, self._load(self._meter, tensor.span), Known(ANY, tensor.span, calls.writing)]
        return ir.OperatorCall(TENSOR, tensor.span, _WRITING, given)

    def _items(self, node: ir.Subscript | ir.SetSubscript) -> ir.Expression:
        items = [self._expression(item) for item in node.items]
        parts = [
            _call(slice, ANY, item.span, item.start, item.stop, item.step) if isinstance(item, ir.Slice) else item
            for item in items
        ]
        return ir.Collection(ANY, node.span, parts)

    def _metered(self, kernel: Callable[..., Any], type_: Type, span: Span, *given: ir.Expression) -> ir.Expression:
        return _call(kernel, type_, span, *given, self._load(self._meter, span))

    def _expression(self, node: Any) -> Any:
        if isinstance(node, ir.Constant | ir.Load):
            return node
        if isinstance(node, ir.OperatorCall):
            return self._operator_call(node)
        if type(node) is Direct:
            return self._direct(node)
        if isinstance(node, ir.Block):
            body = [new for statement in node.body for new in self._statement(statement)]
            return ir.Block(node.type, node.span, body, self._expression(node.result))
        if isinstance(node, ir.Subscript) and not is_basic(node.items):
            return self._metered(calls.get_item, node.type, node.span, self._expression(node.tensor), self._items(node))
        rewritten = rebuilt(node, self._expression)
        self._cost += _allocated(node)
        if isinstance(rewritten, ir.Dictionary) or (
            isinstance(rewritten, ir.Collection) and isinstance(rewritten.type, types.SetType)
        ):
            for place in range(0, len(rewritten.items), 1 + isinstance(rewritten, ir.Dictionary)):
                key = rewritten.items[place]
                if not isinstance(key, ir.Spread) and can_unfold(key.type):
                    rewritten.items[place] = self._metered(calls.comparing, key.type, key.span, key)
        if isinstance(rewritten, ir.FunctionValue) and rewritten.function.nested:
            rewritten.function = guarded(rewritten.function, self._context)
        elif isinstance(rewritten, ir.Spread):
            rewritten.value = self._metered(_spreading, rewritten.value.type, rewritten.span, rewritten.value)
        elif isinstance(rewritten, ir.Collection) and any(isinstance(item, ir.Spread) for item in rewritten.items):
            return self._metered(_holding, rewritten.type, rewritten.span, rewritten)
        return (
            _unchained(rewritten)
            if isinstance(rewritten, ir.ValueCall) and isinstance(node.callee, ir.FunctionValue)
            else rewritten
        )

    def _direct_cost(self, node: Direct) -> int | None:
        if isinstance(node.operator, Operator) and (cost := constant_cost(node.operator)) is not None:
            return cost
        if node.operator is None and not node.writes and not optimised.is_indexing(node):
            return ARRAY_HEADER
        size = optimised.known_cost(node, self._large)
        return None if size is None else size + ARRAY_HEADER

    def _direct(self, node: Direct) -> ir.Expression:
        """As it is, if it needs no check, and else as the general call."""
        if (cost := self._direct_cost(node)) is not None:
            self._cost += cost
            return rebuilt(node, self._expression)
        rewritten = rebuilt(node, self._expression)
        if isinstance(node.operator, Operator):
            given = optimised.general_arguments(rewritten)
            return self._metered(guard_of(node.operator, len(given)), node.type, node.span, *given)
        if not node.writes:
            tensor, *index = rewritten.arguments
            return self._metered(calls.get_item, TENSOR, node.span, tensor, ir.Collection(ANY, node.span, index))
        if "strides" in node.code:  # It writes more than one element.
            rewritten.arguments[1] = self._written(rewritten.arguments[1])
        return rewritten

    def _direct_statement(self, node: ir.Assign | ir.Evaluate | ir.Unpack, value: Direct) -> ir.Body | None:
        is_plain = self._direct_cost(value) is not None or (value.operator is None and value.writes)
        if is_plain or isinstance(node, ir.Evaluate) or not optimised.can_be_tested(value):
            return None
        span, meter = node.span, self._load(self._meter, node.span)
        target = node.variable if isinstance(node, ir.Assign) else ir.Variable("")
        self._cost += ARRAY_HEADER
        if isinstance(value.operator, Operator):
            guard: Any = guard_of(value.operator, len(value.operator.schema.parameters))
            rewritten = optimised.approved(value, target, meter, guard.approved)
        else:
            rewritten = [ir.Assign(span, target, self._direct(value))]
        if optimised.gives_tensors(value) and (test := optimised.small_test(value, self._large)):
            quick = [ir.Assign(span, target, value), *optimised.charge(value, ir.Load(ANY, span, target), meter)]
            rewritten = [ir.If(span, [ir.Arm(test, quick)], rewritten)]
        if isinstance(node, ir.Unpack):
            rewritten.append(ir.Unpack(span, node.variables, ir.Load(value.type, span, target), node.starred))
            rewritten.append(ir.Assign(span, target, ir.Constant(NONE, span, None)))
        return rewritten

    def _operator_call(self, node: ir.OperatorCall) -> ir.Expression:
        operator, span = node.operator, node.span
        assert isinstance(operator, Operator)
        if steps.is_drawn(node):
            return self._metered(_gathered, node.type, span, self._expression(node.arguments[0]))
        given = [self._argument(operator, argument) for argument in node.arguments]
        position = operator.traits.compares
        if position is not None and position < len(given) and _can_unfold(node.arguments[position], operator):
            given[position] = self._metered(calls.comparing, given[position].type, span, given[position])
        if operator.traits.role is Role.SORT and given[1].type is not NONE:
            given[1] = self._metered(_keeping, ANY, span, given[1])
        if (cost := _cost_of(node, operator)) is not None:
            self._cost += cost
            rewritten = copy(node)
            rewritten.arguments = given
            return _unchained(rewritten)
        if operator.needs_context:
            given.append(Known(ANY, span, self._context))
        guard = guard_of(operator, len(given))
        if operator.inline and (small := operator.traits.small_case):
            self._cost += small[1]
            given += [self._load(self._meter, span), Known(ANY, span, guard)]
            return ir.OperatorCall(node.type, span, _when_small(operator, small[0]), given)
        return self._metered(guard, node.type, span, *given)

    def _argument(self, operator: Operator, node: ir.Expression) -> ir.Expression:
        if isinstance(node, ir.OperatorCall) and steps.is_drawn(node) and operator.traits.streams:
            return self._metered(_streamed, node.type, node.span, self._expression(node.arguments[0]))
        rewritten: ir.Expression = self._expression(node)
        return rewritten


def _call(kernel: Callable[..., Any], type_: Type, span: Span, *arguments: ir.Expression) -> ir.Expression:
    return ir.ValueCall(type_, span, Known(ANY, span, kernel), list(arguments))


def _unchained(call: ir.OperatorCall | ir.ValueCall) -> ir.Expression:
    """An iterator that is made from one in a variable may be the latest link of a chain that a loop has made."""
    if isinstance(call.type, types.IteratorType) and any(map(_may_be_chain, call.arguments)):
        return _call(footprint.require_short_chain, call.type, call.span, call)
    return call


def _may_be_chain(node: ir.Expression) -> bool:
    if isinstance(node, ir.Collection):
        return any(map(_may_be_chain, node.items))
    return contains(node.type, lambda part: isinstance(part, types.IteratorType)) and not steps.is_range(node)


def _can_unfold(node: ir.Expression, operator: Operator) -> bool:
    if steps.is_drawn(node) and operator.traits.streams:
        return False  # To look at its items would use them up.
    return can_unfold(node.type, int(isinstance(node.type, types.IteratorType)))


def _cost_of(node: ir.OperatorCall, operator: Operator) -> int | None:
    """The static types tell more than the operator does."""
    last = node.arguments[-1].type if node.arguments else NONE
    role, cost = operator.traits.role, constant_cost(operator)
    if role is Role.SEARCH and operator.inline and isinstance(last, types.DictType | types.SetType | types.TupleType):
        return 0
    if role is Role.STORE and cost and last not in (types.INT, types.FLOAT, ANY):  # Any other item was charged for.
        return cost - NUMBER
    return cost


def _allocated(node: ir.Expression) -> int:
    """The bytes that a node which is no call allocates itself."""
    match node:
        case ir.Collection():
            entry = ENTRY if isinstance(node.type, types.SetType) else PLACE
            return OBJECT + sum(entry + NUMBER * (not isinstance(item, ir.Constant)) for item in node.items)
        case ir.Dictionary():
            return 3 * OBJECT + ENTRY * len(node.items)
        case ir.New():
            return 3 * OBJECT + ENTRY * len(getattr(node.type, "attributes", ()))
        case ir.FunctionValue() if node.function.nested:
            return 8 * OBJECT + ENTRY * len(node.function.captures)
    return ARRAY_HEADER if isinstance(node, ir.Subscript) else 0


def _gathered(items: Any, meter: Meter) -> list[Any]:
    return meter.gathered(_streamed(items, meter))


def _streamed(items: Any, meter: Meter) -> Any:
    return compress(items, meter.ticks)


def _keeping(function: Any, meter: Meter) -> Any:
    return meter.keeping(function)


def _spreading(items: Any, meter: Meter) -> Any:
    """A copy, which a census can find while the rest of the display is worked out."""
    meter.reserve(len(items) * PLACE)
    return _holding([*items], meter)


def _holding(value: Any, meter: Meter) -> Any:
    meter.hold(value, getsizeof(value))
    meter.poll()
    return value
