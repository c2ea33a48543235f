"""Raising an exception whose class is written in Python that no script could run.

torch.jit never compiles the class of an exception, so projects raise classes with several bases or `**kwargs`. We run a
class's code where it checks. Where it does not, a stand-in of the same name is raised with the same arguments, which is
all that torch.jit does. A handler could tell the difference, so in a program that has one, the class's errors count.
"""

import ast

from ndscript.frontend import ir, vocabulary
from ndscript.frontend.checker import classes, names
from ndscript.frontend.checker.arguments import check_arguments
from ndscript.frontend.checker.context import BaseSession, Context
from ndscript.frontend.checker.definitions import name_span
from ndscript.frontend.checker.session import Session
from ndscript.frontend.diagnostics import Diagnostic, Label
from ndscript.frontend.modules.index import Definition
from ndscript.typesys.types import ClassType


def stand_in(cx: Context, call: ast.Call) -> ir.Expression | None:
    """What `raise call` raises, or None if the class itself will do."""
    session, entity = cx.session, names.resolve(cx, call.func)
    if session.on_trial or not (isinstance(entity, Definition) and isinstance(entity.node, ast.ClassDef)):
        return None
    if entity not in session.stand_ins:
        session.stand_ins[entity] = _tried(session, entity, entity.node)
    if (found := session.stand_ins[entity]) is None:
        return None
    given = check_arguments(cx, call)
    values = [value.value if isinstance(value, ir.Spread) else value for value in given.positional]
    return ir.New(found[0], cx.span(call), [*values, *(keyword.value for keyword in given.keywords)])


def _tried(session: BaseSession, entity: Definition, node: ast.ClassDef) -> tuple[ClassType, list[Diagnostic]] | None:
    """Checks the class in a session of its own, so that a failure leaves no trace."""
    roots = classes.built_in_ancestors(session.top_level(entity.module, entity.position), node)
    base = next((vocabulary.EXCEPTIONS[path] for path in roots if path in vocabulary.EXCEPTIONS), None)
    if base is None:
        return None
    trial = Session(session.main, session.operators, session.prelude, lambda _: session.evaluator)
    trial.loader, trial.on_trial = session.loader, True
    info = trial.class_named(entity)
    errors = [item for item in trial.finish() if item.severity == "error"]
    if not (info and errors):
        return None
    type_ = ClassType(info.type.qualified_name, base)
    session.program.classes[type_] = ir.Class(type_, info.code.origin)
    return type_, errors


def verdicts(session: BaseSession) -> list[Diagnostic]:
    found: list[Diagnostic] = []
    for entity, tried in session.stand_ins.items():
        if tried and session.has_handlers:
            found += tried[1]
        elif tried:
            message = f"`{tried[0]}` is raised with its arguments, and as in torch.jit none of its code is run"
            related = [Label(tried[1][0].span, tried[1][0].message)]
            span = name_span(entity.module, entity.node)
            found.append(Diagnostic("ignored-method", message, span, severity="warning", related=related))
    return found
