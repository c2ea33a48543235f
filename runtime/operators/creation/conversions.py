"""The same values in another dtype or memory format. A tensor that is already as asked is handed back as it is."""

from collections.abc import Mapping
from typing import Any

from ndscript.runtime.core.values import Array, Device
from ndscript.runtime.dispatch.declaration import CONSTANT, operator
from ndscript.runtime.dispatch.dispatcher import converted
from ndscript.runtime.dispatch.dtype_rules import same
from ndscript.runtime.dispatch.traits import Quantised
from ndscript.runtime.operators.creation.filling import write
from ndscript.runtime.operators.creation.options import OPTIONS, chosen, require_cpu
from ndscript.runtime.operators.views.memory import (
    CHANNELS_LAST,
    CHANNELS_LAST_3D,
    CONTIGUOUS,
    PRESERVE,
    copied,
    has_format,
    zeroed_like,
)
from ndscript.runtime.shape_rules import creation as creation_rules
from ndscript.runtime.shape_rules import elementwise as elementwise_rules
from ndscript.typesys.dtypes import CODES, EVERY, DType, dtype_of

_FLAGS = "bool non_blocking=False, bool copy=False"
_FORMATTED = f"{_FLAGS}, MemoryFormat? memory_format=None"

operator(
    "clone(Tensor self, *, MemoryFormat? memory_format=None) -> Tensor",
    dtypes=EVERY,
    shape=elementwise_rules.unchanged,
    derivative="grad",
    quantised=Quantised.INTEGERS,
)(copied)


@operator(
    "contiguous(Tensor(a) self, *, MemoryFormat memory_format=0) -> Tensor(a)",
    dtypes=EVERY,
    shape=elementwise_rules.unchanged,
    derivative="grad",
    quantised=Quantised.INTEGERS,
)
def contiguous(tensor: Array, memory_format: int) -> Array:
    if has_format(tensor, memory_format):
        return tensor
    if memory_format == PRESERVE:
        raise RuntimeError("contiguous() does not take preserve_format")
    return copied(tensor, memory_format)


def _suits(tensor: Array, memory_format: int) -> bool:
    """`to` takes every tensor that is not channels-last for a contiguous one, and does not copy it."""
    if memory_format == CONTIGUOUS and not tensor.flags.c_contiguous:
        return not (has_format(tensor, CHANNELS_LAST) or has_format(tensor, CHANNELS_LAST_3D))
    return memory_format == PRESERVE or has_format(tensor, memory_format)


def _cast(tensor: Array, dtype: DType, copy: bool = False, memory_format: int | None = None) -> Array:
    if tensor.dtype == dtype:
        return (
            copied(tensor, memory_format)
            if copy or (memory_format is not None and not _suits(tensor, memory_format))
            else tensor
        )
    if memory_format is None and tensor.flags.c_contiguous:
        result: Array = converted(tensor, dtype)
        return result
    return write(zeroed_like(tensor, dtype, memory_format), tensor)


def _converts_nothing(facts: Mapping[str, Any]) -> bool:
    dtype = getattr(facts["self"], "dtype", None)
    is_plain = facts["copy"] is False and facts.get("memory_format") is None and facts.get("device") in (None, "cpu")
    return is_plain and dtype in CODES and facts["dtype"] in (None, CODES[dtype])


def _converted_bytes(tensor: Array, dtype: int | None, device: Device | None) -> int:
    return 0 if dtype is None or dtype_of(dtype) == tensor.dtype else tensor.size * dtype_of(dtype).itemsize


@operator(
    f"to.dtype(Tensor(a) self, ScalarType dtype, {_FORMATTED}) -> Tensor(a)",
    dtypes=EVERY,
    shape=elementwise_rules.unchanged,
    is_identity=_converts_nothing,
    derivative="grad",
)
def to_dtype(tensor: Array, dtype: int, non_blocking: bool, copy: bool, memory_format: int | None) -> Array:
    return _cast(tensor, dtype_of(dtype), copy, memory_format)


@operator(
    f"to.device(Tensor(a) self, Device device, ScalarType dtype, {_FORMATTED}) -> Tensor(a)",
    dtypes=EVERY,
    shape=elementwise_rules.unchanged,
    is_identity=_converts_nothing,
    derivative="grad",
)
@operator(
    f"to.prim_Device(Tensor(a) self, Device? device, ScalarType? dtype=None, {_FLAGS}) -> Tensor(b|a)",
    dtypes=EVERY,
    shape=elementwise_rules.unchanged,
    is_identity=_converts_nothing,
    derivative="grad",
)
def to_device(
    tensor: Array,
    device: Device | None,
    dtype: int | None,
    non_blocking: bool,
    copy: bool,
    memory_format: int | None = None,
) -> Array:
    return _cast(tensor, chosen(tensor.dtype, dtype, None, device, None), copy, memory_format)


