"""Archives in both directions: torch's files in ndscript, and ndscript's in torch."""

import contextlib
import importlib
import io
import re
import zipfile

import numpy as np
import pytest
import torch
from torch import nn
from torch.ao import quantization

import ndscript
from tests.archives import old_builtins
from tests.archives.building import DATA, saved, with_method
from tests.conformance import archive_models
from tests.conformance.oracle import from_torch, to_torch
from tests.language.harness import assert_same, cases, expected_value
from tests.operators import harness as operators

pytestmark = pytest.mark.filterwarnings("ignore")
DIFFERING = ("Ints wrap",)  # Cases of where we follow Python, and torch does not.
# torch.jit misses that these results are views, rounds a list to float32 first, and keeps a leading dimension of 1.
UNLIKE_EAGER = (
    "type_as(x).add_",
    "training=False).add_",
    '"ii->i", x).fill_',
    "float64).erfinv",
    "x[1:] = torch.tensor([[",
)
X = np.float32([[1, -2], [0.5, 3]])


def in_torch(file):
    return torch.jit.load(io.BytesIO(file.getvalue()), map_location="cpu")


def plain(value):
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(plain, value))
    return {key: plain(item) for key, item in value.items()} if isinstance(value, dict) else from_torch(value)


def test_features_agree_before_and_after_saving():
    ours, theirs = ndscript.load(DATA / "features.pt"), torch.jit.load(DATA / "features.pt")
    calls = [("forward", X, 2.0), ("pick", X, "one-half", 1), ("objects",), ("describe", 3), ("forked", X)]
    for _ in range(2):
        for name, *arguments in calls:
            assert_same(getattr(ours, name)(*arguments), plain(getattr(theirs, name)(*to_torch(arguments))))
        assert_same(ours.hooked(X), plain(theirs.hooked(to_torch(X))))
        assert list(ours.state_dict()) == list(theirs.state_dict())
        assert [name for name, _ in ours.named_parameters()] == [name for name, _ in theirs.named_parameters()]
        for name in ("calls", "either", "anything", "root", "block", "windows", "conjugate"):
            assert_same(getattr(ours, name), plain(getattr(theirs, name)))
        theirs = in_torch(saved(ours))
    assert theirs.block.untyped_storage().data_ptr() == theirs.pool.untyped_storage().data_ptr()
    assert (theirs.repeated.stride(), theirs.windows.stride(), theirs.block.storage_offset()) == ((0, 1), (1, 1), 2)
    assert theirs.tied.weight.data_ptr() == theirs.linear.weight.data_ptr()
    assert theirs.linear.weight.requires_grad and not theirs.pool.requires_grad
    assert theirs._model.restored == 2
    assert [item.dtype for item in theirs.kinds] == [torch.half, torch.bfloat16, torch.cfloat, torch.bool]


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize("kind", ["default", "per_channel", "float16"])
def test_quantised_linear_layers(kind, frozen):
    theirs = archive_models.quantised(getattr(quantization, f"{kind}_dynamic_qconfig"))
    theirs = torch.jit.freeze(theirs) if frozen else theirs
    ours = ndscript.load(io.BytesIO(theirs.save_to_buffer()))
    again = in_torch(saved(ours))
    for x in (torch.randn(5, 12), torch.rand(2, 3, 12) * 50, torch.zeros(1, 12), torch.randn(2, 12) * 1e-4):
        np.testing.assert_allclose(ours(x.numpy()), theirs(x).numpy(force=True), rtol=1e-4, atol=1e-5, strict=True)
        assert torch.equal(again(x), theirs(x))


@pytest.mark.parametrize("frozen", [False, True])
def test_every_class_of_packed_weights(frozen):
    image = torch.arange(216.0).sin().view(2, 3, 6, 6)
    theirs = archive_models.quantised_layers(image)
    theirs = torch.jit.freeze(theirs) if frozen else theirs
    ours = ndscript.load(io.BytesIO(theirs.save_to_buffer()))
    np.testing.assert_allclose(ours(image.numpy()), theirs(image).numpy(force=True), atol=1e-5, strict=True)
    assert torch.equal(in_torch(saved(ours))(image), theirs(image))


