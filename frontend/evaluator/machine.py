"""The state of an evaluation: its frames, its budget, and what has become unknown.

The rules are functions of a `Machine`. Those that lead back to the whole language are its abstract methods.
"""

from __future__ import annotations

import ast
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

from ndscript.frontend.evaluator.protocols import Tensors
from ndscript.frontend.evaluator.values import Class, Function, Instance, Scope, Unknown
from ndscript.frontend.modules.index import Module
from ndscript.frontend.source import Span

MAX_ITEMS, MAX_BITS, MAX_NESTING = 1_000_000, 4096, 40
MAX_PLAIN_BYTES = 256 << 20  # Of strings and containers, however much room the tensors have.
REGISTRIES = ("_parameters", "_buffers", "_modules")
_STEPS_PER_LOOK = 2048

Place = tuple[Module, Any]


class Frame:
    """A call, the body of a class, or a statement at the top of a file, which has no scope."""

    __slots__ = (
        *("closure", "declared", "function", "handling", "is_entry", "module", "node"),
        *("owner", "position", "receiver", "result", "scope"),
    )

    def __init__(self, module: Module, position: int, scope: Scope | None, node: Any) -> None:
        self.module, self.position, self.scope, self.node = module, position, scope, node
        self.closure = scope  # What a function that is defined here sees, which is never the body of a class.
        self.function: Function | None = None
        self.owner: Class | None = None
        self.receiver: Any = None
        self.result: Any = None
        self.declared: dict[str, Scope | None] = {}  # By `nonlocal`, or by `global`.
        self.handling: RaisedError | None = None
        self.is_entry = False  # It is an expression of the checker, which sees the file up to `position`.

    def inner(self, variables: dict[str, Any]) -> Frame:
        """For a comprehension."""
        frame = Frame(self.module, self.position, Scope(variables, self.closure), self.node)
        frame.function, frame.owner, frame.receiver = self.function, self.owner, self.receiver
        frame.is_entry = self.is_entry
        return frame


class RaisedError(Exception):
    """An exception of the script's: one of Python's own, or an `Instance`."""

    def __init__(self, value: Any, trace: list[Place]) -> None:
        self.value, self.trace = value, trace

    def is_a(self, kind: type) -> bool:
        return (
            issubclass(self.value.cls.native or object, kind)
            if type(self.value) is Instance
            else isinstance(self.value, kind)
        )


class Halt(BaseException):
    """Ends the evaluation. No handler of a script's sees it."""

    def __init__(self, code: str, message: str, trace: list[Place], cause: Unknown | None = None) -> None:
        self.code, self.message, self.trace, self.cause = code, message, trace, cause


class Undecided(BaseException):
    """An operation needs what is unknown. The expression around it is then unknown too."""

    def __init__(self, unknown: Unknown) -> None:
        self.unknown = unknown


def span_of(module: Module, node: Any) -> Span:
    if isinstance(node, Span):
        return node
    source, line, end_line = module.source, node.lineno, node.end_lineno or node.lineno
    return Span(source, line, node.col_offset, end_line, node.end_col_offset or node.col_offset)


