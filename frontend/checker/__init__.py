"""The type checker: from the text of a file to typed IR, with every error at once.

It is flow-sensitive (`flow`, `conditions`, `loops`), and reports and goes on: what fails to check gets the error type,
which fits everywhere. `session` decides the order of the work, and `context` holds the state of one function.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from ndscript.frontend.checker import (  # noqa: F401  # Importing a module of rules registers them.
    builtin_sequences,
    builtin_values,
    calls,
    classes,
    erasure,
    exceptions,
    headers,
    inheritance,
    iterator_tools,
    names,
    patterns,
    python_errors,
)
from ndscript.frontend.checker.context import Context, TooComplexError, suggestion
from ndscript.frontend.checker.definitions import name_span
from ndscript.frontend.checker.editing import Editing
from ndscript.frontend.checker.session import Session
from ndscript.frontend.diagnostics import Diagnostic
from ndscript.frontend.modules.index import Assigned, Definition, Unparsed
from ndscript.frontend.silencing import is_silenced
from ndscript.frontend.source import Span

_SCRIPTED = {"torch.jit.script", "torch.jit.script_if_tracing", "torch.jit.interface"}


def check_module(
    session: Session,
    functions: Iterable[str] | None = None,
    decorated_only: bool = False,
    editing: Editing | None = None,
    first: Callable[[], object] = lambda: None,
) -> list[Diagnostic]:
    """Checks the definitions that are asked for, all that `first` enters, and all that they reach."""
    if editing:
        session.editing = editing
        session.loader.prefer(editing.open_modules)
        editing.loaders.append(session.loader)
    chosen: Iterable[str] = ()
    with _within_limits(session):
        _report_syntax(session, everywhere=functions is None)
        chosen = _chosen(session, decorated_only) if functions is None else functions
    with _within_limits(session):
        first()
    for name in chosen:
        if editing and name in editing.skipped_names:
            continue
        with _within_limits(session):
            enter(session, name)
    while True:  # Each failure takes one body off the queue.
        with _within_limits(session):
            session.finish()
            break
    with _within_limits(session):
        return complete(session)
    return session.finish()


@contextmanager
def _within_limits(session: Session) -> Iterator[None]:
    """A definition that is too complex hides nothing of the others."""
    try:
        yield
    except TooComplexError as error:
        session.diagnostics.append(error.diagnostic)
    except RecursionError:
        start = Span(session.main.source, 1, 0, 1, 0)
        session.diagnostics.append(Diagnostic("too-complex", "definitions depend on one another too deeply", start))


def complete(session: Session) -> list[Diagnostic]:
    """Finishes the check of all that has been entered."""
    session.finish()
    inheritance.check_subclasses(session)
    found = session.finish() + python_errors.verdicts(session) + erasure.erase(session)
    if session.editing and (session.reshapes or session.interfaces or any(session.stand_ins.values())):
        session.editing.is_entangled = True
    if session.reshapes and not any(item.severity == "error" for item in found):
        from ndscript.frontend.checker.reshaping import refuse_visible_reshapes

        found += refuse_visible_reshapes(session.program)
    return found


def _report_syntax(session: Session, everywhere: bool) -> None:
    for piece in session.main.pieces:
        if everywhere or piece.name is None:
            if isinstance(piece.parsed, Diagnostic):
                session.diagnostics.append(piece.parsed)
            elif piece.parsed and piece.parsed[0].col_offset and not piece.decorated and piece.position == 0:
                span = session.top_level(session.main).span(piece.parsed[0])
                session.diagnostics.append(
                    Diagnostic("syntax-error", "unexpected indent", span._replace(end_line=span.line))
                )


def _chosen(session: Session, decorated_only: bool) -> list[str]:
    """The definitions that are marked for scripting or, where there are none, all of them."""
    module = session.main
    cx = session.top_level(module)
    defined: dict[str, Definition] = {}
    marked: list[str] = []
    for piece in module.pieces:
        for name, found in module.bound_by(piece).items():
            if isinstance(found, Definition):
                defined[name] = found
                marked += [name] if headers.decorators(cx, found.node) & _SCRIPTED else []
            elif isinstance(found, Assigned) and isinstance(found.value, ast.Call):
                if names.path_of(cx, found.value.func) in _SCRIPTED and isinstance(
                    session.global_name(cx, name), Definition
                ):
                    marked.append(name)
    if marked or decorated_only:
        return marked
    return [name for name, found in defined.items() if module.lookup(name) is found and not _is_autograd(cx, found)]


def _is_autograd(cx: Context, definition: Definition) -> bool:
    """Its `forward` is checked where it is applied, with the types of the arguments."""
    node, top = definition.node, cx.session.top_level(definition.module, definition.position)
    return isinstance(node, ast.ClassDef) and "torch.autograd.Function" in classes.built_in_ancestors(top, node)


def enter(session: Session, name: str) -> None:
    """Makes `name` an entry of the program."""
    module = session.main
    cx = session.top_level(module)
    written = module.lookup(name)  # Its own definition is meant, even where calls of it would be replaced.
    # One for modules derives from `nn.Module`, but is no model.
    is_interface = isinstance(written, Definition) and "torch.jit.interface" in headers.decorators(cx, written.node)
    if not is_interface and session.enter_model(name):
        return
    session.entered.append(name)
    entity = written if isinstance(written, Definition) else session.global_name(cx, name)
    if isinstance(entity, Definition) and isinstance(entity.node, ast.ClassDef) and not is_interface:
        if classes.is_module_class(session.top_level(entity.module, entity.position), entity.node):
            session.program.constructors.append(name)
            return
    if session.typed_dict_named(entity):
        return  # It has no code: the host passes plain dicts.
    if info := session.class_named(entity):
        session.program.entries[name] = info.code
        for method, node in list(info.unread.items()):
            if not headers.python_only(headers.decorators(session.top_level(info.module), node)):
                session.method(info, method)
    elif isinstance(entity, Definition) and isinstance(entity.node, ast.FunctionDef):
        routines = session.overloads_of(entity) or [session.routine_of(entity)]
        session.program.entries[name] = [session.reach(routine) for routine in routines]
    elif isinstance(entity, Definition):
        cx.unsupported("`async def`", name_span(entity.module, entity.node))
    elif isinstance(entity, Unparsed):
        session.diagnostics.append(entity.diagnostic)
    else:
        reported = len(session.diagnostics)
        _report_syntax(session, everywhere=True)
        if len(session.diagnostics) == reported:
            start = Span(module.source, 1, 0, 1, 0)
            details = suggestion(name, module.names(), start)
            cx.report("undefined-function", f"this file defines no function or class `{name[:80]}`", start, **details)


def tidy(found: Iterable[Diagnostic], honour_comments: bool = True) -> list[Diagnostic]:
    """In the order of their places, once each, and without those that `# ndscript: ignore[code]` silences."""
    kept = {(item.file, item.line, item.column, item.code, item.message): item for item in found}
    causes: set[object] = set()  # One variable that two paths disagree on may be read many times.
    for key in sorted(kept):
        if kept[key].code in ("branch-type-mismatch", "possibly-unassigned") and kept[key].related:
            cause = (key[3:], *(label.span for label in kept[key].related))
            if cause in causes:
                del kept[key]
            causes.add(cause)
    return [kept[key] for key in sorted(kept) if not (honour_comments and is_silenced(kept[key]))]
