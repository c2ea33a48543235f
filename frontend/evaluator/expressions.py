"""The value of each kind of expression, and assigning to each kind of target."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from ndscript.frontend.evaluator.attributes import get_attribute
from ndscript.frontend.evaluator.calls import make_function
from ndscript.frontend.evaluator.internals import ABSENT, MORE_NAMED, MORE_POSITIONAL
from ndscript.frontend.evaluator.machine import Frame, Machine, RaisedError, Undecided
from ndscript.frontend.evaluator.methods import keys_of
from ndscript.frontend.evaluator.objects import set_attribute
from ndscript.frontend.evaluator.operations import (
    as_key,
    entries,
    get_item,
    iterate,
    known,
    listed,
    make_slice,
    plain,
    set_item,
    truth,
)
from ndscript.frontend.evaluator.operators import ARITHMETIC, binary, compare, contains, identical, unary
from ndscript.frontend.evaluator.skipping import forget
from ndscript.frontend.evaluator.text import formatted, joined
from ndscript.frontend.evaluator.values import Unknown
from ndscript.frontend.evaluator.variables import load, store

OPERATORS: dict[type, str] = {
    getattr(ast, kind): name
    for kind, name in zip(
        "Add Sub Mult Div FloorDiv Mod Pow LShift RShift BitAnd BitOr BitXor MatMult".split()
        + "Eq NotEq Lt LtE Gt GtE USub UAdd Invert".split(),
        ARITHMETIC + "eq ne lt le gt ge neg pos invert".split(),
    )
}


def evaluate(machine: Machine, frame: Frame, node: Any) -> Any:
    machine.fuel -= 1
    if machine.fuel < 0:
        machine.step(0)
    kind = type(node)
    if kind is ast.Constant:
        return node.value
    try:
        value = load(machine, frame, node.id) if kind is ast.Name else _RULES.get(kind, _other)(machine, frame, node)
    except Undecided as undecided:
        machine.guesses += 1
        return undecided.unknown
    except RaisedError:
        raise
    except Exception as error:
        frame.node = node
        raise machine.caught(error) from None
    if machine.vague and id(value) in machine.vague:
        return machine.vague[id(value)][1]
    return value


def decide(machine: Machine, frame: Frame, node: ast.expr) -> bool | Unknown:
    """The truth of a test. It can be known where the value is not, as in `unknown and False`."""
    if type(node) is ast.BoolOp:
        decisive, doubt = type(node.op) is ast.Or, None
        for item in node.values:
            verdict = decide(machine, frame, item) if doubt is None else _tentative(machine, frame, item, doubt)
            if verdict is decisive:
                return decisive
            doubt = verdict if isinstance(verdict, Unknown) else doubt
        return doubt or not decisive
    try:
        return truth(machine, evaluate(machine, frame, node))
    except Undecided as undecided:
        return undecided.unknown


def _tentative(machine: Machine, frame: Frame, node: ast.expr, doubt: Unknown) -> bool | Unknown:
    """A test that Python may not have reached."""
    if any(isinstance(part, ast.Call | ast.NamedExpr) for part in ast.walk(node)):
        machine.depend_on(doubt)
        forget(machine, frame, [node], doubt)
        return doubt
    try:
        return decide(machine, frame, node)
    except RaisedError:
        return doubt


def _other(machine: Machine, frame: Frame, node: Any) -> Any:
    if type(node).__name__ == "Folded":
        return node.value
    unknown = machine.unknown(f"`{type(node).__name__.lower()}` is not supported here")
    machine.depend_on(unknown)
    return unknown


def _items(machine: Machine, frame: Frame, nodes: list[ast.expr]) -> list[Any]:
    items = []
    for node in nodes:
        if type(node) is ast.Starred:
            items += listed(machine, evaluate(machine, frame, node.value))
            machine.reserve(len(items), 0)
        else:
            items.append(evaluate(machine, frame, node))
    return items


def _dict(machine: Machine, frame: Frame, node: ast.Dict) -> Any:
    result = {}
    for key, value in zip(node.keys, node.values):
        if key is None:
            result.update(entries(machine, evaluate(machine, frame, value)))
        else:
            label = as_key(machine, evaluate(machine, frame, key))
            result[label] = evaluate(machine, frame, value)
    return result


def arguments(machine: Machine, frame: Frame, nodes: list[ast.expr], keywords: list[ast.keyword]) -> Any:
    positional: list[Any] = []
    named: dict[str, Any] = {}
    for node in nodes:
        if type(node) is not ast.Starred:
            value = evaluate(machine, frame, node)
            if not named:  # After an unknown number of arguments, its place is unknown.
                positional.append(value)
            continue
        try:
            items = listed(machine, evaluate(machine, frame, node.value))
            positional += [] if named else items
            machine.reserve(len(positional), 0)
        except Undecided as undecided:
            named[MORE_POSITIONAL] = undecided.unknown
    for keyword in keywords:
        value = evaluate(machine, frame, keyword.value)
        if keyword.arg and keyword.arg not in named:
            named[keyword.arg] = value
            continue
        try:
            more = {keyword.arg: value} if keyword.arg else entries(machine, value)
        except Undecided as undecided:
            named[MORE_NAMED] = undecided.unknown
            continue
        for name, item in more.items():
            if not isinstance(name := plain(name), str) or name in (MORE_NAMED, MORE_POSITIONAL):
                raise TypeError("keywords must be names")
            if name in named:
                raise TypeError(f"got multiple values for keyword argument '{name}'")
            named[name] = item
    return positional, named


def _call(machine: Machine, frame: Frame, node: ast.Call) -> Any:
    callee = evaluate(machine, frame, node.func)
    positional, named = arguments(machine, frame, node.args, node.keywords)
    around, frame.node = frame.node, node
    result = machine.apply(callee, positional, named)
    frame.node = around
    return result


def _boolean(machine: Machine, frame: Frame, node: ast.BoolOp) -> Any:
    for index, item in enumerate(node.values[:-1]):
        value = evaluate(machine, frame, item)
        try:
            if truth(machine, value) is (type(node.op) is ast.Or):
                return value
        except Undecided as undecided:
            if any(isinstance(part, ast.Call) for later in node.values[index + 1 :] for part in ast.walk(later)):
                machine.depend_on(undecided.unknown)
                forget(machine, frame, node.values[index + 1 :], undecided.unknown)
            raise
    return evaluate(machine, frame, node.values[-1])


def _conditional(machine: Machine, frame: Frame, node: ast.IfExp) -> Any:
    verdict = decide(machine, frame, node.test)
    if isinstance(verdict, Unknown):
        machine.depend_on(verdict)
        forget(machine, frame, [node.body, node.orelse], verdict)
        return verdict
    return evaluate(machine, frame, node.body if verdict else node.orelse)


def _binary(machine: Machine, frame: Frame, node: ast.BinOp) -> Any:
    chain = [node]  # A long sum is no deep nesting.
    while type(chain[-1].left) is ast.BinOp:
        chain.append(chain[-1].left)
    value = evaluate(machine, frame, chain[-1].left)
    for link in reversed(chain):
        value = binary(machine, OPERATORS[type(link.op)], value, evaluate(machine, frame, link.right))
    return value


def _unary(machine: Machine, frame: Frame, node: ast.UnaryOp) -> Any:
    if type(node.op) is ast.Not:
        return not known(decide(machine, frame, node.operand))
    return unary(machine, OPERATORS[type(node.op)], evaluate(machine, frame, node.operand))


def _compare(machine: Machine, frame: Frame, node: ast.Compare) -> Any:
    left, result = evaluate(machine, frame, node.left), True
    for operator, operand in zip(node.ops, node.comparators):
        if not truth(machine, result):
            break
        kind, right = type(operator), evaluate(machine, frame, operand)
        if kind is ast.Is or kind is ast.IsNot:
            result = known(identical(left, right)) is (kind is ast.Is)
        elif kind is ast.In or kind is ast.NotIn:
            result = contains(machine, right, left) is (kind is ast.In)
        else:
            result = compare(machine, OPERATORS[kind], left, right)
        left = right
    return result


def _turns(machine: Machine, frame: Frame, clauses: list[ast.comprehension], items: Iterator[Any]) -> Iterator[None]:
    for item in items:
        assign(machine, frame, clauses[0].target, item)
        if all(known(decide(machine, frame, test)) for test in clauses[0].ifs):
            if len(clauses) == 1:
                yield
            else:
                yield from _turns(
                    machine, frame, clauses[1:], iterate(machine, evaluate(machine, frame, clauses[1].iter))
                )


def _comprehension(machine: Machine, frame: Frame, node: Any) -> Any:
    inner = frame.inner({})
    inner.declared = {part.target.id: frame.scope for part in _walruses(node)}
    parts = [node.key, node.value] if type(node) is ast.DictComp else [node.elt]

    def skipped(undecided: Undecided) -> Undecided:
        machine.depend_on(undecided.unknown)
        for clause in node.generators:
            forget(machine, inner, [clause.target], undecided.unknown)
        forget(machine, inner, parts, undecided.unknown)
        return undecided

    def produce(items: Iterator[Any]) -> Iterator[Any]:
        try:
            for _ in _turns(machine, inner, node.generators, items):
                yield evaluate(machine, inner, parts[0]) if len(parts) == 1 else _items(machine, inner, parts)
        except Undecided as undecided:
            raise skipped(undecided) from None

    try:
        results = produce(iterate(machine, evaluate(machine, frame, node.generators[0].iter)))
    except Undecided as undecided:
        raise skipped(undecided) from None
    if type(node) is ast.GeneratorExp:
        return results
    if type(node) is ast.SetComp:
        return set(keys_of(machine, results))
    return entries(machine, results) if type(node) is ast.DictComp else listed(machine, results)


def _walruses(node: Any) -> list[ast.NamedExpr]:
    if not hasattr(node, "walruses"):
        node.walruses = [part for part in ast.walk(node) if type(part) is ast.NamedExpr]
    return node.walruses  # type: ignore[no-any-return]


def _named(machine: Machine, frame: Frame, node: ast.NamedExpr) -> Any:
    store(machine, frame, node.target.id, value := evaluate(machine, frame, node.value))
    return value


def _field(machine: Machine, frame: Frame, node: ast.FormattedValue) -> str:
    value = evaluate(machine, frame, node.value)
    specification = known(evaluate(machine, frame, node.format_spec)) if node.format_spec else ""
    return formatted(machine, value, specification, chr(node.conversion) if node.conversion > 0 else None)


def _slice(machine: Machine, frame: Frame, node: ast.Slice) -> slice:
    bounds = [part and evaluate(machine, frame, part) for part in (node.lower, node.upper, node.step)]
    return make_slice(machine, *bounds)


def _subscript(machine: Machine, frame: Frame, node: ast.Subscript) -> Any:
    return get_item(machine, evaluate(machine, frame, node.value), evaluate(machine, frame, node.slice))


def mangled(frame: Frame, name: str) -> str:
    """Python's name for a private attribute."""
    if name[:2] == "__" and name[-2:] != "__" and frame.owner:
        return f"_{frame.owner.name.lstrip('_')}{name}"
    return name


