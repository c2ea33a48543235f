"""Sparse and oneDNN layouts. torch made the archives, from `tests/conformance/layout_models.py`."""

import copy
import pickle
import sys
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ndscript
from tests.archives.building import DATA, saved, with_method, zipped

sparse = pytest.importorskip("scipy.sparse")
LINKS = np.float32([[0, 2, 0], [-1, 0, 3], [0, 0, 0]])
X = np.arange(6, dtype=np.float32).reshape(3, 2)
COPIES = {
    "as it is": lambda model: model,
    "saved": lambda model: ndscript.load(saved(model)),
    "pickled": lambda model: pickle.loads(pickle.dumps(model)),
    "copied": copy.deepcopy,
}


@pytest.fixture(params=COPIES)
def graph(request):
    return COPIES[request.param](ndscript.load(DATA / "sparse.pt"))


def test_stored_tensors_multiply_and_pass_gradients(graph):
    assert_array_equal(graph(X), LINKS.T @ LINKS @ X)
    assert_array_equal(ndscript.grad(graph.energy)(X), LINKS.T @ LINKS @ np.ones_like(X))


def test_the_host_reads_and_replaces_them_as_scipy_arrays(graph):
    state = graph.state_dict()
    assert (type(state["coo"]), type(graph.csr)) == (sparse.coo_array, sparse.csr_array)
    assert_array_equal(state["coo"].toarray(), LINKS)
    graph.load_state_dict({**state, "coo": 2 * state["coo"]})
    graph.csr = sparse.eye_array(3, dtype=np.float32)
    assert_array_equal(graph(X), 2 * LINKS @ X)
    graph.link(LINKS.T)
    assert_array_equal(ndscript.load(saved(graph))(X), LINKS.T @ X)
    with pytest.raises(ndscript.ArgumentError, match="`coo` is dense"):
        graph.load_state_dict({**state, "coo": LINKS})


@pytest.mark.parametrize(
    ("record", "indices", "complaint"),
    [
        ("0", [0, 1, 3, 1, 0, 2], "index 3 in dimension 0"),
        ("0", [0, 1, 1, 1, -1, 2], "negative index"),
        ("2", [0, 2, 1, 3], "must rise from 0"),
        ("2", [0, 1, 2, 2**40], "must rise from 0"),
    ],
)
def test_stored_indices_are_checked(record, indices, complaint):
    with zipfile.ZipFile(DATA / "sparse.pt") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with pytest.raises(ndscript.ArchiveError, match=complaint):
        ndscript.load(zipped(members | {f"archive/data/{record}": np.int64(indices).tobytes()}))


@pytest.mark.parametrize("kind", ["coo_array", "csr_array", "csc_array", "csr_matrix", "lil_array"])
def test_a_hot_function_takes_and_gives_scipy_arrays(kind):
    unit = ndscript.compile("def f(a: List[Tensor], x: Tensor):\n    return a[0] @ x, [(a[0] * 2).t()], a[0].is_sparse")
    ndscript.warm_up(unit.f, [LINKS], X)
    product, (doubled,), is_coo = unit.f([getattr(sparse, kind)(LINKS)], X)
    assert_array_equal(product, LINKS @ X)
    assert_array_equal(doubled.toarray(), 2 * LINKS.T)
    assert is_coo == (kind[:2] != "cs")
    assert_array_equal(unit.f([LINKS], X)[0], product)


def test_an_argument_is_made_dense():
    unit = ndscript.compile("def f(a: Tensor):\n    return a.to_dense()")
    assert_array_equal(unit.f(sparse.coo_array(LINKS)), LINKS)


@pytest.mark.parametrize("call", ["x.to_sparse()", "helper(x, 2)"])
def test_a_hot_function_may_first_make_one_in_a_rare_branch(call):
    source = f"""
def helper(x: Tensor, depth: int) -> Tensor:
    return helper(x, depth - 1) if depth else x.to_sparse()
def f(x: Tensor, is_rare: bool):
    return ({call} if is_rare else x) * 2
"""
    unit = ndscript.compile(source)
    ndscript.warm_up(unit.f, LINKS, False)
    assert_array_equal(unit.f(LINKS, True).toarray(), 2 * LINKS)
    assert_array_equal(unit.f(LINKS, False), 2 * LINKS)


