"""The files of the grammars and their tables, as `generate` writes them and `tables` reads them."""

import os
import zlib
from typing import NamedTuple


class StoredRule(NamedTuple):
    origin: str
    roles: str  # a letter for each child: `+` is kept, `-` is punctuation to drop, `_` is spliced in
    alias: str | None
    absent: list[int]  # where the children get a None, for a [part] that this alternative lacks
    unwraps: bool  # a `?rule`


def path_of(file_name: str) -> str:
    return os.path.join(os.path.dirname(__file__), file_name)


def read(file_name: str) -> str:
    with open(path_of(file_name), encoding="utf-8") as file:
        return file.read()


def checksum(name: str) -> int:
    return zlib.crc32(read(f"{name}.lark").encode())
