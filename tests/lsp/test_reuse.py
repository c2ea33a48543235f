import ast
from pathlib import Path

import pytest

from ndscript.lsp.analysis import reuse_syntax
from ndscript.unit import module_of

ROOT = Path(__file__).parents[2]
FILES = ["frontend/checker/calls.py", "runtime/extension/operators.py", "tests/syntax/accepted.txt"]


def dumped(module):
    parsed = [piece.parsed for piece in module.pieces if isinstance(piece.parsed, list)]
    return [ast.dump(statement, include_attributes=True) for statements in parsed for statement in statements]


@pytest.mark.parametrize("file", FILES)
def test_syntax_that_has_moved_is_what_parsing_would_give(file):
    text = (ROOT / file).read_text(encoding="utf-8")
    earlier, moved, fresh = (module_of(head + text, "<edited>") for head in ("", "first = 1\n\n", "first = 1\n\n"))
    dumped(earlier)
    reuse_syntax(moved, earlier, may_move=True)
    assert moved.pieces[2].parsed is earlier.pieces[1].parsed
    assert dumped(moved) == dumped(fresh)
