"""One run of one function: its state, and what becomes of the failures in it."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

from ndscript.frontend import ir
from ndscript.frontend.diagnostics import Diagnostic
from ndscript.frontend.ir_walk import Node, walk
from ndscript.frontend.shapes.bookkeeping import BaseAnalysis, Failure
from ndscript.frontend.shapes.causes import first_symptoms
from ndscript.frontend.shapes.messages import is_telling
from ndscript.frontend.shapes.state import State, Values
from ndscript.typesys.shapes.annotated import Bindings
from ndscript.typesys.shapes.dimensions import ShapeError
from ndscript.typesys.shapes.facts import Fact
from ndscript.typesys.symbolic import UNKNOWN

# The rule for each kind of node. `expressions` and `statements` fill these in.
EXPRESSIONS: dict[type, Callable[[Frame, Any], Fact]] = {}
STATEMENTS: dict[type, Callable[[Frame, Any], None]] = {}
# Each expression that is checked pays for following this many in calls, so the pass stays linear.
_FOLLOWED_PER_CHECKED = 20
MOST_VARIABLES = 512


def rule(table: dict[type, Any], *kinds: type) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        table.update(dict.fromkeys(kinds, function))
        return function

    return register


class PathEnds(Exception):
    """Control does not go on from here."""


class Loop:
    def __init__(self) -> None:
        self.left: State | None = None  # By `break`.
        self.continued: State | None = None


class Frame:
    """A function is *checked* once, on its annotations, and *followed* for the arguments of a call.

    While it is checked, a failure is noted and the run goes on. While it is followed, a failure ends its path, and is
    the call's failure only if no other path returns: the path may be one that these arguments never take.
    """

    def __init__(self, analysis: BaseAnalysis, function: ir.Function, bindings: Bindings, followed: bool) -> None:
        self.analysis, self.function, self.bindings, self.followed = analysis, function, bindings, followed
        self.classes = analysis.classes
        self.built_in = function.span.source.built_in
        self.recording = analysis.recording and not followed
        self.income = -1 if followed else _FOLLOWED_PER_CHECKED
        self.state = State()
        # Where the names of several objects meet: for each of them, those of all the others as any size.
        self.readings: list[Values] = []
        self.loops: list[Loop] = []
        self.repeats = 1  # About how often the loops around this point run it.
        self.jumps = 0  # How many `break`, `continue` and `return` have been run.
        self.changes = 0  # How often a list has been changed.
        self.guarded = 0  # How many `try` statements would catch a failure here, or failed tests could rule it out.
        self.faults = 0  # How often code that failed to check has been met, in which a known shape is mentioned.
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

    def make_room(self, line: int) -> None:
        """Keeps the variables few, so that a branch costs the same in a function of any length."""
        state = self.state
        needed = {variable for variable in state.facts if self._last_reads.get(variable, 0) >= line}
        # Of those that are read again, the newest are kept, and tensors before all else.
        order = sorted(state.facts, key=lambda one: (one in needed, is_telling(state.facts[one])))
        for variable in order[: MOST_VARIABLES // 4]:
            if variable in needed and is_telling(state.facts[variable]):
                self.analysis.cut_short(f"it keeps over {MOST_VARIABLES} values at once")
            state.write(variable, UNKNOWN)

    @cached_property
    def _last_reads(self) -> dict[ir.Variable, int]:
        lines: dict[ir.Variable, int] = {}
        for node in walk(self.function.body):
            if isinstance(node, ir.Load):
                lines[node.variable] = max(node.span.line, lines.get(node.variable, 0))
        return lines

    def lists_may_change(self) -> None:
        self.changes += 1
        self.changed_lists = True
        self.state.forget_lists()

    def attempt(self, node: Node, work: Callable[[Values], Fact], blame: Callable[[Any], Diagnostic]) -> Fact:
        """The result of `work`, which is given the names to replace in its inputs, and may raise `ShapeError`."""
        try:
            fact = work({})
        except ShapeError as error:
            if not self.is_doubtful(partial(_succeeds, work)):
                self.fail(node, Failure(error, None if self.built_in else blame(error), self.function))
                return UNKNOWN
            fact = work(self.readings[0]) if self.readings and not self.state.ties else UNKNOWN
        if self.loops:
            self.passed.add(node)
        return fact

    def is_doubtful(self, succeeds: Callable[[Values], bool]) -> bool:
        """Whether a failure rests on two names being different that may well be equal."""
        return any(map(succeeds, self.state.alternatives())) or (
            bool(self.readings) and all(map(succeeds, self.readings))
        )

    def fail(self, node: Node, failure: Failure) -> None:
        # What is silenced has not happened, or it would end this path and pass for the cause of later failures.
        if self.guarded or (failure.diagnostic and self.analysis.is_silenced(failure.diagnostic)):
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
