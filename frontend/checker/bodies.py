"""Checking the body of a function against its header, or inferring its result."""

from __future__ import annotations

import ast
from collections.abc import Callable

from ndscript.frontend import ir, vocabulary
from ndscript.frontend.checker import conversion
from ndscript.frontend.checker.context import (
    EXPRESSIONS,
    STATEMENTS,
    BaseSession,
    Context,
    TooComplexError,
    after,
    head_of,
    literal,
    rule,
)
from ndscript.frontend.checker.definitions import Routine
from ndscript.frontend.checker.flow import Binding
from ndscript.frontend.checker.grad_modes import apply_decorators
from ndscript.frontend.checker.inference import Inference
from ndscript.frontend.diagnostics import Diagnostic, Label
from ndscript.frontend.source import Span
from ndscript.typesys.relations import is_subtype
from ndscript.typesys.types import ERROR, NEVER, NONE, ClassType, Type, describe

# A container that takes its type from another costs a further round. Past the first few, rounds share so many lines.
MIN_ROUNDS, SPARE_LINES = 12, 20_000


def check_routine(session: BaseSession, routine: Routine) -> None:
    function = routine.function
    if routine.python_only:
        message = f"`{function.name}` is marked `{routine.python_only}`, so a script cannot call it"
        function.body = [raising("RuntimeError", [literal(message, function.span)], function.span)]
        return
    inference = Inference(session.open_constructors[-1] if session.open_constructors else None)
    earlier: list[Diagnostic] = []
    lines = (routine.node.end_lineno or 0) - routine.node.lineno + 1
    for _ in range(MIN_ROUNDS + SPARE_LINES // lines):
        finished = len(session.finished)
        cx = _context(session, routine, inference)
        try:
            fill(cx, lambda: cx.block(routine.node.body))  # noqa: B023
        except TooComplexError as error:
            routine.diagnostics = [error.diagnostic]
            return
        except RecursionError:
            message = (
                f"`{function.name}` is nested too deeply, or calls too long a chain of functions without annotations"
            )
            routine.diagnostics = [Diagnostic("too-complex", message, function.span)]
            return
        if routine.node.decorator_list:
            apply_decorators(session.top_level(routine.module), routine.node.decorator_list, function.body)
        if inference.has_open_attributes and routine.owner:
            session.check_methods_for(routine.owner, inference)
        if not inference.needs_another_round():
            # An error may have kept a container's type from being learnt. What its default then causes follows on.
            faulty = {item.line for item in earlier if item.severity == "error"} if inference.guessed else set()
            routine.diagnostics = [item for item in cx.diagnostics if item.line in faulty] or cx.diagnostics
            return
        earlier = cx.diagnostics
        if cx.constructing:
            session.check_again(finished)  # The methods that it called saw attributes whose types were still open.
    message = f"`{function.name}` has too long a chain of containers that take their types from one another"
    routine.diagnostics = [Diagnostic("too-complex", message, function.span, help="annotate some of them")]


def _context(session: BaseSession, routine: Routine, inference: Inference) -> Context:
    cx = Context(session, routine.module, routine.function)
    cx.owner, cx.inference, cx.syntax = routine.owner, inference, routine.node
    cx.is_abstract = routine.abstract
    cx.allow_work(routine.node)
    if routine.owner and isinstance(routine.owner.type, ClassType) and routine.owner.methods.get("__init__") is routine:
        cx.constructing = routine.function.parameters[0].variable
        for name in routine.owner.assigned_at.keys() - routine.owner.declared.keys():
            del routine.owner.type.attributes[name]
        routine.owner.assigned_at.clear()
    if routine.role == "class method" and routine.receiver:
        variable = ir.Variable([*routine.node.args.posonlyargs, *routine.node.args.args][0].arg)
        cx.scopes[0][variable.name] = variable
        cx.flow.set(variable, Binding(ERROR, ERROR, routine.function.span, meaning=routine.receiver))
    return cx


def fill(cx: Context, check: Callable[[], ir.Body]) -> None:
    """Gives the function of `cx` the body that `check` makes, and its result if none was declared."""
    function = cx.function
    cx.expected_result = function.result if function.annotation else None
    for parameter in function.parameters:
        cx.scopes[0][parameter.variable.name] = parameter.variable
        binding = Binding(parameter.type, parameter.type, parameter.span, depth=1)
        cx.flow.set(parameter.variable, binding._replace(origin="annotated" if parameter.annotation else "unannotated"))
    function.body = check()
    _check_unused(cx)
    if cx.flow.reachable and not function.generator:
        function.body.append(_falls_off(cx))
    if cx.expected_result is None and not function.generator:
        function.result = _inferred(cx)


def _check_unused(cx: Context) -> None:
    """A nested function that nothing has used may still have faults, though no variable is read too early."""
    reported = len(cx.diagnostics)
    while cx.unused:
        cx.unused.popitem()[1]()
    early = ("possibly-unassigned", "branch-type-mismatch")
    cx.diagnostics[reported:] = [item for item in cx.diagnostics[reported:] if item.code not in early]


def _falls_off(cx: Context) -> ir.Statement:
    function = cx.function
    if cx.is_abstract and function.annotation:
        return raising("NotImplementedError", [], function.span)
    if function.annotation and not is_subtype(NONE, function.result):
        message = f"`{function.name}` can reach its end without returning `{describe(function.result)}`"
        cx.report("missing-return", message, function.span, related=[Label(function.annotation.span, "declared here")])
    _check_attributes_are_set(cx)
    cx.returns.append(literal(None, function.span))
    return ir.Return(function.span, cx.returns[-1])


def _check_attributes_are_set(cx: Context) -> None:
    for name, span in cx.owner.assigned_at.items() if cx.constructing and cx.owner else ():
        if (None, name) not in cx.flow.bindings:
            cx.report("possibly-unassigned", f"`__init__` does not assign `{name}` on every path", span)


def _inferred(cx: Context) -> Type:
    if not cx.returns:
        return NONE
    result = cx.returns[0]
    for value in cx.returns[1:]:
        if found := conversion.unified(cx, result, value):
            result = found[1] if found[1].type is found[0] else ir.Cast(found[0], result.span, result)
            continue
        message = f"this returns `{describe(value.type)}`, but an earlier `return` gives `{describe(result.type)}`"
        related = [Label(result.span, f"`{describe(result.type)}` here")]
        cx.report("return-type", message, value.span, related=related, help="annotate the result with a `Union`")
        return ERROR
    return NONE if result.type is NEVER else result.type


def returned(cx: Context, value: ir.Expression, span: Span) -> None:
    function = cx.function
    if cx.expected_result:
        origin = function.annotation and Label(function.annotation.span, "declared here")
        value = conversion.coerce(cx, value, function.result, "return-type", f"the result of `{function.name}`", origin)
    _check_attributes_are_set(cx)
    cx.returns.append(value)
    cx.body.append(ir.Return(span, value))
    cx.flow.reachable = False


@rule(STATEMENTS, ast.Return)
def _return(cx: Context, node: ast.Return) -> None:
    span = cx.span(node)
    returned(cx, cx.expression(node.value, cx.expected_result) if node.value else literal(None, span), head_of(span))


@rule(EXPRESSIONS, ast.Yield, ast.YieldFrom)
def _yield(cx: Context, node: ast.Yield | ast.YieldFrom, expected: Type | None) -> ir.Expression:
    if cx.module.source.built_in and isinstance(node, ast.Yield) and node.value:  # In a template of `itertools`.
        span, wanted, cx.function.generator = cx.span(node), cx.function.result.parts[0], True
        item = conversion.coerce(cx, cx.expression(node.value, wanted), wanted, "return-type", "an item")
        return after([ir.Yield(span, item)], literal(None, span))
    cx.expected_result = cx.function.result = ERROR
    return cx.unsupported("`yield`" if isinstance(node, ast.Yield) else "`yield from`", node, help="return a list")


def returns_a_value(node: ast.FunctionDef) -> bool:
    waiting: list[ast.AST] = [*node.body]
    while waiting:
        part = waiting.pop()
        if isinstance(part, ast.Return) and part.value:
            return True
        waiting += [] if isinstance(part, ast.FunctionDef | ast.expr) else ast.iter_child_nodes(part)
    return False


def raising(name: str, arguments: list[ir.Expression], span: Span) -> ir.Statement:
    return ir.Raise(span, ir.New(vocabulary.EXCEPTIONS[f"builtins.{name}"], span, arguments))
