"""What the operators on numbers, lists and tuples do to facts. Any that is not here gives an unknown result."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ndscript.typesys.comparison import at_most, is_rigid, sign
from ndscript.typesys.shapes.dimensions import ShapeError, Unknowable, axis, broadcast, dimensions, given, replaced
from ndscript.typesys.shapes.facts import (
    CONSTANTS,
    MOST_ITEMS,
    Fact,
    Items,
    Run,
    TensorFact,
    any_of,
    as_shape,
    as_size,
    as_tensor,
    bounded,
    items_of,
    run_in,
    run_of,
)
from ndscript.typesys.symbolic import UNKNOWN, Size, Symbolic, maximum, minimum, product

_NUMBERS = (int, float)
_SIZES = (int, Symbolic)


class Steps(NamedTuple):
    """The fact of a `range`."""

    start: Size
    stop: Size
    step: Size

    @property
    def length(self) -> Size:
        if not isinstance(self.step, int) or not self.step:
            return UNKNOWN
        count = (self.stop - self.start + self.step - (1 if self.step > 0 else -1)) // self.step
        return max(count, 0) if isinstance(count, int) else count


def sequence_items(fact: Fact) -> tuple[Fact, ...]:
    if type(fact) is Steps and isinstance(count := fact.length, int) and count <= MOST_ITEMS:
        return tuple(fact.start + index * fact.step for index in range(count))
    return items_of(fact)


def _listed(items: Sequence[Fact]) -> Items:
    return Items(bounded(items))


def _known(fact: Fact) -> tuple[Fact, ...]:
    items = sequence_items(fact)
    given(run_in(items) is None)
    return items


def _arithmetic(apply: Callable[..., Any], on_sizes: bool = True) -> Callable[..., Fact]:
    def rule(*operands: Fact) -> Fact:
        kinds = set(map(type, operands))
        given(kinds.issubset(_NUMBERS) or (on_sizes and kinds.issubset(_SIZES)))
        result = apply(*operands)
        given(type(result) is Symbolic or (type(result) in _NUMBERS and abs(result) < 2**63))
        return result

    return rule


_sum, _product = _arithmetic(operator.add), _arithmetic(operator.mul)


def _add(left: Fact, right: Fact) -> Fact:
    if type(left) is Items or type(right) is Items:
        return _listed(items_of(left) + items_of(right))
    return _sum(left, right)


def _multiply(left: Fact, right: Fact) -> Fact:
    if type(right) is Items:
        left, right = right, left
    if type(left) is not Items:
        return _product(left, right)
    return _listed(left.items * right if type(right) is int and 0 <= right <= MOST_ITEMS else [run_of(left.items)])


def _extreme(of_sizes: Callable[[Size, Size], Size], of_numbers: Callable[..., float]) -> Callable[..., Fact]:
    def rule(*operands: Fact) -> Fact:
        values = _known(operands[0]) if operands[1:] in ((), (None,)) else operands  # None is for no `key`.
        given(values and set(map(type, values)).issubset(_SIZES))
        result: Size = values[0]
        for value in values[1:]:
            ordered = (result, value) if at_most(result, value) else (value, result) if at_most(value, result) else None
            result = ordered[of_numbers(0, 1) > 0] if ordered else of_sizes(result, value)
        return result

    return rule


def _to_int(value: Fact) -> Fact:
    return value if type(value) is Symbolic else _arithmetic(int)(int(value) if type(value) is bool else value)


def _absolute(value: Fact) -> Fact:
    if type(value) is Symbolic:
        given(is_rigid(value) and sign(value) == 1)
        return value
    return _arithmetic(abs)(value)


def _length(sequence: Fact) -> Fact:
    return sequence.length if type(sequence) is Steps else len(_known(sequence))


def item_at(sequence: Fact, index: Fact) -> Fact:
    items = sequence_items(sequence)
    try:
        return items[axis(items, as_size(index))]
    except (Unknowable, ShapeError):
        return any_of(items)


def is_out_of_range(sequence: Fact, index: Fact) -> bool:
    if type(sequence) is not Items or type(index) is not int or run_in(sequence.items) is not None:
        return False
    return not -len(sequence.items) <= index < len(sequence.items)


def _slice(sequence: Fact, start: Fact, stop: Fact, step: Fact = 1) -> Fact:
    given(type(sequence) is Items and {type(start), type(stop), type(step)} <= {int, type(None)} and step != 0)
    items, run = sequence.items, run_in(sequence.items)
    if run is None:
        return Items(items[start:stop:step])
    stop = None if stop is not None and stop >= 2**62 else stop
    # Each bound must fall on its own side of the run.
    reached = all(
        bound is None or (bound <= run if bound >= 0 else len(items) + bound > run) for bound in (start, stop)
    )
    return Items(items[start:stop] if reached and step in (1, None) else (run_of(items),))


def _range(*bounds: Fact) -> Fact:
    sizes = [as_size(bound) for bound in bounds]
    return Steps(0, sizes[0], 1) if len(sizes) == 1 else Steps(*[*sizes, 1][:3])


def _zip(*sequences: Fact) -> Fact:
    columns = [sequence_items(sequence) for sequence in sequences]
    if any(run_in(column) is not None for column in columns):
        return Items((Run("", Items(tuple(map(any_of, columns)))),))
    return Items(tuple(map(Items, zip(*columns))))


def _rows(tensor: Fact) -> Fact:
    dtype, shape = as_tensor(tensor)
    if not shape:
        raise ShapeError(f"a loop needs at least {dimensions(1)}")
    row, count = TensorFact(dtype, replaced(shape, 0)), shape[0]
    return Items((row,) * count if isinstance(count, int) and count <= MOST_ITEMS else (Run("", row),))


def _to_tuple(sequence: Fact, length: Fact = None) -> Fact:
    items = sequence_items(sequence)
    return Items(items if length is None else spread_over(items, length))


def spread_over(items: tuple[Fact, ...], count: int) -> tuple[Fact, ...]:
    """The items of a sequence that turns out to have `count` of them."""
    run = run_in(items)
    if run is None or count < len(items) - 1:
        return items if run is None and len(items) == count else (UNKNOWN,) * count
    return (*items[:run], *[items[run].each] * (count - len(items) + 1), *items[run + 1 :])


def _index_of(sequence: Fact, value: Fact, start: Fact = 0, stop: Fact = None) -> Fact:
    items = _known(sequence)
    given(all(type(item) in CONSTANTS for item in (*items, value)) and start == 0 and value in items)
    return items.index(value)


def _of_sizes(combine: Callable[[list[Size]], Size]) -> Callable[[Fact], Fact]:
    def rule(sequence: Fact, *start: Fact) -> Fact:
        items = (*_known(sequence), *start)
        given(set(map(type, items)).issubset(_SIZES))
        return _product(combine(list(items)), 1)

    return rule


PURE: dict[str, Callable[..., Fact]] = {
    "add": _add,
    "sub": _arithmetic(operator.sub),
    "mul": _multiply,
    "neg": _arithmetic(operator.neg),
    "floordiv": _arithmetic(operator.floordiv),
    "remainder": _arithmetic(operator.mod),
    "div": _arithmetic(operator.truediv, on_sizes=False),
    "pow": _arithmetic(math.pow, on_sizes=False),
    "sqrt": _arithmetic(math.sqrt, on_sizes=False),
    "floor": _arithmetic(math.floor, on_sizes=False),
    "ceil": _arithmetic(math.ceil, on_sizes=False),
    "Float": _arithmetic(float, on_sizes=False),
    "Int": _to_int,
    "abs": _absolute,
    "min": _extreme(minimum, min),
    "max": _extreme(maximum, max),
    "sum": _of_sizes(sum),
    "prod": _of_sizes(product),
    "len": _length,
    **dict.fromkeys(["__getitem__", "select"], item_at),
    "slice": _slice,
    "index": _index_of,
    **dict.fromkeys(["list", "copy", "Size"], lambda sequence: Items(sequence_items(sequence))),
    "tuple": _to_tuple,
    "range": _range,
    "reversed": lambda sequence: Items(
        tuple(run_of([i]) if type(i) is Run else i for i in sequence_items(sequence)[::-1])
    ),
    "zip": lambda sources, strict: _zip(*_known(sources)),
    "enumerate": lambda sequence, start=0: _zip(Steps(as_size(start), as_size(start) + _count(sequence), 1), sequence),
    "rows": _rows,
    **dict.fromkeys(["_infer_size", "broadcast_shapes"], lambda *both: Items(broadcast(*map(as_shape, both)))),
}


# Those that can find a fault of shape.
FALLIBLE = frozenset({"rows", "_infer_size", "broadcast_shapes"})


def _count(sequence: Fact) -> Size:
    items = sequence_items(sequence)
    return len(items) if run_in(items) is None else UNKNOWN


def _set_item(items: tuple[Fact, ...], index: Fact, value: Fact) -> tuple[Fact, ...]:
    if type(index) is not int and run_in(items) is None:
        return tuple(any_of([item, value]) for item in items)
    return replaced(items, as_size(index), value)


def _inserted(items: tuple[Fact, ...], index: Fact, value: Fact) -> tuple[Fact, ...]:
    given(type(index) is int and (index == 0 or run_in(items) is None))
    return (*items[:index], value, *items[index:])


# The items of a list after a change.
CHANGES: dict[str, Callable[..., tuple[Fact, ...]]] = {
    "append": lambda items, value: (*items, value),
    **dict.fromkeys(["extend", "add_"], lambda items, more: items + sequence_items(more)),
    "insert": _inserted,
    "_set_item": _set_item,
    "pop": lambda items, index=-1: replaced(items, as_size(index)),
    "reverse": lambda items: items[::-1] if run_in(items) is None else (run_of(items),),
    "clear": lambda items: (),
}
