"""A model's text, as torch prints an eager one: a tree, with the settings of each layer as far as they are known.

A traced layer has lost its settings, but its weight still tells its sizes.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from itertools import groupby
from typing import Any

import numpy as np

from ndscript.frontend.archives.declarations import CONSTANT

# By the name of the class. `*name` shows only its value, and `name=value` is left out where it has that value.
_SETTINGS = {
    r"(Lazy|NonDynamicallyQuantizable)?Linear": "in_features out_features bias",
    r"Bilinear": "in1_features in2_features out_features bias",
    r"Conv(Transpose)?\dd": "*in_channels *out_channels kernel_size stride padding=0 dilation=1 output_padding=0"
    " groups=1 bias=True padding_mode=zeros",
    r"(Sync)?(Batch|Instance)Norm(\dd)?": "*num_features eps momentum affine bias track_running_stats",
    r"LayerNorm": "*normalized_shape eps elementwise_affine bias",
    r"RMSNorm": "*normalized_shape eps elementwise_affine",
    r"GroupNorm": "*num_groups *num_channels eps affine bias",
    r"Embedding": "*num_embeddings *embedding_dim padding_idx=None max_norm=None norm_type=2.0"
    " scale_grad_by_freq=False sparse=False",
    r"EmbeddingBag": "*num_embeddings *embedding_dim max_norm=None norm_type=2.0 scale_grad_by_freq=False mode"
    " padding_idx=None",
    r"RNN|LSTM|GRU": "*input_size *hidden_size proj_size=0 num_layers=1 bias=True batch_first=False dropout=0.0"
    " bidirectional=False",
    r"(RNN|LSTM|GRU)Cell": "*input_size *hidden_size bias=True nonlinearity=tanh",
    r"MaxPool\dd": "kernel_size stride padding dilation ceil_mode",
    r"(AvgPool|MaxUnpool)\dd": "kernel_size stride padding",
    r"Adaptive(Avg|Max)Pool\dd": "output_size",
    r"(Feature)?(Alpha)?Dropout(\dd)?": "p inplace",
    r"ReLU6?|SELU|SiLU|Mish": "inplace=False",
    r"LeakyReLU": "negative_slope inplace=False",
    r"C?ELU": "alpha inplace=False",
    r"Hardtanh": "min_val max_val inplace=False",
    r"GELU": "approximate",
    r"PReLU": "num_parameters",
    r"Softplus": "beta threshold",
    r"(Hard|Soft)shrink": "*lambd",
    r"(Log)?Softmax|Softmin|GLU": "dim",
    r"Flatten": "start_dim end_dim",
    r"Unflatten": "dim unflattened_size",
    r"Upsampl(e|ing\w+)": "scale_factor=None size=None mode",
    r"Pixel(Uns|S)huffle": "upscale_factor downscale_factor",
    r"(Zero|Reflection|Replication|Circular)Pad\dd": "*padding",
    r"ConstantPad\dd": "padding value",
    r"Unfold|Fold": "output_size kernel_size dilation padding stride",
}


@cache
def _layout(name: str) -> list[str]:
    return next((layout.split() for pattern, layout in _SETTINGS.items() if re.fullmatch(pattern, name)), [])


def _constants(text: str) -> dict[str, Any]:
    found = {}
    for line in filter(None, map(CONSTANT.fullmatch, text.splitlines())):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            found[line[1]] = ast.literal_eval(line[3])
    return found


def _told_by_weights(name: str, attributes: Mapping[str, Any]) -> dict[str, Any]:
    """A convolution's weight tells one count of channels only for each group, so that count is not shown."""
    weight = attributes.get("weight", attributes.get("running_mean"))
    if not isinstance(weight, np.ndarray) or not (shape := weight.shape):
        return {}
    if name.startswith("Conv"):
        channels = "in_channels" if "Transpose" in name else "out_channels"
        return {channels: shape[0], "kernel_size": shape[2:], "bias": None}
    rows = "out_features num_features num_channels num_embeddings num_parameters".split()
    columns = ["in_features", "embedding_dim"]
    return {"normalized_shape": shape, "bias": None} | dict.fromkeys(rows, shape[0]) | dict.fromkeys(columns, shape[-1])


def settings_of(name: str, attributes: Mapping[str, Any], text: str) -> str:
    """`text` is that of an archive's class, which has the constants."""
    if not (layout := _layout(name)):
        return ""
    known = {**_told_by_weights(name, attributes), **_constants(text), **attributes}
    if "bias" in known and not isinstance(known["bias"], bool):
        known["bias"] = known["bias"] is not None
    parts, is_whole = [], all(item[1:] in known for item in layout if item.startswith("*"))
    for item in layout:
        key, _, usual = item.lstrip("*").partition("=")
        if key not in known or isinstance(value := known[key], np.ndarray):
            continue
        value = tuple(value) if isinstance(value, list) else value
        if not (usual and all(str(part) == usual for part in (value if isinstance(value, tuple) else [value]))):
            shown = value if key in ("padding", "padding_mode", "nonlinearity") else repr(value)
            parts.append(f"{shown}" if item.startswith("*") and is_whole else f"{key}={shown}")
    return ", ".join(parts)


def tree(name: str, settings: str, children: Mapping[str, str]) -> str:
    lines = [f"({key}): {text}" for key, text in children.items()]
    if name == "ModuleList":
        lines = []
        for text, run in groupby(children, children.__getitem__):
            first, *rest = run
            lines.append(f"({first}-{rest[-1]}): {len(rest) + 1} x {text}" if rest else f"({first}): {text}")
    if not lines:
        return f"{name}({settings})"
    return f"{name}(" + "".join(f"\n{line}" for line in [settings, *lines] if line).replace("\n", "\n  ") + "\n)"
