"""`torch.no_grad()` and its like. They only mark statements, so a program that takes no gradient is as without them."""

from __future__ import annotations

import ast

from ndscript.frontend import ir
from ndscript.frontend.checker.context import Context
from ndscript.frontend.checker.names import path_of

# Whether gradients are recorded inside, if its argument is true or left out.
GRAD_MODES = {
    "torch.no_grad": False,
    "torch.inference_mode": False,
    "torch.enable_grad": True,
    "torch.set_grad_enabled": True,
}


def set_grad_mode(body: ir.Body, mode: bool | ir.Variable) -> None:
    for statement in body:
        statement.grad_mode = mode if statement.grad_mode is None else statement.grad_mode


def apply_decorators(top: Context, decorators: list[ast.expr], body: ir.Body) -> None:
    for item in reversed(decorators):
        given = [*item.args, *(keyword.value for keyword in item.keywords)] if isinstance(item, ast.Call) else []
        if (path := path_of(top, item.func if isinstance(item, ast.Call) else item)) in GRAD_MODES:
            set_grad_mode(body, all(getattr(flag, "value", True) for flag in given) == GRAD_MODES[path])
