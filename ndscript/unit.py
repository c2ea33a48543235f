"""Checking and compiling a script's text."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

from ndscript.frontend import ir
from ndscript.frontend.checker import check_module, tidy
from ndscript.frontend.checker.session import Session
from ndscript.frontend.collecting import collecting_seldom
from ndscript.frontend.diagnostics import CheckError, Diagnostic
from ndscript.frontend.modules.index import Module
from ndscript.frontend.modules.loader import Loader, real_path
from ndscript.frontend.shapes import check_shapes
from ndscript.frontend.source import MAX_SOURCE_BYTES, Source, Span, read_source
from ndscript.runtime import PRELUDE
from ndscript.runtime.core.forking import unforked
from ndscript.runtime.core.limits import Limits, require_limits
from ndscript.runtime.core.switches import DEFAULTS, Switches, checked_switches
from ndscript.runtime.dispatch.table import Table
from ndscript.runtime.host.host import Host
from ndscript.typesys.errors import Error

if TYPE_CHECKING:
    from ndscript.frontend.checker.editing import Editing
    from ndscript.frontend.checker.requirements import Requirement
    from ndscript.frontend.evaluator.protocols import Evaluating
    from ndscript.runtime.extension.library import Library

Filename = str | os.PathLike[str]
_PROGRAM = re.compile(r"__name__ *==|\bargparse\b|\boptim\.|\bDataLoader\b")
_SCRIPTS = re.compile(r"script(?<![a-zA-Z]script)")  # Not in "description".
_FILE_NAME = re.compile(r"(?!import |from |def |class )[^\n#=\"']{1,4096}\.(py[iw]?|script|txt|pt[2h]?)")
_CERTAIN = {"annotation-mismatch", "dtype-mismatch", "shape-mismatch", "revealed-type"}
_HOST, _TEXT = "<host>", "<text>"  # No function of a script can have these names.


class Constructor:
    """The class of a module, or a function that builds one. Calling it gives a model, or raises `CheckError`."""

    def __init__(self, host: Host, text: str, filename: str, name: str) -> None:
        self._host, self._text, self._filename, self.__name__ = host, text, filename, name

    @cached_property
    def _file(self) -> Module:
        return module_of(self._text, self._filename)

    def __call__(self, /, *positional: Any, **named: Any) -> Any:
        with unforked():
            from ndscript.runtime.models import building

        linker = self._host.linker
        settings = building.Settings(linker.context.limits, self._host.table, linker.switches)
        return building.built(self._file, settings, self.__name__, positional, named)

    def __reduce__(self) -> tuple[Any, ...]:
        return Constructor, (self._host, self._text, self._filename, self.__name__)

    def __repr__(self) -> str:
        return f"<ndscript constructor {self.__name__}>"


class Unit:
    """A compiled script. Each of its functions and classes is an attribute."""

    def __init__(self, host: Host, text: str = "", filename: str = "") -> None:
        vars(self)[_HOST], vars(self)[_TEXT] = host, (text, filename) if host.program.constructors else ("", "")

    def __getattr__(self, name: str) -> Any:
        host: Host | None = vars(self).get(_HOST)
        if host and name in host.program.constructors:
            text, filename = vars(self)[_TEXT]
            return vars(self).setdefault(name, Constructor(host, text, filename, name))
        if host is None or name not in host.program.entries:
            raise AttributeError(f"the script has no function or class {name!r} that was compiled")
        return vars(self).setdefault(name, host.entry(name))

    def __reduce__(self) -> tuple[Any, ...]:
        return Unit, (vars(self)[_HOST], *vars(self)[_TEXT])

    def __dir__(self) -> list[str]:
        return [*program_of(self).entries, *program_of(self).constructors]

    def __repr__(self) -> str:
        return f"<ndscript unit: {', '.join(dir(self))}>"


def module_of(source: str, filename: Filename) -> Module:
    if not isinstance(source, str):
        raise Error(f"a script is text, not {type(source).__name__}")
    name = os.fsdecode(filename)
    if len(source) > MAX_SOURCE_BYTES:
        message = f"the script is longer than the limit of {MAX_SOURCE_BYTES} characters"
        raise CheckError([Diagnostic("too-complex", message, Span(Source(name, ""), 1, 0, 1, 0))])
    return Module(Source(name, source), real_path(name))


def _text_and_name(source: str | os.PathLike[str], filename: Filename) -> tuple[str, Filename]:
    if isinstance(source, os.PathLike):
        return read_source(source).text, source if filename == "<script>" else filename
    if isinstance(source, str) and _FILE_NAME.fullmatch(name := source.strip()):
        message = f"this is the name of a file, not the text of a script: pass `pathlib.Path({name!r})` to read it"
        raise CheckError(
            [Diagnostic("invalid-use", message, Span(Source(os.fsdecode(filename), name), 1, 0, 1, len(name)))]
        )
    return source, filename


def _required(signatures: Iterable[str]) -> list[Requirement]:
    if not (listed := [signatures] if isinstance(signatures, str) else list(signatures)):
        return []
    with unforked():
        from ndscript.frontend.checker import requirements

        return [*map(requirements.parse, listed)]


def _checked(
    session: Session,
    chosen: list[str] | None,
    decorated_only: bool,
    editing: Editing | None,
    required: Sequence[Requirement],
    first: Callable[[], object] = lambda: None,
) -> list[Diagnostic]:
    if not required:
        return check_module(session, chosen, decorated_only, editing, first)
    from ndscript.frontend.checker import requirements

    headers: list[tuple[str, ir.Function]] = []

    def begin() -> None:
        headers.extend((each.text, requirements.header_of(session, each)) for each in required)
        first()

    names = dict.fromkeys([*(chosen or ()), *(each.node.name for each in required)])
    return requirements.with_unmet(session, headers, check_module(session, names, decorated_only, editing, begin))


def _evaluator(table: Table, loader: Loader) -> Evaluating:
    from ndscript.runtime.models.evaluation import evaluator_for

    return evaluator_for(loader, table, is_building=False)


def _builds_models(session: Session, found: list[Diagnostic]) -> bool:
    """A function that builds a model never checks as a script, so only one with errors need be looked into."""
    if not any(item.severity == "error" for item in found):
        return False
    from ndscript.frontend.models.constructors import builds_a_model

    return any(builds_a_model(session, name) for name in session.entered)


def analyse(
    module: Module,
    functions: Iterable[str] | None,
    decorated_only: bool = False,
    libraries: Iterable[Library] | Table = (),
    editing: Editing | None = None,
    ignored: Collection[str] = (),
    instances: Sequence[str] = (),
    checks_constructors: bool = True,
    required: Sequence[Requirement] = (),
) -> tuple[Session, list[Diagnostic]]:
    chosen = [functions] if isinstance(functions, str) else None if functions is None else list(functions)
    table = Table.of(libraries)
    setting = module, table, PRELUDE, partial(_evaluator, table)
    with unforked(), collecting_seldom():
        session = Session(*setting)
        has_models = instances or (editing and editing.expects_models)
        found = [] if has_models else _checked(session, chosen, decorated_only, editing, required)
        if has_models or (session.program.constructors and checks_constructors) or _builds_models(session, found):
            from ndscript.frontend.models.session import ModelSession

            session = models = ModelSession(*setting, checks_constructors=checks_constructors)
            found = _checked(
                models, chosen, decorated_only, editing, required, lambda: [*map(models.enter_instance, instances)]
            )
        if any(item.span.source is not module.source for item in found):
            from ndscript.frontend.checker.blame import in_users_code

            found = in_users_code(session, found)
        # A line with a wrong shape still has code to run, so a comment can silence these for good.
        return session, found + tidy(check_shapes(session.program, ignored))


def _on_shapes(found: list[Diagnostic]) -> list[Diagnostic]:
    return [item for item in tidy(found) if item.code in _CERTAIN]


def analyse_eagerly(
    module: Module,
    libraries: Iterable[Library] | Table,
    editing: Editing | None,
    ignored: Collection[str],
    instances: Sequence[str] = (),
) -> tuple[Session, list[Diagnostic]]:
    """The checker is asked about all that may have shapes, but believed only on those, and on what is decorated."""
    with unforked():
        from ndscript.frontend.eager import certain_failures, worth_checking
        from ndscript.frontend.evaluator.evaluator import Evaluator

        table = Table.of(libraries)
        scripts = analyse(module, None, True, table, editing, ignored)[1] if _SCRIPTS.search(module.source.text) else []
        session, found = analyse(module, worth_checking(module), False, table, editing, ignored, instances)
        evaluator = _evaluator(table, session.loader)
        assert isinstance(evaluator, Evaluator)

        def check_models(calls: list[str]) -> list[Diagnostic]:
            apart = editing and type(editing)(editing.open_modules)
            return _on_shapes(analyse(module, (), False, table, apart, ignored, calls)[1])

        certain = certain_failures(module, evaluator, _on_shapes(found), editing, check_models)
        taken = {item.line for item in scripts}
        return session, scripts + [item for item in certain if item.line not in taken]


def check(
    source: str | os.PathLike[str],
    filename: Filename = "<script>",
    *,
    functions: Iterable[str] | None = None,
    requires: Iterable[str] = (),
    decorated_only: bool = False,
    libraries: Iterable[Library] = (),
    instances: Iterable[str] = (),
    ignore: Iterable[str] = (),
    eager: bool = False,
) -> list[Diagnostic]:
    """Every error and warning in a script, in the order of their places. Nothing of it is run.

    The definitions in `functions` are checked, with all that they reach. By default they are those that are decorated
    for scripting or, if there are none and `decorated_only` is false, all that the file has. `libraries` add the
    host's own operators and classes. The codes in `ignore` are not reported. Each of `instances` is an expression such
    as `Net(64)`, whose model is checked with its sizes; `functions` is then empty by default. With `eager`, the file is
    ordinary Python: what is not decorated for scripting gets an error only where it is certain to fail under PyTorch.
    `requires` has signatures such as `score(x: Tensor) -> float`, of functions that the script must have; they count
    among `functions`.
    """
    try:
        text, name = _text_and_name(source, filename)
    except CheckError as error:
        return error.diagnostics
    return examine(text, name, functions, decorated_only, libraries, instances, ignore, eager, requires).diagnostics


class Findings(NamedTuple):
    diagnostics: list[Diagnostic]
    checked: int = 0  # Of the functions and classes at the top of the file.
    passed_over: int = 0
    is_program: bool = False  # It has errors as a script, and is plainly meant to be run by Python.


@collecting_seldom()  # Until its trees are garbage: those that outlive a collection wait for a full one.
def examine(
    source: str,
    filename: Filename,
    functions: Iterable[str] | None,
    decorated_only: bool,
    libraries: Iterable[Library],
    instances: Iterable[str],
    ignore: Iterable[str],
    eager: bool,
    requires: Iterable[str] = (),
) -> Findings:
    if (required := _required(requires)) and eager:
        raise Error("`eager` checks ordinary Python, of which no signature can be required")
    ignored = {ignore} if isinstance(ignore, str) else set(ignore)
    listed = [instances] if isinstance(instances, str) else list(instances)
    try:
        module, functions = module_of(source, filename), () if listed and functions is None else functions
        if eager:
            session, found = analyse_eagerly(module, libraries, None, ignored, listed)
        else:
            session, found = analyse(
                module, functions, decorated_only, libraries, ignored=ignored, instances=listed, required=required
            )
    except CheckError as error:
        return Findings(error.diagnostics)
    found = [item for item in tidy(found) if item.code not in ignored]
    defined = {piece.name for piece in module.pieces if piece.name}
    own = [*(routine.function.span for routine in session.finished), *(info.span for info in session.infos.values())]
    reached = {*session.program.constructors, *(span.text for span in own if span.source is module.source)}
    checked = len(defined if eager else defined & reached)
    has_errors = any(item.severity == "error" for item in found)
    is_program = has_errors and not (eager or functions or listed or required) and bool(_PROGRAM.search(source))
    return Findings(found, checked, len(defined) - checked, is_program and "@torch.jit" not in source)


def compile(
    source: str | os.PathLike[str],
    filename: Filename = "<script>",
    *,
    functions: Iterable[str] | None = None,
    requires: Iterable[str] = (),
    limits: Limits | None = None,
    libraries: Iterable[Library] = (),
    optimize: bool = True,
    native: bool | None = None,
    threads: int | None = None,
) -> Unit:
    """A script's functions, ready to be called, each call within `limits`. Raises `CheckError` if it has errors."""
    text, name = _text_and_name(source, filename)
    module = module_of(text, name)
    return Unit(
        host_of(module, functions, limits, libraries, checked_switches(optimize, native, threads), _required(requires)),
        text,
        module.source.name,
    )


