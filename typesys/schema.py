"""Operator schemas, in torch's syntax: `add.Tensor(Tensor self, Tensor other, *, Scalar alpha=1) -> Tensor`."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

from ndscript import grammar
from ndscript.typesys import types
from ndscript.typesys.errors import Error
from ndscript.typesys.types import ClassType, ListType, NamedTupleType, OptionalType, TupleType, Type, VarType

REQUIRED: Any = Ellipsis  # In place of a default.


class SchemaError(Error):
    """A schema cannot be parsed, or does not fit its kernel."""


class Parameter(NamedTuple):
    """A parameter or a result."""

    name: str
    type: Type
    default: Any = REQUIRED
    keyword_only: bool = False
    length: int | None = None  # The 2 of `int[2]`: one number may be given for that many.
    alias: str = ""  # The `a!` of `Tensor(a!)`: values with the same letter may share memory.
    spelling: str = ""  # The innermost name of the type, which tells a `ScalarType` from any other int.

    @property
    def written(self) -> bool:
        return "!" in self.alias

    @property
    def is_output(self) -> bool:
        return self.keyword_only and self.written


class Schema(NamedTuple):
    name: str  # With its namespace: `aten::add`.
    overload: str
    parameters: tuple[Parameter, ...]
    returns: tuple[Parameter, ...]
    result: Type  # The returns as one type: None, the only one, or a tuple.
    variadic: bool  # Any further arguments are taken, of any type.


_NAMED: dict[str, Type] = {
    "Tensor": types.TENSOR,
    "Scalar": types.NUMBER,
    "Any": types.ANY,
    "str": types.STR,
    "complex": types.COMPLEX,
    "Device": types.DEVICE,
    "Generator": types.GENERATOR,
    "NoneType": types.NONE,
    "Never": types.NEVER,
    **dict.fromkeys(["float", "SymFloat"], types.FLOAT),
    **dict.fromkeys(["bool", "SymBool"], types.BOOL),
    **dict.fromkeys(["int", "SymInt", "ScalarType", "Layout", "MemoryFormat", "QScheme", "DeviceIndex"], types.INT),
}
_GENERIC: dict[str, Callable[..., Type]] = {
    "Dict": types.DictType,
    "Set": types.SetType,
    "Sequence": types.SequenceType,
    "Iterable": types.IteratorType,
    "VariadicTuple": types.VariadicTupleType,
    "Future": types.FutureType,
    "Union": lambda *members: types.UnionType(members),
    "Callable": lambda *parts: types.FunctionType(parts[:-1], parts[-1]),
}
_WORDS = {"None": None, "True": True, "False": False, "Mean": 1, "contiguous_format": 0, "strided": 0, "long": 4}


@cache
def foreign_type(name: str) -> ClassType:
    """A class that schemas know only by its name, such as `Storage`."""
    return ClassType(name)


@cache
def named_results(fields: tuple[tuple[str, Type], ...]) -> Type:
    return NamedTupleType(f"Tuple[{', '.join(f'{name}: {type_}' for name, type_ in fields)}]", fields)


def result_of(returns: Sequence[Parameter]) -> Type:
    if len(returns) < 2:
        return returns[0].type if returns else types.NONE
    if all(item.name for item in returns):
        return named_results(tuple((item.name, item.type) for item in returns))
    return TupleType(item.type for item in returns)


def _typed(default: Any, type_: Type) -> Any:
    """Schemas write `float p=2` and `float[] scales=[1, 1]`, with ints."""
    if type(default) is list:
        return [_typed(item, type_) for item in default]
    while type_.parts:
        type_ = type_.parts[0]
    return float(default) if type(default) is int and type_ is types.FLOAT else default


class _Builder:
    """The transformer of `schema.lark`. A type travels as a `Parameter` that has no name yet."""

    def start(self, children: list[Any]) -> Schema:
        full_name, listed, returns = children
        name, _, overload = full_name.partition(".")
        parameters, keyword_only = [], False
        for item in listed or ():
            if isinstance(item, Parameter):
                parameters.append(item._replace(keyword_only=True) if keyword_only else item)
            keyword_only |= item == "*"
        return Schema(name, overload, tuple(parameters), tuple(returns), result_of(returns), "..." in (listed or ()))

    def parameters(self, children: list[Any]) -> list[Any]:
        return children

    def parameter(self, children: list[Any]) -> Parameter:
        typed, name, given = children
        default = REQUIRED if given is None else _typed(given[0], typed.type)
        if typed.length and type(default) in (int, float):
            default = [default] * typed.length
        return Parameter(str(name), typed.type, default, False, typed.length, typed.alias, typed.spelling)

    def returns(self, children: list[Any]) -> list[Parameter]:
        only = Parameter("", types.ANY) if children == ["..."] else children[0]
        return list(only.default) if only.spelling == "()" else [only]

    def result(self, children: list[Any]) -> Parameter:
        typed: Parameter = children[0]
        return typed._replace(name=str(children[1] or ""))

    def named_type(self, children: list[Any]) -> Parameter:
        name = str(children[0])
        is_variable = name[0].islower() and "." not in name and (len(name) <= 2 or name == "tVal")
        return Parameter("", _NAMED.get(name) or (VarType(name) if is_variable else foreign_type(name)), spelling=name)

    def generic_type(self, children: list[Any]) -> Parameter:
        name, *parts = children
        generic = _GENERIC[name](*(part.type for part in parts)) if name in _GENERIC else foreign_type(str(name))
        return Parameter("", generic, spelling=str(name))

    def tuple_type(self, children: list[Parameter]) -> Parameter:
        # In parentheses after the arrow stand several results, each with its own alias: `default` keeps them till then.
        return Parameter("", TupleType(child.type for child in children), children, spelling="()")

    def list_type(self, children: list[Any]) -> Parameter:
        element, length = children
        spelling = element.spelling.strip("()")
        return Parameter(
            "", ListType(element.type), length=length and int(length), alias=element.alias, spelling=spelling
        )

    def optional_type(self, children: list[Parameter]) -> Parameter:
        inner = children[0]
        return inner._replace(type=OptionalType(inner.type), default=REQUIRED, spelling=inner.spelling.strip("()"))

    def aliased_type(self, children: list[Any]) -> Parameter:
        typed: Parameter = children[0]
        return typed._replace(alias=children[1][1:-1])

    # A default travels in a tuple, since it may be None.

    def number(self, children: list[str]) -> tuple[float]:
        return (int(children[0]) if children[0].lstrip("-").isdigit() else float(children[0]),)

    def string(self, children: list[str]) -> tuple[str]:
        return (children[0][1:-1].encode("raw_unicode_escape").decode("unicode_escape"),)

    def word(self, children: list[str]) -> tuple[Any]:
        if children[0] not in _WORDS:
            raise ValueError(f"`{children[0]}` is no default value")
        return (_WORDS[children[0]],)

    def items(self, children: list[tuple[Any]]) -> tuple[list[Any]]:
        return ([child[0] for child in children],)


_BUILDER = _Builder()


def parse_schema(text: str, namespace: str = "aten") -> Schema:
    """`namespace` is that of a name which has none of its own."""
    try:
        schema: Any = grammar.load("schema", _BUILDER).parse(text)
    except (ValueError, TypeError) as error:
        raise SchemaError(f"cannot parse the schema {text!r}: {str(error).splitlines()[0]}") from None
    named: Schema = schema if "::" in schema.name else schema._replace(name=f"{namespace}::{schema.name}")
    return named
