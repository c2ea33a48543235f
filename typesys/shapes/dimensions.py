"""The words that shape rules are written in.

A shape may hold a `Run`, so its length is not its rank: rules reach dimensions through these functions. Each gives an
answer, raises `ShapeError` where the call is certain to fail, or raises `Unknowable`.
"""

from collections.abc import Iterable

from ndscript.typesys.comparison import differs, exceeds, is_rigid
from ndscript.typesys.errors import Error
from ndscript.typesys.shapes.facts import ANY_SHAPE, Run, Shape, Sizes, TensorFact, run_in, written
from ndscript.typesys.symbolic import UNKNOWN, Size, product, symbol


class ShapeError(Error):
    """A call cannot succeed. The text is the cause, to follow a description of the call."""

    code = "shape-mismatch"


class DtypeMismatch(ShapeError):
    code = "dtype-mismatch"


class Unknowable(Exception):
    """A rule has no answer: too little is known, or the fault lies in no shape and is for the kernel to name."""


def given(condition: object) -> None:
    """The rule answers only where `condition` holds."""
    if not condition:
        raise Unknowable


def dimensions(count: int) -> str:
    return "1 dimension" if count == 1 else f"{count} dimensions"


def fixed(shape: Shape) -> Sizes:
    """A shape whose rank is known."""
    sizes = tuple([size for size in shape if not isinstance(size, Run)])
    given(len(sizes) == len(shape))
    return sizes


def rank_range(shape: Shape) -> tuple[int, float]:
    return (len(shape), len(shape)) if run_in(shape) is None else (len(shape) - 1, float("inf"))


def require_rank(shape: Shape, least: int, most: float, what: str = "the input") -> None:
    low, high = rank_range(shape)
    if high < least or low > most:
        open_ended = most == float("inf")
        wanted = (
            "" if least == most else "at least " if open_ended else f"{least} {'or' if most == least + 1 else 'to'} "
        )
        count = dimensions(least if open_ended else int(most))
        raise ShapeError(f"{what} must have {wanted}{count}, but has {low if low == high else f'at least {low}'}")


def opened(shape: Shape, front: int, back: int, what: str = "the input") -> tuple[Sizes, Shape, Sizes]:
    """The first `front` sizes, those between, and the last `back`."""
    require_rank(shape, front + back, float("inf"), what)
    run, end = run_in(shape), len(shape) - back
    if run is None or front <= run < end:
        return fixed(shape[:front]), shape[front:end], fixed(shape[end:])
    before, after = fixed(shape[:run])[:front], fixed(shape[max(run + 1, end) :])
    return before + (UNKNOWN,) * (front - len(before)), ANY_SHAPE, (UNKNOWN,) * (back - len(after)) + after


def last(shape: Shape, count: int, what: str = "the input") -> tuple[Shape, Sizes]:
    """The leading dimensions, and the last `count` sizes."""
    return opened(shape, 0, count, what)[1:]


def with_rank(shape: Shape, rank: int, what: str = "the input") -> Sizes:
    require_rank(shape, rank, rank, what)
    run = run_in(shape)
    if run is None:
        return fixed(shape)
    return fixed(shape[:run]) + (UNKNOWN,) * (rank - len(shape) + 1) + fixed(shape[run + 1 :])


def axis(shape: Shape, dim: Size) -> int:
    """Where dimension `dim` stands in the tuple `shape`."""
    if not isinstance(dim, int):
        raise Unknowable
    index, run = dim + len(shape) if dim < 0 else dim, run_in(shape)
    if run is not None:
        given(index > run if dim < 0 else index < run)
    elif not 0 <= index < len(shape):
        given(shape or dim not in (0, -1))  # Many operators take a tensor without dimensions as having one.
        raise ShapeError(f"there is no dimension {dim} in {written(shape)}")
    return index


def axes(shape: Shape, dims: Iterable[Size]) -> list[int]:
    found = [axis(shape, dim) for dim in dims]
    if len(set(found)) < len(found):
        raise ShapeError(f"a dimension of {written(shape)} is named twice")
    return found


def size_at(shape: Shape, dim: Size) -> Size:
    """Unlike `axis`, this never gives up."""
    try:
        size = shape[axis(shape, dim)]
    except Unknowable:
        return UNKNOWN
    return UNKNOWN if isinstance(size, Run) else size


def replaced(shape: Shape, dim: Size, *sizes: Size | Run) -> Shape:
    """`shape` with `sizes`, however many, in place of dimension `dim`."""
    index = axis(shape, dim)
    return (*shape[:index], *sizes, *shape[index + 1 :])


def inserted(shape: Shape, dim: int, size: Size) -> Shape:
    """`shape` with a new dimension, which is number `dim` of the result."""
    index, run = dim + len(shape) + 1 if dim < 0 else dim, run_in(shape)
    if run is not None:
        given(index > run if dim < 0 else index <= run)
    elif not 0 <= index <= len(shape):
        raise ShapeError(f"a new dimension cannot stand at {dim} in {written(shape)}")
    return (*shape[:index], size, *shape[index:])


def element_count(shape: Iterable[Size | Run]) -> Size:
    return product(
        (symbol(f"numel({size.name})", rigid=False) if size.name else UNKNOWN) if isinstance(size, Run) else size
        for size in shape
    )


