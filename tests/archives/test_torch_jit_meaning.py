"""Where source follows eager torch, the code in an archive keeps the meaning that torch.jit gives it."""

import math

import numpy as np
import pytest

import ndscript
from tests.archives.building import with_method
from tests.language.harness import assert_same

CUBE = np.arange(12, dtype=np.float32).reshape(2, 2, 3)
INDICES = "one = torch.tensor(1)\nrows = torch.tensor([2, 0, 1])\n"


@pytest.mark.parametrize("limits", [None, ndscript.Limits(memory=10**6)])
@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (INDICES + "return x[one, :, rows]", CUBE[1][:, [2, 0, 1]].T),
        (INDICES + "return x[1, :, rows]", CUBE[1][:, [2, 0, 1]]),
        (INDICES + "_0 = torch.zero_(x[one])\nreturn x", CUBE),
        (
            INDICES + "x[one, :, rows] = torch.t(self.weight)\nreturn x[1]",
            np.float32([[1, 2, 0], [4, 5, 3]]),
        ),
        ("return torch.tensor(annotate(int, torch.item(torch.tensor(2.75))))", np.array(2)),
        ("return torch.tensor(torch.pow(torch.item(torch.tensor(0.)), -1))", np.array(math.inf, np.float32)),
        ("return torch.tensor(torch.item(torch.tensor(3)))", np.array(3, np.float32)),
        ("return torch.tensor(torch.len(torch.str(ops.prim.dtype(x))))", np.array(1)),
    ],
)
def test_an_archive_follows_torch_jit(body, expected, limits):
    assert_same(ndscript.load(with_method(body), limits=limits)(CUBE.copy()), expected)
