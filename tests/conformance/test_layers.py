"""The layers, on random shapes and options, against torch."""

import numpy as np
import pytest

from tests.conformance.layer_calls import FAMILIES, Draw
from tests.conformance.oracle import assert_agrees


def _written(argument, inputs):
    """Tensors become parameters, and the rest literals."""
    if isinstance(argument, list):
        return f"[{', '.join(_written(item, inputs) for item in argument)}]"
    if not isinstance(argument, np.ndarray):
        return repr(argument)
    name = f"x{len(inputs)}"
    inputs[name] = argument
    return name


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.parametrize("family", FAMILIES)
def test_random_calls_agree_with_torch(family, seed):
    for name, *arguments in family(Draw(seed)):
        inputs = {}
        written = ", ".join(_written(argument, inputs) for argument in arguments)
        assert_agrees(f"torch.ops.aten.{name}({written})", slack=4, **inputs)
