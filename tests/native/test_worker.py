"""No call waits for a compiler, and the thread that compiles is no trouble to the host."""

import os
import subprocess
import sys
import threading

import pytest

import ndscript
from tests.native.harness import logged, settle

LOOP = "def main(n: int):\n    total = 0\n    for i in range(n):\n        total += i * i % 7\n    return total"
ANSWER = sum(i * i % 7 for i in range(5000))


def test_calls_go_on_while_the_compiler_is_held_up():
    main, is_held, may_go_on = ndscript.compile(LOOP).main, threading.Event(), threading.Event()
    with logged(on_first_line=lambda: (is_held.set(), may_go_on.wait(60), is_held.clear())) as lines:
        while not (is_held.is_set() or lines):
            assert main(5000) == ANSWER
        assert is_held.wait(60)
        assert {main(5000) for _ in range(100)} == {ANSWER}
        assert is_held.is_set()
        may_go_on.set()
        settle()
    assert "is native" in lines[0]


@pytest.mark.parametrize("is_quicker", [True, False])
def test_machine_code_is_kept_only_if_it_is_quicker(is_quicker, monkeypatch):
    from ndscript.runtime.tiers.machine_code import MachineCode

    now, attempt = [0.0], MachineCode.attempt

    def clock():
        now[0] += 1e-4
        return now[0]

    def slowed(*arguments, **named):
        now[0] += -9e-5 if is_quicker else 1.0
        return attempt(*arguments, **named)

    monkeypatch.setattr("ndscript.runtime.tiers.trial.thread_time", clock)
    monkeypatch.setattr(MachineCode, "attempt", slowed)
    main = ndscript.compile(LOOP).main
    with logged() as lines:
        ndscript.warm_up(main, 5000)
    assert ["goes back to bytecode" in line for line in lines] == [False] + [True] * (not is_quicker)
    assert main(5000) == ANSWER


HOST = f"""
import logging, os, signal, sys, threading, time, ndscript
main, lines, handler = ndscript.compile({LOOP!r}).main, [], logging.Handler()
handler.emit = lines.append
logging.getLogger("ndscript.native").addHandler(handler)
logging.getLogger("ndscript.native").setLevel(logging.INFO)
while not ("llvmlite.ir" in sys.modules and threading.active_count() > 1):
    assert main(5000) == {ANSWER}
"""
FORK = f"""
child = os.fork()
while not lines:
    assert main(5000) == {ANSWER}
assert "is native" in lines[0].getMessage()
sys.exit(os.waitpid(child, 0)[1] if child else 0)
"""
INTERRUPT = f"""
try:
    signal.raise_signal(signal.SIGINT)
    time.sleep(60)
except KeyboardInterrupt:
    while not lines:
        assert main(5000) == {ANSWER}
"""


@pytest.mark.parametrize(
    "then",
    ["", pytest.param(FORK, marks=pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")), INTERRUPT],
    ids=["exit", "fork", "interrupt"],
)
def test_in_the_middle_of_compiling(then):
    finished = subprocess.run([sys.executable, "-c", HOST + then], capture_output=True, text=True, timeout=120)
    assert (finished.returncode, finished.stderr) == (0, "")


LOGGING_HOST = f"""
import ndscript
import logging, os, threading, time
is_inside, handler = threading.Event(), logging.Handler()
handler.emit = lambda record: (is_inside.set(), time.sleep(0.2), logging.getLogger("another"))
logging.getLogger("ndscript.native").addHandler(handler)
logging.getLogger("ndscript.native").setLevel(logging.INFO)
threading.Thread(target=ndscript.compile({LOOP!r}, native=True).main, args=[5]).start()
is_inside.wait()
os.wait() if os.fork() else os._exit(0)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_fork_while_a_compiler_needs_the_lock_of_logging():
    subprocess.run([sys.executable, "-c", LOGGING_HOST], check=True, timeout=60)
