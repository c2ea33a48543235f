"""What is known at one point of a function: of its variables, of the lists it has made, and of objects' attributes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from ndscript.frontend import ir
from ndscript.runtime.passes.effects import FLAGS, SHARED, Changes, affects
from ndscript.runtime.passes.facts import LITERALS, NOTHING, Contents, Lent, Listed, Made, Stream, each_of, joined
from ndscript.typesys.shapes.facts import Fact, Items
from ndscript.typesys.symbolic import UNKNOWN
from ndscript.typesys.types import Type

ANY_CONTENTS = Contents(None, UNKNOWN)


def _is_flag(fact: Fact) -> bool:
    return type(fact) in LITERALS or (type(fact) is Items and any(map(_is_flag, fact.items)))


class Value:
    """Variables that have the same `Value` hold the same object, so any of them can be read from its `home`."""

    __slots__ = ("fact", "home", "parts")

    def __init__(self, fact: Fact, home: ir.Variable | None, parts: Sequence[Value | None] = ()) -> None:
        self.fact, self.home = fact, home
        self.parts = parts  # The items of a tuple that was just put together.


class State:
    def __init__(self) -> None:
        self.values: dict[ir.Variable, Value] = {}
        # By their type and their site. An attribute of the objects from one site is kept alike, by its name.
        self.lists: dict[tuple[Type | str, Any], Contents] = {}
        self.attributes: dict[tuple[str, int], Fact] = {}  # Those assigned so far, by name and the owner's `id`.
        self.changes: Changes = set()  # What may no longer be as it was before the call, besides `attributes`.

    def copy(self) -> State:
        made = State()
        made.values, made.lists = self.values.copy(), self.lists.copy()
        made.attributes, made.changes = self.attributes.copy(), self.changes.copy()
        return made

    def has_changed(self, what: Type | str) -> bool:
        return affects(self.changes, what)

    def still_true(self, fact: Fact) -> Fact:
        """What is left of a fact about a place that the host can write to."""
        if SHARED in self.changes or (FLAGS in self.changes and _is_flag(fact)):
            return UNKNOWN
        return fact

    def suffer(self, changes: Changes) -> None:
        """Forgets whatever `changes` may have made untrue."""
        if changes:
            self.changes |= changes
            stale = {what for what in {key[0] for key in (*self.lists, *self.attributes)} if affects(changes, what)}
            self.lists.update({key: ANY_CONTENTS for key in self.lists if key[0] in stale})
            self.attributes.update({key: UNKNOWN for key in self.attributes if key[0] in stale})

    def forget(self, variables: Iterable[ir.Variable]) -> None:
        self.values.update({variable: Value(UNKNOWN, None) for variable in variables})

    def contents(self, fact: Fact) -> Contents:
        """Of a list or a tuple."""
        if type(fact) is Listed:
            found: Contents = each_of(tuple(self.lists.get((fact.type, site), ANY_CONTENTS) for site in fact.sites))
            return found
        if type(fact) is Lent and not self.has_changed(fact.type) and SHARED not in self.changes:
            items, each = fact.contents
            return Contents(items and tuple(map(self.still_true, items)), self.still_true(each))
        return Contents(fact.items, each_of(fact.items)) if type(fact) is Items else ANY_CONTENTS

    def attribute(self, owner: Made, name: str) -> Fact:
        fact = each_of(tuple(self.lists.get((name, site), ANY_CONTENTS).each for site in owner.sites))
        return UNKNOWN if fact is NOTHING else fact

    def item(self, fact: Fact) -> Fact:
        """What a loop over an iterable gets."""
        if type(fact) is not Stream:
            return self.contents(fact).each
        items = tuple(map(self.item, fact.sources))
        if items and all(item is NOTHING for item in items):
            return NOTHING
        items = tuple(UNKNOWN if item is NOTHING else item for item in items)
        return {"enumerate": Items((UNKNOWN, *items)), "zip": Items(items)}.get(fact.kind, UNKNOWN)

    def store(self, type_: Type | str, site: object, contents: Contents) -> None:
        """A site stands for every list that was made there, so what was true of the others must stay true."""
        self.lists[type_, site] = joined(self.lists.get((type_, site), NOTHING), contents)

    def absorb(self, other: State) -> bool:
        """Keeps only what `other` knows too. Tells whether a fact was lost that earlier code may have used."""
        lost = not other.changes <= self.changes
        self.changes |= other.changes
        for variable, value in self.values.items():
            if (theirs := other.values.get(variable, value)) is not value:
                fact = joined(value.fact, theirs.fact)
                lost |= fact is not value.fact
                self.values[variable] = Value(fact, variable)
        # A variable that only one path assigns is never read afterwards.
        for key, contents in other.lists.items():
            mine = self.lists.get(key, NOTHING)
            self.lists[key] = joined(mine, contents)
            lost |= mine is not NOTHING and self.lists[key] is not mine
        for place in self.attributes.keys() | other.attributes.keys():
            fact = self.attributes.get(place, NOTHING)
            both = place in self.attributes and place in other.attributes
            self.attributes[place] = joined(fact, other.attributes[place]) if both else UNKNOWN
            lost |= self.attributes[place] is not fact
        return lost
