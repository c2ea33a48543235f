"""A copy of one of our functions that asks before it calls anything.

Proxies see to their own operators and methods. But `type(x)`, `x is y` and `np.zeros(n)` would pass them by.
"""

from __future__ import annotations

import ast
import linecache
from collections.abc import Callable
from functools import cache
from types import CodeType, FunctionType
from typing import Any

from ndscript.runtime.core.pacing import checkpoint

CALL, SAME, STOP = "_traced_call", "_traced_same", "_traced_stop"
_UNSUITED = (ast.Match, ast.Global)


class _Hooks(ast.NodeTransformer):
    def _hook(self, name: str, like: ast.AST, *given: ast.expr, named: Any = ()) -> ast.Call:
        callee = ast.copy_location(ast.Name(name, ast.Load()), like)
        return ast.copy_location(ast.Call(callee, list(given), list(named)), like)

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        return self._hook(CALL, node, node.func, *node.args, named=node.keywords)

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        self.generic_visit(node)
        if len(node.ops) > 1 or not isinstance(node.ops[0], ast.Is | ast.IsNot):
            return node
        same = self._hook(SAME, node, node.left, *node.comparators)
        return same if isinstance(node.ops[0], ast.Is) else ast.copy_location(ast.UnaryOp(ast.Not(), same), node)

    def visit_With(self, node: Any) -> Any:
        """No tape could repeat what a context does, or tell a real failure from one that a proxy caused."""
        self.generic_visit(node)
        node.body.insert(0, ast.copy_location(ast.Expr(self._hook(STOP, node)), node))
        return node

    visit_ExceptHandler = visit_With


def _statements_around(code: CodeType) -> ast.Module:
    """The part of its file that holds `code`. Parsing the whole file would take longer than a turn."""
    lines = linecache.getlines(code.co_filename)
    starts = [number for number, line in enumerate(lines, 1) if line[0].isalpha() or line[0] in "_@"]
    last = max(number or 0 for _, _, number in code.co_lines())
    first = max(start for start in starts if start <= code.co_firstlineno)
    stop = next((start for start in starts if start > last), len(lines) + 1)
    return ast.parse("\n" * (first - 1) + "".join(lines[first - 1 : stop - 1]))


def _start(node: Any) -> int:
    return int(min(part.lineno for part in (node, *getattr(node, "decorator_list", ()))))


def _definition(code: CodeType) -> ast.FunctionDef | ast.Lambda | None:
    try:
        nodes = ast.walk(_statements_around(code))
    except (SyntaxError, ValueError):  # There is no source, or a line of a string was taken for a statement.
        return None
    found = [
        node
        for node in nodes
        if isinstance(node, ast.FunctionDef | ast.Lambda)
        and (getattr(node, "name", "<lambda>"), _start(node)) == (code.co_name, code.co_firstlineno)
    ]
    return found[0] if len(found) == 1 else None


@cache
def _rewritten(file: str, code: CodeType) -> CodeType | None:
    """Two files may have equal code."""
    checkpoint()
    node = _definition(code)
    if node is None or "__class__" in code.co_freevars or any(isinstance(part, _UNSUITED) for part in ast.walk(node)):
        return None
    outer: Any = ast.parse(f"def outer({', '.join(code.co_freevars)}):\n    def inner(): pass")
    inner, body = outer.body[0].body[0], _Hooks().visit(node).body
    inner.args, inner.body = node.args, body if isinstance(body, list) else [ast.copy_location(ast.Return(body), body)]
    node.args.defaults, node.args.kw_defaults = [], [None] * len(node.args.kwonlyargs)
    compiled = compile(outer, CALL, "exec", dont_inherit=True)
    for _ in range(2):
        compiled = [part for part in compiled.co_consts if isinstance(part, CodeType)][-1]
    return compiled if compiled.co_freevars == code.co_freevars else None


def with_hooks(function: FunctionType, hooks: dict[str, Any]) -> Callable[..., Any] | None:
    """None where its source cannot be had, or does not suit. `hooks` has an entry for each of the three names."""
    if (file := function.__code__.co_filename) == CALL:  # It was defined within such a copy.
        return function
    if (code := _rewritten(file, function.__code__)) is None:
        return None
    copy = FunctionType(code, {**function.__globals__, **hooks}, None, function.__defaults__, function.__closure__)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy
