"""The code of a saved function: it is the `forward` of a module that has nothing else."""

from __future__ import annotations

from ndscript.frontend import ir
from ndscript.runtime.archives.writer.definitions import (
    Definitions,
    define_reached,
    introductions,
    main_file,
    public_header,
)
from ndscript.runtime.archives.writer.script import ROOT, Script, visible
from ndscript.typesys.types import ClassType


def write_function(script: Script, function: ir.Function) -> None:
    script.require_no_recursion(function)
    for type_ in (function.result, *(parameter.type for parameter in function.parameters)):
        visible(type_, function.span)
    names = [parameter.variable.name for parameter in function.parameters]
    header = public_header(script, "forward", f"{'self_0' if 'self' in names else 'self'}: __torch__.{ROOT}", function)
    call = f"  return {script.call(function, names)}"
    for type_ in list(script.classes):  # The caller can get at these, so they keep all their methods.
        for name in script.program.classes[type_].methods if isinstance(type_, ClassType) else ():
            script.method_name(type_, name)
    definitions: Definitions = {}
    define_reached(script, definitions)
    lines = [f"class {ROOT}(Module):", "  __parameters__ = []", "  __buffers__ = []", "  training : bool"]
    lines += [f"  {line}" for line in (header, *introductions(script, list(script.classes)), call)]
    script.texts["__torch__.py"] = "\n".join([*lines, *main_file(script, definitions), ""])
