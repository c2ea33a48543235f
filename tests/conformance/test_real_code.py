"""Code that was not written for us: the installed torch and numpy, read as text."""

import importlib.util
import subprocess
import sys
from pathlib import Path

import pytest
import torch.jit._shape_functions as shape_functions

import ndscript

CALLS = [
    ("broadcast", ([3, 1, 5], [4, 1])),
    ("matmul", ([2, 3, 4], [4, 5])),
    ("conv2d", ([1, 3, 9, 8], [6, 3, 3, 3], [6], [2, 2], [1, 1], [1, 1], 1)),
    ("max_pool2d", ([1, 3, 9, 8], [2, 2], [2, 2], [0, 0], [1, 1], True)),
    ("cat", ([[2, 3], [0], [5, 3]], 0)),
    ("view", ([2, 3, 4], [4, -1])),
    ("slice", ([7, 3], 0, -5, None, 2)),
    ("flatten", ([2, 3, 4], 1, -1)),
    ("topk", ([5, 6], 2, -1)),
]
WITHOUT_TORCH = """
import ast, pathlib, sys
import ndscript

path, calls = pathlib.Path(sys.argv[1]), ast.literal_eval(sys.argv[2])
unit = ndscript.compile(path.read_text(encoding="utf-8"), path, functions=[name for name, _ in calls])
print([getattr(unit, name)(*arguments) for name, arguments in calls])
assert "torch" not in sys.modules
"""


def sample(package, step):
    return sorted(Path(importlib.util.find_spec(package).origin).parent.rglob("*.py"))[::step]


def test_the_shape_functions_run_without_torch():
    command = [sys.executable, "-c", WITHOUT_TORCH, shape_functions.__file__, repr(CALLS)]
    ran = subprocess.run(command, capture_output=True, text=True, check=False)
    assert ran.returncode == 0, ran.stderr
    assert ran.stdout.strip() == repr([getattr(shape_functions, name)(*arguments) for name, arguments in CALLS])


@pytest.mark.parametrize(
    "path", [*sample("torch", 120), *sample("numpy", 80)], ids=lambda path: "/".join(path.parts[-3:])
)
def test_any_python_is_read_and_judged(path):
    """Most of it is no TorchScript, but all of it is Python, and none is past our limits."""
    found = ndscript.check(path.read_text(encoding="utf-8"), path)
    assert [item for item in found if item.code in ("syntax-error", "too-complex")] == []
