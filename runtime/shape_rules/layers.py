"""Dense, normalising, attending and recurrent layers, and losses."""

from __future__ import annotations

from ndscript.runtime.dispatch.traits import within_operands
from ndscript.runtime.shape_rules.products import matmul
from ndscript.typesys.comparison import differs
from ndscript.typesys.shapes.dimensions import (
    broadcast,
    divided,
    element_count,
    equal,
    fixed,
    given,
    last,
    opened,
    rank_range,
    replaced,
    require_dtype,
    require_fit,
    require_rank,
    same_shape,
    size_at,
    with_rank,
)
from ndscript.typesys.shapes.facts import ANY_SHAPE, Run, Shape, TensorFact, run_in
from ndscript.typesys.symbolic import UNKNOWN, Size

_FEATURES = "the input's last size and the weight's"


@within_operands
def linear(shape: Shape, /, weight: Shape, bias: Shape | None) -> Shape:
    require_rank(weight, 1, 2, "the weight")
    lead, (features,) = last(shape, 1)
    equal(features, size_at(weight, -1), _FEATURES)
    result = (*lead, *fixed(weight)[:-1])
    if bias is None or bias == ANY_SHAPE:
        return result
    if rank_range(bias)[1] <= 1 and len(weight) == 2:
        require_fit(bias, result[-1:], "the bias")
    broadcast(result, bias)
    return result


def bilinear(one: Shape, other: Shape, /, weight: Shape) -> Shape:
    outputs, first, second = with_rank(weight, 3, "the weight")
    (lead, (features,)), (batch, (others,)) = last(one, 1), last(other, 1)
    equal(features, first, _FEATURES)
    equal(others, second, _FEATURES)
    return (*same_shape(lead, batch, "the inputs' leading dimensions"), outputs)


@within_operands
def layer_norm(shape: Shape, /, normalized_shape: Shape, weight: Shape | None, bias: Shape | None = None) -> Shape:
    if run_in(normalized_shape) is None:
        same_shape(
            last(shape, len(normalized_shape))[1], normalized_shape, "the last dimensions and `normalized_shape`"
        )
    for name, parameter in (("weight", weight), ("bias", bias)):
        if parameter is not None:
            same_shape(parameter, normalized_shape, f"the {name} and `normalized_shape`")
    return shape


def channel_norm(
    shape: Shape,
    /,
    weight: Shape | None,
    bias: Shape | None,
    running_mean: Shape | None = None,
    running_var: Shape | None = None,
    num_groups: Size = 1,
) -> Shape:
    """Batch, instance and group normalisation, whose parameters have one element for each channel."""
    if 0 in shape:  # An empty input is not checked.
        return shape
    channels = opened(shape, 2, 0)[0][1]
    divided(channels, num_groups, "the number of channels")
    for name, parameter in (("weight", weight), ("bias", bias), ("mean", running_mean), ("variance", running_var)):
        if parameter is not None:
            equal(channels, element_count(parameter), f"the input's channels and the size of the {name}")
    return shape


def prelu(shape: Shape, /, weight: Shape) -> Shape:
    count = element_count(weight)
    if differs(count, 1) and rank_range(shape)[0] > 1:
        equal(size_at(shape, 1), count, "the input's channels and the size of the weight")
    return shape


def attention(query: Shape, key: Shape, value: Shape, /, attn_mask: Shape | None, enable_gqa: bool) -> Shape:
    lead, (queries, width) = last(query, 2, "the query")
    key_lead, (keys, key_width) = last(key, 2, "the key")
    value_lead, (values, outputs) = last(value, 2, "the value")
    equal(width, key_width, "the last sizes of the query and the key")
    equal(keys, values, "the lengths of the key and the value")
    if enable_gqa:  # Fewer heads of keys serve for all those of the queries.
        key_lead, value_lead = ((*last(found, 1)[0], 1) for found in (key_lead, value_lead))
    scores = (*broadcast(lead, key_lead, before=2), queries, keys)
    if attn_mask is not None:
        broadcast(scores, attn_mask)
    return matmul(scores, (*value_lead, values, outputs))


def paired_distance(one: Shape, other: Shape, /, keepdim: bool) -> Shape:
    shape = broadcast(one, other)
    given(rank_range(shape)[0])
    return (*last(shape, 1)[0], *(1,) * keepdim)


def cross_entropy(scores: TensorFact, target: TensorFact, /, weight: Shape | None, reduction: int) -> TensorFact:
    """Probabilities of another dtype would be promoted with the scores."""
    kept = not target.may_be("float") or target.dtype == scores.dtype
    return TensorFact(
        scores.dtype if kept and weight is None else None, class_loss(scores.shape, target, weight, reduction)
    )


def elementwise_loss(one: Shape, other: Shape, /, reduction: int) -> Shape:
    shape = broadcast(one, other)
    return () if reduction else shape


def class_loss(scores: Shape, target: TensorFact, /, weight: Shape | None, reduction: int) -> Shape:
    """The target has the index of a class in place of the scores' dimension of classes or, for some, their shape."""
    if run_in(scores) is not None:
        given(reduction)
        return ()
    require_rank(scores, 1, float("inf"), "the input")
    classes, rest = (scores[0], ()) if len(scores) == 1 else (scores[1], (scores[0], *scores[2:]))
    if weight is not None and not isinstance(classes, Run):
        equal(element_count(weight), classes, "the size of the weight and the number of classes")
    if len(scores) > 1 and not target.may_be("float"):
        require_dtype(target, "the target", "int64", "int64", "uint8")
        same_shape(rest, target.shape, "the target and the input without its classes")
    elif len(scores) > 1 and not target.may_be("integer"):
        if target.rank == len(rest):
            require_dtype(target, "a target of class indices", "int64")
        same_shape(scores, target.shape, "the input and a target of probabilities")
    return () if reduction else rest


def recurrent_cell(shape: Shape, /, w_ih: Shape, w_hh: Shape) -> Shape:
    require_rank(shape, 1, 2)
    lead, (features,) = last(shape, 1)
    equal(features, with_rank(w_ih, 2, "the input's weight")[1], _FEATURES)
    return (*lead, with_rank(w_hh, 2, "the state's weight")[1])


def recurrent(shape: Shape, /, hx: list[Shape | Run] | Shape, bidirectional: bool) -> list[Shape]:
    """The outputs of all steps, and then each state."""
    states = [state for state in hx if not isinstance(state, Run)] if isinstance(hx, list) else [hx]
    given(states and (not isinstance(hx, list) or len(states) == len(hx)))
    steps = with_rank(shape, 3)[:2]
    return [(*steps, size_at(states[0], -1) * (1 + bidirectional)), *states]


def bags(weight: Shape, /, offsets: Shape, include_last_offset: bool) -> list[Shape]:
    count = with_rank(offsets, 1, "the offsets")[0] - include_last_offset
    return [(count, with_rank(weight, 2, "the weight")[1]), *[ANY_SHAPE] * 3]


def with_statistics(shape: Shape, /) -> list[Shape]:
    return [shape, ANY_SHAPE, ANY_SHAPE]


def with_running_statistics(shape: Shape, /) -> list[Shape]:
    return [*with_statistics(shape), ANY_SHAPE, ANY_SHAPE]


def unpacked_sequences(data: Shape, /) -> list[Shape]:
    return [replaced(data, 0, UNKNOWN, UNKNOWN), (UNKNOWN,)]


def reduced_loss(reduction: int) -> Shape:
    given(reduction)
    return ()
