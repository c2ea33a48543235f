"""The patterns of a `match` statement."""

from __future__ import annotations

import ast
from typing import Any

from ndscript.frontend.evaluator.attributes import attribute_or
from ndscript.frontend.evaluator.classes import is_instance
from ndscript.frontend.evaluator.expressions import evaluate
from ndscript.frontend.evaluator.internals import ABSENT
from ndscript.frontend.evaluator.machine import Frame, Machine
from ndscript.frontend.evaluator.operations import as_key, entries, known, listed, plain
from ndscript.frontend.evaluator.operators import same
from ndscript.frontend.evaluator.variables import store


def matches(machine: Machine, frame: Frame, pattern: ast.pattern, value: Any) -> bool:
    def each(patterns: list[ast.pattern], items: list[Any]) -> bool:
        return all(item is not ABSENT and matches(machine, frame, part, item) for part, item in zip(patterns, items))

    machine.step()
    match pattern:
        case ast.MatchValue(expected):
            return same(machine, value, evaluate(machine, frame, expected))
        case ast.MatchSingleton(constant):
            return known(value) is constant
        case ast.MatchOr(options):
            return any(matches(machine, frame, option, value) for option in options)
        case ast.MatchAs(inner, name) if inner is None or matches(machine, frame, inner, value):
            if name:
                store(machine, frame, name, value)
            return True
        case ast.MatchStar(name):
            return matches(machine, frame, ast.MatchAs(None, name), value)
        case ast.MatchSequence(parts) if isinstance(known(plain(value)), list | tuple | range):
            items = listed(machine, value)
            star = next((index for index, part in enumerate(parts) if isinstance(part, ast.MatchStar)), None)
            if star is not None and (end := len(items) - len(parts) + star + 1) >= star:
                items[star:end] = [items[star:end]]
            return len(items) == len(parts) and each(parts, items)
        case ast.MatchMapping(keys, parts, rest) if isinstance(known(plain(value)), dict):
            left = entries(machine, value)
            items = [left.pop(as_key(machine, evaluate(machine, frame, key)), ABSENT) for key in keys]
            return each([*parts, ast.MatchAs(None, rest)], [*items, left])
        case ast.MatchClass(cls, parts, names, named) if is_instance(
            machine, value, kind := evaluate(machine, frame, cls)
        ):
            if type(kind) is type:
                items = [value] * len(parts)
            else:
                order = known(attribute_or(machine, kind, "__match_args__", ()))
                if len(order) < len(parts):
                    raise TypeError("the class accepts fewer positional sub-patterns")
                items = [attribute_or(machine, value, name, ABSENT) for name in order[: len(parts)]]
            return each(parts + named, items + [attribute_or(machine, value, name, ABSENT) for name in names])
    return False
