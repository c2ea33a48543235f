"""Making sparse tensors, looking at them, and changing their layout."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from math import prod
from typing import Any

import numpy as np

from ndscript.runtime.autodiff.terms import Term, ops
from ndscript.runtime.core.meter import METER
from ndscript.runtime.core.values import Array, Device
from ndscript.runtime.operators.creation.options import chosen
from ndscript.runtime.operators.sparse.tensors import (
    COO,
    CSC,
    CSR,
    LAYOUT_NAMES,
    Sparse,
    ascends,
    from_compressed,
    from_coordinates,
    keys_of,
    sparse,
)
from ndscript.runtime.operators.views.axes import existing_axis
from ndscript.runtime.sparse.rules import rule
from ndscript.typesys.dtypes import FLOAT32, INT64, code_of

Operand = Sparse | Term


def values_of(tensor: Sparse) -> Term:
    return Term(tensor.values)


def summed_into(values: Term, places: Array, count: int) -> Term:
    result: Term = values.new_zeros([count, *values.shape[1:]]).index_add_(0, Term(places), values)
    return result


def merged(layout: int, indices: Array, values: Term, shape: Sequence[int], index_dtype: Any = INT64) -> Sparse:
    """In the layout's order, with the entries of one place added up."""
    if layout != COO and len(indices) != 2:
        raise RuntimeError(f"{LAYOUT_NAMES[layout]} needs two sparse dimensions, not {len(indices)}")
    keys = keys_of(indices[::-1], shape[1::-1]) if layout == CSC else keys_of(indices, shape)
    if not ascends(keys):
        _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
        indices, values = indices[:, firsts], summed_into(values, places, len(firsts))
    return sparse(layout, indices, values.array, shape, True, index_dtype)


def in_layout(tensor: Sparse, layout: int) -> Sparse:
    """And coalesced."""
    if tensor.is_coalesced and tensor.layout == layout:
        return tensor
    index_dtype = INT64 if layout == COO else tensor.index_dtype
    return merged(layout, tensor.indices, values_of(tensor), tensor.shape, index_dtype)


def coalesced(tensor: Sparse) -> Sparse:
    return in_layout(tensor, tensor.layout)


def _made(layout: int, parts: Sequence[Any], dtype: int | None, asked: int | None, *options: Any) -> Any:
    """`parts` are the indices, the values and perhaps the shape."""
    *indices, values = [part for part in parts if type(part) is not list]
    shape = parts[-1] if type(parts[-1]) is list else None
    if not all(type(part) is Term for part in (*indices, values)):
        return NotImplemented
    if asked not in (None, layout):
        raise RuntimeError(f"a {LAYOUT_NAMES[layout]} tensor cannot have the layout {asked}")
    # As in torch.jit, the values of a compressed tensor become float32 unless it is given a dtype.
    values = values.to(code_of(chosen(values.array.dtype if layout == COO else FLOAT32, dtype, None, *options[:2])))
    METER.get().reserve(40 * sum(part.array.size for part in indices))
    if layout == COO:
        return from_coordinates(indices[0].array, values.array, shape, options[2] is True)
    return from_compressed(layout, indices[0].array, indices[1].array, values.array, shape)


rule("sparse_coo_tensor _sparse_coo_tensor_unsafe")(lambda *given: _made(COO, given[:-5], *given[-5:]))
rule("sparse_csr_tensor _sparse_csr_tensor_unsafe")(lambda *given: _made(CSR, given[:-4], *given[-4:]))
rule("sparse_csc_tensor")(lambda *given: _made(CSC, given[:-4], *given[-4:]))


@rule("sparse_coo_tensor.size")
def _empty(shape: list[int], dtype: int | None, layout: int | None, device: Device | None, pinned: bool | None) -> Any:
    values = np.empty(0, chosen(FLOAT32, dtype, None, device, pinned))
    return from_coordinates(np.empty((len(shape), 0), INT64), values, shape)


def _sparsified(tensor: Operand, layout: int, sparse_dims: int | None) -> Sparse:
    if isinstance(tensor, Sparse):
        if sparse_dims not in (None, len(tensor.indices)):
            raise RuntimeError("the number of a sparse tensor's sparse dimensions cannot change")
        return tensor if tensor.layout == layout else in_layout(tensor, layout)
    count = tensor.ndim if sparse_dims is None else sparse_dims
    if not 1 <= count <= tensor.ndim or (layout != COO and count != 2):
        kind = f"{LAYOUT_NAMES[layout]} tensor with {count} sparse dimensions"
        raise NotImplementedError(f"ndscript makes no {kind} from one of shape {tensor.shape}")
    rows = tensor.reshape([*tensor.shape[:count], prod(tensor.shape[count:])])
    indices = (rows != 0).any(-1).nonzero().t().contiguous()
    return merged(layout, indices.array, tensor.index(indices.unbind(0)), tensor.shape)


