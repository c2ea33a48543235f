"""Distances and similarities between vectors."""

import numpy as np

from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.declaration import family, operator
from ndscript.runtime.dispatch.dispatcher import converted
from ndscript.runtime.dispatch.dtype_rules import promoted
from ndscript.runtime.dispatch.traits import Kind
from ndscript.runtime.operators import scratch
from ndscript.runtime.operators.layers.common import FLOATS, NUMBERS
from ndscript.runtime.operators.reductions.norms import p_norm
from ndscript.runtime.operators.reductions.summation import row_products
from ndscript.runtime.operators.views.axes import axis, broadcast_shape
from ndscript.runtime.operators.views.memory import expanded
from ndscript.runtime.shape_rules import layers as layer_rules
from ndscript.runtime.shape_rules import reductions as reduction_rules
from ndscript.typesys.dtypes import FLOAT32, DType, category, real_dtype, result_type, widened

family(kind=Kind.REDUCTION, scratch=scratch.broadcast)


def _measure_dtype(dtype: DType) -> DType:
    return real_dtype(dtype) if category(dtype) >= 2 else FLOAT32


# Integers stay integers, and wrap, until they meet a float. The result is real and floating.
measured = promoted.giving(_measure_dtype)


def as_float(tensor: Array) -> Array:
    return tensor if tensor.dtype.kind in "fc" else tensor.astype(FLOAT32)


@operator(
    "pairwise_distance(Tensor x1, Tensor x2, float p=2., float eps=9.9999999999999995e-07, bool keepdim=False)"
    " -> Tensor",
    dtypes=NUMBERS,
    result=measured,
    shape=layer_rules.paired_distance,
    decomposition="linalg_vector_norm(x1 - x2 + eps, p, [-1], keepdim)",
)
def pairwise_distance(left: Array, right: Array, order: float, eps: float, keepdim: bool) -> Array:
    broadcast_shape(left.shape, right.shape)
    return p_norm(np.asarray(as_float(left - right) + eps), order, [-1], keepdim)


@operator(
    "cosine_similarity(Tensor x1, Tensor x2, int dim=1, float eps=1e-08) -> Tensor",
    dtypes=FLOATS,
    result=promoted._replace(converts=False),  # Each operand becomes a unit vector in its own precision.
    shape=reduction_rules.reduced_pair,
    decomposition="layers.cosine_similarity(x1, x2, dim, eps)",
)
def cosine_similarity(left: Array, right: Array, dim: int, eps: float) -> Array:
    if eps < 0:
        raise RuntimeError(f"cosine_similarity needs an eps that is not negative, but got {eps}")
    shape = broadcast_shape(left.shape, right.shape) or (1,)
    along = axis(dim, len(shape)) - len(shape)
    dtype = left.dtype if left.dtype == right.dtype else result_type([left, right])

    def direction(vectors: Array) -> Array:
        """Broadcasts only the dimension that is measured, so that a query against a table costs one norm."""
        vectors = vectors.astype(widened(vectors.dtype if category(vectors.dtype) == 2 else dtype), copy=False)
        sizes = [1] * (len(shape) - vectors.ndim) + list(vectors.shape)
        sizes[along] = shape[along]
        vectors = vectors if list(vectors.shape) == sizes else expanded(vectors, sizes)
        units: Array = vectors / np.maximum(p_norm(vectors, 2, [along], True), eps)
        units = units.astype(widened(dtype), copy=False)
        return units if along == -1 else np.moveaxis(units, along, -1)

    cosines: Array = converted(row_products(direction(left), direction(right)), dtype)
    return cosines
