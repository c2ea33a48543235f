"""Statements that share a tape do what they do one by one, whatever becomes of the shapes, layouts and elements."""

import os
import random
import re
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest

import ndscript
from tests.optimiser.comparing import HEADER, assert_alike, both, outcome
from tests.optimiser.test_tracing import HOT, UNCHECKED, normal, split, unlike_calls

# Each gives a matrix like `x`, if `x` and `y` are alike and have three columns.
STEPS = split(
    """x + y; x * y[0]; x - y[:, :1]; x[:1] * y[:, 1:2]; x / x.sum(-1, keepdim=True); x - x.mean(0); x * y.max(); x * r
    r - x; x + n; x * (y > 0); x.t().contiguous().t(); x.flip(0); -x[:, :]; x.abs().sqrt(); x.exp(); x.tanh() * y[0, 0]
    torch.where(y > 0, x, y); torch.where(y[0] > 0, x, 0.0); torch.where(y > r, r, x); x.masked_fill(y[:, :1] < 0, -0.0)
    torch.cat([x[:, 1:], y[:, :1]], 1); torch.cat(x.chunk(2), 0); torch.stack(x.unbind(1), 1); x.roll(n, 1); x[:, k]
    torch.stack([x, y]).sum(0); x @ (y.t() @ y); x.softmax(-1); x.log_softmax(0); F.layer_norm(x, [3]); x.sigmoid()
    x.clone().add_(y[0]); x.clone().mul_(x[:1, :1]); x.double().float(); x.long() + 1; (x > y).float(); x.detach()
    x.reshape(-1).view(-1, 3); x[:, :1].expand(-1, 3); x * x[n]; x + y[:n].sum(); x * x.view(-1)[x.argmax()]; x.sign()
    x * x.max(1, keepdim=True)[0]; x + x.argmax(1, keepdim=True); F.pad(x, [1, 0])[:, :3]; x.sort(1)[0]; x.cumsum(0)
    torch.zeros_like(x) + y[0]; x * (y.sum() / x.sum() + r); x * float(y[0, 1]); x.clamp(min=r); F.normalize(x, dim=1)
    x + torch.stack([y[0, 0], x[0, 1], y.sum()]); x + x[: x.argmax() % 3].sum(); torch.maximum(x, y[0]); x.std(0) * y"""
)
WRITES = split("x[0] = y[-1]; x[:, 1:] = r; x[n] = y[0, 0]; x[:, k] = y; x += y[0]; x[:, :1] *= 2; x[y > 0] = 1")
COUNT = int(os.environ.get("NDSCRIPT_PROGRAMS", "60"))


def program(seed):
    chance, names, lines = random.Random(seed), ["a", "b"], []
    for index in range(chance.randint(2, 7)):
        chosen = {"x": chance.choice(names[-2:]), "y": chance.choice(names)}
        is_write = index and chance.random() < 0.15
        step = re.sub(
            r"\b[xy]\b", lambda found, chosen=chosen: chosen[found[0]], chance.choice(WRITES if is_write else STEPS)
        )
        lines.append(step if is_write else f"t{index} = {step}")
        names += [] if is_write else [f"t{index}"]
    lines.append(f"return {names[-1]}, {chance.choice(names)}")
    return f"{HEADER}def f(a, b, k, n: int, r: float):\n" + "".join(f"    {line}{UNCHECKED}\n" for line in lines)


@pytest.mark.parametrize("batch", range(4))
def test_generated_statements(batch):
    seeds, succeeded = range(batch, COUNT, 4), 0
    for seed in seeds:
        chance = random.Random(seed)
        calls = [(x, y, k, n, chance.choice([0.5, -0.0, 2.0])) for x, y, k, n in unlike_calls()]
        calls += [(normal(rows, 3), normal(3, rows).T, *calls[0][2:]) for rows in (4, 4, 90, 90)]
        succeeded += assert_alike(program(seed), *calls[:2], *chance.choices(calls, k=10))
    assert succeeded > 4 * len(seeds)


