"""The random operators have the mean and the deviation of their distributions."""

import math

import numpy as np
import pytest

from tests.operators.harness import run

COUNT = 40_000
MOMENTS = [
    ("torch.rand(n)", 0.5, 12**-0.5),
    ("torch.randn(n)", 0, 1),
    ("torch.randn(n, dtype=torch.complex64).imag", 0, 0.5**0.5),
    ("torch.randint(2, 6, [n])", 3.5, 1.25**0.5),
    ("torch.empty(n).uniform_(-1.0, 3.0)", 1, 4 * 12**-0.5),
    ("torch.empty(n).normal_(2.0, 3.0)", 2, 3),
    ("torch.normal(2.0, torch.full([n], 3.0))", 2, 3),
    ("torch.empty(n).log_normal_(1.0, 0.5).log()", 1, 0.5),
    ("torch.empty(n).exponential_(4.0)", 0.25, 0.25),
    ("((torch.empty(n).cauchy_(1.0, 2.0) - 1) / 2).atan()", 0, math.pi * 12**-0.5),
    ("torch.empty(n).geometric_(0.25)", 4, 12**0.5),
    ("torch.empty(n).bernoulli_(0.2)", 0.2, 0.4),
    ("torch.poisson(torch.full([n], 4.0))", 4, 2),
    ("torch.binomial(torch.full([n], 25.0), torch.full([n], 0.2))", 5, 2),
    ("torch.multinomial(torch.tensor([4.0, 1.0]), n, True)", 0.2, 0.4),
    ("torch.multinomial(torch.tensor([4.0, 1.0]).expand(n, 2), 1)", 0.2, 0.4),
    ("torch.multinomial(torch.tensor([4.0, 1.0]).expand(n, 2), 2)[:, 1]", 0.8, 0.4),
]


@pytest.mark.parametrize(("code", "mean", "deviation"), MOMENTS)
def test_moments(code, mean, deviation):
    sample = run(f"torch.manual_seed(0); {code}", n=COUNT).astype(np.float64)
    assert sample.mean() == pytest.approx(mean, abs=5 * deviation / COUNT**0.5)
    assert sample.std() == pytest.approx(deviation, rel=0.04)
