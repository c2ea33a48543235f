"""Reading an archive's pickles. It knows only the opcodes and the globals that torch.jit writes, and imports nothing.

A value can be shared, so a short pickle could stand for a vast one. Each value is therefore weighed as though nothing
were shared, and a container is closed once it is inside another. Whatever walks the result later then ends soon.
The numbers, strings and tensors in a list or a dict weigh little, so that rows may be one list, as in `[row] * 2001`:
the loader looks into each list once.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from enum import Enum
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ndscript.runtime.archives import tensors
from ndscript.runtime.archives.container import Container
from ndscript.runtime.archives.errors import ArchiveError, DamageError
from ndscript.runtime.archives.tensors import Marker, StorageKind
from ndscript.runtime.core.values import Array, Device
from ndscript.typesys import types
from ndscript.typesys.dtypes import ATEN_NAMES

if TYPE_CHECKING:
    from ndscript.runtime.archives.objects import Objects

MAX_DEPTH = 200
MAX_PARTS, PARTS_PER_BYTE = 1_000_000, 10
ITEMS_PER_PART = 100
BYTES_PER_OPCODE = 64  # About what a value takes in memory, with its place in a container.
LIST_BUILDERS = {
    types.INT: "build_intlist",
    types.FLOAT: "build_doublelist",
    types.BOOL: "build_boollist",
    types.TENSOR: "build_tensorlist",
}
_NUMBERS = {b"K": "<B", b"M": "<H", b"J": "<i", b"G": ">d"}
_SINGLETONS = {b"N": None, b"\x88": True, b"\x89": False}
_TUPLE_SIZES = {b")": 0, b"\x85": 1, b"\x86": 2, b"\x87": 3}
_KEYS = (str, int, float, bool, complex, Device, Enum)


class _Function(NamedTuple):
    call: Callable[..., Any]
    name: str


class _Class(NamedTuple):
    type: types.NamedType


class _Measure:
    __slots__ = ("closed", "depth", "parts", "value")

    def __init__(self, value: Any) -> None:
        self.value, self.parts, self.depth, self.closed = value, 1.0, 1, False


class Unpickler:
    def __init__(self, container: Container, name: str, objects: Objects) -> None:
        self._container, self._record, self._objects = container, f"{name}.pkl", objects
        self._data, self._position = container.read(self._record), 0
        self._storages = tensors.Storages(container, name)
        self._stack: list[Any] = []
        self._marks: list[int] = []
        self._memo: dict[int, Any] = {}
        self._measures: dict[int, _Measure] = {}
        self._unbuilt: set[int] = set()

    def load(self) -> Any:
        try:
            while True:
                self._container.spend(1024 * BYTES_PER_OPCODE, f"`{self._record}`")
                for _ in range(1024):
                    if (opcode := self._take(1)) == b".":
                        return self._result()
                    self._step(opcode)
        except (IndexError, UnicodeDecodeError):
            raise DamageError(f"`{self._record}` is no valid pickle, at byte {self._position:,}") from None
        except DamageError as error:
            raise DamageError(f"in `{self._record}`, {error}") from None

    def _result(self) -> Any:
        if len(self._stack) != 1 or self._marks or self._unbuilt:
            raise IndexError
        return self._stack[0]

    def _take(self, count: int) -> bytes:
        start, self._position = self._position, self._position + count
        if self._position > len(self._data):
            raise DamageError("the pickle ends early")
        return self._data[start : self._position]

    def _count(self, width: int) -> int:
        return int.from_bytes(self._take(width), "little")

    def _line(self) -> str:
        end = self._data.find(b"\n", self._position)
        return self._take(end + 1 - self._position if end >= 0 else len(self._data) + 1)[:-1].decode()

    def _pop(self, count: int) -> list[Any]:
        start = len(self._stack) - count
        if start < (self._marks[-1] if self._marks else 0) or count < 0:
            raise IndexError
        taken, self._stack[start:] = self._stack[start:], []
        return taken

    def _marked(self) -> list[Any]:
        return self._pop(len(self._stack) - self._marks.pop())

    def _step(self, opcode: bytes) -> None:
        push = self._stack.append
        match opcode:
            case b"q" | b"r":
                self._memo[self._count(1 if opcode == b"q" else 4)] = self._stack[-1]
            case b"h" | b"j":
                if (slot := self._count(1 if opcode == b"h" else 4)) not in self._memo:
                    raise IndexError
                push(self._memo[slot])
            case b"K" | b"M" | b"J" | b"G":
                push(struct.unpack(_NUMBERS[opcode], self._take(struct.calcsize(_NUMBERS[opcode])))[0])
            case b"(":
                self._marks.append(len(self._stack))
            case b"X":
                push(self._take(self._count(4)).decode(errors="surrogateescape"))
            case b"N" | b"\x88" | b"\x89":
                push(_SINGLETONS[opcode])
            case b"t" | b")" | b"\x85" | b"\x86" | b"\x87":
                items = self._marked() if opcode == b"t" else self._pop(_TUPLE_SIZES[opcode])
                push(packed := tuple(items))
                if items:
                    self._fill(packed, items)
            case b"]" | b"}":
                push([] if opcode == b"]" else {})
            case b"e" | b"a":
                items = self._marked() if opcode == b"e" else self._pop(1)
                self._filled(list, items).extend(items)
            case b"u" | b"s":
                items = self._marked() if opcode == b"u" else self._pop(2)
                if any(isinstance(key, np.ndarray) for key in items[::2]):
                    raise ArchiveError("it holds a dict with tensors for keys, which ndscript does not load")
                if len(items) % 2 or not all(isinstance(key, _KEYS) for key in items[::2]):
                    raise DamageError("a dict has a key that is no string, number or device")
                self._filled(dict, items).update(zip(items[::2], items[1::2]))
            case b"c":
                push(self._global(self._line(), self._line()))
            case b"R":
                push(self._reduced(*self._pop(2)))
            case b"Q":
                push(self._storages.named(*self._pop(1)))
            case b"\x81":
                push(self._new(*self._pop(2)))
            case b"b":
                push(self._built(*self._pop(2)))
            case b"\x8a" if (width := self._count(1)) <= 8:
                push(int.from_bytes(self._take(width), "little", signed=True))
            case b"\x80":
                self._take(1)
            case _:
                raise DamageError(f"byte {self._position - 1:,} is no opcode that torch.jit writes")

    def _measure(self, value: Any) -> _Measure:
        return self._measures.get(id(value)) or self._measures.setdefault(id(value), _Measure(value))

    def _fill(self, container: Any, items: Sequence[Any]) -> None:
        whole = self._measure(container)
        weight = 1 / ITEMS_PER_PART if type(container) in (list, dict) else 1
        for item in items:
            if type(item) in (list, dict) or id(item) in self._measures:
                part = self._measure(item)
                part.closed = True
                whole.parts, whole.depth = whole.parts + part.parts, max(whole.depth, part.depth + 1)
            else:
                whole.parts += weight
        if whole.closed:
            raise DamageError("a value contains itself, or is changed after its use")
        if whole.depth > MAX_DEPTH:
            raise DamageError(f"values are nested more than {MAX_DEPTH} deep")
        if whole.parts > MAX_PARTS + PARTS_PER_BYTE * len(self._data):
            raise ArchiveError("its shared values stand for far more than the pickle could hold, which is past a limit")

    def _filled(self, kind: type, items: list[Any]) -> Any:
        if type(self._stack[-1]) is not kind:
            raise IndexError
        self._fill(self._stack[-1], items)
        return self._stack[-1]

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
        if module == "torch" and name.endswith("Storage"):
            for code, kind in ATEN_NAMES.items():
                if name == f"{kind}Storage":
                    return StorageKind(code)
        if full in (tensors.PER_TENSOR, tensors.PER_CHANNEL):
            return Marker(full)
        if module == "torch.jit._pickle" and name in LIST_BUILDERS.values():
            listed = types.ListType(next(element for element, known in LIST_BUILDERS.items() if known == name))
            return _Function(lambda unpickler, items: self._objects.tagged(items, listed), full)
        if full in _FUNCTIONS:
            return _Function(_FUNCTIONS[full], full)
        if full == "torch._utils _rebuild_sparse_tensor":
            raise ArchiveError("it holds a sparse tensor, which ndscript does not support; save it with to_dense()")
        raise ArchiveError(
            f"`{self._record}` asks for `{module[:80]}.{name[:80]}`, which no archive needs; nothing was run"
        )

    def _reduced(self, callee: Any, arguments: Any) -> Any:
        if isinstance(callee, _Class):
            return self._objects.member(callee.type, arguments)
        if not (isinstance(callee, _Function) and type(arguments) is tuple):
            raise DamageError("something is called that cannot be")
        title = callee.name.replace(" ", ".")
        try:
            return callee.call(self, *arguments)
        except TypeError:
            raise DamageError(f"`{title}` has the wrong arguments") from None
        except RuntimeError as error:
            raise DamageError(f"`{title}` fails: {error}") from None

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
        tensor = tensors.view(storage, offset, sizes, strides)
        # torch conjugates and negates lazily, and saves that it has yet to.
        for flag, change in (("conj", np.conjugate), ("neg", np.negative)):
            if type(flags) is dict and flags.get(flag) is True:
                self._container.spend(tensor.nbytes, "a tensor")
                tensor = change(tensor, out=np.empty(tensor.shape, tensor.dtype))
        if needs_gradient is True:
            self._objects.trained[id(tensor)] = tensor
        return tensor

    def _tagged(self, value: Any, tag: Any) -> Any:
        if type(tag) is not str:
            raise TypeError
        return self._objects.tagged(value, self._objects.session.type_named(tag))


def _complex(unpickler: Unpickler, real: Any, imaginary: Any) -> complex:
    if not type(real) is type(imaginary) is float:
        raise TypeError
    return complex(real, imaginary)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "torch._utils _rebuild_tensor": Unpickler._tensor,
    "torch._utils _rebuild_tensor_v2": Unpickler._tensor,
    "torch._utils _rebuild_qtensor": lambda unpickler, *given: tensors.quantized_view(*given[:5]),
    "torch.jit._pickle restore_type_tag": Unpickler._tagged,
    "collections OrderedDict": lambda unpickler: {},
    "torch device": lambda unpickler, name: Device(name),
    "builtins complex": _complex,
}
