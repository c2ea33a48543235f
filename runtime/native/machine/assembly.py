"""LLVM's assembly language, written with Python's operators: `a * b + 1` emits two instructions.

Instructions go to the routine that is being defined, which is implicit so that kernels read like the loops they emit.
No text of a script and no address ever appears in it.
"""

from __future__ import annotations

import operator
import struct
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import reduce
from typing import Any

BIT, BYTE, I32, INT, SINGLE, DOUBLE, POINTER = "i1", "i8", "i32", "i64", "float", "double", "ptr"
I16 = "i16"
WIDTHS = {BIT: 1, BYTE: 1, I16: 2, I32: 4, INT: 8, SINGLE: 4, DOUBLE: 8, POINTER: 8}
GIVE_UP = "give_up"
_Binary = Callable[["Value", "Value | float"], "Value"]
_MANGLED = {SINGLE: "f32", DOUBLE: "f64", POINTER: "p0"}


def _arithmetic(whole: str, real: str, fold: Callable[[Any, Any], Any] | None, swap: bool = False) -> _Binary:
    def apply(self: Value, other: Operand) -> Value:
        left, right = alike(other, self) if swap else alike(self, other)
        if fold and left.known is not None and right.known is not None and left.lanes == 1 and left.type != I32:
            return constant(fold(left.known, right.known), left.type)
        return emit(left.type, f"{real if left.is_real else whole} {left}, {right.text}", left.lanes)

    return apply


def _comparison(whole: str, real: str, fold: Callable[[Any, Any], bool] | None) -> _Binary:
    def apply(self: Value, other: Operand) -> Value:
        left, right = alike(self, other)
        if fold and left.known is not None and right.known is not None:
            return constant(fold(left.known, right.known), BIT, left.lanes)
        return emit(BIT, f"{f'fcmp {real}' if left.is_real else f'icmp {whole}'} {left}, {right.text}", left.lanes)

    return apply


class Value:
    """A number or an address, or a vector of `lanes` numbers. `/` and `%` of ints round towards zero, as in C."""

    __slots__ = ("known", "lanes", "seen", "text", "type")

    def __init__(self, type_: str, text: str, lanes: int = 1, known: Any = None) -> None:
        self.type, self.text, self.lanes, self.known = type_, text, lanes, known
        self.seen: Any = None  # What it was in the call that was looked at, which code may bet on.

    __add__ = _arithmetic("add", "fadd", operator.add)
    __radd__ = _arithmetic("add", "fadd", operator.add, swap=True)
    __sub__ = _arithmetic("sub", "fsub", operator.sub)
    __rsub__ = _arithmetic("sub", "fsub", operator.sub, swap=True)
    __mul__ = _arithmetic("mul", "fmul", operator.mul)
    __rmul__ = _arithmetic("mul", "fmul", operator.mul, swap=True)
    __truediv__ = _arithmetic("sdiv", "fdiv", None)
    __rtruediv__ = _arithmetic("sdiv", "fdiv", None, swap=True)
    __mod__ = _arithmetic("srem", "frem", None)
    __and__ = _arithmetic("and", "", operator.and_)
    __or__ = _arithmetic("or", "", operator.or_)
    __xor__ = _arithmetic("xor", "", operator.xor)
    __lshift__ = _arithmetic("shl", "", None)
    __rshift__ = _arithmetic("ashr", "", None)
    __lt__ = _comparison("slt", "olt", operator.lt)
    __le__ = _comparison("sle", "ole", operator.le)
    __gt__ = _comparison("sgt", "ogt", operator.gt)
    __ge__ = _comparison("sge", "oge", operator.ge)
    equals = _comparison("eq", "oeq", operator.eq)
    differs = _comparison("ne", "une", operator.ne)
    below = _comparison("ult", "", None)  # Unsigned: `0 <= self < other` in one test.

    def __neg__(self) -> Value:
        if not self.is_real:
            return 0 - self
        if self.known is not None:
            return constant(-self.known, self.type, self.lanes)
        return emit(self.type, f"fneg {self}", self.lanes)

    def __invert__(self) -> Value:
        return self ^ (True if self.type == BIT else -1)

    def __abs__(self) -> Value:
        return intrinsic("fabs", self) if self.is_real else select(self < 0, -self, self)

    def __bool__(self) -> bool:
        raise TypeError("this value exists only when the code runs")

    def __str__(self) -> str:
        return f"{self.spelling} {self.text}"

    @property
    def spelling(self) -> str:
        return spelled(self.type, self.lanes)

    @property
    def is_real(self) -> bool:
        return self.type in (SINGLE, DOUBLE)

    def is_nan(self) -> Value:
        return self.differs(self) if self.is_real else constant(False, BIT, self.lanes)

    def at(self, offset: Operand, scale: int = 1) -> Value:
        """The address `offset * scale` bytes on."""
        if isinstance(offset, int) and not offset:
            return self
        return emit(POINTER, f"getelementptr [{scale} x i8], {self}, {lifted(offset)}")

    def to(self, type_: str) -> Value:
        """Converted as C does. A float that is made an int must fit."""
        if type_ == self.type:
            return self
        if type_ == BIT:
            return self.differs(NULL if self.type == POINTER else 0)
        if self.known is not None and (type_ == DOUBLE or (type_ == INT and not self.is_real)):
            return constant(self.known, type_, self.lanes)
        wider, unsigned = WIDTHS[type_] > WIDTHS[self.type], self.type == BIT
        if self.type == POINTER:
            how = "ptrtoint"
        elif type_ in (SINGLE, DOUBLE):
            how = ("fpext" if wider else "fptrunc") if self.is_real else "uitofp" if unsigned else "sitofp"
        else:
            how = "fptosi" if self.is_real else "zext" if unsigned else "sext" if wider else "trunc"
        return emit(type_, f"{how} {self} to {spelled(type_, self.lanes)}", self.lanes)

    def reinterpreted(self, type_: str) -> Value:
        return emit(type_, f"bitcast {self} to {spelled(type_, self.lanes)}", self.lanes)

    def spread(self, lanes: int) -> Value:
        if lanes == self.lanes:
            return self
        if self.known is not None:
            return constant(self.known, self.type, lanes)
        one = emit(self.type, f"insertelement {spelled(self.type, lanes)} poison, {self}, i32 0", lanes)
        return emit(self.type, f"shufflevector {one}, {one}, <{lanes} x i32> zeroinitializer", lanes)

    def lane(self, index: Operand) -> Value:
        return emit(self.type, f"extractelement {self}, {lifted(index)}")

    def with_lane(self, index: Operand, item: Value) -> Value:
        return emit(self.type, f"insertelement {self}, {item}, {lifted(index)}", self.lanes)


