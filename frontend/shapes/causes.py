"""Telling one bug with several symptoms from several bugs.

A wrong shape is made on one line and may be refused on many. Two failures are taken to have one cause where their
operands were worked out from a common variable. A parameter that is never assigned does not count: it cannot be wrong.
"""

from collections.abc import Iterable, Iterator

from ndscript.frontend import ir
from ndscript.frontend.ir_walk import Node, bound_by, walk


def _read_by(nodes: Iterable[Node]) -> list[ir.Variable]:
    return [found.variable for found in walk(nodes) if isinstance(found, ir.Load)]


def _sources(function: ir.Function) -> dict[ir.Variable, list[ir.Variable]]:
    """For each variable that is assigned or appended to, those that its values are made from."""
    sources: dict[ir.Variable, list[ir.Variable]] = {}
    for node in walk(function.body):
        if isinstance(node, ir.Assign | ir.Unpack | ir.For):
            read = _read_by([node.source if isinstance(node, ir.For) else node.value])
            whole = ir.Variable("")  # The names of one unpacking have the whole value in common.
            sources[whole] = read
            for variable in bound_by(node):
                sources.setdefault(variable, []).append(whole)
        elif isinstance(node, ir.OperatorCall):
            for owner, parameter in zip(node.arguments[:1], node.operator.schema.parameters):
                if isinstance(owner, ir.Load) and owner.type.parts and parameter.written:
                    sources.setdefault(owner.variable, []).extend(_read_by(node.arguments[1:]))
    return sources


def first_symptoms(function: ir.Function, failed: Iterable[Node]) -> Iterator[Node]:
    """Those of the nodes in `failed` that have no cause in common with an earlier one."""
    sources, blamed = _sources(function), set[ir.Variable]()
    for node in failed:
        waiting, reached, is_new = _read_by([node]), set[ir.Variable](), True
        while waiting:
            variable = waiting.pop()
            if variable in blamed:
                is_new = False
            elif variable in sources and variable not in reached:
                reached.add(variable)
                waiting += sources[variable]
        blamed |= reached
        if is_new:
            yield node
