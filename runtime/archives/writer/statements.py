"""Writing statements."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from ndscript.frontend import ir
from ndscript.frontend.checker.context import rule
from ndscript.frontend.ir_walk import bound_by, walk
from ndscript.runtime.archives.writer import expressions, iteration, subscripts, text  # noqa: F401  # Rules.
from ndscript.runtime.archives.writer.body import STATEMENTS, Body, Generated, Value, unpacked_types
from ndscript.runtime.archives.writer.script import refuse
from ndscript.typesys import types
from ndscript.typesys.relations import FIXED_TUPLES
from ndscript.typesys.types import BOOL, INT, NEVER

MAX_NESTED_ARMS = 4  # A longer chain uses a flag, so that its length is no depth.


@rule(STATEMENTS, ir.Evaluate)
def _evaluate(body: Body, node: ir.Evaluate) -> None:
    body.atom(node.value)


@rule(STATEMENTS, ir.Assign)
def _assign(body: Body, node: ir.Assign) -> None:
    value = node.value
    if isinstance(value, ir.FunctionValue) and not value.function.nested:
        return  # Another name for a function: the checker has resolved the calls, and any other use is refused.
    if value.type is NEVER:
        body.atom(value)
    elif isinstance(value.type, types.IteratorType):
        is_range = isinstance(value, ir.OperatorCall) and value.operator.schema.name == "ndscript::range"
        assignments = sum(node.variable in bound_by(other) for other in walk(body.function.body))
        if assignments > 1 or (node.variable.name and not is_range):
            refuse("an iterator in a variable", body.span)
        body.sources[node.variable] = iteration.opened(body, value)
    else:
        assigned = body.expression(value)
        body.assign(body.variable(node.variable), assigned)


@rule(STATEMENTS, ir.Unpack)
def _unpack(body: Body, node: ir.Unpack) -> None:
    if isinstance(node.value.type, FIXED_TUPLES):
        items = iteration.tuple_items(body.copy(body.expression(node.value)))
    else:
        items = _list_items(body, node, body.copy(iteration.as_list(body, node.value)))
    for variable, item in zip(node.variables, items):
        body.assign(body.variable(variable), item)


def _list_items(body: Body, node: ir.Unpack, whole: Value) -> list[Value]:
    count, star, length = len(node.variables), node.starred, body.apply("len", INT, whole)
    fits = (
        body.apply("eq", BOOL, length, str(count)) if star is None else body.apply("ge", BOOL, length, str(count - 1))
    )
    body.require(fits, f"this sequence cannot be unpacked into {count} names", "ValueError")
    places = [str(index if star is None or index < star else index - count) for index in range(count)]
    if star is not None:
        places[star] = f"{star}:{star + 1 - count or ''}"
    return [Value(f"{whole.text}[{place}]", type_) for place, type_ in zip(places, unpacked_types(node))]


@rule(STATEMENTS, ir.SetAttribute)
def _set_attribute(body: Body, node: ir.SetAttribute) -> None:
    value, owner = body.operands([node.value, node.owner])
    assert isinstance(owner.type, types.ClassType)
    target = body.script.attribute(owner.text, owner.type, node.name, body.span)
    if target.startswith("getattr("):
        refuse(f"an assignment to the attribute `{node.name}`", body.span)
    body.assign(Value(target, owner.type.attributes[node.name]), value)


@rule(STATEMENTS, ir.If)
def _if(body: Body, node: ir.If) -> None:
    if len(node.arms) <= MAX_NESTED_ARMS:
        with body.block(f"if {body.atom(node.arms[0].test).text}"):
            body.statements(node.arms[0].body)
        rest: ir.Body = [ir.If(node.span, node.arms[1:], node.otherwise)] if node.arms[1:] else node.otherwise
        if rest:
            with body.block("else"):
                body.statements(rest)
        return
    undecided = body.copy(Value("True", BOOL))
    for arm in node.arms:
        with body.block(f"if {undecided.text}"), body.block(f"if {body.atom(arm.test).text}"):
            body.line(f"{undecided.text} = False")
            body.statements(arm.body)
    with body.block(f"if {undecided.text}"):
        body.statements(node.otherwise)


@contextmanager
def _loop(body: Body, otherwise: ir.Body) -> Iterator[None]:
    unbroken = body.copy(Value("True", BOOL)).text if otherwise else None
    body.loops.append(unbroken)
    yield
    body.loops.pop()
    if unbroken:
        with body.block(f"if {unbroken}"):
            body.statements(otherwise)


@rule(STATEMENTS, ir.While)
def _while(body: Body, node: ir.While) -> None:
    with _loop(body, node.otherwise), body.block("while True"):
        iteration.leave_if(body, body.negation(body.atom(node.test)).text)
        body.statements(node.body)


@rule(STATEMENTS, ir.For)
def _for(body: Body, node: ir.For) -> None:
    source = iteration.opened(body, node.source)
    jumps = any(isinstance(inner, ir.Break | ir.Continue) for inner in walk(node.body))
    if isinstance(source, Generated) and (jumps or body.yields):
        refuse("a generator expression in this place", body.span)
    stop = body.stops[-1] if body.stops and any(isinstance(inner, ir.Yield) for inner in walk(node.body)) else None

    def turn(item: Value) -> None:
        body.assign(body.variable(node.variable), item)
        body.statements(node.body)

    with _loop(body, node.otherwise):
        iteration.each(body, source, turn, Value(stop, BOOL) if stop else None)


@rule(STATEMENTS, ir.Yield)
def _yield(body: Body, node: ir.Yield) -> None:
    item, consume, stop = body.atom(node.value), body.yields.pop(), body.stops.pop()
    consume(item)
    body.yields.append(consume)
    body.stops.append(stop)


@rule(STATEMENTS, ir.Break)
def _break(body: Body, node: ir.Break) -> None:
    if body.loops[-1]:
        body.line(f"{body.loops[-1]} = False")
    body.restore_grad_mode(len(body.loops))
    body.line("break")


@rule(STATEMENTS, ir.Continue)
def _continue(body: Body, node: ir.Continue) -> None:
    body.restore_grad_mode(len(body.loops))
    body.line("continue")


@rule(STATEMENTS, ir.Return)
def _return(body: Body, node: ir.Return) -> None:
    value = body.fitted(body.expression(node.value), body.function.result)
    if body.grad_modes:
        value = body.hold(value)
        body.restore_grad_mode(0)
    body.line(f"return {value.text}")


@rule(STATEMENTS, ir.Raise)
def _raise(body: Body, node: ir.Raise) -> None:
    error = node.error
    if not isinstance(error, ir.New) or node.cause:
        refuse("`raise ... from`" if node.cause else "raising an exception that has a state of its own", body.span)
    assert isinstance(error.type, types.ClassType)
    values = body.operands(error.arguments)
    if len(values) > 1:
        values = [Value(f"({', '.join(value.text for value in values)})", types.TupleType(v.type for v in values))]
    message = text.text_of(body, values[0]).text if values else '""'
    body.restore_grad_mode(0)
    body.line(f"ops.prim.RaiseException({message}, {body.script.literal(error.type.qualified_name)})")


@rule(STATEMENTS, ir.With)
def _with(body: Body, node: ir.With) -> None:
    manager, entered = body.atom(node.manager), body.local(node.entered)
    for name in ("__enter__", "__exit__"):
        body.script.method_name(manager.type, name)
    with body.block(f"with {manager.text} as {entered.text}"):
        body.assign(body.variable(node.variable), entered)
        body.statements(node.body)
