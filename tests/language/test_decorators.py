"""A decorator is passed over only if that changes nothing. Each case of `decorators.txt` defines one, named `mark`."""

import importlib
import re
import sys
from pathlib import Path

import pytest

import ndscript

PARTS = re.split(r"(?m)^=== (.*)\n", Path(__file__).with_name("decorators.txt").read_text(encoding="utf-8"))
CASES = {title: f"import functools\n{text}" for title, text in zip(PARTS[1::2], PARTS[2::2])}
CODES = {"passes": [], "adds": ["ignored-decorator"], "changes": ["unsupported-decorator"]}
FUNCTION = "def advance(n: int, step: int = 1) -> int:\n    return n + step\n"
CALLER = "def main() -> int:\n    return advance(3)\n"
METHOD = """
class Walker:
    @staticmethod
    @mark
    def advance(n: int, step: int = 1) -> int:
        return n + step

def main() -> int:
    return Walker.advance(3)
"""
CLASS = """
@mark
class Walker:
    def advance(self, n: int) -> int:
        return n + 1

def main() -> int:
    return Walker().advance(3)
"""
every_case = pytest.mark.parametrize("title", CASES)


def assert_judged(verdict, source, filename="<script>"):
    assert [item.code for item in ndscript.check(source, filename, functions=["main"])] == CODES[verdict]
    if verdict != "changes":
        assert ndscript.compile(source, filename, functions=["main"]).main() == 4


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Imports a text as a module, beside the module `marks`."""

    def run(marks, text):
        (tmp_path / "marks.py").write_text(marks)
        (tmp_path / "marked.py").write_text(f"import ndscript\n{text}")
        return importlib.import_module("marked")

    monkeypatch.syspath_prepend(tmp_path)
    yield run
    for name in ("marks", "marked"):
        sys.modules.pop(name, None)


@every_case
@pytest.mark.parametrize("use", [f"@mark\n{FUNCTION}{CALLER}", METHOD], ids=["function", "method"])
def test_in_the_same_file(title, use):
    assert_judged(title.partition(":")[0], CASES[title] + use)


@every_case
def test_imported(title, tmp_path):
    (tmp_path / "marks.py").write_text(CASES[title])
    (path := tmp_path / "main.py").write_text(source := f"import marks\n@marks.mark\n{FUNCTION}{CALLER}")
    assert_judged(title.partition(":")[0], source, path)


@every_case
@pytest.mark.parametrize(
    "use",
    [
        f"@ndscript.script\n@mark\n{FUNCTION}main = lambda: advance(3)",
        f"@mark\n{FUNCTION}@ndscript.script\n{CALLER}",
        f"@mark\n@ndscript.script\n{FUNCTION}@ndscript.script\n{CALLER}",
        f"{FUNCTION}main = functools.partial(ndscript.script(mark(advance)), 3)",
    ],
    ids=["scripted", "called", "above the script", "applied by a call"],
)
@pytest.mark.parametrize("is_imported", [False, True])
def test_under_the_script_decorator(title, use, is_imported, load):
    marks = "import functools\nfrom marks import mark\n" if is_imported else CASES[title]
    try:
        got = load(CASES[title], marks + use).main()
    except ndscript.CheckError:
        assert not title.startswith("passes")
        return
    python = {}
    exec(f"{CASES[title]}@mark\n{FUNCTION}", python)
    assert got == python["advance"](3)


@pytest.mark.parametrize(
    ("verdict", "body"),
    [
        ("passes", "CLASSES[cls.__name__] = cls\n    cls.registered = True\n    return cls"),
        ("changes", "cls.advance = lambda self, n: 0\n    return cls"),
        ("changes", "cls.__eq__ = lambda self, other: True\n    return cls"),
        ("changes", "for name in ['advance']:\n        setattr(cls, name, None)\n    return cls"),
        ("changes", "patch(cls)\n    return cls"),
        ("changes", "class Derived(cls):\n        pass\n    return Derived"),
        ("changes", "only = cls()\n    return lambda: only"),
    ],
)
def test_on_a_class(verdict, body):
    assert_judged(verdict, f"CLASSES = {{}}\ndef patch(cls):\n    del cls.advance\ndef mark(cls):\n    {body}\n{CLASS}")


def test_a_decorator_is_the_one_that_its_name_meant_at_the_time():
    later = "def mark(f):\n    return f\n"
    assert_judged("changes", f"{CASES['changes: the result']}@mark\n{FUNCTION}{later}{CALLER}")


def test_decorators_that_go_round_in_a_circle_are_refused():
    circle = "def mark(f):\n    return other(mark(f)) if f.x else other(f)\n@mark\ndef other(f):\n    return mark(f)\n"
    assert_judged("changes", f"{circle}@mark\n{FUNCTION}{CALLER}")
