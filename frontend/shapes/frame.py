"""One run of one function: its state, and what becomes of the failures in it."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from ndscript.frontend import ir
from ndscript.frontend.diagnostics import Diagnostic
from ndscript.frontend.ir_walk import Node
from ndscript.frontend.shapes.causes import first_symptoms
from ndscript.frontend.shapes.state import State, Values
from ndscript.typesys.shapes.annotated import Bindings
from ndscript.typesys.shapes.dimensions import ShapeError
from ndscript.typesys.shapes.facts import Fact
from ndscript.typesys.symbolic import UNKNOWN

if TYPE_CHECKING:
    from ndscript.frontend.shapes.analysis import Analysis

# The rule for each kind of node. `expressions` and `statements` fill these in.
EXPRESSIONS: dict[type, Callable[[Frame, Any], Fact]] = {}
STATEMENTS: dict[type, Callable[[Frame, Any], None]] = {}
# Each expression that is checked pays for following this many in calls, so the pass stays linear.
_FOLLOWED_PER_CHECKED = 20


def rule(table: dict[type, Any], *kinds: type) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        table.update(dict.fromkeys(kinds, function))
        return function

    return register


class PathEnds(Exception):
    """Control does not go on from here."""


class Failure(NamedTuple):
    cause: ShapeError
    diagnostic: Diagnostic | None  # None within a built-in function, where the user's call takes the blame.
    function: ir.Function
    raised: bool = False  # A built-in function refuses its arguments with `raise`.


class Loop:
    def __init__(self) -> None:
        self.left: State | None = None  # By `break`.
        self.continued: State | None = None


class Frame:
    """A function is *checked* once, on its annotations, and *followed* for the arguments of a call.

    While it is checked, a failure is noted and the run goes on. While it is followed, a failure ends its path, and is
    the call's failure only if no other path returns: the path may be one that these arguments never take.
    """

    def __init__(self, analysis: Analysis, function: ir.Function, bindings: Bindings, followed: bool) -> None:
        self.analysis, self.function, self.bindings, self.followed = analysis, function, bindings, followed
        self.built_in = function.span.source.built_in
        self.recording = analysis.recording and not followed
        self.income = -1 if followed else _FOLLOWED_PER_CHECKED
        self.state = State()
        self.loops: list[Loop] = []
        self.repeats = 1  # About how often the loops around this point run it.
        self.jumps = 0  # How many `break`, `continue` and `return` have been run.
        self.changes = 0  # How often a list has been changed.
        self.guarded = 0  # How many `try` statements would catch a failure here.
        self.captured: set[ir.Variable] = set()
        self.untracked: set[ir.Variable] = set(function.captures)
        self.changed_lists = self.changed_shapes = False  # Effects that a caller can see.
        self.exit: State | None = None
        self.result: Fact = UNKNOWN
        self.failures: dict[Node, Failure] = {}
        self.certain: set[Node] = set()
        self.passed: set[Node] = set()

    def evaluate(self, expression: ir.Expression) -> Fact:
        self.analysis.budget += self.income
        fact = EXPRESSIONS[type(expression)](self, expression)
        if self.recording:
            self.analysis.note(self.analysis.expressions, expression.span, fact, expression.type)
        return fact

    def run(self, body: ir.Body) -> None:
        for statement in body:
            STATEMENTS[type(statement)](self, statement)

    def path(self, state: State | None, action: Callable[..., object], *arguments: object) -> State | None:
        """The state after `action`, begun in `state`, or None if it does not come to an end."""
        if state is None:
            return None
        self.state = state
        try:
            action(*arguments)
        except PathEnds:
            return None
        return self.state

    def resume(self, state: State | None) -> None:
        if state is None:
            raise PathEnds
        self.state = state

    def lists_may_change(self) -> None:
        self.changes += 1
        self.changed_lists = True
        self.state.forget_lists()

    def attempt(self, node: Node, work: Callable[[Values], Fact], blame: Callable[[Any], Diagnostic]) -> Fact:
        """The result of `work`, which is given the names to replace in its inputs, and may raise `ShapeError`."""
        try:
            fact = work({})
        except ShapeError as error:
            if not any(_succeeds(work, values) for values in self.state.alternatives()):
                self.fail(node, Failure(error, None if self.built_in else blame(error), self.function))
                return UNKNOWN
            fact = UNKNOWN
        if self.loops:
            self.passed.add(node)
        return fact

    def fail(self, node: Node, failure: Failure) -> None:
        if self.guarded:
            return
        if self.state.sure and node not in self.certain:
            self.certain.add(node)
            self.failures[node] = failure
        self.failures.setdefault(node, failure)
        if self.followed:
            raise PathEnds

    def findings(self) -> list[Failure]:
        """A loop comes to one node in several states. It is at fault if it fails in all, or in one that must occur."""
        failed = [node for node in self.failures if node in self.certain or node not in self.passed]
        return [self.failures[node] for node in (first_symptoms(self.function, failed) if failed[1:] else failed)]


def _succeeds(work: Callable[[Values], Fact], values: Values) -> bool:
    try:
        work(values)
    except ShapeError:
        return False
    return True
