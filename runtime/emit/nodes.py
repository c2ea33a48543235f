"""What optimised code has besides the checker's IR."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ndscript.frontend import ir
from ndscript.frontend.signatures import Signature
from ndscript.frontend.source import Source, Span
from ndscript.runtime.errors import Frame
from ndscript.typesys.types import Type

HIDDEN = Span(Source("<ndscript>", "", built_in=True), 1, 0, 1, 0)  # Of code that no call stack shows.


class InlinedSpan(Span):
    """A place in `function`, whose body stands where it was called at `caller`."""

    function: str
    caller: Span


def frames_at(span: Span, function: str) -> list[Frame]:
    """The calls that a place in `function` stands for, outermost first."""
    frames = []
    while isinstance(span, InlinedSpan):
        frames.append(Frame(Span(*span), span.function))
        span = span.caller
    return [Frame(span, function), *reversed(frames)]


class Known(ir.Constant):
    """This very object, which exists already."""


class Steady(ir.Cast):
    """A list that stays as it is while a loop goes through it."""


class Direct(ir.Expression):
    """Python code in place of an operator call or a subscript.

    `code` names its arguments `a`, `b`, `c` and so on, the entries of `names`, and `t` as a variable of its own. If it
    raises, it has had no effect, and `fallback` is run instead: that is the general call, which has the right errors.
    """

    certain = False  # It cannot fail, so it needs no fallback.
    writes = False  # To a tensor.
    invariant = False  # It looks at no element, so the same arguments give an equivalent result at any time.
    pointwise = False  # Each element of the result follows from the same elements of the arguments.
    is_new = False  # Its result shares no memory with its arguments.
    sparing: tuple[str, Mapping[str, Any]] | None = None  # `code` and `names` that leave a spent argument as it is.
    ahead: str = ""  # Better code for where it has been taken out of a loop.

    def __init__(
        self,
        like: ir.Expression | ir.Statement,
        type_: Type,
        arguments: list[ir.Expression],
        code: str,
        names: Mapping[str, Any],
        fallback: str = "",
        operator: Signature | None = None,
    ) -> None:
        super().__init__(type_, like.span)
        self.arguments, self.code, self.names = arguments, code, names
        self.fallback, self.operator = fallback, operator


class Stretch(ir.Statement):
    """`body`, unless `gate` has an item and `replay(*inputs)` gives a tuple. That has the values of `outputs`.

    That is not tried while any of `needs` is None. `spent` are the other variables that `body` lets go of.
    """

    def __init__(self, body: ir.Body, inputs: list[ir.Expression], replay: Any, gate: list[Any]) -> None:
        super().__init__(body[0].span)
        self.inputs, self.body, self.replay, self.gate = inputs, body, replay, gate
        self.needs: list[ir.Variable] = []
        self.outputs: list[ir.Variable] = []
        self.spent: list[ir.Variable] = []


class Optimised(ir.Function):
    plain: ir.Body | None = None  # What it was made from, in case it has come out too deep for CPython.
    bounds: Mapping[Any, tuple[int, int]] = {}  # Of int variables, and of single `Load`s of them.
