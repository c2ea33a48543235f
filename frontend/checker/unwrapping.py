"""A tensor as nested lists, and as a numpy array."""

from __future__ import annotations

import ast

from ndscript.frontend import ir, vocabulary
from ndscript.frontend.checker import conversion, overloads
from ndscript.frontend.checker.arguments import check_arguments
from ndscript.frontend.checker.context import FORMS, Context, failed, literal, rule
from ndscript.frontend.checker.reflection import takes
from ndscript.frontend.source import Span
from ndscript.typesys import types
from ndscript.typesys.relations import without
from ndscript.typesys.types import (
    ANY,
    BOOL,
    ERROR,
    FLOAT,
    INT,
    NONE,
    NUMBER,
    TENSOR,
    ListType,
    Type,
)

# What a bare `tolist()` may give, the likeliest first.
_LISTS: tuple[Type, ...] = (
    ListType(NUMBER),
    ListType(ListType(NUMBER)),
    *(type_ for kind in (INT, FLOAT, BOOL) for type_ in (ListType(kind), ListType(ListType(kind)))),
    ListType(ListType(ListType(NUMBER))),
    NUMBER,
)


def nesting(type_: Type) -> tuple[Type, int]:
    """What the innermost lists hold, and how many lists are around that."""
    depth = 0
    while isinstance(type_, ListType):
        type_, depth = type_.element, depth + 1
    return type_, depth


def to_list(cx: Context, tensor: ir.Expression, method: ast.expr, span: Span, expected: Type | None) -> ir.Expression:
    """The type is the one that is declared for it, or else the first that suits the rest of the function."""
    wanted = without(expected, NONE) if expected else ANY
    if isinstance(wanted, types.SequenceType | types.IteratorType):
        wanted = ListType(wanted.element)
    if nesting(wanted)[0] is ERROR and not wanted.parts:
        return failed(span)
    if nesting(wanted)[0] not in (*types.NUMBERS, NUMBER):
        readings = (ANY, *_LISTS) if _is_only_handed_on(cx, method) else _LISTS
        wanted = readings[cx.session.guesses.pick(span, len(readings))]
    element, depth = nesting(wanted)
    return conversion.primitive(
        cx, "ndscript::tolist", wanted, span, tensor, literal(depth, span), literal(str(element), span)
    )


def _is_only_handed_on(cx: Context, method: ast.expr) -> bool:
    """Whether it is returned or shown as it is, so that a tensor of any shape will do."""
    for node in ast.walk(cx.syntax) if cx.syntax else ():
        match node:
            case ast.Return(ast.Tuple(values)) | ast.Call(ast.Name("print" | "str" | "repr"), values):
                if any(getattr(value, "func", None) is method for value in values):
                    return True
            case ast.Return(ast.Call(callee)) | ast.FormattedValue(ast.Call(callee)) if callee is method:
                return True
    return False


@rule(FORMS, "TensorType.numpy")
def _to_numpy(cx: Context, node: ast.Call, expected: Type | None) -> ir.Expression:
    span, given = cx.span(node), check_arguments(cx, node)
    others = [keyword for keyword in given.keywords if keyword.name != "force"]
    return ir.Cast(vocabulary.ARRAY, span, overloads.call(cx, "aten::alias", "numpy", given.positional, span, others))


@rule(FORMS, "ArrayType.tolist", "ArrayType.item")
def _of_array(cx: Context, node: ast.Call, expected: Type | None) -> ir.Expression:
    """The methods that mean the same to numpy and to torch."""
    assert isinstance(node.func, ast.Attribute)
    span, array = cx.span(node), cx.expression(node.args[0])
    if node.args[1:] or node.keywords:
        return cx.unsupported(f"an argument of `{node.func.attr}` of a numpy array", span)
    tensor = ir.Cast(TENSOR, array.span, array)
    if node.func.attr == "item":
        return overloads.call(cx, "aten::item", "item", [tensor], span)
    return to_list(cx, tensor, node.func, span, expected)


@rule(FORMS, "torch.from_numpy")
def _from_numpy(cx: Context, node: ast.Call, expected: Type | None) -> ir.Expression:
    span = cx.span(node)
    if not takes(cx, node, 1):
        return failed(span)
    subject = "the argument of `from_numpy`"
    array = conversion.coerce(cx, cx.expression(node.args[0]), vocabulary.ARRAY, "argument-type", subject)
    return overloads.call(cx, "aten::alias", "from_numpy", [ir.Cast(TENSOR, span, array)], span)
