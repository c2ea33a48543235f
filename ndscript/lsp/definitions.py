"""Where a name was defined. Python's scopes decide for a local, and the checker for all else."""

import ast
import inspect
from collections.abc import Iterator
from typing import Any

from ndscript.frontend.checker import names
from ndscript.frontend.checker.definitions import ClassInfo, Routine, name_span
from ndscript.frontend.checker.entities import Builtin, Package
from ndscript.frontend.modules.index import Assigned, Definition, Imported, imports
from ndscript.frontend.source import Source, Span
from ndscript.lsp.analysis import Analysis, Place, covers
from ndscript.typesys.types import ClassType, members_of

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


def definition_at(analysis: Analysis, place: Place) -> Span | None:
    around = analysis.nodes_at(place)
    if not around or not covers(analysis.name_span(around[-1]), place):
        return None
    found = _place_of(analysis, meaning(analysis, around))
    return None if found is None or found.source.built_in else found


def meaning(analysis: Analysis, around: list[ast.AST]) -> Any:
    """What the last of these nodes names: an entity of the checker's, a `Routine`, a host's object, or a place."""
    *outer, node = around
    cx = analysis.session.top_level(analysis.module)
    if isinstance(node, ast.alias):
        return _imported(analysis, outer[-1], node)
    if isinstance(node, ast.ImportFrom):
        return names.follow(cx, analysis.module, Imported(node.module or "", node.level, None))
    if isinstance(node, ast.Attribute):
        return _member(analysis, meaning(analysis, [*outer, node.value]), node)
    if not isinstance(node, ast.Name):
        return None
    for scope, inner in zip(reversed(outer), reversed(around)):
        # Decorators, defaults and annotations belong to the scope around a function.
        in_body = isinstance(scope, _FUNCTIONS) and inner in (scope.body if type(scope.body) is list else [scope.body])
        if in_body or isinstance(scope, _COMPREHENSIONS):
            if bound := [(binder, parent) for name, binder, parent in _bindings(scope) if name == node.id]:
                binder, parent = min(bound, key=lambda pair: analysis.span(pair[0])[1:3])
                return (
                    _imported(analysis, parent, binder) if isinstance(binder, ast.alias) else analysis.name_span(binder)
                )
    return analysis.session.global_name(cx, node.id)


def _bindings(scope: ast.AST) -> Iterator[tuple[str, ast.AST, ast.AST]]:
    """Each name that a scope binds, with the node that binds it and that node's parent."""
    waiting, passed_on = [scope], set[str]()
    for parent in waiting:
        for node in ast.iter_child_nodes(parent):
            match node:
                case ast.Nonlocal(listed) | ast.Global(listed):
                    passed_on.update(listed)
                case ast.Name(name, ast.Store()) | ast.arg(name) if name not in passed_on:
                    yield name, node, parent
                case ast.FunctionDef(name) | ast.ExceptHandler(_, str(name)) | ast.MatchAs(_, str(name)):
                    yield name, node, parent
                case ast.alias(dotted, renamed):
                    yield renamed or dotted.partition(".")[0], node, parent
            if not isinstance(node, (*_FUNCTIONS, *_COMPREHENSIONS)):
                waiting.append(node)


def _imported(analysis: Analysis, statement: Any, alias: ast.alias) -> Any:
    _, imported = list(imports(statement))[statement.names.index(alias)]
    return names.follow(analysis.session.top_level(analysis.module), analysis.module, imported)


def _member(analysis: Analysis, owner: Any, node: ast.Attribute) -> Any:
    session = analysis.session
    if isinstance(owner, Builtin | Package):
        return names.member(session.top_level(analysis.module), owner, node.attr)
    if info := session.class_named(owner):
        return _class_member(analysis, info, node.attr)
    checked = analysis.editing.expressions.get(node.value)
    for type_ in members_of(checked.type) if checked else ():
        if type_ in session.infos:
            return _class_member(analysis, session.infos[type_], node.attr)
        if isinstance(type_, ClassType) and type_.host_class and not node.attr.startswith("_"):
            found = getattr(type_.host_class, node.attr, None)
            return found.fget if isinstance(found, property) else found
    return None


def _class_member(analysis: Analysis, info: ClassInfo, name: str) -> Any:
    for owner in info.lineage():
        if routine := owner.methods.get(name) or owner.methods.get(f"get {name}") or owner.statics.get(name):
            return routine
        # Fields, constants, the members of an enum, and methods that nothing has called.
        written = (
            key.node.body
            for key, found in analysis.session.classes.items()
            if found is owner and isinstance(key, Definition)
        )
        for statement in next(written, []):
            match statement:
                case ast.FunctionDef() if statement.name == name:
                    return name_span(owner.module, statement)
                case ast.AnnAssign(ast.Name() as target) | ast.Assign([ast.Name() as target]) if target.id == name:
                    return analysis.session.top_level(owner.module).span(target)
        if name in owner.assigned_at:
            return owner.assigned_at[name]
    return None


def _place_of(analysis: Analysis, found: Any) -> Span | None:
    match found:
        case Span():
            return found
        case Definition() | Routine():
            return name_span(found.module, found.node)
        case Assigned(module, name, _, _, position):
            nodes = (node for statement in module.pieces[position].parsed for node in ast.walk(statement))  # type: ignore[union-attr]
            targets = (node for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
            return next((analysis.session.top_level(module).span(node) for node in targets if node.id == name), None)
        case Package(path) if path.is_file():
            return _start_of(str(path), 1)
        case Builtin(path):
            table, cx = analysis.session.operators, analysis.session.top_level(analysis.module)
            if (custom := table.custom_class(path)) is not None:
                return _in_host(custom.host_class)
            overloads = table.overloads(names.operator_of(cx, path) or "")
            return _in_host(getattr(overloads[0], "kernel", None)) if overloads and overloads[0].added else None
    return _in_host(found) if inspect.isroutine(found) else None


def _in_host(definition: Any) -> Span | None:
    try:
        return _start_of(inspect.getfile(inspect.unwrap(definition)), inspect.getsourcelines(definition)[1])
    except (OSError, TypeError):  # It was not written in Python.
        return None


def _start_of(filename: str, line: int) -> Span:
    return Span(Source(filename, ""), line, 0, line, 0)
