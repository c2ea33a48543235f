"""What only the code in an archive calls."""

from typing import Any

import numpy as np

from ndscript.runtime.core.values import CPU, Array, Device
from ndscript.runtime.dispatch.declaration import operator
from ndscript.runtime.operators.python.sizes import OBJECT

_RECORD = "__torch__.torch.classes.profiler._RecordFunction"

operator("prim::id(Any x) -> int", sees_layout=True, constant_bytes=0)(lambda value: 0 if value is None else id(value))
# There is no profiler to tell.
operator(f"profiler::_record_function_enter_new(str name, str? args=None) -> {_RECORD}")(lambda name, notes: object())
operator("profiler::_record_function_enter(str name, str? args=None) -> Tensor")(lambda name, notes: np.zeros(0))
operator(
    f"profiler::_record_function_exit._RecordFunction({_RECORD} record) -> ()",
    "profiler::_record_function_exit(Tensor handle) -> ()",
)(lambda record: None)


@operator("ndscript::local_device(Device? device) -> Device?")
def local_device(device: Device | None) -> Device | None:
    """Where a tensor goes that the author put on `device`. `meta` holds no data, so the CPU cannot stand in for it."""
    return device if device is None or device.type == "meta" else CPU


@operator("ndscript::index_tensor(Tensor(a) index) -> Any", constant_bytes=2 * OBJECT)
def index_tensor(index: Array) -> Any:
    """`index`, in a form that a subscript does not take for an int."""
    return index if index.ndim else index[()]
