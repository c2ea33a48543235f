"""A well-typed program checks, and gives what Python gives."""

from hypothesis import given, settings
from hypothesis import strategies as st

import ndscript
from tests.language.harness import assert_same
from tests.language.programs import program


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.randoms(use_true_random=True))
def test_a_generated_program_means_what_it_means_in_python(random):
    source = program(random)
    scope = {"__name__": __name__}
    exec(source, scope)
    assert ndscript.check(source) == [], source
    assert_same(ndscript.compile(source).main(), scope["main"]())
