"""Working a tensor out once, where the script does so again with the same operands.

The second use gets the very tensor that the first did, so this is only for those that nothing writes to or keeps. What
a loop does not change is worked out in the first round that needs it: any error then comes just where it did before.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable
from typing import Any

from ndscript.frontend import ir
from ndscript.frontend.ir_walk import bound_by, children, walk
from ndscript.runtime.emit.nodes import Known
from ndscript.runtime.passes import effects
from ndscript.runtime.passes.aliases import OUTSIDE, Aliases
from ndscript.runtime.passes.blocks import with_blocks
from ndscript.runtime.passes.chains import LARGE
from ndscript.runtime.passes.facts import LITERALS, count_in, known, noted, tensor_of
from ndscript.typesys.shapes.facts import Items
from ndscript.typesys.types import ANY, BOOL, FLOAT, INT, NONE, TENSOR

_MOST_READY = 24  # Each is looked at again at every statement.
_PARTS = (ir.Collection, ir.Slice, ir.Subscript)


class _UnsharedError(Exception):
    pass


class _Sharing:
    def __init__(
        self, body: ir.Body, outside: set[ir.Variable], shared: set[ir.Variable], known: effects.Effects, is_small: bool
    ) -> None:
        nodes, self._is_small = list(walk(body)), is_small
        self._aliases, self._effects, self._shared = Aliases(body, outside | shared), known, shared
        self._assignments = Counter([*outside, *shared, *(variable for node in nodes for variable in bound_by(node))])
        self._unshared = self._aliases.written_by(nodes, known) | {OUTSIDE}
        self._twins: dict[ir.Variable, ir.Variable] = {}

    def _key(self, node: Any) -> Any:
        """Equal for expressions that give the same, as long as their variables and tensors stay as they are."""
        if type(node) is ir.Load and node.type in (TENSOR, INT, FLOAT, BOOL) and node.variable not in self._shared:
            return self._twins.get(node.variable, node.variable)
        if isinstance(node, ir.Constant) and (type(node.value) in LITERALS or node.value is ...):
            return repr(node.value)
        if isinstance(node, ir.Constant) and type(fact := known(node)) is Items:
            if all(type(item) in LITERALS for item in fact.items):
                return repr(fact.items)
        if type(node) is Known and isinstance(node.value, str):
            return node.value
        is_pure = effects.only_reads(node) or effects.is_view(node) or effects.is_conversion(node)
        if type(node) in _PARTS or (type(node) is ir.OperatorCall and (is_pure or effects.is_total(node))):
            return getattr(node, "operator", type(node)), *map(self._key, children(node))
        raise _UnsharedError

    def _candidate(self, statement: ir.Statement) -> Any:
        """The key of a tensor that may be shared, or None."""
        if type(statement) is not ir.Assign or type(value := statement.value) not in (ir.OperatorCall, ir.Subscript):
            return None
        fact, count = tensor_of(value), count_in(tensor_of(value))
        if value.type is not TENSOR or not fact.rank or not (self._is_small if count is None else count <= LARGE):
            return None
        if self._assignments[statement.variable] != 1 or self._effects.of_node(value):
            return None
        if not effects.is_view(value) and self._aliases.family(statement.variable) in self._unshared:
            return None
        try:
            return self._key(value)
        except _UnsharedError:
            return None

    def _upset_by(self, statement: ir.Statement) -> tuple[set[ir.Variable], set[ir.Variable]]:
        """The variables that it assigns, and the families that it writes to."""
        nodes = list(walk([statement]))
        written = self._aliases.written_by(nodes, self._effects)
        written.update([OUTSIDE] * any(map(effects.may_wait, nodes)))  # By another thread.
        return set[ir.Variable]().union(*map(bound_by, nodes)), written

    def _depends(self, value: ir.Expression, assigned: set[ir.Variable], written: set[ir.Variable]) -> bool:
        loads = [node for node in walk([value]) if type(node) is ir.Load]
        read = {name for load in loads for name in (load.variable, self._twins.get(load.variable))}
        families = (self._aliases.family(load.variable) for load in loads if load.type is TENSOR)
        return not (read.isdisjoint(assigned) and written.isdisjoint(families))

    def block(self, body: ir.Body) -> ir.Body:
        made: ir.Body = []
        ready: dict[Hashable, ir.Assign] = {}
        for statement in body:
            if (key := self._candidate(statement)) is not None and type(statement) is ir.Assign:
                if (earlier := ready.setdefault(key, statement)) is not statement:
                    self._twins[statement.variable] = earlier.variable
                    twin = noted(ir.Load(TENSOR, statement.span, earlier.variable), known(earlier.value))
                    if not effects.is_view(earlier.value):  # `is` could tell, and a view costs little.
                        statement = ir.Assign(statement.span, statement.variable, twin)
                if len(ready) > _MOST_READY:
                    del ready[next(iter(ready))]
                made.append(statement)
                continue
            if ready:
                upset = self._upset_by(statement)
                ready = {key: earlier for key, earlier in ready.items() if not self._depends(earlier.value, *upset)}
            statement = with_blocks(statement, self.block)
            made += self._loop(statement) if isinstance(statement, ir.For | ir.While) else [statement]
        return made

    def _loop(self, loop: Any) -> ir.Body:
        assigned, written = self._upset_by(loop)
        ahead: ir.Body = []
        kept: ir.Body = []
        for statement in loop.body:
            is_twin = type(statement) is ir.Assign and statement.variable in self._twins
            if (is_twin or self._candidate(statement)) and not self._depends(statement.value, assigned, written):
                span, variable = statement.span, statement.variable
                assigned.remove(variable)
                if not is_twin and not effects.is_view(statement.value):  # `hoisting` moves those.
                    ahead.append(ir.Assign(span, variable, ir.Constant(NONE, span, None)))
                    is_missing = ir.IsInstance(BOOL, span, ir.Load(ANY, span, variable), NONE)
                    statement = ir.If(span, [ir.Arm(is_missing, [statement])], [])
            kept.append(statement)
        loop.body = kept
        return [*ahead, loop]


def shared_out(
    function: ir.Function, body: ir.Body, shared: set[ir.Variable], known: effects.Effects, is_small: bool
) -> ir.Body:
    """A shared tensor is held for longer. `is_small` says that one of unknown size may be."""
    parameters = {parameter.variable for parameter in function.parameters}
    return _Sharing(body, parameters, shared, known, is_small).block(body)
