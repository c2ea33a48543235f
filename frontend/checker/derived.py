"""Calls of what stands for a function without being one: a `partial`, and the `apply` of an autograd function."""

from __future__ import annotations

import ast
from copy import deepcopy

from ndscript.frontend import ir
from ndscript.frontend.checker import autograd, conversion, names, objects
from ndscript.frontend.checker.arguments import check_arguments
from ndscript.frontend.checker.context import BaseSession, Context, failed, literal
from ndscript.frontend.checker.entities import Applied, Partial
from ndscript.frontend.checker.session import Session
from ndscript.frontend.checker.syntax_nodes import Known, placed
from ndscript.frontend.diagnostics import Diagnostic, Label
from ndscript.frontend.modules.index import Definition
from ndscript.typesys.types import ERROR, TENSOR, Type


def call(cx: Context, entity: Partial | Applied, node: ast.Call, expected: Type | None) -> ir.Expression:
    if isinstance(entity, Applied):
        return _apply(cx, entity, node)
    given = {keyword.arg for keyword in node.keywords}
    keywords = [ast.keyword(name, Known(item)) for name, item in entity.keywords if name not in given]
    whole = ast.Call(
        ast.copy_location(Known(entity.function), node.func),
        [*map(Known, entity.positional), *node.args],
        keywords + node.keywords,
    )
    return cx.expression(placed(whole, cx.span(node)), expected)


def _apply(cx: Context, applied: Applied, node: ast.Call) -> ir.Expression:
    """A `forward` that is no script, as one that calls an extension, is left to Python by torch.jit, and fails here."""
    session, span, given = cx.session, cx.span(node), check_arguments(cx, node)
    kinds = [value.type for value in given.positional]
    key = (applied, *kinds)
    if ERROR in kinds:
        return failed(span)
    related = []
    if applied.forward:
        if key not in session.definitions:
            session.definitions[key] = _specialised(session, applied, applied.forward, kinds)
        forward = session.definitions[key]
        is_tried = session.on_trial or forward.node in session.routines
        if is_tried or not (faults := _faults(session, forward)):
            routine = session.routine_of(forward)
            if not (routine.function.is_autograd or session.on_trial):
                routine.function.is_autograd = True
                routine.function.with_backward = _with_backward(session, applied, applied.forward, kinds)
            return objects.call_routine(cx, routine, given, span)
        related = [Label(faults[0].span, faults[0].message)]
    message = f"`{cx.span(node.func).text[:60]}` has no `forward` that a script can run"
    help = "the call fails if it is reached"
    cx.report("missing-operator", message, span, severity="warning", related=related, help=help)
    return conversion.primitive(cx, "ndscript::python_call", TENSOR, span, literal(message, span))


def _with_backward(
    session: BaseSession, applied: Applied, forward: Definition, kinds: list[Type]
) -> ir.Function | None:
    if applied.backward is None or applied.backward.module is not forward.module:
        return None
    plain = _specialised(session, applied, forward, kinds, keeps_context=True).node
    assert isinstance(plain, ast.FunctionDef)
    node = autograd.with_backward(plain, applied, [kind is TENSOR for kind in kinds])
    if node is None or _faults(session, definition := Definition(forward.module, node, forward.position)):
        return None
    assert isinstance(session, Session)
    session.reach(routine := session.routine_of(definition))
    return routine.function


def _faults(session: BaseSession, forward: Definition) -> list[Diagnostic]:
    """Checks it in a session of its own, so that a failure leaves no trace."""
    trial = Session(session.main, session.operators, session.prelude, lambda _: session.evaluator)
    trial.loader, trial.on_trial = session.loader, True
    # The classes among the types of the arguments are this session's.
    trial.classes, trial.infos = dict(session.classes), dict(session.infos)
    trial.reach(trial.routine_of(forward))
    return [item for item in trial.finish() if item.severity == "error"]


def _specialised(
    session: BaseSession, applied: Applied, forward: Definition, given: list[Type], keeps_context: bool = False
) -> Definition:
    """`forward` without its context. A parameter that has no annotation takes the type of its argument."""
    node, top = deepcopy(forward.node), session.top_level(forward.module)
    assert isinstance(node, ast.FunctionDef)
    node.args.args, node.args.posonlyargs = [*node.args.posonlyargs, *node.args.args], []
    node.name = applied.name
    node.decorator_list = [item for item in node.decorator_list if not _is_for_autocast(top, item)]
    if not applied.setup_context and node.args.args:
        autograd.WithoutContext(node.args.args.pop(0).arg, [keeps_context and kind is TENSOR for kind in given]).visit(
            node
        )
    for parameter, type_ in zip(node.args.args, given):
        parameter.annotation = parameter.annotation or ast.copy_location(Known(type_), parameter)
    node.args.defaults = node.args.defaults[max(len(node.args.defaults) - len(node.args.args[len(given) :]), 0) :]
    node.type_comment = None
    return Definition(forward.module, ast.fix_missing_locations(node), forward.position)


def _is_for_autocast(cx: Context, decorator: ast.expr) -> bool:
    path = names.path_of(cx, decorator.func if isinstance(decorator, ast.Call) else decorator)
    return (path or "").endswith(".custom_fwd")
