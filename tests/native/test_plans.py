"""What a plan of fused kernels must keep: writes to weights, aliases, errors, limits, threads and forks."""

import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ndscript
from ndscript.runtime.native.machine import loading
from tests.native.harness import HEADER, compare, logged

NETWORK = """
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(nn.Conv2d(16, 32, 3, padding=1), nn.BatchNorm2d(32), nn.ReLU(inplace=True))
        self.head = nn.Linear(32, 600)

    def forward(self, x):
        if x.size(2) < 3:
            raise ValueError("too small")
        return self.head(self.features(x).mean([2, 3]))
"""
LONG = f"{HEADER}def main(x):\n" + "    x = (x @ x).tanh()\n" * 100 + "    return x\n"


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, "float32")


def networks(**options):
    plain = ndscript.compile(NETWORK, functions=["Net"], optimize=False, native=False).Net().eval()
    fused = ndscript.compile(NETWORK, functions=["Net"], native=True, **options).Net().eval()
    fused.load_state_dict(plain.state_dict())
    return plain, fused


def assert_agree(models, x):
    np.testing.assert_allclose(models[1](x), models[0](x), atol=1e-4)


def test_a_write_to_a_weight_is_seen_by_the_next_call():
    models, x = networks(), normal(2, 16, 20, 20)
    held = [model.state_dict() for model in models]
    with logged() as lines:
        for name in held[0]:
            assert_agree(models, x)
            for state in held:
                state[name] *= 2
                state[name] += 1
            np.testing.assert_allclose(models[1](x), want := models[0](x), atol=1e-5 * abs(want).max())
            for state in held:
                state[name] -= 1
    assert len(lines) == 1 and "is fused" in lines[0]


def test_sizes_that_vary_compile_nothing_new(monkeypatch):
    models = networks()
    for size in (20, 21, 22, 27):
        assert_agree(models, normal(2 + size % 2, 16, size, size + 3))
    monkeypatch.setattr(loading, "compiled", None)
    with logged() as lines:
        for size in range(12, 22):
            assert_agree(models, normal(2 + size % 2, 16, size, size + 1 + size % 4))
    assert not lines
    with pytest.raises(ndscript.RunError, match="too small"):
        models[1](normal(2, 16, 2, 20))


@pytest.mark.parametrize(
    "body",
    [
        "y = x * 2\n    a, b = y[:5], y.t()\n    a.zero_()\n    return a + 1, b.sum(0), y",
        "y = x + 1\n    z = y.sum(0)\n    y.relu_()\n    return y, z, y * z",
        "y = (x + 1).contiguous()\n    z = y.view(-1)\n    z += 1\n    return y, z",
        "x.add_(1)\n    y = x.exp()\n    x.mul_(y)\n    return x.sum(1), y",
        "kept = [x * 2]\n    y = torch.cat(kept)\n    kept.append(y + 1)\n    return kept, torch.cat(kept, 1)",
        "y = x.tanh()\n    for _ in range(n):\n        y = (y @ x.t() / 99).relu_() @ x / 9 + y[:, :1]\n    return y",
        "y = x.abs()\n    if float(y.sum()) > n * 9000:\n        y = y.sqrt()\n    return y * 2, y[n * 50]",
        "k = 1\n    y = x + 1\n    for i in range(x.dim()):\n        k *= x.size(i)\n    return y / k, k",
        "y = x * 2\n    z = y if n > 1 else y + 1\n    z.relu_()\n    return y, z",
        "y, s = x * 2, x.size()\n    if n > 1:\n        y += 1\n        s.append(n)\n    return y.neg_(), s",
        "a = torch.tensor(x.size(0))\n    b = a + 1\n    a += 5\n    return x * 2, a, b",
        "return F.embedding(torch.tensor([n * 50]), x) + 1, (x * 2).view(n + 1, -1)",
    ],
)
@pytest.mark.parametrize("limits", [None, ndscript.Limits(seconds=60, memory=1 << 30, steps=1000)])
def test_writes_aliases_branches_and_errors_are_those_of_plain_code(body, limits):
    calls = [(normal(rows, 160) / 4, n) for rows, n in [(120, 0), (120, 1), (130, 2), (140, 3), (130, 1)]]
    lines, _ = compare(f"def main(x: Tensor, n: int):\n    {body}\n", *calls, limits=limits)
    assert any("is fused" in line for line in lines), lines


def test_results_share_memory_as_in_plain_code():
    source = "def main(x):\n    y = x * 2\n    return y, y.contiguous(), y[1], y.t().contiguous(), y.clone(), x.t()\n"
    y, same, row, copied, clone, view = ndscript.compile(source, native=True).main(x := normal(150, 150))
    assert same is y and np.shares_memory(row, y) and np.shares_memory(view, x)
    assert not (np.shares_memory(copied, y) or np.shares_memory(clone, y))


@pytest.mark.parametrize("threads", [0, -1, 1.5, "2", 10**6])
def test_a_wrong_number_of_threads_is_named(threads):
    with pytest.raises(ndscript.Error, match="`threads` must be"):
        ndscript.compile("", threads=threads)


def test_several_callers_share_the_pool_which_then_sleeps():
    (plain, fused), inputs = networks(threads=3), [normal(4, 16, 30 + size, 30) for size in range(4)]
    with ThreadPoolExecutor(4) as callers:
        results = list(callers.map(fused, inputs * 8))
    for result, want in zip(results, list(map(plain, inputs)) * 8):
        np.testing.assert_allclose(result, want, atol=1e-4)
    for _ in range(50):
        began = time.process_time()
        time.sleep(0.05)
        if time.process_time() - began < 0.005:
            return
    pytest.fail("threads are at work between calls")


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_the_pool_survives_a_fork():
    models, x = networks(threads=2), normal(4, 16, 40, 40)
    want = models[1](x)
    if not (child := os.fork()):
        signal.alarm(60)
        os._exit(not all(np.array_equal(models[1](x), want) for _ in range(5)))
    assert np.array_equal(models[1](x), want)
    assert os.waitpid(child, 0)[1] == 0


def long_running(**options):
    """Planned on small matrices, for any size."""
    function = ndscript.compile(LONG, native=True, **options).main
    with logged() as lines:
        for size in (130, 140, 150):
            function(normal(size, size))
    assert "is fused" in lines[-1]
    return function


def test_limits_and_cancelling_stop_a_plan():
    function = long_running(limits=ndscript.Limits(seconds=100, memory=100 << 20))
    with pytest.raises(ndscript.LimitError, match="memory"):
        function(np.broadcast_to(np.float32(0), (9000, 9000)))
    with ndscript.Cancellation() as cancellation, pytest.raises(ndscript.CancelledError):
        threading.Timer(0.05, cancellation.cancel).start()
        function(normal(2000, 2000))


def test_ctrl_c_stops_a_plan():
    function = long_running()
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()
        function(normal(2000, 2000))
    assert np.isfinite(function(normal(150, 150))).all()


def test_a_loop_over_the_elements_of_a_large_tensor_is_compiled_whole():
    source = (
        "def main(x):\n    total = 0.0\n    for i in range(len(x)):\n        total += float(x[i])\n    return total\n"
    )
    lines, _ = compare(source, (np.ones(20_000, "float32"),))
    assert len(lines) == 1 and "is native" in lines[0]
