"""Kernels that change their method for large tensors, each against a plain definition or its own result on a part."""

import numpy as np
import pytest

import ndscript
from tests.operators.harness import assert_same, run

AWKWARD = [None, np.nan, np.inf, -np.inf]


def normal(*shape, dtype=np.float32, holding=None):
    """`holding` is a value to put in a few places."""
    generator = np.random.default_rng(shape)
    result = generator.standard_normal(shape).astype(dtype)
    if holding is not None:
        result.put(generator.integers(0, result.size, 5), holding)
    return result


def integers(limit, *shape):
    return np.random.default_rng(shape).integers(0, limit, shape)


def in_parts(code, x, count):
    """For code that treats each slice of the first dimension alone."""
    return run(f"torch.cat([{code} for x in whole.chunk({count})])", whole=x)


@pytest.mark.parametrize("holding", [None, np.inf])
@pytest.mark.parametrize(
    ("shape", "kernel", "stride", "padding", "dilation"),
    [
        ((2, 37, 45, 50), (4, 3), (1, 1), (1, 1), 1),
        ((1, 9, 67, 90), (5, 3), (2, 2), (2, 0), 1),
        ((2, 1, 700, 301), (7, 5), (1, 1), (9, 4), 2),
        ((1, 2, 20, 9000), (5, 5), (2, 1), (14, 0), 1),
        ((2, 11, 60, 61), (7, 7), (2, 1), (3, 3), 1),
        ((3, 7, 80, 70), (2, 5), (3, 3), (1, 4), 1),
        ((1, 23, 50, 40), (3, 3), (2, 1), (0, 2), 3),
        ((1, 5, 90, 90), (3, 3), (1, 2), (1, 1), 2),
        ((1, 200, 14, 13), (3, 3), (2, 2), (1, 1), 1),
    ],
)
def test_a_depthwise_convolution_is_a_sum_of_shifted_images(shape, kernel, stride, padding, dilation, holding):
    x, weight = normal(*shape, holding=holding), normal(shape[1], 1, *kernel)
    wide = np.pad(x, [(0, 0), (0, 0), *zip(padding, padding)])
    views = np.lib.stride_tricks.sliding_window_view(wide, (kernel[0], (kernel[1] - 1) * dilation + 1), (2, 3))
    expected = np.einsum("nchwij,cij->nchw", views[:, :, :: stride[0], :: stride[1], :, ::dilation], weight[:, 0])
    code, bias = f"F.conv2d(x, w, {{}}, {stride}, {padding}, (1, {dilation}), {shape[1]})", normal(shape[1])
    assert_same(found := run(code.format(None), x=x, w=weight), expected)
    assert_same(run(code.format("b"), x=x, w=weight, b=bias), expected + bias[:, None, None])
    assert found.flags.c_contiguous


@pytest.mark.parametrize("holding", AWKWARD)
@pytest.mark.parametrize(
    "code",
    [
        "F.interpolate(x, [50, 45], mode='bilinear')",
        "F.interpolate(x.transpose(2, 3), [17, 70], mode='bicubic', align_corners=True)",
        "F.interpolate(x, [9, 7], mode='bilinear', antialias=True)",
        "F.adaptive_avg_pool2d(x, [7, 19])",
        "F.grid_sample(x, x[:, :2].permute(0, 2, 3, 1).nan_to_num(0.0, 9.0, -9.0), align_corners=False)",
        *(f"F.{name}(x)" for name in ("sigmoid", "silu", "gelu", "hardswish", "hardsigmoid", "leaky_relu")),
        "F.hardswish(x[..., ::2].transpose(1, 2))",
        "x.softmax(-1)",
        "(x - 200 * (x[..., :1] > 3)).softmax(-1)",
        "x.log_softmax(-1)",
        "x.log_softmax(1)",
        "x[..., :3].prod(-1)",
        "x[..., :3].sum(-1)",
        "x.amax([1, 3])",
        "x.amin([2, 1], True)",
        "x.masked_fill(x > 0, -0.0)",
        "x.masked_fill(torch.arange(29) % 3 == 0, -inf)",
        "x.masked_fill(x > 3, 1.0)",
        "x.double().masked_fill_(x[:, :1] > 0, 0.1)",
        "x.index_put([x > 0], torch.tensor(7.0))",
        "torch.where(x > 0, x, 0.1)",
        "torch.where(x > 0, torch.tensor(-1.5, dtype=torch.float64), x)",
        "F.smooth_l1_loss(x, x.flip(1), reduction='none')",
    ],
)
def test_a_batch_gives_what_its_samples_give(code, holding):
    x = normal(90, 3, 23, 29, holding=holding)
    assert_same(run(code, x=x), in_parts(code, x, 90))


