"""Finds the files to check in a folder: the project's own, not those of its tools and dependencies."""

import os
from collections.abc import Callable, Iterator

from ndscript.cli.settings import Settings

_FOREIGN_FOLDERS = ("__pycache__", "node_modules", "site-packages")
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")


def scripts_in(top: str, settings: Settings, on_error: Callable[[OSError], None]) -> Iterator[str]:
    """In the order of their names. Links to folders are not followed."""
    for folder, subfolders, names in os.walk(top, onerror=on_error):
        subfolders[:] = sorted(name for name in subfolders if _is_own_folder(folder, name, settings))
        for name in sorted(names):
            path = os.path.join(folder, name).removeprefix(os.curdir + os.sep)
            is_script = name.endswith(".py") and not name.startswith(".")
            is_special = is_script and os.path.exists(path) and not os.path.isfile(path)  # Reading a pipe would block.
            if is_script and not is_special and settings.includes(path) and not settings.excludes(path):
                yield path


def _is_own_folder(parent: str, name: str, settings: Settings) -> bool:
    path = os.path.join(parent, name)
    if name.startswith(".") or name in _FOREIGN_FOLDERS or settings.excludes(path):
        return False
    return not any(os.path.exists(os.path.join(path, mark)) for mark in _ENVIRONMENT_MARKS)
