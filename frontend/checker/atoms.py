"""Literals, names and attributes."""

from __future__ import annotations

import ast
from typing import Any

from ndscript.frontend import ir, vocabulary
from ndscript.frontend.checker import closures, conversion, folding, names, objects, overloads, totals, variables
from ndscript.frontend.checker.context import EXPRESSIONS, LITERAL_TYPES, Context, failed, literal, rule, suggestion
from ndscript.frontend.checker.definitions import ClassInfo, type_of
from ndscript.frontend.checker.entities import Applied, Builtin, Partial
from ndscript.frontend.checker.syntax_nodes import Known
from ndscript.frontend.constants import Member
from ndscript.frontend.modules.index import Assigned, Definition
from ndscript.frontend.source import Span
from ndscript.typesys import types
from ndscript.typesys.relations import is_subtype, without
from ndscript.typesys.types import ERROR, NONE, TENSOR, FunctionType, Type, describe

_PRIM = "dtype device layout data grad requires_grad itemsize nbytes name"
_FLAGS = "cuda cpu xla xpu mps mtia meta ipu maia vulkan mkldnn nested quantized sparse sparse_csr"
# For each type, the operator behind each of its attributes.
PROPERTIES: dict[Type, dict[str, str]] = {
    TENSOR: {
        **{name: f"prim::{name}" for name in [*_PRIM.split(), *(f"is_{flag}" for flag in _FLAGS.split())]},
        **{name: f"aten::{name}" for name in ("mT", "mH", "real", "imag", "is_leaf", "retains_grad")},
        **{"shape": "aten::size", "ndim": "aten::dim", "T": "aten::numpy_T", "H": "aten::matrix_H"},
    },
    types.DEVICE: {"type": "prim::type", "index": "prim::index"},
    types.COMPLEX: {"real": "ndscript::real", "imag": "ndscript::imag"},
}
PYTHON_CLASSES: dict[type[Type], type] = {
    types.StringType: str,
    types.ListType: list,
    **dict.fromkeys([types.DictType, types.TypedDictType], dict),
    types.SetType: set,
    **dict.fromkeys([types.IntType, types.DtypeType], int),
    types.FloatType: float,
    types.ComplexType: complex,
    **dict.fromkeys([types.TupleType, types.NamedTupleType, types.VariadicTupleType, types.SequenceType], tuple),
}


@rule(EXPRESSIONS, ast.Constant)
def _constant(cx: Context, node: ast.Constant, expected: Type | None) -> ir.Expression:
    if type(node.value) not in LITERAL_TYPES:
        return cx.unsupported("a bytes literal" if isinstance(node.value, bytes) else "`...` outside an index", node)
    return number(cx, node.value, cx.span(node))


def number(cx: Context, value: Any, span: Span) -> ir.Expression:
    if type(value) is int and not -(2**63) <= value < 2**63:
        return cx.report("int-too-large", "this number does not fit the 64 bits of an int", span)
    return literal(value, span)


@rule(EXPRESSIONS, Known)
def _known(cx: Context, node: Known, expected: Type | None) -> ir.Expression:
    if isinstance(node.meaning, Definition | Assigned | Builtin | Partial):
        return _entity_value(cx, node.meaning, node, expected)
    return node.meaning if isinstance(node.meaning, ir.Expression) else failed(cx.span(node))


@rule(EXPRESSIONS, ast.Name)
def _name(cx: Context, node: ast.Name, expected: Type | None) -> ir.Expression:
    found = names.local_owner(cx, node.id)
    if found is None:
        cx.globals_read.add(node.id)
        return _entity_value(cx, names.beyond_locals(cx, node.id), node, expected)
    owner, variable = found
    binding = owner.flow.bindings[variable]
    if binding.is_static and not binding.problem:
        return _entity_value(cx, binding.meaning, node, expected)
    if owner is not cx:
        variables.capture(cx, owner, variable)
    return variables.load(cx, variable, cx.span(node))


def _entity_value(cx: Context, entity: Any, node: ast.expr, expected: Type | None) -> ir.Expression:
    span = cx.span(node)
    if isinstance(entity, Builtin) and entity.path in vocabulary.CONSTANTS:
        return literal(vocabulary.CONSTANTS[entity.path], span)
    if isinstance(entity, closures.OpenFunction):
        return closures.opened(cx, entity)[0]
    info = cx.session.class_named(entity)
    if info and isinstance(info.type, types.EnumType):
        return objects.members(info.type, span)
    if isinstance(entity, Assigned) and not info:
        return objects.constant_value(cx, entity, span)
    wanted = expected and without(expected, NONE)
    if (
        isinstance(entity, Definition)
        and isinstance(entity.node, ast.FunctionDef)
        and not cx.session.overloads_of(entity)
    ):
        routine = cx.session.routine_of(entity)
        cx.session.result_of(cx, routine, span)
        if not isinstance(wanted, FunctionType) or is_subtype(type_of(routine.function), wanted):
            return ir.FunctionValue(type_of(routine.function), span, routine.function)
    is_callable = isinstance(entity, Definition | ClassInfo | Builtin | Partial | Applied | closures.OpenLambda) or info
    if isinstance(wanted, FunctionType) and is_callable:
        return closures.function_value(cx, node, wanted.parameters, wanted.result)
    if expected is ERROR and is_callable and not (isinstance(entity, Builtin) and not names.exists(cx, entity.path)):
        return failed(span)
    if isinstance(entity, closures.OpenLambda):
        return cx.report(
            "needs-annotation",
            f"the parameters of `{span.text}` have no types",
            span,
            help="declare it as a `Callable`",
        )
    return names.refuse(cx, entity, node, "a value")