def test_a_result_is_not_written_to_by_a_later_call():
    source = "def f(x, y):\n    t = torch.cat([x * 2, y + 1])\n    return t, (t * t).view(2, -1).t(), t[1:] - 1\n"
    plain, optimised = both(source)
    calls = [(normal(3), normal(3)) for _ in range(4)]
    assert outcome(lambda: [optimised(*given) for given in calls], ()) == outcome(
        lambda: [plain(*given) for given in calls], ()
    )


LOOP = f"""{HEADER}
def f(rows: List[Tensor], weight, picks: List[int]):
    found: List[Tensor] = []
    for row, pick in zip(rows, picks):
        centred = row - row.mean(0)
        shares = (centred @ weight).softmax(1)
        found.append(torch.cat([shares, centred[:, :pick]], 1) * shares[pick, 0])
    return found[::61], found[-3:]
"""
HISTORIES = {
    "steady": lambda index: (normal(4, 3), 1),
    "a few shapes": lambda index: (normal(3 + index % 5, 3), 1),
    "ever new shapes": lambda index: (normal(3 + index // 5, 3), 1),
    "a late change of shape": lambda index: (normal(4 + index // 700, 3), 1),
    "layouts": lambda index: (normal(3, 4).T if index % 3 else normal(4, 3), 1),
    "an int that is a size": lambda index: (normal(4, 3), index % 3),
    "elements that take another way": lambda index: (normal(4, 3) * (300 if index % 4 else 1), 1),
    "an error at the end": lambda index: (normal(4, 3), 9 if index == HOT - 1 else 1),
}


@pytest.mark.parametrize("history", HISTORIES)
def test_a_loop_that_becomes_hot(history):
    rows, picks = map(list, zip(*map(HISTORIES[history], range(HOT))))
    arguments = rows, normal(3, 5), picks
    expected, warming = (
        outcome(ndscript.compile(LOOP, optimize=False).f, arguments),
        ndscript.compile(LOOP, native=False).f,
    )
    assert [outcome(warming, arguments) for _ in range(3)] == [expected] * 3


def hot(history):
    rows, picks = map(list, zip(*map(HISTORIES[history], range(HOT))))
    function, arguments = ndscript.compile(LOOP, native=False).f, (rows, normal(3, 5), picks)
    for _ in range(4):
        function(*arguments)
    return function, arguments


def calls_of_tapes(function, arguments, warming=0):
    files = []
    for _ in range(warming):
        function(*arguments)
    sys.setprofile(lambda frame, event, argument: event == "call" and files.append(frame.f_code.co_filename))
    try:
        function(*arguments)
    finally:
        sys.setprofile(None)
    return files.count("<traced>")


@pytest.mark.parametrize(("history", "calls"), [("steady", 1), ("a few shapes", 2), ("an int that is a size", 2)])
def test_a_hot_stretch_is_one_tape(history, calls):
    """Were it to give up quietly, the tests above would compare the statements with themselves."""
    assert calls * HOT <= calls_of_tapes(*hot(history)) < (calls + 0.1) * HOT


def test_a_stretch_with_many_inputs_learns_which_vary():
    terms = " + ".join(f"xs[{index}] * {index + 2}" for index in range(20))
    source = f"def f(rows: List[List[Tensor]]):\n    return [({terms}).sum(0) for xs in rows][-1]\n"
    function, rows = ndscript.compile(source, native=False).f, [[normal(3 + at % 4, 2)] * 20 for at in range(HOT)]
    assert HOT <= calls_of_tapes(function, (rows,), warming=4) <= 2 * HOT


def test_threads_do_not_share_a_workspace():
    function, (rows, _, picks) = hot("steady")
    calls = [(rows, normal(3, 5), picks) for _ in range(8)]
    plain, interval = ndscript.compile(LOOP, optimize=False).f, sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            found = list(pool.map(lambda given: outcome(function, given), calls))
    finally:
        sys.setswitchinterval(interval)
    assert found == [outcome(plain, given) for given in calls]


def test_what_is_kept_for_many_shapes_is_bounded():
    function, (_, weight, _) = hot("a few shapes")
    tracemalloc.start()
    try:
        for rows in range(3, 600):
            function([normal(rows, 3)] * 8, weight, [1] * 8)
        assert tracemalloc.get_traced_memory()[0] < 8 << 20
    finally:
        tracemalloc.stop()
