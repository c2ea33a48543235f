"""Parses by the LALR tables that lark has computed and `generate.py` has stored.

The loop does the job of lark's `ParserState.feed_token` in less time, since a state is its own row of the table, and a
whole line of tokens is one call.
"""

import json
import os
from collections.abc import Callable, Iterable
from typing import Any

from ndscript.grammar.files import StoredRule, checksum, path_of, read

Builder = Callable[[list[Any]], Any]
# For each symbol that may come next, the state to shift to, or a reduction: its builder, size and origin.
State = dict[str, Any]
END = "$END"


class UnexpectedTokenError(Exception):
    pass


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

    def __init__(self, name: str, builder_of: Callable[[StoredRule], Builder | None]) -> None:
        """A rule without a builder stands for its only child."""
        stored = _stored(name)
        self.terminals: list[list[str]] = stored["terminals"]  # type and pattern, in the order to try them
        self.ignored: list[str] = stored["ignored"]
        rules = [(builder_of(rule), len(rule.roles), rule.origin) for rule in map(StoredRule._make, stored["rules"])]
        groups = [group.split("\t") for group in stored["groups"]]
        self.states: list[State] = [{} for _ in stored["states"]]
        for state, row in zip(self.states, stored["states"]):
            for code, group in zip(row[::2], row[1::2]):
                action = self.states[code] if code >= 0 else rules[~code]
                for symbol in groups[group]:
                    state[symbol] = action
        self.states[stored["end"]][END] = {}


class Parser:
    """For one text."""

    def __init__(self, tables: Tables) -> None:
        self.stack = tables.states[:1]
        self.values: list[Any] = []  # Once `END` has been fed, the first is the result.

    def feed(self, tokens: Iterable[Any]) -> None:
        """Raises `UnexpectedTokenError`."""
        stack, values = self.stack, self.values
        state = stack[-1]
        for token in tokens:
            kind = token.type
            action = state.get(kind)
            while type(action) is tuple:
                build, size, origin = action
                if size == 1:
                    if build:
                        values[-1] = build([values[-1]])
                    state = stack[-1] = stack[-2][origin]
                elif size:
                    children = values[-size:]
                    del values[1 - size :], stack[1 - size :]
                    values[-1] = build(children)
                    state = stack[-1] = stack[-2][origin]
                else:
                    values.append(build([]))
                    stack.append(state := state[origin])
                action = state.get(kind)
            if action is None:
                raise UnexpectedTokenError
            stack.append(state := action)
            values.append(token)


def advance(stack: list[State], kind: str) -> bool:
    """Moves a stack of states over one token, building nothing. If the token does not fit, leaves it as it was."""
    kept = len(stack)
    pushed: list[State] = []
    while type(action := (pushed[-1] if pushed else stack[kept - 1]).get(kind)) is tuple:
        _, size, origin = action
        kept -= max(size - len(pushed), 0)
        del pushed[max(len(pushed) - size, 0) :]
        pushed.append((pushed[-1] if pushed else stack[kept - 1])[origin])
    if action is not None:
        stack[kept:] = [*pushed, action]
    return action is not None
