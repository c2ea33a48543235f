"""Running a chain of element-wise operations on large tensors in blocks, so that its temporaries stay in the cache.

The chain becomes a function of its own, which gives the same elements for a part of its inputs as for the whole.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise
from math import prod
from typing import Any

import numpy as np

from ndscript.frontend import ir
from ndscript.runtime.bytecode.lowering.rule import Lowered
from ndscript.runtime.core.pacing import checkpoint
from ndscript.runtime.mir import flow, nodes
from ndscript.runtime.mir.facts import as_tensor, count_in
from ndscript.runtime.mir.liveness import Live, Liveness
from ndscript.runtime.mir.nodes import Block, Constant, Function, Operation, Value
from ndscript.runtime.mir.spans import HIDDEN
from ndscript.runtime.passes.effects import is_idle
from ndscript.runtime.passes.subexpressions import LARGE
from ndscript.typesys import types
from ndscript.typesys.symbolic import UNKNOWN
from ndscript.typesys.types import ANY, TENSOR

_BLOCK = 1 << 15  # Kernels treat all tensors of half this size and more alike, to the sign of a zero.
_SHORTEST = 4


def in_blocks(chain: Callable[..., tuple[Any, ...]], *inputs: Any) -> tuple[Any, ...]:
    tensors = [place for place, given in enumerate(inputs) if type(given) is np.ndarray and given.ndim]
    shape = inputs[tensors[0]].shape
    count = prod(shape)
    if count < LARGE or not all(inputs[at].shape == shape and inputs[at].flags.c_contiguous for at in tensors):
        return chain(*inputs)
    flat, arguments = [(place, inputs[place].reshape(-1)) for place in tensors], list(inputs)
    results: list[Any] = []
    for start, stop in pairwise([*range(0, count - _BLOCK + 1, _BLOCK), count]):  # The last block is the longest.
        for place, tensor in flat:
            arguments[place] = tensor[start:stop]
        parts = chain(*arguments)
        results = results or [np.empty(count, part.dtype) for part in parts]
        for result, part in zip(results, parts):
            result[start:stop] = part
    return tuple(result.reshape(shape) for result in results)


def run_chains_in_blocks(function: Function, tree_of: Callable[[Function], ir.Function]) -> Function:
    """Outlines each run of element-wise operations on tensors that are, or are likely to be, large.

    %1 = mul(%x, %y)                         %chain = closure
    ...                       becomes        %5 = call in_blocks(%chain, %x, %y)
    %4 = exp(%3)                             %4 = unpack %5
    """
    liveness: list[Liveness] = []  # Few functions need it.

    def in_block(block: Block) -> Block:
        operations: list[Operation] = []
        links: list[Operation] = []

        def close() -> None:
            if len(links) < _SHORTEST:
                operations.extend(links)
            else:
                liveness[:] = liveness or [Liveness(function)]
                operations.extend(_outlined(function, links, liveness[0].after[links[-1]], tree_of))
            links.clear()

        for operation in block.operations:
            checkpoint()
            if _is_link(operation, function.spares_memory):
                if links and as_tensor(links[0].result.fact).shape != as_tensor(operation.result.fact).shape:
                    close()
                links.append(operation)
            elif links and _can_go_first(operation, links):
                operations.append(operation)
            else:
                close()
                operations.append(flow.with_blocks(operation, in_block))
        return Block(block.parameters, operations)

    return function.with_body(in_block(function.body))


def _is_link(operation: Operation, likely_large: bool) -> bool:
    if not (
        type(operation) is nodes.Apply and type(operation.operator) is Lowered and operation.operator.numpy.pointwise
    ):
        return False
    result = as_tensor(operation.result.fact)
    shapes = (as_tensor(operand.fact).shape for operand in operation.operands if operand.type is TENSOR)
    is_large = likely_large if (count := count_in(result)) is None else count >= LARGE
    return bool(result.rank) and is_large and all(shape in ((), result.shape) for shape in shapes)


def _can_go_first(operation: Operation, links: list[Operation]) -> bool:
    """Arithmetic on numbers between two links, or the boxing of one."""
    tensors = (value for value in (*operation.operands, *operation.results) if value.type is TENSOR)
    is_independent = {link.result for link in links}.isdisjoint(operation.operands)
    is_small = all(as_tensor(value.fact).rank == 0 for value in tensors)
    return type(operation) is nodes.Apply and is_small and is_independent and is_idle(operation)


def _outlined(
    function: Function, links: list[Operation], live: Live, tree_of: Callable[[Function], ir.Function]
) -> list[Operation]:
    result = {link.result: Value(TENSOR, link.result.fact) for link in links}
    used = dict.fromkeys(operand for link in links for operand in link.operands)
    # A constant tensor is cut into blocks like any other.
    inputs = [value for value in used if value not in result and (type(value) is not Constant or value.type is TENSOR)]
    parameters, outputs = (
        [Value(value.type, value.fact) for value in inputs],
        [value for value in result if value in live],
    )
    others, packed = result | dict(zip(inputs, parameters)), Value(types.VariadicTupleType(TENSOR))
    body: list[Operation] = [
        flow.changed(flow.substituted(link, others), results=[result[link.result]]) for link in links
    ]
    body += [
        nodes.Collection(HIDDEN, [result[value] for value in outputs], [packed]),
        nodes.Return(HIDDEN, [packed], []),
    ]
    declared = [ir.Parameter(ir.Variable(""), value.type, HIDDEN) for value in inputs]
    chain = tree_of(Function(ir.Function(function.source.name, HIDDEN, declared, packed.type), Block(parameters, body)))
    closure, results = Value(ANY), Value(packed.type)
    return [
        nodes.Closure(HIDDEN, [], [closure], chain),
        nodes.ValueCall(HIDDEN, [Constant(ANY, UNKNOWN, in_blocks), closure, *inputs], [results]),
        nodes.Unpack(HIDDEN, [results], outputs, None),
    ]
