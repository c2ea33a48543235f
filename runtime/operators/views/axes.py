"""Checking the dimensions and sizes that a script gives, where numpy's rules or exceptions are not torch's."""

from collections.abc import Sequence


def axis(dim: int, rank: int) -> int:
    """`dim`, counted from the front. A tensor without dimensions answers to 0 and -1."""
    count = rank or 1
    if -count <= dim < count:
        return dim % count
    raise IndexError(f"Dimension out of range (expected to be in range of [{-count}, {count - 1}], but got {dim})")


def existing_axis(dim: int, rank: int) -> int:
    """The same, for an operator that needs the dimension to be there."""
    if not rank:
        raise IndexError(f"Dimension specified as {dim} but tensor has no dimensions")
    return axis(dim, rank)


def distinct_axes(dims: Sequence[int], rank: int) -> list[int]:
    found = [axis(dim, rank) for dim in dims]
    if len(set(found)) != len(found):
        raise RuntimeError(f"a dimension appears more than once in {list(dims)}")
    return found


def broadcast_shape(*shapes: Sequence[int]) -> tuple[int, ...]:
    result = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for place, size in enumerate(shape, len(result) - len(shape)):
            if size != result[place] and size != 1:
                if result[place] != 1 or size < 0:
                    listed = " and ".join(str(list(shape)) for shape in shapes)
                    raise RuntimeError(f"the shapes {listed} cannot be broadcast together")
                result[place] = size
    return tuple(result)


def resized(shape: tuple[int, ...], dim: int, *sizes: int) -> tuple[int, ...]:
    """`shape`, with `sizes` in the place of dimension `dim`."""
    return (*shape[:dim], *sizes, *shape[dim + 1 :])
