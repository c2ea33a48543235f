"""What the functions of one saved file share: the names of definitions, the spelling of types, and the constants."""

from __future__ import annotations

import keyword
import math
import re
from collections.abc import Callable, Collection, Sequence
from enum import Enum
from itertools import combinations
from typing import Any, NoReturn

from ndscript.frontend import ir
from ndscript.frontend.constants import Device, Member
from ndscript.frontend.ir_walk import walk
from ndscript.frontend.source import Span
from ndscript.runtime.archives.errors import ArchiveError
from ndscript.runtime.core.instances import PLAIN_TYPES
from ndscript.typesys import types
from ndscript.typesys.relations import FIXED_TUPLES, contains, without
from ndscript.typesys.types import ClassType, EnumType, InterfaceType, NamedTupleType, NamedType, Type

ROOT = "PlaceholderModule"
_PLAIN = {
    **{type_: str(type_) for type_ in (*types.NUMBERS, types.STR, types.TENSOR, types.ANY, types.DEVICE)},
    **dict.fromkeys([types.NONE, types.NEVER], "NoneType"),
    types.NUMBER: "number",
    types.DTYPE: "int",
    types.GENERATOR: "Generator",
}
_GENERIC = {
    types.ListType: "List",
    types.VariadicTupleType: "List",
    types.DictType: "Dict",
    types.FutureType: "Future",
    types.UnionType: "Union",
}
_KEYS = (*types.NUMBERS, types.STR, types.DEVICE)
_RESERVED = {
    "__torch__",
    "torch",
    "ops",
    "CONSTANTS",
    "inf",
    "nan",
    "infj",
    "nanj",
    "uninitialized",
    "NoneType",
    "Ellipsis",
}
_CALLED = {"annotate", "unchecked_cast", "isinstance", "range", "print", "fork", "list", "tuple", "dict", "getattr"}
_TYPE_NAMES = {*_PLAIN.values(), *_GENERIC.values(), "Tuple", "Optional"}
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "\t": "\\t"})


def refuse(what: str, span: Span | None = None) -> NoReturn:
    place = f" (at {span.source.name}:{span.line})" if span and not span.source.built_in else ""
    raise ArchiveError(f"TorchScript cannot express {what}{place}")


def is_free(name: str, called: bool = True) -> bool:
    """Whether a variable can have this name. `called` is for a function whose body uses the built-in forms."""
    taken = name in _RESERVED or keyword.iskeyword(name) or (called and (name in _CALLED or name in _TYPE_NAMES))
    return name.isascii() and name.isidentifier() and not taken and not re.fullmatch(r"_\d*", name)


def fresh_name(wish: str, taken: Collection[str]) -> str:
    name = stem = re.sub(r"\W", "_", wish, flags=re.ASCII)
    count = len(taken)
    while name in taken or not is_free(name):
        name, count = f"{stem.strip('_0123456789') or 'v'}_{count}", count + 1
    return name


def has_open_tuple(type_: Type) -> bool:
    return contains(type_, lambda part: isinstance(part, types.VariadicTupleType))


def visible(type_: Type, span: Span | None) -> Type:
    """For a place where a list could be told from the tuple that it stands for."""
    return refuse(f"a value of the type `{types.describe(type_)}`", span) if has_open_tuple(type_) else type_


def quoted(text: str) -> str:
    return f'"{text.translate(_ESCAPES)}"'


def keeps_its_header(method: ir.Function) -> bool:
    """Whether its body can use the parameters by the names that callers know, and be given them all by position."""
    return all(is_free(each.variable.name) and each.kind != "keyword" for each in method.parameters)


def _unified(one: Type, other: Type) -> Type | None:
    """The one type that torch makes of two without a union, if there is any."""
    if isinstance(one, types.TupleType) and isinstance(other, types.TupleType) and len(one.parts) == len(other.parts):
        parts = list(map(_unified, one.parts, other.parts))
        return types.TupleType(filter(None, parts)) if all(parts) else None
    either = types.UnionType([one, other])
    if either in (one, other) or isinstance(either, types.OptionalType):
        return either
    if types.NONE in either.parts and (inner := _unified(without(one, types.NONE), without(other, types.NONE))):
        return types.OptionalType(inner)
    return None


def _with_tuples_merged(union: types.UnionType) -> Type:
    """torch fails on a union of tuples that it can unify, as it can `Tuple[int, None]` and `Tuple[int, int]`."""
    for one, other in combinations([member for member in union.members if isinstance(member, types.TupleType)], 2):
        if merged := _unified(one, other):
            return types.UnionType([*union.members, merged])
    return union


def _mangled(type_: NamedType, built: ir.Built, number: int) -> str:
    """One class of the source may be several here. As in torch, each keeps its name, in a file of its own."""
    home = f"torch.nn.modules.container.{built.container}." if built.container else ""
    return f"{home}___torch_mangle_{number}.{fresh_name(type_.name, ())}"


