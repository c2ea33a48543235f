"""What a name or a dotted name stands for before anything runs: a module, a definition, a constant or a built-in.

Imports are followed as text. `torch` and the standard library resolve through `vocabulary`, never through Python.
"""

from __future__ import annotations

import ast
import builtins
from pathlib import Path
from typing import Any

from ndscript.frontend import ir, vocabulary
from ndscript.frontend.checker import packages
from ndscript.frontend.checker.context import FORMS, Context, failed, suggestion
from ndscript.frontend.checker.entities import Applied, Builtin, Entity, Missing, NotConstantError, Package, Partial
from ndscript.frontend.checker.scopes import scope_of
from ndscript.frontend.checker.syntax_nodes import Known
from ndscript.frontend.modules.index import Assigned, Definition, Imported, Module, TopLevel, Unparsed, Variable
from ndscript.frontend.modules.loader import built_in_modules, package_of
from ndscript.frontend.source import Span

MAX_IMPORT_CHAIN = 40
_WRAPPERS = ("torch.jit.script", "torch.jit.script_if_tracing", "torch._C._add_docstr")  # They give their argument.
_SCOPES = (ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp, ast.NamedExpr)
_COMPUTED = (ast.Call, ast.IfExp, ast.Lambda, ast.BoolOp, ast.Subscript)
# What these give is read without the evaluator.
_NO_FUNCTIONS = ("typing.", "collections.namedtuple", "torch.jit.", "torch.device", "builtins.float", "jaxtyping.")
_CLOSED = ("torch", "torch.nn", "torch.jit", "torch.linalg", "torch.fft", "torch.special", "torch._C")


def local_owner(cx: Context, name: str) -> tuple[Context, ir.Variable] | None:
    """The function that has a variable of this name here, from the innermost outwards."""
    context: Context | None = cx
    while context:
        for scope in reversed(context.scopes):
            if (variable := scope.get(name)) and variable in context.flow.bindings:
                return context, variable
        context = context.outer
    return None


def beyond_locals(cx: Context, name: str) -> Entity:
    """What a name means that is no variable here. One that an enclosing function assigns later is not the file's."""
    context = cx.outer
    while context:
        if context.syntax and not context.is_hidden and name in scope_of(context.syntax, cx.session.scopes).own:
            message = f"`{name}` must be assigned before the function that reads it is called or passed on"
            return Missing("possibly-unassigned", message)
        context = context.outer
    return cx.session.global_name(cx, name)


def resolve(cx: Context, node: ast.expr) -> Any:
    """The `Entity` that `node` names, or None if it is a value that exists only at run time."""
    attributes: list[str] = []
    while type(node) is ast.Attribute:
        attributes.append(node.attr)
        node = node.value
    if type(node) is not ast.Name:
        meaning = node.meaning if isinstance(node, Known) else None
        if isinstance(meaning, Builtin | Definition | Partial) and not attributes:
            return meaning
        return Builtin(meaning) if isinstance(meaning, str) else None
    if found := local_owner(cx, node.id):
        binding = found[0].flow.bindings[found[1]]
        # A closure may run after the variable has been given another function.
        known = binding.is_static or (found[0] is cx and isinstance(binding.meaning, Definition))
        entity = binding.meaning if known and not binding.problem else None
    else:
        entity = beyond_locals(cx, node.id)
    while attributes and isinstance(entity, Builtin | Package):
        if isinstance(entity, Builtin) and entity.path in vocabulary.CONSTANTS:
            return None
        entity = member(cx, entity, attributes.pop())
    if isinstance(entity, Assigned) and cx.syntax and _is_computed(entity):
        return _computed(cx, entity, attributes[::-1])
    if isinstance(entity, Definition) and len(attributes) == 1:
        return _autograd_member(cx, entity, attributes[0])
    return entity if not attributes or isinstance(entity, Missing | Unparsed) else None


def _is_computed(assigned: Assigned) -> bool:
    parts = ast.walk(assigned.value) if assigned.path else [assigned.value]
    return any(isinstance(part, _COMPUTED) for part in parts)


