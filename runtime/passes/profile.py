"""What the calls of one function have had in common, which is what a version of it may assume."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from ndscript.frontend import ir
from ndscript.runtime.core.classes import Classes
from ndscript.runtime.dispatch.traits import Kind
from ndscript.runtime.mir.facts import NOTHING, Held, Lent, as_tensor, count_in, has_tensors, joined, outline
from ndscript.runtime.mir.nodes import Apply, Call, Function, Loop, Operation, walk
from ndscript.runtime.passes.specialising.assumptions import Assumptions, described, testable
from ndscript.runtime.passes.subexpressions import LARGE
from ndscript.typesys.shapes.facts import Fact, Items

_SMALL = 200  # Operations.


def tensor_sizes(operations: Sequence[Operation]) -> Iterator[int | None]:
    """The elements of each tensor that an operator among them computes on or gives, or None if that is not known."""
    for call in walk(operations):
        if type(call) is Apply and call.operator.traits.kind not in (Kind.QUERY, Kind.SCALAR, Kind.VIEW):
            for fact in (value.fact for value in (*call.operands, *call.results) if has_tensors(value.type)):
                items = fact.items if type(fact) is Items else fact.contents.items if type(fact) is Lent else [fact]
                yield from (count_in(as_tensor(item)) for item in items or () if item is not None)


def _with_callees(function: Function) -> list[Function]:
    functions = [function]
    for known in functions:
        called = (call.version for call in walk(known.body.operations) if type(call) is Call and call.version)
        functions += dict.fromkeys(version for version in called if version not in functions)
    return functions


def largest_tensor(function: Function) -> int:
    """As far as that is known."""
    return max(
        (size or 0 for known in _with_callees(function) for size in tensor_sizes(known.body.operations)), default=0
    )


def is_small_with_loops(function: Function) -> bool:
    operations = [operation for known in _with_callees(function) for operation in walk(known.body.operations)]
    return len(operations) <= _SMALL and any(isinstance(operation, Loop) for operation in operations)


def has_fine_loop(function: Function, large: int) -> bool:
    """Whether one of its loops is certain to compute on no `large` tensor, and none is certain to."""
    loops = [
        loop for known in _with_callees(function) for loop in walk(known.body.operations) if isinstance(loop, Loop)
    ]
    sizes = [[*tensor_sizes([loop])] for loop in loops]
    return not any((size or 0) >= large for listed in sizes for size in listed) and any(
        None not in listed for listed in sizes
    )


class Profile:
    """`assigned` are the attributes that the function may assign."""

    def __init__(self, classes: Classes, function: ir.Function, has_tensors: bool, assigned: set[str]) -> None:
        self._classes, self._function, self._has_tensors, self._assigned = classes, function, has_tensors, assigned
        self._arguments: dict[Fact, Fact] = {}  # By their outline.
        self._attributes: dict[tuple[str, int], tuple[Any, Fact]] = {}
        self.largest_tensor = 0  # Among the arguments, in elements.

    @property
    def has_large_tensors(self) -> bool:
        return self.largest_tensor >= LARGE

    def note(self, arguments: Sequence[Any], widely: bool = False) -> tuple[Fact, ...]:
        """What is true of these arguments, and was true of all like them. `widely` keeps no size the second time."""
        pairs = zip(arguments, self._function.parameters)
        facts = Items(tuple(described(self._classes, value, part.type) for value, part in pairs))
        self.largest_tensor = max([self.largest_tensor, *(count_in(as_tensor(fact)) or 0 for fact in facts.items)])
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
