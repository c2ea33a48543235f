"""Choosing the overload of an operator that fits a call, and saying in a sentence why none does.

As in TorchScript, every overload is first tried with the arguments as they are, and only then with conversions.
"""

from __future__ import annotations

from collections.abc import Container, Hashable, Sequence
from operator import is_
from typing import Any, NamedTuple

from ndscript.frontend import ir
from ndscript.frontend.checker import conversion, totals
from ndscript.frontend.checker.context import Context, after, failed, held, suggestion
from ndscript.frontend.checker.folding import constant
from ndscript.frontend.checker.inference import with_holes
from ndscript.frontend.signatures import Signature
from ndscript.frontend.source import Span
from ndscript.typesys import types
from ndscript.typesys.relations import contains, is_subtype, match, substitute, without
from ndscript.typesys.schema import REQUIRED, Parameter, Schema
from ndscript.typesys.types import ERROR, NONE, TENSOR, ListType, Type, describe

# As methods, these take their receiver as the second argument: `x.where(c, y)` is `torch.where(c, x, y)`.
SELF_IS_SECOND = ("aten::where", "aten::polygamma", "aten::searchsorted")

# Eager torch also takes numpy's names for these parameters.
_OTHER_NAMES = {
    "self": ("input", "x", "a", "x1"),
    "input": ("x", "a", "x1"),
    "other": ("x2",),
    "dim": ("axis",),
    "keepdim": ("keepdims",),
}
# They keep a number whose kind only the run knows as Python would. To torch.jit, and so in an archive, there are none.
_ONLY_IN_SOURCE = {"Scalar_digits", "Scalars"}


class Keyword(NamedTuple):
    name: str
    value: ir.Expression
    span: Span  # Of the name.


class Mismatch(NamedTuple):
    """Why one overload does not fit. The one of highest `rank` is most likely what the author meant."""

    rank: tuple[int, int]
    code: str
    parameter: str = ""
    wanted: Type = ERROR
    value: ir.Expression | None = None


class Match(NamedTuple):
    signature: Signature
    result: Type
    arguments: list[ir.Expression]
    order: list[int]  # For each argument, its place among those written; -1 for a default.


def _is_generic(type_: Type) -> bool:
    return isinstance(type_, types.VarType) or any(map(_is_generic, type_.parts))


def _fit(
    cx: Context, value: ir.Expression, parameter: Parameter, bindings: dict[str, Type], implicit: bool
) -> ir.Expression | None:
    wanted = parameter.type
    if value.type is wanted:
        return value
    if isinstance(value, ir.Spread):
        return None
    if isinstance(value.type, types.TypedDictType) and type(wanted) is types.DictType and not parameter.written:
        value = ir.Cast(types.DictType(*value.type.parts), value.span, value)
    if _is_generic(wanted):
        trial = dict(bindings)
        if isinstance(wanted, types.IteratorType) and implicit:
            value = conversion.iterable(cx, value) or value
        if match(wanted, value.type, trial):
            bindings.update(trial)
            return value
        wanted = substitute(wanted, bindings)
        if parameter.name == "el" and conversion.changes_kind(value, wanted):  # As in `numbers.append(tensor)`.
            return None
        if _is_generic(wanted):
            if not (isinstance(wanted, ListType) and isinstance(value.type, types.TupleType) and implicit):
                return None
            element = conversion.element_of(value.type) or ERROR
            if not match(wanted, ListType(element), bindings):
                return None
            wanted = ListType(element)
    elif conversion.has_error(value.type):
        may_be_list = isinstance(value.type, types.TupleType) and isinstance(without(wanted, NONE), ListType)
        return value if may_be_list or is_subtype(value.type, wanted) else None  # A guess must teach nothing.
    if parameter.length and (repeated := conversion.broadcast(cx, value, wanted, parameter.length)):
        return repeated
    if converted := conversion.convert(cx, value, wanted, implicit):
        return converted
    # A kernel that only reads a list can take one of narrower items, such as tensors for `Tensor?[]`.
    listed = without(wanted, NONE) if isinstance(wanted, types.UnionType) else wanted
    if implicit and listed is ListType(types.INT) and isinstance(value, ir.Collection) and type(value.type) is ListType:
        return _listed(cx, value.items, listed, implicit, value.span)
    if implicit and listed is ListType(TENSOR) and not parameter.written and (tensors := totals.as_tensors(cx, value)):
        return tensors
    if isinstance(listed, ListType) and isinstance(value.type, ListType) and not parameter.alias:
        return value if is_subtype(value.type.element, listed.element) and listed.element.parts else None
    return None


