"""The fused operators that `nn.MultiheadAttention` and `nn.TransformerEncoderLayer` call for inference.

Their inputs have the batch first, and their masks forbid whatever is not zero.
"""

from typing import Any

import numpy as np

from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.declaration import operator
from ndscript.runtime.dispatch.dispatcher import converted
from ndscript.runtime.dispatch.dtype_rules import matching
from ndscript.runtime.operators import scratch
from ndscript.runtime.operators.layers.attention import additive, attend, scores_of
from ndscript.runtime.operators.layers.common import FLOATS, require_expandable, require_rank, require_shape
from ndscript.runtime.operators.layers.dense import linear
from ndscript.runtime.operators.layers.nested import Nested, nested
from ndscript.runtime.operators.layers.normalisation import layer_norm
from ndscript.runtime.operators.pointwise.activations import gelu, relu
from ndscript.runtime.operators.pointwise.softmax import softmax
from ndscript.runtime.shape_rules import elementwise as elementwise_rules
from ndscript.typesys.dtypes import widened

_KEY_PADDING = 1  # The other types of mask have the last dimensions of the scores.


def _heads(projected: Array, count: int) -> Array:
    return projected.reshape(*projected.shape[:-1], count, projected.shape[-1] // count).swapaxes(-3, -2)


def _joined(heads: Array) -> Array:
    *batch, count, length, width = heads.shape
    return heads.swapaxes(-3, -2).reshape(*batch, length, count * width)


def _project(inputs: tuple[Array, Array, Array], width: int, heads: int, weight: Array, bias: Array) -> list[Array]:
    """The scaled queries, the keys and the values, by head."""
    require_shape("attention", "a packed weight", weight, (3 * width, width))
    require_shape("attention", "a packed bias", bias, (3 * width,))
    if heads < 1 or width < 1 or width % heads:
        raise RuntimeError(f"attention cannot split a width of {width} into {heads} heads")
    thirds = [slice(start, start + width) for start in range(0, 3 * width, width)]
    if inputs[0] is inputs[1] is inputs[2]:
        packed = linear(inputs[0], weight, bias)
        parts = [packed[..., third] for third in thirds]
    else:
        parts = [linear(tensor, weight[third], bias[third]) for tensor, third in zip(inputs, thirds)]
    parts[0] *= (width // heads) ** -0.5
    return [_heads(part, heads) for part in parts]


def _mask(given: Array | None, kind: int | None, queries: Array) -> Array | None:
    if given is None:
        return None
    if kind is None:
        raise RuntimeError("attention needs a mask_type with its mask")
    mask = given[:, None, None] if kind == _KEY_PADDING and given.ndim == 2 else given
    require_expandable("attention", "a mask", mask, (*queries.shape[:-1], queries.shape[-2]))
    return additive(mask != 0, queries.dtype)


def _attend(projected: list[Array], mask: Array | None) -> Array:
    mixed = attend(projected[0], projected[1], projected[2], mask)
    if mask is not None:  # Unlike scaled_dot_product_attention, these give NaN for a query that may see nothing.
        np.copyto(mixed, np.nan, where=(mask < 0).all(axis=-1, keepdims=True))
    return _joined(mixed)


@operator(
    "_native_multi_head_attention(Tensor query, Tensor key, Tensor value, int embed_dim, int num_head,"
    " Tensor qkv_weight, Tensor qkv_bias, Tensor proj_weight, Tensor proj_bias, Tensor? mask=None,"
    " bool need_weights=True, bool average_attn_weights=True, int? mask_type=None) -> (Tensor, Tensor)",
    dtypes=FLOATS,
    result=matching.of("query", "key", "value", "qkv_weight", "qkv_bias", "proj_weight", "proj_bias"),
    scratch=scratch.attention,
)
def multi_head_attention(
    query: Array,
    key: Array,
    value: Array,
    width: int,
    heads: int,
    weight: Array,
    bias: Array,
    out_weight: Array,
    out_bias: Array,
    given_mask: Array | None,
    need_weights: bool,
    average: bool,
    mask_kind: int | None,
) -> tuple[Array, Array]:
    require_rank("attention", query, 3, role="query")
    require_shape("attention", "a key", key, query.shape)
    require_shape("attention", "a value", value, query.shape)
    queries, keys, values = projected = _project((query, key, value), width, heads, weight, bias)
    mask = _mask(given_mask, mask_kind, queries)
    if not need_weights:  # torch gives an undefined tensor for the weights.
        return linear(_attend(projected, mask), out_weight, out_bias), np.empty(0, query.dtype)
    weights = softmax(scores_of(queries, keys, mask), -1)
    return linear(_joined(weights @ values), out_weight, out_bias), weights.mean(axis=1) if average else weights


@operator(
    "_transformer_encoder_layer_fwd(Tensor src, int embed_dim, int num_heads, Tensor qkv_weight, Tensor qkv_bias,"
    " Tensor proj_weight, Tensor proj_bias, bool use_gelu, bool norm_first, float eps, Tensor norm_weight_1,"
    " Tensor norm_bias_1, Tensor norm_weight_2, Tensor norm_bias_2, Tensor ffn_weight_1, Tensor ffn_bias_1,"
    " Tensor ffn_weight_2, Tensor ffn_bias_2, Tensor? mask=None, int? mask_type=None) -> Tensor",
    shape=elementwise_rules.unchanged,
)
def encoder_layer(source: Array, width: int, heads: int, *rest: Any) -> Array:
    """Checks and converts dtypes itself, since the dispatcher would make a plain array of a nested result."""
    use_gelu, norm_first, eps = rest[4:7]
    parameters, (given_mask, mask_kind) = [*rest[:4], *rest[7:-2]], rest[-2:]
    require_rank("a transformer layer", source, 3)
    dtypes = {source.dtype, *(each.dtype for each in parameters)}
    if len(dtypes) > 1 or source.dtype not in FLOATS:
        raise RuntimeError(f"a transformer layer needs one floating dtype, but got {sorted(map(str, dtypes))}")
    if isinstance(source, Nested) and given_mask is not None:
        raise RuntimeError("a transformer layer takes a nested tensor or a mask, not both")
    tensor, *parameters = converted(
        [source.rows if isinstance(source, Nested) else source, *parameters], widened(source.dtype)
    )
    packed, output, first_norm, second_norm, widening, narrowing = zip(parameters[::2], parameters[1::2])

    def self_attention(tensor: Array) -> Array:
        projected = _project((tensor, tensor, tensor), width, heads, *packed)
        if not isinstance(source, Nested):
            return linear(_attend(projected, _mask(given_mask, mask_kind, projected[0])), *output)
        mixed = np.empty_like(tensor)
        for span in source.spans():
            mixed[span] = _attend([part[:, span] for part in projected], None)
        return linear(mixed, *output)

    def feed_forward(tensor: Array) -> Array:
        hidden = linear(tensor, *widening)
        return linear(gelu(hidden, "none") if use_gelu else relu(hidden), *narrowing)

    for block, (gain, shift) in ((self_attention, first_norm), (feed_forward, second_norm)):
        changed = block(layer_norm(tensor, [width], gain, shift, eps) if norm_first else tensor)
        require_shape("a transformer layer", "each block to give a result", changed, tensor.shape)
        changed += tensor
        tensor = changed if norm_first else layer_norm(changed, [width], gain, shift, eps)
    result: Array = converted(tensor, source.dtype)
    return nested(result, source.lengths) if isinstance(source, Nested) else result
