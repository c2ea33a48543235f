"""The rules of the walk for calls. A call is inlined where it can be, and else goes to a version for its arguments."""

from __future__ import annotations

from ndscript.frontend import ir
from ndscript.frontend.checker.context import rule
from ndscript.runtime.emit.nodes import Direct
from ndscript.runtime.passes import folding
from ndscript.runtime.passes.effects import EVERYTHING
from ndscript.runtime.passes.evaluation import moved
from ndscript.runtime.passes.facts import Held, Instance, Made, known, noted
from ndscript.runtime.passes.walker import EXPRESSIONS, MOST_WORK, Frame, Walker, unreached
from ndscript.typesys import types
from ndscript.typesys.shapes.facts import Fact

_DEEPEST_NESTING, _DEEPEST_CALL = 10, 24
_WORTH_A_TEST = 200  # Nodes. A larger method gains too little from being inlined behind a test of the class.


@rule(EXPRESSIONS, ir.OperatorCall)
def _operator_call(walker: Walker, node: ir.OperatorCall) -> ir.Expression:
    made = moved(walker, node, arguments=walker.operands(node.arguments))
    return folding.folded(walker, made, (*walker.frame.path, node)) if walker.reachable else made


@rule(EXPRESSIONS, ir.ValueCall)
def _value_call(walker: Walker, node: ir.ValueCall) -> ir.Expression:
    callee, *arguments = walker.operands([node.callee, *node.arguments])
    walker.suffer({EVERYTHING})
    return moved(walker, node, callee=callee, arguments=arguments)


def _may_inline(walker: Walker, function: ir.Function, largest: int = MOST_WORK) -> bool:
    if function in walker.frame.path or len(walker.frame.path) > 2 * _DEEPEST_CALL:
        return False
    found = walker.optimiser.inlinable(function)
    if found is None or walker.depth + found.depth > _DEEPEST_NESTING:
        return False
    return found.size <= largest and walker.work + found.size < MOST_WORK // 8


def _inlined(walker: Walker, call: ir.Expression, function: ir.Function, given: list[ir.Expression]) -> ir.Expression:
    found, frame = walker.optimiser.inlinable(function), Frame(function, walker.frame, call)
    assert found is not None and frame.caller is not None
    for parameter, argument in zip(function.parameters, given):
        walker.assign(frame.variable(parameter.variable), argument, frame.caller)
    outer, walker.frame = walker.frame, frame
    walker.statements(found.body)
    walker.frame = outer
    if not walker.reachable:
        return unreached(call)
    result = ir.Load(call.type, frame.caller, frame.result)
    # A branch that the checker found dead is empty, so a path may seem to get here with no result.
    value = walker.state.values.get(frame.result)
    return result if value is None else walker.read(value, frame.result, result)


def _called(walker: Walker, call: ir.Expression, function: ir.Function, given: list[ir.Expression]) -> ir.Expression:
    if walker.reachable and _may_inline(walker, function):
        return _inlined(walker, call, function, given)
    version, result = walker.optimiser.callee(function, [known(argument) for argument in given])
    walker.suffer(walker.optimiser.effects.of_function(function))
    return noted(ir.Call(call.type, walker.frame.span(call.span), version, given), result)


@rule(EXPRESSIONS, ir.Call)
def _call(walker: Walker, node: ir.Call) -> ir.Expression:
    return _called(walker, node, node.function, walker.operands(node.arguments))


def _method(walker: Walker, type_: types.Type | None, name: str) -> ir.Function | None:
    classes = walker.linker.program.classes
    lineage = type_.lineage if isinstance(type_, types.ClassType) else [type_]
    return next(
        (classes[base].methods[name] for base in lineage if base in classes and name in classes[base].methods), None
    )


def method_of(walker: Walker, receiver: Fact, name: str) -> ir.Function | None:
    """The method, if the receiver's very class is known."""
    if type(receiver) not in (Held, Instance, Made):
        return None
    made = type(receiver.value) if type(receiver) is Held else receiver.made
    return _method(walker, walker.linker.classes.type_of(made), name)


@rule(EXPRESSIONS, ir.MethodCall)
def _method_call(walker: Walker, node: ir.MethodCall) -> ir.Expression:
    given = walker.operands(node.arguments)
    if function := method_of(walker, known(given[0]), node.name):
        return _called(walker, node, function, given)
    likely = _method(walker, node.arguments[0].type, node.name)
    if not (walker.reachable and likely and _may_inline(walker, likely, _WORTH_A_TEST)):
        walker.suffer({EVERYTHING})
        return moved(walker, node, arguments=given)
    # The receiver may be of a subclass, even of one in another unit, so its class is tested at each call.
    given = [walker.hold(argument) for argument in given]
    made = {"made": walker.linker.classes.of(node.arguments[0].type)}
    test = Direct(given[0], types.BOOL, given[:1], "type_of(a) is made", made)
    span, result, before = walker.frame.span(node.span), ir.Variable(""), walker.state.copy()
    with walker.into([]) as inlined:
        walker.assign(result, _inlined(walker, node, likely, given), span)
    ends = walker.ends()
    walker.resume(before)
    walker.suffer({EVERYTHING})
    with walker.into([]) as general:
        walker.assign(result, moved(walker, node, arguments=given), span)
    walker.out.append(ir.If(span, [ir.Arm(test, inlined)], general))
    walker.meet([*ends, walker.state])
    return ir.Load(node.type, span, result)
