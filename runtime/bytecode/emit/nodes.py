"""What optimised code has besides the checker's IR."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeVar

from ndscript.frontend import ir
from ndscript.frontend.signatures import Signature
from ndscript.runtime.dispatch.declaration import Operator
from ndscript.runtime.dispatch.traits import Role
from ndscript.typesys.shapes.facts import Fact
from ndscript.typesys.symbolic import UNKNOWN
from ndscript.typesys.types import Type

_E = TypeVar("_E", bound=ir.Expression)


def noted(node: _E, fact: Fact) -> _E:
    """Only for a node that has just been made."""
    vars(node)["fact"] = fact
    return node


def known(node: ir.Expression) -> Fact:
    return vars(node).get("fact", UNKNOWN)


def key_of(node: ir.OperatorCall) -> str:
    """Such as `aten::add.int`."""
    return f"{node.operator.schema.name}.{node.operator.overload}".rstrip(".")


def role_of(node: object) -> Role | None:
    return node.operator.traits.role if type(node) is ir.OperatorCall and isinstance(node.operator, Operator) else None


def asks_for_gradients(node: ir.OperatorCall) -> bool:
    if not (isinstance(operator := node.operator, Operator) and operator.traits.records):
        return False
    if operator.schema.parameters[-1].name == "requires_grad":
        return not (type(flag := node.arguments[-1]) is ir.Constant and flag.value is False)
    return operator.dtypes is None  # `as_tensor` shares a declaration with `tensor`.


class Recording(ir.Function):
    """Stands for the form of a function that writes a tape."""


class Known(ir.Constant):
    """This very object, which exists already."""


class Steady(ir.Cast):
    """A list that stays as it is while a loop goes through it."""


class Direct(ir.Expression):
    """Python code in place of an operator call or a subscript.

    `code` names its arguments `a`, `b`, `c` and so on, the entries of `names`, and `t` as a variable of its own. If it
    raises, it has had no effect, and `fallback` is run instead: that is the general call, which has the right errors.
    """

    certain = False  # It cannot fail, so it needs no fallback.
    writes = False  # To a tensor.
    invariant = False  # It looks at no element, so the same arguments give an equivalent result at any time.
    ahead: str = ""  # Better code for where it has been taken out of a loop.

    def __init__(
        self,
        like: ir.Expression | ir.Statement,
        type_: Type,
        arguments: list[ir.Expression],
        code: str,
        names: Mapping[str, Any],
        fallback: str = "",
        operator: Signature | None = None,
    ) -> None:
        super().__init__(type_, like.span)
        self.arguments, self.code, self.names = arguments, code, names
        self.fallback, self.operator = fallback, operator


class Optimised(ir.Function):
    plain: ir.Body | None = None  # What it was made from, in case it has come out too deep for CPython.
    bounds: Mapping[Any, tuple[int, int]] = {}  # Of int variables, and of single `Load`s of them.
