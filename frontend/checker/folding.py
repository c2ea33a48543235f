"""The constants at the top of a file and default values, and their types. They are Python's: `2 ** 3` is an int.

Literals, names and plain arithmetic are read here, so most scripts never import the evaluator, which gets the rest.
"""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from ndscript.frontend import ir, vocabulary
from ndscript.frontend.checker.context import LITERAL_TYPES, Context
from ndscript.frontend.checker.entities import Builtin
from ndscript.frontend.checker.entities import NotConstantError as NotConstantError
from ndscript.frontend.checker.names import local_owner, path_of, resolve
from ndscript.frontend.checker.syntax_nodes import Folded, Fresh, Known
from ndscript.frontend.constants import Device, Member
from ndscript.frontend.modules.index import Assigned
from ndscript.frontend.source import Span
from ndscript.typesys import types
from ndscript.typesys.relations import is_subtype, join
from ndscript.typesys.types import Type

_ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Pow: operator.pow,
}
_FROM_TEXT: dict[str | None, Callable[[str], Any]] = {"builtins.float": float, "torch.device": Device}
_DISPLAYS: dict[type, type] = {ast.Tuple: tuple, ast.List: list, ast.Set: set}


class _NotPlainError(Exception):
    pass


_NOT_PLAIN = (_NotPlainError, ArithmeticError, TypeError, ValueError)


def fold(cx: Context, node: ast.expr) -> Any:
    """The value of a constant expression. Raises `NotConstantError`."""
    try:
        with suppress(*_NOT_PLAIN):
            return _plain(cx, node)
        from ndscript.frontend.checker import evaluated

        value = evaluated.value_of(cx.session, cx.module, node, cx.before, _beyond_the_file(cx, node))
        return evaluated.bounded_constant(cx.session, value)
    except NotConstantError as error:
        error.span = error.span or cx.span(node)
        raise


def _plain(cx: Context, node: ast.expr | None) -> Any:
    match node:
        case ast.Constant(value) if type(value) in (*LITERAL_TYPES, np.ndarray):
            return value
        case Folded():
            return node.value
        case ast.Name() | ast.Attribute():
            return _named(cx, node)
        case ast.Tuple(items) | ast.List(items) | ast.Set(items):
            return _DISPLAYS[type(node)]([_item(cx, item) for item in items])
        case ast.Dict(keys, values):
            return {_item(cx, key): _item(cx, item) for key, item in zip(keys, values)}
        case ast.UnaryOp(ast.USub(), operand):
            return -_number(cx, operand)
        case ast.BinOp(left, kind, right) if type(kind) in _ARITHMETIC:
            one, other = _number(cx, left), _number(cx, right)
            if type(kind) is not ast.Pow or abs(other) <= 64:
                return _ARITHMETIC[type(kind)](one, other)
        case ast.Call(callee, [ast.Constant(str() as text)], []) if convert := _FROM_TEXT.get(path_of(cx, callee)):
            with suppress(RuntimeError):  # No such device.
                return convert(text)
    raise _NotPlainError


def _item(cx: Context, node: ast.expr | None) -> Any:
    """Containers that name one another could hold billions of items, so they share a budget."""
    value = _plain(cx, node)
    waiting = [value] if isinstance(node, ast.Name | ast.Attribute) else []
    while waiting and cx.session.folding_budget >= 0:
        if type(part := waiting.pop()) in (tuple, list, set, dict):
            waiting += part.items() if type(part) is dict else part
            cx.session.folding_budget -= 4 * len(part)
    if waiting:
        raise NotConstantError("the file's constants are too large")
    return value


def _number(cx: Context, node: ast.expr) -> Any:
    value = _plain(cx, node)
    if type(value) not in (float, complex) and not (type(value) is int and value.bit_length() <= 64):
        raise _NotPlainError
    return value


def _class_constant(cx: Context, node: ast.expr) -> Assigned | None:
    """The body of a class sees the constants above in it."""
    found = cx.owner.constants.get(node.id) if isinstance(node, ast.Name) and cx.owner and not cx.syntax else None
    return found if found and (found.value.end_lineno or 0) < node.lineno else None


