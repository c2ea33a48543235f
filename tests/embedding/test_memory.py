"""The limit on memory, held against what Python's own tracing says was allocated."""

import contextlib
import io
import re
import tracemalloc
from itertools import product
from pathlib import Path

import numpy as np
import pytest

import ndscript
from tests.embedding.scripts import MB, build

LIMIT = MB
ABOVE = """
import torch.nn.functional as F

KEPT: List[List[int]] = []

class Node:
    def __init__(self, rest: Optional["Node"]):
        self.rest = rest

class Wordy:
    def __init__(self, n: int):
        self.n = n
    def __repr__(self) -> str:
        return "a" * self.n

def nest(depth: int, n: int) -> int:
    return 0 if depth == 0 else len(([0] * n, nest(depth - 1, n)))
"""
START = "v = torch.ones(n); m = v[:, None]; z = torch.zeros(n, dtype=torch.long); s = 'a' * n; xs = [0] * n; "


def cases(name):
    lines = Path(__file__).with_name(name).read_text(encoding="utf-8").splitlines()
    return [line.replace("\\n", "\n") for line in lines if line and not line.startswith("#")]


@contextlib.contextmanager
def peak_below(size):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < size
    finally:
        tracemalloc.stop()


GREEDY = cases("greedy.txt")
ON_TENSORS = [body for body in GREEDY if re.search(r"torch|\b[vm]\b", body) and "(n * n)]" not in body]


@pytest.mark.parametrize(("body", "tier"), [*product(GREEDY, ["0"]), *product(ON_TENSORS, ["always"])])
def test_too_much_is_refused_before_it_is_allocated(body, tier, monkeypatch):
    monkeypatch.setenv("NDSCRIPT_OPTIMIZE", tier)
    f = build(START + body + ("" if "return" in body or "\n" in body else "; return r"), above=ABOVE, memory=LIMIT)
    with ndscript.redirect_print(io.StringIO()):
        f(4)
        if tier == "always":
            with contextlib.suppress(ndscript.LimitError):
                f(3000)  # The code for these sizes is compiled here.
        with peak_below(5 * LIMIT), pytest.raises(ndscript.LimitError, match="memory limit"):
            f(3000)


@pytest.mark.usefixtures("either_tier")
@pytest.mark.parametrize("body", cases("frugal.txt"))
def test_what_is_not_held_is_not_counted(body):
    f = build(START + body, above=ABOVE, memory=LIMIT)
    f(3000)
    with peak_below(3 * LIMIT) if "expand" in body else contextlib.nullcontext():
        f(3000)


@pytest.mark.usefixtures("either_tier")
@pytest.mark.parametrize(
    "body",
    [
        "return v[0].expand(n, n, n, n).sum()",
        "v[0].expand(n, n, n, n)[...] = 1.0",
        "return [[[xs] * n] * n] == [[[xs.copy()] * n] * n]",
        "t = (((0,) * n,) * n,) * n; return hash((t,) * n)",
    ],
)
def test_a_small_value_cannot_stand_for_endless_work(body):
    f = build(START + body, seconds=60)
    f(4)
    with pytest.raises(ndscript.LimitError, match="repeated elements"):
        f(3000)


@pytest.mark.usefixtures("either_tier")
def test_what_the_host_lends_is_its_own():
    body = """\
for i in range(20_000):
    t = [i]
x.add_(1); x[0] = 2.0
return float(x.float().contiguous().reshape(-1, 4).sum()) + len(xs) + len(torch.dropout(x[:8], 0.5, False))"""
    lent = np.zeros(1_000_000, np.float32), [float(i) for i in range(200_000)]
    assert build(body, "(x: Tensor, xs: List[float])", memory=LIMIT)(*lent) == 1_200_009


@pytest.mark.parametrize(
    "body",
    [
        "node: Optional[Node] = None\nfor _ in range(n):\n    node = Node(node)\nreturn node",
        "t: Any = 0\nfor _ in range(n):\n    t = (t, n)\nreturn t",
        "return [lambda: i for i in range(n)]",
    ],
)
def test_small_objects_add_up(body):
    """Each step takes 40 bytes or more, so the steps would run out soon after the memory."""
    with pytest.raises(ndscript.LimitError, match="memory limit"):
        build(body, above=ABOVE, memory=200_000, steps=6000)(10**9)


def test_but_what_a_call_adds_to_it_is_the_calls():
    lent = []
    with pytest.raises(ndscript.LimitError):
        build("while True:\n    xs.append(len(xs))", "(xs: List[int])", memory=LIMIT)(lent)
    assert LIMIT / 2 < 40 * len(lent) < 1.25 * LIMIT


def test_an_error_keeps_none_of_the_calls_values():
    f = build("x = torch.ones(n); raise ValueError(len(x))")
    with pytest.raises(ndscript.RunError):
        f(1)
    kept = []
    with peak_below(10 * MB):
        for _ in range(10):
            with pytest.raises(ndscript.RunError) as caught:
                f(1_000_000)
            kept.append(caught.value)
