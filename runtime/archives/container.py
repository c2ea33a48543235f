"""The zip around an archive: telling it from its look-alikes, and reading its records within bounds."""

from __future__ import annotations

import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, NamedTuple

from ndscript.runtime.archives.errors import ArchiveError, DamageError

NEWEST_VERSION = 10
FLAT_PROGRAM = "serialized_exported_program.json"  # The first `.pt2` files have it, and no top folder.
MAX_TEXT_BYTES = 256 << 20  # Of the code and the pickles together.
# Without a limit on memory, the records may inflate to this much more than twenty times the size of the file.
FREE_INFLATION = 1 << 30
_RESAVE = "load it in PyTorch, and save the model with torch.jit.save(torch.jit.script(model), path)"
_REEXPORT = "save the program that it was made from with torch.export.save instead"
_LOAD_WEIGHTS = (
    "build the model from its source, and give it ndscript.load_weights(path), "
    'or use `ndscript run model.py --instance "Net()" --weights PATH`'
)
_CHECKPOINT = f"it is a checkpoint from torch.save, such as a state_dict, and holds no code; {_LOAD_WEIGHTS}"
_OPENINGS = {
    b"version https://git-lfs": "it is a Git LFS pointer, not the model itself; fetch that with `git lfs pull`",
    b"\x80\x02\x8a\nl\xfc\x9cF\xf9 j\xa8P\x19": _CHECKPOINT,
    b"\x80": f"it is a pickle, perhaps from torch.save; {_RESAVE}",
    b"\x93NUMPY": "it is a .npy array",
    b"GGUF": "it is a GGUF file",
    b"\x89HDF": "it is an HDF5 file",
    b"\x1f\x8b": "it is compressed with gzip; unpack it first",
    b"<": "it is a web page, so its download probably failed",
    b"PK": "it is a zip file that is cut short or damaged; download or copy it again",
}
_ZIP_FAULTS = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError, RuntimeError, OverflowError)


def what_else(opening: bytes, otherwise: str = "it is not an archive from torch.jit.save") -> str:
    """What a file that starts so is instead."""
    if opening[4:8] == b"PTMF":
        return "it is a flatbuffer for PyTorch Mobile; save the model with torch.jit.save instead"
    if opening[4:8] == b"ET12":
        return f"it is a program for ExecuTorch; {_REEXPORT}"
    if opening[8:10] == b'{"':
        return f"it is a safetensors file, which holds weights and no code; {_LOAD_WEIGHTS}"
    known = (cause for start, cause in _OPENINGS.items() if opening.startswith(start))
    return next(known, otherwise) if opening else "it is empty"


class Allowance:
    """The bytes that all the reads of one load may give: `memory`, or else what is in proportion to its files."""

    def __init__(self, memory: int | None) -> None:
        self._memory = memory
        self._left = FREE_INFLATION if memory is None else memory

    def admit(self, file_size: int) -> None:
        self._left += 20 * file_size if self._memory is None else 0

    def spend(self, size: int, what: str) -> None:
        """Counts memory that loading is about to take."""
        self._left -= size
        if self._left < 0 and self._memory is not None:
            raise ArchiveError(f"{what} takes it past the limit of {self._memory:,} bytes of memory")
        if self._left < 0:
            raise ArchiveError(f"{what} inflates it beyond all proportion; to allow that, pass Limits(memory=...)")


class Measured(NamedTuple):
    file: IO[bytes]  # It can seek, and stands at its start.
    size: int
    opening: bytes


def measured(file: IO[bytes], allowance: Allowance) -> Measured:
    if isinstance(file, io.TextIOBase):
        raise ArchiveError("it is open as text, not in binary mode")
    if not file.seekable():
        file = io.BytesIO(file.read())
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    opening = file.read(512)
    file.seek(0)
    allowance.admit(size)
    return Measured(file, size, opening)


