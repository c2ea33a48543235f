"""Operators that answer to a meter, which they take after their own arguments.

A shape rule takes microseconds, several times what a small operator does. So it is asked only where two quick tests
fail: that the operands' sizes multiply to little, and that operands of these shapes needed little before.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from operator import attrgetter
from sys import getsizeof
from time import monotonic
from typing import Any

import numpy as np

from ndscript.runtime.bytecode.metering import tensor_costs
from ndscript.runtime.bytecode.metering.value_costs import holds_tensor
from ndscript.runtime.core.footprint import ARRAY_HEADER
from ndscript.runtime.core.meter import Meter
from ndscript.runtime.core.values import Array, TensorKeyed
from ndscript.runtime.dispatch.declaration import Operator
from ndscript.runtime.dispatch.traits import Kind
from ndscript.runtime.operators import subscripts
from ndscript.runtime.operators.python.sizes import unfolded
from ndscript.typesys import types
from ndscript.typesys.relations import without
from ndscript.typesys.types import NONE, TENSOR, ListType

Kernel = Callable[..., Any]
_MOST_REMEMBERED, _LONGEST_KEY = 1024, 64
WIDEST = 16  # Bytes in an element.
_PLAIN = {*types.NUMBERS, types.NUMBER, types.STR, types.DEVICE}

# Nothing of a script is in these texts: only the number and the kinds of an operator's parameters.
_GUARDED = """
def make(call, approve, needs, result_bytes):
    def guarded({arguments}meter):
        if not ({test}):
            approve(meter, ({arguments}), {key})
        result = call({arguments})
{charge}
        if meter.credit < 0 or monotonic() > meter.deadline:
            meter.poll()
        return result
    def approved({arguments}meter):
        if not ({test}):
            approve(meter, ({arguments}), {key})
        return ({arguments})
    guarded.approved = approved
    return guarded
"""
_CHARGE = """\
        if {0}.base is None and (size := {0}.nbytes) < meter.large:
            meter.credit -= size + {header}
        else:
            meter.adopt({0}, ({arguments}))
"""


def _key_of(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.shape, value.dtype
    return tuple(map(_key_of, value)) if isinstance(value, list | tuple) else value


HELPERS = {"monotonic": monotonic, "key_of": _key_of, "size_of": attrgetter("size"), "sum": sum, "map": map}


def _key(operator: Operator, names: Sequence[str]) -> str | None:
    """An expression for all that a shape rule can see of the arguments."""
    if operator.traits.sized_by_data or operator.schema.variadic:
        return None
    parts = []
    for name, parameter in zip(names, operator.schema.parameters):
        type_ = without(parameter.type, NONE)
        if parameter.type is TENSOR:
            parts.append(f"{name}.shape, {name}.dtype")
        elif type_ in _PLAIN:
            parts.append(name)
        elif parameter.type == ListType(types.INT):
            parts.append(f"(*{name},)")
        elif type_ is TENSOR or (isinstance(type_, ListType) and without(type_.element, NONE) in {*_PLAIN, TENSOR}):
            parts.append(f"key_of({name})")
        elif type_ is not types.GENERATOR:
            return None
    return f"({''.join(f'{part}, ' for part in parts)})"


def _product_test(operator: Operator, names: Sequence[str]) -> str | None:
    """An expression that holds only where the operator's result is modest."""
    typed = list(zip(names, operator.schema.parameters))
    if operator.traits.kind is Kind.JOIN:
        return f"sum(map(size_of, {names[0]})) < meter.modest"
    if not operator.traits.is_bounded:
        return None
    tensors = [(name, parameter.type) for name, parameter in typed if holds_tensor(parameter.type)]
    if any(without(type_, NONE) is not TENSOR for _, type_ in tensors):
        return None
    sizes = [
        f"{name}.size" if type_ is TENSOR else f"(1 if {name} is None else {name}.size)" for name, type_ in tensors
    ]
    return f"0 < {' * '.join(sizes) or 1} < meter.modest"


def _charge(operator: Operator, arguments: str) -> str:
    returns = operator.schema.returns
    if not returns or (returns[0].written and not operator.reshapes):
        return ""
    if tensor_costs.makes_views(operator):
        return f"        meter.hold(result, len(result) * {ARRAY_HEADER})"
    if operator.traits.result_bytes and not holds_tensor(operator.schema.result):
        return f"        meter.hold(result, result_bytes({arguments}))"
    if not all(returned.type is TENSOR for returned in returns):
        return f"        meter.adopt(result, ({arguments}))"
    parts = [f"result[{index}]" for index in range(len(returns))] if returns[1:] else ["result"]
    return "".join(_CHARGE.format(part, header=ARRAY_HEADER, arguments=arguments) for part in parts)


