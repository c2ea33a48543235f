"""Plans for the formulas of a function that records: an operator or its derivative, traced into a straight run."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from ndscript.frontend import ir
from ndscript.runtime.autodiff.tape import TAPE, Tape
from ndscript.runtime.autodiff.terms import Term, wrapped
from ndscript.runtime.bytecode.linker import Linker
from ndscript.runtime.core.switches import fuses_all
from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.declaration import Operator
from ndscript.runtime.mir import nodes
from ndscript.runtime.mir.liveness import Liveness
from ndscript.runtime.mir.nodes import Block, Constant, Function, Operation, Value
from ndscript.runtime.native.fusion.runs import Attempt, Run
from ndscript.runtime.tiers.plans import Plans
from ndscript.typesys.symbolic import UNKNOWN
from ndscript.typesys.types import ANY, TENSOR

_LEAST = 256  # Elements of the first tensor.
_MOST_WIDTHS = 64  # So many plans are for one width of layer, which saves them most of their arithmetic on sizes.
_MOST_FORMS = 256  # A number among the arguments may be new at every call.


class Formulas:
    def __init__(self, linker: Linker, function: ir.Function, is_forced: bool) -> None:
        self._context, self._function = linker.context, Function(function, Block([], []))
        self._plans, self._least = Plans(linker, self._function, 0, is_forced), 1 if fuses_all() else _LEAST
        self._attempts: dict[Hashable, Attempt | None] = {}

    def result(self, formula: Callable[..., Any], arguments: Sequence[Any]) -> Array | None:
        """None while there is no plan. What `formula` calls may depend on dtypes and ranks, but not on sizes."""
        if type(arguments[0]) is not np.ndarray or arguments[0].size < self._least:
            return None
        parts: list[object] = [formula]
        tensors, widths = [], []
        for value in arguments:
            if (kind := type(value)) is np.ndarray:
                parts += value.dtype, value.ndim
                tensors.append(value)
                widths.append(value.ndim > 1 and value.shape[-1])
            elif kind in (int, float, str) or value is None:
                parts += kind, value
            else:
                return None
        attempt = self._attempts.get(form := (*parts, *widths))
        if attempt is None and len(self._attempts) >= _MOST_WIDTHS:
            attempt = self._attempts.get(form := tuple(parts))
        if attempt is None:
            if len(self._attempts) >= _MOST_FORMS:
                return None
            attempt = self._attempts[form] = self._plans.attempt_for(self._traced(formula, arguments))
        outcome = attempt and attempt(*tensors)
        return outcome[0] if outcome else None

    def _traced(self, formula: Callable[..., Any], arguments: Sequence[Any]) -> Run:
        arguments = [value.view() if type(value) is np.ndarray else value for value in arguments]  # Two may be one.
        values = {id(value): Value(TENSOR) for value in arguments if type(value) is np.ndarray}
        inputs, span, kept = [*values.values()], self._function.source.span, []
        operations: list[Operation] = []

        def noting(operator: Operator) -> Callable[..., Any]:
            def call(*given: Any) -> Any:
                operands = [
                    values[id(item)] if type(item) is np.ndarray else Constant(ANY, UNKNOWN, item) for item in given
                ]
                kept.append(result := operator.call(*given))
                values[id(result)] = Value(TENSOR)
                operations.append(nodes.Apply(span, operands, [values[id(result)]], operator))
                return result

            return call

        tape = Tape(self._context, noting)
        tape.is_enabled, outer = False, TAPE.set(tape)
        try:
            result: Term = formula(*map(wrapped, arguments))
        finally:
            TAPE.reset(outer)
        outputs = [values[id(result.array)]]
        body = Block(inputs, [*operations, nodes.Return(span, outputs, [])])
        return Run(operations, inputs, outputs, Liveness(self._function.with_body(body)))
