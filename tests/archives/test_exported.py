"""Programs from `torch.export.save`. torch made the `.pt2` files, from `tests/conformance/exported_models.py`."""

import io
import json
import pickle
import subprocess
import sys
import zipfile

import numpy as np
import pytest

import ndscript
from tests.archives.building import DATA, checkpoint, mapping, tensor, zipped

PROGRAM, WEIGHTS = "archive/models/model.json", "archive/data/weights/model_weights_config.json"
X = np.float32([[1, 0], [0, 2]])
OF_LAYERS = [[15, -15], [9, 27]]
MODE = 'é"\n'


def ones(*shape):
    return np.ones(shape, np.float32)


def records(name):
    with zipfile.ZipFile(DATA / f"{name}.pt2") as archive:
        return {member: archive.read(member) for member in archive.namelist()}


def edited(name, old, new, record=PROGRAM):
    found = records(name)
    assert old.encode() in found[record]
    return zipped(found | {record: found[record].replace(old.encode(), new.encode())})


def parts(short=3, long=7):
    return {"pair": (ones(short), 2 * ones(long)), "tail": -ones(1)}


def test_tensors_have_their_dotted_names():
    model = ndscript.load(io.BytesIO((DATA / "layers.pt2").read_bytes()))
    assert model(X).tolist() == model(x=X).tolist() == OF_LAYERS
    assert list(model.state_dict()) == ["steps.0.weight", "steps.0.bias", "steps.2.weight"]
    assert model.steps[0].weight is model.steps[2].weight
    assert [layer.original_name for layer in model.steps] == ["Linear", "ReLU", "Linear"]
    assert model.extra_files == {"note.txt": b"hello"}
    model.load_state_dict({name: 0 * value for name, value in model.state_dict().items()})
    assert not model(X).any()


def test_writes_reach_buffers_and_arguments_and_a_pickle_has_its_own():
    model, x = ndscript.load(DATA / "stateful.pt2"), np.float32([1, 2])
    assert (model(x).tolist(), x.tolist()) == ([1.5, 20.25], [-1, -2])
    twin = pickle.loads(pickle.dumps(model))
    ndscript.warm_up(twin, ones(2))
    assert (twin(ones(2)).tolist(), model.total.tolist()) == ([2.5, 30.25], [1, 2])
    assert (list(twin.state_dict()), list(dict(twin.named_buffers()))) == (["total"], ["total", "gain"])


def test_nested_arguments_and_results():
    found = ndscript.load(DATA / "nested.pt2")(parts(), mode=MODE, repeats=2)
    assert found == {"count": 22, MODE: [(-1, 2), None]}
    assert found[MODE][0].high == 2


@pytest.mark.parametrize(("value", "result", "steps"), [(3, 0.75, 3), (-3, 0.75, 2), (0.25, 0.5, 0)])
def test_cond_and_while_loop(value, result, steps):
    scaled, counted = ndscript.load(DATA / "branching.pt2")(value * ones(4))
    assert (scaled.tolist(), counted.shape) == ([[result] * 2] * 2, (steps,))


def test_a_core_aten_graph():
    model = ndscript.load(DATA / "core.pt2")
    attended, normalised, total, before, inverse = model(np.float32([[2, 0], [0, 4], [2, 1]]))
    np.testing.assert_allclose(attended, [[0, 0], [2, 0], [1, 2]], atol=1e-6)
    np.testing.assert_allclose(normalised, [[1, -1], [-1, 1], [1, -1]], atol=1e-4)
    assert (total.tolist(), before.tolist()) == ([4, 5], [[0, 0], [2, 0], [2, 4]])
    assert inverse.tolist() == [[0.5, 0], [0, 0.25]]
    assert "torch.scaled_dot_product_attention(" in model.code and "softmax" not in model.code
    with pytest.raises(ndscript.RunError, match="singular"):
        model(ones(3, 2))


def test_no_gradient_passes_through_a_region_without_them():
    assert ndscript.grad(ndscript.load(DATA / "scaled.pt2"))(np.float32([1, -3])).tolist() == [3, 3]


def test_limits_end_a_loop():
    with pytest.raises(ndscript.LimitError):
        ndscript.load(DATA / "branching.pt2", ndscript.Limits(steps=1000))(np.inf * ones(4))


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("layers", [ones(9, 2)], "size 0 of `x` is 9, but the program was exported for 0 to 8"),
        ("layers", [ones(3, 3)], "size 1 of `x` is 3, but the program was exported for 2"),
        ("layers", [ones(2)], "`x` has the shape [2], but the program was exported for 2 dimensions"),
        ("layers", [np.ones((3, 2))], "`x` must be float32"),
        ("nested", [parts(2, 5), 2, MODE], "`parts['pair'][0]` is 2, but the program was exported for 3 to 9"),
        ("nested", [parts(3, 9), 2, MODE], "is 9, but the program was exported for 7, given size 0 of `parts["),
        ("nested", [parts(), 2, "other"], "`mode` is other, but the program was exported for é"),
        ("nested", [parts() | {"more": ones(1)}, 2, MODE], "`parts` must have just the keys ['pair', 'tail']"),
        ("nested", [{"pair": parts()["pair"], "more": ones(1)}, 2, MODE], "`parts` lacks the key 'tail'"),
        ("branching", [ones(5)], "only for arguments with (x.size()[0] % 2) == 0"),
        ("branching", [99 * ones(4)], "u0 <= 5"),
        ("branching", [99 * ones(4)], "# exported_models.py:"),
    ],
)
def test_what_it_was_not_exported_for(name, arguments, message):
    with pytest.raises(ndscript.RunError) as caught:
        ndscript.load(DATA / f"{name}.pt2")(*arguments)
    assert message in str(caught.value)


