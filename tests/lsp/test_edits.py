"""After any series of edits, the diagnostics and hints are those of a fresh check."""

import random
import re

import pytest

from ndscript.frontend.diagnostics import full
from ndscript.lsp.checking import Policy
from ndscript.lsp.documents import Document

# Each `<a|b>` is a choice that an edit can change. The first ones make a file without errors.
TEMPLATE = """\
from typing import Annotated
import torch
from torch import Tensor, nn
from helpers import <widen|widen, lacking>
WIDTH = <8|7>
TABLE = {"rows": 4}
<|# A comment.>
def project(x: Annotated[Tensor, "[batch, 8]"])<| -> int>:
    y = x @ torch.ones(<WIDTH|7>, <4|5>)<| +|  # ndscript: ignore>
    return y
<|@torch.jit.script>
def classify(x: Annotated[Tensor, "[batch, <8|6>]"]):
    y = <project(x)|project(x, 1)|x|alone(2)|missing>
    return y @ torch.ones(4, 2)

def <alone|renamed>(count: <int|str>):
    total = torch.zeros(3)<|.unsqueeze_(0)>
    <pass|print(missing)|print(globals())|total = total + torch.ones(2)|global WIDTH; WIDTH = 3>
    return total * count

def rows():
    y = torch.ones(<2|TABLE["rows"]>, <3|4>)
    return <y|widen(y)>

def scale(x: <Tensor|int>, by<: int|>):
    return torch.ones(2, by) * x

def scaled():
    y = scale(torch.ones(2, 1), <3|"a">)
    return y

class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Linear(6, <4|5>)
        self.second = nn.Linear(4, 2)

    def forward(self, x: Annotated[Tensor, "[batch, 6]"]):
        y = self.<first|frist>(x)
        return self.second(y)

class Other(<nn.Module|Block|object>):
    def forward(self, x: Tensor):
        <pass|self.frist = x|raise ValueError("frist")>
        return x

def poke(model: Tensor):
    <pass|model.frist = 1|TABLE["rows"] = 5>

<|Block()(torch.ones(1, 5))|rows() @ torch.ones(3, 1)|def project(): pass>
"""
HELPERS = ["def widen(x):\n    return x @ torch.ones(3, 2)\n", "def widen(x):\n    return nothing\n", "widen = 1\n"]
PARTS = [part.split("|") for part in re.split(r"<((?:[^<>]|->)*)(?<!-)>", TEMPLATE)]
CHOICES = [index for index, options in enumerate(PARTS) if len(options) > 1]


def results(document, policy):
    document.check(policy, {})
    hints = sorted((span[1:], text) for span, text in document.hints(1, 1000, {}))
    return [full(item) for item in document.diagnostics], hints


@pytest.mark.parametrize("eager", [True, False])
@pytest.mark.parametrize("seed", range(2))
def test_results_after_edits_are_those_of_a_fresh_check(tmp_path, seed, eager):
    chance, policy, uri = random.Random(seed), Policy(eager=eager), (tmp_path / "model.py").as_uri()
    (tmp_path / "helpers.py").write_text("import torch\n" + HELPERS[0])
    document, taken, skipping, faulty = None, {}, 0, 0
    for version in range(25):
        text = "".join(options[taken.get(index, 0)] for index, options in enumerate(PARTS))
        document = Document(uri, text, version, document)
        assert results(document, policy) == results(Document(uri, text, version), policy), text
        skipping += bool(document.last_check.skipped)
        faulty += bool(document.diagnostics)
        if chance.random() < 0.1:
            (tmp_path / "helpers.py").write_text("import torch\n" + chance.choice(HELPERS))
        elif chance.random() < len(taken) / 5:
            del taken[chance.choice(list(taken))]
        else:
            index = chance.choice(CHOICES)
            taken[index] = chance.randrange(1, len(PARTS[index]))
    assert skipping and faulty


COUPLED = """\
class Reader:
    def __init__(self, size: Optional[int]):
        self.size = size
    def touch(self):
        pass
    def read(self) -> int:
        if self.size is None:
            return 0
        self.touch()
        return self.size

class Unrelated:
    def __init__(self):
        self.size = 1
    def grow(self):
        pass  # here
"""


def test_classes_are_coupled_by_the_names_of_attributes_that_change():
    first = Document("untitled:One", COUPLED, 1)
    assert results(first, Policy())[0] == []
    text = COUPLED.replace("pass  # here", "self.size, _ = 2, 3")
    fresh = results(Document("untitled:One", text, 2), Policy())
    assert fresh[0] and results(Document("untitled:One", text, 2, first), Policy()) == fresh


def test_an_edit_has_only_its_own_group_checked_again():
    text = "def a():\n    return b()\ndef b():\n    return 1\ndef c():\n    return 2\n"
    first = Document("untitled:One", text, 1)
    first.check(Policy(), {})
    second = Document("untitled:One", text.replace("1", "1\n\n"), 2, first)
    second.check(Policy(), {})
    assert second.last_check.skipped == {("def c():\n    return 2\n",)}
