"""How a call fails, as the host sees it: the cause, and the script's own stack."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from ndscript.frontend.rendering import harmless
from ndscript.frontend.source import Span
from ndscript.typesys.errors import Error

MAX_FRAMES, MAX_CAUSE = 20, 4_000


class RunError(Error):
    """A call failed: a wrong argument, a `raise`, or a failed operator."""


class ArgumentError(RunError):
    """The host's arguments do not fit the function. Nothing has run."""


class LimitError(RunError):
    """A call reached a limit."""


class KernelError(RuntimeError):
    """A host's kernel failed. A script can catch this; the host gets a `RunError` with the same `__cause__`."""


class Frame(NamedTuple):
    span: Span
    function: str


def cause_of(error: BaseException) -> str:
    name = next(
        kind.__name__ for kind in type(error).__mro__ if not kind.__module__.startswith(("numpy._", "ndscript"))
    )
    try:
        detail = str(error)[:MAX_CAUSE]
    except Exception:  # A script's exception may have a `__str__` that fails.
        detail = ""
    return harmless(f"{name}: {detail}" if detail else name, keep="\n")


def describe_failure(error: BaseException, stack: Sequence[Frame]) -> str:
    """The cause, then the calls that led to it, innermost first."""
    lines = [cause_of(error)]
    shown = [frame for frame, _ in groupby(reversed(stack)) if not frame.span.source.built_in]
    for span, function in shown[:MAX_FRAMES]:
        lines.append(harmless(f"  at {span.source.name}:{span.line}, in {function}"))
        lines.append(harmless(f"    {span.source.line(span.line).strip()[:200]}"))
    if len(shown) > MAX_FRAMES:
        lines.append(f"  and {len(shown) - MAX_FRAMES} more calls")
    return "\n".join(lines)
