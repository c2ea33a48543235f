"""Every overload of every element-wise operator, on each pairing of dtypes and on the values at the edges.

The operators are called without a script, as there are tens of thousands of calls.
"""

import itertools
import math
import re

import numpy as np
import pytest
import torch

from ndscript.runtime.core.context import Context
from ndscript.runtime.dispatch.table import declared
from ndscript.typesys.dtypes import CODES, dtype_of
from ndscript.typesys.schema import REQUIRED
from ndscript.typesys.types import NUMBER, TENSOR, OptionalType
from tests.conformance.oracle import REFUSALS, from_torch, to_torch
from tests.operators.harness import assert_same

FLOATS = [0.0, -0.0, 1.0, -1.0, 0.5, -0.3, 0.1, 2.0, 2.5, -3.5, 7.0, 1e-3, 21.0, -30.25, math.inf, -math.inf, math.nan]
VALUES = {
    "bool": [True, False],
    "uint8": [1, 2, 7, 44, 255],
    "int32": [1, -1, 2, -7, 33],
    "int64": [0, 1, -1, 2, 3, -7, 64],
    "float16": [0.1, -0.5, 1.0, 2.0, math.nan],
    "bfloat16": [0.1, -0.5, 1.0, 2.0],
    "float32": FLOATS,
    "float64": FLOATS,
    "complex64": [0.5 + 1j, -2 + 0.25j, 1.5, 1e-3j],
}
NUMBERS = [True, 0, 2, -1, 300, 0.1, -0.0, 2.0, math.inf, math.nan, 1 + 2j]
OTHER_ARGUMENTS = {
    "dim": [0],
    "half_to_float": [False],
    "decimals": [1, -1],
    "n": [0, 1, 2],
    "p": [1, 3],
    "rounding_mode": [None, "floor", "trunc"],
    "approximate": ["none", "tanh"],
    "eps": [None, 0.2],
    "equal_nan": [False, True],
}


# Where torch's answer is an accident: memory that it never wrote, or a step that it takes in another dtype.
UNSTEADY = re.compile(r"aten::(.*_polynomial_.*|special_bessel_..|ldexp|_add_relu)")


@pytest.fixture(autouse=True)
def _own_kernels():
    """With AVX-512, oneDNN's gelu of infinity is NaN, where torch's own is infinity."""
    with torch.backends.mkldnn.flags(enabled=False, allow_tf32=None, fp32_precision=None):
        yield


def _tensors(axis):
    """Each operand lies along an axis of its own, so that broadcasting pairs every value with every other."""
    for name, values in VALUES.items():
        array = np.array(values, dtype_of(CODES[name]))
        yield array.reshape(-1, *[1] * axis)
        if axis and name in ("int64", "float64", "bool"):
            yield array[-5 % len(values), ...]


def _choices(parameter, axis):
    if parameter.name == "condition":
        return [np.array([True, False]).reshape(2, 1, 1, 1)]
    if parameter.type in (TENSOR, OptionalType(TENSOR)):
        return list(_tensors(axis))
    if parameter.type in (NUMBER, OptionalType(NUMBER)):
        return NUMBERS if parameter.default in (REQUIRED, None) else [parameter.default, 2, 0.25]
    return OTHER_ARGUMENTS.get(parameter.name, [parameter.default])


def calls(operator, limit=150):
    parameters = operator.schema.parameters
    every = list(itertools.product(*map(_choices, parameters, itertools.count())))
    if len(every) <= limit:
        return every
    alike = [call for call in every if len({given.dtype for given in call if isinstance(given, np.ndarray)}) == 1]
    return [*alike[:: len(alike) // limit + 1], *every[:: len(every) // limit | 1]]


def compare(operator, arguments):
    """Where torch lacks a kernel for a dtype we may have one, but whatever else it refuses, we refuse."""
    schema = operator.schema
    theirs = getattr(getattr(torch.ops.aten, schema.name.partition("::")[2]), schema.overload or "default")
    extra = [Context()] * operator.needs_context
    try:
        expected = from_torch(theirs(**{p.name: to_torch(given) for p, given in zip(schema.parameters, arguments)}))
    except TypeError:  # The result is a complex half.
        return
    except REFUSALS as error:
        if "not implemented for" not in str(error):
            with pytest.raises(REFUSALS), np.errstate(all="ignore"):
                operator.call(*arguments, *extra)
        return
    with np.errstate(all="ignore"):
        actual = operator.call(*arguments, *extra)
    if isinstance(expected, np.ndarray) and expected.dtype.kind == "c":
        # Which part of a complex infinity is nan depends on the order of the arithmetic.
        actual, expected = (np.where(np.isfinite(z), z, z.dtype.type(math.nan)) for z in (actual, expected))
    assert_same(actual, expected)


def _has_complex_half(arguments):
    halves = any(isinstance(given, np.ndarray) and given.dtype == np.float16 for given in arguments)
    return halves and any(type(given) is complex for given in arguments)


OPERATORS = [
    operator
    for name, overloads in declared().items()
    for operator in overloads
    if operator.elementwise and name.startswith("aten::") and not UNSTEADY.fullmatch(name)
]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("operator", OPERATORS, ids=lambda operator: operator.text.partition("(")[0])
def test_overload(operator):
    for arguments in calls(operator):
        if not _has_complex_half(arguments):
            compare(operator, arguments)
