"""Calls of operators and of functions."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from ndscript.frontend import ir
from ndscript.frontend.diagnostics import Diagnostic, Label
from ndscript.frontend.shapes import expressions, messages, primitives
from ndscript.frontend.shapes.bookkeeping import Failure, Outcome
from ndscript.frontend.shapes.classes import is_constructor, variable_of
from ndscript.frontend.shapes.expressions import as_item, evaluate_all, kept, may_be_list
from ndscript.frontend.shapes.frame import EXPRESSIONS, Frame, PathEnds, rule
from ndscript.frontend.shapes.members import with_fields
from ndscript.frontend.shapes.state import Derived, Values, shared
from ndscript.frontend.signatures import Signature
from ndscript.typesys import types
from ndscript.typesys.comparison import is_rigid
from ndscript.typesys.relations import contains
from ndscript.typesys.shapes.annotated import Bindings, Contradiction
from ndscript.typesys.shapes.dimensions import ShapeError, Unknowable
from ndscript.typesys.shapes.facts import (
    ANY_SHAPE,
    ANY_TENSOR,
    Fact,
    Items,
    TensorFact,
    bounded,
    items_of,
    present,
    with_sizes,
)
from ndscript.typesys.symbolic import UNKNOWN, Symbolic
from ndscript.typesys.types import Type


class _Traits(NamedTuple):
    name: str
    on_tensors: bool
    borrowing: tuple[bool, ...]
    written: tuple[int, ...]


@lru_cache(maxsize=4096)
def _traits(operator: Signature) -> _Traits:
    schema = operator.schema
    declared = [parameter.type for parameter in (*schema.parameters, *schema.returns)]
    name, ours = schema.name.partition("::")[2], schema.name.startswith(("aten::", "prim::", "ndscript::"))
    on_tensors = any(contains(type_, lambda part: part is types.TENSOR) for type_ in declared) and name != "rows"
    # A parameter that is declared as some kind of list is not stored, unlike one that takes any value.
    borrowing = tuple(ours and bool(parameter.type.parts) for parameter in schema.parameters)
    written = tuple(index for index, parameter in enumerate(schema.parameters) if parameter.written)
    return _Traits(name if ours else schema.name, on_tensors, borrowing, written)


def _replaced(facts: Sequence[Fact], values: Values) -> Sequence[Fact]:
    return [with_sizes(fact, values) for fact in facts] if values else facts


@rule(EXPRESSIONS, ir.OperatorCall)
def _operator_call(frame: Frame, node: ir.OperatorCall) -> Fact:
    name, on_tensors, borrowing, written = _traits(node.operator)
    if node.type is types.BOOL and expressions.is_test(name, node):
        return expressions.truth_value(frame, node)
    facts = evaluate_all(frame, node.arguments, borrowing)
    if written and written[0] < len(facts) and may_be_list(node.arguments[written[0]].type):
        return _change_list(frame, name, node.arguments[written[0]], node.arguments, facts)
    if node.type is types.NEVER:
        raise PathEnds
    if not on_tensors and name not in primitives.FALLIBLE:
        for given, fact in zip(node.arguments, facts):
            if fact is UNKNOWN and isinstance(given.type, types.FunctionType | types.IteratorType):
                frame.lists_may_change()  # It may run a closure or a generator.
        if name == "__getitem__" and primitives.is_out_of_range(*facts) and is_of_tensors(node.arguments[0], facts[0]):
            return _out_of_range(frame, node, facts)
        return _primitive(name, facts, node.type)

    def work(values: Values) -> Fact:
        if on_tensors:
            return node.operator.predict(_replaced(facts, values), [given.type for given in node.arguments])
        return _primitive(name, _replaced(facts, values), node.type)

    def blame(error: ShapeError) -> Diagnostic:
        return messages.refused_call(
            messages.operator_name(name), messages.operands(state, node.arguments, facts), error, node.span
        )

    state = frame.state
    result = frame.attempt(node, work, blame)
    for index in written:
        if node.operator.reshapes or node.operator.schema.parameters[index].is_output:
            forget_shapes(frame, [facts[index]])
    return UNKNOWN if result is None and node.type is not types.NONE else result


def is_of_tensors(node: ir.Expression, fact: Fact) -> bool:
    """Whether a list is a shape or holds known tensors. The length of any other list is no concern of this pass."""
    if isinstance(node, ir.OperatorCall) and node.arguments and node.arguments[0].type is types.TENSOR:
        return True
    return messages.is_telling(fact)


def _out_of_range(frame: Frame, node: ir.OperatorCall, facts: Sequence[Fact]) -> Fact:
    def work(values: Values) -> None:
        raise ShapeError(f"it has {len(facts[0].items)}")

    listed = messages.name_of(node.arguments[0].span) or "the list"
    return frame.attempt(
        node, work, lambda error: messages.refused(f"{listed} has no item {facts[1]}", [], error, node.span)
    )


def forget_shapes(frame: Frame, tensors: Sequence[Fact]) -> None:
    """The shape of a tensor has changed in place, under every name that it has."""
    frame.changed_shapes = True
    for variable, fact in list(frame.state.facts.items()):
        if type(fact) is TensorFact and any(fact is tensor for tensor in tensors):
            frame.state.write(variable, TensorFact(fact.dtype))


def _primitive(name: str, facts: Sequence[Fact], type_: Type) -> Fact:
    if name in primitives.PURE:
        try:
            result = primitives.PURE[name](*facts)
        except (Unknowable, ArithmeticError, ValueError, TypeError):  # TypeError: an overload with other parameters.
            pass
        else:
            if type_ is types.FLOAT and type(result) is int:
                return float(result)
            if result is not UNKNOWN and not (type_ is types.FLOAT and type(result) is Symbolic):
                return kept(result, type_)
    if type_ not in (types.INT, types.FLOAT, types.NUMBER):
        return UNKNOWN
    names = [fact.names if type(fact) is Symbolic else fact for fact in facts if type(fact) in (Symbolic, Derived)]
    return Derived(frozenset().union(*names)) if any(names) else UNKNOWN


def _change_list(
    frame: Frame, name: str, owner: ir.Expression, nodes: Sequence[ir.Expression], facts: Sequence[Fact]
) -> Fact:
    old = facts[0] if owner is nodes[0] else UNKNOWN
    if isinstance(owner, ir.Constant):
        frame.analysis.trusts(owner.value, borrowed=False)
    if type(old) is Items and not old.shared and isinstance(owner, ir.Load):
        frame.changes += 1
    else:
        frame.lists_may_change()
    new = UNKNOWN
    if type(old) is Items and name in primitives.CHANGES:
        stored = (as_item(fact, node.type) for node, fact in zip(nodes[1:], facts[1:]))
        try:
            new = kept(Items(bounded(primitives.CHANGES[name](old.items, *stored)), old.shared), owner.type)
        except (Unknowable, ShapeError, TypeError):
            new = UNKNOWN
    if isinstance(owner, ir.Load):
        frame.state.write(owner.variable, UNKNOWN if owner.variable in frame.untracked else new)
    if name == "pop":
        return primitives.item_at(old, facts[1] if len(facts) > 1 else -1)
    return new if name == "add_" else UNKNOWN


def _passed(fact: Fact, node: ir.Expression, built_in: bool) -> Fact:
    """An unknown tensor or list is at least not None, which a callee may ask."""
    if fact is UNKNOWN and node.type is types.TENSOR:
        return ANY_TENSOR
    if fact is UNKNOWN and isinstance(node.type, types.ListType):
        return Items(ANY_SHAPE, True)
    return UNKNOWN if built_in and type(fact) is Derived else as_item(fact, node.type)


def _tells_nothing(facts: Sequence[Fact]) -> bool:
    """Whether a call is about tensors, and nothing is known of them or of any size."""
    sized = (is_rigid(fact) if type(fact) is Symbolic else messages.is_telling(fact) for fact in facts)
    return any(type(fact) is TensorFact for fact in facts) and not any(sized)


@rule(EXPRESSIONS, ir.MethodCall)
def _method_call(frame: Frame, node: ir.MethodCall) -> Fact:
    call = frame.classes.resolved(node)
    return _call(frame, call) if call else expressions.unknown_call(frame, node)


@rule(EXPRESSIONS, ir.Call)
def _call(frame: Frame, node: ir.Call) -> Fact:
    function, analysis = node.function, frame.analysis
    built_in, annotated = function.span.source.built_in, analysis.is_annotated(function)
    facts = evaluate_all(frame, node.arguments, [built_in] * len(node.arguments))
    facts = [_passed(with_fields(frame, one.type, fact), one, built_in) for fact, one in zip(facts, node.arguments)]
    state, bindings = frame.state, Bindings()

    def hold(values: Values) -> Fact:
        nonlocal bindings
        bindings, arguments = Bindings(), zip(function.parameters, _replaced(facts, values))
        bindings.hold([(f"`{p.variable.name}`", (p.annotation or p).type, fact) for p, fact in arguments])
        return True

    def blame_argument(error: Contradiction) -> Diagnostic:
        parameter, given = function.parameters[error.index], node.arguments[error.index]
        assert parameter.annotation is not None
        subject = f"`{parameter.variable.name}` of `{function.name}`"
        found = messages.operands(state, [given], [facts[error.index]])
        return messages.broken_promise(subject, error, found, node.span, parameter.annotation)

    if annotated:
        passed_before = node in frame.passed
        if frame.attempt(node, hold, blame_argument) is UNKNOWN:
            frame.lists_may_change()
            return UNKNOWN
        if not passed_before:  # The call has yet to pass as a whole.
            frame.passed.discard(node)
        facts = [bindings.informed((p.annotation or p).type, fact) for p, fact in zip(function.parameters, facts)]
    worthwhile = function in analysis.informative or frame.classes.receiver_of(function) or not _tells_nothing(facts)
    outcome = analysis.follow(function, facts, bindings) if worthwhile else Outcome()
    if outcome.failure is None:
        if frame.loops:
            frame.passed.add(node)
    else:
        outcome = _failed_call(frame, node, facts, bindings, outcome.failure)
    return _returned(frame, node, facts, bindings, outcome)


def _failed_call(frame: Frame, node: ir.Call, facts: list[Fact], bindings: Bindings, failure: Failure) -> Outcome:
    function, follow = node.function, frame.analysis.follow
    if frame.is_doubtful(lambda values: not follow(function, _replaced(facts, values), bindings.under(values)).failure):
        frame.passed.add(node)
        return Outcome()
    if (layer := frame.classes.receiver_of(function)) and layer.made_at and not (failure.layer or failure.diagnostic):
        failure = failure._replace(layer=Label(layer.made_at, f"the `{function.parameters[0].type}` is made here"))
    if failure.diagnostic is not None:
        told = failure.diagnostic if frame.built_in else messages.with_caller(failure.diagnostic, node.span)
        failure = failure._replace(diagnostic=told)
    elif not frame.built_in:
        # A built-in function that refuses whatever the tensors are has found no fault of shape.
        blank = [ANY_TENSOR if type(present(fact)) is TensorFact else fact for fact in facts]
        if failure.raised and follow(function, blank, bindings).failure is not None:
            return Outcome()
        found = messages.operands(frame.state, node.arguments, facts)
        name = node.arguments[0].span.text[:60] if layer else function.name.lstrip("_")
        diagnostic = messages.refused_call(name, found, failure.cause, node.span)
        diagnostic.related += (failure.layer,) if failure.layer else ()
        failure = Failure(failure.cause, diagnostic, frame.function)
    frame.fail(node, failure)
    return Outcome()


def _returned(frame: Frame, node: ir.Call, facts: list[Fact], bindings: Bindings, outcome: Outcome) -> Fact:
    function, state = node.function, frame.state
    if outcome.exit is None:
        raise PathEnds
    if not function.span.source.built_in:
        if outcome.changed_lists:
            frame.lists_may_change()
        for name, value in outcome.exit.assumed.items():
            state.assume(name, value)
        if outcome.exit.ties:
            state.tie(outcome.exit.ties)
    if outcome.changed_shapes:
        forget_shapes(frame, [*facts, *(item for fact in facts for item in items_of(fact))])
    if is_constructor(function):
        if (receiver := variable_of(node.arguments[0])) and receiver not in frame.untracked:
            state.write(receiver, outcome.result)
        return None
    result = shared(outcome.result) if may_be_list(node.type) else outcome.result
    if function.annotation is not None and frame.analysis.is_annotated(function):
        return bindings.informed(function.annotation.type, result)
    return result


def raised_text(frame: Frame, error: Any) -> str:
    """The message of a built-in function's `raise`, with the facts that it would print."""
    while isinstance(error, ir.Block):
        error = error.result
    message = error.arguments[0] if isinstance(error, ir.New) and error.arguments else None
    if isinstance(message, ir.Constant):
        return str(message.value)
    if not (isinstance(message, ir.OperatorCall) and isinstance(template := message.arguments[0], ir.Constant)):
        return "it refuses them"
    text = str(template.value)
    for fact in evaluate_all(frame, message.arguments[1:]):
        text = text.replace("{}", messages.printed(fact), 1)
    return text
