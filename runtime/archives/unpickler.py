"""Reading pickles within bounds. Nothing is imported: a subclass lists the globals of its kind of file.

A value can be shared, so a short pickle could stand for a vast one. Each value is therefore weighed as though nothing
were shared, and a container is closed once it is inside another. Whatever walks the result later then ends soon.
The numbers, strings and tensors in a list or a dict weigh little, so that rows may be one list, as in `[row] * 2001`:
the loader looks into each list once.
"""

from __future__ import annotations

import struct
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import IO, Any, ClassVar, NamedTuple

from ndscript.runtime.archives.container import Allowance
from ndscript.runtime.archives.errors import ArchiveError, DamageError

MAX_DEPTH = 200
MAX_PARTS, PARTS_PER_BYTE = 1_000_000, 10
ITEMS_PER_PART = 100
BYTES_PER_OPCODE = 64  # About what a value takes in memory, with its place in a container.
_NUMBERS = {b"K": "<B", b"M": "<H", b"J": "<i", b"G": ">d"}
_SINGLETONS = {b"N": None, b"\x88": True, b"\x89": False}
_TUPLE_SIZES = {b")": 0, b"\x85": 1, b"\x86": 2, b"\x87": 3}


class Function(NamedTuple):
    call: Callable[..., Any]
    name: str


class _Measure:
    __slots__ = ("closed", "depth", "parts", "value")

    def __init__(self, value: Any) -> None:
        self.value, self.parts, self.depth, self.closed = value, 1.0, 1, False


class Unpickler(ABC):
    """One pickle, of at most `size` bytes, from where `stream` stands. It has the opcodes that torch.jit writes."""

    writer: ClassVar[str]

    def __init__(self, stream: IO[bytes], size: int, title: str, allowance: Allowance) -> None:
        self._stream, self._size, self._position = stream, size, 0
        self._title, self._allowance = title, allowance
        self._stack: list[Any] = []
        self._marks: list[int] = []
        self._memo: dict[int, Any] = {}
        self._measures: dict[int, _Measure] = {}
        self._unbuilt: set[int] = set()

    def load(self) -> Any:
        try:
            while True:
                self._allowance.spend(1024 * BYTES_PER_OPCODE, self._title)
                for _ in range(1024):
                    if (opcode := self._take(1)) == b".":
                        return self._result()
                    self._step(opcode)
        except (IndexError, UnicodeDecodeError):
            raise DamageError(f"{self._title} is no valid pickle, at byte {self._position:,}") from None
        except DamageError as error:
            raise DamageError(f"in {self._title}, {error}") from None

    def _result(self) -> Any:
        if len(self._stack) != 1 or self._marks or self._unbuilt:
            raise IndexError
        return self._stack[0]

    def _take(self, count: int) -> bytes:
        self._position += count
        if self._position > self._size or len(taken := self._stream.read(count)) < count:
            raise DamageError("the pickle ends early")
        return taken

    def _count(self, width: int) -> int:
        return int.from_bytes(self._take(width), "little")

    def _line(self) -> str:
        line = self._stream.readline(self._size - self._position)
        self._position += len(line)
        if not line.endswith(b"\n"):
            raise DamageError("the pickle ends early")
        return line[:-1].decode()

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
                if len(items) % 2:
                    raise IndexError
                self._require_keys(items[::2])
                self._filled(dict, items).update(zip(items[::2], items[1::2]))
            case b"c":
                push(self._global(self._line(), self._line()))
            case b"R":
                push(self._reduced(*self._pop(2)))
            case b"Q":
                push(self._storage(*self._pop(1)))
            case b"\x81":
                push(self._new(*self._pop(2)))
            case b"b":
                push(self._built(*self._pop(2)))
            case b"\x8a" if (width := self._count(1)) <= 8:
                push(int.from_bytes(self._take(width), "little", signed=True))
            case b"\x80":
                self._take(1)
            case _:
                raise DamageError(f"byte {self._position - 1:,} is no opcode that {self.writer} writes")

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
        if whole.parts > MAX_PARTS + PARTS_PER_BYTE * self._size:
            raise ArchiveError("its shared values stand for far more than the pickle could hold, which is past a limit")

    def _filled(self, kind: type, items: list[Any]) -> Any:
        if type(self._stack[-1]) is not kind:
            raise IndexError
        self._fill(self._stack[-1], items)
        return self._stack[-1]

    def _reduced(self, callee: Any, arguments: Any) -> Any:
        if not (isinstance(callee, Function) and type(arguments) is tuple):
            raise DamageError("something is called that cannot be")
        title = callee.name.replace(" ", ".")
        try:
            return callee.call(self, *arguments)
        except TypeError:
            raise DamageError(f"`{title}` has the wrong arguments") from None
        except RuntimeError as error:
            raise DamageError(f"`{title}` fails: {error}") from None

    @abstractmethod
    def _global(self, module: str, name: str) -> Any: ...

    @abstractmethod
    def _storage(self, identity: Any) -> Any: ...

    @abstractmethod
    def _new(self, kind: Any, arguments: Any) -> Any: ...

    @abstractmethod
    def _built(self, instance: Any, state: Any) -> Any: ...

    @abstractmethod
    def _require_keys(self, keys: list[Any]) -> None: ...


def complex_of(unpickler: Unpickler, real: Any, imaginary: Any) -> complex:
    if not type(real) is type(imaginary) is float:
        raise TypeError
    return complex(real, imaginary)
