"""From facts about an operator's arguments to facts about its result, by the rules in its declaration."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, Protocol

from ndscript.runtime.dispatch.dtype_rules import DtypeRule
from ndscript.runtime.dispatch.result_dtypes import DtypePredictor
from ndscript.typesys import types
from ndscript.typesys.dtypes import DtypeSet, dtype_names
from ndscript.typesys.relations import contains, without
from ndscript.typesys.schema import Parameter, Schema
from ndscript.typesys.shapes.dimensions import DtypeMismatch, Unknowable, broadcast, require_fit
from ndscript.typesys.shapes.facts import (
    ANY_SHAPE,
    CONSTANTS,
    Fact,
    Items,
    Run,
    TensorFact,
    as_number,
    as_shape,
    as_size,
    as_tensor,
    bounded,
    items_of,
    tensor_of_data,
)
from ndscript.typesys.symbolic import UNKNOWN
from ndscript.typesys.types import Type

Types = Sequence[Type | None]
_Converter = Callable[[Fact, Type | None], Any]
_CATEGORIES = ("bool", "integer", "float", "complex")


def _constant(fact: Fact, type_: Type | None) -> Any:
    if type(fact) is Items:
        return [_constant(item, None) for item in fact.items]
    if type(fact) not in CONSTANTS:
        raise Unknowable
    return fact


def _each(convert: _Converter) -> _Converter:
    def converted(fact: Fact, type_: Type | None) -> list[Any]:
        return [
            None if item is None else Run("", convert(item.each, None)) if type(item) is Run else convert(item, None)
            for item in items_of(fact)
        ]

    return converted


def _converter(annotation: str, parameter: Parameter) -> _Converter:
    declared = without(parameter.type, types.NONE)
    if "NumberFact" in annotation:
        return _numbers if declared.parts else as_number
    if "TensorFact" in annotation:
        if declared is types.TENSOR:
            return lambda fact, type_: as_tensor(fact)
        return _each(lambda fact, type_: as_tensor(fact)) if annotation.startswith("list") else tensor_of_data
    if "Shape" in annotation and declared is not types.STR:
        if declared.parts and contains(declared, lambda part: part is types.TENSOR):
            return _each(lambda fact, type_: as_shape(fact))
        return (lambda fact, type_: as_shape(fact)) if declared is types.TENSOR or declared.parts else lambda *_: ()
    return (lambda fact, type_: as_size(fact)) if "Size" in annotation else _constant


def _numbers(fact: Fact, type_: Type | None) -> list[Any]:
    """A list of unknown length arrives empty."""
    items = items_of(fact)
    return [] if any(type(item) is Run for item in items) else [as_number(item, None) for item in items]


@cache
def _parameters(rule: Callable[..., Any]) -> list[inspect.Parameter]:
    return list(inspect.signature(rule).parameters.values())


def _optional(convert: _Converter, parameter: Parameter) -> _Converter:
    if not isinstance(parameter.type, types.UnionType):
        return convert
    return lambda fact, type_: None if fact is None else convert(fact, type_)


def _bound(rule: Callable[..., Any], parameters: Sequence[Parameter]) -> Callable[[Sequence[Fact], Types], Any]:
    """`rule`, as a function of the facts of all an operator's arguments."""
    positions = {parameter.name: index for index, parameter in enumerate(parameters)}
    plan: list[tuple[int | None, Any]] = []
    for index, wanted in enumerate(_parameters(rule)):
        position = index if wanted.kind is wanted.POSITIONAL_ONLY else positions.get(wanted.name)
        if position is None and wanted.default is wanted.empty:
            raise TypeError(f"the shape rule {rule.__qualname__} needs `{wanted.name}`, which its operator lacks")
        if position is None:
            plan.append((None, wanted.default))
        else:
            plan.append(
                (position, _optional(_converter(wanted.annotation, parameters[position]), parameters[position]))
            )

    def call(facts: Sequence[Fact], given: Types) -> Any:
        return rule(*[how if at is None else how(facts[at], given[at]) for at, how in plan])

    return call


def _tensor(answer: Any, dtype: str | None, settled: bool) -> Fact:
    if type(answer) is Run:
        return Run("", _tensor(answer.each, dtype, settled))
    if type(answer) is TensorFact:
        return TensorFact(dtype, answer.shape) if settled else answer
    return TensorFact(dtype, answer if len(answer) <= 64 else ANY_SHAPE)


