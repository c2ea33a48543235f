"""The scripts in `cases/`.

A line that ends in `# error: CODE` or `# reveals: TEXT` must get just that, and every other line nothing. Where a line
has a `fix: CODE`, the script must be clean once that takes its place.
"""

import re
from pathlib import Path

import pytest

import ndscript

HEADER = """\
from typing import Annotated, reveal_type
import torch.nn.functional as F
from jaxtyping import Bool, Float, Float32, Int, UInt8
"""


def cases():
    for path in sorted(Path(__file__).with_name("cases").glob("*.md")):
        for title, script in re.findall(r"^## (.*?)\n.*?```python\n(.*?)```", path.read_text("utf-8"), re.M | re.S):
            yield pytest.param(HEADER + script, id=f"{path.stem}: {title}")


@pytest.mark.parametrize("source", list(cases()))
def test_case(source):
    marks = (re.search(r"# (error|reveals): ([^;]*)", line) for line in source.splitlines())
    expected = [(number, mark[2]) for number, mark in enumerate(marks, 1) if mark]
    diagnostics = ndscript.check(source)
    found = [
        (one.line, one.message.partition(" is ")[2] if one.code == "revealed-type" else one.code) for one in diagnostics
    ]
    assert sorted(found) == expected, diagnostics
    if " fix: " in source:
        assert ndscript.check(re.sub(r"\S.* fix: ", "", source)) == []
