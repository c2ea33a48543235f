"""Loops. A body is checked again until what it does to the types of variables changes nothing more."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from ndscript.frontend import ir
from ndscript.frontend.checker import assignment, conditions, conversion, objects, variables
from ndscript.frontend.checker.arguments import not_iterable
from ndscript.frontend.checker.context import STATEMENTS, Context, Loop, TooComplexError, head_of, held, literal, rule
from ndscript.frontend.checker.flow import Changes
from ndscript.frontend.source import Span
from ndscript.typesys import types
from ndscript.typesys.relations import FIXED_TUPLES, is_subtype
from ndscript.typesys.types import BOOL, ERROR, INT

MAX_NESTED_BLOCKS = 16  # CPython compiles no more than 20 loops, `try`s and `with`s in one another, and we add some.
MAX_PASSES = 12


@contextmanager
def limited_block(cx: Context, span: Span, levels: int = 1) -> Iterator[None]:
    cx.nesting += levels
    if cx.nesting > MAX_NESTED_BLOCKS:
        raise TooComplexError(f"loops, `try` and `with` are nested more than {MAX_NESTED_BLOCKS} deep", span)
    yield
    cx.nesting -= levels


def _widening(cx: Context, back: Changes) -> Changes:
    """The part of `back` that the head of the loop must take in. An error in the body teaches it nothing."""
    changes: Changes = {}
    for place, binding in back.items():
        old = cx.flow.bindings.get(place)
        if (
            old is None
            and isinstance(place, ir.Variable)
            and place.name in cx.globals_read
            and place is cx.scopes[0].get(place.name)
        ):
            changes[place] = binding  # From the second turn on, the name no longer means the file's.
        if old is None or old.problem or (binding and not binding.problem and conversion.has_error(binding.type)):
            continue
        if binding is None or (binding.type, binding.problem, binding.meaning) != (old.type, None, old.meaning):
            changes[place] = binding
    return changes


def _settle(
    cx: Context, node: ast.AST, span: Span, turn: Callable[[int], Changes | None]
) -> tuple[Changes | None, Changes | None, Loop]:
    """Checks `turn` until the head's state is stable. Gives the state after a turn, and what `turn` gives."""
    flow = cx.flow
    # An enclosing loop's further passes start from what this one came to, so that nesting does not multiply passes.
    known = cx.loop_heads.setdefault(node, {})
    for place, type_ in known.items():
        if (
            (old := flow.bindings.get(place))
            and not old.problem
            and old.type is not ERROR
            and is_subtype(old.type, type_)
        ):
            flow.set(place, old._replace(type=type_, wide=old.wide if is_subtype(type_, old.wide) else type_))
    for _ in range(MAX_PASSES):
        reported, returned, loop = len(cx.diagnostics), len(cx.returns), Loop(flow.mark())
        cx.loops.append(loop)
        with limited_block(cx, span):
            ended = turn(loop.mark)
        cx.loops.pop()
        paths = [flow.since(loop.mark), *loop.continues]
        flow.rewind(loop.mark)
        widening = _widening(cx, flow.merged([{}, *paths]) or {})
        if not widening:
            return flow.merged(paths), ended, loop
        known.update({place: binding.type for place, binding in widening.items() if binding and not binding.problem})
        flow.apply(widening)
        del cx.diagnostics[reported:], cx.returns[returned:]
    raise TooComplexError("the types of the variables in this loop never settle", span)


def _leave(cx: Context, ended: Changes | None, loop: Loop, otherwise: list[ast.stmt]) -> ir.Body:
    flow = cx.flow
    flow.apply(ended)
    body = cx.block(otherwise)
    paths = [flow.since(loop.mark), *loop.breaks]
    flow.rewind(loop.mark)
    flow.apply(flow.merged(paths))
    return body


@rule(STATEMENTS, ast.While)
def _while(cx: Context, node: ast.While) -> None:
    span = head_of(cx.span(node))
    statement = ir.While(span, literal(True, span), [], [])

    def turn(mark: int) -> Changes | None:
        found = conditions.condition(cx, node.test)
        statement.test, ended = conditions.truth(cx, found.value), cx.flow.since(mark, found.false)
        cx.flow.apply(found.true)
        statement.body = cx.block(node.body)
        return ended

    back, ended, loop = _settle(cx, node, span, turn)
    if ended is not None:
        ended = {
            place: binding
            for place, binding in (cx.flow.merged([{}, back]) or {}).items()
            if binding and binding.problem
        } | ended
    statement.otherwise = _leave(cx, ended, loop, node.orelse)
    cx.body.append(statement)


def source_of(cx: Context, value: ir.Expression) -> ir.Expression:
    """What a loop over `value` goes through. An object with `__len__` and `__getitem__` is left as it is."""
    if objects.special(cx, value.type, "__getitem__") and objects.special(cx, value.type, "__len__"):
        return value
    return conversion.iterable(cx, value) or not_iterable(cx, value)


