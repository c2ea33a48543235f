"""Reading the definition of a class, a dataclass, a named tuple, an enum or an interface.

This finds the members and their headers. An attribute that the class does not declare gets its type when `__init__` is
checked.
"""

from __future__ import annotations

import ast
import zlib
from collections import deque
from collections.abc import Callable, Iterator

from ndscript.frontend import ir, vocabulary
from ndscript.frontend.checker import data_classes, folding, headers, typing_forms
from ndscript.frontend.checker.context import Context
from ndscript.frontend.checker.definitions import ClassInfo, name_span
from ndscript.frontend.checker.entities import Builtin
from ndscript.frontend.checker.names import path_of, refuse, resolve
from ndscript.frontend.modules.index import Assigned, Definition
from ndscript.frontend.source import Span
from ndscript.frontend.syntax import walk
from ndscript.typesys import types
from ndscript.typesys.relations import erased
from ndscript.typesys.types import ClassType, EnumType, InterfaceType, NamedTupleType, NamedType

# Makes a class known before its members are read, since they may mention it.
Register = Callable[[ClassInfo], None]
_FORBIDDEN_METHODS = {"__new__", "__getattr__", "__getattribute__", "__setattr__", "__del__", "__init_subclass__"}


def _qualified(cx: Context, name: str) -> str:
    return f"{cx.module.path.stem if cx.module.path else '__main__'}.{name}"


def _new(cx: Context, type_: NamedType, span: Span, position: int, base: ClassInfo | None = None) -> ClassInfo:
    checksum = zlib.crc32(cx.module.pieces[position].text.strip().encode(errors="replace"))
    return ClassInfo(type_, cx.module, span, f"{type_.qualified_name}#{checksum:x}{cx.module.origin}", base)


def built_in_ancestors(cx: Context, node: ast.ClassDef) -> Iterator[str]:
    """The dotted names of the built-in classes that a class derives from, the nearest first. Nothing is checked."""
    waiting, seen = deque([(cx, node)]), {node}
    while waiting:
        top, derived = waiting.popleft()
        for base in derived.bases:
            entity = resolve(top, base.value if isinstance(base, ast.Subscript) else base)
            if isinstance(entity, Builtin):
                yield entity.path
            elif isinstance(entity, Definition) and isinstance(entity.node, ast.ClassDef) and entity.node not in seen:
                seen.add(entity.node)
                waiting.append((cx.session.top_level(entity.module, entity.position), entity.node))


def is_module_class(cx: Context, node: ast.ClassDef) -> bool:
    """Whether a class derives from `nn.Module`, or from one of the layers of `torch.nn`."""
    return any(map(is_layer, built_in_ancestors(cx, node)))


def is_layer(path: str) -> bool:
    is_class = path.rpartition(".")[2].lstrip("_")[:1].isupper()
    return path.startswith("torch.nn.") and is_class and path not in vocabulary.PLAIN_TYPES


def _enums_above(cx: Context, node: ast.ClassDef) -> list[tuple[Context, ast.ClassDef]]:
    """An enum may derive from others that have only methods, which are checked as its own. The nearest is first."""
    found: list[tuple[Context, ast.ClassDef]] = []
    while len(node.bases) == 1 and isinstance(base := resolve(cx, node.bases[0]), Definition) and len(found) < 8:
        if not isinstance(base.node, ast.ClassDef):
            break
        found.append((cx := cx.session.top_level(base.module, base.position), node := base.node))
    return found if node.bases and (path_of(cx, node.bases[-1]) or "").startswith("enum.") else []


