"""`torch.NAME(...)` and `ops.NAMESPACE.NAME(...)`: in an archive every operation is such a call, on any type."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from ndscript.frontend import ir, vocabulary
from ndscript.frontend.archives import mkldnn, upgraders
from ndscript.frontend.archives.forms import lacking, session_of
from ndscript.frontend.checker import arithmetic, conditions, conversion, overloads, subscripts, tensors
from ndscript.frontend.checker.arguments import Arguments, check_arguments
from ndscript.frontend.checker.context import FORMS, BaseSession, Context, after, failed, held, literal, rule
from ndscript.frontend.checker.entities import Builtin, Entity
from ndscript.frontend.constants import CPU, Device
from ndscript.frontend.modules.index import Definition
from ndscript.frontend.modules.loader import built_in_modules
from ndscript.frontend.signatures import OperatorTable
from ndscript.frontend.source import Span
from ndscript.typesys.relations import FIXED_TUPLES, without
from ndscript.typesys.types import (
    BOOL,
    DEVICE,
    ERROR,
    NEVER,
    NONE,
    NUMBER,
    STR,
    TENSOR,
    EnumType,
    Type,
    describe,
    members_of,
)

FORM = "archive.operator"
_HOMES = ("archives", "torch.nn.modules.utils")  # In the prelude.
# Each takes the positional arguments, and gives None to leave the call to the table of operators.
_Special = Callable[[Context, list[ir.Expression], Span], ir.Expression | None]
_SPECIAL: dict[str, _Special] = {}
_CALL_OR_STRING = r'"(?>[^"\\\n]|\\.)*+"|(?<![\w.])(torch\.\w+|ops\.\w+\.\w+)\('
_SEARCHES = {f"aten::{name}" for name in ("find", "rfind", "index", "rindex", "count", "startswith", "endswith")}
_FORMER_NAMES = {f"prim::{name}": f"aten::{name}" for name in ("Int", "Float", "Bool", "str", "cpu")}
_FORMER_NAMES |= {"prim::shape": "aten::size", "prim::ImplicitTensorToNum": "aten::ScalarImplicit"}
_FORMER_NAMES |= {"prim::ndim": "aten::dim", "prim::T": "aten::numpy_T", "prim::H": "aten::matrix_H"}
_FORMER_NAMES |= {"prim::mT": "aten::mT", "prim::mH": "aten::mH", "aten::data": "prim::data"}
_FORMER_NAMES |= {"prim::StringIndex": "aten::__getitem__"}
_FORMER_NAMES |= {"aten::cuda": "aten::cpu"}  # A model that was saved on a GPU runs on the CPU.
_FORMER_NAMES |= mkldnn.USUAL_NAMES


def _operator_name(written: str) -> str:
    *_, namespace, name = written.split(".")
    full = f"{'aten' if written.startswith('torch.') else namespace}::{name}"
    return _FORMER_NAMES.get(full, full)


def _is_operator(name: str, table: OperatorTable) -> bool:
    return name in _SPECIAL or any(found.implemented for found in table.overloads(name))


def callee(session: BaseSession, written: str) -> Entity:
    """What `torch.NAME` stands for: an operator, or one of the built-ins that are functions in TorchScript."""
    name = _operator_name(written)
    if name == "prim::Print":
        return Builtin("builtins.print")
    if name.startswith("aten::") and not _is_operator(name, session.operators):
        for module in (module for folder in _HOMES for module in built_in_modules(session.prelude / folder)):
            if isinstance(found := module.lookup(name.removeprefix("aten::")), Definition):
                return found
    return Builtin(FORM)


def absent_operators(text: str, session: BaseSession) -> set[str]:
    """Those that `text` names, in live code or not, of which we have no overload at all."""
    written = {found[1] for found in re.finditer(_CALL_OR_STRING, text) if found[1]}
    named = {_operator_name(one) for one in written if callee(session, one) == Builtin(FORM)}
    return {name for name in named if not _is_operator(name, session.operators)}


@rule(FORMS, FORM)
def _call(cx: Context, node: ast.Call, expected: Type | None) -> ir.Expression:
    span, given = cx.span(node), check_arguments(cx, node)
    if not (isinstance(node.func, ast.Name) and "." in node.func.id):
        return cx.unsupported("an operator under another name", node.func)
    name, session = _operator_name(node.func.id), session_of(cx)
    values = [*given.positional, *(keyword.value for keyword in given.keywords)]
    if any(value.type is ERROR for value in values):
        return failed(span)
    if name in _SEARCHES and len(values) == 4 and values[0].type is STR and getattr(values[3], "value", 0) == -1:
        del given.positional[3:]  # Older files spell out this default, which to torch means the very end.
    if name == "aten::rsplit" and len(values) == 1:
        given.positional.append(literal(" ", span))  # torch's default, which it leaves out.
    if name in _SPECIAL and not given.keywords and (special := _SPECIAL[name](cx, given.positional, span)):
        return special
    if name.startswith("ndscript::") or not session.operators.overloads(name):
        advice = "" if name.startswith(("aten::", "prim::")) else "; a custom one comes from `libraries=`"
        return lacking(cx, name, f"ndscript does not implement the operator {name}{advice}", span)
    if special := upgraders.old_meaning(cx, session.version, name, given, span) or _applied(cx, name, given, span):
        return special
    listed = ", ".join(describe(value.type) for value in values)
    return lacking(cx, name, f"ndscript does not implement the operator {name} for ({listed})", span)


def _applied(cx: Context, name: str, given: Arguments, span: Span) -> ir.Expression | None:
    values = given.positional
    # This comes first, since an overload for two numbers would take the tensor for a number.
    if (
        len(values) == 2
        and not given.keywords
        and (mirrored := arithmetic.reflected(cx, name, values[0], values[1], span))
    ):
        return mirrored
    if (mirrored := overloads.apply(cx, name, values, span, given.keywords)) is None:
        return None
    call = mirrored.result if isinstance(mirrored, ir.Block) else mirrored
    if isinstance(call, ir.OperatorCall):
        if not call.operator.implemented:
            session_of(cx).missing.add(f"{name}.{call.operator.overload}".rstrip("."))
        for index, (parameter, value) in enumerate(zip(call.operator.schema.parameters, call.arguments)):
            # torch.jit makes an int of a bool that is given for a number. Eager torch, which exports follow, does not.
            is_number = value.type is BOOL and NUMBER in members_of(parameter.type)
            is_number = is_number and not session_of(cx).catalogue.export_schema
            if call.type is TENSOR:
                call.arguments[index] = arithmetic.as_int(cx, value) if is_number else _on_the_cpu(cx, value)
    return (
        tensors.from_data(cx, mirrored)
        if name in ("aten::tensor", "aten::as_tensor")
        else tensors.rebound(cx, mirrored)
    )


def _on_the_cpu(cx: Context, value: ir.Expression) -> ir.Expression:
    """Code names the device that the model was saved on, above all if it was traced."""
    if value.type is not DEVICE and not (value.type.parts and without(value.type, NONE) is DEVICE):
        return value
    if isinstance(value, ir.Constant) and value.value != "meta":
        return ir.Constant(DEVICE, value.span, CPU)
    if isinstance(value, ir.OperatorCall) and value.operator.schema.name == "prim::device":
        return value
    return conversion.primitive(cx, "ndscript::local_device", value.type, value.span, value)


@rule(_SPECIAL, "prim::RaiseException")
def _raise(cx: Context, values: list[ir.Expression], span: Span) -> ir.Expression | None:
    if not (1 <= len(values) <= 2 and values[0].type is STR):
        return None
    message, path = values[0], getattr(values[1], "value", None) if values[1:] else None
    if isinstance(message, ir.Constant) and message.value.startswith("AssertionError: ") and path is None:
        message, path = literal(message.value.removeprefix("AssertionError: "), span), "builtins.AssertionError"
    kind = vocabulary.EXCEPTIONS.get(str(path)) or vocabulary.EXCEPTIONS["builtins.Exception"]
    return ir.Block(NEVER, span, [ir.Raise(span, ir.New(kind, span, [message]))], literal(None, span))


def _comparing(kind: type, applies: Callable[[Type], bool]) -> _Special:
    def compare(cx: Context, values: list[ir.Expression], span: Span) -> ir.Expression | None:
        fits = len(values) == 2 and applies(values[0].type)
        return arithmetic.compare(cx, kind, values[0], values[1], span) if fits else None

    return compare


def _is_compound(type_: Type) -> bool:
    return isinstance(type_, (EnumType, *FIXED_TUPLES))


_SPECIAL["aten::__is__"] = _comparing(ast.Is, lambda type_: True)
_SPECIAL["aten::__isnot__"] = _comparing(ast.IsNot, lambda type_: True)
_SPECIAL["aten::eq"] = _comparing(ast.Eq, _is_compound)
_SPECIAL["aten::ne"] = _comparing(ast.NotEq, _is_compound)
_SPECIAL["aten::mkldnn_convolution"] = partial(mkldnn.convolution, 3)
_SPECIAL["prim::mkldnn_convolution"] = partial(mkldnn.convolution, 4)
_SPECIAL["aten::mkldnn_reorder_conv2d_weight"] = _SPECIAL["aten::mkldnn_reorder_conv3d_weight"] = mkldnn.reordered
_SPECIAL["aten::to_mkldnn"] = mkldnn.converted


@rule(_SPECIAL, "aten::__not__")
def _not(cx: Context, values: list[ir.Expression], span: Span) -> ir.Expression | None:
    return conditions.negation(cx, values[0], span) if [value.type for value in values] == [BOOL] else None


@rule(_SPECIAL, "aten::floordiv")
def _floor_division(cx: Context, values: list[ir.Expression], span: Span) -> ir.Expression | None:
    return overloads.apply(cx, "aten::floor_divide", values, span) if values and values[0].type is TENSOR else None


@rule(_SPECIAL, "aten::__contains__")
def _contains(cx: Context, values: list[ir.Expression], span: Span) -> ir.Expression | None:
    if [value.type for value in values] != [STR, STR]:
        return None
    body: ir.Body = []
    text, part = (held(value, body) for value in values)
    return after(body, arithmetic.compare(cx, ast.In, part, text, span))


@rule(_SPECIAL, "prim::TupleIndex")
def _tuple_item(cx: Context, values: list[ir.Expression], span: Span) -> ir.Expression | None:
    return subscripts.get_item(cx, values[0], values[1:], span) if len(values) == 2 else None


@rule(_SPECIAL, "aten::device")
def _device(cx: Context, values: list[ir.Expression], span: Span) -> ir.Expression | None:
    if len(values) == 1 and isinstance(values[0], ir.Constant) and values[0].type is STR:
        with suppress(RuntimeError):
            return ir.Constant(DEVICE, span, Device(values[0].value))
    return None


@rule(_SPECIAL, "aten::format")
def _format(cx: Context, values: list[ir.Expression], span: Span) -> ir.Expression | None:
    """To torch only `{}` is a field, and any other brace is text."""
    if not (values and isinstance(values[0], ir.Constant) and values[0].type is STR):
        return None
    template = re.sub(r"\{\}|[{}]", lambda found: found[0] if found[0] == "{}" else found[0] * 2, values[0].value)
    return conversion.primitive(cx, "aten::format", STR, span, literal(template, span), *values[1:])


@rule(_SPECIAL, "aten::percentFormat")
def _percent_format(cx: Context, values: list[ir.Expression], span: Span) -> ir.Expression | None:
    """The values may come as one tuple."""
    is_tuple = len(values) == 2 and isinstance(values[1].type, FIXED_TUPLES)
    return overloads.apply(cx, "ndscript::percent_format", values, span) if is_tuple else None
