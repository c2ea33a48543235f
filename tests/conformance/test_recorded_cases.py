"""The answers in `tests/operators/cases` are torch's."""

import pytest

from tests.conformance.oracle import REFUSALS, ask_torch
from tests.operators.harness import Failure, assert_same, cases


@pytest.mark.parametrize("case", list(cases()), ids=lambda case: case.place)
def test_torch_gives_the_recorded_answer(case):
    expected = case.expected
    if not isinstance(expected, Failure):
        assert_same(ask_torch(case.code), expected)
    elif expected.torch_runs:
        ask_torch(case.code)
    else:
        with pytest.raises(REFUSALS):
            ask_torch(case.code)
