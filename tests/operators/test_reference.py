"""The operator reference follows the declarations."""

from tools.operator_reference import PAGE, page


def test_the_reference_is_fresh():
    is_fresh = PAGE.read_text(encoding="utf-8") == page()
    assert is_fresh, "run `python -m tools.operator_reference`"
