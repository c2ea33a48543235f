"""Running statements.

Those that hold others are generators, so that a script's `yield` can suspend them. Each gives how it was left.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Generator, Sequence
from itertools import count
from typing import Any, NamedTuple

from ndscript.frontend.evaluator.attributes import type_of
from ndscript.frontend.evaluator.calls import make_function
from ndscript.frontend.evaluator.classes import begin_class, finish_class, is_instance
from ndscript.frontend.evaluator.expressions import arguments, assign, decide, evaluate, mangled
from ndscript.frontend.evaluator.internals import ABSENT, Library
from ndscript.frontend.evaluator.machine import Frame, Machine, RaisedError, Undecided
from ndscript.frontend.evaluator.operations import iterate, known, special, truth
from ndscript.frontend.evaluator.patterns import matches
from ndscript.frontend.evaluator.simple_statements import SIMPLE
from ndscript.frontend.evaluator.skipping import (
    asks_about_platform,
    effects,
    forget,
    names_bound,
    only_raises,
    own_nodes,
)
from ndscript.frontend.evaluator.values import ELEMENTS_UNKNOWN, Class, Function, Scope, Tensor, Unknown
from ndscript.frontend.evaluator.variables import load, store


class Doubt(NamedTuple):
    """Skipped code may have left the loop, or the function, so what follows it may not run either."""

    unknown: Unknown
    leaves_function: bool


Exit = type[ast.stmt] | Doubt | None  # The class is that of `return`, `break` or `continue`.
Running = Generator[Any, Any, Exit]
_YIELDS = (ast.Yield, ast.YieldFrom)
_LOOP_STEPS = 30_000
_REGISTERING = re.compile(r"regist|export|deprecat", re.IGNORECASE)


def run_block(machine: Machine, frame: Frame, statements: list[ast.stmt]) -> Running:
    node: Any
    for node in statements:
        machine.fuel -= 1
        frame.node, kind = node, type(node)
        try:
            if kind in _COMPOUND:
                left = yield from _COMPOUND[kind](machine, frame, node)
            elif type(getattr(node, "value", None)) in _YIELDS:
                left = yield from _yield(machine, frame, node)
            else:
                left = _SIMPLE.get(kind, _unsupported)(machine, frame, node)
        except Undecided as undecided:
            left = _skip(machine, frame, [node], undecided.unknown)
            if kind is ast.For or kind is ast.While:  # All that a turn may change is unknown by now.
                _try_out(machine, frame, node.body, undecided.unknown, is_loop=True)
        except RaisedError:
            raise
        except Exception as error:
            raise machine.caught(error) from None
        if left is not None:
            if isinstance(left, Doubt):
                rest = statements[statements.index(node) + 1 :]
                _try_out(machine, frame, rest, left.unknown)
                return _skip(machine, frame, rest, left.unknown, left)
            return left
    return None


def finish(running: Running) -> Exit:
    try:
        next(running)
    except StopIteration as stop:
        return stop.value  # type: ignore[no-any-return]
    raise TypeError("`yield` outside a function")


def run_body(machine: Machine, frame: Frame, function: Function) -> Any:
    node: Any = function.node
    if type(node) is not ast.Lambda:
        if not hasattr(node, "is_generator"):
            lines = function.module.source.lines[node.lineno - 1 : node.end_lineno]
            is_mentioned = any("yield" in line for line in lines)
            node.is_generator = is_mentioned and any(type(part) in _YIELDS for part in own_nodes(node.body))
        if node.is_generator:
            return _generate(machine, frame, node.body)
    machine.frames.append(frame)
    try:
        if type(node) is ast.Lambda:
            return evaluate(machine, frame, node.body)
        left = finish(run_block(machine, frame, node.body))
        return left.unknown if isinstance(left, Doubt) else frame.result
    finally:
        machine.frames.pop()


def _generate(machine: Machine, frame: Frame, body: list[ast.stmt]) -> Generator[Any, Any, Any]:
    running, sent = run_block(machine, frame, body), None
    while True:
        machine.frames.append(frame)
        try:
            item = running.throw(sent) if isinstance(sent, RaisedError) else running.send(sent)
        except StopIteration as stop:
            if isinstance(stop.value, Doubt):
                raise Undecided(stop.value.unknown) from None
            return frame.result
        finally:
            machine.frames.pop()
        sent = yield item


def _yield(machine: Machine, frame: Frame, node: Any) -> Running:
    value = evaluate(machine, frame, node.value.value) if node.value.value else None
    if type(node.value) is ast.Yield:
        result = yield value
    else:
        items = value if isinstance(value, Generator) else (item for item in iterate(machine, value))
        result = yield from items
    for target in getattr(node, "targets", ()):
        assign(machine, frame, target, result)
    frame.result = result if type(node) is ast.Return else None
    return ast.Return if type(node) is ast.Return else None


def _jumps(node: Any) -> bool:
    """Whether there is a `break` or a `continue` for a loop around `node`."""
    if not hasattr(node, "jumps"):
        parts = node.orelse if isinstance(node, ast.For | ast.While) else ast.iter_child_nodes(node)
        inner = (part for part in parts if not isinstance(part, ast.expr))
        node.jumps = isinstance(node, ast.Break | ast.Continue) or any(map(_jumps, inner))
    return node.jumps  # type: ignore[no-any-return]


def _skip(
    machine: Machine, frame: Frame, nodes: Sequence[ast.AST], unknown: Unknown, left: Doubt | None = None
) -> Exit:
    machine.depend_on(unknown)
    forget(machine, frame, nodes, unknown)
    if any(effects(node).leaves_function for node in nodes):
        return Doubt(unknown, True)
    return left or (Doubt(unknown, False) if any(map(_jumps, nodes)) else None)


def _try_out(machine: Machine, frame: Frame, block: list[ast.stmt], unknown: Unknown, is_loop: bool = False) -> None:
    """Runs a block of the program that is being skipped, once, only to see whether it would fail."""
    if not (block and machine.is_program and frame.module is machine.main) or machine.handlers:
        return
    if block[0] in machine.tried or not _is_fair(frame, unknown, is_loop):
        return
    machine.tried.add(block[0])
    names = {name for part in own_nodes(block) for name in names_bound(part)} - {"*"}
    variables, node, result = {name: load(machine, frame, name) for name in names}, frame.node, frame.result
    try:
        next(run_block(machine, frame, block), None)
    except RaisedError as raised:
        machine.failures_if_reached.append(raised)
    forget(machine, frame, block, unknown)
    frame.node, frame.result = node, result
    for name, value in variables.items():
        store(machine, frame, name, value)


def _is_fair(frame: Frame, unknown: Unknown, is_loop: bool) -> bool:
    """Not where the test may be what keeps this call's arguments from the block, as in `if kind == "image"`."""
    if frame.function is None or frame.scope is None or unknown.reason == ELEMENTS_UNKNOWN:
        return True
    header, variables = frame.function.node.args, frame.scope.variables
    given = [variables.get(item.arg) for item in ast.walk(header) if type(item) is ast.arg]
    if is_loop:  # A method of a library seldom has sizes to fail on.
        return frame.owner is None or any(type(value) is Tensor for value in variables.values())
    return all(type(value) is Unknown for value in given)


