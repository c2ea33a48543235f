"""`@ndscript.script`, wherever a definition can stand."""

import enum
import inspect
import linecache
import pickle
import typing

import numpy as np
import pytest

import ndscript
from ndscript import Tensor

SCALE = 3


class Mode(enum.Enum):
    FAST = 1
    EXACT = 2


@ndscript.script
class Point(typing.NamedTuple):
    x: int
    y: int = 0


@ndscript.script
class Counter:
    def __init__(self, start: int):
        self.count = start

    def add(self, n: int) -> int:
        self.count += n
        return self.count


def plain_helper(n: int) -> int:
    return n * SCALE


@ndscript.script
def scaled(x: Tensor, n: int = 2) -> Tensor:
    """Scales."""
    return x * plain_helper(n)


@ndscript.script
def advance(counter: Counter, point: Point, mode: Mode) -> tuple[Counter, Point, Mode]:
    counter.add(point.x + mode.value)
    return Counter(counter.count), Point(point.y, point.x), Mode.EXACT


def test_a_function_keeps_its_name_and_signature():
    assert scaled(np.ones(1, np.float32), n=1).tolist() == [3]
    assert (scaled.__name__, scaled.__doc__, scaled.__module__) == ("scaled", "Scales.", __name__)
    assert str(inspect.signature(scaled)) == "(x: Tensor, n: int = 2) -> Tensor"


def test_classes_enums_and_named_tuples_pass_between_definitions():
    counter = Counter(1)
    made, point, mode = advance(counter, Point(2), Mode.FAST)
    assert (counter.count, made.add(1), point, type(point)) == (4, 5, (0, 2), Point)
    assert mode is Mode.EXACT
    assert isinstance(made, Counter)
    assert advance(made, point, mode)[0].count == pickle.loads(pickle.dumps(made)).count == 7


def test_nested_definitions_see_the_enclosing_function():
    def make(step):
        class Local(enum.Enum):
            ONE = 1

        @ndscript.script
        class Holder:
            def __init__(self, n: int):
                self.n = n + step

        @ndscript.script
        def inner(n: int) -> int:
            return Holder(n).n + Local.ONE.value

        @ndscript.script
        def outer(holder: Holder) -> int:
            return inner(holder.n)

        return outer(Holder(0))

    assert (make(1), make(10)) == (3, 21)


def test_a_scripted_function_keeps_the_closure_that_it_had():
    def adder(step):
        @ndscript.script
        def add(n: int) -> int:
            return n + step

        return add

    one, ten, step = adder(1), adder(10), 100

    @ndscript.script
    def both(n: int) -> int:
        return one(ten(n)) + step

    assert both(0) == 111


def test_a_local_does_not_hide_a_global_from_other_functions():
    SCALE = 100

    @ndscript.script
    def mixed(n: int) -> int:
        return plain_helper(n) + SCALE

    assert (mixed(1), ndscript.script(plain_helper)(1)) == (103, 3)


def test_recursion_and_limits():
    @ndscript.script(limits=ndscript.Limits(steps=50))
    def depth(n: int) -> int:
        return 0 if n == 0 else 1 + depth(n - 1)

    assert depth(40) == 40
    with pytest.raises(ndscript.LimitError, match="test_decorator"):
        depth(60)


def test_pythons_own_version_of_a_method_is_never_run():
    ran = []

    class Loud(enum.Enum):
        ONE = 1

        def __str__(self):
            ran.append(self)
            return "loud"

    def show() -> str:
        return str(Loud.ONE)

    with pytest.raises(ndscript.CheckError, match="ran"):
        ndscript.script(show)
    assert not ran


def test_what_cannot_be_scripted_is_named():
    weights = object()

    def uses_an_object(n: int) -> int:
        return n + weights

    with pytest.raises(ndscript.CheckError, match="weights"):
        ndscript.script(uses_an_object)
    for wrong in (lambda: 0, 3, len):
        with pytest.raises(ndscript.Error, match="only a function or a class"):
            ndscript.script(wrong)
    exec("def hidden(): pass", scope := {"__name__": "nowhere"})
    with pytest.raises(ndscript.Error, match="cannot be found"):
        ndscript.script(scope["hidden"])


def test_a_notebook(monkeypatch):
    """A notebook runs each cell as a file that only `linecache` has."""
    scope, count = {"__name__": "__notebook__"}, iter(range(100))

    def cell(text):
        name = f"<cell {next(count)}>"
        monkeypatch.setitem(linecache.cache, name, (len(text), None, text.splitlines(True), name))
        exec(compile(text, name, "exec"), scope)

    cell("import enum, math, ndscript\nfrom typing import NamedTuple\nBASE = 2\n")
    cell("class Side(enum.Enum):\n    LEFT = 5\nclass Pair(NamedTuple):\n    a: int\n")
    cell("def helper(n: int) -> int:\n    return n * BASE\n")
    cell("@ndscript.script\nclass Box:\n    def __init__(self, n: int):\n        self.n = helper(n)\n")
    user = "@ndscript.script\ndef f(n: int):\n    return Pair(helper(Box(n).n) + math.floor(0.5)), Side.LEFT\n"
    cell(user)
    assert scope["f"](1) == ((4,), scope["Side"].LEFT)
    cell("def helper(n: int) -> int:\n    return n * 10\n")
    cell(user)
    assert scope["f"](1)[0].a == 20  # The class keeps the helper that it saw.
