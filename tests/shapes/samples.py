"""Valid calls of the operators whose arguments must fit one another too closely for random ones to.

A pattern matches `name.overload`. Each overload takes those of the arguments that it has a parameter for. For the rest
it gets its default, or else None or False. Sizes differ wherever they may, so that a rule cannot mix them up unnoticed.
"""

import re

import numpy as np

from ndscript.typesys import types
from ndscript.typesys.schema import REQUIRED


def floats(*shape):
    return np.random.default_rng(0).random(shape, np.float32)


def square(size):
    return floats(size, size) + 5 * np.eye(size, dtype=np.float32)


def images(rank):
    return floats(2, 4, *[7, 6, 5][:rank])


def windows(rank):
    ones = [1] * rank
    sliding = {"kernel_size": [3, 2, 2][:rank], "stride": [2, 1, 3][:rank], "padding": ones, "dilation": ones}
    return {"self": images(rank), "input": images(rank), "weight": floats(4, 2, *[3, 2, 2][:rank]), **sliding}


def recurrent(name, gates):
    weights = {"w_ih": floats(gates * 5, 4), "w_hh": floats(gates * 5, 5)}
    layers = {"params": [*weights.values()] * 2, "num_layers": 1, "dropout": 0.0, "bidirectional": True}
    states = (lambda *shape: [floats(*shape), floats(*shape)]) if name == "lstm" else floats
    packed = {"data": floats(7, 4), "batch_sizes": np.int64([3, 3, 1])}
    yield rf"{name}\.", {"input": floats(6, 3, 4), "hx": states(2, 3, 5), **packed, **layers}
    yield rf"{name}_cell\.", {"input": floats(3, 4), "hx": states(3, 5), **weights}


def spatial(rank):
    window, resized = windows(rank), {"self": images(rank), "input": images(rank), "output_size": [3, 9, 4][:rank]}
    yield rf"(avg|max)_pool{rank}d", window
    yield rf"conv(_transpose)?{rank}d\.(input)?$", {**window, "groups": 2}
    yield rf"conv{rank}d\.padding", {**window, "groups": 2, "stride": [1] * rank, "padding": "same"}
    yield r"_convolution_mode", {**window, "groups": 2, "padding": "valid"}
    for transposed in (False, True):
        yield r"_?convolution\.", {**window, "groups": 2, "transposed": transposed, "output_padding": [0] * rank}
    yield rf"_?upsample_\w+{rank}d", resized
    yield rf"_?upsample_\w+{rank}d\w*\.vec", {"input": images(rank), "scale_factors": [1.5, 0.5, 2.0][:rank]}
    yield (
        rf"fractional_max_pool{rank}d",
        {**window, "output_size": [3, 4, 2][:rank], "random_samples": floats(2, 4, rank)},
    )
    if rank > 1:
        modes = {"interpolation_mode": 0, "padding_mode": 0}
        yield (
            rf"grid_sampler(_{rank}d)?\.",
            {"input": images(rank), "grid": floats(2, *[3, 8, 9][:rank], rank), **modes},
        )
        yield r"affine_grid_generator", {"theta": floats(2, rank, rank + 1), "size": list(images(rank).shape)}


