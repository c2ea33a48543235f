"""Putting a recipe in place of each operator call that has one, and telling it which operands are spent.

An operand is spent if this block made it, nothing has taken a view of it or kept it, and no later statement reads it.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING, Any

import numpy as np

from ndscript.frontend import ir
from ndscript.frontend.ir_walk import Node, bound_by, rebuilt, walk
from ndscript.runtime.dispatch.declaration import Operator
from ndscript.runtime.emit.direct import LETTERS
from ndscript.runtime.emit.expressions import is_basic
from ndscript.runtime.emit.nodes import Direct
from ndscript.runtime.passes import effects
from ndscript.runtime.passes.facts import known, noted, tensor_of
from ndscript.runtime.passes.liveness import Liveness, read_by
from ndscript.runtime.passes.recipes import elementwise, kernels, layers, subscripts, traced, views  # noqa: F401  # They register.
from ndscript.runtime.passes.recipes.recipe import RECIPES, Call, Operands, Recipe
from ndscript.runtime.passes.unboxing import Unboxing
from ndscript.typesys.types import NONE, TENSOR

if TYPE_CHECKING:
    from ndscript.runtime.passes.pipeline import Optimiser


def _for_call(node: ir.OperatorCall, as_scalar: bool, operands: Operands) -> Recipe | None:
    operator = node.operator
    if type(operator) is not Operator or operator.inline or not effects.is_built_in(node) or not operator.implemented:
        return None
    if not 0 < len(node.arguments) < len(LETTERS):
        return None
    call, maker = Call(node, as_scalar, operands), RECIPES.get(effects.key_of(node))
    if not effects.has_tensors(node.arguments[0].type):
        return traced.by_tracing(call)
    return (maker and maker(call)) or elementwise.by_ufunc(call) or traced.by_tracing(call)


def _indexing(node: ir.Subscript | ir.SetSubscript) -> subscripts.Indexing:
    leading = [node.tensor] if isinstance(node, ir.Subscript) else [node.value, node.tensor]
    return subscripts.Indexing(leading, node.items)


def _recipe_of(node: Node) -> Recipe | None:
    """The one that would be used if scalars were welcome."""
    if type(node) is ir.OperatorCall:
        return _for_call(node, True, Operands())
    if not isinstance(node, ir.Subscript | ir.SetSubscript) or not (indexing := _indexing(node)).is_short:
        return None
    return subscripts.element(indexing) if isinstance(node, ir.Subscript) else subscripts.written(node, indexing)


def _boxed(node: ir.Expression) -> ir.Expression:
    made = Direct(node, node.type, [node], "asarray(a)", {"asarray": np.asarray})
    made.certain = True
    return noted(made, known(node))


class _Lowering:
    def __init__(self, function: ir.Function, liveness: Liveness, shared: set[ir.Variable], optimiser: Optimiser):
        self._liveness, self._shared = liveness, shared
        self._is_unlimited = optimiser.linker.context.limits is None  # Limits must see a write through a tensor index.
        parameters = [parameter.variable for parameter in function.parameters]
        self._unboxing = Unboxing(liveness, shared, parameters, _recipe_of, optimiser.effects.of_nodes)

    def block(self, body: ir.Body) -> ir.Body:
        made: ir.Body = []
        own: set[ir.Variable] = set()
        for statement in body:
            value = statement.value if type(statement) is ir.Assign else None
            if statement not in self._liveness.after:
                made.append(self._compound(statement))
                own -= read_by([statement]).union(*map(bound_by, walk([statement]))) if own else set()
                continue
            if type(statement) is ir.Assign and value is not None and value.type is TENSOR:
                live = self._liveness.after[statement] - {statement.variable}
                lowered = self._value(value, statement in self._unboxing.scalar, own - live)
                made.append(ir.Assign(statement.span, statement.variable, lowered))
            else:
                made.append(self._node(statement))
            is_fresh = value is not None and effects.only_reads(value)
            own -= _kept_by(statement).union(bound_by(statement))
            if is_fresh and type(statement) is ir.Assign and statement.variable not in self._shared:
                own.add(statement.variable)
        return made

    def _compound(self, node: Any) -> Any:
        made = rebuilt(node, lambda child: self._node(child) if isinstance(child, ir.Expression) else child)
        for name in vars(node).keys() & {"body", "otherwise"}:
            setattr(made, name, self.block(getattr(node, name)))
        for name in vars(node).keys() & {"arms", "handlers"}:
            setattr(made, name, [self._compound(part) for part in getattr(node, name)])
        return made

    def _node(self, node: Any) -> Any:
        if type(node) is ir.Load:
            may_be_scalar = node.variable in self._unboxing.maybe and node.type is TENSOR and not tensor_of(node).rank
            return _boxed(node) if may_be_scalar else node
        if type(node) is ir.OperatorCall or type(node) is ir.Subscript:
            return self._value(node)
        if type(node) is ir.SetSubscript and (recipe := _recipe_of(node)):
            indexing = _indexing(node)
            general = f"set_item(b, ({indexing.general_key}), {'asarray(a)' if node.value.type is TENSOR else 'a'})"
            names = {**indexing.names, "asarray": np.asarray}
            return ir.Evaluate(node.span, self._direct(node, indexing.arguments, recipe, general, names))
        if type(node) is ir.SetSubscript and self._is_unlimited and (given := traced.subscript_arguments(node.items)):
            arguments = [node.value, node.tensor, *given]
            recipe = Recipe(f"traced({', '.join(LETTERS[: len(arguments)])})", writes=True)
            recipe = recipe._replace(names={"traced": traced.site(subscripts.stored, arguments, [1])})
            return ir.Evaluate(node.span, self._direct(node, arguments, recipe, "", {}))
        made = rebuilt(node, self._node)
        if type(made) is ir.Evaluate and type(made.value) is Direct and "\n" not in made.value.code:
            return ir.Assign(made.span, ir.Variable(""), made.value)
        return made

    def _value(self, node: ir.Expression, as_scalar: bool = False, spare: Collection[ir.Variable] = ()) -> Any:
        if type(node) is ir.Load:
            return node  # A copy, within one group of `Unboxing`.
        if type(node) is ir.Subscript and (indexing := _indexing(node)).is_short:
            if recipe := subscripts.element(indexing) if as_scalar else subscripts.read(node, indexing):
                general = "" if is_basic(node.items) else f"get_item(a, ({indexing.general_key}))"
                return self._direct(node, indexing.arguments, recipe, general, indexing.names)
        if type(node) is ir.Subscript and (given := traced.subscript_arguments(node.items)):
            kernel = traced.site(subscripts.picked, [node.tensor, *given])
            letters = LETTERS[: len(given) + 1]
            recipe = Recipe(f"traced({', '.join(letters)})", {"traced": kernel})
            general = f"picked({', '.join(letters)})"
            return self._direct(node, [node.tensor, *given], recipe, general, {"picked": subscripts.picked})
        if type(node) is ir.OperatorCall and (size := views.size_from_shape(node)):
            return rebuilt(size, self._node)
        if type(node) is ir.OperatorCall:
            variables = [argument.variable if type(argument) is ir.Load else None for argument in node.arguments]
            spent = [place for place, variable in enumerate(variables) if variable in spare]
            unboxed = [place for place, variable in enumerate(variables) if variable in self._unboxing.always]
            tensors = (place for place, argument in enumerate(node.arguments) if argument.type is TENSOR)
            boxed = [place for place in tensors if variables[place] not in self._unboxing.maybe]
            if recipe := _for_call(node, as_scalar, Operands(spent, unboxed, boxed)):
                assert isinstance(node.operator, Operator)
                general = f"general({', '.join(LETTERS[: len(variables)])})"
                made = self._direct(node, node.arguments, recipe, general, {"general": node.operator.call})
                made.operator, made.is_new = node.operator, effects.only_reads(node)
                other = _for_call(node, as_scalar, Operands((), unboxed, boxed)) if spent else None
                if other and other.code != recipe.code and not other.writes:
                    made.sparing = other.code.replace("GENERAL", general), {**made.names, **other.names}
                if recipe.gives_scalar and not as_scalar:
                    made.code, made.names = f"asarray({made.code})", {**made.names, "asarray": np.asarray}
                return made
        return rebuilt(node, self._node)

    def _direct(
        self, node: Any, arguments: list[ir.Expression], recipe: Recipe, general: str, names: dict[str, Any]
    ) -> Direct:
        given = [
            argument if recipe.takes_scalars and type(argument) is ir.Load else self._node(argument)
            for argument in arguments
        ]
        code, fallback = recipe.code.replace("GENERAL", general), "" if recipe.certain or recipe.complete else general
        used = {name: value for name, value in {**names, **recipe.names}.items() if name in code or name in fallback}
        made = Direct(node, getattr(node, "type", NONE), [*given, *recipe.extra], code, used, fallback)
        made.certain, made.writes = recipe.certain, recipe.writes
        made.invariant, made.pointwise = recipe.invariant, recipe.pointwise
        return noted(made, known(node))


def _kept_by(statement: ir.Statement) -> frozenset[ir.Variable]:
    """The variables whose tensors may have another name afterwards."""
    value = statement.value if type(statement) is ir.Assign else None
    if type(value) is ir.OperatorCall and effects.only_reads(value):
        return read_by(argument for argument in value.arguments if type(argument) is not ir.Load)
    return read_by([statement])


def lowered(function: ir.Function, liveness: Liveness, shared: set[ir.Variable], optimiser: Optimiser) -> ir.Body:
    return _Lowering(function, liveness, shared, optimiser).block(liveness.body)
