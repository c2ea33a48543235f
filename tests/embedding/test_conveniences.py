"""Paths, the parts of an error, devices, and how things print."""

import io
import pickle

import numpy as np
import pytest

import ndscript

FAILING = """class Refused(ValueError):
    pass
def inner(n: int) -> int:
    if n == 1:
        raise Refused("no: one")
    while n == 2:
        pass
    return 1 // n
def outer(n: int) -> int:
    return inner(n)
"""
MODEL = """
from torch import nn
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(1, 2, 3, padding=1, bias=False), nn.BatchNorm2d(2), nn.ReLU(True))
        self.heads = nn.ModuleList([nn.Linear(4, 4) for _ in range(3)])
    def forward(self, x):
        x = self.stem(x)
        for head in self.heads:
            x = head(x)
        return x
"""
PRINTED = """Net(
  (stem): Sequential(
    (0): Conv2d(1, 2, kernel_size=(3, 3), stride=(1, 1), padding=(1, 1), bias=False)
    (1): BatchNorm2d(2, eps=1e-05, momentum=0.1, affine=True, bias=True, track_running_stats=True)
    (2): ReLU(inplace=True)
  )
  (heads): ModuleList(
    (0-2): 3 x Linear(in_features=4, out_features=4, bias=True)
  )
)"""


@pytest.mark.parametrize("switches", [{"optimize": False}, {}])
@pytest.mark.parametrize(
    ("given", "kind", "reason", "line"),
    [(1, "Refused", "no: one", 5), (0, "ZeroDivisionError", "zero", 8), (2, "LimitError", "50 steps", 6)],
)
def test_an_error_has_parts(switches, given, kind, reason, line):
    unit = ndscript.compile(FAILING, "a.py", limits=ndscript.Limits(steps=50), **switches)
    with pytest.raises(ndscript.RunError) as caught:
        unit.outer(given)
    for error in (caught.value, pickle.loads(pickle.dumps(caught.value))):
        assert error.kind == kind and error.reason.endswith(reason) and kind not in error.reason
        frames = [(frame.file, frame.line, frame.function) for frame in error.frames]
        assert frames == [("a.py", 10, "outer"), ("a.py", line, "inner")]


def test_a_wrong_argument_has_no_frames():
    with pytest.raises(ndscript.ArgumentError) as caught:
        ndscript.compile(FAILING).outer()
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.kind, error.reason, error.frames) == ("ArgumentError", "`outer` is missing its argument `n`", [])


@pytest.mark.parametrize(("head", "encoding"), [("", "utf-8-sig"), ("# coding: latin-1\r\n", "latin-1")])
def test_a_path_is_read_as_users_save_it(tmp_path, head, encoding):
    (tmp_path / "near.py").write_text("END = '!'\n")
    (path := tmp_path / "é.py").write_bytes(
        f"{head}from near import END\r\ndef f(): return 'é' + END\r\n".encode(encoding)
    )
    assert ndscript.compile(path).f() == "é!"
    assert [item.file for item in ndscript.check(path, functions="g")] == [str(path)]


def test_a_name_is_no_script(tmp_path):
    with pytest.raises(ndscript.Error, match="name of a file"):
        ndscript.compile("my models/gpt.py")
    assert "name of a file" in ndscript.check("gpt.py")[0].message and not ndscript.check("# gpt.py")
    with pytest.raises(ndscript.Error, match="cannot read"):
        ndscript.check(tmp_path / "absent.py")


@pytest.fixture(scope="module")
def model():
    return ndscript.compile(MODEL).Net()


def test_the_cpu_is_the_one_device(model, tmp_path):
    assert model.to("cpu").cpu().to(device="cpu:0", non_blocking=True) is model
    ndscript.save(model, file := io.BytesIO())
    assert ndscript.load(io.BytesIO(file.getvalue()), map_location="cpu").to("cpu").original_name == "Net"
    (path := tmp_path / "none.safetensors").write_bytes(b"\2\0\0\0\0\0\0\0{}")
    assert ndscript.load_weights(path, map_location={"cuda:0": "cpu"}) == {}
    loads = [lambda load=load: load(path, map_location="cuda") for load in (ndscript.load, ndscript.load_weights)]
    for call in (model.cuda, lambda: model.to("mps"), lambda: model.to(0), *loads):
        with pytest.raises(ndscript.ArgumentError, match="only on the CPU"):
            call()
    with pytest.raises(ndscript.ArgumentError, match="dtype"):
        model.to(np.float16)


def test_a_model_prints_as_in_torch(model):
    assert str(model) == PRINTED


def test_a_function_prints_its_signature():
    assert "outer(n: int) -> int" in str(ndscript.compile(FAILING).outer)
