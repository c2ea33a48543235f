"""A traced kernel gives what the kernel gives, above all for calls unlike the one that was traced."""

import os
import sys
import threading
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest

import ndscript
from ndscript.runtime.bytecode.tracing import sites, turns
from ndscript.runtime.core import meter
from ndscript.typesys.symbolic import UNKNOWN
from tests.operators.harness import cases, script
from tests.optimiser.comparing import HEADER, assert_alike, both, eagerly, outcome

RNG = np.random.default_rng(0)
UNCHECKED = "  # ndscript: ignore[shape-mismatch, dtype-mismatch]"
HOT = 1200  # Rounds: enough for a function to be optimised, and then for its kernels to be traced.


def normal(*shape, dtype="float32"):
    return RNG.standard_normal(shape).astype(dtype)


def with_element(tensor, value):
    tensor.flat[1] = value
    return tensor


def unlike_calls():
    """`x`, `y`, an index `k` and a number `n`. The first is the usual call, and each later one differs in one way."""
    index = np.array([2, 0, 1])
    for x in [
        normal(4, 3),
        normal(4, 3),
        normal(5, 3),
        normal(1, 3),
        normal(0, 3),
        normal(3, 4).T,
        normal(4, 6)[:, ::2],
        np.broadcast_to(normal(3), (4, 3)),
        with_element(normal(4, 3), np.nan),
        with_element(normal(4, 3), np.inf),
        normal(4, 3) * 200,
        normal(4, 3) - 200,
        np.zeros((4, 3), "float32"),
        normal(400, 3),
        normal(4, 3, dtype="float64"),
        normal(4, 3, dtype="int64"),
        normal(2, 4, 3),
    ]:
        yield x, normal(*x.shape), index, 2
    for k, n in [(index - 1, 2), (index + 9, 2), (index[:2], 2), (index, 3), (index, 0), (index, -1), (index, 99)]:
        yield normal(4, 3), normal(4, 3), k, n


EXPRESSIONS = """x.sum(0); x.sum(-1, keepdim=True); x.mean(); x.std(0); x.var(); x.norm(); F.normalize(x, dim=-1)
    x.softmax(-1); x.log_softmax(0); x.logsumexp(-1); x.max(); x.max(-1); x.amin(0); (x > 0).any(); x.cumsum(0)
    x.topk(n); x.sort(-1, True); x.roll(n, 0); x.repeat(n, 1); F.pad(x, [n, 1]); x.narrow(0, 1, n); x.diff(n, 0)
    x.index_select(-1, k); x[:, k]; x[k, k]; x[k, :n]; x[x > 0]; x[y[..., 0] > 0]; (x > 0).nonzero(); torch.unique(x)
    x.gather(-1, k.expand(x.size(0), -1)); F.embedding(k, x); F.one_hot(k); torch.bincount(k); x.masked_select(y > 0)
    torch.cat([x, y], -1); torch.stack([x, y], n - 1); torch.where(x > 0, x, y); x.masked_fill(y > 0, n); x.double()
    F.layer_norm(x, [3]); F.gelu(x); F.softplus(x); F.linear(x, y); torch.cross(x, y, dim=-1); torch.lerp(x, y, n / 4)
    F.mse_loss(x, y); F.cross_entropy(x[:3], k); F.cosine_similarity(x, y); torch.einsum("...j,...j->...", x, y)
    torch.linalg.cholesky(x.mT @ x); torch.linalg.solve_triangular(x[:3], y[:3], upper=False); x.contiguous()
    torch.eye(3).add_(n); torch.arange(n); torch.zeros(2).add_(1); torch.tensor([n, 1]); torch.full_like(x, n)
    x.clamp_(min=n); x.add_(y, alpha=n); x.masked_fill_(y > 0, n); x.index_add_(-1, k, y); x.copy_(y); x.mul_(y > 0)
    x.scatter_(-1, k.expand(x.size(0), -1), y); x.index_put_([k], y[0], True); torch.add(y, y, out=x)"""


def split(text):
    return [part.strip() for line in text.splitlines() for part in line.split(";")]


@pytest.mark.parametrize("expression", split(EXPRESSIONS))
def test_calls_unlike_the_traced_one(expression):
    source = f"{HEADER}def f(x, y, k, n: int):\n    return {expression}{UNCHECKED}\n"
    assert assert_alike(source, *unlike_calls()) > 1


@pytest.mark.parametrize("statement", split("x[k] = y[:3]; x[:, k] = n; x[x > 0] = y[x > 0]; x[k, k] += 1"))
def test_a_write_through_a_tensor_index(statement):
    assert assert_alike(f"def f(x, y, k, n: int):\n    {statement}{UNCHECKED}\n", *unlike_calls()) > 1


@pytest.mark.parametrize("case", [case for case in cases() if "random" not in case.place][::8], ids=lambda c: c.place)
def test_the_operators_own_cases(case):
    try:
        plain, optimised = both(script(case.code, {}, UNCHECKED))
    except ndscript.CheckError:
        pytest.skip("it is refused before it runs")
    expected = outcome(plain, ())
    assert [outcome(optimised, ()), outcome(optimised, ())] == [expected, expected]


