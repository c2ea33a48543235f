"""Holding the host's arguments to the shapes and dtypes that a function's annotations give."""

from collections.abc import Sequence
from typing import Any

from ndscript.frontend import ir
from ndscript.typesys.shapes.annotated import Bindings, Contradiction, has_shapes
from ndscript.typesys.shapes.facts import Fact, Items, fact_of
from ndscript.typesys.symbolic import UNKNOWN
from ndscript.typesys.types import OptionalType, TensorType, TupleType, Type

_MOST_REMEMBERED = 256


def _annotated_fact(type_: Type, value: Any) -> Fact:
    """Only what has an annotation is looked at, so that a long list of numbers beside it costs nothing."""
    type_ = type_.element if isinstance(type_, OptionalType) else type_
    if isinstance(type_, TensorType):
        return fact_of(value)
    if not (isinstance(value, list | tuple) and has_shapes(type_)):
        return UNKNOWN
    parts = type_.parts if isinstance(type_, TupleType) else type_.parts[:1] * len(value)
    return Items(tuple(map(_annotated_fact, parts, value)))


class ShapeCheck:
    """The shapes that have passed are remembered, since a host tends to call with the same ones again."""

    def __init__(self, function: ir.Function) -> None:
        self._title = function.name
        self._annotated = [
            (index, f"`{parameter.variable.name}`", parameter.annotation.type)
            for index, parameter in enumerate(function.parameters)
            if parameter.annotation and has_shapes(parameter.annotation.type)
        ]
        self._plain = all(isinstance(type_, TensorType) for _, _, type_ in self._annotated)
        self._passed: set[tuple[Any, ...]] = set()

    def complaint(self, arguments: Sequence[Any]) -> str | None:
        if self._plain:
            key = tuple([(arguments[index].dtype, arguments[index].shape) for index, _, _ in self._annotated])
        else:
            key = tuple([_annotated_fact(type_, arguments[index]) for index, _, type_ in self._annotated])
        if key in self._passed:
            return None
        try:
            Bindings().hold(
                [(name, type_, _annotated_fact(type_, arguments[at])) for at, name, type_ in self._annotated]
            )
        except Contradiction as error:
            return f"argument {self._annotated[error.index][1]} of `{self._title}` {error.problem}"
        if len(self._passed) >= _MOST_REMEMBERED:
            self._passed.clear()
        self._passed.add(key)
        return None