def _gathered(cx: Context, values: Sequence[ir.Expression], wanted: Type, implicit: bool) -> ir.Expression | None:
    """`x.view(2, 3)`: a last list parameter takes the remaining arguments as its items."""
    span = values[0].span._replace(end_line=values[-1].span.end_line, end_column=values[-1].span.end_column)
    return _listed(cx, values, wanted, implicit, span)


def _listed(
    cx: Context, values: Sequence[ir.Expression], wanted: Type, implicit: bool, span: Span
) -> ir.Expression | None:
    """Each item is converted as an argument would be, so that a tensor can stand among sizes."""
    if any(value.type is ERROR for value in values):
        return ir.Collection(ListType(ERROR), span, list(values))
    items = conversion.convert_each(cx, values, [wanted.parts[0]] * len(values), implicit)
    return None if items is None else ir.Collection(wanted, span, items)


def _bind(
    cx: Context,
    signature: Signature,
    positional: Sequence[ir.Expression],
    keywords: Sequence[Keyword],
    implicit: bool,
    span: Span,
) -> Match | Mismatch:
    schema = signature.schema
    parameters = schema.parameters
    named = {keyword.name: (len(positional) + index, keyword.value) for index, keyword in enumerate(keywords)}
    arguments: list[ir.Expression] = []
    order: list[int] = []
    bindings: dict[str, Type] = {}
    wrong: Mismatch | None = None
    missing = ""
    used = fitted = 0
    for index, parameter in enumerate(parameters):
        name = _written_name(schema, parameter, named) if named else parameter.name
        if used < len(positional) and not parameter.keyword_only:
            place, value = used, positional[used]
            converted = _fit(cx, value, parameter, bindings, implicit)
            used += 1
            is_last = index + 1 == len(parameters) or parameters[index + 1].keyword_only
            # A dtype serves as a size only if no overload takes it for what it is, as in `x.view(kind)`.
            may_be_item = converted is None or (value.type is ERROR and used < len(positional))
            if may_be_item and is_last and _gathers(parameter) and (implicit or value.type is not types.DTYPE):
                converted = _gathered(cx, positional[place:], parameter.type, implicit)
                used = len(positional) if converted or used < len(positional) else used
        elif name in named:
            place, value = named.pop(name)
            converted = _fit(cx, value, parameter, bindings, implicit)
        elif parameter.default is REQUIRED:
            missing = missing or parameter.name
            continue
        else:
            arguments.append(constant(parameter.default, span, parameter.type))
            order.append(-1)
            continue
        if converted is None:
            wrong = wrong or Mismatch((0, 0), "argument-type", name, substitute(parameter.type, bindings), value)
            if not implicit or index == 0:
                return wrong
        else:
            fitted += 1
            arguments.append(converted)
            order.append(place)
    if named:
        unknown = next(iter(named))
        repeated = any(parameter.name == unknown for parameter in parameters)
        return Mismatch(
            (2 - bool(wrong), fitted - len(named)), "repeated-argument" if repeated else "unknown-keyword", unknown
        )
    if used < len(positional) and not schema.variadic:
        return Mismatch((1, fitted), "too-many-arguments", value=positional[used])
    if missing:
        return Mismatch((1, fitted), "missing-argument", missing)
    if wrong:
        return wrong._replace(rank=(3, fitted))
    arguments += positional[used:]
    order += range(used, len(positional))
    result = substitute(schema.result, bindings) if bindings else schema.result
    if result is types.INT and not cx.session.is_archive and _gives_a_dtype(schema):
        result = types.DTYPE
    return Match(signature, result, arguments, order)


def _written_name(schema: Schema, parameter: Parameter, named: Container[str]) -> str:
    """The keyword under which a call gives `parameter`, if it does."""
    for name in _OTHER_NAMES.get(parameter.name, ()) if parameter.name not in named else ():
        is_known = name == "input" or schema.name.startswith("aten::")
        if name in named and is_known and all(other.name != name for other in schema.parameters):
            return name
    return parameter.name


def _gives_a_dtype(schema: Schema) -> bool:
    return schema.name == "prim::dtype" or schema.returns[0].spelling == "ScalarType"


def _gathers(parameter: Parameter) -> bool:
    return isinstance(parameter.type, ListType) and parameter.type.element in (types.INT, types.FLOAT, TENSOR)


def _key(value: ir.Expression) -> Hashable:
    """All that matching looks at. A display can take many types, so its own is not enough."""
    if isinstance(value, ir.Collection | ir.Dictionary):
        return (value.type, *dict.fromkeys(map(_key, value.items)))
    if isinstance(value, ir.Conditional | ir.Block | ir.Spread):
        return (type(value).__name__, value.type)
    return value.type


