"""Numbers, containers, strings and objects mean the same in machine code as in bytecode."""

import itertools
import math
import re
from pathlib import Path

import pytest

from tests.native.harness import assert_native, compare

INTS = [0, 1, -1, 2, 7, -7, 63, 64, 2**31, 2**53 + 1, 2**63 - 1, -(2**63)]
FLOATS = [0.0, -0.0, 0.1, 0.5, 1.0, 2.5, -2.5, -7.0, 1e18, 1e300, 5e-324, math.inf, -math.inf, math.nan]
VALUES = {"int": INTS, "float": FLOATS}
NUMBERS = [
    ("int int", "a + b, a - b, a * b, -a, abs(a), a & b, a | b, a ^ b, ~a, min(a, b), max(a, b), a < b, a == b, a**b"),
    ("int int", "a // b, a % b, divmod(a, b), a // 8, a % 8, a // -3, a % 10"),
    ("int int", "a << b, a >> b"),
    ("int int", "a / b, float(a), math.sqrt(a), math.log(a), round(a), a.bit_count(), math.gcd(a, b)"),
    ("int int", "[i for i in range(a % 9, b % 9, -2)], [i for i in reversed(range(a % 9, b % 9))]"),
    ("float float", "a + b, a - b, a * b, a / b, a**b, -a, abs(a), min(a, b), max(a, b), a < b, a >= b, a != b"),
    ("float float", "a // b, a % b"),
    ("float float", "round(a), math.sqrt(a), math.exp(a), math.log(a), math.log1p(a), math.sin(a), math.acos(a)"),
    ("float float", "math.atan2(a, b), math.fmod(a, b), math.copysign(a, b), math.hypot(a, b), math.gamma(a)"),
    ("float float", "math.isnan(a), math.isinf(a), bool(a), math.degrees(a), math.radians(a), sum([a, b, 0.1, -a])"),
    ("float float", "int(a), math.floor(a), math.ceil(a)"),
    ("int float", "a + b, a * b, a / b, b / a, b**a"),
    ("int float", "a < b, a == b, b >= a, min(a, b), max(b, a)"),
    ("int float", "a // b, a % b, b // a, b % a"),
]


@pytest.mark.parametrize(("kinds", "expressions"), NUMBERS)
def test_arithmetic_is_the_same_to_the_last_bit(kinds, expressions):
    left, right = kinds.split()
    pairs = list(itertools.product(VALUES[left], VALUES[right]))
    assert_native(f"def main(a: {left}, b: {right}):\n    return {expressions}", *pairs, gives_up=len(pairs) // 2)


def cases():
    text = Path(__file__).with_name("cases.md").read_text("utf-8")
    for section in re.split(r"^## ", text, flags=re.MULTILINE)[1:]:
        blocks = dict(re.findall(r"^```(\w+)\n(.*?)^```$", section, re.MULTILINE | re.DOTALL))
        yield pytest.param(blocks, id=section.splitlines()[0])


@pytest.mark.parametrize("blocks", list(cases()))
@pytest.mark.parametrize("optimising", ["0", "always"])
def test_case(blocks, optimising, monkeypatch):
    monkeypatch.setenv("NDSCRIPT_OPTIMIZE", optimising)
    lines = blocks["calls"].splitlines()
    calls = [eval(f"({line.partition('#')[0]},)", {"np": pytest.importorskip("numpy")}) for line in lines]
    if "log" not in blocks:
        assert_native(blocks["python"], *calls, gives_up=blocks["calls"].count("# gives up"))
        return
    found, _ = compare(blocks["python"], *calls)
    verdicts = (re.sub(r" \(<script>:\d+\)|: compiled in .*|line \d+: ", "", line) for line in found)
    assert list(dict.fromkeys(verdicts)) == blocks["log"].splitlines()  # Each version has its own lines.
