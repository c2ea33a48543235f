"""Runs lark's LALR parser on the tables that `generate.py` stored."""

import json
import os
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from lark.parsers.lalr_analysis import IntParseTable, Reduce, Shift
from lark.parsers.lalr_parser_state import ParseConf, ParserState

from ndscript.grammar.files import StoredRule, checksum, path_of, read

Builder = Callable[[list[Any]], Any]


class _Rule:
    """What lark's parser reads of a rule. Lark's own class hashes in Python, once for each reduction."""

    __slots__ = ("expansion", "origin")

    def __init__(self, stored: StoredRule) -> None:
        self.origin = SimpleNamespace(name=stored.origin)
        self.expansion = stored.roles


def _stored(name: str) -> Any:
    """While a grammar is being edited its tables are computed at each start: slow, but never stale."""
    if os.path.exists(path_of(f"{name}.json")):
        stored = json.loads(read(f"{name}.json"))
        if stored["checksum"] == checksum(name):
            return stored
    from ndscript.grammar.generate import tables_of

    return json.loads(tables_of(name))


class Tables:
    """A grammar, ready to parse. The type of a token that the grammar writes in quotes is its own text."""

    def __init__(self, name: str, builder_of: Callable[[StoredRule], Builder]) -> None:
        stored = _stored(name)
        self.terminals: list[list[str]] = stored["terminals"]  # type and pattern, in the order to try them
        self.ignored: list[str] = stored["ignored"]
        callbacks: dict[Any, Builder] = {
            _Rule(rule): builder_of(rule) for rule in map(StoredRule._make, stored["rules"])
        }
        rules = list(callbacks)
        groups = [group.split("\t") for group in stored["groups"]]
        self.states: dict[int, dict[str, Any]] = {}
        for number, row in enumerate(stored["states"]):
            actions = self.states[number] = {}
            for code, group in zip(row[::2], row[1::2]):
                action = (Shift, code) if code >= 0 else (Reduce, rules[~code])
                for symbol in groups[group]:
                    actions[symbol] = action
        table = IntParseTable(self.states, {"start": 0}, {"start": stored["end"]})  # type: ignore[no-untyped-call]
        self._configuration = ParseConf(table, callbacks, "start")

    def start(self) -> Any:
        """A parser of its own for one text, to be given tokens through `feed_token`."""
        return ParserState(self._configuration, None)  # type: ignore[arg-type]

    def advance(self, stack: list[int], kind: str) -> bool:
        """Moves a stack of states over one token, building nothing. If the token does not fit, leaves it as it was."""
        states = self.states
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
            if pushed[-1] == self._configuration.end_state:
                return True
        return False