def find(
    cx: Context,
    name: str,
    positional: Sequence[ir.Expression],
    keywords: Sequence[Keyword],
    span: Span,
    implicit: bool = True,
) -> Match | None:
    key = (name, implicit, *map(_key, positional), *((keyword.name, _key(keyword.value)) for keyword in keywords))
    remembered = cx.session.choices.get(key)
    if remembered and isinstance(found := _bind(cx, remembered[0], positional, keywords, remembered[1], span), Match):
        return found
    for converting in (False, True) if implicit else (False,):
        for signature in cx.session.operators.overloads(name):
            if cx.session.is_archive and signature.overload in _ONLY_IN_SOURCE:
                continue
            if isinstance(found := _bind(cx, signature, positional, keywords, converting, span), Match):
                cx.session.choices[key] = signature, converting
                return found
    return None


def in_written_order(arguments: list[ir.Expression], order: Sequence[int]) -> ir.Body:
    """Evaluates `arguments` ahead of the call, replacing them, if keywords put them in another order than written."""
    live = [
        (place, index)
        for index, place in enumerate(order)
        if not isinstance(arguments[index], ir.Constant) and place >= 0
    ]
    body: ir.Body = []
    if live != sorted(live) and not all(isinstance(arguments[index], ir.Load) for _, index in live):
        for _, index in sorted(live):
            arguments[index] = held(arguments[index], body)
    return body


def apply(
    cx: Context,
    name: str,
    positional: Sequence[ir.Expression],
    span: Span,
    keywords: Sequence[Keyword] = (),
    implicit: bool = True,
) -> ir.Expression | None:
    """The call of the operator `name`, or None if no overload fits."""
    plain = None if keywords else (name, *[type(value) is not ir.Spread and value.type for value in positional])
    if known := cx.session.plain_calls.get(plain):
        defaults = [ir.Constant(type_, span, value) for type_, value in known[2]]
        return ir.OperatorCall(known[1], span, known[0].instance(), [*positional, *defaults])
    if on_totals := _on_totals(cx, name, positional, span, keywords, implicit):
        return on_totals
    found = find(cx, name, positional, keywords, span, implicit)
    if found is None:
        return None
    if any(conversion.has_error(value.type) for value in found.arguments):
        return _with_unknowns(cx, name, found, positional, keywords, span)
    signature = found.signature
    if not signature.implemented and not cx.module.source.built_in:
        message = f"ndscript does not implement `{name.removeprefix('aten::')}` with these arguments"
        cx.report("missing-operator", message, span, severity="warning", help="the call fails if it is reached")
    # Most calls pass values without parts just as they are, and then only their types matter.
    if (
        plain
        and signature.implemented
        and all(map(is_, positional, found.arguments))
        and len(positional) <= len(found.arguments)
    ):
        if not any(value.type.parts or type(value) is ir.Spread for value in positional):
            rest = found.arguments[len(positional) :]
            cx.session.plain_calls[plain] = (
                signature,
                found.result,
                [(v.type, v.value) for v in rest if isinstance(v, ir.Constant)],
            )
    body = in_written_order(found.arguments, found.order) if keywords else []
    return after(body, ir.OperatorCall(found.result, span, signature.instance(), found.arguments))


def _on_totals(
    cx: Context, name: str, positional: Sequence[ir.Expression], span: Span, keywords: Sequence[Keyword], implicit: bool
) -> ir.Expression | None:
    """Where an argument is a number or a tensor, and no overload takes it as it is, each gets its own overload."""
    values, count = [*positional, *(keyword.value for keyword in keywords)], len(positional)
    if not any(totals.is_total(value.type) for value in values) or find(cx, name, positional, keywords, span, False):
        return None

    def one_way(given: list[ir.Expression]) -> ir.Expression | None:
        named = [keyword._replace(value=value) for keyword, value in zip(keywords, given[count:])]
        return apply(cx, name, given[:count], span, named, implicit)

    return totals.for_both(values, one_way)


def _with_unknowns(
    cx: Context, name: str, found: Match, positional: Sequence[ir.Expression], keywords: Sequence[Keyword], span: Span
) -> ir.Expression:
    """An unknown argument fits every overload, so the result is known only where they all agree."""
    if cx.inference.pending:
        _teach(cx, found.signature.schema, found.arguments)
    others = (_bind(cx, other, positional, keywords, False, span) for other in cx.session.operators.overloads(name))
    results = {other.result for other in others if isinstance(other, Match) and other.signature.implemented}
    if len(results) > 1 or contains(found.result, lambda part: isinstance(part, types.VarType)):
        return failed(span)
    return ir.OperatorCall(found.result, span, found.signature, found.arguments)


