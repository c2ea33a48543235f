"""Fully connected layers."""

from math import prod

import numpy as np

from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.declaration import family, operator
from ndscript.runtime.dispatch.dtype_rules import matching
from ndscript.runtime.dispatch.traits import Kind
from ndscript.runtime.operators import scratch
from ndscript.runtime.operators.layers.common import NUMBERS, by_rows, require_expandable, require_rank, require_shape
from ndscript.runtime.operators.linear_algebra.products import multiplied
from ndscript.runtime.shape_rules import layers as layer_rules

family(kind=Kind.PRODUCT, gives_rows=True)

_LARGE = 1 << 16
_FEW_ROWS, _DEEP = 128, 256


def _product(rows: Array, weight: Array) -> Array:
    """With few rows, BLAS spends much of its time on packing the weight, which is quicker done to a left operand."""
    if weight.size >= _LARGE and rows.ndim == weight.ndim == 2 and weight.flags.c_contiguous:
        if 1 < len(rows) <= min(_FEW_ROWS, len(weight) // 2) and weight.shape[1] >= max(_DEEP, 3 * len(rows)):
            result: Array = (weight @ rows.T).T.copy()
            return result
    return multiplied(rows, weight.T)


@operator(
    "linear(Tensor input, Tensor weight, Tensor? bias=None) -> Tensor",
    dtypes=NUMBERS,
    result=matching,
    shape=layer_rules.linear,
    derivative={
        "input": "products.by_left(grad, input.ndim, t(weight))",
        "weight": "products.by_weight(grad, input, weight.ndim)",
        "bias": "grad",
    },
)
def linear(tensor: Array, weight: Array, bias: Array | None) -> Array:
    shape = tensor.shape
    if not (shape and 0 < weight.ndim < 3 and shape[-1] == weight.shape[-1]):
        raise RuntimeError(f"linear: input {list(shape)} and weight {list(weight.shape)} cannot be multiplied")
    result: Array
    if len(shape) > 2:  # One large product: numpy would make one for each matrix of the batch.
        rows = tensor.reshape(prod(shape[:-1]), shape[-1])
        result = _product(rows, weight).reshape(shape[:-1] + weight.shape[:-1])
    else:
        result = _product(tensor, weight)
    if bias is not None:
        if bias.shape != weight.shape[:-1]:
            require_expandable("linear", "a bias", bias, result.shape)
        if result.size > _LARGE:
            return by_rows(np.add, result, bias, result)
        result += bias
    return result


@operator(
    "bilinear(Tensor input1, Tensor input2, Tensor weight, Tensor? bias=None) -> Tensor",
    dtypes=NUMBERS,
    result=matching,
    shape=layer_rules.bilinear,
    scratch=scratch.bilinear,
    decomposition="layers.bilinear(input1, input2, weight, bias)",
)
def bilinear(left: Array, right: Array, weight: Array, bias: Array | None) -> Array:
    require_rank("bilinear", weight, 3, role="weight")
    outputs, left_width, right_width = weight.shape
    batch = left.shape[:-1]
    require_shape("bilinear", "input1", left, (*batch, left_width))
    require_shape("bilinear", "input2", right, (*batch, right_width))
    rows = prod(batch)
    halfway = right.reshape(rows, right_width) @ weight.reshape(outputs * left_width, right_width).T
    result: Array = np.matmul(halfway.reshape(rows, outputs, left_width), left.reshape(rows, left_width, 1))
    result = result.reshape(*batch, outputs)
    if bias is not None:
        require_shape("bilinear", "a bias", bias, (outputs,))
        result += bias
    return result
