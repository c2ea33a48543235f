"""Writing the calls of operators: as they are where torch has a schema that fits, and otherwise in its terms."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

from ndscript.frontend import ir
from ndscript.frontend.checker.context import rule
from ndscript.runtime.archives.writer import comparisons, iteration
from ndscript.runtime.archives.writer.body import EXPRESSIONS, NOTHING, Body, Value
from ndscript.runtime.archives.writer.script import refuse
from ndscript.runtime.dispatch.table import torch_schemas_of
from ndscript.typesys import types
from ndscript.typesys.relations import contains, match, substitute
from ndscript.typesys.schema import REQUIRED, Parameter, Schema, parse_schema
from ndscript.typesys.types import BOOL, FLOAT, INT, NONE, NUMBER, STR, TENSOR, ListType, Type

# By an operator's name, or its name and overload. Each may give None before it has written anything, to pass.
SPELLED_OUT: dict[str, Callable[[Body, ir.OperatorCall], Value | None]] = {}
_RENAMED = {"ndscript::cmath_phase": "aten::angle", "ndscript::cmath_rect": "aten::polar"}
_READERS = (types.IteratorType, types.SequenceType)


@rule(EXPRESSIONS, ir.OperatorCall)
def _call(body: Body, node: ir.OperatorCall) -> Value:
    schema = node.operator.schema
    special = SPELLED_OUT.get(f"{schema.name}.{schema.overload}") or SPELLED_OUT.get(schema.name)
    if special and (written := special(body, node)):
        return written
    if getattr(node.operator, "of_a_class", False):
        refuse(f"a use of the custom class `{schema.name}`", body.span)
    name = _RENAMED.get(schema.name) or schema.name.replace("ndscript::cmath_", "aten::")
    given = list(zip(schema.parameters, node.arguments))
    while given and not schema.variadic and _is_default(*given[-1]):
        given.pop()
    given = [pair for pair in given if not (pair[0].keyword_only and _is_default(*pair))]
    nodes = [_fresh(parameter, value) for parameter, value in given] + node.arguments[len(schema.parameters) :]
    if any(isinstance(parameter.type, _READERS) and not isinstance(value.type, ListType) for parameter, value in given):
        wanted = [isinstance(parameter.type, _READERS) for parameter, _ in given]
        values = [iteration.as_list(body, value) if read else body.atom(value) for read, value in zip(wanted, nodes)]
    else:
        values = body.operands(nodes)
    for index, (parameter, _) in enumerate(given):
        if values[index].type is BOOL and NUMBER in types.members_of(parameter.type):
            # torch would make an int of it, which changes the dtype of a tensor and nothing else.
            kept = node.type is TENSOR
            values[index] = body.hold(
                body.fitted(values[index], NUMBER) if kept else body.apply("Int", INT, values[index])
            )
    named = {parameter.name: value for (parameter, _), value in zip(given, values) if parameter.keyword_only}
    return called(body, name, values[: len(values) - len(named)], named, node.type)


def _is_default(parameter: Parameter, value: ir.Expression) -> bool:
    default = parameter.default
    return isinstance(value, ir.Constant) and type(value.value) is type(default) and repr(value.value) == repr(default)


def _fresh(parameter: Parameter, value: ir.Expression) -> ir.Expression:
    """A constant list that is only read is written out, and a display takes the type of its parameter."""
    if parameter.alias or not isinstance(value.type, ListType):
        return value
    if isinstance(value, ir.Constant) and not value.type.element.parts:
        items: list[ir.Expression] = [ir.Constant(value.type.element, value.span, item) for item in value.value]
        return ir.Collection(value.type, value.span, items)
    if isinstance(value, ir.Collection) and parameter.type is ListType(types.OptionalType(TENSOR)):
        return ir.Collection(parameter.type, value.span, value.items)
    return value


@cache
def _schemas(name: str) -> list[Schema]:
    return [parse_schema(text) for text in torch_schemas_of(name)]


def _result(schema: Schema, values: list[Value], named: dict[str, Value]) -> Type | None:
    """What `schema` gives for these arguments, if it takes them."""
    bindings: dict[str, Type] = {}
    left, unused = list(values), dict(named)
    for parameter in schema.parameters:
        value = left.pop(0) if left and not parameter.keyword_only else unused.pop(parameter.name, None)
        if not (match(parameter.type, value.type, bindings) if value else parameter.default is not REQUIRED):
            return None
    return None if unused or (left and not schema.variadic) else substitute(schema.result, bindings)


def _as_torch_sees(value: Value) -> Value:
    is_open = isinstance(value.type, types.VariadicTupleType)
    return value._replace(type=ListType(*value.type.parts)) if is_open else value


def called(body: Body, name: str, values: list[Value], named: dict[str, Value], result: Type) -> Value:
    if isinstance(result, types.VariadicTupleType):
        return called(body, name, values, named, ListType(result.element))._replace(type=result)
    values = [_as_torch_sees(value) for value in values]
    namespace, _, plain = name.partition("::")
    found: list[Type] = [result]  # A library's operator: torch needs one of the same name and schema.
    if namespace in ("aten", "prim", "ndscript"):
        results = (_result(schema, values, named) for schema in _schemas(name))
        found = [type_ for type_ in results if type_ and (result is NONE or result.is_subtype_of(type_))]
    if not found:
        listed = ", ".join(types.describe(value.type) for value in (*values, *named.values()))
        refuse(f"`{plain}` of ({listed}): torch has no such operator", body.span)
    listed = ", ".join([*(value.text for value in values), *(f"{key}={value.text}" for key, value in named.items())])
    text = f"{'torch' if namespace == 'aten' else f'ops.{namespace}'}.{plain}({listed})"
    if result is NONE:
        body.line(text)
        return NOTHING
    return body.fitted(Value(text, result if result in found else found[0]), result)


@rule(SPELLED_OUT, "ndscript::truth")
def _truth(body: Body, node: ir.OperatorCall) -> Value:
    return comparisons.truth(body, body.atom(node.arguments[0]))


@rule(SPELLED_OUT, "ndscript::eq", "ndscript::ne", "aten::eq.t", "aten::ne.t")
def _equal(body: Body, node: ir.OperatorCall) -> Value:
    same = comparisons.equal(body, *body.operands(node.arguments))
    return same if node.operator.schema.name.endswith("eq") else body.negation(same)


@rule(SPELLED_OUT, "ndscript::is_in")
def _is_in(body: Body, node: ir.OperatorCall) -> Value:
    item, container = body.copy(body.expression(node.arguments[0])), node.arguments[1]
    if container.type is STR:
        return body.apply("ge", BOOL, body.apply("find", INT, body.atom(container), item), "0")
    if isinstance(container.type, types.DictType):
        return called(body, "aten::__contains__", [body.atom(container), item], {}, BOOL)
    return _any_of(body, container, lambda other: comparisons.equal(body, item, other))


def _any_of(body: Body, items: ir.Expression, test: Callable[[Value], Value]) -> Value:
    source, found = iteration.opened(body, items), body.copy(Value("False", BOOL))
    iteration.each(body, source, lambda item: body.assign(found, test(item)), stop=found)
    return found


@rule(SPELLED_OUT, "ndscript::any", "ndscript::all")
def _any_or_all(body: Body, node: ir.OperatorCall) -> Value:
    if node.operator.schema.name.endswith("any"):
        return _any_of(body, node.arguments[0], lambda item: comparisons.truth(body, item))
    return body.negation(_any_of(body, node.arguments[0], lambda item: body.negation(comparisons.truth(body, item))))


@rule(SPELLED_OUT, "ndscript::sum")
def _sum(body: Body, node: ir.OperatorCall) -> Value:
    source, total = iteration.opened(body, node.arguments[0]), body.copy(body.expression(node.arguments[1]))

    def add(item: Value) -> None:
        number = body.apply("Int", INT, item) if item.type is BOOL else item
        body.assign(total, Value(f"torch.add({total.text}, {number.text})", total.type))

    iteration.each(body, source, add)
    return total


@rule(SPELLED_OUT, "ndscript::min.", "ndscript::max.")
def _extreme(body: Body, node: ir.OperatorCall) -> Value:
    name = node.operator.schema.name.partition("::")[2]
    _require_no_key(body, node.arguments[1], name)
    items = iteration.as_list(body, node.arguments[0])
    body.require(comparisons.truth(body, items), f"{name}() of an empty sequence", "ValueError")
    best = body.copy(Value(f"{items.text}[0]", items.type.parts[0]))

    def compare(item: Value) -> None:
        if isinstance(item.type, ListType):
            body.assign(best, called(body, f"prim::{name}", [best, item], {}, item.type))
            return
        result = TENSOR if item.type is TENSOR else BOOL
        better = called(body, "aten::lt" if name == "min" else "aten::gt", [item, best], {}, result)
        with body.block(f"if {comparisons.truth(body, body.hold(better)).text}"):
            body.assign(best, item)

    iteration.each(body, iteration.sequence(body, items), compare)
    return best


def _require_no_key(body: Body, key: ir.Expression, name: str) -> None:
    if key.type is not NONE:
        refuse(f"`key=` of `{name}`", body.span)


@rule(SPELLED_OUT, "ndscript::sort", "ndscript::sorted")
def _sort(body: Body, node: ir.OperatorCall) -> Value:
    source, key, reverse = node.arguments
    _require_no_key(body, key, "sort")
    items = body.atom(source) if node.type is NONE else iteration.listed(body, iteration.opened(body, source))
    comparisons.require_order(body, items.type.parts[0])
    body.line(f"torch.sort({items.text}, {body.atom(reverse).text})")
    return NOTHING if node.type is NONE else items


@rule(SPELLED_OUT, "aten::list.iterable")
def _list(body: Body, node: ir.OperatorCall) -> Value:
    return iteration.listed(body, iteration.opened(body, node.arguments[0]), node.type.parts[0])


@rule(SPELLED_OUT, "ndscript::tuple")
def _tuple(body: Body, node: ir.OperatorCall) -> Value:
    if not isinstance(node.type, types.TupleType):
        return iteration.listed(body, iteration.opened(body, node), *node.type.parts)._replace(type=node.type)
    items, count = iteration.as_list(body, node.arguments[0]), len(node.type.parts)
    body.require(
        body.apply("eq", BOOL, body.apply("len", INT, items), str(count)), f"expected {count} values", "ValueError"
    )
    parts = (Value(f"{items.text}[{index}]", items.type.parts[0]) for index in range(count))
    texts = [body.fitted(part, type_).text for part, type_ in zip(parts, node.type.parts)]
    return Value(body.script.tuple_of(texts, node.type, body.span), node.type)


@rule(SPELLED_OUT, "aten::len.t")
def _length(body: Body, node: ir.OperatorCall) -> Value | None:
    return None if isinstance(node.arguments[0].type, ListType) else iteration.indexed(body, node.arguments[0]).length


@rule(SPELLED_OUT, "aten::slice.t", "aten::slice.str")
def _slice(body: Body, node: ir.OperatorCall) -> Value:
    *values, step = body.operands(node.arguments)
    return called(body, "aten::slice", [*values, iteration.or_else(body, step, Value("1", INT))], {}, node.type)


@rule(SPELLED_OUT, "aten::append.t", "aten::insert.t", "aten::_set_item.t", "aten::_set_item.dict")
def _store(body: Body, node: ir.OperatorCall) -> Value:
    owner, *rest, item = body.operands(node.arguments)
    called(body, node.operator.schema.name, [owner, *rest, body.fitted(item, owner.type.parts[-1])], {}, NONE)
    return NOTHING if node.type is NONE else owner


@rule(SPELLED_OUT, "aten::get.optional")
def _get(body: Body, node: ir.OperatorCall) -> Value:
    owner, key, default = body.operands(node.arguments)
    found = body.copy(body.fitted(default, node.type))
    with body.block(f"if {body.apply('__contains__', BOOL, owner, key).text}"):
        body.assign(found, Value(f"{owner.text}[{key.text}]", owner.type.parts[1]))
    return found


@rule(SPELLED_OUT, "ndscript::rows")
def _rows(body: Body, node: ir.OperatorCall) -> Value:
    return body.apply("unbind", node.type, body.atom(node.arguments[0]), "0")


@rule(SPELLED_OUT, "ndscript::tolist")
def _to_list(body: Body, node: ir.OperatorCall) -> Value:
    if node.type is types.ANY:
        refuse("`tolist()` without a declared type", body.span)
    if contains(node.type, lambda part: part is NUMBER):
        return _numbers(body, body.atom(node.arguments[0]), node.type)
    return Value(f"annotate({body.script.spelled(node.type)}, {body.atom(node.arguments[0]).text}.tolist())", node.type)


def _numbers(body: Body, tensor: Value, type_: Type) -> Value:
    """torch's `tolist` must know the kind of the numbers."""
    if type_ is NUMBER:
        is_number = body.apply("eq", BOOL, body.apply("dim", INT, tensor), "0")
        body.require(is_number, "tolist() is not of the type that it was taken for", "RuntimeError")
        return body.apply("item", NUMBER, tensor)
    result, rows = (
        body.copy(iteration.list_of(body, [], type_.parts[0])),
        body.apply("unbind", ListType(TENSOR), tensor, "0"),
    )
    iteration.each(
        body,
        iteration.sequence(body, rows),
        lambda row: iteration.append(body, result, _numbers(body, row, type_.parts[0])),
    )
    return result


