"""Views that keep every element, and change the number, sizes or order of the dimensions.

Where torch's schema hides that a result may be its argument, the schema here says so: the optimiser reads those marks.
"""

from collections.abc import Callable, Sequence
from math import prod

import numpy as np

from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.declaration import CONSTANT, operator
from ndscript.runtime.dispatch.dtype_rules import irregular, same
from ndscript.runtime.dispatch.traits import Aliasing, Kind, Quantised
from ndscript.runtime.operators.views.axes import axis, broadcast_shape, distinct_axes, existing_axis, resized
from ndscript.runtime.operators.views.declaring import view_and_copy
from ndscript.runtime.operators.views.memory import element_strides, expanded, impossible_shape
from ndscript.runtime.shape_rules import elementwise as elementwise_rules
from ndscript.runtime.shape_rules import views as view_rules
from ndscript.typesys.dtypes import (
    COMPLEX,
    EVERY,
    FLOATING_AND_HALF,
    DType,
    aten_name,
    complex_dtype,
    dtype_of,
    real_dtype,
)


def _unfit(tensor: Array, shape: Sequence[int]) -> RuntimeError:
    """Why `tensor` cannot be viewed in `shape`."""
    inferred, known = shape.count(-1), prod(size for size in shape if size != -1)
    if inferred > 1:
        return RuntimeError(f"only one dimension can be inferred, but the shape is {list(shape)}")
    if inferred and not known and not tensor.size:
        return RuntimeError(f"the -1 in {list(shape)} is ambiguous for a tensor without elements")
    if min(shape, default=0) < -1 or (not known or tensor.size % known if inferred else known != tensor.size):
        return RuntimeError(
            f"shape '{list(shape)}' is invalid for input of size {tensor.size} (shape {list(tensor.shape)})"
        )
    if tensor.flags.c_contiguous:
        return impossible_shape([abs(size) for size in shape])
    return RuntimeError(
        f"view size {list(shape)} is not compatible with the input's shape {list(tensor.shape)} and strides "
        f"{element_strides(tensor)}: use reshape(...) instead"
    )


@operator(
    "reshape(Tensor(a) self, SymInt[] shape) -> Tensor(a)",
    dtypes=EVERY,
    shape=view_rules.reshaped,
    derivative="reshape(grad, self.shape)",
    quantised=Quantised.INTEGERS,
)
def reshape(tensor: Array, shape: Sequence[int]) -> Array:
    try:
        if not shape or min(shape) >= -1:  # numpy infers any negative size.
            return tensor.reshape(shape)
    except ValueError:
        pass
    raise _unfit(tensor, shape)


@operator(
    *(f"{name}(Tensor(a) self, SymInt[] size) -> Tensor(a)" for name in ("view", "_unsafe_view")),
    dtypes=EVERY,
    shape=view_rules.reshaped,
    kind=Kind.VIEW,
    derivative="reshape(grad, self.shape)",
    quantised=Quantised.INTEGERS,
)
def view(tensor: Array, shape: Sequence[int]) -> Array:
    try:
        if not shape or min(shape) >= -1:
            return tensor.reshape(shape, copy=False)
    except ValueError:
        pass
    raise _unfit(tensor, shape)


@operator(
    *(f"{name}_copy(Tensor self, SymInt[] size) -> Tensor" for name in ("view", "_reshape")),
    dtypes=EVERY,
    shape=view_rules.reshaped,
    derivative="reshape(grad, self.shape)",
)
def reshape_copy(tensor: Array, shape: list[int]) -> Array:
    return reshape(tensor.copy(), shape)


@operator(
    "reshape_as(Tensor(a) self, Tensor other) -> Tensor(a)",
    dtypes=EVERY,
    shape=view_rules.reshaped,
    derivative={"self": "reshape(grad, self.shape)", "other": CONSTANT},
)
def reshape_as(tensor: Array, other: Array) -> Array:
    return reshape(tensor, other.shape)


