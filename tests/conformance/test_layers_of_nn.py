"""Our `torch.nn` against torch's. Run as a program, it writes the missing records of tests/models/test_layers.txt."""

import ast
import inspect
import math
import re
import typing
from functools import cache

import numpy as np
import pytest
import torch

import ndscript
from ndscript.runtime import PRELUDE
from tests.conformance.oracle import REFUSALS
from tests.models.test_layers import (
    ARROW,
    CASES,
    CONSTRUCTORS,
    LISTING,
    REFUSED,
    SCENES,
    Case,
    build,
    case_of,
    each_case,
    leaves,
    observed,
    record_of,
)

pytestmark = pytest.mark.filterwarnings("ignore")
BASES = ["conv._ConvNd", "conv._ConvTransposeNd", "batchnorm._NormBase", "batchnorm._BatchNorm", "loss._Loss"]
BASES += ["instancenorm._InstanceNorm", "loss._WeightedLoss", "linear.NonDynamicallyQuantizableLinear"]


@cache
def ours(module):
    """A folder of the prelude, run as plain Python on torch's tensors."""
    scope = {**vars(typing), "__name__": "prelude", "torch": torch, "math": math, "Tensor": torch.Tensor}
    paths = sorted((PRELUDE / module).glob("*.script"), key=lambda path: path.stem != "module")
    for path in paths:
        tree = ast.parse(path.read_text(encoding="utf-8").replace("@torch.jit._overload_method", ""))
        exec(compile(tree, path, "exec"), scope)
    return scope


def parameters_of(function):
    return [(each.name, each.kind, each.default) for each in inspect.signature(function).parameters.values()]


def in_torch(case):
    scope = {"__name__": "case"}
    exec(case.source, scope)
    return scope["Net"]()


def observed_in_torch(case):
    model = in_torch(case)
    with torch.no_grad():
        return observed(model, torch.from_numpy)


@pytest.mark.parametrize("path", [*torch.nn.modules.__all__, *BASES])
def test_a_layer_has_the_signatures_of_torch(path):
    home, _, name = path.rpartition(".")
    theirs, layer = getattr(getattr(torch.nn.modules, home, torch.nn), name), ours("torch.nn")[name]
    if issubclass(layer, ours("torch.nn")["_Unsupported"]):
        with pytest.raises(NotImplementedError, match=name):
            layer()
        return
    if name != "RNN":  # Torch picks its arguments out of `*args`.
        assert parameters_of(layer.__init__) == parameters_of(theirs.__init__)
    if theirs.forward is not torch.nn.Module.forward:
        assert parameters_of(layer.forward) == parameters_of(theirs.forward)
    public = [base.__name__ for base in theirs.__mro__ if base.__name__[0] != "_"]
    assert [base.__name__ for base in layer.__mro__ if base.__name__[0] != "_"] == public


@pytest.mark.parametrize("name", [name for name in torch.nn.init.__all__ if name.endswith(("_", "gain"))])
def test_an_initialiser_has_the_signature_of_torch(name):
    assert parameters_of(ours("torch.nn.init")[name]) == parameters_of(getattr(torch.nn.init, name))


@pytest.mark.parametrize(
    "call",
    [
        *(
            f"{name}_(x)"
            for name in ("uniform", "normal", "ones", "zeros", "xavier_normal", "kaiming_uniform", "dirac")
        ),
        *("constant_(x, 2)", "eye_(x[0])", "dirac_(x, 2)", "xavier_uniform_(x, calculate_gain('tanh'))"),
        *("kaiming_normal_(x, 0.2, 'fan_out')", "kaiming_normal_(x, nonlinearity='selu')"),
        *("orthogonal_(x, 2)", "orthogonal_(x[:, 0, :2])"),
    ],
)
def test_an_initialiser_draws_what_torch_draws(call):
    results = []
    for scope in (ours("torch.nn.init"), vars(torch.nn.init)):
        torch.manual_seed(0)
        results.append(eval(call, {**scope, "x": torch.zeros(4, 3, 5)}))
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("case", [case for case in CASES if not re.search("parametriz|utils", case.layer)], ids=str)
def test_a_layer_starts_with_the_values_and_attributes_of_torch(case):
    layers = []
    for namespace in (type("nn", (), ours("torch.nn")), torch.nn):
        torch.manual_seed(0)
        layers.append(eval(case.layer, {**ours("torch.nn"), "nn": namespace}))
    layer, theirs = layers
    torch.testing.assert_close(dict(layer.state_dict()), dict(theirs.state_dict()))
    for name, value in vars(theirs).items():
        if name[0] != "_" and isinstance(value, int | float | str | tuple | None):
            assert getattr(layer, name) == value, name


@each_case
def test_a_layer_agrees_with_torch_also_when_saved(case, tmp_path):
    model = build(case.source)
    (keys, arrays), (their_keys, theirs) = observed(model), observed_in_torch(case)
    assert keys == their_keys
    for array, expected in zip(arrays, theirs, strict=True):
        np.testing.assert_allclose(array, expected, rtol=1e-4, atol=1e-5, strict=True)
    ndscript.save(model, tmp_path / "net.pt")
    loaded = torch.jit.load(tmp_path / "net.pt")
    with torch.no_grad():
        for array, expected in zip(leaves(loaded()), leaves(model()), strict=True):
            np.testing.assert_allclose(array, expected, rtol=1e-4, atol=1e-5, strict=True)


@pytest.mark.parametrize(("layer", "arguments", "message"), REFUSED)
def test_torch_refuses_what_we_expect_it_to(layer, arguments, message):
    with pytest.raises(REFUSALS):
        in_torch(Case(layer, arguments, ""))()


@pytest.mark.parametrize("name", SCENES)
def test_torch_behaves_in_a_constructor_as_we_expect(name):
    exec(CONSTRUCTORS, scope := {"__name__": "case"})
    model = getattr(ndscript.compile(CONSTRUCTORS, functions=[name]), name)()
    assert list(scope[name]().state_dict()) == list(model.state_dict())


if __name__ == "__main__":
    lines = LISTING.read_text(encoding="utf-8").splitlines()
    for index, line in enumerate(lines):
        if line and line[0] != "#" and ARROW not in line:
            lines[index] += f"{ARROW}{record_of(*observed_in_torch(case_of(line)))}"
    LISTING.write_text("\n".join(lines) + "\n", encoding="utf-8")
