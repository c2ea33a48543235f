"""What else in a file takes the certainty from a finding."""

from __future__ import annotations

import ast
import re

from ndscript.frontend.diagnostics import Diagnostic
from ndscript.frontend.eager.uses import Uses, dotted

_CHANGES_DTYPES = re.compile(r"autocast|set_default_(dtype|tensor_type)")
_ABOUT_DTYPES = re.compile(r"one dtype|same dtype|float\d\d.* and b?float\d\d")
_HOOKING = {"register_forward_hook", "register_forward_pre_hook"}
_SETTING = {"setattr", "add_module", "register_module", "set_submodule"}


def is_doubtful(uses: Uses, item: Diagnostic) -> bool:
    if _ABOUT_DTYPES.search(item.message) and _CHANGES_DTYPES.search(uses.module.source.text):
        return True
    if item.code == "dtype-mismatch" and "**" in item.span.text:  # In a script, a power of ints is a float.
        return True
    if item.code not in ("shape-mismatch", "dtype-mismatch", "annotation-mismatch"):
        return False
    # The checker sees a model as its constructor leaves it.
    classes = [node for node in uses.statements if isinstance(node, ast.ClassDef)]
    owner = next((node for node in classes if node.lineno <= item.line <= (node.end_lineno or 0)), None)
    return owner is not None and _may_be_altered(uses, owner, classes)


def _path(node: ast.AST) -> list[str]:
    """`["model", "layers", "weight"]` for `model.layers[0].weight`."""
    if isinstance(node, ast.Attribute):
        return [*_path(node.value), node.attr]
    return _path(node.value) if isinstance(node, ast.Subscript) else [getattr(node, "id", "")]


def _assigned(root: ast.AST) -> list[list[str]]:
    targets = (node for node in ast.walk(root) if isinstance(node, ast.Attribute | ast.Subscript))
    return [_path(node) for node in targets if isinstance(node.ctx, ast.Store)]


def _may_be_altered(uses: Uses, owner: ast.ClassDef, classes: list[ast.ClassDef]) -> bool:
    for call, scope in uses.calls:
        name = getattr(call.func, "attr", getattr(call.func, "id", ""))
        target = call.args[0] if name == "setattr" and call.args else call.func
        if name in _HOOKING or (name in _SETTING and scope.owner is not owner and _path(target)[0] != "self"):
            return True
    members = {"forward"} | {path[1] for path in _assigned(owner) if path[0] == "self" and path[1:]}
    family = {owner.name}
    for node in classes:
        family.update(node.name for base in node.bases if family.intersection(dotted(base)))
    for statement in uses.statements:
        is_heir = getattr(statement, "name", "") in family
        for path in _assigned(statement) if statement is not owner else ():
            if path[-1] != "requires_grad" and members.intersection(path[1 if is_heir or path[0] != "self" else 2 :]):
                return True
    return False
