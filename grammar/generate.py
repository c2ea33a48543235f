"""Has lark compute the LALR tables of each grammar, and stores them beside it: `make tables`.

Computing them takes a second, too long for every start. Lark's own cache is a pickle in a shared folder, and tied to
its version; these files are plain JSON, the same from any version.
"""

import json
from pathlib import Path
from typing import Any

from lark import Lark
from lark.lexer import Lexer
from lark.parsers.lalr_analysis import Shift

FOLDER = Path(__file__).parent


class _NoLexer(Lexer):
    def __init__(self, configuration: object) -> None:
        pass

    def lex(self, lexer_state: Any, parser_state: Any) -> Any:
        raise NotImplementedError


def tables_of(name: str) -> str:
    """The text of `NAME.json`."""
    text = (FOLDER / f"{name}.lark").read_text(encoding="utf-8")
    lark = Lark(text, parser="lalr", lexer=_NoLexer, strict=True, keep_all_tokens=True, maybe_placeholders=True)
    table = lark.parser.parser._parse_table
    spelling = {terminal.name: terminal.pattern.value for terminal in lark.terminals}
    rules = {rule: number for number, rule in enumerate(lark.rules)}

    # Lark numbers states in the order of a set. Number them as a walk meets them, so that the file is reproducible.
    order = [table.start_states["start"]]
    numbers = {order[0]: 0}
    groups: dict[str, int] = {}
    rows = []
    for state in order:
        actions: dict[int, list[str]] = {}
        for symbol, (action, target) in sorted((spelling.get(s, str(s)), a) for s, a in table.states[state].items()):
            if action is Shift and target not in numbers:
                numbers[target] = len(order)
                order.append(target)
            actions.setdefault(numbers[target] if action is Shift else ~rules[target], []).append(symbol)
        rows.append([[code, groups.setdefault("\t".join(symbols), len(groups))] for code, symbols in actions.items()])

    tables = {
        "end": numbers[table.end_states["start"]],
        "rules": [[rule.origin.name, len(rule.expansion), rule.alias, _absent(rule)] for rule in rules],
        "groups": list(groups),
        "states": rows,
    }
    return json.dumps(tables, separators=(",", ":")) + "\n"


def _absent(rule: Any) -> list[int]:
    return [index for index, is_absent in enumerate(rule.options.empty_indices) if is_absent]


if __name__ == "__main__":
    (FOLDER / "script.json").write_text(tables_of("script"), encoding="utf-8")
