"""Ctrl-C at any point of a first call, and a fork while another thread compiles, leave everything in working order."""

import io
import multiprocessing
import random
import sys
import threading
from importlib.util import find_spec

import numpy as np
import pytest

import ndscript

SOURCE = """
from enum import Enum

STEPS = [1, 2]

class Side(Enum):
    LEFT = 1

class Chain:
    def __init__(self, by: int):
        self.by = by
        self.rest: Optional[Chain] = None

    def __lt__(self, other: "Chain") -> bool:
        return self.by < other.by

    def moved(self, x: Tensor) -> Tensor:
        return x + self.by

def shift(x: Tensor, side: Side):
    x.add_(side.value)

def f(x: Tensor, unused: Optional[Chain] = None):
    shift(x, Side.LEFT)
    for step in STEPS:
        x = x * 2 + step
    return sorted([Chain(9), Chain(5)])[0].moved(x)
"""
SAVED = "def shift(x: Tensor):\n    x.add_(1)\ndef f(x: Tensor):\n    shift(x)\n    return x * 4 + 9"


def interrupted(call, moment):
    """Raises at the start of a function or after a built-in, where Python looks for signals. Gives their number."""
    count = 0

    def watch(frame, event, argument):
        nonlocal count
        count += event in ("call", "c_return")
        if count == moment:
            sys.setprofile(None)
            raise KeyboardInterrupt

    try:
        sys.setprofile(watch)
        call(np.zeros(1))
    except KeyboardInterrupt:
        pass
    finally:
        sys.setprofile(None)
    return count


def archived():
    ndscript.save(ndscript.compile(SAVED).f, file := io.BytesIO())
    return lambda: ndscript.load(io.BytesIO(file.getvalue()))


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")  # Some land in a finaliser.
@pytest.mark.parametrize(
    ("maker", "optimise", "trials"),
    [
        (lambda: lambda: ndscript.compile(SOURCE, native=False).f, "0", 150),
        (lambda: lambda: ndscript.compile(SOURCE, native=False, limits=ndscript.Limits()).f, "always", 60),
        (archived, "0", 150),
    ],
    ids=["plain", "optimised", "archive"],
)
def test_ctrl_c_in_a_first_call(maker, optimise, trials, monkeypatch):
    monkeypatch.setenv("NDSCRIPT_OPTIMIZE", optimise)
    make = maker()
    make()(np.zeros(1))
    moments = range(1, interrupted(make(), -1))
    for moment in random.Random(0).sample(moments, trials):
        interrupted(function := make(), moment)
        assert function(np.zeros(1)).tolist() == [13], moment


LOOP = "def f(n: int):\n    s = 0\n    for i in range(n):\n        s = (s * 31 + i) %% %d\n    return s"


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_a_fork_while_another_thread_compiles(monkeypatch):
    monkeypatch.setenv("NDSCRIPT_CACHE", "")
    native, units, is_over = bool(find_spec("llvmlite")), [], threading.Event()

    def compile_for_ever():
        while not is_over.is_set():
            units.append(ndscript.compile(LOOP % (1000 + len(units)), native=native))
            units[-1].f(9)

    def use_old_and_new():
        assert [unit.f(2) for unit in (*units[-1:], ndscript.compile(LOOP % 7, native=native))][-1] == 1

    (thread := threading.Thread(target=compile_for_ever)).start()
    try:
        for _ in range(5):
            is_over.wait(0.013)
            (child := multiprocessing.get_context("fork").Process(target=use_old_and_new)).start()
            child.join(60)
            child.kill()
            assert child.exitcode == 0
    finally:
        is_over.set()
        thread.join()
