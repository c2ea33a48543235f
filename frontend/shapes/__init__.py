"""The shape pass: an abstract interpretation of the IR that finds the calls which are certain to fail.

Each function is run once on what its annotations promise, with facts (`typesys/shapes/facts.py`) in place of values.
Operators answer by the rules in their declarations. A test that the facts decide picks its branch; otherwise both are
run and joined, and a loop is run until nothing changes. A call is followed with the facts of its arguments, so helpers
and `torch.nn.functional` need no annotations.

Not knowing is never an error. What has failed is unknown from there on, so that one bug gives one message. That goes
for what failed to check, too: the rest of a program with type errors is run like any other.
"""

from collections.abc import Collection
from typing import NamedTuple

from ndscript.frontend import ir
from ndscript.frontend.diagnostics import Diagnostic
from ndscript.frontend.shapes.relevance import relevance
from ndscript.frontend.source import Span

__all__ = ["Inference", "check_shapes", "infer_shapes"]


def check_shapes(program: ir.Program, ignored: Collection[str] = ()) -> list[Diagnostic]:
    """The errors of shape and dtype, but for those with an `ignored` code, and the answers to `reveal_type`."""
    relevant = relevance(program)
    if not relevant.checked:
        return []
    from ndscript.frontend.shapes.analysis import analysed

    return analysed(relevant, recording=False, ignored=ignored).diagnostics()


class Inference(NamedTuple):
    """For editors. Only what says more than its type is listed, as a text such as `float32[batch, 10]`."""

    diagnostics: list[Diagnostic]
    expressions: dict[Span, str]
    names: dict[Span, str]  # Parameters, and names where they are assigned.


def infer_shapes(program: ir.Program) -> Inference:
    """Like `check_shapes`, but it also says what is known where."""
    from ndscript.frontend.shapes.analysis import analysed
    from ndscript.frontend.shapes.messages import described, is_telling

    analysis = analysed(relevance(program), recording=True)
    expressions, names = (
        {span: described(fact, type_) for span, (fact, type_) in seen.items() if is_telling(fact)}
        for seen in (analysis.expressions, analysis.names)
    )
    return Inference(analysis.diagnostics(), expressions, names)