def _attribute(machine: Machine, frame: Frame, node: ast.Attribute) -> Any:
    owner = evaluate(machine, frame, node.value)
    around, frame.node = frame.node, node
    value = get_attribute(machine, owner, mangled(frame, node.attr))
    frame.node = around
    return value


_RULES: dict[type, Callable[[Machine, Frame, Any], Any]] = {
    ast.Attribute: _attribute,
    ast.Call: _call,
    ast.Subscript: _subscript,
    ast.Slice: _slice,
    ast.Tuple: lambda machine, frame, node: tuple(_items(machine, frame, node.elts)),
    ast.List: lambda machine, frame, node: _items(machine, frame, node.elts),
    ast.Set: lambda machine, frame, node: set(keys_of(machine, _items(machine, frame, node.elts))),
    ast.Dict: _dict,
    ast.BoolOp: _boolean,
    ast.IfExp: _conditional,
    ast.BinOp: _binary,
    ast.UnaryOp: _unary,
    ast.Compare: _compare,
    ast.Lambda: make_function,
    ast.NamedExpr: _named,
    ast.JoinedStr: lambda machine, frame, node: joined(machine, "", [*map(known, _items(machine, frame, node.values))]),
    ast.FormattedValue: _field,
    **dict.fromkeys([ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp], _comprehension),
}


