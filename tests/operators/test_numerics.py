"""The paths that only large or awkward tensors take, each against a plain definition of its result."""

from itertools import combinations

import numpy as np
import pytest

from tests.operators.harness import assert_same, run

AXES = [list(axes) for count in (1, 2, 3) for axes in combinations(range(3), count)]


def normal(*shape, dtype=np.float64, seed=0):
    real, imaginary = np.random.default_rng(seed).standard_normal((2, *shape))
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


@pytest.mark.parametrize("shape", [(3, 2500, 2), (2, 3, 1500), (2048, 1, 3), (20, 20, 20)])
@pytest.mark.parametrize("order", "CF")
def test_large_reductions_over_any_axes(shape, order):
    x = np.asarray(normal(*shape) + 5, order=order)
    for axes in AXES:
        found = run("x.sum(d), x.amax(d), x.var(d, False), x.norm(2, d), (x > 7).any(d)", x=x, d=axes)
        folds = x.sum, x.max, x.var, lambda axes: np.sqrt((x * x).sum(axes)), (x > 7).any
        assert_same(found, tuple(np.asarray(fold(tuple(axes))) for fold in folds))
        assert all(result.flags.c_contiguous for result in found)


@pytest.mark.parametrize("descending", [False, True])
def test_a_large_sort_is_stable_among_nans_and_zeros_of_either_sign(descending):
    values = np.array([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-45, -1e-45, 1.5, -1.5], np.float32)
    x = np.random.default_rng(0).choice(values, (3000, 2))
    order = run("x.argsort(0, descending)", x=x, descending=descending)
    for column, found in zip(x.T, order.T):
        keys = [(True, 0.0) if np.isnan(value) else (False, value) for value in column]
        assert found.tolist() == sorted(range(len(keys)), key=keys.__getitem__, reverse=descending)


@pytest.mark.parametrize("count", [1, 5, 150])
@pytest.mark.parametrize("largest", [False, True])
def test_topk_is_the_start_of_a_sort(count, largest):
    x = normal(200, 3)
    order = np.argsort(-x if largest else x, 0)[:count]
    found = run("x.topk(k, 0, largest)", x=x, k=count, largest=largest)
    assert_same(found, (np.take_along_axis(x, order, 0), order))


def test_a_batched_search_is_a_search_of_each_row():
    sequences, values = np.sort(normal(4, 37).round(1)), normal(4, 50, seed=1).round(1)
    for side in "left", "right":
        expected = np.array([row.searchsorted(wanted, side) for row, wanted in zip(sequences, values)])
        assert_same(run("torch.searchsorted(s, v, side=side)", s=sequences, v=values, side=side), expected)


@pytest.mark.parametrize(
    "equation",
    ["bij,bjk->bik", "bhid,bhjd->bhij", "iij,jk->ki", "ab,cd->dacb", "ab,bc,cd,da", "...i,i...->...", "ij,k->"],
)
def test_einsum_agrees_with_numpys(equation):
    terms = equation.replace("...", "xy").partition("->")[0].split(",")
    operands = [normal(*[2 + ord(letter) % 3 for letter in term], seed=seed) for seed, term in enumerate(terms)]
    assert_same(run("torch.einsum(e, xs)", e=equation, xs=operands), np.asarray(np.einsum(equation, *operands)))


def test_distances_in_several_blocks():
    x, y = normal(300, 40), normal(70, 40, seed=1)
    assert_same(run("torch.cdist(x, y, 1.0)", x=x, y=y), abs(x[:, None] - y).sum(-1))


@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
@pytest.mark.parametrize(
    "code",
    [
        "p, l, u = torch.linalg.lu(a); p @ l @ u, a",
        "f, p = torch.linalg.lu_factor(a); a @ torch.linalg.lu_solve(f, p, b), b",
        "f, p = torch.linalg.lu_factor(a); torch.linalg.lu_solve(f, p, b.mT, left=False, adjoint=True) @ a.mH, b.mT",
        "s = a + a.mT; f, p = torch.linalg.ldl_factor(s); s @ torch.linalg.ldl_solve(f, p, b), b",
        "s = a + a.mH; f, p = torch.linalg.ldl_factor(s, hermitian=True)"
        "; s @ torch.linalg.ldl_solve(f, p, b, hermitian=True), b",
        "s = a @ a.mH; s @ torch.cholesky_solve(b, torch.linalg.cholesky(s)), b",
        "h, tau = torch.geqrf(a); torch.ormqr(h, tau, h.triu()), a",
        "torch.matrix_exp(a) @ (torch.matrix_exp(-a) @ b), b",
    ],
)
def test_factors_give_back_what_they_were_made_from(code, dtype):
    assert_same(*run(code, a=normal(3, 21, 21, dtype=dtype), b=normal(3, 21, 2, dtype=dtype, seed=1)))


def test_a_large_half_precision_image_is_sampled_as_in_single_precision():
    """torch reads outside such an image, so it has no answer to follow."""
    x, grid = normal(1, 1, 300, 400, dtype=np.float16), np.tanh(normal(1, 5, 5, 2, dtype=np.float16))
    assert_same(*run("F.grid_sample(x, grid), F.grid_sample(x.float(), grid.float()).half()", x=x, grid=grid))
