"""Arithmetic on symbolic sizes agrees with arithmetic on the numbers that they stand for."""

import operator

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ndscript.typesys.sizes import parse_size
from ndscript.typesys.symbolic import UNKNOWN, as_atom, maximum, minimum, substituted, symbol

OPERATIONS = [operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod, minimum, maximum]
formulas = st.recursive(
    st.sampled_from("nm") | st.integers(-3, 8),
    lambda inner: st.tuples(st.sampled_from(OPERATIONS), inner, inner),
    max_leaves=8,
)


def worked_out(formula, values):
    if isinstance(formula, tuple):
        return formula[0](worked_out(formula[1], values), worked_out(formula[2], values))
    return values.get(formula, formula)


@settings(derandomize=True, deadline=None, max_examples=500, database=None)
@given(formulas, st.integers(0, 30), st.integers(0, 30))
def test_a_formula_keeps_its_value_and_parses_back(formula, n, m):
    try:
        expected = worked_out(formula, {"n": n, "m": m})
    except ZeroDivisionError:
        return
    size = worked_out(formula, {"n": symbol("n"), "m": symbol("m")})
    if size is not UNKNOWN:
        assert substituted(size, {as_atom(symbol("n")): n, as_atom(symbol("m")): m}) == expected
        assert parse_size(str(size)) == size


@pytest.mark.parametrize(
    ("text", "simplest"),
    [
        ("(n+m)*(n-m)", "n*n-m*m"),
        ("(h+2-3)//1+1", "h"),
        ("(h+2-4)//2+1", "h//2"),
        ("h//2//2", "h//4"),
        ("(4*h+6)//2", "2*h+3"),
        ("n*c*h//(n*4)", "(c*h)//4"),
        ("(n*h-2*n)//(h-2)", "n"),
        ("min(n+1, n)", "n"),
    ],
)
def test_equal_formulas_look_equal(text, simplest):
    assert str(parse_size(text)) == simplest
