"""What is known of the code, in words: for a hover, and for the hints of shapes."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

from ndscript.frontend import ir
from ndscript.frontend.checker.definitions import Routine
from ndscript.frontend.ir_text import signature_text
from ndscript.frontend.modules.index import Definition
from ndscript.frontend.source import Span
from ndscript.lsp.analysis import Analysis, Place, covers
from ndscript.lsp.definitions import meaning
from ndscript.typesys.types import ERROR, Type, describe


class Description(NamedTuple):
    span: Span
    code: str
    prose: str = ""


def description_at(analysis: Analysis, place: Place) -> Description | None:
    around = analysis.nodes_at(place)
    if not around or not covers(span := analysis.name_span(node := around[-1]), place):
        return None
    call = around[-2] if isinstance(node, ast.expr) and getattr(around[-2], "func", None) is node else None
    is_typed = not any(_lacks_types(analysis, outer) for outer in around)
    result = _of_value(analysis, call, is_typed) if call else None
    gives = f"# gives {result}" if result else ""

    named = meaning(analysis, around)
    defined = named.node if isinstance(named, Definition | Routine) else node
    if isinstance(defined, ast.FunctionDef) and _lacks_types(analysis, defined):
        header = f"def {defined.name}({ast.unparse(defined.args)})"
        header += f" -> {ast.unparse(defined.returns)}" if defined.returns else ""
        return Description(span, f"{header}\n{gives}".strip(), ast.get_docstring(defined) or "")
    if function := _function(analysis, defined, named):
        return Description(span, f"def {function.name}{signature_text(function)}\n{gives}".strip(), function.doc or "")
    if isinstance(written := named.node if isinstance(named, Definition) else node, ast.ClassDef):
        return Description(span, f"class {written.name}", ast.get_docstring(written) or "")
    if call and (operator := _operator(analysis, call)):
        return Description(span, f"{operator}\n{gives}".strip())
    if call and result and node not in analysis.editing.expressions:
        return Description(span, gives)
    if (known := _of_value(analysis, node, is_typed)) is None:
        return None
    is_name = isinstance(node, ast.Name | ast.Attribute | ast.arg)
    return Description(span, f"{span.text}: {known}" if is_name else known)


def _lacks_types(analysis: Analysis, node: ast.AST) -> bool:
    """The checker takes a parameter without an annotation for a tensor. In ordinary Python, that is only a guess."""
    if not (analysis.is_eager and isinstance(node, ast.FunctionDef)):
        return False
    parameters = (part for part in ast.walk(node.args) if isinstance(part, ast.arg) and part.arg not in ("self", "cls"))
    is_script = any("script" in ast.unparse(decorator) for decorator in node.decorator_list)
    return not is_script and any(parameter.annotation is None for parameter in parameters)


def _function(analysis: Analysis, node: ast.AST, named: object) -> ir.Function | None:
    if isinstance(named, Routine):
        return named.function
    if not isinstance(node, ast.FunctionDef):
        return None
    if node in analysis.session.routines:
        return analysis.session.routines[node].function
    return next((routine.function for routine in analysis.session.finished if routine.node is node), None)


def _operator(analysis: Analysis, call: ast.AST) -> str | None:
    """The schema of the overload that a call has chosen."""
    checked = analysis.editing.expressions.get(call) if isinstance(call, ast.expr) else None
    while isinstance(checked, ir.Block):
        checked = checked.result
    if not isinstance(checked, ir.OperatorCall) or checked.operator.schema.name.startswith("ndscript::"):
        return None
    return checked.operator.text


def _of_value(analysis: Analysis, node: ast.AST, is_typed: bool) -> str | None:
    """Its type, with the shape where that is known."""
    span, shapes = analysis.span(node), analysis.shapes
    type_: Type | None
    if isinstance(node, ast.arg):
        functions = (routine.function for routine in analysis.session.finished)
        declared = (found for function in functions for found in function.parameters)
        parameter = next((found for found in declared if found.span[:3] == span[:3]), None)
        type_, shape = (parameter.type, shapes.names.get(parameter.span)) if parameter else (None, None)
    elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        type_, shape = analysis.editing.assigned.get(span), shapes.names.get(span)
    else:
        checked = analysis.editing.expressions.get(node) if isinstance(node, ast.expr) else None
        type_, shape = (checked.type, shapes.expressions.get(checked.span)) if checked else (None, None)
    return shape or (None if type_ is None or type_ is ERROR or not is_typed else describe(type_))


def shape_hints(analysis: Analysis, first_line: int, last_line: int) -> Iterator[tuple[Span, str]]:
    """Each name that is assigned on these lines, without an annotation, and of which more is known than its type."""
    for statement in analysis.statements(first_line, last_line):
        nodes = list(ast.walk(statement))
        explained = {node.target for node in nodes if isinstance(node, ast.AnnAssign | ast.AugAssign)}
        for node in nodes:
            if isinstance(node, ast.Name) and node not in explained and first_line <= node.lineno <= last_line:
                if shape := analysis.shapes.names.get(analysis.span(node)):
                    yield analysis.span(node), shape
