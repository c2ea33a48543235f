"""The layers of networks that take numpy many passes: normalisation, pooling and depthwise convolution."""

from __future__ import annotations

from dataclasses import replace
from functools import reduce

from ndscript.runtime.native.items import Group, Item, Reference, Tensor, fixed, listed, settled
from ndscript.runtime.native.machine import python
from ndscript.runtime.native.machine.assembly import (
    WIDTHS,
    Value,
    clear_bytes,
    constant,
    intrinsic,
    lifted,
    load,
    module,
    store,
)
from ndscript.runtime.native.machine.control import cell, loop, require
from ndscript.runtime.native.marshalling.callbacks import call_operator, natively_if
from ndscript.runtime.native.rules import Call, Declined, rule
from ndscript.runtime.native.tensors.elementwise import fitted, greater
from ndscript.runtime.native.tensors.functions import multiply_add
from ndscript.runtime.native.tensors.indexing import element, every_index
from ndscript.runtime.native.tensors.loops import (
    allocate,
    always_in_rows,
    combined,
    copy,
    count_of,
    expecting,
    is_in_rows,
    is_tensor,
)
from ndscript.runtime.native.tensors.products import multiply_in_tiles, suits_tiles
from ndscript.runtime.native.tensors.reductions import deviations, mean_square, reusable
from ndscript.runtime.native.tensors.views import narrowed, permuted, selected, unsqueezed

_RUN = 32  # Elements of a convolution's result that are summed side by side.
_LARGEST_WINDOW = 9


def _require_alike(tensor: Item, rank: int, *others: Item) -> None:
    alike = all(
        other is None or (is_tensor(other) and (other.dtype, len(other.sizes)) == (tensor.dtype, rank))
        for other in others
    )
    if not (alike and tensor.dtype.startswith("float")):
        raise Declined


def _affine(dtype: str, tensor: Item, weight: Item, bias: Item) -> Item:
    tensor = tensor if weight is None else combined(dtype, lambda x, factor: x * factor, tensor, weight)
    return tensor if bias is None else combined(dtype, lambda x, shift: x + shift, tensor, bias)


def _reciprocal_deviation(spread: Item, epsilon: Value) -> Item:
    return combined(
        spread.dtype, lambda x, small: 1 / intrinsic("sqrt", x + small), spread, fitted(epsilon, spread.dtype)
    )


@rule("layer_norm")
def _layer_norm(call: Call, tensor: Item, shape: Item, weight: Item, bias: Item, epsilon: Value, cudnn: Item) -> Item:
    sizes, rank, dtype = listed(shape), len(tensor.sizes), tensor.dtype
    _require_alike(tensor, len(sizes), weight, bias)
    if not 0 < len(sizes) <= rank:
        raise Declined
    for found in (tensor, weight, bias):
        for size, wanted in zip(found.sizes[-len(sizes) :], sizes) if found is not None else ():
            require(size.equals(wanted))
    axes, tensor = range(rank - len(sizes), rank), reusable(tensor)
    centred = deviations(tensor, axes)
    scale = _reciprocal_deviation(mean_square(centred, axes), epsilon)
    scaled = combined(dtype, lambda x, factor: x * factor, centred, settled(scale))
    return always_in_rows(_affine(dtype, scaled, weight, bias))


@rule("batch_norm")
def _batch_norm(call: Call, tensor: Item, *rest: Item) -> Item:
    weight, bias, centre, spread, training, _, epsilon, _ = rest
    _require_alike(tensor, 1, weight, bias, centre, spread)
    if fixed(training, "whether it trains") or centre is None or spread is None or len(tensor.sizes) < 2:
        raise Declined
    for found in (weight, bias, centre, spread):
        require(lifted(True) if found is None else found.sizes[0].equals(tensor.sizes[1]))
    dtype = tensor.dtype
    scale = settled(_affine(dtype, _reciprocal_deviation(spread, epsilon), weight, None))
    shift = settled(_affine(dtype, combined(dtype, lambda x, factor: -x * factor, centre, scale), None, bias))
    for axis in range(1, len(tensor.sizes) - 1):
        scale, shift = unsqueezed(scale, axis), unsqueezed(shift, axis)
    return combined(dtype, multiply_add, tensor, scale, shift)


@rule("scaled_dot_product_attention")
def _attention(call: Call, *arguments: Item) -> Item:
    require(call.named("dropout_p").equals(0))  # Then it draws no random numbers.
    return call_operator(call, is_safe=True)


