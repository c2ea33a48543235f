"""A loaded model. torch made `features.pt` and `quantised.pt`, from `tests/conformance/archive_models.py`."""

import inspect
import tracemalloc
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ndscript
from tests.archives import old_builtins
from tests.archives.building import DATA, WEIGHT, saved, tensor, text, with_method

X = np.float32([1, 1])
QUANTISED = [[-0.020053165, -0.005720105, -0.067208312], [-0.479661763, -0.197343618, 0.103652067]]


@pytest.fixture(params=["as torch saved it", "as we saved it again"])
def model(request):
    loaded = ndscript.load(DATA / "features.pt")
    return loaded if "torch" in request.param else ndscript.load(saved(loaded))


def test_methods_take_keywords_and_defaults_and_keep_state(model):
    assert model(X).tolist() == [3.5, 7.5]
    assert model.forward(X, shift=X, scale=2).tolist() == [8, 16]
    assert (model.calls, model.next_call) == (2, 3)
    assert str(inspect.signature(model.forward)).startswith("(x: Tensor, scale: float = 1.0, shift: Optional[Tensor]")
    with pytest.raises(ndscript.ArgumentError, match="`scale`"):
        model(X, "2")


def test_attributes_are_read_and_set_by_their_types(model):
    assert (model.width, model.either, model.anything, model.root) == (7, "naïve ✓", [1.5], 1j)
    setattr(model, "lambda", 0.5)
    model.linear.bias = np.float32([0, 1])
    assert model(X).tolist() == [6, 16]
    with pytest.raises(ndscript.ArgumentError, match="`calls` must be `int`"):
        model.calls = 1.5
    with pytest.raises(AttributeError):
        model.width = 8


def test_a_hot_method_notices_what_the_host_changes(model):
    for _ in range(300):
        model(X)
    model.linear.weight[0] = 0
    assert model(X).tolist() == [0.5, 7.5]
    model.load_state_dict({"linear.bias": [1, 2]}, strict=False)
    assert model(X).tolist() == [1, 9]
    assert model.train()(X).tolist() == [0, 0]


def test_hooks_run_in_a_call_but_not_in_forward(model):
    assert (model.hooked(X)[0], model.hooked.forward(X)[0]) == (203, 2)


def test_submodules_behind_an_interface(model):
    assert [item[0] for item in model.pick(X, "one-half", -1)] == [1.5, 6, 3, 203]
    model.chosen = model.named.three
    assert model.pick(X, "three", 0)[2][0] == 4
    with pytest.raises(ndscript.RunError, match="four"):
        model.pick(X, "four", 0)


def test_named_tuples_enums_and_objects(model):
    green = model.pair.colour
    assert (green.name, model.record(), model.record(green).colour) == ("GREEN", (2, type(green).RED), green)
    assert [item.count for item in ndscript.load(saved(model)).history] == [2, 3]
    assert model.objects() == ([1, 2, 3], 1, 22)
    assert model.tally.count == 11


def test_forms_of_the_dialect(model):
    assert [model.describe(value) for value in (3, [1.0, 2.0], "a")] == ["{int} é 3", "2 floats", "other"]
    assert (model.forked(X).tolist(), model.reshaped(X)) == ([3, 3], [1, 2])


def test_getstate_and_setstate_run(model):
    model._model.words.append("c")
    again = ndscript.load(saved(model))._model
    assert (again.words, again.restored) == (["a", "b", "c"], model._model.restored + 1)


def test_views_stay_views(model):
    model.pool[4] = -1
    assert (model.block[2, 0], model.repeated[1, 0], model.windows[2, 2], model.windows[3, 1]) == (-1,) * 4
    assert (model.repeated.strides, model.windows.strides) == ((0, 4), (4, 4))
    assert model.tied.weight.base is model.linear.weight.base
    assert [item.dtype.name for item in model.kinds] == ["float16", "bfloat16", "complex64", "bool"]
    assert model.conjugate.tolist() == [1 - 2j]


