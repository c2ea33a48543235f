"""The evaluator's way to torch and numpy: it finds the rule or the operator for each use of a tensor."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from inspect import Signature, signature
from typing import Any

from ndscript.frontend import vocabulary
from ndscript.frontend.constants import CPU, Device, NamedDtype
from ndscript.frontend.evaluator.protocols import Budget
from ndscript.frontend.evaluator.values import Tensor, TorchName, Unknown
from ndscript.frontend.torch_keywords import keyword_refusal
from ndscript.runtime.core.limits import Limits
from ndscript.runtime.dispatch.table import Table
from ndscript.runtime.models import numpy_arrays, tensors_eager
from ndscript.runtime.models.tensors_eager import FUNCTIONS, METHODS, Eager, dtype_value, sizes_of
from ndscript.runtime.models.tensors_store import UnknowableError, is_in_place
from ndscript.typesys.dtypes import NAMES, DtypeError

_SPELLINGS = {
    **{f"torch.nn.parameter.{name}": f"torch.nn.{name}" for name in ("Parameter", "Buffer")},
    "torch.autograd.Variable": "torch.as_tensor",
}
_PROPERTIES: dict[str, Callable[[Tensor], Any]] = {
    "shape": sizes_of,
    "ndim": lambda tensor: len(sizes_of(tensor)),
    "dtype": dtype_value,
    "device": lambda tensor: CPU,
    "requires_grad": lambda tensor: tensor.requires_grad,
    **dict.fromkeys(["grad", "grad_fn"], lambda tensor: None),
    **dict.fromkeys(["is_cuda", "is_meta", "is_sparse", "is_quantized", "is_nested"], lambda tensor: False),
    **dict.fromkeys(["is_cpu", "is_leaf"], lambda tensor: True),
}
_OF_AUTOGRAD = {"grad", "grad_fn", "is_leaf", "requires_grad"}
_COMPUTED = {"T", "mT", "H", "mH", "real", "imag", "layout", "itemsize", "nbytes"}
_NUMBERS: dict[str, Callable[[Any], Any]] = {"bool": bool, "int": int, "float": float, "complex": complex}
_NUMBERS["index"] = operator.index
# Where an unknown argument can only be a size, so that the rest of the shape still follows.
_SIZED = {"view", "reshape", "expand", "repeat", "permute", "new_zeros", "new_ones", "new_empty", "tile"}
_COUNTED = {"eye", "randperm", "hann_window", "hamming_window", "unsqueeze"}
_JOINING = {"torch.cat", "torch.concat", "torch.stack", "torch.hstack", "torch.vstack"}
_TAKING_A_TENSOR = re.compile(
    r"torch\.(nn\.functional\.(?!ha|assert)[a-z]\w+|conv\w+|relu|sigmoid|tanh|softmax|flatten|matmul|sum|mean|argmax|exp|log|sqrt)"
)
_VECTORS = {"torch.arange", "torch.linspace", "torch.logspace"}


class BackEnd:
    def __init__(self, budget: Budget, table: Table, is_building: bool, limits: Limits | None = None) -> None:
        self._eager = Eager(budget, table, is_building, limits)

    def member(self, owner: Any, name: str) -> Any:
        if isinstance(owner, TorchName):
            path = vocabulary.canonical(f"{owner.path}.{name}")
            if vocabulary.torch_lacks(owner.path, name) and not name.startswith("__"):
                raise AttributeError(f"module '{owner.path}' has no attribute '{name}'")
            if name == "__name__":
                return owner.path.rpartition(".")[2]
            constants = numpy_arrays.CONSTANTS if path in numpy_arrays.CONSTANTS else vocabulary.CONSTANTS
            return constants[path] if path in constants else TorchName(_SPELLINGS.get(path, path))
        try:
            return self._member(owner, name)
        except UnknowableError as error:
            return error.unknown

    def _member(self, owner: Any, name: str) -> Any:
        if isinstance(owner, NamedDtype | Device):
            return self._eager.apply("attribute", name, owner)
        if not isinstance(owner, Tensor) or owner.is_numpy:
            if name in numpy_arrays.PROPERTIES:
                return numpy_arrays.attribute(self._eager, owner, name)
        elif name in self._eager.attributes.get(owner, ()):
            return self._eager.attributes[owner][name]
        elif name in _OF_AUTOGRAD and not self._eager.is_building and (name == "grad" or not owner.is_parameter):
            raise UnknowableError("a check does not follow gradients")
        elif name in _PROPERTIES:
            return _PROPERTIES[name](owner)
        elif name == "data":
            return self._eager.alias(owner)
        elif name in _COMPUTED:
            return self._eager.apply("attribute", name, owner)
        elif vocabulary.torch_lacks("torch.Tensor", name):
            raise AttributeError(f"'Tensor' object has no attribute '{name}'")
        elif name.startswith(("is_", "_")) and not self._eager.table.overloads(f"aten::{name}"):  # Perhaps no method.
            raise UnknowableError(f"ndscript has no `Tensor.{name}`")
        return lambda *positional, **named: self._perform("method", name, (owner, *positional), named)

    def set_member(self, owner: Tensor, name: str, value: Any) -> None:
        if name == "requires_grad":
            tensors_eager.require_gradient(self._eager, owner, value)
        elif name == "data" and isinstance(value, Unknown):
            self._eager.forget(owner, value)
            owner.dtype = owner.shape = None
        elif name == "data":
            if not isinstance(value, Tensor) or value.is_numpy:
                raise TypeError("the data of a tensor must be a tensor")
            owner.dtype, owner.shape, owner.array = value.dtype, value.shape, self._eager.alias(value).array
            self._eager.share(owner, value)
        elif owner.is_numpy or (name != "grad" and (name in _PROPERTIES or name in _COMPUTED)):
            raise AttributeError(f"the attribute '{name}' of a tensor cannot be assigned")
        else:
            self._eager.attributes.setdefault(owner, {})[name] = value

    def call(self, function: TorchName, positional: Sequence[Any], named: Mapping[str, Any]) -> Any:
        path = _SPELLINGS.get(function.path, function.path)
        if path == "torch.is_tensor" and len(positional) == 1:
            return self.is_instance(positional[0], TorchName("torch.Tensor"))
        if path.startswith("torch.Tensor.") and positional:
            return self._perform("method", path.removeprefix("torch.Tensor."), positional, named)
        return self._perform("function", path, positional, named)

    def special(self, name: str, *operands: Any) -> Any:
        name, first = name.strip("_"), operands[0]
        try:
            if name in _NUMBERS:
                return _NUMBERS[name](tensors_eager.item(self._eager, first))
            if name in ("len", "iter"):
                if first.shape == ():
                    raise TypeError("a tensor without dimensions has no length and no items")
                length = sizes_of(first)[0]
                if name == "len" or isinstance(length, Unknown):
                    return length
                return (self.special("__getitem__", first, index) for index in range(length))
        except UnknowableError as error:
            return error.unknown
        if name == "contains":
            equal = self.special("__eq__", *operands)
            return self.special("__bool__", self.member(equal, "any")()) if isinstance(equal, Tensor) else equal
        if name in ("eq", "ne") and any(value is None or isinstance(value, str) for value in operands):
            return name == "ne"
        if name == "abs":
            return self._perform("function", "numpy.abs" if first.is_numpy else "torch.abs", operands, {})
        if is_in_place("special", name) and not isinstance(first, Tensor):
            name = name[1:]
        return self._perform("special", name, operands, {})

    def is_instance(self, value: Any, kind: TorchName) -> Any:
        path = _SPELLINGS.get(kind.path, kind.path)
        if isinstance(value, Unknown):
            return value
        if path == "torch.Size":  # A shape is a plain tuple here.
            return type(value) is tuple and all(isinstance(size, int | Unknown) for size in value)
        if not isinstance(value, Tensor):
            return type(value) is {"torch.dtype": NamedDtype, "torch.device": Device}.get(path)
        if value.is_numpy:
            return path == "numpy.ndarray"
        if path in vocabulary.TYPED_TENSORS:
            return value.dtype == NAMES[vocabulary.TYPED_TENSORS[path]] if value.dtype else dtype_value(value)
        is_buffer = "_is_buffer" in self._eager.attributes.get(value, ())
        answers = {"torch.nn.Parameter": value.is_parameter, "torch.nn.Buffer": is_buffer}
        return answers.get(path, path == "torch.Tensor")

    def copy(self, tensor: Tensor) -> Tensor:
        return self._eager.copy(tensor)

    def _perform(self, kind: str, name: str, positional: Sequence[Any], named: Mapping[str, Any]) -> Any:
        is_numpy = _is_numpy(kind, name, positional)
        if named and not is_numpy and not self._eager.is_building:
            if refusal := keyword_refusal(f"torch.Tensor.{name}" if kind == "method" else name, named):
                raise TypeError(refusal)
        try:
            if is_numpy:
                return numpy_arrays.perform(self._eager, kind, name, positional, named)
            rule = (FUNCTIONS if kind == "function" else METHODS if kind == "method" else {}).get(name)
            if rule and _accepts(rule, len(positional), *named):
                if (result := rule(self._eager, *positional, **named)) is not NotImplemented:
                    return result
            return self._operate(kind, name, list(positional), dict(named))
        except (UnknowableError, DtypeError) as error:
            unknown = error.unknown if isinstance(error, UnknowableError) else Unknown(str(error))
        writes = is_in_place(kind, name) or (
            is_numpy and name != "numpy.sort" and name.rpartition(".")[2] in numpy_arrays.WRITERS
        )
        target = positional[0] if positional and writes else named.get("out")
        for tensor in self._eager.leaves(target):
            if isinstance(tensor, Tensor):
                self._eager.forget(tensor, unknown)
        return target if isinstance(target, Tensor) else unknown

    def _operate(self, kind: str, name: str, positional: list[Any], named: dict[str, Any]) -> Any:
        eager, last = self._eager, name.rpartition(".")[2]
        eager.place(named.pop("device", None))
        requires_grad = named.pop("requires_grad", False) is True
        named = {key: value for key, value in named.items() if value is not None or key not in ("generator", "out")}
        if isinstance(named.get("dtype"), type):
            named["dtype"] = vocabulary.CONSTANTS[f"torch.{tensors_eager.dtype_name(named['dtype'], None)}"]
        if last in ("meshgrid", "broadcast_tensors") and positional and isinstance(positional[0], Tensor):
            positional = [positional]
        if last == "meshgrid" and named.get("indexing", "") is None:
            del named["indexing"]
        if last in _SIZED and kind == "method" and positional[1:] and not isinstance(positional[1], list | tuple):
            is_one = len(positional) == 2 and isinstance(positional[1], Unknown | NamedDtype)
            positional = positional if is_one else [positional[0], positional[1:]]
        given = [*positional, *named.values()]
        if kind == "function" and positional and not eager.is_building:
            _require_input(name, positional[0])
        if last in _SIZED and kind == "method" and float in map(type, eager.leaves(positional)):
            raise TypeError(f"{last}() takes sizes that are ints, but one is a float")
        unknown = next((leaf for leaf in eager.leaves(given) if isinstance(leaf, Unknown)), None)
        if unknown and (eager.is_building or is_in_place(kind, name)):
            raise UnknowableError(unknown)
        if unknown and name in _VECTORS:
            return Tensor(tensors_eager.dtype_name(named.get("dtype"), None), (None,))
        try:
            result = eager.apply(kind, name, *positional, **named)
        except UnknowableError as error:
            raise UnknowableError(unknown or error.unknown) from None
        is_loose = any(isinstance(value, Unknown) for value in given)
        if unknown and not (last in _COUNTED or ((last in _SIZED or last == "full") and not is_loose)):
            return Tensor(None, None) if isinstance(result, Tensor) else unknown
        if requires_grad and isinstance(result, Tensor):
            result.requires_grad = True
        return result


def _require_input(name: str, first: Any) -> None:
    """A call that a script could not make is unknown, as eager torch takes more. These it certainly refuses."""
    is_array = isinstance(first, Tensor) and first.is_numpy
    if name in _JOINING and isinstance(first, Tensor):
        raise TypeError(f"{name}() takes a list of tensors, and not a tensor")
    if _TAKING_A_TENSOR.fullmatch(name):
        if first is None:
            raise TypeError(f"the input of {name} must be a tensor, and not None")
        if is_array or isinstance(first, list | tuple):
            raise TypeError(f"{name}() takes a tensor, and not a {'numpy array' if is_array else type(first).__name__}")


def _is_numpy(kind: str, name: str, operands: Sequence[Any]) -> bool:
    if kind == "function":
        return name.startswith("numpy.")
    deciding = operands[:1] if kind == "method" or name.endswith("item") else operands
    return not any(isinstance(value, Tensor) and not value.is_numpy for value in deciding)


@cache
def _signature(rule: Callable[..., Any]) -> Signature:
    return signature(rule)


@cache
def _accepts(rule: Callable[..., Any], count: int, *keywords: str) -> bool:
    try:
        _signature(rule).bind(*[None] * (count + 1), **dict.fromkeys(keywords))
    except TypeError:
        return False
    return True
