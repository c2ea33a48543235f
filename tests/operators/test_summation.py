"""Sums keep their digits on long, transposed and offset data, on every tier.

Each line of `sums.txt` is run in float32 and in float64, whose rounding is too small to matter here.
"""

from itertools import product
from pathlib import Path

import numpy as np
import pytest

import ndscript
from tests.operators.harness import run, script

LINES = Path(__file__).with_name("sums.txt").read_text(encoding="utf-8").splitlines()
CASES = [line for line in LINES if line and not line.startswith("#")]
LAYOUTS = {
    "rows": np.ascontiguousarray,
    "columns": np.asfortranarray,
    "gaps": lambda x: np.asfortranarray(np.repeat(x, 2, 0))[::2],
}
NORMALISATIONS = [
    "torch.layer_norm(x, [x.size(1)])",
    "torch.group_norm(x[None], 3)",
    "F.instance_norm(x[None])",
    "F.batch_norm(x.t(), None, None, training=True)",
]


@pytest.fixture(params=["plain", "optimised", "native"])
def tier(request, monkeypatch):
    if request.param == "native":
        pytest.importorskip("llvmlite")
    monkeypatch.setenv("NDSCRIPT_CACHE", "")
    monkeypatch.setenv("NDSCRIPT_OPTIMIZE", "always" if request.param == "optimised" else "0")
    monkeypatch.setenv("NDSCRIPT_NATIVE", "always" if request.param == "native" else "0")


def compiled(code):
    return ndscript.compile(script(code, {"x": np.ones(1), "y": np.ones(1)})).f


def two_values(length, seed):
    """Terms that are alike round alike, so that their errors add up instead of cancelling."""
    return np.random.default_rng(seed).choice(np.float32([2.3, 2.4]), (3, length))


def error(found, exact):
    return abs(found - exact).max() / abs(exact).max()


@pytest.mark.parametrize("case", CASES)
def test_a_long_sum_keeps_its_digits(case, tier):
    code, _, allowed = case.partition("  within ")
    function = compiled(code)
    for length in (1300, 70_001):
        x, y = two_values(length, 0), two_values(length, 1)
        exact = function(x.astype(np.float64), y.astype(np.float64))
        errors = {name: error(function(lay(x), lay(y)), exact) for name, lay in LAYOUTS.items()}
        assert max(errors.values()) < float(allowed or 4e-6), f"{length} terms: {errors}"


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.complex64])
def test_a_mean_of_equal_terms_is_that_term(layout, dtype):
    x = LAYOUTS[layout](np.full((3, 300_001), 0.1, dtype))
    for mean in run("x.mean(), x.mean(1), x.t().mean(0), x[:, :1].expand(3, 300001).mean(1)", x=x):
        assert error(mean, x[0, 0]) <= 32 * min(np.finfo(dtype).eps, 1e-6)


@pytest.mark.parametrize("code", [*NORMALISATIONS, "x.std(1)"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_equal_values_have_no_spread(code, dtype, tier):
    function, column = compiled(code), np.array([[3.3], [12345.678], [-7.7e9]], dtype)
    for length, lay in product([7, 300, 768, 20_000], LAYOUTS.values()):
        assert not function(x := lay(column.repeat(length, 1)), x).any()


@pytest.mark.parametrize("code", NORMALISATIONS)
def test_an_offset_does_not_change_what_is_normalised(code, tier):
    function = compiled(code)
    for length, lay in product([40, 300, 20_000], LAYOUTS.values()):
        x = np.random.default_rng(0).integers(-50, 50, (3, length)) / 16
        assert error(function(moved := lay(np.float32(x + 100_000)), moved), function(x, x)) < 4e-6


@pytest.mark.parametrize("left", [(), (1,), (3,), (2, 1), (2, 1, 3)])
@pytest.mark.parametrize("right", [((), ()), ((), (1,)), ((), (2,)), ((2,), (1,)), ((2,), (3,))])
def test_a_long_product_has_the_shape_and_the_values_of_numpys(left, right):
    numbers = np.random.default_rng(0)
    x, y = (numbers.integers(-9, 9, shape).astype("f") for shape in ((*left, 17_000), (*right[0], 17_000, *right[1])))
    np.testing.assert_array_equal(run("x @ y", x=x, y=y), np.asarray(x @ y), strict=True)
