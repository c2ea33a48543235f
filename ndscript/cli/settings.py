"""Reads `[tool.ndscript]` from the nearest `pyproject.toml` that has it."""

import os
import tomllib
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

from ndscript.cli.console import UsageError

_LISTS = ("include", "exclude", "ignore")
_SWITCHES = ("decorated-only", "eager")


class Settings(NamedTuple):
    root: Path  # The folder to which patterns are relative.
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    decorated_only: bool = False
    eager: bool | None = None  # Unless it is set, the editor and the command line differ.

    def excludes(self, path: str) -> bool:
        return self._matches(path, self.exclude)

    def includes(self, path: str) -> bool:
        return not self.include or self._matches(path, self.include)

    def _matches(self, path: str, patterns: tuple[str, ...]) -> bool:
        """A pattern with a `/` is matched from the root, and any other against each name. A folder takes all in it."""
        names = Path(os.path.relpath(path, self.root)).parts if patterns else ()
        for pattern in patterns:
            parts = Path(pattern.lstrip("/")).parts
            if _starts_with(names, parts if "/" in pattern.rstrip("/") else ("**", *parts)):
                return True
        return False


def _starts_with(names: tuple[str, ...], pattern: tuple[str, ...]) -> bool:
    if not pattern:
        return True
    if pattern[0] == "**":
        return any(_starts_with(names[skipped:], pattern[1:]) for skipped in range(len(names) + 1))
    return bool(names) and fnmatchcase(names[0], pattern[0]) and _starts_with(names[1:], pattern[1:])


def settings_for(path: str) -> Settings:
    start = Path(os.path.abspath(path))
    for folder in (start, *start.parents):
        file = folder / "pyproject.toml"
        if os.path.isfile(file) and (table := _table_in(file)) is not None:
            return _validated(table, file)
    return Settings(start)


def _table_in(file: Path) -> Any:
    try:
        tools = tomllib.loads(file.read_text(encoding="utf-8-sig")).get("tool")
    except (OSError, ValueError, RecursionError) as error:
        raise UsageError(f"cannot read {file}: {error}") from None
    return tools.get("ndscript") if isinstance(tools, dict) else None


def _validated(table: Any, file: Path) -> Settings:
    if not isinstance(table, dict):
        raise UsageError(f"{file}: `tool.ndscript` must be a table")
    for key, value in table.items():
        if key not in (*_LISTS, *_SWITCHES):
            known = ", ".join((*_LISTS, *_SWITCHES))
            raise UsageError(f"{file}: [tool.ndscript] has no setting `{key}`; it has {known}")
        if key in _SWITCHES and not isinstance(value, bool):
            raise UsageError(f"{file}: `{key}` must be true or false")
        if key in _LISTS and not (isinstance(value, list) and all(isinstance(item, str) for item in value)):
            raise UsageError(f"{file}: `{key}` must be a list of strings")
    include, exclude, ignore = (tuple(table.get(key, ())) for key in _LISTS)
    return Settings(file.parent, include, exclude, ignore, table.get("decorated-only", False), table.get("eager"))
