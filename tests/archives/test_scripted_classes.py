"""`@ndscript.script` on the class of a module. Python needs a `torch.nn` to define one, and here an empty one does."""

import importlib
import linecache
import pickle
import sys
from types import ModuleType

import numpy as np
import pytest

import ndscript

HEADER = "import os\nimport ndscript\nfrom torch import nn\n"
SCALE = """
class Scale(nn.Module):
    def __init__(self, factor: float = 2.0):
        super(Scale, self).__init__()
        self.factor = factor

    def forward(self, x):
        return x * self.factor
"""
NET = """
@ndscript.script
class Net(nn.Module):
    def __init__(self, count: int):
        super().__init__()
        self.layers = nn.Sequential(*(Scale() for _ in range(count)), nn.Linear(WIDTH, 1))

    def forward(self, x):
        return self.layers[:-1](x) + WIDTH
"""
WIDTH = "WIDTH = len(os.environ['WORD'])\n"  # Only the running program knows it.
DERIVED = """
class Base(Scale):
    pass

@ndscript.script(optimize=False)
class Net(Base):
    def __init__(self, count: int):
        super().__init__(2.0**count)

    def forward(self, x):
        return super().forward(x) + 3
"""


def nested(text):
    return "def make():\n" + text.replace("\n", "\n    ") + "\n    return Net\n\nNet = make()\n"


PROGRAMS = {
    "at the top": WIDTH + SCALE + NET,
    "with a layer that is defined later": WIDTH + NET + SCALE,
    "with a scripted layer": WIDTH + "@ndscript.script" + SCALE + NET,
    "with a constant that has changed": "WIDTH = 1\nglobals()['WIDTH'] = 3\n" + SCALE + NET,
    "in a function": nested("\n" + WIDTH + SCALE + NET),
    "in a function, with a scripted layer": nested("\n" + WIDTH + "@ndscript.script" + SCALE + NET),
    "in a function, with a layer from outside": WIDTH + SCALE + nested(NET),
    "derived from a scripted class": "@ndscript.script" + SCALE + DERIVED,
}


@pytest.fixture
def run(tmp_path, monkeypatch):
    torch, nn = ModuleType("torch"), ModuleType("torch.nn")
    torch.nn, torch.Tensor, nn.Module = nn, type("Tensor", (), {}), type("Module", (), {})
    monkeypatch.setitem(sys.modules, "torch", torch)
    monkeypatch.setenv("WORD", "abc")
    monkeypatch.syspath_prepend(tmp_path)

    def imported(text):
        (tmp_path / "scripted_net.py").write_text(HEADER + text)
        return importlib.import_module("scripted_net")

    yield imported
    sys.modules.pop("scripted_net", None)


@pytest.mark.parametrize("where", PROGRAMS)
def test_it_builds_models(run, where):
    net = run(PROGRAMS[where]).Net
    assert [net(count)(np.float32([1])).tolist() for count in (1, 3)] == [[5], [11]]


def test_in_the_cells_of_a_notebook(run, monkeypatch):
    scope = {"__name__": "__main__"}
    for number, cell in enumerate([HEADER + WIDTH, SCALE, NET]):
        name = f"cell-{number}"
        monkeypatch.setitem(linecache.cache, name, (len(cell), None, cell.splitlines(keepends=True), name))
        exec(compile(cell, name, "exec"), scope)
    assert scope["Net"](2)(np.float32([1])).tolist() == [7]


def test_pickles(run):
    net = run(PROGRAMS["at the top"]).Net
    assert pickle.loads(pickle.dumps(net)) is net
    assert pickle.loads(pickle.dumps(net(1))).state_dict()["layers.1.weight"].shape == (1, 3)


def test_an_error_is_raised_where_the_class_is_defined(run):
    with pytest.raises(ndscript.CheckError, match="factr"):
        run("@ndscript.script" + SCALE.replace("x * self.factor", "x * self.factr"))
