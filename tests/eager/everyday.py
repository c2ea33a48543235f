"""The programs of `everyday.md` as files, for the tests and for `benchmarks/checkers.py`."""

import re
from pathlib import Path
from typing import NamedTuple

HEADER = """\
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, Dataset, TensorDataset
"""
HELPERS = "import torch\n\n\ndef project(x):\n    return x @ torch.ones(3, 2)\n"


class Program(NamedTuple):
    title: str
    source: str

    def lines(self, mark="error|missed"):
        return {number for number, line in enumerate(self.source.splitlines(), 1) if re.search(f"# ({mark})$", line)}

    def write(self, folder, name="program.py"):
        (folder / "helpers.py").write_text(HELPERS, "utf-8")
        (folder / name).write_text(self.source, "utf-8")
        return folder / name


_TEXT = Path(__file__).with_suffix(".md").read_text("utf-8")
PROGRAMS = [
    Program(title, HEADER + text)
    for title, text in re.findall(r"^## (.*?)\n+```python\n(.*?)^```$", _TEXT, re.S | re.M)
]
