"""The parser raises nothing but `ParseError`, and where Python takes a text too, both make the same tree."""

import ast

from fuzz import harness
from ndscript.frontend.diagnostics import report
from ndscript.frontend.source import Source
from ndscript.frontend.syntax import ParseError, parse_statements


def seeds():
    samples = (harness.FOLDER.parent / "tests" / "syntax").glob("*.txt")
    lines = [line for path in samples for line in path.read_bytes().splitlines()]
    return [*(line.replace(b"\\n", b"\n") for line in lines), *(text.encode()[:400] for text in harness.scripts())]


def attempt(data):
    source = Source("fuzz.py", data.decode(errors="surrogateescape"))
    try:
        ours = parse_statements(source, archive=len(data) % 4 == 0)
    except ParseError as error:
        report([error.diagnostic])
        return
    try:
        theirs = ast.parse(source.text).body
        wanted = list(map(ast.dump, theirs))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return
    for node in (node for statement in ours for node in ast.walk(statement)):
        if hasattr(node, "type_comment"):  # Python reads these only when asked to, and then refuses stray ones.
            node.type_comment = None
    assert list(map(ast.dump, ours)) == wanted
