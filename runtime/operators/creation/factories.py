"""New tensors of one value, or of the numbers in a list. An `empty` tensor is zeroed, to show no old memory."""

from functools import reduce
from typing import Any

import numpy as np

from ndscript.runtime.core.values import Array, Device, Scalar
from ndscript.runtime.dispatch.declaration import CONSTANT, family, operator
from ndscript.runtime.dispatch.dispatcher import converted
from ndscript.runtime.dispatch.dtype_rules import irregular, same
from ndscript.runtime.dispatch.traits import Aliasing, Kind
from ndscript.runtime.operators import scratch
from ndscript.runtime.operators.creation.filling import fill
from ndscript.runtime.operators.creation.modes import without_tape
from ndscript.runtime.operators.creation.numbers import fitted, item
from ndscript.runtime.operators.creation.options import LIKE_OPTIONS, OPTIONS, chosen
from ndscript.runtime.operators.python.sizes import unfolded
from ndscript.runtime.operators.views.memory import unwritten, zeroed, zeroed_in_format, zeroed_in_order, zeroed_like
from ndscript.runtime.operators.views.strides import zeroed_with_strides
from ndscript.runtime.shape_rules import creation as creation_rules
from ndscript.runtime.shape_rules import elementwise as elementwise_rules
from ndscript.typesys.dtypes import COMPLEX64, EVERY, FLOAT32, INT64, SCALAR_DTYPES, DType, category, promote

family(kind=Kind.FACTORY, aliasing=Aliasing.NONE)


@operator(f"zeros(SymInt[] size, *, {OPTIONS}) -> Tensor", dtypes=EVERY, shape=creation_rules.of_size)
def zeros(shape: list[int], *options: Any) -> Array:
    return zeroed(shape, chosen(FLOAT32, *options))


@operator(f"ones(SymInt[] size, *, {OPTIONS}) -> Tensor", dtypes=EVERY, shape=creation_rules.of_size)
def ones(shape: list[int], *options: Any) -> Array:
    result = unwritten(shape, chosen(FLOAT32, *options))
    result.fill(1)
    return result


@operator(
    f"full(SymInt[] size, Scalar fill_value, *, {OPTIONS}) -> Tensor",
    dtypes=EVERY,
    result=irregular,
    shape=creation_rules.filled,
)
def full(shape: list[int], value: Scalar, *options: Any) -> Array:
    return fill(unwritten(shape, chosen(SCALAR_DTYPES[type(value)], *options)), value)


@operator(f"scalar_tensor(Scalar s, *, {OPTIONS}) -> Tensor", dtypes=EVERY, shape=creation_rules.no_dimensions)
def scalar_tensor(value: Scalar, *options: Any) -> Array:
    return fill(zeros([], *options), value)


@operator(
    f"empty.memory_format(SymInt[] size, *, {LIKE_OPTIONS}) -> Tensor", dtypes=EVERY, shape=creation_rules.of_size
)
def empty(shape: list[int], *options: Any) -> Array:
    return zeroed_in_format(shape, chosen(FLOAT32, *options[:-1]), options[-1])


@operator(
    f"empty_strided(SymInt[] size, SymInt[] stride, *, {OPTIONS}) -> Tensor",
    dtypes=EVERY,
    shape=creation_rules.of_size,
    scratch=scratch.strided,
)
def empty_strided(shape: list[int], strides: list[int], *options: Any) -> Array:
    return zeroed_with_strides(shape, strides, chosen(FLOAT32, *options))


@operator(
    f"empty_permuted(SymInt[] size, int[] physical_layout, *, {OPTIONS}) -> Tensor",
    dtypes=EVERY,
    shape=creation_rules.of_size,
)
def empty_permuted(shape: list[int], order: list[int], *options: Any) -> Array:
    if sorted(order) != list(range(len(shape))):
        raise RuntimeError(f"empty_permuted: {order} is no ordering of the dimensions of shape {shape}")
    return zeroed_in_order(shape, chosen(FLOAT32, *options), order)


@operator(
    *(f"{name}_like(Tensor self, *, {LIKE_OPTIONS}) -> Tensor" for name in ("zeros", "empty")),
    dtypes=EVERY,
    shape=elementwise_rules.unchanged,
    derivative=CONSTANT,
)
def zeros_like(tensor: Array, *options: Any) -> Array:
    return zeroed_like(tensor, chosen(tensor.dtype, *options[:-1]), options[-1])


@operator(
    f"ones_like(Tensor self, *, {LIKE_OPTIONS}) -> Tensor",
    dtypes=EVERY,
    shape=elementwise_rules.unchanged,
    derivative=CONSTANT,
)
def ones_like(tensor: Array, *options: Any) -> Array:
    result = zeros_like(tensor, *options)
    result.fill(1)
    return result


@operator(
    f"full_like(Tensor self, Scalar fill_value, *, {LIKE_OPTIONS}) -> Tensor",
    dtypes=EVERY,
    shape=elementwise_rules.unchanged,
    derivative=CONSTANT,
)
def full_like(tensor: Array, value: Scalar, *options: Any) -> Array:
    return fill(zeros_like(tensor, *options), value)


@operator(
    *(f"new_{name}(Tensor self, SymInt[] size, *, {OPTIONS}) -> Tensor" for name in ("zeros", "empty")),
    dtypes=EVERY,
    shape=creation_rules.of_size,
    derivative=CONSTANT,
)
def new_zeros(tensor: Array, shape: list[int], *options: Any) -> Array:
    return zeroed(shape, chosen(tensor.dtype, *options))


