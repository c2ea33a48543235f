"""Units, functions, models, results and errors, in this process and in others."""

import copy
import enum
import multiprocessing
import pickle
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from operator import attrgetter, methodcaller
from pathlib import Path

import numpy as np
import pytest

import ndscript
from tests.embedding.scripts import COUNT, HUGE, source, tally

ROOT = Path(__file__).parents[2]
SCRIPT = """
from enum import Enum

class Colour(Enum):
    RED = 1

class Pair(NamedTuple):
    colour: Colour
    x: Tensor

class Span(NamedTuple):
    low: int
    def twice(self) -> int:
        return 2 * self.low

class Box:
    def __init__(self, n: int):
        self.n = n
        self.next: Optional[Box] = None
    def grow(self) -> int:
        self.n += 1
        return self.n

def make(n: int) -> Tuple[Pair, Span, Box]:
    box = Box(n)
    box.next = box
    return Pair(Colour.RED, torch.nn.functional.relu(torch.ones(n))), Span(n), box

def use(pair: Pair, span: Span, box: Box) -> int:
    return pair.colour.value + len(pair.x) + span.twice() + box.grow()
"""


@pytest.fixture(scope="module")
def elsewhere():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        yield lambda *call: pool.submit(*call).result()


def test_values_come_back_in_the_senders_classes(elsewhere):
    unit = ndscript.compile(SCRIPT)
    pair, span, box = elsewhere(unit.make, 2)
    assert (type(pair), pair.colour, type(span), type(box)) == (unit.Pair, unit.Colour.RED, unit.Span, unit.Box)
    assert box.next is box
    assert elsewhere(methodcaller("use", pair, span, box), unit) == unit.use(pair, span, box) == 10
    assert elsewhere(box.grow) == 4


def test_a_plain_result_does_not_carry_its_unit():
    pair, span, _ = ndscript.compile(SCRIPT).make(2)
    assert b"grow" in pickle.dumps(span)
    assert b"grow" not in pickle.dumps(pair)


def test_the_receiver_builds_the_code_once(elsewhere):
    """A module's constant is one object for as long as the code lives."""
    f = ndscript.compile(source("SEEN.append(n); return len(SEEN)", above="SEEN = [0]")).f
    assert [elsewhere(f, 0) for _ in range(3)] == [2, 3, 4]


def test_limits_and_errors_travel(elsewhere):
    f = ndscript.compile(source(COUNT), "count.py", limits=ndscript.Limits(steps=100)).f
    with pytest.raises(ndscript.LimitError, match=r"100 steps\n  at count.py:5"):
        elsewhere(f, HUGE)
    with pytest.raises(ndscript.ArgumentError, match="`n`"):
        elsewhere(f, "1")
    with pytest.raises(ndscript.CheckError) as caught:
        elsewhere(ndscript.compile, source("return missing"))
    assert repr(caught.value.diagnostics) == repr(ndscript.check(source("return missing")))
    assert "return missing" in str(caught.value)


def test_the_receiver_needs_no_files(elsewhere, tmp_path):
    (tmp_path / "near.py").write_text("def twice(n: int) -> int:\n    return 2 * n\n")
    (tmp_path / "main.py").write_text(text := source("return twice(n)", above="from near import twice"))
    f = ndscript.compile(text, tmp_path / "main.py").f
    (tmp_path / "near.py").unlink()
    assert elsewhere(f, 4) == 8


def test_a_long_chain_of_calls(elsewhere):
    links = "".join(f"def g{i + 1}(n: int) -> int:\n    return g{i}(n) + 1\n" for i in range(300))
    assert elsewhere(ndscript.compile(f"def g0(n: int) -> int:\n    return n\n{links}").g300, 0) == 300


def test_a_decorated_function_with_a_closure(elsewhere):
    step = 3

    class Mode(enum.Enum):
        ON = 1

    @ndscript.script
    def advance(n: int) -> int:
        return n + step * Mode.ON.value

    assert elsewhere(advance, 1) == 4


def test_a_library_travels_with_its_unit(elsewhere):
    library = ndscript.Library("far")
    library.operator("size(Tensor x) -> int")(np.size)
    f = ndscript.compile(source("return torch.ops.far.size(torch.ones(n, 2))"), libraries=[library]).f
    assert elsewhere(f, 3) == 6


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copy_of_a_model_has_its_own_state_and_keeps_its_views(copied):
    model, ones = tally(), np.ones(3, np.float32)
    model(ones)
    twin = copied(model)
    assert (twin(ones).tolist(), twin(ones).tolist(), model.total.tolist()) == ([2, 2], [3, 3], [1, 1, 1])
    assert copy.copy(model).total is model.total


def test_a_model_in_another_process(elsewhere):
    model, ones = tally(steps=100), np.ones(3, np.float32)
    model(ones)
    assert [elsewhere(model, ones).tolist(), elsewhere(model.forward, ones).tolist()] == [[2, 2], [2, 2]]
    assert elsewhere(attrgetter("total"), model).tolist() == [1, 1, 1]
    assert type(elsewhere(copy.copy, model)) is type(model)
    with pytest.raises(ndscript.LimitError):
        elsewhere(model, -ones)


def test_a_pickle_outlives_its_process_but_not_its_version():
    writer = f"import ndscript, pickle, sys; pickle.dump(ndscript.compile({SCRIPT!r}).make(2), sys.stdout.buffer)"
    pickled = subprocess.run([sys.executable, "-c", writer], cwd=ROOT, capture_output=True, check=True).stdout
    pair, span, box = pickle.loads(pickled)
    assert (pair.colour.name, span.twice(), box.grow()) == ("RED", 4, 3)
    version = ndscript.__version__.encode()
    with pytest.raises(ndscript.Error, match="was pickled by ndscript 9"):
        pickle.loads(pickled.replace(version + b" ", b"9" * len(version) + b" "))
