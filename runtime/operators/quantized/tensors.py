"""Quantised tensors: making them, asking about them, and the way through ordinary operators."""

from collections.abc import Callable, Sequence
from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np

from ndscript.runtime.core.values import Array, Sealed
from ndscript.runtime.dispatch.declaration import operator
from ndscript.runtime.dispatch.table import Table
from ndscript.runtime.dispatch.traits import Aliasing, Quantised
from ndscript.typesys.dtypes import CODES, DType

# The dtype of the stored integers, by the code of the quantised dtype.
STORED = {CODES["qint8"]: "int8", CODES["quint8"]: "uint8", CODES["qint32"]: "int32"}
# The results of these have a scale of their own, and a zero point that is so far above the lowest integer.
_FIXED_RANGES = {"aten::sigmoid": (1 / 256, 0), "aten::hardsigmoid": (1 / 256, 0), "aten::tanh": (1 / 128, 128)}
# The others round a tie to an even number of steps.
TIES_TO_EVEN_INTEGERS = (
    "aten::mean",
    "aten::adaptive_avg_pool2d",
    "aten::_adaptive_avg_pool2d",
    "aten::upsample_bilinear2d",
)
_NAN = np.array(np.nan, np.float32)


class Quantized(Sealed):
    """Stands for `(integers - zero_points) * scales`."""

    integers: Array
    scales: Array  # float64: one, or one for each index along `axis`.
    zero_points: Array  # int64, or float32 in an embedding.
    axis: int | None

    refusal = "this operator does not take a quantised tensor: call dequantize() first"

    def __reduce__(self) -> tuple[Any, ...]:
        return quantized, (self.integers, self.scales, self.zero_points, self.axis)

    def __deepcopy__(self, memo: object) -> "Quantized":
        return quantized(self.integers.copy("K"), self.scales, self.zero_points, self.axis)

    def __repr__(self) -> str:
        return f"<quantised tensor {self.integers.dtype}{list(self.shape)}>"

    __str__ = __repr__

    @property
    def code(self) -> int:
        """Of the dtype that scripts see."""
        return next(code for code, name in STORED.items() if name == self.integers.dtype.name)

    @property
    def scale(self) -> float:
        return float(activations(self).scales)

    @property
    def zero_point(self) -> int:
        return int(activations(self).zero_points)

    def like(self, integers: Array) -> "Quantized":
        return quantized(integers, self.scales, self.zero_points, self.axis)

    def steps(self) -> Array:
        """How far each element lies from its zero point, as float32."""
        result = self.integers.astype(np.float32)
        if self.zero_points.any():
            result -= _along(self.zero_points, self.axis, self.ndim)
        return result

    def dequantize(self) -> Array:
        result = self.steps()
        result *= _along(self.scales, self.axis, self.ndim)
        return result

    def through(self, name: str, form: Quantised, kernel: Callable[..., Any], arguments: Sequence[Any]) -> Any:
        (first, *rest), dtype = arguments, self.integers.dtype
        if form is Quantised.INTEGERS:
            moved = kernel((self if name in ("aten::clone", "aten::detach") else activations(self)).integers, *rest)
            if isinstance(moved, list):
                return [*map(self.like, moved)]
            return self if moved is self.integers else self.like(moved)
        scale, zero_point = result_range(name, self.scale, self.zero_point, dtype)
        if name in TIES_TO_EVEN_INTEGERS:
            result = from_steps(
                np.rint(kernel(self.steps(), *rest) + zero_point) - zero_point, scale, zero_point, dtype
            )
        elif form is Quantised.STEPS:
            result = from_steps(kernel(self.steps(), *rest), scale, zero_point, dtype)
        else:
            reals = self.dequantize() if first is self else [activations(item).dequantize() for item in first]
            result = from_reals(kernel(reals, *rest), scale, zero_point, dtype)
        if not name.endswith("_"):
            return result
        self.integers[...], self.scales, self.zero_points = result.integers, result.scales, result.zero_points
        return self


def result_range(name: str, scale: float, zero_point: int, dtype: DType) -> tuple[float, int]:
    """The scale and the zero point that an ordinary operator gives."""
    if fixed := _FIXED_RANGES.get(name.removesuffix("_")):
        return fixed[0], np.iinfo(dtype).min + fixed[1]
    return scale, zero_point


def _along(numbers: Array, axis: int | None, rank: int) -> Array:
    return numbers.astype(np.float32).reshape([-1 if each == axis else 1 for each in range(rank)])


@cache
def floating(name: str, overload: str = "") -> Callable[..., Any]:
    """One of the ordinary operators, with its checks. Its module is imported only now."""
    return next(found.call for found in Table().overloads(f"aten::{name}") if found.overload == overload)


