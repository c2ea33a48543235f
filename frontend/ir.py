"""The typed IR: what the checker decided, for every later pass to read.

It is a tree of expressions over mutable variables, in structured blocks. Overloads, defaults, conversions and dead
branches are settled: a call has one argument for each parameter, in order, and operands are evaluated left to right.
Comprehensions, `match`, the walrus and chained comparisons arrive as a `Block`, which has statements in an expression.

Types here are plain: the shapes and dtypes that the author wrote are kept apart, in `Annotation`s. Nodes are never
changed once a function is checked, and may be shared; a pass makes new ones.
"""

from __future__ import annotations

from dataclasses import MISSING, dataclass, field, fields
from typing import Any, Literal, NamedTuple, TypeVar, dataclass_transform

from ndscript.frontend.signatures import Signature
from ndscript.frontend.source import Span
from ndscript.typesys.types import ClassType, NamedType, Type

_T = TypeVar("_T")


@dataclass_transform(eq_default=False, field_specifiers=(field,))
def _node(cls: type[_T]) -> type[_T]:
    """Each generated method or docstring costs time at every start. So only `__init__` is, when it is first called."""

    def first(self: _T, *positional: Any, **named: Any) -> None:
        cls.__init__ = _initialiser(cls)  # type: ignore[method-assign]
        cls.__init__(self, *positional, **named)

    cls.__doc__, cls.__init__ = cls.__doc__ or cls.__name__, first  # type: ignore[assignment, method-assign]
    return dataclass(init=False, eq=False, repr=False)(cls)


def _initialiser(cls: Any) -> Any:
    """What `dataclass` would write, in a third of the time."""
    taken = {found.name: found for found in fields(cls) if found.init}
    lines = [f"def __init__(self, {', '.join(taken)}):"]
    for name, found in taken.items():
        fresh = (
            "" if found.default_factory is MISSING else f"taken[{name!r}].default_factory() if {name} is MISSING else "
        )
        lines.append(f" self.{name} = {fresh}{name}")
    exec("\n".join(lines), scope := dict[str, Any](taken=taken, MISSING=MISSING))
    optional = [found for found in taken.values() if not (found.default is found.default_factory is MISSING)]
    scope["__init__"].__defaults__ = tuple(found.default for found in optional)
    return scope["__init__"]


@_node
class Variable:
    """Compared by identity. It may hold values of different types in turn: a `Load` gives the type at that point."""

    name: str  # Empty for a temporary.


class Annotation(NamedTuple):
    """A type as the author wrote it, with its shapes and dtypes."""

    type: Type
    span: Span


@_node
class Expression:
    type: Type
    span: Span


@_node
class Statement:
    span: Span
    # Whether gradients are recorded, if a `with` directly around it says so. Only code that records looks at this.
    grad_mode: bool | Variable | None = field(default=None, init=False)


Body = list[Statement]


@_node
class Constant(Expression):
    """A number, string, None, `Device` or `Member`, or a tuple of them.

    It may also be a list, dict, set or array, which is then one object for all calls, as a module's constant is.
    """

    value: Any


@_node
class Load(Expression):
    variable: Variable


@_node
class Cast(Expression):
    """The same value under another type. If `checked`, the run fails where it is not of that type."""

    value: Expression
    checked: bool = False


@_node
class Block(Expression):
    """Runs `body`, which never leaves by `break`, `continue` or `return`, and then gives `result`."""

    body: Body
    result: Expression


@_node
class OperatorCall(Expression):
    operator: Signature
    arguments: list[Expression]


@_node
class Call(Expression):
    function: Function
    arguments: list[Expression]


@_node
class MethodCall(Expression):
    """Calls the method `name` of whichever class `arguments[0]` has at run time."""

    name: str
    arguments: list[Expression]


@_node
class ValueCall(Expression):
    callee: Expression
    arguments: list[Expression]


@_node
class FunctionValue(Expression):
    """A function as a value. If it is nested, this is where its closure is made."""

    function: Function


@_node
class New(Expression):
    """An object without attributes yet. Only an exception takes `arguments`."""

    arguments: list[Expression]


@_node
class GetAttribute(Expression):
    owner: Expression
    name: str


@_node
class TupleItem(Expression):
    owner: Expression
    index: int


@_node
class Spread(Expression):
    """Among the items of a `Collection`, all the items of `value`."""

    value: Expression


@_node
class Collection(Expression):
    """A new tuple, named tuple, list or set, as its type says."""

    items: list[Expression]


@_node
class Dictionary(Expression):
    items: list[Expression]  # Keys and values in turn.


@_node
class Slice(Expression):
    """Only among the `items` of a subscript. Each part is an int or None."""

    start: Expression
    stop: Expression
    step: Expression


@_node
class Subscript(Expression):
    """`tensor[items]`. An item is an int, bool, None, tensor, list, `Slice` or the constant `...`."""

    tensor: Expression
    items: list[Expression]


@_node
class Conditional(Expression):
    test: Expression
    then: Expression
    otherwise: Expression


@_node
class Logical(Expression):
    """`and` or `or` of bools, which stops at the first that decides it."""

    word: Literal["and", "or"]
    operands: list[Expression]


@_node
class IsInstance(Expression):
    """`None` is tested this way too. `Any` as an element type is not looked at."""

    value: Expression
    tested: Type


@_node
class Reveal(Expression):
    """`reveal_type(value)`, which the shape pass answers. It gives `value`."""

    value: Expression


@_node
class Evaluate(Statement):
    value: Expression


