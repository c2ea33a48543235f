"""Deformable convolution: each tap of the kernel samples the input at an offset of its own."""

from itertools import product
from typing import Any

import numpy as np

from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.declaration import operator
from ndscript.runtime.dispatch.dtype_rules import matching
from ndscript.runtime.operators.layers.common import require_rank, require_shape
from ndscript.runtime.shape_rules import vision as vision_rules
from ndscript.typesys.dtypes import FLOATING, HALVES, INT64

_NAME = "deform_conv2d"
_MARGIN = 2  # Of zeros around the image, where two neighbouring taps fit.
_BLOCK = 1 << 17  # Elements of the patches that go into one product.


def _taps(places: Array, size: int) -> list[tuple[Array, Array]]:
    """The pixels on either side, and their weights. A NaN is outside."""
    places = np.fmin(np.fmax(places, -_MARGIN), size)
    lower = np.floor(places)
    pixels, share = lower.astype(INT64) + _MARGIN, places - lower
    return [(pixels, 1 - share), (pixels + 1, share)]


def _scratch(named: dict[str, Any]) -> int:
    (_, channels, height, width), taps = named["input"].shape, named["weight"][:1, :1].size
    return int(8 * channels * ((height + 2 * _MARGIN) * (width + 2 * _MARGIN) + 3 * taps))


@operator(
    "torchvision::deform_conv2d(Tensor input, Tensor weight, Tensor offset, Tensor mask, Tensor bias, SymInt stride_h,"
    " SymInt stride_w, SymInt pad_h, SymInt pad_w, SymInt dilation_h, SymInt dilation_w, SymInt groups,"
    " SymInt offset_groups, bool use_mask) -> Tensor",
    dtypes=FLOATING | HALVES,
    result=matching.of("input", "weight", "offset", "mask", "bias"),
    shape=vision_rules.deformed,
    scratch=_scratch,
)
def deform_conv2d(tensor: Array, weight: Array, offset: Array, mask: Array, bias: Array, *settings: int) -> Array:
    strides, paddings, dilations = settings[:2], settings[2:4], settings[4:6]
    groups, offset_groups, is_masked = settings[6:]
    require_rank(_NAME, tensor, 4)
    require_rank(_NAME, weight, 4, role="weight")
    (batch, channels, *sizes), (outputs, _, *kernel) = tensor.shape, weight.shape
    if min(*strides, *dilations, *kernel, groups, offset_groups) < 1 or min(paddings) < 0:
        raise RuntimeError(
            f"{_NAME} needs a positive kernel size, stride, dilation and groups, and no negative padding"
        )
    if weight.shape[1] * groups != channels or outputs % groups or channels % offset_groups:
        raise RuntimeError(
            f"{_NAME}: a weight of shape {list(weight.shape)}, with {groups} groups and {offset_groups} groups of "
            f"offsets, does not suit an input of {channels} channels"
        )
    height, width = (
        (size + 2 * padding - dilation * (length - 1) - 1) // stride + 1
        for size, padding, dilation, length, stride in zip(sizes, paddings, dilations, kernel, strides)
    )
    if min(height, width) < 1:
        raise RuntimeError(f"{_NAME}: the kernel is larger than the padded input of shape {list(tensor.shape)}")
    taps, points = kernel[0] * kernel[1], height * width
    require_shape(_NAME, "offsets", offset, (batch, 2 * offset_groups * taps, height, width))
    require_shape(_NAME, "a bias", bias, (outputs,))
    if is_masked:
        require_shape(_NAME, "a mask", mask, (batch, offset_groups * taps, height, width))

    result = np.empty((batch, groups, outputs // groups, points), tensor.dtype)
    kernels = weight.transpose(0, 2, 3, 1).reshape(groups, outputs // groups, taps * weight.shape[1])
    image = np.zeros((sizes[0] + 2 * _MARGIN, sizes[1] + 2 * _MARGIN, channels), tensor.dtype)
    pixels = image.reshape(image.shape[0] * image.shape[1] * offset_groups, channels // offset_groups)
    reaches = [tap[:, None] * dilation for tap, dilation in zip(np.divmod(np.arange(taps), kernel[1]), dilations)]
    step = max(_BLOCK // (taps * max(channels, 16 * offset_groups)), 1)
    for sample in range(batch):
        image[_MARGIN:-_MARGIN, _MARGIN:-_MARGIN] = tensor[sample].transpose(1, 2, 0)
        moves = offset[sample].reshape(offset_groups, taps, 2, points).transpose(2, 3, 1, 0)
        scales = mask[sample].reshape(offset_groups, taps, points).T if is_masked else None
        for start in range(0, points, step):
            run, count = slice(start, start + step), min(step, points - start)
            corners = (
                _taps((at[:, None, None] * stride - padding + reach).astype(tensor.dtype) + move[run], size)
                for at, stride, padding, reach, move, size in zip(
                    np.divmod(np.arange(start, start + count), width), strides, paddings, reaches, moves, sizes
                )
            )
            patches = np.zeros((count, taps, offset_groups, pixels.shape[1]), tensor.dtype)
            for (row, down), (column, across) in product(*corners):
                term = pixels.take((row * image.shape[1] + column) * offset_groups + np.arange(offset_groups), 0)
                term *= (down * across if scales is None else down * across * scales[run])[..., None]
                patches += term
            grouped = patches.reshape(count, taps, groups, weight.shape[1]).transpose(2, 0, 1, 3)
            result[sample, ..., run] = kernels @ grouped.reshape(groups, count, kernels.shape[2]).mT
    result = result.reshape(batch, outputs, height, width)
    result += bias[:, None, None]
    return result
