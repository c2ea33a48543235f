"""Which functions the shape pass need look at. This is quick, and needs none of the pass itself.

Shapes come from annotations and from operators that are given sizes. A function that reaches neither has only tensors
of which nothing is known, and those are never an error.
"""

from functools import lru_cache
from typing import Any, NamedTuple

from ndscript.frontend import ir
from ndscript.frontend.shapes.classes import Classes
from ndscript.frontend.signatures import Signature
from ndscript.typesys.shapes.annotated import has_shapes
from ndscript.typesys.types import TENSOR, OptionalType

_NODES = (ir.Expression, ir.Statement, ir.Arm, ir.Handler)


class Relevance(NamedTuple):
    checked: list[ir.Function]  # In the program's order.
    informative: set[ir.Function]  # Those that know shapes whatever their arguments are.
    classes: Classes


@lru_cache(maxsize=4096)
def _gives_shape(operator: Signature) -> bool:
    """Whether it makes a tensor from numbers alone, or in a shape that it is told."""
    schema = operator.schema
    if operator.added or schema.result is not TENSOR:
        return operator.added  # A host's rule or annotations may say anything.
    if any(parameter.name in ("size", "shape") for parameter in schema.parameters):
        return True
    kinds = {part for parameter in schema.parameters for part in (parameter.type, *parameter.type.parts)}
    return kinds.isdisjoint({TENSOR, OptionalType(TENSOR)})


def _is_refined(annotation: ir.Annotation | None) -> bool:
    return annotation is not None and has_shapes(annotation.type)


def is_annotated(function: ir.Function) -> bool:
    return _is_refined(function.annotation) or any(_is_refined(given.annotation) for given in function.parameters)


def _survey(function: ir.Function, classes: Classes) -> tuple[bool, bool, list[ir.Function]]:
    """Whether it knows a shape by itself; if not, whether it may change a constant list, and what it calls."""
    if is_annotated(function) or classes.receiver_of(function):
        return True, False, []
    changes, callees = False, []
    waiting: list[Any] = list(function.body)
    for node in waiting:
        kind = type(node)
        if classes.members and getattr(node, "type", None) in classes.members:
            return True, False, []
        if kind is ir.Load:
            continue
        if kind is ir.Constant:
            if node.type is TENSOR:
                return True, False, []
            changes |= type(node.value) is list
        elif kind is ir.OperatorCall:
            if _gives_shape(node.operator):
                return True, False, []
            # An operator on tensors only reads a constant list, such as its default strides.
            reads = node.type is TENSOR
            waiting += [
                given for given in node.arguments if not (reads and type(given) is ir.Constant and given.type.parts)
            ]
        elif kind is ir.Reveal or (kind is ir.Assign and _is_refined(node.annotation)):
            return True, False, []
        else:
            if kind is ir.Call or kind is ir.FunctionValue:
                callees.append(node.function)
            elif kind is ir.MethodCall and (call := classes.resolved(node)):
                callees.append(call.function)
            for value in vars(node).values():
                if type(value) is not list:
                    if isinstance(value, _NODES):
                        waiting.append(value)
                elif value and isinstance(value[0], _NODES):
                    waiting += value
    return False, changes, callees


def _stands_alone(function: ir.Function, classes: Classes) -> bool:
    """A submodule need fit only the calls that its model makes."""
    built = classes.receiver_of(function)
    return built is None or function in built.entries or is_annotated(function)


def relevance(program: ir.Program) -> Relevance:
    functions = [function for function in program.functions if not function.span.source.built_in]
    classes = Classes(program)
    informative: list[ir.Function] = []
    changing: set[ir.Function] = set()
    callers: dict[ir.Function, list[ir.Function]] = {}
    for function in (surveyed := list(functions)):
        knows, changes, callees = _survey(function, classes)
        informative += [function] * knows
        changing.update([function] * changes)
        for callee in callees:
            surveyed += [callee] * (callee.nested and callee not in callers)
            callers.setdefault(callee, []).append(function)
    for function in informative:
        informative += callers.pop(function, ())
    wanted = set(informative)
    if not wanted:
        return Relevance([], wanted, classes)
    checked = [function for function in surveyed if function in wanted or function in changing]
    return Relevance([function for function in checked if _stands_alone(function, classes)], wanted, classes)
