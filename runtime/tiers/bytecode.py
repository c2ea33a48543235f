"""When a function is optimised, and which version of it a call gets.

Optimising costs time that a short run would never win back. So a function starts as plain code, and is optimised once
its plain calls have taken about as long as that will, or at once where its loops and arguments promise a long call.
Each version has a guard. A call that passes none runs plain code, and counts towards the next version.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from contextvars import Context
from functools import cached_property
from time import perf_counter
from typing import TYPE_CHECKING, Any

import numpy as np

from ndscript.frontend import ir
from ndscript.frontend.ir_walk import Node, children
from ndscript.runtime.core.classes import PROTOCOL
from ndscript.runtime.core.forking import unforked
from ndscript.runtime.core.meter import uncharged
from ndscript.typesys import types
from ndscript.typesys.relations import contains

if TYPE_CHECKING:
    from ndscript.runtime.bytecode.linker import Linker
    from ndscript.runtime.passes.profile import Profile

SWITCH = "NDSCRIPT_OPTIMIZE"
MOST_VERSIONS = 8
_SECONDS, _SECONDS_PER_NODE = 0.004, 20e-6  # About what optimising takes.
_SECONDS_PER_CALL = 1e-6  # What timing a call adds to it, which for a tiny function is most of its cost.
_MANY_ROUNDS = 50_000
_MOST_NOTED = 4
_OPEN = (types.TensorType, types.AnyType, types.NamedType, types.FunctionType, types.IteratorType)
Code = Callable[..., Any]


def is_eager() -> bool:
    return os.environ.get(SWITCH) == "always"


class Survey:
    """A quick look at a function and all that it calls."""

    def __init__(self, function: ir.Function) -> None:
        self.size = self.depth = 0  # Recursion counts as a loop.
        self.extent = 0  # The largest int among the constants in the heads of loops and the arguments of calls.
        self.is_closed = True  # It runs nothing of the host's.
        self.assigned: set[str] = set()
        self._types: set[types.Type] = set()
        seen = {function}
        waiting: list[tuple[Node, int]] = [(statement, 0) for statement in function.body]
        while waiting:
            node, depth = waiting.pop()
            self.size += 1
            depth += type(node) is ir.For or type(node) is ir.While
            self.depth = max(self.depth, depth)
            if type(node) is ir.Call or type(node) is ir.FunctionValue:
                if node.function not in seen:
                    seen.add(node.function)
                    waiting += [(statement, depth) for statement in node.function.body]
            self._look_at(node)
            waiting += [(child, depth) for child in children(node)]
        self.has_tensors = types.TENSOR in self._types
        self.may_have_tensors = any(contains(type_, lambda part: isinstance(part, _OPEN)) for type_ in self._types)

    def _look_at(self, node: Node) -> None:
        if isinstance(node, ir.Expression):
            self._types.add(node.type)
        if type(node) is ir.SetAttribute:
            self.assigned.add(node.name)
        elif type(node) is ir.OperatorCall:
            name = node.operator.schema.name
            built_in = name.startswith(("aten::", "prim::", "ndscript::")) and "print" not in name.lower()
            self.is_closed &= built_in and "warn" not in name
            if name == "ndscript::range":
                ends = (end.value for end in node.arguments if type(end) is ir.Constant)
                self.extent = max([self.extent, *ends])
        elif type(node) in (ir.ValueCall, ir.MethodCall, ir.With):
            self.is_closed = False

    def promises_much(self, arguments: Sequence[Any]) -> bool:
        extents = (abs(value) if type(value) is int else _length(value) for value in arguments)
        return bool(max([self.extent, *extents]) ** min(self.depth, 2) >= _MANY_ROUNDS)


def _length(value: Any) -> int:
    return len(value) if isinstance(value, list | str | dict) or (type(value) is np.ndarray and value.ndim) else 0


def _quietly(code: Code) -> Code:
    return np.errstate(all="ignore")(code)


def _quietly_apart(code: Code, count: int) -> Code:
    """The same at a fifth of the cost, in a context that has none of the host's variables."""
    context = Context()
    context.run(np.seterr, all="ignore")
    names = ", ".join(f"a{index}" for index in range(count))  # Starred arguments would double the cost.
    made: Code = eval(f"lambda {names}: copy().run(code, {names})", {"copy": context.copy, "code": code})
    return made


