"""Which functions the shape pass need look at. This is quick, and needs none of the pass itself."""

from typing import Any

from ndscript.frontend import ir
from ndscript.typesys.types import TENSOR

_NODES = (ir.Expression, ir.Statement, ir.Arm, ir.Handler)


def _is_relevant(function: ir.Function) -> bool:
    """Whether it has a tensor or a question, or a closure or a constant list, through which it could affect others."""
    waiting: list[Any] = list(function.body)
    for node in waiting:
        kind = type(node)
        if kind is ir.Reveal or kind is ir.FunctionValue or (kind is ir.Constant and type(node.value) is list):
            return True
        if kind is ir.Call and _has_shapes(node.function):
            return True
        for value in vars(node).values():
            if value is TENSOR:
                return True
            if isinstance(value, _NODES):
                waiting.append(value)
            elif type(value) is list and value and isinstance(value[0], _NODES):
                waiting += value
    return _has_shapes(function)


def _has_shapes(function: ir.Function) -> bool:
    """An annotation with shapes is not the plain type that it gives."""
    written = [
        (function.annotation, function.result),
        *((given.annotation, given.type) for given in function.parameters),
    ]
    return any(annotation is not None and annotation.type is not plain for annotation, plain in written)


def relevant_functions(program: ir.Program) -> list[ir.Function]:
    return [function for function in program.functions if not function.span.source.built_in and _is_relevant(function)]
