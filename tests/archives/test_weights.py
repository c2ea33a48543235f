"""`load_weights` and `load_state_dict`. tests/conformance/test_weights.py has the files that torch itself writes."""

import argparse
import io
import json
import os
import pickle
import random
import struct
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ndscript
from tests.archives.building import WEIGHT, checkpoint, mapping, numbers, safetensors, tensor, text, with_method

SMOOTHER = Path(__file__).parents[2] / "examples" / "smoother.pt"
ARRAYS = {"w": WEIGHT, "mask": np.array([True, False]), "count": np.array(7), "none": np.empty((0, 2), np.float16)}


def older(pickled, storage=WEIGHT):
    """The layout before torch 1.6, whose storages have one more field."""
    opening = b"".join(pickle.dumps(value, 2) for value in (0x1950A86A20F9469CFC6C, 1001, {}))
    value = b"\x80\x02" + pickled.replace(b"tQ", b"NtQ") + b"."
    return opening + value + pickle.dumps(["0"], 2) + struct.pack("<q", storage.size) + storage.tobytes()


def loaded(content, **options):
    return ndscript.load_weights(io.BytesIO(content), **options)


NESTED = mapping(epoch=numbers(3), model=mapping(w=tensor(), row=tensor(offset=3, sizes=[3], strides=[1])))
FILES = {"zip": checkpoint(NESTED), "older": older(NESTED), "safetensors": safetensors(ARRAYS)}


def test_safetensors():
    found = loaded(FILES["safetensors"])
    assert list(found) == list(ARRAYS)
    for name, array in ARRAYS.items():
        assert_array_equal(found[name], array, strict=True)


@pytest.mark.parametrize("kind", ["zip", "older"])
def test_a_checkpoint_keeps_its_nesting_and_its_sharing(kind):
    found = loaded(FILES[kind])
    found["model"]["row"][:] = 9
    assert (found["epoch"], found["model"]["w"].tolist()) == (3, [[0, 1, 2], [9, 9, 9]])


def test_bfloat16_is_widened_without_its_extra(tmp_path):
    bits = (np.float32([1.5, -2e38]).view(np.uint32) >> 16).astype(np.uint16)
    (tmp_path / "a").write_bytes(safetensors({"w": bits.view(np.float16)}, dtype="BF16"))
    (tmp_path / "b").write_bytes(checkpoint(mapping(w=tensor(2, 0, [2], [1], kind="BFloat16")), bits))
    program = "import sys; sys.modules['ml_dtypes'] = None; import ndscript\n"
    program += "for path in sys.argv[1:]: print(repr(ndscript.load_weights(path)['w']))"
    shown = subprocess.check_output([sys.executable, "-c", program, tmp_path / "a", tmp_path / "b"], text=True)
    assert shown.splitlines() == [repr((bits.astype(np.uint32) << 16).view(np.float32))] * 2


@pytest.fixture
def shards(tmp_path):
    (tmp_path / "m-1-of-2.safetensors").write_bytes(safetensors({"a": WEIGHT}))
    (tmp_path / "m-2-of-2.safetensors").write_bytes(checkpoint(mapping(b=tensor())))
    return tmp_path


def index(folder, **places):
    path = folder / "model.safetensors.index.json"
    path.write_text(json.dumps({"weight_map": {"a": "m-1-of-2.safetensors", "b": "m-2-of-2.safetensors", **places}}))
    return path


def test_shards_by_folder_or_index(shards):
    assert list(ndscript.load_weights(shards)) == ["a", "b"]
    (shards / "other.safetensors").write_bytes(safetensors({"a": WEIGHT}))
    with pytest.raises(ndscript.ArchiveError, match=r"`a` is in other\.safetensors and in another"):
        ndscript.load_weights(shards)
    assert list(ndscript.load_weights(index(shards))) == list(ndscript.load_weights(shards)) == ["a", "b"]


@pytest.mark.parametrize(
    ("shard", "cause"),
    [("../up", "leads out"), ("/top", "leads out"), ("absent", "is missing"), ("m-1-of-2.safetensors", "lacks `c`")],
)
def test_a_wrong_index(shards, shard, cause):
    with pytest.raises(ndscript.ArchiveError, match=cause):
        ndscript.load_weights(index(shards, c=shard))


def test_a_folder_that_lacks_weights(shards):
    for name, cause in [("m-1-of-2", "only 1 of 2 shards"), ("m-2-of-2", "no safetensors")]:
        (shards / f"{name}.safetensors").unlink()
        with pytest.raises(ndscript.ArchiveError, match=cause):
            ndscript.load_weights(shards)


