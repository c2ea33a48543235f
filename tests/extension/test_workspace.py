import numpy as np
import pytest

import ndscript
from ndscript import OperatorDef, State, Tensor, TensorView


@pytest.fixture
def workspace(library):
    @library.operator
    def total(x: Tensor, seen: State[list], scale: float = 1.0) -> Tensor:
        seen.append(x)
        return sum(seen) * scale

    @library.operator(shape=lambda x: x)
    def positives(x: Tensor, *, out: TensorView) -> None:
        out.shape = x[x > 0].shape
        out.mutable_data()[...] = x[x > 0]

    library.operator("twice(Tensor x, Tensor(a!) out) -> ()")(lambda x, out: np.copyto(out, 2 * x))
    library.operator("pick(Tensor[] xs, int[] at) -> Tensor")(lambda xs, at: xs[at[0]])
    library.operator("fail(Tensor x) -> (Tensor, Tensor)")(lambda x: (x, 1 // 0))
    library.alias("Total", "total")
    made = ndscript.Workspace(libraries=[library])
    made.update(x=np.float32([3, -1, 2]), y=np.float32([1, 1, 1]), grid=np.ones((1, 1, 2, 2), np.float32))
    return made


def contents(workspace):
    return {name: tensor.tolist() for name, tensor in workspace.items()}


@pytest.mark.parametrize(
    ("name", "inputs", "arguments", "expected", "counts"),
    [
        *((name, "x", {"scale": 2}, {"z": [6, -2, 4]}, (1, 1, 1)) for name in ("lab::total", "lab.total", "Total")),
        *((name, "x y", {}, {"z": [4, 0, 3]}, (2, 1, 1)) for name in ("add", "aten::add", "add.Tensor")),
        ("add", "x", {"other": 1, "alpha": 2}, {"z": [5, 1, 4]}, (1, 1, 2)),
        ("add.out", "x y", {}, {"z": [4, 0, 3]}, (2, 1, 1)),
        ("mul.out", "x x", {}, {"y": [9, 1, 4]}, (2, 1, 0)),
        ("relu_", "x", {}, {"x": [3, 0, 2]}, (1, 1, 0)),
        ("cat", "x y x", {}, {"z": [3, -1, 2, 1, 1, 1, 3, -1, 2]}, (None, 1, 1)),
        ("sort", "x", {}, {"z": [-1, 2, 3], "at": [1, 2, 0]}, (1, 2, 2)),
        ("max", "x", {"dim": 0}, {"z": 3, "at": 0}, (1, 2, 2)),
        ("split", "x", {"split_size": 2}, {"a": [3, -1], "b": [2]}, (1, None, 2)),
        ("conv2d", "grid grid", {"stride": 2}, {"z": [[[[4]]]]}, (3, 1, 4)),
        ("zeros", "", {"size": [2], "dtype": np.int64}, {"z": [0, 0]}, (0, 1, 5)),
        ("randint", "", {"high": 1, "size": (2,)}, {"z": [0, 0]}, (0, 1, 6)),
        ("size", "grid", {}, {"z": [1, 1, 2, 2]}, (1, 1, 0)),
        ("lab::pick", "x y", {"at": [1]}, {"z": [1, 1, 1]}, (None, 1, 1)),
        ("lab::positives", "x", {}, {"z": [3, 2]}, (1, 1, 0)),
        ("lab::twice", "x", {}, {"y": [6, -2, 4]}, (1, 1, 0)),
    ],
)
def test_any_operator_runs_by_definition(workspace, name, inputs, arguments, expected, counts):
    before = contents(workspace)
    step = workspace.create(OperatorDef(name, inputs.split(), list(expected), arguments))
    assert (step.num_inputs, step.num_outputs, step.num_parameters) == counts
    assert contents(workspace) == before
    step.run()
    assert contents(workspace) == before | expected


@pytest.mark.parametrize(
    ("definition", "cause"),
    [
        (OperatorDef("lab::totl", ["x"], ["z"]), "no operator `lab::totl`; did you mean `lab::total`"),
        (OperatorDef("lab::total", ["x", "y"], ["z"]), "takes 1 input, but is given 2"),
        (OperatorDef("add", ["x", "y", "x"], ["z"]), "takes 2 inputs, but is given 3"),
        (OperatorDef("conv2d", ["x"], ["z"]), "takes 2 to 3 inputs, but is given 1"),
        (OperatorDef("lab::total", ["x"], []), "has 1 output, but is given 0"),
        (OperatorDef("sort", ["x"], ["z", "z"]), "output `z` twice"),
        (OperatorDef("lab::total", "x", ["z"]), "must be a list of names"),
        (OperatorDef("lab::total", [""], ["z"]), "needs a name"),
        (OperatorDef("lab::total", ["x"], ["z"], {"scael": 1}), "no parameter `scael`; it has `scale`"),
        (OperatorDef("lab::total", ["x"], ["z"], {"scale": "1"}), "`scale` of `lab::total` must be `float`"),
        (OperatorDef("topk", ["x"], ["a", "b"]), "missing its parameter `k`"),
        ("add", "OperatorDef"),
    ],
)
def test_a_wrong_definition_is_refused_at_creation(workspace, definition, cause):
    with pytest.raises(ndscript.Error, match=cause):
        workspace.create(definition)


@pytest.mark.parametrize(
    ("definition", "cause"),
    [
        (OperatorDef("add", ["x", "nothing"], ["y"]), "no tensor `nothing`"),
        (OperatorDef("lab::twice", ["x"], ["z"]), "no tensor `z`"),
        (OperatorDef("split", ["x"], ["x", "y"], {"split_size": 1}), "made 3 tensors, but is given 2 outputs"),
        (OperatorDef("mm", ["x", "y"], ["y"]), "`aten::mm` failed"),
        (OperatorDef("lab::fail", ["x"], ["y", "z"]), "`lab::fail` failed: ZeroDivisionError"),
    ],
)
def test_a_failed_run_leaves_the_workspace_as_it_was(workspace, definition, cause):
    before, step = contents(workspace), workspace.create(definition)
    with pytest.raises(ndscript.RunError, match=cause) as raised:
        step.run()
    assert contents(workspace) == before
    assert isinstance(raised.value.__cause__, ZeroDivisionError) == (definition.name == "lab::fail")


def test_each_step_keeps_its_own_state(workspace):
    one, other = (workspace.create(OperatorDef("lab::total", ["y"], [name])) for name in "ab")
    one.run(), one.run(), other.run()
    assert (workspace["a"][0], workspace["b"][0]) == (2, 1)


def test_parameters_are_read_once(workspace):
    arguments = {"at": [1]}
    step = workspace.create(OperatorDef("lab::pick", ["x", "y"], ["z"], arguments))
    arguments["at"][0] = "a"
    step.run()
    assert workspace["z"] is workspace["y"]


def test_a_shrunk_output_has_its_room_again(workspace):
    step = workspace.create(OperatorDef("lab::positives", ["x"], ["z"]))
    for values, expected in (([1, -1, -1], [1]), ([1, 2, 3], [1, 2, 3]), ([4, 5, 0, 7], [4, 5, 7])):
        workspace["x"] = np.float32(values)
        step.run()
        assert workspace["z"].tolist() == expected


def test_a_second_name_belongs_to_one_workspace(workspace):
    workspace.alias("Add", "aten::add")
    workspace.create(OperatorDef("Add", ["y", "y"], ["z"])).run()
    assert workspace["z"].tolist() == [2, 2, 2]
    assert (workspace.layout("Add").num_inputs, workspace.layout("conv2d").min_inputs) == (2, 2)
    for alias, operator in (("Add", "mul"), ("mul", "add"), ("Other", "nothing")):
        with pytest.raises(ndscript.Error):
            workspace.alias(alias, operator)
    for name in ("Add", "Total", "lab::total"):
        with pytest.raises(ndscript.Error, match="no operator"):
            ndscript.Workspace().layout(name)


def test_a_workspace_holds_tensors_only(workspace):
    with pytest.raises(ndscript.Error, match="must be `Tensor`"):
        workspace["z"] = "text"
    del workspace["x"]
    assert "x" not in workspace
    with pytest.raises(ndscript.Error, match="no tensor `x`"):
        workspace["x"]
