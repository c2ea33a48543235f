"""Sizes that are known as arithmetic on names, such as `2*d` or `(h+1)//2`.

A size is an int or a `Symbolic`: a polynomial, in one canonical form, over names, quotients, minima and maxima. Both
take `+ - * // %`, so a shape rule is ordinary arithmetic and serves for real arrays too. `UNKNOWN` absorbs all that it
meets, and also stands in for a formula that has grown too large.

A name from an annotation is *rigid*: it stands for any size, so code that needs `n` to equal `m`, or 3, is wrong. Any
other name, such as that of an int parameter, stands for one value that we do not know, and may equal anything.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import lru_cache
from math import gcd
from typing import Literal, NamedTuple, TypeAlias

_LONGEST_FORMULA = 200  # In characters. It bounds the terms, the degree and the nesting at once.
_LARGEST = 2**63


class Atom(NamedTuple):
    """A factor that arithmetic cannot take apart."""

    text: str
    kind: Literal["rigid", "loose", "//", "min", "max"]
    operands: tuple[Size, ...] = ()


Monomial: TypeAlias = tuple[Atom, ...]
_Terms: TypeAlias = dict[Monomial, int]


class Symbolic:
    """A size that is no plain number. `==` compares formulas; `typesys.comparison` compares what they stand for."""

    __slots__ = ("atom", "names", "terms", "text")

    def __init__(self, terms: _Terms, text: str, names: frozenset[Atom]) -> None:
        self.terms = terms
        self.text = text
        self.names = names  # At any depth.
        self.atom = next((factors[0] for factors in terms if len(factors) == 1 and terms == {factors: 1}), None)

    def __repr__(self) -> str:
        return self.text

    def __eq__(self, other: object) -> bool:
        return self is other or (type(other) is Symbolic and self.terms == other.terms)

    def __hash__(self) -> int:
        return hash(self.text)

    def __add__(self, other: Size) -> Size:
        return UNKNOWN if self is UNKNOWN or other is UNKNOWN else _sum(self, other)

    def __mul__(self, other: Size) -> Size:
        if self is UNKNOWN or other is UNKNOWN:
            return 0 if other == 0 else UNKNOWN
        return _product(self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Size:
        return self * -1

    def __sub__(self, other: Size) -> Size:
        return self + -other

    def __rsub__(self, other: Size) -> Size:
        return -self + other

    def __floordiv__(self, other: Size) -> Size:
        return _quotient(self, other)

    def __rfloordiv__(self, other: Size) -> Size:
        return _quotient(other, self)

    def __mod__(self, other: Size) -> Size:
        return self - self // other * other

    def __rmod__(self, other: Size) -> Size:
        return other - other // self * self


Size: TypeAlias = int | Symbolic
UNKNOWN = Symbolic({}, "?", frozenset())


# A script works out the same few sizes over and over, so the canonical forms are remembered.
@lru_cache(maxsize=4096)
def _sum(one: Symbolic, other: Size) -> Size:
    terms = dict(one.terms)
    for monomial, factor in terms_of(other).items():
        terms[monomial] = terms.get(monomial, 0) + factor
    return from_terms(terms)


@lru_cache(maxsize=4096)
def _product(one: Symbolic, other: Size) -> Size:
    terms: _Terms = {}
    for left, left_factor in one.terms.items():
        for right, right_factor in terms_of(other).items():
            monomial = tuple(sorted(left + right, key=_atom_order))
            terms[monomial] = terms.get(monomial, 0) + left_factor * right_factor
    return from_terms(terms)


@lru_cache(maxsize=4096)
def symbol(name: str, *, rigid: bool = True) -> Size:
    return from_terms({(Atom(name, "rigid" if rigid else "loose"),): 1})


def terms_of(size: Size) -> _Terms:
    return size.terms if isinstance(size, Symbolic) else {(): size}


def names_in(size: Size) -> frozenset[Atom]:
    return size.names if isinstance(size, Symbolic) else frozenset()


def as_atom(size: Size) -> Atom | None:
    """The one atom that `size` consists of, if it does."""
    return size.atom if isinstance(size, Symbolic) else None


def _atom_order(atom: Atom) -> tuple[str, str]:
    return atom.text, atom.kind


def _term_order(monomial: Monomial) -> tuple[int, list[tuple[str, str]]]:
    return -len(monomial), [_atom_order(atom) for atom in monomial]


def from_terms(terms: _Terms) -> Size:
    kept = {monomial: terms[monomial] for monomial in sorted(terms, key=_term_order) if terms[monomial]}
    if any(abs(factor) >= _LARGEST for factor in kept.values()):
        return UNKNOWN
    if not any(kept):
        return kept.get((), 0)
    text = "".join(_written(*term) for term in sorted(kept.items(), key=lambda term: term[1] < 0)).removeprefix("+")
    if len(text) > _LONGEST_FORMULA:
        return UNKNOWN
    atoms = {atom for monomial in kept for atom in monomial}
    inner = (names_in(operand) for atom in atoms for operand in atom.operands)
    return Symbolic(kept, text, frozenset(atom for atom in atoms if not atom.operands).union(*inner))


def _written(monomial: Monomial, factor: int) -> str:
    alone = len(monomial) == 1 and factor == 1
    parts = [f"({atom.text})" if atom.kind == "//" and not alone else atom.text for atom in monomial]
    return "+-"[factor < 0] + "*".join(parts if parts and abs(factor) == 1 else [str(abs(factor)), *parts])


def _bracketed(size: Size) -> str:
    text = str(size)
    return text if text.isidentifier() or text.isdigit() else f"({text})"


@lru_cache(maxsize=4096)
def _quotient(dividend: Size, divisor: Size) -> Size:
    if dividend is UNKNOWN or divisor is UNKNOWN or divisor == 0:
        return UNKNOWN
    if (exact := exact_quotient(dividend, divisor)) is not None:
        return exact
    if isinstance(divisor, int):
        return _by_number(dividend, divisor) if divisor > 0 else -dividend // -divisor
    terms = [*terms_of(dividend).items(), *divisor.terms.items()]
    for atom in terms[0][0]:
        if all(atom in monomial for monomial, _ in terms):
            common = from_terms({(atom,): 1})
            return dividend // common // (divisor // common)
    return _irreducible(dividend, divisor)


def _irreducible(dividend: Size, divisor: Size) -> Size:
    if dividend is UNKNOWN or divisor is UNKNOWN:
        return UNKNOWN
    return from_terms({(Atom(f"{_bracketed(dividend)}//{_bracketed(divisor)}", "//", (dividend, divisor)),): 1})


def _by_number(dividend: Size, divisor: int) -> Size:
    """Takes out of the quotient all that divides evenly, so that equal formulas of convolutions look equal."""
    terms = dict(terms_of(dividend))
    carried, constant = divmod(terms.pop((), 0), divisor)
    whole = from_terms({monomial: factor // divisor for monomial, factor in terms.items() if factor % divisor == 0})
    terms = {monomial: factor for monomial, factor in terms.items() if factor % divisor}
    if not terms:
        return whole + carried
    common = gcd(divisor, *terms.values())
    rest = from_terms({monomial: factor // common for monomial, factor in terms.items()})
    constant, divisor = constant // common, divisor // common
    inner = as_atom(rest)
    if inner and inner.kind == "//" and isinstance(first := inner.operands[1], int):
        return whole + carried + (inner.operands[0] + constant * first) // (first * divisor)
    return whole + carried + _irreducible(rest + constant, divisor)


def exact_quotient(dividend: Size, divisor: Size) -> Size | None:
    """The polynomial that gives `dividend` when it is multiplied by `divisor`, if there is one."""
    if dividend is UNKNOWN or divisor is UNKNOWN or divisor == 0:
        return None
    leading, leading_factor = next(iter(terms_of(divisor).items()))
    quotient: Size = 0
    while dividend != 0:
        if dividend is UNKNOWN:
            return None
        monomial, factor = next(iter(terms_of(dividend).items()))
        if factor % leading_factor or any(monomial.count(atom) < leading.count(atom) for atom in leading):
            return None
        left = list(monomial)
        for atom in leading:
            left.remove(atom)
        step = from_terms({tuple(left): factor // leading_factor})
        quotient, dividend = quotient + step, dividend - step * divisor
        if quotient is UNKNOWN:
            return None
    return quotient


def _extreme(kind: Literal["min", "max"], one: Size, other: Size) -> Size:
    gap = one - other
    if isinstance(gap, int):
        return one if (gap < 0) == (kind == "min") else other
    if gap is UNKNOWN:
        return UNKNOWN
    for outer, inner in ((one, other), (other, one)):
        if (atom := as_atom(outer)) and atom.kind == kind and inner in atom.operands:
            return outer
    one, other = sorted((one, other), key=str)
    return from_terms({(Atom(f"{kind}({one},{other})", kind, (one, other)),): 1})


def minimum(one: Size, other: Size) -> Size:
    return _extreme("min", one, other)


def maximum(one: Size, other: Size) -> Size:
    return _extreme("max", one, other)


def product(sizes: Iterable[Size]) -> Size:
    result: Size = 1
    for size in sizes:
        result = result * size
    return result


def substituted(size: Size, values: Mapping[Atom, Size]) -> Size:
    """`size`, with each atom that `values` has replaced."""
    if not isinstance(size, Symbolic) or size is UNKNOWN:
        return size
    if atom := as_atom(size):
        return _substituted_atom(atom, values)
    total: Size = 0
    for monomial, factor in size.terms.items():
        total = total + factor * product(_substituted_atom(atom, values) for atom in monomial)
    return total


def _substituted_atom(atom: Atom, values: Mapping[Atom, Size]) -> Size:
    if atom in values:
        return values[atom]
    if not atom.operands:
        return from_terms({(atom,): 1})
    one, other = (substituted(operand, values) for operand in atom.operands)
    return _quotient(one, other) if atom.kind == "//" else _extreme("min" if atom.kind == "min" else "max", one, other)
