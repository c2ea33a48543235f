"""The attributes and methods of a dtype. `erasure` is where a dtype becomes its number again."""

from __future__ import annotations

import ast

from ndscript.frontend import ir
from ndscript.frontend.checker import prelude
from ndscript.frontend.checker.context import FORMS, Context, rule
from ndscript.frontend.source import Span
from ndscript.typesys.types import Type

_PROPERTIES = ("is_floating_point", "is_complex", "is_signed", "itemsize", "abbr")


def attribute(cx: Context, dtype: ir.Expression, name: str, span: Span) -> ir.Expression | None:
    return prelude.call(cx, f"dtype_{name}", span, dtype) if name in _PROPERTIES else None


@rule(FORMS, "DtypeType.to_real", "DtypeType.to_complex")
def _counterpart(cx: Context, node: ast.Call, expected: Type | None) -> ir.Expression:
    assert isinstance(node.func, ast.Attribute)
    if node.args[1:] or node.keywords:
        return cx.report("too-many-arguments", f"`{node.func.attr}` takes no arguments", node)
    return prelude.call(cx, f"dtype_{node.func.attr}", cx.span(node), cx.expression(node.args[0]))
