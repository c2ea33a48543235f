"""A well-typed program checks, and gives what Python gives."""

import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ndscript
from tests.language.harness import assert_same
from tests.language.programs import program


@pytest.mark.skipif(sys.version_info < (3, 11, 4), reason="this Python is no reference: `a, a = x, y` gives it `x`")
@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.randoms(use_true_random=True))
def test_a_generated_program_means_what_it_means_in_python(random):
    source = program(random)
    scope = {"__name__": __name__}
    exec(source, scope)
    assert ndscript.check(source) == [], source
    assert_same(ndscript.compile(source).main(), scope["main"]())


def test_the_last_of_two_targets_of_one_name_wins():
    source = "def f(x: int, y: int):\n    a, a = x, y\n    b, c, b = x + 1, y, y + 5\n    return a, b, c\n"
    assert ndscript.compile(source).f(1, 2) == (2, 7, 2)