def test_softmax_keeps_the_small_shares_of_a_row_that_lies_low():
    x = normal(3000, 8)
    x[1], x[2] = [-30] * 7 + [-110], -np.inf
    found = run("x.softmax(1)", x=x)
    assert found[1, 7] == pytest.approx(np.exp(-80) / 7, rel=1e-5, abs=0)
    assert np.isnan(found[2]).all()


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["bilinear", "nearest", "bicubic"])
def test_a_large_grid_samples_as_its_rows_do(mode, padding):
    x, grid = normal(2, 3, 9, 11), normal(2, 150, 130, 2)
    call = f"F.grid_sample(x, grid, '{mode}', '{padding}', False)"
    assert_same(run(call, x=x, grid=grid), run(f"torch.cat([{call} for grid in g.chunk(50, 1)], 2)", x=x, g=grid))


@pytest.mark.parametrize("holding", AWKWARD)
@pytest.mark.parametrize("shape", [(3, 300, 130), (20001, 3, 2), (256, 200)])
def test_the_first_of_equal_extremes_is_found_along_any_dimension(shape, holding):
    x = normal(*shape, holding=holding).round()
    for dim in range(x.ndim):
        found = run("x.max(d)[0], x.max(d, True)[1], x.argmin(d), x.amin(d), (x > 1).max(d)[1]", x=x, d=dim)
        assert_same(found, (x.max(dim), x.argmax(dim, keepdims=True), x.argmin(dim), x.min(dim), (x > 1).argmax(dim)))


@pytest.mark.parametrize("shape", [(40, 600), (3, 7, 30, 20), (3000, 4), (5000, 1)])
def test_running_sums_are_carried_in_double_precision(shape):
    x = normal(*shape, holding=np.inf)
    for dim in range(x.ndim):
        assert run("x.cumsum(d)", x=x, d=dim).tobytes() == x.cumsum(dim, np.float64).astype(np.float32).tobytes()
        assert_same(run("(x > 0).cumsum(d)", x=x, d=dim), (x > 0).cumsum(dim))


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize(
    "values",
    [
        np.array([1, 1 + 2e-16, 1 + 4e-16, -1, -1 - 2e-16, 0.0, -0.0, 5e-324, np.inf, np.nan, -np.nan]),
        np.array([-(2**63), 1 - 2**63, 2**63 - 1, 2**63 - 2, 0, 1, -1]),
        np.array([-(2**31), 2**31 - 1, 0, 1], np.int32),
        np.arange(-5, 5),
    ],
)
def test_a_sort_is_stable_and_tells_neighbouring_values_apart(values, descending):
    x = values[integers(len(values), 2048, 2)]
    for column, found in zip(x.T, run("x.argsort(0, descending)", x=x, descending=descending).T):
        keys = [(True, 0) if value != value else (False, value) for value in column.tolist()]
        assert found.tolist() == sorted(range(len(keys)), key=keys.__getitem__, reverse=descending)


