"""A tensor that leaves machine code has the strides that bytecode gives it, however the operands lie in memory."""

import numpy as np
import pytest

from tests.native.harness import assert_native, compare

# `x` and `y` have three dimensions and one shape, `m` is a square matrix, and `i` has indices.
EXPRESSIONS = """x + y; x * 2; x.double(); x.clone(); torch.ones_like(x); x > 0; x.where(y > 0, y); x.triu(); x + m
    x.sum(0); x.sum(1, keepdim=True); x.max(2)[1]; x.var(0); x.softmax(1); x.log_softmax(0); x.softmax(2)
    x.logsumexp(0); x.cumsum(1); x.any(1)
    F.layer_norm(x, [4]); F.batch_norm(x, m[0], m[1].abs()); F.max_pool2d(x, 2); torch.outer(m[0], m[1])
    x @ y; x @ m; m @ m; m[0] @ x; F.linear(x, m); F.linear(x, m, m[0]); m.inverse(); torch.bmm(x, y)
    x[i]; x[:, i]; x[i, :, i]; x[:, i, i]; x.index_select(2, i); F.embedding(i, m); x.gather(1, (y > 0).long())
    torch.cat([x, y], 1); torch.stack([x, y], -1); torch.stack([m, m]); (x * 2).reshape(4, 2, 2, 4); (x + 1).flatten()
    (x * 2).contiguous(); (x * 2)[:, 0]; (x * 2)[:, :1, 0].reshape(-1); (x * 2).flip(0); (x * 2) @ y; (x * 2)[i]
    torch.block_diag([m * 2, m]); F.conv2d(x[None], m[:, None, None, :], groups=4); F.linear(x * 2, m * 2)"""
LAYOUTS = [
    lambda a: a,
    lambda a: a.T,
    lambda a: a.swapaxes(0, 1),
    lambda a: np.repeat(a, 2, -1)[..., ::2][::-1],
    lambda a: np.broadcast_to(a[0], a.shape),
    lambda a: np.broadcast_to(a[..., :1], a.shape),
]


def calls():
    random = np.random.default_rng(0)
    for first, second in [*zip(LAYOUTS, LAYOUTS), *zip(LAYOUTS, LAYOUTS[1:2] * 3), (LAYOUTS[1], LAYOUTS[0])]:
        x, y = (random.integers(-4, 5, (4, 4, 4)).astype("float32") for _ in range(2))
        yield first(x), second(y), second(y[0] + 9 * np.eye(4, dtype="float32")), np.array([2, 0, 1])


def source(expression):
    return f"def main(x: Tensor, y: Tensor, m: Tensor, i: Tensor):\n    return {expression}"


@pytest.mark.parametrize("expression", [text.strip() for line in EXPRESSIONS.splitlines() for text in line.split(";")])
def test_the_strides_of_a_result(expression):
    compare(source(expression), *calls())


def test_large_results():
    large = np.random.default_rng(0).integers(-4, 5, (2, 96, 96, 96)).astype("float32")
    expressions = "x @ y, F.linear(x, m), x.softmax(0), x.log_softmax(2), F.layer_norm(x, [96]), x[i], x.sum(1)[0] @ m"
    lines, given_up = compare(
        source(expressions), (large[0].T, large[1].swapaxes(0, 1), large[0, 0].T, np.array([2, 0]))
    )
    assert "is fused" in lines[0] and not given_up


def test_a_result_whose_layout_follows_from_no_operand_stays_native():
    assert_native(source("(x * 2).contiguous(), (x + y).sum(), F.linear(x * 2, m), (x * 2)[i], (m + 1) @ m"), *calls())
