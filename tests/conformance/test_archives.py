"""Archives in both directions: torch's files in ndscript, and ndscript's in torch."""

import contextlib
import io
import zipfile

import numpy as np
import pytest
import torch
from torch import nn
from torch.ao import quantization

import ndscript
from tests.archives.building import DATA, saved, with_method
from tests.conformance import archive_models
from tests.conformance.oracle import from_torch, to_torch
from tests.language.harness import assert_same, cases, expected_value

pytestmark = pytest.mark.filterwarnings("ignore")
DIFFERING = ("Ints wrap",)  # Cases of where we follow Python, and torch does not.
X = np.float32([[1, -2], [0.5, 3]])


def in_torch(file):
    return torch.jit.load(io.BytesIO(file.getvalue()), map_location="cpu")


def plain(value):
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
        np.testing.assert_allclose(ours(x.numpy()), theirs(x).numpy(), rtol=1e-4, atol=1e-5, strict=True)
        assert torch.equal(again(x), theirs(x))


def test_layers_that_are_quantised_otherwise_are_refused_by_name():
    lstm = quantization.quantize_dynamic(
        nn.Sequential(nn.Embedding(4, 8)), {nn.Embedding: quantization.float_qparams_weight_only_qconfig}
    )
    with pytest.raises(ndscript.ArchiveError, match="EmbeddingPackedParamsBase"):
        ndscript.load(io.BytesIO(torch.jit.script(lstm).save_to_buffer()))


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
    "torch.gelu(torch.to(x, 6))",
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
