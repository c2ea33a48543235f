"""The methods of a `torch.autograd.Function`, rewritten so that the attributes of their context are variables."""

from __future__ import annotations

import ast
from copy import deepcopy
from typing import Any

from ndscript.frontend.checker.entities import Applied
from ndscript.frontend.checker.syntax_nodes import Known
from ndscript.typesys.types import ANY, TENSOR

_CONTEXT = "context__"
_SAVED, _CONSTANT, _RESULT = (f"{_CONTEXT}{name}" for name in ("saved_tensors", "constant_", "result_"))
_KEPT = {"save_for_backward": _SAVED, "mark_non_differentiable": _CONSTANT}
_NOTES = {"save_for_forward", "mark_dirty", "set_materialize_grads"}


def _load(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def _tuple(*items: ast.expr) -> ast.Tuple:
    return ast.Tuple(list(items), ast.Load())


def _assign(name: str, value: ast.expr) -> ast.stmt:
    return ast.Assign([ast.Name(name, ast.Store())], value, lineno=1)


class WithoutContext(ast.NodeTransformer):
    """`needs` is what `needs_input_grad` says."""

    def __init__(self, name: str, needs: list[bool]) -> None:
        self._name, self._needs = name, needs

    def visit_Expr(self, node: ast.Expr) -> ast.AST:
        match node.value:
            case ast.Call(ast.Attribute(ast.Name(self._name), method), arguments) if method in _NOTES | _KEPT.keys():
                node.value = ast.copy_location(_tuple(*arguments), node.value)
                if method in _KEPT and any(self._needs):
                    return self.generic_visit(ast.copy_location(_assign(_KEPT[method], node.value), node))
        return self.generic_visit(node)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        match node:
            case ast.Attribute(ast.Name(self._name), "needs_input_grad"):
                return ast.copy_location(_tuple(*map(ast.Constant, self._needs)), node)
            case ast.Attribute(ast.Name(self._name), name):
                return ast.copy_location(ast.Name(f"{_CONTEXT}{name}", node.ctx), node)
        return self.generic_visit(node)


def _method(node: Any, needs: list[bool]) -> ast.FunctionDef:
    """A copy, without decorators, annotations or context."""
    method: ast.FunctionDef = deepcopy(node)
    method.args.args, method.args.posonlyargs = [*method.args.posonlyargs, *method.args.args], []
    method.decorator_list, method.type_comment, method.returns = [], None, Known(ANY)
    if method.args.args:
        WithoutContext(method.args.args.pop(0).arg, needs).visit(method)
    return method


def _names(node: ast.AST) -> tuple[set[str], set[str]]:
    """Those that it binds, and those that it only reads."""
    names = [part for part in ast.walk(node) if isinstance(part, ast.Name)]
    bound = {name.id for name in names if not isinstance(name.ctx, ast.Load)}
    bound |= {part.arg for part in ast.walk(node) if isinstance(part, ast.arg)}
    return bound, {name.id for name in names} - bound


class _Returns(ast.NodeTransformer):
    def __init__(self, ending: list[ast.stmt]) -> None:
        self._ending = ending

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        return node

    def visit_Return(self, node: ast.Return) -> list[ast.stmt]:
        return [ast.copy_location(_assign(_RESULT, node.value or ast.Constant(None)), node), *deepcopy(self._ending)]


def with_backward(forward: ast.FunctionDef, applied: Applied, needs: list[bool]) -> ast.FunctionDef | None:
    """`forward`, made to give its result, `backward` as a closure, what it saved, and its constant results."""
    assert applied.backward is not None
    backward, ending = _method(applied.backward.node, needs), list[ast.stmt]()
    for parameter in backward.args.args:
        parameter.annotation = Known(TENSOR)
    if applied.setup_context is not None:
        setup = _method(applied.setup_context.node, needs)
        inputs = _tuple(*(_load(parameter.arg) for parameter in forward.args.args))
        forward.body.insert(0, _assign(f"{_CONTEXT}inputs_", inputs))
        given = zip(setup.args.args, (f"{_CONTEXT}inputs_", _RESULT))
        ending = [*(_assign(parameter.arg, _load(value)) for parameter, value in given), *setup.body]
    bound = _names(ast.Module([forward, *ending], []))[0]
    if any(not name.startswith(_CONTEXT) for name in bound & _names(backward)[1]):
        return None  # A variable of `forward` would hide a global from `backward`.
    noted = (_load(name) if name in bound else _tuple() for name in (_SAVED, _CONSTANT))
    backward.name = f"{applied.name}_backward"
    ending += [backward, ast.Return(_tuple(_load(_RESULT), _load(backward.name), *noted))]
    for statement in ending:
        for part in ast.walk(statement):
            if getattr(part, "end_lineno", None) is None:
                ast.copy_location(part, backward)
    _Returns(ending).generic_visit(forward)
    forward.returns = Known(ANY)
    if applied.setup_context is not None:
        ast.copy_location(forward.body[0], forward)
    return ast.fix_missing_locations(forward)