def test_what_users_of_torch_expect(model):
    assert list(model.state_dict())[3:] == ["windows", "linear.weight", "linear.bias", "tied.weight"]
    assert [name for name, _ in model.named_parameters()] == ["linear.weight", "linear.bias"]
    assert [name for name, _ in model.named_buffers()] == ["pool", "block", "repeated", "windows"]
    assert dict(model.named_modules())["listed.1"] is model.listed[1] is list(model.listed)[-1]
    assert (len(model.listed), list(model.named), model.named["three"].amount) == (2, ["three", "one-half"], 3)
    assert model.train().dropout.training and not model.eval().dropout.training
    assert model.extra_files == {"notes/labels.txt": b"a\nb"}
    assert repr(model).startswith("Features(\n  (linear): Linear(in_features=2, out_features=2, bias=True)\n")
    assert "def forward" in model.code


def test_a_state_that_does_not_fit_changes_nothing(model):
    with pytest.raises(ndscript.ArgumentError, match=r"`linear\.bias` is float64\[3\]"):
        model.load_state_dict({"pool": np.zeros(12), "linear.bias": np.zeros(3)}, strict=False)
    with pytest.raises(ndscript.ArgumentError, match="`pool` is missing"):
        model.load_state_dict({})
    assert model.pool[1] == 1


def test_a_model_from_a_gpu_runs_on_the_cpu(model):
    assert model.on_its_device(X).tolist() == [2, 2]
    assert_array_equal(ndscript.load(with_method(weight=tensor(device="cuda:1"))).weight, WEIGHT)


def test_an_operator_that_we_lack_fails_only_a_call_that_reaches_it(model):
    assert model.lacks(X, False) is X
    with pytest.raises(ndscript.RunError, match="to_sparse"):
        model.lacks(X, True)


@pytest.mark.parametrize("call", ["ops.vision.nms(x, 1)", "torch.newer(x)", 'torch.relu(x, "newer")'])
def test_an_operator_without_a_schema_too(call):
    model = ndscript.load(with_method(f"if torch.gt(torch.dim(x), 1):\n  x = torch.neg({call})\nreturn x"))
    assert model(X) is X
    with pytest.raises(ndscript.RunError, match=r"operator (vision::nms|aten::newer|aten::relu for \(Tensor, str\))"):
        model(WEIGHT)


@pytest.mark.parametrize("body", ["return 1", "return (x", "return __torch__.absent(x, )", "return CONSTANTS.c0"])
def test_a_method_is_checked_when_first_needed(body):
    model = ndscript.load(with_method(body))
    for _ in range(2):
        assert model.other() == 1
        with pytest.raises(ndscript.CheckError, match=r"code/__torch__\.py:7"):
            model(X)


@pytest.mark.parametrize(
    ("expression", "last", "old", "new"),
    [
        ("torch.div(x, 2)", 3, np.array([3, -3]), np.float32([3.5, -3.5])),
        ("torch.full([1], 2)", 4, np.float32([2]), np.array([2])),
        ("torch.len(torch.linspace(0, 1)) + x", 7, np.array([107, 93]), None),
        ("torch.len(torch.logspace(0, 1, None)) + x", 8, np.array([107, 93]), None),
    ],
)
def test_old_versions_keep_their_meaning_even_through_saving(expression, last, old, new):
    before, since = (ndscript.load(with_method(f"return {expression}", version=last + step)) for step in (0, 1))
    assert_array_equal(ndscript.load(saved(before))(np.array([7, -7])), old, strict=True)
    if new is None:
        with pytest.raises(ndscript.RunError):
            since(X)
    else:
        assert_array_equal(since(np.array([7, -7])), new, strict=True)


def test_old_files_spell_things_differently():
    body = '_0 = torch.find("\\303\\251b", "b", 0, -1)\nreturn torch.add(x, torch.add(_0, ops.prim.Int(1.5)))'
    code = zipfile.ZipFile(with_method(body)).read("model/code/__torch__.py")
    file = with_method(records={"code/__torch__.py": b"op_version_set = 1\nimport __torch__\n" + code})
    assert ndscript.load(file)(X).tolist() == [3, 3]


@pytest.mark.parametrize(("call", "expected"), old_builtins.CALLS.items(), ids=old_builtins.CALLS)
def test_built_ins_of_early_versions(call, expected):
    model = ndscript.load(with_method(f"return {call}", version=2))
    assert model.__archive__.session.missing_operators() == []
    if expected is None:
        with pytest.raises(ndscript.RunError):
            model(old_builtins.X)
    else:
        assert_allclose(model(old_builtins.X), expected, rtol=1e-5, strict=True)


