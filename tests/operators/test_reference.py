"""The operator reference follows the declarations."""

from ndscript.runtime.dispatch.table import INDEX
from tools.operator_index import listing
from tools.operator_reference import PAGE, page


def test_the_reference_is_fresh():
    is_fresh = PAGE.read_text(encoding="utf-8") == page()
    assert is_fresh, "run `python -m tools.operator_reference`"


def test_the_index_of_operators_is_fresh():
    is_fresh = INDEX.read_text(encoding="utf-8") == listing()
    assert is_fresh, "run `python -m tools.operator_index`"
