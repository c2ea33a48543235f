"""What a lowering rule is given, and what it gives."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

from ndscript.frontend.source import Span
from ndscript.runtime.bytecode.emit.direct import LETTERS
from ndscript.runtime.dispatch.declaration import Operator
from ndscript.runtime.dispatch.traits import Aliasing, Kind, Traits
from ndscript.runtime.mir.facts import as_tensor, count_in, dtype_in
from ndscript.runtime.mir.nodes import Apply, Value
from ndscript.typesys.dtypes import FLOAT32, FLOAT64, DType
from ndscript.typesys.shapes.facts import Items

FLOATS = (FLOAT32, FLOAT64)


class NumpyCode(NamedTuple):
    """Python code over the operands `a`, `b`, `c` and so on, the entries of `names`, and `t` as a variable of its own.

    `GENERAL` in it stands for the general call. If it raises, it must have had no effect.
    """

    code: str
    names: Mapping[str, Any] = {}
    certain: bool = False  # It cannot fail.
    complete: bool = False  # It raises the right errors itself.
    writes: bool = False  # To a tensor.
    invariant: bool = False  # It looks at no element, so the same operands give an equivalent result at any time.
    pointwise: bool = False  # Each element of the result follows from the same elements of the operands.
    takes_scalars: bool = False  # A tensor without dimensions may arrive as a numpy scalar.
    gives_scalar: bool = False
    extra: tuple[Apply, ...] = ()  # These give further operands, after the call's own.
    ahead: str = ""  # Better code for where it has been taken out of a loop.


class Lowered(Operator):
    """The operator of one lowered call. `fallback` is the general call, and `original` what it stands for, if any."""

    def __init__(self, numpy: NumpyCode, fallback: str = "", original: Operator | None = None) -> None:
        super().__init__(f"numpy::{numpy.code.partition('(')[0].replace('.', ' ')}", None)
        self.numpy, self.fallback, self.original = numpy, fallback, original
        self.traits = Traits(
            kind=Kind.VIEW if numpy.invariant else Kind.OTHER,
            aliasing=Aliasing.ANY,
            writes=(),
            has_effects=numpy.writes,
            is_safe=lambda facts: numpy.certain,
            role=None,
            inspects=(),
            is_identity=None,
            gives_sealed=False,
        )


def helper(span: Span, numpy: NumpyCode, operands: list[Value], result: Value) -> Apply:
    """An operation that prepares an operand, and cannot fail."""
    return Apply(span, operands, [result], Lowered(numpy._replace(certain=True)))


class Operands(NamedTuple):
    """The places of some of a call's tensors."""

    spare: Collection[int] = ()  # Nothing will read these again.
    unboxed: Collection[int] = ()  # These are sure to be numpy scalars,
    boxed: Collection[int] = ()  # and these to be arrays.


Displays = Mapping[Value, list[Value]]  # The items of each list or tuple that is written out for its only use.


class Call:
    """`wants_scalar` says that a result without dimensions may be a numpy scalar."""

    def __init__(self, node: Apply, displays: Displays, wants_scalar: bool, operands: Operands) -> None:
        self.node, self.operator, self.displays, self.wants_scalar = node, node.operator, displays, wants_scalar
        self.spare, self.unboxed, self.boxed = operands
        self.types = [operand.type for operand in node.operands]
        self.facts = [operand.fact for operand in node.operands]
        self.tensors = list(map(as_tensor, self.facts))
        self.result = as_tensor(node.result.fact)
        self.letters = LETTERS[: len(node.operands)]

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


Rule = Callable[[Call], NumpyCode | None]
RULES: dict[str, Rule] = {}


def lowering(*keys: str) -> Callable[[Rule], Rule]:
    """For the overloads that `keys` name, such as `max.dim`."""

    def register(function: Rule) -> Rule:
        RULES.update({key if "::" in key else f"aten::{key}": function for key in keys})
        return function

    return register
