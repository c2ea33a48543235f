"""The records of a `.pt2` file: its program, its tensors and its extra files, in each layout that torch 2.13 reads."""

from __future__ import annotations

import io
from typing import Any

import numpy as np

from ndscript.runtime.archives.container import FLAT_PROGRAM, Container, Measured
from ndscript.runtime.archives.errors import ArchiveError, DamageError
from ndscript.runtime.archives.exported.fields import Record, dtype_code, field
from ndscript.runtime.archives.tensors import StorageKind, Storages, exact_encoding, view
from ndscript.runtime.archives.weights.checkpoints import read_zip
from ndscript.runtime.archives.weights.safetensors import read_json
from ndscript.runtime.core.values import Array

_STRIDED = 7
_FLAT_TENSORS = {"weights": "serialized_state_dict.pt", "constants": "serialized_constants.pt"}


class Package:
    def __init__(self, container: Container) -> None:
        self._container = container
        self._is_flat = FLAT_PROGRAM in container.records
        self._name = "" if self._is_flat else self._program_name()

    def _program_name(self) -> str:
        records = self._container.records
        if "archive_version" in records and (version := self._container.read("archive_version").strip()) != b"0":
            shown = version[:20].decode(errors="replace")
            raise ArchiveError(f"it has version {shown} of the .pt2 package, which is newer than ndscript's 0")
        names = [name[7:-5] for name in records if name.startswith("models/") and name.endswith(".json")]
        if "model" in names or len(names) == 1:
            return "model" if "model" in names else names[0]
        if names:
            raise ArchiveError(f"it holds several programs, {names!r:.200}; save one alone with torch.export.save")
        raise ArchiveError("it is a .pt2 package without a program; save one with torch.export.save")

    def _source(self, name: str) -> Measured:
        size = self._container.size_of(name)
        with self._container.opened(name, size) as record:
            content = record.read(size)
        return Measured(io.BytesIO(content), len(content), content[:512])

    def _json(self, name: str) -> Record:
        content, title = self._container.read(name).lstrip(), f"`{name[:100]}`"
        if not content.startswith(b"{"):
            raise DamageError(f"{title} is not valid JSON")
        source = Measured(io.BytesIO(content), len(content), b"")
        return read_json(source, source.size, title, self._container.allowance)

    def program(self) -> Record:
        return self._json(FLAT_PROGRAM if self._is_flat else f"models/{self._name}.json")

    def extra_files(self) -> dict[str, bytes]:
        folder, container = "extra_files/" if self._is_flat else "extra/", self._container
        return {
            name.removeprefix(folder): container.read(name) for name in container.records if name.startswith(folder)
        }

    def tensors(self, kind: str) -> dict[str, Array]:
        """The `weights` or the `constants`, by dotted name. Earlier files have each lot as one checkpoint."""
        checkpoint = _FLAT_TENSORS[kind] if self._is_flat else f"data/{kind}/{self._name}.pt"
        if self._is_flat or checkpoint in self._container.records:
            found = self._unpickled(checkpoint) if self._container.size_of(checkpoint) else {}
            if not isinstance(found, dict):
                raise DamageError(f"`{checkpoint[:100]}` holds no dict")
            return {name: _tensor(value, str(name)) for name, value in found.items()}
        storages, views = Storages(self._container, f"data/{kind}", exact_encoding), dict[Any, Array]()
        payloads = field(self._json(f"data/{kind}/{self._name}_{kind}_config.json"), "config", dict)
        return {name: self._payload(name, payload, kind, storages, views) for name, payload in payloads.items()}

    def _unpickled(self, name: str) -> Any:
        try:
            return read_zip(self._source(name), self._container.allowance)
        except EOFError:
            raise DamageError(f"`{name[:100]}` is cut short") from None

    def _payload(self, name: str, payload: Any, kind: str, storages: Storages, views: dict[Any, Array]) -> Array:
        key = field(payload, "path_name", str)
        if field(payload, "use_pickle", bool):
            return _tensor(self._unpickled(f"data/{kind}/{key}") if payload.get("tensor_meta") else None, name)
        described = field(payload, "tensor_meta", dict)
        if field(described, "layout", int) != _STRIDED:
            raise ArchiveError(f"its tensor {name[:100]!r} is sparse, which ndscript does not read from a .pt2 file")
        code = dtype_code(described.get("dtype"))
        count = self._container.size_of(f"data/{kind}/{key}") // exact_encoding(code).width
        sizes, strides = (
            tuple(field(size, "as_int", int) for size in field(described, part, list)) for part in ("sizes", "strides")
        )
        offset = field(field(described, "storage_offset", dict), "as_int", int)
        storage = storages.named(("storage", StorageKind(code), key, "cpu", count))
        # Tied weights are one array.
        return views.setdefault((key, offset, sizes, strides), view(storage, offset, sizes, strides))


def _tensor(value: Any, name: str) -> Array:
    if type(value) is not np.ndarray:
        raise ArchiveError(f"its constant {name[:100]!r} is no tensor, but an object that ndscript does not read")
    return value
