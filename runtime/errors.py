"""How a call fails, as the host sees it: the cause, and the script's own stack."""

import reprlib
import sys
from collections.abc import Iterable, Sequence
from itertools import groupby, islice
from typing import NamedTuple

from ndscript.frontend.rendering import harmless
from ndscript.frontend.source import Span
from ndscript.typesys.errors import Error

MAX_FRAMES, MAX_CAUSE = 20, 4_000
GENERATED = "<ndscript>"  # The file name of generated code.
ATTRIBUTE_PREFIX = "_a_"  # Of the key under which an object holds a script's attribute.


class ScriptFrame(NamedTuple):
    """One of the script's calls that led to a failure."""

    file: str
    line: int
    function: str


class RunError(Error):
    """A call failed: a wrong argument, a `raise`, or a failed operator.

    `kind` names the class of what the script raised, or else this error's own. `reason` is the message without that
    name and without places. `frames` are the script's calls, innermost last.
    """

    def __init__(
        self, *message: object, kind: str = "", reason: str | None = None, frames: Iterable[ScriptFrame] = ()
    ) -> None:
        super().__init__(*message)
        self.kind = kind or type(self).__name__
        self.reason = str(self) if reason is None else reason
        self.frames = list(frames)


class ArgumentError(RunError):
    """The host's arguments do not fit the function. Nothing has run."""


class LimitError(RunError):
    """A call reached a limit."""


class KernelError(RuntimeError):
    """A host's kernel failed. A script can catch this; the host gets a `RunError` with the same `__cause__`."""


class CancelledError(LimitError):
    """The host cancelled the call."""


class Stopped(BaseException):
    """Unwinds a call that must end, past every handler of the script's. The host gets an error of `kind`."""

    def __init__(self, kind: type[LimitError], cause: str) -> None:
        super().__init__(cause)
        self.kind = kind


EXHAUSTION = (RecursionError, MemoryError)  # Python's own limits, which a script cannot catch either.


def is_fatal(error: BaseException | None) -> bool:
    """Whether it ends the call without running any more of the script."""
    return error is not None and (not isinstance(error, Exception) or isinstance(error, EXHAUSTION))


def raise_if_fatal() -> None:
    """Comes first in a `finally`, which could otherwise swallow a limit or Ctrl-C, or never end."""
    error = sys.exception()
    # The host may be handling an exception of its own, but that one has not passed through the script's frame.
    if error and is_fatal(error) and error.__traceback__ and error.__traceback__.tb_frame is sys._getframe(1):
        raise error


class Frame(NamedTuple):
    span: Span
    function: str


def failure(error: BaseException, stack: Sequence[Frame]) -> RunError:
    """What the host gets in place of `error`."""
    frames = [ScriptFrame(span.source.name, span.line, name) for span, name in stack if not span.source.built_in]
    if isinstance(error, Stopped):
        return error.kind(_with_calls(str(error), stack), reason=str(error), frames=frames)
    is_limit = isinstance(error, RecursionError)
    kind, reason = ("RecursionError", "the limit on the depth of calls was reached") if is_limit else _named(error)
    message = _with_calls(_joined(kind, reason), stack)
    return (LimitError if is_limit else RunError)(message, kind=kind, reason=reason, frames=frames)


def cause_of(error: BaseException) -> str:
    return _joined(*_named(error))


def _joined(kind: str, reason: str) -> str:
    return harmless(f"{kind}: {reason}" if reason else kind, keep="\n")


def _named(error: BaseException) -> tuple[str, str]:
    name = next(
        kind.__name__ for kind in type(error).__mro__ if not kind.__module__.startswith(("numpy._", "ndscript."))
    )
    try:
        is_vast = not hasattr(type(error).__str__, "__code__") and unfolded_beyond(error.args, MAX_CAUSE)
        detail = (reprlib.repr(error.args) if is_vast else str(error))[:MAX_CAUSE]
    except (Exception, Stopped):  # A script's exception may have a `__str__` that fails.
        detail = ""
    if isinstance(error, AttributeError) and (error.name or "").startswith(ATTRIBUTE_PREFIX):
        attribute = str(error.name).removeprefix(ATTRIBUTE_PREFIX)
        detail = f"`{attribute}` of this `{type(error.obj).__name__}` has not been set"
    return name, detail


def unfolded_beyond(values: Iterable[object], most: int) -> bool:
    """Whether Python's own text for `values` would have more than about `most` parts. It may have billions."""
    waiting = list(values)
    for value in waiting:
        if isinstance(value, BaseException):
            waiting += value.args
        elif isinstance(value, list | tuple | set | dict):
            waiting += islice(value.items() if isinstance(value, dict) else value, most + 1)
        if len(waiting) > most or (isinstance(value, str) and len(waiting) > 1 and len(value) > most):
            return True
    return False


def _with_calls(cause: str, stack: Sequence[Frame]) -> str:
    """The cause, then the calls that led to it, innermost first."""
    lines = [cause]
    shown = [frame for frame, _ in groupby(reversed(stack)) if not frame.span.source.built_in]
    for span, function in shown[:MAX_FRAMES]:
        lines.append(harmless(f"  at {span.source.name}:{span.line}, in {function}"))
        lines.append(harmless(f"    {span.source.line(span.line).strip()[:200]}"))
    if len(shown) > MAX_FRAMES:
        lines.append(f"  and {len(shown) - MAX_FRAMES} more calls")
    return "\n".join(lines)
