"""The checks on what the optimiser has written in numpy's own terms.

Such code takes a fraction of a microsecond on small tensors, so no call can be spared for it. Where the sizes are
known there is no check at all, only a charge for the block. Where they are not, one test of sizes stands before it.
"""

from __future__ import annotations

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from ndscript.frontend import ir
from ndscript.frontend.ir_walk import walk
from ndscript.runtime.bytecode.emit.direct import LETTERS
from ndscript.runtime.bytecode.emit.nodes import Direct, Known, known
from ndscript.runtime.bytecode.metering import calls, tensor_costs
from ndscript.runtime.bytecode.metering.value_costs import holds_tensor
from ndscript.runtime.dispatch.declaration import Operator
from ndscript.runtime.dispatch.traits import Kind
from ndscript.runtime.mir.facts import as_tensor, count_in, dtype_in
from ndscript.typesys.shapes.facts import Items, TensorFact
from ndscript.typesys.types import ANY, NONE, TENSOR

QUICK = 1 << 16  # On so many elements, an operator needs no look at the clock.


def tensor_of(node: ir.Expression) -> TensorFact:
    return as_tensor(known(node))


def code(like: ir.Expression | ir.Statement, text: str, *arguments: ir.Expression, **names: Any) -> Direct:
    return Direct(like, ANY, list(arguments), text, names)


def is_indexing(node: Direct) -> bool:
    """Whether it is `tensor[index]` with a tensor for the index. Other subscripts are views or elements."""
    return node.operator is None and bool(node.fallback) and not node.writes


def _tensors(node: Direct) -> list[ir.Expression]:
    parts = (item for part in node.arguments for item in (part.items if isinstance(part, ir.Collection) else [part]))
    return [part for part in parts if holds_tensor(part.type)]


def _results(node: Direct) -> list[Any]:
    fact = known(node)
    return [as_tensor(item) for item in (fact.items if type(fact) is Items else [fact])]


def _is_bounded(node: Direct) -> bool:
    """Whether the sizes of the operands bound what it needs."""
    operator = node.operator
    return not isinstance(operator, Operator) or operator.traits.is_bounded or operator.traits.kind is Kind.JOIN


def known_cost(node: Direct, large: int) -> int | None:
    """The bytes of its results, if all sizes are known now, and are small."""
    counts = [count_in(fact) for fact in (*map(tensor_of, _tensors(node)), *_results(node))]
    is_view = isinstance(node.operator, Operator) and node.certain and tensor_costs.makes_views(node.operator)
    if is_view:
        return 0
    if not _is_bounded(node) or not all(count is not None and count < QUICK for count in counts):
        return None
    size = sum((count_in(fact) or 0) * getattr(dtype_in(fact), "itemsize", calls.WIDEST) for fact in _results(node))
    return size if size < large else None


def can_be_tested(node: Direct) -> bool:
    """Whether its arguments may be worked out more than once."""
    inner = walk(node.arguments)
    return all(isinstance(part, ir.Load | ir.Constant | ir.Collection) or _is_pure(part) for part in inner)


def _is_pure(node: Any) -> bool:
    if type(node) is Direct:
        return node.certain and (node.invariant or node.operator is None)
    numbers = (part.type.kind.name in ("IntType", "FloatType") for part in getattr(node, "arguments", ()))
    return type(node) is ir.OperatorCall and bool(getattr(node.operator, "inline", None)) and all(numbers)


def small_test(node: Direct, large: int) -> ir.Expression | None:
    """Holds only where the operation is quick, and its result is too small to be followed singly."""
    tensors, operator = _tensors(node), node.operator
    if not _is_bounded(node) or any(part.type is not TENSOR for part in tensors):
        return None
    if is_indexing(node) and tensor_of(tensors[0]).rank == 1:
        tensors = tensors[1:]
    facts = [tensor_of(part) for part in tensors]
    # Vectors broadcast to the longest of them.
    adds = isinstance(operator, Operator) and (
        operator.traits.kind is Kind.JOIN or (operator.elementwise and all(fact.rank in (0, 1) for fact in facts))
    )
    counts = [count for fact in facts if (count := count_in(fact)) is not None]
    unknown = list({_identity(part): part for part in tensors if count_in(tensor_of(part)) is None}.values())
    times = sum(count_in(fact) is None for fact in facts) - len(unknown)  # Operands that are given more than once.
    most = min(large // calls.WIDEST, QUICK)
    sizes = [f"{letter}.size" for letter in LETTERS[: len(unknown)]]
    if not unknown or len(unknown) > len(LETTERS) or 0 in counts:
        return None
    if adds:
        return code(node, f"{' + '.join(sizes)} < {(most - sum(counts)) // (times + 1)}", *unknown)
    if times:
        most = int(most ** (1 / (times + 1)))
    return code(node, f"0 < {' * '.join(sizes)} < {most // prod(counts)}", *unknown)


def _identity(node: ir.Expression) -> object:
    return node.variable if isinstance(node, ir.Load) else node


def charge(node: Direct, result: ir.Expression, meter: ir.Expression) -> ir.Body:
    """For a result that passed `small_test`."""
    if node.writes:
        return []
    parts = ["a"] if node.type is TENSOR else [f"a[{place}]" for place in range(len(_returns(node)))]
    text = f"b.credit -= {' + '.join(f'{part}.nbytes' for part in parts)}"
    return [ir.Evaluate(node.span, code(node, text, result, meter))]


def _returns(node: Direct) -> list[Any]:
    return [] if node.operator is None else [returned.type for returned in node.operator.schema.returns]


def gives_tensors(node: Direct) -> bool:
    return node.type is TENSOR or set(_returns(node)) == {TENSOR}


def general_arguments(node: Direct) -> list[ir.Expression]:
    """As the operator itself takes them: without those that lowering added, and with no numpy scalar."""
    count = len(node.arguments) if node.operator is None else len(node.operator.schema.parameters)
    return [
        code(part, "asarray(a)", part, asarray=np.asarray) if part.type is TENSOR and not tensor_of(part).rank else part
        for part in node.arguments[:count]
    ]


def approved(node: Direct, target: ir.Variable, meter: ir.Expression, approve: Callable[..., Any]) -> ir.Body:
    """`target = node`, for tensors of any size."""
    span, given = node.span, ir.Variable("")
    asked = ir.ValueCall(ANY, span, Known(ANY, span, approve), [*general_arguments(node), meter])
    loads = ir.Load(ANY, span, target), ir.Load(ANY, span, given)
    return [
        ir.Assign(span, given, asked),
        ir.Assign(span, target, node),
        ir.Evaluate(span, code(node, "adopt(a, b, c)", *loads, meter, adopt=calls.adopt)),
        ir.Assign(span, given, ir.Constant(NONE, span, None)),
    ]
