"""Rewriting the blocks of a statement, for passes that add and remove statements."""

from collections.abc import Callable
from copy import copy
from typing import TypeVar

from ndscript.frontend import ir

_N = TypeVar("_N", bound=ir.Statement | ir.Arm | ir.Handler)


def with_blocks(node: _N, change: Callable[[ir.Body], ir.Body]) -> _N:
    """A copy of `node` with `change` applied to each block directly within it, or `node` itself if it has none."""
    fields = vars(node)
    if "body" not in fields and "arms" not in fields:
        return node
    made = copy(node)
    for name, value in fields.items():
        if name in ("body", "otherwise", "final"):
            setattr(made, name, change(value))
        elif name in ("arms", "handlers"):
            setattr(made, name, [with_blocks(part, change) for part in value])
    return made
