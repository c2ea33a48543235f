"""Operators that are one Python expression, which generated code has in place of a call."""

import ast
import builtins
from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar

from ndscript.runtime.dispatch.declaration import Operator, declare

_F = TypeVar("_F", bound=Callable[..., Any])
_BUILTINS = (
    "abs bin bool chr complex dict enumerate float hash hex int iter"
    " len list map max min next oct ord range set sorted str sum tuple zip"
)
# All that an inline expression may name besides its parameters.
HELPERS: dict[str, Any] = {name: getattr(builtins, name) for name in _BUILTINS.split()}


def helper(function: _F) -> _F:
    HELPERS[function.__name__] = function
    return function


class Primitive(Operator):
    """`effect` is a statement that does the same, for a call whose result is not used."""

    def __init__(self, text: str, inline: str, effect: str | None, **traits: Any) -> None:
        super().__init__(text, self._evaluate, inline=inline, **traits)
        self.effect = effect

    @cached_property
    def call(self) -> Callable[..., Any]:
        names = ", ".join(parameter.name for parameter in self.schema.parameters)
        tree = ast.parse(f"lambda {names}: {self.inline}", mode="eval")
        function: Callable[..., Any] = eval(compile(tree, f"<{self.name}>", "eval"), {"__builtins__": HELPERS})
        return function

    def _evaluate(self, *arguments: Any) -> Any:
        return self.call(*arguments)


def primitive(schema: str, inline: str, effect: str | None = None, **traits: Any) -> None:
    declare(Primitive(schema, inline, effect, **traits))
