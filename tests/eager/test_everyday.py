"""In `everyday.md`, each line marked `# error` must be reported, and no other may be."""

import pytest

import ndscript
from tests.eager.everyday import PROGRAMS


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.title)
def test_program(program, tmp_path):
    found = ndscript.check(program.source, program.write(tmp_path), eager=True)
    assert {item.line for item in found} == program.lines("error"), found
