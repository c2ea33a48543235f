"""The evaluator's language is Python's."""

from pathlib import Path

import pytest

_PARTS = Path(__file__).with_name("programs.txt").read_text(encoding="utf-8").split("\n## ")[1:]
PROGRAMS = dict(part.split("\n", 1) for part in _PARTS)


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_gives_what_python_gives(name, evaluate):
    variables = {"__name__": __name__}
    exec(PROGRAMS[name], variables)
    assert repr(evaluate(PROGRAMS[name], is_building=True)) == repr(variables["result"])


def test_only_what_is_needed_runs(evaluate):
    assert evaluate("while True:\n    pass\nbroken = 1 / 0\nresult = 3\n") == 3


def test_a_package_is_followed_as_text(evaluate, tmp_path):
    files = {
        "__init__.py": "from .sizes import *\nfrom . import table\n",
        "sizes.py": "__all__ = ['WIDTH']\nWIDTH, HIDDEN = 4, 5\n",
        "table.py": "KINDS = {}\ndef register(make):\n    KINDS[make.__name__] = make\n    return make\n",
        "kinds.py": "from .table import register\n@register\ndef wide():\n    return 9\n",
        "main.py": "import pack\nresult = pack.WIDTH, hasattr(pack, 'HIDDEN'), pack.table.KINDS['wide']()\n",
    }
    (tmp_path / "pack").mkdir()
    for name, text in files.items():
        (tmp_path / "pack" / name).write_text(text)
    assert evaluate(files["main.py"], path=tmp_path / "pack" / "main.py") == (4, False, 9)
