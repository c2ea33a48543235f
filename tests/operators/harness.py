"""Runs a line of script, and compares what it gives with what is expected.

The files in `cases/` hold one case a line, under `#` headings that state the rule:

    torch.tensor([1, 2]) + 0.5  ->  float32([1.5, 2.5])
    x = torch.ones(2); x.add_(1); x, x.dim()  ->  (float32([2, 2]), 1)
    torch.ones(0, 3).neg()  ->  float32([], shape=(0, 3))
    torch.tensor([1]) // 0  ->  refused("division")

The last statement is the result; `F`, `math`, `nan` and `inf` are at hand. `refused` and `unsupported` quote a part of
our message, for a call that torch refuses too and for one that it runs. `make conformance` holds every case to torch,
and `python -m tests.conformance.record FILE` writes torch's answer behind each line that has none yet.
Each operator on tensors must be called by some case: `test_coverage.py` names those that are not.
"""

import math
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

import ndscript
from ndscript.typesys.dtypes import CODES, EVERY, category, dtype_of, name_of

ARROW = "  ->  "
UNCHECKED = "  # ndscript: ignore[shape-mismatch, dtype-mismatch]"
HEADER = 'import math\nimport torch.nn.functional as F\n\nnan = float("nan")\ninf = float("inf")\n\n'
# Relative and absolute, by dtype. Whatever is not listed must be equal.
TOLERANCES = {
    "bfloat16": (2e-2, 1e-2),
    "float16": (1e-2, 4e-3),
    "float32": (1e-4, 1e-5),
    "complex64": (1e-4, 1e-5),
    "float64": (1e-7, 1e-9),
    "complex128": (1e-7, 1e-9),
}


class Failure(NamedTuple):
    message: str
    torch_runs: bool


class Case(NamedTuple):
    place: str
    code: str
    answer: str

    @property
    def expected(self):
        def tensor(name, values, shape=None):
            array = np.array(values, dtype_of(CODES[name]))
            return array if shape is None else array.reshape(shape)

        names = {name: partial(tensor, name) for name in EVERY}
        names |= {"refused": partial(Failure, torch_runs=False), "unsupported": partial(Failure, torch_runs=True)}
        return eval(self.answer, names | {"nan": math.nan, "inf": math.inf})


def cases():
    for path in sorted(Path(__file__).with_name("cases").glob("*.txt")):
        for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
            if line and not line.startswith("#"):
                code, _, answer = line.partition(ARROW)
                yield Case(f"{path.stem}:{number}", code, answer)


def _annotation(value):
    if isinstance(value, list):
        return f"List[{_annotation(value[0]) if value else 'int'}]"
    return "Tensor" if isinstance(value, np.ndarray) else type(value).__name__


def script(code, inputs, ending=""):
    """The source of a function `f` that takes `inputs`, runs `code`, and returns the value of its last statement."""
    *statements, result = code.split("; ")
    parameters = ", ".join(f"{name}: {_annotation(value)}" for name, value in inputs.items())
    return f"{HEADER}def f({parameters}):\n" + "".join(
        f"    {line}{ending}\n" for line in [*statements, f"return {result}"]
    )


def run(code, **inputs):
    """It is the kernels that are under test, so they get to refuse what the checker could have refused before."""
    return ndscript.compile(script(code, inputs, UNCHECKED)).f(*inputs.values())


def assert_same(actual, expected, slack=1.0):
    """Types, dtypes and shapes must be equal, and values close. `slack` multiplies the tolerances."""
    if isinstance(expected, tuple | list):
        assert isinstance(actual, tuple if isinstance(expected, tuple) else list), f"got {actual!r}"
        for actual_item, expected_item in zip(actual, expected, strict=True):
            assert_same(actual_item, expected_item, slack)
        return
    assert type(actual) is type(expected), f"expected {expected!r}, got {actual!r}"
    if not isinstance(expected, np.ndarray | float | complex):
        assert actual == expected, f"expected {expected!r}, got {actual!r}"
        return
    actual, expected = np.asarray(actual), np.asarray(expected)
    forms = [f"{array.dtype}{list(array.shape)}" for array in (expected, actual)]
    assert forms[0] == forms[1], "expected {}, got {}".format(*forms)
    if category(expected.dtype) < 2:
        np.testing.assert_array_equal(actual, expected)
        return
    relative, absolute = TOLERANCES[name_of(expected.dtype)]
    wide = np.complex128 if expected.dtype.kind == "c" else np.float64
    np.testing.assert_allclose(actual.astype(wide), expected.astype(wide), relative * slack, absolute * slack)
