"""One unit's generated code: the namespace that it runs in, and the way back from a traceback to the script."""

from __future__ import annotations

import ast
import threading
from collections import deque
from collections.abc import Callable
from functools import partial
from itertools import count
from types import TracebackType
from typing import Any

from ndscript.frontend import ir
from ndscript.frontend.diagnostics import CheckError, Diagnostic
from ndscript.runtime.bytecode.emit import statements  # noqa: F401  # Importing the rules registers them.
from ndscript.runtime.bytecode.emit.nodes import Optimised
from ndscript.runtime.bytecode.emit.writer import Writer, readable
from ndscript.runtime.core.classes import Classes
from ndscript.runtime.core.context import Context
from ndscript.runtime.core.errors import GENERATED, Frame
from ndscript.runtime.core.forking import unforked
from ndscript.runtime.core.limits import Limits
from ndscript.runtime.mir.steps import with_steps


class Linker:
    """Emits a function, with all that it can call, when the host first asks for it.

    Ctrl-C may come at any point. So work is listed before its name is given out, and struck off only once it is done.
    """

    def __init__(self, program: ir.Program, limits: Limits | None = None, optimize: bool = True) -> None:
        self.program, self.optimize = program, optimize
        self.context = Context(limits)
        self.classes = Classes(self)
        self.namespace: dict[str, Any] = {"__builtins__": {}}
        self.native: bool | None = None  # Machine code at once, never, or for what is hot.
        self.lock = threading.RLock()
        self._places: dict[int, list[Frame]] = {}
        self._numbers = count(1)
        self._globals: dict[int, str] = {}
        self._functions: dict[ir.Function, str] = {}
        self._marked: dict[ir.Function, ir.Function] = {}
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

    def source_of(self, function: ir.Function) -> ir.Function:
        """A checked function as every pass must read it: with its steps marked, where there are limits."""
        if self.context.limits is None or isinstance(function, Optimised):
            return function
        if function not in self._marked:
            self._marked[function] = with_steps(function)
        return self._marked[function]

    def definition(self, function: ir.Function, name: str = "") -> ast.FunctionDef:
        name = name or self.function_name(function)
        if self.context.limits is not None:
            from ndscript.runtime.bytecode.metering.checks import guarded

            function = guarded(self.source_of(function), self.context)
        return Writer(self, function).definition(name)

    def _define(self, function: ir.Function, name: str = "") -> None:
        try:
            module = ast.Module([self.definition(function, name)], [])
            exec(compile(module, GENERATED, "exec", dont_inherit=True, optimize=0), self.namespace)
        except (SyntaxError, RecursionError):
            if not isinstance(function, Optimised) or function.plain is None:
                raise
            function.body, function.bounds, function.plain = function.plain, {}, None
            self._define(function, name)

    def link(self) -> None:
        """Emits every function that has been named."""
        self.namespace[GENERATED] = self._places
        failed = None
        while self._waiting or self._afterwards:
            if not self._waiting:
                self._afterwards[0]()
                self._afterwards.popleft()
                continue
            function = next(reversed(self._waiting))
            try:
                self._define(function)
            except (RecursionError, SyntaxError):  # CPython has limits of its own, and the host may be near them.
                failed = function
            except Exception:
                del self._waiting[function]
                raise
            del self._waiting[function]
        if isinstance(failed, Optimised):
            raise RecursionError("the optimised code is nested too deeply")
        if failed:
            raise CheckError([Diagnostic("too-complex", f"`{failed.name}` is nested too deeply", failed.span)])

    def _define_late(self, function: ir.Function, *arguments: Any) -> Any:
        with unforked(), self.lock:
            if type(self.namespace[self._functions[function]]) is partial:
                self._define(function)
        return self.compiled(function)(*arguments)

    def compiled(self, function: ir.Function) -> Callable[..., Any]:
        with unforked(), self.lock:
            name = self.function_name(function)
            self.link()
            made: Callable[..., Any] = self.namespace[name]
            return made

    def compiled_apart(self, function: ir.Function) -> Callable[..., Any]:
        """For one that nothing calls by name. Other threads need not wait while it is emitted."""
        with unforked():
            self._define(function, name := f"_{readable(function.name)}_version_{next(self._numbers)}")
            with self.lock:
                self.link()
        code: Callable[..., Any] = self.namespace.pop(name)
        return code
