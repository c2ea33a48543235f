"""The table of the operators that a plan has nodes or sizes for."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from ndscript.runtime.dispatch.declaration import Operator
from ndscript.runtime.mir.nodes import Operation
from ndscript.runtime.native.fusion.graph import Node, need
from ndscript.runtime.native.fusion.proxies import Foreign, Guards, Tensor
from ndscript.runtime.native.kernels.sizes import Size
from ndscript.runtime.native.rules import Declined

_F = TypeVar("_F", bound=Callable[..., Any])
RULES: dict[str, dict[object, Callable[..., Any]]] = {}
TAKING_QUANTISED = "*"  # In place of a name, all operators with the trait `quantised`.


@dataclass
class Number:
    """An int64 tensor without dimensions."""

    value: Size


@dataclass
class Call:
    operation: Operation
    operator: Operator | None  # For a write in place, its functional form. A subscript has none.
    proxies: list[Any]
    examples: list[Any]
    example: Any  # Of the result.
    guards: Guards
    scalar: Callable[[Any, str], Node]  # A number as a tensor of a dtype.
    is_last_use: bool  # Of its first argument.

    @property
    def name(self) -> str:
        return self.operator.name.removeprefix("aten::").removeprefix("prim::") if self.operator else "[]"

    @property
    def dtype(self) -> str:
        need(hasattr(self.example, "dtype"))
        return str(self.example.dtype.name)

    def argument(self, proxy: Any, may_vary: bool = False) -> Any:
        """With nodes for tensors. Unless it `may_vary`, a float must be known."""
        if isinstance(proxy, Foreign) and may_vary and type(proxy.example) is float:
            self.guards.require_type(proxy)
        elif isinstance(proxy, Foreign):
            need(not isinstance(proxy := self.guards.value_of(proxy), Foreign))
        if isinstance(proxy, Tensor):
            is_number = proxy.node is None and proxy.number is not None
            node = self.scalar(proxy.number, "int64") if is_number else self.guards.node_of(proxy)
            need(0 not in proxy.shape or self.name == "cat")
            return node
        return [self.argument(item) for item in proxy] if isinstance(proxy, list | tuple) else proxy

    def named(self, name: str, default: Any = None) -> Any:
        names = [parameter.name for parameter in self.operator.schema.parameters] if self.operator else []
        return self.argument(self.proxies[names.index(name)]) if name in names else default


def rule(names: str, takes_proxies: bool = False) -> Callable[[_F], _F]:
    """The function gets the call and its arguments. It may raise `Declined`, and the name's next rule is then tried."""

    def register(function: _F) -> _F:
        def apply(call: Call) -> Any:
            return function(call, *(call.proxies if takes_proxies else map(call.argument, call.proxies)))

        for name in names.split():  # By their place, so that an import that was interrupted leaves none behind.
            RULES.setdefault(name, {})[function.__module__, function.__code__.co_firstlineno] = apply
        return function

    return register


def applied(call: Call) -> Any:
    names = [call.name, TAKING_QUANTISED] if call.operator and call.operator.traits.quantised else [call.name]
    for apply in (apply for name in names for apply in RULES.get(name, {}).values()):
        with suppress(Declined):
            return apply(call)
    raise Declined
