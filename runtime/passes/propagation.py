"""The rules of the walk for statements, and the way into it. `walker` says what the walk is for."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from ndscript.frontend import ir
from ndscript.frontend.checker.context import rule
from ndscript.frontend.ir_walk import Node, bound_by, rebuilt, walk
from ndscript.runtime.emit.nodes import Steady
from ndscript.runtime.passes import unrolling
from ndscript.runtime.passes.calls import method_of
from ndscript.runtime.passes.effects import (
    EVERYTHING,
    FLAGS,
    SHARED,
    Changes,
    affects,
    is_idle,
    is_quiet_source,
    may_wait,
)
from ndscript.runtime.passes.evaluation import item_of, moved
from ndscript.runtime.passes.facts import LITERALS, NOTHING, Contents, Held, Lent, Listed, Made, general, known, noted
from ndscript.runtime.passes.state import ANY_CONTENTS, State, Value
from ndscript.runtime.passes.walker import MOST_WORK, STATEMENTS, Loop, UnsuitableError, Walker
from ndscript.typesys import types
from ndscript.typesys.shapes.facts import Fact, Items
from ndscript.typesys.symbolic import UNKNOWN

if TYPE_CHECKING:
    from ndscript.runtime.passes.assumptions import Assumptions
    from ndscript.runtime.passes.pipeline import Optimiser


def shared_variables(function: ir.Function) -> set[ir.Variable]:
    """Those that closures can see."""
    nested = [node.function for node in walk(function.body) if type(node) is ir.FunctionValue and node.function.nested]
    return set[ir.Variable]().union(*({*inner.captures, *shared_variables(inner)} for inner in nested))


def propagated(
    optimiser: Optimiser, function: ir.Function, facts: Sequence[Fact], assumptions: Assumptions | None
) -> tuple[ir.Body, Fact]:
    """The body for arguments of which `facts` are true, and the fact of its result."""
    walker = Walker(optimiser, function, assumptions, shared_variables(function))
    for parameter, fact in zip(function.parameters, facts):
        walker.bind(parameter.variable, Value(fact, parameter.variable))
    return walker.block(function.body), walker.result


@rule(STATEMENTS, ir.Evaluate)
def _evaluate(walker: Walker, node: ir.Evaluate) -> None:
    value = walker.whole(node.value)
    if not is_idle(value):
        walker.out.append(ir.Evaluate(walker.frame.span(node.span), value))


@rule(STATEMENTS, ir.Assign)
def _assign(walker: Walker, node: ir.Assign) -> None:
    walker.assign(walker.frame.variable(node.variable), walker.whole(node.value), walker.frame.span(node.span))


@rule(STATEMENTS, ir.Unpack)
def _unpack(walker: Walker, node: ir.Unpack) -> None:
    value, span = walker.whole(node.value), walker.frame.span(node.span)
    variables = [walker.frame.variable(variable) for variable in node.variables]
    fact = known(value)
    items, each = walker.state.contents(fact)
    if node.starred is not None or items is None or len(items) != len(variables):
        items = (each if node.starred is None and each is not NOTHING else UNKNOWN,) * len(variables)
    elif type(fact) is Items and isinstance(value.type, types.TupleType | types.NamedTupleType):
        likes = [ir.Expression(type_, span) for type_ in value.type.elements]
        parts = [item_of(walker, value, index, like) for index, like in enumerate(likes)]
        if all(part and not (type(part) is ir.Load and part.variable in variables) for part in parts):
            for variable, part in zip(variables, filter(None, parts)):
                walker.assign(variable, part, span)
            return
    walker.out.append(moved(walker, node, variables=variables, value=value))
    for variable, item in zip(variables, items):
        walker.bind(variable, Value(item, variable))


@rule(STATEMENTS, ir.SetAttribute)
def _set_attribute(walker: Walker, node: ir.SetAttribute) -> None:
    value, owner = walker.operands([node.value, node.owner])
    walker.out.append(moved(walker, node, value=value, owner=owner))
    if type(held := known(owner)) is not Made and type(stored := known(value)) is Listed:  # The host can reach it now.
        for site in stored.sites:
            walker.state.store(stored.type, site, ANY_CONTENTS)
    if type(held) is Held:
        walker.state.attributes[node.name, id(held.value)] = known(value)
    elif type(held) is Made:
        for site in held.sites:
            walker.state.store(node.name, site, Contents(None, general(known(value))))
    else:
        walker.suffer({node.name})


@rule(STATEMENTS, ir.SetSubscript)
def _set_subscript(walker: Walker, node: ir.SetSubscript) -> None:
    value, tensor, *items = walker.operands([node.value, node.tensor, *node.items])
    walker.out.append(moved(walker, node, value=value, tensor=tensor, items=items))


@rule(STATEMENTS, ir.If)
def _if(walker: Walker, node: ir.If) -> None:
    outer, span = walker.out, walker.frame.span(node.span)
    ends: list[State] = []
    chain: ir.If | None = None
    last = node.otherwise
    for arm in node.arms:
        before = len(walker.out)
        test = walker.expression(arm.test)
        if type(test) is ir.Constant or not walker.reachable:
            if getattr(test, "value", True):
                last = arm.body
                break
            continue
        if chain is None or before or walker.out:  # A test that needs statements ahead of it starts a new chain.
            walker.out.append(chain := ir.If(span, [], []))
            walker.out = chain.otherwise
        untaken = walker.state.copy()
        chain.arms.append(ir.Arm(test, walker.block(arm.body)))
        ends += walker.ends()
        walker.resume(untaken)
    walker.statements(last)
    walker.out = outer
    walker.meet(ends + walker.ends())


def _assigned(walker: Walker, nodes: Iterable[Node]) -> list[ir.Variable]:
    return [walker.frame.variable(variable) for node in walk(nodes) for variable in bound_by(node)]


def _repeated(walker: Walker, node: ir.For | ir.While, start: Callable[[], State | None]) -> tuple[ir.Body, ir.Body]:
    """Walks a loop until what is known at its head stays true. Gives its body and its `else`.

    `start` walks the beginning of a round, and gives the state in which the loop ends there, if it can.
    """
    walker.suffer({FLAGS, SHARED} if may_wait(node) else {FLAGS})
    head = walker.state
    for variable in _assigned(walker, [node.test, *node.body] if isinstance(node, ir.While) else [node]):
        if variable in head.values:  # A number that the loop assigns hardly ever stays the same.
            fact = head.values[variable].fact
            head.values[variable] = Value(UNKNOWN if fact is not None and type(fact) in LITERALS else fact, variable)
    walker.depth += 1
    while True:
        walker.resume(head.copy())
        walker.loops.append(loop := Loop())
        with walker.into([]) as body:
            finished = start()
            walker.statements(node.body)
        walker.loops.pop()
        if not sum(head.absorb(state) for state in loop.continues + walker.ends()):
            break
    walker.depth -= 1
    walker.meet([finished] if finished else [])
    otherwise = walker.block(node.otherwise)
    walker.meet(walker.ends() + loop.breaks)
    return body, otherwise


@rule(STATEMENTS, ir.While)
def _while(walker: Walker, node: ir.While) -> None:
    span, test = walker.frame.span(node.span), node.test

    def start() -> State | None:
        nonlocal test
        test = walker.expression(node.test)
        if walker.out:
            if node.otherwise:
                raise UnsuitableError
            walker.out.append(ir.If(span, [ir.Arm(test, [])], [ir.Break(span)]))
            finished, test = walker.state.copy(), ir.Constant(types.BOOL, span, True)
            return finished
        return None if known(test) is True else walker.state.copy()

    if walker.reachable:
        body, otherwise = _repeated(walker, node, start)
        walker.out.append(ir.While(span, test, body, otherwise))


def _may_change(node: ir.Expression, changes: Changes) -> bool:
    """Among `changes`, a `Listed` stands for a list that this call has made."""
    fact = known(node)
    made = [change for change in changes if type(change) is Listed and type(fact) is not Lent]
    if type(fact) is Listed:
        made = [change for change in made if change.sites & fact.sites]
    return affects(changes | {change.type for change in made}, node.type)


def _steadied(source: ir.Expression, changes: Changes) -> ir.Expression:
    """Marks what a loop leaves as it is, which then needs no length taken."""
    name = source.operator.schema.name if type(source) is ir.OperatorCall else ""
    if name == "ndscript::enumerate":
        return rebuilt(source, lambda part: _steadied(part, changes))
    if name == "ndscript::zip":
        return rebuilt(source, lambda part: _each_steadied(part, changes))
    if not isinstance(source.type, types.ListType) or type(source) is ir.Spread or _may_change(source, changes):
        return source
    return noted(Steady(source.type, source.span, source), known(source))


def _each_steadied(sources: ir.Expression, changes: Changes) -> ir.Expression:
    return rebuilt(sources, lambda part: _steadied(part, changes)) if type(sources) is ir.Collection else sources


def _unrolled(walker: Walker, rounds: ir.Body | None) -> bool:
    """A walk that has become long does without, so that it does not come to be given up."""
    if rounds is None or walker.work > MOST_WORK // 32:
        return False
    walker.depth += 1
    walker.statements(rounds)
    walker.depth -= 1
    return True


@rule(STATEMENTS, ir.For)
def _for(walker: Walker, node: ir.For) -> None:
    if _unrolled(walker, unrolling.over_display(node)):
        return
    source, variable = walker.expression(node.source), walker.frame.variable(node.variable)
    if _unrolled(walker, unrolling.over_range(node, source)):
        return

    def start() -> State:
        if not is_quiet_source(source):
            walker.suffer({EVERYTHING})
        finished = walker.state.copy()
        item = walker.state.item(known(source))
        walker.bind(variable, Value(item, variable))
        walker.reachable = item is not NOTHING  # Going through what is empty teaches nothing about its items.
        return finished

    if not walker.reachable:
        return
    earlier = len(walker.changes)
    body, otherwise = _repeated(walker, node, start)
    changes = set[object]().union(*walker.changes[earlier:])
    source = source if EVERYTHING in changes else _steadied(source, changes)
    walker.out.append(ir.For(walker.frame.span(node.span), variable, source, body, otherwise))


@rule(STATEMENTS, ir.Break, ir.Continue)
def _jump(walker: Walker, node: ir.Break | ir.Continue) -> None:
    walker.out.append(moved(walker, node))
    (walker.loops[-1].breaks if isinstance(node, ir.Break) else walker.loops[-1].continues).append(walker.state)
    walker.reachable = False


@rule(STATEMENTS, ir.Return)
def _return(walker: Walker, node: ir.Return) -> None:
    if walker.frame.outer is not None:
        walker.assign(walker.frame.result, walker.whole(node.value), walker.frame.span(node.span))
        return
    value = walker.expression(node.value)
    walker.out.append(moved(walker, node, value=value))
    walker.returns(known(value) if walker.reachable else NOTHING)


@rule(STATEMENTS, ir.Raise)
def _raise(walker: Walker, node: ir.Raise) -> None:
    error, cause = [*walker.operands([part for part in (node.error, node.cause) if part]), None, None][:2]
    walker.out.append(moved(walker, node, error=error, cause=cause))
    walker.reachable = False


@rule(STATEMENTS, ir.Try)
def _try(walker: Walker, node: ir.Try) -> None:
    if node.final:  # It runs on every way out, which the states at a `break` or a `return` would have to follow.
        raise UnsuitableError
    failed = walker.state.copy()
    failed.forget(_assigned(walker, node.body))
    failed.suffer({EVERYTHING})
    walker.depth += 3
    body = walker.block(node.body)
    otherwise = walker.block(node.otherwise)
    ends, handlers = walker.ends(), []
    for handler in node.handlers:
        walker.resume(failed.copy())
        variable = walker.frame.variable(handler.variable) if handler.variable else None
        walker.state.forget([variable] if variable else [])
        handlers.append(ir.Handler(handler.classes, variable, walker.block(handler.body)))
        ends += walker.ends()
    walker.depth -= 3
    walker.out.append(moved(walker, node, body=body, handlers=handlers, otherwise=otherwise))
    walker.meet(ends)


@rule(STATEMENTS, ir.With)
def _with(walker: Walker, node: ir.With) -> None:
    manager, variable = walker.expression(node.manager), walker.frame.variable(node.variable)
    methods = [method_of(walker, known(manager), name) for name in ("__enter__", "__exit__")]
    summaries = (walker.optimiser.effects.of_function(method) if method else {EVERYTHING} for method in methods)
    changes = set[object]().union(*summaries)
    walker.suffer(changes)
    walker.bind(variable, Value(UNKNOWN, variable))
    walker.depth += 1
    body = walker.block(node.body)
    walker.depth -= 1
    walker.out.append(moved(walker, node, manager=manager, variable=variable, body=body))
    for state in (walker.state, *(jump for loop in walker.loops[-1:] for jump in (*loop.breaks, *loop.continues))):
        state.suffer(changes)
