"""`einsum`, as a chain of batched matrix products. numpy's own does not use BLAS for those, and has other rules.

Each operand's dimensions get labels: a letter's code, or a negative number for each dimension under the ellipsis.
A dimension of size 1 broadcasts, so it is dropped, and the remaining sizes of a label must agree.
One operand over which nothing is summed gives a view, as in torch, so the schemas have alias marks that torch's lack.
"""

from collections.abc import Collection, Sequence
from functools import lru_cache, partial
from math import prod
from string import ascii_letters
from typing import Any

import numpy as np

from ndscript.runtime.core.meter import reserve
from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.declaration import family, operator
from ndscript.runtime.dispatch.dtype_rules import irregular
from ndscript.runtime.dispatch.traits import Kind
from ndscript.runtime.operators.linear_algebra.products import broadcast_product, in_one_dtype, matmul
from ndscript.runtime.operators.reductions.sums import promoting_total
from ndscript.runtime.operators.views.diagonals import diagonal
from ndscript.runtime.shape_rules import products as product_rules
from ndscript.typesys.dtypes import EVERY

family(kind=Kind.PRODUCT)

_LARGE = 1 << 13  # Elements of a matrix that is worth a call of its own.

Labels = tuple[int, ...]
Term = tuple[Array, Labels]


def _letters(subscripts: str) -> tuple[list[int], bool, list[int]]:
    """The labels before the ellipsis, whether there is one, and the labels after it."""
    before, ellipsis, after = subscripts.partition("...")
    before, after = before.replace(" ", ""), after.replace(" ", "")
    if not set(before + after) <= set(ascii_letters):
        raise RuntimeError(f"einsum(): subscripts are letters and at most one `...`, but got {subscripts!r}")
    return list(map(ord, before)), bool(ellipsis), list(map(ord, after))


@lru_cache(256)
def parse_equation(equation: str, ranks: tuple[int, ...]) -> tuple[tuple[Labels, ...], Labels]:
    """The labels of each operand, and of the result."""
    given, arrow, wanted = equation.partition("->")
    if len(given.split(",")) != len(ranks):
        raise RuntimeError(f"einsum(): the equation {equation!r} does not have subscripts for {len(ranks)} operands")
    inputs = []
    for subscripts, rank in zip(given.split(","), ranks):
        before, ellipsis, after = _letters(subscripts)
        spare = rank - len(before) - len(after)
        if spare < 0 or (spare and not ellipsis):
            raise RuntimeError(f"einsum(): the subscripts {subscripts!r} do not fit an operand of {rank} dimensions")
        inputs.append((*before, *range(-spare, 0), *after))
    used = [label for labels in inputs for label in labels]
    unnamed = range(min([*used, 0]), 0)
    if not arrow:
        return tuple(inputs), (*unnamed, *sorted(label for label in used if label > 0 and used.count(label) == 1))
    before, ellipsis, after = _letters(wanted)
    output = (*before, *(unnamed if ellipsis else ()), *after)
    if len(set(output).intersection(used)) < len(output):
        raise RuntimeError(f"einsum(): each output subscript must appear once, and in some operand: {equation!r}")
    return tuple(inputs), output


def _term(tensor: Array, labels: Labels, sizes: dict[int, int]) -> Term:
    """The operand without repeated labels or dimensions of size 1. Its sizes are noted in `sizes`."""
    while len(set(labels)) < len(labels):
        label = max(labels, key=labels.count)
        first = labels.index(label)
        second = labels.index(label, first + 1)
        if tensor.shape[first] != tensor.shape[second]:
            raise RuntimeError(
                f"einsum(): subscript {chr(label)} is repeated for unequal sizes in {list(tensor.shape)}"
            )
        tensor = diagonal(tensor, 0, first, second)
        labels = (*labels[:first], *labels[first + 1 : second], *labels[second + 1 :], label)
    for label, size in zip(labels, tensor.shape):
        if size != 1 and sizes.setdefault(label, size) != size:
            raise RuntimeError(
                f"einsum(): subscript {chr(label) if label > 0 else '...'} has size {size} in the shape "
                f"{list(tensor.shape)}, which does not broadcast with the size {sizes[label]} of an earlier operand"
            )
    if 1 in tensor.shape:
        return tensor.squeeze(), tuple([label for label, size in zip(labels, tensor.shape) if size != 1])
    return tensor, labels


def _summed(term: Term, needed: Collection[int]) -> Term:
    tensor, labels = term
    axes = tuple([axis for axis, label in enumerate(labels) if label not in needed])
    return (promoting_total(tensor, axes), tuple([label for label in labels if label in needed])) if axes else term


@lru_cache(1024)
def _arranged(left: Labels, right: Labels, needed: frozenset[int]) -> tuple[list[int], list[int], int, int, Labels]:
    """Each factor's axes as a batch of matrices, how many are batched and summed, and the result's labels."""
    batch = [label for label in left if label in right and label in needed]
    inner = [label for label in left if label in right and label not in needed]
    rows = [label for label in left if label not in right]
    columns = [label for label in right if label not in left]
    orders = [*map(left.index, batch + rows + inner)], [*map(right.index, batch + inner + columns)]
    return *orders, len(batch), len(inner), (*batch, *rows, *columns)


