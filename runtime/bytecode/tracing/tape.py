"""What one run of a kernel did, as lines of Python."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

_LONGEST = 160  # Lines. A kernel that makes more is going round a loop.
_ROOM = 1 << 21  # Bytes, for the examples. Kernels that need more spend their time in numpy.


class Untraceable(BaseException):
    """Passes the handlers of the kernel that is being traced."""


class Kind(Enum):
    """Of a call. But for `OPAQUE`, the shapes and dtypes of its operands settle those of its result."""

    FRESH = auto()  # It gives a new value, or else the operand that it has written to.
    VIEW = auto()  # It writes nothing, and may give a view.
    OPAQUE = auto()


class Variable:
    """A value that differs from call to call. `example` is what it is in this one."""

    def __init__(self, tape: Tape, name: str, example: Any) -> None:
        self._tape, self._name, self._example = tape, name, example

    def _is_small(self) -> bool:
        return True


class Operation(NamedTuple):
    """`function(*given, **named)`. A method is known by its name, and has its owner first in `given`."""

    function: Callable[..., Any] | str
    kind: Kind
    given: Sequence[Any]
    named: dict[str, Any] = {}

    def applied(self, given: Sequence[Any], named: dict[str, Any]) -> Any:
        if isinstance(self.function, str):
            return getattr(given[0], self.function)(*given[1:], **named)
        return self.function(*given, **named)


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
        self._guards: set[str] = set()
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
        """A guard: later calls go on only where `test` comes out as it did here. A test of elements does not last."""
        test = test if holds else f"not ({test})"
        if not (lasts and test in self._guards):
            self._guards.add(test)
            self.add(Line(f"if not ({test}): break", None, operands))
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

    def text(self, result: str, results: Sequence[Variable]) -> list[str]:
        """Lines that leave by `break` where a guard fails. What is the same at every call is in `names`."""
        return [*_text(self._finished(result, results))]

    def _finished(self, result: str, results: Sequence[Variable]) -> list[Line]:
        if self._constant_from is not None and len(results) == 1 and result == results[0]._name:
            if results[0]._is_small() and results[0]._example.flags.c_contiguous:
                ending = Line(f"return {self.held(results[0]._example)}.copy()", None, ())
                return [*self._lines[: self._constant_from], ending]
        lines = [*self._lines, Line(f"return {result}", None, results, results)]
        constants = self._constants(lines)
        for line in lines:
            if line.target is not None and id(line.target) in constants:
                self.names[line.target._name] = line.target._example
        return _without_dead_code([line for line in lines if id(line.target) not in constants])


def _without_dead_code(lines: Sequence[Line]) -> list[Line]:
    used, kept = set[int](), []
    for line in reversed(lines):
        if not line.is_idle or id(line.target) in used:
            kept.append(line)
            used.update(map(id, line.operands))
    return kept[::-1]


def _text(lines: Sequence[Line]) -> Iterable[str]:
    targets = {id(line.target) for line in lines}
    uses = Counter(id(operand) for line in lines for operand in line.operands)
    for line in lines:
        yield line.code if line.target is None else f"{line.target._name} = {line.code}"
        uses.subtract(map(id, line.operands))
        # The kernel would not have held its temporaries to the end either.
        spent = (part for part in line.operands if id(part) in targets and not uses[id(part)])
        yield from {f"del {part._name}" for part in spent if line is not lines[-1] and not part._is_small()}
