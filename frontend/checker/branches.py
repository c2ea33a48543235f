"""`if`, `assert`, and the statements that only evaluate something."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from functools import partial

from ndscript.frontend import ir
from ndscript.frontend.checker import conditions
from ndscript.frontend.checker.bodies import raising
from ndscript.frontend.checker.conditions import Thunk
from ndscript.frontend.checker.context import STATEMENTS, Context, head_of, rule
from ndscript.frontend.checker.flow import Changes
from ndscript.frontend.source import Span


def choose(cx: Context, arms: Iterable[tuple[Thunk, list[ast.stmt]]], otherwise: list[ast.stmt], span: Span) -> None:
    """Emits a chain of tests, without the arms that cannot be reached."""
    flow, start = cx.flow, cx.flow.mark()
    checked_arms: list[ir.Arm] = []
    ends: list[Changes | None] = []
    last: ir.Body = []
    for thunk, statements in arms:
        found = thunk()
        test, mark = conditions.truth(cx, found.value), flow.mark()
        body: ir.Body = []
        if found.true is not None:
            flow.apply(found.true)
            body = _branch(cx, statements, is_certain=found.false is None and not checked_arms)
            ends.append(flow.since(start))
            flow.rewind(mark)
        flow.apply(found.false)
        if found.false is None:
            last = body if isinstance(test, ir.Constant) else [ir.Evaluate(span, test), *body]
            break
        if not (found.true is None and isinstance(test, ir.Constant)):
            checked_arms.append(ir.Arm(test, body))
    else:
        last = _branch(cx, otherwise, is_certain=not checked_arms)
        ends.append(flow.since(start))
    flow.rewind(start)
    if cx.inference.pending:
        cx.inference.learn_from_paths(ends)
    flow.apply(flow.merged(ends))
    cx.body += [ir.If(span, checked_arms, last)] if checked_arms else last


def _branch(cx: Context, statements: list[ast.stmt], is_certain: bool) -> ir.Body:
    """A branch that is always taken is no nested block: it may give a variable another type."""
    cx.depth -= is_certain
    body = cx.block(statements)
    cx.depth += is_certain
    return body


@rule(STATEMENTS, ast.If)
def _if(cx: Context, node: ast.If) -> None:
    chain = [node]
    while len(chain[-1].orelse) == 1 and isinstance(following := chain[-1].orelse[0], ast.If):
        chain.append(following)
    arms = [(partial(conditions.condition, cx, link.test), link.body) for link in chain]
    choose(cx, arms, chain[-1].orelse, head_of(cx.span(node)))


def require(cx: Context, test: ast.expr, message: ast.expr | None, span: Span, kind: str = "AssertionError") -> None:
    found, flow = conditions.condition(cx, test), cx.flow
    failure = conditions.negation(cx, conditions.truth(cx, found.value), found.value.span)
    if found.false is not None:
        mark = flow.mark()
        flow.apply(found.false)
        error = raising(kind, [cx.expression(message)] if message else [], span)
        flow.rewind(mark)
        cx.body += (
            [ir.Evaluate(span, failure), error] if found.true is None else [ir.If(span, [ir.Arm(failure, [error])], [])]
        )
    else:
        cx.evaluate(failure)
    flow.apply(found.true)


@rule(STATEMENTS, ast.Assert)
def _assert(cx: Context, node: ast.Assert) -> None:
    require(cx, node.test, node.msg, head_of(cx.span(node)))


@rule(STATEMENTS, ast.Expr)
def _expression(cx: Context, node: ast.Expr) -> None:
    if not isinstance(node.value, ast.Constant):
        cx.evaluate(cx.expression(node.value))


@rule(STATEMENTS, ast.Pass)
def _pass(cx: Context, node: ast.Pass) -> None:
    pass
