"""The cache of machine code on disk. Whoever can write to it can run code as the user, so no one else may be able to.

An entry is named after all that went into it, so none is ever stale, and starts with a digest of its name and its code.
"""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

MOST_ENTRIES = 512
_DIGEST = hashlib.sha256().digest_size


def key_of(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()


def _seal(key: str, code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + code).digest()


def _require_private(descriptor: int) -> None:
    status = os.fstat(descriptor)
    if status.st_uid != os.geteuid() or status.st_mode & 0o022:
        raise PermissionError


@contextmanager
def _folder() -> Iterator[int]:
    """Entries are opened through the descriptor that was checked, so the folder cannot be swapped meanwhile."""
    chosen = os.environ.get("NDSCRIPT_CACHE")
    if chosen is None:
        chosen = str(Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "ndscript"))
    if not os.path.isabs(chosen):
        raise FileNotFoundError
    os.makedirs(chosen, 0o700, exist_ok=True)
    descriptor = os.open(chosen, os.O_RDONLY | os.O_DIRECTORY)
    try:
        _require_private(descriptor)
        yield descriptor
    finally:
        os.close(descriptor)


def read(key: str) -> bytes | None:
    with suppress(OSError), _folder() as folder:
        with open(os.open(f"{key}.native", os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder), "rb") as file:
            _require_private(file.fileno())
            content = file.read() or b""
        if content[:_DIGEST] == _seal(key, content[_DIGEST:]):
            return content[_DIGEST:]
    return None


def write(key: str, code: bytes) -> None:
    with suppress(OSError), _folder() as folder:
        draft = f"{key}.{os.urandom(8).hex()}.native"
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder), "wb") as file:
            file.write(_seal(key, code) + code)
        os.replace(draft, f"{key}.native", src_dir_fd=folder, dst_dir_fd=folder)
        entries = [name for name in os.listdir(folder) if name.endswith(".native")]
        if len(entries) > MOST_ENTRIES:
            entries.sort(key=lambda name: os.stat(name, dir_fd=folder).st_mtime)
            for name in entries[: MOST_ENTRIES // 4]:
                os.unlink(name, dir_fd=folder)
