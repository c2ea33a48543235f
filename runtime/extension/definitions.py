"""Calling an operator by definition: how the inputs, outputs and parameters of an `OperatorDef` meet a schema.

Tensors that the operator reads are its inputs. Its results, and tensors that it only writes, are its outputs. All else
is a parameter. Everything that does not depend on the tensors is settled here, once.
"""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

from ndscript.runtime.dispatch.declaration import Operator
from ndscript.runtime.extension.schemas import admitter, is_output, title_of
from ndscript.runtime.host.conversion import MisfitError
from ndscript.typesys.errors import Error
from ndscript.typesys.relations import without
from ndscript.typesys.schema import REQUIRED, Parameter
from ndscript.typesys.types import NONE, TENSOR, ListType, OptionalType, Type

_LISTS = (ListType(TENSOR), ListType(OptionalType(TENSOR)))
Names = str | tuple[str, ...]  # One tensor, or a list of them. An empty name leaves an optional tensor out.


class OperatorDef(NamedTuple):
    """An operator, the names of its tensors in a workspace, and its parameters."""

    name: str
    inputs: Sequence[str] = ()
    outputs: Sequence[str] = ()
    arguments: Mapping[str, Any] = MappingProxyType({})

    def __reduce__(self) -> tuple[Any, ...]:
        return OperatorDef, (*self[:3], dict(self.arguments))


class DefinitionError(Error):
    """A definition does not fit its operator. Of several overloads, the one that got furthest is blamed."""

    def __init__(self, message: str, progress: int = 0) -> None:
        super().__init__(message)
        self.progress = progress


class Plan(NamedTuple):
    """A definition that has been fitted to one overload. The ints are positions among the schema's parameters."""

    layout: "Layout"
    inputs: dict[int, Names]
    buffers: dict[int, str]  # The outputs that the operator is handed to write to.
    results: list[Names]
    parameters: dict[int, Any]


def _is_list(type_: Type) -> bool:
    return without(type_, NONE) in _LISTS


def _counted(least: int, most: int | None, noun: str) -> str:
    number = f"at least {least}" if most is None else str(least) if least == most else f"{least} to {most}"
    return f"{number} {noun}{'' if (most or least) == 1 else 's'}"


