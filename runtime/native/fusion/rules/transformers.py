"""The operators of the fast path of torch's own transformer layers, as the ones that they are made of."""

from __future__ import annotations

import math
from typing import Any

from ndscript.runtime.native.fusion.graph import Node, mapped, need, reshaped, sliced, transposed
from ndscript.runtime.native.fusion.rules.normalising import layer_norm, mean, softmax
from ndscript.runtime.native.fusion.rules.products import affine, product
from ndscript.runtime.native.fusion.rules.sequences import attend
from ndscript.runtime.native.fusion.rules.table import Call, rule
from ndscript.runtime.native.kernels.sizes import Size
from ndscript.runtime.native.machine.assembly import select
from ndscript.runtime.native.tensors.formulas import ARITHMETIC

_KEY_PADDING = 1


def _attention(call: Call, sources: tuple[Node, ...], heads: Size, *parameters: Node) -> tuple[Node, Node | None]:
    """With the weights of each head, if the call asks for them."""
    weight, bias, out_weight, out_bias = parameters
    need(sources[0].rank == 3 and all(source.shape == sources[0].shape for source in sources) and heads > 0)
    batch, length, width = sources[0].shape
    need(width == call.named("embed_dim") and weight.shape == (3 * width, width) and bias.shape == (3 * width,))

    def projected(place: int) -> Node:
        own_weight, own_bias = (sliced(part, 0, place * width, width) for part in (weight, bias))
        found = affine(sources[place], transposed(own_weight), own_bias)
        return transposed(reshaped(found, (batch, length, heads, width // heads)), 1, 2)

    (query, key, value), mask, shares = map(projected, range(3)), call.named("mask"), None
    if mask is not None:
        need(call.named("mask_type") is not None)
        if call.named("mask_type") == _KEY_PADDING and mask.rank == 2:
            mask = reshaped(mask, (mask.shape[0], 1, 1, mask.shape[1]))
        mask = mapped(select, mask, -math.inf, 0, dtype=query.dtype, working=["bool", query.dtype, query.dtype])
    if call.named("need_weights"):
        need(mask is None)
        shares = softmax(call, product(query, transposed(key)) * int(query.shape[-1]) ** -0.5, -1)
    mixed = product(shares, value) if shares else attend(call, query, key, value, mask, 0.0, False, None, False)
    return affine(reshaped(transposed(mixed, 1, 2), (batch, length, width)), transposed(out_weight), out_bias), shares


@rule("_native_multi_head_attention")
def _multi_head_attention(call: Call, *given: Any) -> tuple[Node, Node | None]:
    result, shares = _attention(call, given[:3], *given[4:9])
    if shares and call.named("average_attn_weights"):
        shares = reshaped(mean(call, shares, [1]), (shares.shape[0], *shares.shape[2:]))
    return result, shares


@rule("_transformer_encoder_layer_fwd")
def _encoder_layer(call: Call, tensor: Node, width: Size, heads: Size, *rest: Any) -> Node:
    uses_gelu, is_norm_first, epsilon = rest[4:7]
    first_norm, second_norm, widening, narrowing = zip(rest[7:15:2], rest[8:15:2])

    def self_attention(source: Node) -> Node:
        return _attention(call, (source,) * 3, heads, *rest[:4])[0]

    def feed_forward(source: Node) -> Node:
        hidden = affine(source, transposed(widening[0]), widening[1])
        hidden = mapped(ARITHMETIC["gelu"], hidden, "none") if uses_gelu else mapped(ARITHMETIC["relu"], hidden)
        return affine(hidden, transposed(narrowing[0]), narrowing[1])

    for block, (gain, shift) in ((self_attention, first_norm), (feed_forward, second_norm)):
        changed = block(layer_norm(call, tensor, [width], gain, shift, epsilon) if is_norm_first else tensor)
        need(changed.shape == tensor.shape)
        tensor = (
            changed + tensor if is_norm_first else layer_norm(call, changed + tensor, [width], gain, shift, epsilon)
        )
    return tensor
