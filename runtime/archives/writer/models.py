"""The code of a model that was built from source: a class for each kind of object in it, as torch.jit would have."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

from ndscript.frontend import ir
from ndscript.runtime.archives.errors import ArchiveError
from ndscript.runtime.archives.writer.definitions import (
    Definitions,
    define_reached,
    introductions,
    main_file,
    public_header,
)
from ndscript.runtime.archives.writer.script import Script, is_free, is_plain, keeps_its_header, quoted, refuse, visible
from ndscript.typesys import types
from ndscript.typesys.relations import contains
from ndscript.typesys.types import ClassType, Type


def write_model(script: Script, root: ClassType, needed: Sequence[ir.Function], wished: Sequence[ir.Function]) -> None:
    """The methods in `wished` are left out where TorchScript cannot express them."""
    script.spelled(root)
    definitions: Definitions = {}
    for method in needed:
        visible(method.result, method.span)
        _define(script, method, definitions)
    for method in wished:
        if method not in definitions and _can_be_written(script, method):
            _define(script, method, definitions)
    members: dict[ClassType, list[str]] = {}
    while waiting := [type_ for type_ in _built_classes(script) if type_ not in members]:
        members |= {type_: list(_declarations(script, type_)) for type_ in waiting}
    for type_, declared in members.items():
        path, _, name = script.spelled(type_).rpartition(".")
        lines = [*declared, *_methods(script, type_, definitions)]
        lines = lines or [f"def __init__(self: {path}.{name}) -> NoneType:", "  return None"]  # It cannot be empty.
        opening = f"class {name}{'(Module)' * _built(script, type_).is_module}:"
        script.texts[f"{path.replace('.', '/')}.py"] = "\n  ".join([opening, *lines]) + "\n"
    if lines := main_file(script, definitions):
        script.texts["__torch__.py"] = "\n".join([*lines, ""])


def _built(script: Script, type_: Type) -> ir.Built:
    built = script.program.classes[type_].built
    assert built
    return built


def _built_classes(script: Script) -> list[ClassType]:
    return [type_ for type_ in script.classes if isinstance(type_, ClassType) and script.program.classes[type_].built]


def _define(script: Script, method: ir.Function, definitions: Definitions) -> None:
    script.require_no_recursion(method)
    script.method_name(*script.owners[method])
    define_reached(script, definitions)


def _can_be_written(script: Script, method: ir.Function) -> bool:
    trial, definitions = Script(script.program, script.evaluate), Definitions()
    try:
        _define(trial, method, definitions)
        for type_ in _built_classes(trial):
            list(_declarations(trial, type_)), list(_methods(trial, type_, definitions))
    except ArchiveError:
        return False
    return True


def _declarations(script: Script, type_: ClassType) -> Iterator[str]:
    built, stored, lines = _built(script, type_), {}, []
    for name, held in type_.attributes.items():
        is_word = is_free(name, called=False)
        if name in built.constants and is_word and (literal := _literal(built.facts.get(name), held)):
            lines.append(f"{name} : Final[{script.spelled(held)}] = {literal}")
        elif _is_kept(script, type_, name):
            stored[name], spelled = held, script.spelled(held)
            lines.append(f"{name} : {spelled}" if is_word else f"__annotations__[{quoted(name)}] = {spelled}")
    script.attributes[type_] = stored
    if built.is_module:
        # In an archive every buffer is in the state dict, so one that must not be is a plain attribute.
        buffers = [name for name in built.buffers if name not in built.transient]
        for title, names in (("__parameters__", built.parameters), ("__buffers__", buffers)):
            yield f"{title} = [{''.join(f'{quoted(name)}, ' for name in names if name in stored)}]"
    yield from lines


def _is_kept(script: Script, type_: ClassType, name: str) -> bool:
    """An attribute that no method uses is left out if torch has no type for it."""
    held, is_used = type_.attributes[name], (type_, name) in script.used
    if contains(held, lambda part: part is types.ANY):
        return is_used and refuse(f"the attribute `{name}` of `{type_}`, which is `{types.describe(held)}`")
    try:
        script.spelled(held)
    except ArchiveError:
        return False  # Had it been used, it would have been refused there.
    return True


def _literal(fact: Any, type_: Type) -> str | None:
    """The text of a constant, if torch can read it in the body of a class."""
    if isinstance(type_, types.TupleType):
        items = [_literal(item, part) for item, part in zip(getattr(fact, "items", ()), type_.elements)]
        return f"({''.join(f'{item}, ' for item in items)})" if items and all(items) else None
    if {bool: types.BOOL, int: types.INT, float: types.FLOAT, str: types.STR}.get(type(fact)) is not type_:
        return None
    if not is_plain(fact) or (type(fact) is float and not math.isfinite(fact)):
        return None
    return quoted(fact) if type(fact) is str else repr(fact)


def _methods(script: Script, type_: ClassType, definitions: Definitions) -> Iterator[str]:
    code, own = script.program.classes[type_], script.spelled(type_)
    plain = [each for each in script.classes if isinstance(each, ClassType) and not script.program.classes[each].built]
    for name in sorted(code.methods):
        if (method := code.methods[name]) not in definitions:
            continue
        header, *body = definitions[method]
        names = [parameter.variable.name for parameter in method.parameters]
        receiver = f"{names[0]}: {own}"
        if keeps_its_header(method):
            header = public_header(script, script.functions[method], receiver, method, skipped=1)
        else:
            yield public_header(script, script.functions[method].removesuffix("__body"), receiver, method, skipped=1)
            yield f"  return {script.call(method, names)}"
        yield from (header, *introductions(script, plain), *body)
