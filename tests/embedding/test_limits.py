"""Steps, seconds and cancelling. A test that a call stops would never end if it did not."""

import io
import pickle
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ndscript
from ndscript.cli import main
from tests.embedding.scripts import COUNT, HUGE, MB, build, parts, source, tally
from tests.language import harness

pytestmark = pytest.mark.usefixtures("either_tier")

HELPERS = """
def same(n: int) -> int:
    return n

class Guard:
    def __init__(self, n: int):
        self.n = n
    def __enter__(self) -> int:
        return 0
    def __exit__(self, kind: Any, error: Any, trace: Any) -> None:
        print("exit")

class Endless(Exception):
    def __str__(self) -> str:
        while True:
            pass
"""
# The steps that each takes for n = 10, with one for the call of `f`. A built-in calls a key through a lambda.
STEPS = {
    COUNT: 11,
    "k = 0\nfor i in range(n):\n    k += same(i)\nreturn k": 21,
    "k = 0\nfor i in range(n):\n    for j in range(3):\n        k += 1\nreturn k": 41,
    "for i in range(n):\n    if i < n - 1:\n        continue\n    break\nreturn n": 11,
    "return len([i for i in range(n)])": 11,
    "return sum(range(n))": 11,
    "return len(list(range(n)))": 11,
    "return len([*range(n)])": 11,
    "a, *b = range(n); return len(b)": 11,
    "return len(sorted(range(n), key=same))": 31,
    "return max(map(same, range(n)))": 31,
    "return sum(i for i in range(n))": 22,
    "r = range(n); return -1 in r": 11,
    "return len(list(zip(range(n), range(n))))": 11,
    "x = torch.ones(2)\nfor _ in range(n):\n    x = torch.nn.functional.relu(x)\nreturn n": 11,
    "return 0 if n == 0 else f(n - 1)": 11,
}


@pytest.mark.parametrize("body", STEPS)
def test_steps_are_exact(body):
    signature = "(n: int) -> int" if "f(" in body else "(n: int)"
    enough, short = (build(body, signature, HELPERS, steps=STEPS[body] - less) for less in (0, 1))
    for _ in range(2):
        enough(10)
        with pytest.raises(ndscript.LimitError, match=f"limit of {STEPS[body] - 1} steps"):
            short(10)


@pytest.mark.parametrize("body", STEPS)
def test_seconds_stop_what_takes_steps(body):
    with pytest.raises(ndscript.LimitError):
        build(body, "(n: int) -> int" if "f(" in body else "(n: int)", HELPERS, seconds=0.01, memory=256 * MB)(HUGE)


def test_steps_are_exact_across_batches():
    f = build(COUNT, steps=100_001)
    assert f(100_000) == 100_000
    with pytest.raises(ndscript.LimitError):
        f(100_001)


def test_the_error_says_where():
    with pytest.raises(ndscript.LimitError, match=r"limit of 0.01 seconds\n  at <script>:5, in f\n    while i < n:"):
        build(COUNT, seconds=0.01)(HUGE)


@pytest.mark.parametrize("slow", ["x @ x", "x.sum()", "x.add_(1)", "x[...] = 1.0", "sum(xs)", "-1 in xs", "xs.sort()"])
def test_the_clock_is_read_after_each_slow_operator(slow):
    nap = ndscript.Library("nap")
    nap.operator("now() -> ()")(lambda: time.sleep(0.03))
    text = source(f"torch.ops.nap.now(); {slow}; print(1)", "(x: Tensor, xs: List[int])")
    f = ndscript.compile(text, limits=ndscript.Limits(seconds=0.02), libraries=[nap]).f
    with ndscript.redirect_print(io.StringIO()) as printed, pytest.raises(ndscript.LimitError):
        f(np.ones((300, 300), np.float32), [1] * 100)
    assert printed.getvalue() == ""


LOOP = "    i = 0\n    while i < n:\n        i += 1\n"


@pytest.mark.parametrize(
    "body",
    [
        f"try:\n{LOOP}except:\n    print('caught')\nreturn n",
        f"try:\n{LOOP}except BaseException:\n    print('caught')\nreturn n",
        f"try:\n{LOOP}finally:\n    return n",
        f"with Guard(n):\n{LOOP}return n",
        "try:\n    return f(n)\nexcept RuntimeError:\n    print('caught')\n    return n",
        "try:\n    return f(n)\nfinally:\n    return n",
    ],
)
def test_a_script_cannot_catch_a_limit(body):
    with ndscript.redirect_print(io.StringIO()) as printed, pytest.raises(ndscript.LimitError):
        build(body, "(n: int) -> int", HELPERS, steps=5000)(HUGE)
    assert printed.getvalue() == ""


def test_nor_exhaustion_where_there_are_no_limits():
    with pytest.raises(ndscript.LimitError, match="depth of calls"):
        build("try:\n    return f(n)\nexcept Exception:\n    return f(n)", "(n: int) -> int")(1)
    with pytest.raises(ndscript.RunError, match="MemoryError"):
        build("try:\n    return len([0] * n)\nexcept Exception:\n    return 0")(HUGE)


def test_finally_runs_while_the_host_handles_an_interrupt():
    f = build("try:\n    n += 1\nfinally:\n    n += 1\nreturn n", steps=10)
    try:
        raise KeyboardInterrupt
    except KeyboardInterrupt:
        assert f(0) == 2


