"""Reading and writing the elements under a boolean mask."""

from math import prod

import numpy as np

from ndscript.runtime.core.meter import METER
from ndscript.runtime.core.values import Array, Scalar
from ndscript.runtime.dispatch.declaration import operator
from ndscript.runtime.dispatch.derived import require_writable
from ndscript.runtime.operators.creation.numbers import fitted, single
from ndscript.runtime.operators.indexing.checks import require_mask, require_same_dtype
from ndscript.runtime.operators.views.axes import broadcast_shape
from ndscript.runtime.operators.views.memory import expanded, in_rows
from ndscript.runtime.shape_rules import indexing as indexing_rules
from ndscript.typesys.dtypes import EVERY

_LARGE = 1 << 14
_SHORT_RUN = 16


def filler(name: str, value: Array | Scalar, target: Array) -> Array:
    """A number, or a tensor that stands for one, in the dtype of `target`."""
    number = single(value, f"the value of {name}") if isinstance(value, np.ndarray) else value
    return np.array(fitted(number, target.dtype), target.dtype)


def fill_under(tensor: Array, mask: Array, value: Array) -> None:
    """`copyto` takes each run of the mask whole. Where the runs are short, arithmetic on the bits is far quicker."""
    if tensor.size > _LARGE and tensor.dtype.kind in "if" and tensor.flags.c_contiguous and tensor.flags.writeable:
        line = mask.reshape(-1)
        if np.count_nonzero(line[1:] != line[:-1]) * _SHORT_RUN > line.size:
            bits = tensor.view(f"i{tensor.itemsize}")
            changes = bits ^ value.view(bits.dtype)
            changes *= mask
            bits ^= changes
            return
    np.copyto(tensor, value, where=mask)


@operator(
    "masked_fill.Scalar(Tensor self, Tensor mask, Scalar value) -> Tensor",
    "masked_fill.Tensor(Tensor self, Tensor mask, Tensor value) -> Tensor",
    dtypes=EVERY,
    shape=indexing_rules.mask_filled,
    derivative={"self": "masked_fill(grad, mask, 0)", "value": "where(mask, grad, 0.0)"},
)
def masked_fill(tensor: Array, mask: Array, value: Array | Scalar) -> Array:
    require_mask("masked_fill", mask)
    try:
        if tensor.size > _LARGE and np.broadcast_shapes(tensor.shape, mask.shape) == tensor.shape:
            result = tensor.copy()
            fill_under(result, mask, filler("masked_fill", value, tensor))
            return result
        return in_rows(np.where(mask, filler("masked_fill", value, tensor), tensor))
    except ValueError:
        broadcast_shape(tensor.shape, mask.shape)
        raise


@operator(
    "masked_fill_.Scalar(Tensor(a!) self, Tensor mask, Scalar value) -> Tensor(a!)",
    "masked_fill_.Tensor(Tensor(a!) self, Tensor mask, Tensor value) -> Tensor(a!)",
    dtypes=EVERY,
    shape=indexing_rules.mask_filled,
    derivative={"self": "masked_fill(grad, mask, 0)", "value": "where(mask, grad, 0.0)"},
)
def masked_fill_in_place(tensor: Array, mask: Array, value: Array | Scalar) -> Array:
    require_mask("masked_fill_", mask)
    where = mask if mask.shape == tensor.shape else expanded(mask, tensor.shape)
    if tensor.size > _LARGE:
        fill_under(tensor, mask, filler("masked_fill_", value, tensor))
    else:
        np.copyto(tensor, filler("masked_fill_", value, tensor), where=where)
    return tensor


def _broadcast(tensor: Array, mask: Array) -> tuple[Array, Array]:
    if tensor.shape == mask.shape:
        return tensor, mask
    shape = broadcast_shape(tensor.shape, mask.shape)
    return expanded(tensor, shape), expanded(mask, shape)


def _selected_bytes(tensor: Array, mask: Array) -> int:
    count = prod(np.broadcast_shapes(tensor.shape, mask.shape))
    METER.get().allow_repetitions(count - mask.size)
    return int(count * (count > mask.size) + count // mask.size * np.count_nonzero(mask) * tensor.itemsize)


@operator(
    "masked_select(Tensor self, Tensor mask) -> Tensor",
    dtypes=EVERY,
    shape=indexing_rules.mask_selected,
    gives_rows=True,
    result_bytes=_selected_bytes,
    decomposition="indexing.masked_select(self, mask)",
)
def masked_select(tensor: Array, mask: Array) -> Array:
    require_mask("masked_select", mask)
    tensor, mask = _broadcast(tensor, mask)
    return tensor.compress(mask.ravel())


@operator(
    "masked_scatter_(Tensor(a!) self, Tensor mask, Tensor source) -> Tensor(a!)",
    dtypes=EVERY,
    shape=indexing_rules.mask_filled,
    derivative={"self": "where(mask, 0.0, grad)", "source": "indexing.masked_source(grad, mask, source.shape)"},
)
def masked_scatter_in_place(tensor: Array, mask: Array, source: Array) -> Array:
    require_mask("masked_scatter", mask)
    require_same_dtype("masked_scatter", tensor, source)
    require_writable(tensor)
    mask = expanded(mask, tensor.shape)
    needed = np.count_nonzero(mask)
    if source.size < needed:
        raise RuntimeError(f"masked_scatter: the mask picks {needed} elements, but the source has {source.size}")
    tensor[mask] = source.reshape(-1)[:needed].copy()
    return tensor


@operator(
    "masked_scatter(Tensor self, Tensor mask, Tensor source) -> Tensor",
    dtypes=EVERY,
    shape=indexing_rules.mask_filled,
    derivative={"self": "where(mask, 0.0, grad)", "source": "indexing.masked_source(grad, mask, source.shape)"},
)
def masked_scatter(tensor: Array, mask: Array, source: Array) -> Array:
    return masked_scatter_in_place(_broadcast(tensor, mask)[0].copy(), mask, source)