@_node
class Assign(Statement):
    variable: Variable
    value: Expression
    annotation: Annotation | None = None
    target: Span | None = None  # Where the author wrote the name.


@_node
class Unpack(Statement):
    """The variable at `starred`, if any, takes a list of the items that the others leave."""

    variables: list[Variable]
    value: Expression
    starred: int | None = None
    targets: list[Span] | None = None


@_node
class SetAttribute(Statement):
    """`value` is evaluated first, as in Python."""

    value: Expression
    owner: Expression
    name: str


@_node
class SetSubscript(Statement):
    """`tensor[items] = value`, where `value` is a tensor or a number, and is evaluated first."""

    value: Expression
    tensor: Expression
    items: list[Expression]


@_node
class Arm:
    test: Expression
    body: Body


@_node
class If(Statement):
    """A whole `elif` chain, so that its length is no depth."""

    arms: list[Arm]
    otherwise: Body


@_node
class While(Statement):
    test: Expression
    body: Body
    otherwise: Body


@_node
class For(Statement):
    """`source` is a tuple, list, set, string or iterable. A list's length is taken once."""

    variable: Variable
    source: Expression
    body: Body
    otherwise: Body
    target: Span | None = None  # Where the author wrote the name.


@_node
class Break(Statement):
    pass


@_node
class Continue(Statement):
    pass


@_node
class Return(Statement):
    value: Expression


@_node
class Yield(Statement):
    """Only in the function that a generator expression becomes."""

    value: Expression


@_node
class Raise(Statement):
    error: Expression | None  # None raises again what is being handled.
    cause: Expression | None = None


@_node
class Handler:
    classes: list[ClassType]
    variable: Variable | None
    body: Body


@_node
class Try(Statement):
    body: Body
    handlers: list[Handler]
    otherwise: Body
    final: Body


@_node
class With(Statement):
    """Calls `__enter__` of `manager`, whose result `variable` takes, and `__exit__` however `body` ends."""

    manager: Expression
    variable: Variable
    entered: Type
    body: Body


@_node
class Parameter:
    variable: Variable
    type: Type  # For `*items: T`, `Tuple[T, ...]`, and for `**entries: T`, `Dict[str, T]`.
    span: Span
    kind: Literal["positional", "either", "keyword", "variadic", "keywords"] = "either"
    default: Expression | None = None  # Mentions no variable.
    annotation: Annotation | None = None
    length: int | None = None  # The 2 of `BroadcastingList2[int]`.


@_node
class Function:
    name: str  # `Class.method` for a method.
    span: Span  # Of the name.
    parameters: list[Parameter]
    result: Type
    body: Body = field(default_factory=list)  # Every path ends in `Return` or `Raise`, unless it is a generator.
    annotation: Annotation | None = None  # Of the result.
    doc: str | None = None
    nested: bool = False  # Lives in a `FunctionValue` of another function, not in `Program.functions`.
    captures: list[Variable] = field(default_factory=list)  # Variables of enclosing functions that it uses.
    generator: bool = False
    is_autograd: bool = False  # It is the `forward` of a `torch.autograd.Function`.
    with_backward: Function | None = None  # Then the same with its `backward`, if that is a script too.


class Loader(NamedTuple):
    """Code of the user's that torch runs in `load_state_dict`."""

    title: str
    only_renames: bool
    is_inherited: bool  # Whether it also runs when a module above is loaded.


@_node
class Built:
    """What the objects of one class have in common, where a constructor has built them: modules, or their settings."""

    is_module: bool
    container: str  # The container of `torch.nn` that it is or derives from, if any.
    parameters: list[str]
    buffers: list[str]
    transient: list[str]  # The buffers that are in no state dict.
    methods: list[str]  # All that its class defines, checked or not.
    facts: dict[str, Any]  # For the shape pass, of the attributes that no method assigns.
    made_at: Span | None  # The call that made the first of them.
    text: str  # Of its definition.
    constants: set[str] = field(default_factory=set)  # The attributes whose values are part of the code.
    entries: list[Function] = field(default_factory=list)  # Of a whole model. Only these may be given anything.
    exported: list[str] = field(default_factory=list)  # The methods under `@torch.jit.export`, which `save` writes.
    has_backward_hooks: bool = False
    hooked: tuple[str, ...] = ()  # The tensors that have hooks for their gradients.
    loaders: tuple[Loader, ...] = ()


@_node
class Class:
    """The code of a named type. A property is the methods `get NAME` and `set NAME`."""

    type: NamedType
    origin: str  # Equal in two units where both compiled the same definition.
    methods: dict[str, Function] = field(default_factory=dict)  # Its own, without those that it inherits.
    statics: dict[str, Function] = field(default_factory=dict)
    doc: str | None = None
    enum_base: str = "Enum"  # With `enum_mixin`, it decides how a member prints, and what the host may do with it.
    enum_mixin: str = ""
    annotations: dict[str, Annotation] = field(default_factory=dict)  # Of its own attributes that have shapes.
    built: Built | None = None


@_node
class Program:
    """What was asked for, by name, and all that it reaches. A name has several functions if it is overloaded."""

    entries: dict[str, list[Function] | Class] = field(default_factory=dict)
    functions: list[Function] = field(default_factory=list)
    classes: dict[Type, Class] = field(default_factory=dict)
    constructors: list[str] = field(default_factory=list)  # Module classes, and functions that build a module.
    host_classes: tuple[type, ...] = ()  # The custom classes of its libraries, whose objects an `Any` may hold.
