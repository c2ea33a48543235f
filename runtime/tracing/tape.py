"""What one run of a kernel did, as lines of Python, and the function that is made of them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

_LONGEST = 160  # Lines. A kernel that makes more is going round a loop.
_ROOM = 1 << 21  # Bytes, for the examples. Kernels that need more spend their time in numpy.


class Untraceable(BaseException):
    """Passes the handlers of the kernel that is being traced."""


class Variable:
    """A value that differs from call to call. `example` is what it is in this one."""

    def __init__(self, tape: Tape, name: str, example: Any) -> None:
        self._tape, self._name, self._example = tape, name, example

    def _is_small(self) -> bool:
        return True


class Line(NamedTuple):
    code: str
    target: Variable | None
    operands: Sequence[Variable]
    kept: Sequence[Variable] = ()  # Those operands that it may write to, or make a view of.
    is_idle: bool = False  # It cannot fail.
    is_pure: bool = False  # Operands that are always the same give a result that is too.


class Tape:
    """Its variables' names start with `prefix`. `may_write` says that the kernel writes to an argument."""

    def __init__(self, prefix: str, may_write: bool) -> None:
        self.names: dict[str, Any] = {}
        self.may_write, self._prefix = may_write, prefix
        self.room = _ROOM
        self.has_written = False  # To an argument, after which there is no way back to the kernel.
        self._lines: list[Line] = []
        self._tests: set[str] = set()
        self._count = 0
        self._constant_from: int | None = None

    def new_name(self) -> str:
        self._count += 1
        return f"{self._prefix}{self._count}"

    def name_of(self, value: Any) -> str:
        """For a constant."""
        if value is None or value is ... or type(value) is bool or (type(value) is int and abs(value) < 2**64):
            return "..." if value is ... else f"({value})"
        return self.held(value)

    def held(self, value: Any) -> str:
        self.names[name := f"c{id(value)}"] = value
        return name

    def begin_constant(self) -> None:
        """Says that all that follows is the same at every call, as when a factory is given constants."""
        self._constant_from = len(self._lines)

    def add(self, line: Line) -> None:
        if self.has_written or len(self._lines) > _LONGEST or self.room < 0:
            raise Untraceable
        self._lines.append(line)

    def require(self, test: str, holds: bool, *operands: Variable, lasts: bool = True) -> bool:
        """Later calls go on only where `test` comes out as it did here. A test of elements does not last."""
        code = f"if {'not ' * holds}({test}): break"
        if not (lasts and code in self._tests):
            self._tests.add(code)
            self.add(Line(code, None, operands))
        return holds

    def _constants(self, lines: list[Line]) -> set[int]:
        """The ids of the variables that are the same at each call, and are only ever read."""
        found = {id(line.target) for line in lines if line.is_pure}
        while True:
            varying = [line for line in lines if not found.issuperset(map(id, (line.target, *line.operands)))]
            lost = {id(variable) for line in varying for variable in (line.target, *line.kept)} & found
            if not lost:
                return found
            found -= lost

    def body(self, result: str, results: Sequence[Variable]) -> list[str]:
        """The lines, which leave by `break` where a test comes out otherwise."""
        if self._constant_from is not None and len(results) == 1 and result == results[0]._name:
            if results[0]._is_small() and results[0]._example.flags.c_contiguous:
                tests = [line.code for line in self._lines[: self._constant_from]]
                return [*tests, f"return {self.held(results[0]._example)}.copy()"]
        lines = [*self._lines, Line(f"return {result}", None, results, results)]
        constants, made = self._constants(lines), list[str]()
        targets = {id(line.target) for line in lines} - constants
        uses = Counter[int]()
        for line in reversed(lines):
            if line.target is not None and id(line.target) in constants:
                self.names[line.target._name] = line.target._example
            elif not line.is_idle or uses[id(line.target)]:
                # The kernel would not have held its temporaries to the end either.
                spent = (part for part in line.operands if id(part) in targets and not uses[id(part)])
                made += {f"del {part._name}" for part in spent if made and not part._is_small()}
                made.append(line.code if line.target is None else f"{line.target._name} = {line.code}")
                uses.update(map(id, line.operands))
        return made[::-1]
