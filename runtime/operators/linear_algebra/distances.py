"""Distances between all pairs of rows."""

from math import prod

import numpy as np

from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.declaration import operator
from ndscript.runtime.dispatch.dtype_rules import matching
from ndscript.runtime.operators.linear_algebra.matrices import common_batch, require_matrices
from ndscript.runtime.operators.reductions.norms import p_norm
from ndscript.runtime.operators.reductions.summation import row_products
from ndscript.runtime.shape_rules import products as product_rules
from ndscript.typesys.dtypes import FLOATING

_DISTANCE = {"dtypes": FLOATING, "result": matching}
_BY_PRODUCT, _BY_DIFFERENCES = 1, 2  # torch's `compute_mode`. Without one, it multiplies above `_FEW_ROWS`.
_FEW_ROWS = 25
_FEW_COORDINATES = 8
_BLOCK = 1 << 18  # How many differences are held at once.


def _require_order(name: str, order: float) -> None:
    if not order >= 0:
        raise RuntimeError(f"{name} only supports non-negative p values, but got {order}")


def _by_product(left: Array, right: Array) -> Array:
    squares: Array = np.matmul(-2 * left, right.mT, order="C")
    squares += row_products(left, left)[..., :, None]
    squares += row_products(right, right)[..., None, :]
    np.sqrt(np.maximum(squares, 0, out=squares), out=squares)
    return squares


@operator(
    "cdist(Tensor x1, Tensor x2, float p=2., int? compute_mode=None) -> Tensor",
    "_cdist_forward(Tensor x1, Tensor x2, float p, int? compute_mode) -> Tensor",
    **_DISTANCE,
    shape=product_rules.distances,
    decomposition="layers.distances(x1, x2, p)",
)
def cdist(left: Array, right: Array, order: float, mode: int | None) -> Array:
    require_matrices("cdist", left, right)
    _require_order("cdist", order)
    if left.shape[-1] != right.shape[-1]:
        raise RuntimeError(f"cdist: the shapes {list(left.shape)} and {list(right.shape)} differ in their columns")
    if mode not in (None, 0, _BY_PRODUCT, _BY_DIFFERENCES):
        raise RuntimeError(f"cdist: compute_mode is 0, 1 or 2, but got {mode}")
    batch, rows, columns = common_batch(left, right), left.shape[-2], right.shape[-2]
    if order == 2 and (mode == _BY_PRODUCT or (not mode and max(rows, columns) > _FEW_ROWS)):
        return _by_product(left, right)
    # numpy is slow on short rows, so few coordinates go first.
    if not batch and 0 < left.shape[1] <= _FEW_COORDINATES < columns and 0 < left.size * columns <= _BLOCK:
        return p_norm(np.subtract(left.T[..., None], right.T.copy()[:, None], order="C"), order, [0], False)
    distances = np.zeros((*batch, rows, columns), left.dtype)
    if distances.size and left.size:
        stride = max(_BLOCK // (prod(batch) * columns * left.shape[-1]), 1)
        for start in range(0, rows, stride):
            block = slice(start, start + stride)
            distances[..., block, :] = p_norm(left[..., block, None, :] - right[..., None, :, :], order, [-1], False)
    return distances


@operator(
    "pdist(Tensor self, float p=2.) -> Tensor",
    "_pdist_forward(Tensor self, float p=2.) -> Tensor",
    **_DISTANCE,
    shape=product_rules.distances_within,
    scratch=lambda named: min(len(named["self"]) * named["self"].size, _BLOCK) * named["self"].itemsize,
    decomposition="layers.pair_distances(self, p)",
)
def pdist(points: Array, order: float) -> Array:
    if points.ndim != 2:
        raise RuntimeError(f"pdist only supports 2D tensors, but the shape is {list(points.shape)}")
    _require_order("pdist", order)
    indices = np.arange(len(points))
    return np.asarray(cdist(points, points, order, _BY_DIFFERENCES)[indices[:, None] < indices])
