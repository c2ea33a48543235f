"""Each tensor operator that has machine code agrees with its kernel, over dtypes, layouts and awkward elements."""

import math

import numpy as np
import pytest

import ndscript
from tests.native.harness import assert_native

# `x` and `y` are matrices of one shape, `v` is as long as their rows, and `i` has indices that suit both dimensions.
ANY_DTYPE = [
    "x + y, x - v, 2 - x, x * y * 3, -x, x.abs(), x.sign(), x / y, x + 0.5, torch.add(x, y, alpha=2),"
    " x**2, x[0, 0] * v",
    "x < y, x >= 1, x == v, x != 0.5, (x > 0) & (y > 0), ~(x > 0), torch.logical_xor(x, y), x.isnan(), x.isfinite()",
    "torch.where(x > 0, x, v), x.masked_fill(y > 0, 2), x.clamp(-1, 2), x.clamp(min=0.5), torch.max(x, y), x.relu()",
    "x.sum(), x.sum(0), x.sum(-1, keepdim=True), (x > 0).sum(), (x > 0).any(1), (x > -9).all(), x.cumsum(1)",
    "x.max(), x.min(0)[0], x.amax(1), x.argmax(), x.argmin(1), x.max(0, keepdim=True)[1], (x + v).max(1)[1]",
    "x[1], x[:, -1], x[1:, ::2], x[None, ..., 0], x[5:1], x.t(), x.unsqueeze(1).squeeze(1), v.expand(2, -1), x.T[0]",
    "x[i], x[:, i], x[i, i], x[y > 0], v[v > 0], x[i[:, None], i], x[i[0]], x.index_select(1, i),"
    " x.gather(0, i[None, :1])",
    "x.reshape(-1), x.flatten(), x.t().contiguous(), x.reshape(1, -1, x.size(1)), x.chunk(2, 1), x.split(2),"
    " x.unbind(1)",
    "torch.cat([x, y], 1), torch.stack([v, v + 1], -1), torch.stack([row for row in x]), x.triu(1), x.tril(),"
    " x.clone()",
    "x.double(), (x > 0).float(), x.bool(), torch.ones_like(x), x.new_full([2], 3), torch.eye(3, 9),"
    " torch.arange(9, 0, -2)",
    "x.sort(1)[0], x.flip(0), v.repeat(2), torch.tensor([[1.5], [2.0]]), x.size(), x.numel(), float(v[0]),"
    " bool(v[1]), v[2].item()",
]
FLOATS = [
    "x.exp(), x.log(), x.tanh(), x.sigmoid(), x.sqrt(), x.rsqrt(), x.erf(), x.sin(), x.floor(), x.round(),"
    " x**0.5, x**1.5",
    "F.gelu(x), F.gelu(x, approximate='tanh'), F.silu(x), F.leaky_relu(x), F.relu6(x), F.softplus(x), F.hardswish(x)",
    "x.mean(), x.mean(0), x.var(1), x.std(), x.norm(), x.norm(1, dim=1), torch.addcmul(x, y, v, value=2)",
    "x.softmax(1), x.softmax(0), x.log_softmax(-1), x.logsumexp(1), F.layer_norm(x, [x.size(1)], v, v), v.topk(2)[1]",
    "x @ y.t(), x.t() @ y, x @ v, v @ y.t(), v @ v, F.linear(x, y, x[:, 0]), x[None] @ y.t(), torch.outer(v, v)",
]
DIVISIONS = "x % y, x // y, torch.div(x, y, rounding_mode='trunc'), x % 3, torch.div(x, -4, rounding_mode='floor')"
LAYERS = [
    "F.max_pool2d(x, 2), F.max_pool2d(x, 3, 1), F.max_pool2d(x, 3, 2, 1), F.batch_norm(x, b, b.abs() + 1, b, b)",
]
CALLED_BACK = {"flip", "repeat", "sort"}  # Any other must have machine code of its own.
AWKWARD = [math.nan, math.inf, -math.inf, 0.0, -0.0, 1e-40, 100.0, -100.0, 1e-3]


