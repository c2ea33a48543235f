"""Joining tensors into a new one: concatenation, stacking, padding to a batch, and grids."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.declaration import operator
from ndscript.runtime.dispatch.dtype_rules import DtypeRule, irregular
from ndscript.runtime.dispatch.traits import Kind, Quantised
from ndscript.runtime.operators.creation.filling import write
from ndscript.runtime.operators.creation.numbers import fitted
from ndscript.runtime.operators.views.axes import axis, resized
from ndscript.runtime.operators.views.memory import (
    CHANNELS_LAST,
    CHANNELS_LAST_3D,
    expanded,
    has_format,
    zeroed,
)
from ndscript.runtime.shape_rules import joining as joining_rules
from ndscript.typesys.dtypes import EVERY, DType, promote

# The operands have one rank, so promotion treats them alike. numpy converts them while it copies.
_joined = DtypeRule("promoted", converts=False)


def _common_dtype(tensors: list[Array]) -> DType:
    if not tensors:
        raise RuntimeError("expected a non-empty list of tensors")
    dtype = tensors[0].dtype
    for tensor in tensors:
        if tensor.dtype is not dtype:
            dtype = promote(dtype, tensor.dtype)
    return dtype


def _shapes(tensors: list[Array]) -> str:
    """Enough of the shapes to show a disagreement."""
    shapes = list(dict.fromkeys(tensor.shape for tensor in tensors))
    return ", ".join(str(list(shape)) for shape in shapes[:8]) + ", ..." * (len(shapes) > 8)


@operator(
    *(f"{name}(Tensor[] tensors, int dim=0) -> Tensor" for name in ("cat", "concat", "concatenate")),
    dtypes=EVERY,
    result=_joined,
    shape=joining_rules.concatenated,
    kind=Kind.JOIN,
    derivative="views.pieces(grad, tensors.shapes, dim, wanted)",
    quantised=Quantised.REALS,
)
def cat(tensors: list[Array], dim: int) -> Array:
    dtype = _common_dtype(tensors)
    try:
        converting: Any = {"dtype": dtype, "casting": "unsafe"} if any(t.dtype is not dtype for t in tensors) else {}
        result = np.concatenate(tensors, dim, **converting) if -64 <= dim < 64 else None
    except ValueError:
        result = None
    if result is None:
        result = _cat_without_placeholders(tensors, dim, dtype)
    if result.flags.c_contiguous:
        return result
    channels_last = CHANNELS_LAST if result.ndim == 4 else CHANNELS_LAST_3D
    return result if has_format(result, channels_last) else result.copy()


def _cat_without_placeholders(tensors: list[Array], dim: int, dtype: DType) -> Array:
    """torch lets an empty vector stand among tensors of any shape, as the start of a loop that appends."""
    if any(not tensor.ndim for tensor in tensors):
        raise RuntimeError(f"a zero-dimensional tensor cannot be concatenated: the shapes are {_shapes(tensors)}")
    kept = [tensor for tensor in tensors if tensor.shape != (0,)]
    if not kept:
        return np.zeros(0, dtype)
    dim = axis(dim, kept[0].ndim)
    try:
        return np.concatenate(kept, dim, dtype=dtype, casting="unsafe")
    except ValueError:
        raise RuntimeError(f"sizes of tensors must match except in dimension {dim}, but are {_shapes(kept)}") from None


@operator(
    "stack(Tensor[] tensors, int dim=0) -> Tensor",
    dtypes=EVERY,
    result=_joined,
    shape=joining_rules.stacked,
    kind=Kind.JOIN,
    derivative="unbind(grad, dim)",
    quantised=Quantised.REALS,
)
def stack(tensors: list[Array], dim: int) -> Array:
    dtype = _common_dtype(tensors)
    shape = tensors[0].shape
    for tensor in tensors:
        if tensor.shape != shape:
            raise RuntimeError(f"stack expects tensors of equal size, but the shapes are {_shapes(tensors)}")
    dim = axis(dim, len(shape) + 1)
    if dim == 0:
        return np.array(tensors, dtype, order="C")
    result = np.empty((*shape[:dim], len(tensors), *shape[dim:]), dtype)
    slots = result.transpose(dim, *range(dim), *range(dim + 1, result.ndim))
    for index, tensor in enumerate(tensors):
        slots[index] = tensor
    return result


def _directed_stack(
    names: list[str], lifted: Callable[[Array], Array], dim: int, shape: joining_rules.Joining, **traits: Any
) -> None:
    @operator(
        *(f"{name}(Tensor[] tensors) -> Tensor" for name in names),
        dtypes=EVERY,
        result=irregular,
        shape=shape,
        kind=Kind.JOIN,
        **traits,
    )
    def kernel(tensors: list[Array]) -> Array:
        parts = [tensor if tensor.ndim > dim + 1 else lifted(tensor) for tensor in tensors]
        return cat(parts, 0 if parts and parts[0].ndim == 1 else dim)


_directed_stack(["hstack"], np.atleast_1d, 1, joining_rules.stacked_along(1, 1), decomposition="views.hstack(tensors)")
_directed_stack(
    ["vstack", "row_stack"],
    lambda tensor: tensor.reshape(1, tensor.size),
    0,
    joining_rules.stacked_along(2, 0),
    decomposition="cat(views.each('atleast_2d', tensors), 0)",
)
_directed_stack(
    ["dstack"],
    np.atleast_3d,
    2,
    joining_rules.stacked_along(3, 2),
    decomposition="cat(views.each('atleast_3d', tensors), 2)",
)
_directed_stack(
    ["column_stack"],
    lambda tensor: tensor.reshape(tensor.size, 1) if tensor.ndim < 2 else tensor,
    1,
    joining_rules.stacked_as_columns,
    decomposition="views.column_stack(tensors)",
)


@operator(
    "block_diag(Tensor[] tensors) -> Tensor",
    dtypes=EVERY,
    result=irregular,
    shape=joining_rules.block_diagonal,
    derivative="views.blocks(grad, tensors.shapes)",
)
def block_diag(tensors: list[Array]) -> Array:
    if any(tensor.ndim > 2 for tensor in tensors):
        raise RuntimeError(f"block_diag takes at most 2 dimensions, but the shapes are {_shapes(tensors)}")
    if not tensors:
        return np.zeros((1, 0), np.float32)
    blocks = [np.atleast_2d(tensor) for tensor in tensors]
    result = zeroed([sum(sizes) for sizes in zip(*(block.shape for block in blocks))], _common_dtype(blocks))
    rest = result
    for block in blocks:
        rows, columns = block.shape
        rest[:rows, :columns] = block
        rest = rest[rows:, columns:]
    return result


@operator(
    'pad_sequence(Tensor[] sequences, bool batch_first=False, float padding_value=0., str padding_side="right")'
    " -> Tensor",
    dtypes=EVERY,
    shape=joining_rules.padded_sequences,
    derivative="recurrent.unpadded(grad, sequences.shapes, batch_first, padding_side)",
)
def pad_sequence(sequences: list[Array], batch_first: bool, padding: float, side: str) -> Array:
    if side not in ("left", "right"):
        raise RuntimeError(f"padding_side must be 'left' or 'right', not {side!r}")
    if not sequences or any(not sequence.ndim for sequence in sequences):
        raise RuntimeError("pad_sequence needs at least one sequence, and a dimension in each")
    first, longest = sequences[0], max(map(len, sequences))
    leading = (len(sequences), longest) if batch_first else (longest, len(sequences))
    result = zeroed(resized(first.shape, 0, *leading), first.dtype)
    result[...] = fitted(padding, first.dtype)
    for row, sequence in zip(result if batch_first else result.swapaxes(0, 1), sequences):
        write(row[: len(sequence)] if side == "right" else row[longest - len(sequence) :], sequence)
    return result


@operator(
    "meshgrid(Tensor(a)[] tensors) -> Tensor(a)[]",
    dtypes=EVERY,
    shape=joining_rules.grids,
    decomposition="views.meshgrid(tensors, 'ij')",
)
@operator(
    "meshgrid.indexing(Tensor(a)[] tensors, *, str indexing) -> Tensor(a)[]",
    dtypes=EVERY,
    shape=joining_rules.grids,
    decomposition="views.meshgrid(tensors, indexing)",
)
def meshgrid(tensors: list[Array], indexing: str = "ij") -> list[Array]:
    if indexing not in ("ij", "xy"):
        raise RuntimeError(f"meshgrid: indexing must be 'xy' or 'ij', not {indexing!r}")
    if not tensors or any(tensor.ndim > 1 or tensor.dtype != tensors[0].dtype for tensor in tensors):
        given = ", ".join(f"{tensor.dtype}{list(tensor.shape)}" for tensor in tensors)
        raise RuntimeError(f"meshgrid needs numbers or vectors of one dtype, but got [{given}]")
    places = list(range(len(tensors)))
    if indexing == "xy":
        places[:2] = places[1::-1]
    shape = [tensors[place].size for place in places]
    lines = (tensor[(..., *[None] * (len(shape) - place - 1))] for tensor, place in zip(tensors, places))
    return [expanded(line, shape) for line in lines]


@operator(
    "cartesian_prod(Tensor(a)[] tensors) -> Tensor(a)",
    dtypes=EVERY,
    shape=joining_rules.cartesian_product,
    decomposition="views.cartesian_product(tensors)",
)
def cartesian_prod(tensors: list[Array]) -> Array:
    if any(tensor.ndim != 1 for tensor in tensors):
        raise RuntimeError(f"cartesian_prod needs vectors, but the shapes are {_shapes(tensors)}")
    return tensors[0] if len(tensors) == 1 else stack(meshgrid(tensors), -1).reshape(-1, len(tensors))


@operator(
    "combinations(Tensor self, int r=2, bool with_replacement=False) -> Tensor",
    dtypes=EVERY,
    shape=joining_rules.combinations,
    derivative="views.returned(grad, self.shape, 'combinations', r, with_replacement)",
)
def combinations(vector: Array, count: int, with_replacement: bool) -> Array:
    if vector.ndim != 1 or not 0 <= count <= 64:
        raise RuntimeError(
            f"combinations needs a vector and r from 0 to 64, not shape {list(vector.shape)} and {count}"
        )
    if not count:
        return np.zeros(0, vector.dtype)
    # Without replacement, taking its position from each index leaves a choice with replacement among fewer.
    shifts = np.arange(count) * (not with_replacement)
    choices = max(len(vector) - int(shifts[-1]), 0)
    rows = np.arange(choices)[:, None]
    for _ in range(count - 1):
        followers = choices - rows[:, -1]
        ends = np.repeat(followers.cumsum(), followers)
        rows = np.column_stack([np.repeat(rows, followers, 0), np.arange(len(ends)) - ends + choices])
    picked: Array = vector[rows + shifts]
    return picked
