"""Fitting a host's function to a schema: which of its parameters gets which argument, the state, or the context.

Parameters pair up in order, so their names may differ; but one that has a name of the schema must stand where the
schema has it. Annotations and defaults are optional, and must agree with the schema where they are given.
"""

import inspect
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from ndscript.runtime.core.context import Context
from ndscript.runtime.extension.annotations import ABSENT, Annotations, Conversion, conversion_for, state_factory
from ndscript.runtime.extension.schemas import admitter
from ndscript.runtime.host.conversion import MisfitError
from ndscript.typesys import types
from ndscript.typesys.relations import erased, is_subtype
from ndscript.typesys.schema import REQUIRED, Parameter, Schema, SchemaError
from ndscript.typesys.types import Type

# A call has a list of values: the schema's arguments, and then these two.
CONTEXT, STATE = -2, -1
_Python = inspect.Parameter
_ANYTHING = inspect.Signature([_Python("arguments", _Python.VAR_POSITIONAL)])
_WIDENED = {(types.INT, types.FLOAT), (types.INT, types.COMPLEX), (types.FLOAT, types.COMPLEX)}


class Binding(NamedTuple):
    """How to call a host's function. The ints are positions in the list of a call's values."""

    positional: tuple[int, ...]
    keywords: dict[str, int]
    conversions: dict[int, Conversion]
    annotated: dict[int, Type]  # With the shapes that the annotations give.
    result: Type | None

    @property
    def needs_context(self) -> bool:
        return CONTEXT in (*self.positional, *self.keywords.values())


class HostFunction:
    """The signature of a host's function, with its requests for state and the context set apart."""

    def __init__(
        self,
        function: Callable[..., Any],
        annotations: Annotations,
        make_state: Callable[[], Any] | None = None,
        declared: Schema | None = None,
        signature: inspect.Signature | None = None,
    ) -> None:
        self.annotations, self.make_state = annotations, make_state
        try:
            self.signature = signature or inspect.signature(function)
        except (ValueError, TypeError):  # Compiled functions may have none.
            self.signature = _ANYTHING
        if inspect.iscoroutinefunction(function) or inspect.isgeneratorfunction(function):
            raise SchemaError("a kernel must return its result, so it cannot be a generator or `async`")
        taken = [parameter.name for parameter in declared.parameters] if declared else []
        self.requests: dict[str, int] = {}
        for name, parameter in self.signature.parameters.items():
            annotation = self._readable(parameter.annotation)
            if annotation is Context or (name == "context" and annotation is ABSENT and name not in taken):
                self.requests[name] = CONTEXT
            elif (factory := state_factory(annotation)) or (name == "state" and make_state and name not in taken):
                if STATE in self.requests.values():
                    raise SchemaError("the function asks for state twice")
                self.requests[name], self.make_state = STATE, make_state or factory
        if self.make_state is not None and STATE not in self.requests.values():
            raise SchemaError("`state=` is given, but the function has no parameter `state` to receive it")
        if self.make_state is not None:
            _require_no_arguments(self.make_state)
        self.parameters = [found for name, found in self.signature.parameters.items() if name not in self.requests]

    def _readable(self, annotation: Any) -> Any:
        """Beside a schema, an annotation that cannot be read is only a comment."""
        try:
            return self.annotations.evaluated(annotation)
        except SchemaError:
            return ABSENT

    def _type(self, annotation: Any) -> Type | None:
        with suppress(SchemaError):
            return None if annotation is ABSENT else self.annotations.type_of(self._readable(annotation))
        return None

    def bind(self, schema: Schema) -> Binding:
        sources = self._paired(schema.parameters)
        conversions, annotated = {}, {}
        for name, position in sources.items():
            ours, theirs = self.signature.parameters[name], schema.parameters[position]
            if convert := conversion_for(self._readable(ours.annotation)):
                conversions[position] = convert
            if type_ := self._type(ours.annotation):
                annotated[position] = type_
                if not _agree(theirs.type, erased(type_)):
                    raise SchemaError(f"`{name}` is `{theirs.type}` in the schema, but `{type_}` in the function")
            if not (ours.default is ABSENT or theirs.default is REQUIRED or _same_default(ours.default, theirs)):
                raise SchemaError(
                    f"the default of `{name}` is {theirs.default!r} in the schema, but {ours.default!r} in the function"
                )
        result = self._type(self.signature.return_annotation)
        returns_outputs = result is types.NONE and all(returned.written for returned in schema.returns)
        if result and not (returns_outputs or _agree(erased(result), schema.result)):
            raise SchemaError(f"the result is `{schema.result}` in the schema, but `{result}` in the function")
        return Binding(*self._arranged(sources, schema.parameters), conversions, annotated, result)

    def _paired(self, declared: Sequence[Parameter]) -> dict[str, int]:
        """For each parameter of the function that gets an argument, the argument's position in the schema."""
        positions = {parameter.name: position for position, parameter in enumerate(declared)}
        named = [found for found in self.parameters if found.kind not in (found.VAR_POSITIONAL, found.VAR_KEYWORD)]
        sources = {
            found.name: positions[found.name]
            for found in named
            if found.name in positions
            and (found.kind is found.KEYWORD_ONLY or declared[positions[found.name]].keyword_only)
        }
        waiting = [position for position in positions.values() if position not in sources.values()]
        for found in named:
            if found.name in sources:
                continue
            if waiting and found.kind is not found.KEYWORD_ONLY:
                sources[found.name] = position = waiting.pop(0)
                if positions.get(found.name, position) != position:
                    raise SchemaError(
                        f"the function has `{found.name}` where the schema has `{declared[position].name}`"
                    )
            elif found.default is ABSENT:
                advice = ": to ask for state, pass `state=` or annotate it as `ndscript.State[...]`"
                raise SchemaError(
                    f"the schema has nothing for the parameter `{found.name}`{advice * (found.name == 'state')}"
                )
        if waiting and len(named) == len(self.parameters):
            raise SchemaError(f"the function has no parameter for `{declared[waiting[0]].name}`")
        return sources

    def _arranged(
        self, sources: dict[str, int], declared: Sequence[Parameter]
    ) -> tuple[tuple[int, ...], dict[str, int]]:
        rest = [position for position in range(len(declared)) if position not in sources.values()]
        takes_keywords = any(found.kind is found.VAR_KEYWORD for found in self.parameters)
        sources = sources | self.requests
        positional: list[int] = []
        keywords: dict[str, int] = {}
        skipped = False
        for name, found in self.signature.parameters.items():
            if found.kind is found.VAR_POSITIONAL:
                positional += [at for at in rest if not (takes_keywords and declared[at].keyword_only)]
            elif found.kind is found.VAR_KEYWORD:
                keywords |= {declared[at].name: at for at in rest if at not in positional}
            elif name not in sources:
                skipped = True
            elif skipped or found.kind is found.KEYWORD_ONLY:
                keywords[name] = sources[name]
            else:
                positional.append(sources[name])
        return tuple(positional), keywords


