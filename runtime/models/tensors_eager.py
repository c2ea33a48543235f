"""What eager torch has and a script lacks, and the few calls that every layer's constructor makes.

Those few are answered here so that checking a model needs neither their overloads nor their kernels. A rule takes the
arguments of the call, and gives `NotImplemented` to leave it to the ordinary operator.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from ndscript.frontend import vocabulary
from ndscript.frontend.constants import CPU, Device, NamedDtype
from ndscript.frontend.evaluator.protocols import Budget
from ndscript.frontend.evaluator.values import Tensor, TorchName, Unknown
from ndscript.runtime.core.limits import Limits
from ndscript.runtime.dispatch.table import Table
from ndscript.runtime.models.tensors_store import Shape, Store, UnknowableError, count_of, elements_of, with_array
from ndscript.typesys.dtypes import CODES, FAMILIES, NAMES, dtype_of, promote

if TYPE_CHECKING:
    from ndscript.runtime.models.tensors_forms import Forms

Rule = Callable[..., Any]
FUNCTIONS: dict[str, Rule] = {}
METHODS: dict[str, Rule] = {}
_PYTHON_DTYPES = {float: "float64", int: "int64", bool: "bool", complex: "complex128"}


class Eager(Store):
    def __init__(self, budget: Budget, table: Table, is_building: bool, limits: Limits | None) -> None:
        super().__init__(budget, is_building)
        self.table, self._limits = table, limits

    @cached_property
    def forms(self) -> Forms:
        from ndscript.runtime.models.tensors_forms import Forms

        return Forms(self, self.table, self._limits)

    def apply(self, kind: str, name: str, /, *positional: Any, **named: Any) -> Any:
        return self.forms.apply(kind, name, positional, named)

    def place(self, device: Any) -> None:
        """A check takes any device for the CPU, as shapes are the same on all."""
        if self.is_building and isinstance(device, Unknown):
            raise UnknowableError(device)
        if self.is_building and device is not None and str(device).partition(":")[0] != "cpu":
            raise RuntimeError(f"the device '{device!s:.40}' is not available: ndscript runs on the CPU alone")


def _rule(table: dict[str, Rule], *names: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        table.update(dict.fromkeys(names, function))
        return function

    return register


def dtype_name(dtype: Any, default: str | None) -> str | None:
    """None where it is unknown."""
    if dtype is None or isinstance(dtype, Unknown):
        return default if dtype is None else None
    if type(dtype) is NamedDtype:
        return NAMES[dtype]
    if isinstance(dtype, type) and dtype in _PYTHON_DTYPES:
        return _PYTHON_DTYPES[dtype]
    raise TypeError("`dtype` must be a torch.dtype")


def sizes_of(tensor: Tensor) -> Any:
    if tensor.shape is None:
        raise UnknowableError("the shape of the tensor is unknown")
    return tuple([Unknown("this size of the tensor is unknown") if size is None else size for size in tensor.shape])


def _shape(eager: Eager, sizes: Any) -> Shape | None:
    if len(sizes) == 1 and isinstance(sizes[0], list | tuple | Unknown):
        sizes = sizes[0]
    listed = [sizes] if isinstance(sizes, Unknown) else [_size(size) for size in sizes[:65]]
    if eager.is_building and (unknown := next((size for size in listed if isinstance(size, Unknown)), None)):
        raise UnknowableError(unknown)
    if len(listed) > 64:
        raise RuntimeError("a tensor has at most 64 dimensions")
    return None if isinstance(sizes, Unknown) else tuple([size if type(size) is int else None for size in listed])


def _size(size: Any) -> Any:
    if isinstance(size, Tensor):
        size = Unknown("a size is a tensor") if size.array is None else size.array.item()
    if not isinstance(size, int | Unknown):
        raise TypeError(f"the sizes of a tensor must be ints, but one is a {type(size).__name__}")
    if isinstance(size, int) and not 0 <= size < 2**63:
        raise RuntimeError(f"a tensor cannot have {'a negative size' if size < 0 else 'so large a size'}")
    return int(size) if isinstance(size, int) else size


def _factory(value: int, fill: str | None = None) -> Rule:
    def make(
        eager: Eager, *sizes: Any, size: Any = None, dtype: Any = None, device: Any = None, **others: Any
    ) -> Tensor:
        requires_grad = others.pop("requires_grad", False) is True
        if any(option not in (None, False, 0) for option in others.values()) or (not sizes and size is None):
            return NotImplemented  # type: ignore[no-any-return]
        eager.place(device)
        if eager.is_building and isinstance(dtype, Unknown):
            raise UnknowableError(dtype)
        tensor = eager.filled(dtype_name(dtype, "float32"), _shape(eager, sizes or [size]), value)
        if fill and METHODS[fill](eager, tensor) is NotImplemented:
            eager.apply("method", fill, tensor)
        tensor.requires_grad = requires_grad
        return tensor

    return make


FUNCTIONS |= {"torch.empty": _factory(0), "torch.zeros": _factory(0), "torch.ones": _factory(1)}
FUNCTIONS |= {"torch.rand": _factory(0, "uniform_"), "torch.randn": _factory(0, "normal_")}


def _sampler(name: str) -> Rule:
    def draw(eager: Eager, tensor: Tensor, first: Any = 0.0, second: Any = 1.0, **named: Any) -> Any:
        first, second = named.pop("mean", first), named.pop("std", second)
        if not eager.is_building:
            eager.forget(tensor)
            return tensor
        array = tensor.array
        is_plain = tensor.dtype == "float32" and array.flags.c_contiguous and array.flags.writeable
        if any(named.values()) or not is_plain or not {type(first), type(second)} <= {int, float}:
            return NotImplemented
        offset, scale = first, second - first if name == "random" else second
        if not scale >= 0:
            return NotImplemented
        eager.work(array.size)
        # The operator draws into a second array, which for a model's weights takes as long again.
        getattr(eager.forms.linker.context.generator, name)(dtype=np.float32, out=array)
        array *= scale
        if offset:
            array += offset
        return tensor

    return draw


METHODS |= {"uniform_": _sampler("random"), "normal_": _sampler("standard_normal")}


@_rule(METHODS, "fill_", "zero_")
def _fill(eager: Eager, tensor: Tensor, value: Any = 0) -> Any:
    if tensor.array is None:
        eager.forget(tensor)
    elif type(value) in (int, float) and (value in (0, 1) or (tensor.dtype == "float32" and abs(value) < 1e38)):
        eager.work(tensor.array.size)
        tensor.array.fill(value)
    else:
        return NotImplemented
    return tensor


@_rule(FUNCTIONS, "torch.tensor")
def _tensor(eager: Eager, data: Any, dtype: Any = None, device: Any = None, **others: Any) -> Tensor:
    eager.place(device)
    try:
        plain, dtypes = eager.plain(data)
        if isinstance(dtype, Unknown):
            raise UnknowableError(dtype)
    except UnknowableError:
        if eager.is_building:
            raise
        if isinstance(data, Tensor):
            return Tensor(dtype_name(dtype, data.dtype), data.shape)
        return Tensor(dtype_name(dtype, None), None)
    name = dtype_name(dtype, None)
    kinds = [dtype_of(CODES[found]) for found in ([name] if name else sorted(dtypes) or ["float32"])]
    # Among numbers, a tensor of one element counts as a number.
    if isinstance(data, list | tuple) and any(isinstance(item, Tensor) and not item.is_numpy for item in data):
        plain = [item.item() if isinstance(item, np.ndarray) else item for item in plain]
    with np.errstate(all="ignore"):
        tensor = with_array(np.array(plain, reduce(promote, kinds)))
    tensor.requires_grad = others.get("requires_grad") is True
    return tensor


@_rule(FUNCTIONS, "torch.as_tensor", "torch.asarray", "torch.from_numpy")
def _as_tensor(eager: Eager, data: Any, dtype: Any = None, device: Any = None) -> Any:
    if not isinstance(data, Tensor):
        return _tensor(eager, data, dtype, device)
    return _to(eager, eager.alias(data) if data.is_numpy else data, dtype=dtype, device=device)


def _legacy(code: int) -> Rule:
    def make(eager: Eager, *given: Any, device: Any = None) -> Any:
        if len(given) == 1 and isinstance(given[0], Unknown):
            return _tensor(eager, given[0], NamedDtype(code))
        if len(given) == 1 and isinstance(given[0], list | tuple | range | Tensor):
            return _as_tensor(eager, given[0], NamedDtype(code), device)
        return FUNCTIONS["torch.empty"](eager, given or (0,), dtype=NamedDtype(code), device=device)

    return make


FUNCTIONS |= {name: _legacy(code) for name, code in vocabulary.TYPED_TENSORS.items()}
FUNCTIONS["torch.Tensor"] = FUNCTIONS["torch.FloatTensor"]


@_rule(METHODS, "new")
def _new(eager: Eager, tensor: Tensor, *given: Any) -> Any:
    return _legacy(CODES[tensor.dtype])(eager, *given) if tensor.dtype else Tensor(None, None)


@_rule(METHODS, "new_tensor")
def _new_tensor(eager: Eager, tensor: Tensor, data: Any, dtype: Any = None, **others: Any) -> Any:
    return _tensor(eager, data, dtype_value(tensor) if dtype is None else dtype, **others)


def dtype_value(tensor: Tensor) -> NamedDtype | Unknown:
    return NamedDtype(CODES[tensor.dtype]) if tensor.dtype else Unknown("the dtype of the tensor is unknown")


@_rule(FUNCTIONS, "torch.nn.Parameter")
def _parameter(eager: Eager, data: Any = None, requires_grad: Any = True) -> Any:
    if isinstance(data, Unknown) and eager.is_building:
        raise UnknowableError(data)
    if not (data is None or isinstance(data, Unknown) or (isinstance(data, Tensor) and not data.is_numpy)):
        raise TypeError("the data of a Parameter must be a tensor")
    data = eager.filled("float32", (0,), 0) if data is None else data
    tensor = eager.alias(data) if isinstance(data, Tensor) else Tensor(None, None)
    tensor.is_parameter = True
    return require_gradient(eager, tensor, requires_grad)


@_rule(METHODS, "requires_grad_")
def require_gradient(eager: Eager, tensor: Tensor, requires_grad: Any = True) -> Tensor:
    if requires_grad is True and tensor.dtype and tensor.dtype not in FAMILIES["inexact"]:
        raise RuntimeError("only tensors of floating point and complex dtype can require gradients")
    tensor.requires_grad = bool(requires_grad)
    return tensor


@_rule(METHODS, "register_hook")
@_rule(METHODS, "register_post_accumulate_grad_hook")
def _register_hook(eager: Eager, tensor: Tensor, hook: Any) -> Unknown | None:
    tensor.has_hooks = True
    # A build takes a call with an unknown result for one that was not made.
    return None if eager.is_building else Unknown("a tensor's hook has no handle here")


@_rule(FUNCTIONS, "torch.nn.Buffer")
def _buffer(eager: Eager, data: Any = None, *, persistent: Any = True) -> Any:
    tensor = _parameter(eager, data, False)
    tensor.is_parameter = False
    eager.attributes[tensor] = {"_is_buffer": True, "persistent": persistent}
    return tensor


@_rule(METHODS, "to", "type", "type_as")
def _to(eager: Eager, tensor: Tensor, *targets: Any, dtype: Any = None, device: Any = None, **others: Any) -> Any:
    for target in (*targets, dtype, others.pop("other", None)):
        path = target.path if isinstance(target, TorchName) else target if type(target) is str else None
        if path in vocabulary.TYPED_TENSORS or path == "torch.Tensor":
            dtype = NamedDtype(vocabulary.TYPED_TENSORS.get(path, CODES["float32"]))
        elif isinstance(target, Tensor):
            dtype = dtype_value(target)
        elif isinstance(target, NamedDtype | Unknown | type):
            dtype = target
        elif target is not None and type(target) is not bool:
            device = target
    eager.place(device)
    if isinstance(dtype, Unknown):
        if eager.is_building:
            raise UnknowableError(dtype)
        return Tensor(None, tensor.shape)
    name = dtype_name(dtype, tensor.dtype)
    if name == tensor.dtype:
        return eager.apply("method", "clone", tensor) if others.get("copy") else tensor
    if tensor.array is None:
        return Tensor(name, tensor.shape)
    return eager.apply("method", "to", tensor, NamedDtype(CODES[name or ""]))


def _cast(code: int) -> Rule:
    return lambda eager, tensor: _to(eager, tensor, NamedDtype(code))


METHODS |= {name: _cast(code) for name, code in vocabulary.TENSOR_CASTS.items()}


@_rule(METHODS, "size")
def _size_at(eager: Eager, tensor: Tensor, dim: Any = None) -> Any:
    return dim if isinstance(dim, Unknown) else sizes_of(tensor) if dim is None else sizes_of(tensor)[dim]


@_rule(METHODS, "numel", "nelement")
def _count(eager: Eager, tensor: Tensor) -> Any:
    return Unknown("the shape of the tensor is unknown") if (count := count_of(tensor.shape)) is None else count


@_rule(METHODS, "tolist")
def to_list(eager: Eager, tensor: Tensor) -> Any:
    array = elements_of(tensor)
    eager.budget.allocate(32 * (count_of(tuple(size or 1 for size in array.shape)) or 0))
    return (array.astype(np.float32) if tensor.dtype == "bfloat16" else array).tolist()


@_rule(METHODS, "item")
def item(eager: Eager, tensor: Tensor) -> Any:
    if (count := count_of(tensor.shape)) not in (1, None):
        raise (ValueError if tensor.is_numpy else RuntimeError)(f"a tensor of {count} elements is not one number")
    return elements_of(tensor).item()


@_rule(METHODS, "backward")
def _backward(eager: Eager, tensor: Tensor) -> Any:
    if (count := count_of(tensor.shape)) not in (1, None):
        raise RuntimeError(f"`backward()` needs a gradient for a tensor of {count} elements")
    return NotImplemented


@_rule(FUNCTIONS, "torch.Size")
def _size_tuple(eager: Eager, sizes: Any = ()) -> Any:
    sizes = to_list(eager, sizes) if isinstance(sizes, Tensor) else sizes
    return sizes if isinstance(sizes, Unknown) else tuple(eager.leaves(sizes))


@_rule(FUNCTIONS, "torch.device")
def _device(eager: Eager, type: Any, index: Any = None) -> Any:
    if isinstance(type, Unknown) or isinstance(index, Unknown):
        return type if isinstance(type, Unknown) else index
    return Device(f"cuda:{type}" if isinstance(type, int) else type if index is None else f"{type}:{index}")


@_rule(FUNCTIONS, "torch.set_default_dtype", "torch.set_default_tensor_type")
def _set_default(eager: Eager, kind: Any) -> None:
    if eager.is_building and kind not in (CODES["float32"], TorchName("torch.FloatTensor"), "torch.FloatTensor"):
        raise NotImplementedError("ndscript has no default dtype but float32: pass `dtype=` instead")


def _answer(value: Any) -> Rule:
    return lambda *positional, **named: value


def _answers(value: Any, namespace: str, names: str) -> None:
    FUNCTIONS.update({f"{namespace}.{name}": _answer(value) for name in names.split()})


_answers(NamedDtype(CODES["float32"]), "torch", "get_default_dtype")
_answers(CPU, "torch", "get_default_device")
_answers(0, "torch.cuda", "device_count")
_answers(None, "torch", "_C._log_api_usage_once fx.wrap")
_answers(False, "torch", "jit.is_scripting jit.is_tracing compiler.is_compiling onnx.is_in_onnx_export")
_answers(False, "torch", "cuda.is_available xpu.is_available mps.is_available backends.mps.is_available")
_answers(False, "torch", "distributed.is_initialized overrides.has_torch_function is_autocast_enabled")
_answers(True, "torch", "distributed.is_available")
FUNCTIONS |= {"torch.numel": _count, "torch.set_default_device": Eager.place}
METHODS |= {
    **dict.fromkeys(["dim", "ndimension"], lambda eager, tensor: len(sizes_of(tensor))),
    **dict.fromkeys(["cpu", "share_memory_"], lambda eager, tensor: tensor),
    "detach": lambda eager, tensor: eager.alias(tensor),
    "detach_": lambda eager, tensor: require_gradient(eager, tensor, False),
    "numpy": lambda eager, tensor: eager.alias(tensor, is_numpy=True),
    "cuda": lambda eager, tensor, *given, **named: _to(eager, tensor, "cuda"),
}
