"""The lines of an archive's code, and the only ways in which a file's words get into them."""

from __future__ import annotations

import keyword
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from ndscript.runtime.archives.errors import ArchiveError, DamageError

MAX_DEPTH = 50
_RESERVED = (
    "self torch ops __torch__ CONSTANTS inf nan infj nanj annotate unchecked_cast getattr set_grad_enabled"
    " range bool int float complex str NoneType Tensor List Tuple Dict Optional Union"
)
# With a colon, the declaration of an attribute could be taken for that of a constant.
_ESCAPED = re.compile(rb'[^ -~]|["\\:]')


class Value(NamedTuple):
    text: str
    type: str


def quoted(text: str) -> str:
    """As torch does, it escapes bytes."""
    return '"' + _ESCAPED.sub(lambda byte: b"\\%03o" % byte[0][0], text.encode(errors="replace")).decode() + '"'


def is_plain(name: str) -> bool:
    return name.isascii() and name.isidentifier() and not keyword.iskeyword(name)


def word(name: str) -> str:
    """The name of an operator or of one of its parameters, which cannot be changed."""
    if not (name.isascii() and name.isidentifier()):
        raise DamageError(f"{name[:80]!r} is no name")
    return name


def identifier(wish: str) -> str:
    name = re.sub(r"\W", "_", unicodedata.normalize("NFKC", wish[:100]))
    return name if name.isidentifier() and not keyword.iskeyword(name) else "_" + re.sub(r"\W", "_", name, flags=re.A)


def listed(texts: Iterable[str]) -> str:
    """With a comma after each, so that one alone is still a tuple."""
    return "".join(f"{text}, " for text in texts).rstrip()


def tuple_type(types: Iterable[str]) -> str:
    return f"Tuple[{', '.join(types) or '()'}]"


def union_type(types: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(types)) or ["Tensor"]
    return distinct[0] if len(distinct) == 1 else f"Union[{', '.join(distinct)}]"


class Body:
    """That of a method."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.place = ""  # In the author's source. It ends each line, and so shows in a `RunError`.
        self._depth = 2
        self._taken = Counter(_RESERVED.split())

    def variable(self, wish: str) -> str:
        name = stem = identifier(wish)
        while name in self._taken:
            name = f"{stem}_{self._taken[stem]}"
            self._taken[stem] += 1
        self._taken[name] = 1
        return name

    def line(self, text: str) -> None:
        comment = "  # " + re.sub(r"[^\w.:<>-]", "_", self.place[-80:], flags=re.A) if self.place else ""
        self.lines.append("  " * self._depth + text + comment)

    def assigned(self, wish: str, text: str) -> str:
        self.line(f"{(name := self.variable(wish))} = {text}")
        return name

    @contextmanager
    def block(self, head: str) -> Iterator[None]:
        if self._depth > MAX_DEPTH:
            raise ArchiveError(f"its graphs are nested more than {MAX_DEPTH} deep")
        self.line(f"{head}:")
        self._depth += 1
        count = len(self.lines)
        yield
        if len(self.lines) == count:
            self.line("pass")
        self._depth -= 1

    def fail_if(self, test: str, *message: str, kind: str = "ValueError") -> None:
        """The parts of `message` are expressions."""
        with self.block(f"if {test}"):
            text = f'torch.format("{"{}" * len(message)}", {", ".join(message)})' if message[1:] else message[0]
            self.line(f'ops.prim.RaiseException({text}, "builtins.{kind}")')
