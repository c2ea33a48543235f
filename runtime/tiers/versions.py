"""The versions of one function, each behind its guard, and the way of each from bytecode to machine code."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from time import perf_counter
from typing import TYPE_CHECKING, Any, Protocol

from ndscript.frontend import ir
from ndscript.runtime.bytecode.guards import guard, guarded_call
from ndscript.runtime.bytecode.linker import Linker
from ndscript.runtime.bytecode.pipeline import BytecodeCompiler
from ndscript.runtime.core.pacing import PACE
from ndscript.runtime.core.switches import OPTIMIZE, fuses_all, is_forced, native_obstacle
from ndscript.runtime.mir import nodes
from ndscript.runtime.mir.builder import UnsuitableError
from ndscript.runtime.mir.nodes import Function
from ndscript.runtime.passes.pipeline import Optimiser
from ndscript.runtime.passes.profile import Profile, has_fine_loop, is_small_with_loops, largest_tensor
from ndscript.runtime.tiers.cost_model import FUSED, HOT, Survey, surveys_of
from ndscript.runtime.tiers.log import LOG, or_as_it_is, title_of
from ndscript.runtime.tiers.trial import Trial
from ndscript.runtime.tiers.worker import CALLER, Task, waiting

if TYPE_CHECKING:
    from ndscript.runtime.tiers.machine_code import Regions

Code = Callable[..., Any]
MOST_VERSIONS = 8
_ONE_OFF = 0.5  # Seconds, up to which a single slow call may just have paid for importing modules.
_BRIEF = 20e-6  # A function without loops whose calls are so brief is not worth the cost of timing it.
_COARSE = 4 * FUSED  # Elements, from which a loop gains more by plans than as machine code.
_RECENT = 8


class Settings(Protocol):
    """What the controller knows of the function."""

    linker: Linker
    function: ir.Function
    plain: Code
    makes_sparse: bool
    optimises: bool
    may_be_native: bool
    must_be_native: bool

    @property
    def survey(self) -> Survey: ...


class Versions:
    """A call tries the guards in their order, and then goes to `unoptimised`. `install` is given the first."""

    def __init__(self, settings: Settings, unoptimised: Code, install: Callable[[Code], None]) -> None:
        survey = settings.survey
        self._settings, self._install = settings, install
        self._profile = Profile(settings.linker.classes, settings.function, survey.has_tensors, survey.assigned)
        self._chain = [unoptimised] * (MOST_VERSIONS + 1)
        self._lock = threading.RLock()  # Only the worker and calls that have chosen to wait take it.
        self.count = 0

    def note(self, arguments: Sequence[Any]) -> None:
        with self._lock, or_as_it_is(self._settings.function):
            self._profile.note(arguments)

    def add(self, arguments: Sequence[Any]) -> Code:
        """Adds a version that suits `arguments`, and gives it."""
        settings = self._settings
        with self._lock:
            place, code = self.count, settings.plain
            with or_as_it_is(settings.function, settings.may_be_native):
                if place < MOST_VERSIONS:
                    version = _Version(settings, self._profile, arguments, partial(self._call, place + 1))
                    code = version.start(partial(self._publish, place))
            self._publish(place, code)
            self.count = MOST_VERSIONS if code is settings.plain else place + 1
            return code

    def _call(self, place: int, *arguments: Any) -> Any:
        return self._chain[place](*arguments)

    def _publish(self, place: int, code: Code) -> None:
        if not place:
            self._install(code)
        self._chain[place] = code


def _may_make_sparse(call: nodes.Operation, program: ir.Program) -> bool:
    if type(call) is nodes.Call:
        return any(found.makes_sparse for found in surveys_of(call.callee, program))
    if type(call) is nodes.Apply:
        return call.operator.traits.gives_sparse
    return type(call) in (nodes.MethodCall, nodes.Closure, nodes.With)


def _require_dense(function: Function, program: ir.Program) -> None:
    """A version stands only if every branch that makes a sparse tensor has been folded away, as for dense arguments."""
    functions = [function]
    for known in functions:
        for call in nodes.walk(known.body.operations):
            if type(call) is nodes.Call and call.version:
                functions += [call.version] * (call.version not in functions)
            elif _may_make_sparse(call, program):
                raise UnsuitableError("it may make a sparse tensor")


class _Version:
    """A call that fails its guard goes to `otherwise`."""

    def __init__(self, settings: Settings, profile: Profile, arguments: Sequence[Any], otherwise: Code) -> None:
        self._settings, linker, function = settings, settings.linker, settings.function
        # A host that waits for each version should not have to for each size that varies.
        facts, assumptions = profile.note(arguments, widely=settings.must_be_native), profile.assumptions()
        spares_memory = profile.has_large_tensors or linker.context.limits is not None
        self._optimiser = Optimiser(linker.classes, linker.source_of, spares_memory, is_forced(OPTIMIZE))
        self._mir = self._optimiser.optimised(function, facts, assumptions)
        if settings.makes_sparse:
            _require_dense(self._mir, linker.program)
        self._guard = guard(linker.classes, function, facts, assumptions, otherwise)
        self._bytecode = self._lowered(self._mir) if settings.optimises else settings.plain
        self._least = 1 if fuses_all() else FUSED
        largest = max(profile.largest_tensor, largest_tensor(self._mir))
        is_large = fuses_all() or largest >= FUSED
        self._best = self._bytecode
        # Each is tried against the best so far. The first is all that a call gets which cannot be spent on trials.
        self._ways = [self._with_plans, self._as_machine_code] if is_large else [self._as_machine_code]
        # A forced version knows few sizes and has no trial to correct it, so its arguments have to speak for its loops.
        seems_fine = settings.must_be_native and largest < _COARSE and is_small_with_loops(self._mir)
        if not fuses_all() and (seems_fine or has_fine_loop(self._mir, _COARSE)):
            self._ways.reverse()
        self._task, self._spent, self._recent = Task(), 0.0, deque[float](maxlen=_RECENT)
        self._stage: list[Code] = [self._watched]  # Where a call goes that has passed the guard.
        self._regions: Regions | None = None
        self._is_compiling: Callable[[], bool] = lambda: False

    def start(self, publish: Callable[[Code], None]) -> Code:
        """Gives the version's entry. `publish` is given any later one."""
        self._publish = publish
        if not self._settings.may_be_native or native_obstacle():
            return self._bytecode
        return self._settings.linker.compiled_apart(guarded_call(self._settings.function, self._guard, self._stage))

    def _lowered(self, function: Function) -> Code:
        tree = BytecodeCompiler(self._settings.linker, self._optimiser).compiled(function)
        tree.body.insert(0, self._guard)
        return self._settings.linker.compiled_apart(tree)

    def _stay_on_bytecode(self) -> None:
        self._stage[0] = self._bytecode
        if self._settings.optimises:
            self._publish(self._bytecode)

    def _watched(self, *arguments: Any) -> Any:
        if self._settings.must_be_native or CALLER.is_waiting:
            self._task.start(partial(self._compile, arguments), at_once=True)
            return self._stage[0](*arguments)
        if self._spent > HOT:
            self._task.start(partial(self._compile, arguments), at_once=False)
        began = perf_counter()
        result = self._best(*arguments)
        seconds, recent = perf_counter() - began, self._recent
        self._spent += max(min(seconds, recent[-1] if recent else 0), seconds - _ONE_OFF)
        recent.append(seconds)
        is_brief = seconds < _BRIEF and len(recent) == _RECENT and max(recent) < _BRIEF
        if is_brief and self._spent < HOT and not self._settings.survey.repeats:
            self._stay_on_bytecode()
        return result

    def _compile(self, arguments: Sequence[Any]) -> None:
        if self._stage[0] != self._watched:
            return
        candidate = None
        while self._ways and candidate is None:
            with or_as_it_is(self._settings.function):
                candidate = self._ways.pop(0)(arguments)
        if not is_small_with_loops(self._mir):  # Only then can machine code for the whole function beat plans.
            self._ways.clear()
        self._try(candidate)

    def _with_plans(self, arguments: Sequence[Any]) -> Code | None:
        from ndscript.runtime.tiers.plans import Plans

        plans = Plans(self._settings.linker, self._mir, self._least, self._settings.must_be_native)
        outlined, self._is_compiling = plans.outlined(), plans.is_compiling
        return self._lowered(outlined) if outlined else None

    def _as_machine_code(self, arguments: Sequence[Any]) -> Code | None:
        """The function whole, or failing that its loops and callees."""
        from ndscript.runtime.tiers.machine_code import MachineCode

        settings = self._settings
        whole = MachineCode(settings.linker, self._optimiser, self._mir, settings.must_be_native)
        if whole.add(arguments):
            return whole.with_fallback(self._bytecode, self._stay_on_bytecode, self._in_slices)
        return self._with_regions() if settings.survey.repeats else None

    def _with_regions(self) -> Code | None:
        from ndscript.runtime.tiers.machine_code import Regions

        regions = Regions(self._settings.linker, self._optimiser, self._settings.must_be_native)
        outlined = regions.outlined(self._mir)
        self._regions, self._is_compiling = regions, regions.is_compiling
        return self._lowered(outlined) if outlined else None

    def _in_slices(self, *arguments: Any) -> Any:
        """For a call that has run too long to be one transaction, and so can wait. Each of its loops can be many."""

        def outline() -> None:
            candidate = None
            with or_as_it_is(self._settings.function):
                candidate = self._with_regions()
            self._try(candidate)

        if self._regions is None:
            self._task.start(outline, at_once=True)
        with waiting():
            return self._stage[0](*arguments)

    def _settle(self) -> None:
        if self._ways:
            self._spent, self._stage[0] = 0.0, self._watched
        elif self._best is self._bytecode:
            self._stay_on_bytecode()
        else:
            self._stage[0] = self._best

    def _try(self, candidate: Code | None) -> None:
        def decide(has_won: bool) -> None:
            if self._stage[0] is trial:
                if candidate and has_won:
                    self._best = candidate
                elif self._best is self._bytecode and not self._ways:
                    LOG.info("%s goes back to bytecode, which is as quick", title_of(self._settings.function))
                self._settle()

        if candidate is None:
            self._settle()
        elif self._settings.must_be_native or not (self._recent or PACE.is_warming_up):
            self._stage[0] = candidate  # No call that has promised to be long is spent on bytecode, to compare.
        else:
            earlier = min(self._recent, default=0.0) if self._best is self._bytecode else 0.0
            trial = Trial(self._best, candidate, earlier, self._is_compiling, decide)
            self._stage[0] = trial
