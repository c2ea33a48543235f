"""torch's older ways to make a tensor: `torch.LongTensor(...)`, `torch.Tensor(...)` and `x.new(...)`.

Ints or a shape give the sizes of a tensor that is yet to be filled, any other sequence gives its values, and a tensor
gives itself.
"""

from __future__ import annotations

import ast

from ndscript.frontend import ir, vocabulary
from ndscript.frontend.checker import conversion, names, overloads, prelude, tensors
from ndscript.frontend.checker.arguments import Arguments, check_arguments
from ndscript.frontend.checker.context import FORMS, Context, after, failed, held, literal, rule
from ndscript.frontend.source import Span
from ndscript.typesys.dtypes import CODES
from ndscript.typesys.types import ERROR, INT, TENSOR, ListType, Type


@rule(FORMS, "torch.Tensor", *vocabulary.TYPED_TENSORS)
def _typed(cx: Context, node: ast.Call, expected: Type | None) -> ir.Expression:
    path, span, given = names.path_of(cx, node.func) or "", cx.span(node), check_arguments(cx, node)
    if path == "torch.Tensor" and _is_one_tensor(given):
        return overloads.call(cx, "aten::alias", path, given.positional, span, given.keywords)
    return _made(cx, path, literal(vocabulary.TYPED_TENSORS.get(path, CODES["float32"]), span), given, span)


@rule(FORMS, "TensorType.new")
def _new(cx: Context, node: ast.Call, expected: Type | None) -> ir.Expression:
    span, ((model, *rest), keywords) = cx.span(node), check_arguments(cx, node)
    body: ir.Body = []
    dtype = held(overloads.call(cx, "prim::dtype", "new", [model], span), body)
    return after(body, _made(cx, "new", dtype, Arguments(rest, keywords), span))


def _is_one_tensor(given: Arguments) -> bool:
    return [value.type for value in given.positional] == [TENSOR] and not isinstance(given.positional[0], ir.Spread)


def _is_size(cx: Context, value: ir.Expression) -> bool:
    """To the checker a `torch.Size` is a list of ints, so only where it comes from tells it from values."""
    declared = (p.annotation for p in cx.function.parameters if p.variable is getattr(value, "variable", None))
    return conversion.is_shape(cx, value) or any(written and "Size" in written.span.text for written in declared)


def _made(cx: Context, title: str, dtype: ir.Expression, given: Arguments, span: Span) -> ir.Expression:
    values = given.positional
    if unknown := next((keyword for keyword in given.keywords if keyword.name not in ("device", "size")), None):
        return cx.report(
            "unknown-keyword", overloads.count_message("unknown-keyword", title, unknown.name), unknown.span
        )
    if any(value.type is ERROR for value in values):
        return failed(span)
    if _is_one_tensor(given) and not given.keywords:
        return prelude.call(cx, "new", span, values[0], dtype)
    keywords = [*given.keywords, overloads.Keyword("dtype", dtype, span)]
    if not values and all(keyword.name != "size" for keyword in keywords):
        values = [literal(0, span)]
    is_sequence = len(values) == 1 and not isinstance(values[0], ir.Spread) and conversion.element_of(values[0].type)
    if not is_sequence or _is_size(cx, values[0]):
        return overloads.call(cx, "aten::zeros", title, values, span, keywords)
    if conversion.is_range(values[0]):
        values = [conversion.primitive(cx, "aten::list.iterable", ListType(INT), span, *values)]
    return tensors.from_data(cx, overloads.call(cx, "aten::tensor", title, values, span, keywords))
