"""Between annotations and facts: what an annotation promises, and whether a value keeps the promise.

The shape pass holds arguments and results to their annotations with this, and so does a call from the host.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache

from ndscript.typesys.comparison import differs, solutions
from ndscript.typesys.dtypes import dtype_names
from ndscript.typesys.relations import contains
from ndscript.typesys.shapes.dimensions import (
    DtypeMismatch,
    ShapeError,
    fixed,
    opened,
    require_rank,
    same_shape,
    with_rank,
)
from ndscript.typesys.shapes.facts import (
    Fact,
    Items,
    Maybe,
    Run,
    Shape,
    TensorFact,
    as_tensor,
    bounded,
    optional,
    present,
    run_in,
    with_sizes,
    written,
)
from ndscript.typesys.sizes import parse_size
from ndscript.typesys.symbolic import UNKNOWN, Atom, Size, as_atom, names_in, substituted, symbol
from ndscript.typesys.types import (
    TENSOR,
    ListType,
    NamedTupleType,
    OptionalType,
    SequenceType,
    TensorType,
    TupleType,
    Type,
    VariadicTupleType,
    is_variadic,
)

_UNIFORM = (ListType, SequenceType, VariadicTupleType)


@lru_cache(maxsize=1024)
def has_shapes(type_: Type) -> bool:
    return contains(type_, lambda part: type(part) is TensorType and part is not TENSOR)


@lru_cache(maxsize=1024)
def promised(type_: TensorType) -> TensorFact:
    """What an annotation says, in its own names."""
    if type_.sizes is None:
        return TensorFact(type_.dtype)
    return TensorFact(type_.dtype, tuple(map(_promised_size, type_.sizes)))


def _promised_size(size: int | str) -> Size | Run:
    if isinstance(size, int):
        return size
    return Run("" if size == "..." else size) if is_variadic(size) else UNKNOWN if size == "_" else parse_size(size)


def annotated_tensors(type_: Type, fact: Fact) -> Iterator[tuple[TensorType, TensorFact]]:
    """Each annotation within `type_` that a tensor within `fact` must meet."""
    if isinstance(type_, OptionalType):
        type_, fact = type_.element, present(fact)
    if isinstance(type_, TensorType):
        if type(fact) is TensorFact and type_ is not TENSOR:
            yield type_, fact
    elif type(fact) is Items and isinstance(type_, _UNIFORM):
        for item in fact.items:  # A run may be empty, so it proves nothing.
            yield from annotated_tensors(type_.element, item)
    elif type(fact) is Items and isinstance(type_, TupleType) and len(type_.parts) == len(fact.items):
        for pair in zip(type_.parts, fact.items):
            yield from annotated_tensors(*pair)


class Contradiction(ShapeError):
    """Within value number `index`, the tensor `found` is not what its annotation, `wanted`, says."""

    def __init__(self, cause: ShapeError, index: int, wanted: TensorFact, found: TensorFact) -> None:
        super().__init__(str(cause))
        self.code, self.index, self.wanted, self.found = cause.code, index, wanted, found

    @property
    def problem(self) -> str:
        """The rest of a sentence that begins with the value's name."""
        return f"must be {self.wanted}, but is {self.found}{'' if self.code == DtypeMismatch.code else f': {self}'}"