def _computed(cx: Context, assigned: Assigned, attributes: list[str]) -> Entity | None:
    """The function that a call or a choice has given a name, or an attribute of the object that it has."""
    key, value = (assigned, *attributes), assigned.value
    if key not in cx.session.members:
        cx.session.members[key] = assigned
        maker = value.func if isinstance(value, ast.Call) else value.value if isinstance(value, ast.Subscript) else None
        path = maker and path_of(cx.session.top_level(assigned.module, assigned.position), maker)
        is_last = assigned.module.lookup(assigned.name) is assigned
        if is_last and not (path and (path.startswith(_NO_FUNCTIONS) or path in vocabulary.GENERIC_TYPES)):
            from ndscript.frontend.checker import evaluated

            cx.session.members[key] = evaluated.computed(cx.session, assigned, attributes) or assigned
    found = cx.session.members[key]
    return None if attributes and found is assigned else found


def _autograd_member(cx: Context, definition: Definition, name: str) -> Entity | None:
    """No script can hold an autograd function, but it can call its static methods, and `apply`."""
    methods: dict[str, Definition] = {}
    lineage, is_autograd = [definition], False
    for module, node, position in lineage:
        if not isinstance(node, ast.ClassDef):
            return None
        for base in node.bases:
            found = resolve(cx.session.top_level(module, position), base)
            is_autograd |= found == Builtin("torch.autograd.Function")
            lineage += [found] if isinstance(found, Definition) and found not in lineage else []
    for module, node, position in reversed(lineage) if is_autograd else ():
        methods |= {
            item.name: Definition(module, item, position) for item in node.body if isinstance(item, ast.FunctionDef)
        }
    if is_autograd and name == "apply" and name not in methods:
        return Applied(definition.node.name, *map(methods.get, ("forward", "setup_context", "backward")))
    return methods.get(name)


def path_of(cx: Context, node: ast.expr) -> str | None:
    entity = resolve(cx, node)
    return entity.path if isinstance(entity, Builtin) else None


def global_name(cx: Context, module: Module, name: str, before: int | None, hops: int = 0) -> Entity:
    if (found := _top_level(cx, module, name, before, hops)) is not None:
        return found
    if name in vocabulary.IMPLICIT:
        return Builtin(vocabulary.IMPLICIT[name])
    if f"builtins.{name}" in FORMS or (hasattr(builtins, name) and not name.startswith("_")):
        return Builtin("builtins.OSError" if name == "IOError" else f"builtins.{name}")
    return Missing("undefined-name", f"`{name}` is not defined", name, module.names())


def _top_level(cx: Context, module: Module, name: str, before: int | None, hops: int) -> Entity | None:
    found = module.lookup(name, before)
    if hops > MAX_IMPORT_CHAIN:
        return Missing("unresolved-import", f"the imports of `{name}` go round in a circle, and nothing defines it")
    if found is None and module.source.built_in and module.path:
        return _built_in(cx, module.path.parent, name, hops, skip=module)
    if found is None:
        return _from_star_import(cx, module, name, hops)
    if name in vocabulary.REPLACED and module.path and not isinstance(found, Imported):
        if ".".join([*package_of(module.path)[1], module.path.stem]) == vocabulary.REPLACED[name]:
            return _replacement(cx, name, hops)
    if isinstance(found, Variable) or (not isinstance(found, Unparsed) and module.is_contested(name, before)):
        return _chosen(cx, module, name, before, found, hops)
    if isinstance(found, Imported):
        return follow(cx, module, found, hops + 1)
    return _aliased(cx, found, hops) or found if isinstance(found, Assigned) and not found.path else found


def _chosen(cx: Context, module: Module, name: str, before: int | None, written: TopLevel, hops: int) -> Entity:
    """What the top of a file leaves in a name that it binds under a condition, or changes. Failing that, the text's."""
    likely = follow(cx, module, written, hops + 1) if isinstance(written, Imported) else written
    if isinstance(likely, Builtin | Package) and not module.is_contested(name, before, ast.If):
        return likely
    if isinstance(written, Variable) and module.is_running and name in getattr(module, "scope", ()):
        return likely  # Python has it, and it is of no kind that a script can use.
    from ndscript.frontend.checker import evaluated

    declared = next((item.annotation for item in module.bindings(name, before) if isinstance(item, Assigned)), None)
    try:
        value = evaluated.global_value(cx.session, module, name, before)
        return evaluated.named(cx.session, module, name, value, declared)
    except NotConstantError as error:
        return likely._replace(reason=error.reason) if isinstance(likely, Variable) else likely


