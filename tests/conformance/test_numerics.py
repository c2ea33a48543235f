"""Numeric operators and arguments that torch's operator database leaves out."""

from itertools import product

import numpy as np
import pytest

from tests.conformance.oracle import assert_agrees
from tests.operators.test_numerics import normal


@pytest.mark.parametrize("name", ["hann", "hamming", "blackman", "bartlett", "kaiser"])
def test_windows(name):
    for length, periodic in product([0, 1, 2, 7, 400], [False, True]):
        assert_agrees(f"torch.{name}_window(n, periodic, dtype=torch.float64)", n=length, periodic=periodic)


@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
@pytest.mark.parametrize(("size", "hop", "width"), [(16, 4, 16), (15, 4, 10), (16, 5, 12), (16, 12, 8)])
def test_short_time_transforms(dtype, size, hop, width):
    framing = f"{size}, {hop}, {width}, w"
    inputs = {"x": normal(2, 70, dtype=dtype), "w": abs(normal(width)) + 0.5}
    for center, mode in product([False, True], ["reflect", "constant", "replicate", "circular"]):
        spectra = f"torch.stft(x, {framing}, {center}, '{mode}', True, return_complex=True)"
        assert_agrees(spectra, **inputs)
        for length in None, 40, 90:
            options = f"length={length}, return_complex={dtype is np.complex128}"
            assert_agrees(f"torch.istft({spectra}, {framing}, {center}, True, {options})", **inputs)


@pytest.mark.parametrize("driver", ["gels", "gelsy", "gelsd", "gelss"])
@pytest.mark.parametrize("shape", [(6, 3), (3, 6), (2, 4, 4), (2, 5, 3)])
def test_least_squares(driver, shape):
    for target in normal(*shape[:-1], seed=1), normal(*shape[:-1], 2, seed=1):
        assert_agrees(f"torch.linalg.lstsq(a, b, driver='{driver}')", a=normal(*shape), b=target)


@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
@pytest.mark.parametrize(
    "code",
    [
        "torch.linalg.ldl_factor_ex(a + a.mT)",
        "torch.linalg.ldl_factor_ex(a + a.mH, hermitian=True)",
        "torch.geqrf(a)",
        "w, v = torch.linalg.eig(a); w.abs().sort()[0], (v * w[:, None]) @ v.inverse()",
    ],
)
def test_factorisations(code, dtype):
    assert_agrees(code, a=normal(5, 7, 7, dtype=dtype))


@pytest.mark.parametrize("bins", [3, 7, 10, 64, 100])
def test_values_on_the_edges_of_bins(bins):
    x = np.arange(-30, 71, dtype=np.float32) / 10
    assert_agrees("torch.histc(x, bins), torch.histogram(x, bins)", x=x, bins=bins)
