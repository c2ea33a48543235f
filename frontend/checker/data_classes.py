"""The methods that `@dataclass` adds. They are built as syntax, and then checked like any other."""

from __future__ import annotations

import ast
from typing import Any

from ndscript.frontend.checker import typing_forms
from ndscript.frontend.checker.context import Context
from ndscript.frontend.checker.definitions import ClassInfo
from ndscript.frontend.checker.names import path_of
from ndscript.frontend.checker.syntax_nodes import Fresh, Known, placed
from ndscript.typesys import types
from ndscript.typesys.relations import erased

_ORDERINGS = {"__lt__": ast.Lt, "__le__": ast.LtE, "__gt__": ast.Gt, "__ge__": ast.GtE}


def complete(cx: Context, info: ClassInfo, node: ast.ClassDef) -> None:
    options = _options(cx, node)
    info.frozen = options["frozen"]
    info.data_fields = dict(info.base.data_fields) if info.base else {}
    for statement in node.body:
        if isinstance(statement, ast.AnnAssign) and isinstance(statement.target, ast.Name):
            outer = statement.annotation.value if isinstance(statement.annotation, ast.Subscript) else None
            if not (outer and path_of(cx, outer) == "typing.ClassVar") and isinstance(info.type, types.ClassType):
                name = statement.target.id
                info.data_fields[name] = statement
                if info.constants.pop(name, None):
                    info.declared[name] = typing_forms.annotation(cx, statement.annotation)
                    info.type.attributes[name] = erased(info.declared[name].type)
    made = [_initialiser(cx, info), _method("__repr__", [], [ast.Return(_text(info))])]
    comparisons = {**({"__eq__": ast.Eq} if options["eq"] else {}), **(_ORDERINGS if options["order"] else {})}
    for name, kind in comparisons.items():
        compared = ast.Compare(_fields(info, "self"), [kind()], [_fields(info, "other")])
        classes: list[ast.expr] = [
            ast.Attribute(_call("type", ast.Name(side, ast.Load())), "__name__", ast.Load())
            for side in ("self", "other")
        ]
        alike = [
            _call("isinstance", ast.Name("other", ast.Load()), Known(info.type)),
            ast.Compare(classes[0], [ast.Eq()], classes[1:]),
        ]
        other, test = (
            (types.ANY, ast.BoolOp(ast.And(), [*alike, compared])) if kind is ast.Eq else (info.type, compared)
        )
        made.append(_method(name, [ast.arg("other", Known(other))], [ast.Return(test)]))
    if info.frozen and options["eq"] and all(map(typing_forms.is_hashable, _field_types(info))):
        made.append(_method("__hash__", [], [ast.Return(_call("hash", _fields(info, "self")))]))
    for method in made:
        if method.name not in info.methods:
            info.methods[method.name] = cx.session.new_routine(cx.module, placed(method, info.span), info, "method")


def _field_types(info: ClassInfo) -> list[types.Type]:
    return [erased(info.find("declared", name).type) for name in info.data_fields]


def _options(cx: Context, node: ast.ClassDef) -> dict[str, Any]:
    options = {"eq": True, "order": False, "frozen": False, "slots": False}
    for decorator in node.decorator_list:
        if isinstance(decorator, ast.Call) and path_of(cx, decorator.func) == "dataclasses.dataclass":
            for keyword in decorator.keywords:
                if keyword.arg in options and isinstance(keyword.value, ast.Constant):
                    options[keyword.arg] = bool(keyword.value.value)
                else:
                    cx.unsupported(f"`{keyword.arg}=` in a dataclass", keyword)
    return options


def _method(name: str, parameters: list[ast.arg], body: list[ast.stmt], defaults: Any = ()) -> ast.FunctionDef:
    arguments = ast.arguments([], [ast.arg("self"), *parameters], None, [], [], None, list(defaults))
    return ast.FunctionDef(name, arguments, body or [ast.Pass()], [], None, None)


def _call(builtin: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(Known(f"builtins.{builtin}"), list(arguments), [])


def _attribute(owner: str, name: str) -> ast.Attribute:
    return ast.Attribute(ast.Name(owner, ast.Load()), name, ast.Load())


def _fields(info: ClassInfo, owner: str) -> ast.expr:
    return ast.Tuple([_attribute(owner, name) for name in info.data_fields], ast.Load())


def _text(info: ClassInfo) -> ast.expr:
    parts: list[ast.expr] = [ast.Constant(f"{info.type.name}(")]
    for index, name in enumerate(info.data_fields):
        parts += [
            ast.Constant(f"{', ' * bool(index)}{name}="),
            ast.FormattedValue(_attribute("self", name), ord("r"), None),
        ]
    return ast.JoinedStr([*parts, ast.Constant(")")])


def _initialiser(cx: Context, info: ClassInfo) -> ast.FunctionDef:
    parameters: list[ast.arg] = []
    defaults: list[ast.expr] = []
    body: list[ast.stmt] = []
    for (name, statement), type_ in zip(info.data_fields.items(), _field_types(info)):
        default = _default(cx, statement.value) if statement.value else None
        if not is_initialised(statement):
            body += (
                [ast.Assign([_attribute("self", name)], default.value if isinstance(default, Fresh) else default)]
                if default
                else []
            )
            continue
        parameters.append(ast.copy_location(ast.arg(name, Known(type_)), statement.target))
        body.append(ast.Assign([_attribute("self", name)], ast.Name(name, ast.Load())))
        if default:
            defaults.append(default)
        elif defaults:
            cx.report("invalid-class", f"`{name}` has no default, but follows a field that has one", statement.target)
            defaults.append(Known(types.ERROR))
    if info.find("methods", "__post_init__"):
        body.append(ast.Expr(ast.Call(_attribute("self", "__post_init__"), [], [])))
    return _method("__init__", parameters, body, defaults)


def is_initialised(field: ast.AnnAssign) -> bool:
    """False for `field(init=False)`."""
    keywords = field.value.keywords if isinstance(field.value, ast.Call) else []
    return not any(item.arg == "init" and getattr(item.value, "value", True) is False for item in keywords)


def _default(cx: Context, value: ast.expr) -> ast.expr | None:
    if not (isinstance(value, ast.Call) and path_of(cx, value.func) == "dataclasses.field"):
        return value
    default = None
    for keyword in value.keywords:
        if keyword.arg == "default":
            default = keyword.value
        elif keyword.arg == "default_factory":
            factory = keyword.value
            made = factory.body if isinstance(factory, ast.Lambda) else ast.Call(factory, [], [])
            default = Fresh(made)
        elif not (keyword.arg == "init" and isinstance(keyword.value, ast.Constant)):
            cx.unsupported(f"`{keyword.arg}=` in a field", keyword)
    return default