def test_four_bits_are_refused_by_name():
    config = {nn.Embedding: quantization.float_qparams_weight_only_qconfig_4bit}
    table = quantization.quantize_dynamic(nn.Sequential(nn.Embedding(4, 8)), config)
    with pytest.raises(ndscript.ArchiveError, match="quint4x2"):
        ndscript.load(io.BytesIO(torch.jit.script(table).save_to_buffer()))


class Autocasting(nn.Module):
    def forward(self, x: torch.Tensor, on_the_cpu: bool):
        if on_the_cpu:
            with torch.autocast("cpu", dtype=torch.bfloat16):
                x = x @ x
        with torch.autocast("cuda", dtype=torch.float16), torch.autocast("cpu", dtype=torch.bfloat16, enabled=False):
            return x @ x


def test_autocast_is_refused_where_it_would_matter():
    model = ndscript.load(io.BytesIO(torch.jit.script(Autocasting()).save_to_buffer()))
    assert_same(model(X, False), X @ X)
    with pytest.raises(ndscript.RunError, match="autocast on the CPU"):
        model(X, True)


OLD_MEANINGS = [
    "torch.div(x, x + 2)",
    "torch.div(x, 2)",
    "torch.div(x, 2.)",
    "torch.div(torch.to(x, 6), 2)",
    "torch.div(x, torch.item(torch.sum(x)))",
    'torch.div(x, 2, rounding_mode="floor")',
    "torch.div_(torch.clone(x), 2)",
    "torch.div(x, x + 2, out=torch.clone(x))",
    "torch.full([2], 3)",
    "torch.full([2], True)",
    "torch.full([2], 3, dtype=3)",
    "torch.linspace(0, 1)",
    "torch.linspace(0, 1, None, dtype=7)",
    "torch.linspace(0, 1, 3)",
    "torch.logspace(0, 1, None, 2.)",
    "torch.gelu(torch.div(x, 20.))",
]


@pytest.mark.parametrize("version", range(1, 11))
@pytest.mark.parametrize("expression", OLD_MEANINGS)
def test_each_version_has_its_meaning(expression, version):
    file, x = with_method(f"return {expression}", version=version), np.array([7, -7, 22])
    try:
        expected = plain(in_torch(file)(to_torch(x)))
    except RuntimeError:
        if "space(0, 1" in expression and version <= 7 + ("logspace" in expression):
            # torch matches the call against today's schema first, so it can no longer load what it once wrote.
            expected = plain(eval(expression.replace(", None", "").replace("(0, 1", "(0, 1, 100")))
        else:
            with pytest.raises(ndscript.RunError):
                ndscript.load(file)(x)
            return
    assert_same(ndscript.load(file)(x), expected)


@pytest.mark.parametrize(("call", "recorded"), old_builtins.CALLS.items(), ids=old_builtins.CALLS)
def test_what_is_recorded_of_early_built_ins(call, recorded):
    model, x = in_torch(with_method(f"return {call}", version=2)), to_torch(old_builtins.X)
    if recorded is None:
        with pytest.raises((RuntimeError, torch.jit.Error)):
            model(x)
    else:
        np.testing.assert_allclose(from_torch(model(x)), recorded, rtol=1e-5, strict=True)


def test_extra_files_reach_torch_and_records_are_aligned():
    file, extra = saved(ndscript.load(DATA / "features.pt"), extra_files={"a": "é"}), {"a": "", "notes/labels.txt": ""}
    torch.jit.load(io.BytesIO(file.getvalue()), _extra_files=extra)
    assert extra == {"a": "é".encode(), "notes/labels.txt": b"a\nb"}
    for info in zipfile.ZipFile(file).infolist():
        assert (info.header_offset + 30 + len(info.filename) + len(info.extra)) % 64 == 0


