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
from ndscript.frontend.ir_walk import bound_by, walk
from ndscript.runtime.emit.nodes import HIDDEN, Direct, Known, Optimised
from ndscript.runtime.passes.blocks import with_blocks
from ndscript.runtime.passes.effects import is_idle
from ndscript.runtime.passes.facts import count_in, tensor_of
from ndscript.runtime.passes.liveness import Liveness, read_by
from ndscript.runtime.passes.releasing import released
from ndscript.typesys import types
from ndscript.typesys.types import ANY, TENSOR

LARGE = 1 << 17  # Elements, from which a chain's tensors no longer fit the second-level cache.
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


def _is_link(statement: ir.Statement, likely_large: bool) -> bool:
    if type(statement) is not ir.Assign or type(value := statement.value) is not Direct or not value.pointwise:
        return False
    result = tensor_of(value)
    operands = [argument for argument in value.arguments if argument.type is TENSOR]
    if not all(type(operand) is ir.Load and tensor_of(operand).shape in ((), result.shape) for operand in operands):
        return False
    others = (argument for argument in value.arguments if argument.type is not TENSOR)
    count = count_in(result)
    return bool(result.rank) and (likely_large if count is None else count >= LARGE) and all(map(is_idle, others))


def _outlined(function: ir.Function, links: list[ir.Assign], live: frozenset[ir.Variable]) -> ir.Statement:
    inputs: dict[ir.Variable, ir.Load] = {}
    made: dict[ir.Variable, None] = {}
    for link in links:
        loads = (node for node in walk([link.value]) if type(node) is ir.Load and node.variable not in made)
        inputs.update({load.variable: load for load in loads})
        made[link.variable] = None
    outputs = [variable for variable in made if variable in live]
    result = types.VariadicTupleType(TENSOR)
    ending = ir.Return(HIDDEN, ir.Collection(result, HIDDEN, [ir.Load(TENSOR, HIDDEN, name) for name in outputs]))
    parameters = [ir.Parameter(variable, load.type, HIDDEN) for variable, load in inputs.items()]
    chain = Optimised(function.name, HIDDEN, parameters, result)
    chain.body = released(chain, Liveness([*links, ending], ()))
    arguments = [ir.FunctionValue(ANY, HIDDEN, chain), *inputs.values()]
    return ir.Unpack(HIDDEN, outputs, ir.ValueCall(result, HIDDEN, Known(ANY, HIDDEN, in_blocks), arguments))


def chained(function: ir.Function, liveness: Liveness, likely_large: bool) -> ir.Body:
    """`likely_large` is for tensors of unknown size. Within a `try`, each variable must be assigned in its turn."""

    def block(body: ir.Body) -> ir.Body:
        made: ir.Body = []
        links: list[ir.Assign] = []

        def close() -> None:
            whole = len(links) >= _SHORTEST and _reads_whole_tensors(links)
            made.extend([_outlined(function, links, liveness.after[links[-1]])] if whole else links)
            links.clear()

        for statement in body:
            if type(statement) is ir.Assign and _is_link(statement, likely_large):
                if links and tensor_of(links[0].value).shape != tensor_of(statement.value).shape:
                    close()
                links.append(statement)
            elif links and _can_go_first(statement, links):
                made.append(statement)
            else:
                close()
                made.append(statement if type(statement) is ir.Try else with_blocks(statement, block))
        close()
        return made

    return block(liveness.body)


def _reads_whole_tensors(links: list[ir.Assign]) -> bool:
    """A number that is worked out from a tensor, such as its size, would be another for a block."""
    others = [
        argument
        for link in links
        if type(link.value) is Direct
        for argument in link.value.arguments
        if argument.type is not TENSOR
    ]
    return not any(isinstance(node, ir.Expression) and node.type is TENSOR for node in walk(others))


def _can_go_first(statement: ir.Statement, links: list[ir.Assign]) -> bool:
    """Arithmetic on numbers between two links."""
    if type(statement) is not ir.Assign or statement.value.type not in (types.INT, types.FLOAT):
        return False
    assigned = {variable for link in links for variable in bound_by(link)}
    independent = read_by([statement]).isdisjoint(assigned) and statement.variable not in assigned | read_by(links)
    return independent and is_idle(statement.value)
