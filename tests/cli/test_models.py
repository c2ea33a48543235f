"""`--instance` and `--weights`, and the example that is built on the same."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest

import ndscript
from tests.archives.building import checkpoint, mapping, safetensors, tensor

EXAMPLE = Path(__file__).parents[2] / "examples" / "gpt2"
NET = """
from torch import nn

class Net(nn.Module):
    def __init__(self, width: int, outputs: int = 2):
        super().__init__()
        self.drop = nn.Dropout(1.0)
        self.head = nn.Linear(width, outputs, bias=False)

    def forward(self, x):
        return self.head(self.drop(x)).view(-1, 2)

    def size(self) -> int:
        return self.head.weight.numel()
"""
STATE = mapping(**{"head.weight": tensor()})
RUN = "run", "net.py", "x.npy", "--instance", "Net(3)"


@pytest.fixture(autouse=True)
def files(write, tmp_path):
    write("net.py", NET)
    write("plain.pt", checkpoint(STATE))
    write("nested.pt", checkpoint(mapping(model=STATE, optimizer=mapping())))
    write("two.pt", checkpoint(mapping(model=STATE, average=STATE)))
    write("folder/model.safetensors", safetensors({"head.weight": np.arange(6, dtype=np.float16).reshape(2, 3)}))
    np.save(tmp_path / "x.npy", np.ones((1, 3), np.float32))


def test_check_takes_several_instances(cli):
    assert cli("check", "net.py", "--instance", "Net(3)").status == 0
    finished = cli("check", "net.py", "--instance", "Net(3)", "--instance", "Net(3, depth=1)")
    assert finished.status == 1 and "depth" in finished.out


@pytest.mark.parametrize("weights", ["plain.pt", "nested.pt", "folder", "two.pt --weights-key average"])
def test_run_is_in_eval_mode_with_the_weights(cli, weights):
    assert cli(*RUN, "--weights", *weights.split()) == (0, "[[ 3. 12.]]\n", "")


def test_run_another_method(cli):
    assert cli("run", "net.py", "--instance", "Net(5)", "--function", "size") == (0, "10\n", "")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("run net.py x.npy --instance Net(4) --weights plain.pt", "`head.weight` is float32[2, 3], not float32[2, 4]"),
        ("run net.py x.npy --instance Net(3) --weights two.pt", "under model, average; choose with --weights-key"),
        ("run net.py x.npy --instance Net(3) --weights net.py", "neither from torch.save nor safetensors"),
        ("run net.py x.npy --instance Net(3) --function sise", "`Net` has no method `sise`"),
        ("run net.py --instance Net(3)", "cannot call `forward(x: Tensor) -> Tensor`"),
        ("run net.py x.npy --weights plain.pt", "--weights needs a model"),
        ("run net.py 3 --function Net", "give --instance"),
        ("run plain.pt --instance Net(3)", "plain.pt is no script"),
        ("check net.py plain.pt --instance Net(3)", "one file"),
    ],
)
def test_what_is_unusable(cli, arguments, cause):
    finished = cli(*arguments.split())
    assert finished.status == 2 and cause in finished.err


def test_inspect(cli):
    described = json.loads(cli("inspect", "net.py", "--instance", "Net(3)", "--json").out)
    assert [module["class"] for module in described["modules"]] == ["Net", "Dropout", "Linear"]
    assert described["totals"]["parameters"] == {"tensors": 1, "elements": 6, "bytes": 24}
    assert cli("inspect", "net.py").out == "model Net\n"
    for form in ("--ir", "--mir", "--python"):
        assert "forward" in cli("inspect", "net.py", "--instance", "Net(3)", form).out


def test_the_example_continues_as_it_would_without_its_cache(tmp_path):
    example, random = runpy.run_path(str(EXAMPLE / "generate.py")), np.random.default_rng(0)
    unit = ndscript.compile((EXAMPLE / "model.py").read_text(), functions=["GPT", "Config"])
    shapes = {key: array.shape for key, array in unit.GPT(unit.Config(50, 9, 8, 2, 2)).state_dict().items()}
    weights = {f"transformer.{key}": random.standard_normal(shape, np.float32) for key, shape in shapes.items()}
    (tmp_path / "model.safetensors").write_bytes(safetensors(weights | {"transformer.h.0.attn.bias": np.array([True])}))
    model = example["load_model"](
        tmp_path, {"vocab_size": 50, "n_positions": 9, "n_embd": 8, "n_head": 2, "n_layer": 2}
    )
    assert np.array_equal(model.wte.weight, weights["transformer.wte.weight"])
    tokens = [1, 2, 3, *example["continuation"](model, [1, 2, 3], [], 0, None)]
    assert tokens[3:] == [model(np.array([tokens[:end]]))[0].argmax() for end in range(3, 9)]


def test_a_profile_names_each_layer_that_ran(cli):
    finished = cli(*RUN, "--profile")
    rows = [line.split(maxsplit=3) for line in finished.err.splitlines()[1:-1]]
    assert {name: calls for _, _, calls, name in rows} == {
        "head (Linear)": "1",
        "drop (Dropout)": "1",
        "the model itself (Net)": "1",
    }
    assert sum(float(share.rstrip("%")) for _, share, _, _ in rows) == pytest.approx(100, abs=0.2)


@pytest.mark.parametrize("prefix", ["module.", "_orig_mod.module."])
@pytest.mark.parametrize("is_nested", [False, True])
def test_run_drops_the_prefix_of_a_wrapper(cli, write, prefix, is_nested):
    state = mapping(**{f"{prefix}head.weight": tensor()})
    write("wrapped.pt", checkpoint(mapping(model=state) if is_nested else state))
    assert cli(*RUN, "--weights", "wrapped.pt") == (0, "[[ 3. 12.]]\n", "")


@pytest.mark.parametrize("mode", [[], ["--eager"]])
def test_a_related_place_is_relative_like_the_main_one(cli, write, mode):
    write("helper.py", "def f(a: int) -> int:\n    return a\n")
    write("caller.py", "from helper import f\ndef g():\n    return f(1, 2)\n")
    assert "::: helper.py:1:" in cli("check", "caller.py", *mode).out
