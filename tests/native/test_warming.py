"""`warm_up` leaves nothing to compile, and no trace of its calls."""

import copy
import threading
from pathlib import Path

import numpy as np
import pytest

import ndscript
from tests.native.harness import HEADER, assert_alike, logged, settle

SMOOTHER = Path(__file__).parents[2] / "examples/smoother.pt"
SOURCE = f"""{HEADER}
@torch.jit.script
class Stream:
    def __init__(self):
        self.steps, self.hidden = 0, torch.zeros(4)
        self.history: List[Tensor] = []
        self.seen: Dict[str, int] = {{}}

    def step(self, x: Tensor) -> Tensor:
        self.steps += 1
        self.hidden.mul_(0.5).add_(x)
        self.history.append(x.clone())
        self.seen[str(self.steps)] = self.steps
        x += torch.rand(4)
        print(self.steps)
        return self.hidden * self.steps


def feed(stream: Stream, x: Tensor, counts: Dict[str, List[int]]):
    counts["calls"].append(1)
    return stream.step(x)


def seed():
    torch.manual_seed(3)


def squares(n: int):
    total = 0
    for i in range(n):
        total += i * i % 7
    return 100 // n + total
"""


def compiled():
    return ndscript.compile(SOURCE, functions=["Stream", "feed", "seed", "squares"])


@pytest.mark.parametrize("is_method", [False, True])
def test_state_arguments_and_generator_are_as_they_were(is_method, capsys):
    def outcome(is_warmed):
        unit = compiled()
        unit.seed()
        stream, x, counts = unit.Stream(), np.ones(4, "float32"), {"calls": [0]}
        function, arguments = (stream.step, (x,)) if is_method else (unit.feed, (stream, x, counts))
        if is_warmed:
            ndscript.warm_up(function, *arguments)
        before = copy.deepcopy((vars(stream), x, counts))
        return before, [function(*arguments) for _ in range(3)], vars(stream), x, counts, capsys.readouterr().out

    assert_alike(outcome(True), outcome(False))


def test_nothing_is_left_to_compile():
    settle()
    squares = compiled().squares
    with logged() as lines:
        ndscript.warm_up(squares, n=2000)
    assert "is native" in lines[0]
    with logged() as lines:
        assert {squares(2000) for _ in range(300)} == {sum(i * i % 7 for i in range(2000))}
    assert not lines
    assert not any(thread.name.startswith("ndscript") for thread in threading.enumerate())


def test_an_error_of_the_call_is_raised():
    with pytest.raises(ndscript.RunError, match="ZeroDivisionError"):
        ndscript.warm_up(compiled().squares, 0)


@pytest.mark.parametrize("given", [len, lambda: None, 3])
def test_only_what_was_compiled_is_taken(given):
    with pytest.raises(ndscript.Error, match="takes a compiled function"):
        ndscript.warm_up(given)


@pytest.mark.parametrize("method", [None, "forward"])
def test_a_model_keeps_its_state(method):
    x, (warmed, cold) = np.float32([2, 6]), (ndscript.load(SMOOTHER) for _ in range(2))
    ndscript.warm_up(getattr(warmed, method) if method else warmed, x)
    assert_alike([warmed(x + step) for step in range(3)], [cold(x + step) for step in range(3)])
