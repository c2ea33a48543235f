"""The lark grammars, and loading them."""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lark import Lark


@cache
def load(name: str, transformer: Any = None) -> "Lark":
    """The LALR parser of `NAME.lark`, which applies `transformer` as it reduces."""
    from lark import Lark

    text = Path(__file__).with_name(f"{name}.lark").read_text(encoding="utf-8")
    return Lark(text, parser="lalr", transformer=transformer, maybe_placeholders=True)