@operator(
    f"new_ones(Tensor self, SymInt[] size, *, {OPTIONS}) -> Tensor",
    dtypes=EVERY,
    shape=creation_rules.of_size,
    derivative=CONSTANT,
)
def new_ones(tensor: Array, shape: list[int], *options: Any) -> Array:
    return fill(new_zeros(tensor, shape, *options), 1)


@operator(
    f"new_full(Tensor self, SymInt[] size, Scalar fill_value, *, {OPTIONS}) -> Tensor",
    dtypes=EVERY,
    shape=creation_rules.of_size,
    derivative=CONSTANT,
)
def new_full(tensor: Array, shape: list[int], value: Scalar, *options: Any) -> Array:
    return fill(new_zeros(tensor, shape, *options), value)


@operator(
    f"new_empty_strided(Tensor self, SymInt[] size, SymInt[] stride, *, {OPTIONS}) -> Tensor",
    dtypes=EVERY,
    shape=creation_rules.of_size,
    scratch=scratch.strided,
    derivative=CONSTANT,
)
def new_empty_strided(tensor: Array, shape: list[int], strides: list[int], *options: Any) -> Array:
    return zeroed_with_strides(shape, strides, chosen(tensor.dtype, *options))


@operator(f"eye(SymInt n, *, {OPTIONS}) -> Tensor", dtypes=EVERY, shape=creation_rules.identity)
def square_eye(size: int, *options: Any) -> Array:
    return eye(size, size, *options)


@operator(f"eye.m(SymInt n, SymInt m, *, {OPTIONS}) -> Tensor", dtypes=EVERY, shape=creation_rules.identity)
def eye(rows: int, columns: int, *options: Any) -> Array:
    result = zeros([rows, columns], *options)
    result[:columns].reshape(-1)[:: columns + 1] = 1
    return result


_KINDS = ("bool", "float", "int", "complex")
_NESTING = (list, tuple)
_ITEM_BYTES = 256  # While the common dtype of a list of tensors is found.
_DATA_OPTIONS = "ScalarType? dtype=None, Device? device=None"


def _data_bytes(data: Any, *options: Any) -> int:
    """numpy reads numbers at eight bytes each, before it converts them."""
    return 8 * unfolded(data)


def _exactly(numbers: Any) -> Array:
    try:
        return np.array(numbers)
    except ValueError:
        raise RuntimeError("cannot make a tensor from nested lists of different lengths") from None


@operator(
    *(f"tensor.{kind}({kind} t, *, {_DATA_OPTIONS}, bool requires_grad=False) -> Tensor" for kind in _KINDS),
    *(f"as_tensor.{kind}({kind} t, *, {_DATA_OPTIONS}) -> Tensor" for kind in _KINDS),
    f"tensor(t[] data, *, {_DATA_OPTIONS}, bool requires_grad=False) -> Tensor",
    f"as_tensor.list(t[] data, *, {_DATA_OPTIONS}) -> Tensor",
    dtypes=EVERY,
    result=irregular,
    shape=creation_rules.from_data,
    result_bytes=_data_bytes,
    records=True,
)
def from_data(data: Any, dtype: int | None, device: Device | None, requires_grad: bool = False) -> Array:
    """A list with no number in it gives float32: its type is not known here."""
    if requires_grad:
        without_tape()
    first = data
    while isinstance(first, _NESTING) and first:
        first = first[0]
    if type(first) not in SCALAR_DTYPES and not isinstance(first, _NESTING):
        raise RuntimeError("a tensor is made from numbers or nested lists of numbers: use torch.stack for tensors")
    exact = _exactly(data)
    default = FLOAT32 if exact.dtype.kind == "f" else COMPLEX64 if exact.dtype.kind == "c" else exact.dtype
    result: Array = converted(exact, chosen(default, dtype, None, device, None))
    return result


def _item_dtypes(data: Any) -> set[DType]:
    if isinstance(data, _NESTING):
        return set().union(*map(_item_dtypes, data))
    return {data.dtype if isinstance(data, np.ndarray) else SCALAR_DTYPES[type(data)]}


def _numbers(data: Any, dtype: DType) -> Any:
    if isinstance(data, _NESTING):
        return [_numbers(part, dtype) for part in data]
    if not isinstance(data, np.ndarray):
        return data
    if category(dtype) < 2 <= category(data.dtype):
        raise RuntimeError(f"a tensor of {dtype} cannot be made from a list that holds a tensor of {data.dtype}")
    return fitted(item(data), dtype) if 0 < category(dtype) < 2 or category(data.dtype) == 3 else item(data)


@operator(
    f"ndscript::tensor_of_tensors(t[] data, *, {_DATA_OPTIONS}, bool requires_grad=False) -> Tensor",
    dtypes=EVERY,
    result=irregular,
    result_bytes=lambda data, *options: _ITEM_BYTES * unfolded(data),
    records=True,
)
def from_tensors(data: Any, dtype: int | None, device: Device | None, requires_grad: bool) -> Array:
    """`torch.tensor` of lists that hold tensors. Each stands for its one element, and keeps its say in the dtype."""
    if requires_grad:
        without_tape()
    found = sorted(_item_dtypes(data), key=str) if dtype is None else []
    wanted = chosen(reduce(promote, found) if found else FLOAT32, dtype, None, device, None)
    result: Array = converted(_exactly(_numbers(data, wanted)), wanted)
    return result


@operator(
    "_shape_as_tensor(Tensor self) -> Tensor",
    dtypes=EVERY,
    result=same.giving(INT64),
    shape=creation_rules.shape_as_tensor,
    derivative=CONSTANT,
)
def shape_as_tensor(tensor: Array) -> Array:
    return np.array(tensor.shape, INT64)
