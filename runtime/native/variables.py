"""A routine's variables, and what becomes of their kinds where paths meet.

A variable has one slot for each kind that it ever holds. Where paths meet, each converts its values to the common kind;
a variable that has none is forgotten, so that the function is refused only if it is read afterwards.
"""

from __future__ import annotations

from collections.abc import Collection, Hashable
from typing import NamedTuple

from ndscript.runtime.native.items import Item, assembled, converted, flattened, kind_of, own, release, retain, settled
from ndscript.runtime.native.kinds import Hopeless, Kind, Knowledge, Unsupported, machine_types, plain
from ndscript.runtime.native.machine.assembly import POINTER
from ndscript.runtime.native.machine.control import Cell, enter, here, jump, label

Kinds = dict[Hashable, Kind]


class Edge(NamedTuple):
    """A path that waits for its jump."""

    block: str
    kinds: Kinds


class Variables:
    def __init__(self, knowledge: Knowledge) -> None:
        self._knowledge = knowledge
        self._slots: dict[Hashable, dict[Kind, list[Cell]]] = {}
        self.kinds: Kinds = {}
        self.is_reached = True

    def _slot(self, variable: Hashable, kind: Kind) -> list[Cell]:
        slots, kind = self._slots.setdefault(variable, {}), plain(kind)
        if kind not in slots:
            slots[kind] = [Cell(part) for part in machine_types(kind)]
        return slots[kind]

    def _held(self, variable: Hashable, kind: Kind) -> Item:
        return assembled(kind, (cell.get() for cell in self._slot(variable, kind)))

    def get(self, variable: Hashable) -> Item:
        if variable not in self.kinds:
            name = getattr(variable, "name", "")
            raise Unsupported(f"the type, rank or dtype of {f'`{name}`' if name else 'a value'} depends on the path")
        return self._held(variable, self.kinds[variable])

    def set(self, variable: Hashable, item: Item) -> None:
        self.kinds[variable] = kind = kind_of(item := settled(item))
        retain(item)
        release(self._held(variable, plain(kind)))
        for cell, part in zip(self._slot(variable, kind), flattened(item)):
            cell.set(part)

    def drop(self, variable: Hashable) -> None:
        self.kinds.pop(variable, None)
        for kind, cells in self._slots.get(variable, {}).items():
            release(self._held(variable, kind))
            for cell in cells:
                if cell.type == POINTER:
                    cell.set(0)

    def drop_all(self) -> None:
        for variable in self._slots:
            self.drop(variable)

    def take(self, variable: Hashable) -> Item:
        """Moves a value from its variable to the innermost scope."""
        if not self.is_reached:
            raise Hopeless
        item = own(retain(self.get(variable)))
        self.drop(variable)
        return item

    def leave(self) -> list[Edge]:
        """Ends the present path, if there is one, for `meet` to continue."""
        edges = [Edge(here(), dict(self.kinds))] if self.is_reached else []
        enter(label())
        self.is_reached = False
        return edges

    def resume(self, block: str, kinds: Kinds) -> None:
        enter(block)
        self.kinds, self.is_reached = dict(kinds), True

    def _common(self, one: Kinds, other: Kinds) -> Kinds:
        joined = ((name, self._knowledge.join(kind, other[name])) for name, kind in one.items() if name in other)
        return {name: kind for name, kind in joined if kind}

    def _lead(self, edge: Edge, block: str, wanted: Kinds) -> None:
        self.resume(*edge)
        for variable, kind in wanted.items():
            if edge.kinds[variable] is not kind and plain(edge.kinds[variable]) != plain(kind):
                self.set(variable, converted(self.get(variable), kind))
        jump(block)

    def meet(self, edges: list[Edge]) -> None:
        self.is_reached = False
        if edges:
            common, block = edges[0].kinds, label()
            for edge in edges[1:]:
                common = self._common(common, edge.kinds)
            for edge in edges:
                self._lead(edge, block, common)
            self.resume(block, common)

    def open_loop(self, site: Hashable, assigned: Collection[Hashable]) -> Edge:
        """Starts the top of a loop, with the kinds that earlier passes found there."""
        (edge,) = self.leave()
        top = {name: plain(kind) if name in assigned else kind for name, kind in edge.kinds.items()}
        top = self._common(top, self._knowledge.settled.get(site, top))
        self._lead(edge, block := label(), top)
        self.resume(block, top)
        return Edge(block, top)

    def close_loop(self, site: Hashable, top: Edge, edges: list[Edge]) -> None:
        common = top.kinds
        for edge in edges:
            common = self._common(common, edge.kinds)
        if common == top.kinds:
            for edge in edges:
                self._lead(edge, *top)
        else:
            self._knowledge.settled[site] = common
            self._knowledge.lessons += 1
        self.is_reached = False
