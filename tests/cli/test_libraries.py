import json
import sys

import pytest

LIBRARY = """
import ndscript

print("loading")
lab = ndscript.Library("lab")
lab.operator("twice(int n) -> int")(lambda n: 2 * n)
"""


@pytest.fixture
def module(write, request):
    """Python remembers what it has imported, so each test has a module of its own."""
    name = f"library_{abs(hash(request.node.name))}"
    write(f"{name}.py", LIBRARY)
    write("a.py", "def main(n: int):\n    return torch.ops.lab.twice(n)\n")
    yield name
    sys.modules.pop(name, None)


@pytest.mark.parametrize("suffix", ["", ".py"])
def test_every_command_takes_a_library(cli, module, write, suffix):
    option = ("--library", f"{module}{suffix}:lab")
    write("b.py", "def main():\n    return torch.ops.lab.twice('a')\n")
    checked = cli("check", "a.py", "b.py", "--jobs", "2", "--output-format", "json", *option)
    assert [(found["file"], found["code"]) for found in json.loads(checked.out)] == [("b.py", "argument-type")]
    assert cli("run", "a.py", "21", *option).out == "42\n"
    assert cli("inspect", "a.py", *option).out == "def main(n: int) -> int\n"
    assert cli("check", "a.py").status == 1


@pytest.mark.parametrize(
    ("reference", "cause"),
    [
        ("{}", "takes MODULE:NAME"),
        ("{}_missing:lab", "No module named"),
        ("{}_missing.py:lab", "no such file"),
        ("{}:other", "no attribute 'other'"),
        ("{}:ndscript", "not an `ndscript.Library`"),
        ("broken:lab", "ZeroDivisionError"),
    ],
)
def test_an_unusable_library_is_named(cli, module, write, reference, cause):
    write("broken.py", "1 / 0")
    done = cli("check", "a.py", "--library", reference.format(module))
    assert done.status == 2
    assert cause in done.err
