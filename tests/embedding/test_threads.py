"""On every tier, a script and the host's other threads see each other's writes, and nothing else is touched."""

import collections
import contextlib
import time
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

import numpy as np
import pytest

import ndscript

CLASSES = """
class Control:
    def __init__(self):
        self.stop, self.progress, self.message = False, 0, torch.zeros(1)
        self.request: Optional[str] = None
        self.inbox: List[int] = []

    def should_stop(self) -> bool:
        return self.stop
"""
PARAMETERS = "c: Control, flags: List[bool], table: Dict[str, int], t: Tensor"
PATIENCE = 30  # Seconds, after which a loop is taken to be endless.


@pytest.fixture(params=["plain", "optimised", "native"])
def compiled(request, monkeypatch):
    if request.param == "native" and not find_spec("llvmlite"):
        pytest.skip("needs llvmlite")
    monkeypatch.setenv("NDSCRIPT_CACHE", "")
    monkeypatch.setenv("NDSCRIPT_OPTIMIZE", "0" if request.param == "plain" else "always")
    return lambda source, **options: ndscript.compile(CLASSES + source, native=request.param == "native", **options)


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.001)


@pytest.mark.parametrize(
    ("loop", "signal"),
    [
        ("while not c.stop:", "c.stop = True"),
        ("c.stop = False\n    while not c.should_stop():", "c.stop = True"),
        ("while c.request is None:", "c.request = 'stop'"),
        ("c.inbox = inbox = [1][:0]\n    while len(inbox) == 0:", "c.inbox.append(1)"),
        ("for _ in range(10**15):\n        if flags[1]:\n            break", "flags[1] = True"),
        ("while len(flags) == 2:", "flags.append(True)"),
        ("while 'stop' not in table:", "table['stop'] = 1"),
        ("while not (t > 0).any():", "t[1] = 1"),
        ("flag = t[1]\n    while flag == 0:", "t[1] = 1"),
    ],
)
def test_a_loop_shows_its_progress_and_sees_a_signal(compiled, loop, signal):
    body = f"{loop}\n        c.progress += 1\n    return c.message.size(0)"
    unit = compiled(f"def work({PARAMETERS}):\n    {body}", limits=ndscript.Limits(seconds=PATIENCE))
    names = {
        "c": (control := unit.Control()),
        "flags": [False, False],
        "table": collections.Counter(),
        "t": np.zeros(2),
    }
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(unit.work, *names.values())
        wait_for(lambda: control.progress)
        seen, control.message = control.progress, np.zeros(3, "float32")
        exec(signal, {}, names)
        assert running.result() == 3
    assert control.progress >= seen > 0


SPIN = "    s = 0\n    for i in range(n):\n        s = (s * 31 + i) % 1000003\n"


def on_four_threads(work):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


def test_threads_count_in_items_of_their_own(compiled):
    writes = "done[k] += 1; tally[k] = tally.get(k, 0) + 1; slots[k] += 1; rows[k][0] += 1.0; log.append(k)"
    parameters = (
        "done: Dict[int, int], tally: Dict[int, int], slots: List[int], rows: List[List[float]], log: List[int]"
    )
    job = compiled(f"def job({parameters}, k: int, n: int):\n{SPIN}    {writes}\n    return s").job
    shared = dict.fromkeys(range(4), 0), collections.Counter(), [0] * 4, [[0] for _ in range(4)], []
    on_four_threads(lambda worker: [job(*shared, worker, 60_000) for _ in range(6)])
    done, tally, slots, rows, log = shared
    assert [*done.values(), *tally.values(), *slots, *(row[0] for row in rows)] == [6] * 16
    assert sorted(log) == sorted([0, 1, 2, 3] * 6)


@pytest.mark.parametrize(
    "write",
    [
        "out[k] += 1",
        "out[:, k] += 1",
        "out.t()[k, ::2] += 1; out.t()[k, 1::2] += 1",
        "out[:, torch.tensor([k])] += 1",
        "out.index_add_(0, torch.tensor([k]), torch.ones(1, 4, dtype=out.dtype))",
        "for j in range(4): out[k, j] += 1",
    ],
)
def test_a_call_that_fails_leaves_the_rows_of_other_threads_alone(compiled, write):
    job = compiled(f"def job(out: Tensor, k: int, n: int):\n    {write}\n{SPIN}    assert k != 0\n    return s").job
    out = np.zeros((4, 4), np.int64)

    def work(worker):
        for _ in range(5):
            with contextlib.suppress(ndscript.RunError):
                job(out, worker, 60_000)

    on_four_threads(work)
    assert out.tolist() == [[5] * 4] * 4


def test_a_long_loop_that_fails_has_written_all_before_that_once(compiled):
    source = "def f(log: List[int], t: Tensor, n: int):\n    for i in range(n):\n        if i % 999 == 0:\n"
    f = compiled(source + "            log.append(i); t[i % 2] += 1\n        assert i < n - 1").f
    log, t, count = [], np.zeros(2), 1_000_000
    with pytest.raises(ndscript.RunError, match="AssertionError"):
        f(log, t, count)
    assert (log, t.sum()) == ([*range(0, count, 999)], len(log))
