"""Views of a part of one dimension: selecting, slicing, splitting and sliding windows."""

from collections.abc import Callable, Iterable
from itertools import accumulate, pairwise
from typing import Any

from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.declaration import family, operator
from ndscript.runtime.dispatch.traits import Aliasing, Kind, Quantised
from ndscript.runtime.operators.views.axes import axis, existing_axis, resized
from ndscript.runtime.operators.views.declaring import view_and_copy
from ndscript.runtime.operators.views.memory import restrided
from ndscript.runtime.shape_rules import joining as joining_rules
from ndscript.runtime.shape_rules import views as view_rules
from ndscript.typesys.dtypes import EVERY

family(kind=Kind.VIEW)

_WHOLE: tuple[Any, ...] = (slice(None),)
# An expanded or empty tensor can be cut into any number of pieces, though it takes no memory itself.
_MOST_PIECES = 10_000_000


@view_and_copy(
    "select.int(Tensor(a) self, int dim, SymInt index) -> Tensor(a)",
    shape=view_rules.selected,
    aliasing=Aliasing.VIEW,
    derivative="views.along(grad, self.shape, dim, index)",
    quantised=Quantised.INTEGERS,
)
def select(tensor: Array, dim: int, index: int) -> Array:
    dim = existing_axis(dim, tensor.ndim)
    try:
        return tensor[(*_WHOLE * dim, index, ...)]
    except IndexError:
        raise IndexError(f"index {index} is out of range for dimension {dim} of shape {list(tensor.shape)}") from None


@view_and_copy(
    "slice.Tensor(Tensor(a) self, int dim=0, SymInt? start=None, SymInt? end=None, SymInt step=1) -> Tensor(a)",
    shape=view_rules.slice_of,
    aliasing=Aliasing.VIEW,
    derivative="views.sliced(grad, self.shape, dim, start, end, step)",
    quantised=Quantised.INTEGERS,
)
def sliced(tensor: Array, dim: int, start: int | None, end: int | None, step: int) -> Array:
    if step <= 0:
        raise RuntimeError(f"slice step must be positive, not {step}")
    return tensor[(*_WHOLE * existing_axis(dim, tensor.ndim), slice(start, end, step))]


@view_and_copy(
    "narrow(Tensor(a) self, int dim, SymInt start, SymInt length) -> Tensor(a)",
    shape=view_rules.narrowed,
    derivative="views.narrowed(grad, self.shape, dim, start, length)",
    quantised=Quantised.INTEGERS,
)
def narrow(tensor: Array, dim: int, start: int, length: int) -> Array:
    if not tensor.ndim:
        raise RuntimeError("narrow() cannot be applied to a 0-dim tensor")
    dim = axis(dim, tensor.ndim)
    size = tensor.shape[dim]
    if not -size <= start <= size:
        raise IndexError(f"narrow(): start {start} is out of range for dimension {dim} of shape {list(tensor.shape)}")
    start += size if start < 0 else 0
    if not 0 <= length <= size - start:
        raise RuntimeError(
            f"narrow(): length {length} from {start} does not fit dimension {dim} of {list(tensor.shape)}"
        )
    return tensor[(*_WHOLE * dim, slice(start, start + length))]


@operator(
    "narrow.Tensor(Tensor(a) self, int dim, Tensor start, SymInt length) -> Tensor(a)",
    dtypes=EVERY,
    shape=view_rules.narrowed,
    decomposition="narrow(self, dim, item(start), length)",
    quantised=Quantised.INTEGERS,
)
def narrow_from_tensor(tensor: Array, dim: int, start: Array, length: int) -> Array:
    if start.ndim or start.dtype.kind not in "iu":
        raise RuntimeError(f"narrow(): start must be a 0-dim integral tensor, not {start.dtype}{list(start.shape)}")
    return narrow(tensor, dim, int(start), length)


def _counted(pieces: int) -> range:
    if pieces > _MOST_PIECES:
        raise RuntimeError(f"cannot split a tensor into {pieces} pieces: the limit is {_MOST_PIECES}")
    return range(pieces)