@rule(EXPRESSIONS, ast.Attribute)
def _attribute(cx: Context, node: ast.Attribute, expected: Type | None) -> ir.Expression:
    if (entity := names.resolve(cx, node)) is not None:
        return _entity_value(cx, entity, node, expected)
    span = cx.span(node)
    if node.attr == "__name__" and (subject := class_subject(cx, node.value)):
        return conversion.primitive(cx, "ndscript::class_name", types.STR, span, cx.expression(subject))
    if info := cx.session.class_named(names.resolve(cx, node.value)):
        return _class_attribute(cx, info, node, expected)
    owner = cx.expression(node.value)
    if found := attribute(cx, owner, node.attr, span):
        return found
    if has_method(cx, owner.type, node.attr):
        return _method_value(cx, owner, node, expected)
    return report_missing(cx, owner, node.attr, span)


def class_subject(cx: Context, node: ast.expr) -> ast.expr | None:
    """The `x` of `type(x)` or `x.__class__`."""
    if isinstance(node, ast.Attribute) and node.attr == "__class__":
        return node.value
    is_type = isinstance(node, ast.Call) and len(node.args) == 1 and names.path_of(cx, node.func) == "builtins.type"
    return node.args[0] if isinstance(node, ast.Call) and is_type else None


def _method_value(cx: Context, owner: ir.Expression, node: ast.Attribute, expected: Type | None) -> ir.Expression:
    routine = objects.special(cx, owner.type, node.attr)
    wanted = expected and without(expected, NONE)
    if isinstance(wanted, FunctionType):
        return closures.bound_method(cx, owner, node, wanted.parameters, wanted.result)
    if routine:
        return closures.bound_method(cx, owner, node, type_of(routine.function, 1).parameters, None)
    return cx.report("invalid-use", f"`{node.attr}` is a method", node, help=f"call it: `{node.attr}()`")


def _class_attribute(cx: Context, info: ClassInfo, node: ast.Attribute, expected: Type | None) -> ir.Expression:
    span, name = cx.span(node), node.attr
    values = info.type.values if isinstance(info.type, types.EnumType) else {}
    if isinstance(info.type, types.EnumType) and name in values:
        return ir.Constant(info.type, span, Member(info.type, name))
    if assigned := info.find("constants", name):
        return objects.constant_value(cx, assigned, span)
    if name == "__name__":
        return literal(info.type.name, span)
    if isinstance(info.type, types.NamedTupleType) and name == "_fields":
        return folding.constant(tuple(info.type.fields), span)
    if name in info.member_names() and isinstance(expected, FunctionType):
        return closures.function_value(cx, node, expected.parameters, expected.result)
    if info.broken:
        return failed(span)
    message = f"`{info.type}` has no {'member' if values else 'constant'} `{name}`"
    return cx.report("unknown-attribute", message, span, **suggestion(name, [*values, *info.constants], span))


def attribute(cx: Context, owner: ir.Expression, name: str, span: Span) -> ir.Expression | None:
    if owner.type is ERROR:
        return failed(span)
    owner = totals.as_tensor(cx, owner) or owner
    if operator := PROPERTIES.get(owner.type, {}).get(name):
        return overloads.apply(cx, operator, [owner], span)
    if operator := cx.session.operators.custom_member(owner.type, f"get {name}"):
        return overloads.apply(cx, operator, [owner], span)
    return cx.session.built_attribute(cx, owner, name, span) or objects.get_attribute(cx, owner, name, span)


def method_operator(cx: Context, type_: Type, name: str) -> str | None:
    """The operator behind a method. A list has only the methods of Python's lists, whatever else takes one."""
    if custom := cx.session.operators.custom_member(type_, name):
        return custom
    python = PYTHON_CLASSES.get(type(type_))
    if not (
        hasattr(python, name) if python else type_ in (TENSOR, types.GENERATOR) or isinstance(type_, types.FutureType)
    ):
        return None
    if isinstance(type_, types.TypedDictType) and name in ("keys", "values", "items"):
        type_ = types.DictType(*type_.parts)
    return f"aten::{name}" if overloads.accepts_receiver(cx, f"aten::{name}", type_) else None


def has_method(cx: Context, type_: Type, name: str) -> bool:
    info = cx.session.infos.get(type_)
    if info and (cx.session.method(info, name) or info.find("statics", name) or info.find("class_methods", name)):
        return True
    return (type_ is TENSOR and name in vocabulary.TENSOR_FORMS) or method_operator(cx, type_, name) is not None


def report_missing(cx: Context, owner: ir.Expression, name: str, span: Span) -> ir.Expression:
    type_ = owner.type
    if conversion.may_be_none(owner):
        return conversion.report_optional(cx, owner)
    candidates = {*PROPERTIES.get(type_, ()), *getattr(type_, "fields", ()), *getattr(type_, "methods", ())}
    if info := cx.session.infos.get(type_):
        candidates |= info.member_names()
    if type_ is TENSOR:
        candidates |= {found.removeprefix("aten::") for found in cx.session.operators.names()}
    if python := PYTHON_CLASSES.get(type(type_)):
        candidates |= {found for found in dir(python) if not found.startswith("_")}
    close = suggestion(name, candidates - {name}, span)
    details = conversion.explanation(cx, owner) or close
    if type_ is TENSOR and close and not hasattr(str, name):
        details = close
    if isinstance(type_, types.UnionType) or type_ is types.ANY:
        details = {"help": "narrow it with `isinstance` first"}
    place = span._replace(line=span.end_line, column=max(span.end_column - len(name), 0))
    message = f"`{describe(type_)}` has no attribute `{name[:80]}`"
    return cx.report("unknown-attribute", message, place if place.text == name else span, **details)