def instance_of(
    source: str, filename: Filename, text: str, limits: Limits | None = None, libraries: Iterable[Library] = ()
) -> Any:
    """The model that an expression such as `Net(64)` builds. Raises `CheckError`."""
    with unforked():
        from ndscript.runtime.models import building

    settings = building.Settings(require_limits(limits), Table.of(libraries), DEFAULTS)
    return building.instance(module_of(source, filename), settings, text)


def host_of(
    module: Module,
    functions: Iterable[str] | None,
    limits: Limits | None = None,
    libraries: Iterable[Library] = (),
    switches: Switches = DEFAULTS,
    required: Sequence[Requirement] = (),
) -> Host:
    table = Table.of(libraries)
    session, found = analyse(module, functions, libraries=table, checks_constructors=False, required=required)
    # A comment can silence an error, but there is no code to run for what failed to check.
    if any(item.severity == "error" for item in found):
        raise CheckError(tidy(found, honour_comments=False))
    return Host(session.program, require_limits(limits), table, switches)


def program_of(unit: Unit) -> ir.Program:
    host: Host = vars(unit)[_HOST]
    return host.program


def python_of(host: Host) -> str:
    """The generated code, for people to read."""
    linker = host.linker
    return "\n\n\n".join(ast.unparse(linker.definition(function)) for function in linker.program.functions) + "\n"
