"""The convolution operators: what their arguments mean, and which calls are refused. `correlation` computes them."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.declaration import family, operator
from ndscript.runtime.dispatch.dtype_rules import matching
from ndscript.runtime.dispatch.traits import Kind
from ndscript.runtime.operators import scratch
from ndscript.runtime.operators.layers.common import FLOATS, NUMBERS, require_rank
from ndscript.runtime.operators.layers.correlation import (
    Convolution,
    by_positions,
    correlate,
    correlate_transposed,
    with_bias,
)
from ndscript.runtime.operators.layers.windows import Sizes, Slide, per_axis, slide
from ndscript.runtime.shape_rules import windows as window_rules
from ndscript.typesys.dtypes import COMPLEX

family(kind=Kind.PRODUCT, gives_rows=True, scratch=scratch.convolution)


def _check_channels(name: str, shape: Sizes, weight: Sizes, groups: int, transposed: bool) -> None:
    if len(weight) != len(shape) or len(shape) < 3:
        raise RuntimeError(f"{name}: a weight of shape {list(weight)} does not suit an input of shape {list(shape)}")
    if groups < 1:
        raise RuntimeError(f"{name} expects groups to be positive, but got {groups}")
    if weight[0] < groups or weight[0] % groups or 0 in weight[2:]:
        raise RuntimeError(f"{name}: a weight of shape {list(weight)} cannot be split into {groups} groups of kernels")
    channels = weight[0] if transposed else weight[1] * groups
    if shape[1] != channels:
        raise RuntimeError(
            f"{name}: given groups={groups} and a weight of shape {list(weight)}, expected the input {list(shape)}"
            f" to have {channels} channels, but it has {shape[1]}"
        )
    if 0 in shape[2:] and 0 not in shape[:2]:
        raise RuntimeError(f"{name}: only the batch or the channels may be empty, but the input is {list(shape)}")


def _margins(name: str, padding: Sizes | str, kernel: Sizes, stride: Sizes, dilation: Sizes) -> list[tuple[int, int]]:
    if not isinstance(padding, str):
        return [(each, each) for each in per_axis(name, "padding", padding, len(kernel), 0)]
    if padding == "valid":
        return [(0, 0)] * len(kernel)
    if padding != "same":
        raise RuntimeError(f"{name}: padding is 'valid', 'same' or numbers, not {padding!r}")
    if max(stride) > 1:
        raise RuntimeError(f"{name}: padding='same' is not supported for strided convolutions")
    totals = [(size - 1) * gap for size, gap in zip(kernel, dilation)]
    return [(total // 2, total - total // 2) for total in totals]


def _slides(
    name: str, shape: Sizes, weight: Sizes, stride: Sizes, padding: Sizes | str, dilation: Sizes, groups: int
) -> tuple[Slide, ...]:
    _check_channels(name, shape, weight, groups, transposed=False)
    kernel = weight[2:]
    stride = per_axis(name, "stride", stride, len(kernel), 1)
    dilation = per_axis(name, "dilation", dilation, len(kernel), 1)
    before, after = zip(*_margins(name, padding, kernel, stride, dilation))
    slides = tuple(map(slide, shape[2:], kernel, stride, before, after, dilation))
    if any(along.steps < 1 for along in slides):
        raise RuntimeError(
            f"{name}: the kernel {list(kernel)} with dilation {list(dilation)} is larger than"
            f" the padded input {list(map(sum, zip(shape[2:], before, after)))}"
        )
    return slides


@lru_cache(maxsize=256)
def planned(
    name: str,
    shape: Sizes,
    weight: Sizes,
    biases: Sizes | None,
    stride: Sizes,
    padding: Sizes | str,
    dilation: Sizes,
    groups: int,
) -> Convolution:
    """Checks a call. A model repeats its shapes, and on small tensors the checks would cost more than the product."""
    slides = _slides(name, shape, weight, stride, padding, dilation, groups)
    if 0 in shape:  # Without channels in, torch gives no channels out.
        empty = (shape[0], weight[0] if shape[1] else 0, *(along.steps for along in slides))
        return lambda tensor, weight, bias: np.zeros(empty, tensor.dtype)
    _check_bias(name, biases, weight[0])
    quick = by_positions(shape, weight, slides, groups)
    return quick or (lambda tensor, weight, bias: correlate(tensor, weight, bias, slides, groups))


def _check_bias(name: str, shape: Sizes | None, outputs: int) -> None:
    if shape is not None and shape != (outputs,):
        raise RuntimeError(f"{name} expects a bias of shape [{outputs}], but got {list(shape)}")


@operator(
    "_convolution_mode(Tensor input, Tensor weight, Tensor? bias, SymInt[] stride, str padding, SymInt[] dilation,"
    " SymInt groups) -> Tensor",
    dtypes=NUMBERS,
    result=matching,
    shape=window_rules.convolution(),
    decomposition="layers.convolution(input, weight, bias, stride, padding, dilation, groups)",
)
def _forward(
    tensor: Array,
    weight: Array,
    bias: Array | None,
    stride: Sequence[int],
    padding: Sequence[int] | str,
    dilation: Sequence[int],
    groups: int,
    name: str = "convolution",
) -> Array:
    padding = padding if isinstance(padding, str) else tuple(padding)
    biases = None if bias is None else bias.shape
    convolve = planned(name, tensor.shape, weight.shape, biases, tuple(stride), padding, tuple(dilation), groups)
    return convolve(tensor, weight, bias)


def _transposed(
    tensor: Array,
    weight: Array,
    bias: Array | None,
    stride: Sequence[int],
    padding: Sequence[int],
    output_padding: Sequence[int],
    groups: int,
    dilation: Sequence[int],
    name: str = "convolution",
) -> Array:
    _check_channels(name, tensor.shape, weight.shape, groups, transposed=True)
    rank = tensor.ndim - 2
    slides = []
    for steps, kernel, step, margin, extra, gap in zip(
        tensor.shape[2:],
        weight.shape[2:],
        per_axis(name, "stride", stride, rank, 1),
        per_axis(name, "padding", padding, rank, 0),
        per_axis(name, "output_padding", output_padding, rank, 0),
        per_axis(name, "dilation", dilation, rank, 1),
    ):
        if extra >= max(step, gap):
            raise RuntimeError(f"{name}: output_padding {extra} must be smaller than stride {step} or dilation {gap}")
        size = (steps - 1) * step - 2 * margin + (kernel - 1) * gap + extra + 1
        if size < 1:
            raise RuntimeError(f"{name}: padding {list(padding)} leaves no output for the input {list(tensor.shape)}")
        slides.append(Slide(size, kernel, step, margin, gap, steps))
    _check_bias(name, None if bias is None else bias.shape, weight.shape[1] * groups)
    return with_bias(correlate_transposed(tensor, weight, tuple(slides), groups), bias)


def _declare(rank: int) -> None:
    """Declares the convolutions over `rank` dimensions. These also take an input without a batch."""
    name, transposed_name = f"conv{rank}d", f"conv_transpose{rank}d"
    ones, zeros, ints = [1] * rank, [0] * rank, f"SymInt[{rank}]"
    start = f"(Tensor input, Tensor weight, Tensor? bias=None, {ints} stride={ones}"
    dilation, groups = f"{ints} dilation={ones}", "SymInt groups=1"

    @operator(
        f"{name}{start}, {ints} padding={zeros}, {dilation}, {groups}) -> Tensor",
        f'{name}.padding{start}, str padding="valid", {dilation}, {groups}) -> Tensor',
        dtypes=NUMBERS,
        result=matching,
        shape=window_rules.convolution(rank),
        decomposition="layers.convolution(input, weight, bias, stride, padding, dilation, groups)",
    )
    def forward(tensor: Array, *rest: Any) -> Array:
        return _batched(_forward, name, rank, tensor, rest)

    @operator(
        f"{transposed_name}{'.input' * (rank > 1)}{start}, {ints} padding={zeros}, {ints} output_padding={zeros},"
        f" {groups}, {dilation}) -> Tensor",
        dtypes=FLOATS | COMPLEX | "int64",
        result=matching,
        shape=window_rules.convolution(rank, transposing=True),
        decomposition="layers.convolution(input, weight, bias, stride, padding, dilation, groups, output_padding)",
    )
    def transposed(tensor: Array, *rest: Any) -> Array:
        return _batched(_transposed, transposed_name, rank, tensor, rest)


def _batched(kernel: Callable[..., Array], name: str, rank: int, tensor: Array, rest: tuple[Any, ...]) -> Array:
    if tensor.ndim == rank + 2:
        return kernel(tensor, *rest, name)
    require_rank(name, tensor, rank + 1, rank + 2)
    return kernel(tensor[None], *rest, name)[0, ...]


for _rank in (1, 2, 3):
    _declare(_rank)

_GENERAL = (
    "(Tensor input, Tensor weight, Tensor? bias, SymInt[] stride, SymInt[] padding, SymInt[] dilation, bool transposed"
)
_BACKEND = "SymInt groups, bool benchmark, bool deterministic, bool cudnn_enabled"


@operator(
    f"convolution{_GENERAL}, SymInt[] output_padding, SymInt groups) -> Tensor",
    f"_convolution{_GENERAL}, SymInt[] output_padding, {_BACKEND}, bool allow_tf32) -> Tensor",
    f"_convolution.deprecated{_GENERAL}, int[] output_padding, {_BACKEND}) -> Tensor",
    dtypes=NUMBERS,
    result=matching,
    shape=window_rules.convolution(),
    derivative={
        "input": "layers.by_input(grad, input.shape, weight, transposed, groups, stride, padding, dilation)",
        "weight": "layers.by_weight(grad, input, weight.shape, transposed, groups, stride, padding, dilation)",
        "bias": "layers.by_channel(grad)",
    },
)
def convolution(
    tensor: Array,
    weight: Array,
    bias: Array | None,
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    transposed: bool,
    output_padding: list[int],
    groups: int,
    *cudnn_flags: bool,
) -> Array:
    if transposed:
        return _transposed(tensor, weight, bias, stride, padding, output_padding, groups, dilation)
    return _forward(tensor, weight, bias, stride, padding, dilation, groups)


@operator(
    "conv_tbc(Tensor self, Tensor weight, Tensor bias, int pad=0) -> Tensor",
    dtypes=NUMBERS,
    result=matching,
    shape=window_rules.time_first_convolution,
    scratch=None,
    decomposition="permute(conv1d(permute(self, [1, 2, 0]), permute(weight, [2, 1, 0]), bias, [1], [pad]), [2, 0, 1])",
)
def conv_tbc(tensor: Array, weight: Array, bias: Array, pad: int) -> Array:
    require_rank("conv_tbc", tensor, 3)
    result = _forward(tensor.transpose(1, 2, 0), weight.T, bias, [1], [pad], [1], 1, "conv_tbc")
    return np.ascontiguousarray(result.transpose(2, 0, 1))
