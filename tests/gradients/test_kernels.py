"""Gradients that go through kernels, or are added up in place, against those of plain operators and differences."""

import logging

import numpy as np
import pytest

import ndscript

SOURCE = """
def energy(x: Tensor, weight: Tensor, pairs: Tensor):
    h = torch.nn.functional.{activation}(torch.nn.functional.linear(x, weight))
    total = torch.zeros_like(h).index_add_(0, pairs[0], h[pairs[1]] @ weight)
    both = total + h
    ascending = torch.arange(1, x.size(0), 2)
    return (both * both).sum() + h[:, 1:].sum() + h[:].sin().sum() + h[2].sum() + total[ascending].cos().sum()
"""


def arguments(rng, count):
    return rng.normal(size=(count, 19)), rng.normal(size=(19, 19)) / 4, rng.integers(count, size=(2, 3 * count))


def test_sums_in_place_agree_with_differences():
    energy, rng = ndscript.compile(SOURCE.format(activation="silu"), native=False).energy, np.random.default_rng(0)
    x, *rest = arguments(rng, 6)
    step = 1e-6 * rng.normal(size=x.shape)
    expected = (energy(x + step, *rest) - energy(x - step, *rest)) / 2
    np.testing.assert_allclose((ndscript.grad(energy)(x, *rest) * step).sum(), expected, 1e-6)


@pytest.mark.parametrize("activation", ["elu", "gelu", "mish", "silu", "softplus"])
def test_kernels_agree_with_plain_operators(activation, caplog, monkeypatch):
    pytest.importorskip("llvmlite")
    monkeypatch.delenv("NDSCRIPT_NATIVE", raising=False)
    source, rng = SOURCE.format(activation=activation), np.random.default_rng(0)
    fused, plain = (ndscript.grad(ndscript.compile(source, native=native).energy) for native in (True, False))
    with caplog.at_level(logging.INFO, "ndscript.native"):
        for count in (20, 33, 41):
            given = arguments(rng, count)
            np.testing.assert_allclose(fused(*given), plain(*given), 1e-9, 1e-9)
    assert "is fused" in caplog.text
    given[2][0, -1] = count
    with pytest.raises(ndscript.RunError, match="out of bounds"):
        fused(*given)
