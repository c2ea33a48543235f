"""Checking and compiling a script's text."""

from __future__ import annotations

import ast
import os
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, Any

from ndscript.frontend import ir
from ndscript.frontend.checker import check_module, tidy
from ndscript.frontend.checker.session import Session
from ndscript.frontend.diagnostics import CheckError, Diagnostic
from ndscript.frontend.modules.index import Module
from ndscript.frontend.modules.loader import real_path
from ndscript.frontend.shapes import check_shapes
from ndscript.frontend.source import MAX_SOURCE_BYTES, Source, Span
from ndscript.runtime import PRELUDE
from ndscript.runtime.core.forking import unforked
from ndscript.runtime.core.limits import Limits, require_limits
from ndscript.runtime.dispatch.table import Table
from ndscript.runtime.host.host import Host
from ndscript.typesys.errors import Error

if TYPE_CHECKING:
    from ndscript.frontend.checker.editing import Editing
    from ndscript.runtime.extension.library import Library

Filename = str | os.PathLike[str]
_HOST = "<host>"  # No function of a script can have this name.


class Unit:
    """A compiled script. Each of its functions and classes is an attribute."""

    def __init__(self, host: Host) -> None:
        vars(self)[_HOST] = host

    def __getattr__(self, name: str) -> Any:
        host: Host | None = vars(self).get(_HOST)
        if host is None or name not in host.program.entries:
            raise AttributeError(f"the script has no function or class {name!r} that was compiled")
        return vars(self).setdefault(name, host.entry(name))

    def __reduce__(self) -> tuple[Any, ...]:
        return Unit, (vars(self)[_HOST],)

    def __dir__(self) -> list[str]:
        return list(program_of(self).entries)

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


def analyse(
    module: Module,
    functions: Iterable[str] | None,
    decorated_only: bool = False,
    libraries: Iterable[Library] | Table = (),
    editing: Editing | None = None,
    ignored: Collection[str] = (),
) -> tuple[Session, list[Diagnostic]]:
    chosen = [functions] if isinstance(functions, str) else functions
    with unforked():
        session, found = check_module(module, Table.of(libraries), PRELUDE, chosen, decorated_only, editing)
        # A line with a wrong shape still has code to run, so a comment can silence these for good.
        return session, found + tidy(check_shapes(session.program, ignored))


def check(
    source: str,
    filename: Filename = "<script>",
    *,
    functions: Iterable[str] | None = None,
    decorated_only: bool = False,
    libraries: Iterable[Library] = (),
    ignore: Iterable[str] = (),
) -> list[Diagnostic]:
    """Every error and warning in a script, in the order of their places. Nothing of it is run.

    The definitions in `functions` are checked, with all that they reach. By default they are those that are decorated
    for scripting or, if there are none and `decorated_only` is false, all that the file has. `libraries` add the
    host's own operators and classes. The codes in `ignore` are not reported.
    """
    ignored = {ignore} if isinstance(ignore, str) else set(ignore)
    try:
        found = analyse(module_of(source, filename), functions, decorated_only, libraries, ignored=ignored)[1]
    except CheckError as error:
        return error.diagnostics
    return [item for item in tidy(found) if item.code not in ignored]


def compile(
    source: str,
    filename: Filename = "<script>",
    *,
    functions: Iterable[str] | None = None,
    limits: Limits | None = None,
    libraries: Iterable[Library] = (),
    optimize: bool = True,
    native: bool | None = None,
) -> Unit:
    """A script's functions, ready to be called, each call within `limits`. Raises `CheckError` if it has errors."""
    return Unit(host_of(module_of(source, filename), functions, limits, libraries, optimize, native))


def host_of(
    module: Module,
    functions: Iterable[str] | None,
    limits: Limits | None = None,
    libraries: Iterable[Library] = (),
    optimize: bool = True,
    native: bool | None = None,
) -> Host:
    table = Table.of(libraries)
    session, found = analyse(module, functions, libraries=table)
    # A comment can silence an error, but there is no code to run for what failed to check.
    if any(item.severity == "error" for item in found):
        raise CheckError(tidy(found, honour_comments=False))
    return Host(session.program, require_limits(limits), optimize, table, native)


def program_of(unit: Unit) -> ir.Program:
    host: Host = vars(unit)[_HOST]
    return host.program


def python_of(host: Host) -> str:
    """The generated code, for people to read."""
    linker = host.linker
    return "\n\n\n".join(ast.unparse(linker.definition(function)) for function in linker.program.functions) + "\n"
