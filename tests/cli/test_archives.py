import json

import numpy as np
import pytest

from tests.archives.building import DATA, WEIGHT, with_method

FEATURES = str(DATA / "features.pt")


def test_inspect_shows_the_tree_the_weights_and_what_is_missing(cli):
    status, out, _ = cli("inspect", FEATURES)
    assert status == 0
    assert (
        "\n  linear: Linear\n    def forward(input: Tensor) -> Tensor\n    parameter weight: float32[2, 2], 16 B\n"
        in out
    )
    assert "parameters: 6 elements in 2 tensors, 24 B" in out
    assert "aten::to_sparse" in out.splitlines()[-1]


def test_inspect_as_json(cli, write):
    path = write("model.bin", with_method("_0 = ops.a.one(x)\nreturn ops.a.two(_0)").getvalue())
    described = json.loads(cli("inspect", path, "--output-format", "json").out)
    assert described["missing_operators"] == ["a::one", "a::two"]
    assert described["modules"][0]["parameters"] == [
        {"name": "weight", "dtype": "float32", "shape": [2, 3], "elements": 6, "bytes": 24}
    ]
    assert list(json.loads(cli("inspect", path, "--code", "--json").out)) == ["code/__torch__.py"]


def test_inspect_counts_quantised_weights(cli):
    assert "_packed_params.weight: qint8[20, 12], 240 B" in cli("inspect", str(DATA / "quantised.pt")).out
    layers = cli("inspect", str(DATA / "quantised_layers.pt")).out
    assert all(part in layers for part in ("qint8[4, 3, 3, 3]", "weight_hh: qint8[8, 2]", "quint8[3, 4]"))


@pytest.mark.parametrize(
    ("view", "shown"), [("--code", "torch.linear("), ("--ir", "aten::linear("), ("--python", "def ")]
)
def test_views_of_the_code(cli, view, shown):
    assert shown in cli("inspect", FEATURES, view).out
    assert "pick" not in cli("inspect", FEATURES, view, "--function", "linear.forward").out


def test_check_checks_every_method(cli, write):
    path = write("model.pt", with_method("return 1").getvalue())
    status, out, _ = cli("check", path, "--output-format", "concise")
    assert status == 1 and out.startswith("model.pt/code/__torch__.py:7:12: error[return-type]")
    assert cli("check", path, "--function", "other").status == 0
    status, out, _ = cli("check", FEATURES)
    assert status == 0 and "warning[missing-operator]" in out


def test_run_calls_forward_or_any_method(cli, write):
    np.save("x.npy", np.float32([1, 1, 1]))
    assert cli("run", write("model.pt", with_method().getvalue()), "x.npy", "--out", "y.npz").status == 0
    np.testing.assert_array_equal(np.load("y.npz")["result"], WEIGHT)
    assert cli("run", FEATURES, "x.npy", "--function", "hooked").out == "[203. 203. 203.]\n"
    assert cli("run", FEATURES, "value=4", "--function", "describe").out == "{int} é 4\n"
    assert "it has forward, other" in cli("run", "model.pt", "--function", "absent").err
    assert cli("run", "model.pt").status == 2


@pytest.mark.parametrize("command", ["check", "run", "inspect"])
def test_a_look_alike_is_unusable(cli, write, command):
    status, _, err = cli(command, write("weights", b"version https://git-lfs.github.com/spec/v1\n"))
    assert status == 2 and "Git LFS pointer" in err
