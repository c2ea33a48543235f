"""An error belongs to the user's code: what cannot be used in an installed package is shown where that is used."""

from __future__ import annotations

import re
from itertools import pairwise
from pathlib import PurePath

from ndscript.frontend.checker.context import BaseSession
from ndscript.frontend.diagnostics import Diagnostic, Label
from ndscript.frontend.source import Source, Span

_SITES = ("site-packages", "dist-packages")


def _package_of(source: Source) -> str | None:
    """The name of the installed package that has this file."""
    parts = PurePath(source.name).parts
    return next((inner.removesuffix(".py") for outer, inner in pairwise(parts) if outer in _SITES), None)


def _import_of(source: Source, package: str) -> Span:
    pattern = re.compile(rf"\s*(?:from|import) .*\b{re.escape(package)}\b")
    number = next((number for number, line in enumerate(source.lines, 1) if pattern.match(line)), 1)
    return Span(source, number, 0, number, len(source.line(number)))


def in_users_code(session: BaseSession, found: list[Diagnostic]) -> list[Diagnostic]:
    own = _package_of(session.main.source)
    owners = {item: routine.function for routine in session.finished for item in routine.diagnostics}
    kept: dict[object, Diagnostic] = {}
    for item in found:
        package = _package_of(item.span.source)
        if package in (None, own) or item.severity != "error":
            kept[item] = item
            continue
        function, span = owners.get(item), _import_of(session.main.source, package or "")
        for _ in session.first_calls:  # No chain of first calls is longer.
            if function not in session.first_calls:
                break
            function, call = session.first_calls[function]
            if _package_of(call.source) in (None, own) and not call.source.built_in:
                span = call
                break
        message = f"this needs a part of `{package}` that is no script: {item.message}"
        kept.setdefault(span, Diagnostic(item.code, message, span, related=[Label(item.span, "here")]))
    return list(kept.values())
