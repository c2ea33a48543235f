"""What the layers share: their sets of dtypes, checks on their operands, and quick broadcasting."""

from collections.abc import Callable
from itertools import takewhile
from math import prod

import numpy as np

from ndscript.runtime.core.values import Array
from ndscript.typesys.dtypes import ALL_AND_COMPLEX, FLOATING, HALVES

FLOATS = FLOATING | HALVES
NUMBERS = ALL_AND_COMPLEX | HALVES
_LARGE = 1 << 15
_SHORT_BUFFER, _LONG_ROW = 256, 384


def _row_length(tensor: Array, operand: Array) -> int:
    """How many elements in a row meet the same one of `operand`. A row of its own gains half as much."""
    if operand.ndim == 1 < operand.size:
        return operand.size // 2
    return prod(size for size, _ in takewhile(lambda pair: pair[1] == 1, zip(tensor.shape[::-1], operand.shape[::-1])))


def by_rows(ufunc: Callable[..., Array], tensor: Array, operand: Array, out: Array | None = None) -> Array:
    """Applies a ufunc to a tensor and a much smaller operand, such as one value for each channel.

    numpy copies a broadcast operand into its buffer wherever rows are shorter than that buffer. For rows of
    several hundred elements the copy costs more than it saves, so a large call gets a shorter buffer.
    """
    if tensor.size < _LARGE or _row_length(tensor, operand) < _LONG_ROW:
        return ufunc(tensor, operand, out, order="C")
    with np.errstate():  # Restores the size.
        np.setbufsize(_SHORT_BUFFER)
        return ufunc(tensor, operand, out, order="C")


def with_bias_tap(kernels: Array, bias: Array) -> Array:
    """Kernels of shape `[groups, outputs, taps]`, each with its bias as one more tap. That is to meet a 1."""
    return np.concatenate((kernels, bias.reshape(*kernels.shape[:2], 1)), 2)


def require_rank(name: str, tensor: Array, *ranks: int, role: str = "input") -> None:
    if tensor.ndim not in ranks:
        wanted = " or ".join(f"{rank}D" for rank in ranks)
        raise RuntimeError(f"{name} expects a {wanted} {role}, but got shape {list(tensor.shape)}")


def require_shape(name: str, role: str, tensor: Array, shape: tuple[int, ...]) -> None:
    if tensor.shape != shape:
        raise RuntimeError(f"{name} expects {role} of shape {list(shape)}, but got {list(tensor.shape)}")


def require_expandable(name: str, role: str, tensor: Array, shape: tuple[int, ...]) -> None:
    """`tensor` must broadcast to `shape` without enlarging it."""
    if tensor.ndim > len(shape) or any(size not in (1, full) for size, full in zip(tensor.shape[::-1], shape[::-1])):
        raise RuntimeError(f"{name}: {role} of shape {list(tensor.shape)} does not broadcast to {list(shape)}")
