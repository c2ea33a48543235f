"""Operators on images and sequences: convolution, pooling, padding and resizing.

`spatial` is the number of dimensions after the channels. The batch dimension before the channels is mostly optional.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from ndscript.typesys.shapes.dimensions import (
    ShapeError,
    divided,
    equal,
    fixed,
    given,
    last,
    not_above,
    opened,
    require_rank,
    with_rank,
)
from ndscript.typesys.shapes.facts import ANY_SHAPE, NumberFact, Shape, Sizes, run_in, written
from ndscript.typesys.symbolic import UNKNOWN, Size, product

Rule = Callable[..., Shape]


def _each(values: Shape, spatial: int) -> Sizes:
    """An argument such as `stride`, of which one number may serve for all dimensions."""
    if run_in(values) is not None:
        return (UNKNOWN,) * spatial
    given(len(values) in (1, spatial))
    return fixed(values) * (spatial // len(values))


def _image(shape: Shape, spatial: int) -> tuple[Shape, Size, Sizes]:
    """The batch dimension if there is one, the channels, and the spatial sizes."""
    require_rank(shape, spatial + 1, spatial + 2)
    lead, sizes = last(shape, spatial + 1)
    return lead, sizes[0], sizes[1:]


def _positions(size: Size, kernel: Size, stride: Size, padding: Size, dilation: Size, ceil_mode: bool = False) -> Size:
    """How many places a window has along one dimension."""
    given(not any(isinstance(value, int) and value < 1 for value in (kernel, stride, dilation)))
    reach, room = dilation * (kernel - 1) + 1, size + 2 * padding
    count = (room - reach + (stride - 1 if ceil_mode else 0)) // stride + 1
    if not ceil_mode:
        not_above(reach, room, "a window of {} does not fit a size of {}, padding included")
        return count
    # The last window must start before the padding at the end.
    limit = (size + padding - 1) // stride + 1
    if isinstance(count, int) and isinstance(limit, int):
        given(count > 0)
        return count - (count > limit)
    spare = reach - padding - stride
    return count if isinstance(spare, int) and spare >= 0 else UNKNOWN


def convolution(spatial: int | None = None, transposing: bool = False) -> Rule:
    def rule(
        shape: Shape,
        weight: Shape,
        bias: Shape | None,
        /,
        stride: Shape,
        padding: Shape | str,
        dilation: Shape,
        groups: Size,
        output_padding: Shape = (0,),
        transposed: bool = transposing,
    ) -> Shape:
        count = spatial or len(fixed(weight)) - 2
        given(count > 0)
        batch, channels, sizes = _image(shape, count)
        first, second, *kernel = with_rank(weight, count + 2, "the weight")
        given(second != 0)  # Without channels, torch makes none.
        taken, outputs = (first, second * groups) if transposed else (second * groups, first)
        equal(
            channels, taken, f"the input's channels and those that the weight takes{' in all groups' * (groups != 1)}"
        )
        divided(first, groups, "the weight's first size")
        if bias is not None:
            equal(with_rank(bias, 1, "the bias")[0], outputs, "the size of the bias and the output's channels")
        if padding == "same":
            return (*batch, outputs, *sizes)
        pads = _each((0,) if isinstance(padding, str) else padding, count)
        windows = list(zip(sizes, kernel, _each(stride, count), pads, _each(dilation, count)))
        if not transposed:
            return (*batch, outputs, *(_positions(*window) for window in windows))
        spread = ((size - 1) * step - 2 * pad + gap * (taps - 1) + 1 for size, taps, step, pad, gap in windows)
        return (*batch, outputs, *(size + extra for size, extra in zip(spread, _each(output_padding, count))))

    return rule


def pooling(spatial: int) -> Rule:
    def rule(
        shape: Shape, /, kernel_size: Shape, stride: Shape, padding: Shape, ceil_mode: bool, dilation: Shape = (1,)
    ) -> Shape:
        batch, channels, sizes = _image(shape, spatial)
        kernel, steps, pads, gaps = (
            _each(each, spatial) for each in (kernel_size, stride or kernel_size, padding, dilation)
        )
        return (*batch, channels, *(_positions(*window, ceil_mode) for window in zip(sizes, kernel, steps, pads, gaps)))

    return rule


def to_output_size(spatial: int) -> Rule:
    """Adaptive and fractional pooling, and unpooling."""

    def rule(shape: Shape, /, output_size: Shape) -> Shape:
        return (*last(shape, spatial)[0], *_each(output_size, spatial))

    return rule


def _scaled(size: Size, factor: object) -> Size:
    if not (isinstance(factor, int | float) and 0 < factor < 2**63):
        return UNKNOWN
    if isinstance(size, int):
        return math.floor(size * factor)
    top, bottom = float(factor).as_integer_ratio()
    return size * top // bottom if bottom <= 1024 else UNKNOWN


def upsampling(spatial: int) -> Rule:
    def rule(shape: Shape, /, output_size: Shape | None, scale_factors: list[NumberFact] | None = None) -> Shape:
        sizes = with_rank(shape, spatial + 2)
        if scale_factors is None:
            if output_size is not None and run_in(output_size) is None and len(output_size) != spatial:
                raise ShapeError(f"the size {written(output_size)} is not for {spatial} spatial dimensions")
            return (*sizes[:2], *with_rank(output_size or ANY_SHAPE, spatial))
        if output_size is not None or len(scale_factors) != spatial:
            return (*sizes[:2], *(UNKNOWN,) * spatial)
        return (*sizes[:2], *(_scaled(size, factor.value) for size, factor in zip(sizes[2:], scale_factors)))

    return rule


def padded(shape: Shape, pad: Shape, /) -> Shape:
    amounts = fixed(pad)
    given(len(amounts) % 2 == 0)
    lead, sizes = last(shape, len(amounts) // 2, f"for the padding {written(amounts)}, the input")
    grown = tuple(size + before + after for size, before, after in zip(sizes, amounts[-2::-2], amounts[::-2]))
    if any(isinstance(size, int) and size < 0 for size in grown):
        raise ShapeError(f"the padding {written(amounts)} takes away more than there is")
    return (*lead, *grown)


def shuffled_up(shape: Shape, factor: Size, /) -> Shape:
    lead, (channels, height, width) = last(shape, 3)
    return (*lead, divided(channels, factor * factor, "the number of channels"), height * factor, width * factor)


def shuffled_down(shape: Shape, factor: Size, /) -> Shape:
    lead, (channels, height, width) = last(shape, 3)
    return (
        *lead,
        channels * factor * factor,
        divided(height, factor, "the height"),
        divided(width, factor, "the width"),
    )


def _patches(sizes: Sizes, kernel_size: Shape, stride: Shape, padding: Shape, dilation: Shape) -> Size:
    settings = (_each(values, 2) for values in (kernel_size, stride, padding, dilation))
    return product(_positions(*window) for window in zip(sizes, *settings))


def to_patches(shape: Shape, /, kernel_size: Shape, dilation: Shape, padding: Shape, stride: Shape) -> Shape:
    batch, channels, sizes = _image(shape, 2)
    return (*batch, channels * product(_each(kernel_size, 2)), _patches(sizes, kernel_size, stride, padding, dilation))


def from_patches(
    shape: Shape, /, output_size: Shape, kernel_size: Shape, dilation: Shape, padding: Shape, stride: Shape
) -> Shape:
    batch, values, (count,) = _image(shape, 1)
    sizes = _each(output_size, 2)
    equal(count, _patches(sizes, kernel_size, stride, padding, dilation), "the patches given and those of the output")
    return (*batch, divided(values, product(_each(kernel_size, 2)), "the size of a patch"), *sizes)


def sampled(shape: Shape, grid: Shape, /) -> Shape:
    require_rank(shape, 4, 5)
    batch, channels = opened(shape, 2, 0)[0]
    points = with_rank(grid, len(fixed(shape if run_in(shape) is None else grid)), "the grid")
    require_rank(points, 4, 5, "the grid")
    equal(points[-1], len(points) - 2, "the grid's last size and the number of spatial dimensions")
    return (equal(batch, points[0], "the batch sizes"), channels, *points[1:-1])


def affine_grid(theta: Shape, /, size: Shape) -> Shape:
    sizes = fixed(size)
    given(len(sizes) in (4, 5))
    return (sizes[0], *sizes[2:], len(sizes) - 2)


def time_first_convolution(shape: Shape, /, weight: Shape, pad: Size) -> Shape:
    (steps, batch, channels), (taps, taken, outputs) = with_rank(shape, 3), with_rank(weight, 3, "the weight")
    equal(channels, taken, "the input's channels and those that the weight takes")
    return (steps + 2 * pad - taps + 1, batch, outputs)
