"""For what has no recipe of its own: the kernel's numpy calls, as `runtime.tracing` finds them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ndscript.frontend import ir
from ndscript.runtime.boundary.tiers import is_eager
from ndscript.runtime.emit.nodes import Direct, Known
from ndscript.runtime.passes import effects
from ndscript.runtime.passes.facts import LITERALS, as_tensor, count_in, known, noted
from ndscript.runtime.passes.recipes.recipe import Call, Recipe
from ndscript.runtime.tracing.sites import Site
from ndscript.runtime.tracing.standins import SMALL
from ndscript.typesys import types
from ndscript.typesys.shapes.facts import Fact, Items, TensorFact
from ndscript.typesys.symbolic import UNKNOWN

_MOST_INDICES = 8


def fact_of(node: ir.Expression) -> Fact:
    fact = known(node)
    if node.type is types.TENSOR:
        return as_tensor(fact)
    if type(node) is ir.Collection and not any(type(item) is ir.Spread for item in node.items):
        return Items(tuple(map(fact_of, node.items)))
    if isinstance(node, ir.Constant) and type(fact) is Items and all(type(item) in LITERALS for item in fact.items):
        return fact
    if node.type in (types.INT, types.FLOAT) and fact is UNKNOWN:
        return int if node.type is types.INT else float
    return fact if type(fact) in (*LITERALS, TensorFact) else UNKNOWN


def site(kernel: Callable[..., Any], arguments: Sequence[ir.Expression], written: Sequence[int] = ()) -> Any:
    return Site(kernel, [*map(fact_of, arguments)], written, is_eager()).call


def subscript_arguments(items: list[ir.Expression]) -> list[ir.Expression]:
    """The items of a subscript with a tensor among them, as the arguments of a call. Nothing for any other."""
    is_plain = all(isinstance(item, ir.Slice | ir.Constant) or item.type in (types.TENSOR, types.INT) for item in items)
    is_plain = is_plain and not any(isinstance(item.type, types.ListType | types.TupleType) for item in items)
    if not is_plain or len(items) > _MOST_INDICES or not any(item.type is types.TENSOR for item in items):
        return []
    return [_as_value(item) if type(item) is ir.Slice else item for item in items]


def _as_value(part: ir.Slice) -> ir.Expression:
    ends = [part.start, part.stop, part.step]
    if all(type(end) is ir.Constant for end in ends):
        return noted(Known(types.ANY, part.span, slice(*map(known, ends))), Items(tuple(map(known, ends))))
    made = Direct(part, types.ANY, ends, "slice(a, b, c)", {"slice": slice})
    made.certain = True
    return made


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
    is_scalar = call.wants_scalar and call.result.rank == 0 and effects.only_reads(call.node)
    code = f"traced({', '.join(call.letters)}){'[()]' * is_scalar}"
    return Recipe(code, names, complete=True, writes=bool(written), gives_scalar=is_scalar)