def assign(machine: Machine, frame: Frame, target: Any, value: Any) -> None:
    """`ABSENT` deletes."""
    kind = type(target)
    if kind is ast.Name:
        store(machine, frame, target.id, value)
    elif kind is ast.Attribute:
        set_attribute(machine, evaluate(machine, frame, target.value), mangled(frame, target.attr), value)
    elif kind is ast.Subscript:
        set_item(machine, evaluate(machine, frame, target.value), evaluate(machine, frame, target.slice), value)
    elif kind is ast.Starred:
        assign(machine, frame, target.value, value)
    else:
        try:
            items = [ABSENT] * len(target.elts) if value is ABSENT else _unpacked(machine, target.elts, value)
        except Undecided as undecided:
            items = [undecided.unknown] * len(target.elts)
        for part, item in zip(target.elts, items):
            assign(machine, frame, part, item)


def _unpacked(machine: Machine, targets: list[ast.expr], value: Any) -> list[Any]:
    count = len(targets)
    star = next((index for index, target in enumerate(targets) if type(target) is ast.Starred), None)
    items = list(islice(iterate(machine, value), count + 1)) if star is None else listed(machine, value)
    if len(items) < count - (star is not None):
        raise ValueError(f"not enough values to unpack (expected {count - (star is not None)}, got {len(items)})")
    if star is not None:
        end = len(items) - (count - star - 1)
        return [*items[:star], items[star:end], *items[end:]]
    if len(items) > count:
        raise ValueError(f"too many values to unpack (expected {count})")
    return items