def test_a_missing_operator_fails_the_call():
    model = ndscript.load(edited("layers", "aten.relu.default", "vision.blur.default"))
    with pytest.raises(ndscript.RunError, match="does not implement the operator vision::blur"):
        model(X)


@pytest.mark.parametrize("is_flat", [False, True])
def test_the_layouts_of_earlier_versions(is_flat):
    program = records("layers")[PROGRAM]
    weight, bias = tensor(6, 0, (2, 2), (2, 1)), tensor(6, 4, (2,), (1,))
    state = mapping(**{"steps.0.weight": weight, "steps.0.bias": bias, "steps.2.weight": weight})
    weights, constants = checkpoint(state, np.float32([1, 2, 3, -4, 0.5, 0])), checkpoint(mapping())
    flat = ["version", "serialized_exported_program.json", "serialized_state_dict.pt", "serialized_constants.pt"]
    packaged = ["a/archive_format", "a/models/model.json", "a/data/weights/model.pt", "a/data/constants/model.pt"]
    file = zipped(dict(zip(flat if is_flat else packaged, ["8.2" if is_flat else "pt2", program, weights, constants])))
    assert ndscript.load(file)(X).tolist() == OF_LAYERS


def test_a_newer_minor_version_loads_if_it_has_nothing_new():
    assert ndscript.load(edited("layers", '"minor": 20', '"minor": 99'))(X).tolist() == OF_LAYERS


@pytest.mark.parametrize("name", ['x"): print(1) #\n', "self", "inf", "lambda", "größe", "a:Final[int] = 1", "0"])
def test_no_name_becomes_code(name, capsys):
    found, written = records("layers"), json.dumps(name)[1:-1].encode()
    for record in (PROGRAM, WEIGHTS):
        for old in (b"x", b"relu", b"steps"):
            found[record] = found[record].replace(b'"%s"' % old, b'"%s"' % (written + b"_" * (old == b"relu")))
        found[record] = found[record].replace(b'"steps.', b'"%s.' % written)
    model = ndscript.load(zipped(found))
    assert (model(X).tolist(), capsys.readouterr().out) == (OF_LAYERS, "")
    assert f"{name}.0.bias" in model.state_dict()


REFUSED = {
    "version 9.20 of torch.export's schema, which is newer": ("layers", '"major": 8', '"major": 9'),
    "version 7.20 of torch.export's schema, and ndscript reads 8.x": ("layers", '"major": 8', '"major": 7'),
    "not valid JSON": ("layers", '"nodes":', '"nodes"'),
    "`nodes` in its JSON is missing": ("layers", '"nodes":', '"knots":'),
    "nothing has given a value": ("layers", '"outputs": [{"as_tensor": {"name": "relu"}}]', '"outputs": []'),
    "the Python function 'os.system'": ("layers", "torch.ops.aten.relu.default", "os.system"),
    "is no name": ("branching", '"name": "dtype"', '"name": "a=print(1), dtype"'),
    "cannot check its condition": ("branching", '"guards_code": [', '"guards_code": ["__import__(\'os\')", '),
    "no expression of sizes": ("layers", "Symbol(", "Symbol(;"),
    "higher_order.other": ("branching", "higher_order.cond", "higher_order.other"),
    "elements of a storage of": ("layers", '[{"as_int": 2}, {', '[{"as_int": 999999999999}, {', WEIGHTS),
    "no record `data/weights/other_0`": ("layers", '"weight_0"', '"other_0"', WEIGHTS),
}


@pytest.mark.parametrize("message", REFUSED)
def test_refusals(message):
    with pytest.raises(ndscript.ArchiveError) as caught:
        ndscript.load(edited(*REFUSED[message]))
    assert message in str(caught.value)


def test_it_is_not_saved_as_torchscript():
    with pytest.raises(ndscript.ArchiveError, match="no TorchScript; pickle it"):
        ndscript.save(ndscript.load(DATA / "layers.pt2"), io.BytesIO())


def test_the_commands_take_it_under_any_name(tmp_path):
    (model := tmp_path / "model").write_bytes((DATA / "layers.pt2").read_bytes())
    np.save(tmp_path / "x.npy", X)

    def output(*words):
        return subprocess.check_output([sys.executable, "-m", "ndscript", *words], text=True, stderr=subprocess.STDOUT)

    assert "exported program, schema version 8.20" in output("inspect", model)
    assert "no errors" in output("check", model)
    assert "27." in output("run", model, tmp_path / "x.npy")
