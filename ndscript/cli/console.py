"""The terminal and the exit status, as every command uses them."""

import io
import os
import sys
from enum import IntEnum
from typing import TextIO

from ndscript.frontend.rendering import harmless
from ndscript.frontend.source import MAX_SOURCE_BYTES, Source, decode_source, read_source
from ndscript.typesys.errors import Error

STANDARD_INPUT = "-"


class Status(IntEnum):
    FINE = 0
    FAILED = 1  # The script has errors, or its run failed.
    UNUSABLE = 2  # The command line or a file is at fault.
    INTERRUPTED = 130


class UsageError(Error):
    """The command cannot be carried out as it was given. The message is one line."""


def tolerate_any_text() -> None:
    """A console that cannot show a character gets its escape, rather than ending the command."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def wants_colour(stream: TextIO) -> bool:
    if os.environ.get("NO_COLOR"):
        return False
    return bool(os.environ.get("FORCE_COLOR")) or (stream.isatty() and os.environ.get("TERM") != "dumb")


def complain(cause: str) -> None:
    print("error:", harmless(cause), file=sys.stderr)


def read_script(path: str, input_name: str = "<stdin>") -> Source:
    if path == STANDARD_INPUT:
        return decode_source(input_name, sys.stdin.buffer.read(MAX_SOURCE_BYTES + 1))
    return read_source(path)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
