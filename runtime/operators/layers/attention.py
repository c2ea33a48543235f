"""Scaled dot-product attention.

The scores of all heads together outgrow the cache, and the memory too for long sequences, so large calls are worked
through a block of queries at a time.
"""

from math import prod

import numpy as np

from ndscript.runtime.core.context import Context
from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.declaration import operator
from ndscript.runtime.dispatch.dtype_rules import matching
from ndscript.runtime.operators import scratch
from ndscript.runtime.operators.layers.common import FLOATS, require_expandable
from ndscript.runtime.operators.layers.dropout import drop
from ndscript.runtime.operators.pointwise.softmax import safe_softmax
from ndscript.runtime.operators.reductions.axes import all_between
from ndscript.runtime.operators.reductions.summation import total
from ndscript.runtime.operators.views.axes import broadcast_shape
from ndscript.runtime.shape_rules import layers as layer_rules
from ndscript.typesys.dtypes import BOOL, DType, widened

_BLOCK = 1 << 16  # Scores.
_QUERIES_PER_PRODUCT = 128  # With fewer, BLAS spends its time packing the keys.
_LEAST_TOTAL = 1e-12  # A row whose exponentials add up to this much has lost nothing to underflow.


def additive(forbidden: Array, dtype: DType) -> Array:
    return np.where(forbidden, np.array(-np.inf, dtype), np.zeros((), dtype))


def scores_of(queries: Array, keys: Array, mask: Array | None) -> Array:
    scores: Array = queries @ keys.mT
    if mask is not None:
        scores += mask
    return scores


def _attend_block(queries: Array, keys: Array, values: Array, mask: Array | None, out: Array) -> None:
    """Saves three passes of a softmax by normalising the outputs, not the weights, and subtracting no maximum.

    Where that overflows or underflows, the block is done again in the careful way.
    """
    weights = scores_of(queries, keys, mask)
    np.exp(weights, weights)
    totals = total(weights, (weights.ndim - 1,), True)
    mixed = weights @ values
    if all_between(totals, _LEAST_TOTAL, np.inf) and all_between(mixed, -np.inf, np.inf):
        np.divide(mixed, totals, out)
    else:
        np.matmul(safe_softmax(scores_of(queries, keys, mask), -1), values, out=out)


def attend(queries: Array, keys: Array, values: Array, mask: Array | None, causal: bool = False) -> Array:
    """The queries are scaled already, and have every dimension of the batch. The mask is added to the scores."""
    *batch, length, _ = queries.shape
    sources = keys.shape[-2]
    result = np.zeros((*batch, length, values.shape[-1]), queries.dtype)
    if not (result.size and sources):
        return result
    if prod(batch) * length * sources <= _BLOCK:
        _attend_block(queries, keys, values, _future(0, length, sources, result.dtype) if causal else mask, result)
        return result
    # The fewest leading dimensions to loop over, so that what remains fits a block.
    looped = next((n for n in range(len(batch)) if prod(batch[n:]) * length * sources <= _BLOCK), len(batch))
    keys, values = (np.broadcast_to(each, (*batch, *each.shape[-2:])) for each in (keys, values))
    masks = None if mask is None else np.broadcast_to(mask, (*batch, length, sources))
    step = max(_BLOCK // sources, _QUERIES_PER_PRODUCT)
    for start in range(0, length, step):
        stop = min(start + step, length)
        rows, seen = slice(start, stop), slice(stop if causal else None)
        mask = _future(start, stop, min(stop, sources), result.dtype) if causal else None
        for head in np.ndindex(*batch[:looped]):
            asked, known = (*head, ..., rows, slice(None)), (*head, ..., seen, slice(None))
            _attend_block(
                queries[asked], keys[known], values[known], mask if masks is None else masks[asked], result[asked]
            )
    return result


def _future(start: int, stop: int, sources: int, dtype: DType) -> Array:
    return additive(np.arange(start, stop)[:, None] < np.arange(sources), dtype)


def _for_each_head(shared: Array, queries: Array) -> Array:
    if min(shared.ndim, queries.ndim) < 3 or not shared.shape[-3] or queries.shape[-3] % shared.shape[-3]:
        raise RuntimeError(f"the heads of {list(shared.shape)} do not divide those of the query {list(queries.shape)}")
    return shared.repeat(queries.shape[-3] // shared.shape[-3], axis=-3)


@operator(
    "scaled_dot_product_attention(Tensor query, Tensor key, Tensor value, Tensor? attn_mask=None, float dropout_p=0.,"
    " bool is_causal=False, *, float? scale=None, bool enable_gqa=False) -> Tensor",
    dtypes=FLOATS,
    result=matching.of("query", "key", "value"),
    needs_context=True,
    shape=layer_rules.attention,
    scratch=scratch.attention,
    decomposition="layers.attention(query, key, value, attn_mask, dropout_p, is_causal, scale, enable_gqa)",
)
def scaled_dot_product_attention(
    queries: Array,
    keys: Array,
    values: Array,
    mask: Array | None,
    dropout: float,
    causal: bool,
    scale: float | None,
    grouped: bool,
    context: Context,
) -> Array:
    name = "scaled_dot_product_attention"
    shapes = queries.shape, keys.shape, values.shape
    if min(map(len, shapes)) < 2 or queries.shape[-1] != keys.shape[-1] or keys.shape[-2] != values.shape[-2]:
        raise RuntimeError("{}: the query {}, key {} and value {} do not fit".format(name, *map(list, shapes)))
    if grouped:
        keys, values = _for_each_head(keys, queries), _for_each_head(values, queries)
    if not queries.shape[:-2] == keys.shape[:-2] == values.shape[:-2]:
        batch = broadcast_shape(queries.shape[:-2], keys.shape[:-2], values.shape[:-2])
        queries = np.broadcast_to(queries, batch + queries.shape[-2:])
    length, sources = queries.shape[-2], keys.shape[-2]
    if mask is not None:
        require_expandable(name, "attn_mask", mask, (*queries.shape[:-1], sources))
        if mask.dtype != BOOL and widened(mask.dtype) not in (queries.dtype, np.float32):
            raise RuntimeError(f"{name}: attn_mask is bool, float32 or of the query's dtype, not {mask.dtype}")
        mask = additive(~mask, queries.dtype) if mask.dtype == BOOL else mask.astype(queries.dtype, copy=False)
    if causal and (mask is not None or dropout > 0):
        future = _future(0, length, sources, queries.dtype)
        mask, causal = future if mask is None else mask + future, False
    queries = queries * (max(queries.shape[-1], 1) ** -0.5 if scale is None else scale)
    if dropout > 0:
        return drop(safe_softmax(scores_of(queries, keys, mask), -1), dropout, True, context) @ values
    return attend(queries, keys, values, mask, causal)
