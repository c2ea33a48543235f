"""Holding what the host passes, assigns or constructs to the shapes and dtypes that annotations give."""

from collections.abc import Iterable, Sequence
from typing import Any

from ndscript.frontend import ir
from ndscript.runtime.core.instances import attribute_key
from ndscript.typesys.shapes.annotated import Bindings, Contradiction, has_shapes
from ndscript.typesys.shapes.facts import Fact, Items, fact_of
from ndscript.typesys.symbolic import UNKNOWN
from ndscript.typesys.types import ClassType, NamedTupleType, OptionalType, TensorType, TupleType, Type

_MOST_REMEMBERED = 256
Complaint = tuple[str, str]  # Whose shape is wrong, and the rest of a sentence about it.


def _annotated_fact(type_: Type, value: Any) -> Fact:
    """Only what has an annotation is looked at, so that a long list of numbers beside it costs nothing."""
    type_ = type_.element if isinstance(type_, OptionalType) else type_
    if isinstance(type_, TensorType):
        return fact_of(value)
    if not (isinstance(value, list | tuple) and has_shapes(type_)):
        return UNKNOWN
    parts = type_.parts if isinstance(type_, TupleType) else type_.parts[:1] * len(value)
    return Items(tuple(map(_annotated_fact, parts, value)))


class _Together:
    """Values whose annotations share their names. The shapes that have passed are remembered, since they recur."""

    def __init__(self, named: Iterable[tuple[str, ir.Annotation | None]]) -> None:
        self._annotated = [
            (index, name, written.type)
            for index, (name, written) in enumerate(named)
            if written and has_shapes(written.type)
        ]
        self._plain = all(isinstance(type_, TensorType) for _, _, type_ in self._annotated)
        self._passed: set[tuple[Any, ...]] = set()

    def complaint(self, values: Sequence[Any]) -> Complaint | None:
        if self._plain:
            key = tuple([(values[index].dtype, values[index].shape) for index, _, _ in self._annotated])
        else:
            key = tuple([_annotated_fact(type_, values[index]) for index, _, type_ in self._annotated])
        if key in self._passed:
            return None
        try:
            Bindings().hold(
                [(f"`{name}`", type_, _annotated_fact(type_, values[at])) for at, name, type_ in self._annotated]
            )
        except Contradiction as error:
            return self._annotated[error.index][1], error.problem
        if len(self._passed) >= _MOST_REMEMBERED:
            self._passed.clear()
        self._passed.add(key)
        return None


class ShapeCheck:
    """Of the arguments of a function."""

    def __init__(self, function: ir.Function) -> None:
        self._title = function.name
        self._check = _Together((given.variable.name, given.annotation) for given in function.parameters)

    def complaint(self, arguments: Sequence[Any]) -> str | None:
        found = self._check.complaint(arguments)
        return found and f"argument `{found[0]}` of `{self._title}` {found[1]}"


class MemberCheck:
    """Of the fields of a named tuple, or the attributes of an object. Each object has the names to itself."""

    def __init__(self, type_: Type, written: dict[str, ir.Annotation]) -> None:
        names = list(type_.fields if isinstance(type_, NamedTupleType) else written)
        self._keys = None if isinstance(type_, NamedTupleType) else list(map(attribute_key, names))
        self._whole = _Together((name, written.get(name)) for name in names)
        self._alone = {name: _Together([(name, annotation)]) for name, annotation in written.items()}

    def of_whole(self, value: Any) -> Complaint | None:
        if self._keys is None:
            return self._whole.complaint(value)
        is_whole = all(hasattr(value, key) for key in self._keys)  # An `__init__` may leave some to other methods.
        return self._whole.complaint([getattr(value, key) for key in self._keys]) if is_whole else None

    def of_one(self, name: str, value: Any) -> Complaint | None:
        """It need not agree with the other attributes, since they can only be assigned in turn."""
        return self._alone[name].complaint([value]) if name in self._alone else None


def member_check(program: ir.Program, type_: Type) -> MemberCheck | None:
    """None for a type that has no shapes on its own members."""
    owners = type_.lineage[::-1] if isinstance(type_, ClassType) else [type_]
    codes = (program.classes[owner] for owner in owners if owner in program.classes)
    written = {name: annotation for code in codes for name, annotation in code.annotations.items()}
    return MemberCheck(type_, written) if written else None
