"""The form of a function that knows sparse tensors: the recording form, which also looks for them at each call.

So no kernel, pass or tier knows of them, and code that meets none pays nothing.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ndscript.frontend import ir
from ndscript.runtime.bytecode.emit.nodes import Known
from ndscript.runtime.bytecode.linker import Linker
from ndscript.runtime.bytecode.recording import Rewriter, guarded_on_tape, rewriter_of
from ndscript.runtime.dispatch.declaration import Operator
from ndscript.runtime.dispatch.differentiable import holds_tensor
from ndscript.runtime.operators.sparse.tensors import Sparse
from ndscript.runtime.sparse import applied
from ndscript.runtime.sparse.rules import refusal
from ndscript.typesys.types import ANY


def _has_sparse(values: Any) -> bool:
    for value in values:
        if (kind := type(value)) is Sparse or ((kind is list or kind is tuple) and _has_sparse(value)):
            return True
    return False


def _intercept(call: Any, otherwise: Callable[[tuple[Any, ...]], Any], always: bool = False) -> None:
    """`call` is the call of a `Known` function."""
    dense = call.callee.value
    call.callee = Known(
        ANY, call.span, lambda *given: otherwise(given) if always or _has_sparse(given) else dense(*given)
    )


def _refuse_subscript(given: tuple[Any, ...]) -> None:
    raise refusal("subscripts", given)


class SparseRewriter(Rewriter):
    def _statement(self, node: Any) -> Any:
        result = super()._statement(node)
        if isinstance(node, ir.SetSubscript):
            _intercept(result.value, _refuse_subscript)
        return result

    def _expression(self, node: Any) -> Any:
        result = super()._expression(node)
        if isinstance(node, ir.Subscript):
            _intercept(result, _refuse_subscript)
        return result

    def _operator_call(self, node: ir.OperatorCall) -> ir.Expression:
        operator, linker = node.operator, self._linker
        assert isinstance(operator, Operator)
        result, is_maker = super()._operator_call(node), operator.traits.gives_sparse
        takes_tensors = any(holds_tensor(parameter.type) for parameter in operator.schema.parameters)
        if not (is_maker or (takes_tensors and not _only_moves(operator))):
            return result
        if result is node:
            is_metered = linker.context.limits is not None and operator.inline is None
            call = Known(ANY, node.span, guarded_on_tape(operator) if is_metered else operator.call)
            context = [Known(ANY, node.span, linker.context)] * operator.needs_context
            result = ir.ValueCall(node.type, node.span, call, [*node.arguments, *context])

        def on_sparse(given: tuple[Any, ...]) -> Any:
            linker.meet_sparse()  # What is made may be stored, where any other function can find it.
            return applied(operator, given[: len(operator.schema.parameters)])

        _intercept(result, on_sparse, always=is_maker)
        return result


def _only_moves(operator: Operator) -> bool:
    """As a dict does with the tensors that are its keys."""
    return "Dict(" in operator.text and operator.home.startswith("python")


def sparse_code(linker: Linker, function: ir.Function) -> Callable[..., Any]:
    return linker.compiled(rewriter_of(linker, SparseRewriter).twin(function))
