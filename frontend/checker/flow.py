"""What is known of each variable at one point of a function, and how that merges where paths meet.

There is one table, and a trail of what was overwritten in it. A branch is checked, its changes are read off the trail,
and the table is wound back. So the cost of an `if` follows what it assigns, not how many variables there are.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

from ndscript.frontend import ir
from ndscript.frontend.source import Span
from ndscript.typesys.relations import common_type, is_subtype
from ndscript.typesys.types import ERROR, FLOAT, INT, NUMBER, TENSOR, TupleType, Type, UnionType, VariadicTupleType

# A variable, or a chain of attributes that starts at one: (variable, "a", "b") for `variable.a.b`.
Place = ir.Variable | tuple[Any, ...]
NUMBER_OR_TENSOR = UnionType([NUMBER, TENSOR])  # See `totals`.


class Binding(NamedTuple):
    type: Type
    wide: Type  # What was declared, or what it was before a test narrowed it.
    span: Span  # Where it got this type.
    depth: int = 0  # How many blocks were open when it was first assigned.
    problem: Literal["unassigned", "declared", "deleted", "conflict"] | None = (
        None  # Reported only if the variable is read.
    )
    rival: Binding | None = None  # The other side of a conflict.
    meaning: Any = None  # What the name stands for, where the checker knows: a module, a class, a nested function.
    origin: Literal["annotated", "unannotated", "shape", "power"] | None = None
    just_declared: bool = False  # Neither a test nor an assignment has touched it since its annotation.

    @property
    def is_static(self) -> bool:
        """Whether the name has only a meaning, and no value at run time."""
        return self.type is ERROR and self.meaning is not None


# A place mapped to None is forgotten. In place of the whole table, None says that the path cannot be reached.
Changes = dict[Place, Binding | None]


def _grown(start: Type, end: Type) -> Type | None:
    """`t = ()` and then `t += (x,)` make a tuple of any length."""
    if isinstance(start, TupleType) and not start.parts and isinstance(end, TupleType) and len(set(end.parts)) == 1:
        return VariadicTupleType(end.parts[0])
    return None


def either(one: Type, other: Type) -> Type | None:
    """The type of what is a number on one path and a tensor on the other."""
    is_mixed = TENSOR in (one, other) and (one in (INT, FLOAT, NUMBER) or other in (INT, FLOAT, NUMBER))
    return NUMBER_OR_TENSOR if is_mixed else None


def _merge(one: Binding, other: Binding) -> Binding:
    if one.problem or other.problem:
        return one if one.problem else other
    joined = common_type(one.type, other.type) or _grown(one.type, other.type) or _grown(other.type, one.type)
    wide = one.wide if is_subtype(other.wide, one.wide) else other.wide
    if joined is None and is_subtype(one.type, wide) and is_subtype(other.type, wide):
        joined = UnionType([one.type, other.type])
    joined = joined or either(one.type, other.type)
    if joined is None or (one.meaning != other.meaning and (one.is_static or other.is_static)):
        return one._replace(problem="conflict", rival=other)
    return one._replace(
        type=joined,
        wide=wide if joined is not ERROR and is_subtype(joined, wide) else joined,
        meaning=one.meaning if one.meaning == other.meaning else None,
        origin=one.origin if one.origin == other.origin else None,
    )


class Flow:
    def __init__(self) -> None:
        self.bindings: dict[Place, Binding] = {}
        self.reachable = True
        self.watchers: list[list[Changes]] = []  # For each open `try`, every change made in it so far.
        self._trail: list[tuple[Place, Binding | None]] = []
        self._attributes: set[tuple[Any, ...]] = set()

    def set(self, place: Place, binding: Binding | None) -> None:
        self._trail.append((place, self.bindings.get(place)))
        self._store(place, binding)
        for watcher in self.watchers:
            watcher.append({place: binding})

    def _store(self, place: Place, binding: Binding | None) -> None:
        if binding is None:
            self.bindings.pop(place, None)
        else:
            self.bindings[place] = binding
        if type(place) is tuple:
            (self._attributes.discard if binding is None else self._attributes.add)(place)

    def forget_attributes(self, affected: Callable[[tuple[Any, ...]], bool]) -> None:
        for place in [place for place in self._attributes if affected(place)] if self._attributes else ():
            self.set(place, None)

    def mark(self) -> int:
        return len(self._trail)

    def since(self, mark: int, then: Changes | None = {}) -> Changes | None:  # noqa: B006  # It is never changed.
        """The way from the state at `mark` to the present one, followed by `then`."""
        if not self.reachable or then is None:
            return None
        return {place: self.bindings.get(place) for place, _ in self._trail[mark:]} | then

    def rewind(self, mark: int) -> None:
        while len(self._trail) > mark:
            self._store(*self._trail.pop())
        self.reachable = True

    def apply(self, changes: Changes | None) -> None:
        self.reachable = changes is not None
        for place, binding in changes.items() if changes else ():
            self.set(place, binding)

    def merged(self, paths: Sequence[Changes | None]) -> Changes | None:
        """The changes that hold whichever of `paths`, all starting from the present state, was taken."""
        live = [path for path in paths if path is not None]
        if len(live) < 2:
            return live[0] if live else None
        gathered: dict[Place, list[Binding | None]] = {}
        for path in live:
            for place, binding in path.items():
                gathered.setdefault(place, []).append(binding)
        result: Changes = {}
        for place, found in gathered.items():
            if len(found) < len(live):
                found.insert(0, self.bindings.get(place))
            present = [binding for binding in found if binding is not None]
            if len(present) < len(found):
                forgotten = type(place) is tuple or not present
                result[place] = None if forgotten else present[0]._replace(problem=present[0].problem or "unassigned")
                continue
            merged = present[0]
            for binding in present[1:]:
                merged = merged if binding is merged else _merge(merged, binding)
            result[place] = merged
        return result
