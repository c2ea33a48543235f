"""What the tiers tell a host that asks, and what becomes of a compiler's failure."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from ndscript.frontend import ir
from ndscript.frontend.rendering import harmless
from ndscript.runtime.core.pacing import PACE
from ndscript.runtime.core.switches import NATIVE, OPTIMIZE, is_forced
from ndscript.runtime.mir.builder import UnsuitableError
from ndscript.runtime.tiers.worker import OverBudgetError

LOG = logging.getLogger("ndscript.native")


def title_of(function: ir.Function) -> str:
    return harmless(f"{function.name} ({function.span.source.name}:{function.span.line})")


@contextmanager
def or_as_it_is(function: ir.Function, is_of_interest: bool = True) -> Iterator[None]:
    """Whatever a compiler could not do, the code that there is is as right."""
    try:
        yield
    except (UnsuitableError, OverBudgetError, RecursionError, SyntaxError) as refusal:
        reason = refusal if isinstance(refusal, UnsuitableError | OverBudgetError) else "it is nested too deeply"
        if is_of_interest:
            LOG.info("%s stays on bytecode: %s", title_of(function), reason)
    except Exception:
        if (is_forced(OPTIMIZE) or is_forced(NATIVE)) and PACE.pause is None:
            raise
        LOG.info("%s stays on bytecode: it could not be compiled", title_of(function), exc_info=True)
