"""The `index_` operators, where a vector of indices picks whole slices of one dimension."""

import numpy as np

from ndscript.runtime.core.values import Array, Scalar
from ndscript.runtime.dispatch.declaration import operator
from ndscript.runtime.dispatch.derived import require_writable
from ndscript.runtime.dispatch.traits import Quantised
from ndscript.runtime.operators.indexing.advanced import taken
from ndscript.runtime.operators.indexing.checks import require_indices, require_same_dtype, require_within
from ndscript.runtime.operators.indexing.declaring import updating
from ndscript.runtime.operators.indexing.masks import filler
from ndscript.runtime.operators.indexing.scattering import reduce_into, with_dimension
from ndscript.runtime.operators.views.axes import axis, resized
from ndscript.runtime.shape_rules import indexing as indexing_rules
from ndscript.typesys.dtypes import ALL, EVERY, HALVES


def _vector(name: str, index: Array, allow_int32: bool = True) -> Array:
    require_indices(name, index, allow_int32)
    if index.ndim > 1:
        raise IndexError(f"{name}: the index must be a vector, but its shape is {list(index.shape)}")
    return with_dimension(index)


@operator(
    "index_select(Tensor self, int dim, Tensor index) -> Tensor",
    dtypes=EVERY,
    shape=indexing_rules.slabs_selected,
    gives_rows=True,
    derivative="indexing.selected(grad, self.shape, dim, index)",
    quantised=Quantised.INTEGERS,
)
def index_select(tensor: Array, dim: int, index: Array) -> Array:
    dim, index = axis(dim, tensor.ndim), _vector("index_select", index)
    require_within("index_select", index, tensor.shape[dim] if tensor.ndim else 1)
    if not tensor.ndim:
        if index.size != 1:
            raise RuntimeError(f"index_select: a tensor without dimensions takes one index, not {index.size}")
        return tensor.copy()
    return taken(tensor, dim, index)


@updating(
    "index_fill_.int_Scalar(Tensor(a!) self, int dim, Tensor index, Scalar value) -> Tensor(a!)",
    "index_fill_.int_Tensor(Tensor(a!) self, int dim, Tensor index, Tensor value) -> Tensor(a!)",
    memory_format=None,
    shape=indexing_rules.slabs_written,
    derivative={"self": "index_fill(grad, dim, index, 0)", "value": "grad - index_fill(grad, dim, index, 0)"},
)
def index_fill(tensor: Array, dim: int, index: Array, value: Array | Scalar) -> Array:
    key = (slice(None),) * axis(dim, tensor.ndim) + (_vector("index_fill", index, allow_int32=False),)
    with_dimension(tensor)[key] = filler("index_fill", value, tensor)
    return tensor


def _aligned(name: str, tensor: Array, dim: int, index: Array, source: Array) -> tuple[Array, int, Array, Array]:
    """The arguments, checked and with a dimension each."""
    dim, index, target = axis(dim, tensor.ndim), _vector(name, index, name != "index_copy"), with_dimension(tensor)
    require_same_dtype(name, tensor, source)
    require_writable(tensor)
    if with_dimension(source).shape != resized(target.shape, dim, index.size):
        raise RuntimeError(
            f"{name}: the source {list(source.shape)} must have the shape of self {list(tensor.shape)}, "
            f"but with one slice of dimension {dim} for each of the {index.size} indices"
        )
    require_within(name, index, target.shape[dim])
    return target, dim, index, with_dimension(source)


@updating(
    "index_copy_(Tensor(a!) self, int dim, Tensor index, Tensor source) -> Tensor(a!)",
    shape=indexing_rules.slabs_written,
    derivative={"self": "index_fill(grad, dim, index, 0)", "source": "indexing.slabs(grad, dim, index, source.shape)"},
)
def index_copy(tensor: Array, dim: int, index: Array, source: Array) -> Array:
    target, dim, index, source = _aligned("index_copy", tensor, dim, index, source)
    target[(slice(None),) * dim + (index,)] = source
    return tensor


def _fold(name: str, tensor: Array, dim: int, index: Array, source: Array, reduce: str, include_self: bool) -> Array:
    target, dim, index, source = _aligned(name, tensor, dim, index, source)
    reduce_into(target, dim, index[(..., *[None] * (target.ndim - dim - 1))], source, reduce, include_self)
    return tensor


@updating(
    "index_add_(Tensor(a!) self, int dim, Tensor index, Tensor source, *, Scalar alpha=1) -> Tensor(a!)",
    shape=indexing_rules.slabs_written,
    derivative={"self": "grad", "source": "products.scaled(indexing.slabs(grad, dim, index, source.shape), alpha)"},
)
def index_add(tensor: Array, dim: int, index: Array, source: Array, alpha: Scalar) -> Array:
    scaled = source if alpha == 1 else np.asarray(source * filler("index_add", alpha, source))
    return _fold("index_add", tensor, dim, index, scaled, "sum", True)


@updating(
    "index_reduce_(Tensor(a!) self, int dim, Tensor index, Tensor source, str reduce, *, bool include_self=True)"
    " -> Tensor(a!)",
    dtypes=ALL | HALVES,
    shape=indexing_rules.slabs_written,
    decomposition="indexing.index_reduce(*arguments)",
)
def index_reduce(tensor: Array, dim: int, index: Array, source: Array, reduce: str, include_self: bool) -> Array:
    if reduce not in ("prod", "mean", "amax", "amin"):
        raise RuntimeError(f"index_reduce: reduce must be prod, mean, amax or amin, not {reduce!r}")
    return _fold("index_reduce", tensor, dim, index, source, reduce, include_self)