@pytest.mark.parametrize("declared", ["List[List[int]]", "Any"])
def test_rows_that_are_one_list(declared):
    rows = b"](](" + b"K\1" * 1000 + b"eq\0" + b"h\0" * 2000 + b"e"
    model = ndscript.load(with_method(weight=rows, declared=declared))
    for each in (model, ndscript.load(saved(model))):
        assert (len(each.weight), each.weight[0]) == (2001, [1] * 1000)
        assert each.weight[0] is each.weight[-1]


def test_rows_that_lie_in_one_storage():
    rows = b"](" + b"".join(tensor(4002, 2 * row, (2,), (1,)) for row in range(2001)) + b"e"
    content = np.arange(4002, dtype=np.float32).tobytes()
    model = ndscript.load(with_method(weight=rows, declared="List[Tensor]", records={"data/0": content}))
    assert model.weight[-1].tolist() == [4000, 4001]
    assert model.weight[0].base is model.weight[-1].base


def test_a_big_endian_file():
    file = with_method(records={"byteorder": "big", "data/0": WEIGHT.astype(">f4").tobytes()})
    assert_array_equal(ndscript.load(file).weight, WEIGHT, strict=True)


def test_quantised_layers_give_what_torch_gave():
    model = ndscript.load(DATA / "quantised.pt")
    rows = np.linspace(-2, 3, 24, dtype=np.float32).reshape(2, 12)
    for each in (model, ndscript.load(saved(model))):
        assert_allclose(each(rows), QUANTISED, rtol=1e-5)
    weight, _ = model[0]._packed_params._weight_bias()
    assert weight.dequantize().shape == (20, 12)
    with pytest.raises(NotImplementedError, match="dequantize"):
        weight + 1


def test_weights_are_held_once():
    count = 4_000_000
    file = with_method(weight=tensor(count, 0, (count,), (1,)), records={"data/0": bytes(4 * count)})
    ndscript.load(with_method())
    tracemalloc.start()
    try:
        model = ndscript.load(file)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert model.weight.nbytes < peak < 1.3 * model.weight.nbytes


def test_custom_operators_and_classes_come_from_libraries():
    audio = ndscript.Library("audio")

    @audio.operator("gain(Tensor x, float factor=2.0) -> Tensor")
    def gain(x, factor):
        return x * factor

    @audio.custom_class
    class Counter:
        def __init__(self, start: int) -> None:
            self.count = start

        def step(self) -> int:
            self.count += 1
            return self.count

        def __getstate__(self):
            return self.count, "counter"

        def __setstate__(self, state):
            self.count = state[0]

    name = "__torch__.torch.classes.audio.Counter"
    body = f"_0 = {name}.__new__({name})\n_1 = (_0).__init__(10, )\n_2 = (self.weight).step() + (_0).step()"
    pickled = b"c__torch__.torch.classes.audio\nCounter\n)\x81K\x05" + text("counter") + b"\x86b"
    file = with_method(f"{body}\nreturn ops.audio.gain(x) + _2", weight=pickled, declared=name)
    model = ndscript.load(file, libraries=[audio])
    assert model(X).tolist() == [19, 19]
    assert ndscript.load(saved(model), libraries=[audio])(X).tolist() == [20, 20]
    with pytest.raises(ndscript.ArchiveError, match=r"torch\.classes\.audio\.Counter.*libraries="):
        ndscript.load(saved(model))


def test_methods_with_the_same_text_each_keep_their_class_and_their_file():
    part = "class Part(Module):\n  held : {}\n  def forward(self: __torch__.{}.Part,\n    at: int) -> str:\n"
    part += "    return str(self.held[at])\n"
    root = 'class Model(Module):\n  __annotations__["0"] = __torch__.a.Part\n  b : __torch__.longer.Part\n'
    first = b"c__torch__.a\nPart\n)\x81}(" + text("held") + b"](K\x07eub"
    second = b"c__torch__.longer\nPart\n)\x81}(" + text("held") + b"](" + text("x") + b"eub"
    records = {
        "code/__torch__.py": root,
        "code/__torch__/a.py": part.format("List[int]", "a"),
        "code/__torch__/longer.py": part.format("List[str]", "longer"),
        "data.pkl": b"\x80\x02c__torch__\nModel\n)\x81}(" + text("0") + first + text("b") + second + b"ub.",
    }
    model = ndscript.load(with_method(records=records))
    assert (getattr(model, "0")(0), model.b(0)) == ("7", "x")
    with pytest.raises(ndscript.RunError, match=r"longer\.py\D+5"):
        model.b(1)
