"""Eager mode: what is certain to fail in a file that is ordinary Python, run under PyTorch.

The evaluator runs the program and each of its definitions, with unknown arguments (`runs`). It skips the branches that
it cannot decide, so all of the text is also read for the few mistakes that need no values (`uses`, `spelling`).
"""

from __future__ import annotations

import re

from ndscript.frontend.checker.editing import Editing
from ndscript.frontend.diagnostics import Diagnostic
from ndscript.frontend.eager import runs, spelling
from ndscript.frontend.eager.doubts import is_doubtful
from ndscript.frontend.eager.uses import Uses
from ndscript.frontend.evaluator.evaluator import Evaluator
from ndscript.frontend.modules.index import Module

_SHAPELY = re.compile(r"""def forward\(|Tensor, *["']|reveal_type""")


def worth_checking(module: Module) -> list[str]:
    """The definitions that have a `forward`, or may have shapes in their annotations."""
    return [piece.name for piece in module.pieces if piece.name and _SHAPELY.search(piece.text)]


def certain_failures(
    module: Module,
    evaluator: Evaluator,
    others: list[Diagnostic],
    editing: Editing | None,
    check_models: runs.CheckModels,
) -> list[Diagnostic]:
    """With `others`, which the checker has found. A line gets one error, and none if the program expects it to fail."""
    broken = [piece.parsed for piece in module.pieces if isinstance(piece.parsed, Diagnostic)]
    if broken and not editing:
        return broken
    evaluator.is_program = True
    uses = Uses(module)
    uses.top.bound.update(editing.given_names if editing else ())
    for piece in module.pieces if broken else ():
        if isinstance(piece.parsed, Diagnostic):  # It is being typed, and may bind or set whatever it mentions.
            uses.top.bound.update(words := re.findall(r"\w+", piece.text))
            uses.stored.update(words)
    found = {item.line: item for item in broken}
    for item in (
        *spelling.mistakes(uses, evaluator),
        *others,
        *runs.failures(uses, evaluator, editing.skipped if editing else (), check_models),
    ):
        places = (
            span.line for span in (item.span, *(label.span for label in item.related)) if span.source is module.source
        )
        if item.span.source is module.source and uses.expecting.isdisjoint(places) and not is_doubtful(uses, item):
            found.setdefault(item.line, item)
    return list(found.values())
