"""The nodes of `mir`: operations on values that are assigned once, in blocks that take parameters.

Control flow is structured. An `If`, a loop, a `Try` or a `With` is one operation, which holds blocks and has results.
A block ends in a terminator, and sees the values of the blocks around it. What a closure or an exception handler may
see cannot be assigned once, so it lives in a variable, behind `Read` and `Write`.

Nodes are compared by identity. A pass makes new operations and blocks where it changes anything, and may keep values.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar, dataclass_transform

from ndscript.frontend import ir
from ndscript.frontend.source import Span
from ndscript.runtime.dispatch.declaration import Operator
from ndscript.typesys.shapes.facts import Fact
from ndscript.typesys.symbolic import UNKNOWN
from ndscript.typesys.types import ClassType, Type

_T = TypeVar("_T")


@dataclass_transform(eq_default=False, field_specifiers=(field,))
def _node(cls: type[_T]) -> type[_T]:
    cls.__doc__ = cls.__doc__ or cls.__name__
    return dataclass(eq=False, repr=False)(cls)


class Value:
    """A result of an operation, or a parameter of a block. `name` is the script's own, if it had one."""

    __slots__ = ("fact", "name", "type")

    def __init__(self, type_: Type, fact: Fact = UNKNOWN, name: str = "") -> None:
        self.type, self.fact, self.name = type_, fact, name


class Constant(Value):
    """This very object, which no operation makes. A script may change such a list, unless its fact is `Items`."""

    __slots__ = ("value",)

    def __init__(self, type_: Type, fact: Fact, value: Any) -> None:
        super().__init__(type_, fact)
        self.value = value


@_node
class Block:
    parameters: list[Value]
    operations: list[Operation]

    @property
    def terminator(self) -> Operation:
        return self.operations[-1]


@_node
class _Operation:
    span: Span
    operands: list[Value]
    results: list[Value]
    blocks: list[Block] = field(default_factory=list, kw_only=True)

    @property
    def result(self) -> Value:
        return self.results[0]


@_node
class Apply(_Operation):
    operator: Operator


@_node
class Call(_Operation):
    """`version` is the callee as it was optimised for these operands. Without one, it runs as it was checked."""

    callee: ir.Function
    version: Function | None = None


@_node
class MethodCall(_Operation):
    """Calls the method `name` of whichever class its first operand has."""

    name: str


@_node
class ValueCall(_Operation):
    """Calls its first operand."""


@_node
class Closure(_Operation):
    function: ir.Function


@_node
class New(_Operation):
    """An object without attributes yet. Only an exception has operands."""


@_node
class GetAttribute(_Operation):
    name: str


@_node
class SetAttribute(_Operation):
    """Its operands are the value and the owner."""

    name: str


@_node
class Collection(_Operation):
    """A new tuple, named tuple, list or set. Of an operand whose place is in `spread`, it takes all the items."""

    spread: tuple[int, ...] = ()


@_node
class Dictionary(_Operation):
    """Its operands are keys and values in turn."""


@_node
class TupleItem(_Operation):
    index: int


@_node
class Unpack(_Operation):
    """The result at `starred`, if any, is a list of the items that the others leave."""

    starred: int | None


@_node
class Subscript(_Operation):
    """Its operands are the tensor and the indices. An index that `slices` marks is three: start, stop and step."""

    slices: tuple[bool, ...]


@_node
class SetSubscript(_Operation):
    """Its operands are the value, and then those of a `Subscript`."""

    slices: tuple[bool, ...]


@_node
class Cast(_Operation):
    """The same value under another type. Unless it is `checked`, it is right only where it stands."""

    checked: bool = False


@_node
class IsInstance(_Operation):
    """With `exactly`, an object of a subclass or of another unit fails the test."""

    tested: Type
    exactly: bool = False


@_node
class Read(_Operation):
    variable: ir.Variable


@_node
class Write(_Operation):
    variable: ir.Variable


@_node
class Yield(_Operation):
    """Gives the next item of a generator."""


@_node
class If(_Operation):
    """Its blocks are for a true and for a false operand. Their `End`s give its results."""


@_node
class While(_Operation):
    """Its operands are the first values of what the loop carries, and its blocks are `head`, `body` and `otherwise`.

    The head has a parameter for each carried value, and its `End` gives the test. The other two blocks see all that it
    has. A round ends in `Continue`. The results come from a `Break`, or from the `End` of `otherwise`.
    """


@_node
class For(_Operation):
    """Like `While`, but the last operand is an iterable, the head is empty, and the body has the item as a parameter.

    The length of a list is taken once, which `is_steady` says is needless.
    """

    is_steady: bool = False


@_node
class Try(_Operation):
    """Its blocks are the body, what follows if that succeeds, and for each of `caught` a handler with the exception.

    With `has_finally`, a last block runs on every way out. It uses no value from around it.
    """

    caught: list[list[ClassType]]
    has_finally: bool = False


@_node
class With(_Operation):
    """Its block has what `__enter__` gave as a parameter, and its `End` gives the results."""


@_node
class End(_Operation):
    """Leaves a block in the usual way."""


@_node
class Break(_Operation):
    """Leaves the innermost loop whose body it is in."""


@_node
class Continue(_Operation):
    """Starts the next round of the innermost loop whose body it is in."""


@_node
class Return(_Operation):
    pass


@_node
class Raise(_Operation):
    """Its operands are the exception and its cause, as far as it has them."""


@_node
class Unreachable(_Operation):
    """Follows an operation that is certain to fail, or none of whose blocks ends in `End`."""


Loop = While | For
Terminator = End | Break | Continue | Return | Raise | Unreachable
Operation = (
    Apply
    | Call
    | MethodCall
    | ValueCall
    | Closure
    | New
    | GetAttribute
    | SetAttribute
    | Collection
    | Dictionary
    | TupleItem
    | Unpack
    | Subscript
    | SetSubscript
    | Cast
    | IsInstance
    | Read
    | Write
    | Yield
    | If
    | Loop
    | Try
    | With
    | Terminator
)


@_node
class Function:
    """The parameters of `body` are the function's own. `source` is what it was built from."""

    source: ir.Function
    body: Block
    spares_memory: bool = False  # Tensors of unknown size may be large, or count towards a limit.

    def with_body(self, body: Block) -> Function:
        return Function(self.source, body, self.spares_memory)


def walk(operations: Iterable[Operation]) -> Iterator[Operation]:
    """`operations` and all within them, each before its blocks."""
    for operation in operations:
        yield operation
        for block in operation.blocks:
            yield from walk(block.operations)


def indices_of(operation: Subscript | SetSubscript) -> list[Value | slice]:
    rest = iter(operation.operands[1 + isinstance(operation, SetSubscript) :])
    return [slice(next(rest), next(rest), next(rest)) if is_slice else next(rest) for is_slice in operation.slices]
