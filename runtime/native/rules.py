"""The table of the operators that have machine code. Any other that is pure is called back in Python."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from ndscript.runtime.native.items import Group, Item, Reference
from ndscript.typesys.types import Type

if TYPE_CHECKING:
    from ndscript.runtime.dispatch.declaration import Operator
    from ndscript.runtime.native.translator import Translator

_F = TypeVar("_F", bound=Callable[..., Any])
# The rules of a name are kept by their place, so that an import that was interrupted leaves none behind.
RULES: dict[str, dict[object, tuple[Callable[[Call], bool], Callable[..., Item]]]] = {}


class Declined(Exception):
    """A rule has no code for this call, and has emitted nothing that has an effect."""


@dataclass
class Call:
    """One call of an operator. A rule takes it, and then the arguments by position."""

    translator: Translator
    operator: Operator
    arguments: list[Item]
    types: list[Type]
    result: Type
    node: Any

    @property
    def name(self) -> str:
        return self.operator.name.partition("::")[2]

    def named(self, name: str, default: Item = None) -> Item:
        names = [parameter.name for parameter in self.operator.schema.parameters]
        return self.arguments[names.index(name)] if name in names else default

    def row(self, items: list[Item]) -> Item:
        """A new list of the call's type."""
        return self.translator.new_list(self.node, self.result, items)

    def pair(self, *items: Item) -> Group:
        return Group(list(items), self.translator.knowledge.tuple_type(self.result))

    def text(self, item: Item) -> Reference:
        return self.translator.text(item)


def rule(names: str, applies: Callable[[Call], bool] = lambda call: True) -> Callable[[_F], _F]:
    """`names` are separated by spaces, and those without a namespace are in `aten`."""

    def register(function: _F) -> _F:
        for name in names.split():
            place = function.__module__, function.__code__.co_firstlineno
            RULES.setdefault(name if "::" in name else f"aten::{name}", {})[place] = applies, function
        return function

    return register