def _by_batches(summed: int, left: Array, right: Array) -> Array:
    """Where it takes a copy to make matrices of `right`, each is multiplied while it is still in the cache."""
    depth, width = left.shape[2], prod(right.shape[1 + summed :])
    product = np.empty((*left.shape[:2], width), left.dtype)
    runs_down = right.strides[summed] < right.strides[-1]  # Then a copy of the transpose is the quicker.
    if runs_down:
        right = np.moveaxis(right, range(1, 1 + summed), range(-summed, 0))
    for one, other, out in zip(left, right, product):
        np.matmul(one, other.reshape(width, depth).T if runs_down else other.reshape(depth, width), out=out)
    return product


def _contracted(left: Term, right: Term, needed: frozenset[int]) -> Term:
    if not needed.issuperset(set(left[1]).symmetric_difference(right[1])):
        left, right = _summed(left, needed.union(right[1])), _summed(right, needed.union(left[1]))
    left_order, right_order, batched, summed, labels = _arranged(left[1], right[1], needed)
    one, other = left[0].transpose(left_order), right[0].transpose(right_order)
    batch, rows = one.shape[:batched], one.shape[batched : one.ndim - summed]
    depth, columns = prod(one.shape[one.ndim - summed :]), other.shape[batched + summed :]
    reserve(prod(shape := batch + rows + columns) * one.itemsize)
    leading = (prod(batch),) if batch else ()  # A product of two matrices is the quicker to start.
    height, width = prod(rows), prod(columns)
    one = one.reshape(*leading, height, depth)
    if batched == 1 and other.ndim > 3 and depth * width >= _LARGE and min(height, depth, width) > 1:
        product = in_one_dtype("einsum", partial(_by_batches, summed), one, other)
    else:
        other = other.reshape(*leading, depth, width)
        product = in_one_dtype("einsum", matmul, one, other) if summed else broadcast_product(one, other)
    return product.reshape(shape), labels


def _pairs(path: Sequence[int] | None, count: int) -> list[tuple[int, int]]:
    """Which terms to contract at each step. The product goes to the end of the list."""
    if path is None:
        return [(0, 1), *[(left - 1, 0) for left in range(count - 1, 1, -1)]][: count - 1]
    pairs = list(zip(path[::2], path[1::2]))
    if len(path) != 2 * (count - 1) or not all(
        one != other and min(one, other) >= 0 and max(one, other) < count - step
        for step, (one, other) in enumerate(pairs)
    ):
        raise RuntimeError(f"einsum(): {list(path)} is no path of contractions for {count} operands")
    return pairs


@operator(
    "einsum(str equation, Tensor(a)[] tensors, *, int[]? path=None) -> Tensor(a)",
    dtypes=EVERY,
    result=irregular,
    shape=product_rules.einsum,
    derivative="products.einsum(grad, equation, tensors, wanted)",
)
def einsum(equation: str, tensors: Sequence[Array], path: Sequence[int] | None) -> Array:
    inputs, output = parse_equation(equation, tuple([tensor.ndim for tensor in tensors]))
    sizes: dict[int, int] = {}
    terms = [_term(tensor, labels, sizes) for tensor, labels in zip(tensors, inputs)]
    for pair in _pairs(path, len(terms)):
        others = [term for index, term in enumerate(terms) if index not in pair]
        needed = frozenset(output).union(*[labels for _, labels in others])
        terms = [*others, _contracted(terms[pair[0]], terms[pair[1]], needed)]
    result, labels = terms[0]
    if len(tensors) == 1 and set(inputs[0]) != set(output):
        result, labels = _summed((result[..., None], (*labels, 0)), set(output))  # Even a sum of one term promotes.
    ordered = result.transpose([labels.index(label) for label in output if label in labels])
    return ordered.reshape([sizes.get(label, 1) for label in output])


def _subscripts(numbers: object) -> str:
    if not isinstance(numbers, list) or not all(type(number) is int and 0 <= number < 52 for number in numbers):
        raise RuntimeError("einsum(): each tensor is followed by a list of subscripts, which are ints from 0 to 51")
    return "".join(ascii_letters.swapcase()[number] for number in numbers)


@operator(
    "einsum.sublist(Tensor(a) a, ...) -> Tensor(a)",
    dtypes=EVERY,
    result=irregular,
    decomposition="products.einsum_of_lists(*arguments)",
)
def einsum_of_lists(*arguments: Any) -> Array:
    """Tensors and their lists of subscripts take turns. A last list on its own is the result's."""
    paired = len(arguments) // 2 * 2
    tensors = arguments[:paired:2]
    if not tensors or not all(hasattr(tensor, "ndim") for tensor in tensors):
        raise RuntimeError("einsum(): expected tensors, each followed by a list of subscripts")
    output = "".join(f"->{_subscripts(numbers)}" for numbers in arguments[paired:])
    return einsum(",".join(map(_subscripts, arguments[1::2])) + output, tensors, None)
