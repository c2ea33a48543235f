"""What is known of an expression on built objects without checking it: its class, its value, or the items of a loop."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from ndscript.frontend import ir
from ndscript.frontend.checker import names
from ndscript.frontend.checker.context import Context
from ndscript.frontend.checker.syntax_nodes import Known
from ndscript.frontend.evaluator.values import Property
from ndscript.frontend.models.concrete import ConcreteClass, is_immutable
from ndscript.frontend.models.state import BaseModelSession
from ndscript.typesys.types import Type

MOST_ROUNDS = 1024
OPEN: Any = object()  # Only the run knows the value.
_OPERATORS: dict[type, Callable[..., Any]] = {
    **{ast.Add: operator.add, ast.Sub: operator.sub, ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod},
    **{ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt, ast.LtE: operator.le},
    **{ast.Gt: operator.gt, ast.GtE: operator.ge, ast.Mult: operator.mul},
    **{ast.In: lambda item, items: item in items, ast.NotIn: lambda item, items: item not in items},
}


class Fixed(NamedTuple):
    """The meaning of a variable of an unrolled loop, in one round."""

    value: Any


class Row(NamedTuple):
    """An item of a list that is zipped with modules. The loop ends where the list does."""

    source: ast.expr
    index_: int


# What one round of a loop gets. A list stands for a tuple of such.
Item = ast.expr | Fixed | Row | list[Any]


def concrete(cx: Context, type_: Type) -> ConcreteClass | None:
    info = cx.session.infos.get(type_)
    return info if isinstance(info, ConcreteClass) else None


def _binding(cx: Context, name: str) -> Any:
    found = names.local_owner(cx, name)
    binding = found and found[0].flow.bindings[found[1]]
    return None if not binding or binding.problem else binding


def class_of(cx: Context, node: ast.expr) -> ConcreteClass | None:
    """For an expression that has no effect."""
    match node:
        case Known(meaning=ir.Load() as value):
            return concrete(cx, value.type)
        case ast.Name(name) if binding := _binding(cx, name):
            return concrete(cx, binding.type)
        case ast.Attribute(owner, name) if info := class_of(cx, owner):
            return None if type(info.members.get(name)) is Property else info.children.get(name)
        case ast.Subscript() | ast.Call() if (attribute := as_attribute(cx, node)) is not None:
            return class_of(cx, attribute)
    return None


def member(owner: ast.expr, name: str) -> ast.Attribute:
    return ast.copy_location(ast.Attribute(owner, name, ast.Load()), owner)


def as_attribute(cx: Context, node: ast.expr) -> ast.Attribute | None:
    """`layers[0]`, `heads["box"]` and `getattr(self, name)` are attributes by another spelling."""
    match node:
        case ast.Subscript(owner, index) if (info := class_of(cx, owner)) and info.built.container:
            key, items = value_of(cx, index), info.items
            if type(key) is int and not info.built.container.endswith("Dict") and -len(items) <= key < len(items):
                key = items[key]
            return ast.copy_location(member(owner, key), node) if type(key) is str and key in items else None
        case ast.Call(ast.Name("getattr"), [owner, written], []) if class_of(cx, owner):
            name = value_of(cx, written)
            return ast.copy_location(member(owner, name), node) if type(name) is str else None
    return None


def constant_attribute(cx: Context, info: ConcreteClass, name: str) -> Any:
    if type(info.members.get(name)) is Property:
        return OPEN
    if name not in info.values:
        return value if is_immutable(value := info.members.get(name, OPEN)) else OPEN
    assert isinstance(cx.session, BaseModelSession)
    is_steady = name not in info.written.assigned
    if cx.session.folds_attributes and is_steady and is_immutable(info.values[name]):
        info.built.constants.add(name)
    return info.values[name] if name in info.built.constants else OPEN


def value_of(cx: Context, node: ast.expr) -> Any:
    """A number, flag, string or tuple of them, or else `OPEN`."""
    match node:
        case ast.Constant(value):
            return value
        case ast.Name(name) if (binding := _binding(cx, name)) and type(binding.meaning) is Fixed:
            return binding.meaning.value
        case ast.Attribute(owner, name) if info := class_of(cx, owner):
            return constant_attribute(cx, info, name)
        case ast.Call(ast.Name("len"), [owner], []) if (info := class_of(cx, owner)) and info.built.container:
            return OPEN if info.is_open else len(info.items)
        case ast.Call(ast.Name("str"), [part], []) | ast.FormattedValue(part, -1, None):
            return _applied(cx, str, part)
        case ast.Tuple(items) | ast.List(items):
            return _applied(cx, lambda *values: values, *items)
        case ast.JoinedStr(parts):
            return _applied(cx, lambda *texts: "".join(texts), *parts)
        case ast.Compare(left, [ast.In() | ast.NotIn() as kind], [right]) if info := class_of(cx, right):
            is_table = info.built.container.endswith("Dict") and not info.is_open
            return _applied(cx, lambda key: _OPERATORS[type(kind)](key, info.items), left) if is_table else OPEN
        case ast.Compare(left, [kind], [right]) if type(kind) in _OPERATORS:
            return _applied(cx, _OPERATORS[type(kind)], left, right)
        case ast.BinOp(left, kind, right) if type(kind) in _OPERATORS:
            return _applied(cx, lambda *values: _arithmetic(type(kind), values), left, right)
        case ast.UnaryOp(ast.USub(), operand):
            return _applied(cx, operator.neg, operand)
    return OPEN


def _arithmetic(kind: type, values: tuple[Any, ...]) -> Any:
    is_small = all(type(value) is int and abs(value) < 2**31 for value in values)
    is_text = kind is ast.Add and all(type(value) is str and len(value) < 256 for value in values)
    return _OPERATORS[kind](*values) if is_small or is_text else OPEN


def _applied(cx: Context, function: Callable[..., Any], *nodes: ast.expr) -> Any:
    values = []
    for node in nodes:
        values.append(value_of(cx, node))
        if values[-1] is OPEN:
            return OPEN
    try:
        return function(*values)
    except (TypeError, ZeroDivisionError):  # The usual rule words it.
        return OPEN


def _members(info: ConcreteClass, owner: ast.expr, view: str) -> list[Item] | None:
    is_table = info.built.container.endswith("Dict")
    listed = info.items if info.built.container else []
    if view.endswith("children"):
        listed = [name for name, child in info.children.items() if child.cls.is_module]
    elif not info.built.container or (view and not is_table):
        return None
    if view in ("items", "named_children"):
        return [[Fixed(name), member(owner, name)] for name in listed]
    return [Fixed(name) if is_table and view in ("", "keys") else member(owner, name) for name in listed]


def first_of(cx: Context, node: ast.expr) -> Item | None:
    """For `next`, by which eager code finds a dtype or a device."""
    match node:
        case ast.Call(ast.Attribute(owner, "parameters"), [], []) if info := class_of(cx, owner):
            return next(_parameters(info, owner), None)
    return None


def _parameters(info: ConcreteClass, owner: ast.expr) -> Iterator[Item]:
    yield from (member(owner, name) for name in info.built.parameters if info.values[name] is not None)
    for name, child in info.children.items():
        yield from _parameters(child, member(owner, name))


def is_unknown(cx: Context, node: ast.expr) -> bool:
    """Whether it mentions a container whose members a check does not know."""
    found = (class_of(cx, part) for part in ast.walk(node) if isinstance(part, ast.expr))
    return any(info and info.built.container and info.is_open for info in found)


def items_of(cx: Context, node: ast.expr) -> list[Item] | None:
    """None unless it goes through submodules, or through a range of constants where attributes are folded."""
    if info := class_of(cx, node):
        return _members(info, node, "")
    match node:
        case ast.Call(
            ast.Attribute(owner, "items" | "keys" | "values" | "children" | "named_children" as view), [], []
        ):
            return _members(info, owner, view) if (info := class_of(cx, owner)) else None
        case ast.Subscript(owner, ast.Slice() as cut) if (items := items_of(cx, owner)) is not None:
            ends = [value_of(cx, end) if end else None for end in (cut.lower, cut.upper, cut.step)]
            return items[slice(*ends)] if all(type(end) in (int, type(None)) for end in ends) and ends[2] != 0 else None
        case ast.Call(callee, [first, *rest]):
            return _items_of_call(cx, names.path_of(cx, callee) or "", node, first, rest)
    return None


def _items_of_call(cx: Context, path: str, node: ast.Call, first: ast.expr, rest: list[ast.expr]) -> list[Item] | None:
    assert isinstance(cx.session, BaseModelSession)
    if path == "builtins.range" and cx.session.folds_attributes:
        rounds = _applied(cx, lambda *ends: range(*ends) if ends[2:] != (0,) else OPEN, *node.args)
        return None if rounds is OPEN or rounds[MOST_ROUNDS:] else [Fixed(index) for index in rounds]
    if path == "builtins.zip":
        columns = [items_of(cx, source) for source in node.args]
        if (count := min((len(column) for column in columns if column is not None), default=None)) is None:
            return None
        return [
            [Row(source, at) if column is None else column[at] for source, column in zip(node.args, columns)]
            for at in range(count)
        ]
    if path not in ("builtins.enumerate", "builtins.reversed", "builtins.list", "builtins.tuple"):
        return None
    start = next((value_of(cx, given) for given in (*rest, *(keyword.value for keyword in node.keywords))), 0)
    if (items := items_of(cx, first)) is None or type(start) is not int:
        return None
    if path == "builtins.enumerate":
        return [[Fixed(index), item] for index, item in enumerate(items, start)]
    return items[::-1] if path == "builtins.reversed" else items