@rule(SPELLED_OUT, "aten::tensor.", "aten::as_tensor.list")
def _from_numbers(body: Body, node: ir.OperatorCall) -> Value | None:
    """torch makes a tensor only of lists whose numbers have one kind that their type names."""
    if not contains(node.arguments[0].type, lambda part: part is NUMBER or isinstance(part, types.UnionType)):
        return None
    data, dtype, *_ = body.operands(node.arguments)

    def stacked(value: Value) -> Value:
        if value.type.is_subtype_of(NUMBER):
            number = body.fitted(value, NUMBER)
            return body.apply("full", TENSOR, "annotate(List[int], [])", number, f"dtype={dtype.text}")
        rows = body.copy(iteration.list_of(body, [], TENSOR))
        iteration.each(body, iteration.sequence(body, value), lambda item: iteration.append(body, rows, stacked(item)))
        tensor = body.apply("zeros", TENSOR, "[0]", f"dtype={dtype.text}")
        with body.block(f"if {comparisons.truth(body, rows).text}"):
            body.assign(tensor, body.apply("stack", TENSOR, rows))
        return tensor

    return stacked(data)


@rule(SPELLED_OUT, "aten::divmod.Scalars")
def _quotient_and_remainder(body: Body, node: ir.OperatorCall) -> Value:
    operands = body.operands(node.arguments)
    dividend, divisor = (body.apply("Int", INT, value) if value.type is BOOL else value for value in operands)
    body.require(body.apply("ne", BOOL, divisor, "0"), "division by zero", "ZeroDivisionError")
    numbers = [body.hold(body.fitted(value, NUMBER)) for value in (dividend, divisor)]
    quotient, rest = (body.apply(name, NUMBER, *numbers) for name in ("floordiv", "remainder"))
    return Value(f"({quotient.text}, {rest.text})", node.type)


