"""Turning the functions of one unit into Python functions."""

from __future__ import annotations

import ast
from collections.abc import Callable
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from ndscript.frontend import ir
from ndscript.frontend.diagnostics import CheckError, Diagnostic
from ndscript.runtime.bytecode.emit import statements  # noqa: F401  # Importing the rules registers them.
from ndscript.runtime.bytecode.emit.namespace import Namespace, readable
from ndscript.runtime.bytecode.emit.nodes import Optimised, Recording
from ndscript.runtime.bytecode.emit.writer import Writer
from ndscript.runtime.core.forking import unforked
from ndscript.runtime.core.limits import Limits
from ndscript.runtime.core.switches import DEFAULTS, Switches
from ndscript.runtime.errors import GENERATED
from ndscript.runtime.mir.steps import with_steps


class Linker(Namespace):
    """Emits a function, with all that it can call, when the host first asks for it."""

    def __init__(self, program: ir.Program, limits: Limits | None = None, switches: Switches = DEFAULTS) -> None:
        super().__init__(program, limits)
        self.switches = switches
        self.trained: WeakValueDictionary[int, Any] = WeakValueDictionary()  # The parameters that require gradients.
        self.recorded: Callable[[ir.Function], ir.Function] = lambda function: function  # `recording` sets this.
        self._marked: dict[ir.Function, ir.Function] = {}
        self.has_sparse = False  # Whether a sparse tensor has been made here, or has come in.
        self.on_sparse: list[Callable[[], None]] = []

    def meet_sparse(self) -> None:
        """From now on, each call runs in the form that knows sparse tensors."""
        if not self.has_sparse:
            with self.lock:
                for switch in self.on_sparse:
                    switch()
                self.has_sparse = True

    def source_of(self, function: ir.Function) -> ir.Function:
        """A checked function as every pass must read it: with its steps marked, where there are limits."""
        if self.context.limits is None or isinstance(function, Optimised):
            return function
        if function not in self._marked:
            self._marked[function] = with_steps(function)
        return self._marked[function]

    def definition(self, function: ir.Function, name: str = "") -> ast.FunctionDef:
        name = name or self.function_name(function)
        source = self.source_of(function)
        function = self.recorded(source) if type(function) is Recording else source
        if self.context.limits is not None:
            from ndscript.runtime.bytecode.metering.checks import guarded

            function = guarded(function, self.context)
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
            result: Callable[..., Any] = self.namespace[name]
            return result

    def compiled_apart(self, function: ir.Function) -> Callable[..., Any]:
        """For one that nothing calls by name. Other threads need not wait while it is emitted."""
        with unforked():
            self._define(function, name := f"_{readable(function.name)}_version_{next(self._numbers)}")
            with self.lock:
                self.link()
        code: Callable[..., Any] = self.namespace.pop(name)
        return code
