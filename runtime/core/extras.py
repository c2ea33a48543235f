"""Whether an optional package can be used. One that is older than we need counts as absent.

pip holds a package to our bound only if it is installed through our extra, and other packages bring older ones along.
"""

import os
import re
import sys
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec

# The extra that installs each, and its oldest version that will do. `pyproject.toml` has the same bounds.
NEEDED = {"llvmlite": ("native", "0.50"), "pygls": ("lsp", "2.0"), "scipy": ("sparse", "1.15")}


def lack_of(package: str, user: str) -> str | None:
    """Why `user`, such as "machine code", cannot have `package`."""
    extra, oldest = NEEDED[package]
    advice = f"install ndscript with its `{extra}` extra"
    try:
        version = _version(package)
    except ImportError:
        return f"{user} needs {package}: {advice}"
    if (release := _release(version)) and release < _release(oldest):
        return f"{user} needs {package} {oldest} or later, but {version} is installed: {advice}"
    return None


def _release(version: str) -> tuple[int, ...]:
    found = re.match(r"(\d+)\.(\d+)", version)
    return tuple(map(int, found.groups())) if found else ()


def _version(package: str) -> str:
    """Of the copy that an import finds, or empty if it does not say. `importlib.metadata` is slow to import."""
    if loaded := getattr(sys.modules.get(package), "__version__", None):
        return str(loaded)
    spec = find_spec(package)
    if spec is None or spec.origin is None:  # Without an origin it is just a folder of that name.
        raise ImportError(package)
    with suppress(OSError):
        beside = os.listdir(os.path.dirname(os.path.dirname(spec.origin)))
        records = [found[1] for name in beside if (found := re.fullmatch(rf"{package}-([^-]+).*\.\w+-info", name))]
        if len(records) == 1:
            return records[0]
    return str(getattr(import_module(package), "__version__", ""))