def _named(cx: Context, node: ast.Name | ast.Attribute) -> Any:
    entity = _class_constant(cx, node) or resolve(cx, node)
    if isinstance(entity, Builtin) and entity.path in vocabulary.CONSTANTS:
        return vocabulary.CONSTANTS[entity.path]
    if isinstance(entity, Assigned):
        return assigned_value(cx, entity)
    if isinstance(node, ast.Attribute) and (info := cx.session.class_named(resolve(cx, node.value))):
        if isinstance(info.type, types.EnumType) and node.attr in info.type.values:
            return Member(info.type, node.attr)
        if found := info.find("constants", node.attr):
            return assigned_value(cx, found)
    raise _NotPlainError


def _beyond_the_file(cx: Context, node: ast.expr) -> dict[str, Any]:
    """The constants that `node` reads from the class around it, or from a program that is running."""
    known = {}
    parts = list(ast.walk(node))
    own = {part.id for part in parts if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store)}
    for part in parts:
        if isinstance(part, Known | Fresh | Folded):
            raise NotConstantError("it is made when the script runs")
        if isinstance(part, ast.Name) and part.id not in own:
            if local_owner(cx, part.id):
                raise NotConstantError(f"`{part.id}` is not a constant")
            found = _class_constant(cx, part) or (cx.module.is_running and cx.module.lookup(part.id, cx.before))
            if isinstance(found, Assigned) and (found.position == len(cx.module.pieces) or _class_constant(cx, part)):
                known[part.id] = assigned_value(cx, found)
    return known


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
            values[assigned] = _last_value(home, assigned)
        except NotConstantError as error:
            values[assigned] = error
    if isinstance(values[assigned], NotConstantError):
        raise NotConstantError(values[assigned].reason, values[assigned].span)
    return values[assigned]


def _last_value(cx: Context, assigned: Assigned) -> Any:
    """A function that the top of the file calls may change a name after its assignment."""
    module, node = assigned.module, assigned.value
    is_global = assigned.position < len(module.pieces) and module.lookup(assigned.name) is assigned
    try:
        value = _unpacked(_plain(cx, node), assigned.path)
    except _NOT_PLAIN:
        if not is_global or _beyond_the_file(cx, node):
            return _unpacked(fold(cx, node), assigned.path)
        return _left_by_file(cx, assigned)
    if is_global and not module.source.built_in and module.may_change(assigned.name, type(value) in (list, dict, set)):
        with suppress(NotConstantError):
            return _left_by_file(cx, assigned)
    return value


def _left_by_file(cx: Context, assigned: Assigned) -> Any:
    from ndscript.frontend.checker import evaluated

    try:
        return evaluated.bounded_constant(cx.session, evaluated.global_value(cx.session, cx.module, assigned.name))
    except NotConstantError as error:
        error.span = error.span or cx.span(assigned.value)
        raise


def _unpacked(value: Any, path: tuple[int, ...]) -> Any:
    for index in path:
        if not isinstance(value, tuple | list | str) or index >= len(value):
            raise NotConstantError("there are too few values to unpack")
        value = value[index]
    return value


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
    if kind in LITERAL_TYPES or kind is np.ndarray:
        return LITERAL_TYPES.get(kind, types.TENSOR)
    for member in types.members_of(hint) if kind is dict and hint else ():
        if isinstance(member, types.TypedDictType) and member.required <= value.keys() <= member.fields.keys():
            if all(is_subtype(type_of(item, member.fields[key]), member.fields[key]) for key, item in value.items()):
                return member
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
    if type(value) is dict and isinstance(wanted, types.TypedDictType):
        floated = {key: _floated(item, wanted.fields.get(key)) for key, item in value.items()}
        return value if all(floated[key] is item for key, item in value.items()) else floated
    if type(value) is dict and isinstance(wanted, types.DictType) and wanted.value is types.FLOAT:
        return {key: _floated(item, types.FLOAT) for key, item in value.items()}
    return value


def constant(value: Any, span: Span, hint: Type | None = None) -> ir.Constant:
    value = _floated(value, hint)
    return ir.Constant(type_of(value, hint), span, value)
