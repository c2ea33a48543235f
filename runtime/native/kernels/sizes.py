"""Symbolic ints, so that one plan serves all sizes.

A `Symbol` has the value that it had in the call which is planned. Arithmetic on it writes a line of Python. A
comparison answers for that value, and writes a guard, so that the plan serves only calls for which the answer is the
same.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any

MISS = "return None"


class Prologue:
    """The lines that follow the definition of some symbols. Later prologues have a higher `order`."""

    def __init__(self, order: int) -> None:
        self.order = order
        self.lines: list[str] = []
        self._derived: dict[str, Symbol] = {}
        self._guards: set[str] = set()

    def symbol(self, text: str, example: int) -> Symbol:
        if text not in self._derived:
            self._derived[text] = Symbol(name := f"s{self.order}_{len(self._derived)}", example, self)
            self.lines.append(f"{name} = {text}")
        return self._derived[text]

    def guard(self, test: str) -> None:
        if test not in self._guards:
            self._guards.add(test)
            self.lines.append(f"if not ({test}): {MISS}")


def _latest(*sizes: Size) -> Prologue:
    return max((size.prologue for size in sizes if isinstance(size, Symbol)), key=lambda prologue: prologue.order)


def _arithmetic(sign: str, apply: Callable[[int, int], int], swap: bool = False) -> Callable[[Symbol, Size], Size]:
    def method(self: Symbol, other: Size) -> Size:
        left, right = (other, self) if swap else (self, other)
        if type(right) is int and (sign, right) in (("+", 0), ("-", 0), ("*", 1), ("//", 1)):
            return left
        if type(right) is int and (sign, right) in (("*", 0), ("%", 1)):
            return 0
        return _latest(left, right).symbol(f"{left} {sign} {right}", apply(example_of(left), example_of(right)))

    return method


def _comparison(sign: str, opposite: str, apply: Callable[[int, int], bool]) -> Callable[[Symbol, Any], bool]:
    def method(self: Symbol, other: Any) -> bool:
        if not isinstance(other, int | Symbol):
            return NotImplemented  # type: ignore[no-any-return]
        holds = apply(self.example, example_of(other))
        if other is not self:
            _latest(self, other).guard(f"{self} {sign if holds else opposite} {other}")
        return holds

    return method


class Symbol:
    def __init__(self, name: str, example: int, prologue: Prologue) -> None:
        self.name, self.example, self.prologue = name, example, prologue

    __add__ = __radd__ = _arithmetic("+", operator.add)
    __mul__ = __rmul__ = _arithmetic("*", operator.mul)
    __sub__, __rsub__ = _arithmetic("-", operator.sub), _arithmetic("-", operator.sub, swap=True)
    __floordiv__, __rfloordiv__ = _arithmetic("//", operator.floordiv), _arithmetic("//", operator.floordiv, swap=True)
    __mod__, __rmod__ = _arithmetic("%", operator.mod), _arithmetic("%", operator.mod, swap=True)
    __eq__, __ne__ = _comparison("==", "!=", operator.eq), _comparison("!=", "==", operator.ne)
    __lt__, __ge__ = _comparison("<", ">=", operator.lt), _comparison(">=", "<", operator.ge)
    __gt__, __le__ = _comparison(">", "<=", operator.gt), _comparison("<=", ">", operator.le)
    __hash__ = None  # type: ignore[assignment]

    def __neg__(self) -> Size:
        return self * -1

    def __bool__(self) -> bool:
        return self != 0

    def __index__(self) -> int:
        """Where only an int will do, the plan is for this one value."""
        self.prologue.guard(f"{self} == {self.example}")
        return self.example

    def __repr__(self) -> str:
        return self.name


Size = int | Symbol
Shape = tuple[Size, ...]


def example_of(size: Size) -> int:
    return size.example if isinstance(size, Symbol) else size


def _chosen(sign: str, choose: Callable[[int, int], int], one: Size, other: Size) -> Size:
    if one is other or not (isinstance(one, Symbol) or isinstance(other, Symbol)):
        return one if one is other else choose(example_of(one), example_of(other))
    text = f"{one} if {one} {sign} {other} else {other}"
    return _latest(one, other).symbol(text, choose(example_of(one), example_of(other)))


def smaller(one: Size, other: Size) -> Size:
    """Unlike `min`, it needs no guard."""
    return _chosen("<", min, one, other)


def larger(one: Size, other: Size) -> Size:
    return _chosen(">", max, one, other)


def count_of(sizes: Iterable[Size]) -> Size:
    return reduce(operator.mul, sizes, 1)


def parts(size: Size, each: Size) -> Size:
    """How many parts of `each` cover `size`."""
    return (size + (each - 1)) // each


def even_part(size: Size, at_most: Size, multiple: Size = 1) -> Size:
    """The length of equal parts that cover `size`, rounded up to a `multiple`."""
    return parts(parts(size, parts(size, at_most)), multiple) * multiple
