"""Reading the short texts that types and sizes are written in."""

import re

from ndscript.typesys.errors import Error

_TOKEN = re.compile(r"""\.\.\.|//|\*\*|\w+(?:\.\w+)*|"[^"]*"|'[^']*'|\S""")


class TypeSyntaxError(Error, ValueError):
    """A text is not a type, or not a shape."""


def quoted(text: str) -> str:
    """Part of a user's text, for a message of one line."""
    shown = text if len(text) <= 40 else f"{text[:37]}..."
    return f"`{shown if shown.isprintable() else repr(shown)[1:-1]}`"


class Tokens:
    """A cursor. `next` is the token to come, and empty at the end."""

    def __init__(self, text: str) -> None:
        self._rest = (found[0] for found in _TOKEN.finditer(text))
        self.next = next(self._rest, "")

    def take(self) -> str:
        taken, self.next = self.next, next(self._rest, "")
        return taken

    def accept(self, token: str) -> bool:
        if found := self.next == token:
            self.take()
        return found

    def expect(self, token: str) -> None:
        if not self.accept(token):
            raise self.unexpected(f"`{token}`" if token else "the end")

    def unexpected(self, wanted: str) -> TypeSyntaxError:
        return TypeSyntaxError(f"expected {wanted}, found {quoted(self.next) if self.next else 'the end'}")
