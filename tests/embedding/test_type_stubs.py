"""mypy, and pyright where it is installed, take the examples and the manual's decorated scripts."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import ndscript
from tools.type_stubs import stubs

ROOT = Path(__file__).parents[2]
TYPINGS = ROOT / "ndscript" / "typings"
IMPORTS = "import numpy as np\nimport ndscript\n"
HOST = """
from typing import TYPE_CHECKING

import numpy as np
import numpy.typing as npt

import ndscript
from ndscript import Tensor

if TYPE_CHECKING:
    import torch


@ndscript.script
def best(x: Tensor, others: list[Tensor], k: int = 1) -> Tensor:
    y = (2 * x[1:] @ x.T).clamp(min=0).view(x.size(0) - 1, -1).softmax(dim=-1).float()
    top, _ = y.max(1)
    for row in -y:
        top += row.abs().sum(axis=0, keepdims=True).unsqueeze(0).numel()
    return torch.cat([top.topk(k).values, *others]).to(x.dtype).masked_fill(top[:1] > 9, 0.0)


def total(array: npt.NDArray[np.float32]) -> float:
    return float(array.sum())


given = np.ones((3, 2), np.float32)
others = [given[0]]
result = best(given, others)
print(round(total(result), 2), result.size + 1, result.astype(int))
print(result.max(0) + 1, result.reshape(-1, order="F"), np.sin(result))
"""
MISTAKES = """
from host import best, given

best(given, []).clmap(0)
best(given, []).softmax(dmi=0)
best(given, [], "1")
"""


def test_the_stubs_are_fresh():
    stale = [path for path, text in stubs().items() if path.read_text(encoding="utf-8") != text]
    assert not stale, "run `make tables`"


def test_a_tensor_is_an_array_at_run_time(tmp_path):
    assert ndscript.Tensor is np.ndarray
    (tmp_path / "host.py").write_text(HOST)
    assert run(tmp_path, sys.executable, "host.py").startswith("4.33 4 [2 1 1]")


def run(folder, *command):
    environment = {**os.environ, "PYTHONPATH": str(ROOT), "MYPYPATH": os.pathsep.join([str(TYPINGS), str(ROOT)])}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    return done.stdout + done.stderr


def by_mypy(folder):
    settings = "[mypy]\ncheck_untyped_defs = true\nfollow_imports = silent\n[mypy-dask.*]\nfollow_imports = skip\n"
    (folder / "mypy.ini").write_text(settings)
    found = run(folder, sys.executable, "-m", "mypy", "--disable-error-code=import-not-found", ".")
    return re.findall(r"^(?:.*/)?(\w+)\.py:(\d+): error", found, re.MULTILINE), found


def by_pyright(folder):
    settings = {"stubPath": str(TYPINGS), "extraPaths": [str(ROOT)], "reportMissingImports": False}
    (folder / "pyrightconfig.json").write_text(json.dumps(settings))
    found = run(folder, "pyright", "--pythonpath", sys.executable)
    return re.findall(r"(\w+)\.py:(\d+):\d+ - error", found), found


@pytest.mark.parametrize("check", [by_mypy, by_pyright])
def test_a_checker_finds_only_the_mistakes(tmp_path, check):
    if check is by_pyright and not shutil.which("pyright"):
        pytest.skip("pyright is not installed")
    for example in ROOT.glob("examples/**/*.py"):
        if example.name != "faulty.py":
            shutil.copy(example, tmp_path)
    pages = "".join(page.read_text(encoding="utf-8") for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
    blocks = re.findall(r"^```python\n(.*?)^```", pages, re.MULTILINE | re.DOTALL)
    for number, block in enumerate(block for block in blocks if "@ndscript.script" in block):
        (tmp_path / f"manual_{number}.py").write_text(IMPORTS + block, encoding="utf-8")
    (tmp_path / "host.py").write_text(HOST)
    (tmp_path / "mistakes.py").write_text(MISTAKES)
    places, report = check(tmp_path)
    assert set(places) == {("mistakes", line) for line in "456"}, report
