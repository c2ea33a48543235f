"""The quantised operators without packed weights. Each is a floating one, between dequantising and quantising."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.declaration import operator
from ndscript.runtime.dispatch.traits import Aliasing
from ndscript.runtime.operators.quantized.tensors import (
    Quantized,
    activations,
    floating,
    from_reals,
    from_steps,
    quantized,
)

_OUTPUT = "float output_scale, int output_zero_point"
_NORMS = "Tensor? weight, Tensor? bias"


def _broadcast_bytes(one: Array, other: Array, *rest: Any) -> int:
    sizes = zip((1,) * other.ndim + one.shape, (1,) * one.ndim + other.shape)
    return 4 * int(np.prod([max(pair) for pair in sizes], dtype=object))


def _binary(name: str, has_relu: bool, one: Array, other: Array, scale: float, zero_point: int) -> Quantized:
    left, right = activations(one), activations(other)
    if left.integers.dtype != right.integers.dtype:
        raise RuntimeError(f"the operands of a quantised {name} must have one dtype")
    if name == "add":
        reals = floating("add", "Tensor")(left.dequantize(), right.dequantize(), 1)
        return from_reals(reals, scale, zero_point, left.integers.dtype, has_relu)
    products = floating(name, "Tensor" * (name == "mul"))(left.steps(), right.steps())
    return from_steps(
        products * product_factor(left.scale, right.scale, scale), scale, zero_point, left.integers.dtype, has_relu
    )


def product_factor(one: float, other: float, result: float) -> np.float32:
    return np.float32(one) * np.float32(other) * (np.float32(1) / np.float32(result))


def _add_number(tensor: Quantized, number: float) -> Quantized:
    """It moves the zero point, and widens the scale only where that would leave the range."""
    limits, scale, shift = np.iinfo(tensor.integers.dtype), tensor.scale, round(number / tensor.scale)
    zero_point = tensor.zero_point - shift
    if limits.min <= zero_point <= limits.max:
        return quantized(tensor.integers.copy(), scale, zero_point, None)
    wider = (max(limits.max, zero_point) - min(limits.min, zero_point)) / (limits.max - limits.min) * scale
    steps = (tensor.steps() + np.float32(shift)) * np.float32(scale / wider)
    return from_steps(steps, wider, limits.min if zero_point < limits.min else limits.max, tensor.integers.dtype)


def _multiply_by_number(tensor: Quantized, number: float) -> Quantized:
    integers, limits = tensor.integers, np.iinfo(tensor.integers.dtype)
    if not number:
        return quantized(np.zeros_like(integers), 1.0, 0, None)
    if number > 0:
        return quantized(integers.copy(), tensor.scale * number, tensor.zero_point, None)
    return quantized(np.asarray(~integers), tensor.scale * -number, limits.max + limits.min - tensor.zero_point, None)


def _with_number(apply: Callable[[Quantized, float], Quantized], has_relu: bool, one: Any, other: Any) -> Quantized:
    tensor, number = (one, other) if isinstance(one, np.ndarray) else (other, one)
    result = apply(activations(tensor), float(number))
    if has_relu:
        np.maximum(result.integers, result.zero_point, out=result.integers)
    return result


def _concatenate(has_relu: bool, tensors: list[Array], dim: int, scale: float | None, zero_point: int | None) -> Array:
    parts = [activations(tensor) for tensor in tensors]
    reals = floating("cat")([part.dequantize() for part in parts], dim)
    scale, zero_point = (
        parts[0].scale if scale is None else scale,
        parts[0].zero_point if zero_point is None else zero_point,
    )
    return from_reals(reals, scale, zero_point, parts[0].integers.dtype, has_relu)


def _declare(schema: str, compute: Callable[..., Array], has_relu: bool = False) -> None:
    """`compute` gets the arguments but for those of `_OUTPUT`."""
    place = schema.partition(_OUTPUT)[0].count(",")

    @operator(f"quantized::{schema} -> Tensor", gives_sealed=True)
    def apply(*arguments: Any) -> Quantized:
        given = [item.dequantize() if isinstance(item, Quantized) else item for item in arguments]
        reals = compute(*given[:place], *given[place + 2 :])
        dtype = activations(arguments[0]).integers.dtype
        return from_reals(reals, arguments[place], arguments[place + 1], dtype, has_relu)


def _batch_norm(tensor: Array, weight: Any, bias: Any, mean: Array, variance: Array, eps: float) -> Any:
    return floating("batch_norm")(tensor, weight, bias, mean, variance, False, 0.0, eps, False)


for _relu in ("", "_relu"):
    for _name, _by_number in (("add", _add_number), ("mul", _multiply_by_number)):
        operator(
            f"quantized::{_name}{_relu}(Tensor qa, Tensor qb, float scale, int zero_point) -> Tensor qc",
            gives_sealed=True,
            result_bytes=_broadcast_bytes,
        )(partial(_binary, _name, bool(_relu)))
        operator(
            f"quantized::{_name}{_relu}.Scalar(Tensor qa, Scalar b) -> Tensor qc",
            f"quantized::{_name}{_relu}.Scalar2(Scalar b, Tensor qa) -> Tensor qc",
            f"quantized::{_name}_scalar{_relu}(Tensor qa, Scalar b) -> Tensor qc",
            gives_sealed=True,
        )(partial(_with_number, _by_number, bool(_relu)))
    operator(
        f"quantized::cat{_relu}(Tensor[] qx, int dim, float? scale, int? zero_point) -> Tensor", gives_sealed=True
    )(partial(_concatenate, bool(_relu)))
    for _rank in ("", "1d", "2d", "3d"):
        _schema = f"batch_norm{_rank}{_relu}(Tensor qx, {_NORMS}, Tensor mean, Tensor var, float eps, {_OUTPUT})"
        _declare(_schema, _batch_norm, bool(_relu))

operator("quantized::matmul(Tensor qa, Tensor qb, float scale, int zero_point) -> Tensor qc", gives_sealed=True)(
    partial(_binary, "matmul", False)
)
_declare(f"hardswish(Tensor input, {_OUTPUT})", lambda x: floating("hardswish")(x))
_declare(f"sigmoid(Tensor qx, {_OUTPUT})", lambda x: floating("sigmoid")(x))
_declare(f"softmax(Tensor qx, int dim, {_OUTPUT})", lambda x, dim: floating("softmax", "int")(x, dim, None))
_declare(f"prelu(Tensor qx, Tensor weight, {_OUTPUT})", lambda *given: floating("prelu")(*given))
_declare(f"celu(Tensor self, {_OUTPUT}, Scalar alpha=1)", lambda *given: floating("celu")(*given))
_declare(
    f"elu(Tensor self, {_OUTPUT}, Scalar alpha=1, Scalar scale=1, Scalar input_scale=1)",
    lambda *given: floating("elu")(*given),
)
_declare(
    f"leaky_relu(Tensor qx, Scalar negative_slope, bool inplace, {_OUTPUT})",
    lambda x, slope, _: floating("leaky_relu")(x, slope),
)
_declare(
    f"layer_norm(Tensor input, int[] normalized_shape, {_NORMS}, float eps, {_OUTPUT})",
    lambda *given: floating("layer_norm")(*given, False),
)
_declare(
    f"group_norm(Tensor input, int num_groups, {_NORMS}, float eps, {_OUTPUT})",
    lambda *given: floating("group_norm")(*given, False),
)
_declare(
    f"instance_norm(Tensor input, {_NORMS}, float eps, {_OUTPUT})",
    lambda x, weight, bias, eps: floating("instance_norm")(x, weight, bias, None, None, True, 0.0, eps, False),
)


@operator(
    "quantized::relu6(Tensor qx, bool inplace=False) -> Tensor",
    gives_sealed=True,
    aliasing=Aliasing.FIRST,
    writes=(0,),
)
def relu6(tensor: Array, in_place: bool) -> Any:
    return floating("relu6_" if in_place else "relu6")(activations(tensor))
