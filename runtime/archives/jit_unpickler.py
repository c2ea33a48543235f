"""The pickles of an archive: the globals that torch.jit writes, and the objects of the archive's own classes."""

from __future__ import annotations

import io
from collections.abc import Callable
from enum import Enum
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ndscript.runtime.archives import tensors
from ndscript.runtime.archives.container import Container
from ndscript.runtime.archives.errors import ArchiveError, DamageError
from ndscript.runtime.archives.unpickler import Function, Unpickler, complex_of
from ndscript.runtime.core.values import Array, Device
from ndscript.typesys import types

if TYPE_CHECKING:
    from ndscript.runtime.archives.objects import Objects

LIST_BUILDERS = {
    types.INT: "build_intlist",
    types.FLOAT: "build_doublelist",
    types.BOOL: "build_boollist",
    types.TENSOR: "build_tensorlist",
}
_KEYS = (str, int, float, bool, complex, Device, Enum)


class _Class(NamedTuple):
    type: types.NamedType


class ArchiveUnpickler(Unpickler):
    writer = "torch.jit"

    def __init__(self, container: Container, name: str, objects: Objects) -> None:
        data = container.read(f"{name}.pkl")
        super().__init__(io.BytesIO(data), len(data), f"`{name}.pkl`", container.allowance)
        self._objects, self._storages = objects, tensors.Storages(container, name, tensors.exact_encoding)

    def _storage(self, identity: Any) -> Any:
        return self._storages.named(identity)

    def _require_keys(self, keys: list[Any]) -> None:
        if any(isinstance(key, np.ndarray) for key in keys):
            raise ArchiveError("it holds a dict with tensors for keys, which ndscript does not load")
        if not all(isinstance(key, _KEYS) for key in keys):
            raise DamageError("a dict has a key that is no string, number or device")

    def _new(self, kind: Any, arguments: Any) -> Any:
        if not (isinstance(kind, _Class) and type(arguments) is tuple and not arguments):
            raise DamageError("an object is made of something that is no class")
        instance = self._objects.new(kind.type)
        self._unbuilt.add(id(self._measure(instance).value))
        return instance

    def _built(self, instance: Any, state: Any) -> Any:
        if id(instance) not in self._unbuilt:
            raise DamageError("a state is given to something that is no new object")
        self._unbuilt.remove(id(instance))
        self._measure(instance).parts += (
            len(state) if type(state) is dict else 0
        )  # Each walk of the modules reads these.
        self._fill(instance, [state])
        self._objects.restore(instance, state)
        return instance

    def _global(self, module: str, name: str) -> Any:
        full = f"{module} {name}"
        if module.partition(".")[0] == "__torch__":
            return _Class(self._objects.named(f"{module}.{name}"))
        if full in tensors.STORAGE_KINDS:
            return tensors.STORAGE_KINDS[full]
        if full in (tensors.PER_TENSOR, tensors.PER_CHANNEL, tensors.PER_ROW):
            return tensors.Marker(full)
        if module == "torch.jit._pickle" and name in LIST_BUILDERS.values():
            listed = types.ListType(next(element for element, known in LIST_BUILDERS.items() if known == name))
            return Function(lambda unpickler, items: self._objects.tagged(items, listed), full)
        if full in _FUNCTIONS:
            return Function(_FUNCTIONS[full], full)
        raise ArchiveError(
            f"{self._title} asks for `{module[:80]}.{name[:80]}`, which no archive needs; nothing was run"
        )

    def _reduced(self, callee: Any, arguments: Any) -> Any:
        if isinstance(callee, _Class):
            return self._objects.member(callee.type, arguments)
        return super()._reduced(callee, arguments)

    def _tensor(
        self,
        storage: Any,
        offset: Any,
        sizes: Any,
        strides: Any,
        needs_gradient: Any = False,
        hooks: Any = None,
        flags: Any = None,
    ) -> Array:
        tensor = tensors.resolved(tensors.view(storage, offset, sizes, strides), flags, self._allowance)
        if needs_gradient is True:
            self._objects.trained[id(tensor)] = tensor
        return tensor

    def _sparse(self, layout: Any, sizes: Any, needs_gradient: Any, *parts: Any) -> Array:
        self._objects.meet_sparse()
        return tensors.sparse_of(layout, sizes, parts[:-1], self._allowance)

    def _tagged(self, value: Any, tag: Any) -> Any:
        if type(tag) is not str:
            raise TypeError
        return self._objects.tagged(value, self._objects.session.type_named(tag))


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "torch._utils _rebuild_tensor": ArchiveUnpickler._tensor,
    "torch._utils _rebuild_tensor_v2": ArchiveUnpickler._tensor,
    "torch._utils _rebuild_qtensor": lambda unpickler, *given: tensors.quantized_view(*given[:5]),
    "torch._utils _rebuild_sparse_tensor": ArchiveUnpickler._sparse,
    "torch.jit._pickle restore_type_tag": ArchiveUnpickler._tagged,
    "collections OrderedDict": lambda unpickler: {},
    "torch device": lambda unpickler, name: Device(name),
    "builtins complex": complex_of,
}
