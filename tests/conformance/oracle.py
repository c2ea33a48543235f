"""Asks torch, and holds ndscript to the answer."""

import typing

import numpy as np
import pytest
import torch

import ndscript
from ndscript.typesys.dtypes import CODES, dtype_of, name_of
from tests.operators.harness import assert_same, run, script

REFUSALS = (RuntimeError, IndexError, ValueError, TypeError, AssertionError)


def to_torch(value):
    """`value`, with a tensor of its own for each array."""
    if isinstance(value, tuple | list):
        return type(value)(map(to_torch, value))
    if not isinstance(value, np.ndarray):
        return value
    if name_of(value.dtype) == "bfloat16":
        return torch.from_numpy(value.astype(np.float32)).bfloat16()
    return torch.from_numpy(value.copy(order="K"))


def from_torch(value):
    """What a script gives where eager torch gives `value`."""
    if isinstance(value, tuple | list):
        return (list if isinstance(value, list | torch.Size) else tuple)(map(from_torch, value))
    if isinstance(value, torch.dtype):
        return CODES[str(value).removeprefix("torch.")]
    if not isinstance(value, torch.Tensor):
        return value
    if value.dtype == torch.bfloat16:
        return value.float().numpy(force=True).astype(dtype_of(CODES["bfloat16"]))
    return value.numpy(force=True)


def _evaluate(code, inputs, arguments):
    scope = {**vars(typing), "__name__": "case", "torch": torch, "Tensor": torch.Tensor}
    exec(script(code, inputs), scope)
    return from_torch(scope["f"](*arguments))


def ask_torch(code, **inputs):
    """The counterpart of the harness's `run`, in eager torch."""
    return _evaluate(code, inputs, to_torch(list(inputs.values())))


def _listed(value):
    """Eager torch gives a tuple for many a result that is a list in a script."""
    return list(map(_listed, value)) if isinstance(value, tuple | list) else value


def assert_agrees(code, slack=1.0, **inputs):
    """ndscript gives what torch gives and leaves the inputs as torch does, or refuses what torch refuses."""
    theirs = to_torch(list(inputs.values()))
    ours = dict(zip(inputs, from_torch(to_torch(list(inputs.values())))))
    try:
        expected = _evaluate(code, inputs, theirs)
    except REFUSALS:
        with pytest.raises(ndscript.Error):
            run(code, **ours)
    else:
        assert_same(_listed(run(code, **ours)), _listed(expected), slack)
        assert_same(list(ours.values()), from_torch(theirs), slack)