@rule(SPELLED_OUT, "aten::round.Scalar_digits")
def _rounded_to_digits(body: Body, node: ir.OperatorCall) -> Value:
    refuse("`round` to a number of digits", body.span)


@rule(SPELLED_OUT, "aten::pow.Scalars")
def _power(body: Body, node: ir.OperatorCall) -> Value:
    """Of two floats, since only there does torch refuse a negative power of zero."""
    return body.apply("pow", FLOAT, *(body.apply("Float", FLOAT, value) for value in body.operands(node.arguments)))


@rule(SPELLED_OUT, "prim::EnumName", "prim::EnumValue")
def _enum_part(body: Body, node: ir.OperatorCall) -> Value:
    part = node.operator.schema.name.removeprefix("prim::Enum").lower()
    return Value(f"({body.atom(node.arguments[0]).text}).{part}", node.type)


@rule(SPELLED_OUT, "ndscript::future")
def _future(body: Body, node: ir.OperatorCall) -> Value:
    """The call has run already, as it has for us."""
    value, name = body.copy(body.expression(node.arguments[0])), body.local(NONE).text
    with body.block(f"def _forked{name}()"):
        body.line(f"return {value.text}")
    return Value(f"fork(_forked{name})", node.type)


@rule(SPELLED_OUT, *(f"aten::positive.{kind}" for kind in ("int", "float", "complex", "Scalar")))
def _unchanged(body: Body, node: ir.OperatorCall) -> Value:
    return body.expression(node.arguments[0])


