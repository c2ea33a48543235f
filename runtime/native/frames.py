"""One function's values while it is translated, and who owns them.

A value that is used once, before anything could change or free what it is made of, is a *temporary*: it is borrowed,
and may be a formula that is not computed yet. Any other is *held*, with a reference of its own, while it is live.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ndscript.frontend import ir
from ndscript.runtime.mir import flow, nodes
from ndscript.runtime.mir.liveness import Live, Liveness
from ndscript.runtime.mir.nodes import Block, Function, Operation, Value, walk
from ndscript.runtime.native.items import Item, Reference, assembled, converted, flattened, kind_of, release
from ndscript.runtime.native.kinds import Kind, Knowledge, Unsupported, machine_types, plain
from ndscript.runtime.native.machine.control import Cell, enter, here, jump, label
from ndscript.runtime.passes import effects


class Analysis:
    """What every pass over one function needs."""

    def __init__(self, function: Function) -> None:
        self.liveness = liveness = Liveness(function)
        operations = [each for each in walk(function.body.operations) if type(each) is not nodes.Cast or each.checked]
        self._uses = Counter(liveness.origin(operand) for each in operations for operand in each.operands)
        self.only_use: dict[Value, Operation] = {}  # Where that is in the block that makes the value.
        self.temporaries: set[Value] = set()
        self.own_variables = {variable for each in operations for variable in flow.variables_of(each)}
        self.own_variables.difference_update(function.source.captures)
        for block in (function.body, *(block for each in operations for block in each.blocks)):
            self._survey(block)

    def is_drained(self, iterator: Value) -> bool:
        """Whether all its items are drawn before anything else is done, so that a list serves as well."""
        use = self.only_use.get(iterator)
        return iterator in self.temporaries and type(use) is nodes.Apply and use.operator.traits.drains

    def _survey(self, block: Block) -> None:
        unused, undisturbed = set[Value](), set[Value]()
        for operation in block.operations:
            if type(operation) is nodes.Cast and not operation.checked:
                continue
            for value in unused.intersection(map(self.liveness.origin, operation.operands)):
                self.only_use[value] = operation
                self.temporaries.update({value} & undisturbed)
            if operation.blocks or isinstance(operation, nodes.Call | nodes.Write) or effects.own_changes(operation):
                undisturbed.clear()
            once = [result for result in operation.results if self._uses[result] == 1]
            unused.update(once)
            undisturbed.update(once if len(operation.results) == 1 and not operation.blocks else ())


class Edge(NamedTuple):
    """A path that waits for its jump, and has a reference to each item that it brings."""

    block: str
    items: list[Item]


def leave(items: list[Item]) -> Edge:
    edge = Edge(here(), items)
    enter(label())
    return edge


class Junction:
    """A place where paths meet, with a slot for each item that they bring."""

    def __init__(self, kinds: Sequence[Kind]) -> None:
        self.kinds, self._block = kinds, label()
        self._cells = [[Cell(part) for part in machine_types(kind)] for kind in kinds]

    def lead(self, edges: Iterable[Edge]) -> None:
        for edge in edges:
            enter(edge.block)
            for item, kind, cells in zip(edge.items, self.kinds, self._cells):
                for cell, part in zip(cells, flattened(converted(item, kind))):
                    cell.set(part)
            jump(self._block)

    def enter(self) -> list[Item]:
        enter(self._block)
        return [assembled(kind, (cell.get() for cell in cells)) for kind, cells in zip(self.kinds, self._cells)]


def common_kinds(knowledge: Knowledge, targets: Sequence[Value], paths: Iterable[Sequence[Kind]]) -> list[Kind]:
    found = []
    for target, kinds in zip(targets, zip(*paths)):
        if (kind := knowledge.join_all(kinds)) is None:
            name = f"`{target.name}`" if target.name else "a value"
            raise Unsupported(f"the type, rank or dtype of {name} depends on the path")
        found.append(kind)
    return found


def kinds_of(edges: Iterable[Edge]) -> list[list[Kind]]:
    return [list(map(kind_of, edge.items)) for edge in edges]


def meet(knowledge: Knowledge, targets: Sequence[Value], edges: list[Edge]) -> list[Item] | None:
    """Goes on from where the edges come together, if there are any."""
    if len(edges) < 2:
        enter(edges[0].block if edges else label())
        return edges[0].items if edges else None
    junction = Junction(common_kinds(knowledge, targets, kinds_of(edges)))
    junction.lead(edges)
    return junction.enter()


@dataclass
class Jumps:
    depth: int  # Of `Frame.entered`, in the loop's body.
    breaks: list[Edge] = field(default_factory=list)
    continues: list[Edge] = field(default_factory=list)


@dataclass
class Frame:
    function: Function
    analysis: Analysis
    path: tuple[Hashable, ...]
    on_return: Callable[[Item], Item] = lambda item: item
    yielded: Reference | None = None  # The list that takes a generator's items.
    items: dict[Value, Item] = field(default_factory=dict)
    held: dict[Value, None] = field(default_factory=dict)
    borrowed: set[Value] = field(default_factory=set)  # The temporaries that have not been used yet.
    variables: dict[ir.Variable, tuple[Kind, list[Cell]]] = field(default_factory=dict)
    entered: list[Item] = field(default_factory=list)  # The managers of `with`s, and what loops go through.
    loops: list[Jumps] = field(default_factory=list)
    returns: list[Edge] = field(default_factory=list)

    def release_all_but(self, live: Live) -> None:
        for value in [value for value in self.held if value not in live]:
            release(self.items[value])
            del self.held[value]

    def slot(self, variable: ir.Variable, kind: Kind) -> list[Cell]:
        if variable not in self.variables or plain(self.variables[variable][0]) != plain(kind):
            self.variables[variable] = kind, [Cell(part) for part in machine_types(kind)]
        return self.variables[variable][1]

    def clear_variables(self) -> None:
        for kind, cells in self.variables.values():
            release(assembled(kind, (cell.get() for cell in cells)))
            for cell in cells:
                cell.set(0)