@pytest.mark.parametrize("holding", AWKWARD)
@pytest.mark.parametrize("largest", [False, True])
def test_a_few_of_the_top_are_the_start_of_a_sort(largest, holding):
    x = normal(150, 2, 100)
    if holding is not None:
        x[2:, 0, 0] = holding
    values, indices = run("x.topk(5, 0, largest)", x=x, largest=largest)
    assert_same(values, np.sort(x, 0)[:: -1 if largest else 1][:5])
    assert_same(np.take_along_axis(x, indices, 0), values)
    assert np.diff(np.sort(indices, 0), axis=0).all()


@pytest.mark.parametrize("right", [False, True])
def test_few_buckets(right):
    x, bounds = normal(200, 100, holding=np.nan).round(1).T, np.float32([-1, 0, 0, 0.5, np.inf])
    found = run("torch.bucketize(x, bounds, right=right)", x=x, bounds=bounds, right=right)
    assert_same(found, bounds.searchsorted(x, "right" if right else "left"))


@pytest.mark.parametrize("name", ["erfc", "erfinv"])
def test_single_precision_fits_agree_with_double_precision(name):
    ends = 1 - 2.0 ** -np.arange(1, 25)
    spread = np.linspace(0, 9 if name == "erfc" else 1, 50_000)
    x = np.float32(np.r_[spread, ends, 1e-30, 12, np.inf, np.nan] * [[1], [-1]])
    single, double = run(f"x.{name}(), x.double().{name}().float()", x=x)
    np.testing.assert_allclose(single, double, 1e-6)


def test_the_coordinates_of_many_elements():
    mask = normal(30, 40, 1, 50).T > 1
    assert_same(run("x.nonzero(), torch.where(x)", x=mask), (np.argwhere(mask), list(mask.nonzero())))


def test_an_expanded_index_gathers_whole_rows():
    x, index = normal(4, 50, 6, 7), integers(50, 3, 400, 1, 1)
    assert_same(run("x.gather(1, i.expand(-1, -1, 6, 7))", x=x, i=index), np.take_along_axis(x[:3], index, 1))
    assert_same(run("x.gather(1, i.expand(-1, -1, 5, 7))", x=x, i=index), np.take_along_axis(x[:3, :, :5], index, 1))


@pytest.mark.parametrize("places", [2, 900])
@pytest.mark.parametrize("include_self", [False, True])
@pytest.mark.parametrize("reduce", ["sum", "mean", "prod", "amax", "amin"])
def test_whole_rows_are_folded_in_the_order_of_their_elements(reduce, include_self, places):
    x, source, index = normal(2, 1000, 20), normal(2, 2000, 20, holding=np.nan), integers(places, 2, 2000, 1)
    code = f"x.scatter_reduce(1, i.expand_as(s){{}}, s, '{reduce}', include_self={include_self})"
    by_rows, by_elements = (run(code.format(ending), x=x, i=index, s=source) for ending in ("", ".contiguous()"))
    np.testing.assert_array_equal(by_rows, by_elements)


def test_rows_accumulate_at_their_indices():
    x, source, index = normal(24, 700).T, normal(3000, 24), integers(700, 3000)
    expected = x.copy()
    np.add.at(expected, index, source)
    found = run("x.index_add(0, i.int(), s), x.index_put([i - 700 * (i % 2)], s, True)", x=x, i=index, s=source)
    np.testing.assert_array_equal(found, [expected, expected])


@pytest.mark.parametrize("norm", [None, "backward", "forward", "ortho"])
@pytest.mark.parametrize("dim", [0, -1])
@pytest.mark.parametrize("name", ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"])
def test_a_transform_in_single_precision_is_scaled_like_one_in_double(name, dim, norm):
    x = normal(30, 12, 21).transpose(2, 0, 1)
    found = run(f"torch.fft.{name}(x, None, {dim}, {norm!r})", x=x)
    expected = getattr(np.fft, name)(x.astype(np.float64), None, dim, norm)
    assert found.dtype.itemsize * 2 == expected.dtype.itemsize
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-6 * abs(expected).max())


