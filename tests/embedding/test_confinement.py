"""A script reaches nothing that it was not given, and no text can crash the front end."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import ndscript
from fuzz import archives, checker, parser
from tests.embedding.scripts import build, source

TOUCH = "open('marker', 'w').close()"
ABOVE = f"""
import os, enum
import numpy as np
{TOUCH}
class Box:
    def __init__(self):
        self.n = 1
@torch.jit.ignore
def ignored() -> None:
    {TOUCH}
"""


@pytest.mark.parametrize(
    "statement",
    [
        *(TOUCH, "eval('1')", "ｅｖａｌ('1')", "globals()", "__builtins__", "__import__('os')", "ignored()"),
        *("os.mkdir('marker')", "np.save('marker', x)", "torch.os.mkdir('marker')", "enum.bltns.open('marker', 'w')"),
        *("torch.save(x, 'marker')", "torch.ops.aten.save(x, 'marker')", "torch.from_file('marker', True, 1)"),
        *("x.__class__", "x.tofile('marker')", "x.ctypes", "x.base", "getattr(x, '__class__')", "Box().__dict__"),
        *("Box()._a_n", "Box()._origins", "'{0.__class__}'.format(x)", "x.as_strided([5], [1])"),
        *("torch.ops.ndscript.step()", "meter.cancel()"),
    ],
)
def test_out_of_reach(statement, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lent = np.arange(100, dtype=np.float32)[:4]
    assert build("return Box().n + len(x)", "(x: Tensor)", ABOVE, steps=100)(lent) == 5
    with pytest.raises((ndscript.CheckError, ndscript.RunError)):
        build(statement, "(x: Tensor)", ABOVE, steps=100)(lent)
    assert not list(tmp_path.iterdir())


def test_names_cannot_collide_with_ours():
    names = ["meter", "ticks", "meter_0", "ticks_1", "_known", "_next", "t_0", "__builtins__", "np"]
    body = "".join(f"{name} = 1; " for name in names) + f"return sum([{', '.join(names)}]) + sum(range(n))"
    assert build(body, steps=100, memory=1 << 20)(3) == len(names) + 3


def blocks(count, head="if n == 0:"):
    return "".join(" " * depth + head + "\n" for depth in range(count)) + " " * count + "n += 1\nreturn n"


NESTED = {
    "calls": lambda k: f"return {'abs(' * k}n + 1{')' * k}",
    "tensors": lambda k: f"return int({'torch.relu(' * k}torch.ones(1){')' * k})",
    "signs": lambda k: f"return 1 + {'- ' * k}n",
    "sums": lambda k: "return 1" + " + n" * k,
    "methods": lambda k: f"return len('a'{'.lower()' * k})",
    "conditionals": lambda k: f"return {'2 if n else ' * k}1",
    "lambdas": lambda k: f"return {'(lambda: ' * k}1{')()' * k}",
    "comprehensions": lambda k: f"return len({'[' * k}n{' for _ in range(1)]' * k})",
    "clauses": lambda k: f"return len([n{' for _ in range(1)' * k}])",
    "ifs": blocks,
    "loops": lambda k: blocks(k, "for _ in range(1):"),
    "ifs around calls": lambda k: blocks(k).replace("n += 1", f"n = {'abs(' * k}1{')' * k}"),
    "elifs": lambda k: "if n:\n    pass\n" + "elif n > 0:\n    pass\n" * k + "return 1",
}


@pytest.mark.parametrize("limits", [{}, {"steps": 1000}], ids=["", "limits"])
@pytest.mark.parametrize("kind", NESTED)
def test_any_depth_gives_the_answer_or_a_diagnostic(kind, limits):
    assert build(NESTED[kind](8), **limits)(0) == 1
    for depth in (16, 30, 48, 70, 97, 1500):
        try:
            assert build(NESTED[kind](depth), **limits)(0) == 1
        except ndscript.CheckError as error:
            assert error.diagnostics[0].code == "too-complex"


def test_a_host_that_is_deep_in_its_own_stack_gets_an_error_of_ours():
    def at_depth(depth, action):
        return at_depth(depth - 1, action) if depth else action()

    text = source(NESTED["calls"](40))
    for spare in range(150, 700, 50):
        try:
            assert at_depth(sys.getrecursionlimit() - spare, lambda: ndscript.compile(text).f(0)) == 1
        except (ndscript.CheckError, ndscript.LimitError):
            continue


CHAINS = """
import ndscript
for link in ("map(abs, it)", "filter(None, it)", "(i for i in it)", "(i for i, in zip(it))", "iter(it)"):
    body = f"it = iter([1])\\n    for _ in range(n):\\n        it = {link}\\n    return sum(it)"
    f = ndscript.compile(f"def f(n: int):\\n    {body}", limits=ndscript.Limits()).f
    assert f(10) == 1
    try:
        f(200_000)
    except ndscript.LimitError:
        pass
for use in ("hash(t)", "{t: 1}", "{t}", "t == (t,)", "str(t)", "t in {1: 2}", "{t: 1 for _ in 'a'}", "ValueError(t)"):
    body = f"t: Any = 0\\n    for _ in range(n):\\n        t = (t,)\\n    r = {use}\\n    return n if n < 0 else r"
    try:
        ndscript.compile(f"def f(n: int) -> Any:\\n    {body}", limits=ndscript.Limits()).f(300_000)
    except (ndscript.CheckError, ndscript.LimitError):
        pass
"""


def test_a_chain_of_iterators_or_tuples_cannot_overflow_the_stack_of_c():
    subprocess.run([sys.executable, "-c", CHAINS], cwd=Path(__file__).parents[2], check=True)


@pytest.mark.parametrize("target", [parser, checker, archives])
def test_the_fuzzers_find_no_fault_near_their_seeds(target):
    seeds = target.seeds()
    assert len(seeds) > 10
    for turn, seed in enumerate(seeds[:: len(seeds) // 10]):
        target.attempt(seed)
        target.attempt(target.mutate(seed, 10_000, turn) if target is checker else seed[: len(seed) * 2 // 3])
