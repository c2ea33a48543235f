"""The output formats of `ndscript check`. In each, the user's text stays text: none of it can act as a command."""

import json
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from ndscript import __version__
from ndscript.frontend.diagnostics import Diagnostic, Edit, concise, full, shown_labels
from ndscript.frontend.rendering import harmless
from ndscript.frontend.source import Span


class Report(NamedTuple):
    diagnostics: list[Diagnostic]
    failures: list[str]  # One line for each file that could not be checked.
    colour: bool


def _full(report: Report) -> str:
    return "".join(f"{full(each, colour=report.colour)}\n\n" for each in report.diagnostics)


def _concise(report: Report) -> str:
    lines = (concise(each, colour=report.colour) for each in report.diagnostics)
    # The line opens with a file's name, and GitHub takes any line that opens with `::` for a command.
    return "".join(f"./{line}\n" if line.lstrip().startswith("::") else f"{line}\n" for line in lines)


def _json(report: Report) -> str:
    def place(span: Span) -> dict[str, Any]:
        start = {"file": span.source.name, "line": span.line, "column": span.column + 1}
        return start | {"end_line": span.end_line, "end_column": span.end_column + 1}

    records = [
        {
            **place(each.span),
            "severity": each.severity,
            "code": each.code,
            "message": each.message,
            "label": each.label or None,
            "help": each.help or None,
            "related": [place(label.span) | {"message": label.text} for label in shown_labels(each)],
            "edit": each.edit and place(each.edit.span) | {"text": each.edit.text},
        }
        for each in report.diagnostics
    ]
    return _dumped(records)


def _dumped(value: object) -> str:
    return json.dumps(value, indent=2) + "\n"  # Pure ASCII, with every control character escaped.


def _with_help(diagnostic: Diagnostic) -> list[str]:
    return [diagnostic.message, *([f"help: {diagnostic.help}"] if diagnostic.help else [])]


# ---- GitHub's workflow commands


def _github(report: Report) -> str:
    return "".join(map(_annotation, report.diagnostics))


def _annotation(diagnostic: Diagnostic) -> str:
    def escaped(text: str) -> str:
        return harmless(text).replace("%", "%25")

    span = diagnostic.span
    file = escaped(diagnostic.file).replace(":", "%3A").replace(",", "%2C")
    properties = f"title=ndscript ({diagnostic.code}),file={file},line={span.line},endLine={span.end_line}"
    if span.line == span.end_line:  # GitHub takes columns only within one line.
        properties += f",col={span.column + 1},endColumn={span.end_column + 1}"
    return f"::{diagnostic.severity} {properties}::{'%0A'.join(map(escaped, _with_help(diagnostic)))}\n"


# ---- SARIF 2.1.0


def _sarif(report: Report) -> str:
    codes = sorted({each.code for each in report.diagnostics})
    notifications = [{"level": "error", "message": _sarif_message(cause)} for cause in report.failures]
    run = {
        "tool": {"driver": {"name": "ndscript", "version": __version__, "rules": [{"id": code} for code in codes]}},
        "invocations": [{"executionSuccessful": not report.failures, "toolExecutionNotifications": notifications}],
        "columnKind": "unicodeCodePoints",
        "results": [_sarif_result(each) for each in report.diagnostics],
    }
    return _dumped({"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]})


def _sarif_result(diagnostic: Diagnostic) -> dict[str, Any]:
    result = {
        "ruleId": diagnostic.code,
        "level": diagnostic.severity,
        "message": _sarif_message(*_with_help(diagnostic)),
        "locations": [_sarif_location(diagnostic.span)],
        "relatedLocations": [
            {"id": number, **_sarif_location(label.span), "message": _sarif_message(label.text)}
            for number, label in enumerate(shown_labels(diagnostic))
        ],
    }
    return result | ({"fixes": [_sarif_fix(diagnostic.edit)]} if diagnostic.edit else {})


def _sarif_message(*lines: str) -> dict[str, str]:
    """In SARIF's plain text `[words](target)` is a link and `{0}` a placeholder. The user's are neither."""
    text = "\n".join(map(harmless, lines)).replace("](", "] (")
    return {"text": re.sub(r"\{\d+\}", r"{\g<0>}", text)}


def _sarif_location(span: Span) -> dict[str, Any]:
    return {"physicalLocation": {"artifactLocation": _sarif_artifact(span), "region": _sarif_region(span)}}


def _sarif_fix(edit: Edit) -> dict[str, Any]:
    replacement = {"deletedRegion": _sarif_region(edit.span), "insertedContent": {"text": edit.text}}
    return {"artifactChanges": [{"artifactLocation": _sarif_artifact(edit.span), "replacements": [replacement]}]}


def _sarif_artifact(span: Span) -> dict[str, str]:
    path = Path(span.source.name)
    return {"uri": path.as_uri() if path.is_absolute() else quote(os.fsencode(path.as_posix()))}


def _sarif_region(span: Span) -> dict[str, int]:
    start = {"startLine": span.line, "startColumn": span.column + 1}
    return start | {"endLine": span.end_line, "endColumn": span.end_column + 1}


FORMATS: dict[str, Callable[[Report], str]] = {
    "full": _full,
    "concise": _concise,
    "json": _json,
    "github": _github,
    "sarif": _sarif,
}