@operator(
    "view_as(Tensor(a) self, Tensor other) -> Tensor(a)",
    dtypes=EVERY,
    shape=view_rules.reshaped,
    kind=Kind.VIEW,
    derivative={"self": "reshape(grad, self.shape)", "other": CONSTANT},
)
def view_as(tensor: Array, other: Array) -> Array:
    return view(tensor, other.shape)


@operator(
    "_reshape_from_tensor(Tensor(a) self, Tensor shape) -> Tensor(a)",
    dtypes=EVERY,
    derivative="reshape(grad, self.shape)",
)
def reshape_from_tensor(tensor: Array, shape: Array) -> Array:
    if shape.ndim != 1 or shape.dtype.kind != "i":
        raise RuntimeError(f"a shape is a vector of integers, not {shape.dtype}{list(shape.shape)}")
    return reshape(tensor, shape.tolist())


@view_and_copy(
    "alias(Tensor(a) self) -> Tensor(a)",
    shape=elementwise_rules.unchanged,
    derivative="grad",
    quantised=Quantised.INTEGERS,
)
@view_and_copy(
    "detach(Tensor(a) self) -> Tensor(a)",
    shape=elementwise_rules.unchanged,
    derivative=CONSTANT,
    quantised=Quantised.INTEGERS,
)
@view_and_copy("lift_fresh(Tensor(a) self) -> Tensor(a)", shape=elementwise_rules.unchanged, derivative="grad")
@operator(
    "prim::data(Tensor(a) a) -> Tensor(a)",
    dtypes=EVERY,
    shape=elementwise_rules.unchanged,
    kind=Kind.VIEW,
    derivative=CONSTANT,
)
def alias(tensor: Array) -> Array:
    return tensor.view()


@operator(
    "flatten.using_ints(Tensor(a) self, int start_dim=0, int end_dim=-1) -> Tensor(a)",
    dtypes=EVERY,
    shape=view_rules.flattened,
    derivative="reshape(grad, self.shape)",
    quantised=Quantised.INTEGERS,
)
def flatten(tensor: Array, start_dim: int, end_dim: int) -> Array:
    shape = tensor.shape
    first, last = axis(start_dim, len(shape)), axis(end_dim, len(shape))
    if first > last:
        raise RuntimeError(f"flatten(): start_dim {start_dim} comes after end_dim {end_dim} in shape {list(shape)}")
    return tensor.reshape((*shape[:first], prod(shape[first : last + 1]), *shape[last + 1 :]))


@operator(
    "ravel(Tensor(a) self) -> Tensor(a)",
    dtypes=EVERY,
    shape=view_rules.flattened,
    derivative="reshape(grad, self.shape)",
)
def ravel(tensor: Array) -> Array:
    return tensor.ravel()


