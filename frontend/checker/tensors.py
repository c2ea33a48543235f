"""The functions and methods of tensors that no schema describes, and changes of shape in place."""

from __future__ import annotations

import ast

from ndscript.frontend import ir, vocabulary
from ndscript.frontend.checker import conversion, names, overloads, unwrapping
from ndscript.frontend.checker.arguments import check_arguments
from ndscript.frontend.checker.context import FORMS, Context, after, failed, held, literal, rule
from ndscript.frontend.checker.flow import NUMBER_OR_TENSOR
from ndscript.frontend.checker.syntax_nodes import Known, placed
from ndscript.frontend.source import Span
from ndscript.typesys import types
from ndscript.typesys.dtypes import CODES
from ndscript.typesys.relations import FIXED_TUPLES, contains
from ndscript.typesys.types import (
    BOOL,
    COMPLEX,
    ERROR,
    FLOAT,
    INT,
    NONE,
    NUMBER,
    TENSOR,
    ListType,
    TupleType,
    Type,
)

_RENAMED = {"nelement": "aten::numel", "ndimension": "aten::dim"}


def call_form(cx: Context, tensor: ir.Expression, name: str, node: ast.Call, expected: Type | None) -> ir.Expression:
    span = cx.span(node)
    if name == "type" and node.args and (path := names.path_of(cx, node.args[0])) in vocabulary.TYPED_TENSORS:
        dtype = placed(Known(literal(vocabulary.TYPED_TENSORS[path], span)), span)
        node = ast.copy_location(ast.Call(node.func, [dtype, *node.args[1:]], node.keywords), node)
    given = check_arguments(cx, node)
    if name in _RENAMED or (name == "type" and (given.positional or given.keywords)):
        return overloads.call(
            cx, _RENAMED.get(name, "aten::to"), name, [tensor, *given.positional], span, given.keywords
        )
    if given.positional:
        return cx.report("too-many-arguments", f"`{name}` takes no positional arguments", given.positional[0].span)
    if name in vocabulary.TENSOR_CASTS:
        return overloads.call(
            cx, "aten::to", name, [tensor, literal(vocabulary.TENSOR_CASTS[name], span)], span, given.keywords
        )
    if name == "type" or given.keywords:
        return cx.unsupported("`type()` without a dtype" if name == "type" else "a keyword of `tolist`", span)
    return unwrapping.to_list(cx, tensor, node.func, span, expected)


@rule(FORMS, "torch.device")
def _device(cx: Context, node: ast.Call, expected: Type | None) -> ir.Expression:
    span, given = cx.span(node), check_arguments(cx, node)
    if len(given.positional) == 1 and not given.keywords and given.positional[0].type is not types.STR:
        return conversion.coerce(cx, given.positional[0], types.DEVICE, "argument-type", "the argument of `device`")
    return overloads.call(cx, "aten::device", "torch.device", given.positional, span, given.keywords)


@rule(FORMS, "torch.nonzero", "TensorType.nonzero")
def _nonzero(cx: Context, node: ast.Call, expected: Type | None) -> ir.Expression:
    span, given = cx.span(node), check_arguments(cx, node)
    flag = next((keyword.value for keyword in given.keywords if keyword.name == "as_tuple"), literal(False, span))
    keywords = [keyword for keyword in given.keywords if keyword.name != "as_tuple"]
    if not (isinstance(flag, ir.Constant) and flag.type in (BOOL, ERROR)):
        message = "the result of `nonzero` depends on `as_tuple`, which must be written as `True` or `False`"
        return cx.report("not-constant", message, flag.span)
    if not flag.value:
        return rebound(cx, overloads.call(cx, "aten::nonzero", "nonzero", given.positional, span, keywords))
    columns = overloads.call(cx, "aten::nonzero_numpy", "nonzero", given.positional, span, keywords)
    count = len(expected.parts) if isinstance(expected, TupleType) else None
    type_ = types.VariadicTupleType(TENSOR) if count is None else TupleType([TENSOR] * count)
    return conversion.primitive(cx, "ndscript::tuple", type_, span, columns, literal(count, span))


@rule(FORMS, "torch.tensor", "torch.as_tensor")
def _tensor(cx: Context, node: ast.Call, expected: Type | None) -> ir.Expression:
    """torch.jit makes a float32 of whatever is not known to be an int, a bool or a list. Source keeps its kind."""
    title, span, given = names.path_of(cx, node.func) or "", cx.span(node), check_arguments(cx, node)
    name, body = title.replace("torch.", "aten::"), list[ir.Statement]()
    if any(isinstance(value, ir.Spread) and value.type is ERROR for value in given.positional):
        return failed(span)
    kinds = [value.type for value in given.positional if not isinstance(value, ir.Spread)]
    if kinds == [vocabulary.ARRAY]:
        given.positional[0], kinds = ir.Cast(TENSOR, span, given.positional[0]), [TENSOR]
    if kinds != [NUMBER] and kinds != [NUMBER_OR_TENSOR] and (name, kinds) != ("aten::tensor", [TENSOR]):
        return from_data(cx, overloads.call(cx, name, title, given.positional, span, given.keywords))
    data = held(given.positional[0], body)
    keywords = [keyword._replace(value=held(keyword.value, body)) for keyword in given.keywords]

    def of_kind(kind: Type) -> ir.Expression:
        value = ir.Cast(kind, data.span, data)
        if kind is not TENSOR:
            return overloads.call(cx, name, title, [value], span, keywords)
        return _copied(cx, name, value, keywords, span)

    *others, last = [kind for kind in (TENSOR, INT, FLOAT, COMPLEX, BOOL) if kind.is_subtype_of(data.type)]
    tensor = of_kind(last)
    for kind in others if tensor.type is not ERROR else ():
        tensor = ir.Conditional(TENSOR, span, ir.IsInstance(BOOL, span, data, kind), of_kind(kind), tensor)
    return after(body, tensor)


