"""What a recipe is given, and what it gives."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

from ndscript.frontend import ir
from ndscript.runtime.dispatch.declaration import Operator
from ndscript.runtime.emit.direct import LETTERS
from ndscript.runtime.passes.facts import as_tensor, count_in, dtype_in, known, tensor_of
from ndscript.typesys.dtypes import FLOAT32, FLOAT64, DType
from ndscript.typesys.shapes.facts import Items

FLOATS = (FLOAT32, FLOAT64)


class Recipe(NamedTuple):
    """The fields of `Direct`. In `code`, `GENERAL` stands for the general call."""

    code: str
    names: Mapping[str, Any] = {}
    certain: bool = False
    complete: bool = False  # It raises the right errors itself.
    writes: bool = False
    invariant: bool = False
    pointwise: bool = False
    takes_scalars: bool = False  # A tensor without dimensions may arrive as a numpy scalar.
    gives_scalar: bool = False
    extra: tuple[ir.Expression, ...] = ()  # Further arguments, after the call's own.


class Operands(NamedTuple):
    """The places of some of a call's tensors."""

    spare: Collection[int] = ()  # Nothing will read these again.
    unboxed: Collection[int] = ()  # These are sure to be numpy scalars,
    boxed: Collection[int] = ()  # and these to be arrays.


class Call:
    """`wants_scalar` says that a result without dimensions may be a numpy scalar."""

    def __init__(self, node: ir.OperatorCall, wants_scalar: bool, operands: Operands) -> None:
        assert isinstance(node.operator, Operator)
        self.node, self.operator, self.wants_scalar = node, node.operator, wants_scalar
        self.spare, self.unboxed, self.boxed = operands
        self.types = [argument.type for argument in node.arguments]
        self.facts = [known(argument) for argument in node.arguments]
        self.tensors = [tensor_of(argument) for argument in node.arguments]
        self.result = as_tensor(known(node))
        self.letters = LETTERS[: len(node.arguments)]

    def dtype(self, place: int = 0) -> DType | None:
        return dtype_in(self.tensors[place])

    def rank(self, place: int = 0) -> int | None:
        return self.tensors[place].rank

    def count(self, place: int = 0) -> int | None:
        return count_in(self.tensors[place])

    def is_float(self, *places: int) -> bool:
        """Whether these tensors have one dtype, which is float32 or float64."""
        dtype = self.dtype(places[0])
        return dtype is not None and dtype in FLOATS and all(self.dtype(place) is dtype for place in places)

    def axis(self, place: int, rank: int | None = None) -> int | None:
        """The argument at `place` as a dimension of the first tensor, counted from 0, if it is known to be one."""
        dim, rank = self.facts[place], self.rank() if rank is None else rank
        return dim % rank if rank and type(dim) is int and -rank <= dim < rank else None

    def ints(self, place: int) -> tuple[int, ...] | None:
        fact = self.facts[place]
        return fact.items if type(fact) is Items and all(type(item) is int for item in fact.items) else None

    def at_most(self, place: int, count: int, code: str, otherwise: str = "GENERAL", least: int = 0) -> str:
        """Chooses code by the number of a tensor's elements: now if that is known, and else at each call."""
        if (found := self.count(place)) is not None:
            return code if least <= found <= count else otherwise
        return f"({code}) if {f'{least} <= ' * bool(least)}{LETTERS[place]}.size <= {count} else ({otherwise})"


Maker = Callable[[Call], Recipe | None]
RECIPES: dict[str, Maker] = {}


def recipe(*keys: str) -> Callable[[Maker], Maker]:
    """For the overloads that `keys` name, such as `max.dim`."""

    def register(maker: Maker) -> Maker:
        RECIPES.update({key if "::" in key else f"aten::{key}": maker for key in keys})
        return maker

    return register
