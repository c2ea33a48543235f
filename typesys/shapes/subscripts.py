"""The shape of `tensor[items]`.

As in torch, ints, slices and Nones make a view first, and the tensors among the items then index that view.
"""

from collections.abc import Sequence
from typing import Any

from ndscript.typesys.comparison import at_most, differs, exceeds, is_rigid, sign
from ndscript.typesys.shapes.dimensions import (
    ShapeError,
    broadcast,
    dimensions,
    equal,
    fixed,
    given,
    opened,
    rank_range,
    require_dtype,
    require_fit,
    require_same_dtype,
)
from ndscript.typesys.shapes.facts import Run, Shape, TensorFact, bounded, written
from ndscript.typesys.symbolic import UNKNOWN, Size, minimum


def _no_more_than(count: Size, size: Size) -> Size:
    return count if at_most(count, size) else size if at_most(size, count) else minimum(count, size)


def sliced(size: Size, start: Size | None, stop: Size | None, step: Size | None) -> Size:
    """The length of a slice. What it drops is taken to be there (`t-2`); what it keeps may not be (`min(2,t)`)."""
    step = 1 if step is None else step
    if not isinstance(step, int) or step < 1:
        return UNKNOWN
    if isinstance(size, int) and isinstance(start, int | None) and isinstance(stop, int | None):
        return len(range(size)[start:stop:step]) if 0 <= size < 2**63 else UNKNOWN
    start = 0 if start is None else start
    if isinstance(stop, int) and stop >= 2**62:  # How archives write "to the end".
        stop = None
    if start == 0 and stop is None:
        return (size + step - 1) // step
    if not is_rigid(size) or sign(start) is None or (stop is not None and sign(stop) is None):
        return UNKNOWN
    begin = start if sign(start) == 1 else size - _no_more_than(-start, size)
    end = size if stop is None else _no_more_than(stop, size) if sign(stop) == 1 else size + stop
    length = end - begin
    if isinstance(length, int):
        return (max(length, 0) + step - 1) // step
    return UNKNOWN if sign(length) == -1 else (length + step - 1) // step


def require_index(index: Size, size: Size) -> None:
    if exceeds(index + 1, size) or exceeds(-index, size):
        raise ShapeError(f"the index {index} is out of range for a size of {size}")


def _is_mask(index: TensorFact) -> bool:
    return not index.may_be("int")


def _width(item: Any) -> int:
    """How many dimensions an item stands for."""
    if type(item) is not TensorFact:
        return 0 if item is None or item is ... else 1
    require_dtype(item, "an index", "an integer or bool tensor", "integer", "bool")
    if _is_mask(item):
        return len(fixed(item.shape))
    given(item.rank == 1 or not item.may_be("bool", "uint8"))
    return 1


def subscripted(shape: Shape, items: Sequence[Any], unwraps: bool = True) -> Shape:
    """An item is a size, None, `...`, a `slice` of sizes, or a `TensorFact`.

    A subscript `unwraps` an index without dimensions to an int, and the operator `index` does not.
    """
    widths = [_width(item) for item in items]
    ellipses = [position for position, item in enumerate(items) if item is ...]
    given(len(ellipses) < 2)
    if sum(widths) > rank_range(shape)[1]:
        raise ShapeError(f"there are indices for {dimensions(sum(widths))}, but it has only {len(shape)}")
    gap = ellipses[0] if ellipses else len(items)
    front, middle, back = opened(shape, sum(widths[:gap]), sum(widths[gap:]))
    sizes = [*front, *back][::-1]
    kept: list[Size | Run] = []
    picks: list[tuple[int, Shape]] = []  # For each tensor: where it stands among `kept`, and the shape that it picks.
    for item, width in zip([*items, ...] if not ellipses else items, [*widths, 0]):
        taken = [sizes.pop() for _ in range(width)]
        if item is ...:
            kept += middle
        elif item is None:
            kept.append(1)
        elif type(item) is slice:
            kept.append(sliced(taken[0], item.start, item.stop, item.step))
        elif unwraps and type(item) is TensorFact and item.rank == 0 and not _is_mask(item):
            continue  # It indexes as an int does.
        elif type(item) is TensorFact:
            picks.append((len(kept), _picked(item, taken)))
        else:
            require_index(item, taken[0])
    if not picks:
        return tuple(kept)
    between = kept[picks[0][0] : picks[-1][0]]
    given(not between or any(type(size) is not Run for size in between))
    given(
        not (between and unwraps) or all(rank_range(picked)[0] for _, picked in picks)
    )  # Or one of them may be such an int.
    # Indices that stand together give their shape in that place, and any others give it first.
    place = 0 if between else picks[0][0]
    return bounded((*kept[:place], *broadcast(*(picked for _, picked in picks)), *kept[place:]))


def _picked(index: TensorFact, sizes: Sequence[Size]) -> Shape:
    if _is_mask(index):
        for pair in zip(fixed(index.shape), sizes):
            if pair[0] != 0:  # numpy takes an empty mask for any size.
                equal(*pair, f"the sizes of the mask {written(index.shape)} and of what it indexes")
    return (UNKNOWN,) if index.may_be("bool", "uint8") else index.shape


def require_storable(value: Shape, target: Shape) -> None:
    """For `tensor[items] = value`, which drops leading dimensions of size 1 from `value`."""
    if 0 in target or 0 in value:  # Nothing is stored, and little is checked.
        return
    while len(value) > len(target) and (isinstance(value[0], Run) or not differs(value[0], 1)):
        value = value[1:]
    require_fit(value, target, "the value")


def require_pickable(value: TensorFact, target: TensorFact, items: Sequence[Any]) -> None:
    """Where tensors pick the places, a value with several elements is not converted as it is for a slice."""
    picks = any(type(item) is TensorFact and item.rank for item in items)
    if picks and any(not isinstance(size, Run) and differs(size, 1) for size in value.shape) and 0 not in value.shape:
        require_same_dtype(value, target, "the value")
