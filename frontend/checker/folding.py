"""Working out the constants at the top of a file, and default values. They are Python's: `2 ** 3` is an int.

Nothing is handed to Python to evaluate. Each operation is on a list, and its result is bounded before it is made.
"""

from __future__ import annotations

import ast
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

from ndscript.frontend import ir, vocabulary
from ndscript.frontend.checker.context import LITERAL_TYPES, Context
from ndscript.frontend.checker.entities import Builtin
from ndscript.frontend.checker.names import path_of, resolve
from ndscript.frontend.checker.syntax_nodes import Folded
from ndscript.frontend.constants import Device, Member
from ndscript.frontend.modules.index import Assigned
from ndscript.frontend.source import Span
from ndscript.typesys import types
from ndscript.typesys.relations import is_subtype, join
from ndscript.typesys.types import Type

MAX_ITEMS, MAX_BITS, MAX_DEPTH = 1_000_000, 4096, 40

_BINARY: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_UNARY: dict[type, Callable[[Any], Any]] = {
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
    ast.Not: operator.not_,
}
_TURN_COST = 20
_METHODS = {
    **dict.fromkeys(["split", "lower", "upper", "strip"], str),
    **dict.fromkeys(["keys", "values", "items"], dict),
}
_SLOW_MATH = {"factorial", "comb", "lcm"}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{f"builtins.{f.__name__}": f for f in (int, float, bool, complex, len, abs, min, max, ord, chr, sorted)},
    **{f"builtins.{f.__name__}": f for f in (list, tuple, set, dict)},
    **{f"math.{name}": getattr(math, name) for name in vocabulary.MATH_FUNCTIONS - _SLOW_MATH},
    "builtins.frozenset": set,
    "builtins.round": lambda number, digits=None: round(number, digits and max(min(digits, 400), -400)),
    "builtins.sum": lambda items: sum(items),
    "builtins.range": lambda *bounds: list(_bounded(range(*bounds))),
    "builtins.enumerate": lambda items, start=0: list(enumerate(items, start)),
    "builtins.zip": lambda *sources: list(zip(*sources)),
    "torch.device": Device,
    "torch.Size": list,
}


class NotConstantError(Exception):
    def __init__(self, reason: str, span: Span | None = None) -> None:
        self.reason, self.span = reason, span


def _bounded(items: Any) -> Any:
    if len(items) > MAX_ITEMS:
        raise NotConstantError(f"it would have more than {MAX_ITEMS} items")
    return items


def _weight(value: Any, budget: int, depth: int = 0) -> int:
    """How many values `value` would hold if written out, counting no further than `budget`."""
    if depth > MAX_DEPTH:
        return budget + 1
    if type(value) is str:
        return 1 + len(value) // 8
    total = 1
    for item in (
        [*value, *value.values()] if type(value) is dict else value if type(value) in (list, tuple, set) else ()
    ):
        total += _weight(item, budget - total, depth + 1)
        if total > budget:
            break
    return total


def _binary(kind: type, left: Any, right: Any) -> Any:
    for items, count in ((left, right), (right, left)):
        if kind is ast.Mult and isinstance(items, str | list | tuple) and isinstance(count, int):
            _bounded(range(min(len(items) * count, MAX_ITEMS + 1)))
    if isinstance(left, int) and isinstance(right, int):
        growth = right * (left.bit_length() - 1) if kind is ast.Pow else right if kind is ast.LShift else 0
        if max(growth, left.bit_length(), right.bit_length()) > MAX_BITS:
            raise NotConstantError("it is far too large for an int")
    if kind is ast.Mod and isinstance(left, str):
        raise NotConstantError("it formats a string")
    return _BINARY[kind](left, right)


def fold(cx: Context, node: ast.expr) -> Any:
    """The value of a constant expression. Raises `NotConstantError`."""
    try:
        cx.session.folding_budget -= 4 * bool(cx.folded)
        value = _evaluate(cx, node)
        if isinstance(value, str | list | tuple | set | dict):
            cx.session.folding_budget -= _weight(value, cx.session.folding_budget)
            if cx.session.folding_budget < 0:
                raise NotConstantError("the file's constants are too large")
    except NotConstantError as error:
        error.span = error.span or cx.span(node)
        raise
    except (ArithmeticError, LookupError, TypeError, ValueError, RuntimeError) as error:
        raise NotConstantError(f"working it out fails: {str(error)[:80]}", cx.span(node)) from None
    return value


