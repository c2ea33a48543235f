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
    script = source(body, signature, above)
    return ndscript.compile(script, functions=["f"], limits=ndscript.Limits(**limits) if limits else None).f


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


def text(value):
    return pickle.BINUNICODE + len(value).to_bytes(4, "little") + value.encode()


def tally(**limits):
    """A model that adds its argument to `total`, and returns `head`, which is a view of the first two elements."""

    def tensor(length):
        storage = b"(" + text("storage") + b"ctorch\nFloatStorage\n" + text("0") + text("cpu") + b"K\x03tQ"
        view = b"K\x00(K" + bytes([length]) + b"t(K\x01t\x89ccollections\nOrderedDict\n)R"
        return b"ctorch._utils\n_rebuild_tensor_v2\n(" + storage + view + b"tR"

    state = text("total") + tensor(3) + text("head") + tensor(2) + text("training") + pickle.NEWFALSE
    return loaded(_CODE, b"c__torch__\nTally\n)\x81}(" + state + b"ub", limits)


_PARTS = """\
class Whole(Module):
  __parameters__ = []
  __buffers__ = []
  parts : List[__torch__.Part]
class Part:
  x : Tensor
  def __setstate__(self: __torch__.Part, n: int) -> NoneType:
    self.x = torch.zeros([1])
    for _ in range(100):
      self.x = torch.ones([n])
    return None
"""


def parts(count, **limits):
    """A model of `count` objects, each of which takes 101 steps and 40 kB to load."""
    part = b"c__torch__\nPart\n)\x81M" + (10_000).to_bytes(2, "little") + b"b"
    return loaded(_PARTS, b"c__torch__\nWhole\n)\x81}(" + text("parts") + b"](" + part * count + b"eub", limits)


def loaded(code, pickled, limits):
    records = {
        "data.pkl": b"\x80\x02" + pickled + b".",
        "data/0": bytes(12),
        "code/__torch__.py": code,
        "constants.pkl": b"\x80\x02).",
        "version": "3\n",
    }
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, content in records.items():
            archive.writestr(f"tally/{name}", content)
    return ndscript.load(io.BytesIO(file.getvalue()), ndscript.Limits(**limits) if limits else None)
