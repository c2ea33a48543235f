"""What a module adds to `load_state_dict`. The host runs none of it, and must know when that could matter."""

from __future__ import annotations

import ast
import re
from typing import Any

from ndscript.frontend import ir
from ndscript.frontend.evaluator.values import BoundMethod, Function, Instance

LOADING_HOOKS = ("_load_state_dict_pre_hooks", "_load_state_dict_post_hooks")
_REPORTS = re.compile(r"print|warnings\.warn|_?log\w*\.\w+|(.*_keys|error_msgs)\.(append|remove|clear)")


def loaders_of(module: Instance) -> tuple[ir.Loader, ...]:
    found = [
        ir.Loader(f"`{base.name}.{name}`", _only_renames(base.namespace[name]), name != "load_state_dict")
        for base in module.cls.mro
        if module.cls.is_module and not base.module.source.built_in
        for name in ("_load_from_state_dict", "load_state_dict")
        if name in base.namespace
    ]
    for table in map(module.attributes.get, LOADING_HOOKS):
        for hook in table.values() if type(table) is dict else ():
            found.append(ir.Loader(f"the `load_state_dict` hook of `{module.cls.name}`", _only_renames(hook), True))
    return tuple(found)


def _only_renames(function: Any) -> bool:
    """Whether its text shows that it leaves alone a state that has the model's own keys."""
    function = function.function if type(function) is BoundMethod else function
    if type(function) is not Function:
        return False
    node = function.node
    parameters = {part.arg for part in ast.walk(node.args) if isinstance(part, ast.arg)}
    body = node.body if isinstance(node.body, list) else [ast.Expr(node.body)]
    return not any(map(_computes, ast.walk(node))) and all(_is_harmless(each, parameters) for each in body)


def _is_item(node: ast.AST) -> bool:
    match node:
        case ast.Subscript(ast.Name()) | ast.Call(ast.Attribute(ast.Name(), "pop")):
            return True
    return False


def _computes(node: ast.AST) -> bool:
    match node:
        case ast.Assign([ast.Subscript()], value):
            return not (_is_item(value) or isinstance(value, ast.Name))
        case ast.AugAssign(target):
            return not isinstance(target, ast.Name)
        case ast.Call(ast.Attribute(_, name)):
            return name.endswith("_") and not name.endswith("__")
    return False


def _is_harmless(node: ast.stmt, parameters: set[str]) -> bool:
    match node:
        case ast.If(test, _, []) if "version" in ast.unparse(test):  # It upgrades the layout of an older release.
            return True
        case ast.If() | ast.For():
            return all(_is_harmless(each, parameters) for each in (*node.body, *node.orelse))
        case ast.Assign([ast.Name(name)], value):
            return name not in parameters and not any(map(_is_item, ast.walk(value)))
        case ast.Assign([ast.Subscript() as target], ast.Call(ast.Attribute(_, "pop"), [key])):
            return ast.dump(key) != ast.dump(target.slice)
        case ast.Delete() | ast.Expr(ast.Call(ast.Attribute(_, "pop"))):
            return "num_batches_tracked" in ast.unparse(node)
        case ast.Expr(ast.Call() as call) | ast.Return(ast.Call() as call):
            if not ast.unparse(call.func).startswith("super("):
                return bool(_REPORTS.fullmatch(ast.unparse(call.func)))
            given = (*call.args, *(keyword.value for keyword in call.keywords))
            return all(ast.unparse(each).lstrip("*") in parameters for each in given)
        case ast.Expr(ast.Constant()) | ast.Pass() | ast.Raise() | ast.Continue():
            return True
    return False
