"""What the calls of one function have had in common, which is what a version of it may assume."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ndscript.frontend import ir
from ndscript.runtime.core.classes import Classes
from ndscript.runtime.mir.facts import NOTHING, Held, as_tensor, count_in, joined, outline
from ndscript.runtime.passes.specialising.assumptions import Assumptions, described, testable
from ndscript.runtime.passes.subexpressions import LARGE
from ndscript.typesys.shapes.facts import Fact, Items


class Profile:
    """`assigned` are the attributes that the function may assign."""

    def __init__(self, classes: Classes, function: ir.Function, has_tensors: bool, assigned: set[str]) -> None:
        self._classes, self._function, self._has_tensors, self._assigned = classes, function, has_tensors, assigned
        self._arguments: dict[Fact, Fact] = {}  # By their outline.
        self._attributes: dict[tuple[str, int], tuple[Any, Fact]] = {}
        self.has_large_tensors = False

    def note(self, arguments: Sequence[Any], widely: bool = False) -> tuple[Fact, ...]:
        """What is true of these arguments, and was true of all like them. `widely` keeps no size the second time."""
        pairs = zip(arguments, self._function.parameters)
        facts = Items(tuple(described(self._classes, value, part.type) for value, part in pairs))
        self.has_large_tensors |= any((count_in(as_tensor(fact)) or 0) >= LARGE for fact in facts.items)
        key = outline(facts)
        # A version for one value of a number pays only where it settles shapes.
        if not self._has_tensors or (widely and key in self._arguments):
            facts = Items(tuple(fact if type(fact) is Held else outline(fact) for fact in facts.items))
        self._arguments[key] = joined(self._arguments.get(key, NOTHING), facts)
        common: tuple[Fact, ...] = testable(self._arguments[key], is_argument=True).items
        return common

    def assumptions(self) -> Assumptions:
        """For a new version."""
        return Assumptions(self._classes, self._attributes, self._assigned)
