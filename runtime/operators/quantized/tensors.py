"""Quantised tensors, as far as it takes to hold the weights of a layer and to look at them."""

from typing import Any

import numpy as np

from ndscript.runtime.core.values import Array, Sealed
from ndscript.runtime.dispatch.declaration import operator
from ndscript.runtime.dispatch.traits import Aliasing
from ndscript.typesys.dtypes import CODES

# The dtype of the stored integers, by the code of the quantised dtype.
STORED = {CODES["qint8"]: "int8", CODES["quint8"]: "uint8", CODES["qint32"]: "int32"}


class Quantized(Sealed):
    """Stands for `(integers - zero_points) * scales`."""

    integers: Array
    scales: Array  # float64: one, or one for each index along `axis`.
    zero_points: Array
    axis: int | None

    refusal = "ndscript does not compute on quantised tensors: call dequantize() first"

    def __reduce__(self) -> tuple[Any, ...]:
        return quantized, (self.integers, self.scales, self.zero_points, self.axis)

    def __deepcopy__(self, memo: object) -> "Quantized":
        return quantized(self.integers.copy(), self.scales, self.zero_points, self.axis)

    def __repr__(self) -> str:
        return f"<quantised tensor {self.integers.dtype}{list(self.shape)}>"

    __str__ = __repr__

    @property
    def code(self) -> int:
        """Of the dtype that scripts see."""
        return next(code for code, name in STORED.items() if name == self.integers.dtype.name)

    def dequantize(self) -> Array:
        shape = [-1 if axis == self.axis else 1 for axis in range(self.ndim)]
        steps = self.integers.astype(np.float32) - self.zero_points.reshape(shape).astype(np.float32)
        return np.asarray(steps * self.scales.reshape(shape).astype(np.float32))


def quantized(integers: Array, scales: Any, zero_points: Any, axis: int | None) -> Quantized:
    result = np.broadcast_to(np.float32("nan"), integers.shape).view(Quantized)
    result.integers, result.axis = integers, axis
    result.scales, result.zero_points = np.asarray(scales, np.float64), np.asarray(zero_points, np.int64)
    if axis is not None and not 0 <= axis < integers.ndim:
        raise RuntimeError(f"a tensor of {integers.ndim} dimensions cannot be quantised along axis {axis}")
    if not result.scales.shape == result.zero_points.shape == (() if axis is None else (integers.shape[axis],)):
        raise RuntimeError("a quantised tensor needs one scale and one zero point, or one of each for every channel")
    return result


def require_quantized(tensor: Array) -> Quantized:
    if not isinstance(tensor, Quantized):
        raise RuntimeError("expected a quantised tensor")
    return tensor


@operator("dequantize.self(Tensor self) -> Tensor", aliasing=Aliasing.FIRST)
def dequantize(tensor: Array) -> Array:
    return tensor.dequantize() if isinstance(tensor, Quantized) else tensor.astype(np.float32, copy=False)


operator("int_repr(Tensor self) -> Tensor")(lambda tensor: require_quantized(tensor).integers.copy())
