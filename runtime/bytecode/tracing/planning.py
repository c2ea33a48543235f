"""Fitting a tape to the shapes of its arguments.

Most of a small numpy call is spent on finding memory for the result, and on an iterator for operands that differ in
shape or dtype. So a temporary gets an array in the tape's workspace, its views are made once, and an operand that
would need the iterator is first copied to an array of the result's shape. Each element still comes of the same
arithmetic. What is returned is never in the workspace.
"""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Sequence
from inspect import unwrap
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from ndscript.runtime.bytecode.tracing import staging
from ndscript.runtime.bytecode.tracing.nesting import example_of, leaves, mapped
from ndscript.runtime.bytecode.tracing.plans import COPY, ITERATOR, TEST, VIEW, Plan
from ndscript.runtime.bytecode.tracing.proxies import WHERE, Traced, stored, ufunc_of
from ndscript.runtime.bytecode.tracing.tape import Kind, Line, Operation, Tape, Variable
from ndscript.runtime.bytecode.tracing.workspace import WORTH_COPYING, Workspace
from ndscript.runtime.dispatch.shortcuts import REMEMBERED, constant

_CONCATENATE = unwrap(np.concatenate)
_ASSEMBLED = (np.empty, np.zeros, _CONCATENATE)  # Their results are filled part by part.
_BASIC = (int, type(None), type(...))
_Rule = Callable[[Plan, Any, Operation], bool]
_RULES: dict[Any, _Rule] = {WHERE: staging.chosen}


def _rule(*functions: Any) -> Callable[[_Rule], _Rule]:
    """A rule is given the line's target. It tells whether it has put lines of its own in place of the call."""

    def register(rule: _Rule) -> _Rule:
        _RULES.update(dict.fromkeys(functions, rule))
        return rule

    return register


def planned(tape: Tape, lines: Sequence[Line], workspace: Workspace, keyed: bool = False, hopeful: bool = True) -> Plan:
    plan = Plan(tape, lines, workspace, keyed, hopeful)
    copied = _best_copied(plan, lines)
    plan.leaving.difference_update(*map(plan.lifetimes.sources, copied))
    for plan.number, line in enumerate(lines[:-1]):
        if tape.has_written and plan.number == len(lines) - 2:  # To an argument, which is not to be done twice.
            is_replaced = line.target is None and _replaced(plan, line)
        else:
            plan.preparation.append(line.code if line.target is None else f"{line.target._name} = {line.code}")
            plan.geometry.follow(line)
            is_replaced = _replaced(plan, line)
        if not is_replaced:
            plan.lines.append(line)
    _return(plan, lines[-1], copied)
    plan.finish()
    return plan


def _best_copied(plan: Plan, lines: Sequence[Line]) -> list[Traced]:
    """The results that are best made in the workspace all the same: those that are assembled, or are reshaped."""
    making = {line.target._name: line for line in lines if type(line.target) is Traced and line.operation}
    found = []
    for result in {result._name: result for result in lines[-1].operands}.values():
        names = plan.lifetimes.sources(result)
        if type(result) is not Traced or not names <= making.keys() or type(result._example) is not np.ndarray:
            continue
        sources: list[Any] = [making[name] for name in names]
        made = [line.operation.function for line in sources if line.operation.kind is not Kind.VIEW]
        is_whole = all(line.target._example.size == result._example.size <= WORTH_COPYING for line in sources)
        is_alone = all(plan.lifetimes.returned[name] == 1 for name in names) and len(made) == 1
        if is_whole and is_alone and result._example.flags.c_contiguous and (len(names) > 2 or made[0] in _ASSEMBLED):
            found.append(result)
    return found


def _return(plan: Plan, line: Line, copied: list[Traced]) -> None:
    code = line.code
    for result in copied:
        name, sources = result._name, plan.lifetimes.sources(result)
        if not plan.prepared.isdisjoint(sources):
            is_alike = " and ".join(
                [f"{name}.flags.c_contiguous", *(f"{name}.size == {other}.size" for other in sources)]
            )
            plan.preparation.append(f"if not ({is_alike}): break")
            if name not in plan.prepared:
                plan.lines.append(Line(f"if not ({is_alike}): break", None, [result]))
            plan.lines.append(Line(f"{name}_ = {name}.copy()", None, [result]))
            code = re.sub(rf"\b{name}\b", f"{name}_", code)
            plan.saving -= COPY
    plan.lines.append(line._replace(code=code))


def _replaced(plan: Plan, line: Line) -> bool:
    if line.condition:
        if line.operands and (tests := plan.fixing(line.operands, line.operands)) is not None:
            plan.require(tests)
            plan.saving += TEST
            return True
        return not plan.is_new(line.condition)
    if (operation := line.operation) is None:
        return False
    if operation.kind is Kind.VIEW and _viewed(plan, line.target, operation):
        return True
    if operation.function in REMEMBERED:
        return _shared(plan, line.target, operation)
    is_elementwise = ufunc_of(operation) and operation.kind is Kind.FRESH
    rule = staging.elementwise if is_elementwise else _RULES.get(operation.function)
    return rule is not None and rule(plan, line.target, operation)


