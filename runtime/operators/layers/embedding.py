"""Looking up rows of a table, alone or in bags. The flags that concern gradients change no result."""

from typing import Any

import numpy as np

from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.declaration import operator
from ndscript.runtime.dispatch.dtype_rules import common, same
from ndscript.runtime.dispatch.traits import Aliasing
from ndscript.runtime.operators import scratch
from ndscript.runtime.operators.indexing.checks import require_within
from ndscript.runtime.operators.layers.common import FLOATS, require_rank, require_shape
from ndscript.runtime.operators.reductions.norms import p_norm
from ndscript.runtime.operators.reductions.summation import total
from ndscript.runtime.shape_rules import indexing as indexing_rules
from ndscript.runtime.shape_rules import layers as layer_rules
from ndscript.typesys.dtypes import EVERY, INT32, INT64, widened

_SUM, _MEAN, _MAX = range(3)


def _check_integers(name: str, role: str, tensor: Array) -> None:
    if tensor.dtype != INT64 and tensor.dtype != INT32:
        raise RuntimeError(f"{name} expects {role} of int64 or int32, but got {tensor.dtype}")


def _check_lookup(name: str, weight: Array, indices: Array) -> None:
    require_rank(name, weight, 2, role="weight")
    _check_integers(name, "indices", indices)
    require_within(name, indices, len(weight))


@operator(
    "embedding(Tensor weight, Tensor indices, SymInt padding_idx=-1, bool scale_grad_by_freq=False, bool sparse=False)"
    " -> Tensor",
    dtypes=EVERY,
    shape=indexing_rules.embedded,
    gives_rows=True,
    derivative="indexing.embedding(grad, weight.shape, indices, padding_idx, scale_grad_by_freq)",
)
def embedding(weight: Array, indices: Array, padding: int, by_frequency: bool, sparse: bool) -> Array:
    _check_lookup("embedding", weight, indices)
    return _rows(weight, indices)


def _rows(weight: Array, indices: Array) -> Array:
    # `take` is the faster, but would first copy the whole of a table that is laid out otherwise.
    return weight.take(indices, 0) if weight.flags.c_contiguous else weight[indices].copy()


@operator(
    "embedding_renorm_(Tensor(a!) self, Tensor indices, float max_norm, float norm_type) -> Tensor(a!)",
    "_no_grad_embedding_renorm_(Tensor weight, Tensor input, float max_norm, float norm_type) -> Tensor",
    dtypes=FLOATS,
    aliasing=Aliasing.FIRST,
    writes=(0,),
)
def embedding_renorm_(weight: Array, indices: Array, longest: float, power: float) -> Array:
    _check_lookup("embedding_renorm_", weight, indices)
    used = np.unique(indices)
    rows = weight[used].astype(widened(weight.dtype))
    found = p_norm(rows, power, [1], False)
    long = found > longest
    weight[used[long]] = rows[long] * (longest / (found[long, None] + 1e-7))
    return weight


def _bag_bounds(indices: Array, offsets: Array, includes_last: bool) -> Array:
    require_rank("embedding_bag", offsets, 1, role="offsets")
    _check_integers("embedding_bag", "offsets", offsets)
    bounds = offsets if includes_last else np.append(offsets, indices.size)
    if not len(bounds) or (len(offsets) and offsets[0]) or bounds[-1] > indices.size or (np.diff(bounds) < 0).any():
        raise RuntimeError(f"embedding_bag: offsets must rise from 0 to at most {indices.size}, the number of indices")
    return bounds


_BAG = (
    "(Tensor weight, Tensor indices, Tensor offsets, bool scale_grad_by_freq=False, int mode=0, bool sparse=False,"
    " Tensor? per_sample_weights=None, bool include_last_offset=False"
)