class Tiers:
    """`install` is given what calls should go to, at first and whenever that changes."""

    def __init__(self, linker: Linker, function: ir.Function, install: Callable[[Code], None]) -> None:
        self._linker, self._function, self._install = linker, function, install
        self._plain = linker.compiled(function)
        self._eager = is_eager()
        self._spent = 0.0
        self._noted = 0
        self._profile: Profile | None = None
        self._versions = 0
        self._otherwise: list[Code] = [self._unoptimised]  # Where a call goes that fails the latest guard.
        is_on = linker.optimize and os.environ.get(SWITCH) != "0"
        install(_quietly(self._unoptimised if is_on else self._plain))

    @cached_property
    def _survey(self) -> Survey:
        return Survey(self._function)

    def _unoptimised(self, *arguments: Any) -> Any:
        survey = self._survey
        cost = (_SECONDS + survey.size * _SECONDS_PER_NODE) * (1 + self._versions)
        if self._eager or self._spent > cost or (survey.depth and survey.promises_much(arguments)):
            return self._optimise(arguments)(*arguments)
        if self._spent > cost / 2 and self._noted < _MOST_NOTED:
            with uncharged():
                self._note(arguments)
            self._noted += 1
        start = perf_counter()
        result = self._plain(*arguments)
        self._spent += perf_counter() - start + _SECONDS_PER_CALL
        return result

    def _note(self, arguments: Sequence[Any]) -> Sequence[Any]:
        from ndscript.runtime.passes.profile import Profile

        with unforked(), self._linker.lock:
            self._profile = self._profile or Profile(
                self._linker.classes, self._function, self._survey.has_tensors, self._survey.assigned
            )
            return self._profile.note(arguments)

    def _optimise(self, arguments: Sequence[Any]) -> Code:
        """Adds a version that suits `arguments`, and gives it."""
        with uncharged(), unforked(), self._linker.lock:
            from ndscript.runtime.mir.builder import UnsuitableError

            earlier, made = self._otherwise, self._plain
            try:
                if self._versions < MOST_VERSIONS:
                    made = self._guarded_version(arguments)
            except Exception as error:  # Plain code is as right, whatever the optimiser could not do.
                if self._eager and not isinstance(error, UnsuitableError | RecursionError | SyntaxError):
                    raise
            earlier[0] = made
            if not self._versions:
                self._install(self._quietened(made))
            self._versions = self._versions + 1 if made is not self._plain else MOST_VERSIONS
            self._spent, self._noted = 0.0, 0
            return made

    def _quietened(self, code: Code) -> Code:
        # The survey does not see the methods that Python itself calls, such as `__lt__`.
        has_hooks = any(PROTOCOL & made.methods.keys() for made in self._linker.program.classes.values())
        if has_hooks or not self._survey.is_closed or self._linker.context.limits is not None:
            return _quietly(code)
        return _quietly_apart(code, len(self._function.parameters)) if self._survey.may_have_tensors else code

    def _guarded_version(self, arguments: Sequence[Any]) -> Code:
        facts = self._note(arguments)
        assert self._profile is not None
        otherwise: list[Code] = [self._unoptimised]
        from ndscript.runtime.bytecode.guards import guard
        from ndscript.runtime.bytecode.pipeline import BytecodeCompiler
        from ndscript.runtime.passes.pipeline import Optimiser

        linker, assumptions = self._linker, self._profile.assumptions()
        spares_memory = self._profile.has_large_tensors or linker.context.limits is not None
        optimiser = Optimiser(linker.classes, linker.source_of, spares_memory, self._eager)
        version = BytecodeCompiler(linker, optimiser).compiled(optimiser.optimised(self._function, facts, assumptions))
        version.body.insert(
            0, guard(linker.classes, self._function, facts, assumptions, lambda *given: otherwise[0](*given))
        )
        made = linker.compiled(version)
        self._otherwise = otherwise
        return made