def _if(machine: Machine, frame: Frame, node: ast.If) -> Running:
    while True:
        verdict = decide(machine, frame, node.test)
        if isinstance(verdict, Unknown):
            machine.depend_on(verdict)
            if only_raises(node.body) == only_raises(node.orelse):
                for block in () if asks_about_platform(node.test) else (node.body, node.orelse):
                    _try_out(machine, frame, block, verdict)
                return _skip(machine, frame, node.body + node.orelse, verdict)
            verdict = only_raises(node.orelse)
        branch = node.body if verdict else node.orelse
        if len(branch) != 1 or type(branch[0]) is not ast.If:
            return (yield from run_block(machine, frame, branch)) if branch else None
        frame.node = node = branch[0]


def _loop(machine: Machine, frame: Frame, node: ast.For | ast.While) -> Running:
    items = iterate(machine, evaluate(machine, frame, node.iter)) if isinstance(node, ast.For) else iter(())
    is_cut_short = machine.is_program and frame.module is machine.main and frame.owner is None
    last_step = machine.steps_left - _LOOP_STEPS
    for turn in count():
        frame.node = node
        if is_cut_short and turn > 1 and machine.steps_left < last_step:  # What follows training is to be reached too.
            raise Undecided(machine.unknown("the loop is long"))
        if isinstance(node, ast.While):
            if not known(decide(machine, frame, node.test)):
                break
        elif (item := next(items, ABSENT)) is ABSENT:
            break
        else:
            assign(machine, frame, node.target, item)
        left = yield from run_block(machine, frame, node.body)
        if isinstance(left, Doubt):
            return _skip(machine, frame, [node], left.unknown, left if left.leaves_function else None)
        if left is ast.Break or left is ast.Return:
            return None if left is ast.Break else left
    return (yield from run_block(machine, frame, node.orelse))


def _handled(machine: Machine, frame: Frame, node: ast.Try) -> Running:
    guesses, waiting = machine.guesses, bool(node.handlers)
    raised: RaisedError | None = None
    machine.handlers += waiting
    try:
        left = yield from run_block(machine, frame, node.body)
    except RaisedError as error:
        raised = error
    finally:
        machine.handlers -= waiting
    if raised is None:
        handlers = [handler for handler in node.handlers if not only_raises(handler.body)]
        if machine.guesses != guesses and handlers and not machine.is_strict:
            unknown = machine.unknown("whether the `try` block raises is not known")
            doubt = _skip(machine, frame, [*handlers, *node.orelse], unknown, left if isinstance(left, Doubt) else None)
            return doubt or (Doubt(unknown, left is ast.Return) if left else None)
        if isinstance(left, Doubt):
            return _skip(machine, frame, node.orelse, left.unknown, left)
        return left or (yield from run_block(machine, frame, node.orelse))
    for handler in node.handlers:
        if handler.type is None or is_instance(machine, raised.value, evaluate(machine, frame, handler.type)):
            machine.failures_handled += [raised] * (machine.is_program and not only_raises(handler.body))
            if handler.name:
                store(machine, frame, handler.name, raised.value)
            around, frame.handling = frame.handling, raised
            left = yield from run_block(machine, frame, handler.body)
            frame.handling = around
            return left
    raise raised


