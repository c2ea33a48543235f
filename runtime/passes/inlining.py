"""Preparing a function's body to stand in place of a call.

The IR has no jump that could leave an inlined body early. So what follows an `if` that may return is moved into the one
branch that does not, until every `return` is the last thing that runs. One that returns from a loop stays a call.
"""

from __future__ import annotations

from typing import NamedTuple

from ndscript.frontend import ir
from ndscript.frontend.ir_walk import Node, children, walk

_NESTING = (ir.For, ir.While, ir.Try, ir.With)  # CPython allows only 20 of these within each other.
_SHORT_TAIL = 12  # Nodes, of what may be copied into several branches.


class Inlinable(NamedTuple):
    body: ir.Body  # After a `Return` in it, no statement of it is left to run.
    size: int
    depth: int


class _StaysCallError(Exception):
    pass


def depth_of(body: ir.Body) -> int:
    """How deeply loops and their like are nested."""
    deepest = 0
    waiting: list[tuple[Node, int]] = [(statement, 0) for statement in body]
    while waiting:
        node, depth = waiting.pop()
        depth += isinstance(node, _NESTING)
        deepest = max(deepest, depth)
        waiting += [(child, depth) for child in children(node)]
    return deepest


def _goes_on(body: ir.Body) -> bool:
    last = body[-1] if body else None
    if isinstance(last, ir.If):
        return _goes_on(last.otherwise) or any(_goes_on(arm.body) for arm in last.arms)
    return not isinstance(last, ir.Return | ir.Raise)


def _returning_last(body: ir.Body) -> ir.Body:
    for index, statement in enumerate(body):
        if isinstance(statement, ir.Return):
            return body[: index + 1]
        if not any(isinstance(node, ir.Return) for node in walk([statement])):
            continue
        if not isinstance(statement, ir.If):
            raise _StaysCallError
        rest, branches = body[index + 1 :], [*(arm.body for arm in statement.arms), statement.otherwise]
        if sum(map(_goes_on, branches)) > 1 and sum(1 for _ in walk(rest)) > _SHORT_TAIL:
            raise _StaysCallError
        *bodies, otherwise = (_returning_last(branch + rest if _goes_on(branch) else branch) for branch in branches)
        arms = [ir.Arm(arm.test, made) for arm, made in zip(statement.arms, bodies)]
        return [*body[:index], ir.If(statement.span, arms, otherwise)]
    return body


def inlinable(function: ir.Function) -> Inlinable | None:
    nodes = list(walk(function.body))
    if function.generator or function.nested or any(type(n) is ir.FunctionValue and n.function.nested for n in nodes):
        return None
    try:
        return Inlinable(_returning_last(function.body), len(nodes), depth_of(function.body))
    except (_StaysCallError, RecursionError):
        return None
