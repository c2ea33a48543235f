"""Archives made by hand, so that a test can say just what is in one."""

import io
import json
import struct
import zipfile
from pathlib import Path

import numpy as np

import ndscript

DATA = Path(__file__).with_name("data")
WEIGHT = np.arange(6, dtype=np.float32).reshape(2, 3)
CODE = """class Model(Module):
  __parameters__ = ["weight", ]
  __buffers__ = []
  weight : {declared}
  def forward(self: __torch__.Model,
    x: Tensor) -> Tensor:
    {body}
  def other(self: __torch__.Model) -> int:
    return 1
"""


def text(value):
    return b"X" + struct.pack("<I", len(value.encode())) + value.encode()


def numbers(*values):
    return b"".join(b"\x8a\x08" + struct.pack("<q", value) for value in values)


def tensor(count=6, offset=0, sizes=(2, 3), strides=(3, 1), key="0", device="cpu", kind="Float"):
    storage = b"(" + text("storage") + f"ctorch\n{kind}Storage\n".encode() + text(key) + text(device) + numbers(count)
    layout = numbers(offset) + b"(" + numbers(*sizes) + b"t(" + numbers(*strides) + b"t"
    return b"ctorch._utils\n_rebuild_tensor_v2\n(" + storage + b"tQ" + layout + b"\x89ccollections\nOrderedDict\n)RtR"


def with_method(body="return torch.mul(x, self.weight)", *, version=10, weight=None, declared="Tensor", records=()):
    """`weight` is the pickle of the one attribute. Among `records`, None leaves one out."""
    state = b"}(" + text("weight") + (weight or tensor()) + b"u"
    contents = {
        "code/__torch__.py": CODE.format(body=body.replace("\n", "\n    "), declared=declared),
        "data.pkl": b"\x80\x02c__torch__\nModel\n)\x81" + state + b"b.",
        "data/0": WEIGHT.tobytes(),
        "constants.pkl": b"\x80\x02).",
        "version": f"{version}\n",
    }
    return zipped({f"model/{name}": content for name, content in (contents | dict(records)).items()})


def zipped(members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            if content is not None:
                archive.writestr(name, content)
    file.seek(0)
    return file


def saved(model, **options):
    ndscript.save(model, file := io.BytesIO(), **options)
    file.seek(0)
    return file


def safetensors(arrays, **changes):
    """`changes` replace fields of the first tensor's entry."""
    header, data = {}, b""
    for name, array in arrays.items():
        dtype = {"float32": "F32", "float16": "F16", "int64": "I64", "bool": "BOOL"}[array.dtype.name]
        entry = {"dtype": dtype, "shape": array.shape, "data_offsets": [len(data), len(data) + array.nbytes]}
        header[name], data = entry if header else entry | changes, data + array.tobytes()
    encoded = json.dumps({"__metadata__": {"format": "pt"}, **header}).encode()
    return struct.pack("<Q", len(encoded)) + encoded + data


def checkpoint(pickled, storage=WEIGHT):
    """A zip as torch.save writes it."""
    return zipped({"c/data.pkl": b"\x80\x02" + pickled + b".", "c/data/0": storage.tobytes()}).read()


def mapping(**pickles):
    return b"}(" + b"".join(text(name) + pickled for name, pickled in pickles.items()) + b"u"