def _try(machine: Machine, frame: Frame, node: ast.Try) -> Running:
    try:
        left = yield from _handled(machine, frame, node)
    except RaisedError:
        if final := (yield from run_block(machine, frame, node.finalbody)):
            return final
        raise
    return (yield from run_block(machine, frame, node.finalbody)) or left


def _with(machine: Machine, frame: Frame, node: ast.With, index: int = 0) -> Running:
    if index == len(node.items):
        return (yield from run_block(machine, frame, node.body))
    item = node.items[index]
    manager = evaluate(machine, frame, item.context_expr)
    if type(manager) is Unknown:
        machine.depend_on(manager)
    entered = special(machine, manager, "__enter__")  # Those of torch's, which are no objects here, do nothing.
    if item.optional_vars:
        assign(machine, frame, item.optional_vars, manager if entered is ABSENT else entered)
    try:
        left = yield from _with(machine, frame, node, index + 1)
    except RaisedError as raised:
        verdict = special(machine, manager, "__exit__", type_of(machine, raised.value), raised.value, None)
        if verdict is ABSENT or not truth(machine, verdict):
            raise
        machine.failures_handled += [raised] * machine.is_program
        return None
    special(machine, manager, "__exit__", None, None, None)
    return left


def _match(machine: Machine, frame: Frame, node: ast.Match) -> Running:
    value = evaluate(machine, frame, node.subject)
    for case in node.cases:
        if matches(machine, frame, case.pattern, value) and (
            not case.guard or known(decide(machine, frame, case.guard))
        ):
            return (yield from run_block(machine, frame, case.body))
    return None


def _last_name(node: ast.expr) -> str:
    return _last_name(node.func) if isinstance(node, ast.Call) else str(getattr(node, "attr", getattr(node, "id", "")))


def _define(machine: Machine, frame: Frame, node: ast.FunctionDef | ast.ClassDef) -> None:
    # One that is named after docstrings only writes them, often at great length.
    kept = [item for item in node.decorator_list if "docstring" not in _last_name(item)]
    decorators = [evaluate(machine, frame, item) for item in kept]
    value = make_function(machine, frame, node) if isinstance(node, ast.FunctionDef) else _class(machine, frame, node)
    for written, decorator in zip(kept[::-1], decorators[::-1]):
        frame.node = written
        result = decorator if type(decorator) is Unknown else machine.apply(decorator, (value,))
        if type(result) is not Unknown:
            value = result
        elif _REGISTERING.search(_last_name(written)):
            continue  # By its name it only takes note of the definition.
        elif type(value) is Class:
            value.is_open, value.decorator = True, result
        else:
            value = result
    is_member = frame.owner is not None and frame.scope is not frame.closure
    store(machine, frame, node.name, value)
    if is_member and mangled(frame, node.name) != node.name:
        store(machine, frame, mangled(frame, node.name), value)


def _class(machine: Machine, frame: Frame, node: ast.ClassDef) -> Any:
    bases, named = arguments(machine, frame, node.bases, node.keywords)
    if named.pop("metaclass", type) not in (type, Library("abc.ABCMeta")):
        return machine.unknown(f"the metaclass of `{node.name}` is not supported")
    if Library("typing.TypedDict") in bases:
        return dict
    cls = begin_class(machine, frame, node.name, node, bases)
    body = Frame(frame.module, frame.position, Scope(cls.namespace, frame.closure), node)
    body.closure, body.owner, body.function = frame.closure, cls, frame.function
    machine.frames.append(body)
    try:
        finish(run_block(machine, body, node.body))
    finally:
        machine.frames.pop()
    for name in list(cls.namespace):
        cls.namespace.setdefault(mangled(body, name), cls.namespace[name])
    return finish_class(machine, cls, named)


def _unsupported(machine: Machine, frame: Frame, node: Any) -> None:
    unknown = machine.unknown(f"`{type(node).__name__}` statements are not supported")
    if isinstance(node, ast.AsyncFunctionDef) or type(node).__name__ == "TypeAlias":
        store(machine, frame, getattr(node.name, "id", node.name), unknown)
    else:
        raise Undecided(unknown)


_COMPOUND: dict[type, Callable[[Machine, Frame, Any], Running]] = {
    ast.If: _if,
    ast.For: _loop,
    ast.While: _loop,
    ast.Try: _try,
    ast.With: _with,
    ast.Match: _match,
}
_SIMPLE: dict[type, Callable[[Machine, Frame, Any], Exit]] = {**SIMPLE, ast.FunctionDef: _define, ast.ClassDef: _define}