def _items(cx: Context, nodes: list[ast.expr]) -> list[Any]:
    items: list[Any] = []
    for node in nodes:
        items += fold(cx, node.value) if isinstance(node, ast.Starred) else [fold(cx, node)]
    return items


def _evaluate(cx: Context, node: ast.expr) -> Any:
    match node:
        case ast.Constant(value) if type(value) in LITERAL_TYPES:
            return value
        case Folded():
            return node.value
        case ast.Name(name) if name in cx.folded:
            return cx.folded[name]
        case ast.Name(name) if cx.owner and not cx.syntax and _is_earlier(cx.owner.constants.get(name), node):
            return assigned_value(cx, cx.owner.constants[name])
        case ast.JoinedStr(parts):
            return _bounded("".join(fold(cx, part) for part in parts))
        case ast.FormattedValue(field, -1, None) if type(shown := fold(cx, field)) in LITERAL_TYPES:
            return str(shown)
        case ast.ListComp(item, clauses) | ast.GeneratorExp(item, clauses) | ast.SetComp(item, clauses):
            return (set if isinstance(node, ast.SetComp) else list)(fold(cx, item) for _ in _turns(cx, clauses))
        case ast.DictComp(key, item, clauses):
            return {fold(cx, key): fold(cx, item) for _ in _turns(cx, clauses)}
        case ast.Call(ast.Attribute(owner, method), arguments, []) if (
            method in _METHODS and resolve(cx, node.func) is None
        ):
            receiver = fold(cx, owner)
            if type(receiver) is _METHODS[method]:
                result = getattr(receiver, method)(*_items(cx, arguments))
                return list(result) if type(receiver) is dict else result
        case ast.Name() | ast.Attribute():
            return _named(cx, node)
        case ast.Tuple(items):
            return tuple(_items(cx, items))
        case ast.List(items):
            return _items(cx, items)
        case ast.Set(items):
            return set(_items(cx, items))
        case ast.Dict(keys, values):
            entries: dict[Any, Any] = {}
            for label, entry in zip(keys, values):
                entries |= fold(cx, entry) if label is None else {fold(cx, label): fold(cx, entry)}
            return entries
        case ast.UnaryOp(kind, operand):
            return _UNARY[type(kind)](fold(cx, operand))
        case ast.BinOp(left, kind, right) | ast.Compare(left, [kind], [right]) if type(kind) in _BINARY:
            return _binary(type(kind), fold(cx, left), fold(cx, right))
        case ast.BoolOp(kind, [*firsts, last]):
            for item in firsts:
                if bool(value := fold(cx, item)) is isinstance(kind, ast.Or):
                    return value
            return fold(cx, last)
        case ast.IfExp(test, then, otherwise):
            return fold(cx, then if fold(cx, test) else otherwise)
        case ast.Subscript(owner, index):
            return fold(cx, owner)[fold(cx, index)]
        case ast.Slice(start, stop, step):
            return slice(*(part and fold(cx, part) for part in (start, stop, step)))
        case ast.Call(callee, arguments, keywords) if (path := path_of(cx, callee)) in _FUNCTIONS:
            named = {keyword.arg or "**": fold(cx, keyword.value) for keyword in keywords}
            return _FUNCTIONS[path](*_items(cx, arguments), **named)
    raise NotConstantError("it would take running the file to know it")


def _is_earlier(assigned: Assigned | None, node: ast.expr) -> bool:
    """The body of a class sees the constants above in it."""
    return assigned is not None and (assigned.value.end_lineno or 0) < node.lineno


def _turns(cx: Context, clauses: list[ast.comprehension]) -> Iterator[None]:
    """Goes through a comprehension, with its names in `cx.folded` at each turn."""
    if not clauses:
        yield
        return
    around = dict(cx.folded)
    try:
        for item in fold(cx, clauses[0].iter):
            _bind(cx, clauses[0].target, item)
            if all(fold(cx, test) for test in clauses[0].ifs):
                yield from _turns(cx, clauses[1:])
    finally:
        cx.folded = around


