import pytest

from tests.language.harness import cases, judge

CASES = list(cases())


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.title)
def test_case(case):
    judge(case)


@pytest.mark.parametrize("case", [case for case in CASES if not case.marks("error")], ids=lambda case: case.title)
def test_case_with_the_optimiser_forced(case, monkeypatch):
    monkeypatch.setenv("NDSCRIPT_OPTIMIZE", "always")
    judge(case, native=False)
