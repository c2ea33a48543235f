"""How large tensors would be once they are broadcast together."""

from collections.abc import Sequence
from math import prod

from ndscript.runtime.core.values import Array


def broadcast_count(shapes: Sequence[Sequence[int]]) -> int:
    """numpy's own `broadcast_shapes` refuses what could never be allocated."""
    rank = max(map(len, shapes), default=0)
    padded = [(1,) * (rank - len(shape)) + tuple(shape) for shape in shapes]
    if any(len(set(sizes) - {1}) > 1 for sizes in zip(*padded)):
        raise ValueError("the shapes do not broadcast")
    return prod(max(sizes) * (0 not in sizes) for sizes in zip(*padded))


def broadcast_bytes(tensors: Sequence[Array]) -> int:
    return broadcast_count([tensor.shape for tensor in tensors]) * max(
        (tensor.itemsize for tensor in tensors), default=0
    )