class Machine(ABC):
    tensors: Tensors
    main: Module | None = None

    def __init__(self, is_building: bool) -> None:
        self.is_strict = is_building  # The top of a file never is: what it cannot know matters only once it is used.
        self.frames: list[Frame] = []
        self.statements_running = 0  # At the top of any file.
        self.handlers = 0  # How many `try` statements are waiting for an exception.
        self.guesses = 0  # How often code that might have raised was taken not to.
        # By identity, the containers that skipped code may have changed, and the dicts that it may only have added to.
        self.vague: dict[int, tuple[Any, Unknown]] = {}
        self.incomplete: dict[int, tuple[Any, Unknown]] = {}
        # By identity, the dicts that other files may add to, each with what runs their statements for a key.
        self.registries: dict[int, tuple[Any, Callable[[str], None]]] = {}
        self.ordered: dict[int, Any] = {}  # The dicts that the script knows as `OrderedDict`s.
        # The calls that change nothing when they are skipped, each with the depth from which that is known.
        self.harmless: dict[tuple[Any, ...], int] = {}
        self.copies_layers = not is_building  # In a build, each draws its own weights.
        self.layers: dict[tuple[Any, ...], tuple[Instance, int]] = {}  # As they were made, with the guesses it took.
        self.has_missed_module = False
        self.is_program = False  # Whether the main file is `__main__`.
        self.has_vague_module = False  # One has an unknown attribute, which may hold parameters.
        self.tried: set[ast.stmt] = set()  # The first statement of each block that was tried, though it may not run.
        self.failures_if_reached: list[RaisedError] = []  # What those blocks raised.
        self.failures_handled: list[RaisedError] = []
        # The models that the program has built, with their arguments, until it gives them a tensor of known shape.
        self.unfed_models: dict[Instance, tuple[Sequence[Any], dict[str, Any]]] = {}
        self.patched: set[tuple[Any, str]] = set()  # The members of libraries that the program has assigned.
        self.identities: dict[int, tuple[int, Any]] = {}  # What `id` has given, which is no address.
        self.allow(math.inf, math.inf, None)

    def allow(self, steps: float, memory: float, seconds: float | None) -> None:
        self._steps, self._memory, self._plain_memory = steps, memory, MAX_PLAIN_BYTES
        self._deadline = math.inf if seconds is None else time.monotonic() + seconds
        self.fuel = 0  # The steps until the limits are next looked at.

    def step(self, count: int = 1) -> None:
        self.fuel -= count
        if self.fuel < 0:
            self._steps += self.fuel
            if self._steps < 0:
                raise self.limit("it takes too many steps")
            if time.monotonic() > self._deadline:
                raise self.limit("it takes too long")
            self.fuel = int(min(_STEPS_PER_LOOK, self._steps))
            self._steps -= self.fuel

    @property
    def steps_left(self) -> float:
        return self._steps + self.fuel

    def allocate(self, size: int) -> None:
        self._memory -= size
        if self._memory < 0:
            raise self.limit("it takes too much memory")

    def reserve(self, count: int, width: int = 8) -> None:
        """Before a container or a string of `count` items is made."""
        if count > MAX_ITEMS:
            raise self.limit(f"it would have more than {MAX_ITEMS} items")
        size = max(count, 0) * width
        self._plain_memory -= size
        if self._plain_memory < 0:
            raise self.limit("it takes too much memory")
        self.allocate(size)
        self.step(size >> 8)

    def trace(self) -> list[Place]:
        return [(frame.module, frame.node) for frame in self.frames]

    def limit(self, reason: str) -> Halt:
        return Halt("too-complex", f"this cannot be worked out, since {reason}", self.trace())

    def here(self) -> Span | None:
        """The innermost place that is not in the prelude."""
        for frame in reversed(self.frames):
            if isinstance(frame.node, Span) or not frame.module.source.built_in:
                return span_of(frame.module, frame.node)
        return None

    def unknown(self, reason: str) -> Unknown:
        return Unknown(reason, self.here())

    def depend_on(self, unknown: Unknown) -> None:
        """A branch, a loop or a call is about to be skipped, which a build cannot do."""
        self.guesses += 1
        if self.is_strict:
            raise Halt("not-constant", f"this cannot be known, since {unknown.reason}", self.trace(), unknown)

    def caught(self, error: Exception) -> RaisedError:
        """What the script sees of an exception that one of our operations has raised."""
        if isinstance(error, RaisedError):
            return error
        if isinstance(error, RecursionError | MemoryError):
            raise self.limit("it is nested too deeply" if isinstance(error, RecursionError) else "memory ran out")
        kind = next(base for base in type(error).__mro__ if base.__module__ == "builtins")
        if kind is not type(error):
            error = kind(str(error))
        return RaisedError(error.with_traceback(None), self.trace())

    def blur(self, value: Any, unknown: Unknown) -> None:
        """Code that is not followed may have changed `value`."""
        if type(value) is Instance:
            value.is_open = True
            self.blur(value.payload, unknown)
            for name in REGISTRIES:
                if type(registry := value.attributes.get(name)) is dict:
                    self.incomplete[id(registry)] = registry, unknown
        elif isinstance(value, list | dict | set) or type(value).__name__ == "deque":
            if id(value) not in self.incomplete:
                self.vague[id(value)] = value, unknown

    def require_whole(self, container: Any) -> None:
        if found := self.vague.get(id(container)) or self.incomplete.get(id(container)):
            raise Undecided(found[1])

    def copy_of(self, container: Any) -> Any:
        self.reserve(len(container) + 2, 40)
        result = container.copy()
        if id(container) in self.ordered:
            self.ordered[id(result)] = result
        if id(container) in self.incomplete:
            self.incomplete[id(result)] = result, self.incomplete[id(container)][1]
        return result

    def has_key(self, container: Any, key: Any) -> bool:
        if key not in container and type(key) is str and id(container) in self.registries:
            self.registries[id(container)][1](key)
        return key in container

    @abstractmethod
    def value_of(self, frame: Frame, node: ast.expr) -> Any: ...

    @abstractmethod
    def apply(self, callee: Any, positional: Sequence[Any] = (), named: dict[str, Any] | None = None) -> Any: ...

    @abstractmethod
    def attribute(self, owner: Any, name: str) -> Any: ...

    @abstractmethod
    def run_body(self, frame: Frame, function: Function) -> Any: ...

    @abstractmethod
    def load_global(self, frame: Frame, name: str) -> Any: ...

    @abstractmethod
    def store_global(self, module: Module, name: str, value: Any) -> None: ...

    @abstractmethod
    def import_module(self, importer: Module, dotted: str, level: int = 0) -> Any:
        """None if there is no such module."""

    @abstractmethod
    def module_member(self, owner: Any, name: str) -> Any:
        """Of a `Package`, a `Library` or a `TorchName`."""

    @abstractmethod
    def file_of(self, package: Any) -> Module | None: ...

    @abstractmethod
    def name_of(self, module: Module) -> str: ...
