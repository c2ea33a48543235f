"""From a file, an index of shards or a folder to the weights in it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import Path, PureWindowsPath
from typing import IO, Any

from ndscript.runtime.archives.container import Allowance, Measured, measured, what_else
from ndscript.runtime.archives.errors import ArchiveError, DamageError
from ndscript.runtime.archives.opening import File, explained, opened, title_of
from ndscript.runtime.archives.weights.checkpoints import read_sequence, read_zip
from ndscript.runtime.archives.weights.safetensors import read_json, read_safetensors
from ndscript.runtime.core.limits import Limits

# What a folder's weights are called, best first. The first pattern that any file has decides.
_IN_A_FOLDER = (
    r"model\.safetensors\.index\.json",
    r"model\.safetensors",
    r".*\.safetensors\.index\.json",
    r".*\.safetensors",
    r"pytorch_model\.bin",
    r".*\.index\.json",
    r".*\.(bin|pt|pth|ckpt)",
)
_SHARD = re.compile(r"-(\d+)-of-(\d+)\.\w+$")


def load_weights(file: File, limits: Limits | None) -> Any:
    allowance = Allowance(limits.memory if limits else None)
    if isinstance(file, str | os.PathLike) and os.path.isdir(file):
        with explained(title_of(file), "folder"):
            paths = _files_in(Path(file))
            if len(paths) > 1:
                return _merged(paths, allowance)
        file = paths[0]
    with opened(file, "load_weights", "file") as stream:
        source = measured(stream, allowance)
        if not _is_json(source.opening):
            return _read(source, allowance)
        return _indexed(source, _folder_of(stream), allowance)


def _is_json(opening: bytes) -> bool:
    """The length at the start of safetensors may read as a brace too, but it has zeros, which text has not."""
    return opening.lstrip().startswith(b"{") and b"\0" not in opening[:8]


def _read(source: Measured, allowance: Allowance) -> Any:
    opening = source.opening
    try:
        if opening[4:9] == b"\0\0\0\0{":
            return read_safetensors(source, allowance)
        if opening.startswith(b"PK"):
            return read_zip(source, allowance)
        if opening.startswith(b"\x80"):
            return read_sequence(source, allowance)
    except EOFError:
        raise ArchiveError("it is cut short; download or copy it again") from None
    if opening[257:262] == b"ustar":
        raise ArchiveError("it is a tar file; unpack it, or if torch 0.1 wrote it, load and save it in PyTorch")
    if opening[8:9] == b"{":
        raise DamageError("the length of its safetensors header is past all bounds")
    raise ArchiveError(what_else(opening, "it is neither from torch.save nor safetensors"))


def _folder_of(stream: IO[bytes]) -> Path | None:
    name = getattr(stream, "name", None)
    return Path(name).parent if isinstance(name, str | os.PathLike) else None


def _indexed(source: Measured, folder: Path | None, allowance: Allowance) -> dict[str, Any]:
    places = read_json(source, source.size, "its index", allowance).get("weight_map")
    if not (isinstance(places, dict) and all(isinstance(shard, str) for shard in places.values())):
        raise ArchiveError("it is JSON, but no index of shards, which has a `weight_map`")
    if folder is None:
        raise ArchiveError("it is an index of shards, which can be found only if it is given by its path")
    shards = list(dict.fromkeys(places.values()))
    for shard in shards:
        if PureWindowsPath(shard).anchor or ".." in PureWindowsPath(shard).parts:  # It knows both kinds of slash.
            raise DamageError(f"the name of its shard {shard[:100]!r} leads out of its folder")
        if not (folder / shard).is_file():
            raise ArchiveError(f"its shard {shard[:100]!r} is missing")
    weights = _merged([folder / shard for shard in shards], allowance)
    for name, shard in places.items():
        if name not in weights:
            raise DamageError(f"its shard {shard[:100]!r} lacks `{name[:100]}`")
    return weights


def _files_in(folder: Path) -> list[Path]:
    """One file, or the shards of one model."""
    names = sorted(path.name for path in folder.iterdir() if path.is_file() and not path.name.startswith("."))
    for pattern in _IN_A_FOLDER:
        if found := [name for name in names if re.fullmatch(pattern, name)]:
            break
    else:
        raise ArchiveError("it is a folder with no safetensors, no index of shards and no file from torch.save")
    numbered = [match for name in found if (match := _SHARD.search(name))]
    if len(found) > 1 and not numbered and not found[0].endswith(".safetensors"):
        raise ArchiveError(f"it has several files of weights, such as {found[0]} and {found[1]}; name one")
    if numbered and len(numbered) < int(numbered[0][2]):
        raise ArchiveError(f"it has only {len(numbered)} of {int(numbered[0][2])} shards")
    return [folder / name for name in found]


def _merged(shards: Iterable[Path], allowance: Allowance) -> dict[str, Any]:
    weights: dict[str, Any] = {}
    for shard in shards:
        with opened(shard, "load_weights", "file") as stream:
            part = _read(measured(stream, allowance), allowance)
        if not isinstance(part, dict):
            raise ArchiveError(f"{shard.name} holds no dict, and so is no shard")
        if repeated := [name for name in part if name in weights]:
            raise ArchiveError(f"`{str(repeated[0])[:100]}` is in {shard.name} and in another file; name one file")
        weights |= part
    return weights
