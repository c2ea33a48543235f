"""Which file an import means. The search follows Python's, but reads text and never asks the import system."""

import os
import sys
from collections.abc import Mapping
from functools import cache, lru_cache
from pathlib import Path

from ndscript.frontend.modules.index import Module
from ndscript.frontend.source import Source, read_source


@lru_cache(maxsize=256)
def _read(path: Path, stamp: tuple[int, ...]) -> Module:
    """`stamp` changes with the file, so that an edit is noticed."""
    return Module(read_source(path), path)


@cache
def built_in_modules(folder: Path) -> list[Module]:
    """The files of one module that we write in TorchScript, such as `torch.nn.functional`."""
    paths = sorted(folder.glob("*.script"))
    return [Module(Source(f"<{folder.name}>", path.read_text(encoding="utf-8"), built_in=True), path) for path in paths]


def real_path(filename: str) -> Path | None:
    try:
        return Path(filename).resolve() if Path(filename).is_file() else None
    except (OSError, ValueError):
        return None


def package_of(path: Path) -> tuple[Path, list[str]]:
    """The folder above a file's outermost package, and the parts of its package's name."""
    folder, parts = path.parent, list[str]()
    while (folder / "__init__.py").is_file() and folder.parent != folder:
        folder, parts = folder.parent, [folder.name, *parts]
    return folder, parts


def locate(folder: Path | str, dotted: str) -> Path | None:
    """A module's file, or the folder of a package that has no `__init__.py`."""
    base = os.path.join(folder, *dotted.split(".")).rstrip(os.sep)  # `pathlib` takes longer than the system does.
    if os.path.isfile(file := f"{base}{os.sep}__init__.py") or (dotted and os.path.isfile(file := f"{base}.py")):
        return Path(file)
    return Path(base or folder) if os.path.isdir(base or folder) else None


class Loader:
    """The files of one check. It sees each file as it was when first read, and the main one as it was given."""

    def __init__(self, main: Module) -> None:
        self.main = main
        self._modules = {main.path: main}
        self._folders = [] if main.path is None else [package_of(main.path)[0], main.path.parent]
        self._preferred: Mapping[Path, Module] = {}
        self.locate = cache(locate)
        self._found: dict[str, Path | None] = {}

    def prefer(self, modules: Mapping[Path, Module]) -> None:
        """These count in place of the files on disk."""
        self._preferred = modules

    def imported(self) -> dict[Path, Module]:
        return {path: module for path, module in self._modules.items() if path and module is not self.main}

    def is_neighbour(self, name: str) -> bool:
        """Whether the project has a module of this name, which then hides the standard library's."""
        return any((folder / f"{name}.py").is_file() for folder in self._folders[:1])

    def find(self, dotted: str) -> Path | None:
        if dotted not in self._found:
            folders = [*map(str, self._folders), *map(os.path.abspath, sys.path)] if self._folders else []
            paths = [path for folder in folders if (path := locate(folder, dotted))]
            self._found[dotted] = min(paths, key=Path.is_dir, default=None)
        return self._found[dotted]

    def load(self, path: Path) -> Module:
        path = path.resolve()
        if path not in self._modules and path in self._preferred:
            self._modules[path] = self._preferred[path]
        elif path not in self._modules:
            status = path.stat()
            self._modules[path] = _read(path, (status.st_mtime_ns, status.st_ctime_ns, status.st_size))
        return self._modules[path]