@operator(
    f"to.other(Tensor(a) self, Tensor other, {_FORMATTED}) -> Tensor(a)",
    dtypes=EVERY,
    result=same.of("other"),
    shape=elementwise_rules.unchanged,
    derivative={"self": "grad", "other": CONSTANT},
)
def to_other(tensor: Array, other: Array, non_blocking: bool, copy: bool, memory_format: int | None) -> Array:
    return _cast(tensor, other.dtype, copy, memory_format)


@operator(
    f"to.dtype_layout(Tensor(a) self, *, {OPTIONS}, {_FORMATTED}) -> Tensor(a)",
    dtypes=EVERY,
    shape=elementwise_rules.unchanged,
    derivative="grad",
)
def to_options(tensor: Array, *arguments: Any) -> Array:
    *options, _, copy, memory_format = arguments
    return _cast(tensor, chosen(tensor.dtype, *options), copy, memory_format)


@operator(
    f"to.prim_dtype(Tensor(a) self, ScalarType? dtype=None, {_FLAGS}) -> Tensor(b|a)",
    dtypes=EVERY,
    shape=elementwise_rules.unchanged,
    is_identity=_converts_nothing,
    derivative="grad",
)
def to_optional_dtype(tensor: Array, dtype: int | None, non_blocking: bool, copy: bool) -> Array:
    return to_device(tensor, None, dtype, non_blocking, copy)


@operator(
    f"to.prim_other(Tensor(a) self, {_FLAGS}) -> Tensor(b|a)",
    dtypes=EVERY,
    shape=elementwise_rules.unchanged,
    derivative="grad",
)
def to_itself(tensor: Array, non_blocking: bool, copy: bool) -> Array:
    return _cast(tensor, tensor.dtype, copy)


@operator(
    f"_to_copy(Tensor self, *, {OPTIONS}, bool non_blocking=False, MemoryFormat? memory_format=None) -> Tensor",
    dtypes=EVERY,
    shape=elementwise_rules.unchanged,
    derivative="grad",
)
def to_copy(tensor: Array, *arguments: Any) -> Array:
    return to_options(tensor, *arguments[:-1], True, arguments[-1])


@operator(
    "as_tensor(Tensor(a) data, *, ScalarType? dtype=None, Device? device=None) -> Tensor(b|a)",
    dtypes=EVERY,
    shape=creation_rules.from_data,
    result_bytes=_converted_bytes,
    derivative="grad",
)
def as_tensor(tensor: Array, dtype: int | None, device: Device | None) -> Array:
    return to_device(tensor, device, dtype, False, False)


@operator(
    "type_as(Tensor(a) self, Tensor other) -> Tensor(a)",
    dtypes=EVERY,
    result=same.of("other"),
    shape=elementwise_rules.unchanged,
    derivative={"self": "grad", "other": CONSTANT},
)
def type_as(tensor: Array, other: Array) -> Array:
    return _cast(tensor, other.dtype)


def _named_cast(name: str, code: int) -> None:
    """What archives from old versions of torch call for `x.float()` and its like."""
    schema = f"_cast_{name}(Tensor(a) self, bool non_blocking=False) -> Tensor(a)"
    operator(
        schema, dtypes=EVERY, result=same.giving(dtype_of(code)), shape=elementwise_rules.unchanged, derivative="grad"
    )(lambda tensor, _: _cast(tensor, dtype_of(code)))


for _code, _name in enumerate(("Byte", "Char", "Short", "Int", "Long", "Half", "Float", "Double")):
    _named_cast(_name, _code)


@operator(
    "to_dense(Tensor(a) self, ScalarType? dtype=None, *, bool? masked_grad=None) -> Tensor(a)",
    dtypes=EVERY,
    shape=elementwise_rules.unchanged,
    derivative="grad",
    is_identity=lambda facts: facts["dtype"] is None,
)
def to_dense(tensor: Array, dtype: int | None, masked_grad: bool | None) -> Array:
    return to_optional_dtype(tensor, dtype, False, False)


operator("chalf(Tensor self, *, MemoryFormat? memory_format=None) -> Tensor")(
    lambda tensor, memory_format: dtype_of(CODES["complex32"])  # Which refuses that dtype by name.
)
operator(
    "cpu(Tensor(a) self) -> Tensor(b|a)",
    dtypes=EVERY,
    inline="self",
    shape=elementwise_rules.unchanged,
    derivative="grad",
)(lambda tensor: tensor)
operator("cuda(Tensor(a) self) -> Tensor(b|a)", dtypes=EVERY, shape=elementwise_rules.unchanged, derivative="grad")(
    lambda tensor: require_cpu(Device("cuda"))
)
