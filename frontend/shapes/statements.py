"""Assignments, branches and exits."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ndscript.frontend import ir
from ndscript.frontend.diagnostics import Diagnostic
from ndscript.frontend.shapes import conditions, members, messages
from ndscript.frontend.shapes.bookkeeping import Failure
from ndscript.frontend.shapes.calls import is_of_tensors, raised_text
from ndscript.frontend.shapes.classes import is_constructor
from ndscript.frontend.shapes.expressions import assigned_in, borrowed, indexed, may_be_list, subscript_items, test
from ndscript.frontend.shapes.frame import MOST_VARIABLES, STATEMENTS, Frame, PathEnds, rule
from ndscript.frontend.shapes.primitives import sequence_items, spread_over
from ndscript.frontend.shapes.state import Derived, State, Values, joined_on_paths, merged, shared
from ndscript.frontend.source import Span
from ndscript.typesys import types
from ndscript.typesys.relations import FIXED_TUPLES
from ndscript.typesys.shapes.annotated import Contradiction, has_shapes
from ndscript.typesys.shapes.dimensions import ShapeError
from ndscript.typesys.shapes.facts import Fact, Items, TensorFact, any_of, run_in, run_of, with_sizes
from ndscript.typesys.shapes.subscripts import require_pickable, require_storable
from ndscript.typesys.symbolic import UNKNOWN
from ndscript.typesys.types import Type

# What an operator or a built-in function may raise for a wrong shape or dtype, and the bases of those.
_FAILURES = {"builtins.BaseException", "builtins.Exception"} | {
    f"builtins.{kind}Error" for kind in ("Runtime", "NotImplemented", "Index", "Lookup", "Value", "Type", "Assertion")
}


def assign(frame: Frame, variable: ir.Variable, fact: Fact, type_: Type, origin: Span, target: Span | None) -> None:
    is_used_up = variable.name and isinstance(type_, types.IteratorType)
    has_failed = type_ is types.ERROR and type(fact) is not Derived  # The checker drops what is done to it.
    if variable in frame.untracked or is_used_up or has_failed:
        fact = UNKNOWN
    elif variable in frame.captured and may_be_list(type_):
        fact = shared(fact)
    frame.state.write(variable, fact, origin)
    if len(frame.state.facts) > MOST_VARIABLES:
        frame.make_room(origin.line)
    if frame.recording and target is not None:
        frame.analysis.note(frame.analysis.names, target, fact, type_)


def _held_to(
    frame: Frame, annotation: ir.Annotation, subject: str, node: ir.Statement, value: ir.Expression, fact: Fact
) -> Fact:
    """Checks a value against an annotation of the function that it stands in, and adds what that promises."""
    state, fact = frame.state, UNKNOWN if value.type is types.ERROR else fact

    def work(values: Values) -> Fact:
        bindings = frame.bindings.under(state.assumed).under(values)
        bindings.hold([(subject, annotation.type, with_sizes(fact, values))])
        return fact if isinstance(node, ir.Return) else bindings.informed(annotation.type, fact)

    def blame(error: Contradiction) -> Diagnostic:
        found = messages.operands(state, [value], [fact])
        return messages.broken_promise(subject, error, found, value.span, annotation)

    return frame.attempt(node, work, blame)


@rule(STATEMENTS, ir.Evaluate, ir.Yield)
def _evaluate(frame: Frame, node: ir.Evaluate | ir.Yield) -> None:
    frame.evaluate(node.value)
    if isinstance(node, ir.Yield):
        frame.lists_may_change()


@rule(STATEMENTS, ir.Assign)
def _assign(frame: Frame, node: ir.Assign) -> None:
    fact = frame.evaluate(node.value)
    if node.annotation is not None and has_shapes(node.annotation.type):
        name = node.variable.name or (node.target or node.span).text
        fact = _held_to(frame, node.annotation, f"`{name}`", node, node.value, fact)
    origin = node.value.span
    if isinstance(node.value, ir.Load) and not (node.variable.name and node.value.variable.name):
        origin = frame.state.origins.get(node.value.variable, origin)
    assign(frame, node.variable, fact, node.value.type, origin, node.target)


@rule(STATEMENTS, ir.Unpack)
def _unpack(frame: Frame, node: ir.Unpack) -> None:
    source, count = node.value, len(node.variables)
    items = sequence_items(members.with_fields(frame, source.type, borrowed(frame, source)))
    if node.starred is not None:
        facts = _around_star(items, node.starred, count - node.starred - 1)
    else:
        facts = spread_over(items, count) if _has_count(frame, node, items) else (UNKNOWN,) * count
        conditions.refine(frame.state, source, Items(facts))
    fixed = source.type.elements if isinstance(source.type, FIXED_TUPLES) and node.starred is None else None
    for index, (variable, fact) in enumerate(zip(node.variables, facts)):
        type_ = fixed[index] if fixed else source.type if index == node.starred else (*source.type.parts, types.ANY)[0]
        assign(frame, variable, fact, type_, source.span, node.targets[index] if node.targets else None)


def _around_star(items: tuple[Fact, ...], before: int, after: int) -> tuple[Fact, ...]:
    run, end = run_in(items), len(items) - after
    if before <= end and (run is None or before <= run < end):
        return (*items[:before], Items(items[before:end]), *items[end:])
    return (*[any_of(items)] * before, Items((run_of(items),)), *[any_of(items)] * after)


def _has_count(frame: Frame, node: ir.Unpack, items: tuple[Fact, ...]) -> bool:
    """Whether there may be as many items as names."""
    count, source = len(node.variables), node.value
    fits = len(items) == count if run_in(items) is None else len(items) - 1 <= count
    if not is_of_tensors(source, Items(items)):
        return fits

    def work(values: Values) -> None:
        if not fits:
            least = len(items) if run_in(items) is None else f"at least {len(items) - 1}"
            raise ShapeError(f"it gives {least}")

    def blame(error: ShapeError) -> Diagnostic:
        owner = source.arguments[0] if isinstance(source, ir.OperatorCall) else None
        found = (
            [*messages.operands(frame.state, [owner], [borrowed(frame, owner)])] if isinstance(owner, ir.Load) else []
        )
        what = messages.name_of(source.span) or "this"
        about = f" for {found[0]}" if found else ""
        return messages.refused(f"{what} cannot be unpacked into {count} names{about}", found, error, source.span)

    frame.attempt(node, work, blame)
    return fits


@rule(STATEMENTS, ir.SetSubscript)
def _set_subscript(frame: Frame, node: ir.SetSubscript) -> None:
    value, tensor = frame.evaluate(node.value), frame.evaluate(node.tensor)
    items = subscript_items(frame, node.items)

    def work(values: Values) -> None:
        target = indexed(tensor, items, values)
        if type(value) is TensorFact:
            require_storable(with_sizes(value, values).shape, target.shape)
            require_pickable(value, target, items)

    def blame(error: ShapeError) -> Diagnostic:
        whole = messages.operand_text(frame.state, node.tensor, tensor)
        found = messages.operands(frame.state, [node.tensor, node.value, *node.items], [tensor, value, *items])
        return messages.refused(f"{whole} cannot be assigned to this way", found, error, node.span)

    frame.attempt(node, work, blame)


@rule(STATEMENTS, ir.If)
def _if(frame: Frame, node: ir.If) -> None:
    sure, jumps, guarded = frame.state.sure, frame.jumps, frame.guarded
    rest: State | None = frame.state
    done: State | None = None
    for arm in node.arms:
        faults = frame.faults
        holds, rest = branches(frame, rest, arm.test)
        frame.guarded += frame.faults != faults  # Once it is mended, the shapes may decide the test.
        done = merged(done, frame.path(holds, frame.run, arm.body))
    done = merged(done, frame.path(rest, frame.run, node.otherwise))
    frame.guarded = guarded
    frame.resume(done)
    if frame.jumps == jumps:
        frame.state.sure = sure


def branches(frame: Frame, state: State | None, condition: ir.Expression) -> conditions.Sides:
    if state is None:
        return None, None
    frame.state = state
    try:
        return test(frame, condition)
    except PathEnds:
        return None, None


@rule(STATEMENTS, ir.Return)
def _return(frame: Frame, node: ir.Return) -> None:
    fact, function = frame.evaluate(node.value), frame.function
    if function.annotation is not None and frame.analysis.is_annotated(function):
        _held_to(frame, function.annotation, "the result", node, node.value, fact)
    frame.jumps += 1
    if is_constructor(function):
        fact = frame.state.read(function.parameters[0].variable)
    if frame.followed:
        leaving = State()
        leaving.assumed, leaving.ties = frame.state.assumed, frame.state.ties
        frame.result = fact if frame.exit is None else joined_on_paths(frame.result, frame.exit, fact, leaving)
        frame.exit = merged(frame.exit, leaving)
    raise PathEnds


@rule(STATEMENTS, ir.Raise)
def _raise(frame: Frame, node: ir.Raise) -> None:
    if frame.built_in:
        frame.fail(node, Failure(ShapeError(raised_text(frame, node.error)), None, frame.function, raised=True))
    elif node.error is not None:
        frame.evaluate(node.error)
    raise PathEnds


def without_effects_of(state: State, nodes: Sequence[Any]) -> State:
    """What still holds after `nodes` have run in part, or any number of times."""
    state = state.copy()
    for variable in assigned_in(nodes):
        state.write(variable, UNKNOWN)
    state.forget_lists(only_shared=False)
    state.sure = False
    return state


def _may_catch_a_failure(handler: ir.Handler) -> bool:
    return not handler.classes or any(caught.qualified_name in _FAILURES for caught in handler.classes)


@rule(STATEMENTS, ir.Try)
def _try(frame: Frame, node: ir.Try) -> None:
    anywhere = without_effects_of(frame.state, [node])
    is_guarded = any(map(_may_catch_a_failure, node.handlers))
    frame.guarded += is_guarded
    done = frame.path(frame.state, frame.run, node.body)
    frame.guarded -= is_guarded
    done = frame.path(done, frame.run, node.otherwise)
    for handler in node.handlers:
        done = merged(done, frame.path(anywhere.copy(), frame.run, handler.body))
    if node.final:
        # It runs on every way out, so what it changes is also unknown after a `break` or a `continue`.
        frame.path(anywhere, frame.run, node.final)
        done = done and without_effects_of(done, node.final)
        for loop in frame.loops[-1:]:
            loop.left = loop.left and without_effects_of(loop.left, node.final)
            loop.continued = loop.continued and without_effects_of(loop.continued, node.final)
    frame.resume(done)


@rule(STATEMENTS, ir.With)
def _with(frame: Frame, node: ir.With) -> None:
    frame.evaluate(node.manager)
    frame.lists_may_change()
    frame.state.write(node.variable, UNKNOWN)
    frame.run(node.body)
    frame.lists_may_change()
