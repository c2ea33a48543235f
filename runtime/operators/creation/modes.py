"""Devices, autograd and autocast, on the CPU and without a tape. With one, `autodiff/means.py` takes over."""

from typing import Any, Never

from ndscript.runtime.core.values import Array, Device
from ndscript.runtime.dispatch.declaration import operator
from ndscript.runtime.dispatch.traits import Kind
from ndscript.runtime.operators.creation.numbers import to_bool
from ndscript.typesys.dtypes import CODES, EVERY

operator("device(str a) -> Device", "device.named(*, str type) -> Device")(Device)
operator("device.with_index(str type, int index) -> Device")(lambda kind, index: Device(f"{kind}:{index}"))
operator("prim::type(Device self) -> str")(lambda device: device.type)
operator("prim::index(Device self) -> int?")(lambda device: device.number)
operator("eq.device(Device a, Device b) -> bool", inline="a == b", kind=Kind.SCALAR)(lambda one, other: one == other)
operator("ne.device(Device a, Device b) -> bool", inline="a != b", kind=Kind.SCALAR)(lambda one, other: one != other)

# Without a tape the mode has nothing to switch: a script runs as under `no_grad`.
operator("set_grad_enabled(bool val) -> ()")(lambda enabled: None)
operator(
    "is_grad_enabled() -> bool",
    "is_autocast_enabled() -> bool",
    "is_autocast_cpu_enabled() -> bool",
    "is_vulkan_available() -> bool",
    inline="False",
)(lambda: False)


operator("get_default_dtype() -> ScalarType")(lambda: CODES["float32"])


@operator("get_autocast_dtype(str device_type) -> ScalarType")
def autocast_dtype(device: str) -> int:
    return CODES["bfloat16" if Device(device).type in ("cpu", "xla", "hpu", "maia") else "float16"]


@operator(
    "ndscript::autocast(str device_type, ScalarType? dtype=None, bool enabled=True, bool? cache_enabled=None) -> ()"
)
def autocast(device: str, dtype: int | None, enabled: bool, cached: bool | None) -> None:
    if enabled and device == "cpu":
        raise NotImplementedError("autocast on the CPU is not supported: cast the tensors instead")


operator("ndscript::cpu_autocast(bool enabled=True, ScalarType? dtype=None, bool? cache_enabled=None) -> ()")(
    lambda enabled, dtype, cached: autocast("cpu", dtype, enabled, cached)
)


def without_tape(*arguments: Any) -> Never:
    raise NotImplementedError(
        "gradients are not supported here: in a constructor, in a method that Python itself calls, "
        "or behind an interface of an archive whose caller takes none"
    )


operator(
    "backward(Tensor self, Tensor? gradient=None, bool? retain_graph=None, bool create_graph=False) -> ()",
    "backward.TensorList(Tensor[] tensors, Tensor?[]? grad_tensors=None, bool? retain_graph=None,"
    " bool create_graph=False) -> ()",
    "grad(Tensor[] outputs, Tensor[] inputs, Tensor?[]? grad_outputs=None, bool? retain_graph=None,"
    " bool create_graph=False, bool allow_unused=False) -> Tensor?[]",
    "retain_grad(Tensor(a!) self) -> ()",
    "prim::grad(Tensor a) -> Tensor(*)",
    records=True,
)(without_tape)


@operator(
    "requires_grad_(Tensor(a!) self, bool requires_grad=True) -> Tensor(a!)", dtypes=EVERY, kind=Kind.VIEW, records=True
)
@operator("detach_(Tensor(a!) self) -> Tensor(a!)", dtypes=EVERY, kind=Kind.VIEW)
def requiring_gradient(tensor: Array, required: bool = False) -> Array:
    return without_tape() if required else tensor


@operator("_assert_async(Tensor self) -> ()", "_assert_async.msg(Tensor self, str assert_msg) -> ()")
def assert_nonzero(condition: Array, message: str = "expected a tensor with a single nonzero value") -> None:
    if not to_bool(condition):
        raise RuntimeError(message)
