"""Branches, loops, variables and subroutines of the code that is being written."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import wraps
from typing import Any, TypeVar, cast

from ndscript.runtime.native.machine.assembly import (
    BIT,
    GIVE_UP,
    INT,
    STATE,
    Operand,
    Value,
    call,
    constant,
    defining,
    do,
    emit,
    external,
    lifted,
    module,
    part,
    spelled,
)

_F = TypeVar("_F", bound=Callable[..., Any])


def label() -> str:
    return module().routine.label()


def enter(block: str) -> None:
    module().routine.block = block


def here() -> str:
    return module().routine.block


def end(instruction: str) -> None:
    """Ends the block. Whatever is emitted next cannot be reached."""
    do(instruction)
    module().routine.ended.add(here())
    enter(label())


def jump(block: str) -> None:
    end(f"br label %{block}")


def branch(test: Value, then: str, otherwise: str, likely: bool = False) -> None:
    end(f"br {test}, label %{then}, label %{otherwise}{', !prof !0' if likely else ''}")


def give_up() -> None:
    module().routine.may_give_up = True
    jump(GIVE_UP)


def require(test: Value) -> None:
    """Gives up unless `test` holds, in every lane."""
    if test.known:
        return
    if test.lanes > 1:
        test = external(f"llvm.vector.reduce.and.v{test.lanes}i1", BIT, test)
    module().routine.may_give_up = True
    branch(test, onward := label(), GIVE_UP, likely=True)
    enter(onward)


def product(factors: Sequence[Value]) -> Value:
    """Gives up where it overflows."""
    total = factors[0] if factors else constant(1)
    for factor in factors[1:]:
        pair = external("llvm.smul.with.overflow.i64", "{i64, i1}", total, factor)
        require(~part(pair, 1, BIT))
        total = part(pair, 0, INT)
    return total


class Cell:
    """A variable. It holds zero when the routine starts."""

    def __init__(self, type_: str, lanes: int = 1) -> None:
        cells = module().routine.cells
        self.type, self.lanes, self.name = type_, lanes, f"%c{len(cells)}"
        spelling = spelled(type_, lanes)
        cells.append(f"{self.name} = alloca {spelling}\nstore {spelling} zeroinitializer, ptr {self.name}")

    def get(self) -> Value:
        return emit(self.type, f"load {spelled(self.type, self.lanes)}, ptr {self.name}", self.lanes)

    def set(self, value: Operand) -> None:
        value = value if isinstance(value, Value) else constant(value, self.type)
        assert value.type == self.type, (value.type, self.type)
        do(f"store {value.spread(self.lanes)}, ptr {self.name}")


def cell(initial: Operand) -> Cell:
    value = lifted(initial)
    result = Cell(value.type, value.lanes)
    result.set(value)
    return result


def scratch(size: int) -> Value:
    """Some bytes on the stack."""
    cells = module().routine.cells
    cells.append(f"%c{len(cells)} = alloca [{size} x i8], align 64")
    return Value("ptr", f"%c{len(cells) - 1}")


@contextmanager
def when(test: Value, rarely: bool = False) -> Iterator[None]:
    inside, after = label(), label()
    if rarely:
        branch(~test, after, inside, likely=True)
    else:
        branch(test, inside, after)
    enter(inside)
    yield
    jump(after)
    enter(after)


def choose(test: Value, then: Callable[[], Value], otherwise: Callable[[], Value], likely: bool = False) -> Value:
    """Like `select`, but only the side that is chosen is computed."""
    if test.known is not None:
        return then() if test.known else otherwise()
    branch(test, first := label(), second := label(), likely)
    enter(first)
    result = cell(then())
    jump(after := label())
    enter(second)
    result.set(otherwise())
    jump(after)
    enter(after)
    return result.get()


@contextmanager
def repeat() -> Iterator[Callable[[Value], None]]:
    """An endless loop, and a function that leaves it if a test holds."""
    top, after = label(), label()

    def leave(test: Value) -> None:
        branch(test, after, onward := label())
        enter(onward)

    jump(top)
    enter(top)
    yield leave
    jump(top)
    enter(after)


@contextmanager
def loop(stop: Operand, start: Operand = 0, step: Operand = 1) -> Iterator[Value]:
    counter = cell(start)
    with repeat() as leave:
        leave((index := counter.get()) >= stop)
        yield index
        counter.set(index + step)


def search(count: Value, test: Callable[[Value], Value]) -> Value:
    """The first index below `count` that passes `test`, or else `count`."""
    counter = cell(0)
    with repeat() as leave:
        leave((index := counter.get()) >= count)
        leave(test(index))
        counter.set(index + 1)
    return counter.get()


class Subroutine:
    """A function of the module's own. It returns whether it succeeded, and then its results."""

    def __init__(self, results: Sequence[Value] = ()) -> None:
        self.name = module().new_name()
        self.results = list(results)  # Only their types matter.
        self.may_give_up = True

    @property
    def _returned(self) -> str:
        return "{" + ", ".join([BIT, *(result.spelling for result in self.results)]) + "}"

    def define(self, given: Sequence[Value], build: Callable[[list[Value]], Sequence[Value]]) -> None:
        parameters = [Value(value.type, f"%p{index}", value.lanes) for index, value in enumerate(given)]
        with defining() as routine:
            self.results = list(build(parameters))
            packed = Value(self._returned, "poison")
            for index, result in enumerate([lifted(True), *self.results]):
                packed = emit(packed.type, f"insertvalue {packed}, {result}, {index}")
            end(f"ret {packed}")
        self.may_give_up = routine.may_give_up
        listed = ", ".join(map(str, [STATE, *parameters]))
        header = f"internal {self._returned} {self.name}({listed}) noinline nounwind"
        module().parts.append(routine.text(header, f"ret {self._returned} zeroinitializer"))

    def __call__(self, arguments: Sequence[Value]) -> list[Value]:
        packed = call(self.name, self._returned, [STATE, *arguments])
        if self.may_give_up:
            require(part(packed, 0, BIT))
        return [part(packed, index, like.type, like.lanes) for index, like in enumerate(self.results, 1)]


def subroutine(build: _F) -> _F:
    """The decorated function's code is emitted once, and called. Arguments that are not values choose among copies."""

    @wraps(build)
    def invoke(*arguments: Any) -> Value | None:
        key: Hashable = (build, *[(given.spelling,) if isinstance(given, Value) else given for given in arguments])
        values = [given for given in arguments if isinstance(given, Value)]

        def body(parameters: list[Value]) -> list[Value]:
            rest = iter(parameters)
            result = build(*[next(rest) if isinstance(given, Value) else given for given in arguments])
            return [] if result is None else [result]

        if key not in module().defined:
            output = Subroutine()
            output.define(values, body)
            module().defined[key] = output
        results = module().defined[key](values)
        return results[0] if results else None

    return cast(_F, invoke)
