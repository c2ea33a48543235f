"""Generated code spells many operators in a quicker way, by their types and constants. Python says what is right."""

import math
from itertools import product

import pytest

import ndscript

INTS = [0, 1, -1, 7, 63, 64, 2**31, 2**53 + 1, 2**63 - 1, -(2**63)]
FLOATS = [0.0, -0.0, 0.5, -1.0, 3.0, 708.9, 710.0, 9.1e18, -1e200, 1.7e308, math.inf, math.nan]
TEXTS = ["", "a", " a b  c ", "-12", "9" * 19, "é{}%"]


def compiled(parameters, expression):
    return ndscript.compile(f"import math\n\ndef f({parameters}):\n    return {expression}\n").f


def outcome(function, *arguments):
    try:
        return repr(function(*arguments))
    except (ndscript.RunError, ArithmeticError, LookupError, ValueError):
        return "fails"


def wrapped(number):
    return (number + 2**63) % 2**64 - 2**63


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("a << 15", lambda a, b: wrapped(a << 15)),
        ("(a << 13 | b >> 19) & 4294967295", lambda a, b: (wrapped(a << 13) | b >> 19) & 4294967295),
        ("(a * 3 ^ b) + 1", lambda a, b: wrapped((wrapped(a * 3) ^ b) + 1)),
        ("(a & 255) << (b & 63)", lambda a, b: wrapped((a & 255) << (b & 63))),
        ("(a + 1 | 1) >> 1", lambda a, b: (wrapped(a + 1) | 1) >> 1),
        ("a << b", lambda a, b: wrapped(a << min(b, 64))),
        ("divmod(a, b)", lambda a, b: (wrapped(a // b), a % b)),
        ("min(a + 1, b - 1)", lambda a, b: min(wrapped(a + 1), wrapped(b - 1))),
    ],
)
def test_ints(expression, expected):
    function = compiled("a: int, b: int", expression)
    for pair in product(INTS, INTS):
        assert outcome(function, *pair) == outcome(expected, *pair), pair


@pytest.mark.parametrize("name", "sqrt exp expm1 log log2 log1p sin tan asin acos tanh erf fabs radians".split())
def test_a_function_of_math_gives_nan_or_inf_where_python_raises(name):
    function = compiled("a: float", f"math.{name}(a)")
    for number in FLOATS:
        expected = outcome(getattr(math, name), number)
        assert repr(function(number)) == expected or (expected == "fails" and not math.isfinite(function(number)))


@pytest.mark.parametrize("expression", ["a * 2", "3 - a", "a / 4", "a > 9007199254740993", "a == 3", "max(a, 0.5)"])
def test_a_float_beside_a_constant(expression):
    function = compiled("a: float", expression)
    for number in [*FLOATS, 2.0**53]:
        assert repr(function(number)) == repr(eval(expression, {"a": number}))


def test_division_by_a_zero_of_either_sign():
    function = compiled("xs: List[float]", "xs.pop() / xs.pop()")
    found = [function([divisor, dividend]) for dividend, divisor in [(1.0, 0.0), (1.0, -0.0), (0.0, 0.0), (6.0, 3.0)]]
    assert repr(found) == "[inf, -inf, nan, 2.0]"


def test_small_powers():
    function = compiled("a: float", "a ** 2, a ** 3")
    assert repr([function(number) for number in (-3.0, -1e200, math.nan)]) == "[(9.0, -27.0), (inf, -inf), (nan, nan)]"


@pytest.mark.parametrize(
    "expression",
    [
        "'<' + s + '>' + str(n)",
        "f'{s}|{n}|{x}|{n > 0}|{x:.2f}|{s:>4}'",
        "'{} {:5d} {:.1e} {{}}'.format(s, n, x)",
        "'%s %d %.2f%%' % (s, n, x)",
        "'%s' % s",
        "s.split(), s.split(' '), s.strip(), s.replace(' ', ''), s.find('b'), s.startswith(' '), s.count('a')",
        "len(s) == 0, len(s) > 0, len(s) != 0, any([n > 7, x > 0]), all([s, 'x'])",
        "list(enumerate(s)), list(zip(s, s[1:])), sorted(s), max([n, 1])",
    ],
)
def test_strings(expression):
    function = compiled("s: str, n: int, x: float", expression)
    for s, n, x in zip(TEXTS, INTS[4:], FLOATS[6:]):
        assert function(s, n, x) == eval(expression, {"s": s, "n": n, "x": x})


def test_a_conversion_to_int_must_fit():
    from_text, from_float = compiled("s: str", "int(s)"), compiled("a: float", "int(a), math.floor(a)")
    assert [outcome(from_text, text) for text in ("-12", "1" * 19, "9" * 19, "a")] == ["-12", "1" * 19, *["fails"] * 2]
    assert from_float(-2.5) == (-2, -3)
    assert from_float(9.1e18) == (int(9.1e18),) * 2
    assert {outcome(from_float, number) for number in (9.3e18, math.inf, math.nan)} == {"fails"}


def test_an_operand_is_read_before_a_later_one_assigns_it():
    source = """
def f() -> int:
    total = 1
    def grow() -> int:
        nonlocal total
        total = 9
        return 5
    return min(total, grow())
"""
    assert ndscript.compile(source).f() == 1


def test_a_chain_of_empty_lists_may_be_of_any_length():
    link = "    a{1} = []\n    for item in a{0}:\n        a{1}.append(item + 1)\n"
    links = "".join(link.format(index, index + 1) for index in range(200))
    assert ndscript.compile(f"def f():\n    a0 = [0]\n{links}    return a200").f() == [200]
