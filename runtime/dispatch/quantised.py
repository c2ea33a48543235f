"""The ordinary operators that also take a quantised tensor, by what they do with one.

Their kernels know nothing of that: the tensor itself calls them, on its integers or on what those stand for.
"""

from collections.abc import Callable
from enum import Enum, auto
from typing import Any

from numpy import ndarray

from ndscript.runtime.core.values import Sealed


class Form(Enum):
    INTEGERS = auto()  # It only moves elements.
    STEPS = auto()  # It commutes with scaling, so it works on the distances from the zero point, and is rounded.
    REALS = auto()  # Its result is quantised again.


_NAMES = {
    Form.INTEGERS: """alias channel_shuffle chunk clone contiguous detach dropout dropout_ expand feature_dropout
        feature_dropout_ flatten flip index_select narrow permute pixel_shuffle pixel_unshuffle repeat reshape select
        slice split split_with_sizes squeeze t transpose unbind unflatten unsqueeze view""",
    Form.STEPS: """adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d avg_pool1d avg_pool2d avg_pool3d
        max_pool1d max_pool2d max_pool3d mean relu relu_ upsample_bilinear2d upsample_nearest1d upsample_nearest2d
        upsample_nearest3d""",
    Form.REALS: """cat clamp clamp_ constant_pad_nd gelu hardsigmoid hardsigmoid_ hardtanh hardtanh_ leaky_relu
        leaky_relu_ pad reflection_pad1d reflection_pad2d relu6 relu6_ sigmoid stack tanh threshold""",
}
FORMS = {f"aten::{name}": form for form, names in _NAMES.items() for name in names.split()}


def taking_quantised(name: str, general: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arguments: Any) -> Any:
        first = arguments[0]
        if type(first) is not ndarray:
            first = first[0] if type(first) is list and first else first
            if isinstance(first, Sealed):
                return first.through(name, general, arguments)
        return general(*arguments)

    return call