class Bindings:
    """What the names in one function's annotations stand for, in one call."""

    def __init__(self) -> None:
        self.sizes: dict[Atom, Size] = {}
        self.runs: dict[str, Shape] = {}
        self.sources: dict[Atom | str, str] = {}  # Who bound each name.

    def under(self, values: Mapping[Atom, Size]) -> "Bindings":
        """A copy, for where the names in `values` have been found to have those values."""
        bindings = Bindings()
        bindings.sizes = {name: with_sizes(size, values) for name, size in self.sizes.items()}
        bindings.runs = {name: tuple(with_sizes(size, values) for size in run) for name, run in self.runs.items()}
        bindings.sources = dict(self.sources)
        return bindings

    def adopt(self, type_: Type, owner: str = "") -> None:
        """Lets each name in `type_` stand for itself, as it does inside the function. `owner` is such as `batch.`."""
        if isinstance(type_, TensorType):
            for size in promised(type_).shape:
                if not isinstance(size, Run):
                    self.sizes.update({name: symbol(owner + name.text) for name in names_in(size)})
                elif size.name:
                    self.runs[size.name] = (Run(f"*{owner}{size.name[1:]}"),)
        for part in type_.parts:
            self.adopt(part, owner)

    def shares_a_name_with(self, other: "Bindings") -> bool:
        return bool(self.sizes.keys() & other.sizes.keys() or self.runs.keys() & other.runs.keys())

    def learn(self, source: str, type_: Type, fact: Fact) -> None:
        """Binds the open names by a value that has been held to its annotation before."""
        with suppress(ShapeError):
            for pair in annotated_tensors(type_, fact):
                self._bind(*pair, source)

    def hold(self, values: Sequence[tuple[str, Type, Fact]]) -> None:
        """Holds each value, which has a name for messages, to its annotation. Names that are still open are bound."""
        tensors = [(index, *pair) for index, value in enumerate(values) for pair in annotated_tensors(*value[1:])]
        index, type_, tensor = 0, TENSOR, TensorFact()
        try:
            for index, type_, tensor in tensors:
                self._bind(type_, tensor, values[index][0])
            for index, type_, tensor in tensors:  # noqa: B007 (the handler reads `index`)
                self._verify(type_, tensor)
        except ShapeError as error:
            raise Contradiction(error, index, promised(type_), tensor) from None

    def _bind(self, type_: TensorType, tensor: TensorFact, source: str) -> None:
        wanted = promised(type_)
        if wanted.dtype and not tensor.may_be(wanted.dtype):
            raise DtypeMismatch(f"the dtype is {tensor.dtype} and not {wanted.dtype}")
        for size, actual in _paired(wanted.shape, tensor.shape):
            if isinstance(size, Run):
                if size.name and self.runs.get(size.name, (Run(),)) == (Run(),):
                    self.runs[size.name], self.sources[size.name] = actual, source
            elif (name := as_atom(size)) and not name.operands and self.sizes.get(name, UNKNOWN) is UNKNOWN:
                self.sizes[name], self.sources[name] = fixed(actual)[0], source

    def _verify(self, type_: TensorType, tensor: TensorFact) -> None:
        for size, actual in _paired(promised(type_).shape, tensor.shape):
            if not isinstance(size, Run):
                self._verify_size(size, fixed(actual)[0])
            elif size.name:
                try:
                    same_shape(self.runs[size.name], actual, "")
                except ShapeError:
                    known = f"{written(self.runs[size.name])}{self._source(size.name)}"
                    raise ShapeError(f"`{size}` is {known}, but here it is {written(actual)}") from None
        same_shape(self.shape(promised(type_).shape), tensor.shape, "the two")

    def _verify_size(self, size: Size, actual: Size) -> None:
        open_names = names_in(size) - self.sizes.keys()
        if len(open_names) == 1 and not names_in(actual) & names_in(size):
            # A name that occurs only in formulas, as in `2*d`, is bound where that can be solved.
            known = substituted(size, {name: self.sizes[name] for name in names_in(size) - open_names})
            for name, _, value in solutions(known - actual) if names_in(known) == open_names else ():
                if name in open_names:
                    self.sizes[name] = value
        expected = self.size(size)
        if not differs(expected, actual):
            return
        if expected == size:
            raise ShapeError(f"a size of {actual} stands where {size} is expected")
        raise ShapeError(f"`{size}` is {expected}{self._source(as_atom(size) or '')}, but here it is {actual}")

    def _source(self, name: Atom | str) -> str:
        return f" in {self.sources[name]}" if name in self.sources else ""

    def size(self, size: Size) -> Size:
        if isinstance(size, int):
            return size
        return substituted(size, {name: self.sizes.get(name, UNKNOWN) for name in names_in(size)})

    def shape(self, shape: Shape) -> Shape:
        parts = (self.runs.get(size.name, (Run(),)) if isinstance(size, Run) else (self.size(size),) for size in shape)
        return bounded(size for part in parts for size in part)

    def informed(self, type_: Type, fact: Fact) -> Fact:
        """`fact`, together with what the annotation `type_` promises of the same value."""
        if fact is None:
            return None
        if isinstance(type_, OptionalType):
            inner = self.informed(type_.element, present(fact))
            return optional(inner) if fact is UNKNOWN or type(fact) is Maybe else inner
        if isinstance(type_, TensorType):
            return fact if type_ is TENSOR else self._informed_tensor(promised(type_), as_tensor(fact))
        if isinstance(type_, NamedTupleType) or not has_shapes(type_):
            return fact
        if isinstance(type_, TupleType):
            known = type(fact) is Items and len(fact.items) == len(type_.parts) and run_in(fact.items) is None
            return Items(tuple(map(self.informed, type_.parts, fact.items if known else [UNKNOWN] * len(type_.parts))))
        if not isinstance(type_, _UNIFORM):
            return fact
        items = (
            Run("", self.informed(type_.element, item.each))
            if type(item) is Run
            else self.informed(type_.element, item)
            for item in (fact.items if type(fact) is Items else (Run(),))
        )
        return Items(tuple(items), shared=type(fact) is not Items or fact.shared)

    def _informed_tensor(self, wanted: TensorFact, tensor: TensorFact) -> TensorFact:
        narrower = tensor.dtype and (not wanted.dtype or dtype_names(tensor.dtype) <= dtype_names(wanted.dtype))
        shape = self.shape(wanted.shape)
        with suppress(ShapeError):  # It has been reported; from here on, the annotation counts.
            shape = same_shape(shape, tensor.shape, "")
        return TensorFact(tensor.dtype if narrower else wanted.dtype, shape)


def _paired(wanted: Shape, actual: Shape) -> list[tuple[Size | Run, Shape]]:
    """Each entry of an annotation, with the dimensions that it stands for."""
    run = run_in(wanted)
    if run is None:
        return [(size, (found,)) for size, found in zip(wanted, with_rank(actual, len(wanted), "it"))]
    require_rank(actual, len(wanted) - 1, float("inf"), "it")
    front, middle, back = opened(actual, run, len(wanted) - run - 1)
    return list(zip(wanted, [*((size,) for size in front), middle, *((size,) for size in back)]))