def _plainer(one: Size, other: Size) -> Size:
    """The more telling of two sizes that are equal."""
    return min(
        one, other, key=lambda size: (size is UNKNOWN, not is_rigid(size), type(size) is not int, len(str(size)))
    )


def equal(one: Size, other: Size, what: str) -> Size:
    """The size that both are. `what` names the two."""
    if one == other:
        return one
    if differs(one, other):
        raise ShapeError(f"{what} differ: {one} and {other}")
    return _plainer(one, other)


def not_above(size: Size, limit: Size, complaint: str) -> None:
    """`complaint` has a `{}` for each."""
    if exceeds(size, limit):
        raise ShapeError(complaint.format(size, limit))


def divided(size: Size, divisor: Size, what: str) -> Size:
    given(divisor != 0)
    if isinstance(size, int) and isinstance(divisor, int) and size % divisor:
        raise ShapeError(f"{what}, {size}, is not divisible by {divisor}")
    return size // divisor


def same_shape(one: Shape, other: Shape, what: str) -> Shape:
    """The shape that both are."""
    if one == other:
        return one
    mine, theirs = run_in(one), run_in(other)
    (low, high), (other_low, other_high) = rank_range(one), rank_range(other)
    one_run = mine is not None and theirs is not None and one[mine] == other[theirs] != Run()
    if low > other_high or other_low > high or (one_run and low != other_low):
        raise ShapeError(f"{what} differ in their number of dimensions")
    if mine is None or theirs is None:
        rank = max(low, other_low)
        return tuple(equal(*pair, f"the sizes of {what}") for pair in zip(with_rank(one, rank), with_rank(other, rank)))
    for pair in (*zip(fixed(one[:mine]), fixed(other[:theirs])), *zip(fixed(one[:mine:-1]), fixed(other[:theirs:-1]))):
        equal(*pair, f"the sizes of {what}")
    return one if len(one) >= len(other) else other


def broadcast_size(one: Size, other: Size, where: str = "") -> Size:
    if one == other or other == 1:
        return one
    if one == 1:
        return other
    firm = [size for size in (one, other) if differs(size, 1)]
    if len(firm) < 2:
        return firm[0] if firm else UNKNOWN
    if differs(one, other):
        raise ShapeError(f"the sizes {one} and {other}{where} do not broadcast")
    return _plainer(one, other)


def broadcast(*shapes: Shape, before: int = 0) -> Shape:
    """For the batch dimensions of matrices, `before` is how many dimensions follow them."""
    result = shapes[0] if shapes else ()
    for shape in shapes[1:]:
        if shape and not _identical(shape, result):
            result = _broadcast_pair(result, shape, before)
    return result


def _identical(one: Shape, other: Shape) -> bool:
    """Two runs without a name may differ in length, which shifts whatever stands before them."""
    return one == other and Run() not in one[1:]


def _broadcast_pair(one: Shape, other: Shape, before: int) -> Shape:
    done: Shape = ()
    while one and other and not _identical(one, other):
        mine, theirs = one[-1], other[-1]
        if isinstance(mine, Run) or isinstance(theirs, Run):
            _require_aligned(one, other)
            # What faces a run is kept only where it cannot give way.
            facing = max((_after_run(one), _after_run(other)), key=len)
            return (Run(), *(size if differs(size, 1) else UNKNOWN for size in facing), *done)
        done = (broadcast_size(mine, theirs, f" in dimension {-1 - len(done) - before}"), *done)
        one, other = one[:-1], other[:-1]
    return (one or other) + done


def _require_aligned(one: Shape, other: Shape) -> None:
    """`[*lead, d]` and `[*lead]` would need the last of `*lead` to be `d`."""
    for ending, longer in ((one, other), (other, one)):
        run, size = ending[-1], longer[-1]
        if isinstance(run, Run) and run.name and run in longer and not isinstance(size, Run) and differs(size, 1):
            raise ShapeError(f"the last size of {run} and {size} do not broadcast")


def _after_run(shape: Shape) -> Sizes:
    run = run_in(shape)
    return fixed(shape if run is None else shape[run + 1 :])


def require_fit(shape: Shape, target: Shape, what: str) -> None:
    """`shape` must broadcast to `target`, which cannot grow."""
    same_run = run_in(shape) == 0 and shape[0] == target[0] != Run() if target else False
    if rank_range(shape)[0] > (len(target) - 1 if same_run else rank_range(target)[1]):
        raise ShapeError(f"{what} {written(shape)} has more dimensions than {written(target)}")
    for size, wanted in zip(_after_run(shape)[::-1], _after_run(target)[::-1]):
        if differs(size, wanted) and differs(size, 1):
            raise ShapeError(f"{what} {written(shape)} does not broadcast to {written(target)}")


def require_dtype(tensor: TensorFact, what: str, wanted: str, *names: str) -> None:
    """`wanted` says in words what `names` are, which default to that one word."""
    if not tensor.may_be(*(names or [wanted])):
        raise DtypeMismatch(f"{what} must be {wanted}, but is {tensor.dtype}")


def require_same_dtype(tensor: TensorFact, target: TensorFact, what: str) -> None:
    if target.dtype:
        require_dtype(tensor, what, f"{target.dtype} too", target.dtype)