def _split_axis(tensor: Array, dim: int) -> int:
    if not tensor.ndim:
        raise RuntimeError("a tensor without dimensions cannot be split")
    return axis(dim, tensor.ndim)


def _pieces(tensor: Array, dim: int, starts: Iterable[int]) -> list[Array]:
    """The pieces from each of `starts` to the next, and from the last to the end."""
    before = _WHOLE * dim
    return [tensor[(*before, slice(start, end))] for start, end in pairwise([*starts, None])]


@view_and_copy(
    "unbind.int(Tensor(a -> *) self, int dim=0) -> Tensor(a)[]",
    shape=joining_rules.unbound,
    derivative="views.joined(grad, result.shapes, dim, True)",
    quantised=Quantised.INTEGERS,
)
def unbind(tensor: Array, dim: int) -> list[Array]:
    dim = existing_axis(dim, tensor.ndim)
    before = _WHOLE * dim
    return [tensor[(*before, index, ...)] for index in _counted(tensor.shape[dim])]


@view_and_copy(
    "split.Tensor(Tensor(a -> *) self, SymInt split_size, int dim=0) -> Tensor(a)[]",
    shape=joining_rules.split,
    derivative="views.joined(grad, result.shapes, dim)",
    quantised=Quantised.INTEGERS,
)
@operator(
    "unsafe_split.Tensor(Tensor(a -> *) self, SymInt split_size, int dim=0) -> Tensor(a)[]",
    dtypes=EVERY,
    shape=joining_rules.split,
    derivative="views.joined(grad, result.shapes, dim)",
)
def split(tensor: Array, length: int, dim: int) -> list[Array]:
    dim = _split_axis(tensor, dim)
    size = tensor.shape[dim]
    if length < 0 or (size and not length):
        raise RuntimeError(f"cannot split dimension {dim} of shape {list(tensor.shape)} into pieces of size {length}")
    before = _WHOLE * dim
    count = -(-size // length) if size else 1
    return [tensor[(*before, slice(piece * length, (piece + 1) * length))] for piece in _counted(count)]


@view_and_copy(
    "split_with_sizes(Tensor(a -> *) self, SymInt[] split_sizes, int dim=0) -> Tensor(a)[]",
    shape=joining_rules.split_by_sizes,
    derivative="views.joined(grad, result.shapes, dim)",
    quantised=Quantised.INTEGERS,
)
@operator(
    "split.sizes(Tensor(a -> *) self, SymInt[] split_size, int dim=0) -> Tensor(a)[]",
    "split(Tensor(a -> *) self, int[] split_sizes, int dim=0) -> Tensor(a)[]",
    "unsafe_split_with_sizes(Tensor(a -> *) self, SymInt[] split_sizes, int dim=0) -> Tensor(a)[]",
    dtypes=EVERY,
    shape=joining_rules.split_by_sizes,
    derivative="views.joined(grad, result.shapes, dim)",
    quantised=Quantised.INTEGERS,
)
def split_with_sizes(tensor: Array, sizes: list[int], dim: int) -> list[Array]:
    dim = _split_axis(tensor, dim)
    if sum(sizes) != tensor.shape[dim] or min(sizes, default=0) < 0:
        raise RuntimeError(f"the split sizes {sizes} do not add up to dimension {dim} of shape {list(tensor.shape)}")
    return _pieces(tensor, dim, accumulate(sizes[:-1], initial=0)) if sizes else []


@operator(
    "chunk(Tensor(a -> *) self, int chunks, int dim=0) -> Tensor(a)[]",
    "unsafe_chunk(Tensor(a -> *) self, int chunks, int dim=0) -> Tensor(a)[]",
    dtypes=EVERY,
    shape=joining_rules.chunked,
    derivative="views.joined(grad, result.shapes, dim)",
    quantised=Quantised.INTEGERS,
)
def chunk(tensor: Array, chunks: int, dim: int) -> list[Array]:
    size = tensor.shape[_split_axis(tensor, dim)]
    if chunks <= 0:
        raise RuntimeError(f"chunk expects `chunks` to be greater than 0, not {chunks}")
    return split(tensor, -(-size // chunks), dim) if size else [tensor.view() for _ in _counted(chunks)]


@operator(
    "tensor_split.sections(Tensor(a -> *) self, SymInt sections, int dim=0) -> Tensor(a)[]",
    dtypes=EVERY,
    shape=joining_rules.split_in_sections,
    derivative="views.joined(grad, result.shapes, dim)",
)
def split_sections(tensor: Array, sections: int, dim: int) -> list[Array]:
    dim = _split_axis(tensor, dim)
    if sections <= 0:
        raise RuntimeError(f"the number of sections must be greater than 0, not {sections}")
    length, longer = divmod(tensor.shape[dim], sections)
    return _pieces(tensor, dim, (piece * length + min(piece, longer) for piece in _counted(sections)))


@operator(
    "tensor_split.indices(Tensor(a -> *) self, SymInt[] indices, int dim=0) -> Tensor(a)[]",
    dtypes=EVERY,
    shape=joining_rules.split_at,
    decomposition="views.cut(self, indices, dim)",
)
def split_at(tensor: Array, indices: list[int], dim: int) -> list[Array]:
    return _pieces(tensor, _split_axis(tensor, dim), [0, *indices])


@operator(
    "tensor_split.tensor_indices_or_sections(Tensor(a -> *) self, Tensor tensor_indices_or_sections, int dim=0)"
    " -> Tensor(a)[]",
    dtypes=EVERY,
    sized_by_data=True,
    decomposition="views.cut(self, tensor_indices_or_sections, dim)",
)
def split_by_tensor(tensor: Array, places: Array, dim: int) -> list[Array]:
    if places.ndim > 1 or places.dtype != "int64":
        raise RuntimeError(f"tensor_split needs an int64 number or vector, not {places.dtype}{list(places.shape)}")
    _counted(places.size)
    return split_at(tensor, places.tolist(), dim) if places.ndim else split_sections(tensor, int(places), dim)


def _directed_split(name: str, least_rank: int, dim_for: Callable[[int], int]) -> None:
    def direction(tensor: Array) -> int:
        if tensor.ndim < least_rank:
            raise RuntimeError(f"{name} needs at least {least_rank} dimensions, but the shape is {list(tensor.shape)}")
        return dim_for(tensor.ndim)

    @operator(
        f"{name}.int(Tensor(a -> *) self, int sections) -> Tensor(a)[]",
        dtypes=EVERY,
        decomposition=f"views.evenly(self, {name!r}, sections)",
    )
    def evenly(tensor: Array, sections: int) -> list[Array]:
        dim = direction(tensor)
        if not sections or tensor.shape[dim] % sections:
            raise RuntimeError(f"{name}: dimension {dim} of shape {list(tensor.shape)} is not divisible by {sections}")
        return split_sections(tensor, sections, dim)

    @operator(
        f"{name}.array(Tensor(a -> *) self, int[] indices) -> Tensor(a)[]",
        dtypes=EVERY,
        decomposition=f"views.evenly(self, {name!r}, indices)",
    )
    def at_indices(tensor: Array, indices: list[int]) -> list[Array]:
        return split_at(tensor, indices, direction(tensor))


_directed_split("hsplit", 1, lambda rank: min(rank - 1, 1))
_directed_split("vsplit", 2, lambda rank: 0)
_directed_split("dsplit", 3, lambda rank: 2)


@view_and_copy(
    "unfold(Tensor(a) self, int dimension, int size, int step) -> Tensor(a)",
    shape=view_rules.unfolded,
    derivative="views.returned(grad, self.shape, 'unfold', dimension, size, step)",
)
def unfold(tensor: Array, dim: int, size: int, step: int) -> Array:
    dim = axis(dim, tensor.ndim)
    length = tensor.shape[dim] if tensor.ndim else 1
    if not 0 <= size <= length or step <= 0:
        raise RuntimeError(
            f"unfold: no windows of size {size} and step {step} in dimension {dim} of {list(tensor.shape)}"
        )
    if not tensor.ndim:
        return tensor[None][:size]
    stride, windows = tensor.strides[dim], (length - size) // step + 1
    strides = resized(tensor.strides, dim, stride * min(step, length))
    return restrided(tensor, (*resized(tensor.shape, dim, windows), size), (*strides, stride))
