"""The keywords that say what kind of tensor to make. Only dense tensors on the CPU, outside autograd, can be made."""

from ndscript.runtime.core.values import Device
from ndscript.typesys.dtypes import DType, dtype_of

PLACEMENT = "Layout? layout=None, Device? device=None, bool? pin_memory=None"
OPTIONS = f"ScalarType? dtype=None, {PLACEMENT}"
LIKE_OPTIONS = f"{OPTIONS}, MemoryFormat? memory_format=None"


def require_cpu(device: Device | None) -> None:
    if device is not None and device.partition(":")[0] != "cpu":
        raise RuntimeError(f"the device '{device}' is not available: ndscript runs on the CPU alone")


def chosen(default: DType, dtype: int | None, layout: int | None, device: Device | None, pinned: bool | None) -> DType:
    """The dtype that `OPTIONS` ask for."""
    if device is not None:
        require_cpu(device)
    if layout:
        raise NotImplementedError(f"the layout {layout} is not supported here: for a sparse tensor, call to_sparse()")
    if pinned:
        raise RuntimeError("pin_memory needs an accelerator: ndscript runs on the CPU alone")
    return default if dtype is None else dtype_of(dtype)
