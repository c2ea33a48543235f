"""`--out`: a result as an .npz file."""

import enum
import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from ndscript.cli.console import UsageError
from ndscript.runtime.files import replacing


def check_destination(path: str) -> None:
    """Refuses before the run what would lose its result afterwards."""
    if not path.lower().endswith(".npz"):
        raise UsageError(f"cannot write {path}: the name must end in .npz")
    if not os.path.isdir(os.path.dirname(path) or os.curdir):
        raise UsageError(f"cannot write {path}: {os.path.dirname(path)} is not a folder")
    if os.path.isdir(path):
        raise UsageError(f"cannot write {path}: it is a folder")
    # Replacing a file asks only for leave to write to its folder, and would pass over the file's own protection.
    folder = os.path.dirname(os.path.realpath(path))
    if not all(os.access(place, os.W_OK) for place in (path, folder) if os.path.exists(place)):
        raise UsageError(f"cannot write {path}: it or its folder is read-only")


def save(result: object, path: str) -> None:
    arrays: dict[str, Any] = {}
    for name, array in _arrays(result, "result"):
        if name in arrays or "\0" in name:
            raise UsageError(f"cannot write {path}: `{name}` cannot name one part of the result")
        arrays[name] = array
    try:
        with replacing(path) as file:
            np.savez(file, allow_pickle=False, **arrays)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror or error}") from None


def _arrays(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    """Each part of a result, under its path: `result`, `result.0`, `result.scores`."""
    if isinstance(value, enum.Enum):
        value = value.value
    if isinstance(value, np.ndarray):
        yield name, value.astype(np.float32) if value.dtype.name == "bfloat16" else value  # .npz has no bfloat16.
    elif isinstance(value, (int, float, complex, str)) or _is_plain_list(value):
        yield name, np.asarray(value)
    elif isinstance(value, (dict, list, tuple)):
        keys = value if isinstance(value, dict) else getattr(value, "_fields", range(len(value)))
        for key, part in zip(keys, value.values() if isinstance(value, dict) else value):
            yield from _arrays(part, f"{name}.{key}")
    elif value is not None:
        raise UsageError(f"cannot save `{name}`: a .npz file cannot hold a `{type(value).__name__}`")


def _is_plain_list(value: object) -> bool:
    if not isinstance(value, list):
        return False
    kinds = set(map(type, value))
    return len(kinds) <= 1 and kinds <= {bool, int, float, complex, str}
