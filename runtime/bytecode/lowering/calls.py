"""The pass that applies the rules, and tells them which operands are spent.

An operand is spent if this block made it, nothing has taken a view of it or kept it, and nothing reads it later.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np

from ndscript.runtime.bytecode.emit.direct import LETTERS
from ndscript.runtime.bytecode.lowering import elementwise, kernels, layers, subscripts, traced, views  # noqa: F401  # They register.
from ndscript.runtime.bytecode.lowering.rule import RULES, Call, Lowered, NumpyCode, Operands, helper
from ndscript.runtime.bytecode.lowering.subscripts import GENERAL_NAMES, Indexing
from ndscript.runtime.bytecode.lowering.unboxing import Unboxing
from ndscript.runtime.core.pacing import checkpoint
from ndscript.runtime.dispatch.declaration import Operator
from ndscript.runtime.dispatch.traits import Role
from ndscript.runtime.mir import flow, nodes
from ndscript.runtime.mir.facts import as_tensor, has_tensors
from ndscript.runtime.mir.liveness import Liveness
from ndscript.runtime.mir.nodes import Apply, Block, Function, Operation, Value
from ndscript.runtime.passes import effects
from ndscript.typesys.types import TENSOR

BOXING = NumpyCode("asarray(a)", {"asarray": np.asarray})


def lower_to_numpy(function: Function, is_limited: bool) -> Function:
    """Puts a `Lowered` operator in place of each operator or subscript that has a rule.

    %1 = mul(%x, 2)           becomes        %1 = `multiply(a, two)`(%x, 2)
    %2 = exp(%1)                             %2 = `exp(a, a)`(%1)
    """
    return function.with_body(_Lowering(function, is_limited).block(function.body))


def _is_item(operation: Operation) -> bool:
    return type(operation) is Apply and operation.operator.traits.role is Role.ITEM


class _Lowering:
    def __init__(self, function: Function, is_limited: bool) -> None:
        self._is_limited = is_limited  # Limits must see a write through a tensor index.
        self._liveness, self._transfers = Liveness(function), flow.transfers(function.body)
        definitions, uses = flow.definitions(function), flow.uses(function)
        self._unchanged = {value: result for value, result in definitions.items() if all(map(_is_item, uses[value]))}
        self._displays = {
            value: result.operands
            for value, result in definitions.items()
            if type(result) is nodes.Collection and not result.spread and len(uses[value]) == 1
        }
        self._unboxing = Unboxing(function, self._liveness, self._code_for_scalars)
        self._out: list[Operation] = []

    def _code_for_call(self, node: Apply, as_scalar: bool, operands: Operands) -> NumpyCode | None:
        operator = node.operator
        if type(operator) is not Operator or operator.inline or operator.added or not operator.implemented:
            return None
        if not 0 < len(node.operands) < len(LETTERS):
            return None
        call = Call(node, self._displays, as_scalar, operands)
        if not has_tensors(node.operands[0].type):
            return traced.by_tracing(call)
        own = RULES.get(f"{operator.name}.{operator.overload}".rstrip("."))
        return (own and own(call)) or elementwise.by_ufunc(call) or traced.by_tracing(call)

    def _code_for_scalars(self, node: Operation) -> NumpyCode | None:
        """What would be used if scalars were welcome."""
        if type(node) is Apply:
            return self._code_for_call(node, True, Operands())
        if not isinstance(node, nodes.Subscript | nodes.SetSubscript) or not (indexing := Indexing(node)).is_short:
            return None
        return subscripts.element(indexing) if type(node) is nodes.Subscript else subscripts.written(indexing)

    def block(self, block: Block) -> Block:
        around, self._out, own = self._out, [], set[Value]()
        for operation in block.operations:
            checkpoint()
            spent = own.intersection(operation.operands) - self._liveness.after[operation]
            self._out.append(self._lowered(operation, spent) or self._as_it_is(operation))
            if not effects.only_reads(operation):
                own.difference_update(flow.free_values(operation) if own and operation.blocks else operation.operands)
            elif operation.result.type is TENSOR:
                own.add(operation.result)
        result, self._out = Block(block.parameters, self._out), around
        return result

    def _boxed(self, value: Value, place: Operation) -> Value:
        if value not in self._unboxing.maybe or as_tensor(value.fact).rank or value.type is not TENSOR:
            return value
        self._out.append(helper(place.span, BOXING, [value], Value(TENSOR, value.fact)))
        return self._out[-1].result

    def _as_it_is(self, operation: Operation) -> Operation:
        copied = len(self._transfers.get(operation, ())) + (type(operation) is nodes.Cast)
        operands = [
            value if at < copied else self._boxed(value, operation) for at, value in enumerate(operation.operands)
        ]
        return flow.changed(operation, operands=operands, blocks=list(map(self.block, operation.blocks)))

    def _lowered(self, node: Operation, spent: Collection[Value]) -> Operation | None:
        if type(node) is Apply:
            return views.size_from_shape(node, self._unchanged) or self._call(node, spent)
        if type(node) is nodes.Subscript:
            return self._read(node, Indexing(node))
        return self._write(node, Indexing(node)) if type(node) is nodes.SetSubscript else None

    def _call(self, node: Apply, spent: Collection[Value]) -> Apply | None:
        unboxing, places = self._unboxing, list(enumerate(node.operands))
        operands = Operands(
            [place for place, value in places if value in spent],
            [place for place, value in places if value in unboxing.always],
            [place for place, value in places if value.type is TENSOR and value not in unboxing.maybe],
        )
        as_scalar = node.result in unboxing.scalar
        if (numpy := self._code_for_call(node, as_scalar, operands)) is None:
            return None
        if numpy.gives_scalar and not as_scalar:
            numpy = numpy._replace(code=f"asarray({numpy.code})", names={**numpy.names, **BOXING.names})
        general = f"general({', '.join(LETTERS[: len(places)])})"
        return self._direct(node, node.operands, numpy, general, {"general": node.operator.call})

    def _read(self, node: nodes.Subscript, indexing: Indexing) -> Apply | None:
        rule = subscripts.element if node.result in self._unboxing.scalar else subscripts.read
        if indexing.is_short and (numpy := rule(indexing)):
            general = "" if effects.is_basic(node) else f"get_item(a, ({indexing.general_key}))"
            return self._direct(node, node.operands, numpy, general, GENERAL_NAMES)
        if not indexing.has_tensors():
            return None
        operands = self._with_indices(node.operands[:1], indexing)
        letters = ", ".join(LETTERS[: len(operands)])
        numpy = NumpyCode(f"traced({letters})", {"traced": traced.site(subscripts.picked, operands, {})})
        return self._direct(node, operands, numpy, f"picked({letters})", {"picked": subscripts.picked})

    def _write(self, node: nodes.SetSubscript, indexing: Indexing) -> Apply | None:
        if indexing.is_short and (numpy := subscripts.written(indexing)):
            general = (
                f"set_item(b, ({indexing.general_key}), {'asarray(a)' if node.operands[0].type is TENSOR else 'a'})"
            )
            return self._direct(node, node.operands, numpy, general, {**GENERAL_NAMES, **BOXING.names})
        if self._is_limited or not indexing.has_tensors():
            return None
        operands = self._with_indices(node.operands[:2], indexing)
        names = {"traced": traced.site(subscripts.stored, operands, {}, [1])}
        numpy = NumpyCode(f"traced({', '.join(LETTERS[: len(operands)])})", names, writes=True)
        return self._direct(node, operands, numpy, "", {})

    def _with_indices(self, leading: list[Value], indexing: Indexing) -> list[Value]:
        ahead: list[Apply] = []
        operands = [*leading, *indexing.as_values(ahead)]
        self._out += ahead
        return operands

    def _direct(self, node: Operation, operands: list[Value], numpy: NumpyCode, general: str, names: Any) -> Apply:
        given = operands if numpy.takes_scalars else [self._boxed(value, node) for value in operands]
        self._out += numpy.extra
        code, fallback = numpy.code.replace("GENERAL", general), "" if numpy.certain or numpy.complete else general
        used = {name: value for name, value in {**names, **numpy.names}.items() if name in code or name in fallback}
        operator = Lowered(numpy._replace(code=code, names=used), fallback, getattr(node, "operator", None))
        return Apply(node.span, [*given, *(extra.result for extra in numpy.extra)], node.results, operator)
