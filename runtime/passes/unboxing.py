"""Which variables may hold a numpy scalar in place of a tensor without dimensions.

Arithmetic on scalars is eight times as quick, but a scalar is no memory that two names could share. So a variable
qualifies if only its value is ever used. One that views an element must also be dead before any tensor is written to.
Such a variable may still hold a real array at times: `np.asarray` makes a tensor of either.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable

from ndscript.frontend import ir
from ndscript.frontend.ir_walk import Node, bound_by, children, walk
from ndscript.runtime.passes import effects
from ndscript.runtime.passes.facts import tensor_of
from ndscript.runtime.passes.liveness import Liveness, read_by
from ndscript.runtime.passes.recipes.recipe import Recipe
from ndscript.typesys.types import TENSOR

_WRITES = {effects.TENSORS, effects.EVERYTHING}


class Unboxing:
    """`scalar` are the assignments of a scalar, `maybe` their variables, and `always` those that never hold arrays."""

    def __init__(
        self,
        liveness: Liveness,
        fixed: Iterable[ir.Variable],
        parameters: Iterable[ir.Variable],
        recipe_of: Callable[[Node], Recipe | None],
        changes_of: Callable[[list[Node]], effects.Changes],
    ) -> None:
        self.scalar: set[ir.Statement] = set()
        self.maybe: set[ir.Variable] = set()
        self.always: set[ir.Variable] = set()
        nodes = list(walk(liveness.body))
        assignments = [node for node in nodes if type(node) is ir.Assign and node.value.type is TENSOR]
        candidates = [
            node
            for node in assignments
            if tensor_of(node.value).rank == 0 and (recipe := recipe_of(node.value)) and recipe.gives_scalar
        ]
        if not candidates:
            return
        self._groups: dict[ir.Variable, set[ir.Variable]] = {}
        copies = [(node.variable, node.value.variable) for node in assignments if type(node.value) is ir.Load]
        for target, source in copies:
            merged = self._group(target) | self._group(source)
            self._groups.update(dict.fromkeys(merged, merged))
        escaping, boxed = self._uses(nodes, recipe_of)
        escaping.update(fixed)
        boxed |= _live_at_writes(nodes, liveness, changes_of)
        for node in candidates:
            group = self._group(node.variable)
            if group.isdisjoint(escaping) and (type(node.value) is not ir.Subscript or group.isdisjoint(boxed)):
                self.scalar.add(node)
                self.maybe |= group
        others = (node for node in nodes if node not in self.scalar and not _is_copy(node))
        self.always = self.maybe.difference(parameters, *map(bound_by, others))
        while lost := {target for target, source in copies if target in self.always and source not in self.always}:
            self.always -= lost

    def _group(self, variable: ir.Variable) -> set[ir.Variable]:
        """The variables between which values are copied."""
        return self._groups.setdefault(variable, {variable})

    def _uses(
        self, nodes: list[Node], recipe_of: Callable[[Node], Recipe | None]
    ) -> tuple[set[ir.Variable], set[ir.Variable]]:
        """The variables whose memory is used, and those whose value is needed as an array."""
        escaping: set[ir.Variable] = set()
        boxed: set[ir.Variable] = set()
        results = {node.value for node in nodes if type(node) is ir.Return and type(node.value) is ir.Collection}
        for node in nodes:
            loads = [child for child in children(node) if type(child) is ir.Load]
            if not loads or _is_copy(node):
                continue
            if type(node) is ir.Return or node in results:  # Two results that are one tensor must stay one.
                counts = Counter(id(self._group(load.variable)) for load in loads)
                escaping.update(load.variable for load in loads if counts[id(self._group(load.variable))] > 1)
                boxed.update(load.variable for load in loads)
                continue
            recipe = recipe_of(node) if any(tensor_of(load).rank == 0 for load in loads) else None
            for load in loads:
                if isinstance(node, ir.Subscript | ir.SetSubscript) and load is node.tensor:
                    escaping.add(load.variable)
                elif not (recipe and recipe.takes_scalars):
                    reads = isinstance(node, ir.Subscript | ir.SetSubscript) or effects.only_reads(node)
                    (boxed if reads else escaping).add(load.variable)
        return escaping, boxed


def _is_copy(node: Node) -> bool:
    return type(node) is ir.Assign and type(node.value) is ir.Load and node.value.type is TENSOR


def _live_at_writes(
    nodes: list[Node], liveness: Liveness, changes_of: Callable[[list[Node]], effects.Changes]
) -> set[ir.Variable]:
    live = set(liveness.while_waiting)  # Another thread may write.
    for node in nodes:
        if not isinstance(node, ir.Statement | ir.Arm):
            continue
        parts: list[Node] = [child for child in children(node) if isinstance(child, ir.Expression)]
        writes_inside = bool(_WRITES & changes_of(parts)) or type(node) is ir.With or effects.may_run_code(node)
        if writes_inside and node not in liveness.after:  # In the head of an `if` or a loop.
            return set(read_by(nodes))
        if writes_inside or type(node) is ir.SetSubscript:
            live.update(liveness.after[node], read_by(parts) if writes_inside else ())  # type: ignore[index]
    return live