@operator(
    f"embedding_bag{_BAG}) -> (Tensor, Tensor, Tensor, Tensor)",
    "embedding_bag.padding_idx(Tensor weight, Tensor indices, Tensor offsets, bool scale_grad_by_freq, int mode,"
    " bool sparse, Tensor? per_sample_weights, bool include_last_offset, int? padding_idx)"
    " -> (Tensor, Tensor, Tensor, Tensor)",
    dtypes=FLOATS,
    result=same.giving(common, None),
    shape=layer_rules.bags,
    scratch=scratch.bags,
    decomposition="indexing.embedding_bag(*arguments)",
)
def embedding_bag(
    weight: Array,
    indices: Array,
    offsets: Array,
    by_frequency: bool,
    mode: int,
    sparse: bool,
    factors: Array | None,
    includes_last: bool,
    padding: int | None = None,
) -> tuple[Array, ...]:
    """The bags, and what a backward pass needs: each index's bag, each bag's size, and where the maxima came from.

    torch leaves some of those three empty or unset, depending on the kernel that it picks. We always fill them.
    """
    _check_lookup("embedding_bag", weight, indices)
    require_rank("embedding_bag", indices, 1, role="indices")
    if mode not in (_SUM, _MEAN, _MAX):
        raise RuntimeError(f"embedding_bag: the mode is 0 (sum), 1 (mean) or 2 (max), not {mode}")
    bounds = _bag_bounds(indices, offsets, includes_last)
    count = len(bounds) - 1
    owners = np.arange(count).repeat(np.diff(bounds))
    counted = np.arange(len(owners))
    if padding is not None:
        if not -len(weight) <= padding < len(weight):
            raise RuntimeError(f"embedding_bag: padding_idx {padding} is no row of the weight {list(weight.shape)}")
        counted = counted[indices[counted] != padding % len(weight)]
    rows = _rows(weight, indices[counted]).astype(widened(weight.dtype), copy=False)
    if factors is not None:
        require_shape("embedding_bag", "per_sample_weights", factors, indices.shape)
        if mode != _SUM or factors.dtype != weight.dtype:
            raise RuntimeError(f"embedding_bag: per_sample_weights need the mode 'sum' and the dtype {weight.dtype}")
        rows *= factors[counted, None].astype(rows.dtype)
    sizes = np.bincount(owners[counted], minlength=count)
    filled = sizes > 0  # reduceat cannot reduce nothing.
    starts = (sizes.cumsum() - sizes)[filled]
    bags = np.zeros((count, weight.shape[1]), rows.dtype)
    combine = np.maximum if mode == _MAX else np.add
    if len(rows) and sizes.min() == sizes.max():  # Several times as fast.
        alike = rows.reshape(count, sizes[0], rows.shape[1])
        bags = alike.max(1) if mode == _MAX else total(alike, (1,))
    else:
        bags[filled] = combine.reduceat(rows, starts)
    sources = sizes
    if mode == _MEAN:
        bags /= np.maximum(sizes, 1)[:, None]
    elif mode == _MAX:
        winners = np.where(rows < bags[owners[counted]], len(indices), counted[:, None])
        sources = np.zeros(bags.shape, INT64)
        sources[filled] = indices[np.minimum.reduceat(winners, starts)]
    index_dtype = np.promote_types(indices.dtype, offsets.dtype)
    return bags.astype(weight.dtype, copy=False), *(each.astype(index_dtype) for each in (owners, sizes, sources))


@operator(
    f"_embedding_bag{_BAG}, int padding_idx=-1) -> (Tensor, Tensor, Tensor, Tensor)",
    f"_embedding_bag_forward_only{_BAG}, int padding_idx=-1) -> (Tensor, Tensor, Tensor, Tensor)",
    dtypes=FLOATS,
    result=same.giving(common, None),
    shape=layer_rules.bags,
    scratch=scratch.bags,
)
def core_embedding_bag(weight: Array, *rest: Any) -> tuple[Array, ...]:
    """Here a negative index of padding means that there is none."""
    settings: list[Any] = [*rest[:-1], None if rest[-1] < 0 else rest[-1]]
    return embedding_bag(weight, *settings)