Operand = Value | float
NULL = Value(POINTER, "null")
STATE = Value(POINTER, "%state")  # Every routine's first parameter.


def spelled(type_: str, lanes: int = 1) -> str:
    return type_ if lanes == 1 else f"<{lanes} x {type_}>"


def constant(number: Any, type_: str = INT, lanes: int = 1) -> Value:
    if type_ == POINTER:
        return NULL
    if type_ == BIT:
        number, text = bool(number), "true" if number else "false"
    elif type_ in (SINGLE, DOUBLE):
        number = float(number) if type_ == DOUBLE else struct.unpack("f", struct.pack("f", number))[0]
        text = f"0x{struct.pack('>d', number).hex()}"
    else:
        half = 1 << (8 * WIDTHS[type_] - 1)
        text = str(number := (int(number) + half) % (2 * half) - half)
    return Value(type_, text if lanes == 1 else f"splat ({type_} {text})", lanes, number)


def lifted(number: Operand) -> Value:
    if isinstance(number, Value):
        return number
    return constant(number, BIT if type(number) is bool else INT if isinstance(number, int) else DOUBLE)


def alike(one: Operand, other: Operand) -> tuple[Value, Value]:
    """Two operands in one type: a Python number takes that of the value, and a scalar is spread over a vector."""
    if not isinstance(one, Value):
        one = constant(one, other.type) if isinstance(other, Value) else lifted(one)
    if not isinstance(other, Value):
        other = constant(other, one.type)
    assert one.type == other.type, (one.type, other.type)
    lanes = max(one.lanes, other.lanes)
    return one.spread(lanes), other.spread(lanes)


class Routine:
    """One function. A block that is left without an end gives up."""

    def __init__(self) -> None:
        self.blocks: dict[str, list[str]] = {"start": []}
        self.block = "start"
        self.ended: set[str] = set()
        self.cells: list[str] = []
        self.count = 0
        self.may_give_up = False
        self.scopes: list[list[Any]] = []  # What each open scope has to release.

    def label(self) -> str:
        self.blocks[name := f"b{len(self.blocks)}"] = []
        return name

    def text(self, header: str, failure: str) -> str:
        lines = [f"define {header} {{", *self.cells, "br label %start"]
        for name, instructions in self.blocks.items():
            lines += [f"{name}:", *instructions, *([] if name in self.ended else [f"br label %{GIVE_UP}"])]
        return "\n".join([*lines, f"{GIVE_UP}:", failure, "}"])