def _bind(cx: Context, target: ast.expr, value: Any) -> None:
    cx.session.folding_budget -= _TURN_COST
    if isinstance(target, ast.Name):
        cx.folded[target.id] = value
    elif isinstance(target, ast.Tuple | ast.List):
        for part, item in zip(target.elts, value, strict=True):
            _bind(cx, part, item)
    if cx.session.folding_budget < 0 or not isinstance(target, ast.Name | ast.Tuple | ast.List):
        raise NotConstantError("its comprehension is too long or too involved")


def _named(cx: Context, node: ast.Name | ast.Attribute) -> Any:
    entity = resolve(cx, node)
    if isinstance(entity, Builtin) and entity.path in vocabulary.CONSTANTS:
        return vocabulary.CONSTANTS[entity.path]
    if isinstance(entity, Assigned):
        return assigned_value(cx, entity)
    if isinstance(node, ast.Attribute) and (info := cx.session.class_named(resolve(cx, node.value))):
        if isinstance(info.type, types.EnumType) and node.attr in info.type.values:
            return Member(info.type, node.attr)
        if found := info.find("constants", node.attr):
            return assigned_value(cx, found)
    raise NotConstantError(f"`{cx.span(node).text[:60]}` is not a constant")


def assigned_value(cx: Context, assigned: Assigned) -> Any:
    """Worked out once for a unit, so that a list among the constants is one list."""
    values = cx.session.constants
    if assigned not in values:
        values[assigned] = NotConstantError(f"`{assigned.name}` is defined through itself")
        try:
            home = cx.session.top_level(assigned.module, assigned.position)
            home.owner = next(
                (info for info in cx.session.infos.values() if info.constants.get(assigned.name) is assigned), None
            )
            value = fold(home, assigned.value)
            for index in assigned.path:
                if not isinstance(value, tuple | list | str) or index >= len(value):
                    raise NotConstantError("there are too few values to unpack")
                value = value[index]
            values[assigned] = value
        except NotConstantError as error:
            values[assigned] = error
    if isinstance(values[assigned], NotConstantError):
        raise NotConstantError(values[assigned].reason, values[assigned].span)
    return values[assigned]


def _joined(values: Any, hint: Type | None, empty: Type) -> Type:
    found = list(dict.fromkeys(type_of(value, hint) for value in values))
    if hint and all(is_subtype(item, hint) for item in found):
        return hint
    result = found[0] if found else empty
    for item in found[1:]:
        result = join(result, item)
    return result


def type_of(value: Any, hint: Type | None = None) -> Type:
    """The type of a folded value. `hint` settles it for a container that is empty, or whose items fit the hint."""
    kind = type(value)
    if kind is int and not -(2**63) <= value < 2**63:
        raise NotConstantError("it does not fit the 64 bits of an int")
    if kind in LITERAL_TYPES:
        return LITERAL_TYPES[kind]
    shapes: dict[type, Any] = {tuple: types.TupleType, list: types.ListType, set: types.SetType, dict: types.DictType}
    parts: Any = next((m.parts for m in types.members_of(hint or types.NEVER) if type(m) is shapes.get(kind)), ())
    if kind is tuple:
        return types.TupleType(map(type_of, value, parts if len(parts) == len(value) else [None] * len(value)))
    first, second = (*parts, None, None)[:2]
    if kind is dict:
        return types.DictType(_joined(value, first, types.STR), _joined(value.values(), second, types.TENSOR))
    if kind in (list, set):
        return shapes[kind](_joined(value, first, types.TENSOR))  # type: ignore[no-any-return]
    if kind is Device or kind is Member:
        return types.DEVICE if kind is Device else value.type
    raise NotConstantError("a script has no type for it")


def _floated(value: Any, hint: Type | None) -> Any:
    """`MEAN: List[float] = [0, 0.5]` holds floats only."""
    if hint is None or not types.members_of(hint):
        return value
    wanted = types.members_of(hint)[0]
    if type(value) is int and wanted is types.FLOAT and not is_subtype(types.INT, hint):
        return float(value)
    if type(value) is list and wanted is types.ListType(types.FLOAT) and int in map(type, value):
        return [_floated(item, types.FLOAT) for item in value]
    if type(value) is dict and isinstance(wanted, types.DictType) and wanted.value is types.FLOAT:
        return {key: _floated(item, types.FLOAT) for key, item in value.items()}
    return value


def constant(value: Any, span: Span, hint: Type | None = None) -> ir.Constant:
    value = _floated(value, hint)
    return ir.Constant(type_of(value, hint), span, value)
