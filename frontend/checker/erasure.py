"""The last step of a check: the types that only the checker tells apart become those that a run has.

A dtype becomes its number, and a numpy array a tensor. Since a number cannot say that it is a dtype, each value that is
about to become text is first given the places of its dtypes, from its type.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable
from copy import copy
from dataclasses import fields
from functools import cache
from itertools import chain
from operator import attrgetter
from typing import Any

from ndscript.frontend import ir, vocabulary
from ndscript.frontend.checker import conversion
from ndscript.frontend.checker.context import BaseSession, Context, literal
from ndscript.frontend.constants import NamedDtype
from ndscript.frontend.diagnostics import Diagnostic
from ndscript.typesys import types
from ndscript.typesys.relations import FIXED_TUPLES, contains
from ndscript.typesys.types import ANY, DTYPE, Type

_RUN_TIME_TYPES: dict[Type, Type] = {DTYPE: types.INT, vocabulary.ARRAY: types.TENSOR}
_TEXTS = {
    *(f"aten::{name}" for name in ("str", "format")),
    *(f"ndscript::{name}" for name in ("repr", "ascii", "format_value", "format_fields", "print")),
}
_CONTAINERS = (types.ListType, types.SetType, types.DictType, types.VariadicTupleType, types.SequenceType)
_TYPED_FIELDS: dict[type, tuple[str, ...]] = {
    **dict.fromkeys([*ir.Expression.__subclasses__(), ir.Parameter], ("type",)),
    ir.IsInstance: ("tested",),
    ir.With: ("entered",),
    ir.Function: ("result",),
}
_DEEPEST = 20  # A named tuple may contain itself.


def erase(session: BaseSession) -> list[Diagnostic]:
    """Gives the errors about what cannot be shown."""
    if session.editing:  # An editor shows the types that the author knows.
        session.editing.expressions = {node: copy(checked) for node, checked in session.editing.expressions.items()}
    nodes, cx, eraser = _everything(session.program), session.top_level(session.main), _Eraser()
    cx.diagnostics = []
    revealed = [(node, node.value.type) for node in nodes[ir.Reveal]]
    for node in nodes[ir.OperatorCall]:
        if (name := node.operator.schema.name) in _TEXTS:
            node.arguments = [_shown(cx, value) for value in node.arguments]
        elif name == "ndscript::percent_format":
            node.arguments[1] = _each_shown(cx, node.arguments[1])
    for node in nodes[ir.New]:
        node.arguments = [_shown(cx, value) for value in node.arguments]
    for kind, listed in nodes.items():
        eraser.nodes(kind, listed)
    for named in [*session.program.classes, *filter(None, session.typed_dicts.values())]:
        eraser.members(named)
    for node, type_ in revealed:
        if node.value.type is not type_:
            node.value = ir.Cast(type_, node.value.span, node.value)
    return cx.diagnostics


def at_run_time(type_: Type) -> Type:
    return _Eraser()._type(type_)


@cache
def _fields_holding(kind: type, words: str) -> list[tuple[Callable[[Any], Any], bool]]:
    """A getter for each field whose annotation has one of `words`, and whether that is a list."""
    written = ((part.name, str(part.type)) for part in fields(kind))
    return [(attrgetter(name), text.startswith(("list", "Body"))) for name, text in written if re.search(words, text)]


def _everything(program: ir.Program) -> defaultdict[type, list[Any]]:
    """Each function, parameter and node once, by class. Every check pays for this, so it goes a level at a time."""
    found, level, seen = defaultdict[type, list[Any]](list), set[Any](program.functions), {None}
    while level := level - seen:
        seen |= level
        groups = defaultdict[type, list[Any]](list)
        for node in level:
            groups[type(node)].append(node)
        level = set()
        for kind, nodes in groups.items():
            found[kind] += nodes
            for get, is_list in _fields_holding(kind, "Expression|Body|Arm|Handler|Function|Parameter"):
                level.update(chain.from_iterable(map(get, nodes)) if is_list else map(get, nodes))
    return found


def _places(type_: Type, depth: int = 0) -> Type:
    """As much of `type_` as leads to its dtypes, with `Any` for the rest."""
    if depth > _DEEPEST or not isinstance(type_, (*FIXED_TUPLES, *_CONTAINERS, types.UnionType)):
        return DTYPE if type_ is DTYPE else ANY
    is_fixed = isinstance(type_, FIXED_TUPLES)
    inner = type_.elements if isinstance(type_, FIXED_TUPLES) else type_.parts
    parts = [_places(part, depth + 1) for part in inner]
    if all(part is ANY for part in parts):
        return ANY
    if isinstance(type_, types.UnionType):
        return types.UnionType(part for part in parts if part is not ANY)
    return types.TupleType(parts) if is_fixed else type_.with_parts(parts)


def _shown(cx: Context, value: ir.Expression) -> ir.Expression:
    if isinstance(value, ir.Collection | ir.Dictionary) and value.type.parts[-1:] == (ANY,):
        value.items = [_shown(cx, item) for item in value.items]  # The arguments of `print`, each with its own type.
        return value
    if isinstance(value, ir.Spread):
        return ir.Spread(value.type, value.span, _shown(cx, value.value)) if _places(value.type) is not ANY else value
    if contains(value.type, lambda part: part is vocabulary.ARRAY):
        cx.unsupported("the text of a numpy array", value.span, help="show the tensor instead")
    if (places := _places(value.type)) is ANY:
        return value
    return conversion.primitive(cx, "ndscript::named_dtypes", ANY, value.span, value, literal(str(places), value.span))


def _each_shown(cx: Context, values: ir.Expression) -> ir.Expression:
    """The right side of `%`, where a tuple that is written out stays one."""
    if not (isinstance(values, ir.Collection) and type(values.type) is types.TupleType):
        return _shown(cx, values)
    items = [_shown(cx, item) for item in values.items]
    return ir.Collection(types.TupleType(item.type for item in items), values.span, items)


class _Eraser:
    def __init__(self) -> None:
        self._types = dict(_RUN_TIME_TYPES)
        self._values: dict[int, tuple[Any, Any]] = {}  # So that one list stays one list.

    def _type(self, type_: Type) -> Type:
        if type_ not in self._types:
            parts = tuple(map(self._type, type_.parts))
            self._types[type_] = type_ if parts == type_.parts else type_.with_parts(parts)
        return self._types[type_]

    def _value(self, value: Any) -> Any:
        kind = type(value)
        if kind not in (list, tuple, set, dict):
            return int(value) if kind is NamedDtype else value
        if id(value) not in self._values:
            self._values[id(value)] = value, kind(map(self._value, [*value.items()] if kind is dict else value))
        return self._values[id(value)][1]

    def nodes(self, kind: type, nodes: list[Any]) -> None:
        for name in _TYPED_FIELDS.get(kind, ()):
            changing = [type_ for type_ in set(map(attrgetter(name), nodes)) if self._type(type_) is not type_]
            for node in nodes if changing else ():
                setattr(node, name, self._types[getattr(node, name)])
        for node in nodes if _fields_holding(kind, "Annotation") else ():
            if (written := node.annotation) and self._type(written.type) is not written.type:
                node.annotation = written._replace(type=self._type(written.type))
        for node in nodes if kind is ir.Constant else ():
            if type(node.value) in (NamedDtype, list, tuple, set, dict):
                node.value = self._value(node.value)

    def members(self, named: Type) -> None:
        tables = vars(named)
        for table in (tables.get(name, {}) for name in ("attributes", "fields", "methods")):
            table.update({name: self._type(type_) for name, type_ in table.items()})
        if isinstance(named, types.EnumType):
            tables.update(value_type=self._type(named.value_type), values=self._value(named.values))
