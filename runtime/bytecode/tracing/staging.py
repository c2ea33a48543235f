"""Element-wise calls in a plan: their operands are brought to one shape and dtype, which numpy has a quick way for."""

from __future__ import annotations

from collections.abc import Sequence
from inspect import unwrap
from typing import Any

import numpy as np

from ndscript.runtime.bytecode.tracing.geometry import all_of
from ndscript.runtime.bytecode.tracing.nesting import example_of
from ndscript.runtime.bytecode.tracing.plans import COPY, ITERATOR, NUMBER, TEST, Plan
from ndscript.runtime.bytecode.tracing.proxies import EXACT, Traced, ufunc_of
from ndscript.runtime.bytecode.tracing.tape import Operation, Variable
from ndscript.runtime.bytecode.tracing.workspace import WORTH_COPYING

_WORTH_BITS = 192  # Elements.
_PLAIN = "?fdlq"  # The codes of dtypes.
_SYMBOLS: dict[Any, str] = {
    np.add: "+",
    np.subtract: "-",
    np.multiply: "*",
    np.divide: "/",
    np.less: "<",
    np.greater: ">",
}
_PUTMASK = unwrap(np.putmask)


def _is_ready(operand: Any, dtype: Any, result: Traced) -> bool:
    example = example_of(operand)
    if type(example) is not np.ndarray or example.dtype != dtype:
        return False
    is_alike = example.shape == result._example.shape
    return not example.ndim or (is_alike and (example.ndim == 1 or example.flags.c_contiguous))


def _staged(plan: Plan, operand: Any, dtype: Any, result: Traced) -> Any:
    """`operand`, or an array of its elements that is ready for a ufunc."""
    if _is_ready(operand, dtype, result):
        return operand
    example = example_of(operand)
    is_single = not np.ndim(example) or example.size == 1 != result._example.size
    shape, sized = ("()", ()) if is_single else ("{2}.shape", result._example.shape)
    if is_single and np.ndim(example):
        plan.insist("{0}.size == 1 != {1}.size", operand, result)
    if plan.is_kept(operand):
        if (
            example.dtype == dtype
            and example.flags.c_contiguous
            and (is_single or example.size == result._example.size)
        ):
            plan.insist("{}.flags.c_contiguous", operand)
            return plan.prepare(example.reshape(sized), f"{{0}}.reshape({shape})", operand, None, result)
    elif (tests := plan.fixing(operand)) is not None and (is_single or result._is_small()):
        plan.require(tests)
        made = np.full(sized, example, dtype)
        return plan.prepare(made, f"{{0}}({shape}, {{1}}, {{3}})", np.full, operand, result, dtype, is_kept=False)
    array = plan.scratch(None if is_single else result, dtype)
    plan.write("{}[...] = {}" if np.ndim(example) else "{}[()] = {}", array, operand)
    plan.saving -= TEST if is_single else COPY
    return array


def _can_spread(plan: Plan, operands: Sequence[Any], result: Traced, is_new: bool, copies: int) -> bool:
    """Whether operands may be copied to the result's shape. If so, that is made certain."""
    example, tensors = result._example, [part for part in (*operands, result) if type(part) is Traced]
    if not (0 < example.size * copies <= WORTH_COPYING and example.flags.c_contiguous):
        return False
    tests = all_of([*map(plan.geometry.shape, tensors), *[plan.geometry.layout(result)] * is_new])
    if tests is None or result._name in plan.geometry.hoped or not plan.has_room(8 * example.size * (copies + 1)):
        return False
    plan.require(tests)
    if is_new:
        plan.insist("{}.flags.c_contiguous", result)
    plan.saving += ITERATOR
    return True


def _ready(plan: Plan, ufunc: np.ufunc, inputs: Sequence[Any], result: Traced, is_new: bool) -> Sequence[Any]:
    examples = [*map(example_of, inputs)]
    if any(type(example) is bool for example in examples) or not result.ndim:
        return inputs
    dtypes = ufunc.resolve_dtypes((*(getattr(example, "dtype", type(example)) for example in examples), None))
    if any(dtype.char not in _PLAIN for dtype in dtypes) or dtypes[-1] != result.dtype:
        return inputs
    unready = [example_of(part) for part, dtype in zip(inputs, dtypes) if not _is_ready(part, dtype, result)]
    if copies := sum(np.ndim(example) > 0 for example in unready):
        # A function of one operand rounds alike wherever its elements are next to each other.
        is_close = ufunc.nin == 1 and examples[0].strides[-1] == examples[0].itemsize and plan.is_kept(inputs[0])
        if not (ufunc in EXACT or is_close) or not _can_spread(plan, inputs, result, is_new, copies):
            return inputs
        if ufunc not in EXACT:
            plan.insist("{0}.strides[-1] == {0}.itemsize", inputs[0])
    elif ufunc in EXACT and plan.has_room(16):
        plan.saving += NUMBER * len(unready)
    else:
        return inputs
    return [_staged(plan, operand, dtype, result) for operand, dtype in zip(inputs, dtypes)]


