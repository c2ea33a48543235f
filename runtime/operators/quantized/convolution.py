"""Quantised convolutions. One of one dimension is packed as one of two, with a single row."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np

from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.declaration import family, operator
from ndscript.runtime.dispatch.traits import Aliasing
from ndscript.runtime.operators.quantized.packed import Packed, checked_bias, checked_weight, rescaling
from ndscript.runtime.operators.quantized.tensors import Quantized, activations, floating, from_steps, require_quantized
from ndscript.typesys import types
from ndscript.typesys.types import TENSOR, ListType

_MOST = 2**15 - 1  # torch saves the settings as int16.

family(inspects=())  # Packed weights have no methods that a script could define.


class PackedConvolution(Packed):
    rank: ClassVar[int]
    state_type = types.TupleType([types.STR, ListType(TENSOR), ListType(types.OptionalType(TENSOR))])

    def pack(self, weight: Any, bias: Any, settings: Sequence[Any]) -> None:
        """`settings` are in the order of a state."""
        rank = self.rank
        if len(settings) != 4 * rank + 2 or not all(
            type(number) is int and 0 <= number <= _MOST for number in settings
        ):
            raise RuntimeError(f"a quantised convolution needs settings from 0 to {_MOST} for each of its axes")
        per_axis = (list(settings[start : start + rank]) for start in range(0, 4 * rank, rank))
        self.stride, self.padding, self.dilation, self.output_padding = per_axis
        self.groups, self.is_transposed = settings[-2], bool(settings[-1] & 1)
        self.weight = checked_weight(weight, "int8", rank + 2, self.is_transposed)
        if 0 in (*self.stride, *self.dilation, self.groups, *weight.shape) or len(weight) % self.groups:
            raise RuntimeError("the stride, dilation or groups of a quantised convolution do not suit its weight")
        if self.is_transposed and self.groups > 1 and weight.axis is not None:
            raise RuntimeError("a transposed convolution in groups must be quantised by tensor, not by channel")
        self.outputs = weight.shape[1] * self.groups if self.is_transposed else len(weight)
        self.bias = checked_bias(bias, self.outputs)

    def restore(self, state: Any) -> None:
        match state:
            case ("2", [np.ndarray(shape=(11 | 15,)) as given, weight], [bias]) if type(given) is np.ndarray:
                self.pack(weight, bias, given.tolist()[1:])
            case (int(3), [_, *settings], [_, weight, bias]):
                self.pack(weight, bias, settings)
            case _:
                raise RuntimeError("the state of a quantised convolution has a form that ndscript does not know")

    def state(self) -> tuple[Any, ...]:
        settings = *self.stride, *self.padding, *self.dilation, *self.output_padding, self.groups, self.is_transposed
        return "2", [np.array([self.rank, *settings], np.int16), self.weight], [self.bias]

    def sums(self, steps: Array) -> Array:
        settings = self.stride, self.padding, self.dilation, self.is_transposed, self.output_padding, self.groups
        return floating("convolution")(steps, self.weight.steps(), None, *settings)  # type: ignore[no-any-return]


class PackedConvolution2d(PackedConvolution):
    name, rank = "__torch__.torch.classes.quantized.Conv2dPackedParamsBase", 2


class PackedConvolution3d(PackedConvolution):
    name, rank = "__torch__.torch.classes.quantized.Conv3dPackedParamsBase", 3


def _convolve(rank: int, has_relu: bool, tensor: Array, packed: PackedConvolution, *rest: Any) -> Quantized:
    source, (scale, zero_point) = activations(tensor), rest[-2:]
    if source.ndim != rank + 2:
        raise RuntimeError(f"this quantised convolution takes {rank + 2} dimensions, not {list(source.shape)}")
    sums = packed.sums(source.steps()[:, :, None] if rank == 1 else source.steps())
    offset, factor = (part.reshape(-1, *[1] * packed.rank) for part in rescaling(packed, source.scale, scale))
    sums += offset
    sums *= factor
    return from_steps(sums.squeeze(2) if rank == 1 else sums, scale, zero_point, source.integers.dtype, has_relu)


def _result_bytes(tensor: Array, packed: PackedConvolution, *rest: Any) -> int:
    """At most, of the floating sums."""
    sizes = (1, *tensor.shape[2:])[-packed.rank :]
    count: int = 4 * packed.outputs * (tensor.shape or (1,))[0]
    for axis, size in enumerate(sizes):
        step, reach = packed.stride[axis], packed.dilation[axis] * packed.weight.shape[2 + axis]
        count *= size * step + 2 * reach if packed.is_transposed else (size + 2 * packed.padding[axis]) // step + 1
    return count


def _declare(rank: int, is_transposed: bool) -> None:
    kind = PackedConvolution3d if rank == 3 else PackedConvolution2d
    name = f"quantized::conv{'_transpose' * is_transposed}{rank}d"
    settings = f"int[] stride, int[] padding, {'int[] output_padding, ' * is_transposed}int[] dilation, int groups"

    @operator(f"{name}_prepack(Tensor weight, Tensor? bias, {settings}) -> {kind.name}")
    def pack(weight: Array, bias: Array | None, stride: list[int], padding: list[int], *rest: Any) -> PackedConvolution:
        *extra, dilation, groups = rest
        lists = [stride, padding, dilation, extra[0] if extra else [0] * rank]
        if rank == 1:
            weight = require_quantized(weight)
            weight = weight.like(weight.integers[:, :, None]) if weight.ndim == 3 else weight
            lists = [[neutral, *given[:1]] for neutral, given in zip((1, 0, 1, 0), lists)]
        packed = kind()
        packed.pack(weight, bias, [*(number for given in lists for number in given), groups, int(is_transposed)])
        return packed

    results = "(Tensor unpacked_weights, Tensor? B_origin)"

    @operator(f"{name}_unpack({kind.name} packed_weights) -> {results}", gives_sealed=True)
    def unpack(packed: PackedConvolution) -> tuple[Array, Array | None]:
        weight, bias = packed.unpacked()
        return weight.like(weight.integers.squeeze(2)) if rank == 1 else weight, bias

    output = "float output_scale, int output_zero_point) -> Tensor"
    for suffix in ("",) if is_transposed else ("", "_relu"):
        schemas = [f"(Tensor qx, {kind.name} packed_weight, {output}"]
        if rank > 1 and not is_transposed:  # The old form repeats the settings, which torch ignores.
            schemas = [f".new{schemas[0]}", f"(Tensor qx, {kind.name} weight, {settings}, {output}"]
        named = (name + suffix + schema for schema in schemas)
        operator(*named, gives_sealed=True, aliasing=Aliasing.NONE, result_bytes=_result_bytes)(
            partial(_convolve, rank, bool(suffix))
        )


for _rank in (1, 2, 3):
    _declare(_rank, is_transposed=False)
    _declare(_rank, is_transposed=True)