def _viewed(plan: Plan, view: Any, operation: Operation) -> bool:
    owner = [*operation.given[2 * (operation.function is np.ndarray) :], None][0]
    tests = plan.fixing([operation.given, operation.named], [owner])
    if view is None or not plan.is_kept(owner) or tests is None:
        return False
    if type(view._example) is not np.ndarray or not np.may_share_memory(view._example, example_of(owner)):
        return False
    plan.require(tests)
    plan.insist("{}({}, {})", np.may_share_memory, view, owner)
    plan.fix(view, is_kept=True)
    plan.saving += VIEW
    return True


def _shared(plan: Plan, target: Any, operation: Operation) -> bool:
    if (tests := plan.fixing(operation.given)) is None:
        return operation.function is constant and _converted(plan, target, operation)
    plan.require(tests)
    plan.fix(target, is_kept=False)
    plan.saving += VIEW
    return True


@_rule("dot", np.ndarray.dot, unwrap(np.dot))
def _dot(plan: Plan, target: Any, operation: Operation) -> bool:
    if len(operation.given) != 2 or operation.named or not plan.placed(target):
        return False
    plan.write("{}.dot({}, {})", *operation.given, target)
    return True


@_rule(np.matmul, operator.matmul)
def _product(plan: Plan, target: Any, operation: Operation) -> bool:
    if len(operation.given) != 2 or not operation.named.keys() <= {"order"} or not plan.placed(target):
        return False
    plan.write("{}({}, {}, {})", np.matmul, *operation.given, target)
    return True


@_rule(np.empty, unwrap(np.empty_like))
def _empty(plan: Plan, target: Any, operation: Operation) -> bool:
    return plan.placed(target)


@_rule("argmax", "argmin")
def _located(plan: Plan, target: Any, operation: Operation) -> bool:
    if len(operation.given) != 2 or not operation.named.keys() <= {"keepdims"} or not plan.placed(target):
        return False
    keeping = ", keepdims=True" * bool(operation.named.get("keepdims"))
    plan.write(f"{{}}.{operation.function}({{}}, {{}}{keeping})", *operation.given, target)
    return True


@_rule(np.zeros)
def _zeros(plan: Plan, target: Any, operation: Operation) -> bool:
    if is_placed := plan.placed(target):
        plan.write("{}[...] = 0", target)
    return is_placed


@_rule("copy", "astype", np.ndarray.copy, np.asarray)
def _converted(plan: Plan, target: Any, operation: Operation) -> bool:
    if type(target) is not Traced or not isinstance(source := [*operation.given, None][0], Variable):
        return False
    example = source._example
    if is_array := isinstance(example, np.ndarray):
        if operation.kind is not Kind.FRESH or example.ndim != target.ndim or example.dtype.kind == "c":
            return False
    elif target.ndim or (target.dtype.kind != "f" and getattr(example, "dtype", None) != target.dtype):
        return False
    if is_placed := plan.placed(target):
        plan.write("{}[...] = {}" if is_array else "{}[()] = {}", target, source)
    return is_placed


@_rule(np.array)
def _stacked(plan: Plan, target: Any, operation: Operation) -> bool:
    if type(parts := operation.given[0]) not in (list, tuple):
        return _converted(plan, target, operation)
    if type(target) is not Traced or not all(type(part) is Traced and part.dtype == target.dtype for part in parts):
        return False
    if not parts or target.ndim != parts[0].ndim + 1 or not plan.placed(target):
        return False
    for index, part in enumerate(parts):
        if part.ndim:
            plan.write("{}[...] = {}", plan.prepare(None, "{}[{}]", target, index), part)
        else:
            plan.write("{}[{}] = {}", target, index, part)
    plan.saving += ITERATOR
    return True


@_rule(_CONCATENATE)
def _concatenated(plan: Plan, target: Any, operation: Operation) -> bool:
    parts, axis = [*operation.given, operation.named.get("axis", 0)][:2]
    if type(parts) not in (list, tuple) or type(axis) is not int or not operation.named.keys() <= {"axis"}:
        return False
    if operation.given[2:] or not plan.placed(target):
        return False
    pieces = plan.prepare(None, "{}({}, {}, {})", _pieces, target, parts, axis)
    for index, part in enumerate(parts):
        plan.write("{}[...] = {}", plan.prepare(None, "{}[{}]", pieces, index), part)
    plan.saving += ITERATOR - len(parts)
    return True


def _pieces(whole: Any, parts: Sequence[Any], axis: int) -> list[Any]:
    ends = [*accumulate((part.shape[axis] for part in parts), initial=0)]
    return [whole[(*[slice(None)] * (axis % whole.ndim), slice(*pair))] for pair in pairwise(ends)]


@_rule(stored)
def _stored(plan: Plan, _: Any, operation: Operation) -> bool:
    target, key, value = operation.given
    if not plan.is_kept(target) or (tests := plan.fixing(key)) is None:
        return False
    parts = key if type(key) is tuple else [key]
    if any(type(part) in (list, tuple) for part in parts) or any(
        type(example_of(x)) not in _BASIC for x in leaves(key)
    ):
        return False
    if type(target._example[mapped(key, example_of)]) is not np.ndarray:
        return False
    plan.require(tests)
    plan.write("{}[...] = {}", plan.prepare(None, "{}[{}]", target, key), value)
    plan.saving += VIEW
    return True