class Container:
    """The records below the one top folder."""

    def __init__(self, source: Measured, allowance: Allowance) -> None:
        file, size, opening = source
        try:
            self._zip = zipfile.ZipFile(file)
        except (*_ZIP_FAULTS, OSError):
            raise ArchiveError(what_else(opening)) from None
        self.allowance = allowance
        self._text_left = MAX_TEXT_BYTES
        self.records = self._listed(size)

    def _listed(self, size: int) -> dict[str, zipfile.ZipInfo]:
        members = [info for info in self._zip.infolist() if not info.filename.startswith("__MACOSX/")]
        for info in members:
            if info.filename.startswith("/") or ".." in info.filename.split("/"):
                raise DamageError(f"the name of its member {info.filename[:100]!r} leads out of the archive")
        if sum(info.compress_size for info in members) > size:
            raise DamageError("its members claim more bytes than the file has")
        if any(info.filename == FLAT_PROGRAM for info in members):
            return {info.filename: info for info in members if not info.filename.endswith("/")}
        named = (info.filename.partition("/") for info in members)
        top = next((folder for folder, _, name in named if name in ("data.pkl", "model.json")), None)
        top = next((info.filename.partition("/")[0] for info in members), "") if top is None else top
        inside = (info for info in members if info.filename.startswith(f"{top}/") and not info.filename.endswith("/"))
        return {info.filename.partition("/")[2]: info for info in inside}

    def is_exported(self) -> bool:
        """Whether it is from `torch.export.save`. AOTInductor writes the same kind of package, without the graph."""
        has_graph = FLAT_PROGRAM in self.records or any(name.startswith("models/") for name in self.records)
        if not has_graph and any("data/aotinductor/" in name for name in self._zip.namelist()):
            raise ArchiveError(f"it is an AOTInductor package, which holds machine code and no graph; {_REEXPORT}")
        return FLAT_PROGRAM in self.records or "archive_format" in self.records

    def require_archive(self) -> None:
        names = self.records.keys()
        has_code = any(name.startswith("code/") for name in names)
        if ".data/extern_modules" in names:
            raise ArchiveError(
                "it is a torch.package, which holds Python code; load it with torch.package.PackageImporter,"
                " and save the scripted model in it with torch.jit.save"
            )
        if "model.json" in names and "data.pkl" not in names:
            raise ArchiveError(
                "it is in the format of PyTorch 1.2 and before; load and save it with PyTorch 1.3 to 1.13"
            )
        if "data.pkl" in names and not has_code and "constants.pkl" not in names:
            raise ArchiveError(_CHECKPOINT)
        if "data.pkl" not in names and not has_code:
            raise ArchiveError("it is a zip file, but not an archive from torch.jit.save")

    def version(self) -> int:
        text = self.read(".data/version" if ".data/version" in self.records else "version").strip()
        if not (text.isdigit() and len(text) < 9 and int(text) > 0):
            raise DamageError(f"{text[:20]!r} is no version of the format")
        if int(text) > NEWEST_VERSION:
            raise ArchiveError(f"it has version {int(text)} of the format, and ndscript reads 1 to {NEWEST_VERSION}")
        return int(text)

    def is_big_endian(self) -> bool:
        order = self.read("byteorder").strip() if "byteorder" in self.records else b"little"
        if order not in (b"little", b"big"):
            raise DamageError(f"{order[:20]!r} is no byte order")
        return order == b"big"

    def size_of(self, name: str) -> int:
        if name not in self.records:
            raise DamageError(f"it has no record `{name[:100]}`")
        return self.records[name].file_size

    @contextmanager
    def opened(self, name: str, size: int) -> Iterator[IO[bytes]]:
        """A record, for reading its first `size` bytes."""
        if self.size_of(name) < size:
            raise DamageError(f"`{name[:100]}` has {self.size_of(name):,} bytes, where {size:,} are needed")
        info = self.records[name]
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise DamageError(f"`{name[:100]}` is neither stored nor deflated")
        if info.compress_type == zipfile.ZIP_STORED and info.file_size != info.compress_size:
            raise DamageError(f"`{name[:100]}` is not of the size that it claims")
        self.allowance.spend(size, f"`{name[:100]}`")
        try:
            with self._zip.open(info) as record:
                yield record
        except (*_ZIP_FAULTS, OSError) as error:
            raise DamageError(f"`{name[:100]}` cannot be read ({str(error)[:200] or 'it ends early'})") from None

    def read(self, name: str) -> bytes:
        size = self.size_of(name)
        self._text_left -= 0 if name.startswith(("extra/", "extra_files/")) else size
        if self._text_left < 0:
            raise ArchiveError(f"its code and pickles are larger than the limit of {MAX_TEXT_BYTES >> 20} MiB")
        with self.opened(name, size) as record:
            return record.read(size)
