"""What the commands do with a model: one from a file of `torch.jit.save`, or one that was built from source."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from functools import wraps
from types import MethodType
from typing import TYPE_CHECKING, Any

import ndscript
from ndscript.cli.console import STANDARD_INPUT, UsageError, counted
from ndscript.frontend import ir
from ndscript.frontend.checker import tidy
from ndscript.frontend.diagnostics import CheckError, Diagnostic
from ndscript.frontend.ir_text import signature_text
from ndscript.frontend.source import Span

if TYPE_CHECKING:
    from ndscript.frontend.archives.declarations import ArchivedClass
    from ndscript.runtime.archives.modules import Module

_SUFFIXES = (".pt", ".pt2", ".pth", ".ptl", ".jit", ".torchscript")
_OPENINGS = (b"PK\x03\x04", b"\x80\x02", b"version https://git-lfs")
_FLATBUFFERS = (b"PTMF", b"ET12")


def is_archive(path: str) -> bool:
    """Also true of what is mistaken for one, so that `load` gets to say what it is."""
    if path == STANDARD_INPUT or path.lower().endswith((".py", *_SUFFIXES)):
        return path.lower().endswith(_SUFFIXES)
    try:
        if not os.path.isfile(path):  # What is read from a pipe is gone.
            return False
        with open(path, "rb") as file:
            opening = file.read(32)
        return opening.startswith(_OPENINGS) or opening[4:8] in _FLATBUFFERS
    except OSError:
        return False


def _is_built(model: Module) -> bool:
    return model.__archive__.program.classes[model.__declared__.type].built is not None


def _find(model: Module, path: str) -> tuple[Module, str] | None:
    """A method by its name, such as `reset` or `encoder.forward`. A submodule stands for its `forward`."""
    from ndscript.runtime.archives.modules import tree_of

    modules, (owner, _, name) = dict(tree_of(model)), path.rpartition(".")
    module, name = (modules[path], "forward") if path in modules else (modules.get(owner), name)
    return (module, name) if module is not None and name in module.__declared__.method_lines else None


def method_at(model: Module, path: str) -> tuple[Module, str]:
    if found := _find(model, path):
        return found
    listed = ", ".join(name for name in model.__declared__.method_lines if not name.startswith("_")) or "none"
    title = f"`{model.__declared__.type.name}`" if _is_built(model) else model.__archive__.session.catalogue.title
    raise UsageError(f"{title} has no method `{path}`; it has {listed}")


def method(model: Module, path: str) -> Callable[..., Any]:
    """What `run` calls. For `forward` that is the module itself, so that its hooks run."""
    module, name = method_at(model, path)
    bound = MethodType(model.__archive__.method(module.__declared__, name), module)
    if name != "forward":
        return bound
    return wraps(bound, assigned=(), updated=())(lambda *positional, **named: module(*positional, **named))


def diagnostics(model: Module, paths: list[str] | None) -> list[Diagnostic]:
    session = model.__archive__.session
    if paths is None:
        return session.check_everything()
    found = []
    for path in paths:
        if place := _find(model, path):
            try:
                session.checked(place[0].__declared__, place[1])
            except CheckError as error:
                found += error.diagnostics
        else:
            message = f"this archive has no method `{path[:80]}`"
            found.append(Diagnostic("undefined-function", message, Span(session.main.source, 1, 0, 1, 0)))
    return tidy([*found, *(item for item in session.finish() if item.severity == "warning")], honour_comments=False)


def program(model: Module, paths: list[str] | None) -> ir.Program:
    """The IR of these methods, or of all."""
    if errors := _errors(model, paths):
        raise CheckError(errors)
    return model.__archive__.program


def _errors(model: Module, paths: list[str] | None) -> list[Diagnostic]:
    """Has the methods checked. A built model has none, or else raises `CheckError`."""
    chosen = [method_at(model, path) for path in paths or ()]
    if not _is_built(model):
        return [item for item in diagnostics(model, paths) if item.severity == "error"]
    for module, name in chosen:
        model.__archive__.function(module.__declared__, name)
    return []


def code(model: Module, paths: list[str] | None) -> dict[str, str]:
    """The text of each file, or of each method that is asked for."""
    if paths is None:
        return {f"code/{name}": text for name, text in model.__archive__.session.catalogue.texts.items()}
    found = {}
    for path in paths:
        module, name = method_at(model, path)
        info = module.__declared__
        first, last = info.method_lines[name]
        found[path] = "\n".join(info.module.source.lines[first - 1 : last]) + "\n"
    return found


def description(model: Module, paths: list[str] | None, file: str) -> dict[str, Any]:
    """All that `inspect` shows, as JSON has it."""
    from ndscript.runtime.archives.modules import distinct_tensors, tensors_of, tree_of

    session = model.__archive__.session
    chosen = [method_at(model, path) for path in paths or ()]
    errors, is_built = _errors(model, paths), _is_built(model)

    def header(info: ArchivedClass, name: str) -> ir.Function | None:
        """Of a built model, only the methods that have been reached are known to be TorchScript."""
        return (
            model.__archive__.program.classes[info.type].methods.get(name) if is_built else session.header(info, name)
        )

    def methods(module: Module, info: ArchivedClass) -> Iterator[dict[str, str]]:
        for name in info.method_lines:
            if (not chosen or (module, name) in chosen) and (whole := header(info, name)):
                shown = ir.Function(name, whole.span, whole.parameters[1:], whole.result)
                yield {"name": name, "signature": signature_text(shown)}

    def tensors(module: Module, listed: str) -> list[dict[str, Any]]:
        found = tensors_of(module, listed, recurse=False)
        return [_tensor(name, tensor) for name, tensor in found]

    modules: list[dict[str, Any]] = [
        {
            "name": name,
            "class": module.__declared__.type.name,
            "qualified_name": module.__declared__.type.qualified_name,
            "methods": list(methods(module, module.__declared__)),
            "parameters": tensors(module, "__parameters__"),
            "buffers": tensors(module, "__buffers__"),
            "other_tensors": [_tensor(*pair) for pair in _other_tensors(module)],
        }
        for name, module in tree_of(model)
    ]
    pool = {} if is_built else session.pool
    constants = [_tensor(*pair) for name, (_, value) in pool.items() for pair in _weights(name, value)]
    totals = {
        "parameters": _total([_tensor(*pair) for pair in distinct_tensors(model, "__parameters__")]),
        "buffers": _total([_tensor(*pair) for pair in distinct_tensors(model, "__buffers__")]),
        "other_tensors": _total([item for module in modules for item in module["other_tensors"]]),
        "constants": _total(constants),
    }
    if is_built:
        return {"file": file, "modules": modules, "totals": totals}
    return {
        "file": session.catalogue.title,
        "version": session.catalogue.export_schema or session.version,
        "modules": modules,
        "constants": constants,
        "totals": totals,
        "extra_files": {name: len(content) for name, content in model.__archive__.extra_files.items()},
        "missing_operators": session.missing_operators() if paths is None else sorted(session.missing),
        "missing_derivatives": _missing_derivatives(session.program),
        "errors": len(errors),
    }


def _missing_derivatives(program: ir.Program) -> list[str] | None:
    """None if its code takes no gradient. Only a run tells whether a gradient passes through one of these."""
    from ndscript.frontend.ir_walk import walk
    from ndscript.runtime.bytecode.emit.nodes import asks_for_gradients
    from ndscript.runtime.dispatch.differentiable import lacks_derivative

    calls = [node for found in program.functions for node in walk(found.body) if isinstance(node, ir.OperatorCall)]
    if not any(map(asks_for_gradients, calls)):
        return None
    return sorted({call.operator.schema.name for call in calls if lacks_derivative(call.operator)})


def _weights(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    from ndscript.runtime.operators.quantized.packed import Packed

    if isinstance(value, ndscript.Tensor):
        yield name, value
    elif isinstance(value, Packed):
        yield from ((f"{name}.{part}", tensor) for part, tensor in value.tensors())


def _other_tensors(module: Module) -> Iterator[tuple[str, Any]]:
    from ndscript.runtime.archives.modules import attributes_of

    lists = module.__declared__.lists
    for name, value in attributes_of(module).items():
        if name not in lists["__parameters__"] and name not in lists["__buffers__"]:
            yield from _weights(name, value)


def _tensor(name: str, tensor: Any) -> dict[str, Any]:
    stored = getattr(tensor, "integers", tensor)
    dtype = ("" if stored is tensor else "q") + stored.dtype.name
    return {"name": name, "dtype": dtype, "shape": list(stored.shape), "elements": stored.size, "bytes": stored.nbytes}


def _total(tensors: list[dict[str, Any]]) -> dict[str, int]:
    return {"tensors": len(tensors), **{key: sum(item[key] for item in tensors) for key in ("elements", "bytes")}}


def _size(count: float) -> str:
    for unit in ("B", "kB", "MB"):
        if count < 1000:
            return f"{count:.{0 if unit == 'B' else 1}f} {unit}"
        count /= 1000
    return f"{count:.1f} GB"


def outline(described: dict[str, Any]) -> Iterator[str]:
    def tensor_line(kind: str, item: dict[str, Any]) -> str:
        return f"{kind} {item['name']}: {item['dtype']}{item['shape']}, {_size(item['bytes'])}"

    if is_archive := "version" in described:
        kind = "exported program, schema" if isinstance(described["version"], str) else "TorchScript archive, format"
        yield f"{described['file']}: {kind} version {described['version']}\n"
    for module in described["modules"]:
        *owners, name = module["name"].split(".")
        indent = "  " * (len(owners) + bool(name))
        yield f"{indent}{name}: {module['class']}" if name else module["class"]
        yield from (f"{indent}  def {found['name']}{found['signature']}" for found in module["methods"])
        for kind, key in (("parameter", "parameters"), ("buffer", "buffers"), ("tensor", "other_tensors")):
            yield from (f"{indent}  {tensor_line(kind, item)}" for item in module[key])
    yield from (tensor_line("constant", item) for item in described.get("constants", ()))
    yield ""
    for kind, total in described["totals"].items():
        if total["tensors"] or kind == "parameters":
            amounts = f"{counted(total['elements'], 'element')} in {counted(total['tensors'], 'tensor')}"
            yield f"{kind.replace('_', ' ')}: {amounts}, {_size(total['bytes'])}"
    if not is_archive:
        return
    yield from (f"extra file {name}: {_size(size)}" for name, size in described["extra_files"].items())
    yield f"missing operators: {', '.join(described['missing_operators']) or 'none'}"
    if (lacking := described["missing_derivatives"]) is not None:
        yield f"operators without a derivative: {', '.join(lacking) or 'none'}"
    if described["errors"]:
        yield f"the code has {counted(described['errors'], 'error')}: see `ndscript check`"
