"""Imports are followed as text, from a real file."""

import os

import pytest

import ndscript

TWICE = "open('executed', 'w')\n\n\ndef twice(n: int) -> int:\n    return 2 * n\n"
# The import, the call, and the other files. Each `main()` gives 8.
PROJECTS = {
    "neighbour": ("from lib import twice", "twice(4)", {"lib.py": TWICE}),
    "module": ("import lib", "lib.twice(4)", {"lib.py": TWICE}),
    "aliases": ("import lib as l\ndouble = l.twice", "double(n=4)", {"lib.py": TWICE}),
    "submodule": ("import pkg.a.lib", "pkg.a.lib.twice(4)", {"pkg/__init__.py": "", "pkg/a/lib.py": TWICE}),
    "re-export": (
        "from pkg import twice",
        "twice(4)",
        {"pkg/__init__.py": "from .lib import twice", "pkg/lib.py": TWICE},
    ),
    "own submodule": (
        "from pkg import lib",
        "lib.twice(4)",
        {"pkg/__init__.py": "from . import lib", "pkg/lib.py": TWICE},
    ),
    "two dots": (
        "from pkg.a.b import twice",
        "twice(4)",
        {"pkg/__init__.py": "", "pkg/a/__init__.py": "", "pkg/a/b.py": "from ..lib import twice", "pkg/lib.py": TWICE},
    ),
    "star": ("from lib import *", "twice(4)", {"lib.py": TWICE}),
    "stars in a circle": (
        "from a import *",
        "twice(4)",
        {"a.py": "from b import *", "b.py": f"from a import *\n{TWICE}"},
    ),
    "star leaves the rest": (
        "from lib import *",
        "abs(-8)",
        {"lib.py": "__all__ = []\ndef abs(n: int):\n    return 0"},
    ),
    "star of math": ("from math import *", "floor(sqrt(65.0))", {}),
    "guarded": (
        "try:\n    from lib import twice\nexcept ImportError:\n    twice = None",
        "twice(4)",
        {"lib.py": TWICE},
    ),
    "constant": ("from lib import SIZE", "SIZE", {"lib.py": "BASE = 2\nSIZE = BASE ** 3"}),
    "class, enum and alias": (
        "from lib import Box, Mode, Sizes\ndef first(xs: Sizes) -> int:\n    return xs[0]",
        "Box(first([3])).n + Mode.A.value",
        {
            "lib.py": "import enum\nSizes = list[int]\nclass Mode(enum.Enum):\n    A = 5\n"
            "class Box:\n    def __init__(self, n: int):\n        self.n = n\n"
        },
    ),
    "functions in a circle": (
        "import lib\ndef half(n: int) -> int:\n    return n // 2",
        "lib.f(16)",
        {"lib.py": "from script import half\ndef f(n: int) -> int:\n    return half(n)"},
    ),
    "built-in torch wins": ("import torch", "int(torch.ones(8).sum())", {"torch.py": "def ones(n):\n    return n"}),
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")


def script(folder, above, call):
    source = f"{above}\n\ndef main() -> int:\n    return {call}\n"
    write(folder, {"script.py": source})
    return source, folder / "script.py"


@pytest.mark.parametrize("name", PROJECTS)
def test_import(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    above, call, files = PROJECTS[name]
    write(tmp_path, files)
    assert ndscript.compile(*script(tmp_path, above, call), functions=["main"]).main() == 8
    assert not (tmp_path / "executed").exists()


def test_an_import_inside_a_function(tmp_path):
    source = "def main() -> int:\n    from lib import twice\n    return twice(4)\n"
    write(tmp_path, {"lib.py": TWICE, "script.py": source})
    assert ndscript.compile(source, tmp_path / "script.py").main() == 8


@pytest.mark.parametrize(
    ("text", "code"),
    [("def twice(n: int) -> int:\n    return m\n", "undefined-name"), ("def twice(n):\n    )\n", "syntax-error")],
)
def test_a_diagnostic_names_its_own_file(tmp_path, text, code):
    write(tmp_path, {"lib.py": text})
    (found,) = ndscript.check(*script(tmp_path, "from lib import twice", "twice(4)"))
    assert (found.code, os.path.basename(found.file), found.line) == (code, "lib.py", 2)


def test_a_run_error_names_both_files(tmp_path):
    write(tmp_path, {"lib.py": "def twice(n: int) -> int:\n    return n // 0\n"})
    with pytest.raises(ndscript.RunError, match=r"(?s)ZeroDivisionError.*lib\.py:2.*n // 0.*script\.py:4.*twice\(4\)"):
        ndscript.compile(*script(tmp_path, "from lib import twice", "twice(4)")).main()


def test_a_changed_file_is_read_again(tmp_path):
    given = script(tmp_path, "from lib import SIZE", "SIZE")
    for size in (1, 20):
        write(tmp_path, {"lib.py": f"SIZE = {size}"})
        assert ndscript.compile(*given).main() == size


def test_a_name_that_only_a_circle_defines(tmp_path):
    write(tmp_path, {"a.py": "from b import f", "b.py": "from a import f"})
    assert [found.code for found in ndscript.check(*script(tmp_path, "from a import f", "f()"))] == [
        "unresolved-import"
    ]


def test_text_without_a_file_imports_nothing(tmp_path, monkeypatch):
    write(tmp_path, {"lib.py": TWICE})
    monkeypatch.syspath_prepend(tmp_path)
    source, _ = script(tmp_path, "from lib import twice", "twice(4)")
    assert [found.code for found in ndscript.check(source)] == ["unresolved-import"]


def test_a_library_full_of_errors_is_not_reported_whole(tmp_path):
    chain = "".join(f"def f{i}() -> int:\n    return f{i + 1}() + missing\n" for i in range(500))
    write(tmp_path, {"lib.py": chain})
    assert 20 < len(ndscript.check(*script(tmp_path, "from lib import f0", "f0()"))) < 100
