"""The tier controller: when a function is compiled, and which version of it a call gets.

Compiling costs time that a short run would never win back. So a function starts as plain code, and a version of it is
optimised once its plain calls have taken about as long as that will. Each version has a guard. A call that passes none
runs plain code, and counts towards the next version. A version in its turn gets machine code once its calls have taken
about as long as that will, and keeps it if that is quicker.

All this is done by the `worker`, while calls run what there is. A call waits only if it is sure to gain by it, or if
the host has asked for that. Nothing of the compilers is imported before something is hot.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextvars import Context
from functools import cache, cached_property, partial
from time import perf_counter
from typing import TYPE_CHECKING, Any

import numpy as np

from ndscript.frontend import ir
from ndscript.runtime.bytecode.linker import Linker
from ndscript.runtime.core.classes import PROTOCOL
from ndscript.runtime.core.meter import uncharged
from ndscript.runtime.core.pacing import PACE
from ndscript.runtime.core.switches import NATIVE, OPTIMIZE, is_forced, is_off
from ndscript.runtime.tiers.cost_model import Survey, surveys_of
from ndscript.runtime.tiers.worker import WORKER, Task, waiting

if TYPE_CHECKING:
    from ndscript.runtime.tiers.versions import Versions

Code = Callable[..., Any]
_SECONDS_PER_CALL = 1e-6  # What timing a call adds to it, which for a tiny function is most of its cost.
_MOST_NOTED, _IMPATIENCE = 4, 10


class Tiers:
    """`install` is given what calls should go to, at first and whenever that changes, and `is_sparse` if that may give
    sparse tensors.
    """

    def __init__(self, linker: Linker, function: ir.Function, install: Callable[..., None]) -> None:
        self.linker, self.function, self._install = linker, function, install
        surveys = surveys_of(function, linker.program, self.survey)
        self._records, self._is_sparse = any(survey.records for survey in surveys), False
        self.makes_sparse = any(survey.makes_sparse for survey in surveys)
        if self.makes_sparse:
            self._install = install = partial(install, is_sparse=True)
        if linker.has_sparse or (self.makes_sparse and self._records):
            self._use_sparse_form()
            return
        if self.survey.may_have_tensors:
            linker.on_sparse.append(self._use_sparse_form)
        if self._records:  # Neither the optimiser nor machine code knows of a tape.
            from ndscript.runtime.bytecode.recording import recording_code, with_tape
            from ndscript.runtime.tiers.taped import with_kernels

            install(_quietly(with_tape(linker, with_kernels(linker, function, recording_code(linker, function)))))
            return
        self.plain = self._sparse_form() if self.makes_sparse else linker.compiled(function)
        self.optimises = linker.switches.optimize and not is_off(OPTIMIZE)
        may_be_native = linker.switches.native is not False and not is_off(NATIVE)
        self.must_be_native = may_be_native and bool(linker.switches.native or is_forced(NATIVE))
        self.may_be_native = may_be_native and (self.optimises or self.must_be_native)
        self.is_forced = self.must_be_native or (self.optimises and is_forced(OPTIMIZE))
        self._spent, self._noted, self._task = 0.0, 0, Task()
        self._versions: Versions | None = None
        self._is_first_call = True
        install(_quietly(self._unoptimised if self.optimises or self.must_be_native else self.plain))

    @cached_property
    def survey(self) -> Survey:
        return Survey(self.function)

    def _sparse_form(self) -> Code:
        """It is compiled when it is first called."""
        from ndscript.runtime.bytecode.recording import with_tape
        from ndscript.runtime.bytecode.sparse import sparse_code

        code = cache(uncharged()(partial(sparse_code, self.linker, self.function)))
        return with_tape(self.linker, lambda *arguments: code()(*arguments), self._records)

    def _use_sparse_form(self) -> None:
        self._is_sparse = True
        self._install(_quietly(self._sparse_form()), is_sparse=True)

    def _unoptimised(self, *arguments: Any) -> Any:
        """Where a call goes that passes no guard."""
        survey, is_first, self._is_first_call = self.survey, self._is_first_call, False
        if self.is_forced or PACE.is_warming_up or (is_first and survey.depth and self._may_be_long(arguments)):
            return self._optimised_now(arguments)
        cost = survey.optimising_seconds * (1 + (self._versions.count if self._versions else 0))
        # A version for the sizes of a single call would often be the first of two.
        if self._spent > cost * (1 if self._noted == _MOST_NOTED else _IMPATIENCE):
            self._task.start(partial(self._add_version, arguments), at_once=False)
        elif self._spent > cost / 2 and self._noted < _MOST_NOTED:
            self._noted += 1
            WORKER.submit(partial(self._note, arguments))
        began = perf_counter()
        result = self.plain(*arguments)
        self._spent += perf_counter() - began + _SECONDS_PER_CALL
        return result

    def _may_be_long(self, arguments: Sequence[Any]) -> bool:
        return self.survey.suggests_many_rounds(arguments) or self.survey.promises_long_call(arguments)

    def _optimised_now(self, arguments: Sequence[Any]) -> Any:
        added: list[Code] = []
        self._task.start(lambda: added.append(self._add_version(arguments)), at_once=True)
        if not (self.survey.depth and self.may_be_native and self.survey.promises_long_call(arguments)):
            return added[0](*arguments)
        with waiting():
            return added[0](*arguments)

    def _known_versions(self) -> Versions:
        from ndscript.runtime.tiers.versions import Versions

        versions = self._versions or Versions(self, self._unoptimised, self._install_first)
        self._versions = self._versions or versions
        return self._versions

    def _note(self, arguments: Sequence[Any]) -> None:
        self._known_versions().note(arguments)

    def _add_version(self, arguments: Sequence[Any]) -> Any:
        code = self._known_versions().add(arguments)
        self._spent, self._noted = 0.0, 0
        return code

    def _install_first(self, code: Code) -> None:
        # The survey does not see the methods that Python itself calls, such as `__lt__`.
        has_hooks = any(PROTOCOL & known.methods.keys() for known in [*self.linker.program.classes.values()])
        if has_hooks or not self.survey.is_closed or self.linker.context.limits is not None:
            self._install(_quietly(code))
        else:
            self._install(_quietly_apart(code, len(self.function.parameters)) if self.survey.may_have_tensors else code)
        if self._is_sparse:  # The worker was still compiling when the unit met its first sparse tensor.
            self._use_sparse_form()


def _quietly(code: Code) -> Code:
    return np.errstate(all="ignore")(code)


def _quietly_apart(code: Code, count: int) -> Code:
    """The same at a fifth of the cost, in a context that has none of the host's variables."""
    context = Context()
    context.run(np.seterr, all="ignore")
    names = ", ".join(f"a{index}" for index in range(count))  # Starred arguments would double the cost.
    quiet: Code = eval(f"lambda {names}: copy().run(code, {names})", {"copy": context.copy, "code": code})
    return quiet
