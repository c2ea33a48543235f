"""The layers of networks that take numpy many passes: normalisation and pooling."""

from __future__ import annotations

from functools import reduce

from ndscript.runtime.native.items import Group, Item, Reference, fixed, listed, settled
from ndscript.runtime.native.machine.assembly import (
    Value,
    constant,
    intrinsic,
    lifted,
)
from ndscript.runtime.native.machine.control import require
from ndscript.runtime.native.marshalling.callbacks import call_operator
from ndscript.runtime.native.rules import Call, Declined, rule
from ndscript.runtime.native.tensors.elementwise import fitted
from ndscript.runtime.native.tensors.formulas import greater
from ndscript.runtime.native.tensors.functions import multiply_add
from ndscript.runtime.native.tensors.loops import (
    always_in_rows,
    combined,
    count_of,
    is_tensor,
)
from ndscript.runtime.native.tensors.reductions import deviations, mean_square, reusable
from ndscript.runtime.native.tensors.views import narrowed, unsqueezed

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
    return combined(tensor.dtype, lambda *values: reduce(greater, values), *views)
