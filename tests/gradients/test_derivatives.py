"""Each line of `derivatives.txt` against finite differences, and each declaration's text against its schema."""

import re
from pathlib import Path

import numpy as np
import pytest

import ndscript
from ndscript.runtime.autodiff import subscripts  # noqa: F401  # It has operators that derivatives call.
from ndscript.runtime.autodiff.recording import recorder_of
from ndscript.runtime.dispatch.table import declared

TEXT = Path(__file__).with_name("derivatives.txt").read_text(encoding="utf-8")
LINES = [line for line in TEXT.splitlines() if line and not line.startswith("#")]
SHAPES = {
    **dict.fromkeys("xyzpq", (3, 4)),
    **dict.fromkeys("uv", (4,)),
    **{"s": (), "m": (3, 3), "b": (2, 3, 4), "image": (2, 4, 5, 6), "kernel": (4, 2, 2, 3)},
}
STEP = 1e-6
SCRIPT = """
import torch.nn.functional as F

def value(inputs: List[Tensor]) -> Tensor:
    {names}, = inputs
    rows, picks = torch.tensor([2, 0, 2]), torch.tensor([[0, 2, 1, 0], [2, 2, 0, 1], [1, 0, 0, 2]])
    mask = picks == 0
    {statements}
    result = {result}
    return (result * torch.arange(result.numel(), dtype=torch.float64).add(1).sin().reshape(result.shape)).sum()

def along(output: Tensor, inputs: List[Tensor], directions: List[Tensor]) -> Tensor:
    total = torch.zeros([], dtype=torch.float64)
    if output.requires_grad:
        gradients = torch.autograd.grad([output], inputs, create_graph=True, allow_unused=True)
        for gradient, direction in zip(gradients, directions):
            if gradient is not None:
                assert gradient.shape == direction.shape
                total = total + (gradient * direction).sum()
    return total

def slopes(inputs: List[Tensor], first: List[Tensor], second: List[Tensor]) -> List[float]:
    height = value([tensor.requires_grad_() for tensor in inputs])
    slope = along(height, inputs, first)
    return [float(height), float(slope), float(along(slope, inputs, second))]
"""


@pytest.mark.parametrize("line", LINES, ids=lambda line: line[:60])
def test_first_and_second_derivatives(line):
    *statements, result = line.split("; ")
    names = [name for name in SHAPES if re.search(rf"(?<![\w.\"]){name}\b(?!=)", line)]
    unit = ndscript.compile(SCRIPT.format(names=", ".join(names), statements="; ".join(statements), result=result))
    rng = np.random.default_rng(0)
    inputs = [rng.uniform(0.1, 0.9, SHAPES[name]) if name in "pq" else rng.normal(size=SHAPES[name]) for name in names]
    first, second = ([rng.normal(size=SHAPES[name]) for name in names] for _ in range(2))

    def moved(directions, distance):
        return [np.asarray(tensor + distance * direction) for tensor, direction in zip(inputs, directions)]

    height, slope, curvature = unit.slopes(inputs, first, second)
    assert height == pytest.approx(unit.value(inputs))
    rise = unit.value(moved(first, STEP)) - unit.value(moved(first, -STEP))
    assert slope == pytest.approx(rise / (2 * STEP), rel=1e-5, abs=1e-6)
    bend = unit.slopes(moved(second, STEP), first, second)[1] - unit.slopes(moved(second, -STEP), first, second)[1]
    assert curvature == pytest.approx(bend / (2 * STEP), rel=1e-5, abs=1e-6)


def test_every_formula_names_only_what_exists():
    stating = [
        found for listed in [*declared().values()] for found in listed if found.derivative or found.decomposition
    ]
    assert stating
    for operator in stating:
        recorder_of(operator).compile_all()
