"""The schema of an added operator: read from the host's text or derived from annotations, under one set of rules."""

import inspect
from collections.abc import Collection, Mapping, Sequence
from copy import deepcopy
from string import ascii_lowercase
from typing import Any

from ndscript.frontend import ir
from ndscript.runtime.extension.annotations import ABSENT, Annotations
from ndscript.runtime.host.conversion import Admit, MisfitError
from ndscript.runtime.host.host import Host
from ndscript.typesys import types
from ndscript.typesys.errors import Error
from ndscript.typesys.relations import contains, erased, without
from ndscript.typesys.schema import REQUIRED, Parameter, Schema, SchemaError, parse_schema, result_of
from ndscript.typesys.types import NONE, TENSOR, ClassType, Type

# Only code of ours knows how to handle values of these types.
_INTERNAL = (types.VarType, types.FunctionType, types.IteratorType, types.FutureType, types.NeverType)


def admitter(type_: Type) -> Admit:
    """Holds a value of the host's to `type_`, as a call of a script does."""
    return Host(ir.Program()).converters.of(type_)


def holds_tensors(type_: Type) -> bool:
    return contains(type_, lambda part: isinstance(part, types.TensorType))


def title_of(schema: Schema) -> str:
    return f"{schema.name}.{schema.overload}" if schema.overload else schema.name


def is_output(schema: Schema, position: int) -> bool:
    """Whether a tensor is there only to be written. In `add_(Tensor(a!) self, ...)` it is an input as well."""
    parameter = schema.parameters[position]
    follows_inputs = any(holds_tensors(earlier.type) for earlier in schema.parameters[:position])
    is_last_kind = parameter.keyword_only or parameter.name == "out" or follows_inputs
    return parameter.written and without(parameter.type, NONE) is TENSOR and is_last_kind


def read_schema(text: str, namespace: str, classes: Collection[ClassType]) -> Schema:
    schema = parse_schema(text, namespace)
    if schema.variadic:
        raise SchemaError("`...` is not supported: take a list")
    known = {
        spelling: found
        for found in classes
        for spelling in (found.name, f"{namespace}.{found.name}", found.qualified_name)
    }

    def resolved(type_: Type) -> Type:
        if isinstance(type_, ClassType):
            if (found := known.get(type_.qualified_name.removeprefix("__torch__."))) is None:
                raise SchemaError(f"`{type_.qualified_name}` is neither a type of schemas nor a class of this library")
            return found
        if isinstance(type_, _INTERNAL):
            raise SchemaError(f"an added operator cannot take or return `{type_}`")
        return type_.with_parts([resolved(part) for part in type_.parts])

    def typed(items: Sequence[Parameter]) -> list[Parameter]:
        return [item._replace(type=resolved(item.type)) for item in items]

    return _assembled(title_of(schema), typed(schema.parameters), typed(schema.returns))


def derive_schema(
    title: str,
    parameters: Sequence[inspect.Parameter],
    result: Type,
    annotations: Annotations,
    written: Collection[str] = (),
) -> Schema:
    """A tensor is marked as written if it is named in `written`, or is the keyword-only parameter `out`."""
    if unknown := set(written).difference(parameter.name for parameter in parameters):
        raise SchemaError(f"`mutates` names `{min(unknown)}`, which is no parameter")
    letters = iter(ascii_lowercase)
    output = []
    for parameter in parameters:
        name, keyword_only = parameter.name, parameter.kind is parameter.KEYWORD_ONLY
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            raise SchemaError(f"a schema has no place for `{parameter.replace(annotation=ABSENT)}`: take a list")
        if parameter.annotation is ABSENT:
            raise SchemaError(f"the parameter `{name}` has no annotation: annotate it, or give a schema")
        try:
            annotation = annotations.evaluated(parameter.annotation)
            type_ = erased(annotations.type_of(annotation))
        except Error as error:
            kind = type(error) if isinstance(error, SchemaError) else SchemaError
            raise kind(f"the parameter `{name}`: {error}") from None
        if contains(type_, lambda part: isinstance(part, types.NamedTupleType)):
            raise SchemaError(f"the parameter `{name}` is a named tuple, which only a result can be")
        is_written = name in written or (name == "out" and keyword_only and holds_tensors(type_))
        default = REQUIRED if parameter.default is ABSENT else parameter.default
        alias = f"{next(letters, 'z')}!" if is_written else ""
        output.append(Parameter(name, type_, default, keyword_only, alias=alias))
    return _assembled(title, output, _returns(erased(result)))


