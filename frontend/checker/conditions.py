"""Tests, and what is known where each holds and where it does not.

A side that cannot be reached is None, and the code there is left unchecked. So `isinstance`, `is None` and
`is_scripting()` choose between branches before the run wherever the types decide them.
"""

from __future__ import annotations

import ast
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple

from ndscript.frontend import ir, vocabulary
from ndscript.frontend.checker import conversion, names, objects, powers, totals, variables
from ndscript.frontend.checker.context import EXPRESSIONS, Context, after, failed, held, literal, rule
from ndscript.frontend.checker.flow import NUMBER_OR_TENSOR, Binding, Changes, either
from ndscript.frontend.diagnostics import Label
from ndscript.frontend.source import Span
from ndscript.typesys import types
from ndscript.typesys.relations import common_type, is_same, is_subtype, without
from ndscript.typesys.types import ANY, BOOL, ERROR, NEVER, NONE, TENSOR, Type, UnionType, describe, members_of

_EQUALITIES = ("ndscript::eq", "ndscript::ne", "ndscript::is_in")


class Condition(NamedTuple):
    value: ir.Expression  # Of any type; `truth` makes a bool of it.
    true: Changes | None
    false: Changes | None


Thunk = Callable[[], Condition]


def truth(cx: Context, value: ir.Expression) -> ir.Expression:
    type_, span = value.type, value.span
    if type_ in (BOOL, ERROR, NEVER):
        return value
    if isinstance(value, ir.Constant) and not type_.parts and type_ is not TENSOR:
        return literal(bool(value.value), span)
    if type_ is TENSOR:
        return conversion.primitive(cx, "aten::Bool.Tensor", BOOL, span, value)
    if without(type_, NONE) is types.DTYPE:  # Every dtype is true, although the number of `torch.uint8` is 0.
        return negation(cx, instance_test(value, NONE, span), span)
    if totals.is_total(type_) and (on_totals := totals.for_both([value], lambda sides: truth(cx, sides[0]))):
        return on_totals
    for name, result in (("__bool__", BOOL), ("__len__", types.INT)):
        if answer := objects.call_special(cx, value, name, [], span):
            return truth(cx, conversion.coerce(cx, answer, result, "return-type", f"the result of `{name}`"))
    if vocabulary.ARRAY in members_of(type_):
        return cx.unsupported("the truth of a numpy array", span)
    if type_ is ANY:
        return cx.report("operand-type", "a value of type `Any` cannot be tested: narrow it with `isinstance`", span)
    name = "ndscript::truth.tensors" if TENSOR in members_of(type_) else "ndscript::truth"
    return conversion.primitive(cx, name, BOOL, span, value)


def condition(cx: Context, node: ast.expr, as_value: bool = False, expected: Type | None = None) -> Condition:
    if isinstance(node, ast.BoolOp):
        word: Literal["and", "or"] = "and" if isinstance(node.op, ast.And) else "or"
        waiting = deque(node.values)
        thunks = [lambda: cx.nested(node, partial(condition, cx, waiting.popleft(), as_value, expected))] * len(waiting)
        found = connected(cx, word, thunks, cx.span(node), as_value)
        for operand in waiting:
            names.report_misspellings(cx, operand)
        return found
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
        return negated(cx, cx.nested(node, partial(condition, cx, node.operand)), cx.span(node))
    value = cx.expression(node, expected)
    return _failed_test(cx, node, value) if value.type is ERROR else condition_of(cx, value)


def _failed_test(cx: Context, node: ast.expr, value: ir.Expression) -> Condition:
    """A misspelt `isinstance` or `is None` would have narrowed its subject, so no use of that is an error."""
    unknown: Changes = {}
    match node:
        case ast.Compare(ast.Name(name), [ast.Is() | ast.IsNot()]) | ast.Call(_, [ast.Name(name), _]):
            found = names.local_owner(cx, name)
            old = found and cx.flow.bindings.get(found[1])
            if found and old and isinstance(old.type, UnionType | types.AnyType) and not cx.inference.pending:
                unknown[found[1]] = old._replace(type=ERROR, meaning=None)
    return Condition(value, unknown, unknown)


