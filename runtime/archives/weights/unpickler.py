"""The pickle of a checkpoint, which Python's own pickler wrote: tensors in plain containers, and nothing else."""

from __future__ import annotations

import io
import math
from collections.abc import Callable
from typing import IO, Any

import numpy as np

from ndscript.runtime.archives import tensors
from ndscript.runtime.archives.container import Allowance
from ndscript.runtime.archives.encodings import widened_encoding
from ndscript.runtime.archives.errors import ArchiveError, DamageError
from ndscript.runtime.archives.tensors import Marker, Storage, StorageKind
from ndscript.runtime.archives.unpickler import Function, Unpickler, complex_of
from ndscript.runtime.core.values import Array, Device
from ndscript.typesys.dtypes import CODES

_TEXT_WIDTHS = {b"\x8c": 1, b"\x8d": 8}
_BYTES_WIDTHS = {b"C": 1, b"B": 4, b"\x8e": 8, b"\x96": 8}
_OLD_TEXT_WIDTHS = {b"U": 1, b"T": 4}  # Python 2's.
_PLAIN = (str, int, float, bool, complex, bytes, Device, type(None))
_NUMPY_TYPES = frozenset("b1 i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16".split())
_MARKERS = frozenset({"torch Tensor", "torch.nn.parameter Parameter", "numpy ndarray"})
_NAMESPACE = "argparse Namespace"
_UNSUPPORTED = {
    "torch._utils _rebuild_sparse_tensor": "a sparse tensor; save it with to_dense()",
    "torch._utils _rebuild_qtensor": "a quantised tensor; save it with dequantize()",
    "torch._utils _rebuild_nested_tensor": "a nested tensor; save its parts",
    "torch._utils _rebuild_meta_tensor_no_storage": "a tensor on the meta device, which has no values",
}


class _Pending:
    """A dtype or an array of numpy's. Its state follows it in the pickle, and gives it its value."""

    def __init__(self, value: Any = None) -> None:
        self.value = value


