"""The tables of rules for a check of built objects. Each rule leaves all else to the checker's own."""

from __future__ import annotations

import ast

from ndscript.frontend import ir
from ndscript.frontend.checker import context
from ndscript.frontend.checker.context import Context
from ndscript.frontend.checker.syntax_nodes import Known, placed
from ndscript.frontend.models.state import BaseModelSession
from ndscript.typesys.types import Type

EXPRESSIONS, STATEMENTS = dict(context.EXPRESSIONS), dict(context.STATEMENTS)


def usual(cx: Context, node: ast.expr, expected: Type | None) -> ir.Expression:
    return context.EXPRESSIONS[type(node)](cx, node, expected)


def known(value: ir.Expression) -> ast.expr:
    return placed(Known(value), value.span)


def session_of(cx: Context) -> BaseModelSession:
    assert isinstance(cx.session, BaseModelSession)
    return cx.session
