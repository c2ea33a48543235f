"""Turning annotations, in every spelling, into types."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable

from ndscript.frontend import ir, vocabulary
from ndscript.frontend.checker.context import LITERAL_TYPES, MAX_TYPE_DEPTH, MAX_TYPE_SIZE, Context
from ndscript.frontend.checker.entities import Builtin, Missing
from ndscript.frontend.checker.names import path_of, refuse, resolve
from ndscript.frontend.checker.syntax_nodes import Known
from ndscript.frontend.modules.index import Assigned
from ndscript.frontend.source import Span
from ndscript.frontend.syntax import ParseError, newer_nodes, parse_expression
from ndscript.typesys import sizes, types
from ndscript.typesys.errors import Error
from ndscript.typesys.relations import erased
from ndscript.typesys.shapes import nesting
from ndscript.typesys.types import ERROR, Type

# How many arguments each takes, how to make it, and an example for messages.
_GENERICS: dict[str, tuple[int, Callable[..., Type], str]] = {
    "List": (1, types.ListType, "List[int]"),
    "Set": (1, types.SetType, "Set[int]"),
    "Sequence": (1, types.SequenceType, "Sequence[int]"),
    "Iterable": (1, types.IteratorType, "Iterable[int]"),
    "Future": (1, types.FutureType, "Future[int]"),
    "Optional": (1, types.OptionalType, "Optional[int]"),
    "Dict": (2, types.DictType, "Dict[str, int]"),
    "Final": (1, lambda inner: inner, "Final[int]"),
    "ClassVar": (1, lambda inner: inner, "ClassVar[int]"),
}
# Nothing can be put into these, so without the type of their items they can take any.
_READ_ONLY: dict[str, Callable[[Type], Type]] = {"Sequence": types.SequenceType, "Iterable": types.IteratorType}
_EXAMPLES = {"Tuple": "Tuple[int, int]", "Callable": "Callable[[int], int]", "Union": "Union[int, str]"}
_BROADCASTING = re.compile(r"torch\.jit\.BroadcastingList(\d)")
_UNHASHABLE = (types.ListType, types.DictType, types.SetType, types.TensorType, types.SequenceType)


def annotation(cx: Context, node: ast.expr) -> ir.Annotation:
    return ir.Annotation(_type(cx, node, 0), cx.span(node))


def plain_type(cx: Context, node: ast.expr) -> Type:
    return erased(_type(cx, node, 0))


def refuse_type_parameters(cx: Context, node: ast.AST, construct: str) -> None:
    """Reports `def f[T]` once. Its `T` then fits everywhere."""
    if parameters := newer_nodes.type_parameters(node):
        cx.unsupported(construct, parameters[0])
        cx.type_arguments = cx.type_arguments | {parameter.name: ERROR for parameter in parameters}


def parsed(cx: Context, text: str, span: Span) -> ast.expr | None:
    """The expression in a string annotation or a type comment."""
    try:
        return parse_expression(text.strip(), span)
    except ParseError:
        cx.report("invalid-annotation", f"{text[:60]!r} is not a type", span)
        return None


def broadcast_length(cx: Context, node: ast.expr) -> int | None:
    """The 2 of `BroadcastingList2[int]`, also inside `Optional`."""
    if isinstance(node, ast.Constant) and isinstance(node.value, str) and "BroadcastingList" in node.value:
        node = parsed(cx, node.value, cx.span(node)) or node
    if isinstance(node, ast.BinOp):
        return broadcast_length(cx, node.left)
    if not isinstance(node, ast.Subscript):
        return None
    path = path_of(cx, node.value) or ""
    found = _BROADCASTING.fullmatch(path)
    return int(found[1]) if found else broadcast_length(cx, node.slice) if path == "typing.Optional" else None


def is_hashable(key: Type) -> bool:
    parts = key.elements if isinstance(key, types.NamedTupleType) else key.parts
    return not isinstance(key, _UNHASHABLE) and all(map(is_hashable, parts))


def hashable(cx: Context, key: Type, where: ast.AST | Span) -> Type:
    if is_hashable(key):
        return key
    cx.report("unhashable-key", f"`{types.describe(key)}` cannot be a key of a dict or a member of a set", where)
    return ERROR


def dict_key(cx: Context, key: Type, where: ast.AST | Span) -> Type:
    """A tensor can be a key of a dict, as in TorchScript, but not a part of one, nor a member of a set."""
    return key if key is types.TENSOR else hashable(cx, key, where)


def _invalid(cx: Context, message: str, node: ast.expr) -> Type:
    return cx.report("invalid-annotation", message, node).type


def _type(cx: Context, node: ast.expr, depth: int) -> Type:
    if depth > MAX_TYPE_DEPTH:
        return cx.report("too-complex", f"this type is nested more than {MAX_TYPE_DEPTH} deep", node).type
    found = _written(cx, node, depth + 1)
    if found.size > MAX_TYPE_SIZE:
        return cx.report("too-complex", f"this type has more than {MAX_TYPE_SIZE} parts", node).type
    return found


def _written(cx: Context, node: ast.expr, depth: int) -> Type:
    match node:
        case Known():
            return node.meaning  # type: ignore[no-any-return]
        case ast.Constant(None):
            return types.NONE
        case ast.Constant(str(text)):
            inner = parsed(cx, text, cx.span(node))
            return _type(cx, inner, depth) if inner else ERROR
        case ast.BinOp(left, ast.BitOr(), right):
            return types.UnionType([_type(cx, left, depth), _type(cx, right, depth)])
        case ast.Name() | ast.Attribute():
            return _named(cx, node, depth)
        case ast.Subscript(owner, index):
            return _applied(cx, node, owner, index.elts if isinstance(index, ast.Tuple) else [index], depth)
        case ast.Call(ast.Name("type"), [ast.Constant(None)]):
            return types.NONE
    return _invalid(cx, "this is not a type", node)


def _named(cx: Context, node: ast.expr, depth: int) -> Type:
    if isinstance(node, ast.Name) and node.id in cx.type_arguments:
        return cx.type_arguments[node.id]
    entity = resolve(cx, node)
    if isinstance(entity, Type):  # An alias that the function has made.
        return entity
    if isinstance(entity, Builtin):
        if found := vocabulary.PLAIN_TYPES.get(entity.path) or vocabulary.EXCEPTIONS.get(entity.path):
            return found
        if found := cx.session.operators.custom_class(entity.path):
            return found
        if entity.path == "typing.Self" and cx.owner:
            return cx.owner.type
        if name := vocabulary.GENERIC_TYPES.get(entity.path):
            if name in _READ_ONLY:
                return _READ_ONLY[name](types.ANY)
            example = _GENERICS[name][2] if name in _GENERICS else _EXAMPLES.get(name, f"{name}[int]")
            return _invalid(cx, f"`{name}` needs the types of what it holds, as in `{example}`", node)
    if info := cx.session.class_named(entity):
        return info.type
    if typed_dict := cx.session.typed_dict_named(entity):
        return typed_dict
    if isinstance(entity, Assigned) and entity.parameters:
        return _instance(cx, node, entity, [], depth)
    if isinstance(entity, Assigned):
        aliases = cx.session.aliases
        if entity not in aliases:
            aliases[entity] = None
            aliases[entity] = _type(cx.session.top_level(entity.module), entity.value, depth)
        return aliases[entity] or _refuse_circle(cx, node)
    if isinstance(entity, Missing) and isinstance(node, ast.Name) and node.id in vocabulary.BARE_TYPES:
        return vocabulary.BARE_TYPES[node.id]
    return refuse(cx, entity, node, "a type").type


def _instance(cx: Context, node: ast.expr, alias: Assigned, arguments: list[ast.expr], depth: int) -> Type:
    """`Pair[int]`, after `type Pair[T] = tuple[T, T]`."""
    if len(arguments) != len(alias.parameters):
        return _invalid(cx, f"`{alias.name}` needs a type for each of `{', '.join(alias.parameters)}`", node)
    given = tuple(_type(cx, item, depth) for item in arguments)
    aliases, key = cx.session.aliases, (alias, given)
    if key not in aliases and aliases.get(alias, ERROR):
        aliases[alias], top = None, cx.session.top_level(alias.module)
        top.type_arguments = dict(zip(alias.parameters, given))
        aliases[key] = _type(top, alias.value, depth)
        del aliases[alias]
    return aliases.get(key) or _refuse_circle(cx, node)


def _refuse_circle(cx: Context, node: ast.expr) -> Type:
    return cx.unsupported("a type alias that mentions itself", node, help="use a class").type


def _applied(cx: Context, node: ast.expr, owner: ast.expr, arguments: list[ast.expr], depth: int) -> Type:
    entity = resolve(cx, owner)
    if isinstance(entity, Assigned) and entity.parameters:
        return _instance(cx, node, entity, arguments, depth)
    path = entity.path if isinstance(entity, Builtin) else ""
    name = "List" if _BROADCASTING.fullmatch(path) else vocabulary.GENERIC_TYPES.get(path)
    match name, arguments:
        case "Annotated", [inner, *notes]:
            return _annotated(cx, _type(cx, inner, depth), notes)
        case None, [inner, ast.Constant(str(text))] if path.startswith("jaxtyping."):
            return _refined(
                cx, node, lambda: _around(cx, sizes.parse_jaxtyping(path.partition(".")[2], text), inner, depth)
            )
        case None, _:
            return refuse(cx, entity, owner, "a generic type").type
        case "Literal", _:
            values = [item.operand if isinstance(item, ast.UnaryOp) else item for item in arguments]
            kinds = [LITERAL_TYPES.get(type(item.value)) if isinstance(item, ast.Constant) else None for item in values]
            return types.UnionType(kind or _invalid(cx, "`Literal` takes numbers and strings", node) for kind in kinds)
        case "Callable", [ast.List(parameters), result]:
            return types.FunctionType([_type(cx, item, depth) for item in parameters], _type(cx, result, depth))
        case "Callable", _:
            return _invalid(cx, f"`Callable` needs its parameters and its result, as in `{_EXAMPLES[name]}`", node)
        case "Tuple", [element, ast.Constant(value)] if value is Ellipsis:
            return types.VariadicTupleType(_type(cx, element, depth))
    parts = [_type(cx, item, depth) for item in arguments]
    if name in ("Tuple", "Union"):
        return types.TupleType(parts) if name == "Tuple" else types.UnionType(parts)
    count, make, example = _GENERICS[str(name)] if name in _GENERICS else (-1, types.ListType, f"{name}[int]")
    if len(parts) != count:
        return _invalid(cx, f"`{name}` takes {'two types' if count == 2 else 'one type'}, as in `{example}`", node)
    if name in ("Dict", "Set"):
        parts[0] = (dict_key if name == "Dict" else hashable)(cx, parts[0], arguments[0])
    return make(*parts)


def _annotated(cx: Context, inner: Type, notes: list[ast.expr]) -> Type:
    for note in notes:
        if isinstance(tensor := inner, types.TensorType) and isinstance(note, ast.Constant):
            if isinstance(text := note.value, str):
                inner = _refined(cx, note, lambda: nesting.both(sizes.parse_tensor_annotation(text), tensor))
    return inner


def _around(cx: Context, outer: types.TensorType, array: ast.expr, depth: int) -> Type:
    """In `Float[array, "b"]`, `array` is another such annotation, or else any library's class of arrays."""
    top, node = cx, array
    for _ in range(MAX_TYPE_DEPTH):
        if isinstance(node, ast.Name | ast.Attribute) and isinstance(alias := resolve(top, node), Assigned):
            top, node = cx.session.top_level(alias.module), alias.value
    path = path_of(top, node.value) or "" if isinstance(node, ast.Subscript) else ""
    is_jaxtyping = path.startswith("jaxtyping.")
    inner = _type(cx, array, depth) if is_jaxtyping or vocabulary.GENERIC_TYPES.get(path) == "Annotated" else None
    if isinstance(inner, types.TensorType) and (is_jaxtyping or inner is not types.TENSOR):
        return nesting.nested(outer, inner)
    return outer


def _refined(cx: Context, node: ast.expr, parse: Callable[[], Type]) -> Type:
    try:
        return parse()
    except Error as error:
        _invalid(cx, str(error), node)
        return types.TENSOR
