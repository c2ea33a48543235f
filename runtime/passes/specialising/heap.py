"""What is known at one point of a function of all that can change: lists, attributes and variables."""

from __future__ import annotations

from typing import Any

from ndscript.runtime.dispatch.traits import Role
from ndscript.runtime.mir.facts import LITERALS, NOTHING, Contents, Lent, Listed, Made, Stream, each_of, joined
from ndscript.runtime.passes.effects import FLAGS, SHARED, Changes, affects
from ndscript.typesys.shapes.facts import Fact, Items
from ndscript.typesys.symbolic import UNKNOWN
from ndscript.typesys.types import Type

ANY_CONTENTS = Contents(None, UNKNOWN)


def _is_flag(fact: Fact) -> bool:
    return type(fact) in LITERALS or (type(fact) is Items and any(map(_is_flag, fact.items)))


class Heap:
    def __init__(self) -> None:
        # By their type and their site. An attribute of the objects from one site is kept alike, by its name.
        self.lists: dict[tuple[Type | str, Any], Contents] = {}
        # What has been assigned so far: an attribute by its name and the owner's `id`, and a variable by itself.
        self.places: dict[tuple[object, int], Fact] = {}
        self.changes: Changes = set()  # What may no longer be as it was before the call, besides `places`.

    def copy(self) -> Heap:
        result = Heap()
        result.lists, result.places, result.changes = self.lists.copy(), self.places.copy(), self.changes.copy()
        return result

    def has_changed(self, what: Type | str) -> bool:
        return affects(self.changes, what)

    def still_true(self, fact: Fact) -> Fact:
        """What is left of a fact about a place that the host can write to."""
        return UNKNOWN if SHARED in self.changes or (FLAGS in self.changes and _is_flag(fact)) else fact

    def invalidate(self, changes: Changes) -> None:
        """Forgets whatever `changes` may have made untrue."""
        self.changes |= changes
        stale = {what for what in {key[0] for key in (*self.lists, *self.places)} if affects(changes, what)}
        self.lists.update({key: ANY_CONTENTS for key in self.lists if key[0] in stale})
        self.places.update({key: UNKNOWN for key in self.places if key[0] in stale})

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
        return {Role.ENUMERATE: Items((UNKNOWN, *items)), Role.ZIP: Items(items)}.get(fact.kind, UNKNOWN)

    def store(self, type_: Type | str, site: object, contents: Contents) -> None:
        """A site stands for every list that was made there, so what was true of the others must stay true."""
        self.lists[type_, site] = joined(self.lists.get((type_, site), NOTHING), contents)

    def join(self, other: Heap) -> bool:
        """Keeps only what `other` knows too. Tells whether a fact was lost that earlier code may have used."""
        lost = not other.changes <= self.changes
        self.changes |= other.changes
        for key, contents in other.lists.items():
            mine = self.lists.get(key, NOTHING)
            self.lists[key] = joined(mine, contents)
            lost |= mine is not NOTHING and self.lists[key] is not mine
        for place in self.places.keys() | other.places.keys():
            fact = self.places.get(place, NOTHING)
            both = place in self.places and place in other.places
            self.places[place] = joined(fact, other.places[place]) if both else UNKNOWN
            lost |= self.places[place] is not fact
        return lost
