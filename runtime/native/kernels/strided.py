"""Where a tensor's elements will lie when a plan runs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ndscript.runtime.native.kernels.sizes import Shape, Size, count_of, example_of
from ndscript.runtime.native.kinds import ELEMENTS
from ndscript.runtime.native.machine.assembly import BYTE, I16

# Only the rules for quantised tensors use the small ones. They know that a byte is always read as signed.
STORED_ELEMENTS = {**ELEMENTS, "uint8": BYTE, "int8": BYTE, "int16": I16}
Order = tuple[int, ...]  # The axes, from the one with the longest stride to the one with the shortest.


@dataclass(eq=False)
class Buffer:
    """The elements of the array in a plan's `variable`, or those at an `address`, or else `size` bytes of its own."""

    size: Size = 0
    variable: str = ""
    address: int = 0


class Address(NamedTuple):
    buffer: Buffer
    offset: Size


@dataclass(frozen=True, eq=False)
class Strided:
    """As in numpy, the offset and the strides are in bytes. An axis of size 1 may have any stride."""

    buffer: Buffer
    dtype: str
    shape: Shape
    strides: Shape
    offset: Size = 0

    @property
    def address(self) -> Address:
        return Address(self.buffer, self.offset)

    @property
    def element(self) -> str:
        return STORED_ELEMENTS[self.dtype]

    @property
    def width(self) -> int:
        return np.dtype(self.dtype).itemsize

    @property
    def order(self) -> Order:
        """An axis along which it does not move stays behind the one before it."""
        moving = [
            axis for axis, size in enumerate(self.shape) if example_of(size) > 1 and example_of(self.strides[axis])
        ]
        order = sorted(moving, key=lambda axis: -abs(example_of(self.strides[axis])))
        for axis in range(len(self.shape)):
            if axis not in moving:
                order.insert(order.index(axis - 1) + 1 if axis else 0, axis)
        return tuple(order)

    def is_dense_along(self, axis: int) -> bool:
        return self.shape[axis] == 1 or self.strides[axis] == self.width

    def permuted(self, axes: Sequence[int]) -> Strided:
        return replace(self, shape=picked(self.shape, axes), strides=picked(self.strides, axes))

    def sliced(self, axis: int, start: Size, length: Size, step: Size = 1) -> Strided:
        stride = self.strides[axis]
        shape, strides = with_item(self.shape, axis, length), with_item(self.strides, axis, stride * step)
        return replace(self, shape=shape, strides=strides, offset=self.offset + start * stride)

    def expanded(self, shape: Shape) -> Strided:
        own = tuple(0 if size == 1 else stride for size, stride in zip(self.shape, self.strides))
        return replace(self, shape=shape, strides=(0,) * (len(shape) - len(own)) + own)

    def reshaped(self, shape: Shape) -> Strided | None:
        """None where that needs a copy."""
        runs, (steps,) = merged(self.shape, [self.strides])
        strides: list[Size] = []
        taken: Size = 1  # Of the last run that is left.
        for size in reversed(shape):
            strides.append(0 if size == 1 else steps[-1] * taken)
            if size != 1 and (taken := taken * size) >= runs[-1]:
                if taken != runs.pop():
                    return None
                taken, steps = 1, steps[:-1]
        return replace(self, shape=shape, strides=tuple(reversed(strides)))


def picked(sizes: Shape, axes: Sequence[int]) -> Shape:
    return tuple(sizes[axis] for axis in axes)


def with_item(sizes: Shape, axis: int, size: Size) -> Shape:
    return (*sizes[:axis], size, *sizes[axis:][1:])


def in_rows(rank: int) -> Order:
    return tuple(range(rank))


def channels_last(rank: int) -> Order:
    return (0, *range(2, rank), 1)


def dense(dtype: str, shape: Shape, order: Order | None = None, variable: str = "") -> Strided:
    """In a new buffer."""
    strides: list[Size] = [0] * len(shape)
    size: Size = np.dtype(dtype).itemsize
    for axis in reversed(in_rows(len(shape)) if order is None else order):
        strides[axis], size = size, size * shape[axis]
    return Strided(Buffer(size, variable), dtype, shape, tuple(strides))


def merged(shape: Shape, strides: Sequence[Shape]) -> tuple[list[Size], list[list[Size]]]:
    """The fewest axes that walk several tensors as these do."""
    sizes, steps = list[Size](), [list[Size]() for _ in strides]
    for axis, size in enumerate(shape):
        if size == 1:
            continue
        joins = bool(sizes) and all(found[-1] == given[axis] * size for found, given in zip(steps, strides))
        sizes.append(count_of([sizes.pop(), size]) if joins else size)
        for found, given in zip(steps, strides):
            found[len(found) - joins :] = [given[axis]]
    return sizes, steps


def padded(sizes: Sequence[Size], rank: int, filler: int) -> Shape:
    return (*[filler] * (rank - len(sizes)), *sizes)
