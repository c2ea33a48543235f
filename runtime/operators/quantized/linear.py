"""Quantised linear layers. A dynamic one quantises its input at each call, as torch's x86 engine does."""

from functools import partial
from typing import Any

import numpy as np

from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.declaration import family, operator
from ndscript.runtime.dispatch.traits import Aliasing
from ndscript.runtime.operators.quantized.packed import Packed, checked_bias, checked_weight, require_stored, rescaling
from ndscript.runtime.operators.quantized.tensors import Quantized, activations, from_steps
from ndscript.typesys import types

_BLOCK = 1 << 18  # How many weights are widened at a time: they fit the cache, and never exist as floats all at once.
SMALLEST_SCALE, _LARGEST_HALF = 6.1e-5, 65504.0

family(inspects=())  # Packed weights have no methods that a script could define.


class PackedLinear(Packed):
    """The weight is quantised to int8, or is float16."""

    name = "__torch__.torch.classes.quantized.LinearPackedParamsBase"
    state_type = types.TupleType([types.TENSOR, types.OptionalType(types.TENSOR)])

    def __init__(self, weight: Any, bias: Any) -> None:
        if not isinstance(weight, np.ndarray) or weight.ndim != 2:
            raise RuntimeError("the weight of a quantised linear layer must be a matrix")
        self.bias = checked_bias(bias, len(weight))
        if isinstance(weight, Quantized):
            self.weight = checked_weight(weight, "int8", 2)
        else:
            require_stored(weight)
            self.weight = np.clip(weight, -_LARGEST_HALF, _LARGEST_HALF).astype(np.float16)

    def restore(self, state: Any) -> None:
        if type(state) is not tuple or len(state) != 2:
            raise RuntimeError("the state of a quantised linear layer is no weight and bias")
        PackedLinear.__init__(self, *state)

    def state(self) -> tuple[Array, Array | None]:
        return self.weight if isinstance(self.weight, Quantized) else self.weight.astype(np.float32), self.bias


def _require_kind(weight: Array, integers: bool) -> None:
    if isinstance(weight, Quantized) != integers:
        raise RuntimeError(f"this operator needs weights that are {'quantised to int8' if integers else 'floating'}")


def _quantised_input(rows: Array, reduce_range: bool) -> tuple[Array, np.float32]:
    """The steps that each element lies from the zero point, and the size of a step."""
    top = 127 if reduce_range else 255
    low, high = float(rows.min(initial=0)), float(rows.max(initial=0))
    if not low <= high:
        raise RuntimeError("the input of a quantised layer holds NaN")
    scale = (high - low) / top or 0.1
    if scale < SMALLEST_SCALE:
        low, scale = low * SMALLEST_SCALE / scale, SMALLEST_SCALE
    zero = np.float32(np.clip(np.rint(-low / scale), 0, top))
    steps: Array = np.clip(np.rint(rows * (np.float32(1) / np.float32(scale)) + zero), 0, 255) - zero
    return steps, np.float32(scale)


def _product(rows: Array, weight: Array) -> Array:
    result = np.empty((len(rows), len(weight)), np.float32)
    step = max(_BLOCK // max(weight.shape[1], 1), 64)
    for start in range(0, len(weight), step):
        np.matmul(rows, weight[start : start + step].astype(np.float32).T, out=result[:, start : start + step])
    return result


def _rows(tensor: Array, weight: Array) -> Array:
    if tensor.ndim < 2 or tensor.shape[-1] != weight.shape[1]:
        wanted = f"at least 2 dimensions, the last of size {weight.shape[1]}"
        raise RuntimeError(f"this quantised linear layer takes {wanted}, not {list(tensor.shape)}")
    return tensor.reshape(int(np.prod(tensor.shape[:-1])), weight.shape[1])


def _sums(steps: Array, weight: Quantized) -> Array:
    result = _product(steps, weight.integers)
    if weight.zero_points.any():
        result -= steps.sum(1, keepdims=True) * weight.zero_points.astype(np.float32)
    return result


def _static(has_relu: bool, tensor: Array, packed: PackedLinear, scale: float, zero_point: int) -> Quantized:
    source, weight = activations(tensor), packed.weight
    _require_kind(weight, integers=True)
    sums, (offset, factor) = _sums(_rows(source.steps(), weight), weight), rescaling(packed, source.scale, scale)
    steps = ((sums + offset) * factor).reshape(*source.shape[:-1], len(weight))
    return from_steps(steps, scale, zero_point, source.integers.dtype, has_relu)


def _result_bytes(tensor: Array, packed: PackedLinear, *rest: Any) -> int:
    return 4 * len(packed.weight) * int(np.prod(tensor.shape[:-1], dtype=object))


def linear(tensor: Array, packed: PackedLinear, reduce_range: bool = False) -> Array:
    weight = packed.weight
    if tensor.dtype != np.float32:
        raise RuntimeError(f"a quantised linear layer takes float32, not {tensor.dtype}")
    rows = _rows(tensor, weight)
    if isinstance(weight, Quantized):
        steps, scale = _quantised_input(rows, reduce_range)
        result = _sums(steps, weight)
        result *= scale * weight.scales.astype(np.float32)
    else:
        result = _product(rows, weight)
    if packed.bias is not None:
        result += packed.bias
    return result.reshape(*tensor.shape[:-1], weight.shape[0])


def _declare(suffix: str, integers: bool) -> None:
    def pack(weight: Array, bias: Array | None) -> PackedLinear:
        _require_kind(weight, integers)
        return PackedLinear(weight, bias)

    def apply(tensor: Array, packed: PackedLinear, reduce_range: bool = False) -> Array:
        _require_kind(packed.weight, integers)
        return linear(tensor, packed, reduce_range)

    def unpack(packed: PackedLinear) -> tuple[Array, Array | None]:
        weight, bias = packed.unpacked()
        return weight if isinstance(weight, Quantized) else weight.astype(np.float32), bias

    inputs = f"(Tensor X, {PackedLinear.name} W_prepack{', bool reduce_range=False' * integers}) -> Tensor Y"
    declare = partial(operator, aliasing=Aliasing.NONE, result_bytes=_result_bytes)
    declare(f"quantized::linear_dynamic{suffix}{inputs}")(apply)
    declare(f"quantized::linear_relu_dynamic{suffix}{inputs}")(lambda *given: np.maximum(apply(*given), 0))
    operator(f"quantized::linear_prepack{suffix}(Tensor W, Tensor? B=None) -> {PackedLinear.name} W_prepack")(pack)
    operator(
        f"quantized::linear_unpack{suffix}({PackedLinear.name} W_prepack) -> (Tensor W_origin, Tensor? B_origin)",
        gives_sealed=True,
    )(unpack)


_declare("", integers=True)
_declare("_fp16", integers=False)
for _relu in ("", "_relu"):
    operator(
        f"quantized::linear{_relu}(Tensor X, {PackedLinear.name} W_prepack, float Y_scale_i, int Y_zero_point_i)"
        " -> Tensor Y",
        gives_sealed=True,
        aliasing=Aliasing.NONE,
        result_bytes=_result_bytes,
    )(partial(_static, bool(_relu)))