def condition_of(cx: Context, value: ir.Expression) -> Condition:
    """What an expression that has been checked says by being true."""
    inner = value
    while isinstance(inner, ir.Block):
        inner = inner.result
    if inner.type is ERROR:
        return Condition(value, {}, {})
    if isinstance(inner, ir.Constant) and inner.type in (BOOL, types.INT, NONE):
        return Condition(value, {} if inner.value else None, None if inner.value else {})
    if isinstance(inner, ir.IsInstance):
        yes, no = split(inner.value.type, inner.tested)
        return Condition(value, _knowing(cx, inner.value, yes), _knowing(cx, inner.value, no))
    if isinstance(inner, ir.OperatorCall) and inner.operator.schema.name == "aten::__not__":
        operand = condition_of(cx, inner.arguments[0])
        return Condition(value, operand.false, operand.true)
    if isinstance(inner, ir.OperatorCall) and inner.operator.schema.name in _EQUALITIES:
        subject, other = inner.arguments
        compared = conversion.element_of(other.type) if inner.operator.schema.name == "ndscript::is_in" else other.type
        if conversion.may_be_none(subject) and compared and not is_subtype(NONE, compared):
            known = _knowing(cx, subject, without(subject.type, NONE))
            return Condition(value, *(({}, known) if inner.operator.schema.name == "ndscript::ne" else (known, {})))
    if isinstance(inner, ir.OperatorCall) and inner.operator.schema.name == "ndscript::truth":
        return condition_of(cx, inner.arguments[0])._replace(value=value)
    return Condition(
        value, _knowing(cx, inner, without(inner.type, NONE)) if NONE in members_of(inner.type) else {}, {}
    )


def _knowing(cx: Context, value: ir.Expression, type_: Type) -> Changes | None:
    if type_ is NEVER:
        return None
    place = variables.place_of(value)
    if place is None or type_ is value.type:
        return {}
    if isinstance(place, tuple) and type_ is NONE:
        return {place: None}  # An attribute that is None is usually about to be filled, perhaps by a call.
    old = cx.flow.bindings.get(place) or Binding(value.type, value.type, value.span)
    return {place: old._replace(type=type_, just_declared=False)}


def _matches(member: Type, tested: Type) -> bool:
    """Whether every value of `member` passes the test. `List[Any]` stands for any list here."""
    if isinstance(tested, types.ListType | types.SetType | types.DictType) and all(
        part is ANY for part in tested.parts
    ):
        return isinstance(member, type(tested))
    if isinstance(member, types.TypedDictType):
        member = types.DictType(*member.parts)
    return is_subtype(member, tested)


def split(type_: Type, tested: Type) -> tuple[Type, Type]:
    """The part of `type_` that passes `isinstance(value, tested)`, and the part that does not."""
    yes: list[Type] = []
    no: list[Type] = []
    for member in members_of(type_):
        if any(_matches(member, option) for option in members_of(tested)):
            yes.append(member)
            continue
        no.append(member)
        for option in members_of(tested):
            if isinstance(member, types.SequenceType | types.IteratorType) and option.parts == (ANY,):
                option = option.with_parts(member.parts)
            if is_subtype(option, member):
                yes.append(option)
    return UnionType(yes), UnionType(no)


def instance_test(value: ir.Expression, tested: Type, span: Span) -> ir.Expression:
    if isinstance(value, ir.Cast) and value.checked:
        value = value.value
    if (conversion.has_error(value.type) and not value.type.parts) or conversion.has_error(tested):
        return failed(span)
    yes, no = split(value.type, tested)
    if NEVER in (yes, no):
        effects: ir.Body = (
            [] if variables.place_of(value) and not isinstance(value, ir.Block) else [ir.Evaluate(span, value)]
        )
        return after(effects, literal(no is NEVER, span))
    return ir.IsInstance(BOOL, span, value, tested)


def negation(cx: Context, test: ir.Expression, span: Span) -> ir.Expression:
    if isinstance(test, ir.Block):
        return after(test.body, negation(cx, test.result, span))
    if isinstance(test, ir.Constant):
        return test if test.type is ERROR else literal(not test.value, span)
    return conversion.primitive(cx, "aten::__not__", BOOL, span, test)


def negated(cx: Context, operand: Condition, span: Span) -> Condition:
    return Condition(negation(cx, truth(cx, operand.value), span), operand.false, operand.true)


def connected(
    cx: Context, word: Literal["and", "or"], thunks: Sequence[Thunk], span: Span, as_value: bool = False
) -> Condition:
    """Each operand is checked knowing that those before it did not decide the result."""
    flow, mark = cx.flow, cx.flow.mark()
    values: list[ir.Expression] = []
    decided: list[Changes | None] = []
    for thunk in thunks:
        operand = thunk()
        stops, goes_on = (operand.false, operand.true) if word == "and" else (operand.true, operand.false)
        values.append(operand.value)
        decided.append(flow.since(mark, stops))
        flow.apply(goes_on)
        if goes_on is None:
            break
    through = flow.since(mark)
    flow.rewind(mark)
    stopped = flow.merged(decided)
    value = (as_value and _operand(cx, word, values, span)) or _logical(
        word, [truth(cx, item) for item in values], span
    )
    return Condition(value, through, stopped) if word == "and" else Condition(value, stopped, through)


