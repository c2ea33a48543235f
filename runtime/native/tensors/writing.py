"""Writing to a tensor that exists. What is written is computed first, since it may be made of the same elements."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ndscript.runtime.dispatch.declaration import BUILT_IN, Operator
from ndscript.runtime.dispatch.table import Table
from ndscript.runtime.native.items import Tensor, kind_of, settled
from ndscript.runtime.native.kinds import AlwaysGivesUp
from ndscript.runtime.native.machine.assembly import Value, constant
from ndscript.runtime.native.machine.control import require
from ndscript.runtime.native.marshalling.callbacks import call_operator
from ndscript.runtime.native.marshalling.undoing import prepare_to_scatter, prepare_to_write
from ndscript.runtime.native.rules import Call, rule
from ndscript.runtime.native.tensors.elementwise import as_dtype, fitted
from ndscript.runtime.native.tensors.loops import Formula, fill, of_number
from ndscript.runtime.native.tensors.views import on_tensor
from ndscript.typesys.dtypes import can_cast
from ndscript.typesys.types import TENSOR

_SCATTERS = ("aten::index_", "aten::scatter", "aten::masked_", "aten::fill", "aten::put_")
# These have kernels of their own, which do what their functional forms do.
_HANDWRITTEN = ("aten::relu_", "aten::relu6_", "aten::hardtanh_", "aten::masked_fill_")


def write(target: Tensor, source: Tensor | Formula | Value) -> Tensor:
    if isinstance(source, Value):
        source = of_number(target.dtype, fitted(source, target.dtype))
    if len(source.sizes) > len(target.sizes):
        raise AlwaysGivesUp
    for size, wanted in zip(source.sizes[::-1], target.sizes[::-1]):
        require(size.equals(wanted) | size.equals(1))
    source = as_dtype(source, target.dtype)
    prepare_to_write(target)
    # Reading an element just before it is overwritten is safe; reading any other that the target may have is not.
    fill(target, source if all(leaf is target for leaf in source.leaves) else source.settled())
    return target


def functional_of(operator: Operator) -> Operator | None:
    if operator.name in _HANDWRITTEN:
        return next(found for found in Table().overloads(operator.name[:-1]) if found.overload == operator.overload)
    has_outputs = any(taken.is_output for taken in operator.schema.parameters)
    return None if operator.reshapes or has_outputs else operator.functional


def functional_form(call: Call) -> Call | None:
    """For `x.add_(y)`, the call `x.add(y)`."""
    if (functional := functional_of(call.operator)) is None or not on_tensor(call):
        return None
    target = settled(call.arguments[0])
    if call.name == "masked_fill_":
        prepare_to_scatter(target)
    return replace(call, operator=functional, arguments=[target, *call.arguments[1:]])


def writes_its_first(operator: Operator) -> bool:
    """Like `index_add_`: that is its only effect, and it gives that tensor."""
    schema = operator.schema
    written = [taken for taken in schema.parameters if taken.written]
    is_plain = operator in BUILT_IN.get(operator.name, ()) and not (operator.needs_context or operator.reshapes)
    gives_it = [returned.type for returned in schema.returns] == [TENSOR] == [taken.type for taken in written]
    return is_plain and gives_it and written[0] is schema.parameters[0] and operator.name.startswith(_SCATTERS)


def in_python(call: Call) -> Tensor:
    call.arguments[:] = map(settled, call.arguments)
    target: Tensor = call.arguments[0]
    prepare_to_scatter(target)
    call_operator(call, kind_of(target), is_safe=True)
    return target


def store_result(target: Tensor, result: Tensor | Formula) -> Tensor:
    if len(result.sizes) != len(target.sizes) or not can_cast(np.dtype(result.dtype), np.dtype(target.dtype)):
        raise AlwaysGivesUp
    for size, wanted in zip(result.sizes, target.sizes):
        require(size.equals(wanted))
    return write(target, result)


rule("copy_", on_tensor)(lambda call, target, source, *rest: write(settled(target), source))
rule("zero_", on_tensor)(lambda call, target: write(settled(target), constant(0)))
rule("fill_", lambda call: isinstance(call.arguments[1], Value))(
    lambda call, target, value: write(settled(target), value)
)
