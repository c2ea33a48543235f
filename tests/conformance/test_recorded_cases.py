"""The answers in `tests/operators/cases` are torch's."""

from contextlib import suppress
from importlib import import_module

import pytest
import torch

from tests.conformance.oracle import REFUSALS, ask_torch
from tests.operators.harness import Failure, assert_same, cases


def _require_torchvision():
    with suppress(ImportError, RuntimeError):
        import_module("torchvision")
    if not hasattr(torch.ops.torchvision, "nms"):
        pytest.skip("torchvision's compiled operators do not load beside this torch")


@pytest.mark.parametrize("case", list(cases()), ids=lambda case: case.place)
def test_torch_gives_the_recorded_answer(case):
    expected = case.expected
    if case.place.startswith("vision"):
        _require_torchvision()
    if not isinstance(expected, Failure):
        assert_same(ask_torch(case.code), expected)
    elif expected.torch_runs:
        ask_torch(case.code)
    else:
        with pytest.raises(REFUSALS):
            ask_torch(case.code)