def declare(cx: Context, definition: Definition, register: Register) -> None:
    node = definition.node
    assert isinstance(node, ast.ClassDef)
    span, name = name_span(cx.module, node), _qualified(cx, node.name)
    before = cx.session.top_level(cx.module, definition.position)
    bases = [base for base in node.bases if path_of(before, base) not in ("builtins.object", "abc.ABC")]
    path = path_of(before, bases[0]) if len(bases) == 1 else None
    enums = _enums_above(before, node)
    root, written = (enums[-1][0], enums[-1][1].bases) if enums else (before, bases)
    *mixins, kind = [(path_of(root, base) or "").removeprefix("builtins.") for base in written] or [""]
    marks = headers.decorators(before, node)
    parent = cx.session.class_named(resolve(before, bases[0])) if len(bases) == 1 and not (path or enums) else None
    type_: NamedType
    if path == "typing.NamedTuple":
        type_ = NamedTupleType(name)
    elif parent and isinstance(parent.type, NamedTupleType):
        type_ = NamedTupleType(name, parent.type.fields.items())
    elif kind in ("enum.Enum", "enum.IntEnum", "enum.StrEnum") and mixins in ([], ["int"], ["float"], ["str"]):
        type_ = _enum(before, node, name, kind == "enum.StrEnum", "".join(mixins))
    elif path == "typing.Protocol" or "torch.jit.interface" in marks:
        type_ = InterfaceType(name)
    elif parent and isinstance(parent.type, ClassType):
        type_ = ClassType(name, parent.type)
    else:
        type_, parent = ClassType(name, vocabulary.EXCEPTIONS.get(path or "")), None
    info = _new(cx, type_, span, definition.position, parent)
    info.code.doc = ast.get_docstring(node)
    info.fields = list(parent.fields) if parent else []
    info.code.annotations = dict(parent.code.annotations) if parent and info.fields else {}
    if isinstance(type_, EnumType):
        info.code.enum_base, info.code.enum_mixin = kind.removeprefix("enum."), "".join(mixins)
    typing_forms.refuse_type_parameters(cx, node, "a generic class")
    info.broken = bool(cx.type_arguments or (parent and parent.broken)) or not cx.session.follows(cx.module)
    register(info)
    if isinstance(type_, ClassType) and (node.keywords or (bases and not type_.base)):
        info.broken = True
        _refuse_bases(before, node, bases, span)
    if not info.broken:
        headers.check_decorators(before, node)
        for home, base in reversed(enums):
            _read_members(cx.session.top_level(home.module), info, base, home.before or 0)
        _read_members(cx, info, node, definition.position)
        if "dataclasses.dataclass" in marks:
            data_classes.complete(cx, info, node)


def _refuse_bases(cx: Context, node: ast.ClassDef, bases: list[ast.expr], span: Span) -> None:
    if is_module_class(cx, node):
        help = "build it in a constructor, and call it from a method there"
        cx.unsupported(f"`{node.name}`, a subclass of `nn.Module`, in a script", span, help=help)
    elif node.keywords or len(bases) > 1:
        cx.unsupported("a metaclass" if node.keywords else "a class with several bases", span)
    elif isinstance(entity := resolve(cx, bases[0]), Builtin | Definition) or entity is None:
        cx.unsupported(f"deriving from `{cx.span(bases[0]).text[:60]}`", bases[0])
    else:
        refuse(cx, entity, bases[0], "a base class")


def _unused_properties(node: ast.ClassDef) -> set[object]:
    for statement in node.body:
        match statement:
            case ast.Assign([ast.Name("__jit_unused_properties__")], ast.List(items) | ast.Tuple(items)):
                return {item.value for item in items if isinstance(item, ast.Constant)}
    return set()


