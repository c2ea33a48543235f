"""What passes, limits and back ends may ask of an operator. They never ask for its name.

A trait is a keyword of the declaration, or else of its module's `family`, or else follows from the schema.
`tests/operators/test_traits.py` holds each against the kernel.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from enum import Enum, auto
from typing import Any, NamedTuple, TypeVar

from ndscript.typesys import types
from ndscript.typesys.relations import contains
from ndscript.typesys.schema import Schema

_Rule = TypeVar("_Rule", bound=Callable[..., Any])


class Kind(Enum):
    ELEMENTWISE = auto()  # Each element of the result follows from the same elements of the operands.
    REDUCTION = auto()
    PRODUCT = auto()  # Of matrices, or a convolution.
    JOIN = auto()  # The result has just the elements of the list that is its first argument.
    VIEW = auto()  # It never copies.
    FACTORY = auto()  # It makes a tensor from sizes and single numbers.
    QUERY = auto()  # It answers from a tensor's shape or dtype, and looks at no element.
    SCALAR = auto()  # On Python's numbers and strings. It is quick, and the same arguments give the same result.
    OTHER = auto()


class Aliasing(Enum):
    """What memory the result may share with the operator's tensors, none of which it keeps in any other way."""

    NONE = auto()
    VIEW = auto()  # It is a new view of the first argument: never a copy, nor that very tensor.
    FIRST = auto()  # It may be the first argument, a view of it, or new.
    ANY = auto()  # Nothing is known.


class Role(Enum):
    """What an operator is to the passes that follow the contents of lists, and to the limits."""

    LENGTH = auto()  # Of a list or tuple.
    ITEM = auto()  # `items[index]`
    POP = auto()  # It removes an item of a list and gives it.
    STORE = auto()  # It puts its last argument into the list that is its first.
    REORDER = auto()  # It moves the items of a list, and looks at none.
    COPY = auto()  # It gives a new list, with some of the items of the lists that it is given.
    ENTRY = auto()  # `table[key]`
    RANGE = auto()
    ENUMERATE = auto()
    ZIP = auto()
    REVERSED = auto()
    ROWS = auto()  # The list of a tensor's rows.
    IS = auto()
    IS_NOT = auto()
    CONSTANT = auto()  # It has one answer, whatever its arguments.
    SEARCH = auto()  # `item in container`
    SORT = auto()  # It keeps all the results of the key function that is its second argument.
    SUBSCRIPT = auto()  # It reads `self[indices]`, or writes `values` there.


class Quantised(Enum):
    """What an ordinary operator does with a quantised tensor that is its first argument, or the first in that."""

    INTEGERS = auto()  # It only moves elements.
    STEPS = auto()  # It commutes with scaling, so it works on the distances from the zero point, and is rounded.
    REALS = auto()  # Its result is quantised again.


def _always(facts: Sequence[Any]) -> bool:
    return True


def _never(facts: Sequence[Any]) -> bool:
    return False


