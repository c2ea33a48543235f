"""Hooks and overrides of `nn.Module` either run or are refused by name."""

import numpy as np
import pytest

import ndscript

SOURCE = """
import torch
from torch import nn

def doubling(module, state, prefix, *rest):
    state[prefix + "weight"] = state[prefix + "weight"] * 2

class Renaming(nn.Linear):
    def _load_from_state_dict(self, state, prefix, *rest):
        if prefix + "old" in state:
            state[prefix + "weight"] = state.pop(prefix + "old")
        super()._load_from_state_dict(state, prefix, *rest)

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.last = nn.Sequential(nn.Identity(), nn.Identity()), Renaming(1, 1, bias=False)
        self.norm = nn.BatchNorm1d(1)

    def forward(self, x):
        return self.last(self.first(x)).sum()

    def step(self, x):
        self.forward(x).backward()

class Own(Net):
    @torch.no_grad()
    def train(self, mode=True):
        super().train(mode)
        BODY
        return self

def make():
    net = Own() if OWN else Net()
    SETUP
    return net
"""
X = np.ones((2, 1), "float32")


def built(setup="pass", train=""):
    text = SOURCE.replace("SETUP", setup).replace("BODY", train or "pass").replace("OWN", str(bool(train)))
    return ndscript.compile(text, functions=["make"]).make()


@pytest.mark.parametrize("owner", ["net", "net.first", "net.first[1]", "net.last"])
@pytest.mark.parametrize("kind", ["backward_hook", "full_backward_hook", "full_backward_pre_hook"])
def test_no_gradient_passes_a_backward_hook(owner, kind):
    model = built(f"{owner}.register_{kind}(lambda *given: None)")
    assert model(X) == 2 * model.last.weight.item()
    with pytest.raises((ndscript.RunError, ndscript.ArgumentError), match="backward hooks"):
        ndscript.grad(model)(X)


@pytest.mark.parametrize(
    "setup", ["net.norm.register_backward_hook(print)", "net.register_backward_hook(print).remove()"]
)
def test_a_backward_hook_off_the_path_is_no_obstacle(setup):
    model = built(setup)
    assert (ndscript.grad(model)(X) == model.last.weight).all()


@pytest.mark.parametrize(
    ("setup", "key", "message"),
    [
        ("pass", "last.old", "Renaming._load_from_state_dict.*last.old"),
        ("net.last.register_load_state_dict_pre_hook(doubling)", "last.weight", "hook of `Renaming`"),
        ("net.register_load_state_dict_post_hook(lambda m, _: m.last.weight.data.mul_(2))", "last.weight", "hook of"),
    ],
)
def test_loading_refuses_code_that_could_matter(setup, key, message):
    with pytest.raises(ndscript.ArgumentError, match=message):
        built(setup).load_state_dict({key: X[:1]}, strict=False)


def test_a_renaming_override_lets_the_models_own_keys_load():
    model = built()
    model.load_state_dict({"last.weight": X[:1], "other": X}, strict=False)
    assert model(X) == 2


def test_a_constructor_runs_hooks_and_overrides():
    hook = "net.last.register_load_state_dict_pre_hook(doubling)"
    assert built(hook + "; net.load_state_dict({'last.old': torch.ones(1, 1)}, strict=False)")(X) == 4


def test_an_own_train_keeps_a_layer_frozen():
    model = built(train="self.norm.eval().requires_grad_(False)")
    assert [model.train().training, model.last.training, model.norm.training] == [True, True, False]
    assert not any(module.training for module in model.eval().modules())


@pytest.mark.parametrize("body", ["self.last.weight.mul_(2)", "self.last.weight.data += 1", "self.norm.eps = 1.0"])
def test_an_own_train_that_does_more_is_refused(body):
    model = built(train=body)
    before = model(X)
    with pytest.raises(ndscript.ArgumentError, match=r"Own\.train"):
        model.eval()
    assert model.training
    assert model(X) == before


@pytest.mark.parametrize("kind", ["hook", "post_accumulate_grad_hook"])
def test_no_gradient_is_taken_for_a_tensor_with_a_hook(kind):
    model = built(f"net.last.weight.register_{kind}(lambda given: given * 2)")
    assert (ndscript.grad(model)(X) == model.last.weight).all()
    with pytest.raises(ndscript.RunError, match=r"hooks, as `Renaming\.weight`"):
        model.step(X)
