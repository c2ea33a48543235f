"""The classes of an archive. Every attribute is declared in the body, and no class derives from another."""

from __future__ import annotations

import ast
import re

from ndscript.frontend import ir
from ndscript.frontend.archives.catalogue import Entry
from ndscript.frontend.archives.state import BaseArchiveSession, Declaration
from ndscript.frontend.checker import classes, folding, typing_forms
from ndscript.frontend.checker.context import Context
from ndscript.frontend.checker.definitions import ClassInfo, Routine
from ndscript.typesys import types
from ndscript.typesys.types import ClassType, EnumType, InterfaceType, NamedTupleType, NamedType, Type

_ATTRIBUTE = re.compile(r'\s+(?:(\w+) *: *|__annotations__\["([0-9]+)"\] = (?=__torch__[\w.]+$))(.+)')
CONSTANT = re.compile(r"\s+(\S+) *: *Final\[(.+?)\] *= *(.+)")
_LISTS = ("__parameters__", "__buffers__", "__forward_pre_hooks__", "__forward_hooks__", "__annotations__")
_TRANSIENT = "__transient__"  # The buffers that a state dict leaves out. Only an exported program has any.
_KINDS: dict[str | None, type[ClassType | NamedTupleType | InterfaceType]] = {
    **dict.fromkeys(["", "Module"], ClassType),
    **dict.fromkeys(["Interface", "ModuleInterface"], InterfaceType),
    "NamedTuple": NamedTupleType,
}


class ArchivedClass(ClassInfo):
    def __init__(self, type_: NamedType, entry: Entry, origin: str) -> None:
        super().__init__(type_, entry.file, entry.file.line_span(entry.lines.first), f"{entry.name}#{origin}")
        self.final = True
        self.entry = entry
        self.is_module = entry.base == "Module"
        self.declarations, self.method_lines = entry.members()
        self.constant_lines: dict[str, int] = {}  # `eps : Final[float] = 0.001`, which is parsed only if it is read.
        self.lists: dict[str, list[str]] = {name: [] for name in _LISTS}
        self.routines: dict[str, Routine] = {}  # The methods whose headers have been read.

    @property
    def attributes(self) -> dict[str, Type]:
        return self.type.attributes if isinstance(self.type, ClassType) else {}

    @property
    def text(self) -> str:
        return "\n".join(self.entry.file.source.lines[self.entry.lines.first - 1 : self.entry.lines.last])

    def member_names(self) -> set[str]:
        return {*self.attributes, *self.method_lines, *self.constant_lines}


def new_class(session: BaseArchiveSession, cx: Context, entry: Entry) -> ArchivedClass:
    """The class without its members, which may mention it."""
    if entry.base == "Enum":
        return ArchivedClass(_enum(session, cx, entry), entry, session.origin)
    if entry.base not in _KINDS:
        cx.unsupported(f"deriving from `{entry.base}`", entry.file.line_span(entry.lines.first))
    return ArchivedClass(_KINDS.get(entry.base, ClassType)(entry.name), entry, session.origin)


def _enum(session: BaseArchiveSession, cx: Context, entry: Entry) -> EnumType:
    values: dict[str, int | float | str] = {}
    for number in entry.members()[0]:
        match session.parsed_line(entry.file, number):
            case ast.Assign([ast.Name(name)], node) if not name.startswith("_") and name != "mro":
                if type(value := _folded(cx, node)) in (int, float, str):
                    values[name] = value  # type: ignore[assignment]
                    continue
        cx.report("invalid-class", "this is no member of an enum", entry.file.line_span(number))
    kinds = {folding.type_of(value) for value in values.values()}
    return EnumType(entry.name, types.UnionType(kinds) if kinds else types.INT, values.items())


def _folded(cx: Context, node: ast.expr) -> object:
    try:
        return folding.fold(cx, node)
    except folding.NotConstantError:
        return None


def read_members(session: BaseArchiveSession, cx: Context, info: ArchivedClass) -> None:
    file = info.entry.file
    for number in () if isinstance(info.type, EnumType) else info.declarations:
        line, span = file.source.line(number), file.line_span(number)
        if isinstance(info.type, NamedTupleType):
            match session.parsed_line(file, number):
                case ast.AnnAssign(ast.Name(name), annotation, default):
                    classes.add_field(cx, info, name, annotation, default, span)
                case _:
                    cx.report("invalid-class", "this is no field of a named tuple", span)
        elif constant := CONSTANT.match(line):
            info.constant_lines[constant[1]] = number
        # A few lines, such as `training : bool`, make up most of all classes.
        elif found := session.known_lines.get(line) or _declaration(session, cx, info, number):
            session.known_lines[line] = found
            if isinstance(found.meaning, list):
                info.lists[found.name] = found.meaning
            else:
                info.attributes[found.name] = found.meaning
                info.declared[found.name] = ir.Annotation(found.meaning, span)


def _declaration(session: BaseArchiveSession, cx: Context, info: ArchivedClass, number: int) -> Declaration | None:
    file = info.entry.file
    if found := _ATTRIBUTE.fullmatch(file.source.line(number)):  # Its name may be a keyword.
        written = session.parsed_text(found[3], file.line_span(number))
        return Declaration(found[1] or found[2], typing_forms.plain_type(cx, written)) if written else None
    match session.parsed_line(file, number):
        case ast.Assign([ast.Subscript(ast.Name("__annotations__"), ast.Constant(str(name)))], written):
            return Declaration(name, typing_forms.plain_type(cx, written))
        case ast.Assign([ast.Name(name)], value) if name in (*_LISTS, _TRANSIENT):
            names = _folded(cx, value)
            if isinstance(names, list) and all(isinstance(item, str) for item in names):
                return Declaration(name, names)
        case ast.Pass() | None:
            return None
    cx.unsupported("this statement in the body of a class", file.line_span(number))
    return None