@rule(SPELLED_OUT, "aten::view.dtype")
def _reinterpret(body: Body, node: ir.OperatorCall) -> Value:
    """torch has the operator, but its compiler takes the dtype for a size."""
    refuse("`view` with a dtype", body.span)


@rule(SPELLED_OUT, "aten::remainder.int")
def _remainder(body: Body, node: ir.OperatorCall) -> Value | None:
    """A divisor of 0 ends torch's whole process, even while it only folds constants."""
    if getattr(node.arguments[1], "value", 0) > 0:
        return None
    dividend, divisor = body.operands(node.arguments)
    body.require(comparisons.truth(body, divisor), "integer modulo by zero", "ZeroDivisionError")
    safe = body.copy(divisor)
    with body.block(f"if {body.apply('__contains__', BOOL, '[0, -1]', divisor).text}"):
        body.assign(safe, Value("1", INT))
    return body.apply("remainder", INT, dividend, safe)


@rule(SPELLED_OUT, "aten::bitwise_not.int")
def _invert(body: Body, node: ir.OperatorCall) -> Value:
    return body.apply("__xor__", INT, body.atom(node.arguments[0]), "-1")


@rule(SPELLED_OUT, "aten::log2.int", "aten::log2.float")
def _binary_logarithm(body: Body, node: ir.OperatorCall) -> Value:
    """`log(x) / log(2)` is not exact for every power of two."""
    tensor = body.apply("scalar_tensor", TENSOR, body.fitted(body.atom(node.arguments[0]), NUMBER), "dtype=7")
    return body.apply("Float", FLOAT, body.apply("log2", TENSOR, tensor))
