"""Saving a model that was built from source. tests/conformance/test_weights.py has torch open the same one."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ndscript
from tests.archives.building import DATA, saved

X = np.float32([[1, 2], [-3, 4]])


@pytest.fixture(scope="module")
def model():
    return ndscript.compile((DATA / "built.py").read_text(), "built.py", functions=["Net"]).Net().eval()


@pytest.fixture(scope="module")
def reloaded(model):
    return ndscript.load(saved(model))


@pytest.mark.parametrize("named", [{}, {"range": 3.0}, {"flip": True}])
def test_the_results_are_the_same(model, reloaded, named):
    assert_allclose(reloaded(X, **named).value, model(X, **named).value, rtol=1e-6)


def test_the_state_is_the_same(model):
    model.calls = 41
    reloaded = ndscript.load(saved(model))
    assert list(reloaded.state_dict()) == list(model.state_dict())
    assert (reloaded(X).calls, reloaded.training, reloaded.window) == (42, False, (0, -1))


def test_containers_and_sharing_are_kept(model, reloaded):
    assert repr(reloaded) == repr(model)
    assert (len(reloaded.stages[0]), list(reloaded.heads), len(reloaded.gains)) == (3, ["in", "x-y"], 1)
    assert reloaded.again is reloaded.stages[0]


def test_what_forward_does_not_reach(model, reloaded):
    assert_allclose(reloaded.embed(X), model.embed(X), rtol=1e-6)
    assert_allclose(reloaded.spare(X), model.spare(X), rtol=1e-6)
    assert not hasattr(reloaded, "tags") and not hasattr(reloaded.unscriptable, "forward")


def test_a_submodule_or_a_pickled_model(model):
    assert_allclose(ndscript.load(saved(model.again))(X), model.again(X), rtol=1e-6)
    assert_allclose(ndscript.load(saved(pickle.loads(pickle.dumps(model))))(X).value, model(X).value, rtol=1e-6)


def test_a_forward_that_cannot_be_expressed_is_refused(model):
    with pytest.raises(ndscript.ArchiveError, match=r"cannot express `try` \(at built.py:\d+\)"):
        saved(model.unscriptable)