@pytest.mark.parametrize("case", [c for c in cases() if c.result and c.functions], ids=lambda case: case.title)
def test_torch_runs_the_language_cases(case):
    try:
        file = saved(ndscript.compile(case.source, functions=["main"]).main)
    except ndscript.ArchiveError as error:
        assert "TorchScript cannot express" in str(error)
        return
    if not any(words in case.title for words in DIFFERING):
        theirs = in_torch(file)
        for _ in range(3):  # torch optimises the later calls.
            with contextlib.redirect_stdout(io.StringIO()):
                assert_same(plain(theirs()), expected_value(case.result))


OPERATOR_CASES = """
import torch.nn.functional as F

def flags(x: Tensor):
    return torch.full([2], True), (x > 0) + True, x.masked_fill(x > 0, False)

def layers(x: Tensor):
    y = F.interpolate(F.conv2d(x[None, None], torch.ones(2, 1, 1, 1)), scale_factor=2.0, mode="bilinear")
    y = F.max_pool2d(F.pad(F.gelu(y), [1, 1, 0, 0], mode="reflect"), 2)
    return F.layer_norm(y, y.shape[-2:]), F.normalize(x), F.cross_entropy(x, torch.tensor([0, 1])), torch.norm(x, dim=1)

def indices(x: Tensor):
    y = x.clone()
    y[0, 1:] = 5
    y[y < 1] += 2.0
    y[:, [1, 0]] *= x
    return y, y[None, -1, ::2], y[[True, False]], x.max(0).values, torch.unique(x), torch.einsum("ij,jk", x, x)

def searches(x: Tensor):
    text, end = "abcab", int(x[0, 1]) + 1
    return text.find("b", 2, end), text.count("b", 0, end), text.rsplit("c"), 7 % end, math.log2(8 * x.dim())
"""


@pytest.mark.parametrize("name", ["flags", "layers", "indices", "searches"])
def test_saved_functions_on_tensors(name):
    function = getattr(ndscript.compile(OPERATOR_CASES), name)
    theirs, ours = in_torch(saved(function)), ndscript.load(saved(function))
    for _ in range(3):
        assert_same(plain(theirs(to_torch(X))), function(X))
        assert_same(ours(X), function(X))


@pytest.mark.parametrize("case", list(operators.cases()), ids=lambda case: case.place)
def test_torch_runs_the_operator_cases(case):
    if isinstance(expected := case.expected, operators.Failure):
        return
    try:
        file = saved(ndscript.compile(operators.script(case.code, {})).f)
    except ndscript.ArchiveError as error:
        assert "TorchScript cannot express" in str(error)
        return
    operators.assert_same(ndscript.load(file)(), expected)
    if not any(words in case.code for words in UNLIKE_EAGER):
        operators.assert_same(plain(in_torch(file)()), expected)


HEADER = "import math\nimport torch\nfrom torch import Tensor\nfrom typing import *\n"


@pytest.mark.parametrize("case", [c for c in cases() if c.result and c.functions], ids=lambda case: case.title)
def test_we_run_the_language_cases_as_torch_saves_them(case, tmp_path, monkeypatch):
    if case.title.startswith(("beyond", "closures_and_inference", "meaning")):  # These go beyond torch.jit.
        return
    source = re.sub(r"\A((?:.*\n)*from __future__.*\n)?", rf"\1{HEADER}", case.source)
    (tmp_path / f"{tmp_path.name}.py").write_text(source, encoding="utf-8")
    monkeypatch.syspath_prepend(tmp_path)
    try:
        archive = torch.jit.script(importlib.import_module(tmp_path.name).main).save_to_buffer()
        torch.jit.load(io.BytesIO(archive))
    except RuntimeError as error:
        pytest.skip(f"torch cannot save and load it: {str(error)[:80]}")
    with contextlib.redirect_stdout(io.StringIO()):
        assert_same(ndscript.load(io.BytesIO(archive))(), expected_value(case.result))
