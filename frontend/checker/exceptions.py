"""`raise`, `try` and `with`."""

from __future__ import annotations

import ast

from ndscript.frontend import ir, vocabulary
from ndscript.frontend.checker import (
    assignment,
    conversion,
    names,
    objects,
    overloads,
    python_errors,
    typing_forms,
    variables,
)
from ndscript.frontend.checker.arguments import check_arguments
from ndscript.frontend.checker.context import STATEMENTS, Context, head_of, rule
from ndscript.frontend.checker.definitions import ClassInfo
from ndscript.frontend.checker.entities import Builtin
from ndscript.frontend.checker.flow import Binding, Changes
from ndscript.frontend.checker.grad_modes import GRAD_MODES, set_grad_mode
from ndscript.frontend.checker.loops import limited_block
from ndscript.frontend.modules.index import Definition
from ndscript.frontend.source import Span
from ndscript.typesys.types import ANY, BOOL, ERROR, NONE, ClassType, Type, describe

# They change nothing where there is no profiler and no GPU.
_INERT_MANAGERS = {
    "torch.autograd.profiler.record_function",
    "torch.profiler.record_function",
    "torch.jit.strict_fusion",
    "torch.jit.optimized_execution",
    "torch.cuda.amp.autocast",
}
_AUTOCASTS = {
    **dict.fromkeys(["torch.autocast", "torch.amp.autocast"], "ndscript::autocast"),
    "torch.cpu.amp.autocast": "ndscript::cpu_autocast",
}


def _exception(cx: Context, node: ast.expr, allowed: object = ERROR) -> ir.Expression:
    entity = names.resolve(cx, node)
    if isinstance(entity, Definition | ClassInfo) or (
        isinstance(entity, Builtin) and entity.path in vocabulary.EXCEPTIONS
    ):
        node = ast.copy_location(ast.Call(node, [], []), node)
    value = (isinstance(node, ast.Call) and python_errors.stand_in(cx, node)) or cx.expression(node)
    if value.type in (ERROR, allowed) or objects.is_exception(value.type):
        return value
    return cx.report("operand-type", f"only an exception can be raised, not `{describe(value.type)}`", node)


@rule(STATEMENTS, ast.Raise)
def _raise(cx: Context, node: ast.Raise) -> None:
    span = head_of(cx.span(node))
    if node.exc is None and not cx.handlers:
        cx.report("invalid-use", "`raise` without an exception belongs in an `except` block", span)
    error = _exception(cx, node.exc) if node.exc else None
    cx.body.append(ir.Raise(span, error, _exception(cx, node.cause, NONE) if node.cause else None))
    cx.flow.reachable = False


def _caught(cx: Context, node: ast.expr | None) -> list[ClassType]:
    if node is None:
        return [vocabulary.BASE_EXCEPTION]
    found = []
    for item in node.elts if isinstance(node, ast.Tuple) else [node]:
        type_ = typing_forms.plain_type(cx, item)
        if isinstance(type_, ClassType) and objects.is_exception(type_):
            found.append(type_)
        elif type_ is not ERROR:
            cx.report("operand-type", f"`{describe(type_)}` is not an exception", item)
    return found


def _handler(cx: Context, node: ast.ExceptHandler) -> ir.Handler:
    classes, span = _caught(cx, node.type), head_of(cx.span(node))
    variable = variables.variable_for(cx, node.name) if node.name else None
    if variable:
        type_ = conversion.joined(classes, ERROR)
        variables.bind(cx, variable, Binding(type_, type_, span, cx.depth))
    cx.handlers += 1
    cx.session.has_handlers = True
    body = cx.block(node.body)
    cx.handlers -= 1
    if variable:
        variables.bind(cx, variable, Binding(ERROR, ERROR, span, problem="deleted"))
    return ir.Handler(classes, variable, body)


