"""The globals of one unit's generated code, and the way back from a traceback to the script."""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from functools import partial
from itertools import count
from types import TracebackType
from typing import Any

from ndscript.frontend import ir
from ndscript.runtime.core.classes import Classes
from ndscript.runtime.core.context import Context
from ndscript.runtime.core.limits import Limits
from ndscript.runtime.errors import GENERATED, Frame


def readable(name: str) -> str:
    """Part of a name for generated code, so that people can read it."""
    return (
        "".join(letter if letter.isalnum() and letter.isascii() else "_" for letter in name[:40])
        .strip("_")
        .lstrip("0123456789")
    )


class Namespace(ABC):
    """Ctrl-C may come at any point. So work is listed before its name is given out, and struck off once it is done."""

    def __init__(self, program: ir.Program, limits: Limits | None) -> None:
        self.program = program
        self.context = Context(limits)
        self.constants: list[Any] = []  # The containers that all calls share.
        self.classes = Classes(self)
        self.namespace: dict[str, Any] = {"__builtins__": {}}
        self.lock = threading.RLock()
        self._places: dict[int, list[Frame]] = {}
        self._numbers = count(1)
        self._globals: dict[int, str] = {}
        self._functions: dict[ir.Function, str] = {}
        self._waiting: dict[ir.Function, None] = {}
        self._afterwards: deque[Callable[[], None]] = deque()

    def place(self, frames: list[Frame]) -> int:
        self._places[number := next(self._numbers)] = frames
        return number

    def stack(self, traceback: TracebackType | None) -> list[Frame]:
        """The script's frames, outermost first. An object from another unit brings that unit's frames."""
        frames = []
        while traceback:
            if (places := traceback.tb_frame.f_globals.get(GENERATED)) and traceback.tb_lineno:
                frames += places[traceback.tb_lineno]
            traceback = traceback.tb_next
        return frames

    def _fresh_name(self, hint: str) -> str:
        name = f"_{readable(hint)}"
        return name if name not in self.namespace and name[-1].isalpha() else f"{name}_{next(self._numbers)}"

    def global_name(self, value: Any, hint: str) -> str:
        if id(value) not in self._globals:
            with self.lock:
                name = self._fresh_name(hint)
                self.namespace[name], self._globals[id(value)] = value, name
        return self._globals[id(value)]

    def function_name(self, function: ir.Function) -> str:
        with self.lock:
            if function not in self._functions:
                name = self._fresh_name(function.name)
                self.namespace[name], self._waiting[function] = partial(self._define_late, function), None
                self._functions[function] = name
            return self._functions[function]

    def when_emitted(self, function: ir.Function, use: Callable[[Callable[..., Any]], None]) -> None:
        name = self.function_name(function)
        self._afterwards.append(lambda: use(self.namespace[name]))

    @abstractmethod
    def _define_late(self, function: ir.Function, *arguments: Any) -> Any:
        """Makes a call of a function that has been named, but not yet emitted."""