def quantized(integers: Array, scales: Any, zero_points: Any, axis: int | None) -> Quantized:
    # Its `base` leads to the integers, so that limits count those.
    interface = {**_NAN.__array_interface__, "shape": integers.shape, "strides": (0,) * integers.ndim}
    interface["data"] = interface["data"][0], True
    result = np.asarray(SimpleNamespace(__array_interface__=interface, base=integers)).view(Quantized)
    result.integers, result.axis, result.scales = integers, axis, np.asarray(scales, np.float64)
    result.zero_points = np.asarray(zero_points, np.float32 if np.asarray(zero_points).dtype.kind == "f" else np.int64)
    if axis is not None and not 0 <= axis < integers.ndim:
        raise RuntimeError(f"a tensor of {integers.ndim} dimensions cannot be quantised along axis {axis}")
    if not result.scales.shape == result.zero_points.shape == (() if axis is None else (integers.shape[axis],)):
        raise RuntimeError("a quantised tensor needs one scale and one zero point, or one of each for every channel")
    return result


def require_quantized(tensor: Array) -> Quantized:
    if not isinstance(tensor, Quantized):
        raise RuntimeError("expected a quantised tensor")
    return tensor


def activations(tensor: Array) -> Quantized:
    if not isinstance(tensor, Quantized) or tensor.axis is not None:
        raise RuntimeError("expected a quantised tensor with one scale and one zero point")
    return tensor


def _integers(steps: Array, zero_points: Any, dtype: DType, has_relu: bool = False) -> Array:
    """It overwrites `steps`. NaN becomes the highest integer."""
    limits, steps = np.iinfo(dtype), np.asarray(steps, np.float32 if dtype.itemsize == 1 else np.float64)
    if np.min(zero_points, initial=0) < limits.min or np.max(zero_points, initial=0) > limits.max:
        raise RuntimeError(f"a zero point of q{dtype} must be from {limits.min} to {limits.max}")
    np.rint(steps, out=steps)
    steps += zero_points
    np.fmin(steps, limits.max, out=steps)
    np.maximum(steps, zero_points if has_relu else limits.min, out=steps)
    return steps.astype(dtype)


def from_steps(steps: Array, scale: float, zero_point: int, dtype: DType, has_relu: bool = False) -> Quantized:
    """It overwrites `steps`."""
    return quantized(_integers(steps, zero_point, dtype, has_relu), scale, zero_point, None)


def from_reals(reals: Array, scale: float, zero_point: int, dtype: DType, has_relu: bool = False) -> Quantized:
    return from_steps(reals * (np.float32(1) / np.float32(scale)), scale, zero_point, dtype, has_relu)


def _stored_dtype(tensor: Array, code: int) -> DType:
    if code not in STORED:
        raise NotImplementedError("a tensor can be quantised to quint8, qint8 or qint32 only")
    if tensor.dtype != np.float32:
        raise RuntimeError(f"only float32 can be quantised, not {tensor.dtype}")
    return np.dtype(STORED[code])


@operator(
    "quantize_per_tensor(Tensor self, float scale, int zero_point, ScalarType dtype) -> Tensor",
    "quantize_per_tensor.tensor_qparams(Tensor self, Tensor scale, Tensor zero_point, ScalarType dtype) -> Tensor",
    gives_sealed=True,
)
def quantize_per_tensor(tensor: Array, scale: Any, zero_point: Any, code: int) -> Quantized:
    if np.size(scale) != 1 or np.size(zero_point) != 1:
        raise RuntimeError("quantize_per_tensor takes one scale and one zero point")
    scale, zero_point = float(np.asarray(scale).item()), int(np.asarray(zero_point).item())
    return from_reals(tensor, scale, zero_point, _stored_dtype(tensor, code))


@operator(
    "quantize_per_channel(Tensor self, Tensor scales, Tensor zero_points, int axis, ScalarType dtype) -> Tensor",
    gives_sealed=True,
)
def quantize_per_channel(tensor: Array, scales: Array, zero_points: Array, axis: int, code: int) -> Quantized:
    result = quantized(np.empty(tensor.shape, _stored_dtype(tensor, code)), scales.copy(), zero_points.copy(), axis)
    steps, zeros = tensor * (1 / _along(scales, axis, tensor.ndim)), _along(zero_points, axis, tensor.ndim)
    steps, whole = (steps + zeros, 0) if zero_points.dtype.kind == "f" else (steps, zeros)
    result.integers[...] = _integers(steps, whole, result.integers.dtype)
    return result


operator("q_scale(Tensor self) -> float")(lambda tensor: activations(tensor).scale)
operator("q_zero_point(Tensor self) -> int")(lambda tensor: activations(tensor).zero_point)


@operator("dequantize.self(Tensor self) -> Tensor", aliasing=Aliasing.FIRST)
def dequantize(tensor: Array) -> Array:
    return tensor.dequantize() if isinstance(tensor, Quantized) else tensor.astype(np.float32, copy=False)


operator("int_repr(Tensor self) -> Tensor")(lambda tensor: require_quantized(tensor).integers.copy())