def _read_members(cx: Context, info: ClassInfo, node: ast.ClassDef, position: int) -> None:
    unused = _unused_properties(node)
    methods = {item.name for item in node.body if isinstance(item, ast.FunctionDef)}
    for statement in node.body:
        match statement:
            case ast.FunctionDef(name) if name in unused:
                pass
            case ast.FunctionDef():
                _read_method(cx, info, statement)
            case ast.AnnAssign(ast.Name(name), annotation, value) if isinstance(info.type, NamedTupleType):
                add_field(cx, info, name, annotation, value, cx.span(statement.target))
            case ast.AnnAssign(ast.Name(), annotation) if data_classes.is_pseudo_field(cx, annotation):
                pass
            case ast.AnnAssign(ast.Name(name), annotation, value) if not isinstance(info.type, EnumType):
                if value:
                    info.constants[name] = Assigned(cx.module, name, value, annotation, position)
                else:
                    declare_attribute(cx, info, name, annotation)
            case ast.Assign([ast.Name(name)]) if name in methods:
                cx.unsupported(f"assigning to the method `{name}` in the body of its class", statement)
            case ast.Assign([ast.Name(name)], value) if not isinstance(info.type, EnumType):
                info.constants[name] = Assigned(cx.module, name, value, None, position)
            case ast.Pass() | ast.Expr(ast.Constant()) | ast.AnnAssign(ast.Name()) | ast.Assign([ast.Name()]):
                pass
            case _:
                cx.unsupported("this statement in the body of a class", statement)


def declare_attribute(cx: Context, info: ClassInfo, name: str, node: ast.expr) -> None:
    info.declared[name] = info.with_shapes(name, typing_forms.annotation(cx, node))
    if isinstance(info.type, ClassType):
        info.type.attributes[name] = erased(info.declared[name].type)


def add_field(
    cx: Context, info: ClassInfo, name: str, node: ast.expr | None, default: ast.expr | None, span: Span
) -> None:
    assert isinstance(info.type, NamedTupleType)
    field = ir.Parameter(ir.Variable(name), types.TENSOR, span)
    if node:
        field.annotation = info.with_shapes(name, typing_forms.annotation(cx, node))
        field.type = erased(field.annotation.type)
    if _holds(field.type, info.type, set()):
        field.type = cx.unsupported("a named tuple that contains itself", span, help="use a class").type
    field.default = headers.default_value(cx, default, field) if default else None
    if name in info.type.fields or name.startswith("_") or not name.isidentifier():
        cx.report("invalid-class", f"{name[:40]!r} cannot be the name of this field", span)
    else:
        info.type.fields[name] = field.type
        info.fields.append(field)


def _holds(type_: types.Type, wanted: types.Type, seen: set[types.Type]) -> bool:
    if type_ is wanted or type_ in seen:
        return type_ is wanted
    seen.add(type_)
    return any(
        _holds(part, wanted, seen) for part in (type_.elements if isinstance(type_, NamedTupleType) else type_.parts)
    )


def _read_method(cx: Context, info: ClassInfo, node: ast.FunctionDef) -> None:
    marks = headers.decorators(cx, node)
    is_setter = any(isinstance(item, ast.Attribute) and item.attr == "setter" for item in node.decorator_list)
    name = f"get {node.name}" if marks & {"builtins.property", "functools.cached_property"} else node.name
    is_value = isinstance(info.type, NamedTupleType | EnumType)
    if node.name == "__new__" and isinstance(info.type, NamedTupleType):
        message = "as in torch.jit, a script makes a named tuple from its fields, and does not call `__new__`"
        cx.report("ignored-method", message, name_span(cx.module, node), severity="warning")
        return
    if "functools.cached_property" in marks or node.name in _FORBIDDEN_METHODS:
        cx.unsupported(f"`{node.name}`" if name == node.name else "`cached_property`", name_span(cx.module, node))
    if node.name != "__init__":
        stores = (item for item in walk(node) if isinstance(item, ast.Attribute) and isinstance(item.ctx, ast.Store))
        cx.session.reassigned.update(item.attr for item in stores)
    is_deleter = any(isinstance(item, ast.Attribute) and item.attr == "deleter" for item in node.decorator_list)
    if is_deleter or marks & {"typing.overload", "torch.jit._overload"}:
        return
    if "builtins.classmethod" in marks:
        info.class_methods[name] = node
    elif "builtins.staticmethod" in marks:
        info.statics[name] = cx.session.new_routine(cx.module, node, info, "function")
    elif headers.python_only(marks) or (is_value and not name.startswith("__")):
        info.unread[f"set {name}" if is_setter else name] = node
    else:
        info.methods[f"set {name}" if is_setter else name] = cx.session.new_routine(cx.module, node, info, "method")