REFUSED = {
    "it is empty": b"",
    "Git LFS": b"version https://git-lfs.github.com/spec/v1\n",
    "neither from torch.save nor safetensors": b"some text",
    "no index of shards": b'{"layers": 2}',
    "not one from torch.save": pickle.dumps({"a": 1}),
    "torch.jit.save": with_method().read(),
    "cut short": FILES["safetensors"][:-1],
    "bytes after": FILES["safetensors"] + b"\0",
    "does not take 24 bytes": safetensors(ARRAYS, shape=[1 << 40]),
    "does not start where": safetensors(ARRAYS, data_offsets=[1, 25]),
    "dtype F4": safetensors(ARRAYS, dtype="F4"),
    "needs 7 elements": checkpoint(tensor(offset=1)),
    "more bytes than it has": older(tensor(count=1 << 40)),
    "contains itself": checkpoint(b"]q\0h\0a"),
    "far more than": checkpoint(b")" + b"q\0h\0\x86" * 60),
    "a function or a class": checkpoint(b"ccollections\nOrderedDict\n"),
    "other than numbers": checkpoint(pickle.dumps(np.array([None]), 2)[2:-1]),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_refusals(cause):
    with pytest.raises(ndscript.ArchiveError, match=cause):
        loaded(REFUSED[cause])


@pytest.mark.parametrize("wrap", [checkpoint, older, lambda pickled: b"\x80\x02" + pickled + b"."])
def test_no_code_runs(wrap, tmp_path):
    with pytest.raises(ndscript.ArchiveError, match=r"`os\.mkdir`, which is not allowed"):
        loaded(wrap(b"cos\nmkdir\n" + text(str(tmp_path / "ran")) + b"\x85R"))
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize("kind", FILES)
def test_damage_is_an_archive_error(kind):
    whole, chance = FILES[kind], random.Random(0)
    for length in range(len(whole)):
        with pytest.raises(ndscript.ArchiveError):
            loaded(whole[:length])
    for _ in range(500):
        changed = bytearray(whole)
        changed[chance.randrange(len(whole))] = chance.randrange(256)
        try:
            assert isinstance(loaded(changed), dict | list | tuple)
        except ndscript.ArchiveError as error:
            assert str(error).startswith("cannot load")


@pytest.mark.parametrize("kind", ["zip", "older", "safetensors"])
def test_loading_holds_one_copy_within_the_limit(kind):
    big = np.ones(1 << 22, np.float32)
    pickled = mapping(w=tensor(big.size, 0, [big.size], [1]))
    content = (
        safetensors({"w": big}) if kind == "safetensors" else {"zip": checkpoint, "older": older}[kind](pickled, big)
    )
    with pytest.raises(ndscript.ArchiveError, match="past the limit"):
        loaded(content, limits=ndscript.Limits(memory=big.nbytes // 2))
    tracemalloc.start()
    loaded(content)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.4 * big.nbytes


def test_every_fault_of_a_state_is_listed_and_nothing_changes():
    model = ndscript.load(SMOOTHER)
    state = {"mix.weight": np.float32([[7, 7]]), "mix.bias": np.zeros(2), **{f"spare{n}": 0 for n in range(20)}}
    with pytest.raises(ndscript.ArgumentError, match=r"`level` is missing.*`spare19` is unexpected.*`mix.bias` is"):
        model.load_state_dict(state)
    assert model.mix.weight.tolist() == [[0.5, 0.5]]
    assert model.load_state_dict({"level": [2], "spare": 0}, strict=False) == (["mix.weight", "mix.bias"], ["spare"])


def test_a_model_may_be_given_its_own_arrays():
    model = ndscript.load(SMOOTHER)
    model.load_state_dict({"level": [1], "mix.bias": [2]}, strict=False)
    model.load_state_dict({"level": model.mix.bias, "mix.bias": model.level}, strict=False)
    assert (model.level[0], model.mix.bias[0]) == (2, 1)


@pytest.mark.parametrize(
    ("change", "advice"),
    [
        (lambda state: {"model": state}, "its item 'model'"),
        (lambda state: {f"module.{key}": value for key, value in state.items()}, "prefix 'module.'"),
        (lambda state: state | {"level": "high"}, "no array of numbers"),
    ],
)
def test_the_usual_slips_are_named(change, advice):
    model = ndscript.load(SMOOTHER)
    with pytest.raises(ndscript.ArgumentError, match=advice):
        model.load_state_dict(change(model.state_dict()))


@pytest.mark.parametrize("protocol", [2, 4])
def test_a_namespace_is_a_dict(protocol):
    settings = argparse.Namespace(rate=0.1, sizes=[1, 2], inner=argparse.Namespace())
    content = pickle.dumps({"args": settings, "again": settings}, protocol)
    wanted = {"rate": 0.1, "sizes": [1, 2], "inner": {}}
    assert loaded(checkpoint(content[2:-1])) == {"args": wanted, "again": wanted}