def _without_dense(layout: int, tensor: Operand, dense_dims: int | None) -> Sparse:
    return _sparsified(tensor, layout, None if dense_dims is None else tensor.ndim - dense_dims)


@rule("to_sparse")
def _to_sparse(tensor: Operand, layout: int | None, blocks: list[int] | None, dense_dims: int | None) -> Sparse:
    if blocks is not None or layout not in (None, *LAYOUT_NAMES):
        raise NotImplementedError("of the sparse layouts, ndscript has COO, CSR and CSC")
    return _without_dense(layout or COO, tensor, dense_dims)


rule("to_sparse.sparse_dim")(lambda tensor, sparse_dims: _sparsified(tensor, COO, sparse_dims))
rule("to_sparse_csr")(partial(_without_dense, CSR))
rule("to_sparse_csc")(partial(_without_dense, CSC))


@rule("to_dense")
def densified(tensor: Sparse, dtype: int | None = None, masked_grad: bool | None = None) -> Any:
    count = prod(tensor.shape[: len(tensor.indices)])
    result = summed_into(values_of(tensor), keys_of(tensor.indices, tensor.shape), count).view([*tensor.shape])
    return result if dtype is None else result.to(dtype)


def _of_layouts(name: str, answer: Callable[[Sparse], Any], *layouts: int, needs_order: bool = False) -> None:
    @rule(name)
    def access(tensor: Sparse) -> Any:
        if tensor.layout not in layouts:
            raise RuntimeError(f"{name} is not for a {LAYOUT_NAMES[tensor.layout]} tensor")
        if needs_order and tensor.layout == COO and not tensor.is_coalesced:
            raise RuntimeError(f"cannot get the {name} of an uncoalesced tensor: call coalesce() first")
        return answer(tensor)


_of_layouts("coalesce", coalesced, COO)
_of_layouts("is_coalesced", lambda tensor: tensor.is_coalesced, COO)
_of_layouts("indices", lambda tensor: tensor.indices.view(), COO, needs_order=True)
_of_layouts("values", lambda tensor: ops.alias(values_of(tensor)), COO, CSR, CSC, needs_order=True)
_of_layouts("_indices", lambda tensor: tensor.indices.view(), COO)
_of_layouts("_values", lambda tensor: values_of(tensor).detach(), COO)
_of_layouts("crow_indices", lambda tensor: tensor.compressed()[0], CSR)
_of_layouts("col_indices", lambda tensor: tensor.compressed()[1], CSR)
_of_layouts("ccol_indices", lambda tensor: tensor.compressed()[0], CSC)
_of_layouts("row_indices", lambda tensor: tensor.compressed()[1], CSC)
rule("_nnz")(lambda tensor: len(tensor.values))
rule("sparse_dim")(lambda tensor: len(tensor.indices))
rule("dense_dim")(lambda tensor: tensor.values.ndim - 1)
rule("prim::layout")(lambda tensor: tensor.layout)
rule("prim::is_sparse")(lambda tensor: tensor.layout == COO)
rule("prim::is_sparse_csr")(lambda tensor: tensor.layout == CSR)
rule("prim::is_nested prim::is_quantized")(lambda tensor: False)


@rule("_coalesced_")
def _marked(tensor: Sparse, is_coalesced: bool) -> Any:
    """torch takes the script's word for it."""
    if tensor.layout != COO:
        return NotImplemented
    tensor.is_coalesced = is_coalesced and ascends(keys_of(tensor.indices, tensor.shape))
    return tensor


@rule("transpose")
def transposed(tensor: Sparse, first: int = 0, second: int = 1) -> Any:
    one, other = (existing_axis(dim, tensor.ndim) for dim in (first, second))
    if one == other:
        return tensor
    if max(one, other) >= len(tensor.indices):
        return NotImplemented
    order = [{one: other, other: one}.get(axis, axis) for axis in range(tensor.ndim)]
    indices, shape = tensor.indices[order[: len(tensor.indices)]], [tensor.shape[axis] for axis in order]
    layout = {COO: COO, CSR: CSC, CSC: CSR}[tensor.layout]
    return sparse(layout, indices, tensor.values, shape, tensor.is_coalesced and layout != COO, tensor.index_dtype)


rule("t numpy_T")(lambda tensor: transposed(tensor, 0, -1) if tensor.ndim <= 2 else NotImplemented)
rule("mT")(lambda tensor: transposed(tensor, -2, -1) if tensor.ndim >= 2 else NotImplemented)
