"""Running generated code for the host: within the unit's limits, and with any failure explained."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from traceback import clear_frames
from types import FunctionType, TracebackType
from typing import Any, Protocol

import numpy as np

from ndscript.runtime.core.context import Context
from ndscript.runtime.core.meter import IDLE, METER, metered
from ndscript.runtime.errors import GENERATED, Frame, KernelError, RunError, Stopped, failure
from ndscript.typesys import types
from ndscript.typesys.relations import contains

Run = Callable[..., Any]
_END = object()


class Linked(Protocol):
    """One unit's generated code."""

    context: Context
    constants: list[Any]

    def stack(self, traceback: TracebackType | None) -> list[Frame]: ...


def explained(error: BaseException, linker: Linked) -> RunError:
    error_shown = failure(error, linker.stack(error.__traceback__))
    error_shown.__cause__ = error.__cause__ if isinstance(error, KernelError) else None
    clear_frames(error.__traceback__)  # A host that keeps the error must not keep the call's values with it.
    return error_shown


def limited(run: Run, linker: Linked) -> Run:
    """`run`, with a new meter for each call. It is explained inside, since an exception's `__str__` is script too."""
    limits = linker.context.limits
    return run if limits is None else metered(_explaining(run, linker), limits, linker.constants)


def _explaining(run: Run, linker: Linked) -> Run:
    def call(*arguments: Any) -> Any:
        try:
            return run(*arguments)
        except RunError:
            raise
        except (Exception, Stopped) as error:
            raise (error_shown := explained(error, linker)) from error_shown.__cause__

    return call


def from_either_side(run: Run, linker: Linked) -> Run:
    """For code that a running script may call, and the host too, as `__eq__` or a function that was returned."""
    if linker.context.limits is None:
        return run
    afresh = limited(np.errstate(all="ignore")(run), linker)
    return lambda *arguments: (afresh if METER.get() is IDLE else run)(*arguments)


def holds_code(type_: types.Type) -> bool:
    return contains(type_, lambda part: isinstance(part, types.FunctionType | types.IteratorType))


def exported(value: Any, linker: Linked) -> Any:
    """A result for the host. Each use of a function or an iterator in it is a call, with limits of its own."""
    if isinstance(value, FunctionType) and value.__code__.co_filename == GENERATED:
        return from_either_side(lambda *arguments: exported(value(*arguments), linker), linker)
    if isinstance(value, Iterator):
        return _drawn(from_either_side(lambda: exported(next(value, _END), linker), linker))
    if isinstance(value, dict):
        return {key: exported(item, linker) for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple.__new__(type(value), [exported(item, linker) for item in value])
    return [exported(item, linker) for item in value] if isinstance(value, list) else value


def _drawn(following: Run) -> Iterator[Any]:
    while (item := following()) is not _END:
        yield item