class Traits(NamedTuple):
    kind: Kind
    aliasing: Aliasing
    writes: tuple[int, ...]  # The arguments that it may write to, whether or not its schema says so.
    has_effects: bool  # Besides those writes: it prints, draws random numbers, counts a step or is the host's own.
    # Whether it cannot fail on arguments with these facts. A declaration may say just `True`.
    is_safe: Callable[[Sequence[Any]], bool] = _never
    role: Role | None = None
    # The arguments whose items it hashes, compares, shows, calls or draws, which may run a script's code.
    inspects: tuple[int, ...] = ()
    # Whether it just gives its first argument, by the facts of the arguments under their names.
    is_identity: Callable[[Mapping[str, Any]], bool] | None = None
    records: bool = False  # It needs a tape, unless it has a last parameter `requires_grad` and that is False.
    gives_sealed: bool = False  # Its result is no plain array.
    quantised: Quantised | None = None  # Without it, it refuses a quantised tensor.
    gives_sparse: bool = False  # From dense tensors. A function that can reach it runs in the form for sparse ones.
    sees_layout: bool = False  # Its result depends on the strides, offset or identity of an argument.
    gives_rows: bool = False  # Its tensor results are new and C-contiguous, however the operands lie.
    drains: bool = False  # It draws all the items of its iterable before it does more than compare them or call a key.

    # What it costs.
    consumes: tuple[int, ...] = ()  # The iterables that it goes through, and not one item at a time on demand.
    streams: bool = False  # It goes through an iterator or an expanded tensor without making a copy of it.
    compares: int | None = None  # The argument that it compares or hashes all the way down.
    constant_bytes: int | None = None  # It takes constant time, and allocates no more than this.
    small_case: tuple[str, int] | None = None  # The same, where this test holds. `{0}` is the first argument.
    is_bounded: bool = False  # No result has more elements than the product of the operands' sizes, unless that is 0.
    result_bytes: Callable[..., int] | None = None  # From its arguments, where no shape rule can tell.
    # From its arguments by name: working memory far beyond its operands and results. It may raise on a wrong call.
    scratch: Callable[[dict[str, Any]], int] | None = None
    sized_by_data: bool = False  # What it needs depends on the elements of a tensor.


_INHERITED = "has_effects role quantised sees_layout streams is_bounded result_bytes scratch sized_by_data".split()
_OPAQUE = (types.AnyType, types.VarType, types.NamedType, types.FunctionType, types.IteratorType, types.FutureType)
_MOST_VARIADIC = 255


def within_operands(rule: _Rule) -> _Rule:
    """Marks a shape rule whose operators have the trait `is_bounded`."""
    vars(rule)["is_bounded"] = True
    return rule


def is_opaque(type_: types.Type) -> bool:
    """Whether such a value may hold what its type does not show."""
    return contains(type_, lambda part: isinstance(part, _OPAQUE))


def _aliasing_in(schema: Schema) -> Aliasing:
    parameters = schema.parameters
    if schema.variadic or any(is_opaque(part.type) for part in (*parameters, *schema.returns)):
        return Aliasing.ANY
    aliased = [place for place, part in enumerate(parameters) if part.alias]
    if aliased == [0] and parameters[0].type is schema.result is types.TENSOR:
        return Aliasing.FIRST
    return Aliasing.ANY if aliased or any(part.alias for part in schema.returns) else Aliasing.NONE


def _written_in(schema: Schema) -> tuple[int, ...]:
    return tuple(place for place, part in enumerate(schema.parameters) if part.written)


def inherited(functional: Traits, schema: Schema) -> dict[str, Any]:
    """What an in-place or `out=` form has from the operator whose result it stores."""
    return {
        **{name: getattr(functional, name) for name in _INHERITED},
        "kind": Kind.OTHER if functional.kind is Kind.VIEW else functional.kind,
        "writes": tuple(sorted({*functional.writes, *_written_in(schema)})),
    }


def traits_of(schema: Schema, stated: Mapping[str, Any]) -> Traits:
    """Those that are `stated`, and the rest as the schema implies."""
    parameters = list(enumerate(schema.parameters))
    traits = Traits(
        Kind.OTHER,
        _aliasing_in(schema),
        writes=_written_in(schema),
        has_effects=False,
        inspects=tuple(range(len(parameters) + _MOST_VARIADIC * schema.variadic)),
        consumes=tuple(place for place, part in parameters if isinstance(part.type, types.IteratorType)),
    )._replace(**stated)
    is_safe = stated.get("is_safe", False)
    sized_by_data = traits.sized_by_data or traits.result_bytes is not None or traits.role is Role.SUBSCRIPT
    return traits._replace(
        is_safe=is_safe if callable(is_safe) else _always if is_safe else _never,
        gives_rows=traits.gives_rows and traits.aliasing is Aliasing.NONE,
        is_bounded=traits.is_bounded and not sized_by_data,
        sized_by_data=sized_by_data,
    )
