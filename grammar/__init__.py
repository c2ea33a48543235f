"""The lark grammars, and loading them.

Each `NAME.lark` has its LALR tables beside it in `NAME.json`: `generate` writes them, and `tables` runs lark's parser
on them. Lark takes long to import, so that happens only when tables have to be computed.
"""

from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ndscript.grammar.text_parser import TextParser


@cache
def load(name: str, transformer: object) -> "TextParser":
    """The parser of `NAME.lark`, which applies `transformer` as it reduces. Its `parse` raises `ValueError`."""
    from ndscript.grammar.text_parser import TextParser

    return TextParser(name, transformer)
