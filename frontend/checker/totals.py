"""Values that are a number on one path and a tensor on another, as `total = 0` is once a loop adds tensors to it.

An operation on one is checked for both, and the run chooses. torch.jit converts the tensor to the number's type
instead, and fails where it cannot. Scripts rely on that, so it is still done wherever it succeeds: see `assigned`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from enum import IntEnum

from ndscript.frontend import ir
from ndscript.frontend.checker import prelude
from ndscript.frontend.checker.context import Context, after, held
from ndscript.frontend.checker.flow import NUMBER_OR_TENSOR, Binding, either
from ndscript.typesys.relations import common_type, without
from ndscript.typesys.types import BOOL, FLOAT, INT, NUMBER, TENSOR, ListType, Type, UnionType

TEST_OR_TENSOR = UnionType([BOOL, TENSOR])  # What comparing one gives.
_MOST_OPERANDS = 3  # Each doubles the code.


class _Reading(IntEnum):
    """What becomes of a tensor that is assigned to a variable which held a number outside the block."""

    USUAL = 0  # A float takes its value. So does an int, if it is an integer without dimensions.
    CONVERTED = 1  # Either takes its value, since the function goes on to need a number.
    KEPT = 2  # It stays a tensor, since the function goes on to need one.


def is_total(type_: Type) -> bool:
    return type_ is NUMBER_OR_TENSOR or type_ is TEST_OR_TENSOR


def assigned(cx: Context, old: Binding, value: ir.Expression) -> ir.Expression | None:
    """`value` for a variable that is `old` outside this block, or None if it must be converted to that type."""
    if cx.session.is_archive or old.origin == "annotated" or not (value.type is TENSOR or is_total(value.type)):
        return None
    if old.wide not in (INT, FLOAT, NUMBER, NUMBER_OR_TENSOR):
        return None
    reading = cx.session.guesses.pick(_Reading, len(_Reading))
    if reading == _Reading.KEPT:
        return value
    if old.wide is INT and cx.session.guesses.pick((_Reading, old.span.text), 2):  # This variable alone is a count.
        return None
    if reading == _Reading.CONVERTED or old.wide in (FLOAT, NUMBER):
        return None
    return prelude.call(cx, "counted", value.span, value) if value.type is TENSOR else value


def is_settled(cx: Context) -> bool:
    """Whether a total may be converted to an int or a tensor.

    Under the usual reading it may not, so that the error leads to a better one: a count is quicker as a plain int, and
    a tensor that has been a number on the way has lost its dtype.
    """
    return cx.session.guesses.taken(_Reading) != _Reading.USUAL


def as_tensor(cx: Context, value: ir.Expression) -> ir.Expression | None:
    return prelude.call(cx, "total_as_tensor", value.span, value) if is_total(value.type) and is_settled(cx) else None


def as_tensors(cx: Context, items: ir.Expression) -> ir.Expression | None:
    """A copy of a list of totals, for an operator such as `stack`."""
    fits = items.type is ListType(NUMBER_OR_TENSOR) and is_settled(cx)
    return prelude.call(cx, "totals_as_tensors", items.span, items) if fits else None


def for_both(
    operands: Sequence[ir.Expression], apply: Callable[[list[ir.Expression]], ir.Expression | None]
) -> ir.Expression | None:
    """`apply`, with the first total among `operands` as a tensor and as a number. None unless both can be done."""
    places = [index for index, value in enumerate(operands) if is_total(value.type)]
    if not 0 < len(places) <= _MOST_OPERANDS or any(isinstance(value, ir.Spread) for value in operands):
        return None
    body: ir.Body = []
    ready = [held(value, body) for value in operands]
    total, sides = ready[places[0]], []
    for kind in (TENSOR, without(total.type, TENSOR)):
        side = apply([ir.Cast(kind, total.span, total) if at == places[0] else item for at, item in enumerate(ready)])
        if side is None:
            return None
        sides.append(side)
    found = [side.type for side in sides]
    type_ = TEST_OR_TENSOR if set(found) == {BOOL, TENSOR} else common_type(*found) or either(*found)
    test = ir.IsInstance(BOOL, total.span, total, TENSOR)
    return after(body, ir.Conditional(type_, sides[0].span, test, *sides)) if type_ else None
