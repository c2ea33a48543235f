"""What some kernels allocate that no shape rule tells: working memory far beyond their operands and their results.

Each is the trait `scratch` of some operators. It takes their arguments by name, and gives bytes.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from math import prod
from typing import Any

import numpy as np

from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.broadcasting import broadcast_bytes, broadcast_count

Named = dict[str, Any]
COLUMNS_PER_PRODUCT = 1024  # Of a convolution. BLAS packs the kernels anew for each, which only pays over many columns.
_TAP_BYTES = 64  # The positions and weights for one element of a line.


def _tensors(named: Named) -> list[Array]:
    return [value for value in named.values() if isinstance(value, np.ndarray)]


def broadcast(named: Named) -> int:
    """A loss or a distance is worked out on its operands broadcast together, and is then reduced."""
    tensors, size = _tensors(named), 0
    for count in range(2, len(tensors) + 1):
        with suppress(ValueError):
            size = broadcast_bytes(tensors[:count])
    return size * (size > max(tensor.nbytes for tensor in tensors))


def batched(named: Named) -> int:
    """A solver repeats each matrix for the whole batch, and its answer may be as wide as the widest both ways."""
    matrices = [tensor for tensor in _tensors(named) if tensor.dtype.kind in "fc"]
    batch = broadcast_count([tensor.shape[:-2] for tensor in matrices])
    sizes = [prod(tensor.shape[-2:]) for tensor in matrices]
    answer = prod(tensor.shape[-1] for tensor in matrices) if "rcond" in named and matrices[1].ndim > 1 else 0
    return batch * max(*sizes, answer) * matrices[0].itemsize


def _per_dimension(value: Any, count: int, default: int) -> list[int]:
    given = value if isinstance(value, list) and value else [value if type(value) is int else default]
    return given * count if len(given) == 1 else given


def _padded(tensor: Array, lengths: Sequence[int], padding: Any) -> int:
    added = _per_dimension(padding, len(lengths), 0)
    size = prod(tensor.shape[: -len(lengths)]) * prod(length + 2 * more for length, more in zip(lengths, added))
    return size * tensor.itemsize


def convolution(named: Named) -> int:
    """The padded input, and a block of its patches. If it is transposed, all its patches, and the uncropped output."""
    tensor, weight, padding = named["input"], named["weight"], named["padding"]
    count = weight.ndim - 2
    lengths, taps = tensor.shape[-count:], weight.shape[2:]
    strides, dilations = (_per_dimension(named[name], count, 1) for name in ("stride", "dilation"))
    reaches = [dilation * (size - 1) for dilation, size in zip(dilations, taps)]
    if named.get("transposed", "output_padding" in named):
        channels = prod(tensor.shape[: -count - 1]) * weight.shape[1] * named["groups"]
        spread = prod((length - 1) * stride + reach + 1 for length, stride, reach in zip(lengths, strides, reaches))
        return int(channels * (spread + prod(taps) * prod(lengths)) * tensor.itemsize)
    added = [reach // 2 + 1 for reach in reaches] if padding == "same" else _per_dimension(padding, count, 0)
    sizes = zip(lengths, added, reaches, strides)
    steps = [max((length + 2 * more - reach) // stride, 1) for length, more, reach, stride in sizes]
    columns = max(prod(steps[1:][-1:]), min(prod(steps), COLUMNS_PER_PRODUCT))
    patches = prod(weight.shape[1:]) * columns * tensor.itemsize
    return int(patches + _padded(tensor, lengths, added) * any(added))


def windows(count: int) -> Callable[[Named], int]:
    def size(named: Named) -> int:
        tensor = named["self"]
        overhang = np.multiply(named["kernel_size"], named.get("dilation", 1)) * named.get("ceil_mode", False)
        added = [int(more) for more in np.add(named["padding"], overhang)]
        return _padded(tensor, tensor.shape[-count:], added) * any(added)

    return size


def folded(named: Named) -> int:
    tensor, added = named["self"], _per_dimension(named["padding"], 2, 0)
    channels = prod(tensor.shape[:-1]) // prod(_per_dimension(named["kernel_size"], 2, 1))
    lengths = _per_dimension(named["output_size"], 2, 1)
    return int(channels * prod(length + 2 * more for length, more in zip(lengths, added)) * tensor.itemsize)


def resampled(named: Named) -> int:
    """One dimension is done at a time, so one may have grown while another has not yet shrunk."""
    tensor, wanted = named["input"] if "input" in named else named["self"], named["output_size"]
    if wanted is None:
        scales = named["scale_factors"]
        wanted = [int(length * scale) for length, scale in zip(tensor.shape[-len(scales) :], scales)]
    lengths = tensor.shape[-len(wanted) :]
    most = prod(map(max, lengths, wanted))
    halfway = tensor.nbytes // prod(lengths) * most * (most > max(prod(lengths), prod(wanted)))
    return int(halfway + _TAP_BYTES * max(*lengths, *wanted))


def strided(named: Named) -> int:
    return int(4 * sum((size - 1) * stride for size, stride in zip(named["size"], named["stride"])))


def with_tolerances(named: Named) -> int:
    matrices, *tolerances = _tensors(named)
    if not matrices.size:
        return 0
    count = broadcast_count([matrices.shape[:-2], *(tolerance.shape for tolerance in tolerances)])
    return count * prod(matrices.shape[-2:]) * matrices.itemsize * bool(tolerances)


def attention(named: Named) -> int:
    """The scores are held whole only for dropout, or where they are asked for."""
    query, key = named["query"], named["key"]
    batch = (*key.shape[:-3], 1) if named.get("enable_gqa") else key.shape[:-2]  # Heads of queries may share keys.
    whole = broadcast_count([query.shape[:-2], batch]) * named.get("num_head", 1) * query.shape[-2] * key.shape[-2]
    return int(whole * query.itemsize * bool(named.get("dropout_p") or named.get("need_weights")))


def alignments(named: Named) -> int:
    steps = named["log_probs"]
    return int(8 * (steps.size // steps.shape[-1]) * (2 * int(np.max(named["target_lengths"])) + 1))


def cells(named: Named) -> int:
    bins, count = named["bins"], named["self"].shape[-1]
    return 8 * prod(map(_bin_count, bins if isinstance(bins, list) else [bins] * min(count, 64)))


def _bin_count(bins: Any) -> int:
    return bins if type(bins) is int else int(bins.size)


def triangle(named: Named) -> int:
    return int(8 * named["row"] * (named["col"] + 1))


def recurrent(named: Named) -> int:
    """The gates of every step are worked out at once."""
    tensor = named["input"] if "input" in named else named["data"]
    return int(prod(tensor.shape[:-1]) * named["params"][0].shape[0] * tensor.itemsize)


def sampled(named: Named) -> int:
    return _padded(named["input"], named["input"].shape[2:], 2)


def bags(named: Named) -> int:
    return int(named["indices"].size * (named["weight"].nbytes // len(named["weight"])))


def bilinear(named: Named) -> int:
    return int(named["input1"].nbytes // named["weight"].shape[1] * named["weight"][:, 0].size)


def permutations(named: Named) -> int:
    factors = named["LU_data"]
    return int(factors.nbytes // factors.shape[-1] * factors.shape[-2])


def margins(named: Named) -> int:
    """Of each class from each other one."""
    return int(named["self"].nbytes * prod(named["self"].shape[-1:]))


def unnested(named: Named) -> int:
    return int(prod(named["output_size"] or named["self"].shape) * named["self"].itemsize)
