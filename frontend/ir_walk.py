"""Walking and rewriting the IR without naming every kind of node."""

from collections.abc import Callable, Iterable, Iterator
from copy import copy
from typing import Any, TypeVar

from ndscript.frontend import ir

Node = ir.Expression | ir.Statement | ir.Arm | ir.Handler
_NODES = (ir.Expression, ir.Statement, ir.Arm, ir.Handler)
_N = TypeVar("_N", bound=Node)


def children(node: Node) -> list[Node]:
    """The nodes directly below `node`, in the order of their evaluation. A nested function is not entered."""
    found: list[Node] = []
    for value in () if type(node) is ir.Constant else vars(node).values():
        if (kind := type(value)) is list:
            found += [item for item in value if isinstance(item, _NODES)]
        elif issubclass(kind, _NODES):  # Quicker than `isinstance` where the answer is no.
            found.append(value)
    return found


def walk(nodes: Iterable[Node]) -> Iterator[Node]:
    """`nodes` and all below them, each before its children."""
    waiting = list(nodes)[::-1]
    while waiting:
        node = waiting.pop()
        yield node
        waiting += children(node)[::-1]


def rebuilt(node: _N, change: Callable[[Any], Any]) -> _N:
    """A copy of `node` with `change` applied to each child."""
    duplicate = copy(node)
    for name, value in vars(node).items():
        if isinstance(value, _NODES):
            setattr(duplicate, name, change(value))
        elif type(value) is list and not isinstance(node, ir.Constant):
            setattr(duplicate, name, [change(item) if isinstance(item, _NODES) else item for item in value])
    return duplicate


def bound_by(node: Node) -> list[ir.Variable]:
    """The variables that `node` itself assigns."""
    if isinstance(node, ir.Assign | ir.For | ir.With | ir.Handler):
        return [node.variable] if node.variable else []
    return node.variables if isinstance(node, ir.Unpack) else []
