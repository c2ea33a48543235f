"""What a constructor computes with torch and numpy."""

import ast
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import ndscript

LINES = Path(__file__).with_name("tensors.txt").read_text(encoding="utf-8").splitlines()[1:]
CASES = {statements: ast.literal_eval(result.strip()) for statements, result in zip(LINES[::2], LINES[1::2])}
SOURCE = """\
import copy
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

class Holder(nn.Module):
    def __init__(self):
        super().__init__()
        {}
        self.register_buffer("x", x)

    def forward(self):
        return reveal_type(self.x)
"""


def built(statements, limits=None):
    source = SOURCE.format(statements).replace("reveal_type", "")
    return ndscript.compile(source, limits=limits).Holder().state_dict()["x"]


def checked(statements):
    return [item.message for item in ndscript.check(SOURCE.format(statements), instances=["Holder()"])]


@pytest.mark.parametrize("statements", CASES)
def test_a_build_gives_what_torch_gives(statements):
    dtype, shape, elements = CASES[statements]
    found = built(statements)
    assert (found.dtype.name, list(found.shape)) == (dtype, shape)
    np.testing.assert_allclose(found.ravel().astype(float), np.array(elements, float), atol=2e-6)


@pytest.mark.parametrize(
    ("statements", "known"),
    [
        ("x = torch.randn(100_000, 50_000).T.half()", "float16[50000, 100000]"),
        ("x = torch.ones(60_000, 1) * torch.ones(60_000)", "float32[60000, 60000]"),
        ("x = torch.zeros(nn.Conv2d(3, 8, 3, 2)(torch.zeros(1, 3, 224, 224)).shape[1:])", "float32[8, 111, 111]"),
        ("x = torch.zeros(2, int(torch.rand(()) * 9))", "float32[2, ?]"),
        ("y = torch.ones(3); y[1:].normal_(); x = torch.zeros(2, int(y.sum()))", "float32[2, ?]"),
        ("y = torch.ones(3); y[1:].fill_(2); x = torch.zeros(2, int(y.sum()))", "float32[2, 5]"),
    ],
)
def test_a_check_knows_shapes_without_the_elements(statements, known):
    checked("x = torch.ones(1).T")
    tracemalloc.start()
    try:
        (message,) = checked(statements)
        assert tracemalloc.get_traced_memory()[1] < 50_000_000
    finally:
        tracemalloc.stop()
    assert message.endswith(known)


@pytest.mark.parametrize(
    "statements", ["x = torch.zeros(2, -1)", "x = torch.ones(2) + torch.ones(3)", "x = torch.randn(999, 999).view(2)"]
)
def test_what_torch_refuses_is_an_error(statements):
    assert [item.line for item in ndscript.check(SOURCE.format(statements), instances=["Holder()"])] == [10]


@pytest.mark.parametrize(
    "statements",
    [
        "x = torch.empty(100_000, 100_000)",
        "x = torch.ones(60_000, 1) * torch.ones(60_000)",
        "x = torch.ones(1).expand(10**10).contiguous()",
        "x = torch.ones(2).repeat_interleave(torch.tensor([10**10, 1]))",
        "x = torch.from_numpy(np.zeros((100_000, 100_000)))",
        "x = torch.from_numpy(np.arange(60_000)[:, None] * np.arange(60_000))",
        "x = torch.from_numpy(np.zeros((10**10, 0)).sum(1))",
        "x = torch.from_numpy(np.diff(np.ones(2), 10**12))",
        "x = torch.tensor([[[0] * 2000] * 2000] * 2000)",
        "x = torch.tensor(torch.ones(1).expand(10**10).tolist())",
    ],
)
def test_a_build_stops_before_it_allocates_too_much(statements):
    with pytest.raises(ndscript.Error, match=r"too much memory|too many steps|limit"):
        built(statements, ndscript.Limits(memory=50_000_000, steps=20_000))


@pytest.mark.parametrize(
    "statements",
    [
        "x = torch.from_numpy(np.load('weights.npy'))",
        "x = torch.from_numpy(np.array([1], dtype=object))",
        "x = torch.ones(1); x.numpy().tofile('out'); x = torch.tensor(x.numpy().ctypes.data)",
        "y = np.ones(2); np.copyto(y, 2); x = torch.from_numpy(y)",
        "torch.set_default_dtype(torch.float64); x = torch.ones(1)",
        "x = torch.load('weights.pt')",
        "x = torch.ones(2); x.apply_(lambda item: 2)",
    ],
)
def test_what_is_not_listed_is_never_run(statements, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ndscript.Error):
        built(statements)
    assert not list(tmp_path.iterdir())
