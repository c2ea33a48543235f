"""The rules for calls. A call is inlined where it can be, and else goes to a version for its arguments."""

from __future__ import annotations

from collections.abc import Sequence

from ndscript.frontend import ir
from ndscript.runtime.mir import nodes
from ndscript.runtime.mir.facts import Held, Instance, Made
from ndscript.runtime.mir.nodes import Block, Operation, Value
from ndscript.runtime.passes.effects import changes_of
from ndscript.runtime.passes.specialising.walker import MOST_WORK, Exit, Frame, Walker, ended, rule
from ndscript.typesys import types
from ndscript.typesys.shapes.facts import Fact

_DEEPEST_NESTING, _DEEPEST_CALL = 10, 24
_WORTH_A_TEST = 100  # Operations. A larger method gains too little from being inlined behind a test of the class.


def _may_inline(walker: Walker, function: ir.Function, largest: int = MOST_WORK) -> bool:
    if function in walker.frame.path or len(walker.frame.path) > 2 * _DEEPEST_CALL:
        return False
    found = walker.callees.inlinable(function)
    if found is None or walker.depth + found.depth > _DEEPEST_NESTING:
        return False
    return found.size <= largest and walker.work + found.size < MOST_WORK // 8


def _inlined(walker: Walker, call: Operation, function: ir.Function) -> list[Value] | None:
    found, outer = walker.callees.inlinable(function), walker.frame
    assert found is not None
    walker.frame = Frame(function, outer, call)
    results = walker.run(found.function.body, call.operands)
    walker.frame = outer
    return results


def _called(walker: Walker, call: Operation, function: ir.Function) -> Sequence[Value]:
    if _may_inline(walker, function):
        return _inlined(walker, call, function) or []
    version, result = walker.callees.version(function, [operand.fact for operand in call.operands])
    output = nodes.Call(call.span, call.operands, call.results, function, version)
    walker.invalidate(changes_of([output]))
    return walker.emit(output, result)


rule(nodes.Call)(lambda walker, call: _called(walker, call, call.callee))


def method_of(walker: Walker, receiver: Fact, name: str) -> ir.Function | None:
    """The method, if the receiver's very class is known."""
    return walker.callees.classes.method(receiver.type, name) if type(receiver) in (Held, Instance, Made) else None


@rule(nodes.MethodCall)
def _method_call(walker: Walker, call: nodes.MethodCall) -> Sequence[Value]:
    receiver, span = call.operands[0], call.span
    if function := method_of(walker, receiver.fact, call.name):
        return _called(walker, call, function)
    likely = walker.callees.classes.method(receiver.type, call.name)
    if not (likely and _may_inline(walker, likely, _WORTH_A_TEST)):
        return walker.emit(call)
    # The receiver may be of a subclass, even of one in another unit, so its class is tested at each call.
    test = walker.emit(nodes.IsInstance(span, [receiver], [Value(types.BOOL)], receiver.type, exactly=True))
    branch, around, before = nodes.If(span, test, call.results), walker.out, walker.heap
    exits: list[Exit] = []
    for is_likely in (True, False):
        walker.out, walker.heap = [], before.copy()
        results = _inlined(walker, call, likely) if is_likely else walker.emit(call)
        found = None if results is None else Exit(walker.heap, results)
        branch.blocks.append(ended(Block([], walker.out), found, span))
        exits += [found] if found else []
    walker.out = around
    return walker.meet(branch, exits)