@lru_cache(maxsize=512)
def _maker(text: str) -> Callable[..., Kernel]:
    namespace: dict[str, Any] = dict(HELPERS)
    exec(compile(text, "<guard>", "exec"), namespace)
    make: Callable[..., Kernel] = namespace["make"]
    return make


def on_tensors(operator: Operator, count: int) -> Kernel:
    """`count` is the number of arguments, the unit's context included.

    The guard's attribute `approved` makes the checks that come before the call, and gives back the arguments.
    """
    names = [f"a{index}" for index in range(count)]
    arguments, key = "".join(f"{name}, " for name in names), _key(operator, names)
    tests = [_product_test(operator, names), key and f"needs.get({key}, meter.modest) < meter.modest"]
    needs: dict[Any, int] = {}
    taken = count - operator.needs_context

    def approve(meter: Meter, given: tuple[Any, ...], shapes: Any) -> None:
        size = tensor_costs.approve(meter, operator, given[:taken])
        if (
            size is not None
            and shapes
            and not any(isinstance(part, list | str) and len(part) > _LONGEST_KEY for part in given)
        ):
            if len(needs) >= _MOST_REMEMBERED:
                needs.clear()
            needs[shapes] = size // WIDEST

    text = _GUARDED.format(
        arguments=arguments,
        test=" or ".join(filter(None, tests)) or False,
        key=key,
        charge=_charge(operator, arguments),
    )
    return _maker(text)(operator.call, approve, needs, operator.traits.result_bytes)


def adopt(result: Any, given: tuple[Any, ...], meter: Meter) -> None:
    """What a guard does after its call."""
    if type(result) is np.ndarray and result.base is None and (size := result.nbytes) < meter.large:
        meter.credit -= size
    elif type(result) is list:
        meter.hold(result, len(result) * ARRAY_HEADER)
    else:
        meter.adopt(result, given)
    if meter.credit < 0 or monotonic() > meter.deadline:
        meter.poll()


def on_values(operator: Operator) -> Kernel:
    call, rule = operator.call, operator.traits.result_bytes
    parameters, returns = operator.schema.parameters, operator.schema.returns
    grows = bool(parameters) and parameters[0].written
    is_fresh = not grows and any(returned.type not in types.NUMBERS for returned in returns)

    def guarded(*arguments: Any) -> Any:
        meter, given = arguments[-1], arguments[:-1]
        size = 0 if rule is None else max(rule(*given), 0)
        if size > 1024:
            meter.reserve(size)
        before = getsizeof(given[0]) if grows else 0
        result = call(*given)
        if grows:
            meter.credit -= max(size, getsizeof(given[0]) - before, 0)
        elif is_fresh and isinstance(result, np.ndarray):
            meter.adopt(result, given)
        elif is_fresh:
            size = max(size, getsizeof(result))
            meter.hold(result, size + sum(map(getsizeof, result[:3])) if type(result) is tuple else size)
        if meter.credit < 0 or monotonic() > meter.deadline:
            meter.poll()
        return result

    return guarded


def _bound(tensor: Array, items: tuple[Any, ...]) -> int:
    """No fewer than the elements that a subscript picks, or else 0."""
    bound = tensor.size
    for item in items:
        if type(item) is np.ndarray:
            bound *= item.size
        elif isinstance(item, list) or type(item) is tuple:
            return 0
    return bound


def get_item(tensor: Array, items: tuple[Any, ...], meter: Meter) -> Array:
    if not 0 < _bound(tensor, items) < meter.modest:
        tensor_costs.approve_subscript(meter, tensor, items)
    result = subscripts.get_item(tensor, items)
    if result.base is None and (size := result.nbytes) < meter.large:
        meter.credit -= size + ARRAY_HEADER
    else:
        meter.adopt(result, [tensor])
    if meter.credit < 0 or monotonic() > meter.deadline:
        meter.poll()
    return result


def set_item(value: Any, tensor: Array, items: tuple[Any, ...], meter: Meter) -> None:
    if not 0 < _bound(tensor, items) < meter.modest:
        tensor_costs.approve_subscript(meter, tensor, items, value)
    subscripts.set_item(tensor, items, value)
    if monotonic() > meter.deadline:
        meter.poll()


def writing(tensor: Array, meter: Meter) -> Array:
    """Comes before a write to a slice of a tensor that is not small."""
    meter.poll()
    if tensor_costs.repeats_itself(tensor):
        meter.allow_repetitions(tensor.size)
    return tensor


def comparing(value: Any, meter: Meter) -> Any:
    if isinstance(value, list | tuple | dict | TensorKeyed | set):
        meter.allow_repetitions(unfolded(value))
        meter.poll()
    return value