class Module:
    def __init__(self) -> None:
        self.parts: list[str] = ['!0 = !{!"branch_weights", i32 2000, i32 1}']
        self.symbols: set[str] = set()  # What it needs from outside.
        self.defined: dict[Hashable, Any] = {}
        self.objects: list[Any] = []  # The Python objects that the code uses, which it is handed at each call.
        self.routine = Routine()
        self.instructions = 0
        self._names = 0

    def new_name(self) -> str:
        self._names += 1
        return f"@own{self._names}"

    def declare(self, name: str, text: str) -> None:
        if name not in self.symbols:
            self.symbols.add(name)
            self.parts.append(text)


_OPEN: ContextVar[Module] = ContextVar("module")
module = _OPEN.get


@contextmanager
def writing() -> Iterator[Module]:
    earlier = _OPEN.set(opened := Module())
    try:
        yield opened
    finally:
        _OPEN.reset(earlier)


@contextmanager
def defining() -> Iterator[Routine]:
    current = module()
    around, current.routine = current.routine, Routine()
    try:
        yield current.routine
    finally:
        current.instructions += current.routine.count
        current.routine = around


def do(instruction: str) -> None:
    routine = module().routine
    routine.blocks[routine.block].append(instruction)


def emit(type_: str, instruction: str, lanes: int = 1) -> Value:
    routine = module().routine
    routine.count += 1
    routine.blocks[routine.block].append(f"%v{routine.count} = {instruction}")
    return Value(type_, f"%v{routine.count}", lanes)


def select(test: Value, then: Operand, otherwise: Operand) -> Value:
    then, otherwise = alike(then, otherwise)
    lanes = max(test.lanes, then.lanes)
    if test.known is not None:
        return (then if test.known else otherwise).spread(lanes)
    return emit(then.type, f"select {test}, {then.spread(lanes)}, {otherwise.spread(lanes)}", lanes)


def least(one: Operand, other: Operand) -> Value:
    one, other = alike(one, other)
    return select(other < one, other, one)


def most(one: Operand, other: Operand) -> Value:
    one, other = alike(one, other)
    return select(other > one, other, one)


def load(type_: str, address: Value, offset: int = 0, lanes: int = 1) -> Value:
    if type_ == BIT:
        return load(BYTE, address, offset, lanes).to(BIT)
    return emit(type_, f"load {spelled(type_, lanes)}, {address.at(offset)}, align {WIDTHS[type_]}", lanes)


def store(value: Operand, address: Value, offset: int = 0) -> None:
    value = lifted(value)
    do(f"store {value.to(BYTE) if value.type == BIT else value}, {address.at(offset)}, align {WIDTHS[value.type]}")


def increase(address: Value, offset: int, amount: Operand) -> Value:
    store(result := load(INT, address, offset) + amount, address, offset)
    return result


def external(name: str, result: str, *arguments: Operand) -> Value:
    """Calls a function of the C library or of Python."""
    given = [lifted(argument) for argument in arguments]
    module().declare(name, f"declare {result} @{name}({', '.join(value.spelling for value in given)})")
    return call(f"@{name}", result, given)


def call(function: str, result: str, arguments: Sequence[Value]) -> Value:
    text = f"call {result} {function}({', '.join(map(str, arguments))})"
    if result != "void":
        return emit(result, text)
    do(text)
    return NULL


def mangled(value: Value) -> str:
    return f"{f'v{value.lanes}' if value.lanes > 1 else ''}{_MANGLED.get(value.type, value.type)}"


def intrinsic(name: str, *arguments: Value) -> Value:
    """One of LLVM's own functions, all of whose operands have the type of its result."""
    lanes = max(argument.lanes for argument in arguments)
    given = [argument.spread(lanes) for argument in arguments]
    return Value(given[0].type, external(f"llvm.{name}.{mangled(given[0])}", given[0].spelling, *given).text, lanes)


def part(aggregate: Value, index: int, type_: str, lanes: int = 1) -> Value:
    return emit(type_, f"extractvalue {aggregate}, {index}", lanes)


def copy_bytes(target: Value, source: Value, count: Operand) -> None:
    external("llvm.memmove.p0.p0.i64", "void", target, source, count, False)


def clear_bytes(target: Value, count: Operand) -> None:
    external("llvm.memset.p0.i64", "void", target, constant(0, BYTE), count, False)


def total(values: Iterable[Value]) -> Value:
    return reduce(operator.add, values, constant(0))
