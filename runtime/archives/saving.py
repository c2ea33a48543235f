"""From a module or a function to a file. All is checked first, and an earlier file is replaced only by a whole one."""

from __future__ import annotations

import os
import struct
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from typing import IO, TYPE_CHECKING, Any, cast

import numpy as np

from ndscript.frontend import ir
from ndscript.frontend.diagnostics import CheckError
from ndscript.frontend.rendering import harmless
from ndscript.runtime.archives.container import NEWEST_VERSION
from ndscript.runtime.archives.errors import ArchiveError, DamageError
from ndscript.runtime.archives.host import ArchiveHost
from ndscript.runtime.archives.modules import Module
from ndscript.runtime.archives.opening import File, title_of
from ndscript.runtime.archives.pickler import Pickler, Vocabulary
from ndscript.runtime.archives.vocabularies import OfArchive, OfFunction, OfModel
from ndscript.runtime.core.forking import unforked
from ndscript.runtime.core.values import Array
from ndscript.runtime.errors import ArgumentError
from ndscript.runtime.files import replacing
from ndscript.runtime.host.functions import Overloaded, ScriptFunction
from ndscript.typesys.types import ANY, ClassType, TupleType, Type

if TYPE_CHECKING:
    from ndscript.runtime.archives.writer.script import Script
    from ndscript.runtime.bytecode.linker import Linker
    from ndscript.runtime.host.conversion import Converters

Records = dict[str, bytes | Array]
_FOLDER, _ALIGNMENT, _LOCAL_HEADER = "archive", 64, 30


def save(model: Any, file: File, extra_files: Mapping[str, str | bytes] | None) -> None:
    try:
        records = _records_of(model) | _extra(extra_files or {})
        if isinstance(file, str | os.PathLike):
            with replacing(file) as opened:
                _write(opened, records)
        elif hasattr(file, "write"):
            _write(file, records)
        else:
            raise ArchiveError(f"`save` takes a path or a binary file, not `{type(file).__name__}`")
    except (ArchiveError, DamageError, OSError, ValueError, RecursionError) as error:
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else getattr(error, "strerror", None)
        raise ArchiveError(harmless(f"cannot save {title_of(file)}: {cause or error}")) from None


def _records_of(model: Any) -> Records:
    if isinstance(model, Module):
        host = model.__archive__
        return _module(host, model) if isinstance(host, ArchiveHost) else _built(model)
    if isinstance(model, ScriptFunction):
        return _function(model)
    if isinstance(model, Overloaded):
        raise ArchiveError("an archive holds one function, not overloads; save a function that calls the one you need")
    kind = type(model).__name__
    raise ArchiveError(f"only a loaded or built model or a compiled function can be saved, not a `{kind}`")


def _module(host: ArchiveHost, module: Module) -> Records:
    """The code goes out as it came in, and so under the version that it came with."""
    session, vocabulary = host.session, OfArchive(host)
    if session.catalogue.export_schema:
        raise ArchiveError("a program from torch.export is no TorchScript; pickle it, or keep its state_dict()")
    records = _common(session.catalogue.texts, session.version, list(session.pool.values()), vocabulary)
    return records | _pickled("data", module, ANY, vocabulary) | _extra(host.extra_files)


def _script_for(linker: Linker, converters: Converters) -> Script:
    from ndscript.runtime.archives.writer.script import Script

    def evaluate(default: ir.Expression) -> Any:
        maker = ir.Function("default", default.span, [], default.type, [ir.Return(default.span, default)])
        return ScriptFunction(linker, converters, maker)()

    return Script(linker.program, evaluate)


def _function(function: ScriptFunction) -> Records:
    from ndscript.runtime.archives.writer.functions import write_function

    script = _script_for(function._linker, function._converters)
    write_function(script, function._function)
    vocabulary = OfFunction(script, function._linker.classes)
    records = _common(script.texts, NEWEST_VERSION, script.constants, vocabulary)
    return records | _pickled("data", vocabulary.root, ANY, vocabulary)


def _built(model: Module) -> Records:
    """As in torch.jit, it has each module's `forward` and the exported methods, with all that they call."""
    from ndscript.runtime.archives.writer.models import write_model

    host, root = model.__archive__, model.__declared__
    needed, wished = [], []
    for declared in dict.fromkeys(module.__declared__ for module in Module.modules(model)):
        built = host.program.classes[declared.type].built
        assert built
        needed += [host.function(declared, name) for name in built.exported]
        if "forward" in built.methods and declared is root:
            needed.append(host.function(declared, "forward"))
        elif "forward" in built.methods:
            with suppress(CheckError, ArgumentError):  # Then nothing calls it.
                wished.append(host.function(declared, "forward"))
    with unforked(), host.linker.lock:
        script = _script_for(host.linker, host.converters)
        write_model(script, cast(ClassType, root.type), needed, wished)
        vocabulary = OfModel(script, host.linker.classes, Module.parameters(model))
        records = _common(script.texts, NEWEST_VERSION, script.constants, vocabulary)
        return records | _pickled("data", model, ANY, vocabulary) | _extra(host.extra_files)


def _common(texts: Mapping[str, str], version: int, constants: list[tuple[Type, Any]], words: Vocabulary) -> Records:
    records: Records = {f"code/{path}": text.encode(errors="surrogateescape") for path, text in texts.items()}
    records |= {"version": b"%d\n" % version, "byteorder": b"little" if np.little_endian else b"big"}
    values, type_ = tuple(value for _, value in constants), TupleType(type_ for type_, _ in constants)
    return records | _pickled("constants", values, type_, words)


def _pickled(name: str, value: Any, type_: Type, vocabulary: Vocabulary) -> Records:
    pickler = Pickler(vocabulary)
    records: Records = {f"{name}.pkl": pickler.dump(value, type_)}
    pickler.layout.require_sharing_kept()
    return records | {f"{name}/{key}": storage for key, storage in pickler.layout.storages.items()}


def _extra(files: Mapping[str, str | bytes]) -> Records:
    for name, content in files.items():
        if not isinstance(name, str) or {"", ".."} & set(name.split("/")) or not name.isprintable():
            raise ArchiveError(f"{name!r:.80} cannot be the name of an extra file")
        if not isinstance(content, str | bytes):
            raise ArchiveError(f"the extra file {name!r:.80} must be `str` or `bytes`, not `{type(content).__name__}`")
    return {f"extra/{name}": text.encode() if isinstance(text, str) else text for name, text in files.items()}


def _write(file: IO[bytes], records: Records) -> None:
    """The same model gives the same bytes. Each record starts at a multiple of 64, so that torch can map it."""
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in records.items():
            data = content if isinstance(content, bytes) else content.view(np.uint8).data
            info, is_large = zipfile.ZipInfo(f"{_FOLDER}/{name}"), len(data) > zipfile.ZIP64_LIMIT // 2
            info.compress_type = zipfile.ZIP_DEFLATED if name.startswith("code/") else zipfile.ZIP_STORED
            header = _LOCAL_HEADER + len(info.filename.encode()) + 4 + 20 * is_large
            padding = -(archive.start_dir + header) % _ALIGNMENT
            info.extra = b"FB" + struct.pack("<H", padding) + bytes(padding)
            with archive.open(info, "w", force_zip64=is_large) as record:
                record.write(data)
