"""Code that failed to check. It was meant to do something, so what it could have changed is forgotten.

The IR has only its place, so the variables that it concerns are found by their names in its text.
"""

from __future__ import annotations

import re

from ndscript.frontend.shapes.frame import Frame
from ndscript.frontend.shapes.messages import is_telling
from ndscript.frontend.shapes.state import Derived
from ndscript.frontend.source import Span
from ndscript.typesys.shapes.facts import Fact, Items, names_within, present
from ndscript.typesys.symbolic import UNKNOWN, Atom

_NAME = re.compile(r"(?<![\w.])\w+")
# An assignment of any kind, or a method that works in place, such as a misspelt `x.unsqueeze_(0)`.
_CHANGED = re.compile(r"^\s*([\w, ]+?)\s*(?::.*?|[-+*/@]*)=(?!=)|\b(?:for|as) ([\w, ]+)|(\w+)\.\w+_\(", re.MULTILINE)


def failed_at(frame: Frame, span: Span) -> Fact:
    """Its value may depend on each size that it mentions, so that a test of it may have compared them."""
    lines = [span.source.line(number) for number in range(span.line, span.end_line + 1)]
    beside = set(_NAME.findall("\n".join(lines)))
    text = "\n".join([*lines[:-1], lines[-1][: span.end_column]])[span.column :]
    within, changed = set(_NAME.findall(text)), set(_NAME.findall(" ".join(map(" ".join, _CHANGED.findall(text)))))
    state, sizes = frame.state, set[Atom]()
    for variable in [variable for variable in state.facts if variable.name in beside]:
        fact = state.read(variable)
        if variable.name in within:
            sizes |= fact if type(fact) is Derived else names_within(fact)
            frame.faults += is_telling(fact) or type(fact) is Derived
        if variable.name in changed or type(present(fact)) is Items:
            state.write(variable, UNKNOWN)
    frame.lists_may_change()
    return Derived(sizes) if sizes else UNKNOWN