def _logical(word: Literal["and", "or"], tests: list[ir.Expression], span: Span) -> ir.Expression:
    neutral = word == "and"
    kept = [test for test in tests if not (isinstance(test, ir.Constant) and test.value is neutral)]
    if len(kept) < 2:
        return kept[0] if kept else literal(neutral, span)
    return ir.Logical(BOOL, span, word, kept)


def _operand(cx: Context, word: str, values: list[ir.Expression], span: Span) -> ir.Expression | None:
    """`a or b` as one of its operands, where they have one type, None aside."""
    if all(value.type is BOOL for value in values):
        return None
    if any(value.type is ERROR for value in values):
        return failed(span)
    base = next((without(value.type, NONE) for value in values if value.type is not NONE), NONE)
    kinds = {value.type for value in values}
    if kinds <= {types.INT, types.FLOAT, types.NUMBER, NUMBER_OR_TENSOR} and not cx.session.is_archive:
        # Where only the run knows the kind of one operand, the types cannot be said to differ.
        if wide := next((kind for kind in (NUMBER_OR_TENSOR, types.NUMBER) if kind in kinds), None):
            base, values = wide, [ir.Cast(wide, value.span, value) for value in values]
    result = values[-1]

    def differs(value: ir.Expression) -> bool:
        return not (value.type is NONE or value.type is NEVER or is_same(without(value.type, NONE), base))

    if differs(result):
        result = conversion.convert(cx, result, base, implicit=False) or result
    if len(values) > 30 or any(map(differs, [*values[:-1], result])):
        return None
    for value in reversed(values[:-1]):
        body: ir.Body = []
        once = value if isinstance(value, ir.Load) else held(value, body)
        kept = without(value.type, NONE) if word == "or" else value.type
        sides = [ir.Cast(kept, span, once), result]
        type_ = common_type(kept, result.type) or ERROR
        result = after(body, ir.Conditional(type_, span, truth(cx, once), *(sides if word == "or" else sides[::-1])))
    return result


def settled(cx: Context, found: Condition) -> ir.Expression:
    """A condition as a plain value: what it assigned counts, and what it showed is forgotten."""
    cx.flow.apply(cx.flow.merged([found.true, found.false]))
    return found.value


@rule(EXPRESSIONS, ast.BoolOp)
def _boolean(cx: Context, node: ast.BoolOp, expected: Type | None) -> ir.Expression:
    return settled(cx, condition(cx, node, as_value=expected is not BOOL, expected=expected))


@rule(EXPRESSIONS, ast.IfExp)
def _conditional(cx: Context, node: ast.IfExp, expected: Type | None) -> ir.Expression:
    flow, span = cx.flow, cx.span(node)
    found = condition(cx, node.test)
    test, mark = truth(cx, found.value), flow.mark()
    sides: list[ir.Expression] = []
    ends: list[Changes | None] = []
    for known, side in ((found.true, node.body), (found.false, node.orelse)):
        if known is not None:
            flow.apply(known)
            sides.append(cx.expression(side, expected))
            ends.append(flow.since(mark))
            flow.rewind(mark)
    flow.apply(flow.merged(ends))
    if len(sides) < 2:
        return after(
            [] if isinstance(test, ir.Constant) else [ir.Evaluate(span, test)], sides[0] if sides else failed(span)
        )
    choice = ir.Conditional(UnionType([side.type for side in sides]), span, test, *sides)
    if met := conversion.unified(cx, *sides):
        return ir.Conditional(met[0], span, test, met[1], met[2])
    if expected and (converted := conversion.convert(cx, choice, expected)):
        return converted
    if mixed := either(sides[0].type, sides[1].type):
        return ir.Conditional(mixed, span, test, *sides)
    if choice.type is UnionType([types.STR, types.DEVICE]):  # Either names a device.
        return choice
    if all(side.type is types.INT or powers.is_whole(cx, side) for side in sides):
        return ir.Conditional(types.INT, span, test, *(powers.as_int(cx, side) for side in sides))
    details: dict[str, Any] = {"related": [Label(sides[0].span, f"`{describe(sides[0].type)}` here")]}
    message = f"this is `{describe(sides[0].type)}` on one path and `{describe(sides[1].type)}` on the other"
    return cx.report(
        "branch-type-mismatch", message, sides[1].span, label=f"`{describe(sides[1].type)}` here", **details
    )