def _replacement(cx: Context, name: str, hops: int) -> Entity:
    """torch.jit does not compile a few helpers of torch's, but has an operator or a function of its own for each."""
    home = vocabulary.REPLACED[name]
    return _built_in(cx, cx.session.prelude / home, name, hops) or Builtin(f"torch.ops.aten.{name}")


def _aliased(cx: Context, assigned: Assigned, hops: int) -> Entity | None:
    """What `name = other.name` or `name = torch.jit.script(function)` stands for."""

    def named(node: ast.expr) -> Entity | None:
        if isinstance(node, ast.Name):
            return global_name(cx, assigned.module, node.id, assigned.position, hops + 1)
        owner = named(node.value) if isinstance(node, ast.Attribute) else None
        if isinstance(owner, Definition) and isinstance(node, ast.Attribute):
            return _autograd_member(cx, owner, node.attr)
        return member(cx, owner, node.attr, hops + 1) if isinstance(owner, Builtin | Package) else None  # type: ignore[attr-defined]

    value = assigned.value
    if isinstance(value, ast.Call) and value.args:
        wrapper = named(value.func)
        return named(value.args[0]) if isinstance(wrapper, Builtin) and wrapper.path in _WRAPPERS else None
    found = named(value)
    return None if isinstance(found, Missing) else found


def _from_star_import(cx: Context, module: Module, name: str, hops: int) -> Entity | None:
    asked = cx.session.star_searches
    if name.startswith("_") or (module, name) in asked:
        return None
    asked.add((module, name))
    try:
        for imported in module.star_imports:
            source = follow(cx, module, imported._replace(attribute=None), hops + 1)
            if isinstance(source, Package) and not packages.exports(cx, source, name):
                continue
            found = member(cx, source, name, hops + 1) if isinstance(source, Builtin | Package) else source
            if not isinstance(found, Missing) and (
                not isinstance(found, Builtin) or exists(cx, found.path) or isinstance(source, Package)
            ):
                return found
        return None
    finally:
        asked.discard((module, name))


def _built_in(cx: Context, folder: Path, name: str, hops: int, skip: Module | None = None) -> Entity | None:
    for module in built_in_modules(folder):
        if module is not skip and name in module.source.text and module.lookup(name) is not None:
            return _top_level(cx, module, name, None, hops + 1)
    return None


def follow(cx: Context, importer: Module, imported: Imported, hops: int = 0) -> Entity:
    source = packages.imported_module(cx, importer, imported.module_name, imported.level)
    if imported.attribute is None or isinstance(source, Missing):
        return source
    # `from . import part` in a package's `__init__.py` binds the very name that it asks for.
    if isinstance(source, Package) and source.path == importer.path:
        return packages.submodule(source, imported.attribute) or member(cx, source, imported.attribute, hops)
    return member(cx, source, imported.attribute, hops)


def member(cx: Context, owner: Builtin | Package, name: str, hops: int = 0) -> Entity:
    key = (owner, name)
    if key not in cx.session.members:
        found = _builtin_member(cx, owner, name, hops) if isinstance(owner, Builtin) else _member(cx, owner, name, hops)
        if isinstance(found, Missing):  # It may be missing only from where a circle of imports was entered.
            return found
        cx.session.members[key] = found
    return cx.session.members[key]


def _member(cx: Context, owner: Package, name: str, hops: int) -> Entity:
    module = packages.load(cx, owner)
    if isinstance(module, Missing):
        return module
    found = (module and _top_level(cx, module, name, None, hops + 1)) or packages.submodule(owner, name)
    title = owner.path.parent.name if owner.path.name == "__init__.py" else owner.path.stem
    return found or Missing(
        "unknown-attribute", f"the module `{title}` has no `{name}`", name, module.names() if module else ()
    )


def _builtin_member(cx: Context, owner: Builtin, name: str, hops: int) -> Entity:
    path = vocabulary.canonical(f"{owner.path}.{name}")
    if vocabulary.REPLACED.get(name) == owner.path:
        return _replacement(cx, name, hops)
    if path in vocabulary.HELPERS:
        return _built_in(cx, cx.session.prelude / vocabulary.HELPERS[path], name, hops) or Builtin(path)
    home = "torch" if owner.path == "torch.functional" else owner.path
    if home in vocabulary.PRELUDE_MODULES and not name.startswith("_") and path not in FORMS:
        if found := _built_in(cx, cx.session.prelude / home, name, hops):
            return found
    if not path.startswith("torch.") or exists(cx, path) or owner.path in _CLOSED or path.startswith("torch.ops."):
        return Builtin(path)
    # The rest of an installed torch is ordinary Python.
    installed = cx.session.loader.find(owner.path)
    if installed is None or cx.session.loader.find(path) or (owner.path == "torch.nn.functional" and name[0] != "_"):
        return Builtin(path)
    found = _member(cx, Package(installed), name, hops)
    return Builtin(path) if isinstance(found, Missing) else found


