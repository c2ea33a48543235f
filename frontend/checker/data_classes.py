"""The methods that `@dataclass` adds. They are built as syntax, and then checked like any other."""

from __future__ import annotations

import ast

from ndscript.frontend import ir
from ndscript.frontend.checker import conversion, typing_forms
from ndscript.frontend.checker.context import FORMS, Context, rule
from ndscript.frontend.checker.definitions import ClassInfo, DataField
from ndscript.frontend.checker.names import path_of
from ndscript.frontend.checker.syntax_nodes import Fresh, Known, placed
from ndscript.typesys import types
from ndscript.typesys.relations import erased, is_subtype

_ORDERINGS = ("__lt__", "__le__", "__gt__", "__ge__")
_FLAGS = ("init", "repr", "compare", "kw_only")


def is_pseudo_field(cx: Context, annotation: ast.expr) -> bool:
    return _outer(cx, annotation) in ("dataclasses.InitVar", "dataclasses.KW_ONLY")


def _outer(cx: Context, annotation: ast.expr) -> str | None:
    return path_of(cx, annotation.value if isinstance(annotation, ast.Subscript) else annotation)


def complete(cx: Context, info: ClassInfo, node: ast.ClassDef) -> None:
    options = _options(cx, node)
    info.frozen, kw_only = options["frozen"], options["kw_only"]
    info.data_fields = dict(info.base.data_fields) if info.base else {}
    for statement in node.body if isinstance(info.type, types.ClassType) else ():
        if isinstance(statement, ast.AnnAssign) and isinstance(statement.target, ast.Name):
            outer = _outer(cx, statement.annotation)
            kw_only |= outer == "dataclasses.KW_ONLY"
            if outer not in ("typing.ClassVar", "dataclasses.KW_ONLY"):
                info.data_fields[statement.target.id] = _field(cx, info, statement.target.id, statement, kw_only)
    generated = [_initialiser(cx, info)] if options["init"] else []
    generated += [_method("__repr__", [], [ast.Return(_text(info))])] if options["repr"] else []
    generated += [_method("__eq__", [ast.arg("other", Known(types.ANY))], [ast.Return(_equal(info))])] * options["eq"]
    for name in _ORDERINGS if options["order"] else ():
        compared = ast.Call(Known(f"dataclass.{name}"), [_fields(info, "self"), _fields(info, "other")], [])
        generated.append(_method(name, [ast.arg("other", Known(info.type))], [ast.Return(compared)]))
    can_hash = all(
        typing_forms.is_hashable(field.annotation.type) for field in _attributes(info).values() if field.compare
    )
    if info.frozen and options["eq"] and can_hash:
        generated.append(_method("__hash__", [], [ast.Return(_call("hash", _fields(info, "self")))]))
    for method in generated:
        if method.name not in info.methods:
            info.methods[method.name] = cx.session.new_routine(cx.module, placed(method, info.span), info, "method")


def _field(cx: Context, info: ClassInfo, name: str, statement: ast.AnnAssign, kw_only: bool) -> DataField:
    annotation, value, flags = statement.annotation, statement.value, {"kw_only": kw_only}
    if isinstance(value, ast.Call) and path_of(cx, value.func) == "dataclasses.field":
        keywords, value = value.keywords, None
        for keyword in keywords:
            if keyword.arg == "default":
                value = keyword.value
            elif keyword.arg == "default_factory":
                factory = keyword.value
                value = Fresh(factory.body if isinstance(factory, ast.Lambda) else ast.Call(factory, [], []))
            elif keyword.arg in _FLAGS and isinstance(keyword.value, ast.Constant):
                flags[keyword.arg] = bool(keyword.value.value)
            elif keyword.arg not in ("metadata", "doc"):
                cx.unsupported(f"`{keyword.arg}=` in a field", keyword)
    if is_pseudo_field(cx, annotation):
        inner = annotation.slice if isinstance(annotation, ast.Subscript) else placed(Known(types.ANY), info.span)
        return DataField(statement.target, typing_forms.annotation(cx, inner), value, True, **flags)
    if info.constants.pop(name, None):
        written = typing_forms.annotation(cx, annotation)
        if isinstance(value, ast.Constant) and value.value is None and not is_subtype(types.NONE, written.type):
            written = written._replace(type=types.OptionalType(written.type))
        assert isinstance(info.type, types.ClassType)
        info.declared[name], info.type.attributes[name] = info.with_shapes(name, written), erased(written.type)
    return DataField(statement.target, info.declared[name], value, False, **flags)


