"""Views, joins and other rearrangements, whose derivatives put each element back."""

import math
from itertools import accumulate
from typing import Any

import numpy as np

from ndscript.runtime.autodiff.terms import Patch, Term, ops, takes_patch
from ndscript.typesys.dtypes import CODES


def unpermuted(grad: Term, dims: list[int]) -> Any:
    return grad.permute(sorted(range(len(dims)), key=lambda place: dims[place] % len(dims)))


def along(grad: Term, shape: list[int], dim: int, item: int | slice) -> Any:
    if grad.shape == shape:
        return grad
    items = (*[slice(None)] * (dim % len(shape)), item, ...)
    return Patch(grad.array, items) if takes_patch(grad) else ops.embedded(grad, shape, items)


def narrowed(grad: Term, shape: list[int], dim: int, start: int, length: int) -> Any:
    start += shape[dim] * (start < 0)
    return along(grad, shape, dim, slice(start, start + length))


def sliced(grad: Term, shape: list[int], dim: int, start: int | None, end: int | None, step: int) -> Any:
    return along(grad, shape, dim, slice(start, end, step))


def joined(grads: list[Term | None], shapes: list[list[int]], dim: int, stacks: bool = False) -> Any:
    """Of the pieces of a split."""
    known = next(grad for grad in grads if grad is not None)
    pieces = [known.new_zeros(shape) if grad is None else grad for grad, shape in zip(grads, shapes)]
    return (ops.stack if stacks else ops.cat)(pieces, dim)


def pieces(grad: Term, shapes: list[list[int]], dim: int, wanted: list[bool]) -> list[Any]:
    """Of `cat`, which passes over an empty vector whatever the others' rank."""
    sizes = [shape[dim] if len(shape) == grad.ndim else 0 for shape in shapes]
    return [
        None if not is_wanted else grad.narrow(dim, end - size, size) if shape != [0] else grad.new_zeros(shape)
        for shape, size, end, is_wanted in zip(shapes, sizes, accumulate(sizes), wanted)
    ]


def positions(shape: list[int]) -> Any:
    return ops.arange(math.prod(shape)).reshape(shape)


def returned(grad: Term, shape: list[int], name: str, *arguments: Any) -> Any:
    """For any operator that only picks elements: doing the same to their positions tells where each came from."""
    picked = getattr(ops, name)(positions(shape), *arguments)
    return grad.new_zeros(shape).put(picked, grad, True)


def repeated(grad: Term, shape: list[int], repeats: list[int]) -> Any:
    sizes = [1] * (len(repeats) - len(shape)) + shape
    if not sizes:
        return grad
    apart = grad.reshape([size for pair in zip(repeats, sizes) for size in pair])
    return apart.sum([*range(0, 2 * len(sizes), 2)]).reshape(shape)


def tile(tensor: Term, dims: list[int]) -> Any:
    return tensor.repeat([1] * (tensor.ndim - len(dims)) + dims)


def unrolled(grad: Term, shifts: list[int], dims: list[int]) -> Any:
    return grad.roll([-shift for shift in shifts], dims)


def each(name: str, tensors: list[Term]) -> list[Any]:
    return [getattr(ops, name)(tensor) for tensor in tensors]


def hstack(tensors: list[Term]) -> Any:
    return ops.cat(each("atleast_1d", tensors), int(tensors[0].ndim > 1))


def column_stack(tensors: list[Term]) -> Any:
    return ops.cat([tensor.reshape([-1, 1]) if tensor.ndim < 2 else tensor for tensor in tensors], 1)


def broadcast(tensors: list[Term]) -> list[Any]:
    shape = [*np.broadcast_shapes(*[tensor.array.shape for tensor in tensors])]
    return [tensor.expand(shape) for tensor in tensors]


def meshgrid(tensors: list[Term], indexing: str) -> list[Any]:
    shape = ops.meshgrid([tensor.detach() for tensor in tensors], indexing=indexing)[0].shape
    axes = [1, 0, *range(2, len(shape))] if indexing == "xy" and shape[1:] else range(len(shape))
    return [
        tensor.reshape([-1 if dim == axis else 1 for dim in range(len(shape))]).expand(shape)
        for tensor, axis in zip(tensors, axes)
    ]


def unpadded(grad: Term, pad: list[int]) -> Any:
    return ops.constant_pad_nd(grad, [-amount for amount in pad])


def padded(grad: Term, shape: list[int], pad: list[int], mode: str) -> Any:
    if mode == "constant":
        return unpadded(grad, pad)
    return picked_as_floats(grad, shape, "pad", pad, mode)


def picked_as_floats(grad: Term, shape: list[int], name: str, *arguments: Any) -> Any:
    """`returned`, for an operator that takes only floats. The zeros that it adds pass nothing back."""
    picked = getattr(ops, name)((positions(shape) + 1).to(CODES["float64"]), *arguments).to(CODES["int64"])
    return grad.new_zeros([math.prod(shape) + 1]).put(picked, grad, True)[1:].reshape(shape)


def cut(tensor: Term, where: Any, dim: int) -> Any:
    """`tensor_split`, whose pieces may overlap."""
    where = where.array.tolist() if isinstance(where, Term) else where
    if isinstance(where, int):
        return tensor.tensor_split(where, dim)
    return [tensor.slice(dim, start, end) for start, end in zip([None, *where], [*where, None])]


def evenly(tensor: Term, name: str, where: Any) -> Any:
    """`hsplit` and its like, whose kernels first check the call."""
    getattr(ops, name)(tensor.detach(), where)
    return cut(tensor, where, {"vsplit": 0, "hsplit": int(tensor.ndim > 1), "dsplit": 2}[name])


def blocks(grad: Term, shapes: list[list[int]]) -> list[Any]:
    found = []
    for shape in shapes:
        rows, columns = [1, 1, *shape][-2:]
        found.append(grad[:rows, :columns].reshape(shape))
        grad = grad[rows:, columns:]
    return found


def _offsets(shape: list[int], strides: list[int], start: int | None = None) -> Any:
    offsets = ops.full([], start or 0, dtype=CODES["int64"])
    for size, stride in zip(shape, strides):
        offsets = offsets.unsqueeze(-1) + ops.arange(size) * stride
    return offsets


def strided(grad: Term, shape: list[int], strides: list[int], *view: Any) -> Any:
    """Of `as_strided`, by way of the storage. Elements that lie in one place share its gradient."""
    if 0 in grad.shape:
        return grad.new_zeros(shape)
    own = _offsets(shape, strides)
    storage = grad.new_zeros([own.max().item() + 1]).put(_offsets(*view), grad, True)
    return storage.take(own) / own.reshape([-1]).bincount().take(own)


def strided_scatter(tensor: Term, source: Term, *view: Any) -> Any:
    checked = ops.as_strided_scatter(tensor.detach(), source.detach(), *view)
    places = checked.empty_like(dtype=CODES["int64"]).copy_(positions(tensor.shape)).as_strided(*view)
    if places.reshape([-1]).bincount(None, 1).max().item() > 1:
        return NotImplemented
    return tensor.put(places, source)


def cartesian_product(vectors: list[Term]) -> Any:
    if any(vector.ndim != 1 for vector in vectors):
        return NotImplemented
    return ops.stack(meshgrid(vectors, "ij"), -1).flatten(0, -2) if vectors[1:] else vectors[0]
