import pytest

from tests.language.harness import cases, judge


@pytest.mark.parametrize("case", list(cases()), ids=lambda case: case.title)
def test_case(case):
    judge(case)
