"""A script reads only the elements that its host passed, and writes only where the host allows."""

import numpy as np
import pytest

import ndscript
from tests.operators.harness import run

WHOLE = np.arange(20.0)


@pytest.mark.parametrize("lent", [WHOLE[:4], WHOLE[8:12], WHOLE[:8:2], WHOLE[3::-1], np.broadcast_to(WHOLE[:1], 4)])
@pytest.mark.parametrize("code", ["x.as_strided([5], [1])", "x.as_strided([1], [1], 7)", "x.as_strided([2], [-1])"])
def test_as_strided_cannot_leave_a_slice(code, lent):
    with pytest.raises(ndscript.RunError, match=r"as_strided|negative"):
        run(code, x=lent)


def test_growing_a_slice_shows_nothing_of_its_parent():
    assert run("x.resize_([4]); x", x=WHOLE[:2]).tolist() == [0, 1, 0, 0]


@pytest.mark.parametrize(
    "code",
    [
        "x.diagonal().fill_(1)",
        "x.expand(1, 2, 2).zero_()",
        "x.as_strided([2], [1]).zero_()",
        "x.unfold(0, 1, 1).zero_()",
        "x[0] = 1.0; x",
        "x.index_put_([torch.tensor([0])], torch.tensor(1.0).double(), True)",
        "x.index_add_(0, torch.tensor([0]), x[:1].clone())",
        "x.uniform_()",
    ],
)
def test_a_read_only_array_stays_as_it_is(code):
    lent = np.full((2, 2), 5.0)
    lent.flags.writeable = False
    with pytest.raises(ndscript.RunError, match="read-only"):
        run(code, x=lent)
    assert (lent == 5).all()