def test_only_the_boundary_needs_scipy(monkeypatch):
    monkeypatch.setitem(sys.modules, "scipy", None)
    graph = ndscript.load(DATA / "sparse.pt")
    assert_array_equal(graph(X), LINKS.T @ LINKS @ X)
    with pytest.raises(ndscript.Error, match="`sparse` extra"):
        graph.state_dict()


def test_a_large_product_agrees_with_the_dense_one():
    random = np.random.default_rng(0)
    links, x = random.random((200, 300)) * (random.random((200, 300)) < 0.1), random.random((300, 20))
    unit = ndscript.compile("def f(a: Tensor, x: Tensor):\n    return a.to_sparse_csr() @ x")
    assert_allclose(unit.f(links, x), links @ x)


@pytest.mark.parametrize(
    ("code", "complaint"),
    [
        ("torch.sparse_coo_tensor(i[None], i, [2])", "index 2 in dimension 0"),
        ("torch.sparse_coo_tensor(-i[None], i)", "negative index"),
        ("torch.sparse_coo_tensor(i[None], i[1:])", "values of shape"),
        ("torch.sparse_coo_tensor(i[None] * 0, i, is_coalesced=True)", "said to be coalesced"),
        ("torch.sparse_coo_tensor(i.expand(2, 3), i, [2**40, 2**40])", "than can be counted"),
        ("torch.sparse_csr_tensor(i, i[1:], i[1:], [2, 2])", "index 2 in dimension 1"),
        ("torch.sparse_csr_tensor(i, i[1:], i[1:], [3, 3])", "3 compressed indices"),
    ],
)
def test_a_scripts_indices_are_checked(code, complaint):
    with pytest.raises(ndscript.RunError, match=complaint):
        ndscript.compile(f"def f(i: Tensor):\n    return {code}.to_dense()").f(np.arange(3))


@pytest.mark.parametrize(
    "code",
    [
        "a.to_dense()",
        "a.to_sparse_csr().crow_indices()",
        "a @ torch.ones(1).expand(10**7, 1000)",
        "[a.t() for _ in range(1000)]",
        "torch.sparse_coo_tensor(i[:, :1].expand(2, 10**8), torch.ones(1).expand(10**8))",
        "(a.t() @ a)._nnz()",
    ],
)
def test_the_entries_count_towards_the_memory_limit_and_the_shape_does_not(code):
    made = "i = torch.arange(5000) * torch.tensor([[0], [1]]); a = torch.sparse_coo_tensor(i, torch.ones(5000), [n, n])"
    source = f"def f(n: int):\n    {made}\n    return {code}\ndef g(n: int):\n    {made}\n    return (a * 2).sum()"
    unit = ndscript.compile(source, limits=ndscript.Limits(memory=2**23))
    assert unit.g(10**7) == 10000
    with pytest.raises(ndscript.LimitError):
        unit.f(10**7)


@pytest.mark.parametrize("copied", COPIES.values(), ids=COPIES)
def test_a_model_in_onednns_layout_gives_what_the_plain_one_does(copied):
    blocked, plain = copied(ndscript.load(DATA / "mkldnn.pt"))(np.random.default_rng(0).random((2, 3, 9, 7), "f"))
    assert_allclose(blocked, plain, rtol=1e-5)


def test_a_write_to_a_converted_tensor_leaves_the_original():
    x = np.float32([-1, 1])
    assert ndscript.load(with_method("return torch.to_dense(torch.relu_(torch.to_mkldnn(x)))"))(x).tolist() == [0, 1]
    assert x.tolist() == [-1, 1]


def test_an_archive_whose_weights_torch_left_out_says_so():
    with pytest.raises(ndscript.ArchiveError, match=r"optimize_for_inference.*torch\.jit\.freeze"):
        ndscript.load(with_method("w = ops.prim.ConstantMKLDNNTensor()\nreturn torch.mul(x, w)"))