def for_each(
    cx: Context,
    node: ast.AST,
    target: ast.expr,
    source: ir.Expression,
    check: Callable[[Callable[[], None]], ir.Body],
    otherwise: list[ast.stmt],
) -> None:
    """Emits a loop. `check` checks one turn as a block, which begins with the action that it is given."""
    span, type_ = source.span, source.type
    if isinstance(type_, FIXED_TUPLES) and len(set(type_.elements)) != 1:
        items = conversion.tuple_items(held(source, cx.body), cx.body)
        unrolled(cx, span, [partial(assign_afresh, cx, target, item) for item in items], check, otherwise)
        return
    owner = None
    if type_ in cx.session.infos and not isinstance(type_, FIXED_TUPLES):
        owner = held(source, cx.body)
        source = counting(cx, objects.call_special(cx, owner, "__len__", [], span) or owner)
    element = conversion.element_of(source.type) or ERROR
    is_keys = isinstance(source, ir.OperatorCall) and source.operator.schema.name == "aten::keys"
    if is_keys and element is types.STR and isinstance(target, ast.Tuple):
        message = "a loop over a dict gives its keys, and a `str` is no pair"
        element = cx.report("unpack-count", message, target, help="go through `.items()`").type
    statement = ir.For(span, ir.Variable(""), source, [], [], cx.span(target))

    def begin() -> None:
        item: ir.Expression = ir.Load(element, cx.span(target), statement.variable)
        if owner:
            item = objects.call_special(cx, owner, "__getitem__", [item], span) or item
        if isinstance(target, ast.Name) and not owner and variables.variable_for(cx, target.id) not in cx.pinned:
            statement.variable = variables.variable_for(cx, target.id)
            variables.bind(
                cx, statement.variable, variables.binding_for(cx, statement.variable, element, cx.span(target))
            )
        else:
            assignment.assign(cx, target, item)

    def turn(mark: int) -> None:
        statement.body = check(begin)

    back, _, loop = _settle(cx, node, span, turn)
    statement.otherwise = _leave(
        cx, back if isinstance(type_, FIXED_TUPLES) else cx.flow.merged([{}, back]), loop, otherwise
    )
    cx.body.append(statement)


def counting(cx: Context, stop: ir.Expression) -> ir.Expression:
    stop, span = conversion.coerce(cx, stop, INT, "return-type", "a length"), stop.span
    return conversion.primitive(
        cx, "ndscript::range", types.IteratorType(INT), span, literal(0, span), stop, literal(1, span)
    )


def unrolled(
    cx: Context,
    span: Span,
    beginnings: list[Callable[[], None]],
    check: Callable[[Callable[[], None]], ir.Body],
    otherwise: list[ast.stmt],
) -> None:
    """Each round gets its own copy of the body, checked with the type of the item that its beginning assigns."""
    flow = cx.flow
    loop, turns, jumps = Loop(flow.mark()), list[ir.Body](), False
    cx.loops.append(loop)
    for begin in beginnings:
        if not flow.reachable:
            break
        with limited_block(cx, span):
            turns.append(check(begin))
        paths, jumps = [flow.since(loop.mark), *loop.continues], jumps or bool(loop.continues or loop.breaks)
        loop.continues = []
        flow.rewind(loop.mark)
        flow.apply(flow.merged(paths))
    cx.loops.pop()
    ended = flow.since(loop.mark)
    flow.rewind(loop.mark)
    last = _leave(cx, ended, loop, otherwise)
    if not jumps:
        cx.body += [statement for turn in [*turns, last] for statement in turn]
        return
    index = ir.Load(INT, span, ir.Variable(""))
    arms = [
        ir.Arm(conversion.primitive(cx, "aten::eq.int", BOOL, span, index, literal(at, span)), turn)
        for at, turn in enumerate(turns)
    ]
    cx.body.append(ir.For(span, index.variable, counting(cx, literal(len(turns), span)), [ir.If(span, arms, [])], last))


def assign_afresh(cx: Context, target: ast.expr, item: ir.Expression) -> None:
    """The type that a name had in the turn before must not convert the next item."""
    for node in ast.walk(target):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            cx.flow.set(variables.variable_for(cx, node.id), None)
    assignment.assign(cx, target, item)


@rule(STATEMENTS, ast.For)
def _for(cx: Context, node: ast.For) -> None:
    source = source_of(cx, cx.expression(node.iter))
    for_each(cx, node, node.target, source, lambda begin: cx.block(node.body, begin), node.orelse)


@rule(STATEMENTS, ast.Break, ast.Continue)
def _jump(cx: Context, node: ast.Break | ast.Continue) -> None:
    leaves = isinstance(node, ast.Break)
    if not cx.loops:
        cx.report("syntax-error", f"`{'break' if leaves else 'continue'}` is outside any loop", node)
        return
    loop = cx.loops[-1]
    (loop.breaks if leaves else loop.continues).append(cx.flow.since(loop.mark))
    cx.body.append((ir.Break if leaves else ir.Continue)(cx.span(node)))
    cx.flow.reachable = False
