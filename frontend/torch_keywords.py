"""The keywords of eager torch's functions, tensor methods and optimisers. `tools/torch_keywords.py` lists them."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from pathlib import Path

# Torch's parser of arguments takes numpy's names too, and its stubs leave out some that it has.
_ANYWHERE = {"axis", "keepdims", "x", "a", "x1", "x2", "input", "out", "names", "*", "**"}


@cache
def _keywords() -> dict[str, str]:
    lines = Path(__file__).with_suffix(".txt").read_text("utf-8").splitlines()
    return {path: names for path, _, names in (line.partition(" ") for line in lines)}


def keyword_refusal(path: str, keywords: Iterable[str]) -> str | None:
    """The message, if torch certainly refuses one of them."""
    for keyword in keywords:
        if keyword not in _ANYWHERE and path in _keywords() and keyword not in _keywords()[path].split():
            return f"{path}() got an unexpected keyword argument '{keyword}'"
    return None
