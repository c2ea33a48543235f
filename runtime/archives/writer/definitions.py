"""Writing functions and classes."""

from __future__ import annotations

from collections.abc import Sequence

from ndscript.frontend import ir
from ndscript.runtime.archives.writer import eager, expressions, operators, statements  # noqa: F401  # They register rules.
from ndscript.runtime.archives.writer.body import Body
from ndscript.runtime.archives.writer.script import Script, is_free, refuse
from ndscript.typesys.types import ClassType, EnumType, InterfaceType, NamedTupleType, NamedType

Definitions = dict[ir.Function, list[str]]


def define_reached(script: Script, definitions: Definitions) -> None:
    while waiting := [found for found in script.reached() if found not in definitions]:
        definitions |= {found: _definition(script, found, script.functions[found]) for found in waiting}


def main_file(script: Script, definitions: Definitions) -> list[str]:
    """The functions, and the classes other than those of a built model."""
    plain = [type_ for type_ in script.classes if not script.program.classes[type_].built]
    lines = [line for type_ in plain for line in _class(script, type_, definitions)]
    return lines + [line for found, written in definitions.items() if found not in script.owners for line in written]


def introductions(script: Script, classes: Sequence[NamedType]) -> list[str]:
    """torch must meet a class before any function that both takes its objects and is called by its methods."""
    return [f"  _{index} = uninitialized({script.spelled(type_)})" for index, type_ in enumerate(classes)]


def public_header(script: Script, name: str, receiver: str, function: ir.Function, skipped: int = 0) -> str:
    """That of a method which the host calls: with the names and the defaults of `function`'s parameters."""
    parameters = [receiver]
    for parameter in function.parameters[skipped:]:
        if not is_free(word := parameter.variable.name, called=False):
            refuse(f"a parameter named `{word}`", parameter.span)
        if parameter.kind == "keywords":
            refuse(f"the parameter `**{word}`", parameter.span)
        if parameter.kind == "keyword" and "*" not in parameters:
            parameters.append("*")
        default = f"={script.default(parameter.default, parameter.type)}" if parameter.default else ""
        parameters.append(f"{word}: {script.spelled(parameter.type, parameter.span)}{default}")
    return f"def {name}({', '.join(parameters)}) -> {script.spelled(function.result, function.span)}:"


def _definition(script: Script, function: ir.Function, name: str) -> list[str]:
    body = Body(script, function)
    body.statements(function.body)
    if not isinstance(function.body[-1], ir.Return):  # To torch, raising is a call like any other.
        body.line(f"return uninitialized({script.spelled(function.result, function.span)})")
    return [
        f"def {name}({', '.join(body.parameters)}) -> {script.spelled(function.result, function.span)}:",
        *body.lines(),
    ]


def _class(script: Script, type_: NamedType, definitions: Definitions) -> list[str]:
    name, code = script.classes[type_], script.program.classes[type_]
    if isinstance(type_, EnumType):
        base, members = "(Enum)", [f"{member} = {script.literal(value)}" for member, value in type_.values.items()]
    elif isinstance(type_, NamedTupleType):
        base, members = "(NamedTuple)", [f"{field} : {script.spelled(part)}" for field, part in type_.fields.items()]
    elif isinstance(type_, InterfaceType):
        base, members = "(Interface)", []
        for method, signature in type_.methods.items():
            listed = "".join(f", _{index}: {script.spelled(part)}" for index, part in enumerate(signature.parameters))
            members += [f"def {method}(self{listed}) -> {script.spelled(signature.result)}:", "  pass"]
    else:
        assert isinstance(type_, ClassType)
        base, members = "", [f"{attribute} : {script.spelled(part)}" for attribute, part in type_.attributes.items()]
        members += [line for method in code.methods.values() for line in definitions.get(method, ())]
    # A class cannot be empty.
    members = members or [f"def __init__(self: __torch__.{name}) -> NoneType:", "  return None"]
    return [f"class {name}{base}:", *(f"  {line}" for line in members)]