class CheckpointUnpickler(Unpickler):
    writer = "torch.save"

    def __init__(
        self,
        stream: IO[bytes],
        size: int,
        allowance: Allowance,
        storage_named: Callable[[Any], Storage],
        is_big_endian: bool = False,
    ) -> None:
        super().__init__(stream, size, "its pickle", allowance)
        self._storage_named, self._is_big_endian = storage_named, is_big_endian
        self._retyped: dict[tuple[Storage, int], Storage] = {}
        self._namespaces: dict[int, dict[str, Any]] = {}  # Each is read as the dict of its attributes.

    def load(self) -> Any:
        return self._finished(super().load(), {})

    def _finished(self, value: Any, seen: dict[int, Any]) -> Any:
        """`value` without the unpickler's own records. What is shared is looked into once, and stays shared."""
        kind = type(value)
        if kind in _PLAIN or isinstance(value, np.ndarray | np.generic | set):
            return value
        if kind is _Pending and value.value is not None:
            return value.value
        if kind is Marker:
            return value.name.replace(" ", ".")
        if kind is Storage:
            return value.elements
        if kind not in (dict, list, tuple):
            raise DamageError("its pickle has a function or a class where a value belongs")
        if id(value) not in seen and kind is dict:
            seen[id(value)] = {key: self._finished(item, seen) for key, item in value.items()}
        elif id(value) not in seen:
            seen[id(value)] = kind(self._finished(item, seen) for item in value)
        return seen[id(value)]

    def _step(self, opcode: bytes) -> None:
        """Adds what Python's pickler writes, in protocols 2 to 5."""
        push = self._stack.append
        if opcode in _TEXT_WIDTHS:
            push(self._take(self._count(_TEXT_WIDTHS[opcode])).decode(errors="surrogateescape"))
        elif opcode in _OLD_TEXT_WIDTHS:
            push(self._take(self._count(_OLD_TEXT_WIDTHS[opcode])).decode(errors="surrogateescape"))
        elif opcode in _BYTES_WIDTHS:
            push(self._take(self._count(_BYTES_WIDTHS[opcode])))
        elif opcode == b"\x8a":
            push(int.from_bytes(self._take(self._count(1)), "little", signed=True))
        elif opcode == b"\x94":
            self._memo[len(self._memo)] = self._stack[-1]
        elif opcode == b"\x95":  # The length of a frame, which only helps to read ahead.
            self._take(8)
        elif opcode == b"\x93":
            module, name = self._pop(2)
            if not type(module) is type(name) is str:
                raise IndexError
            push(self._global(module, name))
        elif opcode == b"\x8f":
            push(set())
        elif opcode == b"\x90":
            self._require_keys(items := self._marked())
            self._filled(set, items).update(items)
        elif opcode == b"\x91":
            push(self._set(self._marked()))
        else:
            super()._step(opcode)

    def _storage(self, identity: Any) -> Any:
        return self._storage_named(identity)

    def _require_keys(self, keys: list[Any]) -> None:
        for part in (part for key in keys for part in (key if type(key) is tuple and len(key) <= 8 else (key,))):
            if type(part) not in _PLAIN or (type(part) is int and part.bit_length() > 64):
                raise ArchiveError("it holds a dict or a set with a key that is no string, number or tuple of those")

    def _global(self, module: str, name: str) -> Any:
        module = {"__builtin__": "builtins", "torch.cuda": "torch"}.get(module, module)
        full = f"{module.replace('numpy.core.', 'numpy._core.')} {name}"
        if full in tensors.STORAGE_KINDS:
            return tensors.STORAGE_KINDS[full]
        if full == "torch.storage UntypedStorage":
            return StorageKind(CODES["uint8"])
        if full in _MARKERS or full == _NAMESPACE or (module == "torch" and name in CODES):
            return Marker(full)
        if full in _FUNCTIONS:
            return Function(_FUNCTIONS[full], full)
        if full in _UNSUPPORTED:
            raise ArchiveError(f"it holds {_UNSUPPORTED[full]}")
        raise ArchiveError(
            f"its pickle asks for `{module[:80]}.{name[:80]}`, which is not allowed, and nothing was run;"
            " save only tensors and plain values, as in torch.save(model.state_dict(), path)"
        )

    def _new(self, kind: Any, arguments: Any) -> Any:
        if type(kind) is not Marker or kind.name != _NAMESPACE:
            raise DamageError("an object is made of something that is no class")
        attributes: dict[str, Any] = {}
        self._namespaces[id(attributes)] = attributes
        return attributes

    def _built(self, instance: Any, state: Any) -> Any:
        match instance, state:
            case dict(), dict() if id(instance) in self._namespaces:
                self._fill(instance, list(self._copied(state, dict).values()))
                instance.update(state)
            case dict(), dict():  # A state dict's `_metadata`, with the versions of its layers.
                pass
            case _Pending(value=np.dtype() as dtype), (int(), "<" | ">" | "|" | "=" as order, *_):
                instance.value = dtype.newbyteorder(order)
            case _Pending(value=None), (int(), shape, dtype, bool(is_fortran), data):
                instance.value = self._array(data, dtype, shape, "F" if is_fortran else "C")
            case _:
                raise DamageError("a state is given to something that takes none")
        return instance

    def _tensor(self, storage: Any, offset: Any, sizes: Any, strides: Any, *rest: Any) -> Array:
        """The rest is whether it needs a gradient, its hooks and its flags."""
        flags = rest[2] if len(rest) > 2 else None
        return tensors.resolved(tensors.view(storage, offset, sizes, strides), flags, self._allowance)

    def _typed_tensor(self, storage: Any, *given: Any) -> Array:
        """The newer dtypes have no class of storage: the tensor says what the bytes are."""
        match storage, given:
            case Storage(), (offset, sizes, strides, needs_gradient, hooks, Marker(name), *flags):
                code = CODES.get(name.removeprefix("torch "))
            case _:
                raise TypeError
        if code is None or storage.code != CODES["uint8"]:
            raise TypeError
        if (storage, code) not in self._retyped:
            encoding, content = widened_encoding(code), storage.elements
            count = len(content) // encoding.width
            if encoding.dtype.kind == "u" and self._is_big_endian != np.little_endian:
                elements = content[: count * encoding.width].view(encoding.dtype)
            else:
                self._allowance.spend(count * encoding.dtype.itemsize, "a tensor")
                elements = encoding.read(io.BytesIO(content.data), count, self._is_big_endian)
            self._retyped[storage, code] = Storage(elements, code)
        return self._tensor(self._retyped[storage, code], offset, sizes, strides, needs_gradient, hooks, *flags)

    def _parameter(self, tensor: Any, *ignored: Any) -> Array:
        if not isinstance(tensor, np.ndarray):
            raise TypeError
        return tensor

    def _tensor_with_attributes(self, rebuild: Any, kind: Any, arguments: Any, attributes: Any) -> Array:
        return self._parameter(self._reduced(rebuild, arguments))

    def _copied(self, items: Any, *kinds: type) -> Any:
        """A pickle can have one long argument copied again and again."""
        if type(items) not in kinds:
            raise TypeError
        self._allowance.spend(len(items) * (1 if type(items) in (str, bytes) else 64), "its pickle")
        return items

    def _dict(self, content: Any = ()) -> dict[Any, Any]:
        """Python 2 gave an ordered dict its pairs at once, and a `Counter` is given a dict."""
        self._copied(content, dict, list, tuple)
        pairs = list(content.items() if type(content) is dict else content)
        if not all(type(pair) in (list, tuple) and len(pair) == 2 for pair in pairs):
            raise TypeError
        self._require_keys([key for key, _ in pairs])
        result = dict(pairs)
        self._fill(result, list(result.values()))
        return result

    def _set(self, items: Any = ()) -> set[Any]:
        self._require_keys(self._copied(items, list, tuple))
        return set(items)

    def _sizes(self, sizes: Any) -> Any:
        if type(sizes) is not tuple:
            raise TypeError
        return sizes

    def _bytes(self, text: Any = b"", encoding: Any = "latin1") -> bytes:
        if type(self._copied(text, str, bytes)) is bytes:
            return bytes(text)
        if encoding not in ("latin1", "latin-1") or max(text, default="") > "\xff":
            raise TypeError
        return str.encode(text, "latin1")

    def _device(self, kind: Any, index: Any = None) -> Device:
        if type(kind) is not str or not (index is None or type(index) is int):
            raise TypeError
        return Device(kind if index is None else f"{kind}:{index}")

    def _dtype(self, name: Any, *ignored: Any) -> _Pending:
        if type(name) is not str or name not in _NUMPY_TYPES:
            raise ArchiveError("it holds a numpy array of something other than numbers, which is not allowed")
        return _Pending(np.dtype(name))

    def _array(self, data: Any, dtype: Any, shape: Any = (), order: Any = "C") -> Array:
        data = data.encode(errors="surrogateescape") if type(data) is str else data  # From Python 2.
        match data, dtype, order:
            case bytes(), _Pending(value=np.dtype() as stored), str("C" | "F") if tensors.are_counts(shape):
                if math.prod(shape) * stored.itemsize == len(self._copied(data, bytes)):
                    flat = np.frombuffer(data, stored).astype(stored.newbyteorder("="))
                    return flat.reshape(shape, order="F" if order == "F" else "C")
        raise DamageError("a numpy array is not described as it should be")


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "torch._utils _rebuild_tensor": CheckpointUnpickler._tensor,
    "torch._utils _rebuild_tensor_v2": CheckpointUnpickler._tensor,
    "torch._utils _rebuild_tensor_v3": CheckpointUnpickler._typed_tensor,
    "torch._utils _rebuild_parameter": CheckpointUnpickler._parameter,
    "torch._utils _rebuild_parameter_with_state": CheckpointUnpickler._parameter,
    "torch._tensor _rebuild_from_type_v2": CheckpointUnpickler._tensor_with_attributes,
    "torch Size": CheckpointUnpickler._sizes,
    "torch device": CheckpointUnpickler._device,
    "collections OrderedDict": CheckpointUnpickler._dict,
    "collections Counter": CheckpointUnpickler._dict,
    "builtins set": CheckpointUnpickler._set,
    "builtins frozenset": CheckpointUnpickler._set,
    "builtins complex": complex_of,
    "builtins bytes": CheckpointUnpickler._bytes,
    "builtins bytearray": CheckpointUnpickler._bytes,
    "_codecs encode": CheckpointUnpickler._bytes,
    "numpy dtype": CheckpointUnpickler._dtype,
    "numpy._core.multiarray scalar": lambda unpickler, dtype, data: unpickler._array(data, dtype)[()],
    "numpy._core.multiarray _reconstruct": lambda unpickler, kind, shape, code: _Pending(),
    "numpy._core.numeric _frombuffer": CheckpointUnpickler._array,
}
