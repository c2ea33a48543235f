"""Calls of the scripts in `prelude/ndscript`, which the checker writes in place of a construct.

What is written as a script needs nothing of its own in any tier, under limits, or in a saved archive.
"""

from __future__ import annotations

from ndscript.frontend import ir
from ndscript.frontend.checker.context import Context
from ndscript.frontend.modules.index import Definition
from ndscript.frontend.modules.loader import built_in_modules
from ndscript.frontend.source import Span


def call(cx: Context, name: str, span: Span, *arguments: ir.Expression) -> ir.Expression:
    """There is an argument for each parameter, and it has that parameter's type."""
    modules = built_in_modules(cx.session.prelude / "ndscript")
    definition = next(module.lookup(name) for module in modules if f"def {name}(" in module.source.text)
    assert isinstance(definition, Definition)
    routine = cx.session.routine_of(definition)
    return ir.Call(cx.session.result_of(cx, routine, span), span, routine.function, list(arguments))