def arguments(dtype, awkward=True):
    random = np.random.default_rng(0)
    for rows, columns in [(3, 3), (4, 8), (9, 19), (3, 11)]:
        x, y = (random.permutation(rows * columns).reshape(rows, columns) % 23 / 4 - 2.9 for _ in range(2))
        if dtype.startswith("int"):
            x, y = x * 3, np.where(abs(y) < 1, 5, y)
        x, y, v = x.astype(dtype), y.astype(dtype), (random.permutation(columns) - 2.5).astype(dtype)
        if columns == 19:
            x, y = np.repeat(x, 3, 1)[:, ::3], y[::-1]
        if columns == 11 and awkward and dtype.startswith("float"):
            x[1, :9], x[2, 3] = AWKWARD, -math.inf
        yield x, y, v, np.array([2, 0, 1, 2])


def source(expressions):
    return f"def main(x: Tensor, y: Tensor, v: Tensor, i: Tensor):\n    return {expressions}"


@pytest.mark.parametrize("dtype", ["float32", "int64"])
@pytest.mark.parametrize("expressions", ANY_DTYPE)
def test_operators_of_any_dtype(expressions, dtype):
    assert assert_native(source(expressions), *arguments(dtype)) <= CALLED_BACK


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("expressions", FLOATS)
def test_operators_of_floats(expressions, dtype):
    assert assert_native(source(expressions), *arguments(dtype)) <= CALLED_BACK


def test_negating_a_column_in_place():
    for native in (False, True):
        matrix = np.arange(16, dtype="float32").reshape(4, 4)
        ndscript.compile("def main(x):\n    x[:, 1].neg_()", native=native).main(matrix)
        assert matrix[:, 1].tolist() == [-1, -5, -9, -13]


@pytest.mark.parametrize("dtype", ["float64", "int32"])
def test_division_rounds_as_the_kernels_do(dtype):
    assert_native(source(DIVISIONS), *arguments(dtype, awkward=False))


@pytest.mark.parametrize("expressions", LAYERS)
def test_layers(expressions):
    random = np.random.default_rng(0)
    calls = [
        tuple(random.standard_normal(shape, "float32") for shape in [(2, 3, *plane), 3])
        for plane in [(17, 23), (5, 5), (7, 37)]
    ]
    source = f"def main(x: Tensor, b: Tensor):\n    return {expressions}"
    assert assert_native(source, *calls) <= {"max_pool2d"}  # A padded window is numpy's.


def test_an_inverse_that_is_ill_conditioned_or_large_is_numpys():
    random = np.random.default_rng(0)
    matrices = [*(random.standard_normal((n, n)) for n in (1, 2, 5, 20)), np.eye(3)[::-1], np.ones((2, 2))]
    assert_native("def main(x: Tensor):\n    return x.inverse()", *zip(matrices), gives_up=1)


def test_operators_that_write_or_could_draw_numbers_are_called_back():
    body = "x = x.clone(); x.index_add_(0, i[:2], y[:2]); x.scatter_(1, i[None, :2], 1.0)"
    body += "; x[i[0] * 2 - 2] += 1\n    return"
    text = source("F.scaled_dot_product_attention(x[None], y[None], y[None])").replace("return", body)
    x, y, v, i = next(arguments("float32"))
    assert_native(text, (x, y, v, i), (x, y, v, np.array([0, 1])), (x, y, v, i + 9), gives_up=1)


def test_assignment():
    body = "x[0] = v; x[i, 1] = 7; x[y > 0] = 0; x[:, i] = y[:, :1]; y[1:] -= y[0]; y.clamp_(min=0); v[i] = v[i] + 1"
    assert_native(source("x").replace("return", f"{body}; y[0].zero_(); x.relu_(); return"), *arguments("float32"))


@pytest.mark.parametrize(
    "expression",
    ["x + v[1:]", "x[9]", "x[i + 9]", "x.view(5)", "x[:0].max()", "x @ x[1:]", "v.long() // 0", "v[::v.dim() - 2]",
     "torch.zeros(v.size(0) - 9)", "int(v)", "v.expand(2, 3).add_(1)", "x.t().view(-1)", "(x.t() + 1).view(-1)",
     "v.index_select(0, -i)", "torch.cat([x, x[:, 1:]])"],
)  # fmt: skip
def test_a_failure_has_the_message_and_line_of_the_bytecode(expression):
    assert_native(source(expression), next(arguments("float32")), gives_up=1)


def test_a_read_only_array_is_not_written_to():
    array = np.broadcast_to(np.ones(3), 3)
    with pytest.raises(ndscript.RunError, match="read-only"):
        ndscript.compile("def main(x):\n    x[0] += 1", native=True).main(array)
    assert array.tolist() == [1, 1, 1]