@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize("flaw", [None, "zero", "nan", "infinite target"])
@pytest.mark.parametrize("upper", [False, True])
@pytest.mark.parametrize("size", [7, 24, 70])
def test_a_triangular_system_is_solved_as_by_substitution(size, upper, flaw, batched):
    matrix, target = normal(size, size, dtype=np.float64) + 9 * np.eye(size), normal(size, 3, dtype=np.float64)
    matrix[(-1, 0) if upper else (0, -1)] = np.nan  # In the triangle that is not read.
    if flaw == "infinite target":
        target[3, 1] = np.inf
    elif flaw:
        matrix[3, 3] = 0 if flaw == "zero" else np.nan
    code = f"torch.linalg.solve_triangular(a, b, upper={upper})"
    found = run(code, a=matrix[None], b=target[None])[0] if batched else run(code, a=matrix, b=target)
    expected = target.copy()
    with np.errstate(all="ignore"):
        for row in range(size)[:: -1 if upper else 1]:
            solved = slice(row + 1, None) if upper else slice(row)
            expected[row] = (target[row] - matrix[row, solved] @ expected[solved]) / matrix[row, row]
    finite = np.isfinite(expected)
    assert finite.any()
    np.testing.assert_array_equal(np.isfinite(found), finite)
    np.testing.assert_allclose(found[finite], expected[finite], rtol=1e-9)


@pytest.mark.parametrize("holding", AWKWARD)
def test_erf_in_double_precision_is_the_same_on_few_elements(holding):
    x = 2 * normal(40, 60, dtype=np.float64, holding=holding).T
    np.testing.assert_allclose(run("x.erf()", x=x), in_parts("x.erf()", x, 6), rtol=1e-14)


@pytest.mark.parametrize("holding", [None, np.inf])
@pytest.mark.parametrize(
    ("shape", "outputs", "kernel", "padding", "dilation"),
    [
        ((2, 8, 40, 41), 16, (3, 3), (1, 1), (1, 1)),
        ((1, 16, 301, 150), 3, (5, 3), (0, 2), (2, 2)),
        ((3, 4, 33, 60), 1, (2, 7), (4, 3), (3, 1)),
        ((1, 32, 2, 700), 32, (3, 1), (1, 0), (1, 1)),
    ],
)
def test_a_convolution_with_few_outputs_is_a_sum_over_windows(shape, outputs, kernel, padding, dilation, holding):
    x, weight = normal(*shape, holding=holding), normal(outputs, shape[1], *kernel) / 8
    wide = np.pad(x, [(0, 0), (0, 0), *zip(padding, padding)])
    reach = [(size - 1) * step + 1 for size, step in zip(kernel, dilation)]
    views = np.lib.stride_tricks.sliding_window_view(wide, reach, (2, 3))[..., :: dilation[0], :: dilation[1]]
    found = run(f"F.conv2d(x, w, None, 1, {padding}, {dilation})", x=x, w=weight)
    assert_same(found, np.einsum("nchwij,ocij->nohw", views, weight))
    assert found.flags.c_contiguous


@pytest.mark.parametrize("right", ["cbfd", "cbdf", "fbdc", "bcdf", "dcfb"])
@pytest.mark.parametrize("result", ["abf", "fba", "bacf"])
def test_einsum_of_large_batches(right, result):
    sizes = {"a": 5, "b": 3, "c": 4, "d": 7, "f": 300}
    left = "abd" if "c" in result else "acbd"
    x, y = (normal(*map(sizes.get, labels)) for labels in (left, right))
    equation = f"{left},{right}->{result}"
    assert_same(run(f"torch.einsum('{equation}', [x, y])", x=x, y=y), np.einsum(equation, x, y))