class Script:
    def __init__(self, program: ir.Program, evaluate: Callable[[ir.Expression], Any]) -> None:
        self.program, self.evaluate = program, evaluate  # That gives the value of a default that is no constant.
        self.texts: dict[str, str] = {}  # By path.
        self.attributes: dict[Type, dict[str, Type]] = {}  # Those that each class declares.
        self.used: set[tuple[Type, str]] = set()  # The attributes that some function reads or assigns.
        self.constants: list[tuple[Type, Any]] = []
        self.classes: dict[NamedType, str] = {}
        self.functions: dict[ir.Function, str] = {}  # Methods too.
        self.owners = {
            function: (type_, name)
            for type_, code in program.classes.items()
            if isinstance(type_, ClassType)
            for name, function in code.methods.items()
        }
        self._names = {ROOT}
        self._open: set[Type] = set()  # The classes whose members are being spelled.
        self._pooled: dict[int, str] = {}

    def spelled(self, type_: Type, span: Span | None = None) -> str:
        if type_ in _PLAIN:
            return _PLAIN[type_]
        if isinstance(type_, NamedType) and type_ in self.program.classes:
            return f"__torch__.{self._class_name(type_, span)}"
        if isinstance(type_, FIXED_TUPLES):
            return f"Tuple[{', '.join(self.spelled(part, span) for part in type_.elements) or '()'}]"
        if isinstance(type_, types.OptionalType):
            return f"Optional[{self.spelled(type_.element, span)}]"
        if isinstance(type_, types.UnionType) and (merged := _with_tuples_merged(type_)) is not type_:
            return self.spelled(merged, span)
        if isinstance(type_, types.TypedDictType):
            refuse(f"`{type_}`, a `TypedDict`", span)
        if isinstance(type_, types.DictType) and type_.key not in _KEYS:
            refuse(f"a dict with keys of `{types.describe(type_.key)}`", span)
        if type(type_) not in _GENERIC or (isinstance(type_, types.UnionType) and has_open_tuple(type_)):
            refuse(f"a value of the type `{types.describe(type_)}`", span)
        return f"{_GENERIC[type(type_)]}[{', '.join(self.spelled(part, span) for part in type_.parts)}]"

    def _class_name(self, type_: NamedType, span: Span | None) -> str:
        if type_ in self._open:
            refuse(f"`{type_}`, a class that contains itself", span)
        if type_ in self.classes:
            return self.classes[type_]
        if built := self.program.classes[type_].built:
            return self.classes.setdefault(type_, _mangled(type_, built, len(self.classes)))
        members: dict[str, Any] = getattr(type_, "attributes", None) or getattr(type_, "fields", {})
        if isinstance(type_, ClassType) and type_.base:
            refuse(f"`{type_}`, a class that derives from another", span)
        if "Flag" in self.program.classes[type_].enum_base:
            refuse(f"`{type_}`, an enum whose members can be combined", span)
        if isinstance(type_, EnumType) and (type_.value_type.parts or not type_.values):
            refuse(f"`{type_}`, an enum whose values are not all of one type", span)
        if isinstance(type_, EnumType) and not all(is_plain(value) for value in type_.values.values()):
            refuse(f"the values of `{type_}`", span)
        if isinstance(type_, NamedTupleType) and not members:
            refuse(f"`{type_}`, a named tuple without fields", span)
        for name in (*members, *getattr(type_, "values", ())):
            if not name.isascii():
                refuse(f"the name `{name}`, which is not ASCII", span)
        self._open.add(type_)
        signatures = type_.methods.values() if isinstance(type_, InterfaceType) else ()
        try:
            for part in (*members.values(), *(part for signature in signatures for part in signature.parts)):
                self.spelled(visible(part, span), span)
        finally:
            self._open.remove(type_)
        self.attributes[type_] = members
        return self.classes.setdefault(type_, self._definition_name(type_.name))

    def is_mixed(self, type_: Type) -> bool:
        """Whether it is an enum whose members are also numbers or strings. In an archive they are only members."""
        code = self.program.classes.get(type_)
        return bool(code and (code.enum_mixin or code.enum_base != "Enum"))

    def _definition_name(self, wish: str) -> str:
        self._names.add(name := fresh_name(wish, self._names))
        return name

    def method_name(self, type_: Type, name: str) -> str:
        """Has the method written."""
        kind, _, plain = name.rpartition(" ")
        written = {"": plain, "set": f"__{plain}_setter"}.get(kind, f"__{plain}_getter")
        if not written.isascii():
            refuse(f"the name `{plain}`, which is not ASCII")
        if isinstance(type_, ClassType):
            self.spelled(type_)
            code = self.program.classes[type_]
            written += "__body" * bool(code.built and not keeps_its_header(code.methods[name]))
            self.functions[code.methods[name]] = written
        return written

    def attribute(self, owner: str, type_: ClassType, name: str, span: Span) -> str:
        self.spelled(type_.attributes[name], span)
        self.used.add((type_, name))
        is_built = self.program.classes[type_].built is not None
        return (
            f"getattr({owner}, {quoted(name)})" if is_built and not is_free(name, called=False) else f"{owner}.{name}"
        )

    def call(self, function: ir.Function, arguments: Sequence[str]) -> str:
        if function in self.owners:
            return f"({arguments[0]}).{self.method_name(*self.owners[function])}({', '.join(arguments[1:])})"
        if function not in self.functions:
            self.functions[function] = self._definition_name(function.name)
        return f"__torch__.{self.functions[function]}({', '.join(arguments)})"

    def reached(self) -> list[ir.Function]:
        """The functions that have been called so far, and the methods that an interface may lead to."""
        wanted = {name for type_ in self.classes if isinstance(type_, InterfaceType) for name in type_.methods}
        for type_ in [type_ for type_ in self.classes if isinstance(type_, ClassType)]:
            for name in wanted & self.program.classes[type_].methods.keys():
                self.method_name(type_, name)
        return list(self.functions)

    def is_behind_an_interface(self, function: ir.Function) -> bool:
        interfaces = (type_ for type_ in self.program.classes if isinstance(type_, InterfaceType))
        return function in self.owners and any(self.owners[function][1] in type_.methods for type_ in interfaces)

    def require_no_recursion(self, start: ir.Function) -> None:
        path, done = {start: iter(self._callees(start))}, set[ir.Function]()
        while path:
            caller = next(reversed(path))
            if (callee := next(path[caller], None)) is None:
                done.add(path.popitem()[0])
            elif callee in path:
                refuse(f"recursion: `{callee.name}` calls itself", callee.span)
            elif callee not in done:
                path[callee] = iter(self._callees(callee))

    def _callees(self, function: ir.Function) -> list[ir.Function]:
        found = []
        for node in walk(function.body):
            if isinstance(node, ir.Call | ir.FunctionValue):
                found.append(node.function)
            elif isinstance(node, ir.MethodCall) and (code := self.program.classes.get(node.arguments[0].type)):
                found += [code.methods[node.name]] if node.name in code.methods else []
        return found

    def default(self, default: ir.Expression, type_: Type) -> str:
        while isinstance(default, ir.Cast):
            default = default.value
        value = default.value if isinstance(default, ir.Constant) else self.evaluate(default)
        return self.constant(value, default.type, default.span, shared=False)

    def literal(self, value: Any) -> str:
        if type(value) is Device:
            return f'torch.device("{value}")'
        if not is_plain(value):
            return self.pooled(value, PLAIN_TYPES[type(value)])
        return quoted(value) if type(value) is str else repr(value)

    def constant(self, value: Any, type_: Type, span: Span, shared: bool = True) -> str:
        """With `shared`, a list or a dict stays one object for all calls, as it is in the IR."""
        if isinstance(value, Member | Enum):
            member = next((part for part in types.members_of(type_) if isinstance(part, EnumType)), type_)
            return f"{self.spelled(value.type if isinstance(value, Member) else member, span)}.{value.name}"
        if type(value) in PLAIN_TYPES:
            return self.literal(value)
        if isinstance(type_, FIXED_TUPLES):
            items = [self.exact(item, part, span) for item, part in zip(value, type_.elements)]
            return self.tuple_of(items, type_, span)
        if isinstance(type_, types.VariadicTupleType) or (isinstance(type_, types.ListType) and not shared):
            items = [self.constant(item, type_.element, span, shared=False) for item in value]
            return f"annotate({self.spelled(type_, span)}, [{', '.join(items)}])"
        self.spelled(visible(type_, span), span)
        return self.pooled(value, type_)

    def exact(self, value: Any, type_: Type, span: Span) -> str:
        """A constant to which torch gives just the type `type_`."""
        text = self.constant(value, type_, span)
        return self.cast(text, type_, span, value is None) if PLAIN_TYPES.get(type(value), type_) is not type_ else text

    def cast(self, text: str, type_: Type, span: Span | None, may_be_none: bool) -> str:
        spelled = self.spelled(type_, span)
        if isinstance(type_, types.OptionalType) and text == "None":
            return f"annotate({spelled}, None)"
        if may_be_none and not isinstance(type_, types.OptionalType | types.NoneType):
            # torch fails on a constant None of any other type, so it must not get to see that this is one.
            return self.hidden(text, type_)
        return f"unchecked_cast({spelled}, {text})"

    def hidden(self, text: str, type_: Type) -> str:
        """The same value, of which torch's optimiser knows only that it is a `type_`."""
        return f"torch.pop(annotate(List[{self.spelled(type_)}], [{text}]))"

    def tuple_of(self, items: Sequence[str], type_: Type, span: Span) -> str:
        if type_ in self.program.classes:
            return f"{self.spelled(type_, span)}({', '.join(items)})"
        return f"({', '.join(items)}{',' * (len(items) == 1)})"

    def pooled(self, value: Any, type_: Type) -> str:
        if id(value) not in self._pooled:
            self._pooled[id(value)] = f"CONSTANTS.c{len(self.constants)}"
            self.constants.append((type_, value))
        return self._pooled[id(value)]


def is_plain(value: Any) -> bool:
    """Whether torch's parser reads it as Python writes it."""
    if type(value) is str:
        return value.isascii() and value.translate(_ESCAPES).isprintable()
    return type(value) is not complex and not (type(value) is float and 0 < math.fabs(value) < 1e-300)
