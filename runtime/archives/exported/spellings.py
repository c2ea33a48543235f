"""The usual operators for those that only exported graphs name. The optimiser, plans and gradients know these."""

from typing import NamedTuple


class Usual(NamedTuple):
    """An operator that gives some results of another. It stands in where the rest are unused."""

    name: str
    renamed: str = ""  # Parameters, as `old:new`. One without a new name is left out.
    added: str = ""
    results: tuple[int, ...] = (0,)


_ATTENTION = "scaled_dot_product_attention"
_ON_A_GPU = "attn_bias:attn_mask compute_log_sumexp: return_debug_mask:"
USUAL = {
    "sym_size": Usual("size"),
    "sym_numel": Usual("numel"),
    "sym_stride": Usual("stride"),
    "sym_storage_offset": Usual("storage_offset"),
    "detach_": Usual("detach"),  # Later nodes use its result, not its argument.
    "lift_fresh_copy": Usual("clone"),
    "_unsafe_index": Usual("index"),
    "_unsafe_index_put": Usual("index_put"),
    "_adaptive_avg_pool2d": Usual("adaptive_avg_pool2d"),
    "_adaptive_avg_pool3d": Usual("adaptive_avg_pool3d"),
    "max_pool1d_with_indices": Usual("max_pool1d"),
    "max_pool2d_with_indices": Usual("max_pool2d"),
    "max_pool3d_with_indices": Usual("max_pool3d"),
    "native_layer_norm": Usual("layer_norm"),
    "_fused_rms_norm": Usual("rms_norm"),
    "native_group_norm": Usual("group_norm", "N: C: HxW: group:num_groups"),
    "native_batch_norm": Usual("batch_norm", added="cudnn_enabled=False"),
    "_native_batch_norm_legit_no_training": Usual("batch_norm", added="training=False cudnn_enabled=False"),
    "_native_batch_norm_legit.default": Usual("batch_norm", added="cudnn_enabled=False"),
    "_native_batch_norm_legit.no_stats": Usual(
        "batch_norm", added="running_mean=None running_var=None cudnn_enabled=False"
    ),
    "_linalg_det": Usual("linalg_det"),
    "_linalg_slogdet": Usual("linalg_slogdet", results=(0, 1)),
    "_linalg_eigh": Usual("linalg_eigh", "compute_v:", results=(0, 1)),
    "_linalg_svd": Usual("linalg_svd", "compute_uv:", results=(0, 1, 2)),
    "_linalg_solve_ex": Usual("linalg_solve_ex", results=(0, 3)),
    "_weight_norm_interface": Usual("_weight_norm"),
    "_scaled_dot_product_flash_attention_for_cpu": Usual(_ATTENTION),
    "_scaled_dot_product_flash_attention": Usual(_ATTENTION, _ON_A_GPU),
    "_scaled_dot_product_efficient_attention": Usual(_ATTENTION, _ON_A_GPU),
    "_scaled_dot_product_cudnn_attention": Usual(_ATTENTION, _ON_A_GPU),
    "_scaled_dot_product_fused_attention_overrideable": Usual(_ATTENTION, _ON_A_GPU),
}
# These change a shape in place. Later nodes use the result, so a view serves.
RESHAPES = {"as_strided_", "squeeze_", "swapaxes_", "swapdims_", "t_", "transpose_", "unsqueeze_"}
# `NAME_copy` is a copy of each of these views.
COPIED_VIEWS = {"alias", "detach", "expand", "narrow", "permute", "select", "slice", "squeeze", "t", "transpose"}
COPIED_VIEWS |= {"unsqueeze", "view"}

# Python's functions of sizes, in nodes and in guards, by the last part of their names.
ON_NUMBERS = {
    **{name: f"torch.{name}({{}}, {{}})" for name in "eq ne lt le gt ge add sub mul floordiv pow".split()},
    **{name: f"torch.{name}({{}})" for name in ("neg", "floor", "ceil", "sqrt")},
    **{f"{name}{end}": f"torch.__{name}__({{}}, {{}})" for name in ("and", "or", "xor") for end in ("", "_")},
    **{name: f"torch.__{name}__({{}}, {{}})" for name in ("lshift", "rshift")},
    **{name: f"ops.prim.{name}({{}}, {{}})" for name in ("min", "max")},
    "mod": "torch.remainder({}, {})",
    "truediv": "torch.div({}, {})",
    "abs": "ops.prim.abs({})",
    "pos": "{}",
    "not": "torch.__not__({})",
    "trunc": "int({})",
    "int": "int({})",
    "float": "float({})",
    "round": "int(torch.round(float({})))",
    "log2": "torch.div(torch.log({}), 0.6931471805599453)",
    "ite": "({1} if {0} else {2})",
}


def on_numbers(function: str, operands: list[str]) -> str | None:
    name = function.rpartition(".")[2].lstrip("_").removeprefix("sym_")
    template = ON_NUMBERS.get(name, "")
    return template.format(*operands) if template and template.count("{") == len(operands) else None
