"""The method behind an operator or a built-in function, called by its name: `xs.__len__()` is `len(xs)`."""

from __future__ import annotations

import ast

from ndscript.frontend import ir
from ndscript.frontend.checker import arithmetic, atoms, subscripts
from ndscript.frontend.checker.context import FORMS, Context, after, failed, held, literal
from ndscript.frontend.checker.reflection import takes
from ndscript.frontend.checker.syntax_nodes import Known, placed
from ndscript.typesys import types
from ndscript.typesys.types import Type

_FUNCTIONS = ("len", "abs", "bool", "int", "float", "complex", "str", "repr", "hash", "iter", "next", "reversed")
_UNARY = {"neg": ast.USub, "pos": ast.UAdd, "invert": ast.Invert}
_COMPARISONS = {"eq": ast.Eq, "ne": ast.NotEq, "lt": ast.Lt, "le": ast.LtE, "gt": ast.Gt, "ge": ast.GtE}
_BINARY = arithmetic.BY_SPECIAL_NAME
# How many arguments each takes, with its receiver.
_COUNTS = {
    **dict.fromkeys([*_FUNCTIONS, *_UNARY], 1),
    **dict.fromkeys([*_COMPARISONS, "contains", "getitem", "delitem", "format", "divmod"], 2),
    **{f"{prefix}{name}": 2 for name in _BINARY for prefix in ("", "r", "i")},
    "setitem": 3,
}
# The class that says which of them a kind of value has. A tensor has them all.
_CLASSES = dict(atoms.PYTHON_CLASSES)
_CLASSES |= {types.BoolType: bool, types.NumberType: float, types.IteratorType: enumerate}
_KINDS: list[type[Type]] = [*_CLASSES, types.TensorType]


def _by_name(cx: Context, node: ast.Call, expected: Type | None) -> ir.Expression:
    assert isinstance(node.func, ast.Attribute)
    name, span, (receiver, *rest) = node.func.attr.strip("_"), cx.span(node), node.args
    if not takes(cx, ast.copy_location(ast.Call(node.func, rest, node.keywords), node), _COUNTS[name] - 1):
        return failed(span)
    if name in (*_FUNCTIONS, "format", "divmod"):
        return cx.expression(placed(ast.Call(Known(f"builtins.{name}"), node.args, []), span), expected)
    if name in _UNARY:
        return cx.expression(placed(ast.UnaryOp(_UNARY[name](), receiver), span), expected)
    if name == "getitem":
        return cx.expression(placed(ast.Subscript(receiver, rest[0], ast.Load()), span), expected)
    body: ir.Body = []
    owner = cx.expression(receiver)
    if name in ("setitem", "delitem"):
        return after(cx.collect(lambda: _change(cx, owner, node)), literal(None, span))
    if name in _COMPARISONS:
        return arithmetic.compare(cx, _COMPARISONS[name], owner, cx.expression(rest[0]), span)
    if name in _BINARY:
        return arithmetic.binary(cx, _BINARY[name], owner, cx.expression(rest[0]), span)
    if name.startswith("i"):
        return arithmetic.in_place(cx, _BINARY[name[1:]], owner, cx.expression(rest[0]), span)
    owner, other = held(owner, body), cx.expression(rest[0])  # The receiver comes first, though it stands on the right.
    if name == "contains":
        return after(body, arithmetic.compare(cx, ast.In, other, owner, span))
    return after(body, arithmetic.binary(cx, _BINARY[name[1:]], other, owner, span))


def _change(cx: Context, owner: ir.Expression, node: ast.Call) -> None:
    owner = owner if isinstance(owner, ir.Load) else held(owner, cx.body)
    items = [subscripts.reusable(item, cx.body) for item in subscripts.indices(cx, owner, node.args[1])]
    if node.args[2:]:
        subscripts.set_item(cx, owner, items, cx.expression(node.args[2]), cx.span(node))
    else:
        subscripts.delete_item(cx, owner, items, cx.span(node))


FORMS.update(
    (f"{kind.__name__}.__{name}__", _by_name)
    for kind in _KINDS
    for name in _COUNTS
    if kind is types.TensorType or hasattr(_CLASSES[kind], f"__{name}__")
)