@operator(
    "unflatten.int(Tensor(a) self, int dim, SymInt[] sizes) -> Tensor(a)",
    dtypes=EVERY,
    shape=view_rules.unflattened,
    kind=Kind.VIEW,
    derivative="reshape(grad, self.shape)",
    quantised=Quantised.INTEGERS,
)
def unflatten(tensor: Array, dim: int, sizes: list[int]) -> Array:
    dim = existing_axis(dim, tensor.ndim)
    whole, known = tensor.shape[dim], prod(size for size in sizes if size != -1)
    parts = [whole // known if size == -1 and known else size for size in sizes]
    if not parts or sizes.count(-1) > 1 or min(parts) < 0 or prod(parts) != whole:
        raise RuntimeError(f"unflatten: the sizes {sizes} do not make up dimension {dim} of {list(tensor.shape)}")
    return reshape(tensor, resized(tensor.shape, dim, *parts))


@view_and_copy(
    "squeeze(Tensor(a) self) -> Tensor(a)",
    shape=view_rules.squeezed,
    derivative="reshape(grad, self.shape)",
    quantised=Quantised.INTEGERS,
)
def squeeze(tensor: Array) -> Array:
    return tensor.squeeze()


@view_and_copy(
    "squeeze.dim(Tensor(a) self, int dim) -> Tensor(a)",
    shape=view_rules.squeezed,
    derivative="reshape(grad, self.shape)",
    quantised=Quantised.INTEGERS,
)
def squeeze_dim(tensor: Array, dim: int) -> Array:
    dim = axis(dim, tensor.ndim)
    return tensor.squeeze(dim) if tensor.ndim and tensor.shape[dim] == 1 else tensor.view()


@view_and_copy(
    "squeeze.dims(Tensor(a) self, int[] dim) -> Tensor(a)",
    shape=view_rules.squeezed,
    derivative="reshape(grad, self.shape)",
    quantised=Quantised.INTEGERS,
)
def squeeze_dims(tensor: Array, dims: list[int]) -> Array:
    chosen = distinct_axes(dims, tensor.ndim)
    return tensor.squeeze(tuple(dim for dim, size in enumerate(tensor.shape) if size == 1 and dim in chosen))


@view_and_copy(
    "unsqueeze(Tensor(a) self, int dim) -> Tensor(a)",
    shape=view_rules.unsqueezed,
    aliasing=Aliasing.VIEW,
    derivative="reshape(grad, self.shape)",
    quantised=Quantised.INTEGERS,
)
def unsqueeze(tensor: Array, dim: int) -> Array:
    if dim == 0:
        return tensor[None]
    if dim == -1:
        return tensor[..., None]
    return tensor[(slice(None),) * axis(dim, tensor.ndim + 1) + (None,)]


def _at_least(rank: int, kernel: Callable[[Array], Array]) -> None:
    name = f"atleast_{rank}d"
    operator(
        f"{name}(Tensor(a) self) -> Tensor(a)",
        dtypes=EVERY,
        shape=view_rules.at_least(rank),
        kind=Kind.VIEW,
        derivative="reshape(grad, self.shape)",
    )(kernel)
    operator(
        f"{name}.Sequence(Tensor(a)[] tensors) -> Tensor(a)[]",
        dtypes=EVERY,
        result=irregular,
        decomposition=f"views.each({name!r}, tensors)",
    )(lambda tensors: [kernel(tensor) for tensor in tensors])


_at_least(1, np.atleast_1d)
_at_least(2, np.atleast_2d)
_at_least(3, np.atleast_3d)


@view_and_copy(
    "transpose.int(Tensor(a) self, int dim0, int dim1) -> Tensor(a)",
    shape=view_rules.transposed,
    aliasing=Aliasing.VIEW,
    derivative="transpose(grad, dim0, dim1)",
    quantised=Quantised.INTEGERS,
)
@operator(
    "swapaxes(Tensor(a) self, int axis0, int axis1) -> Tensor(a)",
    dtypes=EVERY,
    shape=view_rules.transposed,
    kind=Kind.VIEW,
    derivative="transpose(grad, axis0, axis1)",
)
@operator(
    "swapdims(Tensor(a) self, int dim0, int dim1) -> Tensor(a)",
    dtypes=EVERY,
    shape=view_rules.transposed,
    kind=Kind.VIEW,
    derivative="transpose(grad, dim0, dim1)",
)
def transpose(tensor: Array, one: int, other: int) -> Array:
    try:
        return tensor.swapaxes(one, other)
    except (IndexError, OverflowError):
        pass
    axis(one, tensor.ndim), axis(other, tensor.ndim)
    return tensor.view()


@view_and_copy(
    "t(Tensor(a) self) -> Tensor(a)",
    shape=view_rules.at_most_matrix_transposed,
    derivative="t(grad)",
    quantised=Quantised.INTEGERS,
)
def transpose_matrix(tensor: Array) -> Array:
    if tensor.ndim > 2:
        raise RuntimeError(f"t() expects a tensor with at most 2 dimensions, but the shape is {list(tensor.shape)}")
    return tensor.T


@operator(
    "numpy_T(Tensor(a) self) -> Tensor(a)",
    "numpy_T.a(Tensor(a) self) -> Tensor(a)",
    dtypes=EVERY,
    inline="self.T",
    shape=view_rules.reversed_dimensions,
    kind=Kind.VIEW,
    derivative="numpy_T(grad)",
)
def reverse_dimensions(tensor: Array) -> Array:
    return tensor.T


@operator(
    "mT(Tensor(a) self) -> Tensor(a)",
    "mT.a(Tensor(a) self) -> Tensor(a)",
    dtypes=EVERY,
    shape=view_rules.matrix_transposed,
    kind=Kind.VIEW,
    derivative="mT(grad) if grad.ndim else grad",
)
def transpose_matrices(tensor: Array) -> Array:
    if tensor.ndim == 1:
        raise RuntimeError(f"only matrices and batches of them can be transposed, not the shape {list(tensor.shape)}")
    return transpose(tensor, -1, -2 if tensor.ndim else -1)


@operator(
    *(f"{name}(Tensor(a) self) -> Tensor(a)" for name in ("mH", "mH.a", "adjoint")),
    dtypes=EVERY,
    shape=view_rules.matrix_transposed,
    derivative="mH(grad)",
)
def adjoint(tensor: Array) -> Array:
    transposed = transpose_matrices(tensor)
    if tensor.dtype.kind != "c":
        return transposed
    # torch marks a view as conjugated. numpy has to copy, and a write to that copy must fail rather than be lost.
    conjugated = np.asarray(transposed.conj())
    conjugated.flags.writeable = False
    return conjugated


@operator(
    "matrix_H(Tensor(a) self) -> Tensor(a)",
    "matrix_H.a(Tensor(a) self) -> Tensor(a)",
    dtypes=EVERY,
    shape=view_rules.at_most_matrix_transposed,
    derivative="mH(grad)",
)
def matrix_adjoint(tensor: Array) -> Array:
    if tensor.ndim not in (0, 2):
        raise RuntimeError(f"tensor.H is only supported on matrices, but the shape is {list(tensor.shape)}")
    return adjoint(tensor)


@view_and_copy(
    "permute(Tensor(a) self, int[] dims) -> Tensor(a)",
    shape=view_rules.permuted,
    aliasing=Aliasing.VIEW,
    derivative="views.unpermuted(grad, dims)",
    quantised=Quantised.INTEGERS,
)
def permute(tensor: Array, dims: list[int]) -> Array:
    if len(dims) != tensor.ndim:
        raise RuntimeError(f"permute: {dims} is no ordering of the dimensions of shape {list(tensor.shape)}")
    # numpy cuts an axis to 32 bits before it checks it.
    if dims and -64 <= min(dims) <= max(dims) < 64:
        try:
            return tensor.transpose(dims)
        except ValueError:
            pass
    return tensor.transpose(distinct_axes(dims, tensor.ndim))


@operator(
    "movedim.intlist(Tensor(a) self, int[] source, int[] destination) -> Tensor(a)",
    "moveaxis.intlist(Tensor(a) self, int[] source, int[] destination) -> Tensor(a)",
    dtypes=EVERY,
    shape=view_rules.moved,
    kind=Kind.VIEW,
    derivative="movedim(grad, destination, source)",
)
def move_dimensions(tensor: Array, source: list[int], destination: list[int]) -> Array:
    if len(source) != len(destination):
        raise RuntimeError(f"movedim: source {source} and destination {destination} differ in length")
    moved = dict(zip(distinct_axes(destination, tensor.ndim), distinct_axes(source, tensor.ndim)))
    others = (dim for dim in range(tensor.ndim) if dim not in moved.values())
    return tensor.transpose([moved[place] if place in moved else next(others) for place in range(tensor.ndim)])


@operator(
    "movedim.int(Tensor(a) self, int source, int destination) -> Tensor(a)",
    "moveaxis.int(Tensor(a) self, int source, int destination) -> Tensor(a)",
    dtypes=EVERY,
    shape=view_rules.moved,
    kind=Kind.VIEW,
    derivative="movedim(grad, destination, source)",
)
def move_dimension(tensor: Array, source: int, destination: int) -> Array:
    return move_dimensions(tensor, [source], [destination])


@view_and_copy(
    "expand(Tensor(a) self, SymInt[] size, *, bool implicit=False) -> Tensor(a)",
    shape=view_rules.expanded,
    derivative="grad",
    quantised=Quantised.INTEGERS,
)
@operator(
    "broadcast_to(Tensor(a) self, SymInt[] size) -> Tensor(a)",
    dtypes=EVERY,
    shape=view_rules.expanded,
    kind=Kind.VIEW,
    derivative="grad",
)
def expand(tensor: Array, shape: list[int], implicit: bool = False) -> Array:
    added = len(shape) - tensor.ndim
    if -1 in shape and added >= 0:
        shape = [*shape[:added], *(kept if size == -1 else size for size, kept in zip(shape[added:], tensor.shape))]
    return expanded(tensor, shape)


@operator(
    "expand_as(Tensor(a) self, Tensor other) -> Tensor(a)",
    dtypes=EVERY,
    shape=view_rules.expanded_as,
    kind=Kind.VIEW,
    derivative={"self": "grad", "other": CONSTANT},
)
def expand_as(tensor: Array, other: Array) -> Array:
    return expanded(tensor, other.shape)


@operator(
    "broadcast_tensors(Tensor(a)[] tensors) -> Tensor(a)[]",
    dtypes=EVERY,
    result=irregular,
    shape=view_rules.broadcast_together,
    decomposition="views.broadcast(tensors)",
)
def broadcast_tensors(tensors: list[Array]) -> list[Array]:
    shape = broadcast_shape(*(tensor.shape for tensor in tensors))
    return [expanded(tensor, shape) for tensor in tensors]


@operator("broadcast_shapes(int[] a, int[] b) -> int[]", "_infer_size(int[] a, int[] b) -> int[]")
def broadcast_shapes(one: list[int], other: list[int]) -> list[int]:
    return list(broadcast_shape(one, other))


def _reinterpreted(tensor: Array, dtype: DType) -> Array:
    try:
        result = tensor.view(dtype)
    except ValueError:
        pass
    else:
        if not any(stride % dtype.itemsize for size, stride in zip(result.shape, result.strides) if size > 1):
            return result
    raise RuntimeError(
        f"a {aten_name(tensor.dtype)} tensor of shape {list(tensor.shape)} and strides {element_strides(tensor)} "
        f"cannot be viewed as {aten_name(dtype)}: its last dimension must be contiguous and hold whole elements"
    )


@view_and_copy(
    "view.dtype(Tensor(a) self, ScalarType dtype) -> Tensor(a)",
    shape=view_rules.reinterpreted,
    quantised=Quantised.INTEGERS,
)
def view_dtype(tensor: Array, dtype: int) -> Array:
    return _reinterpreted(tensor, dtype_of(dtype))


@view_and_copy(
    "view_as_real(Tensor(a) self) -> Tensor(a)",
    dtypes=COMPLEX,
    result=same.giving(real_dtype),
    shape=view_rules.as_real,
    derivative="complex(grad[..., 0], grad[..., 1])",
)
def view_as_real(tensor: Array) -> Array:
    return tensor[..., None].view(real_dtype(tensor.dtype))


@view_and_copy(
    "view_as_complex(Tensor(a) self) -> Tensor(a)",
    dtypes=FLOATING_AND_HALF,
    result=same.giving(complex_dtype),
    shape=view_rules.as_complex,
    derivative="view_as_real(grad)",
)
def view_as_complex(tensor: Array) -> Array:
    if tensor.shape[-1:] != (2,):
        raise RuntimeError(f"view_as_complex needs a last dimension of size 2, but the shape is {list(tensor.shape)}")
    return _reinterpreted(tensor, complex_dtype(tensor.dtype))[..., 0]
