"""Small scripts, built from their parts."""

import io
import pickle
import textwrap
import zipfile

import ndscript

MB = 1 << 20
HUGE = 10**15


def source(body, signature="(n: int)", above=""):
    """A script that ends with a function `f`. In `body`, `; ` also ends a line."""
    lines = textwrap.indent(body.replace("; ", "\n"), "    ")
    return f"{textwrap.dedent(above)}\n\ndef f{signature}:\n{lines}\n"


def build(body, signature="(n: int)", above="", **limits):
    text = source(body, signature, above)
    return ndscript.compile(text, functions=["f"], limits=ndscript.Limits(**limits) if limits else None).f


COUNT = "i = 0\nwhile i < n:\n    i += 1\nreturn i"

_CODE = """\
class Tally(Module):
  __parameters__ = []
  __buffers__ = ["total", "head", ]
  total : Tensor
  head : Tensor
  training : bool
  def forward(self: __torch__.Tally,
    x: Tensor) -> Tensor:
    _0 = torch.add_(self.total, x)
    while bool(torch.lt(torch.sum(x), 0)):
      pass
    return torch.clone(self.head)
"""


def tally(**limits):
    """A model that adds its argument to `total`, and returns `head`, which is a view of the first two elements."""

    def text(value):
        return pickle.BINUNICODE + len(value).to_bytes(4, "little") + value.encode()

    def tensor(length):
        storage = b"(" + text("storage") + b"ctorch\nFloatStorage\n" + text("0") + text("cpu") + b"K\x03tQ"
        view = b"K\x00(K" + bytes([length]) + b"t(K\x01t\x89ccollections\nOrderedDict\n)R"
        return b"ctorch._utils\n_rebuild_tensor_v2\n(" + storage + view + b"tR"

    state = text("total") + tensor(3) + text("head") + tensor(2) + text("training") + pickle.NEWFALSE
    records = {
        "data.pkl": b"\x80\x02c__torch__\nTally\n)\x81}(" + state + b"ub.",
        "data/0": bytes(12),
        "code/__torch__.py": _CODE,
        "constants.pkl": b"\x80\x02).",
        "version": "3\n",
    }
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, content in records.items():
            archive.writestr(f"tally/{name}", content)
    return ndscript.load(io.BytesIO(file.getvalue()), ndscript.Limits(**limits) if limits else None)
