"""The passes, by the `mir` that they leave, and the verifier that checks it."""

import re
from pathlib import Path

import pytest

import ndscript
from ndscript.cli import main
from ndscript.runtime.mir import flow
from ndscript.runtime.mir.nodes import Block
from ndscript.runtime.passes import pipeline
from tests.optimiser.comparing import eagerly

HEADER = "from typing import List\nimport torch\nfrom torch import Tensor\nfrom jaxtyping import Float32\n"


def cases():
    text = Path(__file__).with_name("passes.md").read_text("utf-8")
    for section in re.split(r"^## ", text, flags=re.MULTILINE)[1:]:
        blocks = dict(re.findall(r"^```(\w+)\n(.*?)^```$", section, re.MULTILINE | re.DOTALL))
        yield pytest.param(blocks["python"], blocks["mir"], id=section.splitlines()[0])


@pytest.mark.parametrize(("source", "expected"), list(cases()))
def test_case(source, expected, tmp_path, capsys):
    (path := tmp_path / "case.py").write_text(HEADER + source)
    assert main(["inspect", "--mir", str(path)]) == 0
    assert "function f(" + capsys.readouterr().out.partition("function f(")[2] == expected


@pytest.mark.parametrize(
    ("damaged", "rule"),
    [
        (lambda operations: operations[1:], "an operand is defined before it"),
        (lambda operations: [operations[0], *operations], "a value is assigned once"),
        (lambda operations: operations[:-1], "one terminator ends a block"),
        (lambda operations: [operations[0], flow.changed(operations[1], blocks=[]), *operations[2:]], "has 2 blocks"),
    ],
)
def test_the_verifier_catches_a_faulty_pass(damaged, rule, monkeypatch):
    def faulty(function):
        return function.with_body(Block(function.body.parameters, damaged(function.body.operations)))

    monkeypatch.setattr(pipeline, "PASSES", (faulty,))
    function = ndscript.compile("def f(n: int):\n    return n + (n // 3 if n > 0 else 7)", native=False).f
    with eagerly(), pytest.raises(ndscript.RunError, match=rule):
        function(1)