def _on_scalars(plan: Plan, ufunc: np.ufunc, inputs: Sequence[Any], target: Any, result: Traced) -> bool:
    """Where each has one element, numpy's scalars do the same arithmetic in a third of the time."""
    examples = [*map(example_of, inputs)]
    dtypes = {example.dtype for example in examples if type(example) not in (int, float, bool)}
    if ufunc not in _SYMBOLS or result._example.size != 1 or len(dtypes) != 1 or dtypes.pop().char not in "fd":
        return False
    tests = all_of(plan.geometry.shape(part) for part in (*inputs, result) if type(part) is Traced)
    is_array = type(result._example) is np.ndarray
    if (
        tests is None
        or np.ndarray not in map(type, examples)
        or (is_array and target is not None and not plan.placed(target))
    ):
        return False
    plan.require(tests)
    plan.insist("{}.size == 1", result)
    parts = [part.flat[0] if type(part) is np.ndarray else part for part in inputs]
    code = f" {_SYMBOLS[ufunc]} ".join("{}" + _first_element(example_of(part)) for part in parts)
    if is_array:
        plan.write(f"{{}}{_first_element(result._example)} = {code}", result, *parts)
    else:
        plan.write(code, *parts, target=target)
    plan.saving += NUMBER
    return True


def _first_element(example: Any) -> str:
    return f"[({'0, ' * example.ndim})]" if type(example) is np.ndarray else ""


def elementwise(plan: Plan, target: Any, operation: Operation) -> bool:
    ufunc, named = ufunc_of(operation), dict(operation.named)
    assert ufunc is not None
    inputs, out = operation.given[: ufunc.nin], [*operation.given[ufunc.nin :], named.pop("out", None)][0]
    result = out if target is None else target
    if type(result) is not Traced or not named.keys() <= {"order"}:
        return False
    if not all(isinstance(example_of(part), np.ndarray | np.generic | int | float) for part in inputs):
        return False
    if _on_scalars(plan, ufunc, inputs, target, result):
        return True
    if type(result._example) is not np.ndarray:
        return False
    inputs = _ready(plan, ufunc, inputs, result, target is not None)
    if target is None or plan.placed(target):
        # numpy warns where it could take the third operand of these for one more input.
        keyword = "out=" * (ufunc in (np.maximum, np.minimum))
        plan.write(f"{{}}({'{}, ' * len(inputs)}{keyword}{{}})", ufunc, *inputs, result)
    else:
        options = named if out is None else {**named, "out": out}
        places = ["{}"] * len(inputs) + [f"{name}={{}}" for name in options]
        plan.write(f"{{}}({', '.join(places)})", ufunc, *inputs, *options.values(), target=target)
    return True


def _bits(plan: Plan, tensor: Any) -> Variable:
    """The same memory, as integers."""
    example = example_of(tensor).view(f"i{example_of(tensor).itemsize}")
    if plan.fixing(tensor, [tensor]) is not None:
        return plan.prepare(example, "{}.view({})", tensor, example.dtype)
    plan.write(
        "{}.view({})", tensor, example.dtype, target=(made := Variable(plan.tape, plan.tape.new_name(), example))
    )
    return made


def chosen(plan: Plan, target: Any, operation: Operation) -> bool:
    """`np.where` sets up an iterator, and then guesses wrong at every other element. These ways do neither."""
    if type(target) is not Traced or len(operation.given) != 3 or not target.ndim:
        return False
    (mask, *sides), dtype = operation.given, target.dtype
    if type(mask) is not Traced or mask.dtype != bool or dtype.char not in _PLAIN[1:] or target._example.size == 1:
        return False
    if any(type(example_of(side)) is not float and getattr(side, "dtype", None) != dtype for side in sides):
        return False
    if not _can_spread(plan, operation.given, target, True, 1) or not plan.has_room(4 * target._example.nbytes):
        return False
    result = target if plan.placed(target) else plan.scratch(target, dtype)
    first = _staged(plan, sides[0], dtype, target)
    if target._example.size < _WORTH_BITS and mask._example.shape == target._example.shape:
        plan.insist("{0}.shape == {1}.shape and {2}.size in (1, {1}.size)", mask, target, first)
        plan.write("{}[...] = {}", result, sides[1])
        plan.write("{}({}, {}, {})", _PUTMASK, result, mask, first)
    else:
        into, first = _bits(plan, result), _bits(plan, first)
        keep = _staged(plan, mask, into._example.dtype, target)
        is_constant = not isinstance(sides[1], Variable) or sides[1]._name in plan.tape.names
        if is_constant and not np.array(example_of(sides[1]), dtype).view(into._example.dtype).any():
            plan.write("{}({}, {}, {})", np.multiply, first, keep, into)
        else:
            second = _bits(plan, _staged(plan, sides[1], dtype, target))
            plan.write("{}({}, {}, {})", np.bitwise_xor, first, second, into)
            plan.write("{}({}, {}, {})", np.multiply, into, keep, into)
            plan.write("{}({}, {}, {})", np.bitwise_xor, into, second, into)
    if result is not target:
        plan.write("{}.copy()", result, target=target)
    return True
