"""Ctrl-C, at whichever line of a first use it comes, leaves a loaded model as good as new."""

import contextlib
import os
import sys

import numpy as np
import pytest

import ndscript
from tests.archives.building import DATA, with_method

MOMENTS = int(os.environ.get("NDSCRIPT_INTERRUPTIONS", "20"))
X = np.float32([1, 1])
LOCAL_CLASS = """
class Pair:
  first : Tensor
  def __init__(self: __torch__.Pair, first: Tensor) -> NoneType:
    self.first = first
    return None
def twice(pair: __torch__.Pair) -> Tensor:
  return torch.__upsample_nearest(torch.view(pair.first, [1, 1, 2]), None, 2)
class Model(Module):
  def forward(self: __torch__.Model, x: Tensor) -> Tensor:
    pair = __torch__.Pair.__new__(__torch__.Pair)
    _0 = (pair).__init__(torch.add(x, 1), )
    return __torch__.twice(pair, )
"""
USES = {
    "forward": (lambda: DATA / "features.pt", lambda model: model(X).tolist()),
    "interfaces": (lambda: DATA / "features.pt", lambda model: [one[0] for one in model.pick(X, "one-half", -1)]),
    "a class that only code mentions": (
        lambda: with_method(records={"code/__torch__.py": LOCAL_CLASS}),
        lambda model: model(X).tolist(),
    ),
}


def interrupted(action, moment=None):
    """Runs `action` with Ctrl-C at that line of the checker, counted from 1. Gives how many lines it has run."""
    count = 0

    def trace(frame, event, argument):
        nonlocal count
        if "frontend" not in frame.f_code.co_filename:
            return None
        count += event == "line"
        if event == "line" and count == moment:
            raise KeyboardInterrupt
        return trace

    earlier = sys.gettrace()
    sys.settrace(trace)
    try:
        with contextlib.suppress(KeyboardInterrupt):
            action()
    finally:
        sys.settrace(earlier)
    return count


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")  # A generator is closed as it comes.
@pytest.mark.parametrize(("file", "use"), USES.values(), ids=USES)
def test_a_first_call(file, use):
    expected, model = use(ndscript.load(file())), ndscript.load(file())
    lines = interrupted(lambda: use(model))
    assert lines > 1000
    for moment in range(1, lines, max(lines // MOMENTS, 1)):
        model = ndscript.load(file())
        interrupted(lambda: use(model), moment)  # noqa: B023
        assert use(model) == expected, moment
        assert not [one for one in model.__archive__.session.check_everything() if one.severity == "error"], moment


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_loading():
    lines = interrupted(lambda: ndscript.load(DATA / "features.pt"))
    for moment in range(1, lines, max(lines // MOMENTS, 1)):
        interrupted(lambda: ndscript.load(DATA / "features.pt"), moment)
    assert ndscript.load(DATA / "features.pt")(X).tolist() == [3.5, 7.5]