def _attributes(info: ClassInfo) -> dict[str, DataField]:
    return {name: field for name, field in info.data_fields.items() if not field.is_argument}


def _options(cx: Context, node: ast.ClassDef) -> dict[str, bool]:
    options = dict.fromkeys(["init", "repr", "eq"], True) | dict.fromkeys(
        ["order", "frozen", "slots", "kw_only"], False
    )
    for decorator in node.decorator_list:
        if isinstance(decorator, ast.Call) and path_of(cx, decorator.func) == "dataclasses.dataclass":
            for keyword in decorator.keywords:
                if keyword.arg in options and isinstance(keyword.value, ast.Constant):
                    options[keyword.arg] = bool(keyword.value.value)
                else:
                    cx.unsupported(f"`{keyword.arg}=` in a dataclass", keyword)
    return options


def _equal(info: ClassInfo) -> ast.expr:
    ours, theirs = (
        ast.Attribute(_call("type", ast.Name(side, ast.Load())), "__name__", ast.Load()) for side in ("self", "other")
    )
    tests: list[ast.expr] = [
        _call("isinstance", ast.Name("other", ast.Load()), Known(info.type)),
        ast.Compare(ours, [ast.Eq()], [theirs]),
        ast.Compare(_fields(info, "self"), [ast.Eq()], [_fields(info, "other")]),
    ]
    return ast.BoolOp(ast.And(), tests)


@rule(FORMS, *(f"dataclass.{name}" for name in _ORDERINGS))
def _ordered(cx: Context, node: ast.Call, expected: types.Type | None) -> ir.Expression:
    """A field need have no order: as in Python, only a comparison that the earlier fields leave open fails on it."""
    name = (path_of(cx, node.func) or "").removeprefix("dataclass.").strip("_")
    return conversion.primitive(cx, f"ndscript::{name}", types.BOOL, cx.span(node), *map(cx.expression, node.args))


def _method(name: str, parameters: list[ast.arg], body: list[ast.stmt]) -> ast.FunctionDef:
    arguments = ast.arguments([], [ast.arg("self"), *parameters], None, [], [], None, [])
    return ast.FunctionDef(name, arguments, body, [], None, None)


def _call(builtin: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(Known(f"builtins.{builtin}"), list(arguments), [])


def _attribute(owner: str, name: str) -> ast.Attribute:
    return ast.Attribute(ast.Name(owner, ast.Load()), name, ast.Load())


def _fields(info: ClassInfo, owner: str) -> ast.expr:
    return ast.Tuple(
        [_attribute(owner, name) for name, field in _attributes(info).items() if field.compare], ast.Load()
    )


def _text(info: ClassInfo) -> ast.expr:
    parts: list[ast.expr] = [ast.Constant(f"{info.type.name}(")]
    for index, name in enumerate(name for name, field in _attributes(info).items() if field.repr):
        parts += [
            ast.Constant(f"{', ' * bool(index)}{name}="),
            ast.FormattedValue(_attribute("self", name), ord("r"), None),
        ]
    return ast.JoinedStr([*parts, ast.Constant(")")])


def _initialiser(cx: Context, info: ClassInfo) -> ast.FunctionDef:
    initialiser = _method("__init__", [], [ast.Pass()])
    arguments, handed = initialiser.args, list[ast.expr]()
    for name, field in info.data_fields.items():
        value = field.default.value if isinstance(field.default, Fresh) else field.default
        if field.init:
            type_, span = field.annotation
            written = placed(Known(type_), span if span.source is cx.module.source else info.span)
            value, parameter = ast.Name(name, ast.Load()), ast.arg(name, written)
            (arguments.kwonlyargs if field.kw_only else arguments.args).append(
                ast.copy_location(parameter, field.target)
            )
            if field.kw_only:
                arguments.kw_defaults.append(field.default)
            elif field.default:
                arguments.defaults.append(field.default)
            elif arguments.defaults:
                cx.report("invalid-class", f"`{name}` has no default, but follows a field that has one", field.target)
                arguments.defaults.append(Known(types.ERROR))
        if value and field.is_argument:
            handed.append(value)
        elif value:
            initialiser.body.append(ast.Assign([_attribute("self", name)], value))
    if info.find("methods", "__post_init__"):
        initialiser.body.append(ast.Expr(ast.Call(_attribute("self", "__post_init__"), handed, [])))
    return initialiser
