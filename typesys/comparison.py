"""What is certain about two sizes.

Rigid names are in general position: at least 1, and unrelated to each other and to any number. Whether one is divisible
is not known, nor which operand a `min` or a `max` gives. Of a size with a loose name, nothing is certain.
"""

import itertools
from collections.abc import Iterator, Mapping
from functools import lru_cache
from math import prod
from typing import Any

from ndscript.typesys.symbolic import UNKNOWN, Atom, Size, exact_quotient, from_terms, names_in, terms_of

_SMALL, _LARGE = (1, 2, 5), (10**6 + 3, 10**20 + 39)
_MOST_CHOICES = 4


def is_rigid(size: Size) -> bool:
    """Whether `size` depends on nothing but the names in annotations."""
    return isinstance(size, int) or (size is not UNKNOWN and all(name.kind == "rigid" for name in size.names))


def differs(one: Size, other: Size) -> bool:
    if isinstance(one, int) and isinstance(other, int):
        return one != other
    return one != other and is_rigid(one) and is_rigid(other) and _never_zero(one - other)


def at_most(one: Size, other: Size) -> bool:
    gap = other - one
    return gap >= 0 if isinstance(gap, int) else _never_negative(gap, _SMALL + _LARGE)


def exceeds(one: Size, other: Size) -> bool:
    return is_rigid(one) and is_rigid(other) and at_most(other + 1, one)


def sign(size: Size) -> int | None:
    """1 for a size that is not negative once its names are large, such as `t-2`, and -1 for the opposite."""
    if isinstance(size, int):
        return -1 if size < 0 else 1
    return 1 if _never_negative(size, _LARGE) else -1 if _never_negative(-size - 1, _LARGE) else None


def solutions(gap: Size) -> Iterator[tuple[Atom, int, Size]]:
    """The ways to solve `gap == 0`, loose names first: a name, its factor in `gap`, and the value that it must have."""
    found = [(monomial[0], factor) for monomial, factor in terms_of(gap).items() if len(monomial) == 1]
    for name, factor in sorted(found, key=lambda term: term[0].kind != "loose"):
        rest = from_terms({(name,): factor}) - gap
        if not name.operands and name not in names_in(rest) and (value := exact_quotient(rest, factor)) is not None:
            yield name, factor, value


@lru_cache(maxsize=4096)
def _never_negative(size: Size, samples: tuple[int, ...]) -> bool:
    names = names_in(size)
    if not is_rigid(size):
        return False
    if all(factor > 0 and not any(atom.operands for atom in monomial) for monomial, factor in terms_of(size).items()):
        return True
    # Sizes are of low degree, so their extremes lie where each name is very small or very large.
    points = itertools.product(samples, repeat=len(names))
    try:
        return len(names) <= 3 and all(_value(size, dict(zip(names, point))) >= 0 for point in points)
    except ZeroDivisionError:
        return False


def _value(size: Size, values: Mapping[Atom, int]) -> int:
    def of_atom(atom: Atom) -> int:
        if not atom.operands:
            return values[atom]
        one, other = (_value(operand, values) for operand in atom.operands)
        return one // other if atom.kind == "//" else min(one, other) if atom.kind == "min" else max(one, other)

    return sum(factor * prod(map(of_atom, monomial)) for monomial, factor in terms_of(size).items())


def _compound_atoms(size: Size) -> set[Atom]:
    found = {atom for monomial in terms_of(size) for atom in monomial if atom.operands}
    return found.union(*(_compound_atoms(operand) for atom in found for operand in atom.operands))


@lru_cache(maxsize=4096)
def _never_zero(gap: Size) -> bool:
    if gap is UNKNOWN or gap == 0:
        return False
    compound = _compound_atoms(gap)
    if not compound:
        return True
    choices = [atom for atom in compound if atom.kind != "//"]
    if len(choices) > _MOST_CHOICES:
        return False
    # Large and unrelated values, so that only an identity lets the formula come near zero.
    values = {name: 10**9 + pow(7919, 5 + index, 10**9 + 7) for index, name in enumerate(sorted(names_in(gap)))}
    try:
        picks = itertools.product((0, 1), repeat=len(choices))
        ranges = (_bounds(gap, values, dict(zip(choices, picked))) for picked in picks)
        return not any(low <= 0 <= high for low, high in ranges)
    except ZeroDivisionError:
        return False


def _bounds(size: Size, values: Mapping[Atom, int], picked: Mapping[Atom, int]) -> tuple[Any, Any]:
    """The least and greatest value of `size`, as fractions, if every division in it may leave any remainder."""
    from fractions import Fraction

    def of_atom(atom: Atom) -> tuple[Any, ...]:
        if not atom.operands:
            return (values[atom],)
        if atom.kind != "//":
            return _bounds(atom.operands[picked[atom]], values, picked)
        dividends, divisors = (_bounds(operand, values, picked) for operand in atom.operands)
        if divisors[0] <= 0:
            raise ZeroDivisionError
        return tuple(
            Fraction(top - left) / bottom for top in dividends for bottom in divisors for left in (0, bottom - 1)
        )

    low = high = 0
    for monomial, factor in terms_of(size).items():
        least = greatest = factor
        for atom in monomial:
            corners = [end * value for value in of_atom(atom) for end in (least, greatest)]
            least, greatest = min(corners), max(corners)
        low, high = low + least, high + greatest
    return low, high
