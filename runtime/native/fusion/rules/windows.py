"""Pooling and resizing."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ndscript.runtime.native.fusion.graph import Layer, Node, need, require_real
from ndscript.runtime.native.fusion.rules.normalising import mean
from ndscript.runtime.native.fusion.rules.table import Call, rule
from ndscript.runtime.native.kernels import maps, windows
from ndscript.runtime.native.kernels.launching import Launches
from ndscript.runtime.native.kernels.maps import Epilogue
from ndscript.runtime.native.kernels.sizes import Size, parts
from ndscript.runtime.native.kernels.strided import Strided, channels_last
from ndscript.runtime.native.kernels.windows import Axis


def per_axis(given: Sequence[Size], rank: int) -> list[int]:
    need(len(given) in (1, rank))
    return [int(size) for size in given] * (rank // len(given))


def slid(size: Size, window: int, step: int, padding: int, dilation: int, rounds_up: bool = False) -> Size:
    """The number of places of a sliding window."""
    room = size + (2 * padding - dilation * (window - 1) - 1)
    need(room >= 0)
    count = (room + (step - 1) * rounds_up) // step + 1
    return count - 1 if rounds_up and (count - 1) * step >= size + padding else count


def windowed(
    launches: Launches,
    how: str,
    taps: Callable[..., None],
    most: Sequence[Size],
    settings: Iterable[tuple[Any, ...]],
    source: Strided,
    target: Strided,
    epilogue: Epilogue,
) -> None:
    if not source.is_dense_along(1):
        source = maps.rearranged(launches, source, channels_last(len(source.shape)))
    axes = [Axis(taps, *given) for given in zip(most, source.shape[2:], source.strides[2:], settings)]
    single = Axis(windows.adapting, 1, 1, 0, (1,))
    windows.combine(
        launches, how, source, (single, axes[0]) if len(axes) == 1 else (axes[0], axes[1]), target, epilogue
    )


def _layer(
    how: str, taps: Any, most: Sequence[Size], settings: Iterable[Any], source: Node, sizes: Sequence[Size]
) -> Node:
    # With very few channels, most lanes would be idle.
    need(require_real(source) and source.rank == 2 + len(sizes) and source.shape[1] >= 3)
    need(all(count <= windows.MOST_TAPS for count in most))
    listed = list(settings)

    def launch(launches: Launches, given: list[Strided], target: Strided, epilogue: Epilogue) -> None:
        windowed(launches, how, taps, most, listed, given[0], target, epilogue)

    return Layer(source.dtype, (*source.shape[:2], *sizes), [source], launch, channels_last(source.rank))


@rule("max_pool1d max_pool2d avg_pool1d avg_pool2d")
def _pool(call: Call, source: Node, window: list[Size], stride: list[Size], padding: list[Size], *_: Any) -> Node:
    rank = int(call.name[-2])
    need(source.rank == rank + 2 and call.named("divisor_override") is None)
    given = (window, stride or window, padding, call.named("dilation", [1]))
    most, steps, margins, dilation = (per_axis(sizes, rank) for sizes in given)
    sizes = [slid(*each, call.named("ceil_mode")) for each in zip(source.shape[2:], most, steps, margins, dilation)]
    if call.name.startswith("max"):
        return _layer("max", windows.sliding, most, zip(steps, margins, dilation), source, sizes)
    counted = margins if call.named("count_include_pad") else [0] * rank
    return _layer("scaled", windows.averaging, most, zip(steps, margins, counted), source, sizes)


@rule("adaptive_avg_pool1d adaptive_avg_pool2d")
def _adaptive_pool(call: Call, source: Node, sizes: list[Size]) -> Node:
    need(source.rank == len(sizes) + 2 and all(size > 0 for size in sizes))
    if all(size == 1 for size in sizes):
        return mean(call, source, range(2, source.rank))
    most = [parts(given, size) + 1 for given, size in zip(source.shape[2:], sizes)]
    return _layer("scaled", windows.adapting, most, zip(sizes), source, sizes)


@rule("upsample_nearest1d upsample_nearest2d upsample_linear1d upsample_bilinear2d")
def _resize(call: Call, source: Node, sizes: list[Size] | None, *others: Any) -> Node:
    rank = int(call.name[-2])
    need(source.rank == rank + 2)
    is_listed = bool(call.operator and call.operator.overload == "vec")
    factors = (others[-1] or [None] * rank) if is_listed else others[-rank:]
    if sizes is None:
        pairs = zip(source.shape[2:], factors)
        sizes = [
            size * int(factor) if factor.is_integer() else math.floor(int(size) * factor) for size, factor in pairs
        ]
    settings = [(size, factor or 0.0) for size, factor in zip(sizes, factors)]
    if "nearest" in call.name:
        span = sum(sizes) if rank == 2 else windows.SMALL_SPAN + 1
        # The greatest of one element is that element. A sum would lose the sign of a zero.
        return _layer("max", windows.nearest, [1] * rank, [(*each, span) for each in settings], source, sizes)
    return _layer("scaled", windows.linear, [2] * rank, [(*each, others[0]) for each in settings], source, sizes)