def test_an_exception_is_shown_within_the_limits():
    with pytest.raises(ndscript.RunError, match="Endless"):
        build("raise Endless()", above=HELPERS, steps=1000)(0)
    with pytest.raises(ndscript.RunError, match=r"ValueError: \(\[\[\[\["):
        build("raise ValueError([[[[0] * n] * n] * n] * n)", steps=1000)(1000)


def test_code_that_the_host_is_handed_has_limits_too():
    body = "def spin(k: int) -> int:\n    return sum(range(k))\nreturn [spin], (i for i in range(n) if i % 5000 < 2)"
    [spin], numbers = build(body, steps=1000)(HUGE)
    assert (spin(900), spin(900), next(numbers), next(numbers)) == (404550, 404550, 0, 1)
    for endless in (lambda: spin(HUGE), lambda: next(numbers)):
        with pytest.raises(ndscript.LimitError):
            endless()
    text = "class Big:\n    def __init__(self, n: int):\n        self.n = n\n    def __len__(self) -> int:\n"
    big = ndscript.compile(text + "        return sum(range(self.n))", limits=ndscript.Limits(steps=100)).Big
    assert len(big(4)) == 6
    with pytest.raises(ndscript.LimitError):
        len(big(HUGE))


def test_each_thread_has_its_own_budget():
    f = build(COUNT, steps=20_000)
    with ThreadPoolExecutor(4) as pool:
        jobs = [pool.submit(f, HUGE if turn % 3 == 0 else 19_000) for turn in range(12)]
    assert [type(job.exception()) for job in jobs] == [ndscript.LimitError, type(None), type(None)] * 4


def test_a_model_has_limits():
    model = tally(steps=100)
    with pytest.raises(ndscript.LimitError):
        model(-np.ones(3, np.float32))
    assert model(np.full(3, 3, np.float32)).tolist() == [2, 2]


@pytest.mark.parametrize("limit", [{"steps": 1010}, {"memory": 500_000}])
def test_all_that_loading_runs_is_one_call(limit):
    assert len(parts(10, **limit).parts) == 10
    with pytest.raises(ndscript.LimitError):
        parts(14, **limit)


def test_compiling_is_not_charged(monkeypatch):
    from ndscript.runtime.bytecode.linker import Linker

    f, link = build(COUNT, seconds=0.2), Linker.link
    monkeypatch.setattr(Linker, "link", lambda linker: (time.sleep(0.25), link(linker)))
    assert f(1000) == 1000


def test_cancelling_stops_only_the_calls_inside_the_block():
    f, cancellation, started = build(f"print(n); {COUNT}", steps=2**60), ndscript.Cancellation(), threading.Event()

    class Signal(io.StringIO):
        def write(self, text):
            started.set()

    def work():
        with cancellation, ndscript.redirect_print(Signal()):
            return f(HUGE)

    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(work)
        started.wait()
        cancellation.cancel()
        assert type(job.exception()) is ndscript.CancelledError
        assert pool.submit(f, 1000).result() == 1000
    with cancellation, pytest.raises(ndscript.CancelledError):
        f(1)


def test_a_kernel_finds_the_limits_in_its_context():
    library = ndscript.Library("asking")

    @library.operator("ask(int size) -> int")
    def ask(size, context: ndscript.Context):
        context.reserve(size)
        while size < 0:
            context.poll()
        return context.limits.memory

    text = source("try:\n    return torch.ops.asking.ask(n)\nexcept Exception:\n    return 0")
    f = ndscript.compile(text, limits=ndscript.Limits(0.2, MB), libraries=[library]).f
    assert f(1000) == MB
    for size, named in ((2 * MB, "memory"), (-1, "seconds")):
        with pytest.raises(ndscript.LimitError, match=named):
            f(size)


@pytest.mark.parametrize("option", [("--steps", "100"), ("--seconds", "0.05"), ("--memory", "1e6")])
def test_on_the_command_line(option, tmp_path, capsys):
    (script := tmp_path / "count.py").write_text(source("return len([i for i in range(n)])"))
    assert main(["run", str(script), "7", "--function", "f", *option]) == 0
    assert main(["run", str(script), str(HUGE), "--function", "f", *option]) == 1
    printed = capsys.readouterr()
    assert (printed.out, option[0][2:] in printed.err) == ("7\n", True)


@pytest.mark.parametrize("case", [case for case in harness.cases() if case.result][::8], ids=lambda case: case.title)
def test_limits_that_are_not_reached_change_nothing(case):
    harness.judge(case, limits=ndscript.Limits(600, 16 * MB, 10**9))


def test_limits_are_values():
    limits = ndscript.Limits(1, 1e6, float("inf"))
    assert repr(limits) == "Limits(seconds=1.0, memory=1000000, steps=None)"
    assert {limits} == {pickle.loads(pickle.dumps(limits))}
    with pytest.raises(AttributeError):
        limits.steps = 1
    for wrong in (-1, float("nan"), "1", True):
        with pytest.raises(ndscript.Error, match="`memory` must be"):
            ndscript.Limits(memory=wrong)
    with pytest.raises(ndscript.Error, match="`limits` must be"):
        ndscript.compile("", limits={"seconds": 1})