def _teach(cx: Context, schema: Schema, arguments: list[ir.Expression]) -> None:
    """`xs.append(1)` shows what an empty list is for."""
    bindings: dict[str, Type] = {}
    for parameter, value in zip(schema.parameters[1:], arguments[1:]):
        match(parameter.type, with_holes(value), bindings)
    receiver = schema.parameters[0].type
    if bindings and len(receiver.parts) == len(arguments[0].type.parts):
        parts = [substitute(part, bindings) for part in receiver.parts]
        cx.inference.learn(arguments[0], arguments[0].type.with_parts([ERROR if _is_generic(p) else p for p in parts]))


def optional_culprit(
    cx: Context, name: str, positional: Sequence[ir.Expression], keywords: Sequence[Keyword], span: Span
) -> ir.Expression | None:
    """The argument that would fit if only it could not be None."""

    def stripped(value: ir.Expression) -> ir.Expression:
        return ir.Cast(without(value.type, NONE), value.span, value) if conversion.may_be_none(value) else value

    values = [*positional, *(keyword.value for keyword in keywords)]
    named = [keyword._replace(value=stripped(keyword.value)) for keyword in keywords]
    found = find(cx, name, [stripped(value) for value in positional], named, span)
    for parameter, place in zip(found.signature.schema.parameters, found.order) if found else ():
        if place >= 0 and conversion.may_be_none(values[place]) and not is_subtype(NONE, parameter.type):
            return values[place]
    return None


def accepts_receiver(cx: Context, name: str, receiver: Type) -> bool:
    """Whether the operator `name` can be a method of `receiver`."""
    if name in SELF_IS_SECOND:
        return receiver is TENSOR
    key = (name, receiver)
    if key not in cx.session.receivers:
        firsts = (found.schema.parameters[:1] for found in cx.session.operators.overloads(name))
        wanted = (first[0].type for first in firsts if first and not isinstance(first[0].type, types.VarType))
        cx.session.receivers[key] = any(match(type_, receiver, {}) for type_ in wanted)
    return cx.session.receivers[key]


def call(
    cx: Context,
    name: str,
    title: str,
    positional: Sequence[ir.Expression],
    span: Span,
    keywords: Sequence[Keyword] = (),
) -> ir.Expression:
    """Like `apply`, but a call that fits nothing is reported. `title` is what the author calls the operator."""
    if applied := apply(cx, name, positional, span, keywords):
        return applied
    if culprit := optional_culprit(cx, name, positional, keywords, span):
        return conversion.report_optional(cx, culprit)
    signatures = cx.session.operators.overloads(name)
    attempts = [_bind(cx, signature, positional, keywords, True, span) for signature in signatures]
    mismatches = [attempt for attempt in attempts if isinstance(attempt, Mismatch)]
    best = max(mismatches, key=lambda mismatch: mismatch.rank)
    details: dict[str, Any] = {}
    if best.code == "argument-type" and best.value:
        rivals = [other.wanted for other in mismatches if other.rank == best.rank and other.value is best.value]
        wanted = _alternatives(rivals)
        details = {"label": f"this is `{describe(best.value.type)}`", **conversion.explanation(cx, best.value)}
        subject = "the argument" if best.parameter in ("self", "a", "b") else f"argument `{best.parameter}`"
        message = f"{subject} of `{title}` must be {wanted}, not `{describe(best.value.type)}`"
        return cx.report(best.code, message, best.value.span, **details)
    if best.code in ("unknown-keyword", "repeated-argument"):
        span = next(keyword.span for keyword in keywords if keyword.name == best.parameter)
        known = {parameter.name for signature in signatures for parameter in signature.schema.parameters}
        details = suggestion(best.parameter, known - {best.parameter}, span) if best.code == "unknown-keyword" else {}
    return cx.report(
        best.code, count_message(best.code, title, best.parameter), best.value.span if best.value else span, **details
    )


def _alternatives(wanted: list[Type]) -> str:
    names = [
        "a list" if isinstance(t, ListType) and _is_generic(t) else f"`{describe(t)}`"
        for t in wanted
        if not _is_generic(t) or isinstance(t, ListType)
    ]
    names = list(dict.fromkeys(names)) or ["a container"]
    return " or ".join(names[:3]) if TENSOR not in wanted or len(names) <= 3 else "`Tensor` or a number"


def count_message(code: str, title: str, parameter: str) -> str:
    return {
        "unknown-keyword": f"`{title}` has no parameter `{parameter}`",
        "repeated-argument": f"`{title}` is given `{parameter}` twice",
        "too-many-arguments": f"`{title}` is given too many arguments",
        "missing-argument": f"`{title}` is missing its argument `{parameter}`",
    }[code]
