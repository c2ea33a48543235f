"""A script leaves its host as it found it."""

import gc
import io
import subprocess
import sys
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import ndscript
from tests.embedding.scripts import HUGE, MB, build

STATE = """
import gc, pickle, random, signal, sys, threading, warnings
import numpy as np

def state():
    return (np.geterr(), np.get_printoptions(), pickle.dumps(np.random.get_state()), random.getstate(),
            sys.getrecursionlimit(), list(warnings.filters), list(sys.path), signal.getsignal(signal.SIGINT),
            sys.gettrace(), gc.isenabled(), gc.get_threshold(), threading.active_count(), "torch" in sys.modules)

before = state()
import ndscript
text = "def f(n: int):\\n    torch.manual_seed(1)\\n    return [str(torch.rand(3) / 0) for _ in range(n)]"
f = ndscript.compile(text, limits=ndscript.Limits(60, 1 << 20, 50)).f
f(3)
try:
    f(100)
except ndscript.LimitError:
    for thread in set(threading.enumerate()) - {threading.current_thread()}:
        thread.join(30)  # The compiler's ends when it has nothing left to do.
    print(state() == before)
"""


def test_nothing_global_changes():
    done = subprocess.run([sys.executable, "-c", STATE], cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.stdout == "True\n", done.stderr


@pytest.mark.usefixtures("either_tier")
def test_arithmetic_is_silent_whatever_the_host_told_numpy():
    with np.errstate(all="raise"), warnings.catch_warnings(action="error"):
        assert build("return 1 / torch.zeros(n)")(1).tolist() == [np.inf]


def test_threads_share_a_unit_and_compile_at_once():
    shared = build("return torch.stack([torch.ones(2) * n + i for i in range(20)]).sum()", seconds=60, memory=MB)

    def work(n):
        return float(shared(n)), build(f"return n + {n}")(1)

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(64))) == [(40 * n + 380, n + 1) for n in range(64)]


def test_each_thread_redirects_print_for_itself(capsys):
    f = build("for _ in range(200):\n    print(n, end='')")

    def work(n):
        with ndscript.redirect_print(io.StringIO()) as printed:
            f(n)
        return printed.getvalue()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(8))) == [str(n) * 200 for n in range(8)]
    f(9)
    assert capsys.readouterr().out == "9" * 200


@pytest.mark.parametrize("limits", [{}, {"steps": HUGE}])
def test_an_interrupt_passes_through(limits):
    def interrupt():
        raise KeyboardInterrupt

    body = "try:\n    stop()\nexcept BaseException:\n    return 1\nfinally:\n    return 2"
    f = build(body, "(stop: Callable[[], None])", "from typing import Callable", **limits)
    with pytest.raises(KeyboardInterrupt):
        f(interrupt)
    assert f(lambda: None) == 2


def test_a_call_keeps_nothing_and_a_dropped_unit_is_freed():
    f, given = build("return x + 1", "(x: Tensor)", memory=MB), np.ones(10_000, np.float32)
    values, code = [weakref.ref(given), weakref.ref(f(given))], weakref.ref(f)
    del given
    assert [value() for value in values] == [None, None]
    del f
    gc.collect()
    assert code() is None
