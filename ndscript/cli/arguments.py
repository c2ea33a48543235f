"""From the words of a command line, and the files that they name, to arguments. Nothing is evaluated or unpickled."""

import ast
import contextlib
import json
import os
import re
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import ndscript
from ndscript.cli.console import UsageError

# A quoted string, to be passed over, or the path of an array that stands as an item without quotes.
_BARE_PATH = r"""(?ix)
    '(?:[^'\\]|\\.)*' | "(?:[^"\\]|\\.)*"
    | (?<=[\[({,:]) \s*+ (?P<path> (?:[a-z]:)? [^\[\](){},:'"]+? \.npy ) (?=\s*[\])},])
"""


def parse(texts: list[str]) -> tuple[list[Any], dict[str, Any]]:
    positional: list[Any] = []
    named: dict[str, Any] = {}
    for text in texts:
        name, equals, value = text.partition("=")
        is_file = _reader(text) is not None and os.path.exists(text)  # such as lr=0.1.npy
        if equals and name.isidentifier() and not is_file:
            given = {name: _value(value)}
        elif _reader(text) in (_npz, _safetensors):
            given = _value(text)
        else:
            positional.append(_value(text))
            continue
        if repeated := given.keys() & named.keys():
            raise UsageError(f"the argument `{min(repeated)}` is given twice")
        named |= given
    return positional, named


def _value(text: str) -> Any:
    if reader := _reader(text):
        return reader(text)
    try:
        return _literal(text.strip())
    except (SyntaxError, ValueError, TypeError, OverflowError, MemoryError, RecursionError):
        cause = f"the argument `{text[:80]}` is neither a Python literal nor a .npy, .npz, .safetensors or .json file"
        raise UsageError(f"{cause} (a string needs quotes that the shell leaves: \"'text'\")") from None


def _literal(text: str) -> Any:
    arrays: dict[str, Any] = {}

    def named(found: re.Match[str]) -> str:
        if found["path"] is None:
            return found[0]
        arrays[name := f"_array_{len(arrays)}"] = read_array(found["path"])
        return name

    class WithArrays(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.expr:
            return ast.Constant(arrays[node.id]) if node.id in arrays else node

    with warnings.catch_warnings(action="ignore"):
        tree = ast.parse(re.sub(_BARE_PATH, named, text) if ".npy" in text.lower() else text, mode="eval")
    return ast.literal_eval(WithArrays().visit(tree))


@contextlib.contextmanager
def _reading(path: str, content: str) -> Iterator[str]:
    try:
        yield os.path.expanduser(path)  # The shell leaves the ~ in `x=~/x.npy`.
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror or error}") from None
    except Exception as error:  # What numpy and zipfile raise depends on the damage.
        raise UsageError(f"cannot read {path} as {content}: {str(error)[:300]}") from None


def read_array(path: str) -> Any:
    with _reading(path, "an array") as place, open(place, "rb") as file:
        return np.lib.format.read_array(file, allow_pickle=False)


def _npz(path: str) -> dict[str, Any]:
    with _reading(path, "arrays") as place, open(place, "rb") as file, np.lib.npyio.NpzFile(file) as arrays:
        return _only_arrays(dict(arrays))


def _safetensors(path: str) -> dict[str, Any]:
    content = ndscript.load_weights(os.path.expanduser(path))
    with _reading(path, "arrays"):
        return _only_arrays(content)


def _only_arrays(content: Any) -> dict[str, Any]:
    if not isinstance(content, dict) or not all(
        isinstance(name, str) and isinstance(item, np.ndarray) for name, item in content.items()
    ):
        raise ValueError("it holds something other than arrays with names")
    return content


def _json(path: str) -> Any:
    with _reading(path, "JSON") as place:
        return json.loads(Path(place).read_bytes())


_READERS = {".npy": read_array, ".npz": _npz, ".safetensors": _safetensors, ".json": _json}


def _reader(text: str) -> Callable[[str], Any] | None:
    return next((reader for suffix, reader in _READERS.items() if text.lower().endswith(suffix)), None)