ATTENTION = {
    **dict.fromkeys(["src", "query", "key", "value"], floats(3, 5, 4)),
    **{"embed_dim": 4, "num_head": 2, "num_heads": 2, "eps": 1e-5},
    **{"qkv_weight": floats(12, 4), "qkv_bias": floats(12), "proj_weight": floats(4, 4), "proj_bias": floats(4)},
    **{"ffn_weight_1": floats(6, 4), "ffn_bias_1": floats(6), "ffn_weight_2": floats(4, 6), "ffn_bias_2": floats(4)},
    **{f"norm_{part}_{number}": floats(4) for part in ("weight", "bias") for number in (1, 2)},
}
CTC = {"log_probs": -floats(6, 2, 4), "targets": np.int64([[1, 2, 3], [2, 1, 1]])}
PIVOTS = np.int32([1, 2, 3])
SAMPLES = [
    *(sample for rank in (1, 2, 3) for sample in spatial(rank)),
    *(sample for pair in [("rnn_relu", 1), ("rnn_tanh", 1), ("gru", 3), ("lstm", 4)] for sample in recurrent(*pair)),
    (r"_native_multi_head_attention|_transformer_encoder_layer_fwd", ATTENTION),
    (r"_int_mm", {"self": np.ones((17, 8), np.int8), "mat2": np.ones((8, 16), np.int8)}),
    (
        r"_no_grad_embedding_renorm_",
        {"weight": floats(4, 3), "input": np.int64([2]), "max_norm": 1.0, "norm_type": 2.0},
    ),
    (r"_pack_padded_sequence", {"input": floats(4, 2, 3), "lengths": np.int64([4, 1])}),
    (
        r"_pad_packed_sequence",
        {"data": floats(7, 4), "batch_sizes": np.int64([3, 3, 1]), "padding_value": 0, "total_length": 5},
    ),
    (r"_reshape_from_tensor", {"self": floats(2, 6), "shape": np.int64([3, 4])}),
    (r"addbmm", {"self": floats(3, 5), "batch1": floats(2, 3, 4), "batch2": floats(2, 4, 5)}),
    (r"baddbmm", {"self": floats(2, 3, 5), "batch1": floats(2, 3, 4), "batch2": floats(2, 4, 5)}),
    (r"addmv", {"self": floats(3), "mat": floats(3, 4), "vec": floats(4)}),
    (r"addr", {"self": floats(3, 4), "vec1": floats(3), "vec2": floats(4)}),
    (r"as_strided_scatter", {"self": floats(3, 4), "src": floats(2, 2), "size": [2, 2], "stride": [1, 2]}),
    (r"bilinear", {"input1": floats(2, 3), "input2": floats(2, 4), "weight": floats(5, 3, 4)}),
    (r"col2im", {**windows(2), "self": floats(2, 12, 28), "output_size": [7, 6]}),
    (r"conv_tbc", {"self": floats(7, 2, 4), "weight": floats(3, 4, 6), "bias": floats(6)}),
    (r"cosine_embedding_loss", {"input1": floats(2, 3), "input2": floats(2, 3), "target": np.float32([1, -1])}),
    (r"ctc_loss\.IntList", {**CTC, "input_lengths": [6, 5], "target_lengths": [3, 2]}),
    (r"ctc_loss\.Tensor", {**CTC, "input_lengths": np.int64([6, 5]), "target_lengths": np.int64([3, 2])}),
    (r"einsum\.sublist", {"a": floats(2, 3), "...": [[0, 1], [1]]}),
    (r"diagonal_scatter", {"self": floats(3, 4), "src": floats(3)}),
    (
        r"_?embedding_bag",
        {"weight": floats(6, 4), "indices": np.int64([1, 5, 0]), "offsets": np.int64([0, 2]), "mode": 0},
    ),
    (
        r"fake_quantize_per_channel_affine",
        {"self": floats(2, 3), "scale": floats(3), "zero_point": PIVOTS, "axis": 1, "quant_min": 0, "quant_max": 9},
    ),
    (r"histogramdd\.TensorList_bins", {"self": floats(5, 2), "bins": [np.float32([0, 1]), np.float32([0, 0.5, 1])]}),
    (
        r"linalg_householder_product|orgqr",
        {**dict.fromkeys(["input", "self"], floats(4, 3)), "tau": floats(2), "input2": floats(2)},
    ),
    (r"(_unsafe_)?index\.Tensor", {"self": floats(2, 3, 4), "indices": [np.array(1), None, np.int64([0] * 5)]}),
    (r"linalg_l(dl|u)_solve", {"LD": square(3), "LU": square(3), "pivots": PIVOTS, "B": floats(3, 2)}),
    (
        r"linalg_(matrix_rank\.tol|pinv\.rcond)_tensor",
        {**dict.fromkeys(["input", "self"], floats(3, 4)), "tol": floats(), "rcond": floats()},
    ),
    (r"lu_solve", {"self": floats(3, 2), "LU_data": square(3), "LU_pivots": PIVOTS}),
    (r"lu_unpack", {"LU_data": floats(3, 4), "LU_pivots": PIVOTS}),
    (r"narrow\.Tensor", {"self": floats(2, 5), "dim": 1, "start": np.array(1), "length": 3}),
    (r"native_group_norm", {"input": images(2), "N": 2, "C": 4, "HxW": 42, "group": 2, "eps": 1e-5}),
    (r"native_layer_norm", {"input": images(2), "normalized_shape": [7, 6], "eps": 1e-5}),
    (r"ormqr", {"self": floats(4, 3), "input2": floats(3), "input3": floats(4, 2)}),
    (r"select_scatter", {"self": floats(3, 4), "src": floats(3), "dim": 1, "index": 2}),
    (r"stft", {"self": floats(2, 40), "n_fft": 8, "return_complex": True}),
    (r"tensor_split\.tensor", {"self": floats(5, 2), "tensor_indices_or_sections": np.int64([1, 3])}),
    (r"tensordot", {"self": floats(2, 3, 4), "other": floats(5, 3), "dims_self": [1], "dims_other": [1]}),
    (r"nms", {"dets": floats(3, 4), "scores": floats(3), "iou_threshold": 0.5}),
    (
        r"(ps_)?roi_(align|pool)",
        {"input": floats(2, 24, 7, 6), "rois": floats(5, 5), "spatial_scale": 4.0, "sampling_ratio": 2}
        | {"pooled_height": 2, "pooled_width": 3},
    ),
    (
        r"deform_conv2d",
        {"input": images(2), "weight": floats(6, 2, 3, 2), "offset": floats(2, 12, 3, 7), "mask": floats(2, 1)}
        | {"bias": floats(6), "stride_h": 2, "stride_w": 1, "pad_h": 0, "pad_w": 1, "dilation_h": 1, "dilation_w": 1}
        | {"groups": 2, "offset_groups": 1},
    ),
]


def samples_of(operator):
    """Lists of arguments. An in-place form takes those of the operator whose result it stores."""
    named = operator.functional or operator
    title = f"{named.name.partition('::')[2]}.{named.overload}"
    for pattern, given in SAMPLES:
        if re.match(pattern, title):
            arguments = [given.get(parameter.name, _omitted(parameter)) for parameter in named.schema.parameters]
            yield arguments + given.get("...", [])


def _omitted(parameter):
    if parameter.default is not REQUIRED:
        return parameter.default
    return False if parameter.type is types.BOOL else None