class Layout:
    """One overload, as a workspace sees it. With `in_place`, a written tensor is an input unless it is keyword-only."""

    def __init__(self, operator: Operator, in_place: bool = False) -> None:
        self.operator = operator
        schema = operator.schema
        self.title, self._declared = title_of(schema), schema.parameters
        self._buffers = [
            at
            for at, found in enumerate(schema.parameters)
            if is_output(schema, at) and (found.keyword_only or (operator.added and not in_place))
        ]
        others = [(at, found.type) for at, found in enumerate(schema.parameters) if at not in self._buffers]
        self._inputs = [at for at, type_ in others if without(type_, NONE) is TENSOR or _is_list(type_)]
        self._parameters = [at for at, _ in others if at not in self._inputs]
        # A result that is a buffer is one output with it. So is the only result of a kernel with only one buffer.
        self._result_of = {
            at: index
            for at in self._buffers
            for index, found in enumerate(schema.returns)
            if found.alias == schema.parameters[at].alias
            or (len(self._buffers) == len(schema.returns) == 1 and found.type is TENSOR)
        }
        self._unreturned = [at for at in self._buffers if at not in self._result_of]
        self._output_types = [*(found.type for found in schema.returns), *[TENSOR] * len(self._unreturned)]

    @property
    def num_inputs(self) -> int | None:
        """None where a list of tensors makes it any number."""
        return None if any(_is_list(self._declared[at].type) for at in self._inputs) else len(self._inputs)

    @property
    def min_inputs(self) -> int:
        """Optional tensors at the end may be left out."""
        single = [self._declared[at].type for at in self._inputs if not _is_list(self._declared[at].type)]
        while single and single[-1] is not TENSOR and self.num_inputs is not None:
            single.pop()
        return len(single)

    @property
    def num_outputs(self) -> int | None:
        return None if any(map(_is_list, self._output_types)) else len(self._output_types)

    @property
    def num_parameters(self) -> int:
        return len(self._parameters)

    def __repr__(self) -> str:
        return f"<layout of {self.operator.text}>"

    def fit(self, definition: OperatorDef) -> Plan:
        given = len(definition.inputs)
        if given < self.min_inputs or (self.num_inputs is not None and given > self.num_inputs):
            wanted = _counted(self.min_inputs, self.num_inputs, "input")
            raise DefinitionError(f"`{self.title}` takes {wanted}, but is given {given}")
        inputs = self._shared_out(definition.inputs, [self._declared[at].type for at in self._inputs], "inputs")
        for at, names in zip(self._inputs, inputs):
            type_ = self._declared[at].type
            if (type_ is TENSOR and not names) or (without(type_, NONE) is _LISTS[0] and "" in tuple(names)):
                raise DefinitionError(f"the input `{self._declared[at].name}` of `{self.title}` needs a name")

        given, least = len(definition.outputs), sum(not _is_list(type_) for type_ in self._output_types)
        if given < least or (self.num_outputs is not None and given > least):
            wanted = _counted(least, self.num_outputs, "output")
            raise DefinitionError(f"`{self.title}` has {wanted}, but is given {given}", 1)
        outputs = self._shared_out(definition.outputs, self._output_types, "outputs")
        returned = len(outputs) - len(self._unreturned)
        places = self._result_of | {at: returned + index for index, at in enumerate(self._unreturned)}
        buffers = {at: str(outputs[index]) for at, index in places.items()}
        return Plan(self, dict(zip(self._inputs, inputs)), buffers, outputs[:returned], self._parsed(definition))

    def _shared_out(self, names: Sequence[str], types: Sequence[Type], what: str) -> list[Names]:
        """A list takes the names that the single tensors leave over. Several lists take equally many each."""
        lists = sum(map(_is_list, types))
        length, rest = divmod(len(names) - len(types) + lists, lists) if lists else (0, 0)
        if rest:
            raise DefinitionError(f"the {len(names)} {what} of `{self.title}` do not divide among its {lists} lists")
        left = iter(names)
        return [tuple(next(left) for _ in range(length)) if _is_list(type_) else next(left, "") for type_ in types]

    def _parsed(self, definition: OperatorDef) -> dict[int, Any]:
        known = {self._declared[at].name: at for at in self._parameters}
        for name in definition.arguments:
            if name not in known:
                listed = ", ".join(f"`{found}`" for found in known) or "none"
                raise DefinitionError(f"`{self.title}` has no parameter `{name}`; it has {listed}", 2)
        return {at: self._value(self._declared[at], definition.arguments) for at in known.values()}

    def _value(self, parameter: Parameter, arguments: Mapping[str, Any]) -> Any:
        if parameter.name not in arguments:
            if parameter.default is REQUIRED:
                raise DefinitionError(f"`{self.title}` is missing its parameter `{parameter.name}`", 3)
            return _detached(parameter.default)
        value = arguments[parameter.name]
        if parameter.length and isinstance(value, int | float):
            value = [value] * parameter.length
        try:
            return _detached(admitter(parameter.type)(value))
        except MisfitError as error:
            message = f"the parameter `{parameter.name}{error.path}` of `{self.title}` {error.problem}"
            raise DefinitionError(message, 4) from None


def _detached(value: Any) -> Any:
    """A copy of the containers in `value`, so that what has been checked cannot be changed from outside."""
    if type(value) is dict:
        return {key: _detached(item) for key, item in value.items()}
    return type(value)(map(_detached, value)) if type(value) in (list, tuple, set) else value


def is_on_tensors(operator: Operator) -> bool:
    return operator.added or Layout(operator).num_inputs != 0


def plan_for(definition: OperatorDef, overloads: Sequence[Operator]) -> Plan:
    """The first overload that the definition fits."""
    for what, names in (("inputs", definition.inputs), ("outputs", definition.outputs)):
        if not (isinstance(names, list | tuple) and all(isinstance(name, str) for name in names)):
            raise DefinitionError(f"the {what} of `{definition.name}` must be a list of names, not {names!r:.60}")
    if not isinstance(definition.arguments, Mapping):
        raise DefinitionError(f"the arguments of `{definition.name}` must be a dict, not {definition.arguments!r:.60}")
    for name in definition.outputs:
        if not name or definition.outputs.count(name) > 1:
            problem = f"names the output `{name}` twice" if name else "has an output without a name"
            raise DefinitionError(f"the definition of `{definition.name}` {problem}")
    layouts = [Layout(found) for found in overloads] + [Layout(found, True) for found in overloads if found.added]
    failures = []
    for layout in layouts:
        try:
            return layout.fit(definition)
        except DefinitionError as error:
            failures.append((is_on_tensors(layout.operator), error))
    raise max(failures, key=lambda failure: (failure[0], failure[1].progress))[1]
