"""From typed IR back to the text of an archive, for saving a compiled function.

The text leaves torch's compiler nothing to decide. Every operand is a variable or a literal, every test is a variable
(so that nothing is refined), and a variable has one type throughout, with casts where the IR's type is narrower. What
torch has no operator for is spelled out with those that it has, or is refused by name.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ndscript.frontend import ir
from ndscript.runtime.archives.writer import expressions, operators, statements  # noqa: F401  # They register rules.
from ndscript.runtime.archives.writer.body import Body
from ndscript.runtime.archives.writer.script import ROOT, Script, is_free, refuse
from ndscript.typesys.types import ClassType, EnumType, InterfaceType, NamedTupleType, NamedType


def written(program: ir.Program, function: ir.Function, evaluate: Callable[[ir.Expression], Any]) -> Script:
    """`function` as the `forward` of a module. `evaluate` gives the value of a default that is no constant."""
    script = Script(program, evaluate)
    script.require_no_recursion(function)
    forward = _forward(script, function)
    for type_ in list(script.classes):  # The caller can get at these, so they keep all their methods.
        for name in program.classes[type_].methods if isinstance(type_, ClassType) else ():
            script.method_name(type_, name)
    definitions: dict[ir.Function, list[str]] = {}
    while waiting := [found for found in script.reached() if found not in definitions]:
        definitions |= {found: _definition(script, found, script.functions[found]) for found in waiting}
    # torch must meet a class before any function that both takes its objects and is called by its methods.
    classes = [f"  _{index} = uninitialized({script.spelled(type_)})" for index, type_ in enumerate(script.classes)]
    lines = [f"class {ROOT}(Module):", "  __parameters__ = []", "  __buffers__ = []", "  training : bool"]
    lines += [f"  {line}" for line in (forward[0], *classes, forward[1])]
    for type_ in list(script.classes):
        lines += _class(script, type_, definitions)
    lines += [line for found, definition in definitions.items() if found not in script.owners for line in definition]
    script.text = "\n".join(lines) + "\n"
    return script


def _forward(script: Script, function: ir.Function) -> tuple[str, str]:
    names = [parameter.variable.name for parameter in function.parameters]
    parameters = [f"{'self_0' if 'self' in names else 'self'}: __torch__.{ROOT}"]
    for name, parameter in zip(names, function.parameters):
        if not is_free(name, called=False):
            refuse(f"a parameter named `{name}`", parameter.span)
        if parameter.kind == "keywords":
            refuse(f"the parameter `**{name}`", parameter.span)
        if parameter.kind == "keyword" and "*" not in parameters:
            parameters.append("*")
        default = f"={script.default(parameter.default, parameter.type)}" if parameter.default else ""
        parameters.append(f"{name}: {script.spelled(parameter.type, parameter.span)}{default}")
    header = f"def forward({', '.join(parameters)}) -> {script.spelled(function.result, function.span)}:"
    return header, f"  return {script.call(function, names)}"


def _definition(script: Script, function: ir.Function, name: str) -> list[str]:
    body = Body(script, function)
    body.statements(function.body)
    if not isinstance(function.body[-1], ir.Return):  # To torch, raising is a call like any other.
        body.line(f"return uninitialized({script.spelled(function.result, function.span)})")
    return [
        f"def {name}({', '.join(body.parameters)}) -> {script.spelled(function.result, function.span)}:",
        *body.lines(),
    ]


def _class(script: Script, type_: NamedType, definitions: dict[ir.Function, list[str]]) -> list[str]:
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
