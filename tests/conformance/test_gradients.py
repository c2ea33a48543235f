"""Gradients through random views and writes in place, and in what `ndscript.save` writes, against torch."""

import io
import random

import numpy as np
import pytest
import torch

import ndscript

VIEWS = ["{}.t()", "{}[:]", "{}.flip(0)", "{}.reshape(3, 3)", "{}.detach()", "{}.clone()", "{}[None][0]", "{}.exp()"]
VIEWS += ["{}.t().contiguous()", "({} * 2)", "{}.chunk(1)[0].clone()", "{}[[2, 0, 0]]", "{}.sin()", "{}.abs()"]
PARTS = ["{}[1]", "{}[:, 2]", "{}.diagonal()", "{}.t()[0]", "{}[::2][1]"]
WRITES = [
    "{}.add_({})",
    "{}.mul_({})",
    "{}.copy_({})",
    "{}.tanh_()",
    "{}.zero_()",
    "{}[1:] = {}[:2]",
    "{}[[0, 2]] = {}[1:]",
]


def program(seed):
    choose, names = random.Random(seed).choice, ["a", "b", "c"]
    lines = ["x.requires_grad_()", "a, b, c = x * 1, x + 1, torch.ones_like(x)"]
    for index in range(7):
        if choose([True, False]):
            lines.append(f"v{index} = {choose(VIEWS).format(choose(names))}")
            names.append(f"v{index}")
        else:
            target, source = (choose(PARTS).format(choose(names)) for _ in range(2))
            lines.append(choose(WRITES).format(target, f"({source} + 0)"))
    lines += [
        f"first = torch.autograd.grad([({' + '.join(names)} + x).square().sum()], [x], create_graph=True)[0]",
        "assert first is not None",
        "return first, torch.autograd.grad([first.sin().sum()], [x])[0]",
    ]
    return "def f(x):\n" + "".join(f"    {line}\n" for line in lines)


@pytest.mark.parametrize("seed", range(400))
def test_views_and_writes(seed):
    text, scope, x = program(seed), {"torch": torch}, np.random.default_rng(seed).normal(size=(3, 3)) / 2
    exec(text, scope)
    try:
        with torch.enable_grad():
            expected = [part.detach().numpy() for part in scope["f"](torch.tensor(x))]
    except RuntimeError:
        with pytest.raises(ndscript.RunError):
            ndscript.compile(text).f(x)
    else:
        np.testing.assert_allclose(ndscript.compile(text).f(x), expected, rtol=1e-7, atol=1e-9, err_msg=text)


MODEL = """
class Spring(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.stiffness = torch.nn.Parameter(torch.full([3], 2.0))

    def scale(self, x: Tensor) -> Tensor:
        for row in x:
            with torch.no_grad():
                if bool(row > 1):
                    break
        with torch.no_grad():
            return x.sum()

    def forward(self, x: Tensor) -> Tensor:
        energy = self.scale(x.requires_grad_()) * (self.stiffness * x * x).sum()
        energy.backward(retain_graph=True)
        by_stiffness = torch.autograd.grad([energy], [self.stiffness])[0]
        assert by_stiffness is not None
        return torch.stack([x.grad, by_stiffness])
"""


def test_torch_runs_a_saved_model():
    ndscript.save(model := ndscript.compile(MODEL).Spring(), file := io.BytesIO())
    x = np.array([1, 2, 3], np.float32)
    with torch.enable_grad():
        found = torch.jit.load(io.BytesIO(file.getvalue()))(torch.tensor(x))
    np.testing.assert_allclose(found.numpy(), [24 * x, 6 * x * x])
    np.testing.assert_allclose(model(x), found.numpy())
