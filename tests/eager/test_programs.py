"""Eager mode. In `programs.md`, `# error: CODE` marks each line that must be reported, and no other may be."""

import re
from pathlib import Path

import pytest

import ndscript

HEADER = "import contextlib, torch, torch.nn as nn, torch.nn.functional as F\n"
SECTIONS = re.findall(
    r"^## (.*?)\n+```python\n(.*?)^```$", Path(__file__).with_name("programs.md").read_text("utf-8"), re.S | re.M
)


@pytest.mark.parametrize("source", [pytest.param(HEADER + text, id=title) for title, text in SECTIONS])
def test_program(source):
    lines = enumerate(source.splitlines(), 1)
    marked = [(number, found[1]) for number, line in lines if (found := re.search(r"# error: ([a-z-]+)", line))]
    found = ndscript.check(source, eager=True)
    assert [(item.line, item.code) for item in found] == marked, found


def test_an_error_in_an_installed_package_is_one_at_the_users_line(tmp_path, monkeypatch):
    (site := tmp_path / "site-packages").mkdir()
    (site / "helpers.py").write_text(
        "def inner(x):\n    return open(x), eval(x)\n\ndef outer(x):\n    return inner(x)\n"
    )
    (main := tmp_path / "main.py").write_text("import helpers\n\ndef f(x):\n    return helpers.outer(x)\n")
    monkeypatch.syspath_prepend(site)
    (found,) = ndscript.check(main.read_text(), main)
    assert (found.file, found.line, found.related[0].span.line) == (str(main), 4, 2)


def test_a_stand_in_for_the_class_of_a_missing_package_is_no_mistake(tmp_path):
    source = """
class Missing:
    def __call__(self):
        raise RuntimeError("install it")

try:
    from a_package_that_is_absent import Invalid, validate
except ImportError:
    Invalid = validate = Missing()

def verify():
    try:
        validate()
    except Invalid:
        raise ValueError("it does not fit")
"""
    (path := tmp_path / "schemas.py").write_text(source)
    assert ndscript.check(path, eager=True) == []
