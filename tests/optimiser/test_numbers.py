"""Optimised code on ints and floats, at the values where its short cuts end."""

import math
from itertools import product

import numpy as np
import pytest

import ndscript
from tests.optimiser.comparing import HEADER, assert_alike, both

FLOATS = [0.0, -0.0, 0.5, -1.0, -2.5, 3.0, 1e308, -1e308, 5e-324, math.inf, -math.inf, math.nan]
INTS = [0, 1, -1, 3, 31, 32, 62, 63, 64, 2**30 - 2, 2**30, 2**63 - 1, -(2**63)]


@pytest.mark.parametrize(
    "expression",
    [
        "a / b + b / n",
        "a // b - a % b",
        "math.sqrt(a) / b",
        "math.log(a) + math.log1p(b)",
        "math.exp(a) * math.acos(b)",
        "math.sin(a) + math.cosh(b)",
        "a**b",
        "a**n + b**-2",
        "a**0.5 + n**b",
        "math.pow(a, b)",
        "math.sqrt(a) if b > 0 else [a, b][n] / b",
    ],
)
def test_arithmetic_that_python_refuses(expression):
    source = f"{HEADER}def f(a: float, b: float, n: int):\n    found = {expression}\n    return found\n"
    assert assert_alike(source, *product(FLOATS, FLOATS, [0, -1, 3]))


def test_a_second_attempt_repeats_no_effect():
    source = f"{HEADER}def f(xs: List[float]):\n    found = math.sqrt(xs.pop()) / xs.pop()\n    return found\n"
    assert assert_alike(source, ([1.0, 2.0, 0.0, -1.0],), ([1.0, 2.0, 0.0, 4.0],)) == 2


@pytest.mark.parametrize(("shifted", "value"), [("a", None), ("1", 1), ("255", 255), ("(-3)", -3), ("0", 0)])
def test_a_shift_wraps_round(shifted, value):
    for function in both(f"def f(a: int, b: int):\n    return {shifted} << b\n"):
        for a, b in product(INTS, [0, 1, 31, 32, 33, 55, 56, 61, 62, 63]):
            assert function(a, b) == (((a if value is None else value) << b) + 2**63) % 2**64 - 2**63


def test_an_int_from_a_float_tensor():
    calls = [(np.array(value, dtype),) for dtype in "df" for value in (-2.7, 2.7, 2.0**63, -(2.0**63), 1e30, math.nan)]
    assert assert_alike("def f(x):\n    return int(x), int(x * 0.5)\n", *calls, (np.array(math.inf),))


@pytest.mark.parametrize("given", [1, 2.5, "a", None, True, 2**63, [1], np.float32(2), np.ones(1)])
def test_a_union_argument_after_others(given):
    def called(function, value):
        try:
            return repr(function(value))
        except (TypeError, OverflowError, ndscript.RunError) as error:
            return str(error)

    plain, optimised = both("def f(x: Union[int, float, str, None]):\n    return x\n")
    values = [1, "b", 0.5, given, None]
    assert [called(optimised, value) for value in values] == [called(plain, value) for value in values]


SHORT_LOOPS = {
    "no rounds": "for i in range(2, 2):\n        seen.append(i)",
    "downwards": "for i in range(5, -2, -3):\n        seen.append(i * n)",
    "a step of nothing": "for i in range(0, 2, 0):\n        seen.append(i)",
    "the variable is assigned": "for i in range(3):\n        i += n\n        seen.append(i)",
    "the items are worked out first": "for i in [n, n + 1, len(seen)]:\n        n = 0\n        seen.append(i)",
    "a later item fails": "for i in [n, [1, 2, 3, 4][n]]:\n        seen.append(i)",
    "a return": "for i in range(4):\n        if i == n:\n            return -1\n        seen.append(i)",
    "an else": "for i in (n, 2):\n        seen.append(i)\n    else:\n        seen.append(9)",
    "an error": "for i in range(4):\n        seen.append(6 // (n - i))",
}


@pytest.mark.parametrize("name", SHORT_LOOPS)
def test_a_short_loop(name):
    assert_alike(f"def f(n: int, seen: List[int]):\n    {SHORT_LOOPS[name]}\n    return n\n", (3, []), (5, []))


def test_a_short_loop_takes_its_steps():
    source = """
def f(n: int):
    total = 0
    for _ in range(n):
        for i in range(4):
            total += i
    return total
"""
    calls = [(n,) for n in range(5, 60)]
    assert 0 < assert_alike(source, *calls, limits=ndscript.Limits(steps=100)) < len(calls)