def _returns(result: Type) -> list[Parameter]:
    if isinstance(result, types.NamedTupleType) and len(result.fields) > 1:
        return [Parameter(name, erased(type_)) for name, type_ in result.fields.items()]
    if isinstance(result, types.TupleType) and len(result.parts) > 1:
        return [Parameter("", type_) for type_ in result.parts]
    return [] if result is NONE else [Parameter("", result)]


def _assembled(title: str, parameters: Sequence[Parameter], returns: Sequence[Parameter]) -> Schema:
    names = [parameter.name for parameter in parameters]
    after_default = False
    for parameter in parameters:
        if names.count(parameter.name) > 1:
            raise SchemaError(f"there are two parameters called `{parameter.name}`")
        if after_default and parameter.default is REQUIRED and not parameter.keyword_only:
            raise SchemaError(f"the parameter `{parameter.name}` has no default, but follows one that has")
        after_default |= parameter.default is not REQUIRED
    for returned in returns:
        if returned.written and not any(parameter.alias == returned.alias for parameter in parameters):
            raise SchemaError(f"a result is marked `({returned.alias})`, but no parameter is")
    name, _, overload = title.partition(".")
    checked = tuple(parameter._replace(default=_default_of(parameter)) for parameter in parameters)
    return Schema(name, overload, checked, tuple(returns), result_of(returns), False)


def _default_of(parameter: Parameter) -> Any:
    if parameter.default is REQUIRED:
        return REQUIRED
    try:
        default = admitter(parameter.type)(parameter.default)
    except MisfitError as error:
        raise SchemaError(f"the default of `{parameter.name}{error.path}` {error.problem}") from None
    if not _is_literal(default):
        raise SchemaError(f"the default of `{parameter.name}` must be a literal: make it optional, and use None")
    return deepcopy(default)


def _is_literal(value: Any) -> bool:
    if isinstance(value, list | tuple | set | dict):
        return all(map(_is_literal, value.items() if isinstance(value, Mapping) else value))
    return value is None or isinstance(value, int | float | complex | str)


def schema_text(schema: Schema) -> str:
    """In torch's syntax."""
    listed = []
    for parameter in schema.parameters:
        if parameter.keyword_only and "*" not in listed:
            listed.append("*")
        listed.append(_declared(parameter) + ("" if parameter.default is REQUIRED else f"={parameter.default!r}"))
    results = ", ".join(map(_declared, schema.returns))
    is_bare = len(schema.returns) == 1 and not results.startswith("(")
    return f"{title_of(schema)}({', '.join(listed)}) -> {results if is_bare else f'({results})'}"


def _declared(parameter: Parameter) -> str:
    return f"{_spelt(parameter.type, parameter)} {parameter.name}".rstrip()


def _spelt(type_: Type, owner: Parameter) -> str:
    if isinstance(type_, types.OptionalType):
        return f"{_spelt(type_.element, owner)}?"
    if isinstance(type_, types.ListType):
        return f"{_spelt(type_.element, owner)}[{owner.length or ''}]"
    if isinstance(type_, ClassType):
        return f"__torch__.{type_.qualified_name}"
    if isinstance(type_, types.TupleType | types.NamedTupleType):
        return f"({', '.join(_spelt(part, owner) for part in type_.elements)})"
    if type_.parts:
        return f"{type_.kind.name.removesuffix('Type')}({', '.join(_spelt(part, owner) for part in type_.parts)})"
    name = "NoneType" if type_ is NONE else owner.spelling if owner.spelling == "ScalarType" else str(type_)
    return f"{name}({owner.alias})" if owner.alias else name
