"""What is known at one point of a function, and how that is joined where paths meet.

Two names are different sizes, unless the script itself has thought otherwise. Where a test shows that `n == m`, one
stands for the other. Where they only may be equal (`n <= m`, or after the `if` has ended), they are *tied*: an error
that goes away once they are equal is not reported.
"""

from collections.abc import Iterable, Mapping
from functools import lru_cache, partial

from ndscript.frontend import ir
from ndscript.frontend.source import Span
from ndscript.typesys.shapes.facts import Attributes, Fact, Items, Maybe, Run, joined, optional, with_sizes
from ndscript.typesys.symbolic import UNKNOWN, Atom, Size, symbol

Values = Mapping[Atom, Size]
_MOST_TIES = 32


class Derived(frozenset[Atom]):
    """The fact of a number that was worked out from these names in a way that is not followed, such as `n / 2`."""


class State:
    __slots__ = ("assumed", "facts", "origins", "sure", "ties")

    def __init__(self) -> None:
        self.facts: dict[ir.Variable, Fact] = {}
        self.origins: dict[ir.Variable, Span] = {}
        self.assumed: Values = {}  # Applied as a variable is read. Never changed, only replaced.
        self.ties: tuple[tuple[Atom, Size], ...] = ()
        self.sure = True  # In a loop: whether the loop, once it is entered, must come here in this state.

    def copy(self) -> "State":
        duplicate = State.__new__(State)
        duplicate.facts, duplicate.origins = self.facts.copy(), self.origins.copy()
        duplicate.assumed, duplicate.ties, duplicate.sure = self.assumed, self.ties, self.sure
        return duplicate

    def read(self, variable: ir.Variable) -> Fact:
        fact = self.facts.get(variable, UNKNOWN)
        return with_sizes(fact, self.assumed) if self.assumed else fact

    def write(self, variable: ir.Variable, fact: Fact, origin: Span | None = None) -> None:
        if fact is UNKNOWN:
            self.facts.pop(variable, None)
            self.origins.pop(variable, None)
            return
        self.facts[variable] = fact
        if origin is not None:
            self.origins[variable] = origin

    def assume(self, name: Atom, value: Size) -> None:
        earlier = {known: with_sizes(size, {name: value}) for known, size in self.assumed.items()}
        self.assumed = {name: value, **earlier}

    def loosen(self, names: Iterable[Atom]) -> None:
        """The names have met a condition that we cannot solve, so they may now equal anything."""
        for name in names:
            if name.kind == "rigid":
                self.assume(name, symbol(name.text, rigid=False))

    def tie(self, pairs: Iterable[tuple[Atom, Size]]) -> None:
        ties = tuple(dict.fromkeys([*self.ties, *(pair for pair in pairs if pair[0].kind == "rigid")]))
        self.ties = ties[-_MOST_TIES:]
        self.loosen(name for name, _ in ties[:-_MOST_TIES])

    def alternatives(self) -> list[Values]:
        """The ways in which tied sizes may be equal: each tie alone, and all together."""
        return _alternatives(self.ties)

    def forget_lists(self, only_shared: bool = True) -> None:
        for variable, fact in list(self.facts.items()):
            if type(fact) in (Items, Maybe, Attributes):
                self.write(variable, without_lists(fact) if only_shared or type(fact) is Attributes else UNKNOWN)


@lru_cache(maxsize=64)
def _alternatives(ties: tuple[tuple[Atom, Size], ...]) -> list[Values]:
    together = State()
    for name, value in ties:
        together.assume(name, with_sizes(value, together.assumed))
    return [*({name: value} for name, value in ties), *[together.assumed] * (len(ties) > 1)]


def without_lists(fact: Fact) -> Fact:
    """What is left of `fact` once any list that has a second name, or any object, may have changed."""
    if type(fact) is Attributes:
        kept = ((name, without_lists(held)) for name, held in fact.known if name not in fact.changeable)
        return Attributes(tuple(kept), fact.changeable)
    if type(fact) is Run:
        return Run(fact.name, without_lists(fact.each))
    if type(fact) is Items:
        return UNKNOWN if fact.shared else Items(tuple(map(without_lists, fact.items)))
    return optional(without_lists(fact.value)) if type(fact) is Maybe else fact


def shared(fact: Fact) -> Fact:
    if type(fact) is Maybe:
        return Maybe(shared(fact.value))
    return Items(fact.items, True) if type(fact) is Items and not fact.shared else fact


def _reconciled(first: Values, second: Values, one: Size, other: Size) -> Size:
    """After `if n != m: x = resized(x, n)`, the size is `n` on both paths."""
    if first and with_sizes(other, first) == with_sizes(one, first):
        return other
    return one if second and with_sizes(one, second) == with_sizes(other, second) else UNKNOWN


def joined_on_paths(one: Fact, first: State, other: Fact, second: State) -> Fact:
    if type(one) is Derived or type(other) is Derived:
        return Derived(frozenset().union(*(fact for fact in (one, other) if type(fact) is Derived)))
    reconciled = partial(_reconciled, first.assumed, second.assumed) if first.assumed != second.assumed else None
    return joined(one, other, reconciled)


def merged(first: State | None, second: State | None) -> State | None:
    """None is a path that does not arrive. Neither state is changed, though one may be returned."""
    if first is None or second is None:
        return first or second
    merger = State()
    facts, theirs = merger.facts, second.facts
    for variable, fact in first.facts.items():
        other = theirs.get(variable, UNKNOWN)
        if fact is other or (fact := joined_on_paths(fact, first, other, second)) is not UNKNOWN:
            facts[variable] = fact
    merger.origins = {variable: span for variable, span in first.origins.items() if variable in facts}
    merger.sure, merger.assumed, merger.ties = first.sure and second.sure, first.assumed, first.ties
    if first.assumed != second.assumed or first.ties != second.ties:
        merger.assumed = {name: value for name, value in first.assumed.items() if second.assumed.get(name) == value}
        dropped = (pair for side in (first, second) for pair in side.assumed.items() if pair[0] not in merger.assumed)
        merger.tie([*second.ties, *dropped])
    return merger
