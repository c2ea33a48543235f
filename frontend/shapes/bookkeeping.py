"""What the pass keeps across functions: its budget, its calls and what it has seen. `analysis` drives it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from typing import NamedTuple

from ndscript.frontend import ir
from ndscript.frontend.diagnostics import Diagnostic, Label
from ndscript.frontend.shapes.relevance import Relevance, is_annotated
from ndscript.frontend.shapes.state import State
from ndscript.frontend.silencing import is_silenced
from ndscript.frontend.source import Span
from ndscript.typesys.shapes.annotated import Bindings
from ndscript.typesys.shapes.dimensions import ShapeError
from ndscript.typesys.shapes.facts import Fact, joined
from ndscript.typesys.symbolic import UNKNOWN
from ndscript.typesys.types import Type

Seen = dict[Span, tuple[Fact, Type]]
_FIRST_BUDGET = 10_000


class Failure(NamedTuple):
    cause: ShapeError
    diagnostic: Diagnostic | None  # None within a built-in function, where the user's call takes the blame.
    function: ir.Function
    raised: bool = False  # A built-in function refuses its arguments with `raise`.
    layer: Label | None = None  # Where the innermost layer that it is in was made.


class Outcome(NamedTuple):
    """What following a call has shown."""

    result: Fact = UNKNOWN  # Of an `__init__`, the object.
    exit: State | None = State()  # None if it cannot return.
    failure: Failure | None = None
    changed_lists: bool = True
    changed_shapes: bool = False


class BaseAnalysis(ABC):
    def __init__(self, relevant: Relevance, recording: bool, ignored: Collection[str], changeable: set[int]) -> None:
        self.recording, self._ignored, self.classes = recording, ignored, relevant.classes
        self.expressions: Seen = {}
        self.names: Seen = {}
        self.revealed: Seen = {}
        self.failures: dict[ir.Function, list[Failure]] = {}
        # Constant lists, by identity: those that may be changed, and those that were taken at their word.
        self.changeable, self.trusted = changeable, set[int]()
        self._waiting = relevant.checked[::-1]
        self.informative = relevant.informative
        self.budget = _FIRST_BUDGET  # How many expressions may yet be run in following calls.
        self._calls: list[ir.Function] = []
        self._cuts = 0  # How often a limit has been reached.
        self._unfinished: dict[ir.Function, str] = {}
        self._outcomes: dict[object, Outcome] = {}
        self._annotated: dict[ir.Function, bool] = {}

    def is_silenced(self, diagnostic: Diagnostic) -> bool:
        return diagnostic.code in self._ignored or is_silenced(diagnostic)

    def cut_short(self, reason: str) -> None:
        """A limit keeps shapes from being checked in full, which the author must not take for a clean bill."""
        self._cuts += 1
        self._unfinished.setdefault(self._calls[0], reason)

    def wait_for(self, function: ir.Function) -> None:
        if not function.span.source.built_in:
            self._waiting.append(function)

    def is_annotated(self, function: ir.Function) -> bool:
        if function not in self._annotated:
            self._annotated[function] = is_annotated(function)
        return self._annotated[function]

    def trusts(self, constant: object, borrowed: bool) -> bool:
        """Whether a constant list still has its first items: a module's list is one object for all calls."""
        (self.trusted if borrowed else self.changeable).add(id(constant))
        return id(constant) not in self.changeable

    def note(self, seen: Seen, span: Span, fact: Fact, type_: Type) -> None:
        """An expression that is run again widens what was seen. One that only shares its span takes its place."""
        earlier = seen.get(span)
        seen[span] = joined(earlier[0], fact) if earlier and earlier[1] is type_ else fact, type_

    @abstractmethod
    def follow(self, function: ir.Function, facts: Sequence[Fact], bindings: Bindings) -> Outcome:
        """Runs `function` on what is known of the arguments of one call."""