def _require_no_arguments(make_state: Any) -> None:
    try:
        with suppress(ValueError):  # It has no signature to look at.
            inspect.signature(make_state).bind()
    except TypeError as error:
        raise SchemaError(f"the state must be made by a call without arguments: {error}") from None


def _agree(given: Type, wanted: Type) -> bool:
    """Whether a value of `given` can serve as `wanted`. Python's annotations are looser than ours, so this is too."""
    if is_subtype(given, wanted) or given is types.ANY or (given, wanted) in _WIDENED:
        return True
    if isinstance(given, types.UnionType):
        return all(_agree(member, wanted) for member in given.members)
    if isinstance(wanted, types.UnionType):
        return any(_agree(given, member) for member in wanted.members)
    if (given is types.NUMBER and wanted in types.NUMBERS) or {given, wanted} == {types.DEVICE, types.STR}:
        return True
    ours, theirs = (getattr(type_, "elements", type_.parts) for type_ in (given, wanted))
    if not (ours and theirs) or isinstance(given, types.DictType) != isinstance(wanted, types.DictType):
        return False
    if hasattr(given, "element") or hasattr(wanted, "element"):
        return all(_agree(one, other) for one in ours for other in theirs)
    return len(ours) == len(theirs) and all(map(_agree, ours, theirs))


def _same_default(default: Any, parameter: Parameter) -> bool:
    if parameter.length and isinstance(default, int | float):
        default = [default] * parameter.length
    try:
        return default is None or repr(admitter(parameter.type)(default)) == repr(parameter.default)
    except MisfitError:
        return False
