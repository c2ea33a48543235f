"""Files that are no archives, or are damaged. Each gets an `ArchiveError` that says what is wrong."""

import io
import pickle
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ndscript
from tests.archives.building import DATA, WEIGHT, tensor, text, with_method, zipped

FILES = {
    "is empty": b"",
    "git lfs pull": b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n",
    "web page": b"<!doctype html>",
    "safetensors": b'\x10\0\0\0\0\0\0\0{"a":{}}',
    "checkpoint from torch.save": zipped({"a/data.pkl": "", "a/version": "3"}),
    "a pickle, perhaps from torch.save": pickle.dumps({}),
    "torch.package": zipped({"a/.data/extern_modules": "", "a/model/data.pkl": ""}),
    "without a program": zipped({"a/archive_format": "pt2"}),
    "AOTInductor package.*torch.export.save": zipped({"a/archive_format": "pt2", "a/data/aotinductor/model/a.so": ""}),
    "flatbuffer for PyTorch Mobile.*torch.jit.save": b"\x20\0\0\0PTMF",
    "ExecuTorch.*torch.export.save": b"\x20\0\0\0ET12",
    "PyTorch 1.2": zipped({"a/model.json": "{}", "a/code/a.py": ""}),
    "a zip file, but not": zipped({"weight.npy": ""}),
    "cut short": with_method().getvalue()[:-40],
    "version 11": with_method(version=11),
    "no version": with_method(version="x"),
    "no record `data/0`": with_method(records={"data/0": None}),
    "no record `constants.pkl`": with_method(records={"constants.pkl": None}),
    "does not define": with_method(records={"code/__torch__.py": None}),
    "leads out": with_method(records={"../x": ""}),
    "has 20 bytes, where 24": with_method(records={"data/0": bytes(20)}),
    "needs 7 elements": with_method(weight=tensor(offset=1)),
    "needs 9 elements": with_method(weight=tensor(strides=(6, 1))),
    "that none can have": with_method(weight=tensor(strides=(-3, 1))),
    "more elements than can be counted": with_method(weight=tensor(sizes=(2**40, 2**40), strides=(0, 0))),
    "float8_e5m2": with_method(weight=tensor(kind="Float8_e5m2")),
    "`os.getcwd`, which no archive needs": with_method(weight=b"cos\ngetcwd\n)R"),
    "`Model.weight` is not the `Tensor`": with_method(weight=text("a")),
    "is not the `List\\[int\\]`": with_method(weight=b"](" + text("a") + b"e", declared="List[int]"),
    "is not the `Optional\\[int\\]`": with_method(weight=b"\x88", declared="Optional[int]"),
    "a value of no script": with_method(weight=b"ctorch\nFloatStorage\n", declared="Any"),
    "is not the `Tuple\\[int\\]`": with_method(weight=b"ctorch\nFloatStorage\n", declared="Tuple[int]"),
    "tensors for keys": with_method(weight=b"}(" + tensor() + b"Nu", declared="Any"),
    "contains itself": with_method(weight=b"]q\0h\0a", declared="Any"),
    "nested more than": with_method(weight=b"N" + b"\x85" * 300, declared="Any"),
    "far more than the pickle": with_method(weight=b"N" + b"q\0h\0\x86" * 60, declared="Any"),
    "stand for far more": with_method(weight=b"]" + b"q\0](h\0h\0e\x86" * 40, declared="Any"),
    "past a limit": with_method(weight=b"](](" + b"K\0" * 20_000 + b"eq\0" + b"h\0" * 20_000 + b"e", declared="Any"),
    "`Foo` is not defined": with_method(declared="Foo"),
    "lacks its attribute `weight`": with_method(records={"data.pkl": b"c__torch__\nModel\n)\x81}b."}),
    "holds no module": with_method(records={"data.pkl": b"N."}),
}


@pytest.mark.parametrize("cause", FILES)
def test_the_cause_is_named(cause, tmp_path):
    content = FILES[cause]
    (path := tmp_path / "model.pt").write_bytes(content if isinstance(content, bytes) else content.getvalue())
    with pytest.raises(ndscript.ArchiveError, match=rf"cannot load .*model\.pt: .*{cause}"):
        ndscript.load(path)


def test_what_is_no_file(tmp_path):
    closed = io.BytesIO()
    closed.close()
    (tmp_path / "a.pt").write_bytes(with_method().getvalue())
    with open(tmp_path / "a.pt", encoding="utf-8") as as_text:
        for given_file in (tmp_path, tmp_path / "absent.pt", 3, b"PK", closed, as_text, "a\0b"):
            with pytest.raises(ndscript.ArchiveError):
                ndscript.load(given_file)


def test_a_flipped_bit_in_the_weights_is_noticed():
    ndscript.save(ndscript.load(with_method()), file := io.BytesIO())
    with pytest.raises(ndscript.ArchiveError, match="CRC"):
        ndscript.load(io.BytesIO(file.getvalue().replace(WEIGHT.tobytes(), (WEIGHT + 1).tobytes())))


def test_memory_bounds_what_a_file_inflates_to():
    file = with_method(weight=tensor(count=10**6), records={"data/0": bytes(4 * 10**6)})
    assert ndscript.load(file, ndscript.Limits(memory=8 * 10**6)).weight.shape == (2, 3)
    with pytest.raises(ndscript.ArchiveError, match=r"`data/0`.*limit of 2,000,000 bytes"):
        ndscript.load(file, ndscript.Limits(memory=2 * 10**6))


with zipfile.ZipFile(DATA / "features.pt") as _whole:
    MEMBERS = {name: _whole.read(name) for name in _whole.namelist()}
TEXTS = [name for name in MEMBERS if name.endswith((".pkl", "archive_models.py", "__torch__.py"))]


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(TEXTS), st.randoms(use_true_random=True))
def test_damage_gives_only_our_errors(name, random):
    content = bytearray(MEMBERS[name])
    content[random.randrange(len(content))] = random.choice([random.randrange(256), random.choice(content)])
    try:
        model = ndscript.load(zipped(MEMBERS | {name: bytes(content)}))
        model(np.float32([1, 1]))
        ndscript.save(model, io.BytesIO())
    except ndscript.Error as error:
        assert str(error)
