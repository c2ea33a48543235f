"""The commands in `.pre-commit-hooks.yaml`, called as pre-commit calls them: with the names of the files."""

import re
from pathlib import Path

import pytest

HOOKS = (Path(__file__).parents[2] / ".pre-commit-hooks.yaml").read_text(encoding="utf-8")
ENTRIES = dict(re.findall(r"^- id: (\S+)$.*?^  entry: ndscript (.*?)$", HOOKS, re.MULTILINE | re.DOTALL))


@pytest.mark.parametrize(
    ("hook", "decorator", "status"),
    [
        ("ndscript", "", 0),
        ("ndscript", "@torch.jit.script\n", 1),
        ("ndscript-scripts", "", 1),
        ("ndscript-eager", "import torch\n", 1),
    ],
)
def test_a_hook_fails_on_what_it_covers(cli, write, hook, decorator, status):
    faulty = write("faulty.py", f"{decorator}def f():\n    return torch.ones(2) + torch.ones(3)\n")
    assert cli(*ENTRIES[hook].split(), write("fine.py", "def f(x):\n    return x\n"), faulty).status == status