def is_dispatcher(cx: Context, assigned: Assigned) -> bool:
    maker, top = assigned.value, cx.session.top_level(assigned.module, assigned.position)
    return isinstance(maker, ast.Call) and path_of(top, maker.func) == "torch.jit.boolean_dispatch"


def operator_of(cx: Context, path: str) -> str | None:
    if added := cx.session.operators.added_at(path):
        return added
    if path.count(".") == 4 and cx.session.operators.explain_missing(path):  # It names an overload that there is not.
        return None
    name, (module, _, last) = vocabulary.operator_name(path), path.rpartition(".")
    is_listed = last in vocabulary.torch_functions() or name != f"aten::{last}"
    if module == "torch" and not (cx.module.source.built_in or is_listed):
        return None
    return name if name and cx.session.operators.overloads(name) else None


def exists(cx: Context, path: str) -> bool:
    known = any(path in table for table in packages.tables()) or path.startswith("torch.jit.BroadcastingList")
    return known or operator_of(cx, path) is not None


def refuse(cx: Context, entity: Any, node: ast.expr, wanted: str) -> ir.Expression:
    """Reports that what `node` names cannot serve as `wanted`, such as "a value"."""
    span: Span = cx.span(node)
    match entity:
        case Unparsed(diagnostic):
            cx.session.diagnostics.append(diagnostic)
            return failed(span)
        case Missing(code, message, name, candidates):
            if code == "undefined-name":
                while isinstance(node, ast.Attribute):
                    node = node.value
                span = cx.span(node)
                known = [path.removeprefix("builtins.") for path in FORMS if path.startswith("builtins.")]
                candidates = [
                    *(local for scope in cx.scopes for local in scope),
                    *candidates,
                    *vocabulary.IMPLICIT,
                    *known,
                ]
            return cx.report(code, message, span, **suggestion(name, candidates, span))
        case Variable(name, line, reason):
            message = f"`{name}` is not a constant: line {line} of its file sets or changes it, and {reason}"
            return cx.report("not-constant", message, span, help="pass it as an argument")
        case Builtin(path) if not exists(cx, path) and (problem := cx.session.operators.explain_missing(path)):
            return cx.report("unknown-attribute", problem, span)
        case Builtin(path) if not exists(cx, path) and "." in path:
            module, _, name = path.rpartition(".")
            if siblings := module != "builtins" and packages.members_of(cx, module):
                message = f"`{module}` has no `{name}` that a script can use"
                details = packages.found_elsewhere(cx, name) if module == "torch" else {}
                return cx.report("unknown-attribute", message, span, **(details or suggestion(name, siblings, span)))
            return cx.report("unsupported", f"`{path.removeprefix('builtins.')}` is not available in scripts", span)
    return cx.report("invalid-use", f"`{span.text[:60]}` cannot be used as {wanted}", span)


def report_misspellings(cx: Context, node: ast.expr) -> None:
    """For an operand that the script never evaluates. Eager Python does, so its names must still exist."""
    waiting: list[ast.AST] = [node]
    while waiting:
        part = waiting.pop()
        entity = resolve(cx, part) if isinstance(part, ast.Name | ast.Attribute) else None
        if entity is None and not isinstance(part, _SCOPES):
            waiting += ast.iter_child_nodes(part)
        elif isinstance(entity, Missing) and entity.code == "undefined-name" and isinstance(part, ast.expr):
            if not entity.name.startswith("__") and not any(entity.name in scope for scope in cx.scopes):
                refuse(cx, entity, part, "a value")
        elif isinstance(entity, Builtin) and not exists(cx, entity.path) and isinstance(part, ast.Attribute):
            module, _, name = entity.path.rpartition(".")
            # Much of torch is no part of TorchScript, so only a slip of the fingers is taken for a mistake.
            if any(sorted(name) == sorted(known) for known in packages.members_of(cx, module)):
                refuse(cx, entity, part, "a value")