def _enum(cx: Context, node: ast.ClassDef, name: str, of_names: bool, mixin: str) -> EnumType:
    values: dict[str, int | float | str] = {}
    for statement in node.body:
        match statement:
            case ast.Assign([ast.Name(member)], value) | ast.AnnAssign(ast.Name(member), _, ast.expr() as value):
                if member.startswith("_") or member == "mro" or member in values:
                    cx.report("invalid-class", f"`{member}` cannot be the name of this member", statement)
                else:
                    values[member] = _member_value(cx, value, values, member.lower() if of_names else None)
    kinds = {folding.type_of(value) for value in values.values()}
    empty = types.STR if of_names else vocabulary.PLAIN_TYPES.get(f"builtins.{mixin}", types.INT)
    return EnumType(name, types.UnionType(kinds) if kinds else empty, values.items())


def _member_value(
    cx: Context, node: ast.expr, earlier: dict[str, int | float | str], automatic: str | None
) -> int | float | str:
    if isinstance(node, ast.Name) and node.id in earlier:
        return earlier[node.id]
    if isinstance(node, ast.Call) and path_of(cx, node.func) == "enum.auto":
        return automatic or 1 + max((value for value in earlier.values() if isinstance(value, int)), default=0)
    try:
        value = folding.fold(cx, node)
        if folding.type_of(value) in (types.INT, types.FLOAT, types.STR, types.DTYPE):
            return value  # type: ignore[no-any-return]
        cx.report("invalid-class", "the value of a member must be an int, a float or a str", node)
    except folding.NotConstantError as error:
        cx.report("not-constant", f"the value of a member must be a constant, and {error.reason}", node)
    return len(earlier)


def declare_functional(cx: Context, assigned: Assigned, register: Register) -> None:
    """`NamedTuple("Pair", [("a", int)])` and `namedtuple("Pair", "a b")`."""
    call = assigned.value
    assert isinstance(call, ast.Call)
    span = cx.span(call)
    info = _new(cx, NamedTupleType(_qualified(cx, assigned.name)), span, assigned.position)
    register(info)
    fields = _listed_fields(cx, call)
    if fields is None:
        info.broken = True
        cx.report("invalid-class", "a named tuple takes its name and a list of its fields, written out", call)
    later = _assigned_annotations(assigned)
    for name, written in fields or ():
        add_field(cx, info, name, written or later.get(name), None, span)


def _assigned_annotations(assigned: Assigned) -> dict[object, ast.expr]:
    """From `Pair.__annotations__ = {...}`, which torch.jit reads too."""
    pieces = (piece for piece in assigned.module.pieces if piece.text.startswith(f"{assigned.name}.__annotations__"))
    for piece in pieces:
        match piece.parsed:
            case [ast.Assign(_, ast.Dict(keys, values))]:
                return {key.value: value for key, value in zip(keys, values) if isinstance(key, ast.Constant)}
    return {}


def _listed_fields(cx: Context, call: ast.Call) -> list[tuple[str, ast.expr | None]] | None:
    match call:
        case ast.Call(_, [_], keywords) if path_of(cx, call.func) == "typing.NamedTuple":
            return [(keyword.arg or "**", keyword.value) for keyword in keywords]
        case ast.Call(_, [_, ast.List(items) | ast.Tuple(items)], []) if path_of(cx, call.func) == "typing.NamedTuple":
            pairs = [item.elts for item in items if isinstance(item, ast.Tuple) and len(item.elts) == 2]
            named = [(str(name.value), written) for name, written in pairs if isinstance(name, ast.Constant)]
            return [*named] if len(named) == len(items) else None
        case ast.Call(_, [_, listed], []):
            try:
                found = folding.fold(cx, listed)
            except folding.NotConstantError:
                return None
            found = found.replace(",", " ").split() if isinstance(found, str) else found
            return [(str(name), None) for name in found] if isinstance(found, list | tuple) else None
    return None
