"""Has lark compute the LALR tables of each grammar, and stores them beside it: `make tables`.

Computing them takes a second, too long for every start. Lark's own cache is a pickle in a shared folder, and tied to
its version; these files are plain JSON, the same from any version.
"""

import json
import re
from pathlib import Path
from typing import Any

from lark import Lark
from lark.lexer import Lexer
from lark.parsers.lalr_analysis import Shift

from ndscript.grammar.files import StoredRule, checksum, path_of, read

_WITH_OWN_LEXER = ("script",)  # Their builders get every token, since punctuation has a position too.


class _NoLexer(Lexer):
    """Lark's strict mode, which refuses conflicts in a grammar, needs a further package if it also builds a lexer."""

    def __init__(self, configuration: object) -> None:
        pass

    def lex(self, lexer_state: Any, parser_state: Any) -> Any:
        raise NotImplementedError


def grammar_names() -> list[str]:
    return sorted(path.stem for path in Path(path_of("")).glob("*.lark"))


def tables_of(name: str) -> str:
    """The text of `NAME.json`."""
    has_lexer = name in _WITH_OWN_LEXER
    text = read(f"{name}.lark")
    lark = Lark(text, parser="lalr", lexer=_NoLexer, strict=has_lexer, keep_all_tokens=has_lexer)
    table = lark.parser.parser._parse_table
    named = re.findall(r"(?m)^([A-Z_][A-Z_\d]*)[.:]", text)
    spelling = {each.name: each.pattern.value for each in lark.terminals if each.name not in named}
    rules = {rule: number for number, rule in enumerate(lark.rules)}

    # Lark numbers states in the order of a set. Number them as a walk meets them, so that the file is reproducible.
    order = [table.start_states["start"]]
    numbers = {order[0]: 0}
    groups: dict[str, int] = {}
    rows = []
    for state in order:
        symbols_by_action: dict[int, list[str]] = {}  # a state to go to, or the complement of a rule to reduce by
        actions = {spelling.get(symbol, str(symbol)): action for symbol, action in table.states[state].items()}
        for symbol, (action, target) in sorted(actions.items()):
            if action is Shift and target not in numbers:
                numbers[target] = len(order)
                order.append(target)
            symbols_by_action.setdefault(numbers[target] if action is Shift else ~rules[target], []).append(symbol)
        row = []
        for code, symbols in symbols_by_action.items():
            row += [code, groups.setdefault("\t".join(symbols), len(groups))]
        rows.append(row)

    terminals = [] if has_lexer else sorted(lark.terminals, key=_precedence)
    tables = {
        "checksum": checksum(name),
        "terminals": [[spelling.get(each.name, each.name), each.pattern.to_regexp()] for each in terminals],
        "ignored": [each.pattern.to_regexp() for each in terminals if each.name in lark.ignore_tokens],
        "end": numbers[table.end_states["start"]],
        "rules": [_stored_rule(rule) for rule in rules],
        "groups": list(groups),
        "states": rows,
    }
    return json.dumps(tables, separators=(",", ":")) + "\n"


def _precedence(terminal: Any) -> tuple[int, int, int, str]:
    """The order in which lark's own lexer tries terminals."""
    return -terminal.priority, -terminal.pattern.max_width, -len(terminal.pattern.value), terminal.name


def _stored_rule(rule: Any) -> StoredRule:
    def role(symbol: Any) -> str:
        if symbol.is_term:
            return "-" if symbol.filter_out and not rule.options.keep_all_tokens else "+"
        return "_" if symbol.name.startswith("_") else "+"

    absent = [index for index, is_absent in enumerate(rule.options.empty_indices) if is_absent]
    return StoredRule(rule.origin.name, "".join(map(role, rule.expansion)), rule.alias, absent, rule.options.expand1)


if __name__ == "__main__":
    for grammar in grammar_names():
        Path(path_of(f"{grammar}.json")).write_text(tables_of(grammar), encoding="utf-8")