@rule(STATEMENTS, ast.Try)
def _try(cx: Context, node: ast.Try) -> None:
    """An exception may come at any point, so a handler knows only what held at every point of the body."""
    flow, span = cx.flow, head_of(cx.span(node))
    statement, mark, states = ir.Try(span, [], [], [], []), flow.mark(), list[Changes]([{}])
    jumps = [(paths, len(paths)) for loop in cx.loops[-1:] for paths in (loop.breaks, loop.continues)]
    flow.watchers.append(states)
    with limited_block(cx, span, levels=2 + bool(node.finalbody)):
        statement.body = cx.block(node.body)
        interrupted = len(states)
        statement.otherwise = cx.block(node.orelse)
        ends = [flow.since(mark)]
        flow.rewind(mark)
        on_entry = flow.merged(states[:interrupted])
        for handler in node.handlers:
            flow.apply(on_entry)
            statement.handlers.append(_handler(cx, handler))
            ends.append(flow.since(mark))
            flow.rewind(mark)
        flow.watchers.pop()
        flow.apply(flow.merged(states) if node.finalbody else {})
        begun = flow.mark()
        statement.final = cx.block(node.finalbody)
    final = flow.since(begun)
    flow.rewind(mark)
    for paths, start in jumps if node.finalbody else ():
        paths[start:] = [None if path is None or final is None else path | final for path in paths[start:]]
    normal = flow.merged(ends)
    flow.apply(None if normal is None or final is None else normal | final)
    cx.body.append(statement)


@rule(STATEMENTS, ast.With)
def _with(cx: Context, node: ast.With) -> None:
    _managed(cx, node.items, node.body, head_of(cx.span(node)))


def _enter_built_in(cx: Context, call: ast.expr) -> bool:
    """Enters one of torch's own context managers, if `call` makes one. None of them has anything to undo."""
    path = names.path_of(cx, call.func) if isinstance(call, ast.Call) else None
    if not isinstance(call, ast.Call) or not (path in _INERT_MANAGERS or path in _AUTOCASTS):
        return False
    span, given = cx.span(call), check_arguments(cx, call)
    if path in _AUTOCASTS:
        cx.evaluate(overloads.call(cx, _AUTOCASTS[path], "autocast", given.positional, span, given.keywords))
    else:
        for value in [*given.positional, *(keyword.value for keyword in given.keywords)]:
            cx.evaluate(value)
    return True


def _grad_mode(cx: Context, call: ast.expr) -> bool | ir.Variable | None:
    """What `call` sets, if it is one of `GRAD_MODES`."""
    if not isinstance(call, ast.Call) or (path := names.path_of(cx, call.func)) not in GRAD_MODES:
        return None
    span, given = cx.span(call), check_arguments(cx, call)
    for flag in [*given.positional, *(keyword.value for keyword in given.keywords)][:1]:
        if isinstance(flag, ir.Constant):
            return bool(flag.value) == GRAD_MODES[path]
        yes, no = (ir.Constant(BOOL, span, value == GRAD_MODES[path]) for value in (True, False))
        cx.body.append(ir.Assign(span, mode := ir.Variable(""), ir.Conditional(BOOL, span, flag, yes, no)))
        return mode
    return GRAD_MODES[path]


def _managed(cx: Context, items: list[ast.withitem], statements: list[ast.stmt], span: Span) -> None:
    while items and _enter_built_in(cx, items[0].context_expr):
        items = items[1:]
    if items and (mode := _grad_mode(cx, items[0].context_expr)) is not None:
        start = len(cx.body)
        _managed(cx, items[1:], statements, span)
        set_grad_mode(cx.body[start:], mode)
        return
    if not items:
        cx.depth -= 1  # The body always runs, so it is no branch.
        body = cx.block(statements)
        cx.depth += 1
        cx.body += body
        return
    manager = cx.expression(items[0].context_expr)
    entering, leaving = (objects.special(cx, manager.type, name) for name in ("__enter__", "__exit__"))
    entered: Type = ERROR
    if (
        entering
        and leaving
        and [p.type for p in leaving.function.parameters[1:]] == [ANY] * 3
        and len(entering.function.parameters) == 1
    ):
        entered = cx.session.result_of(cx, entering, span)
    elif manager.type is not ERROR:
        methods = "`__enter__(self)` and `__exit__(self, kind: Any, error: Any, trace: Any)`"
        message = f"`{describe(manager.type)}` cannot be used in `with`: it needs {methods}"
        cx.report("operand-type", message, manager.span)
    statement = ir.With(span, manager, ir.Variable(""), entered, [])

    def inside() -> None:
        if target := items[0].optional_vars:
            assignment.assign(cx, target, ir.Load(entered, span, statement.variable))
        _managed(cx, items[1:], statements, span)

    objects.forget_after_call(cx, [manager])
    with limited_block(cx, span, levels=2):
        statement.body = cx.collect(inside)
    objects.forget_after_call(cx, [manager])
    cx.body.append(statement)
