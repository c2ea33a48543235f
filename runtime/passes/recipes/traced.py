"""For what has no recipe of its own: the kernel's numpy calls, as `runtime.tracing` finds them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ndscript.frontend import ir
from ndscript.runtime.boundary.tiers import is_eager
from ndscript.runtime.passes import effects
from ndscript.runtime.passes.facts import LITERALS, as_tensor, count_in, known
from ndscript.runtime.passes.recipes.recipe import Call, Recipe
from ndscript.runtime.tracing.sites import Site
from ndscript.runtime.tracing.standins import SMALL
from ndscript.typesys import types
from ndscript.typesys.shapes.facts import Fact, Items
from ndscript.typesys.symbolic import UNKNOWN


def _fact(node: ir.Expression) -> Fact:
    fact = known(node)
    if node.type is types.TENSOR:
        return as_tensor(fact)
    if type(node) is ir.Collection and not any(type(item) is ir.Spread for item in node.items):
        return Items(tuple(map(_fact, node.items)))
    if isinstance(node, ir.Constant) and type(fact) is Items and all(type(item) in LITERALS for item in fact.items):
        return fact
    if node.type in (types.INT, types.FLOAT) and fact is UNKNOWN:
        return int if node.type is types.INT else float
    return fact if type(fact) in LITERALS else UNKNOWN


def site(kernel: Callable[..., Any], arguments: Sequence[ir.Expression], written: Sequence[int] = ()) -> Any:
    return Site(kernel, [*map(_fact, arguments)], written, is_eager()).call


def by_tracing(call: Call) -> Recipe | None:
    operator, schema = call.operator, call.operator.schema
    if operator.needs_context or operator.reshapes or schema.variadic or (count_in(call.result) or 0) > SMALL:
        return None
    written = [place for place, parameter in enumerate(schema.parameters) if parameter.written]
    if effects.of_operator(call.node) != ({effects.TENSORS} if written else set()):
        return None
    if not effects.has_tensors(call.node.type):
        return None
    names = {"traced": site(operator.call, call.node.arguments, written)}
    return Recipe(f"traced({', '.join(call.letters)})", names, writes=bool(written))
