"""A tape in two parts: what is done once for arguments of given shapes, and what is left for each call."""

from __future__ import annotations

import operator
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ndscript.runtime.bytecode.tracing.geometry import Geometry, Tests, all_of
from ndscript.runtime.bytecode.tracing.nesting import text_of, variables_in
from ndscript.runtime.bytecode.tracing.proxies import SMALL, Traced
from ndscript.runtime.bytecode.tracing.tape import Kind, Line, Tape, Variable, needed, requiring
from ndscript.runtime.bytecode.tracing.workspace import Lifetimes, Workspace, room

TEST, NEW_ARRAY, VIEW, NUMBER, COPY, ITERATOR = 1, 1.5, 2, 4, 4, 12  # What each costs, for `Plan.saving`.


class Plan:
    """`preparation` runs the tape as it was traced, but keeps some tensors in the workspace, and makes views of them.

    `lines` rely on what it has left in the variables that are `prepared`. They hold for any call that passes their
    tests, and has the same values of the expressions in `key`.
    """

    def __init__(self, tape: Tape, lines: Sequence[Line], workspace: Workspace, keyed: bool, hopeful: bool) -> None:
        self.tape, self.workspace, self.lifetimes = tape, workspace, Lifetimes(lines)
        self.preparation: list[str] = []
        self.lines: list[Line] = []
        self.prepared: set[str] = set()
        self.key: set[str] = set()
        self.geometry = Geometry(tape, self.preparation.append, keyed, hopeful)
        self.leaving = set(self.lifetimes.returned)  # These must have memory of their own.
        self.saving, self.number = 0.0, 0  # The latter is that of the line in hand.
        self._made = {line.target._name: line.target for line in lines if line.target is not None}
        self._kept: set[str] = set()
        self._required: set[str] = set()
        self._slots: list[tuple[int, int]] = []  # The last line that uses each, and its bytes.

    @property
    def has_workspace(self) -> bool:
        return bool(self._slots)

    def is_new(self, test: str) -> bool:
        """Each is made only once."""
        is_new = test not in self._required
        self._required.add(test)
        return is_new

    def require(self, tests: Tests) -> None:
        assert tests is not None
        for test in filter(self.is_new, sorted(tests)):
            self.saving -= TEST
            if test in self.geometry.keys:
                self.key.add(test)
            else:
                tested = [self._made[name] for name in re.findall(r"\w+", test) if name in self._made]
                self.lines.append(requiring(test, *tested))
                self.preparation.append(self.lines[-1].code)

    def _code(self, template: str, operands: Iterable[Any]) -> str:
        return template.format(*(text_of(self.tape, operand) for operand in operands))

    def write(self, template: str, *operands: Any, target: Variable | None = None) -> None:
        self.lines.append(Line(self._code(template, operands), target, variables_in(operands)))

    def insist(self, template: str, *operands: Any) -> None:
        """For what is true of the example, and need not be so of other shapes."""
        self.preparation.append(f"if not ({self._code(template, operands)}): break")

    def prepare(self, example: Any, template: str, *operands: Any, is_kept: bool = True) -> Variable:
        """A new variable, which is worked out once."""
        made = Variable(self.tape, self.tape.new_name(), example)
        self.preparation.append(f"{made._name} = {self._code(template, operands)}")
        self.fix(made, is_kept)
        return made

    def fix(self, variable: Variable, is_kept: bool) -> None:
        """It stays as the preparation has left it. If it `is_kept` in the workspace, its elements do not."""
        self.prepared.add(variable._name)
        self._kept.update([variable._name] * is_kept)

    def is_kept(self, value: Any) -> bool:
        return isinstance(value, Variable) and value._name in self._kept

    def fixing(self, value: Any, but_for_elements: Sequence[Any] = ()) -> Tests:
        """The tests under which the preparation's value of it will do. Of some tensors, only the memory matters."""
        variables = [part for part in variables_in(value) if part._name not in self.tape.names]
        if any(self.is_kept(part) and not any(part is other for other in but_for_elements) for part in variables):
            return None
        return all_of(self.geometry.value(part) for part in variables if part._name not in self.prepared)

    def has_room(self, size: int) -> bool:
        return size + sum(taken for _, taken in self._slots) <= room()

    def _slot(self, size: int, last: int) -> int:
        """The latest to have been left is the likeliest to be in the cache."""
        free = [
            (until, slot) for slot, (until, taken) in enumerate(self._slots) if until < self.number and taken >= size
        ]
        if not free:
            self._slots.append((last, size))
            return len(self._slots) - 1
        _, slot = max(free)
        self._slots[slot] = last, self._slots[slot][1]
        return slot

    def placed(self, target: Variable | None) -> bool:
        """Gives a new tensor its place in the workspace, if it can have one."""
        if type(target) is not Traced or type(example := target._example) is not np.ndarray:
            return False
        if target._name in self.leaving or target._name in self.geometry.hoped:  # It takes the real one to test a hope.
            return False
        if not (0 < example.size <= SMALL and example.dtype.kind in "biufc" and self.has_room(example.nbytes)):
            return False
        if (tests := self.geometry.layout(target)) is None:
            return False
        self.require(tests)
        slot = self._slot(example.nbytes, self.lifetimes.last[target._name])
        self.preparation.append(self._code("{1} = {0}({2}, {1})", [self.workspace.keep, target, slot]))
        self.fix(target, is_kept=True)
        self.saving += NEW_ARRAY
        return True

    def scratch(self, like: Variable | None, dtype: Any) -> Variable:
        """An array for this line alone, of the shape of `like`, or else without dimensions. Ask `has_room` first."""
        example = np.empty(() if like is None else like._example.shape, dtype)
        given = self.workspace.scratch, self._slot(example.nbytes, self.number), example.dtype
        return self.prepare(example, "{0}({1}, (), {2})" if like is None else "{0}({1}, {3}.shape, {2})", *given, like)

    def _idling(self, line: Line) -> Line:
        """A view that the preparation could make of a tensor of this shape cannot fail."""
        if line.operation is None or line.operation.function is not operator.getitem or len(line.operands) != 1:
            return line
        tests = self.geometry.shape(line.operands[0]) if line.operation.kind is Kind.VIEW else None
        return line._replace(is_idle=tests is not None and tests <= self._required)

    def finish(self) -> None:
        """Numbers that follow from what is tested anyway need not be worked out again."""
        for line in self.lines:
            if line.target is not None and (tests := self.geometry.value(line.target)) is not None:
                self.prepared.update([line.target._name] * (tests <= self._required))
        self.lines = needed(
            [self._idling(line) for line in self.lines if line.target is None or line.target._name not in self.prepared]
        )
        self.prepared.update(re.findall(r"\w+_(?:shape|strides)\b", " ".join(self._required)))
        self.saving -= TEST * self.has_workspace + VIEW * bool(self.key)
