"""Quantised models. torch made `quantised_layers.pt`, from `tests/conformance/archive_models.py`."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ndscript
from ndscript.runtime.operators.quantized.classes import CLASSES
from tests.archives.building import DATA, numbers, saved, text, with_method

IMAGE = np.sin(np.arange(2 * 3 * 6 * 6, dtype=np.float32)).reshape(2, 3, 6, 6)
TORCH_GAVE = [[-0.36084118485450745, 0.06804659962654114], [-0.35223135352134705, -0.03556424379348755]]
CONVOLUTION, CELL, EMBEDDING, LINEAR = (
    next(name for name in CLASSES if part in name) for part in ("Conv2d", "Cell", "Embedding", "Linear")
)
SETTINGS = [2, 1, 1, 0, 0, 1, 1, 0, 0, 1, 0]


def test_a_model_gives_what_torch_gave_also_when_saved_or_pickled():
    model = ndscript.load(DATA / "quantised_layers.pt")
    assert_allclose(model(IMAGE), TORCH_GAVE, atol=1e-5)
    for copy in (ndscript.load(saved(model)), pickle.loads(pickle.dumps(model))):
        assert_array_equal(copy(IMAGE), model(IMAGE))


def test_it_is_the_same_once_it_is_optimised():
    model = ndscript.load(DATA / "quantised_layers.pt")
    ndscript.warm_up(model, IMAGE)
    assert_allclose(model(IMAGE), TORCH_GAVE, atol=1e-5)


class Weight:
    def __init__(self, *sizes, stride=1, zero_point=0):
        strides = [stride * int(np.prod(sizes[axis + 1 :])) for axis in range(len(sizes))]
        storage = b"(" + text("storage") + b"ctorch\nQInt8Storage\n" + text("0") + text("cpu") + numbers(24) + b"tQ"
        layout = numbers(0) + b"(" + numbers(*sizes) + b"t(" + numbers(*strides) + b"t"
        scheme = b"(ctorch\nper_tensor_affine\nG?\xe0" + bytes(6) + numbers(zero_point) + b"t"
        self.pickle = b"ctorch._utils\n_rebuild_qtensor\n(" + storage + layout + scheme + b"\x89NtR"


def pickled(value):
    if isinstance(value, tuple | list):
        return (
            b"(%bt" % b"".join(map(pickled, value))
            if type(value) is tuple
            else b"](%be" % b"".join(map(pickled, value))
        )
    return b"N" if value is None else {int: numbers, str: text}.get(type(value), lambda weight: weight.pickle)(value)


def holding(name, state):
    module, _, kind = name.rpartition(".")
    instance = f"c{module}\n{kind}\n".encode() + b")\x81" + pickled(state) + b"b"
    body = "return ops.quantized.conv2d(torch.quantize_per_tensor(x, 0.1, 0, 13), self.weight, 0.1, 0)"
    return with_method(body if name == CONVOLUTION else "return x", weight=instance, declared=name)


def convolution(place=0, setting=2, weight=None, bias=None):
    return 3, [*SETTINGS[:place], setting, *SETTINGS[place + 1 :]], [None, weight or Weight(2, 3, 2, 2), bias]


@pytest.mark.parametrize(
    ("name", "state", "message"),
    [
        (CONVOLUTION, convolution(1, 0), "stride"),
        (CONVOLUTION, convolution(3, -1), "settings"),
        (CONVOLUTION, convolution(3, 2**40), "settings"),
        (CONVOLUTION, convolution(9, 3), "groups"),
        (CONVOLUTION, convolution(weight=Weight(2, 12)), "4 dimensions"),
        (CONVOLUTION, convolution(weight=Weight(2**20, 2**20, 2, 2, stride=0)), "overlap"),
        (CONVOLUTION, convolution(weight=Weight(2, 3, 2, 2, zero_point=999)), "zero points"),
        (CONVOLUTION, convolution(bias=Weight(2)), "bias"),
        (CONVOLUTION, ("2", [], []), "form"),
        (LINEAR, (Weight(24), None), "matrix"),
        (LINEAR, 7, "weight and bias"),
        (CELL, ("quantized_fp16", [], [], [], [None, None]), "lacks its weights"),
        (CELL, ("quantized", [], [], [], []), "form"),
        (EMBEDDING, (1, [Weight(4, 6)], [], [8]), "quint8"),
        (EMBEDDING, (2, [], [], []), "form"),
    ],
)
def test_damaged_state_is_refused(name, state, message):
    with pytest.raises(ndscript.ArchiveError, match=message):
        ndscript.load(holding(name, state))


def test_limits_see_how_large_a_padded_result_would_be():
    assert ndscript.load(holding(CONVOLUTION, convolution()))(IMAGE).shape == (2, 2, 5, 5)
    model = ndscript.load(holding(CONVOLUTION, convolution(3, 32767)), limits=ndscript.Limits(memory=1 << 20))
    with pytest.raises(ndscript.Error, match="memory"):
        model(IMAGE)
