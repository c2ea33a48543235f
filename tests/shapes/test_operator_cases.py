"""The operators' own cases, whose results torch has confirmed: none raises an alarm, and what is inferred is true."""

import numpy as np
import pytest

import ndscript
from tests.operators.harness import cases, script
from tests.shapes.calls import fits

TENSOR_CASES = [case for case in cases() if not case.answer.startswith(("refused", "unsupported", "(", "["))]


@pytest.mark.parametrize("family", sorted({case.place.partition(":")[0] for case in TENSOR_CASES}))
def test_what_is_inferred_is_true(family):
    for case in TENSOR_CASES:
        if case.place.startswith(f"{family}:") and isinstance(expected := case.expected, np.ndarray):
            *statements, result = case.code.split("; ")
            found = ndscript.check(script("; ".join([*statements, f"reveal_type({result})"]), {}))
            assert not [one for one in found if one.severity == "error"], case
            (revealed,) = (one.message.rpartition(" is ")[2] for one in found if one.code == "revealed-type")
            assert fits(revealed, expected, {}), (case, revealed)
