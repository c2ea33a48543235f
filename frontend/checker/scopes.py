"""Which names a function has for itself, and which it takes from around it. As in Python, the text alone decides."""

from __future__ import annotations

import ast
from typing import NamedTuple

from ndscript.frontend.modules.index import imports

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


class Scope(NamedTuple):
    own: set[str]
    free: set[str]  # With those of the functions inside it.


def scope_of(root: ast.AST, known: dict[ast.AST, Scope]) -> Scope:
    """`root` is a function or a comprehension. `known` remembers the answers."""
    if root in known:
        return known[root]
    own, read, declared = set[str](), set[str](), set[str]()
    waiting = list(ast.iter_child_nodes(root))
    while waiting:
        node = waiting.pop()
        match node:
            case ast.Name(name):
                (read if isinstance(node.ctx, ast.Load) else own).add(name)
            case ast.Nonlocal(names) | ast.Global(names):
                declared.update(names)
            case ast.Import() | ast.ImportFrom():
                own.update(name for name, _ in imports(node))
            case ast.arg(name) | ast.MatchMapping(rest=str(name)):
                own.add(name)
            case ast.stmt(name=str(name)) | ast.pattern(name=str(name)) | ast.ExceptHandler(name=str(name)):  # type: ignore[misc]
                own.add(name)
        if isinstance(node, (*_FUNCTIONS, *_COMPREHENSIONS)):
            read |= scope_of(node, known).free
        else:
            waiting += ast.iter_child_nodes(node)
    known[root] = Scope(own - declared, (read - own) | declared)
    return known[root]
