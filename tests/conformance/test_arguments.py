"""torch's own tensors, as the host's arguments."""

import pytest
import torch

import ndscript


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32, torch.int64])
def test_a_tensor_is_read_and_written_where_it_lies(dtype):
    given = torch.arange(6).reshape(2, 3).to(dtype).t()
    total = ndscript.compile("def f(x):\n    x.mul_(2)\n    return x.float().sum()").f(given)
    assert (total, given.tolist()) == (30, [[0, 6], [2, 8], [4, 10]])
