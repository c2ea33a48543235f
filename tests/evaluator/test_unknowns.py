"""What a check makes of code that it cannot follow, and what a build does."""

from textwrap import indent

import pytest

import ndscript
from ndscript.frontend.evaluator.protocols import EvaluationError
from ndscript.frontend.evaluator.values import Unknown

# `flag` is unknown. Each body leaves `kept` as it was, and makes `lost` unknown.
BODIES = {
    "a variable": "lost = 1\nif flag:\n    lost = 2",
    "a list under another name": "lost = alias = []\nfor _ in flag:\n    alias.append(1)",
    "an item": "lost = {}\nlost[flag] = 1",
    "an attribute": "box = Box()\nif flag:\n    box.size = 2\nlost = box.size",
    "an attribute that a method sets": "box = Box()\nif flag:\n    box.grow()\nlost = box.size",
    "an object that is passed on": "box = Box()\nflag(box)\nlost = box.other",
    "an early return": "def f():\n    if flag:\n        return 1\n    return 2\nlost = f()",
    "an early break": "lost = 0\nfor n in range(3):\n    if flag:\n        break\n    lost += 1",
    "a handler": "try:\n    flag()\n    lost = 1\nexcept ValueError:\n    lost = 2",
    "a comprehension": "lost = [n for n in range(3) if flag]",
    "a comparison": "lost = [flag] == [1]",
    "the length of a container": "layers = nn.ModuleList()\nif flag:\n    layers.append(nn.ReLU())\nlost = len(layers)",
    "a guard that only raises": "kept = 0\nif flag:\n    raise ValueError\nelse:\n    kept = 1\nlost = flag + 1",
}
BOX = """\
from nowhere import flag
from torch import nn
class Box:
    def __init__(self):
        self.size = 1
    def grow(self):
        self.size += 1
"""


@pytest.mark.parametrize("name", BODIES)
def test_what_skipped_code_may_change_is_unknown(name, evaluate):
    kept, lost = evaluate(
        f"{BOX}def run():\n    kept = 1\n{indent(BODIES[name], '    ')}\n    return kept, lost", "run()"
    )
    assert kept == 1
    assert isinstance(lost, Unknown)


@pytest.mark.parametrize(
    "body", ["pass", "def __init__(self, size):\n        super().__init__(size)\n        self.act = nn.ReLU()"]
)
def test_an_unknown_base_may_take_any_arguments(body, evaluate):
    assert isinstance(evaluate(f"{BOX}class Net(flag, nn.Module):\n    {body}\n", "Net(3).size"), Unknown)


def test_a_class_with_an_unknown_decorator_is_checked_but_not_built(evaluate):
    text = f"{BOX}@flag\nclass Wrapped(Box):\n    pass\n"
    assert evaluate(text, "Wrapped().size") == 1
    with pytest.raises(EvaluationError):
        evaluate(text, "Wrapped()", is_building=True)


def test_a_build_names_the_line_that_depends_on_the_unknown(evaluate):
    text = "from nowhere import flag\ndef run():\n    size = flag + 1\n    if size:\n        pass\n"
    with pytest.raises(EvaluationError) as caught:
        evaluate(text, "run()", is_building=True)
    diagnostic = caught.value.diagnostic
    assert (diagnostic.code, diagnostic.line, caught.value.is_certain) == ("not-constant", 4, False)
    assert "nowhere" in diagnostic.message


@pytest.mark.parametrize(
    ("line", "codes"),
    [
        ("self.layer = nn.Linear(width, 2, biass=False)", ["constructor-error"]),
        ("self.layer = self.missing", ["constructor-error"]),
        ("assert width > 0 and not options", []),
        ("self.layer = nn.Linear(*width, **options)", []),
        ("raise NotImplementedError", []),
    ],
)
def test_a_class_alone_has_only_certain_errors(line, codes):
    text = (
        "from torch import nn\nclass Net(nn.Module):\n    def __init__(self, width=0, **options):\n"
        f"        super().__init__()\n        {line}\n    def forward(self, x):\n        return x\n"
    )
    assert [item.code for item in ndscript.check(text, functions=["Net"])] == codes
