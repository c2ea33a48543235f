"""The cases in `cases/`, whose format `harness.py` describes."""

import re

import pytest

import ndscript
from tests.operators.harness import Failure, assert_same, cases, run


@pytest.mark.parametrize("case", list(cases()), ids=lambda case: case.place)
def test_case(case):
    expected = case.expected
    if isinstance(expected, Failure):
        assert expected.message, "quote a part of the message"
        with pytest.raises(ndscript.Error, match=re.escape(expected.message)):
            run(case.code)
    else:
        assert_same(run(case.code), expected)
