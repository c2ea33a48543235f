"""What torch.save writes, read by `load_weights`; and a built model, opened by torch."""

import collections
import io
import runpy
from pathlib import Path

import numpy as np
import pytest
import torch

import ndscript

LAYOUTS = [
    {},
    {"pickle_protocol": 4},
    {"pickle_protocol": 5},
    {"_use_new_zipfile_serialization": False},
    {"_use_new_zipfile_serialization": False, "pickle_protocol": 4},
]
DTYPES = "bool uint8 int8 int16 int32 int64 uint16 uint32 uint64 float16 bfloat16 float32 float64 complex64 complex128"


def reloaded(value, layout):
    torch.save(value, file := io.BytesIO(), **layout)
    return ndscript.load_weights(file)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", DTYPES.split())
def test_dtypes(dtype, layout):
    tensor = torch.arange(12).reshape(3, 4).to(getattr(torch, dtype)).t()[1:]
    assert reloaded({"w": tensor}, layout)["w"].tolist() == tensor.tolist()


@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.float8_e5m2])
def test_every_float8_is_widened_exactly(dtype):
    tensor = torch.arange(256).to(torch.uint8).view(dtype)
    np.testing.assert_array_equal(reloaded(tensor, {}), tensor.half().numpy(), strict=True)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_training_checkpoint(layout):
    model = torch.nn.Sequential(torch.nn.Linear(2, 3), torch.nn.BatchNorm1d(3))
    optimizer = torch.optim.Adam(model.parameters())
    model(torch.randn(4, 2)).sum().backward()
    optimizer.step()
    whole, tagged = torch.arange(6.0), torch.ones(2)
    tagged.note = "kept by torch"
    plain = {"epoch": 2**70, "tags": {"a"}, "raw": b"\xff\0", None: (1.5, 2j), (1, "b"): [], "best": np.float32(0.5)}
    found = reloaded(
        {
            "model": model.state_dict(),
            "optimizer": optimizer.state_dict(),
            "views": [whole, whole[2:], model[0].weight, tagged, torch.tensor([1j]).conj(), torch.empty(0, 2)],
            "torch": [torch.Size([2, 3]), torch.float16, torch.device("cuda", 1), collections.Counter([3, 3])],
            "history": np.arange(6).reshape(2, 3).T,
            "plain": plain,
        },
        layout,
    )
    assert [(key, value.tolist()) for key, value in found["model"].items()] == [
        (key, value.tolist()) for key, value in model.state_dict().items()
    ]
    assert found["optimizer"]["param_groups"] == optimizer.state_dict()["param_groups"]
    assert found["optimizer"]["state"][0]["step"] == 1
    first, second, *others = found["views"]
    assert np.shares_memory(first, second) and second.tolist() == [2, 3, 4, 5]
    assert [other.tolist() for other in others] == [model[0].weight.tolist(), [1, 1], [-1j], []]
    assert list(map(str, found["torch"])) == ["(2, 3)", "torch.float16", "cuda:1", "{3: 2}"]
    assert found["history"].tolist() == [[0, 3], [1, 4], [2, 5]]
    assert found["plain"] == plain


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("value", "cause"),
    [(torch.nn.Linear(1, 1), "torch.nn.modules.linear.Linear"), (torch.eye(2).to_sparse(), "sparse")],
)
def test_refusals(value, cause, layout):
    with pytest.raises(ndscript.ArchiveError, match=cause):
        reloaded(value, layout)


def test_torch_opens_a_built_model(tmp_path):
    source = Path(__file__).parents[1] / "archives" / "data" / "built.py"
    eager, x = runpy.run_path(str(source))["Net"]().eval(), torch.randn(3, 2)
    model = ndscript.compile(source.read_text(), source, functions=["Net"]).Net().eval()
    model.load_state_dict(reloaded(eager.state_dict(), {}))
    ndscript.save(model, tmp_path / "net.pt")
    opened = torch.jit.load(tmp_path / "net.pt")
    assert list(opened.state_dict()) == list(eager.state_dict())
    assert [name for name, _ in opened.named_parameters()] == [name for name, _ in eager.named_parameters()]
    assert [each.original_name for each in opened.modules()][:3] == ["Net", "ModuleList", "Stage"]
    for call in (lambda net: net(x), lambda net: net(x, range=3.0), lambda net: net(x, flip=True)):
        torch.testing.assert_close(tuple(call(opened)), tuple(call(eager)))
    torch.testing.assert_close((opened.embed(x), opened.spare(x)), (eager.embed(x), eager.spare(x)))
    torch.jit.save(opened, tmp_path / "again.pt")
