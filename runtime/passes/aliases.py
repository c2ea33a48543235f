"""Which tensor variables may share memory, anywhere in one function.

Variables are in one family if a copy or a view leads from one to the other. The family `OUTSIDE` has all that came from
elsewhere or may have gone there: arguments, results, and what lists and objects hold.
"""

from __future__ import annotations

from collections.abc import Iterable

from ndscript.frontend import ir
from ndscript.frontend.ir_walk import Node, bound_by, children, walk
from ndscript.runtime.dispatch.declaration import Operator
from ndscript.runtime.passes import effects
from ndscript.typesys.types import TENSOR

OUTSIDE = ir.Variable("outside")


def _origin(node: Node) -> ir.Variable | None:
    """The variable whose memory `node` may view or write to, if it keeps hold of no other."""
    first = node.tensor if type(node) is ir.Subscript or type(node) is ir.SetSubscript else node
    if type(node) is ir.OperatorCall and type(node.operator) is Operator and effects.is_built_in(node):
        aliased = [bool(parameter.alias) for parameter in node.operator.schema.parameters]
        if node.type is TENSOR and not node.operator.reshapes and aliased[:1] == [True] and sum(aliased) == 1:
            first = node.arguments[0]
    return first.variable if type(first) is ir.Load and first.type is TENSOR else None


class Aliases:
    def __init__(self, body: ir.Body, outside: Iterable[ir.Variable]) -> None:
        self._parents = dict.fromkeys(outside, OUTSIDE)
        tame: set[Node] = set()  # Nodes whose operands go nowhere but where is noted here.
        for node in walk(body):
            value = node.value if type(node) is ir.Assign or type(node) is ir.Evaluate else node
            if origin := _origin(value) if isinstance(node, ir.Statement) else None:
                tame.update([node, value])
            if origin or not (effects.only_reads(value) and getattr(value, "type", None) is TENSOR):
                for variable in bound_by(node):
                    self._merge(variable, origin or OUTSIDE)
            if node in tame or effects.only_reads(node) or effects.only_asks(node):
                tame.update(part for part in children(node) if type(part) is ir.Collection)
                continue
            for part in children(node):
                if type(part) is ir.Load:
                    self._merge(part.variable, OUTSIDE)

    def family(self, variable: ir.Variable) -> ir.Variable:
        found = variable
        while self._parents.get(found, found) is not found:
            found = self._parents[found]
        self._parents[variable] = found
        return found

    def _merge(self, one: ir.Variable, other: ir.Variable) -> None:
        one, other = self.family(one), self.family(other)
        if one is OUTSIDE:
            one, other = other, one
        self._parents[one] = other

    def written_by(self, nodes: Iterable[Node], known: effects.Effects) -> set[ir.Variable]:
        """The families that these nodes themselves may write to, leaving aside the nodes below them."""
        written = set()
        for node in nodes:
            if not known.of_node(node).isdisjoint((effects.TENSORS, effects.EVERYTHING)):
                if origin := _origin(node):
                    written.add(self.family(origin))
                else:
                    written.update([OUTSIDE], (self.family(n.variable) for n in walk([node]) if type(n) is ir.Load))
        return written