def _copied(
    cx: Context, name: str, tensor: ir.Expression, keywords: list[overloads.Keyword], span: Span
) -> ir.Expression:
    """`torch.tensor` or `torch.as_tensor` of a tensor."""
    title, taken = (
        name.replace("aten::", "torch."),
        [keyword for keyword in keywords if keyword.name != "requires_grad"],
    )
    converted = overloads.call(cx, "aten::as_tensor", title, [tensor], span, taken)
    for step in ("aten::detach", "aten::clone") if name == "aten::tensor" else ():
        converted = overloads.call(cx, step, title, [converted], span)
    for flag in (keyword.value for keyword in keywords if keyword not in taken):
        if getattr(flag, "value", None) is not False:
            converted = overloads.call(cx, "aten::requires_grad_", title, [converted, flag], span)
    return converted


def is_dtype(cx: Context, node: ast.expr) -> bool:
    """In `x.view(options.dtype)` the attribute is taken for a dtype by its name, even if it is declared an int."""
    return isinstance(node, ast.Attribute) and node.attr == "dtype"


def _is_data(type_: Type) -> bool:
    if isinstance(type_, (*FIXED_TUPLES, types.VariadicTupleType, ListType, types.UnionType)):
        return all(map(_is_data, type_.elements if isinstance(type_, FIXED_TUPLES) else type_.parts))
    return type_ is TENSOR or type_.is_subtype_of(types.NUMBER)


def from_data(cx: Context, call: ir.Expression) -> ir.Expression:
    """`torch.tensor(xs)` of an empty list cannot see at run time that it is a list of ints or of bools.

    Its schema takes any list, so what the list holds is checked here. Lists with tensors have their own kernel.
    """
    if isinstance(call, ir.OperatorCall) and isinstance(element := call.arguments[0].type, ListType):
        while isinstance(element, ListType):
            element = element.element
        if not _is_data(element):
            message = (
                f"a tensor is made from numbers or lists of numbers, not `{types.describe(call.arguments[0].type)}`"
            )
            cx.report("argument-type", message, call.arguments[0].span)
        # torch.jit, which may get to run this, takes neither a mixed list nor `[]`.
        if element is types.UnionType([INT, FLOAT]) or (element is TENSOR and _is_empty(call.arguments[0])):
            floats: Type = FLOAT
            for _ in range(unwrapping.nesting(call.arguments[0].type)[1]):
                floats = ListType(floats)
            call.arguments[0] = conversion.convert(cx, call.arguments[0], floats) or call.arguments[0]
        index = [parameter.name for parameter in call.operator.schema.parameters].index("dtype")
        if element in (INT, BOOL) and call.arguments[index].type is NONE:
            call.arguments[index] = literal(CODES["int64" if element is INT else "bool"], call.span)
        if not cx.session.is_archive and contains(call.arguments[0].type, lambda part: part is TENSOR):
            (operator,) = cx.session.operators.overloads("ndscript::tensor_of_tensors")
            arguments = [*call.arguments, literal(False, call.span)][: len(operator.schema.parameters)]
            return ir.OperatorCall(call.type, call.span, operator, arguments)
    return call


def _is_empty(data: ir.Expression) -> bool:
    return isinstance(data, ir.Collection) and all(isinstance(data.type, ListType) and _is_empty(i) for i in data.items)


def _written_variable(value: ir.Expression) -> ir.Variable | None:
    """The variable whose very tensor `value` is, as in `x` and `x.add_(1)`."""
    while not isinstance(value, ir.Load):
        if isinstance(value, ir.Block):
            value = value.result
        elif isinstance(value, ir.Cast):
            value = value.value
        elif isinstance(value, ir.OperatorCall) and value.arguments and value.operator.schema.parameters[0].written:
            value = value.arguments[0]
        else:
            return None
    return value.variable


def _with_shrunk_outputs(call: ir.OperatorCall) -> ir.Expression:
    """A variable that is given as such an output names the shrunk tensor afterwards."""
    body: ir.Body = []
    outputs, span = [call.arguments[position] for position in call.operator.shrinks], call.span
    packed = TupleType([call.type, *(output.type for output in outputs)])
    results = held(ir.OperatorCall(packed, span, call.operator, call.arguments), body)
    for index, output in enumerate(outputs, 1):
        if variable := _written_variable(output):
            body.append(ir.Assign(span, variable, ir.TupleItem(output.type, span, results, index)))
    return ir.Block(call.type, span, body, ir.TupleItem(call.type, span, results, 0))


def rebound(cx: Context, call: ir.Expression) -> ir.Expression:
    """An array's shape cannot change, so `x.unsqueeze_(0)` makes a view and gives it the name `x`.

    `frontend/reshaping.py` then refuses the calls where another name could have seen the change.
    """
    if isinstance(call, ir.Block) and (result := rebound(cx, call.result)) is not call.result:
        return ir.Block(call.type, call.span, call.body, result)
    if isinstance(call, ir.OperatorCall) and call.operator.shrinks:
        return _with_shrunk_outputs(call)
    if not (isinstance(call, ir.OperatorCall) and call.operator.reshapes):
        return call
    cx.session.reshapes = True
    variable = _written_variable(call.arguments[0])
    if variable is None:
        return call
    return ir.Block(TENSOR, call.span, [ir.Assign(call.span, variable, call)], ir.Load(TENSOR, call.span, variable))
