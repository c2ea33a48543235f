"""Tests: which the facts decide, and what each side of the others may assume."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from typing import Any

from ndscript.frontend import ir
from ndscript.frontend.shapes.state import Derived, State
from ndscript.typesys import types
from ndscript.typesys.comparison import differs, is_rigid, sign, solutions
from ndscript.typesys.dtypes import NAMES, dtype_names
from ndscript.typesys.shapes.dimensions import ShapeError, Unknowable, replaced, same_shape, size_at, with_rank
from ndscript.typesys.shapes.facts import (
    CONSTANTS,
    Fact,
    Items,
    Maybe,
    Run,
    TensorFact,
    as_shape,
    as_size,
    as_tensor,
    present,
    run_in,
    with_sizes,
)
from ndscript.typesys.symbolic import UNKNOWN, Size, Symbolic, names_in
from ndscript.typesys.types import Type

Sides = tuple[State | None, State | None]  # Where a test holds, and where it does not. None cannot be reached.
ORDERINGS: dict[str, Callable[[Any, Any], Any]] = {name: getattr(operator, name) for name in ("lt", "le", "gt", "ge")}
_SIZES = (int, Symbolic)
_TYPES: dict[type, Type] = {
    **{int: types.INT, Symbolic: types.INT, float: types.FLOAT, bool: types.BOOL, complex: types.COMPLEX},
    **{str: types.STR, type(None): types.NONE, TensorFact: types.TENSOR},
}


def sides(state: State, outcome: bool | None) -> Sides:
    if outcome is not None:
        return (state, None) if outcome else (None, state)
    state.sure = False
    return state, state.copy()


def is_instance(fact: Fact, tested: Type) -> bool | None:
    if fact is UNKNOWN or type(fact) in (Maybe, Derived):
        return None
    if type(fact) in _TYPES:
        return _TYPES[type(fact)].is_subtype_of(tested)
    return False if all(member in _TYPES.values() for member in types.members_of(tested)) else None


def truth(state: State, fact: Fact, generic: bool) -> Sides:
    if type(fact) in CONSTANTS:
        return sides(state, bool(fact))
    if type(fact) is Items:
        return sides(state, None if fact.items and run_in(fact.items) == 0 == len(fact.items) - 1 else bool(fact.items))
    zero, other = equality(state, fact, 0, generic)
    return other, zero


def loosened(state: State, facts: Iterable[Fact]) -> None:
    facts = list(facts)
    if any(type(fact) is Derived for fact in facts):
        for fact in facts:
            state.loosen(fact if type(fact) is Derived else names_in(as_size(fact)))


def _pairs(left: Fact, right: Fact) -> tuple[list[tuple[Fact, Fact]], bool | None]:
    """The items that must be equal if two values are, and whether that is enough: False where nothing would be."""
    if type(left) is not Items or type(right) is not Items:
        return [(left, right)], True
    one, other = left.items, right.items
    mine, theirs = run_in(one), run_in(other)
    if mine is None and theirs is None:
        return list(zip(one, other)), len(one) == len(other)
    if one == other and one[mine or 0].name and all(type(item) in (Run, *_SIZES) for item in one):
        return [(item, item) for item in one if type(item) is not Run], True
    ends = [*zip(one[:mine], other[:theirs]), *zip(one[:mine:-1], other[:theirs:-1])]
    return ends, None


def _equal(left: Fact, right: Fact, generic: bool) -> bool | None:
    if type(left) in CONSTANTS and type(right) in CONSTANTS:
        return bool(left == right)
    if left is None or right is None:
        return is_instance(right if left is None else left, types.NONE)
    if type(left) not in _SIZES or type(right) not in _SIZES or left is UNKNOWN or right is UNKNOWN:
        return None
    if isinstance(left - right, int):
        return bool(left == right)
    return False if generic and differs(left, right) else None


def equality(state: State, left: Fact, right: Fact, generic: bool) -> Sides:
    """With `generic`, for code that only validates its arguments, names are taken to differ as they do in operators."""
    pairs, enough = _pairs(left, right)
    outcomes = [_equal(*pair, generic) for pair in pairs]
    if enough is False or False in outcomes:
        return None, state
    if enough and all(outcomes):
        return state, None
    if generic:
        return sides(state, None)
    loosened(state, (left, right))
    holds, fails = sides(state, None)
    for one, other in pairs:
        _assume_equal(state, present(one), present(other))
    return holds, fails


def _assume_equal(state: State, one: Fact, other: Fact) -> None:
    if type(one) not in _SIZES or type(other) not in _SIZES:
        return
    one, other = with_sizes(one, state.assumed), with_sizes(other, state.assumed)
    surprising = differs(one, other)
    for name, _, value in solutions(one - other):
        if name.kind == "loose" or (surprising and sign(value) != -1):
            state.assume(name, value)
            return
    if surprising:
        state.loosen(names_in(one - other))


def ordering(state: State, name: str, left: Fact, right: Fact, generic: bool) -> Sides:
    if type(left) in (int, float, bool) and type(right) in (int, float, bool):
        return sides(state, ORDERINGS[name](left, right))
    if type(left) not in _SIZES or type(right) not in _SIZES:
        if not generic:
            loosened(state, (left, right))
        return sides(state, None)
    # The test holds where `margin` is not negative.
    margin: Size = (left - right if name in ("gt", "ge") else right - left) - (name in ("gt", "lt"))
    if isinstance(margin, int):
        return sides(state, margin >= 0)
    if generic:
        return sides(state, {1: True, -1: False, None: None}[sign(margin)])
    holds, fails = sides(state, None)
    for side, room, inclusive in ((holds, margin, name in ("le", "ge")), (fails, -margin - 1, name in ("lt", "gt"))):
        if side is not None and is_rigid(room):
            _assume_room(side, room, inclusive)
    return holds, fails


def _assume_room(state: State, room: Size, inclusive: bool) -> None:
    """`room` is not negative. With `inclusive`, the test was written so that its two sides may be equal."""
    for name, factor, value in solutions(room):
        if factor < 0 and isinstance(value, int) and 0 <= value <= 1:
            state.assume(name, value)
        elif inclusive and not (factor > 0 and isinstance(value, int) and value <= 1):
            state.tie([(name, value)])
        return
    if sign(room) == -1:  # Such as `n*m < 2`: only small sizes get here.
        state.loosen(names_in(room))


def _asked(expression: ir.Expression) -> tuple[str, list[ir.Expression]]:
    if isinstance(expression, ir.OperatorCall):
        return expression.operator.schema.name.partition("::")[2], expression.arguments
    return "", []


def refine(state: State, expression: ir.Expression, value: Fact) -> bool:
    """Notes that `expression`, if it asks about a tensor, has given `value`. False if that cannot be."""
    name, arguments = _asked(expression)
    if name in ("len", "__getitem__") and (inner := _asked(arguments[0]))[0] == "size":
        name, arguments = "dim" if name == "len" else "size", [inner[1][0], *arguments[1:]]
    if not (arguments and isinstance(owner := arguments[0], ir.Load) and owner.type is types.TENSOR):
        return True
    dtype, shape = as_tensor(present(state.read(owner.variable)))
    try:
        match name, arguments[1:]:
            case "dim", [] if type(value) is int and value <= 64:
                shape = with_rank(shape, value)
            case "dtype", [] if type(value) is int and value in NAMES:
                if dtype and NAMES[value] not in dtype_names(dtype):
                    return False
                dtype = NAMES[value]
            case "size", [] if run_in(shape) is not None or UNKNOWN in shape:
                shape = same_shape(shape, as_shape(value), "")
            case "size", [ir.Constant(value=int(dim))] if size_at(shape, dim) is UNKNOWN:
                shape = replaced(shape, dim, as_size(value))
            case _:
                return True
    except ShapeError:
        return name != "dim"
    except Unknowable:
        return True
    state.write(owner.variable, TensorFact(dtype, shape))
    return True
