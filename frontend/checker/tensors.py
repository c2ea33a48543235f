"""The methods of tensors that no schema describes, and changes of shape in place."""

from __future__ import annotations

import ast

from ndscript.frontend import ir
from ndscript.frontend.checker import conversion, names, overloads, vocabulary
from ndscript.frontend.checker.arguments import check_arguments
from ndscript.frontend.checker.context import Context, failed, held, literal
from ndscript.typesys import types
from ndscript.typesys.dtypes import CODES
from ndscript.typesys.relations import FIXED_TUPLES, without
from ndscript.typesys.types import BOOL, COMPLEX, ERROR, FLOAT, INT, NONE, TENSOR, ListType, TupleType, Type

_RENAMED = {"nelement": "aten::numel", "ndimension": "aten::dim"}


def call_form(cx: Context, tensor: ir.Expression, name: str, node: ast.Call, expected: Type | None) -> ir.Expression:
    span, given = cx.span(node), check_arguments(cx, node)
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
    wanted = element = without(expected, NONE) if expected else None
    depth = 0
    while isinstance(element, ListType):
        element, depth = element.element, depth + 1
    if element is ERROR:
        return failed(span)
    if wanted is None or element not in (INT, FLOAT, BOOL, COMPLEX):
        help = "annotate the variable, as in `xs: List[int] = x.tolist()`"
        return cx.report("needs-annotation", "the type of `tolist()` depends on the tensor", span, help=help)
    return conversion.primitive(
        cx, "ndscript::tolist", wanted, span, tensor, literal(depth, span), literal(str(element), span)
    )


def is_dtype(cx: Context, node: ast.expr) -> bool:
    """A dtype is an int, so only its spelling tells `x.view(torch.int32)` from `x.view(3)`."""
    path = names.path_of(cx, node) or ""
    is_named = path.startswith("torch.") and type(vocabulary.CONSTANTS.get(path)) is int
    return is_named or (isinstance(node, ast.Attribute) and node.attr == "dtype")


def _is_data(type_: Type) -> bool:
    if isinstance(type_, (*FIXED_TUPLES, types.VariadicTupleType, ListType, types.UnionType)):
        return all(map(_is_data, type_.elements if isinstance(type_, FIXED_TUPLES) else type_.parts))
    return type_ is TENSOR or type_.is_subtype_of(types.NUMBER)  # Like torch.jit, we refuse tensors only at run time.


def from_data(cx: Context, call: ir.Expression) -> ir.Expression:
    """`torch.tensor(xs)` of an empty list cannot see at run time that it is a list of ints or of bools.

    Its schema takes any list, so what the list holds is checked here.
    """
    if isinstance(call, ir.OperatorCall) and isinstance(element := call.arguments[0].type, ListType):
        while isinstance(element, ListType):
            element = element.element
        if not _is_data(element):
            message = (
                f"a tensor is made from numbers or lists of numbers, not `{types.describe(call.arguments[0].type)}`"
            )
            cx.report("argument-type", message, call.arguments[0].span)
        index = [parameter.name for parameter in call.operator.schema.parameters].index("dtype")
        if element in (INT, BOOL) and call.arguments[index].type is NONE:
            call.arguments[index] = literal(CODES["int64" if element is INT else "bool"], call.span)
    return call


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