@pytest.mark.parametrize("limits", [None, ndscript.Limits(memory=2**28, seconds=600)])
def test_a_hot_loop_whose_operands_change_on_the_way(limits):
    source = f"""{HEADER}
def f(rows: List[Tensor], picks: List[Tensor], counts):
    found: List[Tensor] = []
    for row, pick in zip(rows, picks):
        found.append(row.softmax(0).index_select(0, pick))
        counts.index_add_(0, pick, torch.ones(pick.size(0)))
    return found[::97], found[-9:]
"""
    rows = [normal(4 + index // 500) * (1 + 300 * (index % 50 == 49)) for index in range(HOT)]
    picks = [RNG.integers(0, 4, 1 + index // 900) for index in range(HOT)]
    calls = [(rows, picks, np.zeros(4, "float32"))] * 2 + [(rows, [*picks[:-1], np.array([1, 9])], np.zeros(4, "f"))]
    plain = ndscript.compile(source, optimize=False, limits=limits).f
    warming = ndscript.compile(source, native=False, limits=limits).f
    for arguments in calls:
        assert outcome(warming, arguments) == outcome(plain, arguments)


@pytest.mark.parametrize("expression", split("x.softmax(-1); x.std(0); x[:, k]; F.layer_norm(x, [3]); x.clamp_(min=n)"))
def test_a_hot_kernel_is_one_call(expression):
    """Were tracing to give up quietly, the tests above would compare a kernel with itself."""
    source = f"""{HEADER}
def f(x, k, n: int, rounds: int):
    found: List[Tensor] = []
    for _ in range(rounds):
        found.append({expression})
    return found
"""
    function, arguments, events = ndscript.compile(source, native=False).f, (normal(4, 3), np.array([1, 0]), 0, HOT), []
    with eagerly():
        function(*arguments)
    sys.setprofile(lambda frame, event, argument: events.append(event))
    try:
        function(*arguments)
    finally:
        sys.setprofile(None)
    assert events.count("call") < 1.1 * HOT


@pytest.mark.parametrize("expression", ["x.pow(y)", "torch.float_power(x, y)"])
def test_a_single_exponent_stays_a_tensor(expression):
    calls = [(np.full(count, -np.inf, "float32"), np.float32([0.5])) for count in (3, 2, 1)]
    assert assert_alike(f"def f(x, y):\n    return {expression}\n", *calls) == len(calls)


def test_the_memory_limit_holds_while_a_kernel_is_traced():
    source = 'def f(y):\n    return torch.einsum("ia,ja,ik,jk->", [y, y, y, y])\n'
    _, optimised = both(source, limits=ndscript.Limits(memory=10**6))
    optimised(np.ones((2, 1), "float32"))
    tracemalloc.start()
    try:
        with pytest.raises(ndscript.LimitError):
            optimised(np.ones((4000, 1), "float32"))
        assert tracemalloc.get_traced_memory()[1] < 10**7
    finally:
        tracemalloc.stop()


@pytest.fixture
def clock(monkeypatch):
    """It stands still, but that each tape takes a second to compile. `tapes` counts them."""
    clock, install = SimpleNamespace(now=0.0, tapes=0), sites.Site._install

    def slowly(*arguments):
        clock.now, clock.tapes = clock.now + 1, clock.tapes + 1
        install(*arguments)

    monkeypatch.setattr(sites.Site, "_install", slowly)
    monkeypatch.setattr(turns, "_rested_at", 0.0)
    for module in (turns, meter):
        monkeypatch.setattr(module, "monotonic", lambda: clock.now)
    return clock


def exponential():
    return sites.Site(np.exp, [UNKNOWN], (), eager=False).call


def test_sites_that_become_hot_together_take_turns(clock):
    layers, x, tapes = [exponential() for _ in range(20)], normal(3), [0]
    for _ in range(HOT):
        clock.now += 0.25
        assert all(np.array_equal(layer(x), np.exp(x)) for layer in layers)
        tapes.append(clock.tapes)
    calls_that_traced = np.flatnonzero(np.diff(tapes))
    assert len(calls_that_traced) == clock.tapes == len(layers)
    assert set(np.diff(calls_that_traced)) == {8}  # Two seconds of calls for each second of tracing.


def test_the_time_limit_is_not_charged_for_tracing(clock):
    layer, x = exponential(), normal(3)

    def work():
        for _ in range(HOT):
            layer(x)
            meter.METER.get().poll()

    meter.metered(work, ndscript.Limits(seconds=0.5))()
    assert clock.tapes == 1


@pytest.mark.skipif(not hasattr(os, "fork"), reason="it needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_forked_during_a_trace_goes_on_tracing(clock, monkeypatch):
    x, is_tracing, install = normal(3), threading.Event(), sites.Site._install

    def lingering(*arguments):
        is_tracing.set()
        threading.Event().wait(0.2)
        install(*arguments)

    def heat():
        layer = exponential()
        for _ in range(HOT):
            clock.now += 1
            layer(x)

    monkeypatch.setattr(sites.Site, "_install", lingering)
    (thread := threading.Thread(target=heat)).start()
    assert is_tracing.wait(60)
    if not (child := os.fork()):
        try:
            heat()
        finally:
            os._exit(clock.tapes)
    thread.join()
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 2
