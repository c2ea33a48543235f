"""For what has no rule of its own: the kernel's numpy calls, as `tracing` finds them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ndscript.runtime.bytecode.lowering.rule import Call, Displays, NumpyCode
from ndscript.runtime.bytecode.tracing.proxies import SMALL
from ndscript.runtime.bytecode.tracing.sites import Site
from ndscript.runtime.core.switches import optimises_at_once
from ndscript.runtime.mir.facts import LITERALS, as_tensor, count_in, has_tensors
from ndscript.runtime.mir.nodes import Constant, Value
from ndscript.runtime.passes import effects
from ndscript.typesys import types
from ndscript.typesys.shapes.facts import Fact, Items, TensorFact
from ndscript.typesys.symbolic import UNKNOWN


def _fact_for_tracing(value: Value, displays: Displays) -> Fact:
    fact = value.fact
    if value.type is types.TENSOR:
        return as_tensor(fact)
    if value in displays:
        return Items(tuple(_fact_for_tracing(item, displays) for item in displays[value]))
    if type(value) is Constant and type(fact) is Items and all(type(item) in LITERALS for item in fact.items):
        return fact
    if value.type in (types.INT, types.FLOAT) and fact is UNKNOWN:
        return int if value.type is types.INT else float
    return fact if type(fact) in (*LITERALS, TensorFact) else UNKNOWN


def site(kernel: Callable[..., Any], operands: Sequence[Value], displays: Displays, written: Sequence[int] = ()) -> Any:
    return Site(kernel, [_fact_for_tracing(value, displays) for value in operands], written, optimises_at_once()).call


def by_tracing(call: Call) -> NumpyCode | None:
    operator, node, written = call.operator, call.node, call.operator.traits.writes
    if operator.traits.has_effects or operator.traits.gives_sealed or operator.reshapes or operator.schema.variadic:
        return None
    is_declared = all(operator.schema.parameters[place].written for place in written)
    if not is_declared or effects.own_changes(node) != ({effects.TENSORS} if written else set()):
        return None
    if not has_tensors(node.result.type) or (count_in(call.result) or 0) > SMALL:
        return None
    names = {"traced": site(operator.call, node.operands, call.displays, written)}
    is_scalar = call.wants_scalar and call.result.rank == 0 and effects.only_reads(node)
    code = f"traced({', '.join(call.letters)}){'[()]' * is_scalar}"
    return NumpyCode(code, names, complete=True, writes=bool(written), gives_scalar=is_scalar)
