"""Types from text: what `str()` writes, and the other spellings that annotations have for the same types."""

import re
from collections.abc import Callable, Iterable, Mapping

from ndscript.typesys import types
from ndscript.typesys.shapes import nesting
from ndscript.typesys.sizes import JAXTYPING_KINDS, parse_jaxtyping, parse_tensor_annotation
from ndscript.typesys.tokens import Tokens, TypeSyntaxError, quoted
from ndscript.typesys.types import NamedType, Type

_DEEPEST_TYPE = 100
_LONGEST_TYPE = 100_000
_MOST_MEMBERS = 1000

_SINGLETONS = (types.ANY, types.NUMBER, *types.NUMBERS, types.STR, types.NONE, types.NEVER, types.ERROR)
_PLAIN: dict[str, Type] = {
    **{str(type_): type_ for type_ in (*_SINGLETONS, types.DEVICE, types.GENERATOR, types.TENSOR)},
    "number": types.NUMBER,
    "NoneType": types.NONE,
    "torch.Tensor": types.TENSOR,
    "torch.device": types.DEVICE,
    "torch.dtype": types.DTYPE,
    "torch.Generator": types.GENERATOR,
}
_OF_ELEMENT: dict[str, Callable[[Type], Type]] = {
    **dict.fromkeys(["List", "list"], types.ListType),
    **dict.fromkeys(["Set", "set"], types.SetType),
    **dict.fromkeys(["Future", "torch.jit.Future"], types.FutureType),
    "Sequence": types.SequenceType,
    "Iterable": types.IteratorType,
    "Optional": types.OptionalType,
}


def parse_type(text: str, names: Mapping[str, Type] | Iterable[NamedType] = ()) -> Type:
    """The type that `text` spells, such as `Dict[str, Optional[Tensor]]`. Raises `TypeSyntaxError` if it spells none.

    `names` supplies what a program defines: named types, found by name or by qualified name, or a mapping to any types.
    """
    if not isinstance(text, str):
        raise TypeSyntaxError(f"a type is parsed from a str, not from {type(text).__name__}")
    if len(text) > _LONGEST_TYPE:
        raise TypeSyntaxError(f"a type is at most {_LONGEST_TYPE} characters long")
    if not isinstance(names, Mapping):
        names = {name: named for named in names for name in (named.name, named.qualified_name)}
    parser = _Parser(text, names)
    try:
        parsed = parser.union()
        parser.expect("")
    except TypeSyntaxError as error:
        raise TypeSyntaxError(f"cannot parse the type {quoted(text)}: {error}") from None
    return parsed


def _union(members: list[Type]) -> Type:
    if len(members) > _MOST_MEMBERS:
        raise TypeSyntaxError(f"a union has at most {_MOST_MEMBERS} members")
    return members[0] if len(members) == 1 else types.UnionType(members)


class _Parser(Tokens):
    def __init__(self, text: str, names: Mapping[str, Type]) -> None:
        super().__init__(text)
        self.names = names
        self.depth = 0

    def union(self, name: str | None = None) -> Type:
        """`name` is the first token, if that has been taken already."""
        self.depth += 1
        if self.depth > _DEEPEST_TYPE:
            raise TypeSyntaxError(f"types nest at most {_DEEPEST_TYPE} deep")
        members = [self.member(name or self.name())]
        while self.accept("|"):
            members.append(self.member(self.name()))
        self.depth -= 1
        return _union(members)

    def name(self) -> str:
        if not self.next.partition(".")[0].isidentifier():
            raise self.unexpected("a type")
        return self.take().removeprefix("typing.")

    def member(self, name: str) -> Type:
        if self.accept("["):
            applied = self.applied(name)
            self.expect("]")
            return applied
        if found := self.names.get(name) or _PLAIN.get(name):
            return found
        if re.fullmatch(r"[a-z]\d?|tVal", name):
            return types.VarType(name)
        if name in _OF_ELEMENT or name in ("Dict", "dict", "Tuple", "tuple", "Union", "Callable"):
            raise TypeSyntaxError(f"`{name}` needs its parts in brackets")
        raise TypeSyntaxError(f"{quoted(name)} is not a known type")

    def applied(self, name: str) -> Type:
        if name in _OF_ELEMENT:
            return _OF_ELEMENT[name](self.union())
        if name == "Union":
            return _union([self.union(), *self.further()])
        if name in ("Tuple", "tuple"):
            return self.tuple()
        if name == "Callable":
            self.expect("[")
            parameters = [] if self.next == "]" else [self.union(), *self.further()]
            self.expect("]")
            self.expect(",")
            return types.FunctionType(parameters, self.union())
        if name not in ("Dict", "dict", "Annotated") and name not in JAXTYPING_KINDS:
            raise TypeSyntaxError(f"{quoted(name)} is not a type with parts")
        first = self.union()
        self.expect(",")
        return types.DictType(first, self.union()) if name in ("Dict", "dict") else self.refined(name, first)

    def further(self) -> list[Type]:
        found = []
        while self.accept(",") and self.next != "]":
            found.append(self.union())
        return found

    def refined(self, name: str, base: Type) -> Type:
        if len(self.next) < 2 or self.next[0] not in "'\"":
            raise self.unexpected("a string")
        text = self.take()[1:-1]
        if name == "Annotated":
            return nesting.both(parse_tensor_annotation(text), base) if isinstance(base, types.TensorType) else base
        if not isinstance(base, types.TensorType):
            raise TypeSyntaxError(f"`{name}` describes a Tensor")
        outer = parse_jaxtyping(name, text)
        return outer if base is types.TENSOR else nesting.nested(outer, base)

    def tuple(self) -> Type:
        if self.accept("("):
            self.expect(")")
            return types.TupleType([])
        name = self.name()
        if self.next == ":":
            return self.named_results(name)
        elements = [self.union(name)]
        while self.accept(",") and self.next != "]":
            if len(elements) == 1 and self.accept("..."):
                return types.VariadicTupleType(elements[0])
            elements.append(self.union())
        return types.TupleType(elements)

    def named_results(self, name: str) -> Type:
        """`Tuple[values: Tensor, indices: Tensor]`, which operators return."""
        from ndscript.typesys.schema import named_results

        fields = []
        while True:
            self.expect(":")
            fields.append((name, self.union()))
            if not self.accept(","):
                return named_results(tuple(fields))
            name = self.name()
