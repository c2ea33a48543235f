"""Changes of shape in place, such as `x.unsqueeze_(0)`, where the script could see them through another name.

An array's shape cannot change, so the checker gives the variable a new view. That is exact as long as nothing else in
the script holds the old tensor and looks at it later. Where something might, the call gets a warning, and fails if it
is reached.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import Any

from ndscript.frontend import ir
from ndscript.frontend.checker.bodies import raising
from ndscript.frontend.checker.context import literal
from ndscript.frontend.diagnostics import Diagnostic
from ndscript.frontend.ir_walk import Node, bound_by, children, rebuilt, walk
from ndscript.typesys.types import TENSOR

# They may hand back the very tensor that they were given, where every other view is a tensor of its own.
_MAY_RETURN_SELF = {"to", "contiguous", "type_as", "cpu", "as_tensor", "dropout", "flatten", "positive", "conj", "real"}


def _same_tensor(value: ir.Expression) -> Iterator[ir.Expression]:
    """The expressions whose very object `value` may be."""
    match value:
        case ir.Block():
            yield from _same_tensor(value.result)
        case ir.Cast() | ir.Reveal():
            yield from _same_tensor(value.value)
        case ir.Conditional():
            yield from (*_same_tensor(value.then), *_same_tensor(value.otherwise))
        case ir.OperatorCall(arguments=[first, *_]) if first.type is TENSOR and (
            value.operator.schema.parameters[0].written
            or value.operator.schema.name.partition("::")[2] in _MAY_RETURN_SELF
        ):
            yield from _same_tensor(first)
        case _:
            yield value


def _reads(node: Node, variable: ir.Variable) -> bool:
    """Whether `node` may give the very tensor of `variable`."""
    found = _same_tensor(node) if isinstance(node, ir.Expression) else ()
    return any(isinstance(origin, ir.Load) and origin.variable is variable for origin in found)


class _Names:
    """Which variables of one function may hold a tensor that something else holds too."""

    def __init__(self, function: ir.Function, program: ir.Program) -> None:
        self.function, self.program = function, program
        self.nodes = list(walk(function.body))
        self.positions = {node: index for index, node in enumerate(self.nodes)}
        self.looped = {inner for node in self.nodes if isinstance(node, ir.For | ir.While) for inner in walk(node.body)}

    def _may_precede(self, one: Node, other: Node) -> bool:
        return self.positions[one] < self.positions[other] or (one in self.looped and other in self.looped)

    def is_read_after(self, variable: ir.Variable, point: Node, besides: Collection[Node] = ()) -> bool:
        """Whether it is read at `point` or later, apart from the reads in `besides`."""
        loads = (node for node in self.nodes if isinstance(node, ir.Load) and node.variable is variable)
        rebound = any(
            isinstance(node, ir.Assign) and node.variable is variable and node.value is point for node in self.nodes
        )
        return not rebound and any(
            self._may_precede(point, load) for load in loads if load not in besides or point in self.looped
        )

    def is_alone(self, value: ir.Expression, point: Node, seen: set[Any]) -> bool:
        """Whether, at `point`, nothing but the variable that `value` reads can reach that tensor."""
        return all(self._is_alone(origin, point, seen) for origin in _same_tensor(value))

    def _is_alone(self, origin: ir.Expression, point: Node, seen: set[Any]) -> bool:
        if isinstance(origin, ir.Call):
            callee = _Names(origin.function, self.program)
            returns = [node for node in callee.nodes if isinstance(node, ir.Return)]
            first = origin.function not in seen
            return not first or all(callee.is_alone(node.value, node, seen | {origin.function}) for node in returns)
        if not isinstance(origin, ir.Load):
            fresh = isinstance(origin, ir.OperatorCall) and not any(
                "*" in item.alias for item in origin.operator.schema.returns
            )
            return fresh or isinstance(origin, ir.Subscript)
        variable = origin.variable
        if variable in seen:
            return True
        if variable in self.function.captures or (
            self._is_parameter(variable) and not self._callers_let_go(variable, seen | {variable})
        ):
            return False
        return self._stays_alone(variable, point, seen)

    def _stays_alone(self, variable: ir.Variable, point: Node, seen: set[Any]) -> bool:
        earlier = (node for node in self.nodes if self._may_precede(node, point))
        return all(self._keeps_alone(node, variable, point, seen | {variable}) for node in earlier)

    def _may_keep(self, call: ir.Call, variable: ir.Variable, seen: set[Any]) -> bool:
        """Whether a callee that is given `variable` may return it, store it or give it another name."""
        if call.function in seen:
            return True
        callee = _Names(call.function, self.program)
        for parameter, given in zip(call.function.parameters, call.arguments):
            for node in callee.nodes if _reads(given, variable) else ():
                if not any(_reads(child, parameter.variable) for child in children(node)):
                    continue
                if isinstance(node, ir.Return | ir.Assign | ir.Collection) or not callee._keeps_alone(
                    node, parameter.variable, node, seen | {call.function}
                ):
                    return True
        return False

    def _is_parameter(self, variable: ir.Variable) -> bool:
        return any(parameter.variable is variable for parameter in self.function.parameters)

    def _callers_let_go(self, variable: ir.Variable, seen: set[Any]) -> bool:
        if self.function.nested or any(
            isinstance(node, ir.MethodCall) and self.function.name.endswith(f".{node.name}")
            for caller in self.program.functions
            for node in walk(caller.body)
        ):
            return False
        index = [parameter.variable for parameter in self.function.parameters].index(variable)
        for caller in self.program.functions:
            names = _Names(caller, self.program)
            for call in (node for node in names.nodes if isinstance(node, ir.Call) and node.function is self.function):
                given = call.arguments[index]
                reads = [found for found in _same_tensor(given) if isinstance(found, ir.Load)]
                if not names.is_alone(given, call, seen) or any(
                    names.is_read_after(read.variable, call, reads) for read in reads
                ):
                    return False
        return True

    def _keeps_alone(self, node: Node, variable: ir.Variable, point: Node, seen: set[Any]) -> bool:
        if isinstance(node, ir.FunctionValue):
            return variable not in node.function.captures
        if variable in bound_by(node):
            source = getattr(node, "value", None) or getattr(node, "source", None)
            if not isinstance(node, ir.Assign):  # The items that an operator has just made are held by nothing else.
                return isinstance(source, ir.OperatorCall) and TENSOR in [item.type for item in source.arguments[:1]]
            others = [found.variable for found in _same_tensor(node.value) if isinstance(found, ir.Load)]
            return self.is_alone(node.value, point, seen) and not any(
                other is not variable and self.is_read_after(other, point) for other in others
            )
        if not any(_reads(child, variable) for child in children(node)):
            return True
        if isinstance(node, ir.Assign):
            return node.variable in seen or (
                not self.is_read_after(node.variable, point) and self._stays_alone(node.variable, point, seen)
            )
        if isinstance(node, ir.Call):
            return not self._may_keep(node, variable, seen)
        stores = (
            isinstance(node, ir.OperatorCall)
            and node.operator.schema.parameters[0].written
            and node.arguments[0].type is not TENSOR
        )
        return not (
            stores
            or isinstance(node, ir.SetAttribute | ir.Dictionary | ir.MethodCall | ir.ValueCall | ir.New)
            or (isinstance(node, ir.Collection) and self._is_kept(node))
        )

    def _is_kept(self, display: ir.Collection) -> bool:
        """`torch.cat([x, y])` does not keep its list, and nothing runs after `return x, y`."""
        users = (node for node in self.nodes if display in children(node))
        return not all(
            isinstance(user, ir.Return) or (isinstance(user, ir.OperatorCall) and user.type is TENSOR) for user in users
        )


def refuse_visible_reshapes(program: ir.Program) -> list[Diagnostic]:
    refused: dict[Node, ir.Expression] = {}
    found = []
    functions = list(program.functions)
    for function in functions:
        nodes = list(walk(function.body))
        functions += [node.function for node in nodes if isinstance(node, ir.FunctionValue) and node.function.nested]
        calls = [node for node in nodes if isinstance(node, ir.OperatorCall) and node.operator.reshapes]
        names = _Names(function, program) if calls else None
        for call in calls:
            if names and not names.is_alone(call.arguments[0], call, set()):
                name = call.operator.schema.name.partition("::")[2]
                message = f"`{name}` cannot change the shape of a tensor that another name or a container also holds"
                found.append(
                    Diagnostic(
                        "shared-reshape",
                        message,
                        call.span,
                        severity="warning",
                        help=f"assign the result of `{name.rstrip('_')}` instead",
                    )
                )
                refused[call] = ir.Block(
                    TENSOR, call.span, [raising("RuntimeError", [literal(message, call.span)], call.span)], call
                )

    def replace(node: Any) -> Any:
        return refused.get(node) or rebuilt(node, replace)

    for function in functions if refused else ():
        function.body = [replace(statement) for statement in function.body]
    return found
