"""Saving. That torch runs the same files is tested in `tests/conformance/test_archives.py`."""

import contextlib
import io
import os

import numpy as np
import pytest

import ndscript
from tests.archives.building import DATA, WEIGHT, saved, with_method
from tests.language.harness import assert_same, cases, expected_value


@pytest.mark.parametrize("case", [c for c in cases() if c.result and c.functions], ids=lambda case: case.title)
@pytest.mark.filterwarnings("ignore")
def test_a_language_case_is_refused_or_keeps_its_meaning(case):
    try:
        file = saved(ndscript.compile(case.source, functions=["main"]).main)
    except ndscript.ArchiveError as error:
        assert "TorchScript cannot express" in str(error)
        return
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        assert_same(ndscript.load(file)(), expected_value(case.result))
    assert printed.getvalue() == case.output


SCRIPT = """
import torch.nn.functional as F

class Best(NamedTuple):
    index: int
    label: str

def best(x: Tensor, labels: List[str] = ["é", "b"], *, floor: Optional[float] = None) -> Optional[Best]:
    scores = F.softmax(F.pad(x, [0, 1])[:-1], dim=0)
    for index, label in enumerate(labels):
        if all(scores[index] >= other for other in scores) and (floor is None or float(scores[index]) > floor):
            return Best(index, f"{label}!")
    return None
"""


@pytest.mark.parametrize("file", [None, DATA / "saved_by_0.1.0_function.pt"])
def test_a_function_keeps_its_names_and_defaults(file):
    best = ndscript.load(file or saved(ndscript.compile(SCRIPT).best))
    assert best(np.float32([2, 1])).label == "é!"
    assert best(x=np.float32([1, 2]), labels=["c", "d"]) == (1, "d!")
    assert best(np.float32([1, 2]), floor=0.9) is None


def test_a_module_that_version_0_1_0_saved():
    model = ndscript.load(DATA / "saved_by_0.1.0_module.pt")
    assert (model.level.tolist(), model(np.float32([2, 2])).tolist()) == ([1], [1.5])
    assert model.extra_files == {"unit.txt": b"volt"}


@pytest.mark.parametrize(
    ("what", "body"),
    [
        ("recursion: `f` calls itself", "return f(n - 1) if n else 0"),
        ("`try`", "try: return 1 // n\n    except ZeroDivisionError: return 0"),
        (r"`Set\[int\]`", "return len({n})"),
        ("a function as a value|`key=`", "return max([1, n], key=lambda k: -k)"),
        ("format", "return len(f'{n:4d}')"),
        ("`isqrt` of \\(int\\): torch has no such operator", "return math.isqrt(n)"),
    ],
)
def test_what_torchscript_cannot_express_is_refused_before_anything_is_written(what, body, tmp_path):
    function = ndscript.compile(f"def f(n: int) -> int:\n    {body}\n", "a.py").f
    with pytest.raises(ndscript.ArchiveError, match=rf"cannot express .*({what}).*\(at a\.py:\d\)"):
        ndscript.save(function, tmp_path / "f.pt")
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize(
    "view",
    [
        lambda whole: whole[1:, ::2],
        lambda whole: whole.T,
        lambda whole: whole[::-1],
        lambda whole: whole[1, 1, ...],
        lambda whole: whole[:0],
        lambda whole: np.asfortranarray(whole)[1:],
        lambda whole: np.broadcast_to(whole[0], (3, 4)),
        lambda whole: np.lib.stride_tricks.sliding_window_view(whole[0], 2),
        lambda whole: whole.view(np.int16)[:, 1:],
        lambda whole: whole.astype(np.complex64).imag,
        lambda whole: np.zeros(3, "i1, f4")["f1"],
    ],
)
def test_any_array_of_the_host_is_saved(view):
    model = ndscript.load(with_method())
    model.weight = weight = view(np.arange(12, dtype=np.float32).reshape(3, 4))
    np.testing.assert_array_equal(ndscript.load(saved(model)).weight, weight, strict=True)


def test_state_that_an_archive_cannot_hold_is_refused():
    model = ndscript.load(DATA / "features.pt")
    model.block = model.pool[::-1]
    with pytest.raises(ndscript.ArchiveError, match="`pool` and `block` share memory"):
        saved(model)
    model.block = WEIGHT
    model.history.append("text")
    with pytest.raises(ndscript.ArchiveError, match=r"`history` is no longer the `List\[Pair\]`"):
        saved(model)
    with pytest.raises(ndscript.ArchiveError, match="extra file"):
        saved(model.linear, extra_files={"../a": ""})


def test_a_submodule_is_saved_by_itself_and_always_alike():
    linear = ndscript.load(DATA / "features.pt").linear
    assert ndscript.load(saved(linear))(np.float32([1, 0])).tolist() == [1.5, 3.5]
    assert saved(linear).getvalue() == saved(linear).getvalue()


def test_the_file_is_replaced_whole_or_not_at_all(tmp_path, monkeypatch):
    (path := tmp_path / "model.pt").write_bytes(with_method().getvalue())
    path.chmod(0o600)
    (link := tmp_path / "link.pt").symlink_to(path)
    model = ndscript.load(link)
    model.weight[0, 0] = 9
    ndscript.save(model, link)
    assert (ndscript.load(path).weight[0, 0], path.stat().st_mode & 0o777, link.is_symlink()) == (9, 0o600, True)

    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    model.weight[0, 0] = 10
    with pytest.raises(ndscript.ArchiveError, match="No space left"):
        ndscript.save(model, path)
    assert (ndscript.load(path).weight[0, 0], sorted(os.listdir(tmp_path))) == (9, ["link.pt", "model.pt"])
