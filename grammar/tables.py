"""Runs lark's LALR parser on the tables that `generate.py` stored."""

import json
from collections.abc import Callable, Mapping
from operator import itemgetter
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from lark.parsers.lalr_analysis import IntParseTable, Reduce, Shift
from lark.parsers.lalr_parser_state import ParseConf, ParserState

Builder = Callable[[list[Any]], Any]


class _Rule:
    """What lark's parser reads of a rule. Lark's own class hashes in Python, once for each reduction."""

    __slots__ = ("expansion", "origin")

    def __init__(self, origin: str, size: int) -> None:
        self.origin = SimpleNamespace(name=origin)
        self.expansion = range(size)


class Tables:
    """A grammar whose tokens the caller supplies. A keyword or a sign has its own text as its type."""

    def __init__(self, name: str, builders: Mapping[str, Builder]) -> None:
        stored = json.loads(Path(__file__).with_name(f"{name}.json").read_bytes())
        callbacks: dict[Any, Builder] = {}
        for origin, size, alias, absent in stored["rules"]:
            builder = builders[alias] if alias else itemgetter(0)
            callbacks[_Rule(origin, size)] = _with_placeholders(builder, absent) if absent else builder
        rules = list(callbacks)
        groups = [group.split("\t") for group in stored["groups"]]
        states: dict[int, dict[str, Any]] = {}
        for number, row in enumerate(stored["states"]):
            actions = states[number] = {}
            for code, group in row:
                action = (Shift, code) if code >= 0 else (Reduce, rules[~code])
                for symbol in groups[group]:
                    actions[symbol] = action
        table = IntParseTable(states, {"start": 0}, {"start": stored["end"]})  # type: ignore[no-untyped-call]
        self._configuration = ParseConf(table, callbacks, "start")

    def start(self) -> Any:
        """A parser of its own for one text, to be given tokens through `feed_token`."""
        return ParserState(self._configuration, None)  # type: ignore[arg-type]

    def advance(self, stack: list[int], kind: str) -> bool:
        """Moves a stack of states over one token, building nothing. If the token does not fit, leaves it as it was."""
        states = self._configuration.states
        kept = len(stack)
        pushed: list[int] = []
        while entry := states[pushed[-1] if pushed else stack[kept - 1]].get(kind):
            action, target = entry
            if action is Shift:
                stack[kept:] = [*pushed, target]
                return True
            size = len(target.expansion)
            kept -= max(size - len(pushed), 0)
            del pushed[max(len(pushed) - size, 0) :]
            pushed.append(states[pushed[-1] if pushed else stack[kept - 1]][target.origin.name][1])
        return False


def _with_placeholders(builder: Builder, absent: list[int]) -> Builder:
    def build(children: list[Any]) -> Any:
        for index in absent:
            children.insert(index, None)
        return builder(children)

    return build