def _pair(item: Item) -> list[Value]:
    found = [item] if isinstance(item, Value) else item.items if isinstance(item, Group) else []
    if len(found) not in (1, 2):
        raise Declined
    return found * (2 // len(found))


@rule("max_pool2d")
def _max_pool(call: Call, tensor: Item, window: Item, stride: Item, padding: Item, dilation: Item, ceil: Value) -> Item:
    """The greatest of the views that each place in the window makes."""
    _require_alike(tensor, 0)
    known = [[number.known for number in _pair(given)] for given in (window, padding, dilation)]
    if known[1:] != [[0, 0], [1, 1]] or ceil.known is not False or len(tensor.sizes) not in (3, 4):
        raise Declined
    if None in known[0] or min(known[0]) < 1 or known[0][0] * known[0][1] > _LARGEST_WINDOW:
        raise Declined
    steps = _pair(window)
    if isinstance(stride, Reference):
        require(stride.length.equals(0))
    elif stride is not None and getattr(stride, "items", None) != []:
        steps = _pair(stride)
    views = [settled(tensor)]
    require(count_of(tensor.sizes) > 0)
    for axis, extent, step in zip((-2, -1), known[0], steps):
        require((tensor.sizes[axis] >= extent) & (step > 0) & (step < 2**31))
        count = (tensor.sizes[axis] - extent) / step + 1
        views = [narrowed(view, axis, constant(at), count, step) for view in views for at in range(extent)]
    for view in views:
        view.strides[-1] = expecting(view.strides[-1], steps[1].known)
    return combined(tensor.dtype, lambda *values: reduce(greater, values), *views)


def _depthwise(tensor: Tensor, weight: Tensor, bias: Tensor | None, steps: list[Value], margins: list[Value]) -> Tensor:
    """Each plane is padded and taken as one long row, on which every place of the window is a fixed distance on."""
    dtype, type_, window = tensor.dtype, tensor.element, weight.sizes[2:]
    height, width = (size + margin * 2 for size, margin in zip(tensor.sizes[2:], margins))
    counts = [(size - extent) / step + 1 for size, extent, step in zip((height, width), window, steps)]
    result = allocate(dtype, [*tensor.sizes[:2], *counts])
    padded, sums = (allocate(dtype, [length := count_of([height + 1, width]) + _RUN]) for _ in range(2))
    clear_bytes(padded.data, length * WIDTHS[type_])
    inside = replace(padded, data=padded.address([margins[0] * width + margins[1]]), sizes=tensor.sizes[2:])
    inside.strides = [width, constant(1)]
    wanted = replace(sums, sizes=counts, strides=[width * steps[0], steps[1]])
    with every_index(tensor.sizes[:2]) as (sample, channel):
        copy(inside, selected(selected(tensor, 0, sample), 0, channel))
        first = constant(0, type_) if bias is None else element(bias, [channel])
        with loop((height - window[0] + 1) * width, 0, _RUN) as start:
            python.spend(window[0] * window[1])
            total = cell(first.spread(_RUN))
            with loop(window[0]) as row, loop(window[1]) as column:
                run = load(type_, padded.address([start + row * width + column]), 0, _RUN)
                total.set(multiply_add(run, element(weight, [channel, constant(0), row, column]), total.get()))
            store(total.get(), sums.address([start]))
        copy(selected(selected(result, 0, sample), 0, channel), wanted)
    return result


@rule("conv2d", lambda call: not call.operator.overload and call.arguments[-1].known != 1)
def _convolution(call: Call, tensor: Item, weight: Item, bias: Item, *options: Item) -> Item:
    _require_alike(tensor, 4, tensor, weight)
    _require_alike(tensor, 1, bias)
    (steps, margins, dilations), groups = map(_pair, options[:3]), options[3]
    call.arguments[:3] = tensor, weight, bias = list(map(settled, (tensor, weight, bias)))
    fits = groups.equals(tensor.sizes[1]) & groups.equals(weight.sizes[0]) & weight.sizes[1].equals(1) & (groups > 0)
    fits &= lifted(True) if bias is None else groups.equals(bias.sizes[0])
    for size, extent, step, margin, dilation in zip(tensor.sizes[2:], weight.sizes[2:], steps, margins, dilations):
        fits &= dilation.equals(1) & (step - 1).below(2) & margin.below(64) & (size > 0)
        fits &= (extent > 0) & (extent <= size + margin * 2)
    return natively_if(call, fits, lambda: _depthwise(tensor, weight, bias, steps, margins))


@rule("conv2d", lambda call: not call.operator.overload and module().favours_large)
def _pointwise(call: Call, tensor: Item, weight: Item, bias: Item, *options: Item) -> Item:
    """With a window of one element, it is a matrix product for each sample."""
    _require_alike(tensor, 4, tensor, weight)
    _require_alike(tensor, 1, bias)
    if [number.known for given in options[:2] for number in _pair(given)] != [1, 1, 0, 0] or options[3].known != 1:
        raise Declined
    call.arguments[:3] = tensor, weight, bias = list(map(settled, (tensor, weight, bias)))
    (samples, channels, height, width), outputs = tensor.sizes, weight.sizes[0]
    fits = weight.sizes[1].equals(channels) & weight.sizes[2].equals(1) & weight.sizes[3].equals(1)
    fits &= is_in_rows(tensor.sizes, tensor.strides) & suits_tiles(outputs, channels, height * width)
    fits &= lifted(True) if bias is None else outputs.equals(bias.sizes[0])
    for dilation in _pair(options[2]):
        fits &= dilation.equals(1)

    def native() -> Tensor:
        result = allocate(tensor.dtype, [samples, outputs, height, width])
        with every_index([samples]) as at:
            planes = Tensor(
                tensor.dtype,
                tensor.owner,
                tensor.address(at),
                [channels, height * width],
                [height * width, constant(1)],
            )
            multiply_in_tiles(result.address(at), permuted(weight, [0, 1]), planes, bias)
        return result

    return natively_if(call, fits, native)
