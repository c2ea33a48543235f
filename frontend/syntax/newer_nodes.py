"""The nodes that `ast` has gained since Python 3.11. Where the running Python lacks one, a stand-in takes its place."""

import ast
from typing import Any


def _node(name: str, base: type[ast.AST], fields: str) -> Any:
    return getattr(ast, name, None) or type(name, (base,), {"_fields": tuple(fields.split())})


TypeAlias = _node("TypeAlias", ast.stmt, "name type_params value")
TypeVar = _node("TypeVar", ast.expr, "name bound")
TypeVarTuple = _node("TypeVarTuple", ast.expr, "name")
ParamSpec = _node("ParamSpec", ast.expr, "name")
TemplateStr = _node("TemplateStr", ast.expr, "values")
Interpolation = _node("Interpolation", ast.expr, "value str conversion format_spec")


def with_field(node: Any, name: str, value: object) -> Any:
    """Sets a field that the running Python's class may not list."""
    setattr(node, name, value)
    return node


def type_parameters(node: ast.AST) -> list[Any]:
    return getattr(node, "type_params", [])
