"""A built model, as the host sees it."""

import copy
import dataclasses
import pickle
from types import SimpleNamespace

import numpy as np
import pytest

import ndscript

SOURCE = """
import dataclasses
from typing import Final
import torch
from torch import nn

@dataclasses.dataclass
class Config:
    width: int = 2
    def doubled(self):
        return 2 * self.width

class Net(nn.Module):
    power: Final[int]

    def __init__(self, config, shift=None):
        super().__init__()
        self.linear, self.dropout = nn.Linear(2, config.width), nn.Dropout(1.0)
        self.gain, self.power = 1.0, 1
        self.register_buffer("shift", torch.zeros(1) if shift is None else shift)

    def forward(self, x):
        return (self.dropout(self.linear(x)) * self.gain) ** self.power + self.shift

    def spin(self, turns: int):
        while turns != 0:
            turns -= 1
        return self.linear.weight.size(0)

    def gated(self, x):
        return self.missing(x) if self.gain > 1 else x

    def fit(self):
        return torch.optim.SGD(self.parameters())
"""
X = np.float32([1, 2])


@dataclasses.dataclass
class Config:
    width: int


def compiled(**options):
    return ndscript.compile(SOURCE, functions=["Net", "Config"], **options)


@pytest.mark.parametrize(
    "make", [lambda unit: unit.Config(3), lambda unit: Config(3), lambda _: SimpleNamespace(width=3)]
)
def test_the_kinds_of_configuration(make):
    unit = compiled()
    assert unit.Net(make(unit))(X).shape == (3,)


def test_it_starts_in_training_mode_and_takes_weights():
    model = compiled().Net(Config(1), shift=np.float32([5]))
    model.load_state_dict({"shift": np.float32([7]), "linear.weight": np.ones((1, 2)), "linear.bias": np.zeros(1)})
    assert (model(X), model.eval()(X), model.linear(X)) == (7, 10, 3)
    model.gain = 2.0
    assert model(X) == 13


def test_an_attribute_is_either_folded_or_assigned():
    folded, assigned = (compiled().Net(Config(1)) for _ in range(2))
    assert folded.gated(X) is X
    with pytest.raises(ndscript.ArgumentError, match="`gain` is a constant"):
        folded.gain = 2.0
    assigned.gain = 2.0
    with pytest.raises(ndscript.CheckError, match="missing"):
        assigned.gated(X)


def test_a_copy_has_its_own_weights_and_can_be_warmed_up():
    model = compiled(native=False).Net(Config(1)).eval()
    other, before = copy.deepcopy(model), model(X)
    other.linear.bias += 1
    ndscript.warm_up(other, X)
    np.testing.assert_allclose([model(X), other(X)], [before, before + 1], atol=1e-6)


def test_a_constant_cannot_be_assigned():
    with pytest.raises(ndscript.ArgumentError, match="`power` is a constant"):
        compiled().Net(Config(1)).power = 2


def test_another_method_is_checked_when_it_is_called_and_has_limits():
    model = compiled(limits=ndscript.Limits(steps=100_000)).Net(Config(4))
    with pytest.raises(ndscript.CheckError, match="optim"):
        model.fit()
    assert (model.spin(3), model(X).shape) == (4, (4,))
    with pytest.raises(ndscript.LimitError):
        model.spin(-1)


def test_a_unit_that_was_pickled_builds_models():
    assert pickle.loads(pickle.dumps(compiled())).Net(Config(5))(X).shape == (5,)


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ((), ndscript.CheckError, "config"),
        ((print,), ndscript.ArgumentError, "plain data"),
        ((3,), ndscript.CheckError, "width"),
    ],
)
def test_wrong_arguments(arguments, error, words):
    with pytest.raises(error, match=words):
        compiled().Net(*arguments)


def test_a_mismatch_shows_the_call_and_the_line_that_set_the_size():
    source = """from torch import nn
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(
            nn.Linear(4, 8),
            nn.Linear(6, 2),
        )
    def forward(self, x):
        return self.body(x)
"""
    (found,) = ndscript.check(source, instances=["Net()"])
    assert (found.line, [label.span.line for label in found.related]) == (10, [7])


@pytest.mark.parametrize(
    ("text", "code"), [("Net(", "syntax-error"), ("Config()", "invalid-use"), ("Nett()", "undefined-name")]
)
def test_a_wrong_instance(text, code):
    assert [item.code for item in ndscript.check(SOURCE, instances=[text])] == [code]
