"""Operators that are linear along each axis of a picture. Run on a unit matrix, one gives its matrix for that axis."""

from collections.abc import Callable
from typing import Any

from ndscript.runtime.autodiff.terms import Term, ops


def _transposed(grad: Term, shape: list[int], rank: int, matrix_of: Callable[[int, Term], Any]) -> Any:
    for axis in range(-rank, 0):
        size = shape[axis]
        matrix = matrix_of(axis, ops.eye(size, dtype=grad.dtype)).reshape([size, grad.shape[axis]])
        grad = (grad.transpose(axis, -1) @ matrix.mT()).transpose(axis, -1)
    return grad


def _only(axis: int, rank: int, value: Any, others: Any) -> list[Any]:
    return [value if place == axis else others for place in range(-rank, 0)]


def upsampled(grad: Term, shape: list[int], name: str, corners: list[bool], scales: list[float | None]) -> Any:
    def matrix_of(axis: int, unit: Term) -> Any:
        rank, size = len(scales), unit.shape[0]
        picture, sizes = unit.reshape([1, size, *_only(axis, rank, size, 1)]), _only(axis, rank, grad.shape[axis], 1)
        return getattr(ops, name)(picture, sizes, *corners, *_only(axis, rank, scales[axis], None))

    return _transposed(grad, shape, len(scales), matrix_of)


def by_factors(grad: Term, shape: list[int], name: str, corners: list[bool], factors: list[float | None] | None) -> Any:
    return upsampled(grad, shape, name, corners, factors or [None] * (len(shape) - 2))


def adaptive_average(grad: Term, shape: list[int], rank: int) -> Any:
    return _transposed(grad, shape, rank, lambda axis, unit: ops.adaptive_avg_pool1d(unit, [grad.shape[axis]]))


def average(grad: Term, shape: list[int], rank: int, window: list[list[int]], flags: list[bool], divisor: Any) -> Any:
    """`window` is the kernel's size, the stride and the padding."""

    def matrix_of(axis: int, unit: Term) -> Any:
        matrix = ops.avg_pool1d(unit, *([sizes[axis]] if sizes[1:] else sizes for sizes in window), *flags)
        return matrix if divisor is None else matrix.sign()

    return _transposed(grad if divisor is None else grad / divisor, shape, rank, matrix_of)