class Declared(Protocol):
    """The part of an `Operator` that says what it gives."""

    dtypes: DtypeSet | None
    result: DtypeRule
    shape: Callable[..., Any] | None
    reshapes: bool
    elementwise: bool

    @property
    def schema(self) -> Schema: ...
    @property
    def functional(self) -> Declared | None: ...
    def predict(self, facts: Sequence[Fact], types: Types) -> Any: ...


class Predictor:
    """Made once for an overload. Calling it gives the fact of the result, or raises `ShapeError`."""

    def __init__(self, operator: Declared) -> None:
        schema = operator.schema
        self.returns = [returned.type for returned in schema.returns]
        self.functional = operator.functional
        self.outputs = [index for index, parameter in enumerate(schema.parameters) if parameter.is_output]
        first = schema.parameters[0] if schema.parameters else None
        self.in_place = bool(first and first.written and first.type is types.TENSOR and self.returns == [types.TENSOR])
        self.reshapes = operator.reshapes
        self.dtypes = None if operator.dtypes is None else DtypePredictor(schema, operator.dtypes, operator.result)
        self.rule = operator.shape and _bound(operator.shape, schema.parameters)
        if self.rule is None and operator.elementwise:
            tensors = [index for index, given in enumerate(schema.parameters) if given.spelling == "Tensor"]
            self.rule = lambda facts, given: broadcast(
                *[as_shape(facts[at]) for at in tensors if facts[at] is not None]
            )

    def __call__(self, facts: Sequence[Fact], given: Types) -> Fact:
        if self.reshapes:
            return TensorFact(
                as_tensor(facts[0]).dtype if self.rule else None, as_tensor(self._own(facts, given)).shape
            )
        if self.outputs:
            return self._stored_in_outputs(facts, given)
        result = self.functional.predict(facts, given) if self.functional else self._own(facts, given)
        if not self.in_place:
            return result
        target, output = as_tensor(facts[0]), as_tensor(result)
        require_fit(output.shape, target.shape, "done in place, the result")
        if self.functional and output.dtype and target.dtype and _category(output, min) > _category(target, max):
            raise DtypeMismatch(f"done in place, a result of {output.dtype} cannot be stored as {target.dtype}")
        return target

    def _stored_in_outputs(self, facts: Sequence[Fact], given: Types) -> Fact:
        """An output keeps its dtype, and takes the shape of the result."""
        if self.functional is None:
            return UNKNOWN
        result = self.functional.predict(facts[: self.outputs[0]], given)
        if self.returns != [types.TENSOR] * len(self.outputs):
            return UNKNOWN
        results = result.items if type(result) is Items else [result] * len(self.outputs)
        stored = [
            TensorFact(as_tensor(facts[at]).dtype, as_tensor(one).shape) for at, one in zip(self.outputs, results)
        ]
        return Items(tuple(stored)) if len(stored) > 1 else stored[0]

    def _own(self, facts: Sequence[Fact], given: Types) -> Fact:
        try:
            answer = self.rule(facts, given) if self.rule else UNKNOWN
        except (Unknowable, ArithmeticError):  # Such as a stride of 0, which is for the kernel to refuse.
            answer = UNKNOWN
        dtypes, settled = self.dtypes(facts, given) if self.dtypes else ((None,) * len(self.returns), False)
        if len(self.returns) == 1:
            return self._result(self.returns[0], answer, dtypes[0], settled)
        answers = answer if type(answer) is list else [answer] * len(self.returns)
        results = (self._result(*result, settled) for result in zip(self.returns, answers, dtypes))
        return Items(tuple(results)) if self.returns else None

    def _result(self, type_: Type, answer: Any, dtype: str | None, settled: bool) -> Fact:
        if type_ is types.TENSOR:
            return _tensor(ANY_SHAPE if answer is UNKNOWN else answer, dtype, settled)
        if type_.parts == (types.TENSOR,):
            pieces = answer if type(answer) is list else [Run("", ANY_SHAPE)]
            return Items(bounded(_tensor(piece, dtype, settled) for piece in pieces))
        return Items(answer) if type(answer) is tuple else UNKNOWN if answer is None else answer


def _category(tensor: TensorFact, pick: Callable[[list[int]], int]) -> int:
    names = dtype_names(tensor.dtype or "")
    return pick([index for index, family in enumerate(_CATEGORIES) if names & dtype_names(family)])
