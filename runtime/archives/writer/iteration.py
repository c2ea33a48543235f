"""Going through things. torch's loops only count, so each source becomes a length and a way to get one item."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ndscript.frontend import ir
from ndscript.frontend.checker.context import rule
from ndscript.frontend.checker.conversion import element_of
from ndscript.runtime.archives.writer.body import Body, Generated, Indexed, Source, Value
from ndscript.runtime.archives.writer.script import refuse
from ndscript.typesys import types
from ndscript.typesys.relations import FIXED_TUPLES
from ndscript.typesys.types import BOOL, INT, NONE, STR, ListType, TupleType, Type

Consumer = Callable[[Value], None]
_SOURCES: dict[str, Callable[[Body, list[ir.Expression]], Source]] = {}


def tuple_items(value: Value) -> list[Value]:
    assert isinstance(value.type, FIXED_TUPLES)
    return [Value(f"({value.text})[{index}]", part) for index, part in enumerate(value.type.elements)]


def list_of(body: Body, items: Sequence[Value], element: Type) -> Value:
    listed = ", ".join(body.fitted(item, element).text for item in items)
    return Value(f"annotate({body.script.spelled(ListType(element), body.span)}, [{listed}])", ListType(element))


def append(body: Body, items: Value, item: Value) -> None:
    body.line(f"torch.append({items.text}, {body.fitted(item, items.type.parts[0]).text})")


def extend(body: Body, items: Value, source: Source) -> None:
    each(body, source, lambda item: append(body, items, item))


def or_else(body: Body, value: Value, fallback: Value) -> Value:
    """`value`, unless it is None."""
    if NONE not in types.members_of(value.type):
        return value
    if value.type is NONE:
        return fallback
    chosen = body.copy(fallback)
    with body.block(f"if {body.apply('__isnot__', BOOL, value, 'None').text}"):
        body.assign(chosen, value)
    return chosen


def opened(body: Body, node: ir.Expression) -> Source:
    """Evaluates what a loop is to go through."""
    element = element_of(node.type) or types.ANY
    match node:
        case ir.Load() if node.variable in body.sources:
            return body.sources[node.variable]
        case ir.Cast(checked=False) if isinstance(node.type, types.IteratorType):
            return opened(body, node.value)
        case ir.Block():
            body.statements(node.body)
            return opened(body, node.result)
        case ir.OperatorCall() if node.operator.schema.name in _SOURCES:
            return _SOURCES[node.operator.schema.name](body, node.arguments)
        case ir.ValueCall(callee=ir.FunctionValue(function=function)) if function.generator:
            if function.name.startswith("itertools."):  # Only a generator expression can be written in place.
                refuse(f"`{function.name}`", node.span)
            body.sources[function.parameters[0].variable] = opened(body, node.arguments[0])
            return Generated(element, function)
        case ir.Constant() if isinstance(node.type, types.VariadicTupleType):  # Such as the members of an enum.
            node = ir.Constant(TupleType([element] * len(node.value)), node.span, node.value)
    return sequence(body, body.copy(body.expression(node)))


def sequence(body: Body, value: Value) -> Indexed:
    element = element_of(value.type) or types.ANY
    if isinstance(value.type, FIXED_TUPLES):
        value = body.copy(list_of(body, tuple_items(value), element))
    if not (isinstance(value.type, ListType | types.VariadicTupleType) or value.type is STR):
        refuse(f"going through a `{types.describe(value.type)}`", body.span)
    return Indexed(element, body.apply("len", INT, value), lambda index: Value(f"{value.text}[{index.text}]", element))


def as_list(body: Body, node: ir.Expression) -> Value:
    return body.atom(node) if isinstance(node.type, ListType) else listed(body, opened(body, node))


def listed(body: Body, source: Source, element: Type | None = None) -> Value:
    items = body.copy(list_of(body, [], element or source.element))
    extend(body, items, source)
    return items


def each(body: Body, source: Source, consume: Consumer, stop: Value | None = None) -> None:
    """`stop` is a flag that `consume` may set, to end the loop."""
    if isinstance(source, Generated):
        body.yields.append(consume)
        body.stops.append(stop.text if stop else None)
        body.statements(source.function.body)
        body.yields.pop()
        body.stops.pop()
        return
    with body.counting(source.length.text) as index:
        consume(body.hold(source.item(index)))
        leave_if(body, stop.text if stop else None)


def leave_if(body: Body, flag: str | None) -> None:
    if flag:
        with body.block(f"if {flag}"):
            body.line("break")


def indexed(body: Body, node: ir.Expression) -> Indexed:
    source = opened(body, node)
    return source if isinstance(source, Indexed) else refuse("a generator expression in this place", body.span)


@rule(_SOURCES, "ndscript::range")
def _range(body: Body, arguments: list[ir.Expression]) -> Source:
    start, stop, step = (value if value.text.isdigit() else body.copy(value) for value in body.operands(arguments))
    length = body.apply("__range_length", INT, start, stop, step)
    if (start.text, step.text) == ("0", "1"):
        return Indexed(INT, length, lambda index: index)
    return Indexed(INT, length, lambda index: body.apply("__derive_index", INT, index, start, step))


def _row(body: Body, items: list[Value]) -> Value:
    return Value(f"({''.join(f'{item.text}, ' for item in items)})", TupleType(item.type for item in items))


@rule(_SOURCES, "ndscript::tuple")
def _tuple(body: Body, arguments: list[ir.Expression]) -> Source:
    """A copy, since the loop may change the list that the tuple was made of."""
    items = sequence(body, listed(body, opened(body, arguments[0])))
    if (count := getattr(arguments[1], "value", None)) is not None:
        body.require(body.apply("eq", BOOL, items.length, str(count)), f"expected {count} values", "ValueError")
    return items


@rule(_SOURCES, "ndscript::enumerate")
def _enumerate(body: Body, arguments: list[ir.Expression]) -> Source:
    source, start = indexed(body, arguments[0]), body.copy(body.expression(arguments[1]))
    return Indexed(
        TupleType([INT, source.element]),
        source.length,
        lambda index: _row(body, [body.apply("add", INT, index, start), source.item(index)]),
    )


@rule(_SOURCES, "ndscript::zip")
def _zip(body: Body, arguments: list[ir.Expression]) -> Source:
    given, strict = arguments
    if not (isinstance(given, ir.Collection) and isinstance(given.type, TupleType) and given.items):
        refuse("`zip(*rows)`", body.span)
    sources = [indexed(body, item) for item in given.items]
    lengths = body.copy(list_of(body, [source.length for source in sources], INT))
    shortest = body.apply("ops.prim.min", INT, lengths)
    if getattr(strict, "value", True) is not False:
        with body.block(f"if {body.atom(strict).text}"):
            equal = body.apply("eq", BOOL, shortest, body.apply("ops.prim.max", INT, lengths))
            body.require(equal, "the arguments of zip() differ in length", "ValueError")
    element = TupleType(source.element for source in sources)
    return Indexed(element, shortest, lambda index: _row(body, [source.item(index) for source in sources]))


@rule(_SOURCES, "ndscript::reversed")
def _reversed(body: Body, arguments: list[ir.Expression]) -> Source:
    found = opened(body, arguments[0])
    source = found if isinstance(found, Indexed) else sequence(body, listed(body, found))
    last = body.apply("sub", INT, source.length, "1")
    return source._replace(item=lambda index: source.item(body.apply("sub", INT, last, index)))