@pytest.mark.parametrize("holding", AWKWARD)
@pytest.mark.parametrize(("left", "right"), [((3, 4), (4, 1)), ((1, 3), (3, 3)), ((1, 5), (5, 1))])
def test_many_tiny_products(left, right, holding):
    x, y = normal(40, 50, *left, holding=holding), normal(50, 40, *right).swapaxes(0, 1)
    with np.errstate(all="ignore"):
        assert_same(found := run("x @ y", x=x, y=y), x @ y)
    assert found.flags.c_contiguous


@pytest.mark.parametrize("normalized", [False, True])
def test_a_long_short_time_transform_is_like_one_in_double(normalized):
    code, x = f"torch.stft(x, 128, 32, normalized={normalized}, return_complex=True)", normal(2, 9000)
    found, expected = run(code, x=x), run(code, x=x.astype(np.float64))
    assert found.dtype == np.complex64
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-6 * abs(expected).max())


@pytest.mark.parametrize(
    ("shape", "kernels", "stride"),
    [((2, 4, 50, 60), (24, 4, 1, 1), 1), ((1, 3, 301, 290), (20, 3, 3, 3), 2), ((3, 2, 30000), (9, 2, 5), 1)],
)
def test_a_bias_that_is_taken_for_a_tap_is_added_once(shape, kernels, stride):
    code = f"F.conv{len(shape) - 2}d(x, w, {{}}, {stride}, {kernels[2] // 2})"
    given = {"x": normal(*shape), "w": normal(*kernels), "b": normal(kernels[0])}
    expected = run(code.format(None), **given) + given["b"].reshape(-1, *[1] * (len(shape) - 2))
    assert_same(run(code.format("b"), **given), expected)


@pytest.mark.parametrize("shape", [(2, 400), (3, 30, 400), (130, 400)])
def test_a_large_layer_on_few_rows(shape):
    x, weight, bias = normal(*shape) / 20, normal(800, 400), normal(800)
    assert_same(found := run("F.linear(x, w, b)", x=x, w=weight, b=bias), x @ weight.T + bias)
    assert found.flags.c_contiguous


@pytest.mark.parametrize("holding", AWKWARD)
@pytest.mark.parametrize("shape", [(2, 8192), (131, 200)])
def test_one_bound_on_many_elements(shape, holding):
    x = normal(*shape, holding=holding)
    found = run("x.relu(), x.clamp(max=0.5), x.clone().relu_(), x.t().relu().t(), x.clamp(min=x[0] * 0)", x=x)
    raised = np.maximum(x, 0)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(found, [raised, np.minimum(x, 0.5), raised, raised, np.maximum(x, x[0] * 0)])


def test_a_softmax_in_which_few_rows_overflow():
    x = normal(700, 300)
    x[1::64] += 95
    x[2::64] -= 95
    shares = np.exp(x.astype(np.float64))
    np.testing.assert_allclose(run("x.softmax(1)", x=x), shares / shares.sum(1, keepdims=True), rtol=1e-5)


@pytest.mark.parametrize("holding", AWKWARD)
@pytest.mark.parametrize("order", [0.0, 1.0, 2.0, 3.0, "inf"])
def test_distances_between_points_of_few_coordinates(order, holding):
    x, y, code = normal(7, 3, holding=holding), normal(20, 3), f"torch.cdist({{}}, y, {order})"
    assert_same(found := run(code.format("x"), x=x, y=y), run(code.format("x[None]"), x=x, y=y)[0])
    assert found.flags.c_contiguous


@pytest.mark.parametrize("first", [0, -40, -41, 40])
def test_many_columns_are_picked_or_refused(first):
    x, places = normal(30, 40), np.array([first, *integers(40, 3000)])
    if -40 <= first < 40:
        np.testing.assert_array_equal(run("x[:, i]", x=x, i=places), x[:, places])
    else:
        with pytest.raises(ndscript.RunError, match="out of bounds"):
            run("x[:, i]", x=x, i=places)
