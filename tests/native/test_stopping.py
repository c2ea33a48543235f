"""Each limit, cancelling and Ctrl-C stop machine code, and other threads run meanwhile."""

import signal
import threading

import numpy as np
import pytest

import ndscript
from tests.native.harness import HEADER, assert_native, logged

ENDLESS = {
    "numbers": "def main(xs: List[int], t: Tensor):\n    while True:\n        xs[0] = xs[0] * 3 + 1",
    "tensors": "def main(xs: List[int], t: Tensor):\n    while t[0] > -1:\n        t[1:] = t[1:].tanh() + 1",
    "recursion": "def f(n: int) -> int:\n    return 1 if n < 2 else f(n - 1) + f(n - 2)\n"
    "def main(xs: List[int], t: Tensor):\n    return f(99)",
    "callbacks": "def main(xs: List[int], t: Tensor):\n    while t[0] > -1:\n        t = t.sort()[0]\n    return t",
}


def stopped(source, error, match=None, **options):
    main = ndscript.compile(HEADER + source, functions=["main"], native=True, **options).main
    xs, t = [1], np.zeros(20)
    with logged() as lines, pytest.raises(error, match=match):
        main(xs, t)
    assert "is native" in lines[0]
    return xs, t, lines


@pytest.mark.parametrize("name", ENDLESS)
def test_the_limit_on_time(name):
    xs, t, _ = stopped(ENDLESS[name], ndscript.LimitError, "second", limits=ndscript.Limits(seconds=0.2))
    assert (xs != [1], t.any()) == (name == "numbers", name == "tensors")  # What it had written is there.


@pytest.mark.parametrize("name", ENDLESS)
def test_the_limit_on_steps(name):
    stopped(ENDLESS[name], ndscript.LimitError, "steps", limits=ndscript.Limits(steps=1000))


def test_steps_are_counted_as_on_bytecode():
    source = "def f(n: int):\n    return n\ndef main(n: int):\n    return sum([f(i) for i in range(n)])"
    assert_native(source, *zip(range(3, 8)), gives_up=3, limits=ndscript.Limits(steps=10))


@pytest.mark.parametrize(
    "growth", ["xs.extend(xs)", "t = torch.cat([t, t])", "xs.append(int((t[:, None] + t).sum())); t = t.repeat(2)"]
)
def test_the_limit_on_memory(growth):
    source = f"def main(xs: List[int], t: Tensor):\n    while True:\n        {growth}"
    stopped(source, ndscript.LimitError, "memory", limits=ndscript.Limits(memory=2**22))


def test_what_a_loop_drops_is_freed():
    source = """
def main(n: int, t: Tensor):
    table: Dict[int, List[str]] = {}
    for i in range(n):
        rows = [[i] * 20 for _ in range(3)]
        table[i % 3] = ["a" + chr(65 + rows[1][0] % 9)]
        t = torch.stack([row + 1 for row in t.flip(0)]) if i % 2 == 0 else t @ torch.eye(2, dtype=t.dtype)
    return t, table
"""
    assert_native(source, (3000, np.ones((2, 2))), limits=ndscript.Limits(memory=300_000))


@pytest.mark.parametrize("name", ENDLESS)
def test_ctrl_c(name):
    """The thread that sends it can run only if the loop lets go of the GIL."""
    main = ndscript.compile(HEADER + ENDLESS[name], functions=["main"], native=True).main
    sender = threading.Timer(0.05, signal.pthread_kill, [threading.get_ident(), signal.SIGINT])
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    with logged(on_first_line=sender.start) as lines, pytest.raises(KeyboardInterrupt):
        main([1], np.zeros(20))
    signal.signal(signal.SIGINT, inherited)
    assert "is native" in lines[0]


def test_cancelling():
    main = ndscript.compile(HEADER + ENDLESS["numbers"], functions=["main"], native=True, limits=ndscript.Limits()).main
    with (
        ndscript.Cancellation() as cancellation,
        logged(on_first_line=threading.Timer(0.05, cancellation.cancel).start),
        pytest.raises(ndscript.LimitError, match="cancel"),
    ):
        main([1], np.zeros(20))


def test_threads_share_a_function_and_a_list():
    source = """
def main(words: List[str], out: List[int], n: int):
    total = 0
    for i in range(n):
        total += len((words[i % len(words)] + "x").upper()) if i % 5000 == 0 else i % 3
    out.append(total)
"""
    main, out = ndscript.compile(HEADER + source, native=True).main, []
    words = [str(number) for number in range(20_000)]
    threads = [threading.Thread(target=lambda: [main(words, out, 100_000) for _ in range(3)]) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    ndscript.compile(HEADER + source, native=False).main(words, out, 100_000)
    assert out == out[-1:] * 13
