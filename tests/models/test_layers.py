"""Each layer of `torch.nn`, built and run against what torch gave.

A line of test_layers.txt is `layer | arguments  ->  record`. The layer gets fixed weights, and is called as it was
built and then in eval mode. `python -m tests.conformance.test_layers_of_nn` writes the records that are missing.
"""

import ast
import re
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import ndscript

LISTING, ARROW = Path(__file__).with_suffix(".txt"), "  ->  "
HEADER = """
from collections import OrderedDict
import torch
from torch import Tensor, nn
from torch.nn.utils import parametrizations, parametrize
from torch.nn.utils.rnn import pack_padded_sequence

def x(a: int, b: int = 0, c: int = 0, d: int = 0, e: int = 0):
    shape = [size for size in [a, b, c, d, e] if size > 0]
    return (torch.arange(torch.empty(shape).numel()) * 1.7 + 0.3).sin().reshape(shape)

def ids(count: int, a: int, b: int = 0):
    return (x(a, b).abs() * count).long()

def padding(length: int):
    return torch.arange(length) >= torch.tensor([[length], [2]])

def optional(value: Tensor | None):
    assert value is not None
    return value

def packed(steps: Tensor):
    return pack_padded_sequence(steps, torch.tensor([3, 5]), enforce_sorted=False)
"""
CONSTRUCTORS = LISTING.with_name("test_layers_constructors.script").read_text(encoding="utf-8")
SCENES = re.findall(r"^def (\w+)\(\)", CONSTRUCTORS, re.MULTILINE)
REFUSED = [
    ("nn.Conv2d(3, 4, 1, groups=2)", "x(3, 2, 2)", "2 groups"),
    ("nn.Conv1d(2, 2, 3, 2, 'same')", "x(2, 5)", "stride of 1"),
    ("nn.ConvTranspose1d(2, 2, 3, 2)", "x(2, 3), [20]", "cannot give the size"),
    ("nn.BatchNorm2d(3)", "x(2, 3, 4)", "BatchNorm2d takes 4 dimensions"),
    ("nn.GroupNorm(3, 4)", "x(2, 4)", "3 groups"),
    ("nn.Dropout(2)", "x(2)", "between 0 and 1"),
    ("nn.Embedding(3, 2, 3)", "ids(3, 2)", "padding_idx 3"),
    ("nn.MultiheadAttention(5, 2)", "x(2, 5), x(2, 5), x(2, 5)", "2 heads"),
    ("nn.GRU(3, 4, proj_size=2)", "x(2, 3)", "only an LSTM"),
    ("nn.GRU(3, 4)", "x(5, 2, 3), x(1, 3, 4)", "state"),
    ("nn.LSTM(3, 4)", "x(5, 2, 2)", "input_size is 3"),
    ("nn.Sequential([nn.ReLU()])", "x(2)", "must be a torch.nn.Module"),
    ("nn.Sequential(nn.ReLU())[1]", "x(2)", "out of range"),
]


def source_of(layer, arguments):
    return f"""{HEADER}
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = {layer}

    def forward(self):
        return self.layer({arguments})
"""


class Case(NamedTuple):
    layer: str
    arguments: str
    record: str

    @property
    def source(self):
        return source_of(self.layer, self.arguments)


def case_of(line):
    call, _, record = line.partition(ARROW)
    return Case(*call.split(" | "), record)


CASES = [case_of(line) for line in LISTING.read_text(encoding="utf-8").splitlines() if line and line[0] != "#"]
each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.layer)


def wave(shape, phase):
    return np.cos(np.arange(np.prod(shape, dtype=int)) * 0.9 + phase).reshape(shape)


def weights_for(state):
    positive = ("running_var", "_random_samples", "pos_weight")
    weights = {}
    for index, (key, array) in enumerate(state.items()):
        values = wave(array.shape, index)
        weights[key] = np.array(abs(values) * 0.9 if key.endswith(positive) else values, array.dtype)
    return weights


def leaves(value):
    if isinstance(value, tuple | list):
        return [leaf for item in value for leaf in leaves(item)]
    return [] if value is None else [np.array(value)]


def observed(model, convert=lambda array: array):
    """The keys of the state, and the arrays of both results and of the state that they leave."""
    state = model.state_dict()
    weights = weights_for({key: np.asarray(value) for key, value in state.items()})
    state.update({key: convert(array) for key, array in weights.items()})
    model.load_state_dict(state, strict=False)  # Torch still asks for the keys of a spectral norm that was removed.
    return list(state), leaves([model(), model.eval()(), *model.state_dict().values()])


def record_of(keys, arrays):
    """A checksum of all that is exact, and a sum to which each element contributes differently."""
    layout = repr([keys, [(array.shape, array.dtype.name) for array in arrays]])
    total = sum((array * (2 + wave(array.shape, index * 0.7))).sum() for index, array in enumerate(arrays))
    return zlib.crc32(layout.encode()), round(float(total), 4)


def build(source):
    return ndscript.compile(source, functions=["Net"]).Net()


@each_case
def test_a_layer_gives_what_torch_gave(case):
    layout, total = ast.literal_eval(case.record)
    assert record_of(*observed(build(case.source))) == (layout, pytest.approx(total, rel=1e-5, abs=1e-3))


@each_case
def test_a_layer_raises_no_alarm_where_its_arguments_are_unknown(case):
    layer = re.sub(r'(?<![\w.])(\d[\d.]*|True|False|"\w+")', "unknown", case.layer)
    source = source_of(layer, case.arguments).replace("__init__(self)", "__init__(self, unknown)")
    assert not ndscript.check(source, functions=["Net"])


@pytest.mark.parametrize(("layer", "arguments", "message"), REFUSED)
def test_what_torch_refuses_is_refused(layer, arguments, message):
    with pytest.raises((ndscript.CheckError, ndscript.RunError), match=message):
        build(source_of(layer, arguments))()


@pytest.mark.parametrize(
    ("layer", "name"),
    [
        ("nn.LazyLinear(3)", "LazyLinear"),
        ("nn.AdaptiveLogSoftmaxWithLoss(4, 6, [2])", "AdaptiveLogSoftmaxWithLoss"),
        ("nn.utils.weight_norm(nn.GRU(2, 2), 'weight_hh_l0')", "GRU"),
        ("parametrizations.orthogonal(nn.Linear(2, 2))", "orthogonal"),
    ],
)
def test_what_we_lack_is_named(layer, name):
    with pytest.raises(ndscript.CheckError, match=f"{name}.* not supported|not supported.* {name}"):
        build(source_of(layer, "x(2)"))


@pytest.mark.parametrize("name", SCENES)
def test_modules_behave_in_a_constructor_as_in_torch(name):
    """Each function asserts what it expects."""
    assert getattr(ndscript.compile(CONSTRUCTORS, functions=[name]), name)().state_dict()
