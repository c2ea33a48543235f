"""The comment `# ndscript: ignore[code]`, which silences the diagnostics of its line."""

import re

from ndscript.frontend.diagnostics import Diagnostic

_IGNORE = re.compile(r"#\s*ndscript:\s*ignore(?:\[([^\]]*)\])?")


def is_silenced(item: Diagnostic) -> bool:
    comment = _IGNORE.search(item.span.source.line(item.line))
    return comment is not None and (comment[1] is None or item.code in comment[1].replace(",", " ").split())
