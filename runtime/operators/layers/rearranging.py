"""Layers that move elements between channels and positions: unfold, fold and the shuffles."""

from collections.abc import Sequence
from math import prod

import numpy as np

from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.declaration import operator
from ndscript.runtime.dispatch.dtype_rules import computed
from ndscript.runtime.dispatch.traits import Quantised
from ndscript.runtime.operators import scratch
from ndscript.runtime.operators.layers.common import FLOATS
from ndscript.runtime.operators.layers.pooling import check_input
from ndscript.runtime.operators.layers.windows import Slide, overlap_add, per_axis, slide, windows
from ndscript.runtime.shape_rules import elementwise as elementwise_rules
from ndscript.runtime.shape_rules import windows as window_rules
from ndscript.typesys.dtypes import BOOLEAN, COMPLEX, EVERY

_FOLDABLE = FLOATS | COMPLEX | BOOLEAN
_WINDOW = "int[2] kernel_size, int[2] dilation, int[2] padding, int[2] stride"


def _slides(
    name: str, sizes: Sequence[int], kernel: list[int], dilation: list[int], padding: list[int], stride: list[int]
) -> list[Slide]:
    margins = per_axis(name, "padding", padding, 2, 0)
    taps, gaps = per_axis(name, "kernel_size", kernel, 2, 1), per_axis(name, "dilation", dilation, 2, 1)
    slides = list(map(slide, sizes, taps, per_axis(name, "stride", stride, 2, 1), margins, margins, gaps))
    if any(along.steps < 1 for along in slides):
        raise RuntimeError(f"{name}: a kernel of {kernel} with dilation {dilation} does not fit the size {list(sizes)}")
    return slides


@operator(
    f"im2col(Tensor self, {_WINDOW}) -> Tensor",
    dtypes=_FOLDABLE,
    shape=window_rules.to_patches,
    scratch=scratch.windows(2),
    derivative="views.picked_as_floats(grad, self.shape, 'im2col', kernel_size, dilation, padding, stride)",
)
def unfold(tensor: Array, *window: list[int]) -> Array:
    check_input("unfold", tensor.shape, 2)
    view = windows(tensor, _slides("unfold", tensor.shape[-2:], *window))
    return view.copy().reshape(*view.shape[:-5], prod(view.shape[-5:-2]), prod(view.shape[-2:]))


@operator(
    f"col2im(Tensor self, SymInt[2] output_size, {_WINDOW}) -> Tensor",
    dtypes=_FOLDABLE,
    result=computed,
    shape=window_rules.from_patches,
    scratch=scratch.folded,
    derivative="im2col(grad, kernel_size, dilation, padding, stride)",
)
def fold(columns: Array, sizes: list[int], *window: list[int]) -> Array:
    check_input("fold", columns.shape, 1)
    down, across = _slides("fold", per_axis("fold", "output_size", sizes, 2, 0), *window)
    channels, rest = divmod(columns.shape[-2], down.kernel * across.kernel)
    if rest or columns.shape[-1] != down.steps * across.steps:
        raise RuntimeError(
            f"fold expects {down.steps} by {across.steps} blocks of {down.kernel} by {across.kernel} values"
            f" for each channel, but got shape {list(columns.shape)}"
        )
    shape = (*columns.shape[:-2], channels, down.kernel, across.kernel, down.steps, across.steps)
    return overlap_add(columns.reshape(shape), [down, across])


def _image_sizes(name: str, tensor: Array, factor: int) -> tuple[int, ...]:
    if tensor.ndim < 3 or factor < 1:
        raise RuntimeError(f"{name} needs 3 dimensions and a positive factor, not {list(tensor.shape)} and {factor}")
    return prod(tensor.shape[:-3]), *tensor.shape[-3:]


@operator(
    "pixel_shuffle(Tensor self, int upscale_factor) -> Tensor",
    dtypes=EVERY,
    shape=window_rules.shuffled_up,
    derivative="pixel_unshuffle(grad, upscale_factor)",
    quantised=Quantised.INTEGERS,
)
def pixel_shuffle(tensor: Array, factor: int) -> Array:
    batch, channels, height, width = _image_sizes("pixel_shuffle", tensor, factor)
    planes, rest = divmod(channels, factor**2)
    if rest:
        raise RuntimeError(f"pixel_shuffle: the channels of {list(tensor.shape)} are no multiple of {factor} squared")
    source = tensor.reshape(batch * planes, factor, factor, height, width)
    result = np.empty((batch * planes, height, factor, width, factor), tensor.dtype)
    for phase in range(factor if tensor.size else 0):  # One copy would run its inner loop over `factor` elements.
        result[..., phase] = source[:, :, phase].swapaxes(1, 2)
    return result.reshape(*tensor.shape[:-3], planes, height * factor, width * factor)


@operator(
    "pixel_unshuffle(Tensor self, int downscale_factor) -> Tensor",
    dtypes=EVERY,
    shape=window_rules.shuffled_down,
    derivative="pixel_shuffle(grad, downscale_factor)",
    quantised=Quantised.INTEGERS,
)
def pixel_unshuffle(tensor: Array, factor: int) -> Array:
    batch, channels, height, width = _image_sizes("pixel_unshuffle", tensor, factor)
    if height % factor or width % factor:
        raise RuntimeError(f"pixel_unshuffle: the last two sizes of {list(tensor.shape)} are no multiples of {factor}")
    height, width = height // factor, width // factor
    moved = tensor.reshape(batch * channels, height, factor, width, factor).transpose(0, 2, 4, 1, 3)
    return moved.copy().reshape(*tensor.shape[:-3], channels * factor**2, height, width)


@operator(
    "channel_shuffle(Tensor self, SymInt groups) -> Tensor",
    "native_channel_shuffle(Tensor self, SymInt groups) -> Tensor",
    dtypes=EVERY,
    shape=elementwise_rules.unchanged,
    derivative="channel_shuffle(grad, grad.shape[1] // groups)",
    quantised=Quantised.INTEGERS,
)
def channel_shuffle(tensor: Array, groups: int) -> Array:
    if tensor.ndim < 3 or groups < 1 or tensor.shape[1] % groups:
        raise RuntimeError(f"channel_shuffle cannot split the channels of {list(tensor.shape)} into {groups} groups")
    grouped = tensor.reshape(len(tensor), groups, tensor.shape[1] // groups, prod(tensor.shape[2:]))
    return grouped.swapaxes(1, 2).copy().reshape(tensor.shape)
