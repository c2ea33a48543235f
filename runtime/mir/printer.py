"""`mir` as text, for `inspect --mir` and for tests."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import assert_never

from ndscript.runtime.mir import nodes
from ndscript.runtime.mir.facts import UNDEFINED, Held, as_tensor
from ndscript.runtime.mir.nodes import Block, Constant, Function, Operation, Value, walk
from ndscript.typesys import types
from ndscript.typesys.shapes.facts import TensorFact
from ndscript.typesys.symbolic import UNKNOWN

_LABELS = {nodes.If: ["then", "else"], nodes.While: ["head", "body", "else"], nodes.For: ["head", "body", "else"]}


def text_of(function: Function) -> str:
    """With the versions of the functions that it calls."""
    functions = [function]
    for listed in functions:
        calls = (operation for operation in walk(listed.body.operations) if type(operation) is nodes.Call)
        functions += dict.fromkeys(call.version for call in calls if call.version and call.version not in functions)
    return "\n\n".join("\n".join(_Printer().function(listed)) for listed in functions)


def _type_of(value: Value) -> str:
    if value.type is types.TENSOR and type(value.fact) in (TensorFact, Held):
        fact = as_tensor(value.fact)
        sizes = ", ".join("?" if size is UNKNOWN else str(size) for size in fact.shape)
        return "Tensor" if fact.dtype is None and fact.rank is None else f"{fact.dtype or ''}[{sizes}]"
    return types.describe(value.type)


class _Printer:
    def __init__(self) -> None:
        self._names: dict[object, str] = {}
        self._taken: set[str] = set()

    def function(self, function: Function) -> Iterator[str]:
        yield f"function {function.source.name}({self._declared(function.body.parameters)}):"
        yield from self._operations(function.body)

    def _name(self, thing: object, hint: str) -> str:
        if thing not in self._names:
            number = len(self._names)
            self._names[thing] = name = f"{hint}.{number}" if hint in self._taken else hint or str(number)
            self._taken.add(name)
        return self._names[thing]

    def _declared(self, values: Iterable[Value]) -> str:
        return ", ".join(f"{self._value(value)}: {_type_of(value)}" for value in values)

    def _value(self, value: Value) -> str:
        if type(value) is not Constant:
            return f"%{self._name(value, value.name)}"
        if value is UNDEFINED:
            return "undefined"
        return f"<{_type_of(value)}>" if type(value.fact) is Held or callable(value.value) else repr(value.value)

    def _operations(self, block: Block) -> Iterator[str]:
        for operation in block.operations:
            if type(operation) is nodes.End and not operation.operands:
                continue
            text = self._text(operation)
            is_used = any(result.type is not types.NONE for result in operation.results)
            yield f"    {self._declared(operation.results)} = {text}" if is_used else f"    {text}"
            for label, inner in zip(_labels(operation), operation.blocks):
                parameters = f"({self._declared(inner.parameters)})" if inner.parameters else ""
                if (lines := list(self._operations(inner))) or parameters:
                    yield from (f"    {line}" for line in [f"  {label}{parameters}:", *lines])

    def _text(self, operation: Operation) -> str:
        given = list(map(self._value, operation.operands))
        word, listed = type(operation).__name__.lower(), ", ".join(given)
        match operation:
            case nodes.Apply():
                return f"{operation.operator.name.partition('::')[2]}({listed})"
            case nodes.Call():
                return f"call {operation.callee.name}({listed})"
            case nodes.MethodCall():
                return f"call {given[0]}.{operation.name}({', '.join(given[1:])})"
            case nodes.ValueCall():
                return f"call {given[0]}({', '.join(given[1:])})"
            case nodes.Closure():
                return f"closure {operation.function.name}"
            case nodes.GetAttribute():
                return f"{listed}.{operation.name}"
            case nodes.SetAttribute():
                return f"{given[1]}.{operation.name} <- {given[0]}"
            case nodes.Collection():
                return f"[{', '.join('*' * (at in operation.spread) + item for at, item in enumerate(given))}]"
            case nodes.TupleItem():
                return f"{listed}[{operation.index}]"
            case nodes.Subscript():
                return f"{given[0]}[{self._indices(operation)}]"
            case nodes.SetSubscript():
                return f"{given[1]}[{self._indices(operation)}] <- {given[0]}"
            case nodes.Cast():
                return f"{'checked ' * operation.checked}cast {listed}"
            case nodes.IsInstance():
                return f"{listed} is {'exactly ' * operation.exactly}{types.describe(operation.tested)}"
            case nodes.Read() | nodes.Write():
                return f"{word} ${self._name(operation.variable, operation.variable.name)} {listed}".rstrip()
            case nodes.For():
                return f"for in {given[-1]} from ({', '.join(given[:-1])})"
            case nodes.While():
                return f"while from ({listed})"
            case (
                nodes.New()
                | nodes.Dictionary()
                | nodes.Unpack()
                | nodes.Yield()
                | nodes.If()
                | nodes.Try()
                | nodes.With()
                | nodes.End()
                | nodes.Break()
                | nodes.Continue()
                | nodes.Return()
                | nodes.Raise()
                | nodes.Unreachable()
            ):
                return f"{word} {listed}".rstrip()
            case _:
                assert_never(operation)

    def _indices(self, operation: nodes.Subscript | nodes.SetSubscript) -> str:
        parts = (
            [index.start, index.stop, index.step] if isinstance(index, slice) else [index]
            for index in nodes.indices_of(operation)
        )
        return ", ".join(":".join(map(self._value, part)) for part in parts)


def _labels(operation: Operation) -> list[str]:
    if type(operation) is nodes.Try:
        handlers = (f"except {' | '.join(map(types.describe, caught))} " for caught in operation.caught)
        return ["body", "else", *handlers, "finally"]
    return _LABELS.get(type(operation), ["body"])
